"""Reading and writing the command line's arrays and labels."""

import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._errors import FileError

_NUMPY_SIGNATURES = (b"\x93NUMPY", b"PK\x03\x04", b"PK\x05\x06")
_LFS_SIGNATURE = b"version https://git-lfs"
_DAMAGE = (ValueError, EOFError, RuntimeError, TokenError, zipfile.BadZipFile, zlib.error)


@contextmanager
def naming(path: Path, action: str = "read") -> Iterator[None]:
    """Reports the system's refusal as one line that names the file."""
    try:
        yield
    except FileError:
        raise
    except OSError as error:
        raise FileError(f"{path}: cannot {action} it: {error.strerror or error}") from None


def holds_arrays(path: Path) -> bool:
    """Whether the file is .npy or .npz, by its first bytes."""
    with naming(path), path.open("rb") as file:
        start = file.read(len(_LFS_SIGNATURE))
    if start == _LFS_SIGNATURE:
        raise FileError(f"{path} is a Git LFS pointer; fetch the file with `git lfs pull`")
    if not start:
        raise FileError(f"{path} is empty")
    return start.startswith(_NUMPY_SIGNATURES)


def read_arrays(path: Path) -> NDArray[Any] | dict[str, NDArray[Any]]:
    """The array of an .npy file, or those of an .npz file by name. Nothing is unpickled."""
    try:
        with naming(path), path.open("rb") as file:
            loaded = np.load(file, allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                return loaded
            arrays = dict(loaded)
    except _DAMAGE as error:
        raise FileError(f"{path} is not a whole .npy or .npz file of numbers: {error}") from None
    if not arrays or not all(isinstance(array, np.ndarray) for array in arrays.values()):
        raise FileError(f"{path} is a zip archive, but not of arrays as numpy.savez writes them")
    return arrays


def write_arrays(path: Path, arrays: Mapping[str, NDArray[Any]]) -> None:
    """Writes an .npz file whole or not at all."""
    target = path.resolve()
    partial = target.with_name(f".lowbit-{os.getpid()}.partial")
    with naming(path, "write"):
        try:
            # Not numpy.savez, which takes the names as keywords and so refuses "file".
            with zipfile.ZipFile(partial, "w") as archive:
                for name, array in arrays.items():
                    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                        np.save(member, array)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)


def read_labels(path: Path) -> list[str]:
    """One label a line, in the order of the classes."""
    try:
        with naming(path):
            text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:  # As in UTF-16 without a byte-order mark.
        raise FileError(f"{path} is not UTF-8 text; save the labels as UTF-8, one a line")
    if not text.strip():
        raise FileError(f"{path} is empty")
    return [label.strip() for label in text.rstrip().split("\n")]
