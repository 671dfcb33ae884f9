"""The operators that only move elements."""

from collections.abc import Iterable
from typing import Literal

from .._arguments import integer, integers, number
from .calls import Calls
from .options import Sizes
from .value import Input, Value

_FARTHEST = 2**63 - 1


class Movement(Calls):
    def reshape(self, x: Input, shape: Sizes) -> Value:
        """A 0 keeps that axis's size, and one -1 takes what is left."""
        return self._one("reshape", [x], shape=integers(shape, "the shape"))

    def flatten(self, x: Input, first: int = 1, last: int = -1) -> Value:
        """Joins the axes from `first` to `last`."""
        return self._one("flatten", [x], first=integer(first, "first"), last=integer(last, "last"))

    def unflatten(self, x: Input, axis: int, sizes: Sizes) -> Value:
        """Cuts one axis into several, of which one may be -1."""
        axis, sizes = integer(axis, "the axis"), integers(sizes, "the sizes")
        return self._one("unflatten", [x], axis=axis, sizes=sizes)

    def squeeze(self, x: Input, axes: Sizes) -> Value:
        """Removes axes of size 1."""
        return self._one("squeeze", [x], axes=integers(axes, "the axes"))

    def unsqueeze(self, x: Input, axes: Sizes) -> Value:
        """Adds axes of size 1, at these places of the result."""
        return self._one("unsqueeze", [x], axes=integers(axes, "the axes"))

    def transpose(self, x: Input, order: Iterable[int]) -> Value:
        """Axis `i` of the result is axis `order[i]` of `x`."""
        return self._one("transpose", [x], order=integers(order, "the order"))

    def broadcast(self, x: Input, shape: Sizes) -> Value:
        """Broadcasts `x` and `shape` against each other, so a 1 keeps an axis."""
        return self._one("broadcast", [x], shape=integers(shape, "the shape"))

    def concat(self, parts: Iterable[Input], axis: int) -> Value:
        """Quantized parts stay so if they all have one encoding."""
        return self._one("concat", parts, axis=integer(axis, "the axis"))

    def split(self, x: Input, axis: int, sizes: Iterable[int]) -> list[Value]:
        """Into parts of these sizes along the axis."""
        axis, sizes = integer(axis, "the axis"), integers(sizes, "the sizes")
        return self._call("split", [x], axis=axis, sizes=sizes)

    def slice(
        self, x: Input, axis: int, start: int | None, stop: int | None = None, step: int = 1
    ) -> Value:
        """Python's `start:stop:step` along one axis."""
        step = integer(step, "step")
        first, last = (0, _FARTHEST) if step > 0 else (-1, -_FARTHEST)
        return self._one(
            "slice",
            [x],
            axis=integer(axis, "the axis"),
            start=first if start is None else integer(start, "start"),
            stop=last if stop is None else integer(stop, "stop"),
            step=step,
        )

    def update_slice(self, x: Input, update: Input, starts: Input) -> Value:
        """`x` with `update` at `starts`, which has an index for each axis and is moved to fit."""
        return self._one("update_slice", [x, update, starts])

    def pad(
        self,
        x: Input,
        padding: Iterable[int],
        *,
        border: Literal["constant", "reflect", "edge", "wrap"] = "constant",
        value: float = 0,
    ) -> Value:
        """`padding` has the beginnings of all axes, and then their ends."""
        padding, value = integers(padding, "the padding"), number(value, "the value")
        return self._one("pad", [x], padding=padding, border=border, value=value)

    def gather(self, x: Input, indices: Input, axis: int = 0) -> Value:
        """NumPy's `take`, as for an embedding. A quantized table stays in its few bits."""
        return self._one("gather", [x, indices], axis=integer(axis, "the axis"))
