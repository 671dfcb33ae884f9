"""A layer's matrix as plain tensors, which a `state_dict` holds, and as lowbit's operand.

| Bits | Tensors |
|---|---|
| 16 | `values` in float16 |
| 8 | `levels` in int8, and `scales` with one for each row |
| 4 | `levels`, two to a byte and flat; `scales` and `zero_points` with one for each block |
"""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ... import _core
from ..._params import QuantParams
from ..._tensor import QuantizedTensor

State: TypeAlias = dict[str, Tensor]


class Format(NamedTuple):
    bits: int
    block_size: int
    """The weights to a scale, in 4 bits."""

    def __str__(self) -> str:
        return f"bits={self.bits}" + f", block_size={self.block_size}" * (self.bits == 4)


def as_array(tensor: Tensor) -> NDArray[Any]:
    return np.from_dlpack(tensor.detach().cpu().contiguous())


def quantized(name: str, weights: Tensor, form: Format) -> State:
    if form.bits == 16:
        return {f"{name}_values": weights.detach().cpu().float().clamp(-65504, 65504).half()}
    rows = as_array(weights.float())
    if form.bits == 8:
        levels, scales = _core.round_blocks(rows, 8, rows.shape[1], False)
        return _named(name, levels=levels, scales=scales[:, 0])
    levels, scales = _core.round_blocks(rows, 4, form.block_size, True)
    # Operators take only positive scales, so a block with a negative one is mirrored.
    is_mirrored = np.repeat(scales < 0, form.block_size, 1)[:, : rows.shape[1]]
    levels = np.where(is_mirrored, 7 - levels, 8 + levels).astype(np.uint8)
    zero_points = np.where(scales < 0, 7, 8).astype(np.uint8)
    return _named(name, levels=_two_to_a_byte(levels), scales=abs(scales), zero_points=zero_points)


def operand(
    name: str, state: Mapping[str, Tensor], shape: tuple[int, int], form: Format
) -> QuantizedTensor | NDArray[Any]:
    if form.bits == 16:
        return as_array(state[f"{name}_values"])
    levels, scales = as_array(state[f"{name}_levels"]), as_array(state[f"{name}_scales"])
    if form.bits == 8:
        return QuantizedTensor(levels, QuantParams.per_channel(scales, [0] * len(scales), 0))
    zero_points = as_array(state[f"{name}_zero_points"])
    params = QuantParams.per_block(scales, zero_points, 1, form.block_size)
    return QuantizedTensor.from_packed(levels, shape, "uint4", params)


def without_elements(state: Mapping[str, Tensor]) -> State:
    """What must be kept beside an operator, which can give the rest back."""
    is_large = ("_levels", "_values")
    return {key: each.clone() for key, each in state.items() if not key.endswith(is_large)}


def elements(name: str, unpacked: NDArray[Any], form: Format) -> State:
    """The rest, from an operator's matrix with an element for each weight."""
    if form.bits == 16:
        return _named(name, values=unpacked)
    return _named(name, levels=unpacked if form.bits == 8 else _two_to_a_byte(unpacked))


def _two_to_a_byte(levels: NDArray[Any]) -> NDArray[np.uint8]:
    flat = np.pad(levels.ravel(), (0, levels.size % 2))
    packed: NDArray[np.uint8] = flat[0::2] | flat[1::2] << 4
    return packed


def _named(name: str, **arrays: NDArray[Any]) -> State:
    return {f"{name}_{key}": torch.tensor(np.ascontiguousarray(x)) for key, x in arrays.items()}
