"""lowbit, through its public Python operators, with plans and buffers made beforehand."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import lowbit

from . import cases
from .cases import Call, aligned


def call(run: Callable[[], object], y: np.ndarray) -> Call:
    def result() -> np.ndarray:
        run()
        return y

    return Call("lowbit", run, result)


def planned(operator: lowbit.Operator, x: np.ndarray) -> Call:
    plan = operator.reshape(x.shape)
    y = aligned(np.zeros(plan.output_shape, plan.output_dtype))
    workspace = aligned(np.zeros(plan.workspace_size(), np.uint8))
    return call(partial(plan.run, aligned(x), y, workspace), y)


def window(case: cases.Convolution) -> dict[str, object]:
    sizes = {"strides": case.strides, "dilations": case.dilations, "padding": case.padding * 2}
    return {"groups": case.groups, **sizes}


def encodings(case: cases.Int8Convolution) -> dict[str, object]:
    return {
        "input": lowbit.Encoding(np.uint8, case.x_scale, case.x_zero_point),
        "output": lowbit.Encoding(np.uint8, case.y_scale, case.y_zero_point),
        "weight_scales": case.weight_scales,
    }


def int8_convolution(case: cases.Int8Convolution) -> Iterator[Call]:
    options = window(case) | encodings(case)
    yield planned(lowbit.Convolution(case.weights, case.integer_bias, **options), case.x)


def int8_product(case: cases.Int8Product) -> Iterator[Call]:
    product = lowbit.MatMul(case.weights, case.integer_bias, transposed=True, **encodings(case))
    yield planned(product, case.x)


def float_convolution(case: cases.FloatConvolution) -> Iterator[Call]:
    yield planned(lowbit.Convolution(case.weights, case.bias, **window(case)), case.x)


def float_product(case: cases.FloatProduct) -> Iterator[Call]:
    yield planned(lowbit.MatMul(case.weights, case.bias, transposed=True), case.x)


def channel_affine(case: cases.ChannelAffine) -> Iterator[Call]:
    yield planned(lowbit.ChannelAffine(case.scale, case.bias), case.x)


def reduce_sum(case: cases.Sum) -> Iterator[Call]:
    yield planned(lowbit.Reduction("sum", case.axes, keep_dims=True), case.x)


def parameters(case: cases.Conversion) -> lowbit.QuantParams:
    if case.axis is None:
        return lowbit.QuantParams.per_tensor(case.scales.item(), case.zero_points.item())
    return lowbit.QuantParams.per_channel(case.scales, case.zero_points, case.axis)


def quantize(case: cases.Quantize) -> Iterator[Call]:
    y = aligned(np.zeros(case.shape, np.uint8))
    yield call(partial(lowbit.QuantizedTensor(y, parameters(case)).assign, aligned(case.x)), y)


def dequantize(case: cases.Dequantize) -> Iterator[Call]:
    x = lowbit.QuantizedTensor(aligned(case.x), parameters(case))
    y = aligned(np.zeros(case.shape, np.float32))
    yield call(partial(x.dequantize, out=y), y)
