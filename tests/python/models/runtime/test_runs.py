"""Shapes that change, values known only at run time, and calls that are wrong."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from building import Net, assert_same, f32, ints, ops, s64, u8

import lowbit


def classifier(net):
    """With the `x.view(x.size(0), -1)` that PyTorch exports for a free batch size."""
    x = net.Relu(net.conv(net.image(1, 3, 4, 4), 3, 2))
    batch = net.Unsqueeze(net.Gather(net.Shape(x), s64(0)), ints(0))
    flat = net.Reshape(x, net.Concat(batch, ints(-1), axis=0))
    return net.Gemm(flat, net.values(32, 5), net.values(5))


def test_the_batch_size_may_change():
    net = Net()
    y = classifier(net)
    session = net.session(y)
    for batch in (1, 5, 0, 2, 5):
        net.feeds["x0"] = net.values(batch, 3, 4, 4)
        expected = net.reference(y)[0] if batch else None
        if batch:
            assert_same(session.run(None, net.feeds)[0], expected, 2e-6)
        else:  # As in NumPy, -1 cannot be inferred from no elements.
            with pytest.raises(lowbit.InvalidArgumentError, match="cannot reshape"):
                session.run(None, net.feeds)
    assert ops(session.describe()) == ["Conv+Relu", "Gemm"]
    assert session.describe({"x0": [7, 3, 4, 4]})[-1].output_shape == (7, 5)


def test_an_empty_batch():
    net = Net()
    y = net.MaxPool(net.conv(net.image(0, 3, 4, 4), 3, 2), kernel_shape=[2, 2])
    y = net.Softmax(net.Gemm(net.Flatten(net.GlobalAveragePool(y)), net.values(2, 5)))
    assert net.run(y).shape == (0, 5)


def test_a_row_does_not_depend_on_its_batch():
    net = Net()
    session, batch = net.session(classifier(net)), net.values(6, 3, 4, 4)
    rows = [session.run(None, {"x0": row[None]})[0][0] for row in batch]
    assert_same(session.run(None, {"x0": batch})[0], np.stack(rows))


def test_a_value_needed_only_for_its_shape_is_not_computed():
    net = Net()
    assert net.check(net.Shape(net.conv(net.image(2, 3, 4, 4), 3, 5), start=-3)) == []


def test_shapes_that_depend_on_input_data():
    net = Net()
    x = net.Relu(net.input(net.values(4, 6), [None, 6]))
    rows = net.Add(net.input(ints(1)), ints(1))
    y = net.Reshape(x, net.Concat(rows, ints(-1), axis=0))
    end = net.Cast(net.ReduceMax(net.Mul(x, f32(2)), ints(0, 1)), to=7)
    z = net.Slice(net.Add(y, y), ints(0), net.Reshape(end, ints(1)), ints(1))
    outputs = [x, y, z, net.Flatten(x, axis=0), net.Shape(z)]
    session = net.session(*outputs)
    for length, extra in [(4, 1), (4, 1), (4, 2), (2, 2), (4, 0)]:
        net.feeds = {"x0": net.values(length, 6) * 2, "x1": ints(extra)}
        for actual, expected in zip(
            session.run(None, net.feeds), net.reference(*outputs), strict=True
        ):
            assert_same(actual, expected)
    assert "Slice" in ops(session.describe())


def test_parameters_may_change_between_runs():
    net = Net()
    x, weights, scale = net.image(1, 2, 3, 3), net.input(net.values(2, 2, 1, 1)), net.input(f32(1))
    outputs = [net.Conv(x, weights), net.QuantizeLinear(x, net.Mul(scale, scale), u8(9))]
    session = net.session(*outputs)
    for _ in range(3):
        for actual, expected in zip(
            session.run(None, net.feeds), net.reference(*outputs), strict=True
        ):
            assert_same(actual, expected, 2e-6)
        # In place: the session must not recognise values by their address.
        net.feeds["x1"] *= -2
        net.feeds["x2"] /= 2


def test_outputs_share_no_memory():
    net = Net()
    x, constant = net.image(2, 3), net.constant(f32([1, 2]))
    y = net.Relu(x)
    outputs = [
        net.Identity(x),
        net.Flatten(x),
        constant,
        y,
        net.Identity(y),
        net.Flatten(y, axis=0),
    ]
    session, expected = net.session(*outputs, net.Shape(x)), net.reference(*outputs, "n5_0")
    for _ in range(2):
        for actual, wanted in zip(session.run(None, net.feeds), expected, strict=True):
            assert_same(actual, wanted.copy())
            actual[...] = 77
    assert (net.feeds["x0"] != 77).all()


def test_working_in_place_spares_what_is_still_needed():
    net = Net()
    value = net.values(2, 6)
    x = net.input(value.copy())
    a = net.Div(x, f32(3))
    view = net.Reshape(a, ints(1, 2, 6))
    b = net.Relu(a)
    c = net.Mul(net.Sub(b, view), net.Relu(x))
    row = net.ReduceMax(c, ints(1))
    net.check(net.Sub(row, net.Mul(c, c)))
    assert_same(net.feeds[x], value)


def test_outputs_come_in_the_order_asked():
    net = Net()
    x = net.input(f32([-1, 2]))
    a, b = net.Relu(x), net.Add(x, x)
    results = net.session(a, b).run([b, a, b], net.feeds)
    assert [list(result) for result in results] == [[-2, 4], [0, 2], [-2, 4]]


def test_inputs_of_any_strides():
    net = Net()
    net.check(net.Relu(net.input(net.values(4, 6, 5).transpose(2, 0, 1)[::-1, :, ::2])))


def test_threads_share_a_session():
    net = Net()
    session = net.session(classifier(net))
    inputs = [{"x0": net.values(1 + index % 3, 3, 4, 4)} for index in range(200)]
    expected = [session.run(None, feeds)[0] for feeds in inputs]
    with ThreadPoolExecutor(6) as pool:
        for actual, wanted in zip(
            pool.map(lambda f: session.run(None, f), inputs), expected, strict=True
        ):
            assert_same(actual[0], wanted)


@pytest.mark.parametrize(
    ("feeds", "message"),
    [
        ({}, 'input "x0" is missing'),
        ({"y": f32([[1, 2]])}, 'no input "y"; it has "x0"'),
        ({"x0": np.ones((1, 2))}, 'input "x0" has type f64, but the model expects f32'),
        ({"x0": f32([[1, 2, 3]])}, r"has shape \[1, 3\], but the model expects \[batch, 2\]"),
        ({"x0": f32([1, 2])}, r"has shape \[2\], but"),
    ],
)
def test_a_wrong_feed_is_explained(feeds, message):
    net = Net()
    session = net.session(net.Relu(net.image(1, 2)))
    with pytest.raises(lowbit.InvalidArgumentError, match=message):
        session.run(None, feeds)


def test_a_wrong_output_name_is_explained():
    net = Net()
    with pytest.raises(lowbit.InvalidArgumentError, match='no output "y"; it has "n0_0"'):
        net.session(net.Relu(net.image(1, 2))).run(["y"], net.feeds)


def test_a_session_works_after_an_error():
    net = Net()
    x, index, shape = net.image(4, 3), net.input(ints(1)), net.input(ints(3, 1))
    y = net.Reshape(net.Gather(net.Relu(x), index), net.Div(shape, net.input(ints(1))))
    session = net.session(y)
    for wrong in [{index: ints(4)}, {shape: ints(2, 2)}, {"x3": ints(0)}, {x: net.values(1, 3)}]:
        for _ in range(2):
            with pytest.raises(lowbit.InvalidArgumentError, match=r'^node "n\d"'):
                session.run(None, net.feeds | wrong)
        assert_same(session.run(None, net.feeds)[0], net.reference(y)[0])


def test_nodes_that_look_alike_keep_their_own_settings():
    net = Net(opset=23)
    x = net.input(net.values(2, 2, 4, 6), [None] * 4)
    other = net.input(net.values(1, 2, 8, 6), [None] * 4)
    outputs = [
        net.Reshape(x, np.int64([0, -1])),
        net.Reshape(x, np.int64([-1, 0])),
        net.Reshape(other, np.int64([0, -1])),
        net.Reshape(net.Neg(x), np.int64([0, -1])),
        net.Attention(x, x, x),
        net.Attention(x, x, x, is_causal=1),
        net.Attention(x, x, x, scale=2.0),
        net.Attention(other, other, other),
        net.Attention(net.Neg(x), x, x),
    ]
    net.check(*outputs, tolerance=1e-5)
