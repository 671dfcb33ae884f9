"""Which external data files an ONNX file names, found without loading it or reading its weights."""

import contextlib
import mmap
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

# For each message of onnx.proto that can lead to a tensor: the fields that do, and their messages.
_ROUTES = {
    "model": {7: "graph", 25: "function"},
    "graph": {1: "node", 5: "tensor"},
    "function": {7: "node", 11: "attribute"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph"},
}
_EXTERNAL_DATA, _DATA_LOCATION = 13, 14
_KEY, _VALUE = 1, 2
_LOCATION = b"location"
_VARINT, _DELIMITED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}
# Up to this size, searching a message for the key is quicker than taking it apart.
_SEARCHED = 1 << 18


def external_locations(model: Path) -> list[str]:
    """Paths relative to the model's folder. Those that are absolute or climb out are left out, and
    so is all that follows any damage: refusing such a model is the loader's job."""
    found: set[str] = set()
    with (
        contextlib.suppress(ValueError, IndexError),
        model.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
    ):
        for tensor in _tensors(data):
            found.update(_locations(data, tensor))
    return sorted(filter(stays_inside, found))


def stays_inside(location: str) -> bool:
    path = PurePosixPath(location)
    return bool(path.parts) and not (path.is_absolute() or ".." in path.parts or "\0" in location)


def is_beside(model: Path, file: Path) -> bool:
    """The loader's rule: with links followed, `file` is under the model's folder or that of the
    model's own real file."""
    real = Path(os.path.realpath(file))
    return any(map(real.is_relative_to, (model.parent.resolve(), model.resolve().parent)))


def _tensors(data: mmap.mmap) -> Iterator[slice]:
    pending = [("model", slice(0, len(data)))]
    while pending:
        kind, span = pending.pop()
        if kind == "tensor":
            yield span
        elif span.stop - span.start > _SEARCHED or data.find(_LOCATION, span.start, span.stop) >= 0:
            routes = _ROUTES[kind]
            pending += [(routes[n], part) for n, part in _fields(data, span) if n in routes]


def _locations(data: mmap.mmap, tensor: slice) -> Iterator[str]:
    fields = list(_fields(data, tensor))
    if any(number == _DATA_LOCATION and data[span] == b"\1" for number, span in fields):
        for span in (span for number, span in fields if number == _EXTERNAL_DATA):
            entry = {number: data[part] for number, part in _fields(data, span)}
            if entry.get(_KEY) == _LOCATION:
                yield os.fsdecode(entry.get(_VALUE, b""))


def _fields(data: mmap.mmap, message: slice) -> Iterator[tuple[int, slice]]:
    """Each field's number, and where its value lies."""
    end = message.start
    while end < message.stop:
        key, start = _varint(data, end)
        if key & 7 == _DELIMITED:
            size, start = _varint(data, start)
            end = start + size
        elif key & 7 == _VARINT:
            _, end = _varint(data, start)
        else:
            end = start + _FIXED_SIZES.get(key & 7, len(data))
        if key < 8 or end > message.stop:
            raise ValueError("the message is damaged")
        yield key >> 3, slice(start, end)


def _varint(data: mmap.mmap, position: int) -> tuple[int, int]:
    value = shift = 0
    while (byte := data[position]) >= 0x80:
        if shift > 56:
            raise ValueError("the number is too long")
        value |= (byte & 0x7F) << shift
        shift += 7
        position += 1
    return value | byte << shift, position + 1
