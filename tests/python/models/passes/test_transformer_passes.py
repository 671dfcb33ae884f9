"""Formulas that exporters write out are found again, and those that only resemble them are not."""

import numpy as np
import pytest
from building import Net, f32, ints, ops

LOWEST = np.finfo(f32).min


def tokens(net, *shape, dtype=f32):
    return net.input(net.values(*shape, dtype=dtype), ["batch", "length", *shape[2:]])


def ran(net, *outputs, tolerance=3e-6):
    with np.errstate(all="ignore"):
        return [node.op for node in net.check(*outputs, tolerance=tolerance)]


DIVISIONS = {
    "div": lambda net, x, v: net.Div(x, net.Sqrt(v)),
    "reciprocal": lambda net, x, v: net.Mul(net.Reciprocal(net.Sqrt(v)), x),
    "one over": lambda net, x, v: net.Mul(x, net.Div(f32(1), net.Sqrt(v))),
    "power": lambda net, x, v: net.Mul(x, net.Pow(v, f32(-0.5))),
}


@pytest.mark.parametrize("division", DIVISIONS)
@pytest.mark.parametrize("centers", [True, False])
@pytest.mark.parametrize("axes", [[-1], [2, 3]])
def test_normalizations(division, centers, axes):
    net = Net()
    x = tokens(net, 2, 3, 4, 20)
    if centers:
        x = net.Sub(x, net.ReduceMean(x, ints(*axes)))
    squares = net.Pow(x, f32(2)) if division == "div" else net.Mul(x, x)
    y = DIVISIONS[division](net, x, net.Add(net.ReduceMean(squares, ints(*axes)), f32(0.1)))
    y = net.Add(net.Mul(net.values(20), y), net.values(20))
    assert ran(net, y) == [("Layer" if centers else "RMS") + "Normalization+Mul+Add"]


@pytest.mark.parametrize(
    ("mean_axis", "variance_axis", "exponent", "found"),
    [(1, 1, 2, []), (2, 2, 4, []), (1, 2, 2, ["RMSNormalization"])],
)
def test_near_normalizations(mean_axis, variance_axis, exponent, found):
    net = Net()
    x = tokens(net, 2, 5, 5)
    x = net.Sub(x, net.ReduceMean(x, ints(mean_axis)))
    variance = net.ReduceMean(net.Pow(x, f32(exponent)), ints(variance_axis))
    y = net.Div(x, net.Sqrt(net.Add(variance, f32(0.1))))
    assert [op for op in ran(net, y) if "Normalization" in op] == found


def gate(net, x, form, real, slope=1.0):
    if form == "erf":
        return net.Erf(net.Div(x, real(2**0.5 / slope)))
    if form == "erf by product":
        return net.Erf(net.Mul(x, real(0.5**0.5 * slope)))
    factor = real((2 / np.pi) ** 0.5 * slope)
    if form == "factored":
        return net.Tanh(
            net.Mul(net.Mul(x, factor), net.Add(real(1), net.Mul(net.Mul(x, real(0.044715)), x)))
        )
    cube = net.Pow(x, real(3)) if form == "power" else net.Mul(x, net.Mul(x, x))
    return net.Tanh(net.Mul(factor, net.Add(x, net.Mul(real(0.044715), cube))))


@pytest.mark.parametrize("form", ["erf", "erf by product", "power", "cube", "factored"])
@pytest.mark.parametrize("last", range(3))
@pytest.mark.parametrize(("real", "tolerance"), [(f32, 1e-6), (np.float16, 2e-3)])
def test_gelu(form, last, real, tolerance):
    net = Net()
    x = net.Mul(tokens(net, 2, 3, 20, dtype=real), real(2))
    factors = [x, real(0.5), net.Add(gate(net, x, form, real), real(1))]
    outer = factors.pop(last)
    nodes = ran(net, net.Mul(net.Mul(*factors), outer), tolerance=tolerance)
    assert nodes == (["Mul+Gelu"] if real is f32 else ["Cast", "Mul+Gelu", "Cast"])


@pytest.mark.parametrize("form", ["erf", "cube"])
@pytest.mark.parametrize(("slope", "half"), [(1.001, 0.5), (1, 0.501)])
def test_near_gelu(form, slope, half):
    net = Net()
    x = tokens(net, 2, 3, 20)
    y = net.Mul(net.Mul(x, net.Add(gate(net, x, form, f32, slope), f32(1))), f32(half))
    assert "Gelu" not in "+".join(ran(net, y))


@pytest.mark.parametrize(("peak_axis", "is_softmax"), [(1, True), (2, False)])
def test_softmax(peak_axis, is_softmax):
    net = Net()
    x = tokens(net, 2, 5, 5)
    powers = net.Exp(net.Sub(x, net.ReduceMax(x, ints(peak_axis))))
    y = net.Div(powers, net.ReduceSum(powers, ints(1)))
    assert (ran(net, y) == ["Softmax"]) == is_softmax


@pytest.mark.parametrize(("sum_axis", "is_fused"), [(1, True), (2, False)])
def test_log_softmax(sum_axis, is_fused):
    net = Net()
    x = tokens(net, 2, 5, 5)
    shifted = net.Sub(x, net.ReduceMax(x, ints(1)))
    y = net.Sub(shifted, net.Log(net.ReduceSum(net.Exp(shifted), ints(sum_axis))))
    assert (ran(net, y) == ["LogSoftmax"]) == is_fused


def heads(net, length, order=(0, 2, 1, 3), dtype=f32):
    x = net.Reshape(tokens(net, 2, length, 24, dtype=dtype), ints(0, 0, 3, 8))
    return net.Transpose(x, perm=order)


def product(net, dtype=f32):
    return net.MatMul(heads(net, 5, dtype=dtype), heads(net, 7, (0, 2, 3, 1), dtype))


def attended(net, weights, dtype=f32):
    y = net.Transpose(net.MatMul(weights, heads(net, 7, dtype=dtype)), perm=[0, 2, 1, 3])
    return net.Reshape(y, ints(0, 0, 24))


def flags(net, *shape):
    return net.input(net.random.random(shape) < 0.7)


SCORES = {
    "plain": lambda net, s: s,
    "bert": lambda net, s: net.Add(net.Div(s, f32(3)), net.input(net.values(2, 1, 1, 7))),
    "mask first": lambda net, s: net.Add(net.values(5, 7), net.Mul(f32(0.3), s)),
    "filled": lambda net, s: net.Where(flags(net, 2, 1, 5, 1), LOWEST, s),
    "gpt2": lambda net, s: net.Add(
        net.Where(flags(net, 5, 7), net.Div(s, f32(3)), LOWEST), net.input(net.values(7))
    ),
    "scale from an input": lambda net, s: net.Mul(s, net.input(f32([0.4]))),
}


@pytest.mark.parametrize("form", SCORES)
def test_attention_copies_nothing(form):
    net = Net()
    assert ran(net, attended(net, net.Softmax(SCORES[form](net, product(net))))) == ["Attention"]


def test_attention_in_f16():
    net = Net()
    half = np.float16
    scores = net.Add(net.Div(product(net, half), half(3)), net.values(7, dtype=half))
    assert "Attention" in ran(net, attended(net, net.Softmax(scores), half), tolerance=3e-3)


@pytest.mark.parametrize("is_guarded", [True, False])
def test_rows_without_a_softmax(is_guarded):
    net = Net()
    queries, keys = heads(net, 5), heads(net, 7, (0, 2, 3, 1))
    depth = net.Cast(net.Slice(net.Shape(queries), ints(-1), ints(4)), to=1)
    root = net.Sqrt(net.Div(f32([1]), net.Sqrt(depth)))
    mask = np.zeros((5, 7), f32)
    mask[0], mask[1, :6], mask[2, 3], mask[3, 3] = -np.inf, -np.inf, np.inf, np.nan
    scores = net.MatMul(net.Mul(queries, root), net.Mul(keys, root))
    weights = net.Softmax(net.Add(scores, net.input(mask)))
    if is_guarded:
        weights = net.Where(net.IsNaN(weights), f32(0), weights)
    y = attended(net, weights)
    assert ran(net, y) == ["Attention"]
    assert np.isnan(net.run(y)[0, :, 0]).tolist() == [
        not is_guarded and i in (0, 2, 3) for i in range(5)
    ]


def test_keys_that_are_transposed_between_reshapes():
    """As PyTorch's dynamo exporter writes them."""
    net = Net()
    queries, keys = heads(net, 5), heads(net, 7)
    batch, length, depth = (net.Shape(keys, start=a, end=b) for a, b in [(0, 2), (2, 3), (3, 4)])
    keys = net.Reshape(keys, net.Concat(ints(-1), length, depth, axis=0))
    keys = net.Reshape(
        net.Transpose(keys, perm=[0, 2, 1]), net.Concat(batch, depth, length, axis=0)
    )
    weights = net.Softmax(net.MatMul(net.Mul(queries, f32(0.6)), net.Mul(keys, f32(0.6))))
    assert ops(net.check(attended(net, weights), tolerance=3e-6)) == ["Attention"]


def test_a_mask_may_take_its_shape_from_the_scores():
    net = Net()
    scores = product(net)
    mask = net.Expand(flags(net, 2, 1, 1, 7), net.Shape(scores))
    y = attended(net, net.Softmax(net.Where(mask, LOWEST, scores)))
    assert ran(net, y) == ["Expand", "Attention"]


@pytest.mark.parametrize(
    "shapes",
    [
        [(5, 4), (4, 7), (7, 3), ()],
        [(2, 1, 5, 4), (3, 4, 7), (7, 3), (6, 1, 1, 1, 7)],
        [(1, 4), (4, 1), (7, 3), (5, 7)],
        [(5, 0), (0, 7), (7, 3), (7,)],
        [(0, 5, 4), (4, 7), (7, 3), (7,)],
    ],
)
def test_attention_broadcasts(shapes):
    net = Net()
    queries, keys, values, mask = (net.input(net.values(*shape)) for shape in shapes)
    y = net.MatMul(net.Softmax(net.Add(net.MatMul(queries, keys), mask)), values)
    assert set(ran(net, y)) <= {"Attention"}


@pytest.mark.parametrize("fault", ["weights are read", "other axis", "scaled after the mask"])
def test_near_attention(fault):
    net = Net()
    scores = net.Add(product(net), net.values(7))
    if fault == "scaled after the mask":
        scores = net.Mul(scores, f32(0.5))
    weights = net.Softmax(scores, axis=2 if fault == "other axis" else 3)
    further = [weights] if fault == "weights are read" else []
    assert "Attention" not in ran(net, attended(net, weights), *further)


def test_an_encoder_layer_is_its_products_and_three_more_nodes():
    net = Net()
    x = tokens(net, 2, 5, 24)

    def linear(value):
        return net.Add(net.MatMul(value, net.values(24, 24) / f32(5)), net.values(24))

    y = net.Attention(linear(x), linear(x), linear(x), q_num_heads=3, kv_num_heads=3)
    x = net.LayerNormalization(net.Add(linear(y), x), net.values(24), net.values(24))
    y = net.Add(linear(net.Gelu(linear(x))), x)
    net.opset = 23
    assert ops(net.check(y, tolerance=3e-6)) == [
        *["MatMul+Add"] * 3,
        "Attention",
        "MatMul+Add+Add",
        "LayerNormalization",
        "MatMul+Add",
        "Gelu",
        "MatMul+Add+Add",
    ]


def test_patches_become_tokens_once():
    net = Net()
    x = net.Reshape(net.conv(net.image(1, 3, 2, 3), 3, 8), ints(0, 8, 6))
    x = net.Add(net.Transpose(x, perm=[0, 2, 1]), net.values(1, 6, 8))
    y = net.Add(net.MatMul(x, net.values(8, 8)), x)
    assert ran(net, y)[-2:] == ["Add", "MatMul+Add"]
