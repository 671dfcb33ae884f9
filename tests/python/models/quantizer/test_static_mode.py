"""The quantizer's static int8, against the float model in ONNX Runtime."""

import numpy as np
import pytest
from building import Net, f32, ints, ops, u8
from quantizing import Quantized, samples, save, sqnr, weight_levels

import lowbit
from lowbit._quantizer.static import folding, widening


def batch_norm(net, x, channels):
    gain, shift, mean = (net.values(channels) for _ in range(3))
    return net.BatchNormalization(x, gain, shift, mean, 1 + net.values(channels) ** 2)


def classifier(net):
    x = net.Relu(batch_norm(net, net.conv(net.image(2, 3, 12, 12), 3, 8), 8))
    x = net.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2])
    x = net.Relu(net.Add(x, net.conv(net.Relu(net.conv(x, 8, 8)), 8, 8)))
    x = net.Flatten(net.GlobalAveragePool(x))
    return net.Gemm(x, net.values(10, 8), net.values(10), transB=1)


@pytest.mark.parametrize(("mode", "symmetric"), [("auto", False), ("static", True)])
def test_a_classifier_runs_on_integers_from_end_to_end(tmp_path, mode, symmetric):
    net = Net()
    result = Quantized(net, tmp_path, classifier(net), mode=mode, symmetric=symmetric)
    assert result.report.mode == "static"
    assert [op.split("+")[0] for op in ops(result.nodes)] == [
        *("QuantizeLinear", "Conv", "MaxPool", "Conv", "Conv", "GlobalAveragePool", "Gemm")
    ]
    assert result.precisions() == ["int8"] * 4
    assert result.sqnr() > 35
    assert bool(result.constants(u8)) != symmetric
    assert max(np.abs(weights).max() for weights in weight_levels(result.model)) == 127


def test_a_relu_still_clamps_under_symmetric_activations(tmp_path):
    net = Net()
    x = net.Relu(net.conv(net.image(1, 4, 8, 8), 4, 4))
    y = net.Conv(x, np.eye(4, dtype=f32).reshape(4, 4, 1, 1))
    result = Quantized(net, tmp_path, y, symmetric=True)
    assert result.actual[0].min() > -1e-3 and np.mean(result.expected[0] == 0) > 0.2
    assert result.sqnr() > 30


@pytest.mark.parametrize("groups", [1, 2])
def test_conv_transpose_has_a_scale_for_each_output_channel(tmp_path, groups):
    net = Net()
    sizes = f32([1, 1e-2, 1e-4])
    weights = net.values(4, 3, 3, 3) * sizes.reshape(3, 1, 1)
    bias = net.values(3 * groups) * np.tile(sizes, groups)
    y = net.ConvTranspose(net.image(1, 4, 6, 6), weights, bias, strides=[2, 2], group=groups)
    gain = f32(np.arange(1, 3 * groups + 1)).reshape(-1, 1, 1) * f32(-0.25) + f32(2)
    result = Quantized(net, tmp_path, net.Mul(y, gain))
    assert result.precisions() == ["int8"]
    assert min(result.sqnr(np.s_[:, channel]) for channel in range(3 * groups)) > 33


@pytest.mark.parametrize(
    ("shape", "weights", "attributes"),
    [
        ((2, 6, 20), (6, 1, 3), {"group": 6, "dilations": [2], "pads": [3, 0]}),
        ((1, 4, 9, 9), (6, 2, 2, 3), {"group": 2, "auto_pad": "SAME_LOWER", "strides": [2, 1]}),
        ((16, 2, 1, 1), (16, 2, 4, 4), {"auto_pad": "SAME_UPPER"}),
        ((1, 2, 4, 4, 4), (3, 2, 2, 2, 2), {}),
    ],
)
def test_convolutions_of_every_geometry(tmp_path, shape, weights, attributes):
    net = Net()
    result = Quantized(
        net, tmp_path, net.Conv(net.image(*shape), net.values(*weights), **attributes)
    )
    assert result.precisions() == ["int8"]
    assert result.sqnr() > 33


@pytest.mark.parametrize("bias", [(), (1, 5), (6, 5), "fed"])
def test_gemm_with_every_attribute(tmp_path, bias):
    net = Net()
    c = net.input(net.values(6, 5)) if bias == "fed" else net.values(*bias)
    y = net.Gemm(net.input(net.values(7, 6)), net.values(7, 5), c, transA=1, alpha=-0.5, beta=3.0)
    result = Quantized(net, tmp_path, y)
    assert result.precisions() == ["int8"]
    assert result.sqnr() > 35


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("shape", [(8,), (3, 8), (2, 3, 8), (2, 2, 3, 8)])
def test_linear_layers_of_every_rank(tmp_path, shape, symmetric):
    net = Net()
    x = net.input(net.values(*shape))
    for _ in range(2):
        x = net.Relu(net.Add(net.MatMul(x, net.values(8, 8)), net.values(8)))
    result = Quantized(net, tmp_path, x, symmetric=symmetric)
    assert ops(result.nodes) == ["QuantizeLinear", "MatMul+Add+Relu", "MatMul+Add+Relu"]
    assert result.sqnr() > 30


def test_shared_weights_are_stored_once_for_each_way_of_reading_them(tmp_path):
    net = Net()
    weights, bias = net.constant(net.values(16, 16) / 4), net.constant(net.values(16))
    x = net.Relu(net.Gemm(net.image(4, 16), weights, bias))
    x = net.Mul(net.Gemm(x, weights, bias), f32(1))
    y = net.Gemm(net.Relu(x), weights, bias, transB=1)
    result = Quantized(net, tmp_path, y, net.Gather(weights, net.input(ints(3, 1))))
    assert [array.shape for array in weight_levels(result.model)] == [(16, 16)] * 2
    assert result.precisions() == ["int8"] * 3
    np.testing.assert_array_equal(result.actual.pop(), result.expected.pop())
    assert result.sqnr() > 30


@pytest.mark.parametrize("magnitude", [0, 1e-10, 1e-42])
@pytest.mark.parametrize("channels", [np.s_[1], np.s_[:]])
def test_the_bias_of_vanishing_weights_survives(tmp_path, magnitude, channels):
    net = Net()
    weights = net.values(3, 4, 3, 3)
    weights[channels] *= f32(magnitude)
    result = Quantized(net, tmp_path, net.Conv(net.image(1, 4, 6, 6), weights, f32([0, 5, -1e-3])))
    assert result.precisions() == ["int8"]
    np.testing.assert_allclose(result.actual[0][:, 1], 5, rtol=1e-5)


@pytest.mark.parametrize(("size", "factor"), [(1e-25, 1e-22), (1e15, 1e25)])
def test_a_factor_that_would_take_weights_out_of_range_is_not_folded(tmp_path, size, factor):
    net = Net()
    x = net.Mul(net.image(1, 4, 6, 6), f32(1 / size))
    y = net.Mul(net.Conv(x, net.values(3, 4, 3, 3) * f32(size)), f32(factor))
    lowbit.quantize_model(save(net, tmp_path, y), tmp_path / "out.onnx", samples(net))
    (actual,) = lowbit.InferenceSession(tmp_path / "out.onnx").run(None, net.feeds)
    assert sqnr(net.reference(y)[0], actual) > 30


def test_a_folding_that_changed_the_model_would_be_refused(tmp_path, monkeypatch):
    net = Net()
    monkeypatch.setattr(folding, "scaled_outputs", lambda node, weights, factors: weights)
    with pytest.raises(lowbit.UnsupportedError, match="moved into its weights, its output"):
        Quantized(net, tmp_path, classifier(net))


def test_a_value_that_is_always_zero(tmp_path):
    net = Net()
    dead = net.Relu(net.Conv(net.image(1, 2, 4, 4), net.values(2, 2, 1, 1), f32([-99, -99])))
    result = Quantized(net, tmp_path, net.conv(dead, 2, 3))
    np.testing.assert_allclose(result.actual[0], result.expected[0], atol=1e-4)


def test_scores_survive_a_concat_with_boxes(tmp_path):
    net = Net()
    x = net.Relu(net.conv(net.image(1, 3, 8, 8), 3, 8))
    boxes = net.Mul(net.Sigmoid(net.conv(x, 8, 4)), f32(640))
    result = Quantized(net, tmp_path, net.Concat(boxes, net.Sigmoid(net.conv(x, 8, 2)), axis=1))
    assert result.precisions() == ["int8"] * 3
    assert result.sqnr(np.s_[:, 4:]) > 35


@pytest.mark.parametrize("lowest", [-np.inf, np.finfo(f32).min])
def test_attention_masks_stay_in_float(tmp_path, lowest):
    net = Net()
    x = net.image(2, 6, 16)
    mask = net.input(np.triu(np.full((6, 6), lowest, f32), 1))

    def linear(x, outputs=16):
        return net.Add(net.values(outputs) / 4, net.MatMul(x, net.values(16, outputs) / 8))

    scores = net.MatMul(linear(x), net.Transpose(linear(x), perm=[0, 2, 1]))
    attended = net.MatMul(net.Softmax(net.Add(scores, mask)), linear(x))
    # Here every node from one layer to the next has an integer form.
    gated = net.MatMul(net.Sigmoid(net.Add(linear(x, 6), mask)), net.values(6, 16))
    feeds = [sample | {mask: net.feeds[mask]} for sample in samples(net)]
    result = Quantized(net, tmp_path, linear(attended), gated, calibration=feeds)
    assert result.precisions("MatMul") == ["int8"] * 6
    assert "Attention" in ops(result.nodes)
    assert result.sqnr() > 30


def test_gates_and_data_movement_between_layers_run_on_integers(tmp_path):
    net = Net()
    x = net.conv(net.image(1, 3, 8, 8), 3, 8)
    x = net.Mul(x, net.Sigmoid(x))
    x = net.Mul(x, net.HardSigmoid(net.conv(net.ReduceMean(x, ints(2, 3)), 8, 8, 1)))
    left, right = net.Split(x, ints(4, 4), axis=1, outputs=2)
    x = net.Concat(left, net.Clip(net.conv(right, 4, 4), f32(0), f32(6)), right, axis=1)
    x = net.Pad(net.Resize(x, "", f32([1, 1, 2, 2])), ints(0, 0, 1, 1, 0, 0, 1, 1))
    x = net.Reshape(x, net.Shape(x))
    result = Quantized(net, tmp_path, net.conv(net.LeakyRelu(x), 12, 4))
    assert ops(node for node in result.nodes if node.precision == "f32") == ["QuantizeLinear"]
    assert result.sqnr() > 27


def test_an_inner_value_that_is_an_output_is_not_rounded(tmp_path):
    net = Net()
    features = net.Relu(net.conv(net.image(1, 3, 16, 16), 3, 8))
    result = Quantized(net, tmp_path, features, net.conv(features, 8, 4))
    assert len(np.unique(result.actual[0])) > 256
    assert result.sqnr() > 33


def test_weak_channels_are_equalized(tmp_path, monkeypatch):
    monkeypatch.setattr(widening, "ENOUGH", np.inf)  # Floats would even them out too.
    net = Net()
    sizes = f32([1, 0.1] * 4)

    def weak(x, inputs, undone):
        weights = net.values(8, inputs, 3, 3) / 8 * sizes.reshape(-1, 1, 1, 1)
        return net.Conv(x, weights / f32(undone).reshape(-1, 1, 1), pads=[1] * 4)

    x = net.Relu(weak(net.image(1, 3, 12, 12), 3, 1))
    x = net.Relu(net.Add(x, weak(x, 8, sizes)))
    y = net.Conv(x, net.values(4, 8, 1, 1) / sizes.reshape(-1, 1, 1))
    equalized = Quantized(net, tmp_path, y)
    # A value that the user sees must keep its channels.
    plain = Quantized(net, tmp_path, y, x)
    assert equalized.sqnr() > plain.sqnr() + 3


def test_equalization_leaves_channels_that_are_mixed_alone(tmp_path):
    net = Net()
    sizes = f32([1, 0.3, 0.3, 1]).reshape(-1, 1, 1, 1)
    x = net.image(1, 3, 2, 2)
    branches = [net.Relu(net.Conv(x, net.values(4, 3, 1, 1) * sizes)) for _ in range(3)]
    flat = net.Gemm(net.Flatten(branches[0]), net.values(16, 8))
    broadcast = net.conv(net.Add(branches[1], net.conv(x, 3, 1)), 4, 8)
    shuffled = net.conv(net.Reshape(branches[2], ints(1, 2, 4, 2)), 2, 8)
    assert Quantized(net, tmp_path, flat, broadcast, shuffled).sqnr() > 28


@pytest.mark.parametrize("transposed", [0, 1])
def test_outlier_channels_are_smoothed(tmp_path, transposed):
    net = Net()
    sizes = f32([100, *[1] * 15])
    x = net.Mul(net.image(32, 16), sizes)
    weights = net.values(16, 16) / sizes[:, None]
    y = net.Gemm(x, weights.T if transposed else weights, transB=transposed)
    result = Quantized(net, tmp_path, y)
    assert result.precisions() == ["int8"]
    # The step falls from about 3 to 0.3, and its noise from 1 dB to 21 dB below the small channels.
    assert result.sqnr() > 20


def test_the_mean_error_of_rounded_weights_goes_into_the_bias(tmp_path):
    net = Net()
    weights = np.full((64, 2), 0.4, f32)
    weights[0] = 127
    x = net.input(f32([[1] * 63 + [0]]))
    result = Quantized(net, tmp_path, net.Gemm(x, weights), calibration=[net.feeds])
    np.testing.assert_allclose(result.actual[0], 127 + 62 * 0.4, rtol=1e-4)


def test_rounding_errors_cancel_where_inputs_are_alike(tmp_path):
    net = Net()
    weights = np.full((64, 2), 0.4, f32)
    weights[0] = 127

    def rows():
        return np.repeat(net.values(200, 1), 64, 1) * (np.arange(64) > 0).astype(f32)

    x = net.input(rows())
    result = Quantized(net, tmp_path, net.MatMul(x, weights), calibration=[{x: rows()}])
    assert result.sqnr() > 20  # To the nearest, every weight that counts would be 0.
