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
_SEARCHED = 1 << 12
# In messages: a subgraph is three, so this is far more than the loader takes.
_DEEPEST = 200


def external_locations(model: Path) -> list[str]:
    """Paths relative to the model's folder. Those that are absolute or climb out are left out, and
    so is all that follows any damage: refusing such a model is the loader's job."""
    found: set[str] = set()
    with (
        contextlib.suppress(ValueError, IndexError),
        model.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
    ):
        found.update(_locations(data, "model", 0, len(data), 0))
    return sorted(filter(stays_inside, found))


def stays_inside(location: str) -> bool:
    path = PurePosixPath(location)
    return bool(path.parts) and not (path.is_absolute() or ".." in path.parts or "\0" in location)


def is_beside(model: Path, file: Path) -> bool:
    """The loader's rule: with links followed, `file` is under the model's folder or that of the
    model's own real file."""
    real = Path(os.path.realpath(file))
    return any(map(real.is_relative_to, (model.parent.resolve(), model.resolve().parent)))


def _locations(data: mmap.mmap, kind: str, start: int, stop: int, depth: int) -> Iterator[str]:
    """No loader has vouched for the file yet, so nothing is kept of the fields that are passed."""
    if depth > _DEEPEST:
        raise ValueError("the messages are nested too deeply")
    if kind == "tensor":
        yield from _tensor_locations(data, start, stop)
        return
    routes = _ROUTES[kind]
    for number, first, end in _fields(data, start, stop):
        if number in routes and (end - first > _SEARCHED or data.find(_LOCATION, first, end) >= 0):
            yield from _locations(data, routes[number], first, end, depth + 1)


def _tensor_locations(data: mmap.mmap, start: int, stop: int) -> set[str]:
    found, is_external = set(), False
    for number, first, end in _fields(data, start, stop):
        if number == _DATA_LOCATION:
            is_external = _varint(data, first)[0] == 1
        elif number == _EXTERNAL_DATA:
            entry = {n: data[a:b] for n, a, b in _fields(data, first, end) if n in (_KEY, _VALUE)}
            if entry.get(_KEY) == _LOCATION:
                found.add(os.fsdecode(entry.get(_VALUE, b"")))
    return found if is_external else set()


def _fields(data: mmap.mmap, end: int, stop: int) -> Iterator[tuple[int, int, int]]:
    """Each field's number, and where its value starts and ends, from `end` up to `stop`."""
    while end < stop:
        key, start = _varint(data, end)
        if key & 7 == _DELIMITED:
            size, start = _varint(data, start)
            end = start + size
        elif key & 7 == _VARINT:
            _, end = _varint(data, start)
        else:
            end = start + _FIXED_SIZES.get(key & 7, len(data))
        if key < 8 or end > stop:
            raise ValueError("the message is damaged")
        yield key >> 3, start, end


def _varint(data: mmap.mmap, position: int) -> tuple[int, int]:
    if (byte := data[position]) < 0x80:
        return byte, position + 1
    value = shift = 0
    while (byte := data[position]) >= 0x80:
        if shift > 56:
            raise ValueError("the number is too long")
        value |= (byte & 0x7F) << shift
        shift += 7
        position += 1
    return value | byte << shift, position + 1
