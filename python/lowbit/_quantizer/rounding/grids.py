"""The values that a block of weights can take: `scale * level + offset`."""

from abc import ABC, abstractmethod
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float32]

_SYMMETRIC_CANDIDATES = 24
# By how many levels a block's range may fall short of the grid's, or exceed it and be clipped.
_OVERHANGS = (-0.8, -0.3, 0.1, 0.5, 0.9, 1.3, 1.8, 2.4)
_SHIFTS = (-0.45, -0.15, 0.15, 0.45)


class Grid(ABC):
    def __init__(self, block_size: int, lowest: int, highest: int) -> None:
        self.block_size, self.lowest, self.highest = block_size, lowest, highest

    def units(self, weights: Floats) -> Floats:
        """[rows, blocks, any]: what must be settled for several blocks before one is rounded."""
        return np.empty((len(weights), -(-weights.shape[1] // self.block_size), 0), np.float32)

    @abstractmethod
    def candidates(self, block: Floats, units: Floats) -> tuple[Floats, Floats]:
        """Scales and offsets to try, each [candidates, rows], for `block` [columns, rows].

        The format must store them exactly, and no scale may be zero.
        """

    def snap(self, levels: Floats) -> None:
        """Replaces each number by the nearest level."""
        np.rint(levels, out=levels)
        levels.clip(np.float32(self.lowest), np.float32(self.highest), out=levels)


class Symmetric(Grid):
    """Signed levels and no offset. A scale may be negative, so that the weight of largest magnitude
    gets the negative end, which reaches one level further."""

    def __init__(self, bits: int, block_size: int, scale_type: type[Any] = np.float32) -> None:
        half = 1 << (bits - 1)
        super().__init__(block_size, -half, half - 1)
        self.scale_type = scale_type
        # With few levels it pays to clip the extreme; with many, the gain is luckier rounding.
        least, most = half - 0.9 - half / 14, half + min(1.6, half / 5)
        self.places = -np.linspace(least, most, _SYMMETRIC_CANDIDATES, dtype=np.float32)[:, None]
        """The levels at which the extreme weight is tried."""

    def candidates(self, block: Floats, units: Floats) -> tuple[Floats, Floats]:
        scales = storable(extremes(block, axis=0) / self.places, self.scale_type)
        return scales, np.zeros_like(scales)


class Asymmetric(Grid):
    """Levels from 0, and a positive scale. The offset is `-scale * zero_point`, for a level."""

    def __init__(self, bits: int, block_size: int, scale_type: type[Any] = np.float32) -> None:
        super().__init__(block_size, 0, (1 << bits) - 1)
        self.scale_type = scale_type

    def candidates(self, block: Floats, units: Floats) -> tuple[Floats, Floats]:
        low, high = np.minimum(block.min(axis=0), 0), np.maximum(block.max(axis=0), 0)
        overhangs = np.linspace(_OVERHANGS[0], _OVERHANGS[-1], 16, dtype=np.float32)[:, None]
        scales = storable((high - low) / (self.highest + overhangs), self.scale_type)
        below = np.floor(self.highest / 2 - (low + high) / 2 / scales)
        zero_points = np.concatenate([below, below + 1]).clip(0, self.highest)
        scales = np.concatenate([scales, scales])
        return scales, -scales * zero_points


def free_candidates(block: Floats, highest: int) -> tuple[Floats, Floats]:
    """Exact scales and offsets for levels from 0, where the offset may be any negative number."""
    low, high = np.minimum(block.min(axis=0), 0), block.max(axis=0)
    overhangs, shifts = (
        each.reshape(-1, 1).astype(np.float32) for each in np.meshgrid(_OVERHANGS, _SHIFTS)
    )
    scales = (high - low) / (highest + overhangs)
    return scales, (low + high) / 2 - scales * (highest / 2 + shifts)


def extremes(values: Floats, axis: int) -> Floats:
    """The values of largest magnitude, with their signs."""
    low, high = values.min(axis=axis), values.max(axis=axis)
    result: Floats = np.where(high > -low, high, low)
    return result


def storable(scales: Floats, scale_type: type[Any]) -> Floats:
    """The nearest values of that type which are finite, and can be divided by."""
    limits = np.finfo(scale_type)
    least = max(float(limits.smallest_subnormal), float(np.finfo(np.float32).tiny))
    sizes = np.abs(scales).clip(least, float(limits.max)).astype(scale_type).astype(np.float32)
    result: Floats = np.copysign(sizes, scales)
    return result
