"""Quantizing arrays and single values.

The result is `clamp(zero_point + round(x * (1 / scale)))` in float32, with ties to even, as in
PyTorch 2.10. NaN gives the zero point.
"""

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _core
from ._arguments import integer, number, reals
from ._core import ThreadPool
from ._errors import InvalidArgumentError
from ._params import Encoding, QuantParams, core_encoding, core_params
from ._tensor import QuantizedTensor


def quantize(
    x: ArrayLike, dtype: DTypeLike, params: QuantParams, *, pool: ThreadPool | None = None
) -> QuantizedTensor:
    """Quantizes a float32, float16 or bfloat16 array, NumPy's or DLPack's, in its memory order.

    `dtype` is uint8, int8, uint16, int16, int32, "uint4", "int4", "uint2" or "int2".
    """
    core = _core.quantize(reals(x, "the input"), dtype, core_params(params), pool)
    return QuantizedTensor._of(core)


def quantize_per_tensor(
    x: ArrayLike, scale: float, zero_point: int, dtype: DTypeLike, *, pool: ThreadPool | None = None
) -> QuantizedTensor:
    """`quantize` with one scale and zero point."""
    return quantize(x, dtype, QuantParams.per_tensor(scale, zero_point), pool=pool)


def quantize_per_channel(
    x: ArrayLike,
    scales: ArrayLike,
    zero_points: ArrayLike,
    axis: int,
    dtype: DTypeLike,
    *,
    pool: ThreadPool | None = None,
) -> QuantizedTensor:
    """`quantize` with a scale and zero point for each index along `axis`."""
    return quantize(x, dtype, QuantParams.per_channel(scales, zero_points, axis), pool=pool)


def quantize_per_block(
    x: ArrayLike,
    scales: ArrayLike,
    zero_points: ArrayLike,
    axis: int,
    block_size: int,
    dtype: DTypeLike,
    *,
    pool: ThreadPool | None = None,
) -> QuantizedTensor:
    """`quantize` with a scale and zero point for each `block_size` elements along `axis`."""
    params = QuantParams.per_block(scales, zero_points, axis, block_size)
    result = quantize(x, dtype, params, pool=pool)
    # The parameters are flat, so only here can a transposed grid of the right size be noticed.
    grid = list(result.shape)
    grid[axis] = -(-grid[axis] // block_size)
    given = np.shape(scales)
    if len(given) == len(grid) and list(given) != grid:
        raise InvalidArgumentError(f"the scales are {given}, but the blocks form {tuple(grid)}")
    return result


def quantize_value(value: float, encoding: Encoding) -> int:
    """The integer that `quantize` gives for `value`."""
    return _core.quantize_value(number(value, "the value"), core_encoding(encoding))


def dequantize_value(value: int, encoding: Encoding) -> float:
    """The real number that `value` stands for."""
    return _core.dequantize_value(integer(value, "the value", bits=32), core_encoding(encoding))


def requantize_value(value: int, source: Encoding, target: Encoding) -> int:
    """Quantizes the dequantized value."""
    return quantize_value(dequantize_value(value, source), target)
