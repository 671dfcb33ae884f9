"""Reading files that may change meanwhile, and errors of the file system in lowbit's words."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path
from typing import NamedTuple

from ._errors import FileError, UnsupportedError


@contextmanager
def naming(path: Path, action: str = "read") -> Iterator[None]:
    """Reports the system's refusal, such as a full disk, as one line that names the file."""
    try:
        yield
    except FileError:
        raise
    except OSError as error:
        raise FileError(f"{path}: cannot {action} it: {error.strerror or error}") from None


def read_text(path: Path) -> str:
    """The whole of a text file, which must hold more than white space."""
    from charset_normalizer import from_bytes

    with naming(path):
        data = path.read_bytes()
    # A short list of words is too little to tell more encodings apart.
    encodings = ["utf_8", "utf_16", "utf_32", "cp1252"]
    match = from_bytes(data, cp_isolation=encodings, preemptive_behaviour=False).best()
    if match is None or "\0" in (text := str(match)):
        raise FileError(
            f"{path} is not text in UTF-8, Windows-1252, or UTF-16 with a byte-order mark; "
            "save it as plain text in UTF-8"
        )
    if not text.strip():
        raise FileError(f"{path} is empty")
    return text


def is_tflite(model: Path) -> bool:
    """Whether it is a file with TFLite's identifier."""
    with naming(model):
        if not model.is_file():
            return False
        with model.open("rb") as file:
            return file.read(8)[4:] == b"TFL3"


def require_onnx(model: Path, work: str) -> None:
    if is_tflite(model):
        raise UnsupportedError(
            f"{model} is a TFLite model, which lowbit runs, but it can only {work} ONNX models"
        )


class Stamp(NamedTuple):
    """What tells one version of a file from another."""

    inode: int
    size: int
    modified_ns: int
    changed_ns: int


class WatchedFile:
    """A file as it is now, whatever becomes of the working directory and of links to it.

    Read it, and never map it: touching a map of a file that was cut short ends the process.
    """

    def __init__(self, path: Path) -> None:
        self.path = Path(os.path.realpath(path))
        self._name = path
        with naming(path):
            self.stamp = self._current_stamp()
        if not self.path.is_file():  # Opening a named pipe would wait for a writer.
            raise FileError(f"{path} is not a regular file")

    @contextmanager
    def open(self) -> Iterator[BufferedReader]:
        """Raises `FileError` at the end if the file changed, in place of any error that caused."""
        try:
            with naming(self._name), self.path.open("rb") as file:
                yield file
        except Exception:
            self.check_unchanged()
            raise
        self.check_unchanged()

    def check_unchanged(self) -> None:
        try:
            is_same = self._current_stamp() == self.stamp
        except OSError as error:
            raise FileError(f"{self._name} can no longer be read ({error.strerror})") from None
        if not is_same:
            raise FileError(f"{self._name} has changed since lowbit first read it")

    def _current_stamp(self) -> Stamp:
        status = self.path.stat()
        return Stamp(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
