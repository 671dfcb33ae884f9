"""The handle to a tensor of a graph, and what may stand in for one."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from .._params import Encoding
from .._tensor import QuantizedTensor

if TYPE_CHECKING:
    from . import GraphBuilder


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor in the graph of one `GraphBuilder`. `+`, `-`, `*`, `/` and `@` add operators."""

    dtype: np.dtype[Any] | str
    """As it is stored; a name if NumPy has no such type."""
    shape: tuple[int | None, ...] | None
    """None for a size, or for all, that only a run tells."""
    encoding: Encoding | None
    """If its integers stand for real numbers, with one scale."""
    _builder: "GraphBuilder" = field(repr=False)
    _handle: int = field(repr=False)

    __array_ufunc__: ClassVar[None] = None  # So an array on the left leaves the operator to this.

    def __add__(self, other: "Input") -> "Value":
        return self._builder.add(self, other)

    def __radd__(self, other: "Input") -> "Value":
        return self._builder.add(other, self)

    def __sub__(self, other: "Input") -> "Value":
        return self._builder.subtract(self, other)

    def __rsub__(self, other: "Input") -> "Value":
        return self._builder.subtract(other, self)

    def __mul__(self, other: "Input") -> "Value":
        return self._builder.multiply(self, other)

    def __rmul__(self, other: "Input") -> "Value":
        return self._builder.multiply(other, self)

    def __truediv__(self, other: "Input") -> "Value":
        return self._builder.divide(self, other)

    def __rtruediv__(self, other: "Input") -> "Value":
        return self._builder.divide(other, self)

    def __matmul__(self, other: "Input") -> "Value":
        return self._builder.matmul(self, other)

    def __rmatmul__(self, other: "Input") -> "Value":
        return self._builder.matmul(other, self)

    def __neg__(self) -> "Value":
        return self._builder.unary("negate", self)

    def __bool__(self) -> bool:
        raise TypeError("a Value has no elements until it runs; use if_else or where")


Input: TypeAlias = Value | QuantizedTensor | ArrayLike
"""Anything but a `Value` becomes a constant."""
