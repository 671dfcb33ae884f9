"""LiteRT's files, by litert-torch. In int8 a CNN is static, and a transformer dynamic."""

from pathlib import Path

import litert_torch
from ai_edge_quantizer import Quantizer, recipe
from ai_edge_quantizer.algorithm_manager import AlgorithmName
from ai_edge_quantizer.qtyping import TFLOperationName

from exporting import tensors
from model_suite import files
from model_suite.original import Original

from . import NotConvertibleError


def write_f32(original: Original, _source: Path, target: Path) -> None:
    litert_torch.convert(original.module, tensors(original.feeds)).export(str(target))


def write_int8(original: Original, source: Path, target: Path) -> None:
    if original.has_cache:
        raise NotConvertibleError("it is converted at fixed shapes, and the decoder's cache grows")
    quantizer = Quantizer(str(files.converted(source, "litert")))
    ranges = None
    if original.convolutional:
        quantizer.load_quantization_recipe(recipe.static_wi8_ai8())
        for end in (TFLOperationName.INPUT, TFLOperationName.OUTPUT):  # Float, as the others' are.
            quantizer.update_quantization_recipe(".*", end, algorithm_key=AlgorithmName.NO_QUANTIZE)
        samples = [{"args_0": image} for sample in original.samples for image in sample.values()]
        ranges = quantizer.calibrate({"serving_default": samples})
    else:
        quantizer.load_quantization_recipe(recipe.dynamic_wi8_afp32())
    quantizer.quantize(ranges).export_model(str(target), overwrite=True)
