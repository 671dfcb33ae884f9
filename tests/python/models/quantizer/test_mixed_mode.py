"""What `auto` chooses for each layer, and what the report says is left in float."""

import numpy as np
import pytest
from building import Net, f32, ints
from quantizing import Quantized, samples, save

import lowbit


def tokens(net, images, channels):
    return net.Transpose(net.Reshape(images, ints(1, channels, -1)), perm=[0, 2, 1])


def linear(net, x, inputs, outputs):
    return net.Add(net.MatMul(x, net.values(inputs, outputs) / inputs**0.5), net.values(outputs))


def attention(net, x, width):
    query, key = (linear(net, x, width, width) for _ in range(2))
    scores = net.MatMul(query, net.Transpose(key, perm=[0, 2, 1]))
    return net.MatMul(net.Softmax(net.Mul(scores, f32(0.02))), x)


def detector(net):
    """One convolution and five products, but the convolution does most of the work."""
    x = net.Conv(net.image(1, 32, 16, 16), net.values(16, 32, 4, 4) / 20, strides=[4, 4])
    return linear(net, attention(net, tokens(net, x, 16), 16), 16, 16)


CONVOLUTION, PRODUCT = 16 * 16 * 32 * 16, 16**3


def kinds(result):
    """The operators that the quantized layers have in the file."""
    layers = set(result.report.quantized)
    return [node.op_type for node in result.model.graph.node if node.name in layers]


def test_convolutions_are_static_and_a_transformers_products_dynamic(tmp_path):
    net = Net()
    result = Quantized(net, tmp_path, detector(net), mode="auto")
    assert result.report.mode == "mixed"
    assert kinds(result) == ["Conv", *["MatMulInteger"] * 3]
    assert result.precisions("Conv") == ["int8"] and result.sqnr() > 30
    share = 2 * PRODUCT / (CONVOLUTION + 5 * PRODUCT)
    assert result.report.float_arithmetic == pytest.approx(share)
    assert result.report.float_weights < 0.01


@pytest.mark.parametrize("count", [0, 4])
def test_without_enough_samples_the_report_says_how_much_is_left(tmp_path, count):
    net = Net()
    source = save(net, tmp_path, detector(net))
    report = lowbit.quantize_model(source, tmp_path / "q.onnx", list(samples(net, count)) or None)
    assert report.mode == "dynamic" and (report.quality is None) == (count == 0)
    share = (CONVOLUTION + 2 * PRODUCT) / (CONVOLUTION + 5 * PRODUCT)
    assert report.float_arithmetic == pytest.approx(share)
    assert report.float_weights == pytest.approx((8192 + 48) / (8192 + 48 + 768), abs=0.002)


@pytest.mark.parametrize(("width", "needs_samples"), [(4, True), (64, False)])
def test_arithmetic_decides_whether_samples_are_needed(tmp_path, width, needs_samples):
    net = Net()
    x = tokens(net, net.conv(net.image(1, 16, 8, 8), 16, 16), 16)
    source = save(net, tmp_path, linear(net, linear(net, x, 16, width), width, 4))
    if needs_samples:
        with pytest.raises(lowbit.InvalidArgumentError, match="needs calibration samples"):
            lowbit.quantize_model(source, tmp_path / "q.onnx")
    else:
        assert lowbit.quantize_model(source, tmp_path / "q.onnx").mode == "dynamic"


@pytest.mark.usefixtures("one_byte")
def test_only_the_product_whose_rows_differ_in_size_becomes_dynamic(tmp_path):
    net = Net()
    x = tokens(net, net.conv(net.image(1, 4, 4, 4), 4, 16), 16)
    sizes = np.geomspace(1, 1e4, 16, dtype=f32)[:, None]
    uneven = net.MatMul(net.Mul(linear(net, x, 16, 16), sizes), net.values(16, 16))
    result = Quantized(net, tmp_path, net.Div(uneven, sizes), mode="auto")
    assert kinds(result) == ["Conv", "MatMul", "MatMulInteger"]
    assert result.report.float_arithmetic == 0
    assert result.sqnr() > 24  # The static layers may leave 27 dB on the samples.


@pytest.mark.parametrize(("spread", "is_kept"), [(1, False), (1e6, True)])
def test_a_minor_convolution_is_static_only_if_it_costs_little(tmp_path, spread, is_kept):
    net = Net()
    sizes = np.geomspace(1, spread, 8, dtype=f32)
    x = net.Conv(net.Mul(net.image(1, 1, 2, 8), sizes), net.values(32, 1, 1, 1))
    y = attention(net, tokens(net, net.Div(x, sizes), 32), 32)
    result = Quantized(net, tmp_path, y, mode="auto", min_sqnr=-100)
    assert (result.report.mode, len(result.report.kept)) == [("mixed", 0), ("dynamic", 1)][is_kept]
    assert result.sqnr() > 27


def test_the_arithmetic_of_every_kind_of_layer_counts(tmp_path):
    net = Net()
    x = net.image(5, 2, 16)
    state = net.GRU(x, net.values(1, 24, 16), net.values(1, 24, 8), hidden_size=8)
    grown = net.ConvTranspose(x, net.values(2, 3, 4), strides=[2])
    product = net.Gemm(net.image(16, 6), net.values(16, 7), transA=1)
    result = Quantized(net, tmp_path, state, grown, product, min_sqnr=-100)
    counts = 5 * 2 * 24 * (16 + 8), 5 * 2 * 16 * 3 * 4, 6 * 16 * 7
    assert result.report.float_arithmetic == pytest.approx(counts[0] / sum(counts))
