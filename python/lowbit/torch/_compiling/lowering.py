"""The ONNX nodes for lowbit's own operators, and for those where the exporter's would be slow,
missing or more lenient than PyTorch. Each function takes its operator's arguments by name."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np
import onnx_ir as ir
from onnxscript import opset18 as op
from onnxscript import opset23
from onnxscript.evaluator import default as current_recorder

Value: TypeAlias = Any
Lowering: TypeAlias = Callable[..., Any]

LOWERINGS: dict[str, Lowering] = {}
MICROSOFT = "com.microsoft"
_FLOAT = ir.DataType.FLOAT


def _lowers(*names: str) -> Callable[[Lowering], Lowering]:
    def register(function: Lowering) -> Lowering:
        LOWERINGS.update(dict.fromkeys(names, function))
        return function

    return register


def _constant(value: Any, dtype: ir.DataType = _FLOAT) -> Value:
    return op.Constant(value=ir.tensor(np.array(value, ir.DataType(dtype).numpy())))


def _plus(product: Value, bias: Value | None) -> Value:
    return product if bias is None else op.Add(product, bias)


def _transposed(matrix: Value) -> Value:
    return op.Transpose(matrix, perm=[1, 0])


def _as_list(numbers: Value, dtype: ir.DataType) -> Value:
    return op.Cast(op.Reshape(numbers, [-1]), to=dtype)


@_lowers("lowbit::linear")
def _linear(x: Value, weights: Value, bias: Value | None) -> Value:
    return _plus(op.MatMul(x, _transposed(weights)), bias)


@_lowers("lowbit::batched_product")
def _batched_product(a: Value, b: Value) -> Value:
    return op.MatMul(a, b)


@_lowers("lowbit::row_linear")
def _row_linear(
    x: Value, levels: Value, scales: Value, bias: Value | None, limit: float, least: float
) -> Value:
    steps = op.Max(op.Div(op.ReduceMax(op.Abs(x), [-1]), _constant(limit)), _constant(least))
    middle = _constant(128, ir.DataType.UINT8)
    rows = op.QuantizeLinear(op.Mul(x, op.Reciprocal(steps)), _constant(1), middle)
    sums = op.Cast(op.MatMulInteger(rows, _transposed(levels), middle), to=_FLOAT)
    return _plus(op.Mul(op.Mul(sums, steps), op.Reshape(scales, [-1])), bias)


@_lowers("lowbit::integer_linear")
def _integer_linear(
    x: Value,
    levels: Value,
    scales: Value,
    zero_points: Value,
    bias: Value | None,
    x_scale: Value,
    x_zero_point: Value,
) -> Value:
    zeros = _scalar(x_zero_point, x.dtype), _as_list(zero_points, levels.dtype)
    sums = op.Cast(op.MatMulInteger(x, _transposed(levels), *zeros), to=_FLOAT)
    return _plus(op.Mul(sums, op.Mul(_scalar(x_scale), _as_list(scales, _FLOAT))), bias)


@_lowers("lowbit::block_linear")
def _block_linear(
    x: Value,
    packed: Value,
    scales: Value,
    zero_points: Value,
    bias: Value | None,
    bits: int,
    quantizes_input: bool,
) -> Value:
    attributes = {
        "K": int(x.shape[-1]),
        "N": packed.shape[0],
        "bits": bits,
        "block_size": packed.shape[2] * 8 // bits,
        "accuracy_level": 4 if quantizes_input else 0,
    }
    inputs = [x, packed, scales, zero_points, None, bias]
    node = ir.node("MatMulNBits", inputs, attributes, domain=MICROSOFT)
    current_recorder().nodes.append(node)
    return node.outputs[0]


@_lowers("aten::_int_mm")
def _integer_product(self: Value, mat2: Value) -> Value:
    return op.MatMulInteger(self, mat2)


def _scalar(number: Value | float, dtype: ir.DataType = _FLOAT) -> Value:
    if not isinstance(number, ir.Value):
        return _constant(number, dtype)
    return op.Cast(op.Squeeze(number), to=dtype)


def _per_tensor(name: str) -> list[str]:
    return [f"quantized_decomposed::{name}_per_tensor{form}" for form in ("", ".tensor")]


@_lowers(*_per_tensor("quantize"))
def _quantize(
    input: Value, scale: Any, zero_point: Any, quant_min: int, quant_max: int, dtype: ir.DataType
) -> Value:
    """The exporter's leaves out the limits."""
    x = input if input.dtype == _FLOAT else op.Cast(input, to=_FLOAT)
    limits = np.iinfo(dtype.numpy())
    if (quant_min, quant_max) != (limits.min, limits.max):
        steps = (op.Sub(_constant(level), _scalar(zero_point)) for level in (quant_min, quant_max))
        x = op.Clip(x, *(op.Mul(each, _scalar(scale)) for each in steps))
    return op.QuantizeLinear(x, _scalar(scale), _scalar(zero_point, dtype))


@_lowers(*_per_tensor("dequantize"))
def _dequantize(
    input: Value, scale: Any, zero_point: Any, out_dtype: ir.DataType | None, **_: Any
) -> Value:
    reals = op.DequantizeLinear(input, _scalar(scale), _scalar(zero_point, input.dtype))
    return reals if out_dtype in (None, _FLOAT) else op.Cast(reals, to=out_dtype)


@_lowers("quantized_decomposed::choose_qparams.tensor")
def _choose_parameters(
    input: Value, quant_min: int, quant_max: int, eps: float, **_: Any
) -> tuple[Value, Value]:
    low = op.Min(op.ReduceMin(input, keepdims=0), _constant([0]))
    high = op.Max(op.ReduceMax(input, keepdims=0), _constant([0]))
    scale = op.Max(op.Div(op.Sub(high, low), _constant(quant_max - quant_min)), _constant(eps))
    limits = _constant(quant_min), _constant(quant_max)
    zero_point = op.Clip(op.Sub(limits[0], op.Round(op.Div(low, scale))), *limits)
    return op.Cast(scale, to=ir.DataType.DOUBLE), op.Cast(zero_point, to=ir.DataType.INT64)


@_lowers("aten::_scaled_dot_product_flash_attention_for_cpu")
def _attention(
    query: Value,
    key: Value,
    value: Value,
    is_causal: bool,
    attn_mask: Value | None,
    scale: float | None,
    **_: Any,
) -> list[Value]:
    if scale is not None and not scale > 0:
        raise ValueError("ONNX's Attention needs a positive scale")
    if attn_mask is not None:
        # Attention would pad a mask of one column, where PyTorch repeats it.
        if attn_mask.shape[-1] == 1:
            attn_mask = op.Expand(attn_mask, op.Shape(key, start=2, end=3))
        if attn_mask.dtype not in (None, query.dtype):
            attn_mask = op.CastLike(attn_mask, query)
    return [opset23.Attention(query, key, value, attn_mask, is_causal=is_causal, scale=scale)[0]]


@_lowers("aten::_native_batch_norm_legit_no_training")
def _batch_norm(
    input: Value,
    weight: Value | None,
    bias: Value | None,
    running_mean: Value,
    running_var: Value,
    eps: float,
    **_: Any,
) -> list[Value]:
    gain, shift = (
        _constant([fill] * running_mean.shape[0], running_mean.dtype) if given is None else given
        for given, fill in ((weight, 1), (bias, 0))
    )
    return [op.BatchNormalization(input, gain, shift, running_mean, running_var, epsilon=eps)]


@_lowers("aten::split.Tensor", "aten::split_with_sizes")
def _split(
    self: Value, dim: int, split_size: Any = None, split_sizes: Any = None
) -> Iterator[Value]:
    """The exporter writes a sequence, which would be cut and read in each run."""
    start = _constant([0], ir.DataType.INT64)
    for size in split_sizes or itertools.repeat(split_size):
        end = op.Add(start, size)
        yield op.Slice(self, start, end, [dim])
        start = end


@_lowers("aten::_adaptive_avg_pool2d")
def _adaptive_pool(self: Value, output_size: list[int]) -> Value:
    pairs = list(zip(self.shape[2:], output_size, strict=False))
    if len(pairs) != 2 or not all(isinstance(n, int) and n % m == 0 for n, m in pairs):
        raise ValueError("the windows may differ in size")
    window = [n // m for n, m in pairs]
    return op.AveragePool(self, kernel_shape=window, strides=window)


@_lowers("aten::var.correction")
def _variance(self: Value, dim: list[int] | None, correction: float | None, keepdim: bool) -> Value:
    deviations = op.Sub(self, op.ReduceMean(self, dim or None))
    sums = op.ReduceSum(op.Mul(deviations, deviations), dim or None, keepdims=keepdim)
    count = op.Cast(op.Div(op.Size(self), op.Size(sums)), to=_FLOAT)
    freedom = op.Relu(op.Sub(count, _constant(1 if correction is None else correction)))
    return op.Div(sums, op.CastLike(freedom, sums))


@_lowers("aten::gelu")
def _gelu(self: Value, approximate: str) -> Value:
    return opset23.Gelu(self, approximate=approximate)


def _from_the_start(indices: Value) -> Value:
    """Makes a negative index an error, as it is in PyTorch. ONNX would count it from the end."""
    too_large = _constant(np.iinfo(indices.dtype.numpy()).max, indices.dtype)
    return op.Where(op.Less(indices, _constant(0, indices.dtype)), too_large, indices)


@_lowers("aten::embedding")
def _embedding(weight: Value, indices: Value, **_: Any) -> Value:
    return op.Gather(weight, _from_the_start(indices))


@_lowers("aten::index_select")
def _index_select(self: Value, dim: int, index: Value) -> Value:
    return op.Gather(self, op.Reshape(_from_the_start(index), [-1]), axis=dim)


@_lowers("aten::gather")
def _gather(self: Value, dim: int, index: Value, **_: Any) -> Value:
    return op.GatherElements(self, _from_the_start(index), axis=dim)
