"""How every method reaches the extension, and the methods for inputs, constants and outputs."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .. import _core
from .._arguments import number
from .._errors import InvalidArgumentError
from .._params import Encoding
from .._recipe import Call, call_core
from .._tensor import QuantizedTensor
from .options import Axes, declaration_of
from .value import Input, Value

if TYPE_CHECKING:
    from . import GraphBuilder


class Calls:
    _native: _core.GraphBuilder | None
    _calls: list[Call] | None

    def input(
        self,
        name: str,
        dtype: Encoding | DTypeLike,
        shape: Axes | None,
        *,
        sequence: bool = False,
        optional: bool = False,
    ) -> Value:
        """An axis is a size, None if it is free, or the name of a free one.

        With an `Encoding`, the input is integers that stand for real numbers. `sequence` and
        `optional` make it one of ONNX's values of those kinds.
        """
        return self._one("input", [], **declaration_of(name, dtype, shape, sequence, optional))

    def constant(self, tensor: QuantizedTensor | ArrayLike, *, borrow: bool = False) -> Value:
        """A copy of the tensor. Python's own floats become float32.

        With `borrow`, its memory is used in place, and must not change while the session lives.
        """
        if not isinstance(tensor, QuantizedTensor):
            try:
                array = np.asarray(tensor)
            except (TypeError, ValueError) as error:
                raise InvalidArgumentError(f"a constant must be an array: {error}") from None
            is_python = isinstance(tensor, list | tuple | float) and array.dtype == np.float64
            tensor = (
                array.astype(np.float32) if is_python and type(tensor) is not np.float64 else array
            )
        return self._one("constant", [], tensor=tensor if borrow else tensor.copy())

    def scalar(self, value: float, dtype: DTypeLike = np.float32) -> Value:
        """A constant of one element and no axes."""
        return self._one("scalar", [], value=number(value, "the value"), dtype=dtype)

    def output(self, name: str, value: Input) -> None:
        """Makes a value one of the model's outputs. A quantized one is returned as its integers."""
        self._call("output", [value], name=name)

    def named(self, value: Value, name: str) -> Value:
        """Names the operator that gave `value`, for reports and for errors in a run."""
        return self._one("named", [value], name=name)

    def _core(self) -> _core.GraphBuilder:
        if self._native is None:
            raise InvalidArgumentError("the builder has been built, which it can be only once")
        return self._native

    def _value(self, operand: Input) -> Value:
        return operand if isinstance(operand, Value) else self.constant(operand)

    def _alike(self, *operands: Input) -> list[Input]:
        """A Python number takes the type of the operand beside it."""
        values = [each if type(each) in (int, float) else self._value(each) for each in operands]
        like = next((each for each in values if isinstance(each, Value)), None)
        dtype = np.float32 if like is None or like.encoding else like.dtype
        return [v if isinstance(v, Value) else self.scalar(cast(float, v), dtype) for v in values]

    def _handles(self, operands: Iterable[Input | None]) -> list[int]:
        return [0 if each is None else self._value(each)._handle for each in operands]

    def _values(self, handles: Iterable[int]) -> list[Value]:
        values = []
        for handle in handles:
            name, sizes, scale, zero_point = self._core().info(handle)
            dtype = np.dtype(name) if name in np.sctypeDict else name
            shape = None if sizes is None else tuple(None if n < 0 else n for n in sizes)
            encoding = Encoding(dtype, scale, zero_point) if scale else None
            values.append(Value(dtype, shape, encoding, cast("GraphBuilder", self), handle))
        return values

    def _call(
        self,
        method: str,
        operands: Iterable[Input | None],
        kept: dict[str, Any] | None = None,
        /,
        **options: Any,
    ) -> list[Value]:
        """`kept` has what a recipe holds in place of some options."""
        handles = self._handles(operands)
        results = call_core(self._core(), method, handles, options)
        if self._calls is not None:
            self._calls.append((method, handles, options | (kept or {}), results))
        return self._values(results)

    def _one(self, method: str, operands: Iterable[Input | None], /, **options: Any) -> Value:
        return self._call(method, operands, **options)[0]
