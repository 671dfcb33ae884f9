"""Rounding a matrix in blocks so that its outputs, and not its weights, change least.

Nothing here knows a file format. A matrix is [outputs, inputs], and blocks lie along its rows.
"""

from .compensation import Rounded, round_matrix
from .grids import Asymmetric, Floats, Grid, Symmetric
from .hessian import Hessian

__all__ = ["Asymmetric", "Floats", "Grid", "Hessian", "Rounded", "Symmetric", "round_matrix"]
