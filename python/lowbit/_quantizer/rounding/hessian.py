"""What a matrix's inputs say about the cost of its errors.

An error `e` in one row of weights costs `e H e'`, where `H` sums the outer products of the inputs.
With `H = F D F'`, `F` unit upper triangular and `D` diagonal, that is the sum of
`D[j] * (e F)[j] ** 2`, whose term `j` depends only on the errors up to `j`. So each weight in turn
can make its own term least. The method is that of GPTQ (Frantar et al., 2022).
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .grids import Floats

# Damping keeps errors from being pushed into directions that the samples happened to miss. It is a
# share of the median input's energy plus a part of each one's own: a minimum, and more if there are
# few samples for each column.
_LEAST_DAMPING = 0.01
_SAMPLING_DAMPING = 2
_OWN_SHARE = 0.2


@dataclass(frozen=True)
class Feedback:
    """How errors pass between the columns. All but `blocks` is in the order of rounding."""

    order: NDArray[np.intp]
    """The columns. Important ones come first, while many others can make up for their errors."""
    blocks: list[tuple[int, slice]]
    """Each block's number in the matrix, and its place in `order`."""
    shares: Floats
    """[j, i], for i <= j: the share of column i's error that is added to column j. For an i of an
    earlier block, it is added before j's block is looked at."""
    costs: Floats
    """Of a unit of squared error that is left in each column: `D`."""


class Hessian:
    """The sum of the outer products of the rows that a matrix multiplies."""

    def __init__(self, columns: int) -> None:
        self.sums: Floats = np.zeros((columns, columns), np.float32)
        self.count = 0
        self._feedback: dict[int, Feedback] = {}

    def add(self, rows: Floats) -> None:
        """`rows` is [any, columns]. Rows that are not finite are left out."""
        rows = np.ascontiguousarray(rows, np.float32).reshape(-1, len(self.sums))
        if not (is_finite := np.isfinite(rows).all(axis=1)).all():
            rows = rows[is_finite]
        with np.errstate(over="ignore", invalid="ignore"):
            self.add_sums(rows.T @ rows, len(rows))

    def add_sums(self, sums: Floats, count: int) -> None:
        self.sums += sums
        self.count += count
        self._feedback.clear()

    @property
    def is_informative(self) -> bool:
        """False if the inputs were all zero, or so large that their sums overflowed."""
        energies = self.sums.diagonal()
        return bool(np.isfinite(energies).all() and energies.any())

    def damped(self, strength: float = 1) -> NDArray[np.float64]:
        """A positive definite copy of the sums, which must be informative."""
        matrix = self.sums.astype(np.float64)
        energies = matrix.diagonal()
        share = strength * (_LEAST_DAMPING + _SAMPLING_DAMPING * len(matrix) / self.count)
        added = share * (_OWN_SHARE * energies + np.median(energies[energies > 0]))
        matrix[np.diag_indices_from(matrix)] += added
        return matrix

    def feedback(self, block_size: int) -> Feedback:
        if block_size not in self._feedback:
            self._feedback[block_size] = self._factorize(block_size)
        return self._feedback[block_size]

    def _factorize(self, block_size: int) -> Feedback:
        order, blocks = _activation_order(self.sums.diagonal(), block_size)
        backwards = order[::-1]
        # The lower factor of the reversed matrix, reversed, is the upper factor F * sqrt(D).
        upper = np.linalg.cholesky(self.damped()[np.ix_(backwards, backwards)])[::-1, ::-1]
        roots = upper.diagonal().copy()
        upper /= roots
        shares = np.ascontiguousarray(upper.T, np.float32)
        for _, place in blocks:
            earlier = shares[place, : place.start]
            earlier[:] = np.linalg.inv(shares[place, place]) @ earlier
        return Feedback(order, blocks, shares, (roots**2 / self.count).astype(np.float32))


def _activation_order(
    energies: Floats, block_size: int
) -> tuple[NDArray[np.intp], list[tuple[int, slice]]]:
    """A block's columns stay together, so that its scale is chosen for the weights as they are once
    they have taken up the earlier errors."""
    starts = np.arange(0, len(energies), block_size)
    totals = np.add.reduceat(energies.astype(np.float64), starts)
    order: list[int] = []
    blocks = []
    for block in np.argsort(-totals, kind="stable").tolist():
        start = block * block_size
        columns = start + np.argsort(-energies[start : start + block_size], kind="stable")
        blocks.append((block, slice(len(order), len(order) + len(columns))))
        order += columns.tolist()
    return np.array(order), blocks
