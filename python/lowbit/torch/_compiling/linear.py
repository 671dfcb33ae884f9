"""Finds the linear layers in Dynamo's graph, and gives each the operator that suits its weights."""

import math
import operator
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq
from torch.nn import functional
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from . import operators
from .options import Options

_LINEAR = (functional.linear, torch.ops.aten.linear, torch.ops.aten.linear.default)
_MATMUL = (torch.matmul, operator.matmul, "matmul", torch.ops.aten.matmul.default)
_FLOATS = (torch.float32, torch.float16, torch.bfloat16)
# Inputs are quantized in the weights' blocks, so short ones keep an outlier from its neighbours.
_ROW_BLOCK = 32
_LEAST_BLOCK, _LARGEST_BLOCK = 16, 128


def mark_linear_layers(module: GraphModule, options: Options) -> None:
    for node in module.graph.nodes:
        if node.op in ("call_function", "call_method") and node.target in _MATMUL:
            values = [each.meta.get("example_value") for each in node.all_input_nodes]
            if not node.kwargs and all(map(_is_dense, values)):
                node.op, node.target = "call_function", _matmul
        if node.op != "call_function" or node.target not in _LINEAR or "out" in node.kwargs:
            continue
        given = dict(zip(("input", "weight", "bias"), node.args, strict=False)) | node.kwargs
        x, weights, bias = given["input"], given["weight"], given.get("bias")
        node.kwargs = {}
        if operands := _dynamic_operands(x, weights):
            node.target, node.args = _dynamic_linear, (x, weights, bias, *operands)
        else:
            node.target, node.args = linear, (x, weights, bias, options.quantize_inputs)


def _is_dense(value: object) -> bool:
    return isinstance(value, Tensor) and not is_traceable_wrapper_subclass(value)


def _dequantized(node: Node, *names: str) -> tuple[Any, ...]:
    """The arguments of one of PT2E's operators, if `node` is that."""
    is_it = str(node.target) in (f"quantized_decomposed.{name}" for name in names)
    return node.args if is_it and not node.kwargs else ()


def _dynamic_operands(x: Node, weights: Node) -> tuple[Any, ...]:
    """The levels, scales and zero points on both sides of a dynamic PT2E layer."""
    data = _dequantized(x, "dequantize_per_tensor.tensor")
    matrix = _dequantized(weights, "dequantize_per_channel.default")
    if matrix and (matrix[3] != 0 or matrix[2] is None):
        return ()
    matrix = matrix or _dequantized(weights, "dequantize_per_tensor.default")
    are_bytes = all(each and each[-1] in (torch.int8, torch.uint8) for each in (data, matrix))
    return (*data[:3], *matrix[:3]) if are_bytes else ()


# The functions below run while AOTAutograd traces, on fake tensors.


def _is_ordinary(x: Tensor, weights: Tensor, bias: Tensor | None) -> bool:
    if bias is None:
        return weights.dim() == 2 and _is_plain_inference(x, weights)
    fits = weights.dim() == 2 and bias.shape == weights.shape[:1]
    return fits and _is_plain_inference(x, weights, bias)


def _is_plain_inference(x: Tensor, *others: Tensor) -> bool:
    tensors = x, *others
    return (
        _is_dense(x)
        and x.dtype in _FLOATS
        and all(each.is_cpu and each.layout == torch.strided for each in tensors)
        and not torch.is_autocast_enabled("cpu")
        and not (torch.is_grad_enabled() and any(each.requires_grad for each in tensors))
        and torch._C._functorch.peek_interpreter_stack() is None  # Such as that of vmap.
    )


def _matmul(a: Tensor, b: Tensor) -> Tensor:
    is_batched = a.dim() == b.dim() > 2 and statically_known_true(
        sym_eq(a.shape[:-2], b.shape[:-2])
    )
    return operators.batched_product(a, b) if is_batched and _is_plain_inference(a, b) else a @ b


def _dynamic_linear(x: Tensor, weights: Tensor, bias: Tensor | None, *operands: Any) -> Tensor:
    if not _is_ordinary(x, weights, bias):
        return functional.linear(x, weights, bias)
    data, x_scale, x_zero_point, levels, scales, zero_points = operands
    if not isinstance(scales, Tensor):
        scales, zero_points = torch.full((), scales), torch.full((), zero_points)
    return operators.integer_linear(data, levels, scales, zero_points, bias, x_scale, x_zero_point)


def linear(x: Tensor, weights: Tensor, bias: Tensor | None, quantizes_input: bool = True) -> Tensor:
    if not _is_ordinary(x, weights, bias):
        return functional.linear(x, weights, bias)
    if not is_traceable_wrapper_subclass(weights):
        return operators.linear(x, weights, bias)
    result = None
    if type(weights).__module__.startswith("torchao."):
        factors = getattr(weights, "act_pre_scale", None)
        rows = (x if factors is None else x * factors).float()
        real_bias = None if bias is None else bias.float()
        result = _torchao_linear(rows, weights, real_bias, quantizes_input)
    return functional.linear(x, weights, bias) if result is None else result.to(x.dtype)


def _torchao_linear(x: Tensor, weights: Any, bias: Tensor | None, quantizes: bool) -> Tensor | None:
    """None if the tensor's own arithmetic is to be traced instead."""
    kind, (rows, depth) = type(weights).__name__, weights.shape
    if kind == "Int4OpaqueTensor" and getattr(weights, "act_mapping_type", None) is None:
        block = weights.block_size[1]
        blocks = operators.tinygemm_blocks(weights.qdata, weights.scale_and_zero, block)
        return operators.block_linear(x, *blocks, bias, 4, quantizes)
    if kind not in ("Int8Tensor", "IntxUnpackedToInt8Tensor"):
        return None
    tile_rows, group = weights.block_size
    if inputs := getattr(weights, "act_quant_kwargs", None):
        if not _is_symmetric_by_rows(inputs) or weights.act_quant_scale is not None:
            return None
        least = torch.finfo(torch.float32).eps
        scales = weights.scale.float()
        return operators.row_linear(x, weights.qdata, scales, bias, 127.5, least)
    block = _ROW_BLOCK if group == depth else math.gcd(group, _LARGEST_BLOCK)
    if block < _LEAST_BLOCK or tile_rows not in (1, rows):
        return None
    narrow = (torch.int1, torch.int2, torch.int3, torch.int4)
    bits = 4 if getattr(weights, "target_dtype", None) in narrow else 8
    grid = rows // tile_rows, depth // group
    zero_points = None if weights.zero_point is None else weights.zero_point.reshape(grid)
    scales = weights.scale.reshape(grid)
    blocks = operators.affine_blocks(weights.qdata, scales, zero_points, bits, block)
    quantizes |= getattr(weights, "activation_quantization", None) is not None
    return operators.block_linear(x, *blocks, bias, bits, quantizes)


def _is_symmetric_by_rows(inputs: Any) -> bool:
    return (
        inputs.mapping_type.name == "SYMMETRIC"
        and type(inputs.granularity).__name__ == "PerRow"
        and getattr(inputs.granularity, "dim", -1) == -1
        and not getattr(inputs, "reduce_range", False)
    )
