"""What all operators share, and the operators without packed weights."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _core
from ._arguments import choice, integers, number, reals
from ._core import ThreadPool
from ._errors import InvalidArgumentError
from ._params import Encoding, core_encoding
from ._tensor import Operand, QuantizedTensor, core_input, core_output, from_core

Reduce = Literal["sum", "mean", "min", "max"]


class Plan:
    """An operator bound to one input shape, from `Operator.reshape`. Threads may share it."""

    _native: _core.Plan

    def __init__(self) -> None:
        raise TypeError("use Operator.reshape")

    @property
    def output_shape(self) -> tuple[int, ...]:
        """The shape that `run` needs of `out`."""
        return tuple(self._native.output_shape())

    @property
    def output_dtype(self) -> np.dtype[Any]:
        """The type that `run` needs of `out`."""
        return np.dtype(self._native.output_dtype())

    @property
    def kernel(self) -> str:
        """The algorithm and back end."""
        return self._native.kernel()

    @property
    def workspace_alignment(self) -> int:
        """The alignment that `run` needs of the workspace, in bytes."""
        return self._native.workspace_alignment()

    def workspace_size(self, pool: ThreadPool | None = None) -> int:
        """The bytes of workspace that `run` needs on `pool`."""
        return self._native.workspace_size(pool)

    def __call__(
        self, x: Operand, *, pool: ThreadPool | None = None
    ) -> QuantizedTensor | NDArray[Any]:
        """As calling the operator."""
        return from_core(self._native.call(core_input(x), pool))

    def run(
        self,
        x: Operand,
        out: Operand,
        workspace: ArrayLike | None = None,
        *,
        pool: ThreadPool | None = None,
    ) -> None:
        """Computes `out` from `x`. Each one's last axis must be contiguous.

        Rows may have gaps, which stay untouched. Without a `workspace`, lowbit uses one of its own.
        """
        self._native.run(core_input(x), core_output(out), workspace, pool)


class Operator:
    """The base of the operators. Construction checks the options and packs the weights, once.

    Operators release the GIL while they run, and many threads may call one at once.
    """

    _native: _core.Operator

    def __call__(
        self, x: Operand, *, pool: ThreadPool | None = None
    ) -> QuantizedTensor | NDArray[Any]:
        """Runs on a NumPy array, a DLPack array or a QuantizedTensor, of any strides.

        An 8-bit result is a QuantizedTensor; any other is an array.
        """
        return from_core(self._native.call(core_input(x), pool))

    def reshape(self, input_shape: Sequence[int]) -> Plan:
        """Does the work that depends on the input's shape."""
        plan = Plan.__new__(Plan)
        plan._native = self._native.reshape(integers(input_shape, "the shape"))
        return plan


class Reduction(Operator):
    """The sum, mean, minimum or maximum over a set of axes."""

    def __init__(
        self,
        function: Reduce,
        axes: int | Iterable[int] | None = None,
        *,
        keep_dims: bool = False,
        input: Encoding | DTypeLike = np.float32,
        output: Encoding | DTypeLike | None = None,
    ) -> None:
        """`axes` may be negative; None means all.

        `input` is float32, float16, or an 8-bit encoding. `output` is the input's unless given.
        """
        listed = [] if axes is None else integers(axes, "axes")
        if axes is not None and not listed:
            # In NumPy that would reduce nothing, and in ONNX everything.
            raise InvalidArgumentError("axes is empty; pass None to reduce all axes")
        self._native = _core.Reduction(
            choice(function, get_args(Reduce), "the function"),
            listed,
            bool(keep_dims),
            core_encoding(input),
            core_encoding(input if output is None else output),
        )


class ChannelAffine(Operator):
    """`y[..., c] = clamp(x[..., c] * scale[c] + bias[c], min, max)`."""

    _native: _core.ChannelAffine

    def __init__(
        self,
        scale: ArrayLike,
        bias: ArrayLike,
        *,
        dtype: DTypeLike = np.float32,
        min: float = -math.inf,
        max: float = math.inf,
    ) -> None:
        """`dtype`, of the input and the output, is float32 or float16."""
        vectors = reals(scale, "the scale"), reals(bias, "the bias")
        self._native = _core.ChannelAffine(*vectors, dtype, number(min, "min"), number(max, "max"))

    def run(self, x: ArrayLike, out: ArrayLike, *, pool: ThreadPool | None = None) -> None:
        """Writes into `out`, which may be `x` itself.

        Each array's channels must be adjacent and its rows evenly spaced. Gaps between rows stay
        untouched.
        """
        self._native.run(x, out, pool)
