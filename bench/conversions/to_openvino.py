"""Static int8 encoders by NNCF. OpenVINO reads every other model from its ONNX file."""

from pathlib import Path

import nncf
import openvino

from model_suite.original import Original


def write_int8(original: Original, source: Path, target: Path) -> None:
    if original.convolutional or original.has_cache:
        return
    model = openvino.Core().read_model(source)
    model.reshape({name: array.shape for name, array in original.feeds.items()})
    quantized = nncf.quantize(
        model,
        nncf.Dataset(original.samples),
        model_type=nncf.ModelType.TRANSFORMER,
        subset_size=len(original.samples),
    )
    openvino.save_model(quantized, target, compress_to_fp16=False)
