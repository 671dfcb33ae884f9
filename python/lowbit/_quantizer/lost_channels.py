"""Judging a layer without samples, by whether rounding leaves the weights of each input channel.

Weights that are far smaller than those beside them usually read a channel that is far larger, as
when a scaler has been folded into a model's first layer. Rounded to zero, they take it with them.
"""

from collections.abc import Callable, Sequence

import numpy as np

from .matrices import Array

# A channel is lost if the error of its weights has this share of their energy: 15 dB below it, or
# 6 dB if they have only 4 bits.
_LOST, _LOST_IN_4_BITS = 0.03, 0.25
# A layer with few outputs has channels whose weights are all small by chance. Those count only if
# normally distributed weights would give one in fewer than this share of layers.
_LEAST_CHANCE = 0.01
# Weights this far below their row's have decayed in training, and read nothing that counts.
_DEAD = 2.0**-40
# A model's own input can have any size, such as a time in nanoseconds.
_DEAD_IF_RAW = 2.0**-90
_ELEMENTS_AT_ONCE = 2**20


def loses_a_channel(
    rows: Array,
    rounded: Callable[[slice], Array],
    ignored: Sequence[int] = (),
    *,
    is_raw: bool,
    bits: int = 8,
) -> bool:
    """`rows` is [outputs, input channels, ...], and `rounded` gives some of them after rounding.
    `is_raw` says that they read the model's input."""
    channels = rows.shape[1]
    energies, errors, peaks = np.zeros((3, channels))
    step = max(_ELEMENTS_AT_ONCE // rows[0].size, 1)
    for start in range(0, len(rows), step):
        part = slice(start, start + step)
        exact = rows[part].astype(np.float64).reshape(-1, channels, rows[0, 0].size)
        error = exact - rounded(part).reshape(exact.shape)
        exact[:, list(ignored)] = 0
        sizes = np.sqrt(np.square(exact).mean((1, 2), keepdims=True))
        sizes[sizes == 0] = 1
        exact /= sizes
        energies += np.square(exact).sum((0, 2))
        errors += np.square(error / sizes).sum((0, 2))
        peaks = np.maximum(peaks, np.abs(exact).max((0, 2)))
    chances = channels * np.minimum(peaks, 1) ** (rows.size // channels)
    is_lost = errors >= (_LOST_IN_4_BITS if bits == 4 else _LOST) * energies
    is_alive = peaks > (_DEAD_IF_RAW if is_raw else _DEAD)
    return bool(np.any(is_lost & is_alive & (chances < _LEAST_CHANCE)))
