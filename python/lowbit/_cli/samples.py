"""The data of `--calibration` and `--data`, read as a stream of feeds."""

import argparse
import itertools
import os
import random
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .._errors import FileError, InvalidArgumentError
from .._files import naming
from .._quantizer.report import Progress
from .._session import NodeArg
from . import arguments, display, hub, images
from .display import count_text
from .feeds import Feeds
from .files import holds_arrays
from .sample_arrays import has_batch_axis, survey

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


def add_options(parser: arguments.Parser, flag: str, *, required: bool) -> None:
    parser.add_argument(
        flag,
        type=Path,
        required=required,
        metavar="PATH",
        help="a folder of images or of .npz files, or one .npy or .npz file",
    )
    parser.add_argument(
        "--samples",
        type=arguments.positive_int,
        metavar="N",
        help="use at most N samples, from all over a folder (default: all)",
    )
    images.add_options(parser)


class Samples:
    """A model's feeds from a file or a folder. Only one feed is in memory at a time."""

    def __init__(
        self,
        path: Path,
        inputs: Sequence[NodeArg],
        args: argparse.Namespace,
        models: Sequence[hub.ModelArgument],
    ) -> None:
        """`models` are those whose files may say how images are prepared."""
        if not inputs:
            raise InvalidArgumentError(f"the model has no inputs, so it cannot read {path}")
        self._path, self._inputs = path, inputs
        chooser = images.Chooser(args, models)
        self._images, array_paths, self._ignored = _find(path)
        if self._images and len(inputs) > 1:
            raise InvalidArgumentError(
                f"{path} holds images, but the model has {len(inputs)} inputs; "
                "save .npz files with an array under each input's name"
            )
        if array_paths and (flags := chooser.options.flags()):
            raise InvalidArgumentError(f"{path} holds arrays, but {flags[0]} is for images")
        self.reader = images.Reader(inputs[0], chooser) if self._images else None
        self._arrays = [survey(each, inputs) for each in array_paths[: args.samples]]
        found = len(self._images) + sum(file.count for file in self._arrays)
        if not found:
            raise InvalidArgumentError(f"{path} holds no samples: its arrays are empty")
        self.expected: int = min(found, args.samples or found)
        self.count = 0
        """The samples that were read so far."""
        self._unreadable: list[Skipped] = []
        self._array_paths = array_paths

    def __iter__(self) -> Iterator[Feeds]:
        size = self._inputs[0].shape[0] if has_batch_axis(self._inputs) else None
        return _batches(self._each(), size) if isinstance(size, int) else self._each()

    def summary(self) -> str:
        text = f"{count_text(self.count, 'image' if self._images else 'sample')} from {self._path}"
        if self._unreadable:
            text += f"; {count_text(len(self._unreadable), 'unreadable image')} skipped"
        if self._ignored:
            text += f"; {count_text(len(self._ignored), 'other file')} ignored"
        return text

    def files(self) -> list[Path]:
        """All that may be read."""
        return [*self._images, *self._array_paths]

    def report(self) -> dict[str, Any]:
        return {
            "samples": self.count,
            "skipped": list(map(asdict, self._unreadable + self._ignored)),
            "preprocessing": [self.reader.report()] if self.reader else [],
        }

    def warn_of_skipped(self) -> None:
        skipped = self._unreadable + self._ignored
        display.warn([f"{each.message}; skipped" for each in skipped if each.reason != "hidden"])

    def tracked(self, progress: Progress, stage: str) -> Iterator[Feeds]:
        progress(stage, 0, self.expected)
        for feeds in self:
            yield feeds
            progress(stage, self.count, self.expected)

    def _each(self) -> Iterator[Feeds]:
        self.count, self._unreadable = 0, []
        stream = itertools.chain(self._decoded(), *(file.samples() for file in self._arrays))
        for sample in itertools.islice(stream, self.expected):
            self.count += 1
            yield sample
        if not self.count:
            raise FileError(f"no image in {self._path} can be read: {self._unreadable[0].message}")

    def _decoded(self) -> Iterator[Feeds]:
        if self.reader is None:
            return
        value = self._inputs[0]
        for path in self._images:
            try:
                image = self.reader.read(path)
            except FileError as error:
                self._unreadable.append(Skipped(str(path), "unreadable", str(error)))
            else:
                yield {value.name: image if len(value.shape) == 3 else image[None]}


def _find(path: Path) -> tuple[list[Path], list[Path], list[Skipped]]:
    """The images or else the files of arrays, whichever are more, and the other files."""
    if not path.is_dir():
        if holds_arrays(path):
            return [], [path], []
        images.read_rgb(path)  # A file that is no image is the first thing to report.
        return [path], [], []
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


def _batches(samples: Iterator[Feeds], size: int) -> Iterator[Feeds]:
    """Joins samples for a fixed batch size. A batch that falls short repeats its samples."""
    for shapes, alike in itertools.groupby(samples, lambda s: [a.shape for a in s.values()]):
        if shapes[0][0] == size:
            yield from alike
            continue
        while rows := list(itertools.islice(alike, size)):
            rows = list(itertools.islice(itertools.cycle(rows), size))
            yield {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}
