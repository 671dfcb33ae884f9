"""Where a session's model came from, so that a pickle can hold the very bytes that were loaded."""

import contextlib
import tempfile
import time
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ._errors import FileError, InvalidModelError
from ._external_data import external_locations, is_beside, stays_inside

# File systems round their times, some to 2 s. So a file this young could change and keep its times.
_YOUNG_NS = 2 * 10**9
_PIECE = 1 << 20


@dataclass(frozen=True)
class Contents:
    """A model in memory."""

    model: bytes
    external_data: dict[str, bytes] = field(default_factory=dict)
    """By location."""

    def contents(self) -> "Contents":
        return self

    @contextlib.contextmanager
    def loadable(self) -> Iterator[bytes | Path]:
        """The model's bytes; or a temporary file, because only files can have external data."""
        if not self.external_data:
            yield self.model
            return
        with tempfile.TemporaryDirectory(prefix="lowbit-") as folder:
            for location, data in self.external_data.items():
                if not stays_inside(location):
                    raise InvalidModelError(f'external data "{location}" is outside its folder')
                _write(Path(folder, location), data)
            path = Path(folder, f"{Path(folder).name}.onnx")  # Random, so that it is no location.
            _write(path, self.model)
            yield path


class Files:
    """A model on disk. Make it before loading, so that no change can fall between the two."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._model: _File | None = None
        self._external_data: dict[str, _File] = {}
        # The loader reports a file that cannot be read, unless the model does not need it.
        with contextlib.suppress(OSError):
            self._model = _File(path)
            for location in external_locations(path):
                with contextlib.suppress(OSError):
                    # The cheap test is first, since a model may name many files that are not there.
                    if (file := path.parent / location).is_file() and is_beside(path, file):
                        self._external_data[location] = _File(file)

    def contents(self) -> Contents:
        if self._model is None:
            raise _cannot_pickle(self._path, "changed while the session loaded it")
        model = self._model.read()
        return Contents(model, {name: file.read() for name, file in self._external_data.items()})


class _File:
    """A file as it is now, whatever becomes of the working directory and of links to it."""

    def __init__(self, path: Path) -> None:
        if not path.is_file():  # Opening a named pipe would wait for a writer.
            raise FileNotFoundError(path)
        self.path = path.resolve()
        self._stamp = self._current_stamp()
        self._checksum = None
        if time.time_ns() - self._stamp[-1] < _YOUNG_NS:
            self._checksum = 0
            with self.path.open("rb") as file:
                while piece := file.read(_PIECE):
                    self._checksum = zlib.crc32(piece, self._checksum)

    def read(self) -> bytes:
        """The bytes that it had then."""
        try:
            if self._current_stamp() == self._stamp:
                data = self.path.read_bytes()
                is_same = self._checksum is None or self._checksum == zlib.crc32(data)
                if is_same and self._current_stamp() == self._stamp:
                    return data
        except OSError as error:
            raise _cannot_pickle(self.path, f"can no longer be read ({error.strerror})") from None
        raise _cannot_pickle(self.path, "has changed since the session loaded it")

    def _current_stamp(self) -> tuple[int, ...]:
        status = self.path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _cannot_pickle(path: Path, problem: str) -> FileError:
    return FileError(f"cannot pickle the session: {path} {problem}; load the model again")


def _write(path: Path, data: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    except OSError as error:
        raise FileError(
            f"cannot unpack the model's external data to {path}: {error.strerror}; "
            "TMPDIR chooses another folder"
        ) from None
