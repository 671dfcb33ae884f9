"""Scales and zero points."""

from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _core
from ._arguments import array_of, integer, number
from ._errors import InvalidArgumentError

Granularity = Literal["per_tensor", "per_channel", "per_block"]
_GRANULARITIES: tuple[Granularity, ...] = ("per_tensor", "per_channel", "per_block")


class Encoding(NamedTuple):
    """How elements stand for real numbers: `real = (element - zero_point) * scale`.

    Float types ignore the scale and the zero point.
    """

    dtype: DTypeLike = np.float32
    scale: float = 1.0
    zero_point: int = 0


class QuantParams:
    """The scales and zero points of a quantized tensor. Make them with one of the class methods.

    They read back as given, in float64 and int64; arithmetic uses the scales rounded to float32.
    """

    __slots__ = ("_native",)
    _native: _core.QuantParams

    def __init__(self) -> None:
        raise TypeError("use QuantParams.per_tensor, per_channel, per_block or from_range")

    @classmethod
    def _of(cls, core: _core.QuantParams) -> Self:
        params = cls.__new__(cls)
        params._native = core
        return params

    @classmethod
    def per_tensor(cls, scale: float, zero_point: int) -> Self:
        """One scale and zero point for all elements."""
        pair = number(scale, "the scale"), integer(zero_point, "the zero point")
        return cls._of(_core.QuantParams.per_tensor(*pair))

    @classmethod
    def per_channel(cls, scales: ArrayLike, zero_points: ArrayLike, axis: int) -> Self:
        """One scale and zero point for each index along `axis`."""
        return cls._of(_core.QuantParams.per_channel(*_along_axis(scales, zero_points, axis)))

    @classmethod
    def per_block(
        cls, scales: ArrayLike, zero_points: ArrayLike, axis: int, block_size: int
    ) -> Self:
        """One scale and zero point for each run of `block_size` elements along `axis`.

        They are laid out like the tensor, with that axis shortened to its number of blocks, and are
        kept flat, in row-major order.
        """
        size = integer(block_size, "the block size")
        return cls._of(_core.QuantParams.per_block(*_along_axis(scales, zero_points, axis), size))

    @classmethod
    def from_range(
        cls, min: float, max: float, dtype: DTypeLike, *, symmetric: bool = False
    ) -> Self:
        """Per-tensor parameters that spread the values of `dtype` over `min` to `max`.

        The range is widened to hold zero, which stays exact. Symmetric parameters put zero in the
        middle of the type's range.
        """
        bounds = number(min, "min"), number(max, "max")
        return cls._of(_core.QuantParams.from_range(*bounds, dtype, bool(symmetric)))

    @property
    def granularity(self) -> Granularity:
        """The name of the class method that makes such parameters, such as "per_channel"."""
        return _GRANULARITIES[self._native.granularity()]

    @property
    def scale(self) -> float:
        """Raises unless the parameters are per tensor."""
        return self._native.scale()

    @property
    def zero_point(self) -> int:
        """Raises unless the parameters are per tensor."""
        return self._native.zero_point()

    @property
    def scales(self) -> NDArray[np.float64]:
        """One for the tensor, or for each channel or block; flat and row-major."""
        return self._native.scales()

    @property
    def zero_points(self) -> NDArray[np.int64]:
        """One for each scale."""
        return self._native.zero_points()

    @property
    def axis(self) -> int | None:
        """None if the parameters are per tensor."""
        return None if self.granularity == "per_tensor" else self._native.axis()

    @property
    def block_size(self) -> int | None:
        """None unless the parameters are per block."""
        return self._native.block_size() or None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, QuantParams) and self._native.equals(other._native)

    def __reduce__(self) -> tuple[object, tuple[object, ...]]:
        return getattr(QuantParams, self.granularity), self._arguments()

    def __repr__(self) -> str:
        return f"QuantParams.{self.granularity}{self._arguments()!r}"

    def _arguments(self) -> tuple[object, ...]:
        if self.axis is None:
            return self.scale, self.zero_point
        block = () if self.block_size is None else (self.block_size,)
        return self.scales, self.zero_points, self.axis, *block


def core_params(params: QuantParams) -> _core.QuantParams:
    if not isinstance(params, QuantParams):
        raise InvalidArgumentError(f"params must be a lowbit.QuantParams, not {params!r}")
    return params._native


def core_encoding(encoding: Encoding | DTypeLike) -> tuple[DTypeLike, float, int]:
    """A bare type stands for scale 1 and zero point 0."""
    dtype, scale, zero_point = encoding if isinstance(encoding, Encoding) else Encoding(encoding)
    return dtype, scale, zero_point


def _along_axis(
    scales: ArrayLike, zero_points: ArrayLike, axis: int
) -> tuple[NDArray[np.float64], NDArray[np.int64], int]:
    reals = array_of(scales, np.float64, "the scales")
    whole = array_of(zero_points, np.int64, "the zero points")
    if whole.ndim == 0:
        whole = np.broadcast_to(whole, reals.shape)
    elif whole.size == reals.size and whole.ndim == reals.ndim and whole.shape != reals.shape:
        raise InvalidArgumentError(
            f"the scales are {reals.shape}, but the zero points {whole.shape}"
        )
    return reals, whole, integer(axis, "the axis", bits=32)
