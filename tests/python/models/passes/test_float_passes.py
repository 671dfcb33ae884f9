"""Folding, fusion and layout: that each happens, and that it does not where it would be wrong."""

import numpy as np
import pytest
from building import Net, f32, ints, ops

CLOSE = 3e-6


def batch_norm(net, x, channels):
    variance = net.random.uniform(0.5, 2, channels).astype(f32)
    return net.BatchNormalization(x, *net.values(3, channels), variance, epsilon=0.01)


def transposes(nodes):
    return len(nodes) - len(ops(nodes))


def test_constants_fold_and_unread_nodes_go():
    net = Net()
    x = net.image(2, 3)
    net.Softmax(x)
    y = net.Div(x, net.Transpose(net.Add(net.values(3, 1), f32(9))))
    assert [node.op for node in net.check(y)] == ["Div"]


def test_batch_norm_and_clamps_fold_into_a_convolution():
    net = Net()
    y = batch_norm(net, net.conv(net.image(2, 3, 5, 6), 3, 8), 8)
    y = net.Clip(net.Relu(y), f32(-1), f32(0.7))
    assert ops(net.check(y, tolerance=1e-5)) == ["Conv+BatchNormalization+Relu+Clip"]


def test_disjoint_clamps_compose_in_order():
    net = Net()
    y = net.Clip(net.Relu(net.conv(net.image(1, 3, 4, 4), 3, 2)), f32(-3), f32(-2))
    assert ops(net.check(y)) == ["Conv+Relu+Clip"]


def test_folding_leaves_shared_weights_alone():
    net = Net()
    x, weights = net.image(1, 3, 4, 4), net.constant(net.values(4, 3, 3, 3))
    net.check(batch_norm(net, net.Conv(x, weights), 4), net.Conv(x, weights), tolerance=CLOSE)


def test_nothing_folds_into_a_value_that_is_also_an_output():
    net = Net()
    x = net.conv(net.image(1, 3, 4, 4), 3, 4)
    normal = batch_norm(net, x, 4)
    nodes = net.check(x, normal, net.Relu(normal), tolerance=CLOSE)
    assert ops(nodes) == ["Conv", "BatchNormalization", "Relu"]


def test_a_batch_norm_after_a_clamp_is_a_channel_affine():
    net = Net()
    y = net.Relu(batch_norm(net, net.Relu(net.conv(net.image(2, 3, 4, 4), 3, 5)), 5))
    nodes = net.check(y, tolerance=CLOSE)
    assert ops(nodes) == ["Conv+Relu", "BatchNormalization+Relu"]
    assert "affine" in nodes[2].kernel


@pytest.mark.parametrize("after_pool", [False, True])
@pytest.mark.parametrize("channels", [(5, 1, 1), (1, 5, 1, 1), (3, 1), (7,)])
def test_a_per_channel_mul_then_add_is_a_channel_affine(channels, after_pool):
    net = Net()
    x = net.image(2, 5, 3, 7)
    x = net.MaxPool(x, kernel_shape=[1, 1]) if after_pool else x
    y = net.Add(net.Mul(net.Sub(x, net.values(*channels)), net.values(*channels)), f32(0.5))
    (affine,) = [node for node in net.check(y) if "Mul" in node.op]
    assert (affine.op, "affine" in affine.kernel) == ("Sub+Mul+Add", True)


def test_maps_along_different_axes_stay_apart():
    net = Net()
    y = net.Mul(net.conv(net.image(2, 3, 4, 4), 3, 4), net.values(4))
    y = net.Add(y, net.values(4, 1))
    assert ops(net.check(y, tolerance=CLOSE)) == ["Conv", "Mul", "Add"]


def test_a_constant_that_enlarges_its_input_is_no_channel_map():
    net = Net()
    y = net.Mul(net.MatMul(net.image(2, 3), net.values(3, 1)), net.values(4))
    z = net.Add(net.MatMul(net.image(2, 3), net.values(3, 4)), net.values(1, 1, 4))
    assert ops(net.check(y, z, tolerance=CLOSE)) == ["MatMul", "Mul", "MatMul", "Add"]


def test_an_infinite_scale_is_not_folded():
    net = Net()
    net.check(net.Mul(net.MatMul(net.image(4, 9), net.values(9, 2)), f32([np.inf, -np.inf])))


@pytest.mark.parametrize("host", ["product", "affine", "normalization"])
def test_a_scale_is_not_folded_where_it_would_overflow(host):
    """A mask's factor, on values of which one is 0."""
    net = Net()
    x = net.input(f32([[1, 2, 3]]) / 8)
    if host == "product":
        y = net.MatMul(x, f32([[2, 2, 0], [0, -1, 0], [0, 0, 2]]))
    elif host == "affine":
        y = net.Sub(f32([1, 2, 3]) / 2, net.Mul(x, f32([2, 4, 3])))
    else:
        y = net.LayerNormalization(x, f32([0.5, 2, 0.5]))
    y = net.Mul(y, np.full(3, np.finfo(f32).min))
    assert np.isfinite(net.reference(y)[0]).all()
    net.check(y, tolerance=CLOSE)


@pytest.mark.parametrize(
    ("attributes", "is_affine"),
    [({}, True), ({"strides": [2, 2]}, False), ({"pads": [1] * 4}, False)],
)
def test_a_one_tap_depthwise_convolution_is_a_channel_affine(attributes, is_affine):
    net = Net()
    y = net.Conv(
        net.image(2, 6, 3, 3), net.values(6, 1, 1, 1), net.values(6), group=6, **attributes
    )
    assert ("affine" in net.check(y, tolerance=CLOSE)[1].kernel) == is_affine


def test_a_bias_joins_its_product():
    net = Net()
    y = net.Relu(net.Add(net.values(4), net.MatMul(net.image(2, 3, 5), net.values(5, 4))))
    assert ops(net.check(y, tolerance=CLOSE)) == ["MatMul+Add+Relu"]


def test_residuals_join_their_convolutions():
    net = Net()
    x = net.conv(net.image(2, 3, 6, 5), 3, 8)
    y = net.Relu(net.Add(x, net.conv(net.Relu(net.conv(x, 8, 8)), 8, 8)))
    # This one's residual is its own input, whose memory it must not write over.
    y = net.Add(net.conv(y, 8, 8), y)
    # This one's residual is computed after it.
    y = net.Add(net.Relu(net.conv(y, 8, 4)), net.conv(y, 8, 4, kernel=1))
    nodes = net.check(y, tolerance=CLOSE)
    assert ops(nodes) == ["Conv", "Conv+Relu", "Conv+Add+Relu", "Conv+Add", "Conv", "Conv+Relu+Add"]
    assert transposes(nodes) == 2


@pytest.mark.parametrize(("image", "other"), [(4, 4), (4, 1), (1, 4)])
@pytest.mark.parametrize("declared", ["static", [2, 3, "height", "width"]])
def test_a_residual_that_broadcasts(image, other, declared):
    net = Net()
    x = net.input(net.values(2, 3, image, image), declared)
    y = net.Add(net.conv(x, 3, 3), net.input(net.values(2, 3, other, other), declared))
    net.check(net.Relu(y), tolerance=CLOSE)


def test_channels_last_runs_through_a_whole_network():
    net = Net()
    x = net.conv(net.image(2, 3, 6, 6), 3, 4)
    gate = net.Softmax(net.conv(net.GlobalAveragePool(x), 4, 4, kernel=1), axis=1)
    y = net.Concat(net.Mul(x, gate), net.Div(x, net.values(6)), net.Sub(x, f32(1)), axis=1)
    y = net.Slice(y, ints(1, 2), ints(9, 6), ints(1, -1))
    y = net.AveragePool(net.conv(y, 8, 5), kernel_shape=[2, 2])
    nodes = net.check(net.Flatten(net.GlobalMaxPool(y)), tolerance=1e-5)
    assert transposes(nodes) == 1


@pytest.mark.parametrize("axes", [(1,), (0,), (2, 3), (-2,), (0, 3), ()])
@pytest.mark.parametrize("keepdims", [0, 1])
def test_reductions_follow_the_layout(axes, keepdims):
    net = Net()
    x = net.conv(net.image(2, 3, 5, 6), 3, 4)
    net.check(net.ReduceMean(x, ints(*axes), keepdims=keepdims), tolerance=1e-5)


def test_a_channels_last_model_needs_no_transposes():
    net = Net()
    y = net.conv(net.Transpose(net.image(2, 5, 6, 3), perm=[0, 3, 1, 2]), 3, 4)
    nodes = net.check(net.Relu(net.Transpose(y, perm=[0, 2, 3, 1])), tolerance=CLOSE)
    assert [node.op for node in nodes] == ["Conv+Relu"]


@pytest.mark.parametrize("follows_product", [False, True])
def test_factors_whose_product_underflows_stay_apart(follows_product):
    net = Net()
    x, tiny = net.input(f32([[1e30, -2e30, 3e30]])), f32([1e-30, 2e-30, 3e-30])
    if follows_product:
        x = net.MatMul(x, np.eye(3, dtype=f32))
    net.check(net.Mul(net.Mul(x, tiny), tiny), tolerance=1e-6)
