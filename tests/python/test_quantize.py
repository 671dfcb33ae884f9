import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ml_dtypes import bfloat16

import lowbit
from lowbit import Encoding, QuantParams

RANGES = {"uint4": (0, 15), "int4": (-8, 7), "uint2": (0, 3), "int2": (-2, 1)} | {
    name: (np.iinfo(name).min, np.iinfo(name).max)
    for name in ["uint8", "int8", "uint16", "int16", "int32"]
}


def quantized(x, scale, zero_point, dtype):
    steps = np.rint(x.astype(np.float32) * (np.float32(1) / np.asarray(scale, np.float32)))
    return np.clip(np.nan_to_num(steps.astype(np.float64)) + zero_point, *RANGES[dtype])


def dequantized(q, scale, zero_point):
    return (q.astype(np.int64) - zero_point).astype(np.float32) * np.asarray(scale, np.float32)


def near_ties(rng, shape, scale):
    return (rng.integers(-600, 600, shape) / 2 * scale).astype(np.float32)


def along(values, axis, rank):
    return np.moveaxis(np.reshape(values, (-1,) + (1,) * (rank - 1)), 0, axis)


@pytest.mark.parametrize("dtype", RANGES)
@pytest.mark.parametrize("end", [0, 1])
def test_per_tensor_with_an_extreme_zero_point(dtype, end):
    zero_point = RANGES[dtype][end]
    x = near_ties(np.random.default_rng(1), (7, 43), 0.037)
    x[0, :5] = x[-1, -5:] = [np.nan, np.inf, -np.inf, 2.0**32, -1e9]
    q = lowbit.quantize_per_tensor(x, 0.037, zero_point, dtype)
    assert (q.shape, q.dtype, q.scale, q.zero_point) == ((7, 43), dtype, 0.037, zero_point)
    assert q.is_quantized
    assert q.axis is None
    np.testing.assert_array_equal(q.int_repr(), quantized(x, 0.037, zero_point, dtype))
    np.testing.assert_array_equal(q.dequantize(), dequantized(q.int_repr(), 0.037, zero_point))

    encoding = Encoding(dtype, 0.037, zero_point)
    integers = [lowbit.quantize_value(value, encoding) for value in x.flat]
    assert integers == q.int_repr().ravel().tolist()
    assert [lowbit.dequantize_value(i, encoding) for i in integers] == list(q.dequantize().flat)


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(st.lists(st.integers(1, 9), min_size=1, max_size=4), st.data())
def test_channels_and_blocks_on_any_axis_of_any_view(shape, data):
    rank = len(shape)
    dtype = data.draw(st.sampled_from(list(RANGES)))
    axis = data.draw(st.integers(-rank, rank - 1))
    block = data.draw(st.none() | st.integers(1, 5))
    real = data.draw(st.sampled_from([np.float32, np.float16, bfloat16]))
    rng = np.random.default_rng(2)
    x = near_ties(rng, shape, 0.1).astype(real).transpose(data.draw(st.permutations(range(rank))))
    x = x[:: data.draw(st.sampled_from([1, -1, 2]))]

    grid = [x.shape[axis]] if block is None else list(x.shape)
    if block is not None:
        grid[axis] = -(-grid[axis] // block)
    scales = rng.uniform(0.05, 0.5, grid)
    zero_points = rng.integers(*RANGES[dtype], grid, endpoint=True)
    if block is None:
        q = lowbit.quantize_per_channel(x, scales, zero_points, axis, dtype)
        spread = [along(values, axis, rank) for values in (scales, zero_points)]
    else:
        q = lowbit.quantize_per_block(x, scales, zero_points, axis, block, dtype)
        index = np.arange(x.shape[axis]) // block
        spread = [values.take(index, axis) for values in (scales, zero_points)]

    assert (q.axis, q.params.block_size) == (axis % rank, block)
    np.testing.assert_array_equal(q.params.scales, scales.ravel(), strict=True)
    np.testing.assert_array_equal(q.params.zero_points, zero_points.ravel(), strict=True)
    np.testing.assert_array_equal(q.int_repr(), quantized(x, *spread, dtype))
    with np.errstate(over="ignore"):
        expected = dequantized(q.int_repr(), *spread).astype(real)
    np.testing.assert_array_equal(q.dequantize(real), expected, strict=True)


def test_memory_order_stays():
    nchw = near_ties(np.random.default_rng(3), (2, 5, 4, 3), 0.1)
    for x in [nchw, nchw.transpose(0, 2, 3, 1).copy().transpose(0, 3, 1, 2)]:
        q = lowbit.quantize_per_channel(x, np.linspace(0.1, 0.5, 5), 0, 1, np.int8)
        assert q.int_repr().strides == tuple(stride // 4 for stride in x.strides)
        assert q.dequantize().strides == x.strides


def test_requantize_on_a_pool():
    x = near_ties(np.random.default_rng(4), (300, 301), 0.1)
    pool = lowbit.ThreadPool(3)
    q = lowbit.quantize_per_tensor(x, 0.1, 100, np.uint8, pool=pool)
    other = q.requantize(np.int8, QuantParams.per_tensor(0.2, -5), pool=pool)
    assert pool.threads == 3
    np.testing.assert_array_equal(other.int_repr(), quantized(q.dequantize(), 0.2, -5, "int8"))
    assert lowbit.requantize_value(110, Encoding("uint8", 0.5, 100), Encoding("int8", 2, -5)) == -3


def test_parameters_from_a_range():
    assert QuantParams.from_range(-64, 446, np.uint8) == QuantParams.per_tensor(2, 32)
    assert QuantParams.from_range(-14, 3, "int4", symmetric=True) == QuantParams.per_tensor(2, 0)


X = np.zeros((2, 3), np.float32)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X, 0.0, 0, np.uint8), "a scale is 0"),
        ((X, -1.0, 0, np.uint8), "a scale is -1"),
        ((X, np.nan, 0, np.uint8), "a scale is nan"),
        ((X, 1e-60, 0, np.uint8), "positive in f32"),
        ((X, None, 0, np.uint8), "the scale must be a number"),
        ((X, 1.0, 256, np.uint8), "a zero point is 256, but u8 holds 0 to 255"),
        ((X, 1.0, 2**31, np.int32), "a zero point is 2147483648"),
        ((X, 1.0, 2**70, np.int32), "out of range"),
        ((X, 1.0, 0.5, np.uint8), "the zero point must be an integer"),
        ((X, 1.0, 0, np.float32), "f32 is not a quantized type"),
        ((X, 1.0, 0, "qint8"), "qint8"),
        (
            (X.astype(np.float64), 1.0, 0, np.uint8),
            "the input is f64, but must be f32, f16 or bf16",
        ),
        ((None, 1.0, 0, np.uint8), "the input has type object"),
    ],
)
def test_bad_arguments_per_tensor(arguments, message):
    with pytest.raises(lowbit.InvalidArgumentError, match=message):
        lowbit.quantize_per_tensor(*arguments)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 1], [0, 0], 1), "has 3 channels along axis 1"),
        (([1, 1], [0], 0), "2 scales, but 1 zero points"),
        (([1, 1], [0, 0], 2), "axis 2 is out of range"),
        (([1, 0], [0, 0], 0), "a scale is 0"),
        (([1, 1], [0, 0.5], 0), "zero points must be an array of integers"),
        (([1, 1], np.array([0, 2**64 - 1], np.uint64), 0), "zero points must be"),
    ],
)
def test_bad_arguments_per_channel(arguments, message):
    with pytest.raises(lowbit.InvalidArgumentError, match=message):
        lowbit.quantize_per_channel(X, *arguments, np.int8)


def test_blocks_in_the_wrong_layout_are_refused():
    with pytest.raises(lowbit.InvalidArgumentError, match=r"\(3, 2\), but the blocks .* \(2, 3\)"):
        lowbit.quantize_per_block(np.zeros((2, 6), np.float32), np.ones((3, 2)), 0, 1, 2, np.int8)


@pytest.mark.pytorch
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("dtype", ["uint8", "int8", "int32"])
def test_integers_equal_pytorch(dtype):
    import torch

    theirs = getattr(torch, f"q{dtype}")
    rng = np.random.default_rng(5)
    # PyTorch 2.10 adds the zero point after rounding, as lowbit does. 2.13 adds it before, which
    # gives the same integers next to a tie only if it is zero.
    adds_after = torch.quantize_per_tensor(torch.tensor(0.5), 1, 1, theirs).int_repr() == 1
    limit = 128 if adds_after else 1
    for scale in rng.uniform(0.001, 3, 20):
        x = torch.from_numpy(near_ties(rng, (11, 13, 17), scale))
        zero_point = int(rng.integers(0, limit))
        ours = lowbit.quantize_per_tensor(x, scale, zero_point, dtype)
        expected = torch.quantize_per_tensor(x, scale, zero_point, theirs)
        assert torch.equal(torch.from_dlpack(ours.int_repr()), expected.int_repr())
        for axis, channels in enumerate(x.shape):
            scales = torch.from_numpy(scale * rng.choice([0.5, 1, 1.7], channels))
            zero_points = torch.from_numpy(rng.integers(0, limit, channels))
            ours = lowbit.quantize_per_channel(x, scales, zero_points, axis, dtype)
            expected = torch.quantize_per_channel(x, scales, zero_points, axis, theirs)
            assert torch.equal(torch.from_dlpack(ours.int_repr()), expected.int_repr())
