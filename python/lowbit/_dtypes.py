"""The element types that NumPy has only through `ml_dtypes`: bfloat16, and numbers of few bits."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def plain_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """One of NumPy's own that holds every value of `dtype`: it has a `kind`, and can be saved."""
    if dtype.kind != "V" and not dtype.name.startswith("float8"):  # One of those has the kind "f".
        return dtype
    return np.dtype(np.float32 if "float" in dtype.name else np.int8)


def plain(array: NDArray[Any]) -> NDArray[Any]:
    return array.astype(plain_type(array.dtype), copy=False)
