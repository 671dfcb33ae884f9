"""A session holds equal weights once, and 16-bit weights in 16 bits.

A memory limit shows it: each model must load and run within one that further copies would pass.
"""

import ml_dtypes
import numpy as np
import pytest
from building import Net, assert_same, f32, ints, s8, u8
from onnx import TensorProto, helper

import lowbit

WIDTH = 512
MATRIX_BYTES = WIDTH * WIDTH * 4


def limited_session(limit, model):
    options = lowbit.SessionOptions(intra_op_num_threads=1, memory_limit=int(limit))
    return lowbit.InferenceSession(model, options)


def run_within(limit, net, *outputs):
    model = net.model(*outputs).SerializeToString()
    return limited_session(limit, model).run(None, net.feeds)


def body(net, build, inputs=()):
    """The nodes that `build` adds, as a graph of their own."""
    first = len(net.nodes)
    outputs = build()
    nodes = net.nodes[first:]
    # Stand-ins keep the names of later nodes apart from these.
    unused = [f"unused_{node.output[0]}" for node in nodes]
    net.nodes[first:] = [helper.make_node("Identity", ["x0"], [name]) for name in unused]
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    return helper.make_graph(nodes, "body", list(inputs), results)


def matmul(net):
    x, weights = net.image(2, WIDTH), net.values(WIDTH, WIDTH)
    return weights, lambda w: net.MatMul(x, w)


def transposed_matmul(net):
    weights, read = matmul(net)
    return weights, lambda w: read(net.Transpose(w))


def convolution(net):
    x = net.image(1, WIDTH // 2, 7)
    return net.values(WIDTH // 2, WIDTH // 2, 4), lambda w: net.Conv(x, w)


def transposed_convolution(net):
    x = net.image(1, WIDTH // 2, 3)
    return net.values(WIDTH // 2, WIDTH // 2, 4), lambda w: net.ConvTranspose(x, w, strides=[2])


def recurrent(net):
    x = net.image(3, 1, WIDTH)
    return net.values(1, WIDTH, WIDTH) / f32(30), lambda w: net.RNN(x, w, w, hidden_size=WIDTH)


def dynamic_matmul(net):
    levels, scale, zero_point = net.DynamicQuantizeLinear(net.image(2, 4 * WIDTH), outputs=3)

    def read(w):
        sums = net.Cast(net.MatMulInteger(levels, w, zero_point), to=TensorProto.FLOAT)
        return net.Mul(sums, scale)

    return net.values(4 * WIDTH, WIDTH, dtype=s8), read


def transposed_dynamic_matmul(net):
    weights, read = dynamic_matmul(net)
    return weights.T, lambda w: read(net.Transpose(w))


def block_matmul(net):
    x, scales = net.image(2, 4 * WIDTH), net.values(WIDTH)
    return net.values(4 * WIDTH, WIDTH, dtype=s8), lambda w: net.MatMul(
        x, net.DequantizeLinear(w, scales)
    )


def table(net):
    rows = net.input(ints(3, 1))
    return net.values(WIDTH, WIDTH), lambda w: net.Gather(w, rows)


def quantized_table(net):
    rows, scales = net.input(ints(3, 1)), net.values(WIDTH)
    weights = net.values(WIDTH, 4 * WIDTH, dtype=s8)
    return weights, lambda w: net.Gather(net.DequantizeLinear(w, scales, axis=0), rows)


READERS = [matmul, transposed_matmul, convolution, transposed_convolution, recurrent]
READERS += [dynamic_matmul, transposed_dynamic_matmul, block_matmul, table, quantized_table]


@pytest.mark.parametrize("reader", READERS)
def test_many_nodes_read_one_copy_under_any_names(reader):
    net = Net()
    weights, read = reader(net)
    names = [net.constant(weights) for _ in range(6)]
    outputs = [read(name) for name in names + names]
    (expected,) = net.reference(outputs[0])
    for actual in run_within(5.5 * MATRIX_BYTES, net, *outputs):
        assert_same(actual, expected, 1e-5)


def test_readers_keep_their_own_bias_clamp_and_residual():
    net = Net()
    weights, read = matmul(net)
    w, other = net.constant(weights), net.image(2, WIDTH)
    outputs = [net.Add(read(w), net.values(WIDTH)) for _ in range(3)]
    outputs += [net.Relu(read(w)), net.Add(read(w), other), net.Mul(read(w), net.values(WIDTH))]
    results = run_within(2.5 * MATRIX_BYTES, net, *outputs)
    for actual, expected in zip(results, net.reference(*outputs), strict=True):
        assert_same(actual, expected, 1e-5)


@pytest.mark.parametrize(("shape", "group"), [((32, 32, 3, 3), 1), ((128, 1, 3, 3), 128)])
def test_readers_keep_their_own_zero_points_and_windows(shape, group):
    net = Net()
    x = net.image(1, shape[1] * group, 12, 12, dtype=u8)
    w = net.constant(net.values(*shape, dtype=u8) // u8(4))
    net.check(
        *(
            net.ConvInteger(x, w, u8(data), u8(weight), group=group, dilations=[1, dilation])
            for data, weight, dilation in [
                (0, 0, 1),
                (9, 0, 1),
                (0, 30, 1),
                (0, 30, 2),
                (0, 255, 1),
            ]
        )
    )


def test_weights_that_differ_in_one_element_stay_apart():
    net = Net()
    x = net.input(np.ones((1, 64), f32))
    outputs = []
    for place in (0, 1, 2000, 4095):
        weights = np.zeros((64, 64), f32)
        weights.flat[place] = 1
        outputs += [net.MatMul(x, weights), net.Gemm(x, weights, transB=1)]
    net.check(*outputs)


@pytest.mark.parametrize("flag", [True, False])
def test_branches_and_loops_share_weights_and_free_each_original_in_time(flag):
    net = Net()
    x = net.image(1, WIDTH)
    layers = [net.constant(net.values(WIDTH, WIDTH) / f32(20)) for _ in range(6)]

    def chain(value):
        for weights in layers:
            value = net.MatMul(value, weights)
        return value

    def loop():
        state = [
            helper.make_tensor_value_info("trip", TensorProto.INT64, []),
            helper.make_tensor_value_info("go", TensorProto.BOOL, []),
            helper.make_tensor_value_info("y", TensorProto.FLOAT, [1, WIDTH]),
        ]
        step = body(net, lambda: [net.Identity("go"), chain("y")], state)
        return [net.Loop(np.int64(2), np.True_, x, body=step)]

    branches = {"then_branch": body(net, lambda: [chain(x)]), "else_branch": body(net, loop)}
    y = net.If(net.input(flag), **branches)
    (actual,) = run_within(7.8 * MATRIX_BYTES, net, y)
    assert_same(actual, net.reference(y)[0], 1e-5)


def test_a_faulty_branch_may_share_weights():
    net = Net()
    x, flag = net.image(1, 16, 5), net.input(True)
    w = net.constant(net.values(16, 16, 2))
    good = body(net, lambda: [net.Conv(x, w)])
    y = net.If(
        flag, then_branch=good, else_branch=body(net, lambda: [net.Conv(x, w, net.values(3))])
    )
    session = net.session(y)
    assert_same(session.run(None, net.feeds)[0], net.reference(net.Conv(x, w))[0], 1e-5)
    with pytest.raises(lowbit.Error, match="the bias has shape"):
        session.run(None, net.feeds | {flag: np.array(False)})


def test_weights_that_are_fed_do_not_pile_up():
    net = Net()
    x, w = net.image(1, WIDTH, 1), net.input(net.values(WIDTH, WIDTH, 1))
    model = net.model(net.Conv(x, w)).SerializeToString()
    session = limited_session(4 * MATRIX_BYTES, model)
    for _ in range(8):
        weights = net.values(WIDTH, WIDTH, 1)
        (actual,) = session.run(None, net.feeds | {w: weights})
        assert_same(actual, weights[..., 0] @ net.feeds[x], 1e-5)


def test_a_matrix_with_one_scale_stays_in_8_bits():
    net = Net()
    x, levels = net.image(3, 1024), net.values(1024, 1024, dtype=u8)
    y = net.MatMul(x, net.DequantizeLinear(levels, f32(0.3), u8(100)))
    (actual,) = run_within(3 * levels.nbytes, net, y)
    assert_same(actual, net.run(net.MatMul(x, (levels.astype(f32) - 100) * f32(0.3))))


def test_a_large_integer_matrix_is_packed_without_a_copy_in_between():
    net = Net()
    levels, x = net.values(2048, 4099, dtype=u8), net.image(1, 2048, dtype=u8)
    y = net.MatMulInteger(x, levels, u8(3), u8(200))
    (actual,) = run_within(2.5 * levels.nbytes, net, y)
    expected = (net.feeds[x] - 3.0) @ (levels - 200.0)
    assert_same(actual, expected.astype(np.int32))


HALF_READERS = {
    "matrix": ((20, 256), (256, 250), lambda net, x, w: net.MatMul(x, w)),
    "transposed": ((1, 256), (250, 256), lambda net, x, w: net.MatMul(x, net.Transpose(w))),
    "matrices": ((3, 64), (16, 64, 63), lambda net, x, w: net.MatMul(x, w)),
    "convolution": ((1, 100, 9), (128, 100, 5), lambda net, x, w: net.Conv(x, w, pads=[2, 2])),
    "groups": ((1, 128, 3), (256, 64, 3), lambda net, x, w: net.Conv(x, w, group=2)),
    "upsampling": (
        (1, 128, 3),
        (128, 128, 4),
        lambda net, x, w: net.ConvTranspose(x, w, strides=[2]),
    ),
    "recurrent": ((3, 2, 128), (1, 512, 128), lambda net, x, w: net.LSTM(x, w, w, hidden_size=128)),
    "experts": (
        (2, 128),
        (4, 128, 125),
        lambda net, x, w: net.GroupedMatMul(x, w, net.input([ints(3), ints(0)])),
    ),
}


def stored_and_widened(net, half, shape):
    weights = (net.values(*shape) / f32(16)).astype(half)
    return net.Cast(weights, to=TensorProto.FLOAT), weights.astype(f32)


@pytest.mark.parametrize("half", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("name", HALF_READERS)
def test_half_weights_stay_in_16_bits_and_give_the_same_result(name, half):
    data, shape, read = HALF_READERS[name]
    net = Net(opset=29)
    x = net.image(*data)
    layers = [stored_and_widened(net, half, shape) for _ in range(12)]
    outputs = [read(net, x, stored) for stored, _ in layers]
    results = run_within(0.85 * sum(wide.nbytes for _, wide in layers), net, *outputs)
    widened = [read(net, x, wide) for _, wide in layers]
    for actual, expected in zip(results, net.session(*widened).run(None, net.feeds), strict=True):
        assert_same(actual, expected)


@pytest.mark.parametrize("half", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize(("inputs", "group"), [(64, 1), (4, 16), (1, 64)])
def test_half_filters_take_the_same_algorithm(half, inputs, group):
    net = Net()
    image = net.values(1, 64, 28, 28)
    image[..., 5, 5] *= 1e6  # Winograd's method leaves this tile to the plain filters.
    x = net.input(image)
    stored, wide = stored_and_widened(net, half, (64, inputs, 3, 3))
    outputs = [net.Conv(x, w, pads=[1] * 4, group=group) for w in (stored, wide)]
    session = net.session(*outputs)
    assert_same(*session.run(None, net.feeds))
    (kernel,) = {node.kernel for node in session.profile(net.feeds, runs=1) if node.op == "Conv"}
    assert kernel.startswith("winograd") == (group == 1)
