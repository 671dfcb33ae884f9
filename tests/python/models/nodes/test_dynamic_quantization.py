"""DynamicQuantizeLinear, and integer products whose input's parameters change from run to run."""

import numpy as np
import pytest
from building import Net, assert_same, f32, ops, s8, s32, s64, u8

import lowbit

FUSED = "MatMulInteger+Cast+Mul"


def quantized(values):
    net = Net()
    outputs = net.DynamicQuantizeLinear(net.input(np.array(values, f32)), outputs=3)
    return net.session(*outputs).run(None, net.feeds)


@pytest.mark.parametrize(
    ("values", "levels", "scale", "zero_point"),
    [
        ([-127, 128, 0.5], [0, 255, 127], 1, 127),
        ([0, -0.0], [0, 0], 1, 0),
        ([], [], 1, 0),
        ([2, 510], [1, 255], 2, 0),
        ([-2, -510], [254, 0], 2, 255),
        ([1, np.nan], [0, 0], np.nan, 0),
        ([1, -np.nan], [0, 0], np.nan, 0),
        ([-1, np.inf], [0, 0], np.inf, 0),
    ],
)
def test_dynamic_quantize_cases(values, levels, scale, zero_point):
    expected = [np.array(levels, u8), f32(scale), u8(zero_point)]
    for actual, wanted in zip(quantized(values), expected, strict=True):
        assert_same(actual, wanted)


def linear(net, quantization, depth, outputs, dtype=s8, per_column=True):
    levels, scale, zero_point = quantization
    shape = (outputs,) if per_column else ()
    weights = net.values(depth, outputs, dtype=dtype)
    sums = net.MatMulInteger(levels, weights, zero_point, net.values(*shape, dtype=dtype))
    return net.Mul(net.Cast(sums, to=1), net.Mul(scale, net.values(*shape) / f32(100)))


@pytest.mark.parametrize("dtype", [u8, s8])
@pytest.mark.parametrize("per_column", [False, True])
def test_products_share_one_quantization_and_keep_their_bits(dtype, per_column):
    net = Net()
    x = net.image(2, 5, 70)
    quantization = net.DynamicQuantizeLinear(x, outputs=3)
    plain, biased, summed = (linear(net, quantization, 70, 70, dtype, per_column) for _ in range(3))
    biased = net.Relu(net.Add(net.values(70), biased))
    summed = net.Add(net.Add(summed, net.values(70)), x)
    assert ops(net.check(plain, biased, summed)) == [
        "DynamicQuantizeLinear",
        FUSED,
        FUSED + "+Add+Relu",
        FUSED + "+Add+Add",
    ]


def test_a_fused_residual_may_turn_out_to_broadcast():
    net = Net()
    quantization = net.DynamicQuantizeLinear(net.image(1, 9), outputs=3)
    nodes = net.check(net.Add(linear(net, quantization, 9, 4), net.image(3, 4)))
    assert ops(nodes)[-1] == FUSED + "+Add"


def test_scales_for_each_row_are_not_taken_for_columns():
    net = Net()
    levels, scale, zero_point = net.DynamicQuantizeLinear(net.input(net.values(4, 9)), outputs=3)
    sums = net.MatMulInteger(levels, net.values(9, 4, dtype=s8), zero_point)
    net.check(net.Mul(net.Cast(sums, to=1), net.Mul(scale, net.values(4, 1))))


def test_dynamic_quantize_matmul():
    net = Net()
    x, weights = net.values(3, 33), net.values(33, 20, dtype=s8)
    scales, points, bias = net.values(20), net.values(20, dtype=s8), net.values(20)
    y = net.DynamicQuantizeMatMul(
        net.input(x), weights, scales, points, bias, domain="com.microsoft"
    )
    levels, scale, zero_point = quantized(x)
    sums = (levels.astype(s64) - zero_point) @ (weights.astype(s64) - points)
    nodes = net.check(y, expected=[sums.astype(f32) * (scale * scales) + bias])
    assert ops(nodes) == ["DynamicQuantizeLinear", "DynamicQuantizeMatMul"]


@pytest.mark.parametrize("fed", [(), (2, 4), (2,), (1, 2, 3, 4, 5)])
def test_matmul_integer_to_float(fed):
    net = Net()
    a, b = net.values(3, 33, dtype=s8), net.values(33, 20, dtype=u8)
    inputs = [a, b, f32(0.3), net.values(20), s8(-7), u8(99), net.values(20)]
    names = [net.input(each) if i in (0, *fed) else each for i, each in enumerate(inputs)]
    sums = (a.astype(s64) + 7) @ (b.astype(s64) - 99)
    nodes = net.check(
        net.MatMulIntegerToFloat(*names, domain="com.microsoft"),
        expected=[sums.astype(f32) * (inputs[2] * inputs[3]) + inputs[6]],
    )
    assert 1 in fed or ops(nodes) == ["MatMulIntegerToFloat"]


@pytest.mark.parametrize("dtype", [u8, s8])
@pytest.mark.parametrize("groups", [0, 1, 2, 8])
def test_a_fed_zero_point_is_applied_to_packed_weights(dtype, groups):
    net = Net()
    x, zero_point = net.image(2, 8, 6, 7, dtype=dtype), net.input(dtype(0))
    if groups:
        weights = net.values(8, 8 // groups, 3, 3, dtype=s8)
        y = net.ConvInteger(x, weights, zero_point, s8(3), pads=[1, 2, 0, 1], group=groups)
    else:
        y = net.MatMulInteger(x, net.values(7, 5, dtype=s8), zero_point, s8(3))
    session = net.session(y)
    for value in (np.iinfo(dtype).min, 77, np.iinfo(dtype).max):
        net.feeds[zero_point] = np.array(value, dtype)
        assert_same(session.run(None, net.feeds)[0], net.reference(y)[0])
    assert any(node.kernel.endswith("+zero-point") for node in session.profile(net.feeds, runs=1))


@pytest.mark.parametrize("fed", [False, True])
def test_zero_points_for_each_row_and_column(fed):
    net = Net()
    a, b = net.values(5, 5, dtype=u8), net.values(5, 5, dtype=s8)
    rows, columns = net.values(5, dtype=u8), net.values(5, dtype=s8)
    y = net.MatMulInteger(net.input(a), b, net.input(rows) if fed else rows, columns)
    net.check(y, expected=[(a.astype(s32) - rows[:, None]) @ (b.astype(s32) - columns)])


def test_a_zero_point_of_unknown_rank_must_be_one_value():
    net = Net()
    a = net.input(net.values(2, 3, dtype=u8))
    y = net.MatMulInteger(a, net.values(3, 2, dtype=s8), net.input(np.zeros(2, u8), None))
    with pytest.raises(lowbit.Error, match="must be one value"):
        net.run(y)
