"""What is timed: seeded random data, and the right answers from float64 arithmetic."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

REDUCED_SHAPE = (2, 3, 5, 7, 11, 13)


@dataclass(frozen=True)
class Call:
    """One library's way to run a case."""

    library: str
    run: Callable[[], object]
    result: Callable[[], np.ndarray]
    """Runs it, and gives the output in the type and layout of the case's `expected`."""


def aligned(array: np.ndarray) -> np.ndarray:
    """A row-major copy that starts on a cache line, as PyTorch's and LiteRT's buffers do."""
    memory = np.empty(array.nbytes + 64, np.uint8)
    copy = np.ndarray(array.shape, array.dtype, memory, offset=-memory.ctypes.data % 64)
    copy[...] = array
    return copy


def floats(shape: int | tuple[int, ...], seed: int) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def integers(shape: int | tuple[int, ...], low: int, high: int, dtype: type) -> np.ndarray:
    return np.random.default_rng(0).integers(low, high, shape, dtype, endpoint=True)


@dataclass(frozen=True)
class Case:
    kind: ClassVar[str]
    """The name of the function that runs it, in each library's module."""
    shape: tuple[int, ...]

    @cached_property
    def x(self) -> np.ndarray:
        return floats(self.shape, seed=0)

    def expected(self) -> np.ndarray:
        raise NotImplementedError

    def tiny(self) -> Self:
        """The same call with next to nothing to compute: it shows the overhead of a call."""
        return replace(self, shape=tuple(min(size, 2) for size in self.shape))


@dataclass(frozen=True)
class ImageCase(Case):
    """The shape is NHWC, and there are as many output as input channels."""

    @property
    def channels(self) -> int:
        return self.shape[3]

    @cached_property
    def bias(self) -> np.ndarray:
        return floats(self.channels, seed=1)

    def tiny(self) -> Self:
        return replace(self, shape=(1, 2, 2, self.channels))


def convolve(x: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """3x3 with padding 1, in float64. The weights are [channels][3][3][channels per group]."""
    _, height, width, channels = x.shape
    size = weights.shape[3]
    padded = np.pad(x[0].astype(np.float64), [(1, 1), (1, 1), (0, 0)])
    pixels = padded.reshape(height + 2, width + 2, channels // size, size)
    taps = weights.astype(np.float64).reshape(channels // size, size, 3, 3, size)
    total = sum(
        np.einsum("hwgc,gkc->hwgk", pixels[r : r + height, s : s + width], taps[:, :, r, s])
        for r, s in np.ndindex(3, 3)
    )
    return total.reshape(x.shape)


@dataclass(frozen=True)
class Int8Convolution(ImageCase):
    """3x3, padding 1, full-range u8 by s8, with a bias and a weight scale for each channel."""

    kind = "int8_convolution"
    groups: int
    x_scale: ClassVar = 2.0**-5
    x_zero_point: ClassVar = 120
    y_scale: ClassVar = 2.0**-4
    y_zero_point: ClassVar = 130

    @cached_property
    def x(self) -> np.ndarray:
        return integers(self.shape, 0, 255, np.uint8)

    @cached_property
    def weights(self) -> np.ndarray:
        return integers((self.channels, 3, 3, self.channels // self.groups), -127, 127, np.int8)

    @cached_property
    def weight_scales(self) -> np.ndarray:
        scales = np.linspace(0.007, 0.014, self.channels) / np.sqrt(self.weights[0].size)
        return scales.astype(np.float32)

    @cached_property
    def integer_bias(self) -> np.ndarray:
        return np.rint(self.bias / (self.x_scale * self.weight_scales)).astype(np.int32)

    def expected(self) -> np.ndarray:
        sums = convolve(self.x - np.float64(self.x_zero_point), self.weights) + self.integer_bias
        steps = np.rint(sums * self.x_scale * self.weight_scales / self.y_scale)
        return (steps + self.y_zero_point).clip(0, 255).astype(np.uint8)


@dataclass(frozen=True)
class FloatDepthwise(ImageCase):
    """3x3, padding 1, with a bias."""

    kind = "float_depthwise"

    @cached_property
    def weights(self) -> np.ndarray:
        return floats((self.channels, 3, 3, 1), seed=2)

    def expected(self) -> np.ndarray:
        return convolve(self.x, self.weights) + self.bias


@dataclass(frozen=True)
class ChannelAffine(ImageCase):
    kind = "channel_affine"

    @cached_property
    def scale(self) -> np.ndarray:
        return floats(self.channels, seed=2)

    def expected(self) -> np.ndarray:
        return self.x.astype(np.float64) * self.scale + self.bias


@dataclass(frozen=True)
class Sum(Case):
    kind = "reduce_sum"
    axes: tuple[int, ...]

    def expected(self) -> np.ndarray:
        return self.x.sum(self.axes, np.float64, keepdims=True)


@dataclass(frozen=True)
class Conversion(Case):
    """Between f32 and u8: per tensor if `axis` is None, otherwise per channel."""

    axis: int | None

    @cached_property
    def scales(self) -> np.ndarray:
        count = 1 if self.axis is None else self.shape[self.axis]
        return np.linspace(0.02, 0.04, count, dtype=np.float32)

    @cached_property
    def zero_points(self) -> np.ndarray:
        return integers(len(self.scales), 100, 150, np.uint8)

    def spread(self, values: np.ndarray) -> np.ndarray:
        shape = [-1 if axis == (self.axis or 0) else 1 for axis in range(len(self.shape))]
        return values.astype(np.float64).reshape(shape)


@dataclass(frozen=True)
class Quantize(Conversion):
    kind = "quantize"

    def expected(self) -> np.ndarray:
        steps = np.rint(self.x / self.spread(self.scales)) + self.spread(self.zero_points)
        return steps.clip(0, 255).astype(np.uint8)


@dataclass(frozen=True)
class Dequantize(Conversion):
    kind = "dequantize"

    @cached_property
    def x(self) -> np.ndarray:
        return integers(self.shape, 0, 255, np.uint8)

    def expected(self) -> np.ndarray:
        return (self.x - self.spread(self.zero_points)) * self.spread(self.scales)


def all_cases() -> Iterator[tuple[str, Case]]:
    for channels in (128, 256, 512):
        name = f"grouped 3x3 int8, 32 groups, {channels} ch, 56x56"
        yield name, Int8Convolution((1, 56, 56, channels), groups=32)
    for channels, size in ((144, 56), (32, 112)):
        shape, sizes = (1, size, size, channels), f"{channels} ch, {size}x{size}"
        yield f"depthwise 3x3 int8, {sizes}", Int8Convolution(shape, groups=channels)
        yield f"depthwise 3x3 f32, {sizes}", FloatDepthwise(shape)
    yield "channel affine f32, 64 ch, 56x56", ChannelAffine((1, 56, 56, 64))
    for conversion in (Quantize, Dequantize):
        for axis, how in ((None, "per tensor"), (0, "axis 0"), (1, "axis 1")):
            yield f"{conversion.kind} 1024x1024, {how}", conversion((1024, 1024), axis)
    rank = len(REDUCED_SHAPE)
    for count in range(1, rank + 1):
        for axes in itertools.combinations(range(rank), count):
            yield f"sum f32, axes {','.join(map(str, axes))}", Sum(REDUCED_SHAPE, axes)
