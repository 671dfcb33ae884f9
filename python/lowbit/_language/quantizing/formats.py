"""GGUF's block formats as bytes. The gguf package reads them all, but cannot store given levels."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import gguf
import numpy as np
from numpy.typing import NDArray

from ..._quantizer.rounding import Floats, Grid, Hessian, Rounded, Symmetric, round_matrix
from . import grids

Bytes: TypeAlias = NDArray[np.uint8]


class _Blocks:
    """A rounded matrix with a row for each of the format's blocks or super-blocks."""

    def __init__(self, rounded: Rounded, size: int) -> None:
        self.levels = rounded.levels.reshape(-1, size)
        self.scales = rounded.scales.reshape(len(self.levels), -1)
        self.offsets = rounded.offsets.reshape(self.scales.shape)
        self.units = rounded.units.reshape(*self.scales.shape, rounded.units.shape[2])[:, 0]

    def multiples(self) -> NDArray[np.int16]:
        multiples: NDArray[np.int16] = np.rint(self.scales / self.units[:, :1]).astype(np.int16)
        return multiples


def _halves(values: Floats) -> Bytes:
    return values.astype("<f2").view(np.uint8)


def _packed(values: NDArray[Any], bits: int, stride: int) -> Bytes:
    """The low `bits` of each value. Those of one byte lie `stride` apart, the first lowest."""
    fields = (values.astype(np.uint8) & ((1 << bits) - 1)).reshape(-1, 8 // bits, stride)
    fields <<= np.arange(0, 8, bits, dtype=np.uint8)[:, None]
    joined: Bytes = np.bitwise_or.reduce(fields, axis=1)
    return joined.reshape(len(values), -1)


def _q4_0(blocks: _Blocks) -> list[Bytes]:
    return [_halves(blocks.scales), _packed(blocks.levels + 8, 4, 16)]


def _q5_0(blocks: _Blocks) -> list[Bytes]:
    levels = blocks.levels + 16
    return [_halves(blocks.scales), _packed(levels >> 4, 1, 1), _packed(levels, 4, 16)]


def _q8_0(blocks: _Blocks) -> list[Bytes]:
    return [_halves(blocks.scales), blocks.levels.astype(np.uint8)]


def _curved_levels(blocks: _Blocks) -> Bytes:
    return _packed(np.searchsorted(grids.CURVED_LEVELS, blocks.levels), 4, 16)


def _iq4_nl(blocks: _Blocks) -> list[Bytes]:
    return [_halves(blocks.scales), _curved_levels(blocks)]


def _iq4_xs(blocks: _Blocks) -> list[Bytes]:
    multiples = blocks.multiples() + 32
    scales = [_packed(multiples >> 4, 2, 1), _packed(multiples, 4, 1)]
    return [_halves(blocks.units), *scales, _curved_levels(blocks)]


def _q3_k(blocks: _Blocks) -> list[Bytes]:
    levels, multiples = blocks.levels + 4, blocks.multiples() + 32
    scales = [_packed(multiples, 4, 8), _packed(multiples >> 4, 2, 4)]
    return [_packed(levels >> 2, 1, 32), _packed(levels, 2, 32), *scales, _halves(blocks.units)]


def _scales_and_offsets(blocks: _Blocks) -> list[Bytes]:
    """The first four of each have a byte, which they share with the high bits of the last four."""
    depths = np.rint(-blocks.offsets / blocks.units[:, 1:])
    both = [each.astype(np.uint8) for each in (blocks.multiples(), depths)]
    firsts = [(each[:, :4] | (each[:, 4:] >> 4 << 6)).astype(np.uint8) for each in both]
    lasts = _packed(np.hstack([each[:, 4:] for each in both]), 4, 4)
    return [_halves(blocks.units), *firsts, lasts]


def _q4_k(blocks: _Blocks) -> list[Bytes]:
    return [*_scales_and_offsets(blocks), _packed(blocks.levels, 4, 32)]


def _q5_k(blocks: _Blocks) -> list[Bytes]:
    levels = [_packed(blocks.levels >> 4, 1, 32), _packed(blocks.levels, 4, 32)]
    return [*_scales_and_offsets(blocks), *levels]


def _q6_k(blocks: _Blocks) -> list[Bytes]:
    levels = blocks.levels + 32
    scales = [blocks.multiples().astype(np.uint8), _halves(blocks.units)]
    return [_packed(levels, 4, 64), _packed(levels >> 4, 2, 32), *scales]


@dataclass(frozen=True)
class _Format:
    grid: Grid
    fields: Callable[[_Blocks], list[Bytes]]


FORMATS = {
    "Q3_K": _Format(grids.Multiples(Symmetric(3, 16), scale_bits=6), _q3_k),
    "IQ4_XS": _Format(grids.Multiples(grids.Curved(), scale_bits=6), _iq4_xs),
    "IQ4_NL": _Format(grids.Curved(), _iq4_nl),
    "Q4_0": _Format(Symmetric(4, 32, np.float16), _q4_0),
    "Q4_K": _Format(grids.MultiplesWithOffsets(4), _q4_k),
    "Q5_0": _Format(Symmetric(5, 32, np.float16), _q5_0),
    "Q5_K": _Format(grids.MultiplesWithOffsets(5), _q5_k),
    "Q6_K": _Format(grids.Multiples(Symmetric(6, 16), scale_bits=8), _q6_k),
    "Q8_0": _Format(grids.Bytes(), _q8_0),
}


def encode(kind: str, weights: Floats, hessian: Hessian | None) -> Bytes:
    """[rows, bytes]. `kind` is one of `FORMATS`, or "F16"."""
    if kind == "F16":
        largest = float(np.finfo(np.float16).max)
        return _halves(np.ascontiguousarray(weights.clip(-largest, largest)))
    rounded = round_matrix(weights, FORMATS[kind].grid, hessian)
    fields = FORMATS[kind].fields(_Blocks(rounded, _sizes(kind)[0]))
    return np.hstack(fields).reshape(len(weights), -1)


def fits(kind: str, shape: tuple[int, ...]) -> bool:
    return shape[-1] % _sizes(kind)[0] == 0


def stored_bytes(kind: str, shape: tuple[int, ...]) -> int:
    """With the padding that follows the tensor."""
    weights, size = _sizes(kind)
    return padded(math.prod(shape) // weights * size)


def padded(size: int) -> int:
    return size + -size % gguf.GGUF_DEFAULT_ALIGNMENT


def _sizes(kind: str) -> tuple[int, int]:
    return gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[kind]]
