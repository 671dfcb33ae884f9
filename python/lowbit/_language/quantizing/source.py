"""A float GGUF file, of which only the tensors in use are in memory."""

import math
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np

from ... import _core
from ..._errors import InvalidModelError, UnsupportedError
from ..._files import WatchedFile
from ..._quantizer.rounding import Floats
from ..locating import gguf_parts

EMBEDDING = "token_embd.weight"
OUTPUT = "output.weight"

_FLOATS = ("F32", "F16", "BF16")
_CHUNK_ELEMENTS = 1 << 22
# These describe the file, and not the model.
_LAYOUT_KEYS = re.compile(
    r"GGUF\.|split\.|quantize\.|general\.(architecture|alignment|file_type|quantization_version)$"
)


@dataclass(frozen=True)
class _Stored:
    file: WatchedFile
    start: int
    kind: gguf.GGMLQuantizationType


class Source:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._metadata, tensors = _core.read_gguf(os.fsencode(path))
        if others := sorted({kind for _, kind, _, _ in tensors} - set(_FLOATS)):
            raise UnsupportedError(
                f"{path} is already quantized, to {', '.join(others)}; give the model's "
                "safetensors, or its GGUF file in F16, BF16 or F32"
            )
        self.architecture = str(self._metadata.get("general.architecture"))
        self.shapes = {name: shape for name, _, shape, _ in tensors}
        is_split = self._metadata.get("split.count", 1) > 1
        self.files = list(map(WatchedFile, gguf_parts(path) if is_split else [path]))
        self.fields: dict[str, gguf.GGUFValue] = {}
        """The metadata with its exact types, on which llama.cpp insists."""
        self._stored: dict[str, _Stored] = {}
        for file in reversed(self.files):
            reader = gguf.GGUFReader(file.path)
            self.fields = _fields_of(reader)
            for each in reader.tensors:
                self._stored[each.name] = _Stored(file, int(each.data_offset), each.tensor_type)

    @property
    def output(self) -> str:
        """The matrix that gives the logits."""
        return OUTPUT if OUTPUT in self.shapes else EMBEDDING

    def setting(self, key: str, usual: Any = None, layer: int | None = None) -> Any:
        """One of the architecture's keys. Some may have a value for each layer."""
        name = f"{self.architecture}.{key}"
        value = self._metadata[name] if usual is None else self._metadata.get(name, usual)
        is_list = isinstance(value, np.ndarray)
        return value[layer].item() if is_list and layer is not None else value

    def read(self, name: str, rows: slice = slice(None)) -> Floats:
        stored, shape = self._stored[name], self.shapes[name]
        first, end, _ = rows.indices(shape[0])
        row_bytes = math.prod(shape[1:]) * gguf.GGML_QUANT_SIZES[stored.kind][1]
        with stored.file.open() as file:
            file.seek(stored.start + first * row_bytes)
            data = np.frombuffer(file.read((end - first) * row_bytes), np.uint8)
        values = np.array(gguf.dequantize(data, stored.kind), np.float32).reshape(-1, *shape[1:])
        if not np.isfinite(values).all():
            raise InvalidModelError(f'{self.path}: "{name}" has an infinity or NaN')
        return values

    def chunks(self, name: str) -> Iterator[tuple[slice, Floats]]:
        """Some rows at a time, with their place."""
        rows, columns = self.shapes[name]
        step = max(_CHUNK_ELEMENTS // columns, 1)
        for start in range(0, rows, step):
            place = slice(start, min(start + step, rows))
            yield place, self.read(name, place)


def _fields_of(reader: gguf.GGUFReader) -> dict[str, gguf.GGUFValue]:
    fields = {}
    for key, field in reader.fields.items():
        if _LAYOUT_KEYS.match(key) or not field.data:  # The writer takes no empty list.
            continue
        # Strings stay bytes, since a token need not be UTF-8.
        is_text = field.types[-1] == gguf.GGUFValueType.STRING
        items = [field.parts[i].tobytes() if is_text else field.parts[i].item() for i in field.data]
        is_list = field.types[0] == gguf.GGUFValueType.ARRAY
        fields[key] = gguf.GGUFValue(
            items if is_list else items[0], field.types[0], field.types[-1]
        )
    return fields
