"""Which external data files an ONNX file names, found without loading it or reading its weights."""

import os
from pathlib import Path, PurePosixPath

from . import _core


def external_locations(model: Path) -> list[str]:
    """Paths relative to the model's folder. Those that are absolute or climb out are left out, and
    so is all that follows any damage: refusing such a model is the loader's job."""
    found = map(os.fsdecode, _core.external_locations(os.fsencode(model)))
    return sorted(filter(stays_inside, found))


def stays_inside(location: str) -> bool:
    path = PurePosixPath(location)
    return bool(path.parts) and not (path.is_absolute() or ".." in path.parts or "\0" in location)


def is_beside(model: Path, file: Path) -> bool:
    """The loader's rule: with links followed, `file` is under the model's folder or that of the
    model's own real file."""
    real = Path(os.path.realpath(file))
    return any(map(real.is_relative_to, (model.parent.resolve(), model.resolve().parent)))
