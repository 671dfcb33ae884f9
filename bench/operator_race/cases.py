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

    def is_right(self, actual: np.ndarray) -> bool:
        """Integers may be one step off, since the libraries round their multipliers differently."""
        expected = self._expected
        tolerance = 1 if expected.dtype == np.uint8 else 1e-4 * max(1, np.abs(expected).max())
        return actual.shape == expected.shape and bool(
            np.all(np.abs(actual.astype(np.float64) - expected) <= tolerance)
        )

    @cached_property
    def _expected(self) -> np.ndarray:
        return self.expected()

    def tiny(self) -> Self:
        """The same call with next to nothing to compute: it shows the overhead of a call."""
        return replace(self, shape=tuple(min(size, 2) for size in self.shape))


@dataclass(frozen=True)
class ImageCase(Case):
    """The channels are the last axis."""

    @property
    def channels(self) -> int:
        return self.shape[-1]


@dataclass(frozen=True)
class Convolution(ImageCase):
    """With a bias, and padded by half its window. With no kernel axes it is a matrix product."""

    outputs: int
    kernel: tuple[int, ...] = ()
    groups: int = 1
    stride: int = 1
    dilation: int = 1

    @property
    def is_depthwise(self) -> bool:
        return self.groups == self.channels == self.outputs

    @property
    def weight_shape(self) -> tuple[int, ...]:
        return (self.outputs, *self.kernel, self.channels // self.groups)

    @property
    def strides(self) -> list[int]:
        return [self.stride] * len(self.kernel)

    @property
    def dilations(self) -> list[int]:
        return [self.dilation] * len(self.kernel)

    @property
    def padding(self) -> list[int]:
        return [size // 2 * self.dilation for size in self.kernel]

    @property
    def output_shape(self) -> tuple[int, ...]:
        sizes = (-(-size // self.stride) for size in self.shape[1:-1])  # Every kernel is odd.
        return (self.shape[0], *sizes, self.outputs)

    @cached_property
    def bias(self) -> np.ndarray:
        return floats(self.outputs, seed=1)

    def convolve(self, x: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """In float64, as a matrix product for each tap and group."""
        padded = np.pad(x.astype(np.float64), [(size, size) for size in (0, *self.padding, 0)])
        filters = weights.astype(np.float64).reshape(self.groups, -1, *self.weight_shape[1:])
        total = 0
        for tap in np.ndindex(self.kernel):
            window = [
                slice(index * self.dilation, index * self.dilation + size, self.stride)
                for index, size in zip(tap, self.shape[1:-1], strict=True)
            ]
            rows = padded[:, *window].reshape(-1, self.groups, weights.shape[-1])
            total = total + rows.swapaxes(0, 1) @ filters[:, :, *tap].swapaxes(1, 2)
        return total.swapaxes(0, 1).reshape(self.output_shape)

    def tiny(self) -> Self:
        channels = 16 if self.is_depthwise else 4
        shape = (1, *[2] * len(self.kernel), channels)
        groups = channels if self.is_depthwise else 1
        return replace(self, shape=shape, outputs=channels, groups=groups)


@dataclass(frozen=True)
class Int8Convolution(Convolution):
    """Full-range u8 by s8, with a weight scale for each channel."""

    kind = "int8_convolution"
    x_scale: ClassVar = 2.0**-5
    x_zero_point: ClassVar = 120
    y_scale: ClassVar = 2.0**-4
    y_zero_point: ClassVar = 130

    @cached_property
    def x(self) -> np.ndarray:
        return integers(self.shape, 0, 255, np.uint8)

    @cached_property
    def weights(self) -> np.ndarray:
        return integers(self.weight_shape, -127, 127, np.int8)

    @cached_property
    def weight_scales(self) -> np.ndarray:
        scales = np.linspace(0.007, 0.014, self.outputs) / np.sqrt(self.weights[0].size)
        return scales.astype(np.float32)

    @cached_property
    def integer_bias(self) -> np.ndarray:
        return np.rint(self.bias / (self.x_scale * self.weight_scales)).astype(np.int32)

    def expected(self) -> np.ndarray:
        sums = self.convolve(self.x - np.float64(self.x_zero_point), self.weights)
        sums += self.integer_bias
        steps = np.rint(sums * self.x_scale * self.weight_scales / self.y_scale)
        return (steps + self.y_zero_point).clip(0, 255).astype(np.uint8)


@dataclass(frozen=True)
class Int8Product(Int8Convolution):
    kind = "int8_product"


@dataclass(frozen=True)
class FloatConvolution(Convolution):
    kind = "float_convolution"

    @cached_property
    def weights(self) -> np.ndarray:
        return floats(self.weight_shape, seed=2)

    def expected(self) -> np.ndarray:
        return self.convolve(self.x, self.weights) + self.bias


@dataclass(frozen=True)
class FloatProduct(FloatConvolution):
    kind = "float_product"


@dataclass(frozen=True)
class ChannelAffine(ImageCase):
    kind = "channel_affine"

    @cached_property
    def bias(self) -> np.ndarray:
        return floats(self.channels, seed=1)

    @cached_property
    def scale(self) -> np.ndarray:
        return floats(self.channels, seed=2)

    def expected(self) -> np.ndarray:
        return self.x.astype(np.float64) * self.scale + self.bias

    def tiny(self) -> Self:
        return replace(self, shape=(1, 2, 2, self.channels))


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
    for channels, size in ((64, 56), (128, 28), (256, 14), (512, 7)):
        name = f"dense 3x3 int8, {channels} ch, {size}x{size}"
        yield name, Int8Convolution((1, size, size, channels), channels, (3, 3))
    yield "1x1 int8, 256 to 64 ch, 56x56", Int8Convolution((1, 56, 56, 256), 64, (1, 1))
    for m, n, k in ((1, 4096, 4096), (128, 768, 768), (1024, 1024, 1024)):
        yield f"GEMM int8, M={m}, N={n}, K={k}", Int8Product((m, k), n)
    for channels in (128, 256, 512):
        name = f"grouped 3x3 int8, 32 groups, {channels} ch, 56x56"
        yield name, Int8Convolution((1, 56, 56, channels), channels, (3, 3), groups=32)
    for channels, size in ((144, 56), (32, 112)):
        for precision, kind in (("int8", Int8Convolution), ("f32", FloatConvolution)):
            name = f"depthwise 3x3 {precision}, {channels} ch, {size}x{size}"
            yield name, kind((1, size, size, channels), channels, (3, 3), groups=channels)
    yield "channel affine f32, 64 ch, 56x56", ChannelAffine((1, 56, 56, 64))
    for conversion in (Quantize, Dequantize):
        for axis, how in ((None, "per tensor"), (0, "axis 0"), (1, "axis 1")):
            yield f"{conversion.kind} 1024x1024, {how}", conversion((1024, 1024), axis)
    rank = len(REDUCED_SHAPE)
    for count in range(1, rank + 1):
        for axes in itertools.combinations(range(rank), count):
            yield f"sum f32, axes {','.join(map(str, axes))}", Sum(REDUCED_SHAPE, axes)
