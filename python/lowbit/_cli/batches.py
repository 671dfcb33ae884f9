"""Running a model on inputs that are too many for one run, or do not have its batch size."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._errors import InvalidArgumentError
from .._session import InferenceSession, NodeArg
from .arguments import inputs_by_name
from .feeds import Feeds, Images, Inputs
from .sample_arrays import fits, has_batch_axis

# It bounds the memory of the decoded images and of the activations.
_IMAGE_BATCH = 8


@dataclass(frozen=True)
class _Cut:
    """Which inputs are cut along their first axis. Each run gets the others whole."""

    names: frozenset[str]
    count: int
    step: int | None
    """The rows of a run; None if each row is a whole feed."""
    is_fixed: bool = False
    """Whether the model takes no other number of rows."""


class Batches:
    def __init__(self, session: InferenceSession, inputs: Inputs) -> None:
        self._session = session
        values = inputs_by_name(session)
        self._inputs = {name: _with_batch_axis(rows, values[name]) for name, rows in inputs.items()}
        self._cut = _find_cut(self._inputs, values)

    def one_feed(self) -> Feeds:
        """All the inputs if the model takes them at once, and else the first batch."""
        cut = self._cut
        return self._batch(cut, 0) if cut and (cut.is_fixed or not cut.step) else self._whole()

    def results(self, names: Sequence[str], *, among_others: bool = False) -> Iterator[Feeds]:
        """The outputs, in parts that join along their first axis. `among_others` says that they
        must also join those of other inputs, so an output with no batch axis gets one."""
        cut = self._cut
        if cut is None or (cut.step and not cut.is_fixed and not self._keeps_rows(cut, names)):
            outputs = self._run(names, self._whole())
            if among_others:
                is_batched = any(has_batch_axis([each]) for each in self._session.get_inputs())
                outputs = {n: x if is_batched and x.ndim else x[None] for n, x in outputs.items()}
            yield outputs
            return
        shapes = None
        for start in range(0, cut.count, cut.step or 1):
            outputs = self._run(names, self._batch(cut, start))
            part = {name: _rows(name, array, cut, start) for name, array in outputs.items()}
            shapes = shapes or {name: array.shape[1:] for name, array in part.items()}
            if odd := next((n for n, array in part.items() if array.shape[1:] != shapes[n]), None):
                raise InvalidArgumentError(
                    f'the shape of "{odd}" differs by sample; run them one by one'
                )
            yield part

    def _run(self, names: Sequence[str], feeds: Feeds) -> Feeds:
        return dict(zip(names, self._session.run(names, feeds), strict=True))

    def _whole(self) -> Feeds:
        return {name: _loaded(rows) for name, rows in self._inputs.items()}

    def _batch(self, cut: _Cut, start: int) -> Feeds:
        feeds = {}
        for name, rows in self._inputs.items():
            if name not in cut.names:
                feeds[name] = _loaded(rows)
            elif cut.step is None:
                feeds[name] = rows[start : start + 1][0, ...]
            else:
                part = rows[start : start + cut.step]
                is_short = cut.is_fixed and len(part) < cut.step
                feeds[name] = part[np.arange(cut.step) % len(part)] if is_short else part
        return feeds

    def _keeps_rows(self, cut: _Cut, names: Sequence[str]) -> bool:
        """Whether each output has a row for each row of the input. Exporters often give that axis
        another name or none, and then two small runs tell."""
        axis = inputs_by_name(self._session)[min(cut.names)].shape[:1]
        shapes = {value.name: value.shape for value in self._session.get_outputs()}
        if any(axis) and all(shapes.get(name, [])[:1] == axis for name in names):
            return True
        for count in (1, 2):
            try:
                outputs = self._run(names, self._batch(_Cut(cut.names, count, count), 0))
            except InvalidArgumentError:
                return False
            if any(array.shape[:1] != (count,) for array in outputs.values()):
                return False
        return True


def _loaded(rows: NDArray[Any] | Images) -> NDArray[Any]:
    return rows[:] if isinstance(rows, Images) else rows


def _with_batch_axis(rows: NDArray[Any] | Images, value: NodeArg) -> NDArray[Any] | Images:
    if isinstance(rows, Images):
        return rows[:][0] if len(value.shape) == 3 and len(rows) == 1 else rows
    is_one_sample = rows.ndim == len(value.shape) - 1
    return rows[None] if is_one_sample and fits((1, *rows.shape), value, any_batch=True) else rows


def _find_cut(inputs: Inputs, values: Mapping[str, NodeArg]) -> _Cut | None:
    counts = {n: len(rows) for n, rows in inputs.items() if isinstance(rows, Images) or rows.ndim}
    if stacked := frozenset(n for n in counts if _holds_feeds(inputs[n], values[n])):
        if len({counts[name] for name in stacked}) > 1:
            listed = ", ".join(f'{counts[name]} for "{name}"' for name in sorted(stacked))
            raise InvalidArgumentError(f"the inputs have different numbers of samples: {listed}")
        # As in calibration data, an input of no stated rank has the extra axis too.
        count = counts[min(stacked)]
        scalars = {n for n in counts if not values[n].shape and counts[n] == count}
        return _Cut(stacked | scalars, count, None)

    axes = {name: next(iter(values[name].shape), None) for name in counts}
    is_batched = has_batch_axis(list(values.values()))
    for name, rows in inputs.items():
        if name not in counts or not (count := counts[name]):
            continue
        axis = axes[name]
        alike = frozenset(n for n in counts if (counts[n], axes[n]) == (count, axis))
        if isinstance(rows, Images) and not isinstance(axis, int):
            # Images that keep their proportions cannot share a batch.
            step = _IMAGE_BATCH if rows.reader.has_one_size else 1
            if count > step:
                return _Cut(alike, count, step)
        elif (
            isinstance(axis, int)
            and axis not in (0, count)
            and (
                isinstance(rows, Images)
                or (is_batched and fits(rows.shape, values[name], any_batch=True))
            )
        ):
            return _Cut(alike, count, axis, is_fixed=True)
    return None


def _holds_feeds(rows: NDArray[Any] | Images, value: NodeArg) -> bool:
    if isinstance(rows, Images):
        return len(value.shape) == 3
    return bool(value.shape and len(rows)) and fits(rows.shape[1:], value, any_batch=False)


def _rows(name: str, output: NDArray[Any], cut: _Cut, start: int) -> NDArray[Any]:
    """Without those of the padding. An output with no batch axis gets one."""
    if cut.step is None or (cut.step == 1 and output.shape[:1] != (1,)):
        return output[None]
    wanted = min(cut.step, cut.count - start)
    if output.shape[:1] != (cut.step if cut.is_fixed else wanted,):
        raise InvalidArgumentError(
            f'output "{name}" has no row for each sample, so the model cannot take {cut.count} '
            f"of them in batches of {cut.step}"
        )
    return output[:wanted]
