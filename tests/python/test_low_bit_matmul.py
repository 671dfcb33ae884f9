"""MatMul with integer and 16-bit weights, against float64 and int64."""

import ml_dtypes
import numpy as np
import pytest

import lowbit
from lowbit import Encoding, QuantizedTensor, QuantParams

RANGES = {
    "int8": (-128, 127),
    "uint8": (0, 255),
    "int4": (-8, 7),
    "uint4": (0, 15),
    "int2": (-2, 1),
    "uint2": (0, 3),
}
TENSOR, CHANNEL = "tensor", "channel"
GRAINS = [TENSOR, CHANNEL, 7, 32, 128]


def weights_of(random, dtype, grain, outputs=70, depth=300):
    """[outputs, depth] as a quantized tensor, its levels less their zero points, and its scales."""
    low, high = RANGES[dtype]
    levels = random.integers(low, high + 1, (outputs, depth))
    block = depth if grain in (TENSOR, CHANNEL) else grain
    shape = (1, 1) if grain == TENSOR else (outputs, -(-depth // block))
    scales = random.uniform(0.01, 0.1, shape).astype(np.float32)
    points = random.integers(low, high + 1, shape)
    if grain == TENSOR:
        params = QuantParams.per_tensor(scales.item(), points.item())
    elif grain == CHANNEL:
        params = QuantParams.per_channel(scales[:, 0], points[:, 0], 0)
    else:
        params = QuantParams.per_block(scales, points, 1, block)
    stored = levels.astype(getattr(ml_dtypes, dtype, dtype))
    scales, points = (np.repeat(a, block, 1)[:, :depth] for a in (scales, points))
    return QuantizedTensor(stored, params), levels - points, scales.astype(np.float64)


def rounded_rows(x, block):
    """Each block at 127 levels to a side. The factors are f32, so that ties fall alike."""
    parts = []
    for part in np.split(x.astype(np.float32), range(block, x.shape[-1], block), -1):
        largest = np.abs(part).max(-1, keepdims=True)
        parts.append(np.rint(part * (np.float32(127) / largest)) * (largest.astype(float) / 127))
    return np.concatenate(parts, -1)


def assert_near(actual, x, w, bias=0, epsilon=2e-6):
    bound = epsilon * (np.abs(x) @ np.abs(w).T + np.abs(bias))
    assert (np.abs(actual - (x @ w.T + bias)) <= bound).all()


@pytest.mark.parametrize("grain", GRAINS)
@pytest.mark.parametrize("dtype", RANGES)
def test_float_input(dtype, grain):
    random = np.random.default_rng(1)
    weights, levels, scales = weights_of(random, dtype, grain)
    bias = random.normal(size=70).astype(np.float32)
    x = random.normal(size=(3, 9, 300)).astype(np.float32)
    exact = lowbit.MatMul(weights, bias, transposed=True, quantize_input=False)
    assert_near(exact(x), x.astype(float), levels * scales, bias)
    fast = lowbit.MatMul(weights, bias, transposed=True)
    y = fast(x)
    assert_near(y, rounded_rows(x, grain if isinstance(grain, int) else 300), levels * scales, bias)
    np.testing.assert_array_equal(fast(x[1, 2]), y[1, 2])
    np.testing.assert_array_equal(fast(x, pool=lowbit.ThreadPool(3)), y)
    np.testing.assert_array_equal(lowbit.MatMul(weights.permute(1, 0), bias)(x), y)


@pytest.mark.parametrize("dtype", ["int8", "uint4"])
def test_half_input_and_output_with_a_clamp(dtype):
    random = np.random.default_rng(2)
    weights, levels, scales = weights_of(random, dtype, CHANNEL)
    x = random.normal(size=(5, 300)).astype(np.float16)
    y = lowbit.MatMul(weights, transposed=True, input=np.float16, output=np.float16, min=0)(x)
    assert y.dtype == np.float16
    expected = np.maximum(rounded_rows(x, 300) @ (levels * scales).T, 0)
    np.testing.assert_allclose(y, expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_weights_and_bias_of_16_bits(dtype):
    random = np.random.default_rng(3)
    w, bias = random.normal(size=(70, 300)).astype(dtype), random.normal(size=70).astype(dtype)
    x = random.normal(size=(9, 300)).astype(np.float32)
    op = lowbit.MatMul(w, bias, transposed=True)
    assert_near(op(x), x.astype(float), w.astype(float), bias.astype(float))
    assert op.unpack().tobytes() == w.tobytes()


@pytest.mark.parametrize("grain", GRAINS)
@pytest.mark.parametrize("dtype", RANGES)
def test_unpack_gives_the_weights_back(dtype, grain):
    weights = weights_of(np.random.default_rng(4), dtype, grain, 67, 259)[0]
    for options in [
        {},
        {"quantize_input": False},
        {"input": np.uint8},
        {"input": np.int8, "input_scale_per_call": True},
    ]:
        for given in [weights, weights.permute(1, 0)]:
            back = lowbit.MatMul(given, transposed=given is weights, **options).unpack()
            assert (back.dtype, back.params) == (given.dtype, given.params)
            np.testing.assert_array_equal(back.int_repr(), given.int_repr())


def test_unpack_keeps_scales_that_f32_cannot_hold():
    params = QuantParams.per_block([[0.1, 0.2]], 0, 1, 2)
    weights = QuantizedTensor(np.ones((1, 4), np.int8), params)
    assert lowbit.MatMul(weights, transposed=True).unpack().params == params


@pytest.mark.parametrize("grain", GRAINS)
@pytest.mark.parametrize("dtype", ["int8", "uint8", "int4", "uint2"])
@pytest.mark.parametrize("input_type", ["uint8", "int8"])
def test_input_scale_per_call(input_type, dtype, grain):
    random = np.random.default_rng(5)
    weights, levels, scales = weights_of(random, dtype, grain)
    bias = random.normal(size=70).astype(np.float32)
    op = lowbit.MatMul(weights, bias, transposed=True, input=input_type, input_scale_per_call=True)
    low, high = RANGES[input_type]
    x = random.integers(low, high + 1, (3, 4, 300)).astype(input_type)
    a = random.uniform(0.01, 1, (3, 4, 1)).astype(np.float32).astype(float)
    z = random.integers(low, high + 1, (3, 4, 1))
    for params, scale, point in [
        (QuantParams.per_tensor(0.25, 7), 0.25, 7),
        (QuantParams.per_channel(a[:, 0, 0], z[:, 0, 0], 0), a[:, :1], z[:, :1]),
        (QuantParams.per_channel(a[0, :, 0], z[0, :, 0], 1), a[:1], z[:1]),
        (QuantParams.per_block(a, z, 2, 300), a, z),
    ]:
        y = op(QuantizedTensor(x, params))
        assert_near(y, (x.astype(np.int64) - point) * scale, levels * scales, bias)
    fixed = lowbit.MatMul(weights, bias, transposed=True, input=Encoding(input_type, 0.25, 7))
    assert_near(fixed(x), (x.astype(np.int64) - 7) * 0.25, levels * scales, bias)


@pytest.mark.parametrize("dtype", ["int8", "int4"])
@pytest.mark.parametrize("output", [np.int32, np.float16, Encoding(np.uint8, 3.0, 100)])
def test_a_scale_per_call_gives_the_bits_of_a_fixed_one(dtype, output):
    random = np.random.default_rng(6)
    weights, levels, _ = weights_of(random, dtype, CHANNEL)
    bias = random.integers(-999, 999, 70).astype(np.int32)
    x = random.integers(0, 256, (9, 600)).astype(np.uint8)
    options = {"transposed": True, "groups": 2, "output": output}
    op = lowbit.MatMul(weights, bias, input=np.uint8, input_scale_per_call=True, **options)
    y = op(QuantizedTensor(x, QuantParams.per_tensor(0.07, 131)))
    fixed = lowbit.MatMul(weights, bias, input=Encoding(np.uint8, 0.07, 131), **options)(x)
    if isinstance(output, Encoding):
        y, fixed = y.int_repr(), fixed.int_repr()
    np.testing.assert_array_equal(y, fixed)
    if output is np.int32:
        sums = np.einsum(
            "mgk,gnk->mgn", x.reshape(9, 2, -1) - np.int64(131), levels.reshape(2, 35, -1)
        )
        np.testing.assert_array_equal(y, sums.reshape(9, 70) + bias)


def test_leading_dimensions():
    random = np.random.default_rng(7)
    op = lowbit.MatMul(weights_of(random, "int4", 32)[0], transposed=True)
    x = random.normal(size=(4, 6, 320)).astype(np.float32)[::-1, 1:, 10:310]
    wide = np.full((5, 4, 100), 7, np.float32)
    out = wide.transpose(1, 0, 2)[..., 20:90]
    op.reshape(x.shape).run(x, out, pool=lowbit.ThreadPool(2))
    np.testing.assert_array_equal(out, op(x.copy()))
    out[...] = 7
    assert (wide == 7).all()


@pytest.mark.parametrize("dtype", ["int8", "int4"])
def test_rows_of_zeros_and_nans_stay_apart(dtype):
    random = np.random.default_rng(8)
    op = lowbit.MatMul(weights_of(random, dtype, CHANNEL)[0], transposed=True)
    x = random.normal(size=(4, 300)).astype(np.float32)
    x[0], x[1, 5], x[2, 299] = 0, np.nan, np.inf
    y = op(x)
    assert (y[0] == 0).all()
    assert np.isnan(y[1:3]).all()
    np.testing.assert_array_equal(y[3], op(x[3]))
    assert op(x[:0]).shape == (0, 70)


def test_errors_name_their_cause():
    random = np.random.default_rng(9)
    blocks, channels = (weights_of(random, "int4", grain, 4, 64)[0] for grain in (32, CHANNEL))
    per_call = {"input": np.uint8, "input_scale_per_call": True}
    for weights, options, message in [
        (blocks, {"transposed": False}, "blocks lie along the output channels"),
        (blocks, {"groups": 2}, "weights in blocks allow only 1"),
        (channels, {"output": np.int32}, "float input and integer weights need f32 or f16"),
        (channels, {"input_scale_per_call": True}, "a scale for each call needs u8 or s8"),
        (np.ones((4, 64), np.int32), {}, "the weights are s32"),
        (np.ones((4, 64), np.int8), {"weight_scales": [1, 2]}, "there are 2 weight scales"),
        (np.ones((4, 64), ml_dtypes.int4), {"weight_zero_points": 8}, "s4 holds -8 to 7"),
    ]:
        with pytest.raises(lowbit.Error, match=message):
            lowbit.MatMul(weights, **{"transposed": True, **options})
    op, x = lowbit.MatMul(channels, transposed=True, **per_call), np.ones((2, 64), np.uint8)
    with pytest.raises(lowbit.Error, match="must be a quantized tensor"):
        op(x)
    with pytest.raises(lowbit.Error, match="per tensor or per row"):
        op(QuantizedTensor(x, QuantParams.per_channel(np.ones(64), 0, 1)))
