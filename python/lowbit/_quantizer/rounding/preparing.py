"""Changes to a float matrix that leave its rounding less to lose."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .grids import Floats
from .hessian import Hessian

_BALANCING_POWER = 0.12
_LARGEST_FACTOR = 16
# A fit also follows the samples' noise, so it is damped more than the rounding.
_REFIT_DAMPING = 8


def column_energies(rows: Floats) -> Floats:
    """Each column's mean square."""
    energies: Floats = np.einsum("ij,ij->j", rows, rows) / len(rows)
    return energies


def balancing_factors(
    matrices: Sequence[Floats], input_energies: Floats, ties: NDArray[np.intp] | None = None
) -> Floats:
    """What to multiply the columns by, if the inputs that all the matrices read are divided.

    A block's largest weight sets the error of all its weights. So columns become equally large, but
    for those that add the most to the outputs, which become larger, as in AWQ (Lin et al., 2023).
    `ties` gives each column the index of its factor, if several must share one.
    """
    ties = np.arange(len(input_energies)) if ties is None else ties
    weights = sum(column_energies(_unit_rows(matrix)) for matrix in matrices)
    sizes, inputs = (_relative(np.bincount(ties, each)) for each in (weights, input_energies))
    factors = _relative((inputs * sizes) ** _BALANCING_POWER / np.sqrt(sizes))
    result: Floats = factors.clip(1 / _LARGEST_FACTOR, _LARGEST_FACTOR).astype(np.float32)
    return result


def refit(weights: Floats, products: Floats, hessian: Hessian) -> Floats:
    """Moves `weights` towards the least-squares map from the Hessian's rows `x` to some wanted
    outputs `y`. `products` is the sum of the outer products of `y` and `x`."""
    if not hessian.is_informative:
        return weights
    missing = products - weights @ hessian.sums
    change = np.linalg.solve(hessian.damped(_REFIT_DAMPING), missing.T).T
    return weights + change.astype(np.float32)


def _unit_rows(matrix: Floats) -> Floats:
    """Each row has scales of its own, so only its proportions matter."""
    norms = np.linalg.norm(matrix, axis=1, keepdims=True)
    rows: Floats = matrix / np.maximum(norms, np.finfo(np.float32).tiny)
    return rows


def _relative(values: NDArray[Any]) -> NDArray[np.floating]:
    """Over their median, and not quite zero."""
    usable = values[np.isfinite(values) & (values > 0)]
    return (values / np.median(usable)).clip(1e-4, 1e12) if usable.size else np.ones_like(values)
