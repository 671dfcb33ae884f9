"""From a PyTorch module to ONNX files, in float and quantized by ONNX Runtime's tools."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from numpy.typing import NDArray
from onnxruntime import quantization

INPUT = "image"
OUTPUT = "logits"

_UNSIGNED = {"activation_type": quantization.QuantType.QUInt8}
FORMS = {
    # The tool's defaults: s8 activations. On x86, ONNX Runtime runs part of such a model in float.
    "qdq": {},
    "qdq-u8": _UNSIGNED,
    "qoperator": {**_UNSIGNED, "quant_format": quantization.QuantFormat.QOperator},
}


def export(module: torch.nn.Module, sample: NDArray[np.float32], path: Path) -> None:
    """Writes `module` with a free batch axis, and checks the file against eager PyTorch."""
    module.eval()
    torch.onnx.export(
        module,
        (torch.from_numpy(sample[:1]),),
        path,
        input_names=[INPUT],
        output_names=[OUTPUT],
        dynamic_axes={INPUT: {0: "batch"}, OUTPUT: {0: "batch"}},
        opset_version=17,
        dynamo=False,  # The dynamo exporter has written wrong ResNets.
    )
    with torch.no_grad():
        expected = module(torch.from_numpy(sample)).numpy()
    (exported,) = onnxruntime.InferenceSession(path).run(None, {INPUT: sample})
    np.testing.assert_allclose(exported, expected, atol=1e-4 * np.abs(expected).max())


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
