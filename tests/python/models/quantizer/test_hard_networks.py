"""Static int8 on values that one 8-bit scale does not suit."""

import numpy as np
import pytest
from building import Net, f32, ints, ops
from quantizing import Quantized, samples

from lowbit._quantizer.static import widening
from lowbit._quantizer.static.factors import ChannelSizes


def silu(net, x):
    return net.Mul(x, net.Sigmoid(x))


def hard_swish(net, x):
    return net.Div(net.Mul(x, net.Clip(net.Add(x, f32(3)), f32(0), f32(6))), f32(6))


def gelu(net, x):
    return net.Mul(net.Mul(x, net.Add(net.Erf(net.Div(x, f32(2**0.5))), f32(1))), f32(0.5))


def mish(net, x):
    return net.Mul(x, net.Tanh(net.Softplus(x)))


def relu(net, x):
    return net.Relu(x)


def gated(net, x):
    x = silu(net, x)
    weights = net.values(8, 8, 1, 1) / 64
    return net.Mul(x, net.Sigmoid(net.Conv(net.ReduceMean(x, ints(2, 3)), weights)))


def float_ops(result):
    return ops(node for node in result.nodes if node.precision == "f32")


def uneven_block(net, function):
    """Two channels are 100 times the others, and the depthwise layer evens them out again."""
    sizes = f32([50, 0.5, 0.5, 0.5] * 2).reshape(-1, 1, 1, 1)
    x = net.Conv(net.image(1, 4, 24, 24), net.values(8, 4, 1, 1) / 2 * sizes)
    return net.Conv(function(net, x), net.values(8, 1, 3, 3) / sizes, group=8)


@pytest.mark.parametrize("function", [hard_swish, gelu, mish])
def test_a_function_that_is_written_out_is_one_table(tmp_path, function):
    net = Net()
    x = function(net, net.conv(net.image(1, 4, 12, 12), 4, 8))
    result = Quantized(net, tmp_path, net.conv(x, 8, 4))
    assert [node.kernel.startswith("look-up") for node in result.nodes].count(True) == 1
    assert float_ops(result) == ["QuantizeLinear"]
    assert result.sqnr() > 30


@pytest.mark.parametrize("function", [silu, hard_swish, gelu])
def test_no_levels_go_to_the_flat_tail_of_a_function(tmp_path, function):
    net = Net()
    # The second channel lies around -200, where every one of these functions is 0.
    x = net.Conv(net.image(1, 1, 16, 16), f32([2, 10]).reshape(2, 1, 1, 1), f32([0, -200]))
    result = Quantized(net, tmp_path, net.conv(function(net, x), 2, 4))
    assert float_ops(result) == ["QuantizeLinear"]
    assert result.sqnr() > 30  # A step of 1 would leave 16 dB.


def test_values_that_are_all_in_a_tail_keep_their_differences(tmp_path):
    net = Net()
    x = net.Conv(net.image(1, 1, 16, 16), f32([[[[0.5]]]]), f32([-12]))
    result = Quantized(net, tmp_path, net.Conv(net.Sigmoid(x), f32([[[[1e5]]]])))
    assert result.sqnr() > 25


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("function", [silu, hard_swish, gelu, gated, relu])
def test_a_depthwise_input_gets_a_scale_for_each_channel(tmp_path, function, symmetric):
    net = Net()
    result = Quantized(net, tmp_path, uneven_block(net, function), symmetric=symmetric)
    assert set(result.precisions()) == {"int8"} and not result.report.kept
    assert result.sqnr() > 30
    assert "Div" not in float_ops(result)
    if function is relu:  # The weights can hold the factors.
        assert float_ops(result) == ["QuantizeLinear"]


@pytest.mark.usefixtures("one_byte")
def test_one_scale_would_lose_that_block(tmp_path, monkeypatch):
    monkeypatch.setattr(widening, "ENOUGH", np.inf)
    net = Net()
    assert Quantized(net, tmp_path, uneven_block(net, silu), min_sqnr=-10).sqnr() < 12


def test_a_channel_that_the_samples_leave_quiet_is_not_clipped(tmp_path):
    net = Net()
    x = net.image(1, 64, 2, 2)
    y = net.Conv(x, np.ones((64, 1, 1, 1), f32), group=64)

    def fires(channel):
        values = np.abs(net.values(1, 64, 2, 2)) / 50
        values[0, channel] = 4
        return {x: values}

    net.feeds.update(fires(63))
    result = Quantized(net, tmp_path, y, calibration=list(map(fires, range(30))))
    assert result.sqnr() > 30


def test_the_two_largest_peaks_are_of_different_entries():
    sizes = ChannelSizes(axis=-1)
    sizes.add(f32([[[9, 1], [-8, 2]], [[3, 0], [1, -5]]]))
    sizes.add(f32([4, 1]))
    assert sizes.peaks.tolist() == [[4, 2], [9, 5]]


@pytest.mark.usefixtures("one_byte")
def test_the_mean_error_of_a_rounded_input_goes_into_the_bias(tmp_path):
    net = Net()
    x = net.input(np.zeros((50, 64), f32))

    def sample():
        # Most values are 0.4 of a step, and round to 0. Any channel may hold the peak.
        values = 0.4 + net.values(50, 64) / 100
        values[np.arange(50), np.argmax(net.values(50, 64), axis=1)] = 255
        return {x: values}

    net.feeds.update(sample())
    y = net.Gemm(x, np.ones((64, 2), f32))
    result = Quantized(net, tmp_path, y, calibration=[sample() for _ in range(10)])
    assert len(result.precisions()) == 1
    assert result.sqnr() > 40  # Without 63 times 0.4, it would be 21 dB.


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("kind", ["Conv", "Gemm", "MatMul"])
def test_an_input_with_rare_peaks_gets_a_second_byte(tmp_path, kind, symmetric):
    net = Net()
    shape = (1, 16, 8, 8) if kind == "Conv" else (64, 16)
    x, weights, bias = net.image(*shape), net.values(16, 16), net.values(16)
    if kind == "Conv":
        y = net.Conv(x, weights[..., None, None], bias)
    else:
        y = net.Gemm(x, weights, bias) if kind == "Gemm" else net.Add(net.MatMul(x, weights), bias)
    calibration = list(samples(net, 40))
    for channel, feeds in enumerate(calibration[:32]):
        np.moveaxis(feeds[x], 1, 0)[channel % 16].flat[0] = 100 * (-1) ** (channel // 16)
    result = Quantized(net, tmp_path, net.Tanh(y), calibration=calibration, symmetric=symmetric)
    assert result.precisions() == ["int8"] * 2
    assert sum(x.size == 256 for x in result.constants(np.int8) + result.constants(np.uint8)) == 1
    assert result.sqnr() > 30  # One byte has a step of 0.8.


@pytest.mark.parametrize("function", [relu, lambda net, x: x])
def test_a_layer_hands_its_exact_sums_to_a_second_byte(tmp_path, function):
    net = Net()
    # What counts is the small difference of two large channels.
    weights = f32([[1, 0], [1, 2**-6]]).reshape(2, 2, 1, 1)
    x = function(net, net.Conv(net.image(1, 2, 16, 16), weights, f32([5, 5])))
    result = Quantized(net, tmp_path, net.Conv(x, f32([[[[-64]], [[64]]]])), min_sqnr=-10)
    assert result.precisions() == ["int8"] * 3
    assert result.sqnr() > 20  # One byte has a step of twice the signal.
