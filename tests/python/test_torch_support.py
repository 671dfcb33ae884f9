"""The parts of lowbit.torch that need no PyTorch."""

import subprocess
import sys

import numpy as np
import pytest

import lowbit
from lowbit import _core


def test_the_lazy_attribute_says_what_to_install():
    code = "import sys, lowbit; sys.modules['torch'] = None; lowbit.torch"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install 'lowbit[torch]'" in result.stderr
    assert not hasattr(lowbit, "tensorflow")


def fingerprint(matrix):
    return _core.fingerprints(np.uint64([matrix.ctypes.data, matrix.nbytes]).tobytes(), None)


@pytest.mark.parametrize("shape", [(1, 5), (3, 700), (40, 130)])
def test_a_fingerprint_sees_any_byte(shape):
    matrix = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    before = fingerprint(matrix)
    for place in np.ndindex(shape):
        matrix[place] ^= 0x80
        assert fingerprint(matrix) != before, place
        matrix[place] ^= 0x80
    assert fingerprint(matrix) == before


@pytest.mark.parametrize("dtype", ["int8", "int4"])
def test_a_gru_with_quantized_weights_rounds_each_row_by_itself(dtype):
    random, size = np.random.default_rng(0), 13
    levels = random.integers(-8, 8, (2, 3 * size, size))
    scales = random.uniform(0.01, 0.05, (2, 3 * size, 1)).astype(np.float32)
    bias, x = random.normal(size=(2, 3 * size)), random.normal(size=(4, 2, size))
    x[:, 1] *= 1e-3

    def matrix(side):
        values, steps, zeros = np.float32(levels[side] * scales[side]), scales[side], [0] * 3 * size
        if dtype == "int8":
            return lowbit.quantize_per_channel(values, steps.ravel(), zeros, 0, dtype)._native
        return lowbit.quantize_per_block(values, steps, zeros, 1, 16, dtype)._native

    def product(side, rows):
        steps = np.maximum(abs(rows).max(1, keepdims=True) / 127, 1e-30)
        sums = np.rint(rows / steps) * steps @ (levels[side] * scales[side]).T + bias[side]
        return np.split(sums, 3, 1)

    layer = _core.Recurrent("GRU", [[(matrix(0), matrix(1), np.float32(bias.ravel()))]])
    state = np.zeros((2, size))
    outputs, _ = layer.run(np.float32(x), None, [], None)
    for rows, output in zip(x, outputs, strict=True):
        given, kept = product(0, rows), product(1, state)
        update, reset = (1 / (1 + np.exp(-given[i] - kept[i])) for i in range(2))
        state = (1 - update) * np.tanh(given[2] + reset * kept[2]) + update * state
        np.testing.assert_allclose(output, state, atol=1e-5)
    np.testing.assert_array_equal(layer.unpack(0, 0), levels)
