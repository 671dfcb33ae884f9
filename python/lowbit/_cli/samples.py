"""The data of `--calibration` and `--data`, read as a stream of feeds."""

import argparse
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from .._errors import FileError, InvalidArgumentError
from .._quantizer.report import Progress
from .._session import NodeArg
from . import arguments, folders, hub, images
from .display import count_text
from .feeds import Feeds
from .files import holds_arrays
from .folders import Skipped
from .sample_arrays import has_batch_axis, survey


def add_options(parser: arguments.Parser, flag: str, *, required: bool) -> None:
    parser.add_argument(
        flag,
        type=Path,
        required=required,
        metavar="PATH",
        help="a folder of images or of .npz files, one .npy or .npz file, or a text file",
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
        folders.warn_of(self._unreadable + self._ignored)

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
    """As `folders.search`, but for a single file too."""
    if path.is_dir():
        return folders.search(path)
    if holds_arrays(path):
        return [], [path], []
    images.read_rgb(path)  # A file that is no image is the first thing to report.
    return [path], [], []


def _batches(samples: Iterator[Feeds], size: int) -> Iterator[Feeds]:
    """Joins samples for a fixed batch size. A batch that falls short repeats its samples."""
    for shapes, alike in itertools.groupby(samples, lambda s: [a.shape for a in s.values()]):
        if shapes[0][0] == size:
            yield from alike
            continue
        while rows := list(itertools.islice(alike, size)):
            rows = list(itertools.islice(itertools.cycle(rows), size))
            yield {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}
