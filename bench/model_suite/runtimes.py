"""Loading a model into lowbit and its peers, each with its best settings."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import lowbit
from lowbit import _onnxruntime
from lowbit._timing import race

from .workloads import Run, workload

Load = Callable[[], Run | None]


def oracle(path: Path) -> Run:
    """ONNX Runtime, evaluating each node as the model has it."""
    return partial(_onnxruntime.session(path, 1, optimised=False).run, None)


def _lowbit(path: Path, threads: int) -> Load:
    return lambda: partial(lowbit.InferenceSession(path, threads=threads).run, None)


def _onnx_runtime(path: Path, threads: int) -> Load:
    def load(settings: dict[str, str]) -> Run:
        return partial(_onnxruntime.session(path, threads, settings=settings).run, None)

    if ".qdq" not in path.suffixes:
        return partial(load, {})
    # With s8 activations on x86, either value can leave some layers on slow kernels.
    loads = [partial(load, {"session.qdqisint8allowed": value}) for value in "01"]
    timings = race({each: workload(path, each()).step for each in loads}, rounds=1)
    return min(loads, key=lambda each: timings[each].seconds)


def _openvino(path: Path, threads: int) -> Load:
    import openvino

    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",  # Not bf16, where the CPU has it.
        "ENABLE_HYPER_THREADING": True,  # Or it may use fewer threads than it is given.
        "ENABLE_CPU_PINNING": False,  # It would pin the thread that the others run on too.
    }

    def load() -> Run | None:
        try:
            request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
        except RuntimeError:
            return None  # It lacks some of ONNX Runtime's own operators.
        return lambda feeds: request.infer(feeds, share_inputs=True).to_tuple()

    return load


PEERS = {"onnxruntime": _onnx_runtime, "openvino": _openvino}
RUNTIMES = {"lowbit": _lowbit, **PEERS}
