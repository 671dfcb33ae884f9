"""Loading a model into lowbit and its peers, each with its best settings."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np

import lowbit
from lowbit import _onnxruntime
from lowbit._timing import race

from . import files
from .workloads import Feeds, Run, cache_names, feeds_of, workload

EXACT_SUMS = {"session.x64quantprecision": "1"}


class UnavailableError(Exception):
    """Why a peer has no way to run a model. It has no text if that needs no remark."""


def exact(path: Path, contents: bytes | None = None) -> Run:
    """ONNX Runtime, evaluating each node as the model has it, and so Q and DQ nodes in float.

    Without VNNI its integer operators saturate, unless an optimiser makes their weights unsigned.
    """
    if files.form_of(path) in ("dynamic", "qoperator"):
        return with_onnx_runtime(contents or path, 1, EXACT_SUMS)
    return partial(_onnxruntime.session(contents or path, 1, optimised=False).run, None)


def with_lowbit(path: Path, threads: int) -> Run:
    return partial(lowbit.InferenceSession(path, threads=threads).run, None)


def with_onnx_runtime(
    model: Path | bytes, threads: int, settings: dict[str, str] | None = None
) -> Run:
    return partial(_onnxruntime.session(model, threads, settings=settings).run, None)


def _fastest(path: Path, runs: list[Run]) -> Run:
    steps = {run: workload(path, run).step for run in runs}
    for step in [*steps.values()] * 2:  # TorchScript profiles one run, and optimises in the next.
        step()
    timings = race(steps, rounds=2, turn_seconds=0.01, warmed=True)
    return min(runs, key=lambda run: timings[run].seconds)


def _own_file(path: Path, peer: str) -> Path:
    file = files.converted(path, peer)
    if file.exists():
        return file
    excuse = files.excuse_for(file)
    raise UnavailableError(
        excuse.read_text(encoding="utf-8") if excuse.exists() else "it has not been converted"
    )


def _onnx_runtime(path: Path, threads: int) -> Run:
    if files.form_of(path) != "qdq":
        return with_onnx_runtime(path, threads)
    # With s8 activations on x86, either value can leave some layers on slow kernels.
    choices = [{"session.qdqisint8allowed": value} for value in "01"]
    return _fastest(path, [with_onnx_runtime(path, threads, choice) for choice in choices])


def _onnx_runtime_fused(path: Path, threads: int) -> Run:
    fused = files.in_form(path, "f32-fused")
    if fused == path or not fused.exists():
        raise UnavailableError
    return with_onnx_runtime(
        fused if files.is_float(path) else _own_file(path, "onnxruntime"), threads
    )


def _openvino(path: Path, threads: int) -> Run:
    import openvino

    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",  # Not bf16, where the CPU has it.
        "ENABLE_HYPER_THREADING": True,  # Or it may use fewer threads than it is given.
        "ENABLE_CPU_PINNING": False,  # It would pin the thread that the others run on too.
    }
    core, sample = openvino.Core(), feeds_of(path)
    fixed = not cache_names(sample)
    # It would run a "dynamic" file's products in float.
    file = _own_file(path, "openvino") if files.form_of(path) == "dynamic" and fixed else path
    try:
        model = core.read_model(file)
        if fixed:
            model.reshape({name: array.shape for name, array in sample.items()})
        request = core.compile_model(model, "CPU", settings).create_infer_request()
    except RuntimeError:
        raise UnavailableError("it cannot load the file") from None

    def run(feeds: Feeds) -> tuple[np.ndarray, ...]:
        try:
            return request.infer(feeds, share_inputs=True, share_outputs=fixed).to_tuple()
        except RuntimeError:
            raise UnavailableError("it loads the file, but fails to run it") from None

    return run


@cache
def _torchscript(file: Path, *, optimised: bool) -> Callable[..., object]:
    """One module serves every thread count."""
    import torch

    module = torch.jit.load(file)
    return torch.jit.optimize_for_inference(module) if optimised else module


def _pytorch(path: Path, threads: int) -> Run:
    import torch

    file, names = _own_file(path, "pytorch"), list(feeds_of(path))
    torch.backends.quantized.engine = "x86"
    torch.set_grad_enabled(False)

    def run(module: torch.jit.ScriptModule, feeds: Feeds) -> list[np.ndarray]:
        if torch.get_num_threads() != threads:  # The count belongs to the process.
            torch.set_num_threads(threads)
        outputs = module(*(torch.from_numpy(feeds[name]) for name in names))
        return [y.numpy() for y in (outputs if isinstance(outputs, tuple) else [outputs])]

    frozen = partial(run, _torchscript(file, optimised=False))
    if not files.is_float(path):
        return frozen
    return _fastest(path, [frozen, partial(run, _torchscript(file, optimised=True))])


def _narrow(array: np.ndarray) -> np.ndarray:
    return array.astype(np.int32) if array.dtype == np.int64 else array


def _ncnn(path: Path, threads: int) -> Run:
    import ncnn

    file, net = _own_file(path, "ncnn"), ncnn.Net()
    net.opt.num_threads = threads
    for half in ("fp16_packed", "fp16_storage", "fp16_arithmetic", "bf16_storage"):
        setattr(net.opt, f"use_{half}", False)
    if net.load_param(str(file)) or net.load_model(str(file.with_suffix(".bin"))):
        raise UnavailableError("it cannot load the file")

    def run(feeds: Feeds) -> list[np.ndarray]:
        item = _narrow(next(iter(feeds.values()))[0])
        with net.create_extractor() as extractor:
            extractor.input("in0", ncnn.Mat(item).clone())
            return [np.array(extractor.extract("out0")[1])[None]]

    return run


def _litert(path: Path, threads: int) -> Run:
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(
        str(_own_file(path, "litert")),
        num_threads=threads,
        experimental_default_delegate_latest_features=True,
    )
    interpreter.allocate_tensors()
    inputs = sorted(interpreter.get_input_details(), key=lambda details: details["name"])
    output = interpreter.get_output_details()[0]["index"]

    def run(feeds: Feeds) -> list[np.ndarray]:
        for details, array in zip(inputs, feeds.values(), strict=True):
            interpreter.set_tensor(details["index"], _narrow(array))
        interpreter.invoke()
        return [interpreter.get_tensor(output)]

    return run


@dataclass(frozen=True)
class Peer:
    title: str
    package: str
    load: Callable[[Path, int], Run]


PEERS = {
    "onnxruntime": Peer("ONNX Runtime", "onnxruntime", _onnx_runtime),
    "onnxruntime-fused": Peer("ONNX Runtime, fused", "onnxruntime", _onnx_runtime_fused),
    "openvino": Peer("OpenVINO", "openvino", _openvino),
    "pytorch": Peer("PyTorch", "torch", _pytorch),
    "ncnn": Peer("ncnn", "ncnn", _ncnn),
    "litert": Peer("LiteRT", "ai-edge-litert", _litert),
}
