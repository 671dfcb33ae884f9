"""Writing a folder of safetensors as one GGUF file."""

import math
from pathlib import Path
from typing import Any

import gguf
import numpy as np

from ..._quantizer.report import Progress, no_progress
from ..json_files import blaming
from ..tokenizer_files import tokenizer_metadata
from .config import read_config
from .weights import EMBEDDING, Weight, list_weights

_Type = gguf.GGMLQuantizationType


def write_gguf(
    folder: Path,
    shards: list[Path],
    target: Path,
    name: str,
    weight_type: str | None = "Q8_0",
    progress: Progress = no_progress,
) -> None:
    """`weight_type` is that of the matrices: any that the gguf package can write, or None for a
    float type that holds them as they are."""
    config = read_config(folder)
    with blaming(folder):
        weights = list_weights(shards, config)
    if weight_type is None:
        stored = {weight.stored_type for weight in weights.values() if len(weight.shape) > 1}
        weight_type = stored.pop() if stored in ({"F16"}, {"BF16"}) else "F32"
    size = weights[EMBEDDING].shape[0]
    own = config.metadata | {"vocab_size": size}
    file_type = "ALL_F32" if weight_type == "F32" else f"MOSTLY_{weight_type}"
    metadata = {
        "general.name": name,
        "general.file_type": int(gguf.LlamaFileType[file_type]),
        "general.quantization_version": gguf.GGML_QUANT_VERSION,
        **{f"{config.architecture}.{key}": value for key, value in own.items()},
        **tokenizer_metadata(folder, size),
    }
    types = {
        key: _type_of(weight, gguf.GGMLQuantizationType[weight_type])
        for key, weight in weights.items()
    }
    writer = gguf.GGUFWriter(target, config.architecture)
    try:
        for key, value in metadata.items():
            _add(writer, key, value)
        for key, factors in config.factors.items():
            declare(writer, key, (len(factors),), _Type.F32)
        for key, weight in weights.items():
            declare(writer, key, weight.shape, types[key])
        with blaming(folder):
            writer.write_header_to_file()
            writer.write_kv_data_to_file()
            writer.write_ti_data_to_file()
    finally:
        writer.close()
    # The writer takes only whole tensors, so their data is appended here.
    with target.open("ab") as file:
        for factors in config.factors.values():
            writer.write_padding(file, file.tell())
            file.write(np.array(factors, np.float32).data)
        for done, (key, weight) in enumerate(weights.items()):
            progress(f"converting {name}", done, len(weights))
            writer.write_padding(file, file.tell())
            for chunk in weight.chunks(config):
                file.write(gguf.quantize(chunk, types[key]).data)
        writer.write_padding(file, file.tell())


def _type_of(weight: Weight, wanted: _Type) -> _Type:
    if len(weight.shape) == 1:
        return _Type.F32
    block, _ = gguf.GGML_QUANT_SIZES[wanted]
    return _Type.F16 if weight.shape[-1] % block else wanted


def declare(writer: gguf.GGUFWriter, name: str, shape: tuple[int, ...], kind: _Type) -> None:
    block, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    size = math.prod(shape) // block * block_bytes
    writer.add_tensor_info(name, shape, np.dtype(np.float32), size, raw_dtype=kind)


def _add(writer: gguf.GGUFWriter, key: str, value: Any) -> None:
    if isinstance(value, list):
        writer.add_array(key, value)
    elif type(value) is int:
        writer.add_uint32(key, value)
    else:
        writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
