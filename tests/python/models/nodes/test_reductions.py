"""Reductions, running totals and rankings on every type, against NumPy."""

import numpy as np
import pytest
from building import Net, f32, ints, ops, s8, s32, s64, u8

import lowbit

f16, f64 = np.float16, np.float64
NUMBERS = [f16, f32, f64, u8, s8, np.uint16, np.int16, np.uint32, s32, np.uint64, s64]
AXES = [(0,), (1, 3), (0, 2), (-1,), (0, 1, 2, 3)]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

FORMULAS = {
    "Sum": np.sum,
    "Mean": np.mean,
    "Min": np.min,
    "Max": np.max,
    "Prod": np.prod,
    "L1": lambda x, **where: abs(x).sum(**where),
    "L2": lambda x, **where: np.sqrt((x * x).sum(**where)),
    "SumSquare": lambda x, **where: (x * x).sum(**where),
    "LogSum": lambda x, **where: np.log(x.sum(**where)),
    "LogSumExp": lambda x, **where: np.log(np.exp(x).sum(**where)),
}


def check_reductions(net, x, names, wide, tolerance=0.0):
    name, outputs, expected = net.input(x), [], []
    for op in names:
        for index, axes in enumerate(AXES):
            outputs.append(getattr(net, f"Reduce{op}")(name, ints(*axes), keepdims=index % 2))
            exact = FORMULAS[op](x.astype(wide), axis=axes, keepdims=bool(index % 2))
            expected.append(np.asarray(exact).astype(x.dtype))
    net.check(*outputs, expected=expected, tolerance=tolerance)


@pytest.mark.parametrize("dtype", [f16, f32, f64])
def test_reductions_of_floats(dtype):
    net = Net()
    x = (1 + net.values(3, 4, 5, 6) / 8).astype(dtype)
    check_reductions(net, x, FORMULAS, f64, 4 * float(np.finfo(dtype).eps))


@pytest.mark.parametrize("dtype", NUMBERS[3:])
def test_reductions_of_integers_wrap_around(dtype):
    net = Net()
    x = net.values(3, 4, 5, 6, dtype=dtype) | dtype(1)
    check_reductions(net, x, ["Sum", "Min", "Max", "Prod", "L1", "SumSquare"], dtype)


def test_integer_means_and_norms_do_not_overflow():
    net = Net()
    x = net.values(3, 4, 5, 6, dtype=s32) // 32
    check_reductions(net, x, ["Mean", "L2"], f64)


def test_many_results_are_split_between_threads():
    net = Net()
    x = net.values(20, 30, 7, 9, dtype=s64)
    check_reductions(net, x, ["Sum"], s64)


@pytest.mark.parametrize(
    ("op", "dtype", "identity"),
    [
        ("Sum", s32, 0),
        ("Mean", s32, 0),
        ("Prod", f32, 1),
        ("Max", np.int16, -32768),
        ("Min", np.uint32, 2**32 - 1),
        ("Max", f64, -np.inf),
        ("Min", bool, True),
        ("L2", f32, 0),
        ("LogSumExp", f32, -np.inf),
    ],
)
def test_reducing_nothing(op, dtype, identity):
    net = Net()
    output = getattr(net, f"Reduce{op}")(net.input(np.zeros((2, 0), dtype)), ints(1))
    net.check(output, expected=[np.full((2, 1), identity, dtype)])


@pytest.mark.parametrize("dtype", [f16, f32, f64])
def test_nan_infinities_and_large_values(dtype):
    net = Net()
    rows = np.array([[1, np.nan], [-np.inf, -np.inf], [np.inf, 0], [6e4, 0], [-np.inf, 2]], dtype)
    x = net.input(rows)
    top = rows.max(axis=1, keepdims=True)
    net.check(net.ReduceMax(x, ints(1)), net.ReduceLogSumExp(x, ints(1)), expected=[top, top])
    np.testing.assert_array_equal(net.run(net.LogSoftmax(x))[3:], [[0, -6e4], [-np.inf, 0]])
    np.testing.assert_array_equal(net.run(net.LogCumSumExp(x, axis=1))[:, 1:], top)


def test_a_log_probability_near_zero_keeps_its_digits():
    net = Net()
    result = net.run(net.LogSoftmax(net.input(np.array([[0, -30, -30], [2, 2, -200]], f32))))
    np.testing.assert_allclose(result[:, 0], [-2 * np.exp(-30), -np.log(2)], rtol=1e-6)


def test_halves_are_summed_in_a_wider_type():
    net = Net()
    x = net.input(np.ones(4096, f16))
    outputs = net.ReduceSum(x), net.ReduceL1(x), net.CumSum(x, s64(0))
    total = np.array([4096], f16)
    net.check(*outputs, expected=[total, total, np.arange(1, 4097).astype(f16)])


@pytest.mark.parametrize("dtype", [f32, f64, s32, np.uint64])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_running_totals(dtype, axis):
    net = Net(opset=26)
    x = net.input(net.random.integers(1, 3, (4, 5, 6)).astype(dtype))
    settings = [{"exclusive": e, "reverse": r} for e in (0, 1) for r in (0, 1)]
    net.check(*[op(x, s64(axis), **s) for op in (net.CumSum, net.CumProd) for s in settings])


@pytest.mark.parametrize("dtype", [f32, f64])
@pytest.mark.parametrize("opset", [11, 13])
def test_softmax_relatives_flatten_before_opset_13(dtype, opset):
    net = Net(opset=opset)
    values = net.values(2, 3, 4, dtype=dtype)
    x = net.input(values, None)
    axes = (1, 2) if opset < 13 else 1
    logs = values - np.log(np.exp(values).sum(axes, keepdims=True))
    mask = (values == values.max(axes, keepdims=True)).astype(dtype)
    outputs = [op(x, axis=1) for op in (net.Softmax, net.LogSoftmax, net.Hardmax)]
    net.check(*outputs, expected=[np.exp(logs), logs, mask], tolerance=8 * np.finfo(dtype).eps)


def with_ties(net, dtype, *shape):
    choices = net.values(40, dtype=dtype)
    if np.dtype(dtype).kind == "f":
        choices[:4] = [0.0, -0.0, np.inf, -np.inf]
    else:
        choices[:2] = [np.iinfo(dtype).min, np.iinfo(dtype).max]
    return net.random.choice(choices, shape)


@pytest.mark.parametrize("dtype", NUMBERS)
@pytest.mark.parametrize("axis", [0, 1])
def test_rankings_keep_equal_values_in_order(dtype, axis):
    net = Net()
    values = with_ties(net, dtype, 20, 600)
    x, length = net.input(values), values.shape[axis]
    outputs, expected = [], []
    for op, function in [(net.ArgMax, np.argmax), (net.ArgMin, np.argmin)]:
        outputs += [op(x, axis=axis, keepdims=0, select_last_index=last) for last in (0, 1)]
        expected += [function(values, axis), length - 1 - function(np.flip(values, axis), axis)]
    ranks = np.searchsorted(np.unique(values), values)
    for k, largest in [(1, 1), (7, 0), (7, 1), (length, 0), (0, 1)]:
        order = np.argsort(-ranks if largest else ranks, axis, kind="stable").take(range(k), axis)
        outputs += net.TopK(x, ints(k), axis=axis, largest=largest, outputs=2)
        expected += [np.take_along_axis(values, order, axis), order]
    net.check(*outputs, expected=expected)


def test_rankings_of_nan():
    net = Net()
    x = net.input(np.array([1, -np.nan, np.inf, -np.inf, np.nan], f32))
    orders = [net.TopK(x, ints(4), largest=largest, outputs=2)[1] for largest in (1, 0)]
    expected = [ints(1), ints(1), ints(1, 4, 2, 0), ints(3, 0, 2, 1)]
    net.check(net.ArgMax(x), net.ArgMin(x), *orders, expected=expected)


def test_the_class_of_each_pixel_is_found_channels_last():
    net = Net()
    scores = net.conv(net.image(2, 3, 5, 6), 3, 7)
    nodes = net.check(net.ArgMax(net.LogSoftmax(scores, axis=1), axis=1, keepdims=0))
    assert len(nodes) - len(ops(nodes)) <= 1


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda net, x: net.TopK(x, ints(4), outputs=2)[0], "k is 4, but axis -1"),
        (lambda net, x: net.TopK(x, ints(-1), outputs=2)[0], "must be one count"),
        (lambda net, x: net.ArgMax(x, axis=2), "axis 2"),
        (lambda net, x: net.ArgMax(net.input(np.zeros((0, 2), f32))), "no extreme"),
        (lambda net, x: net.CumSum(x, ints(0, 1)), "must be one number"),
        (lambda net, x: net.CumSum(x, s64(-3)), "axis -3"),
        (lambda net, x: net.ReduceProd(x, ints(1, -1)), "twice"),
        (lambda net, x: net.ReduceSum(net.Less(x, x)), "the input is bool"),
    ],
)
def test_bad_input_is_refused(build, message):
    net = Net()
    output = build(net, net.input(net.values(2, 3)))
    with pytest.raises(lowbit.Error, match=message):
        net.run(output)
