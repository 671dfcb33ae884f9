"""Integer tensors that carry their scales and zero points."""

import math
import operator
import sys
from collections.abc import Iterable, Sequence
from numbers import Integral
from types import EllipsisType
from typing import Any, NoReturn, Self, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _core
from ._arguments import integers, reals
from ._core import ThreadPool
from ._errors import InvalidArgumentError
from ._params import QuantParams, core_params

Index: TypeAlias = SupportsIndex | slice | EllipsisType
_PACKED = ("uint4", "int4", "uint2", "int2")


class QuantizedTensor:
    """Integers that stand for `(integer - zero_point) * scale`.

    The type is uint8, int8, uint16, int16, int32, or the packed "uint4", "int4", "uint2" or "int2".
    Views share memory and carry the parameters along; one that no parameters could describe raises.
    """

    __slots__ = ("_native", "_writable")

    def __init__(self, integers: ArrayLike, params: QuantParams) -> None:
        """Wraps a NumPy or DLPack array of integers, with no copy, and keeps it alive."""
        self._native = _core.Tensor.wrap(integers, core_params(params))
        self._writable = _core.is_writable(integers)

    @classmethod
    def _of(cls, core: _core.Tensor, writable: bool = True) -> Self:
        tensor = cls.__new__(cls)
        tensor._native = core
        tensor._writable = writable
        return tensor

    @classmethod
    def empty(cls, shape: Sequence[int], dtype: DTypeLike, params: QuantParams) -> Self:
        """A new tensor with unspecified contents, to fill through `int_repr` or as an `out`."""
        return cls._of(_core.Tensor.empty(dtype, integers(shape, "the shape"), core_params(params)))

    @classmethod
    def from_packed(
        cls, data: ArrayLike, shape: Sequence[int], dtype: DTypeLike, params: QuantParams
    ) -> Self:
        """Wraps bytes of 4- or 2-bit elements, row-major, each filled from its lowest bits up."""
        sizes = integers(shape, "the shape")
        core = _core.Tensor.wrap_packed(data, dtype, sizes, core_params(params))
        return cls._of(core, _core.is_writable(data))

    @property
    def is_quantized(self) -> bool:
        """Always true; PyTorch's tensors have it too."""
        return True

    @property
    def dtype(self) -> np.dtype[Any] | str:
        """A NumPy type, or the name of a packed one, such as "int4"."""
        name = self._native.dtype()
        return name if name in _PACKED else np.dtype(name)

    @property
    def shape(self) -> tuple[int, ...]:
        """In elements, also for a packed type."""
        return tuple(self._native.shape())

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def params(self) -> QuantParams:
        """The scales and zero points; a view has those of its own elements."""
        return QuantParams._of(self._native.params())

    @property
    def scale(self) -> float:
        """Raises unless the tensor is quantized per tensor; see `params.scales`."""
        return self.params.scale

    @property
    def zero_point(self) -> int:
        """Raises unless the tensor is quantized per tensor; see `params.zero_points`."""
        return self.params.zero_point

    @property
    def axis(self) -> int | None:
        """The axis of the channels or blocks, never negative; None if quantized per tensor."""
        return self.params.axis

    def is_contiguous(self) -> bool:
        """Whether the elements are row-major without gaps."""
        return self._native.is_contiguous()

    def int_repr(self) -> NDArray[Any]:
        """A view of the stored integers; for a packed type, a copy with a byte for each."""
        return self._guarded(self._native.int_repr())

    def packed(self) -> NDArray[np.uint8]:
        """The bytes of a packed tensor, as `from_packed` takes them; a view if it is contiguous."""
        return self._guarded(self._native.packed())

    def item(self) -> float:
        """The dequantized value of the only element."""
        return self._native.item()

    def dequantize(
        self,
        dtype: DTypeLike = np.float32,
        *,
        out: NDArray[Any] | None = None,
        pool: ThreadPool | None = None,
    ) -> NDArray[Any]:
        """The real values, in float32, float16 or bfloat16. `out` has the say over the type."""
        if out is None:
            return _core.dequantize(self._native, dtype, pool)
        _core.dequantize_into(self._native, core_output(out), pool)
        return out

    def requantize(
        self, dtype: DTypeLike, params: QuantParams, *, pool: ThreadPool | None = None
    ) -> Self:
        """A new tensor: the dequantized values, quantized again."""
        return self._of(_core.requantize(self._native, dtype, core_params(params), pool))

    def assign(
        self, values: "QuantizedTensor | ArrayLike", *, pool: ThreadPool | None = None
    ) -> None:
        """Overwrites the elements by quantizing reals, or requantizing a tensor, of this shape."""
        if isinstance(values, QuantizedTensor):
            _core.requantize_into(values._native, core_output(self), pool)
        else:
            _core.quantize_into(reals(values, "the input"), core_output(self), pool)

    def copy(self) -> Self:
        """A row-major copy that shares nothing with this tensor."""
        return self._of(self._native.clone())

    def permute(self, *order: int | Iterable[int]) -> Self:
        """A view whose axis `i` is this tensor's axis `order[i]`."""
        return self._of(self._native.permute(_spread(order, "the order", 32)), self._writable)

    def reshape(self, *shape: int | Iterable[int]) -> Self:
        """The elements under another shape, with at most one -1; a view if contiguous."""
        writable = self._writable or not self.is_contiguous()
        return self._of(self._native.reshape(_spread(shape, "the shape", 64)), writable)

    def __getitem__(self, key: Index | tuple[Index, ...]) -> Self:
        """A view by integers, slices and `...`."""
        view = self._native
        # Later axes go first, so that dropping one does not renumber the rest.
        for axis, index in reversed(list(enumerate(_one_for_each_axis(key, self.ndim)))):
            length = self.shape[axis]
            if isinstance(index, slice):
                chosen = range(length)[index]
                if chosen != range(length):
                    view = view.slice(axis, *_bounds(chosen))
            elif -length <= index < length:
                view = view.select(axis, index)
            else:
                raise IndexError(f"index {index} is out of range for axis {axis} of {self.shape}")
        return self._of(view, self._writable)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a tensor with no axes has no length")
        return self.shape[0]

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        raise TypeError("a QuantizedTensor is no array; call .dequantize() or .int_repr()")

    def __reduce__(self) -> tuple[object, tuple[object, ...]]:
        if self._native.dtype() in _PACKED:
            return self.from_packed, (self.packed(), self.shape, self.dtype, self.params)
        return type(self), (self.int_repr(), self.params)

    def __repr__(self) -> str:
        return f"QuantizedTensor(shape={self.shape}, dtype={self.dtype}, params={self.params})"

    def _guarded(self, array: NDArray[Any]) -> NDArray[Any]:
        if not self._writable:
            array.flags.writeable = False
        return array


Operand: TypeAlias = QuantizedTensor | ArrayLike


def core_input(operand: Operand) -> _core.Tensor | ArrayLike:
    return operand._native if isinstance(operand, QuantizedTensor) else operand


def core_output(operand: Operand) -> _core.Tensor | ArrayLike:
    if isinstance(operand, QuantizedTensor) and not operand._writable:
        raise InvalidArgumentError(
            "the output must be writable, but wraps read-only data or a copy"
        )
    return core_input(operand)


def from_core(result: _core.Tensor | NDArray[Any]) -> QuantizedTensor | NDArray[Any]:
    return QuantizedTensor._of(result) if isinstance(result, _core.Tensor) else result


def _spread(values: tuple[Any, ...], what: str, bits: int) -> list[int]:
    return integers(values[0] if len(values) == 1 else values, what, bits)


def _one_for_each_axis(key: Index | tuple[Index, ...], rank: int) -> list[int | slice]:
    items = key if isinstance(key, tuple) else (key,)
    gaps = sum(item is ... for item in items)
    if gaps > 1 or len(items) - gaps > rank:
        raise IndexError(f"too many indices for a tensor with {rank} axes")
    indices: list[int | slice] = []
    for item in items:
        if item is ...:
            indices += [slice(None)] * (rank - len(items) + 1)
        elif isinstance(item, slice):
            indices.append(item)
        elif isinstance(item, Integral) and not isinstance(item, bool):
            indices.append(operator.index(item))
        else:
            raise IndexError(f"an index is an integer, a slice or `...`, not {type(item).__name__}")
    return indices


def _bounds(chosen: range) -> tuple[int, int, int]:
    """Start, stop and step, where a negative stop does not count from the end."""
    if len(chosen) <= 1:
        return (chosen.start, chosen.start + 1, 1) if chosen else (0, 0, 1)
    return chosen.start, chosen.stop if chosen.stop >= 0 else -sys.maxsize, chosen.step
