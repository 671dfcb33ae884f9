"""The quantizer's 4- and 8-bit weights."""

import numpy as np
import pytest
from building import Net, assert_same, f32, ints
from quantizing import Quantized, save, sqnr

import lowbit
from lowbit import _core


def restored(weights, bits, block_size, searches=True):
    levels, scales = _core.round_blocks(weights, bits, block_size, searches)
    assert -(2 ** (bits - 1)) <= levels.min() and levels.max() < 2 ** (bits - 1)
    assert scales.dtype == weights.dtype and scales.all()
    return levels * np.repeat(scales.astype(float), block_size, axis=1)[:, : weights.shape[1]]


@pytest.mark.parametrize("bits", [4, 8])
def test_the_search_beats_scales_from_the_largest_magnitude(bits):
    weights = Net().values(96, 200).T
    blocks = weights.reshape(200, 3, 32).astype(float)
    steps = abs(blocks).max(axis=2, keepdims=True) / (2 ** (bits - 1) - 1)
    plain = sqnr(blocks, np.rint(blocks / steps) * steps)
    assert sqnr(weights, restored(weights, bits, 32, searches=False)) == pytest.approx(plain)
    assert sqnr(weights, restored(weights, bits, 32)) > plain + 1


@pytest.mark.parametrize(("dtype", "size"), [(f32, 1e-35), (f32, 1e29), (np.float16, 1e-5)])
def test_weights_of_any_size_keep_their_digits(dtype, size):
    weights = (Net().values(20, 70) * size).astype(dtype)
    assert sqnr(weights, restored(weights, 8, 32)) > 40


def test_a_weight_that_is_not_finite_is_refused():
    with pytest.raises(lowbit.InvalidArgumentError, match="must be finite"):
        _core.round_blocks(np.array([[1, np.nan]], f32), 4, 32, True)


@pytest.mark.parametrize("mode", ["weight4", "weight8"])
@pytest.mark.parametrize("block_size", [16, 256])
def test_both_forms_hold_the_same_weights(tmp_path, mode, block_size):
    net = Net()
    weights = net.values(75, 21)
    y = net.MatMul(net.input(np.eye(75, dtype=f32)), weights)
    expected = restored(weights.T, int(mode[-1]), block_size).T.astype(f32)
    for matmul_nbits in (False, True):
        options = {"mode": mode, "block_size": block_size, "matmul_nbits": matmul_nbits}
        result = Quantized(net, tmp_path, y, calibration=[net.feeds], **options)
        assert_same(result.actual[0], expected, 2e-7 if matmul_nbits else 0)
        assert any(node.domain for node in result.model.graph.node) == matmul_nbits


def test_a_minor_table_keeps_8_bits(tmp_path):
    net = Net()
    indices = net.input(ints(1, 15))
    tables = net.Gather(net.values(1000, 32), indices), net.Gather(net.values(16, 32), indices)
    result = Quantized(net, tmp_path, *tables, mode="weight4")
    major, minor = map(sqnr, result.expected, result.actual)
    assert major < 30 and minor > 40


def test_an_input_that_the_weights_ignore_does_not_crowd_out_the_others(tmp_path):
    net = Net()
    x, weights = net.values(6, 64), net.values(64, 20)
    x[:, 5], weights[5] = 1.7e9, 0
    y = net.MatMul(net.Relu(net.MatMul(net.input(x), weights)), net.values(20, 20))
    result = Quantized(net, tmp_path, y, mode="weight8", calibration=[net.feeds])
    assert result.sqnr() > 35
    assert ["integer" in node.kernel for node in result.nodes] == [False, True]


def correlated(net, mixing):
    """Rows that lie near a few directions, as a model's inner values do."""
    return net.values(100, len(mixing)) @ mixing + net.values(100, mixing.shape[1]) / f32(10)


@pytest.mark.parametrize("matmul_nbits", [False, True])
@pytest.mark.parametrize("dtype", [f32, np.float16])
def test_samples_let_weights_make_up_for_each_other(tmp_path, dtype, matmul_nbits):
    net = Net()
    mixing, weights = net.values(8, 80), net.values(80, 40, dtype=dtype)
    x = correlated(net, mixing).astype(dtype)
    y = net.MatMul(net.input(x), weights)
    calibration = [{"x0": correlated(net, mixing).astype(dtype)} for _ in range(20)]
    options = {"mode": "weight4", "matmul_nbits": matmul_nbits, "calibration": calibration}
    result = Quantized(net, tmp_path, y, **options)
    nearest = sqnr(x.astype(float) @ weights, x @ restored(weights.T, 4, 32).T)
    assert result.sqnr() > nearest + 6
    assert result.report.quality.samples == 4
    assert result.report.quality.sqnr == pytest.approx(result.sqnr(), abs=1)


def test_random_tokens_stand_in_for_samples(tmp_path):
    net = Net()
    table = np.concatenate([correlated(net, net.values(8, 64))] * 10) + net.values(1000, 64) / 10
    weights, tokens = net.values(64, 40), net.random.integers(1000, size=(1, 50))
    rows = net.Gather(table, net.input(tokens, ["batch", "tokens"]))
    source = save(net, tmp_path, net.MatMul(net.Identity(rows), weights))
    lowbit.quantize_model(source, tmp_path / "out", mode="weight4", exclude=["n0"])
    (actual,) = lowbit.InferenceSession(tmp_path / "out").run(None, net.feeds)
    expected = table[tokens].astype(float) @ weights
    nearest = sqnr(expected, table[tokens] @ restored(weights.T, 4, 32).T)
    assert sqnr(expected, actual) > nearest + 6


def test_a_matrix_keeps_8_bits_if_4_would_lose_a_channel(tmp_path):
    net = Net()
    x, weights = net.values(6, 64), net.values(64, 200)
    x[:, 5], weights[5] = 12 * x[:, 5], weights[5] / 12
    source = save(net, tmp_path, net.MatMul(net.input(x), weights))
    assert lowbit.quantize_model(source, tmp_path / "out", mode="weight4").quantized == ("n0",)
    (actual,) = lowbit.InferenceSession(tmp_path / "out").run(None, net.feeds)
    assert sqnr(x.astype(float) @ weights, actual) > 28
