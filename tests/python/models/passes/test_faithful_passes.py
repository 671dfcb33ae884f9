"""No rewrite cancels, overflows or underflows where the model as written does not."""

import itertools

import numpy as np
import pytest
from building import Net, f32, ops, s8, u8

CHANNELS = 9
STEPS = {
    "add": lambda net, x, c: net.Add(x, c),
    "sub": lambda net, x, c: net.Sub(x, c),
    "from": lambda net, x, c: net.Sub(c, x),
    "mul": lambda net, x, c: net.Mul(x, c),
}
IDENTITY = np.eye(CHANNELS, dtype=f32)


def integer_product(net, x):
    weights = net.DequantizeLinear(IDENTITY.astype(s8), f32(1))
    return net.MatMul(net.qdq(x, 1, u8(128)), weights)


# Each gives its result exactly, in any order of sums.
SOURCES = {
    "input": lambda net, x: x,
    "product": lambda net, x: net.MatMul(x, IDENTITY),
    "biased product": lambda net, x: net.Gemm(x, IDENTITY, net.values(CHANNELS)),
    "integer product": integer_product,
}


@pytest.mark.parametrize("source", SOURCES)
def test_every_chain_of_constants_has_the_bits_of_its_nodes(source):
    net = Net()
    x = net.input(np.round(net.values(5, CHANNELS) * 30))
    outputs = []
    for chain in itertools.product(STEPS.values(), repeat=3):
        for shape in [(CHANNELS,), ()]:
            y = SOURCES[source](net, x)
            for step in chain:
                y = step(net, y, np.asarray(net.values(*shape) * f32(1000)))
            outputs.append(y)
    net.check(*outputs)


def test_a_product_takes_a_mean_a_scale_and_a_shift():
    net = Net()
    mean, scale = np.full(CHANNELS, 18, f32), np.full(CHANNELS, 0.2, f32)
    y = net.Mul(net.Sub(net.MatMul(net.input(mean[None]), IDENTITY), mean), scale)
    nodes = net.check(net.Floor(net.Add(y, f32(3))), expected=[np.full((1, CHANNELS), 3, f32)])
    assert ops(nodes) == ["MatMul+Sub+Mul+Add", "Floor"]


@pytest.mark.parametrize("host", [None, "Conv", "ConvTranspose"])
def test_batch_normalization_subtracts_its_mean_first(host):
    net = Net()
    mean = np.full(CHANNELS, 1.7e9, f32)
    values = mean[:, None, None] + net.values(2, CHANNELS, 3, 3) * f32(3600)
    x = net.input(values)
    x = getattr(net, host)(x, IDENTITY[..., None, None]) if host else x
    ones = np.ones(CHANNELS, f32)
    y = net.BatchNormalization(x, ones, 0 * ones, mean, ones * f32(3600**2))
    expected = (values.astype(float) - mean[0]) / 3600
    assert len(ops(net.check(y, expected=[expected.astype(f32)], tolerance=2e-7))) == 1


@pytest.mark.parametrize(("weight", "factor", "x"), [(1e-20, 1e-30, 1e30), (1e25, 1e15, 1e-30)])
def test_a_factor_neither_underflows_nor_overflows_the_weights(weight, factor, x):
    net = Net()
    product = net.MatMul(net.input(np.full((1, 4), x, f32)), np.full((4, 2), weight, f32))
    expected = np.full((1, 2), 4 * weight * factor * x, f32)
    net.check(net.Mul(product, f32([factor, factor])), expected=[expected], tolerance=1e-6)


def test_a_normalisation_does_not_multiply_out_what_follows_it():
    net = Net()
    x = net.input(np.tile(f32([1, -1]), (3, 4)))
    y = net.LayerNormalization(x, np.full(8, 3, f32), np.full(8, 1e6, f32), epsilon=0.0)
    net.check(net.Mul(net.Sub(y, np.full(8, 1e6 + 3, f32)), np.full(8, 0.2, f32)))


@pytest.mark.parametrize("form", ["operator", "constant", "fed"])
def test_attention_scales_huge_operands_before_it_multiplies_them(form):
    net = Net(opset=23)
    q, k, v = (net.values(1, 2, 4, 8) for _ in range(3))
    scores = np.exp(q.astype(float) @ k.swapaxes(-1, -2))
    expected = (scores / scores.sum(-1, keepdims=True) @ v).astype(f32)
    q, k, v = net.input(q * f32(2**63)), net.input(k * f32(2**63)), net.input(v)
    if form != "operator":
        factor = net.input(f32(2**-63)) if form == "fed" else f32(2**-63)
        keys = net.Transpose(k, perm=[0, 1, 3, 2])
        y = net.MatMul(net.Softmax(net.MatMul(net.Mul(q, factor), net.Mul(keys, factor))), v)
    else:
        y = net.Attention(q, k, v, scale=2**-126)
    net.check(y, expected=[expected], tolerance=2e-6)


@pytest.mark.parametrize("host", [None, "Conv"])
def test_a_factor_after_batch_normalization_does_not_join_its_shift(host):
    net = Net()
    x = net.input(np.full((1, CHANNELS, 2, 2), 7, f32))
    x = net.Conv(x, IDENTITY[..., None, None]) if host else x
    ones = np.ones(CHANNELS, f32)
    y = net.BatchNormalization(x, 3 * ones, -21 * ones, 0 * ones, ones, epsilon=0.0)
    y = net.Mul(y, np.linspace(0.1, 0.9, CHANNELS, dtype=f32)[:, None, None])
    net.check(y, expected=[np.zeros((1, CHANNELS, 2, 2), f32)])


def test_a_bias_does_not_swallow_the_mean_of_batch_normalization():
    net = Net()
    ones = np.ones(CHANNELS, f32)
    x = net.input(np.full((1, CHANNELS, 1, 1), 1e6, f32))
    x = net.Conv(x, IDENTITY[..., None, None], -1e6 * ones)
    y = net.BatchNormalization(x, ones, 0 * ones, ones / 128, ones, epsilon=0.0)
    assert len(ops(net.check(y, expected=[np.full((1, CHANNELS, 1, 1), -1 / 128, f32)]))) == 1


@pytest.mark.parametrize(("scale", "level", "factor"), [(1e-23, 200, 1e30), (1e22, 0, 1)])
def test_scales_whose_product_leaves_f32_keep_a_layer_in_float(scale, level, factor):
    net = Net()
    x = net.DequantizeLinear(net.input(np.full((1, CHANNELS), level, np.uint8)), f32(scale))
    weights = net.DequantizeLinear((IDENTITY * 100).astype(np.int8), f32(scale))
    net.check(net.Mul(net.MatMul(x, weights), f32(factor)), tolerance=1e-3)
