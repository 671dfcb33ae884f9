"""Where a session's model came from, so that a pickle can hold the very bytes that were loaded."""

import contextlib
import re
import tempfile
import time
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self, TypeAlias

from ._errors import FileError, InvalidModelError
from ._files import WatchedFile
from ._onnx.external_data import external_ranges, find_external_data, is_allowed

Parts: TypeAlias = dict[int, bytes]
"""Parts of a file, by offset."""

# File systems round their times, some to 2 s. So a file this young could change and keep its times.
_YOUNG_NS = 2 * 10**9
_PIECE = 1 << 20


@dataclass(frozen=True)
class Contents:
    """A model in memory."""

    model: bytes
    external_data: dict[str, Parts] = field(default_factory=dict)
    """By location."""

    @classmethod
    def from_whole_files(cls, model: bytes, files: dict[str, bytes]) -> Self:
        """From a pickle of version 1. Its files may have hidden names, which the loader refuses, so
        they get visible ones of the same length, which leaves the rest of the model in place."""
        external_data = {}
        for location, data in files.items():
            visible = re.sub(r"(?<![^/])\.(?!\.?(/|$))", "~", location)
            if visible != location:
                old, new = (name.encode(errors="surrogateescape") for name in (location, visible))
                # The key, then the tag and length of the value.
                entry = re.compile(rb"(\x08location\x12[\x80-\xff]?.)" + re.escape(old), re.DOTALL)
                model = entry.sub(rb"\g<1>" + new.replace(b"\\", rb"\\"), model)
            external_data[visible] = {0: data}
        return cls(model, external_data)

    def contents(self) -> "Contents":
        return self

    @contextlib.contextmanager
    def loadable(self) -> Iterator[bytes | Path]:
        """The model's bytes; or a temporary file, because only files can have external data."""
        if not self.external_data:
            yield self.model
            return
        with tempfile.TemporaryDirectory(prefix="lowbit-") as folder:
            for location, parts in self.external_data.items():
                if not is_allowed(location):
                    raise InvalidModelError(f'external data "{location}" is outside its folder')
                _write(Path(folder, location), parts)
            path = Path(folder, f"{Path(folder).name}.onnx")  # Random, so that it is no location.
            _write(path, {0: self.model})
            yield path


class Files:
    """A model on disk. Make it before loading, so that no change can fall between the two."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._model: _File | None = None
        self._external_data: dict[str, _File] = {}
        # The loader reports a file that cannot be read, unless the model does not need it.
        with contextlib.suppress(OSError):
            model = _File(path)
            for location, ranges in external_ranges(path).items():
                with contextlib.suppress(OSError, InvalidModelError):
                    # The cheap test is first, since a model may name many files that are not there.
                    if (path.parent / location).is_file():
                        file = find_external_data(path, location)
                        self._external_data[location] = _File(file, ranges)
            self._model = model

    def contents(self) -> Contents:
        try:
            if self._model is None:
                raise FileError(f"{self._path} changed while the session loaded it")
            model = self._model.read()[0]
            parts = {location: file.read() for location, file in self._external_data.items()}
        except FileError as error:
            raise FileError(f"cannot pickle the session: {error}; load the model again") from None
        return Contents(model, parts)


class _File:
    """The parts of a file that a model names, or else all of it."""

    def __init__(self, path: Path, ranges: Iterable[tuple[int, int]] | None = None) -> None:
        self._file = WatchedFile(path)
        size = self._file.stamp.size
        self._spans = [(0, size)] if ranges is None else _merged(ranges, size)
        self._checksum = None
        if time.time_ns() - self._file.stamp.changed_ns < _YOUNG_NS:
            self._checksum = _checksum(self._pieces())

    def read(self) -> Parts:
        """The bytes that it had then."""
        self._file.check_unchanged()
        parts = {}
        with self._file.open() as file:
            for start, end in self._spans:
                file.seek(start)
                parts[start] = file.read(end - start)
        if self._checksum is not None and self._checksum != _checksum(parts.values()):
            raise FileError(f"{self._file.path} has changed since lowbit first read it")
        return parts

    def _pieces(self) -> Iterator[bytes]:
        with self._file.open() as file:
            for start, end in self._spans:
                file.seek(start)
                for position in range(start, end, _PIECE):
                    yield file.read(min(_PIECE, end - position))


def _merged(ranges: Iterable[tuple[int, int]], file_size: int) -> list[tuple[int, int]]:
    """The starts and ends of the ranges that lie in the file, joined where they touch."""
    spans: list[tuple[int, int]] = []
    for start, size in sorted(ranges):
        if start + size > file_size:
            continue
        if spans and start <= spans[-1][1]:
            spans[-1] = spans[-1][0], max(spans[-1][1], start + size)
        else:
            spans.append((start, start + size))
    return spans


def _checksum(pieces: Iterable[bytes]) -> int:
    checksum = 0
    for piece in pieces:
        checksum = zlib.crc32(piece, checksum)
    return checksum


def _write(path: Path, parts: Parts) -> None:
    """The gaps become holes. Two locations may be one file, such as "w" and "./w"."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        with path.open("r+b") as file:
            ends = [start + len(data) for start, data in parts.items()]
            file.truncate(max([path.stat().st_size, *ends]))
            for start, data in parts.items():
                file.seek(start)
                file.write(data)
    except OSError as error:
        raise FileError(
            f"cannot unpack the model's external data to {path}: {error.strerror}; "
            "TMPDIR chooses another folder"
        ) from None
