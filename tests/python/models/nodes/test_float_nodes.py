"""Float and data movement operators, in the forms that ONNX's own cases leave out."""

import itertools

import numpy as np
import pytest
from building import Net, assert_same, f32, ints, ops, s32, s64
from onnx import TensorProto

import lowbit

CLOSE = 2e-6


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("auto_pad", ["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"])
@pytest.mark.parametrize("declared", ["static", None])
def test_convolution_pads_by_the_dilated_kernel(rank, auto_pad, declared):
    net = Net()
    image, weights = net.values(2, 4, *[7, 6, 8][:rank]), net.values(6, 2, *[2, 3, 2][:rank])
    window = {"strides": [1, 2, 2][:rank], "dilations": [3, 1, 2][:rank], "group": 2}
    odd = {"SAME_UPPER": ([1, 0, 0], [2, 1, 1]), "SAME_LOWER": ([2, 1, 1], [1, 0, 0])}
    before, after = odd.get(auto_pad, ([0] * 3, [0] * 3))
    explicit = Net()
    y = explicit.Conv(explicit.input(image), weights, pads=before[:rank] + after[:rank], **window)
    x = net.input(image, declared)
    net.check(
        net.Conv(x, weights, auto_pad=auto_pad, **window),
        expected=explicit.reference(y),
        tolerance=CLOSE,
    )


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_convolution_of_f64(rank):
    net = Net()
    x = net.image(2, 4, *[7, 6, 8][:rank], dtype=float)
    weights, bias = net.values(6, 2, *[2, 3, 2][:rank], dtype=float), net.values(6, dtype=float)
    window = {"strides": [1, 2, 2][:rank], "dilations": [3, 1, 2][:rank], "group": 2}
    net.check(
        net.Conv(x, weights, bias, pads=[2, 0, 1, 3, 1, 0][: 2 * rank], **window), tolerance=1e-14
    )
    with pytest.raises(lowbit.Error, match="in 1 groups do not fit"):
        net.run(net.Conv(x, weights))
    with pytest.raises(lowbit.Error, match="there are 6 output channels"):
        net.run(net.Conv(x, weights, bias[1:], **window))


def test_f16_models_compute_in_f16_storage():
    net = Net()
    x, weights = net.values(1, 3, 6, 6, dtype=np.float16), net.values(4, 3, 3, 3, dtype=np.float16)
    exact = Net()
    (expected,) = exact.reference(
        exact.Relu(exact.Conv(exact.input(x.astype(f32)), weights.astype(f32)))
    )
    y = net.Relu(net.Conv(net.input(x), weights))
    nodes = net.check(y, expected=[expected.astype(np.float16)], tolerance=2**-10)
    assert {node.precision for node in nodes} == {"f16"}


@pytest.mark.parametrize(
    ("a", "b"),
    [((3, 5), (5, 4)), ((5,), (5, 4)), ((2, 3, 5), (5,)), ((2, 1, 3, 5), (4, 5, 2)), ((5,), (5,))],
)
@pytest.mark.parametrize("dtype", [f32, np.float64, s32, s64])
@pytest.mark.parametrize("constant", [False, True])
def test_matmul_follows_numpy(a, b, dtype, constant):
    net = Net()
    left, right = net.values(*a, dtype=dtype), net.values(*b, dtype=dtype)
    y = net.MatMul(net.input(left), right if constant else net.input(right))
    net.check(y, expected=[left @ right], tolerance=CLOSE)


@pytest.mark.parametrize("c", [(), (1,), (4,), (1, 4), (3, 1), (3, 4)])
@pytest.mark.parametrize(("trans_a", "trans_b"), [(0, 0), (0, 1), (1, 1)])
def test_gemm_with_constant_weights(c, trans_a, trans_b):
    net = Net()
    x = net.input(net.values(5, 3) if trans_a else net.values(3, 5))
    weights = net.values(4, 5) if trans_b else net.values(5, 4)
    y = net.Gemm(x, weights, net.values(*c), transA=trans_a, transB=trans_b, alpha=0.3, beta=-2.0)
    nodes = net.check(y, tolerance=CLOSE)
    assert ops(nodes) == (["Gemm", "Add"] if c == (3, 1) else ["Gemm"])


@pytest.mark.parametrize("constant", [False, True])
def test_an_empty_sum_gives_zeros_or_the_bias(constant):
    net = Net()
    x, weights, bias = net.input(net.values(16, 0)), net.values(0, 16), net.values(16)
    weights = weights if constant else net.input(weights)
    net.check(
        net.MatMul(x, weights),
        net.Gemm(x, weights, bias),
        expected=[np.zeros((16, 16), f32), np.tile(bias, (16, 1))],
    )


def test_average_pool_does_not_count_what_ceil_mode_adds():
    net = Net()
    x = net.input(np.arange(1, 6, dtype=f32).reshape(1, 1, 5))
    y = net.AveragePool(x, kernel_shape=[2], strides=[2], ceil_mode=1, count_include_pad=1)
    assert_same(net.run(y), f32([[[1.5, 3.5, 5]]]))


def test_reductions_of_odd_inputs():
    net = Net()
    net.check(
        net.ReduceSum(net.input(np.ones(4096, np.float16))),
        net.ReduceSum(net.input(f32([]))),
        net.ReduceMax(net.input(f32([1, np.nan, 3]))),
        expected=[np.float16([4096]), f32([0]), f32([np.nan])],
    )


@pytest.mark.parametrize("op", ["ReduceSum", "ReduceMean", "ReduceMin", "ReduceMax"])
def test_reductions_take_axes_as_an_attribute_in_old_opsets(op):
    net = Net(opset=11)
    y = getattr(net, op)(net.image(2, 3, 4), axes=[-1, 0], keepdims=0)
    net.check(y, tolerance=CLOSE)


@pytest.mark.parametrize(("opset", "axes"), [(11, (1, 2, 3)), (13, 1)])
def test_softmax_flattens_before_opset_13(opset, axes):
    net = Net(opset)
    x = net.conv(net.image(2, 3, 4, 5), 3, 6)
    powers = np.exp(net.reference(x)[0].astype(np.float64))
    expected = (powers / powers.sum(axes, keepdims=True)).astype(f32)
    net.check(net.Softmax(x, axis=1), expected=[expected], tolerance=1e-5)


def test_old_opsets_give_parameters_as_attributes():
    net = Net(opset=9)
    value = net.values(4, 1, 6)
    x = net.Clip(net.input(value), min=-0.5, max=0.25)
    x = net.Unsqueeze(net.Squeeze(x, axes=[1]), axes=[0, 3])
    y, mask = net.Dropout(net.Slice(x, starts=[1], ends=[-1], axes=[2]), ratio=0.3, outputs=2)
    expected = value.clip(-0.5, 0.25)[None, :, 0, 1:-1, None]
    net.check(y, mask, expected=[expected, np.ones_like(expected)])


def test_slice_bounds_and_steps():
    value = np.arange(30, dtype=np.int16).reshape(2, 5, 3)
    net = Net()
    x = net.input(value)
    bounds = [-(2**63), -2, 0, 3, 2**63 - 1]
    cases = list(itertools.product(bounds[1:], bounds, [1, 2, -1, -3, 2**63 - 1, -(2**63)]))
    outputs = [net.Slice(x, ints(a), ints(b), ints(1), ints(step)) for a, b, step in cases]
    net.check(*outputs, expected=[value[:, a:b:step] for a, b, step in cases])


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_large_concat_and_gather_split_between_threads(axis):
    net = Net()
    whole = net.values(50, 50, 50)
    parts = np.split(whole, [7, 7, 30], axis)
    indices = net.random.integers(-50, 50, (3, 20), s32)
    joined = net.Concat(*map(net.input, parts), axis=axis)
    picked = net.Gather(joined, net.input(indices), axis=axis)
    net.check(joined, picked, expected=[whole, np.take(whole, indices, axis)])


def test_cast_between_all_types():
    types = [bool, np.uint8, np.int8, np.uint16, np.int16, np.uint32, s32, np.uint64, s64]
    types += [np.float16, f32, np.float64]
    codes = [9, 2, 3, 4, 5, 12, 6, 13, 7, 10, 1, 11]
    for source in types:
        net = Net()
        if source is bool or np.dtype(source).kind == "f":
            value = (net.random.uniform(0, 127, 700) * net.random.integers(0, 2, 700)).astype(
                source
            )
        else:
            value = net.values(700, dtype=source)
        x = net.input(value)
        with np.errstate(over="ignore"):
            expected = [value.astype(target) for target in types]
        net.check(*[net.Cast(x, to=code) for code in codes], expected=expected)


@pytest.mark.parametrize(("to", "low"), [(TensorProto.INT4, -8), (TensorProto.UINT4, 0)])
def test_cast_to_4_bits_and_back(to, low):
    net = Net()
    value = net.random.uniform(low, low + 15.9, 701).astype(f32).clip(max=low + 15)
    y = net.Cast(net.Cast(net.input(value), to=to), to=TensorProto.FLOAT)
    net.check(y, expected=[np.trunc(value)])


def test_cast_saturates_and_rounds_once():
    net = Net()
    net.check(
        net.Cast(net.input(f32([np.nan, np.inf, -3e9, -1.9])), to=TensorProto.INT32),
        net.Cast(net.input(np.float64([1 + 2**-11 + 2**-40])), to=TensorProto.FLOAT16),
        expected=[s32([0, 2**31 - 1, -(2**31), -1]), np.float16([1 + 2**-10])],
    )


def test_every_spelling_of_a_constant():
    net = Net()
    net.check(
        net.Constant(value_int=2**60 + 1),
        net.Constant(value_ints=[1, -2]),
        net.Constant(value_float=0.1),
        net.Constant(value_floats=[0.5, 2.0]),
        expected=[s64(2**60 + 1), ints(1, -2), f32(0.1), f32([0.5, 2])],
    )


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda n, x: n.Reshape(x, ints(5, -1)), r"cannot reshape \[2, 3, 4\] to \[5, -1\]"),
        (lambda n, x: n.Reshape(x, ints(-1, -1)), "cannot reshape"),
        (lambda n, x: n.Squeeze(x, ints(1)), "cannot be squeezed"),
        (lambda n, x: n.Unsqueeze(x, ints(1, 1)), "one axis twice"),
        (lambda n, x: n.Transpose(x, perm=[0, 1]), "does not list all 3 axes"),
        (lambda n, x: n.Flatten(x, axis=4), "axis 4 is out of range"),
        (lambda n, x: n.Add(x, n.values(5)), "do not broadcast"),
        (lambda n, x: n.Add(x, ints(1)), "is s64, but should be f32"),
        (lambda n, x: n.MatMul(x, n.values(5, 2)), "cannot be multiplied|last axis to be 5"),
        (lambda n, x: n.Gemm(x, n.values(4, 2)), "must be a matrix"),
        (lambda n, x: n.Concat(x, n.values(2, 2, 4), axis=0), "differ on another axis"),
        (lambda n, x: n.Gather(x, ints(2)), "index 2 is out of range for an axis of size 2"),
        (lambda n, x: n.Slice(x, ints(0), ints(1), ints(0), ints(0)), "step must not be zero"),
        (lambda n, x: n.Conv(x, n.values(4, 2, 1)), "has 3 channels, but the weights expect 2"),
        (lambda n, x: n.Conv(x, n.values(4, 3, 1), n.values(3)), r"bias has shape \[3\]"),
        (lambda n, x: n.Conv(x, n.values(4, 3, 1), strides=[0]), "strides"),
        (lambda n, x: n.Conv(x, n.values(4, 3, 1), group=0), "group"),
        (lambda n, x: n.Conv(x, n.values(4, 3, 1), kernel_shape=[2]), "kernel_shape is"),
        (lambda n, x: n.Conv(x, n.values(4, 3, 1, 1)), "rank"),
        (lambda n, x: n.Conv(x, n.values(4, 3, 1), auto_pad="SAME"), "auto_pad"),
        (lambda n, x: n.MaxPool(x, kernel_shape=[5]), "window spans 5 cells"),
        (lambda n, x: n.BatchNormalization(x, *[np.ones(2, f32)] * 4), "channels"),
        (lambda n, x: n.ReduceSum(x, ints(0, -3)), "twice|repeated"),
        (lambda n, x: n.Softmax(x, axis=3), "axis 3 is out of range"),
    ],
)
@pytest.mark.parametrize("declared", ["static", None])
def test_an_invalid_node_is_named(build, message, declared):
    net = Net()
    y = build(net, net.input(net.values(2, 3, 4), declared))
    with pytest.raises(
        lowbit.Error, match=rf'^node "n0" \({net.nodes[0].op_type}\): .*({message})'
    ):
        net.run(y)
