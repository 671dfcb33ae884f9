"""The rotary embedding of a GGUF file, for texts within its short range."""

import math
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ..._errors import UnsupportedError
from ..._quantizer.rounding import Floats
from .source import Source

TENSORS = ("rope_freqs.weight", "rope_factors_short.weight", "rope_factors_long.weight")


class Rotary:
    def __init__(self, source: Source, frequencies: NDArray[np.float64], magnitude: float) -> None:
        self._frequencies, self._magnitude = frequencies, magnitude
        pairs = len(frequencies)
        self._places = slice(pairs), slice(pairs, 2 * pairs)
        if source.architecture in ("llama", "smollm3"):
            self._places = slice(0, 2 * pairs, 2), slice(1, 2 * pairs, 2)

    @classmethod
    def plain(cls, source: Source, head_size: int, base: float) -> Self:
        return cls(source, _frequencies(source, head_size, base), 1)

    @classmethod
    def scaled(cls, source: Source, head_size: int) -> Self:
        base = source.setting("rope.freq_base", 1e4)
        frequencies = _frequencies(source, head_size, base)
        magnitude = source.setting("rope.scaling.attn_factor", 1)
        for name in TENSORS[:2]:
            if name in source.shapes:
                frequencies /= source.read(name)
        kind = (
            "none" if TENSORS[2] in source.shapes else source.setting("rope.scaling.type", "linear")
        )
        factor = source.setting("rope.scaling.factor", source.setting("rope.scale_linear", 0)) or 1
        if kind == "linear":
            frequencies /= factor
        elif kind == "yarn":
            frequencies *= _yarn_factors(source, len(frequencies), base, factor)
            usual = 1 + 0.1 * math.log(max(factor, 1))
            magnitude *= source.setting("rope.scaling.yarn_attn_factor", usual)
        elif kind != "none":
            raise UnsupportedError(f'the rotary scaling "{kind}" is not supported')
        return cls(source, frequencies, magnitude)

    def turn(self, heads: Floats, direction: int = 1) -> Floats:
        """`heads` is [..., positions, channels]."""
        angles = np.outer(direction * np.arange(heads.shape[-2]), self._frequencies)
        cosines, sines = (np.float32(self._magnitude * f(angles)) for f in (np.cos, np.sin))
        first, second = (heads[..., place] for place in self._places)
        turned = heads.copy()
        turned[..., self._places[0]] = first * cosines - second * sines
        turned[..., self._places[1]] = first * sines + second * cosines
        return turned


def short_range(source: Source) -> int:
    """The longest text that gets the frequencies of `Rotary.scaled`."""
    length: int = source.setting("context_length")
    return min(length, _original_length(source)) if TENSORS[2] in source.shapes else length


def _original_length(source: Source) -> int:
    stated: int = source.setting("rope.scaling.original_context_length", 0)
    return stated or source.setting("context_length")


def _frequencies(source: Source, head_size: int, base: float) -> NDArray[np.float64]:
    pairs = source.setting("rope.dimension_count", head_size) // 2
    if not 0 < 2 * pairs <= head_size or not base > 0:
        raise ValueError(f"{pairs} rotary pairs with a base of {base}, in a head of {head_size}")
    return np.geomspace(1, 1 / base, pairs, endpoint=False)


def _yarn_factors(source: Source, pairs: int, base: float, factor: float) -> NDArray[np.float64]:
    def pair_that_turns(key: str, usual: int) -> float:
        turns = source.setting(f"rope.scaling.yarn_beta_{key}", usual)
        return pairs * math.log(_original_length(source) / (turns * math.tau), base)

    low = max(math.floor(pair_that_turns("fast", 32)), 0)
    high = min(math.ceil(pair_that_turns("slow", 1)), 2 * pairs - 1)
    return np.interp(np.arange(pairs), [low, max(high, low + 0.001)], [1, 1 / factor])
