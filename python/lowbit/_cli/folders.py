"""Finding the images or the files of arrays in a folder."""

import os
import random
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from .._errors import InvalidArgumentError
from .._files import naming
from . import display, images

_ARRAY_SUFFIXES = {".npy", ".npz"}
_REASONS = {
    "hidden": "is hidden",
    "special": "is not a regular file, or is a link to nothing",
    "other": "is not of the same kind as the folder's samples",
}


@dataclass(frozen=True)
class Skipped:
    file: str
    reason: str
    message: str
    """A sentence with both."""


def _skipped(path: Path, reason: str) -> Skipped:
    return Skipped(str(path), reason, f"{path} {_REASONS[reason]}")


def warn_of(skipped: Iterable[Skipped]) -> None:
    display.warn([f"{each.message}; skipped" for each in skipped if each.reason != "hidden"])


def search(path: Path) -> tuple[list[Path], list[Path], list[Skipped]]:
    """The images or else the files of arrays, whichever are more, and the other files."""
    skipped: list[Skipped] = []
    paths = list(_walk(path, set(), skipped))
    # Folders are sorted by class, and any part of the stream should be a fair sample of them.
    random.Random(0).shuffle(paths)
    pictures = [each for each in paths if each.suffix.lower() in images.SUFFIXES]
    arrays = [each for each in paths if each.suffix.lower() in _ARRAY_SUFFIXES]
    if not pictures and not arrays:
        others = f", only other files such as {min(paths).name}" if paths else ""
        raise InvalidArgumentError(f"{path} holds no images and no .npy or .npz files{others}")
    pictures, arrays = (pictures, []) if len(pictures) > len(arrays) else ([], arrays)
    skipped += [_skipped(each, "other") for each in sorted(set(paths) - {*pictures, *arrays})]
    return pictures, arrays, skipped


def _walk(folder: Path, seen: set[str], skipped: list[Skipped]) -> Iterator[Path]:
    """The files that are not hidden. Links are followed, but into no folder twice."""
    seen.add(os.path.realpath(folder))
    with naming(folder):
        entries = sorted(folder.iterdir())
    for entry in entries:
        if entry.name.startswith(".") or entry.name == "__MACOSX":
            skipped.append(_skipped(entry, "hidden"))
        elif entry.is_file():
            yield entry
        elif not entry.is_dir():
            skipped.append(_skipped(entry, "special"))
        elif os.path.realpath(entry) not in seen:
            yield from _walk(entry, seen, skipped)
