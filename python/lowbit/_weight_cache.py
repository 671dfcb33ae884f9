"""The cache of packed weights on disk."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeAlias

from . import _arguments
from ._errors import InvalidArgumentError

Folder: TypeAlias = str | os.PathLike[str]


@dataclass(frozen=True)
class WeightCacheReport:
    """What a load did with its `weight_cache`."""

    outcome: str
    """One of "off" (no folder), "found", "written" and "unused" (the folder could not serve)."""
    file: Path | None
    """The one that is mapped."""
    problem: str
    """Why the folder is unused."""

    @classmethod
    def _from_core(cls, outcome: str, file: bytes, problem: str) -> Self:
        return cls(outcome, Path(os.fsdecode(file)) if file else None, problem)


def absolute(folder: Folder | None) -> str | None:
    """A name that means the same folder in a process with another working directory."""
    if folder is None:
        return None
    if not isinstance(folder, str | os.PathLike):
        raise InvalidArgumentError(f"weight_cache must be the path of a folder, not {folder!r}")
    name = os.fsdecode(folder)
    if not name or "\0" in name:
        raise InvalidArgumentError("the path of weight_cache is empty or holds a null character")
    return str(Path(os.path.expanduser(name)).absolute())  # noqa: PTH111 (it never raises)


def core_arguments(folder: Folder | None, limit: int | None) -> tuple[bytes, int]:
    size = _arguments.integer(limit or 0, "weight_cache_limit")
    if size < 0:
        raise InvalidArgumentError(f"weight_cache_limit is {size}, but must not be negative")
    return os.fsencode(absolute(folder) or ""), size
