"""Chains of elementwise nodes run in one pass, with the bits that separate nodes give."""

import numpy as np
import pytest
from building import Net, assert_same, f32, ops, s8, u8

# Each rounds once in NumPy, as it must here.
BINARY = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
    "Min": np.minimum,
    "Max": np.maximum,
}
UNARY = {"Abs": np.abs, "Neg": np.negative, "Floor": np.floor, "Relu": lambda x: np.maximum(x, 0)}


def random_chain(net, shape, length):
    """Returns the last node's output and its value. Every node leads to it."""
    random = net.random

    def operand():
        kind = random.integers(4)
        if kind == 0:
            return results[random.integers(len(results))]
        kept = [size if kind > 1 and random.random() < 0.6 else 1 for size in shape]
        value = net.values(*kept[random.integers(len(shape)) :]) + f32(3)
        return (net.input(value) if kind == 3 else value), value

    start = net.values(*shape)
    results = [(net.input(start), start)]
    for _ in range(length):
        op = random.choice([*BINARY, *UNARY])
        arguments = [results[-1]] if op in UNARY else [results[-1], operand()]
        names, values = zip(*arguments[:: random.choice([1, -1])], strict=True)
        with np.errstate(all="ignore"):
            results.append((getattr(net, op)(*names), (BINARY | UNARY)[op](*values)))
    return results[-1]


@pytest.mark.parametrize("seed", range(60))
def test_random_chains_equal_numpy(seed):
    net = Net(seed=seed)
    shape = [(5, 19, 77), (2, 3, 130), (9, 8), (3, 11, 3), (700,), (40, 9, 48)][seed % 6]
    y, expected = random_chain(net, shape, length=[2, 5, 12, 90][seed // 6 % 4])
    net.check(y, expected=[expected])


def test_a_chain_of_any_length_takes_few_nodes():
    net = Net()
    y = net.image(4, 40)
    for _ in range(35):
        y = net.Abs(net.Sub(y, f32(0.1)))
    assert [node.kernel.split("/")[0] for node in net.check(y)] == ["expression"] * 3


def written_hard_swish(net, x, _channels):
    return net.Div(net.Mul(x, net.Clip(net.Add(x, f32(3)), f32(0), f32(6))), f32(6))


ACTIVATIONS = {
    "hard-swish": lambda net, x, _: net.HardSwish(x),
    "written out": written_hard_swish,
    "scaled": lambda net, x, c: net.Add(net.Mul(f32(1.7), written_hard_swish(net, x, c)), f32(0.3)),
    "by channel": lambda net, x, c: net.Mul(written_hard_swish(net, x, c), net.values(*c)),
    "leaky": lambda net, x, _: net.LeakyRelu(x, alpha=0.1),
    "prelu": lambda net, x, c: net.PRelu(x, net.values(*c)),
    "hard sigmoid": lambda net, x, _: net.Sub(f32(1), net.HardSigmoid(x)),
}


def dynamic_product(net):
    levels, scale, zero_point = net.DynamicQuantizeLinear(net.image(50, 9), outputs=3)
    sums = net.MatMulInteger(levels, net.values(9, 43, dtype=s8), zero_point)
    return net.Mul(net.Cast(sums, to=1), net.Mul(scale, f32(0.01)))


def with_residual(net, rows):
    product = net.MatMul(net.image(50, 9), net.values(9, 43))
    return net.Add(product, net.image(rows, 43))


# Each gives 43 channels, and says how many axes follow them.
HOSTS = {
    "1x1": (lambda net: net.conv(net.image(2, 5, 9, 7), 5, 43, kernel=1), 2),
    "3x3": (lambda net: net.conv(net.image(1, 32, 30, 30), 32, 43), 2),
    "depthwise": (lambda net: net.conv(net.image(1, 43, 6, 19), 1, 43, group=43), 2),
    "transposed": (
        lambda net: net.ConvTranspose(
            net.image(1, 4, 5, 6), net.values(4, 43, 2, 2), strides=[3, 2]
        ),
        2,
    ),
    "integer": (
        lambda net: net.quantized_conv(net.qdq(net.image(1, 6, 7, 7), 0.03, u8(128)), 0.03, 6, 43),
        2,
    ),
    "one row": (lambda net: net.MatMul(net.image(1, 9), net.values(9, 43)), 0),
    "dynamic": (dynamic_product, 0),
    "residual": (lambda net: with_residual(net, 50), 0),
    "residual that broadcasts": (lambda net: with_residual(net, 1), 0),
}


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("host", HOSTS)
def test_a_product_ends_with_its_activation(host, activation):
    net = Net()
    build, trailing = HOSTS[host]
    x = build(net)
    first = len(net.nodes)
    y = ACTIVATIONS[activation](net, x, (43, *[1] * trailing))
    # An output of the model is never fused away.
    apart = net.session(x, *(node.output[0] for node in net.nodes[first:])).run(None, net.feeds)
    last = ops(net.check(y, expected=[apart[-1]]))[-1]
    assert last.startswith(("Conv", "MatMul"))
    assert net.nodes[-1].op_type in last.split("+")[1:]
    assert_same(apart[-1], net.reference(y)[0], tolerance=1e-4)


def test_a_gate_is_not_computed_again_for_each_pixel():
    net = Net()
    x, gate = net.image(2, 30, 16), net.image(2, 1, 16)
    y = net.Add(x, net.Mul(x, net.Sigmoid(gate)))
    assert ops(net.check(y, tolerance=1e-6)) == ["Sigmoid", "Mul+Add"]


def test_a_value_with_a_reader_outside_is_kept():
    net = Net()
    inner = net.Abs(net.Neg(net.image(3, 20)))
    nodes = net.check(net.Floor(net.Mul(inner, inner)), net.Transpose(inner))
    assert ops(nodes) == ["Neg+Abs", "Mul+Floor"]


def test_a_scalar_can_raise_the_rank():
    net = Net()
    net.check(net.Abs(net.Add(net.image(5), np.ones((1, 1, 1), f32))))


def test_free_sizes_that_do_not_broadcast_are_refused():
    net = Net()
    x, y = net.input(net.values(4), ["a"]), net.input(net.values(3), ["b"])
    with pytest.raises(ValueError, match="broadcast"):
        net.run(net.Abs(net.Add(net.Neg(x), y)))


@pytest.mark.parametrize("zero_point", [u8(7), s8(-3)])
@pytest.mark.parametrize(
    ("shape", "scale", "sign", "is_fused"),
    [((11,), 1, 1, True), ((11,), 0.5, 1, False), ((11,), 1, -1, False), ((5, 1), 1, 1, False)],
)
def test_a_q_node_takes_divisors_as_its_scales(zero_point, shape, scale, sign, is_fused):
    net = Net()
    x, divisors = net.values(5, 11) * 9, (np.abs(net.values(*shape)) + f32(0.01)) * f32(sign)
    y = net.QuantizeLinear(net.Div(net.input(x), divisors), f32(scale), zero_point)
    limits = np.iinfo(zero_point.dtype)
    levels = np.clip(np.rint(x / divisors / f32(scale)) + int(zero_point), limits.min, limits.max)
    nodes = net.check(y, expected=[levels.astype(zero_point.dtype)])
    assert ops(nodes) == ["Div", "QuantizeLinear"][is_fused:]
