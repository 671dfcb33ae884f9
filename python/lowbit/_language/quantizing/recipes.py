"""The type of each matrix: as llama.cpp has it for a type of file, or the best mix for a size."""

import itertools
from collections import Counter
from collections.abc import Mapping
from functools import cache

import gguf
import numpy as np

from . import formats
from .source import Source

# For rows that 256 does not divide.
_FALLBACKS = {"Q4_K": "Q5_0", "Q6_K": "Q8_0"}
_LABELS = {"Q3_K": "Q3_K_M", "Q4_K": "Q4_K_M", "Q5_K": "Q5_K_M"}


def matrices(source: Source) -> dict[str, tuple[int, ...]]:
    return {name: shape for name, shape in source.shapes.items() if len(shape) == 2}


def standard(source: Source, file_type: str) -> dict[str, str]:
    layers = source.setting("block_count")

    def wanted(name: str) -> str:
        if file_type == "Q8_0":
            return file_type
        if name == source.output:
            return "Q6_K"
        if file_type == "Q4_0":
            return file_type
        if not name.endswith((".attn_v.weight", ".attn_qkv.weight", ".ffn_down.weight")):
            return "Q4_K"
        layer = int(name.split(".")[1])
        is_inner = layers // 8 <= layer < 7 * layers // 8
        return "Q4_K" if is_inner and (layer - layers // 8) % 3 != 2 else "Q6_K"

    def fitting(kind: str, shape: tuple[int, ...]) -> str:
        choices = (kind, _FALLBACKS.get(kind, kind), "F16")
        return next(each for each in choices if formats.fits(each, shape))

    return {name: fitting(wanted(name), shape) for name, shape in matrices(source).items()}


def smallest(source: Source) -> dict[str, str]:
    return {name: _ladder(shape)[0] for name, shape in matrices(source).items()}


def best_mix(source: Source, sensitivities: Mapping[str, float], spare: int) -> dict[str, str]:
    """Spends `spare` bytes more than `smallest` takes, each time on the step that gains the most
    for a byte. A sensitivity is the divergence for a unit of relative squared error."""
    types, shapes = smallest(source), matrices(source)
    while True:
        steps = []
        for name, kind in types.items():
            ladder = _ladder(shapes[name])
            for better in ladder[ladder.index(kind) + 1 :]:
                before, after = (formats.stored_bytes(k, shapes[name]) for k in (kind, better))
                gain = sensitivities[name] * (_noise(kind) - _noise(better))
                if after - before <= spare:
                    steps.append((gain / (after - before), name, better, after - before))
        if not steps:
            return types
        _, name, types[name], extra = max(steps)
        spare -= extra


def label_of(source: Source, types: Mapping[str, str]) -> str:
    """The type of file that is nearest to a mix."""
    weights: Counter[str] = Counter()
    for name, kind in types.items():
        weights[kind] += source.shapes[name][0] * source.shapes[name][1]
    ((commonest, _),) = weights.most_common(1)
    return _LABELS.get(commonest, commonest)


@cache
def _ladder(shape: tuple[int, ...]) -> list[str]:
    """The most accurate type of each size, from the smallest."""

    def size(kind: str) -> int:
        return formats.stored_bytes(kind, shape)

    kinds = sorted((kind for kind in formats.FORMATS if formats.fits(kind, shape)), key=size)
    return [min(same, key=_noise) for _, same in itertools.groupby(kinds, size)] or ["F16"]


@cache
def _noise(kind: str) -> float:
    """The mean squared error on normal weights of variance 1."""
    weights = np.random.default_rng(0).standard_normal((64, 256), np.float32)
    data = formats.encode(kind, weights, None)
    return float(np.square(gguf.dequantize(data, gguf.GGMLQuantizationType[kind]) - weights).mean())
