"""Between PyTorch's tensors and the extension's arrays, without a copy."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.dlpack import to_dlpack


def to_lowbit(tensor: Tensor) -> Any:
    """A view for one call of the extension. `Tensor.numpy` would forbid resizing the tensor."""
    return to_dlpack(tensor)


def to_torch(array: NDArray[Any]) -> Tensor:
    if array.dtype.kind == "V":  # bfloat16, which NumPy knows only through ml_dtypes.
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)
