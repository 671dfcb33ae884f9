"""Errors of the file system, in lowbit's words."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ._errors import FileError


@contextmanager
def naming(path: Path, action: str = "read") -> Iterator[None]:
    """Reports the system's refusal, such as a full disk, as one line that names the file."""
    try:
        yield
    except FileError:
        raise
    except OSError as error:
        raise FileError(f"{path}: cannot {action} it: {error.strerror or error}") from None
