"""The grids of GGUF's block formats, where they are more than an f16 scale and signed levels."""

import numpy as np

from ..._quantizer.rounding import Floats, Grid, Symmetric
from ..._quantizer.rounding.grids import extremes, free_candidates, storable

SUPER_BLOCK = 256
CURVED_LEVELS = np.array(
    [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113], np.float32
)

# A super-block's unit is settled first, and its weights may grow as they take up errors.
_HEADROOM = 1.08
_LARGEST_MULTIPLE = 63


class Bytes(Symmetric):
    """Without -128, which some of llama.cpp's kernels would have to negate."""

    def __init__(self) -> None:
        super().__init__(8, 32, np.float16)
        self.lowest = -self.highest
        self.places = self.places[::2] + 1


class Curved(Symmetric):
    """IQ4's 16 levels, which lie closer together near zero."""

    def __init__(self) -> None:
        super().__init__(8, 32, np.float16)
        places = [*np.linspace(-148, -104, 16), *np.linspace(98, 126, 8)]
        self.places = np.array(places, np.float32)[:, None]
        middles = (CURVED_LEVELS[1:] + CURVED_LEVELS[:-1]) / 2
        self._by_halves = CURVED_LEVELS[np.searchsorted(middles, np.arange(-256, 256) / 2, "right")]

    def snap(self, levels: Floats) -> None:
        halves = (2 * levels + 256).clip(0, 511).astype(np.intp)
        self._by_halves.take(halves, out=levels, mode="clip")


class Multiples(Grid):
    """Each block's scale is a signed multiple, of `scale_bits`, of its super-block's unit."""

    def __init__(self, inner: Symmetric, scale_bits: int) -> None:
        super().__init__(inner.block_size, inner.lowest, inner.highest)
        self._inner, self._half = inner, 1 << (scale_bits - 1)

    def units(self, weights: Floats) -> Floats:
        largest = extremes(weights.reshape(len(weights), -1, SUPER_BLOCK), axis=2)
        units = storable(largest * (_HEADROOM / (self.lowest * -self._half)), np.float16)
        return units.repeat(SUPER_BLOCK // self.block_size, axis=1)[..., None]

    def candidates(self, block: Floats, units: Floats) -> tuple[Floats, Floats]:
        wanted = extremes(block, axis=0) / self._inner.places / units[:, 0]
        multiples = np.copysign(np.maximum(np.rint(np.abs(wanted)), 1), wanted)
        scales = multiples.clip(-self._half, self._half - 1) * units[:, 0]
        return scales, np.zeros_like(scales)

    def snap(self, levels: Floats) -> None:
        self._inner.snap(levels)


class MultiplesWithOffsets(Grid):
    """Each block's scale and negative offset are 6-bit multiples of its super-block's two units."""

    def __init__(self, bits: int) -> None:
        super().__init__(32, 0, (1 << bits) - 1)

    def units(self, weights: Floats) -> Floats:
        blocks = weights.reshape(len(weights), -1, SUPER_BLOCK // self.block_size, self.block_size)
        depths = np.abs(np.minimum(blocks.min(axis=3), 0))
        needed = np.stack([(blocks.max(axis=3) + depths) / self.highest, depths], axis=3)
        units = storable(needed.max(axis=2) * (_HEADROOM / _LARGEST_MULTIPLE), np.float16)
        return units.repeat(blocks.shape[2], axis=1)

    def candidates(self, block: Floats, units: Floats) -> tuple[Floats, Floats]:
        scales, offsets = free_candidates(block, self.highest)
        scale_unit, offset_unit = units.T
        return (
            np.rint(scales / scale_unit).clip(1, _LARGEST_MULTIPLE) * scale_unit,
            np.rint(-offsets / offset_unit).clip(0, _LARGEST_MULTIPLE) * -offset_unit,
        )
