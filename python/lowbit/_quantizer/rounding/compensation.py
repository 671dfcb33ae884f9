"""Rounding block by block. Each block is rounded in full for every candidate of its grid, with the
errors passed on inside it, and each row keeps the candidate that costs its output least."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .grids import Floats, Grid
from .hessian import Feedback, Hessian

# Enough to hide the cost of NumPy's calls, and few enough that a block's trials stay in the cache.
_ROWS_AT_ONCE = 384


@dataclass(frozen=True)
class Rounded:
    block_size: int
    levels: NDArray[np.int16]
    """[rows, columns]."""
    scales: Floats
    offsets: Floats
    """Both are [rows, blocks]."""
    units: Floats
    """What the grid's `units` gave."""

    def zero_points(self) -> NDArray[np.uint8]:
        """[rows, blocks], for an `Asymmetric` grid."""
        points: NDArray[np.uint8] = np.rint(-self.offsets / self.scales).astype(np.uint8)
        return points

    def values(self) -> Floats:
        """The weights that these stand for."""
        blocks = np.arange(self.levels.shape[1]) // self.block_size
        return self.levels * self.scales[:, blocks] + self.offsets[:, blocks]


def round_matrix(weights: Floats, grid: Grid, hessian: Hessian | None = None) -> Rounded:
    """`weights` are finite, and [outputs, inputs]. A row's last block may be short.

    Without a Hessian, or with one that saw nothing, the weights' own squared error is made least.
    """
    weights = np.asarray(weights, np.float32)
    units = grid.units(weights)
    scales, offsets = np.empty((2, *units.shape[:2]), np.float32)
    result = Rounded(grid.block_size, np.empty(weights.shape, np.int16), scales, offsets, units)
    feedback = hessian.feedback(grid.block_size) if hessian and hessian.is_informative else None
    for start in range(0, len(weights), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        if feedback:
            _round_with_feedback(weights, rows, grid, feedback, result)
        else:
            _round_alone(weights, rows, grid, result)
    return result


def _round_alone(weights: Floats, rows: slice, grid: Grid, result: Rounded) -> None:
    for block, start in enumerate(range(0, weights.shape[1], grid.block_size)):
        columns = slice(start, start + grid.block_size)
        wanted = np.ascontiguousarray(weights[rows, columns].T)
        trials = _Trials(wanted, grid, result.units[rows, block])
        levels, result.scales[rows, block], result.offsets[rows, block] = trials.best_alone()
        result.levels[rows, columns] = levels.T


def _round_with_feedback(
    weights: Floats, rows: slice, grid: Grid, feedback: Feedback, result: Rounded
) -> None:
    # Each column holds its weights until it is rounded, and its errors afterwards.
    errors = np.ascontiguousarray(weights[rows].T[feedback.order])
    for block, place in feedback.blocks:
        wanted = errors[place] + feedback.shares[place, : place.start] @ errors[: place.start]
        trials = _Trials(wanted, grid, result.units[rows, block])
        levels, scales, offsets = trials.best(feedback.shares[place, place], feedback.costs[place])
        errors[place] -= levels * scales + offsets
        result.levels[rows, feedback.order[place]] = levels.T
        result.scales[rows, block], result.offsets[rows, block] = scales, offsets


class _Trials:
    """One block [columns, rows] under all candidates, in units of their scales."""

    def __init__(self, wanted: Floats, grid: Grid, units: Floats) -> None:
        self._grid = grid
        self._scales, self._offsets = grid.candidates(wanted, units)
        exact = wanted[:, None] - self._offsets
        exact /= self._scales
        self._exact = exact.reshape(len(wanted), -1)

    def best_alone(self) -> tuple[Floats, Floats, Floats]:
        levels = self._exact.copy()
        self._grid.snap(levels)
        self._exact -= levels
        return self._cheapest(levels, self._exact)

    def best(self, shares: Floats, costs: Floats) -> tuple[Floats, Floats, Floats]:
        errors, levels = self._exact, np.empty_like(self._exact)
        for column, level in enumerate(levels):
            # A column's share of itself is 1, and it still holds its exact value.
            np.dot(shares[column, : column + 1], errors[: column + 1], out=level)
            self._grid.snap(level)
            errors[column] -= level
        return self._cheapest(levels, (shares * np.sqrt(costs / costs.max())[:, None]) @ errors)

    def _cheapest(self, levels: Floats, errors: Floats) -> tuple[Floats, Floats, Floats]:
        sizes = np.sqrt(np.einsum("ij,ij->j", errors, errors)).reshape(self._scales.shape)
        best = (sizes * np.abs(self._scales)).argmin(axis=0)
        chosen = best * len(best) + np.arange(len(best))
        return levels[:, chosen], self._scales.ravel()[chosen], self._offsets.ravel()[chosen]
