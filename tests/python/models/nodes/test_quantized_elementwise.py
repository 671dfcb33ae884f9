"""Look-up tables, the quantized product, and ONNX Runtime's QLinear operators."""

import numpy as np
import onnxruntime
import pytest
from building import Net, f32, ops, precisions, s8, u8


def every_level(net, dtype, scale=0.04):
    levels = net.input(np.arange(256).astype(dtype).reshape(4, 64))
    return net.DequantizeLinear(levels, f32(scale), dtype(100 if dtype == u8 else -20))


def silu(net, x):
    return net.Mul(x, net.qdq(net.Sigmoid(x), 1 / 256, u8(0)))


def gelu(net, x):
    one = net.DequantizeLinear(u8(255), f32(1 / 255))
    erf = net.qdq(net.Erf(net.qdq(net.Div(x, f32(2**0.5)), 0.03, s8(0))), 1 / 127, s8(0))
    return net.Mul(net.Mul(x, net.Add(erf, one)), np.full((1, 1), 0.5, f32))


CHAINS = {
    "Tanh": lambda net, x: net.Tanh(x),
    "Log": lambda net, x: net.Log(x),
    "Sigmoid+Mul": silu,
    "Div+Erf+Add+Mul+Mul": gelu,
    "Add+Clip+Mul": lambda net, x: net.Mul(net.Clip(net.Add(x, f32(3)), f32(0), f32(6)), x),
    "Less+Where": lambda net, x: net.Where(net.Less(x, f32(1)), x, f32(-2)),
}


@pytest.mark.parametrize("label", CHAINS)
@pytest.mark.parametrize(("source", "target"), [(u8, u8), (s8, u8), (s8, s8)])
def test_a_table_has_the_bits_of_its_nodes(label, source, target):
    net = Net()
    real = CHAINS[label](net, every_level(net, source))
    levels = net.QuantizeLinear(real, f32(0.03), target(40))
    reals = net.run(real)
    limits = np.iinfo(target)
    steps = np.nan_to_num(np.rint(reals / f32(0.03)), posinf=999, neginf=-999)
    expected = np.clip(steps + 40, limits.min, limits.max).astype(target)
    (node,) = net.check(levels, expected=[expected])
    assert (node.op, node.kernel.split("/")[0]) == (label, "look-up")


def test_a_table_follows_s8_values_that_are_stored_as_u8():
    net = Net()
    x = net.qdq(net.input(net.values(500) * 2), 1 / 32, s8(-3))
    nodes = net.check(net.qdq(net.Abs(net.Neg(x)), 1 / 16, s8(-100)))
    assert ops(nodes) == ["QuantizeLinear", "Neg+Abs", "DequantizeLinear"]


@pytest.mark.parametrize("other", [np.arange(64, dtype=f32), np.ones((1, 1, 1), f32)])
def test_no_table_for_a_constant_that_varies_or_adds_axes(other):
    net = Net()
    real = net.Max(every_level(net, u8, 1 / 32), other)
    nodes = net.check(net.QuantizeLinear(real, f32(0.25), u8(9)))
    assert precisions(nodes, "Max") == ["f32"]


def test_quantized_squeeze_and_excite_stays_in_integers():
    net = Net()
    x = net.qdq(net.image(2, 8, 5, 5), 1 / 32, s8(3))
    x = net.qdq(net.quantized_conv(x, 1 / 32, 8, 8), 1 / 16, s8(-9))
    weights = net.qdq(net.input(net.values(2, 8, 1, 1)), 1 / 64, u8(128))
    x = net.qdq(net.Mul(x, weights), 1 / 16, s8(5))
    nodes = net.check(net.quantized_conv(x, 1 / 16, 8, 4), tolerance=1e-6)
    assert precisions(nodes, "Mul") == precisions(nodes, "Conv")[:1]
    assert "DequantizeLinear" not in ops(nodes)


def qlinear_calls(net, dtype):
    def operand(scale, zero_point, *shape):
        return net.input(net.values(*shape, dtype=dtype)), f32(scale), dtype(zero_point)

    a, b, row = operand(0.03, 9, 3, 70), operand(0.02, 100, 3, 70), operand(0.011, 40, 70)
    result = f32(0.037), dtype(60)
    return {
        "QLinearMul": ([*a, *row, *result], {}),
        "QLinearSigmoid": ([*a, f32(1 / 256), dtype(0)], {}),
        "QLinearLeakyRelu": ([*b, *result], {"alpha": 0.2}),
        "QLinearConcat": ([*result, *a, *b], {"axis": 1}),
        "QLinearWhere": ([net.input(net.values(3, 70) > 0), *a, *b, *result], {}),
    }


@pytest.mark.parametrize("op", qlinear_calls(Net(), u8))
@pytest.mark.parametrize("dtype", [u8, s8])
def test_qlinear_operators_agree_with_onnx_runtime(op, dtype):
    net = Net()
    inputs, attributes = qlinear_calls(net, dtype)[op]
    output = getattr(net, op)(*inputs, domain="com.microsoft", **attributes)
    peer = onnxruntime.InferenceSession(net.model(output).SerializeToString())
    (expected,) = peer.run(None, net.feeds)
    actual = net.run(output)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    steps = abs(actual.astype(int) - expected)
    assert steps.max() <= 1
    assert steps.mean() < 0.02
    assert "DequantizeLinear" not in ops(net.session(output).profile(net.feeds, runs=1))


def test_qlinear_reduce_mean():
    net = Net()
    x = net.values(3, 16, 5, dtype=u8)
    inputs = net.input(x), f32(0.5), u8(100), f32(0.25), u8(90)
    output = net.QLinearReduceMean(*inputs, axes=[1], keepdims=0, domain="com.microsoft")
    expected = np.clip(np.rint((x.mean(axis=1) - 100) * 2) + 90, 0, 255).astype(u8)
    net.check(output, expected=[expected])
