"""Dynamic quantization with a scale for each row."""

import numpy as np
import pytest
from building import Net, assert_same, f32, ints, ops, s8, u8

FUSED = "MatMulInteger+Cast+Mul"
WITH_SIDE = FUSED + "+MatMul"


def quantize(net, x, zero_point=128, divides=False, limit=127, least=2**-100, axis=-1):
    zero_point = u8(zero_point) if zero_point else s8(0)
    scale = net.Max(net.Div(net.ReduceMax(net.Abs(x), ints(axis)), f32(limit)), f32(least))
    steps = net.Div(x, scale) if divides else net.Mul(x, net.Reciprocal(scale))
    return net.QuantizeLinear(steps, f32(1), zero_point), scale, zero_point


def linear(net, quantization, depth, outputs, dtype=u8):
    levels, scale, zero_point = quantization
    weights = net.values(depth, outputs, dtype=dtype)
    sums = net.MatMulInteger(levels, weights, zero_point, net.values(dtype=dtype))
    return net.Mul(net.Mul(net.Cast(sums, to=1), scale), net.values(outputs) / f32(100))


def side(net, x, channels, outputs):
    return net.MatMul(net.Gather(x, ints(*channels), axis=-1), net.values(len(channels), outputs))


def unfused(net, *outputs):
    """Runs each node as a model of its own."""
    values = dict(net.feeds)
    for node in net.nodes:
        alone = Net()
        alone.nodes, alone.initializers = [type(node)()], net.initializers
        alone.nodes[0].CopyFrom(node)
        alone.nodes[0].input[:] = [alone.input(values[n]) if n in values else n for n in node.input]
        values[node.output[0]] = alone.run(node.output[0])
    return [values[name] for name in outputs]


@pytest.mark.parametrize("divides", [False, True])
@pytest.mark.parametrize(("zero_point", "dtype"), [(128, u8), (128, s8), (0, s8)])
def test_products_share_one_quantization_and_keep_their_bits(zero_point, dtype, divides):
    net = Net()
    x = net.image(2, 5, 70)
    quantization = quantize(net, x, zero_point, divides)
    plain, biased, summed = (linear(net, quantization, 70, 70, dtype) for _ in range(3))
    biased = net.Relu(net.Add(net.values(70), biased))
    summed = net.Add(net.Add(summed, net.values(70)), x)
    assert ops(net.check(plain, biased, summed)) == [
        "QuantizeRows",
        FUSED,
        FUSED + "+Add+Relu",
        FUSED + "+Add+Add",
    ]


@pytest.mark.parametrize("shape", [(70,), (1, 70), (3, 200, 70), (0, 70)])
def test_channel_factors_and_a_side_product_are_fused_with_the_same_bits(shape):
    net = Net()
    x = net.input(net.values(*shape))
    product = linear(net, quantize(net, net.Mul(x, net.values(70))), 70, 70)
    y = net.Add(net.Add(net.Add(product, side(net, x, [3, 69, 0], 70)), net.values(70)), x)
    nodes = net.check(y, expected=unfused(net, y))
    assert 0 in shape or ops(nodes) == ["QuantizeRows", "Gather", WITH_SIDE + "+Add+Add"]


@pytest.mark.parametrize("divides", [False, True])
def test_odd_rows_are_as_in_the_separate_nodes_and_spoil_no_other(divides):
    net = Net()
    rows = net.values(8, 67) * np.array([0, 1e-44, 1e-30, 1e37, 1, 1, 1, 1], f32)[:, None]
    rows[4:7, -1] = np.nan, np.inf, -np.inf
    quantization = quantize(net, net.input(rows), divides=divides)
    outputs = (*quantization[:2], linear(net, quantization, 67, 9))
    expected = unfused(net, *outputs)
    assert ops(net.check(*outputs, expected=expected)) == ["QuantizeRows", FUSED]
    assert_same(expected[2][0], np.zeros(9, f32))
    assert np.isnan(expected[2][4:7]).all() and np.isfinite(expected[2][7]).all()


@pytest.mark.parametrize(
    "change", [{"axis": 0}, {"zero_point": 100}, {"limit": 1e12}, {"least": 0}, {"limit": -127}]
)
def test_other_formulas_are_left_as_they_are(change):
    net = Net()
    y = linear(net, quantize(net, net.image(9, 9), **change), 9, 9)
    assert "QuantizeRows" not in ops(net.check(y, expected=unfused(net, y)))


def test_scales_and_side_values_of_other_rows_may_broadcast():
    net = Net()
    x, other = net.image(1, 9), net.image(4, 9)
    levels, scale, zero_point = quantize(net, x)
    scaled = linear(net, (levels, quantize(net, other)[1], zero_point), 9, 5)
    summed = net.Add(linear(net, (levels, scale, zero_point), 9, 5), side(net, other, [1], 5))
    net.check(scaled, summed, expected=unfused(net, scaled, summed))


@pytest.mark.parametrize("depth", [1, 9])
def test_factors_may_broadcast_against_a_free_size(depth):
    net = Net()
    x = net.input(net.values(4, depth), ["rows", "depth"])
    product = linear(net, quantize(net, net.Mul(x, net.values(9))), 9, 5)
    y = net.Add(product, side(net, x, [0], 5))
    assert ops(net.check(y, expected=unfused(net, y)))[-1] == WITH_SIDE


def test_a_transposed_input_is_still_fused():
    net = Net()
    x = net.Transpose(net.image(2, 9, 5), perm=[0, 2, 1])
    assert ops(net.check(linear(net, quantize(net, x), 9, 4))) == ["QuantizeRows", FUSED]
