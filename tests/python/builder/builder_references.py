"""The layers' definitions, in float64."""

import itertools

import numpy as np


def close(actual, expected, tolerance=2e-5):
    assert actual.shape == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


def windows(x, kernel, stride, before, after, fill=0.0, dilation=1):
    """[batch, height, width, rows, columns, channels]"""
    pads = [(0, 0), (before, after), (before, after), (0, 0)]
    padded = np.pad(x.astype(np.float64), pads, constant_values=fill)
    reach = [(size - 1) * dilation + 1 for size in kernel]
    views = np.lib.stride_tricks.sliding_window_view(padded, reach, axis=(1, 2))
    return np.moveaxis(views[:, ::stride, ::stride, :, ::dilation, ::dilation], 3, -1)


def convolution(x, krsc, groups=1, stride=1, padding=(0, 0), dilation=1):
    patches = windows(x, krsc.shape[1:3], stride, *padding, dilation=dilation)
    pairs = zip(np.split(patches, groups, -1), np.split(krsc, groups), strict=True)
    return np.concatenate([np.einsum("nhwrsc,krsc->nhwk", *pair) for pair in pairs], -1)


def transposed_convolution(x, krsc, groups, stride):
    n, height, width, _ = x.shape
    k, rows, columns, _ = krsc.shape
    y = np.zeros((n, (height - 1) * stride + rows, (width - 1) * stride + columns, k))
    for r, s in itertools.product(range(rows), range(columns)):
        tap = convolution(x, krsc[:, r : r + 1, s : s + 1], groups)
        y[:, r : r + height * stride : stride, s : s + width * stride : stride] += tap
    return y


def softmax(x):
    powers = np.exp(x.astype(np.float64) - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def normalized(x, axes, centers=True):
    x = x.astype(np.float64)
    x = x - x.mean(axes, keepdims=True) * centers
    return x / np.sqrt((x * x).mean(axes, keepdims=True) + 1e-5)


def recurrent(cell, x, w, u, b, d, h, c):
    """As PyTorch's documentation defines them."""
    states = []
    for row in x.astype(np.float64):
        new, old = row @ w.T + b, h @ u.T + d
        if cell == "lstm":
            i, f, g, o = np.split(new + old, 4, -1)
            c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
            h = sigmoid(o) * np.tanh(c)
        elif cell == "gru":
            r, z, _ = np.split(sigmoid(new + old), 3, -1)
            n = np.tanh(np.split(new, 3, -1)[2] + r * np.split(old, 3, -1)[2])
            h = (1 - z) * n + z * h
        else:
            h = np.tanh(new + old) if cell == "rnn_tanh" else np.maximum(new + old, 0)
        states.append(h)
    return [np.stack(states), h, c][: 3 if cell == "lstm" else 2]
