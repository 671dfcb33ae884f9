"""Linear layers and products as single operators, in the namespace `lowbit`.

AOTAutograd would take each apart into a few ATen operators, or some twenty if it is quantized. The
functions here say what the operators mean; `lowering` has the ONNX nodes that lowbit runs for them.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

_library = torch.library.Library("lowbit", "FRAGMENT")


def _operator(result_like: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    def define(function: Callable[..., Any]) -> Any:
        name = function.__name__
        _library.define(name + torch.library.infer_schema(function, mutates_args=()))
        _library.impl(name, function, "CPU")
        _library.impl(name, result_like, "Meta")
        return getattr(torch.ops.lowbit, name).default

    return define


def _product_like(x: Tensor, weights: Tensor, *_: Any) -> Tensor:
    dtype = x.dtype if x.is_floating_point() else torch.float32
    return x.new_empty((*x.shape[:-1], weights.shape[0]), dtype=dtype)


def _plus(product: Tensor, bias: Tensor | None) -> Tensor:
    return (product if bias is None else product + bias).contiguous()


@_operator(_product_like)
def linear(x: Tensor, weights: Tensor, bias: Tensor | None) -> Tensor:
    return functional.linear(x, weights, bias).contiguous()


@_operator(lambda a, b: a.new_empty((*a.shape[:-1], b.shape[-1])))
def batched_product(a: Tensor, b: Tensor) -> Tensor:
    """`matmul` with equal batches. In one piece, lowbit can recognise attention in it."""
    return (a @ b).contiguous()


@_operator(_product_like)
def row_linear(
    x: Tensor, levels: Tensor, scales: Tensor, bias: Tensor | None, limit: float, least: float
) -> Tensor:
    """Quantizes each row to int8, with its largest magnitude at `limit`."""
    steps = (x.abs().amax(-1, keepdim=True) / limit).clamp(min=least)
    rows = (x * steps.reciprocal()).round().clamp(-128, 127)
    return _plus(functional.linear(rows, levels.float()) * steps * scales.flatten(), bias)


@_operator(_product_like)
def integer_linear(
    x: Tensor,
    levels: Tensor,
    scales: Tensor,
    zero_points: Tensor,
    bias: Tensor | None,
    x_scale: Tensor,
    x_zero_point: Tensor,
) -> Tensor:
    """Both operands are 8-bit integers, and the input's one scale and zero point may change."""
    weights = (levels.float() - zero_points.reshape(-1, 1)) * scales.reshape(-1, 1).float()
    return _plus(functional.linear((x.float() - x_zero_point) * x_scale.float(), weights), bias)


@_operator(_product_like)
def block_linear(
    x: Tensor,
    packed: Tensor,
    scales: Tensor,
    zero_points: Tensor,
    bias: Tensor | None,
    bits: int,
    quantizes_input: bool,
) -> Tensor:
    """The operands are those of MatMulNBits. Only lowbit quantizes the input."""
    levels = packed if bits == 8 else _nibbles(packed)
    weights = (levels - zero_points[..., None]) * scales[..., None]
    return _plus(functional.linear(x, weights.flatten(1)[:, : x.shape[-1]]), bias)


def _blocks_like(like: Tensor, depth: int, bits: int, block: int) -> tuple[Tensor, ...]:
    grid = like.shape[0], -(-depth // block)
    packed = like.new_empty((*grid, block * bits // 8), dtype=torch.uint8)
    return packed, *(like.new_empty(grid, dtype=torch.float32) for _ in range(2))


def _nibbles(packed: Tensor) -> Tensor:
    return torch.stack([packed & 15, packed >> 4], -1).flatten(-2)


def _blocks(
    levels: Tensor, scales: Tensor, zero_points: Tensor, bits: int, block: int
) -> tuple[Tensor, Tensor, Tensor]:
    """`levels` are unsigned, and each scale covers whole blocks or a whole row."""
    rows, depth = levels.shape
    count = -(-depth // block)
    packed = functional.pad(levels, (0, count * block - depth)).reshape(rows, count, block)
    if bits == 4:
        packed = packed[..., 0::2] | packed[..., 1::2] << 4

    def spread(values: Tensor) -> Tensor:
        each = values.float().expand(rows, -1)
        return each.repeat_interleave(count // each.shape[1], 1).contiguous()

    return packed.contiguous(), spread(scales), spread(zero_points)


@_operator(lambda levels, _s, _z, bits, block: _blocks_like(levels, levels.shape[1], bits, block))
def affine_blocks(
    levels: Tensor, scales: Tensor, zero_points: Tensor | None, bits: int, block: int
) -> tuple[Tensor, Tensor, Tensor]:
    """The operands of `block_linear`, from int8 levels and matrices of scales and zero points."""
    middle = 2 ** (bits - 1)
    zero_points = torch.zeros_like(scales) if zero_points is None else zero_points
    unsigned = levels.view(torch.uint8) + middle  # It wraps around.
    return _blocks(unsigned, scales, zero_points.float() + middle, bits, block)


@_operator(lambda packed, _, block: _blocks_like(packed, 2 * packed.shape[1], 4, block))
def tinygemm_blocks(
    packed: Tensor, scales_and_offsets: Tensor, block: int
) -> tuple[Tensor, Tensor, Tensor]:
    """The same from PyTorch's int4 format, where a weight is `(level - 8) * scale + offset`."""
    rows, depth = len(packed), 2 * packed.shape[1]
    levels = torch.empty(rows * depth, dtype=torch.uint8)
    levels[_tinygemm_order(rows, depth)] = _nibbles(packed).flatten()
    scales, offsets = scales_and_offsets.float().permute(2, 1, 0)
    scales = torch.where(scales == 0, 2.0**-60, scales)
    return _blocks(levels.reshape(rows, depth), scales, 8 - offsets / scales, 4, block)


@functools.lru_cache(maxsize=4)
def _tinygemm_order(rows: int, depth: int) -> Tensor:
    """Which weight each nibble holds. That depends on the CPU, so PyTorch packs the indices."""
    indices = torch.arange(rows * depth, dtype=torch.int32).reshape(rows, depth)
    order = torch.zeros(rows * depth, dtype=torch.int32)
    for shift in range(0, (rows * depth).bit_length(), 4):
        digits = torch.ops.aten._convert_weight_to_int4pack_for_cpu(indices >> shift & 15, 1)
        order |= _nibbles(digits).flatten().int() << shift
    return order
