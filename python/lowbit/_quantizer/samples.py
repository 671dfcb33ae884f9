"""Calibration samples, checked once and kept on disk, so that a generator can be read again."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._dtypes import plain
from .._errors import InvalidArgumentError
from .._onnx.saving import Arrays, Workspace
from .._session import InferenceSession, dtype_of
from .report import Progress, tracked

HELD_OUT_EVERY = 5


@dataclass(frozen=True)
class Samples:
    workspace: Workspace
    keys: Sequence[tuple[int, int]]
    """For each sample, those of its feeds and of the source model's outputs."""

    def __len__(self) -> int:
        return len(self.keys)

    def feeds(self) -> Iterator[Arrays]:
        return (self.workspace.fetch(key) for key, _ in self.keys)

    def expected(self) -> Iterator[Arrays]:
        return (self.workspace.fetch(key) for _, key in self.keys)

    def varied_inputs(self) -> set[str]:
        """The inputs that hold more than one value, or one colour, in all the samples."""
        first: dict[str, tuple[float, ...] | None] = {}
        varied: set[str] = set()
        for feeds in self.feeds():
            for name, array in feeds.items():
                if array.size and name not in varied:
                    fill = _fill(plain(array))
                    if fill is None or fill != first.setdefault(name, fill):
                        varied.add(name)
            if len(varied) == len(feeds):
                break
        return varied

    def at_most(self, count: int) -> "Samples":
        """Evenly spaced ones, since a set is often sorted by class."""
        count = min(count, len(self))
        return Samples(self.workspace, [self.keys[i * len(self) // count] for i in range(count)])

    def split(self, *, must_hold_out: bool) -> tuple["Samples", "Samples"]:
        """Those that set ranges, and those that judge the result."""
        period = min(HELD_OUT_EVERY, len(self)) if must_hold_out else HELD_OUT_EVERY
        if period < 2:
            raise InvalidArgumentError(
                "a budget needs at least two calibration samples: one to set ranges, one to judge"
            )
        fitting = [key for i, key in enumerate(self.keys, 1) if i % period]
        held_out = self.keys[period - 1 :: period]
        return Samples(self.workspace, fitting), Samples(self.workspace, held_out)


def read_samples(
    calibration: Iterable[Mapping[str, ArrayLike]],
    source: InferenceSession,
    workspace: Workspace,
    progress: Progress,
) -> Samples:
    if isinstance(calibration, Mapping | str | bytes) or not isinstance(calibration, Iterable):
        raise InvalidArgumentError(
            "calibration must be an iterable of feed dicts, such as [{'input': array}], "
            f"not {type(calibration).__name__}"
        )
    total = len(calibration) if isinstance(calibration, Sized) else None
    names = [output.name for output in source.get_outputs()]
    keys = []
    for count, sample in enumerate(tracked(calibration, progress, "Reading samples", total), 1):
        try:
            results = dict(zip(names, map(plain, source.run(None, sample)), strict=True))
            feeds = {v.name: np.asarray(sample[v.name], dtype_of(v)) for v in source.get_inputs()}
            _refuse_nan(feeds, "input")
            _refuse_nan(results, "the float model's output")
        except InvalidArgumentError as error:
            raise InvalidArgumentError(f"calibration sample {count}: {error}") from None
        if any(array.size for array in feeds.values()):
            keys.append((workspace.store(feeds), workspace.store(results)))
    if not keys:
        raise InvalidArgumentError("the calibration set is empty")
    return Samples(workspace, keys)


def _fill(array: NDArray[Any]) -> tuple[float, ...] | None:
    """The value of all elements, or the colour of all pixels, since normalising gives each channel
    of a blank image its own value. None if there is no such thing."""
    if array.min() == array.max():
        return (float(array.min()),)
    for axis in (-3, -1) if array.ndim >= 3 else ():
        if array.shape[axis] == 3 < array.size:
            pixels = np.moveaxis(array, axis, -1).reshape(-1, 3)
            if (pixels == pixels[0]).all():
                return tuple(pixels[0].tolist())
    return None


def _refuse_nan(arrays: Arrays, what: str) -> None:
    for name, array in arrays.items():
        if np.isnan(plain(array)).any():
            raise InvalidArgumentError(f'{what} "{name}" holds NaN')
