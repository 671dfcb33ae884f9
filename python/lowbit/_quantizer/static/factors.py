"""Choosing a factor for each channel of a layer's input, so that one scale suits them all.

A weak channel that is made larger gets more levels. The layer's weights shrink to undo that, which
costs a depthwise layer nothing, and makes another's weights uneven. And the channel may be strong
on other data, and is then clipped: one that detects dogs is weak in every picture of a cat. Leaving
out the sample with each channel's peak shows how far the others would have foreseen it.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto

from ..._onnx.graph import Graph
from .products import layout_of

# A channel makes up a power of its shortfall from the strongest, and that counts up to a limit.
_STRENGTHS = (0.25, 0.5, 0.625, 0.75, 0.875, 1)
_LARGEST_SHORTFALLS = (2, 4, 8, 16, 32, 64, 128)
# A peak has neighbours that are clipped with it, and their errors do not cancel.
_CLIPPING_WEIGHT = 64
# Compensation leaves about this share of the noise of rounding weights to the nearest.
_WEIGHT_NOISE = 0.5
_MOST_OUTPUTS = 32


class ChannelSizes:
    """What the samples show of each channel of a value."""

    def __init__(self, axis: int) -> None:
        self._axis = axis
        self.count = 0
        """The elements of a channel so far."""
        self.highs = self.lows = self.squares = np.zeros(1)
        self.peaks = np.zeros((2, 1))
        """The two largest magnitudes in different entries of a batch, the larger last."""

    def add(self, x: NDArray[Any]) -> None:
        if not x.size:
            return
        x = np.moveaxis(np.atleast_2d(x), self._axis, 1)
        x = x.reshape(*x.shape[:2], -1)
        highs, lows = x.max(2), x.min(2)
        self.count += x.size // x.shape[1]
        self.highs = np.maximum(self.highs, highs.max(0))
        self.lows = np.minimum(self.lows, lows.min(0))
        with np.errstate(over="ignore"):
            self.squares = self.squares + np.einsum("bcn,bcn->c", x, x)
        known = np.broadcast_to(self.peaks, (2, x.shape[1]))
        self.peaks = np.sort(np.concatenate([known, np.maximum(highs, -lows)]), axis=0)[-2:]


@dataclass(frozen=True)
class Factors:
    values: NDArray[Any]
    gain: float
    """How many times less noise the readers' results are expected to have."""


class _Reader:
    def __init__(self, graph: Graph, node: NodeProto, sizes: ChannelSizes) -> None:
        layout = layout_of(node)
        matrices = layout.matrices(graph.constants[node.input[1]])
        # [groups, outputs, channels, taps]
        weights = matrices.reshape(*matrices.shape[:2], sizes.highs.size // layout.groups, -1)
        self._sizes = sizes
        self._gains = np.einsum("goct,goct->gc", weights, weights, dtype=np.float64).ravel()
        self._largest = np.abs(weights[:, :: -(-weights.shape[1] // _MOST_OUTPUTS)]).max(-1)
        self._terms = weights.shape[3] * weights.shape[1] / self._largest.shape[1]

    def noise(self, factors: NDArray[Any], unforeseen: NDArray[Any]) -> float:
        """In the layer's results. `unforeseen` are the factors that the second peaks would give."""
        sizes, groups = self._sizes, len(self._largest)
        top, bottom = np.max(sizes.highs * factors), np.min(sizes.lows * factors)
        rounding = ((top - bottom) / 255 / factors) ** 2 / 12
        excess = np.maximum(sizes.highs - top / unforeseen, bottom / unforeseen - sizes.lows)
        clipping = _CLIPPING_WEIGHT * np.maximum(excess, 0) ** 2 / sizes.count
        steps = np.max(self._largest / factors.reshape(groups, 1, -1), axis=-1) / 127
        energies = (sizes.squares / sizes.count * factors**2).reshape(groups, -1).sum(1)
        of_weights = _WEIGHT_NOISE * self._terms * np.sum(np.sum(steps**2, axis=1) * energies) / 12
        return float(np.sum(self._gains * (rounding + clipping)) + of_weights)


def best_factors(graph: Graph, readers: Sequence[NodeProto], sizes: ChannelSizes) -> Factors:
    """For the value that these layers read. None is below 1."""
    best = Factors(np.ones(sizes.highs.size), 1)
    if not (sizes.peaks.max() > 0 and np.isfinite(sizes.squares).all()):
        return best
    shares = sizes.peaks / sizes.peaks.max()
    layers = [_Reader(graph, node, sizes) for node in readers]
    before = [layer.noise(best.values, best.values) for layer in layers]
    if not all(0 < noise < np.inf for noise in before):
        return best
    for strength, shortfall in itertools.product(_STRENGTHS, _LARGEST_SHORTFALLS):
        unforeseen, factors = np.maximum(shares, 1 / shortfall) ** -strength
        after = [layer.noise(factors, unforeseen) for layer in layers]
        if (gain := float(1 / np.mean(np.divide(after, before)))) > best.gain:
            best = Factors(factors, gain)
    return best
