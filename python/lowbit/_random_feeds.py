"""Feeds for a model of which only the declared inputs are known."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._dtypes import plain_type
from ._errors import LimitExceededError
from ._session import NodeArg, dtype_of


def random_feeds(
    values: list[NodeArg], shapes: Mapping[str, Sequence[int]]
) -> dict[str, NDArray[Any]]:
    """Seeded values. Integers wider than a byte may be indices or masks, so they are 0 or 1."""
    random = np.random.default_rng(0)
    feeds = {}
    for value in values:
        declared = tuple(size if isinstance(size, int) else 1 for size in value.shape)
        shape = shapes.get(value.name, declared)
        if math.prod(size or 1 for size in shape) >= 2**48:
            raise LimitExceededError(f'input "{value.name}" is too large at shape {list(shape)}')
        dtype = dtype_of(value)
        if plain_type(dtype).kind == "f":
            feeds[value.name] = random.standard_normal(shape, np.float32).astype(dtype)
        else:
            limit = 256 if dtype in (np.uint8, np.int8) else 2
            feeds[value.name] = random.integers(limit, size=shape, dtype=np.uint8).astype(dtype)
    return feeds
