"""Reading the command line's arrays and labels, and checking where it may write."""

import io
import math
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np
import numpy.lib.format as npy
from numpy.typing import NDArray

from .._errors import FileError, InvalidArgumentError
from .._files import WatchedFile, naming, read_text
from .._onnx.external_data import external_locations
from .._replacing import check_replaceable

_NUMPY_SIGNATURES = (b"\x93NUMPY", b"PK\x03\x04", b"PK\x05\x06")
_LFS_SIGNATURE = b"version https://git-lfs"
_DAMAGE = (ValueError, EOFError, RuntimeError, TokenError, zipfile.BadZipFile, zlib.error)
_PIECE = 1 << 24


def holds_arrays(path: Path) -> bool:
    """Whether the file is .npy or .npz, by its first bytes."""
    with naming(path), path.open("rb") as file:
        start = file.read(len(_LFS_SIGNATURE))
    if start == _LFS_SIGNATURE:
        raise FileError(f"{path} is a Git LFS pointer; fetch the file with `git lfs pull`")
    if not start:
        raise FileError(f"{path} is empty")
    return start.startswith(_NUMPY_SIGNATURES)


@contextmanager
def _decoding(path: Path) -> Iterator[None]:
    try:
        with naming(path):
            yield
    except _DAMAGE as error:
        raise FileError(f"{path} is not a whole .npy or .npz file of numbers: {error}") from None


class StoredArray:
    """An array in an open file. It is read piece by piece, so it may be larger than memory."""

    def __init__(self, path: Path, file: IO[bytes]) -> None:
        self._path, self._file = path, file
        with _decoding(path):
            is_first_version = npy.read_magic(file) == (1, 0)
            header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
            self.shape, self._is_transposed, self.dtype = header(file)
            if min(self.shape, default=0) < 0:
                raise ValueError("it has a negative size")

    def take(self, shape: tuple[int, ...]) -> NDArray[Any]:
        """The next elements, in this shape. Nothing is ever unpickled."""
        if self._is_transposed:
            self._is_transposed = False
            self._file = io.BytesIO(self.take(self.shape[::-1]).T.tobytes())
        size = math.prod(shape) * self.dtype.itemsize
        data = bytearray()
        with _decoding(self._path):
            # In pieces, because a damaged header may ask for any size.
            while len(data) < size:
                if not (piece := self._file.read(min(size - len(data), _PIECE))):
                    raise EOFError("it ends too early")
                data += piece
            return np.frombuffer(data, self.dtype).reshape(shape)


@contextmanager
def open_arrays(path: Path) -> Iterator[dict[str, StoredArray]]:
    """The arrays of an .npz file by name, or that of an .npy file under the empty name."""
    with ExitStack() as stack:
        file = stack.enter_context(WatchedFile(path).open())
        with _decoding(path):
            members: dict[str, IO[bytes]] = {"": file}
            if file.peek().startswith(b"PK"):
                archive = stack.enter_context(zipfile.ZipFile(file))
                members = {n: stack.enter_context(archive.open(n)) for n in archive.namelist()}
        if not members or not all(name.endswith(".npy") for name in members if name):
            raise FileError(
                f"{path} is a zip archive, but not of arrays as numpy.savez writes them"
            )
        yield {name.removesuffix(".npy"): StoredArray(path, data) for name, data in members.items()}


def of_model(model: Path) -> list[Path]:
    """The model's file and those of its external data."""
    with naming(model):
        locations = external_locations(model) if model.is_file() else []
    return [model, *(model.parent / location for location in locations)]


def check_target(target: Path, flag: str, sources: Iterable[Path]) -> None:
    """Refuses, before any work is done, a file that cannot be written or is one of `sources`."""
    check_replaceable(target)
    if target.exists() and any(path.exists() and path.samefile(target) for path in sources):
        raise InvalidArgumentError(f"{target} is an input too; choose another {flag}")


def read_labels(path: Path) -> list[str]:
    """One label a line, in the order of the classes."""
    text = read_text(path)
    return [label.strip() for label in re.split(r"\r\n?|\n", text.rstrip())]
