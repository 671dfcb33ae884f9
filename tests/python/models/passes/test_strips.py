"""Consecutive convolutions on large images run as one node, with the results of separate ones."""

import numpy as np
import pytest
from building import Net, assert_same, f32, ops, u8


def float_block(net, x):
    wide = net.Relu(net.conv(x, 4, 48, kernel=1))
    mixed = net.Relu(net.conv(wide, 1, 48, group=48))
    return net.Add(net.conv(mixed, 48, 4, kernel=1), x), wide, mixed


def integer_block(net, x):
    x = net.qdq(x, 2**-5, u8(120))
    wide = net.qdq(net.quantized_conv(x, 2**-5, 4, 160, kernel=1), 2**-6, u8(3))
    mixed = net.qdq(net.quantized_conv(wide, 2**-6, 1, 160, group=160), 2**-6, u8(9))
    narrow = net.qdq(net.quantized_conv(mixed, 2**-6, 160, 4, kernel=1), 2**-4, u8(128))
    return net.qdq(net.Add(narrow, x), 2**-4, u8(128)), wide, mixed


def convolutions(nodes):
    return [op.count("Conv") for op in ops(nodes) if "Conv" in op]


@pytest.mark.parametrize("block", [float_block, integer_block])
def test_a_block_gives_the_bits_of_its_layers(block):
    net = Net()
    result, *inner = block(net, net.image(2, 4, 61, 50))
    apart = net.session(result, *inner)
    assert convolutions(apart.profile(net.feeds, runs=1)) == [1, 1, 1]
    assert convolutions(net.check(result, expected=apart.run([result], net.feeds))) == [3]


def test_small_images_stay_apart():
    net = Net()
    result, *_ = float_block(net, net.image(1, 4, 9, 8))
    assert convolutions(net.check(result, tolerance=1e-5)) == [1, 1, 1]


def test_free_sizes_may_turn_out_small_or_empty():
    net = Net()
    x = net.input(net.values(1, 4, 5, 6), ["batch", 4, "height", "width"])
    result, *_ = float_block(net, x)
    assert convolutions(net.check(result, tolerance=1e-5)) == [3]
    empty = np.zeros((0, 4, 5, 6), f32)
    assert_same(net.session(result).run(None, {x: empty})[0], empty)


def test_a_residual_may_turn_out_to_broadcast():
    net = Net()
    free = ["batch", 4, "height", "width"]
    x = net.input(net.values(1, 4, 40, 3), free)
    addend = net.Relu(net.conv(net.input(net.values(1, 4, 1, 3), free), 4, 4))
    result = net.Add(net.conv(net.conv(x, 4, 8), 8, 4), addend)
    assert convolutions(net.check(result, tolerance=1e-5)) == [1, 2]


@pytest.mark.parametrize(("kernel", "strides"), [((2, 2), (2, 2)), ((3, 4), (3, 2))])
def test_a_large_transposed_convolution_goes_by_strips_of_rows(kernel, strides):
    net = Net()
    # Small whole numbers, so that every sum is exact.
    x = net.random.integers(-4, 5, (3, 2, 67, 90)).astype(np.float32)
    weights = net.random.integers(-4, 5, (2, 7, *kernel)).astype(np.float32)
    expected = np.zeros((3, 7, 67 * strides[0], 89 * strides[1] + kernel[1]), np.float32)
    for row, column in np.ndindex(kernel):
        places = expected[:, :, row :: strides[0], column :: strides[1]]
        places[..., :90] += np.einsum("nchw,co->nohw", x, weights[:, :, row, column])
    net.check(net.ConvTranspose(net.input(x), weights, strides=strides), expected=[expected])


def swish(net, x):
    return net.Mul(x, net.Sigmoid(x))


def swish_block(net, x):
    wide = swish(net, net.conv(x, 4, 48, kernel=1))
    mixed = net.conv(wide, 1, 48, group=48, strides=(2, 2))
    return swish(net, mixed), wide, mixed


def tabulated_block(net, x):
    sums = net.qdq(net.quantized_conv(net.qdq(x, 2**-5, u8(120)), 2**-5, 4, 160), 2**-4, u8(128))
    wide = net.qdq(swish(net, sums), 2**-5, u8(10))
    mixed = net.qdq(net.quantized_conv(wide, 2**-5, 1, 160, group=160), 2**-6, u8(9))
    return mixed, sums, wide


def widened_block(net, x):
    sums = net.quantized_conv(net.qdq(x, 2**-5, u8(120)), 2**-5, 4, 160, kernel=1)
    steps = np.linspace(0.01, 0.1, 160, dtype=f32).reshape(160, 1, 1)
    wide = net.qdq(net.Div(swish(net, sums), steps), 1, u8(30))
    return net.qdq(net.quantized_conv(wide, 1, 1, 160, group=160), 0.5, u8(128)), sums, wide


@pytest.mark.parametrize("block", [swish_block, tabulated_block, widened_block])
@pytest.mark.parametrize("size", [(2, 4, 123, 50), (1, 4, 3, 2), (0, 4, 3, 2)])
def test_activations_between_layers_come_along(block, size):
    net = Net()
    result, *inner = block(net, net.input(net.values(*size), ["batch", 4, "height", "width"]))
    apart = net.session(result, *inner)
    assert 2 not in convolutions(apart.describe())
    joined = net.session(result)
    assert convolutions(joined.describe()) == [2]
    assert_same(joined.run(None, net.feeds)[0], apart.run([result], net.feeds)[0])


def test_scales_along_the_height_end_a_chain():
    net = Net()
    sums = net.conv(net.image(1, 4, 61, 50), 4, 48, kernel=1)
    scales = np.linspace(0.01, 0.1, 61, dtype=f32)
    levels = net.QuantizeLinear(sums, scales, np.full(61, 128, u8), axis=2)
    expected = net.session(levels, sums).run([levels], net.feeds)
    assert "Conv" in ops(net.check(levels, expected=expected))
