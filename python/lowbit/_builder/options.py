"""Turns keyword arguments into the plain data that the extension and a recipe take."""

import math
from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from typing import Any, Literal, TypeAlias, TypedDict

import numpy as np
from numpy.typing import DTypeLike

from .._arguments import integer, integers, number
from .._errors import InvalidArgumentError
from .._params import Encoding, core_encoding
from .value import Value

Sizes: TypeAlias = int | Iterable[int]
Axes: TypeAlias = Iterable[int | str | None]


class Result(TypedDict, total=False):
    """What follows an operator: a clamp in real units, and then quantization."""

    min: float
    max: float
    encoding: Encoding | DTypeLike | None


class Window(TypedDict, total=False):
    """One number serves every spatial axis. A list of padding has all beginnings, then all ends."""

    strides: Sizes
    dilations: Sizes
    padding: Sizes | Literal["same"]


class WindowAndResult(Window, Result, total=False):
    pass


def check_keywords(given: Mapping[str, object], *kinds: type) -> None:
    for name in given:
        if not any(name in kind.__annotations__ for kind in kinds):
            raise TypeError(f"unexpected keyword argument {name!r}")


def result_of(given: Result, *others: type) -> dict[str, Any]:
    check_keywords(given, Result, *others)
    encoding = given.get("encoding")
    return {
        "min": number(given.get("min", -math.inf), "min"),
        "max": number(given.get("max", math.inf), "max"),
        "encoding": None if encoding is None else core_encoding(encoding),
    }


def per_axis(sizes: Sizes, image: Value, what: str, sides: int = 1) -> list[int]:
    if isinstance(sizes, Iterable):
        return integers(sizes, what)
    if image.shape is None:
        raise InvalidArgumentError(f"{what} must be a list, since the input's rank is not known")
    return [integer(sizes, what)] * (sides * (len(image.shape) - 2))


def window_of(given: Window, image: Value) -> dict[str, Any]:
    padding = given.get("padding", ())
    if isinstance(padding, str) and padding != "same":
        raise InvalidArgumentError(f'padding must be integers or "same", not {padding!r}')
    return {
        "strides": per_axis(given.get("strides", ()), image, "strides"),
        "dilations": per_axis(given.get("dilations", ()), image, "dilations"),
        "padding": [] if isinstance(padding, str) else per_axis(padding, image, "padding", 2),
        "same_padding": isinstance(padding, str),
    }


def window_and_result_of(given: WindowAndResult, image: Value) -> dict[str, Any]:
    return result_of(given, Window) | window_of(given, image)


def declaration_of(
    name: str,
    dtype: Encoding | DTypeLike,
    shape: Axes | None,
    sequence: bool = False,
    optional: bool = False,
) -> dict[str, Any]:
    if isinstance(shape, str) or not (shape is None or isinstance(shape, Iterable)):
        raise InvalidArgumentError(f"the shape must be a list of axes, not {shape!r}")
    axes = None if shape is None else [-1 if axis is None else axis for axis in shape]
    return {
        "name": name,
        "encoding": core_encoding(dtype),
        "quantized": isinstance(dtype, Encoding),
        "shape": axes and [a if isinstance(a, str) else integer(a, "an axis") for a in axes],
        "sequence": bool(sequence),
        "optional": bool(optional),
    }


def attribute_of(name: str, value: object) -> object:
    what = f'the attribute "{name}"'
    if isinstance(value, Mapping):
        arguments: dict[str, Any] = {"shape": None, **value}
        return declaration_of("", **arguments)
    if isinstance(value, str | bytes):
        return value if isinstance(value, str) else value.decode()
    if isinstance(value, Real):
        return integer(value, what) if isinstance(value, Integral) else float(value)
    if not isinstance(value, list | tuple):
        return np.asarray(value).copy()
    if all(isinstance(item, str | bytes) for item in value):
        return [attribute_of(name, item) for item in value]
    if all(isinstance(item, Integral) for item in value):
        return integers(value, what)
    return [number(item, f"each item of {what}") for item in value]
