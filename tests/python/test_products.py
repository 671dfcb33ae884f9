import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import lowbit
from lowbit import Encoding

RNG = np.random.default_rng(1)
X = RNG.integers(0, 256, (2, 9, 8, 8), np.uint8)
# [groups, outputs of a group, rows, columns, inputs of a group]
W = RNG.integers(-128, 128, (2, 3, 3, 2, 4), np.int8)
LAYOUTS = {
    "gkrsc": W,
    "grsck": W.transpose(0, 2, 3, 4, 1),
    "krsc": W.reshape(6, 3, 2, 4),
    "kcrs": W.reshape(6, 3, 2, 4).transpose(0, 3, 1, 2),
}


def convolve(x, w, strides=(1, 1), dilations=(1, 1), padding=(0, 0, 0, 0)):
    x = np.pad(x, [(0, 0), padding[::2], padding[1::2], (0, 0)])
    extent = [(size - 1) * step + 1 for size, step in zip(w.shape[2:4], dilations, strict=True)]
    windows = sliding_window_view(x.reshape(*x.shape[:3], len(w), -1), extent, (1, 2))
    windows = windows[:, :: strides[0], :: strides[1], ..., :: dilations[0], :: dilations[1]]
    y = np.einsum("nhwgcrs,gkrsc->nhwgk", windows, w)
    return y.reshape(*y.shape[:3], -1)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_integer_sums_in_every_layout(layout):
    window = {"strides": (2, 1), "dilations": (1, 3), "padding": (1, 0, 2, 3)}
    bias = np.arange(6, dtype=np.int32) * 1000
    conv = lowbit.Convolution(
        LAYOUTS[layout],
        bias,
        groups=2,
        layout=layout,
        input=Encoding(np.uint8, 1, 7),
        output=np.int32,
        weight_zero_points=[-3, 5],
        **window,
    )
    centred = W - np.reshape([-3, 5], (2, 1, 1, 1, 1))
    expected = convolve(X.astype(np.int64) - 7, centred, **window) + bias
    np.testing.assert_array_equal(conv(X, pool=lowbit.ThreadPool(2)), expected)
    np.testing.assert_array_equal(conv.unpack(), LAYOUTS[layout], strict=True)


def test_quantized_tensors_in_and_out():
    # Powers of two keep the float64 reference exact.
    scales = 2.0 ** -np.arange(4, 10)
    weights = lowbit.QuantizedTensor(LAYOUTS["krsc"], lowbit.QuantParams.per_channel(scales, 0, 0))
    x = lowbit.QuantizedTensor(X, lowbit.QuantParams.per_tensor(0.25, 128))
    conv = lowbit.Convolution(
        weights,
        groups=2,
        strides=2,
        padding=1,
        input=Encoding(x.dtype, x.scale, x.zero_point),
        output=Encoding(np.int8, 4, -10),
        min=0,
        max=200,
    )
    real = convolve(x.dequantize().astype(np.float64), W, (2, 2), padding=(1,) * 4) * scales
    np.testing.assert_array_equal(conv(x).dequantize(), np.rint(real.clip(0, 200) / 4) * 4)
    assert conv.unpack().params == weights.params


@pytest.mark.parametrize("transposed", [False, True])
def test_matrix_products(transposed):
    w = W.reshape(8, 18)
    given = w.T if transposed else w
    sums = X.astype(np.int64) @ w
    options = {"transposed": transposed, "input": Encoding(np.uint8, 0.5, 9)}
    plain = lowbit.MatMul(given, output=np.int32, plain_sums=True, **options)
    np.testing.assert_array_equal(plain(X), sums)
    np.testing.assert_array_equal(plain.unpack(), given, strict=True)
    scaled = lowbit.MatMul(given, weight_scales=0.25, **options)
    np.testing.assert_array_equal(scaled(X), (X.astype(np.int64) - 9) @ w / 8)
    real = lowbit.MatMul(given.astype(np.float32), np.ones(18, np.float32), transposed=transposed)
    np.testing.assert_array_equal(real(X.astype(np.float32)), sums + 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": 4}, "Convolution: .*4 groups"),
        ({"layout": "oihw"}, "layout must be one of"),
        ({"strides": 1.5}, "strides must be an integer"),
        ({"padding": (1, 1)}, "padding"),
        ({"weight_scales": np.nan}, "scale"),
        ({"weight_zero_points": 2**40}, "out of range"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(lowbit.InvalidArgumentError, match=message):
        lowbit.Convolution(LAYOUTS["krsc"], input=np.uint8, **options)


def test_an_unknown_option_is_refused():
    with pytest.raises(TypeError, match="'stride'"):
        lowbit.Convolution(LAYOUTS["krsc"], stride=2)
