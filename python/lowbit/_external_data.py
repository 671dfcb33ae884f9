"""Which external data files an ONNX file names, found without loading it or reading its weights."""

import os
from pathlib import Path, PurePosixPath

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._errors import InvalidModelError
from ._files import WatchedFile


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


class ModelFiles:
    """Reads a model and its external data. Raises `FileError` if a file changes meanwhile."""

    def __init__(self, model: Path) -> None:
        self._path = model
        self._model = WatchedFile(model)
        self._data: dict[str, WatchedFile] = {}

    def paths(self) -> set[Path]:
        """The files that were read."""
        return {file.path for file in (self._model, *self._data.values())}

    def read_model(self) -> bytes:
        with self._model.open() as file:
            return file.read()

    def read_external(self, location: str, offset: int, size: int) -> NDArray[np.uint8]:
        if location not in self._data:
            self._data[location] = WatchedFile(self._path.parent / location)
        with self._data[location].open() as file:
            if not 0 <= offset <= os.fstat(file.fileno()).st_size - size:
                raise InvalidModelError(f'{self._path}: external data "{location}" is truncated')
            return np.fromfile(file, np.uint8, size, offset=offset)

    def check_unchanged(self) -> None:
        """Call it after the last read, so that all files are of one version."""
        for file in (self._model, *self._data.values()):
            file.check_unchanged()
