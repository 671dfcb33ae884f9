"""Writing a GGUF file whose tensors arrive in any order, a few rows at a time."""

from collections.abc import Mapping
from pathlib import Path

import gguf
import numpy as np

from ..._quantizer.rounding import Floats, Hessian
from ..conversion.writing import declare
from . import formats
from .source import Source


class Target:
    def __init__(self, path: Path, source: Source, types: Mapping[str, str], label: str) -> None:
        """Writes all but the matrices, which `types` names. `label` is the type of the file."""
        self.path, self.types = path, types
        writer = gguf.GGUFWriter(path, source.architecture)
        try:
            for key, field in source.fields.items():
                writer.add_key_value(key, field.value, field.type, field.sub_type)
            writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{label}"])
            writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
            for name, shape in source.shapes.items():
                declare(writer, name, shape, gguf.GGMLQuantizationType[types.get(name, "F32")])
            writer.write_header_to_file()
            writer.write_kv_data_to_file()
            writer.write_ti_data_to_file()
        finally:
            writer.close()
        self.size = formats.padded(path.stat().st_size)
        self._starts = {}
        for name, shape in source.shapes.items():
            self._starts[name] = self.size
            self.size += formats.stored_bytes(types.get(name, "F32"), shape)
        with path.open("r+b") as file:
            file.truncate(self.size)
        for name in source.shapes.keys() - types.keys():
            self.put_floats(name, source.read(name))

    def put_floats(self, name: str, values: Floats) -> None:
        self.put_bytes(name, np.ascontiguousarray(values, np.float32).tobytes())

    def put_matrix(
        self, name: str, weights: Floats, hessian: Hessian | None, first_row: int = 0
    ) -> Floats:
        """Rounds the rows to the tensor's type. Returns what a reader of the file will get."""
        data = formats.encode(self.types[name], weights, hessian)
        self.put_bytes(name, data.tobytes(), first_row * data.shape[1])
        kind = gguf.GGMLQuantizationType[self.types[name]]
        return np.asarray(gguf.dequantize(data, kind), np.float32)

    def put_bytes(self, name: str, data: bytes, offset: int = 0) -> None:
        with self.path.open("r+b") as file:
            file.seek(self._starts[name] + offset)
            file.write(data)
