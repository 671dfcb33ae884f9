"""Converting arguments, so that a mistake is named before it reaches the extension."""

import operator
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._errors import InvalidArgumentError


def integer(value: Any, what: str, bits: int = 64) -> int:
    """`value` as an int that fits a signed type of `bits` bits."""
    try:
        result = operator.index(value)
    except TypeError:
        raise InvalidArgumentError(f"{what} must be an integer, not {value!r}") from None
    if not -(1 << (bits - 1)) <= result < 1 << (bits - 1):
        raise InvalidArgumentError(f"{what} is {result}, which is out of range")
    return result


def integers(values: int | Iterable[int], what: str, bits: int = 64) -> list[int]:
    """One integer or several, as a list."""
    items = values if isinstance(values, Iterable) else [values]
    return [integer(item, f"each item of {what}", bits) for item in items]


def choice(value: object, choices: tuple[str, ...], what: str) -> int:
    """The position of `value` among `choices`, which are in the order of a C++ enumeration."""
    if not isinstance(value, str) or value not in choices:
        raise InvalidArgumentError(f"{what} must be one of {choices}, not {value!r}")
    return choices.index(value)


def number(value: Any, what: str) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        raise InvalidArgumentError(f"{what} must be a number, not {value!r}") from None


def array_of(values: ArrayLike, dtype: type[np.generic], what: str) -> NDArray[Any]:
    """`values` as an array of `dtype`. Floats may be rounded, but never to integers."""
    try:
        array = np.asarray(values)
        result = array.astype(dtype, casting="same_kind" if array.size else "unsafe", copy=False)
        if array.dtype == np.uint64 and result.dtype.kind == "i" and (result < 0).any():
            raise ValueError
    except (TypeError, ValueError):
        kind = "integers that fit int64" if dtype is np.int64 else "numbers"
        raise InvalidArgumentError(f"{what} must be an array of {kind}") from None
    return result


def reals(values: ArrayLike, what: str) -> ArrayLike:
    """Python's own numbers and lists as float32. An array keeps its type."""
    plain = isinstance(values, list | tuple | float | int)
    return array_of(values, np.float32, what) if plain else values
