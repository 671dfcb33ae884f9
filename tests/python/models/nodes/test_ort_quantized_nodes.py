"""What ONNX Runtime's quantizers write beyond the common operators, against ONNX Runtime."""

import numpy as np
import pytest
from building import Net, f32, ops, s8, s32, u8
from onnx import TensorProto, helper
from ort_peer import MICROSOFT, check, free, peer_results

import lowbit


def narrow(net, *shape, dtype):
    """Weights of 7 bits. With 8, ONNX Runtime's sums saturate on some CPUs."""
    return net.values(*shape, dtype=dtype) // 2


def scales(net, *shape):
    return net.random.uniform(0.005, 0.01, shape).astype(f32)


def quantized_lstm(net, dtype, direction, by_channel, states=True):
    count, hidden = 1 + (direction == "bidirectional"), 12
    parameters = []
    for _ in range(2):
        shape = (count, 4 * hidden) if by_channel else (count,)
        parameters += [scales(net, *shape), np.full(shape, 0 if dtype == s8 else 60, dtype)]
    weights = [narrow(net, count, depth, 4 * hidden, dtype=dtype) for depth in (9, hidden)]
    initial = [free(net, count, 3, hidden) if states else "" for _ in range(2)]
    inputs = [free(net, 5, 3, 9), *weights, net.values(count, 8 * hidden), "", *initial, ""]
    options = {"hidden_size": hidden, "direction": direction}
    return net.DynamicQuantizeLSTM(*inputs, *parameters, outputs=3, **options, **MICROSOFT)


@pytest.mark.parametrize("dtype", [u8, s8])
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("by_channel", [False, True])
def test_dynamic_quantize_lstm(dtype, direction, by_channel):
    net = Net()
    outputs = quantized_lstm(net, dtype, direction, by_channel, states=by_channel)
    (node,) = net.check(*outputs, expected=peer_results(net, *outputs), tolerance=4e-6)
    assert "dynamic-gemm" in node.kernel


@pytest.mark.parametrize("dtype", [u8, s8])
@pytest.mark.parametrize("columns", [(), (24,)])
@pytest.mark.parametrize("has_past", [False, True])
def test_quantized_attention(dtype, columns, has_past):
    net = Net()
    data, scale, zero_point = net.DynamicQuantizeLinear(free(net, 2, 5, 8), outputs=3)
    mask = net.input(s32([[1] * (5 + 3 * has_past), [1] * (3 + 3 * has_past) + [0, 0]]))
    inputs = [data, narrow(net, 8, 24, dtype=dtype), net.values(24), scale, scales(net, *columns)]
    inputs += [mask, zero_point, np.asarray(narrow(net, *columns, dtype=dtype))]
    inputs += [net.input(net.values(2, 2, 2, 3, 4))] * has_past
    options = {"num_heads": 2, "unidirectional": int(has_past)}
    outputs = net.QAttention(*inputs, outputs=1 + has_past, **options, **MICROSOFT)
    outputs = outputs if has_past else [outputs]
    ran = net.check(*outputs, expected=peer_results(net, *outputs), tolerance=4e-6)
    assert sum("dynamic-gemm" in node.kernel for node in ran) == 3


@pytest.mark.parametrize("dtype", [u8, s8])
@pytest.mark.parametrize("has_segments", [False, True])
def test_quantized_embed_layer_normalization(dtype, has_segments):
    net = Net()

    def numbers(limit):
        return net.input(net.random.integers(0, limit, (2, 5), s32), ["batch", "length"])

    tables = [net.values(*shape, dtype=dtype) for shape in [(9, 8), (7, 8), (2, 8), (8,), (8,)]]
    groups = [tables, list(scales(net, 5)), list(net.values(5, dtype=dtype))]
    for group in [] if has_segments else groups:
        group[2] = ""
    mask = net.input(s32([[1, 1, 1, 0, 0], [1] * 5]))
    inputs = [numbers(9), numbers(2) if has_segments else "", *tables, mask, *groups[1], *groups[2]]
    outputs = net.QEmbedLayerNormalization(*inputs, outputs=2, **MICROSOFT)
    ran = check(net, *outputs)
    assert ran[:2] == ["Gather", "DequantizeLinear"]  # The table stays in 8 bits.


@pytest.mark.parametrize("kind", [0, 1])
@pytest.mark.parametrize(("outputs", "depth"), [(8, 32), (7, 21)])
def test_matmul_bnb4(kind, outputs, depth):
    net = Net()
    count = outputs * depth
    weights = [net.values((count + 1) // 2, dtype=u8), scales(net, -(-count // 16))]
    options = {"K": depth, "N": outputs, "block_size": 16, "quant_type": kind}
    check(net, net.MatMulBnb4(free(net, 2, 3, depth), *weights, **options, **MICROSOFT))


def block_product(net, zero_points, groups):
    """A node, and its result in float64."""
    levels = net.random.integers(0, 16, (5, 48), u8)
    points = {
        "none": np.full((5, 4), 8),
        "packed": net.random.integers(0, 16, (5, 4), u8),
        "floats": net.random.uniform(0, 16, (5, 4)).astype(f32),
    }[zero_points]

    def packed(values):
        return u8(values[:, ::2] + 16 * values[:, 1::2])

    stored = {"none": "", "packed": packed(points), "floats": points[:, :3]}[zero_points]
    x, factors, bias = free(net, 2, 3, 48), scales(net, 5, 3), net.values(5)
    inputs = [x, packed(levels).reshape(5, 3, 8), factors, stored, s32(groups), bias]
    weights = (levels.astype(float) - points[:, groups]) * factors[:, groups % 3]
    y = net.MatMulNBits(*inputs, K=48, N=5, block_size=16, **MICROSOFT)
    return y, f32(net.feeds[x] @ weights.T + bias)


@pytest.mark.parametrize("zero_points", ["none", "packed", "floats"])
@pytest.mark.parametrize("order", ["plain", "shuffled", "uneven"])
def test_group_indices(zero_points, order):
    net = Net()
    groups = {
        "plain": np.arange(48) // 16,
        "shuffled": net.random.permutation(48) // 16,
        "uneven": net.random.integers(0, 3, 48),
    }[order]
    y, expected = block_product(net, zero_points, groups)
    assert "MatMulNBits" in ops(net.check(y, expected=[expected], tolerance=1e-6))
    if zero_points != "packed":  # With g_idx, ONNX Runtime takes those for 8.
        check(net, y)


def test_a_group_index_out_of_range():
    net = Net()
    with pytest.raises(lowbit.Error, match="in group 3, but there are 3 groups"):
        net.run(block_product(net, "none", np.arange(48) // 12)[0])


def test_empty_weights_leave_only_the_bias():
    net = Net()
    inputs = [free(net, 2, 3, 32), np.zeros((0, 2, 8), u8), np.zeros(0, f32), "", "", net.values(5)]
    check(net, net.MatMulNBits(*inputs, K=32, N=5, block_size=16, **MICROSOFT))


@pytest.mark.parametrize("bias", [(3, 5), (3, 1), (1, 5)])
@pytest.mark.parametrize("is_quantized", [False, True])
@pytest.mark.parametrize("transposes", [0, 1])
def test_qgemm_with_a_matrix_as_bias(bias, is_quantized, transposes):
    net = Net()
    weights = narrow(net, *[(8, 5), (5, 8)][transposes], dtype=s8)
    inputs = [net.input(net.values(3, 8, dtype=u8)), f32(0.02), u8(120)]
    inputs += [
        weights,
        scales(net, 5),
        np.zeros(5, s8),
        net.random.integers(-9000, 9000, bias, s32),
    ]
    inputs += [f32(0.03), u8(100)] * is_quantized
    check(net, net.QGemm(*inputs, alpha=0.7, transB=transposes, **MICROSOFT))


@pytest.mark.parametrize("signs", [(-1, 1, 1), (1, -1, 1), (1, 1, -1), (-1, -1, -1)])
def test_negative_scales(signs):
    net = Net()
    a, b, c = f32([0.02, 0.01, 0.05]) * f32(signs)
    x = net.QuantizeLinear(free(net, 2, 4, 4, 4), a, u8(120))

    def product(op, weights, *bias):
        return getattr(net, op)(x, a, u8(120), weights, b, s8(0), c, u8(100), *bias)

    check(
        net,
        x,
        product("QLinearMatMul", narrow(net, 4, 3, dtype=s8)),
        product("QLinearMatMul", net.input(narrow(net, 4, 4, 3, dtype=s8))),
        product("QLinearConv", narrow(net, 3, 4, 3, 3, dtype=s8), s32([900, -700, 0])),
        net.QLinearAdd(x, a, u8(120), x, b, u8(90), c * f32(1.013), u8(100), **MICROSOFT),
        net.Relu(net.DequantizeLinear(x, a, u8(120))),
    )


def test_channels_last_forms_need_no_transpose():
    net = Net()
    inputs = [
        net.image(2, 7, 7, 4, dtype=u8),
        f32(0.02),
        u8(120),
        narrow(net, 6, 4, 3, 3, dtype=s8),
    ]
    inputs += [scales(net, 6), np.zeros(6, s8), f32(0.05), u8(100)]
    y = net.QLinearConv(*inputs, channels_last=1, pads=[1] * 4, **MICROSOFT)
    y = net.NhwcMaxPool(y, kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1, **MICROSOFT)
    assert "Transpose" not in check(net, y)


@pytest.mark.parametrize("has_zero_points", [False, True])
@pytest.mark.parametrize(("level", "tolerance"), [(0, 1e-6), (4, 2e-2)])
def test_two_bit_weights(has_zero_points, level, tolerance):
    net = Net()
    x, stored, factors = free(net, 3, 80), net.values(5, 3, 8, dtype=u8), scales(net, 5, 3)
    points = net.values(5, 1, dtype=u8) if has_zero_points else np.full((5, 1), 0b10101010, u8)

    def unpacked(packed):
        return (packed[..., None] >> u8([0, 2, 4, 6]) & 3).reshape(5, -1).astype(float)

    blocks = np.arange(80) // 32
    weights = (unpacked(stored)[:, :80] - unpacked(points)[:, blocks]) * factors[:, blocks]
    options = {"K": 80, "N": 5, "block_size": 32, "bits": 2, "accuracy_level": level}
    y = net.MatMulNBits(x, stored, factors, *[points] * has_zero_points, **options, **MICROSOFT)
    net.check(y, expected=[f32(net.feeds[x] @ weights.T)], tolerance=tolerance)
    if level == 0:
        check(net, y)


def test_a_table_of_two_bits():
    net = Net()
    inputs = [net.values(6, 16, dtype=u8), net.input(s32([[5, 0, 2]])), scales(net, 6, 4)]
    check(net, net.GatherBlockQuantized(*inputs, bits=2, block_size=16, **MICROSOFT))


def test_gathering_columns_of_a_quantized_table():
    net = Net()
    table = net.random.integers(-8, 8, (32, 6)).astype(
        helper.tensor_dtype_to_np_dtype(TensorProto.INT4)
    )
    inputs = [table, net.input(s32([[5, 0, 2]])), scales(net, 2, 6)]
    options = {"gather_axis": 1, "quantize_axis": 0, "block_size": 16}
    check(net, net.GatherBlockQuantized(*inputs, **options, **MICROSOFT))
