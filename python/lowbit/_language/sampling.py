"""Choosing the next token from the logits."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import ArrayLike

from .. import _arguments, _core
from .._errors import InvalidArgumentError
from .._session import _whole_number
from .context import token_list


class Sampler:
    """The sampling of `LanguageModel.generate`, for logits from `Context.feed`."""

    def __init__(
        self,
        *,
        temperature: float = 0.0,
        top_k: int = 0,
        top_p: float = 1.0,
        min_p: float = 0.0,
        repetition_penalty: float = 1.0,
        repetition_window: int = 0,
        seed: int | None = None,
    ) -> None:
        """The defaults turn each step off, and take the likeliest token."""
        seed = int.from_bytes(os.urandom(8)) if seed is None else seed
        self._sampling = _core.Sampling(
            _number(temperature, "temperature", "0 or more", lambda x: x >= 0),
            _whole_number("top_k", top_k, bits=31),
            _number(top_p, "top_p", "above 0 and at most 1", lambda x: 0 < x <= 1),
            _number(min_p, "min_p", "from 0 to 1", lambda x: 0 <= x <= 1),
            _number(repetition_penalty, "repetition_penalty", "above 0", lambda x: x > 0),
            _whole_number("repetition_window", repetition_window, bits=31),
            _whole_number("the seed", seed, bits=64),
        )

    def sample(self, logits: ArrayLike, history: Iterable[int]) -> int:
        """The token that follows `history`, which is all the tokens so far.

        The random number depends only on the seed and on how many tokens those are.
        """
        values = np.ascontiguousarray(_arguments.array_of(logits, np.float32, "the logits"))
        if values.ndim != 1 or not values.size:
            raise InvalidArgumentError(f"the logits must be one row, not of shape {values.shape}")
        return self._sampling.sample(values, token_list(history, values.size))


def _number(value: float, what: str, wanted: str, is_valid: Callable[[float], bool]) -> float:
    number = _arguments.number(value, what)
    if not (math.isfinite(number) and is_valid(number)):
        raise InvalidArgumentError(f"{what} must be {wanted}, not {value!r}")
    return number
