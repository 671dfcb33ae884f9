"""Storing 8-bit weights so that no runtime saturates on them.

On x86 CPUs without VNNI, ONNX Runtime multiplies u8 activations by s8 weights with an instruction
that adds two products in 16 bits, and clips the sum. It widens u8 weights first, which is exact.
lowbit packs both types to the same bytes.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

ZERO_POINT = np.uint8(128)


def unsigned(levels: NDArray[Any]) -> NDArray[np.uint8]:
    """The same s8 levels as u8, around `ZERO_POINT`."""
    return levels.view(np.uint8) ^ ZERO_POINT
