"""Recurrent layers, products of unusual forms, and sources in 16 bits or partly quantized."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from building import Net, assert_same, f32, u8
from ort_peer import MICROSOFT
from quantizing import Quantized, samples, save, sqnr

import lowbit

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def recurrent(net, kind, x, features=64, hidden=48, **attributes):
    shapes = ((2, GATES[kind] * hidden, depth) for depth in (features, hidden))
    weights = [net.values(*shape) / f32(10) for shape in shapes]
    bias = net.values(2, 2 * GATES[kind] * hidden) / f32(10)
    attributes |= {"hidden_size": hidden, "direction": "bidirectional"}
    return getattr(net, kind)(x, *weights, bias, outputs=2, **attributes)


@pytest.mark.parametrize("mode", ["dynamic", "weight4"])
@pytest.mark.parametrize("kind", GATES)
def test_a_recurrent_layer_has_8_bit_weights(tmp_path, kind, mode):
    net = Net()
    result = Quantized(
        net, tmp_path, *recurrent(net, kind, net.image(9, 2, 64), layout=0), mode=mode
    )
    assert result.report.quantized == ("n0",) and result.sqnr() > 33
    assert result.report.target_bytes < 0.35 * result.report.source_bytes
    is_integer = (kind, mode) == ("LSTM", "dynamic")
    assert [node.op for node in result.nodes] == ["DynamicQuantizeLSTM" if is_integer else kind]


def test_an_lstm_does_not_round_a_few_raw_measurements_together(tmp_path):
    net = Net()
    x = net.input(net.values(9, 2, 3) * f32([[1], [1000]]))
    y, _ = recurrent(net, "LSTM", x, features=3)
    result = Quantized(net, tmp_path, y, mode="dynamic", calibration=[net.feeds], min_sqnr=0)
    assert result.sqnr((..., 0, slice(None))) > 35


def left_gemm(net, **attributes):
    x = net.image(*((7, 40) if attributes.get("transB") else (40, 7)))
    weights = net.values(*((40, 24) if attributes.get("transA") else (24, 40)))
    return net.Gemm(weights, x, net.values(24, 1), alpha=0.5, beta=2.0, **attributes)


def einsum(net, equation, data, weights):
    return net.Einsum(net.image(*data), net.values(*weights), equation=equation)


PRODUCTS = {
    "left": lambda net: net.MatMul(net.values(24, 40), net.image(2, 3, 40, 7)),
    "left of a vector": lambda net: net.MatMul(net.values(24, 40), net.image(40)),
    "left gemm": left_gemm,
    "left gemm, transposed": lambda net: left_gemm(net, transA=1, transB=1),
    "batch of one": lambda net: net.MatMul(net.image(2, 7, 40), net.values(1, 40, 24)),
    "into heads": lambda net: einsum(net, "bsd,dhk->bhsk", (2, 7, 40), (40, 3, 8)),
    "from heads": lambda net: einsum(net, "...hsk,khd -> ...sd", (2, 5, 7, 8), (8, 5, 24)),
    "implicit": lambda net: einsum(net, "cb,ab", (7, 40), (24, 40)),
    "fused": lambda net: net.FusedMatMul(
        net.image(7, 40), net.values(24, 40), transB=1, alpha=0.5, **MICROSOFT
    ),
}


@pytest.mark.parametrize("mode", ["static", "dynamic", "weight8"])
@pytest.mark.parametrize("form", PRODUCTS)
def test_a_product_of_any_form_runs_on_integers(tmp_path, form, mode):
    net = Net()
    result = Quantized(net, tmp_path, PRODUCTS[form](net), mode=mode)
    assert result.report.quantized == ("n0",) and result.sqnr() > 33
    assert result.precisions() == ["int8"]


@pytest.mark.parametrize(("mode", "rows"), [("dynamic", 64), ("dynamic", 1), ("weight8", 64)])
@pytest.mark.parametrize("is_left", [False, True])
def test_a_batch_of_matrices_has_scales_for_each(tmp_path, is_left, mode, rows):
    net = Net()
    weights = net.values(3, 64, 64) * f32([1, 1e-3, 1e3])[:, None, None]
    x = net.image(2, 3, 64, rows) if is_left else net.image(2, 3, rows, 64)
    result = Quantized(net, tmp_path, net.MatMul(*[x, weights][:: 1 - 2 * is_left]), mode=mode)
    assert min(result.sqnr((slice(None), index)) for index in range(3)) > 35
    assert result.report.target_bytes < 0.35 * result.report.source_bytes
    assert result.precisions() == ["int8" if (mode, rows) == ("dynamic", 64) else "f32"]


def test_frequencies_and_filter_banks_are_no_weights(tmp_path):
    net = Net()
    angles = net.MatMul(np.logspace(0, -4, 32, dtype=f32)[:, None], net.image(1, 1, 9))
    bands = net.MatMul(np.eye(16, 64, dtype=f32) + np.eye(16, 64, 1, f32) / 3, net.image(64, 9))
    layer = net.MatMul(net.image(3, 64), net.values(64, 8))
    result = Quantized(net, tmp_path, angles, bands, layer, mode="dynamic")
    assert result.report.quantized == ("n2",)
    for actual, expected in zip(result.actual[:2], result.expected[:2], strict=True):
        assert_same(actual, expected, 1e-6)


def test_fused_attention_has_8_bit_weights(tmp_path):
    net = Net()
    weights, bias = net.values(64, 192) / f32(8), net.values(192)
    y = net.Attention(net.image(2, 9, 64), weights, bias, num_heads=4, **MICROSOFT)
    result = Quantized(net, tmp_path, y, mode="dynamic")
    assert result.sqnr() > 35 and result.report.target_bytes < 0.35 * result.report.source_bytes


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_a_source_in_16_bits_runs_on_integers_from_layer_to_layer(tmp_path, dtype):
    net = Net(22)
    x = net.input(net.values(4, 8, 6, 6).astype(dtype))
    for _ in range(3):
        x = net.Relu(net.Conv(x, (net.values(8, 8, 3, 3) / 6).astype(dtype), pads=[1] * 4))
    source, target = save(net, tmp_path, x), tmp_path / "out.onnx"
    report = lowbit.quantize_model(source, target, [net.feeds], mode="static", exclude=["n4"])
    assert report.quantized == ("n0", "n2")
    session = lowbit.InferenceSession(target)
    (actual,), expected = session.run(None, net.feeds), net.run(x)
    assert actual.dtype == dtype and sqnr(expected.astype(f32), actual.astype(f32)) > 28
    assert sum(node.op.startswith("Quantize") for node in session.describe()) == 1
    (kept,) = (t for t in onnx.load(target).graph.initializer if t.name.startswith("c2"))
    assert onnx.numpy_helper.to_array(kept).dtype == dtype


@pytest.mark.parametrize("mode", ["static", "dynamic", "weight8"])
def test_the_float_layers_of_a_partly_quantized_source(tmp_path, mode):
    net = Net()
    weights = net.DequantizeLinear(net.values(64, 32, dtype=u8), f32(2**-9), u8(128))
    hidden = net.MatMul(net.qdq(net.image(9, 64), 2**-5, u8(128)), weights)
    result = Quantized(net, tmp_path, net.MatMul(net.Relu(hidden), net.values(32, 8)), mode=mode)
    assert result.report.quantized == ("n5",) and not result.report.unsupported
    assert result.sqnr() > 33 and net.initializers[0] in result.model.graph.initializer


def test_a_second_pass_quantizes_what_the_first_left_out(tmp_path):
    net = Net()
    weights = net.values(64, 64)
    weights[9, 0] = 500  # This channel stays in float, in a product of its own.
    y = net.MatMul(net.MatMul(net.image(9, 64), weights), net.values(64, 8))
    paths = [save(net, tmp_path, y), tmp_path / "once", tmp_path / "twice"]
    lowbit.quantize_model(*paths[:2], samples(net), mode="dynamic", exclude=["n1"])
    report = lowbit.quantize_model(*paths[1:], samples(net), mode="dynamic")
    assert report.quantized == ("n1",) and not report.unsupported
    with pytest.raises(lowbit.InvalidArgumentError, match="twice is already quantized"):
        lowbit.quantize_model(paths[2], tmp_path / "thrice")
