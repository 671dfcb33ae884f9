"""A model's external data. The loader's C++ says what a model names, and where that may lie."""

import os
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._errors import Error, FileError, InvalidArgumentError, InvalidModelError
from .._files import WatchedFile


def external_ranges(model: Path) -> dict[str, list[tuple[int, int]]]:
    """By location, the offset and size of each tensor, found without reading any weights.

    Locations that the loader refuses are left out, and so is all that follows any damage."""
    found = _core.external_ranges(os.fsencode(model))
    named = {os.fsdecode(location): ranges for location, ranges in found.items()}
    return {location: ranges for location, ranges in named.items() if is_allowed(location)}


def external_locations(model: Path) -> list[str]:
    """Paths relative to the model's folder."""
    return list(external_ranges(model))


def is_allowed(location: str) -> bool:
    """Whether it is a relative path that does not climb, and names nothing hidden."""
    try:
        _core.check_location(os.fsencode(location))
    except InvalidArgumentError:
        return False
    return True


def find_external_data(model: Path, location: str) -> Path:
    """The real file, if the loader would read it."""
    try:
        found = _core.find_external_data(os.fsencode(model), os.fsencode(location))
    except Error as error:
        kind = FileError if isinstance(error, FileError) else InvalidModelError
        raise kind(f'{model}: external data "{location}": {error}') from None
    return Path(os.fsdecode(found))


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
            self._data[location] = WatchedFile(find_external_data(self._path, location))
        with self._data[location].open() as file:
            if not 0 <= offset <= os.fstat(file.fileno()).st_size - size:
                raise InvalidModelError(f'{self._path}: external data "{location}" is truncated')
            return np.fromfile(file, np.uint8, size, offset=offset)

    def check_unchanged(self) -> None:
        """Call it after the last read, so that all files are of one version."""
        for file in (self._model, *self._data.values()):
            file.check_unchanged()
