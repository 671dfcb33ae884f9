"""Products and tables whose weights stay in 4 or 8 bits."""

import numpy as np
import onnxruntime
import pytest
from building import Net, assert_same, f32, ints, ops, s8, u8
from ml_dtypes import int4, uint4

import lowbit

f16 = np.float16
RANGES = {int4: (-8, 8), uint4: (0, 16), s8: (-128, 128), u8: (0, 256)}


def levels(net, dtype, *shape):
    return net.random.integers(*RANGES[dtype], shape).astype(dtype)


def packed(values, bits):
    values = values.astype(u8)
    if bits == 8:
        return values
    values = np.pad(values, [(0, 0), (0, values.shape[1] % 2)])
    return values[:, ::2] | values[:, 1::2] << 4


def peer(net, output):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    model = net.model(output).SerializeToString()
    return onnxruntime.InferenceSession(model, options).run(None, net.feeds)


def n_bits(net, x, bits=4, block=32, zero_points=None, dtype=f32, **attributes):
    """A node from 75 to 70 channels with a bias, and its weights and bias in float64."""
    blocks = -(-75 // block)
    weights = net.random.integers(0, 2**bits, (70, blocks * block))
    scales, bias = net.values(70, blocks, dtype=dtype), net.values(70, dtype=dtype)
    points, stored = np.full((70, blocks), 2 ** (bits - 1)), ""
    if zero_points == "packed":
        points = net.random.integers(0, 2**bits, points.shape)
        stored = packed(points, bits).ravel()
    elif zero_points == "float":
        points = stored = (points + net.values(70, blocks)).astype(dtype)
    attributes = {"K": 75, "N": 70, "bits": bits, "block_size": block} | attributes
    inputs = [packed(weights, bits).reshape(70, blocks, -1), scales.ravel(), stored, "", bias]
    real = (weights - points.astype(float).repeat(block, 1)) * scales.repeat(block, 1)
    return net.MatMulNBits(x, *inputs, domain="com.microsoft", **attributes), real[:, :75].T, bias


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("block", [16, 32, 256])
@pytest.mark.parametrize("zero_points", [None, "packed", "float"])
@pytest.mark.parametrize(("dtype", "tolerance"), [(f32, 1e-6), (f16, 1e-3)])
def test_matmul_n_bits(bits, block, zero_points, dtype, tolerance):
    net = Net()
    x = net.image(2, 3, 75, dtype=dtype)
    y, weights, bias = n_bits(net, x, bits, block, zero_points, dtype)
    net.check(y, expected=[(net.feeds[x] @ weights + bias).astype(dtype)], tolerance=tolerance)


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("level", range(5))
def test_only_accuracy_level_4_quantizes_the_input(bits, level):
    net = Net()
    x = net.image(6, 75)
    y, weights, bias = n_bits(net, x, bits, zero_points="packed", accuracy_level=level)
    seen = net.feeds[x]
    if level == 4:
        blocks = np.pad(seen, [(0, 0), (0, 21)]).reshape(6, 3, 32).astype(float)
        step = np.abs(blocks).max(-1, keepdims=True) / 127
        seen = (np.rint(blocks / step) * step).reshape(6, 96)[:, :75]
    net.check(y, expected=[(seen @ weights + bias).astype(f32)], tolerance=1e-6)
    together, alone = net.run(y), net.session(y).run(None, {x: net.feeds[x][:1]})[0]
    assert_same(alone, together[:1])


def test_matmul_n_bits_agrees_with_onnx_runtime_and_absorbs_a_residual():
    net = Net()
    y = net.Add(n_bits(net, net.image(4, 75), zero_points="packed")[0], net.image(4, 70))
    assert ops(net.check(y, expected=peer(net, y), tolerance=1e-6)) == ["MatMulNBits+Add"]


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"N": 71}, "71"),
        ({"K": 200}, "the weights have shape"),
        ({"K": 74}, "last axis to be 74"),
        ({"K": -1}, "K is -1"),
        ({"K": 2**63 - 1}, "overflows"),
        ({"block_size": 16}, "the weights have shape"),
        ({"block_size": 0}, "block size is 0"),
        ({"accuracy_level": 5}, "accuracy level is 5"),
        ({"bits": 3}, "3 bits"),
    ],
)
def test_bad_matmul_n_bits(attributes, message):
    net = Net()
    y = n_bits(net, net.input(net.values(2, 75), None), **attributes)[0]
    with pytest.raises(lowbit.Error, match=message):
        net.run(y)


def dequantized(net, dtype, shape, axis, block, real=f32):
    tiles = [shape[axis]]
    if block:
        tiles = [-(-size // block) if i == axis else size for i, size in enumerate(shape)]
    inputs = [
        levels(net, dtype, *shape),
        net.values(*tiles, dtype=real),
        levels(net, dtype, *tiles),
    ]
    return net.DequantizeLinear(*inputs, axis=axis, block_size=block)


@pytest.mark.parametrize("dtype", RANGES)
@pytest.mark.parametrize(("axis", "block"), [(1, 0), (0, 32), (0, 5), (0, 0), (1, 4)])
@pytest.mark.parametrize("form", ["plain", "transpose", "gemm", "f16"])
def test_weight_only_qdq_gives_the_bits_of_the_float_product(dtype, axis, block, form):
    def build(net, weights):
        x = net.input(Net().values(3, 77, dtype=real))
        if form == "gemm":
            return net.Gemm(x, weights, Net().values(19), transB=1)
        return net.MatMul(x, net.Transpose(weights) if form == "transpose" else weights)

    net, folded = Net(), Net()
    real = f16 if form == "f16" else f32
    shape, along = ((19, 77), 1 - axis) if form in ("transpose", "gemm") else ((77, 19), axis)
    weights = dequantized(net, dtype, shape, along, block, real)
    expected = folded.run(build(folded, net.reference(weights)[0]))
    nodes = net.check(build(net, weights), expected=[expected])
    [node] = [each for each in nodes if each.op != "Cast"]
    shares_scales_along_depth = (axis == 0) == (block > 0)
    assert node.kernel.startswith(("w4", "w8")) == shares_scales_along_depth


@pytest.mark.parametrize("dtype", RANGES)
@pytest.mark.parametrize(("axis", "block"), [(0, 0), (1, 0), (0, 4), (1, 16)])
def test_embedding_tables_stay_quantized(dtype, axis, block):
    net = Net()
    indices = net.input(ints(0, 10, -1, 3).reshape(2, 2))
    y = net.Gather(dequantized(net, dtype, (11, 37), axis, block), indices)
    assert [node.kernel for node in net.check(y)] == ["quantized-gather"]
    net.feeds[indices][1, 1] = 11
    with pytest.raises(lowbit.Error, match="index 11 is out of range"):
        net.run(y)


@pytest.mark.parametrize(("dtype", "bits"), [(int4, 4), (uint4, 4), (u8, 4), (u8, 8)])
@pytest.mark.parametrize("has_zero_points", [False, True])
def test_gather_block_quantized(dtype, bits, has_zero_points):
    net = Net()
    per_element = 8 // bits if dtype == u8 else 1
    inputs = [levels(net, dtype, 9, 64 // per_element), net.input(ints(8, 0, -2)), net.values(9, 4)]
    if has_zero_points:
        inputs.append(levels(net, dtype, 9, 4 // per_element))
    y = net.GatherBlockQuantized(*inputs, block_size=16, bits=bits, domain="com.microsoft")
    net.check(y, expected=peer(net, y))


@pytest.mark.parametrize("is_quantized", [False, True])
def test_matmul_absorbs_a_transpose_of_its_second_input(is_quantized):
    net = Net()
    a, b = net.image(2, 3, 5, 9), net.image(2, 3, 70, 9)
    if is_quantized:
        a, b = net.qdq(a, 1 / 32, u8(120)), net.qdq(b, 1 / 32, u8(130))
    y = net.MatMul(a, net.Transpose(b, perm=[0, 1, 3, 2]))
    assert "Transpose" not in [node.op for node in net.check(y, tolerance=1e-6)]
