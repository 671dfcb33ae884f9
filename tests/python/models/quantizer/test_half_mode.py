"""The quantizer's f16."""

import numpy as np
import pytest
from building import Net, f32, ints
from quantizing import Quantized, save

import lowbit


def linear(net, x, size=1.0):
    return net.Add(net.MatMul(x, net.values(32, 32) * f32(size / 6)), net.values(32))


def halved(net, folder, *outputs, **options):
    result = Quantized(net, folder, *outputs, mode="f16", **options)
    assert result.sqnr() > 50
    assert all(y.dtype == f32 for y in result.actual)
    return result


def test_a_convolutional_network_is_cast_only_at_its_ends(tmp_path):
    net = Net()
    x = net.Relu(net.conv(net.image(2, 3, 8, 8), 3, 8))
    x = net.Relu(net.Add(net.conv(x, 8, 8), x))
    x = net.Resize(net.MaxPool(x, kernel_shape=[2, 2]), "", np.array([1, 1, 2, 2], f32))
    x = net.Concat(*reversed(net.Split(x, axis=1, num_outputs=2, outputs=2)), axis=1)
    x = net.GlobalAveragePool(net.ConvTranspose(x, net.values(8, 4, 2, 2)))
    result = halved(net, tmp_path, net.Gemm(net.Flatten(x), net.values(4, 5), net.values(5)))
    assert [node.op_type for node in result.model.graph.node].count("Cast") == 2
    assert result.precisions() == ["f16"] * 4


@pytest.mark.parametrize("hidden", [-np.inf, np.finfo(f32).min])
@pytest.mark.parametrize("is_fed", [False, True])
def test_attention_keeps_its_masks_and_large_scores(tmp_path, hidden, is_fed):
    net = Net()
    x = net.image(2, 6, 32)
    mask = np.where(np.tri(6, dtype=bool), f32(0), f32(hidden))
    if np.isfinite(hidden):
        mask[3] = hidden  # As -inf, this row would give NaN.
    keys = net.Transpose(linear(net, x, 300), perm=[0, 2, 1])
    scores = net.Div(net.MatMul(linear(net, x, 300), keys), f32(5e5))
    weights = net.Softmax(net.Add(scores, net.input(mask) if is_fed else mask))
    result = halved(net, tmp_path, linear(net, net.MatMul(weights, linear(net, x))))
    assert result.precisions("Attention") == ["f32"]


def test_a_written_out_normalisation_keeps_its_squares_and_epsilon(tmp_path):
    net = Net()
    values = net.values(4, 32) * f32(3000)
    values[0] = 0
    x = net.MatMul(net.input(values), net.values(32, 32) / f32(6))
    centred = net.Sub(x, net.ReduceMean(x, ints(-1)))
    variance = net.ReduceMean(net.Mul(centred, centred), ints(-1))
    y = linear(net, net.Div(centred, net.Sqrt(net.Add(variance, f32(1e-12)))))
    assert halved(net, tmp_path, y).precisions("LayerNormalization") == ["f32"]


def test_a_residual_stream_may_outgrow_f16(tmp_path):
    net = Net()
    x = net.image(3, 32)
    stream = net.Add(linear(net, x), np.full(32, 30000, f32))
    for _ in range(3):
        stream = net.Add(stream, net.Add(linear(net, x), np.full(32, 30000, f32)))
    assert halved(net, tmp_path, stream).actual[0].min() > 65504


@pytest.mark.parametrize("size", [1e6, 1e-9])
def test_constants_beyond_f16_stay_in_f32(tmp_path, size):
    net = Net()
    x = net.Mul(net.Mul(linear(net, net.image(3, 32)), f32(size)), f32(1 / size))
    x = net.MatMul(net.MatMul(x, net.values(32, 32) * f32(size)), net.values(32, 32) / f32(size))
    assert halved(net, tmp_path, linear(net, x)).precisions() == ["f16", "f32", "f32", "f16"]


def test_a_value_may_be_an_output_and_be_read_further(tmp_path):
    net = Net()
    hidden = linear(net, net.image(3, 32))
    y = linear(net, net.Reshape(net.Tanh(hidden), net.Shape(hidden)))
    halved(net, tmp_path, hidden, y)


def test_a_recurrent_layer(tmp_path):
    net = Net()
    weights = (net.values(1, 32, depth) / f32(3) for depth in (5, 8))
    outputs = net.LSTM(net.input(net.values(4, 2, 5)), *weights, hidden_size=8, outputs=3)
    assert len(halved(net, tmp_path, *outputs).constants(np.float16)) == 2


def test_a_budget_keeps_a_layer_whose_results_overflow(tmp_path):
    net = Net()
    y = linear(net, linear(net, net.image(3, 32), 20), 4000)
    result = halved(net, tmp_path, y, min_sqnr=50)
    assert result.report.kept == ("n2",)


def test_a_model_in_f16_has_nothing_to_convert(tmp_path):
    net = Net()
    y = net.MatMul(net.image(3, 4, dtype=np.float16), net.values(4, 4, dtype=np.float16))
    with pytest.raises(lowbit.InvalidArgumentError, match="no layer"):
        lowbit.quantize_model(save(net, tmp_path, y), tmp_path / "half.onnx", mode="f16")
