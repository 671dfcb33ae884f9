"""From a PyTorch module to ONNX files, in float and quantized by ONNX Runtime's tools."""

# ruff: noqa: E402

import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import environment

environment.prepare(avx2=False)  # Before ONNX Runtime loads.

import numpy as np
import onnxruntime
import torch
from numpy.typing import NDArray
from onnxruntime import quantization

INPUT = "image"
OUTPUT = "logits"

Feeds = Mapping[str, NDArray[Any]]
FreeAxes = Mapping[str, Mapping[int, str]]

_UNSIGNED = {"activation_type": quantization.QuantType.QUInt8}
FORMS = {
    # The tool's defaults: s8 activations. On x86, ONNX Runtime runs part of such a model in float.
    "qdq": {},
    "qdq-u8": _UNSIGNED,
    "qoperator": {**_UNSIGNED, "quant_format": quantization.QuantFormat.QOperator},
}


def tensors(feeds: Feeds) -> tuple[torch.Tensor, ...]:
    return tuple(torch.from_numpy(array) for array in feeds.values())


def write(
    module: torch.nn.Module,
    sample: Feeds,
    path: Path,
    *,
    inputs: FreeAxes,
    outputs: FreeAxes,
    dynamo: bool,
) -> None:
    """Exports through torch.export if `dynamo`, or else through TorchScript."""
    if dynamo:
        shapes = tuple(dict(axes) for axes in inputs.values())
        options = {"dynamic_shapes": shapes, "external_data": False, "verbose": False}
    else:
        options = {"dynamic_axes": {**inputs, **outputs}, "opset_version": 17}
    torch.onnx.export(
        module.eval(),
        tensors(sample),
        path,
        input_names=list(inputs),
        output_names=list(outputs),
        dynamo=dynamo,
        **options,
    )


def check(module: torch.nn.Module, path: Path, *cases: Feeds) -> None:
    """Compares a file with eager PyTorch: exporters have written wrong models without a word."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(path, options)
    for feeds in cases:
        with torch.no_grad():
            eager = module(*tensors(feeds))
        results = eager if isinstance(eager, tuple) else (eager,)
        for exported, expected in zip(session.run(None, feeds), results, strict=True):
            np.testing.assert_allclose(exported, expected, atol=1e-4 * float(expected.abs().max()))


def export(
    module: torch.nn.Module, sample: NDArray[np.float32], path: Path, *, dynamo: bool = False
) -> None:
    """Writes an image classifier with a free batch axis, and checks it at another batch size."""
    traced = sample[: 2 if dynamo else 1]  # torch.export takes a size of 1 for a constant.
    batch = {0: "batch"}
    write(
        module, {INPUT: traced}, path, inputs={INPUT: batch}, outputs={OUTPUT: batch}, dynamo=dynamo
    )
    check(module, path, {INPUT: sample})


class _Batches(quantization.CalibrationDataReader):
    def __init__(self, batches: Iterable[NDArray[np.float32]]) -> None:
        self._feeds = ({INPUT: batch} for batch in batches)

    def get_next(self) -> dict[str, NDArray[np.float32]] | None:
        return next(self._feeds, None)


def quantize(source: Path, target: Path, batches: Iterable[NDArray[np.float32]], form: str) -> None:
    """Quantizes per channel, into one of `FORMS`."""
    with tempfile.TemporaryDirectory() as folder:
        prepared = Path(folder, "prepared.onnx")
        quantization.quant_pre_process(source, prepared, skip_symbolic_shape=True)
        quantization.quantize_static(
            prepared, target, _Batches(batches), per_channel=True, **FORMS[form]
        )


def quantize_dynamically(source: Path, target: Path) -> None:
    """Gives matrix products and embedding tables 8-bit weights, as is usual for transformers."""
    quantization.quantize_dynamic(
        source, target, op_types_to_quantize=["MatMul", "Gather"], per_channel=True
    )
