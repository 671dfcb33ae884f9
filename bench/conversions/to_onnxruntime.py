"""The int8 form of a file from ONNX Runtime's transformer optimiser, where the suite has one."""

from pathlib import Path

import onnx
from onnxruntime import quantization

from model_suite import files
from model_suite.original import Original


def write_int8(_original: Original, source: Path, target: Path) -> None:
    if (fused := files.in_form(source, "f32-fused")).exists():
        # ONNX cannot infer the types of the optimiser's operators.
        options = {"DefaultTensorType": onnx.TensorProto.FLOAT}
        quantization.quantize_dynamic(fused, target, per_channel=True, extra_options=options)
