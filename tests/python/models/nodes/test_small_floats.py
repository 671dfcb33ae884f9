"""Floats of 8 and 4 bits, against ml_dtypes and ONNX's reference."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from building import Net, assert_same, f32, ints, ops
from onnx import helper

import lowbit

BYTES = [
    getattr(ml_dtypes, f"float8_{name}") for name in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz")
]
SIGNED = [*BYTES, ml_dtypes.float4_e2m1fn]
POWERS = ml_dtypes.float8_e8m0fnu


def code_of(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def all_values(dtype):
    return np.arange(2 ** ml_dtypes.finfo(dtype).bits, dtype=np.uint8).view(dtype)


def assert_same_floats(actual, expected):
    assert actual.dtype == expected.dtype
    actual, expected = actual.astype(f32), expected.astype(f32)
    assert_same(actual, expected)
    assert_same(np.signbit(actual[actual == 0]), np.signbit(expected[expected == 0]))


def around_every_value(dtype):
    """Each value, each tie between two, and their neighbours in f32."""
    values = np.unique(all_values(dtype).astype(np.float64))
    values = values[np.isfinite(values)]
    values = np.array([2 * values[0] - values[1], *values, 2 * values[-1] - values[-2]])
    with np.errstate(over="ignore"):
        points = np.concatenate(
            [values, (values[1:] + values[:-1]) / 2, [-0.0, 1e30, np.inf]]
        ).astype(f32)
    return np.concatenate([points, *(np.nextafter(points, f32(end)) for end in (-np.inf, np.inf))])


@pytest.mark.parametrize("dtype", [*SIGNED, POWERS])
def test_every_code_is_read(dtype):
    net, values = Net(25), all_values(dtype)
    for x in (net.input(values), values):
        assert_same_floats(net.run(net.Cast(x, to=1)), values.astype(f32))


@pytest.mark.parametrize("dtype", SIGNED)
@pytest.mark.parametrize("saturate", [0, 1])
def test_every_rounding(dtype, saturate):
    net, x = Net(25), around_every_value(dtype)
    x = np.concatenate([x, -x, f32([np.nan] if dtype in BYTES else [])])
    largest = float(ml_dtypes.finfo(dtype).max) if saturate else np.inf
    y = net.Cast(net.input(x), to=code_of(dtype), saturate=saturate)
    assert_same_floats(net.run(y), np.clip(x, -largest, largest).astype(dtype))


@pytest.mark.parametrize("mode", ["up", "down", "nearest"])
@pytest.mark.parametrize("saturate", [0, 1])
def test_powers_of_two(mode, saturate):
    net, x = Net(25), around_every_value(POWERS)
    x = x[np.isfinite(x) & (x >= 2.0**-127)]
    x = np.concatenate([x, f32([0, 1e-42, np.inf, np.nan])])
    y = net.run(net.Cast(net.input(x), to=code_of(POWERS), saturate=saturate, round_mode=mode))
    assert_same_floats(y[:-4], onnx.numpy_helper.to_float8e8m0(x[:-4], saturate, mode))
    # These are as the operator's table has them.
    assert y[-4:].view(np.uint8).tolist() == ([0, 0, 254, 255] if saturate else [255] * 4)


@pytest.mark.parametrize("dtype", SIGNED)
def test_data_movement(dtype):
    net = Net(25)
    values = net.values(3, 5).astype(dtype)
    x = net.input(values[:, ::-1])
    y = net.Concat(
        net.Transpose(x), net.Reshape(net.Gather(values, ints(2), axis=0), ints(5, 1)), axis=1
    )
    assert_same_floats(net.run(y), np.concatenate([values[:, ::-1].T, values[2:].T], 1))


@pytest.mark.parametrize("dtype", SIGNED)
@pytest.mark.parametrize(
    ("shape", "spread"),
    [
        ((), {}),
        ((7,), {"axis": 1}),
        ((2,), {"axis": -3}),
        ((2, 3, 4), {"axis": 1, "block_size": 3}),
    ],
)
def test_quantize_and_dequantize(dtype, shape, spread):
    net = Net(25)
    scale, zero = net.random.uniform(0.01, 1, shape).astype(f32), np.zeros(shape, dtype)
    levels = net.QuantizeLinear(net.image(2, 7, 4), scale, zero, **spread)
    real = net.DequantizeLinear(levels, scale, zero, **spread)
    actual = net.session(levels, real).run(None, net.feeds)
    for pair in zip(actual, net.reference(levels, real), strict=True):
        assert pair[0].dtype == pair[1].dtype
        assert_same(*(each.astype(f32) for each in pair))


def test_microscaled_weights_are_constants_of_their_product():
    net = Net(25)
    levels = net.values(64, 8).astype(ml_dtypes.float4_e2m1fn)
    scales = (2.0 ** net.random.integers(-3, 3, (2, 8))).astype(POWERS)
    x = net.image(3, 64)
    y = net.Relu(
        net.MatMul(x, net.DequantizeLinear(levels, scales, axis=0, block_size=32, output_dtype=1))
    )
    weights = levels.astype(np.float64) * np.repeat(scales.astype(np.float64), 32, 0)
    expected = np.maximum(net.feeds[x] @ weights, 0).astype(f32)
    assert ops(net.check(y, expected=[expected], tolerance=1e-6)) == ["MatMul+Relu"]


def test_they_can_be_classified_but_not_computed_with():
    net, values = Net(25), all_values(ml_dtypes.float8_e5m2)
    x = net.input(values)
    net.check(net.IsNaN(x), net.IsInf(x), expected=[np.isnan(values), np.isinf(values)])
    assert net.session(x).get_inputs()[0].type == "tensor(float8e5m2)"
    with pytest.raises(lowbit.UnsupportedError, match="no arithmetic on f8e5m2"):
        net.session(net.Add(x, x))
