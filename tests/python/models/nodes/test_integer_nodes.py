"""Quantization and the integer operators, against int64 arithmetic and the stated formulas."""

import numpy as np
import pytest
from building import Net, assert_same, f32, ops, precisions, s8, s32, s64, u8

import lowbit

MICROSOFT = {"domain": "com.microsoft"}
TYPE_PAIRS = [(u8, s8), (s8, s8), (u8, u8), (s8, u8)]


def quantized(levels, zero_point):
    limits = np.iinfo(zero_point.dtype)
    return (np.rint(levels) + zero_point).clip(limits.min, limits.max).astype(zero_point.dtype)


def convolve(x, weights):
    """Stride 1 and padding 1, in int64."""
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, weights.shape[2:], (2, 3))
    return np.einsum("nchwij,kcij->nkhw", windows, weights)


@pytest.fixture(params=["constant", "fed"])
def given(request):
    """Passes parameters as initializers, or as inputs of the model."""
    return lambda net, *values: [v if request.param == "constant" else net.input(v) for v in values]


def test_sums_do_not_saturate(given):
    net = Net()
    y = net.MatMulInteger(net.input(u8([[255, 255]])), *given(net, s8([[127], [127]])))
    assert_same(net.run(y), s32([[64770]]))


def test_quantize_rounds_to_even_and_saturates(given):
    net = Net()
    x = np.concatenate([np.arange(-5.5, 6), [2.0**32, np.inf, -np.inf, np.nan] * 20]).astype(f32)
    y = net.QuantizeLinear(net.input(x), *given(net, f32(1), u8(5)))
    assert_same(net.run(y), u8([0, 1, 1, 3, 3, 5, 5, 7, 7, 9, 9, 11] + [255, 255, 0, 5] * 20))


def test_quantize_divides(given):
    net = Net()
    x = (np.arange(250, dtype=f32) + f32(0.5)) * f32(0.037)
    expected = quantized(x / f32(0.037), u8(0))
    assert (expected != quantized(x * (1 / f32(0.037)), u8(0))).any()
    assert_same(net.run(net.QuantizeLinear(net.input(x), *given(net, f32(0.037)))), expected)


def test_dequantize_by_blocks(given):
    net = Net()
    parameters = given(net, f32([1, 2, 3, 4]), u8([1, 2, 3, 4]))
    y = net.DequantizeLinear(net.input(u8([9] * 8)), *parameters, axis=0, block_size=2)
    assert_same(net.run(y), f32([8, 8, 14, 14, 18, 18, 20, 20]))


@pytest.mark.parametrize("use", ["quantize", "dequantize", "weights"])
@pytest.mark.parametrize(
    ("scales", "zero_points", "message"),
    [((4, 2), (4, 2), r"shape \[4, 2\], but the blocks"), ((2, 4), (4, 2), "but the zero point")],
)
def test_block_parameters_must_have_the_shape_of_the_blocks(use, scales, zero_points, message):
    net = Net()
    parameters = np.ones(scales, f32), np.zeros(zero_points, s8)
    x = net.input(net.values(2, 8))
    if use == "quantize":
        y = net.QuantizeLinear(x, *parameters, axis=1, block_size=2)
    else:
        y = net.DequantizeLinear(net.values(2, 8, dtype=s8), *parameters, axis=1, block_size=2)
        y = net.Gemm(x, y, transB=1) if use == "weights" else y
    with pytest.raises(lowbit.Error, match=message):
        net.run(y)


def test_qlinear_conv_has_a_zero_point_for_each_filter(given):
    net = Net()
    weights = [np.full((2, 1, 2, 2), 100, u8), f32(0.02), u8([5, 90])]
    parameters = given(net, f32(0.05), u8(128), *weights, f32(0.1), u8(128))
    y = net.QLinearConv(net.input(np.full((1, 1, 2, 2), 130, u8)), *parameters)
    assert_same(net.run(y).ravel(), u8([136, 129]))


@pytest.mark.parametrize(("x_type", "w_type"), TYPE_PAIRS)
def test_integer_convolutions(x_type, w_type, given):
    net = Net()
    x, w = net.values(2, 5, 6, 7, dtype=x_type), net.values(9, 5, 3, 3, dtype=w_type)
    x_zero, w_zero, y_zero = x_type(37), net.values(9, dtype=w_type), x_type(100)
    x_scale, w_scale, y_scale = f32(0.03), net.random.uniform(0.01, 0.02, 9).astype(f32), f32(0.9)
    bias = net.random.integers(-9999, 9999, 9, s32)
    sums = convolve(x.astype(s64) - x_zero, w.astype(s64) - w_zero[:, None, None, None])
    factor = (x_scale * w_scale / y_scale)[:, None, None]
    image = net.input(x)
    parameters = given(net, x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero, bias)
    nodes = net.check(
        net.ConvInteger(image, *given(net, w, x_zero, w_zero), pads=[1] * 4),
        net.QLinearConv(image, *parameters, pads=[1] * 4),
        expected=[
            sums.astype(s32),
            quantized((sums + bias[:, None, None]).astype(f32) * factor, y_zero),
        ],
    )
    assert {node.precision for node in nodes if "Conv" in node.op} == {"int8"}


@pytest.mark.parametrize(("a_type", "b_type"), TYPE_PAIRS)
@pytest.mark.parametrize(
    ("a_shape", "b_shape", "rows", "columns"),
    [
        ((2, 3, 70), (70, 5), (), ()),
        ((3, 70), (70, 5), (1,), (5,)),
        ((2, 3, 70), (2, 70, 5), (), ()),
        ((3, 70), (70, 3), (3,), (3,)),
        ((2, 3, 70), (2, 70, 5), (2, 3, 1), (2, 1, 5)),
    ],
)
def test_integer_matrix_products(a_type, b_type, a_shape, b_shape, rows, columns, given):
    net = Net()
    a, b = net.values(*a_shape, dtype=a_type), net.values(*b_shape, dtype=b_type)
    a_zero, b_zero = net.values(*rows, dtype=a_type), net.values(*columns, dtype=b_type)
    a_scale, b_scale = (net.random.uniform(0.01, 0.02, s).astype(f32) for s in (rows, columns))

    def by_row(parameter):
        return parameter[:, None] if parameter.ndim == 1 else parameter

    sums = (a.astype(s64) - by_row(a_zero)) @ (b.astype(s64) - b_zero)
    levels = sums.astype(f32) * (by_row(a_scale) * b_scale / f32(1.3))
    x = net.input(a)
    net.check(
        net.MatMulInteger(x, *given(net, b, a_zero, b_zero)),
        net.QLinearMatMul(x, *given(net, a_scale, a_zero, b, b_scale, b_zero, f32(1.3), a_type(9))),
        expected=[sums.astype(s32), quantized(levels, a_type(9))],
    )


@pytest.mark.parametrize("transposed", [0, 1])
def test_qgemm(transposed, given):
    net = Net()
    a, b = net.values(3, 40, dtype=u8), net.values(40, 6, dtype=s8)
    b_scale, bias = (2.0 ** -np.arange(5, 11)).astype(f32), net.random.integers(-999, 999, 6, s32)
    real = ((a.astype(s64) - 120) @ b.astype(s64) + bias) * 0.5 * 0.25 * b_scale
    x = net.input(a.T if transposed else a)
    parameters = given(
        net, f32(0.25), u8(120), b.T if transposed else b, b_scale, s8([0] * 6), bias
    )
    options = {"alpha": 0.5, "transA": transposed, "transB": transposed, **MICROSOFT}
    net.check(
        net.QGemm(x, *parameters, **options),
        net.QGemm(x, *parameters, *given(net, f32(2), u8(128)), **options),
        expected=[real.astype(f32), quantized(real / 2, u8(128))],
    )


@pytest.mark.parametrize("dtype", [u8, s8])
def test_qlinear_add(dtype, given):
    net = Net()
    a, b = net.values(2, 3, 40, dtype=dtype), net.values(3, 1, dtype=dtype)
    real = (a.astype(s64) - 7) * 0.25 + b.astype(s64) * 0.125
    y = net.QLinearAdd(
        *[net.input(a), *given(net, f32(0.25), dtype(7), b, f32(0.125)), ""],
        *given(net, f32(0.5), dtype(20)),
        **MICROSOFT,
    )
    net.check(y, expected=[quantized(real / 0.5, dtype(20))])


@pytest.mark.parametrize("channels_last", [0, 1])
def test_qlinear_pools(channels_last):
    net = Net()
    value = net.values(2, 5, 4, 4, dtype=u8)
    real = (value.astype(s64) - 100) * 0.5
    means = [real.mean((2, 3), keepdims=True), real.reshape(2, 5, 2, 2, 2, 2).mean((3, 5))]
    order = (0, 2, 3, 1) if channels_last else (0, 1, 2, 3)
    inputs = [net.input(value.transpose(order)), f32(0.5), u8(100), f32(0.25), u8(90)]
    options = {"channels_last": channels_last, **MICROSOFT}
    nodes = net.check(
        net.QLinearGlobalAveragePool(*inputs, **options),
        net.QLinearAveragePool(*inputs, kernel_shape=[2, 2], strides=[2, 2], **options),
        expected=[quantized(mean / 0.25, u8(90)).transpose(order) for mean in means],
    )
    assert ops(nodes) == ["QLinearGlobalAveragePool", "QLinearAveragePool"]
    assert {node.precision for node in nodes} == {"int8"}


def test_qlinear_softmax_says_that_it_runs_in_float():
    net = Net()
    value = net.values(3, 10, dtype=u8)
    powers = np.exp(value / 32)
    parameters = [f32(1 / 32), u8(0), f32(1 / 256), u8(0)]
    y = net.QLinearSoftmax(net.input(value), *parameters, axis=-1, opset=13, **MICROSOFT)
    nodes = net.check(y, expected=[quantized(256 * powers / powers.sum(1, keepdims=True), u8(0))])
    assert precisions(nodes, "QLinearSoftmax") == ["f32"]


@pytest.mark.parametrize(("a_shape", "b_shape"), [((6,), (6, 3)), ((3, 6), (6,)), ((6,), (6,))])
def test_vectors_with_parameters_for_each_row(a_shape, b_shape):
    net = Net()
    a, b = net.values(*a_shape, dtype=u8), net.values(*b_shape, dtype=s8)
    points = net.values(a.size // 6, dtype=u8)
    scales = (2.0 ** -np.arange(9, 9 + len(points))).astype(f32)
    sums = (a.astype(s32) - points.reshape(*a_shape[:-1], 1)) @ b.astype(s32)
    levels = np.clip(np.rint(sums * scales.reshape(a_shape[:-1])), -128, 127).astype(s8)
    x, scales, points = net.input(a), net.input(scales, [None]), net.input(points, [None])
    y = net.QLinearMatMul(x, scales, points, b, f32(1), s8(0), f32(1), s8(0))
    net.check(net.MatMulInteger(x, b, points), y, expected=[sums, levels])
