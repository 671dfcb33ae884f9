"""Elementwise operators on every type, against NumPy and Python's integers."""

import math

import numpy as np
import pytest
from building import Net, f32, ops, s8, s32, s64, u8

import lowbit

FLOATS = [np.float16, f32, np.float64]
INTEGERS = [u8, s8, np.uint16, np.int16, np.uint32, s32, np.uint64, s64]
ODD = [0.0, -0.0, np.inf, -np.inf, np.nan, 1.0, -1.0, 0.5, 2.5, -2.5]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


erf = np.vectorize(math.erf)
FUNCTIONS = {
    **{name: getattr(np, name.lower()) for name in ["Abs", "Sign", "Round", "Floor", "Ceil"]},
    **{name: getattr(np, name.lower()) for name in ["Reciprocal", "Sqrt", "Exp", "Expm1", "Log"]},
    **{name: getattr(np, name.lower()) for name in ["Log1p", "Sin", "Cos", "Tan", "Sinh", "Cosh"]},
    **{f"A{name}": getattr(np, f"arc{name}") for name in ["sin", "cos", "tan"]},
    **{f"A{name}": getattr(np, f"arc{name}") for name in ["sinh", "cosh", "tanh"]},
    "Tanh": np.tanh,
    "Neg": np.negative,
    "Erf": erf,
    "Sigmoid": sigmoid,
    "Swish": lambda x: x * sigmoid(x),
    "Gelu": lambda x: x * (1 + erf(x / 2**0.5)) / 2,
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Softsign": lambda x: x / (1 + abs(x)),
    "Mish": lambda x: x * np.tanh(np.logaddexp(x, 0)),
    "Elu": lambda x: np.where(x < 0, np.expm1(x), x),
    "Celu": lambda x: np.where(x < 0, np.expm1(x), x),
}


@pytest.mark.parametrize("dtype", FLOATS)
def test_functions_are_within_a_few_roundings(dtype):
    net = Net(opset=29)
    x = np.concatenate([np.array(ODD, dtype), net.values(300, dtype=dtype) * 3])
    name = net.input(x)
    results = net.session(*[getattr(net, op)(name) for op in FUNCTIONS]).run(None, net.feeds)
    epsilon = float(np.finfo(dtype).eps)
    for (op, function), result in zip(FUNCTIONS.items(), results, strict=True):
        assert result.dtype == dtype
        least = 8 * epsilon if op == "Gelu" else float(np.finfo(dtype).smallest_subnormal)
        exact = function(x.astype(np.float64)).astype(dtype)
        np.testing.assert_allclose(result, exact, rtol=5 * epsilon, atol=least, err_msg=op)


def check_pairs(net, a, b, functions):
    x, y = net.input(a), net.input(b)
    outputs = [getattr(net, op)(x, y, **attributes) for op, attributes, _ in functions]
    net.check(*outputs, expected=[function(a, b) for *_, function in functions])


ORDER = [
    ("Equal", {}, np.equal),
    ("Less", {}, np.less),
    ("LessOrEqual", {}, np.less_equal),
    ("Greater", {}, np.greater),
    ("GreaterOrEqual", {}, np.greater_equal),
    ("Min", {}, np.minimum),
    ("Max", {}, np.maximum),
    ("Mod", {}, np.mod),
    ("Mod", {"fmod": 1}, np.fmod),
    ("PRelu", {}, lambda a, b: np.where(a < 0, a * b, a)),
]
BITS = [
    ("BitwiseAnd", {}, np.bitwise_and),
    ("BitwiseOr", {}, np.bitwise_or),
    ("BitwiseXor", {}, np.bitwise_xor),
    ("BitShift", {"direction": "LEFT"}, np.left_shift),
    ("BitShift", {"direction": "RIGHT"}, np.right_shift),
]


def edges(dtype):
    limits = np.iinfo(dtype)
    near = [limits.min, limits.min + 1, limits.max - 1, limits.max, -1, -3, 1, 2, 7, 8, 63, 64]
    return np.array([value for value in near if value >= limits.min and value != 0], dtype)


@pytest.mark.parametrize("dtype", FLOATS)
def test_pairs_of_floats(dtype):
    values = np.array(ODD, dtype)
    check_pairs(Net(opset=28), values[:, None], values, ORDER)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_pairs_of_integers_are_exact_over_the_whole_range(dtype):
    net = Net(opset=28)
    a = np.concatenate([edges(dtype), net.values(300, dtype=dtype)])
    check_pairs(net, a, edges(dtype)[:, None], ORDER + BITS)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_functions_of_integers(dtype):
    net = Net()
    a = np.append(edges(dtype), dtype(0))
    x = net.input(a)
    outputs = [net.Abs(x), net.Neg(x), net.Sign(x), net.BitwiseNot(x)]
    net.check(*outputs, expected=[abs(a), -a, np.sign(a), ~a])


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("exponent", [2, 3, 0.5, -1, 1.75, 0])
def test_powers_are_rounded_once(dtype, exponent):
    net = Net()
    x = np.concatenate([np.array(ODD, dtype), net.values(600, dtype=dtype)])
    many = np.full(x.shape, exponent, np.float64)
    name = net.input(x)
    exact = np.power(x.astype(np.float64), many).astype(dtype)
    outputs = net.Pow(name, f32(exponent)), net.Pow(name, many)
    net.check(*outputs, expected=[exact] * 2, tolerance=1e-15 if dtype == np.float64 else 0)


def test_integer_powers_keep_all_64_bits():
    net = Net()
    bases, exponents = np.array([3, -3, 2, -1, 1, 5, 0]), np.array([39, 39, 64, -3, -2, -1, 0])
    expected = np.array([3**39, -(3**39), 0, -1, 1, 0, 1])
    net.check(net.Pow(net.input(bases), exponents), expected=[expected])


@pytest.mark.parametrize("dtype", [bool, s8, np.float16, f32, s64])
def test_where_broadcasts_all_inputs(dtype):
    net = Net()
    condition = net.values(2, 1, 5, 1) > 0
    a, b = (net.values(3, 1, 37) * 9).astype(dtype), (net.values(5, 37) * 9).astype(dtype)
    output = net.Where(net.input(condition), net.input(a), net.input(b))
    net.check(output, expected=[np.where(condition, a, b)])


def test_a_sum_of_halves_is_rounded_once():
    net = Net()
    parts = [net.input(np.array([value], np.float16)) for value in (60000, 60000, -60000, 0)]
    expected = [np.array([60000], np.float16), np.array([15000], np.float16)]
    net.check(net.Sum(*parts), net.Mean(*parts), expected=expected)


def test_empty_tensors():
    net = Net()
    x = net.input(np.zeros((0, 3), f32))
    net.check(net.Tanh(x), net.Pow(x, f32(2)), net.Where(net.Less(x, f32(0)), x, f32(1)))


@pytest.mark.parametrize("gate", ["Sigmoid", "HardSigmoid"])
def test_a_gated_value_is_one_node_with_the_same_bits(gate):
    net = Net()
    x = net.input(net.values(1000) * 4)
    factor = getattr(net, gate)(x)
    product = net.Mul(factor, x)
    separate = net.session(product, factor).run(None, net.feeds)[0]
    assert ops(net.check(product, expected=[separate])) == [f"{gate}+Mul"]


def test_a_gate_of_another_value_is_no_swish():
    net = Net()
    x, y = net.input(net.values(50)), net.input(net.values(50))
    (node,) = net.check(net.Mul(net.Sigmoid(x), y), tolerance=1e-6)
    assert node.kernel.startswith("expression/")


def test_squeeze_and_excite_stays_channels_last():
    net = Net()
    x = net.conv(net.image(2, 3, 6, 6), 3, 8)
    x = net.PRelu(net.Mul(x, net.Sigmoid(x)), net.values(8, 1, 1))
    weights = net.Sigmoid(net.conv(net.GlobalAveragePool(x), 8, 8, kernel=1))
    nodes = net.check(net.conv(net.Mul(x, weights), 8, 4), tolerance=1e-5)
    assert len(nodes) - len(ops(nodes)) <= 2


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda net, x, i: net.Sqrt(i), "the type of the input is s64"),
        (lambda net, x, i: net.Less(x, i), "the second input is s64"),
        (lambda net, x, i: net.And(i, i), "the first input is s64"),
        (lambda net, x, i: net.BitwiseOr(x, x), "the first input is f32"),
        (lambda net, x, i: net.Where(i, x, x), "the condition is s64"),
        (lambda net, x, i: net.Max(x, np.zeros(2, f32)), "broadcast"),
        (lambda net, x, i: net.Mod(i, i), "division by zero, at element 0"),
        (lambda net, x, i: net.BitShift(i, i, direction="UP"), "neither LEFT nor RIGHT"),
        (lambda net, x, i: net.Gelu(x, approximate="fast"), '"fast" is unknown'),
        (lambda net, x, i: net.BitCast(x, to=7), "differ in size"),
    ],
)
def test_bad_input_is_refused(build, message):
    net = Net(opset=26)
    output = build(net, net.input(net.values(3)), net.input(np.arange(3)))
    with pytest.raises(lowbit.Error, match=message):
        net.run(output)
