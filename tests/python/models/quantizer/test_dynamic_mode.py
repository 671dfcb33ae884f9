"""The quantizer's dynamic int8."""

import numpy as np
import pytest
from building import Net, assert_same, f32, ops
from quantizing import Quantized, sqnr

import lowbit

WIDTH = 128
OUTLIER = 9


def projections(net, x, count=3):
    products = (net.MatMul(x, net.values(WIDTH, WIDTH) / f32(11)) for _ in range(count))
    return [net.Add(product, net.values(WIDTH)) for product in products]


def normalized(net, x, written_out=False):
    gain = np.ones(WIDTH, f32)
    gain[OUTLIER] = 3
    if not written_out:
        return net.LayerNormalization(x, gain, net.values(WIDTH) / f32(100))
    plain = net.LayerNormalization(x, np.ones(WIDTH, f32))
    return net.Add(net.Mul(plain, gain), net.values(WIDTH) / f32(100))


def test_queries_keys_and_values_share_one_quantization(tmp_path):
    net = Net()
    x = net.image(2, 5, WIDTH)
    query, key, value = projections(net, x)
    result = Quantized(net, tmp_path, query, key, net.Add(value, x), mode="dynamic")
    fused = "MatMulInteger+Cast+Mul+Add"
    assert ops(result.nodes) == ["QuantizeRows", fused, fused, fused + "+Add"]
    assert [node.name for node in result.nodes[1:]] == list(result.report.quantized)


def test_a_sentence_has_the_same_bytes_in_any_batch(tmp_path):
    net = Net()
    x = net.input(net.values(3, 7, WIDTH), ["batch", "tokens", WIDTH])
    query, key, value = projections(net, normalized(net, x))
    weights = net.Softmax(net.MatMul(query, net.Transpose(key, perm=[0, 2, 1])))
    (y,) = projections(net, net.MatMul(weights, value), 1)
    session = lowbit.InferenceSession(Quantized(net, tmp_path, y, mode="dynamic").path, threads=2)
    batch = net.values(40, 7, WIDTH) * np.logspace(-3, 3, 40, dtype=f32)[:, None, None]
    batch[1], batch[2] = 0, np.nan
    (together,) = session.run(None, {x: batch})
    for index in (0, 1, 3, 27, 39):
        (alone,) = session.run(None, {x: batch[index : index + 1]})
        assert np.isfinite(alone).all() and alone.tobytes() == together[index].tobytes()


def with_outlier(net, size):
    values = net.values(6, WIDTH)
    values[:, OUTLIER] = size
    return net.input(values)


@pytest.mark.parametrize("written_out", [False, True])
def test_a_channel_with_an_unusual_gain_does_not_crowd_out_the_others(tmp_path, written_out):
    net = Net()
    weights = net.values(WIDTH, 20)
    weights[OUTLIER] = 0  # So the result is made of the small channels alone.
    y = net.MatMul(normalized(net, with_outlier(net, 100), written_out), weights)
    result = Quantized(net, tmp_path, y, mode="dynamic")
    assert result.sqnr() > 35
    assert ops(result.nodes)[-1] == "MatMulInteger+Cast+Mul+MatMul"


def test_an_enormous_weight_and_its_channel_stay_in_float(tmp_path):
    net = Net()
    weights = net.values(WIDTH, 20)
    weights[OUTLIER] = 0
    weights[OUTLIER, 0] = 500
    result = Quantized(net, tmp_path, net.MatMul(with_outlier(net, 1000), weights), mode="dynamic")
    assert result.sqnr((..., slice(1, None))) > 35
    assert_same(result.actual[0][:, 0], result.expected[0][:, 0], 1e-6)


def test_a_large_gain_counts_though_no_other_normalisation_has_it(tmp_path):
    net = Net()
    x = with_outlier(net, 100)
    weights = net.values(WIDTH, 20)
    weights[OUTLIER] = 0
    plain = (net.LayerNormalization(x, np.ones(WIDTH, f32)) for _ in range(15))
    others = [net.MatMul(each, net.values(WIDTH, 2)) for each in plain]
    y = net.MatMul(normalized(net, x), weights)
    result = Quantized(net, tmp_path, y, *others, mode="dynamic")
    assert sqnr(result.expected[0], result.actual[0]) > 35


def test_uneven_channels_are_balanced_against_their_weights(tmp_path):
    net = Net()
    sizes = np.logspace(-1, 1, WIDTH, dtype=f32)
    hidden = net.Relu(net.MatMul(net.image(20, WIDTH), net.values(WIDTH, WIDTH) * sizes))
    y = net.MatMul(hidden, net.values(WIDTH, 20) / sizes[:, None])
    assert Quantized(net, tmp_path, y, mode="dynamic").sqnr() > 35


def test_a_gemm_may_read_the_same_input_transposed(tmp_path):
    net = Net()
    weights = net.values(WIDTH, 20)
    weights[OUTLIER, 0] = 500
    x = net.input(net.values(6, WIDTH))
    outputs = net.Gemm(x, weights), net.Gemm(x, net.values(6, 20), transA=1)
    assert Quantized(net, tmp_path, *outputs, mode="dynamic").sqnr() > 35
