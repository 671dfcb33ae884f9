"""Seeded random shapes of convolutions and products, by family, that no model of the suite has."""

import math
import random
from collections.abc import Callable, Iterator

from .cases import Convolution

SHAPES_A_FAMILY = 12
MOST_MULTIPLY_ADDS = 2e8

Draw = random.Random


def _size(draw: Draw, least: int, most: int) -> int:
    """Even on a logarithmic scale."""
    return round(math.exp(draw.uniform(math.log(least), math.log(most))))


def _image(draw: Draw, channels: int) -> tuple[int, ...]:
    height = _size(draw, 5, 100)
    return (1, height, height + draw.randint(1, 9), channels)  # The models' images are square.


def _square(draw: Draw, *sizes: int) -> tuple[int, ...]:
    return (draw.choice(sizes),) * 2


def _dense(draw: Draw, *sizes: int, **options: int) -> Convolution:
    shape = _image(draw, _size(draw, 8, 400))
    return Convolution(shape, _size(draw, 8, 400), _square(draw, *sizes), **options)


def _odd_channels(draw: Draw) -> Convolution:
    shape = _image(draw, _size(draw, 5, 300) | 1)
    return Convolution(shape, _size(draw, 5, 300) | 1, _square(draw, 1, 3, 3, 5))


def _few_channels(draw: Draw) -> Convolution:
    inputs, outputs = draw.sample([draw.randint(1, 4), _size(draw, 2, 96)], 2)
    return Convolution(_image(draw, inputs), outputs, _square(draw, 1, 3, 5, 7))


def _grouped(draw: Draw) -> Convolution:
    groups, inputs = _size(draw, 2, 48), draw.choice([1, 2, 3, 4, 6, 8, 12, 16, 24, 40])
    outputs = inputs * (2 if inputs == 1 else draw.choice([1, 1, 2]))
    shape, stride = _image(draw, groups * inputs), draw.choice([1, 1, 2])
    return Convolution(shape, groups * outputs, _square(draw, 1, 3, 3, 5), groups, stride)


def _depthwise(draw: Draw) -> Convolution:
    channels = draw.choice([_size(draw, 3, 600), 16 * _size(draw, 1, 40)])
    stride, dilation = draw.choice([(1, 1), (1, 1), (2, 1), (1, 2)])
    kernel = _square(draw, 3, 5, 5, 7, 7)
    return Convolution(_image(draw, channels), channels, kernel, channels, stride, dilation)


def _one_axis(draw: Draw) -> Convolution:
    channels, depthwise = _size(draw, 4, 400), draw.random() < 0.3
    outputs, groups = (channels, channels) if depthwise else (_size(draw, 4, 400), 1)
    shape, kernel = (1, _size(draw, 20, 4000), channels), (draw.choice([3, 5, 9, 15, 31]),)
    return Convolution(shape, outputs, kernel, groups, stride=draw.choice([1, 1, 2]))


def _product(m: int, n: int, k: int) -> Convolution:
    return Convolution((m, k), n)


def _skinny(draw: Draw) -> Convolution:
    return _product(*draw.sample([_size(draw, 1, 9), *(_size(draw, 50, 3000) for _ in "nk")], 3))


FAMILIES: dict[str, Callable[[Draw], Convolution]] = {
    "dense": lambda draw: _dense(draw, 1, 3, 3),
    "odd channels": _odd_channels,
    "few channels": _few_channels,
    "strided": lambda draw: _dense(draw, 1, 3, 5, stride=draw.choice([2, 2, 3])),
    "dilated": lambda draw: _dense(draw, 3, dilation=draw.choice([2, 3, 4])),
    "grouped": _grouped,
    "depthwise": _depthwise,
    "1-D": _one_axis,
    "tiny product": lambda draw: _product(*(_size(draw, 2, 48) for _ in "mnk")),
    "skinny product": _skinny,
    "product": lambda draw: _product(*(_size(draw, 20, 1500) for _ in "mnk")),
}


def _describe(case: Convolution) -> str:
    if not case.kernel:
        return f"M={case.shape[0]}, N={case.outputs}, K={case.channels}"
    kernel, image = ("x".join(map(str, sizes)) for sizes in (case.kernel, case.shape[1:-1]))
    options = {"groups": case.groups, "stride": case.stride, "dilation": case.dilation}
    others = "".join(f", {name} {value}" for name, value in options.items() if value > 1)
    return f"{kernel} on {image}, {case.channels} to {case.outputs} ch{others}"


def sweep(seed: int) -> Iterator[tuple[str, Convolution]]:
    """Each shape under a name that starts with its family and a colon."""
    for family, make in FAMILIES.items():
        draw, cases = Draw(f"{family} {seed}"), {}
        while len(cases) < SHAPES_A_FAMILY:
            case = make(draw)
            work = math.prod(case.output_shape) * math.prod(case.weight_shape[1:])
            if work <= MOST_MULTIPLY_ADDS:
                cases[f"{family}: {_describe(case)}"] = case
        yield from cases.items()
