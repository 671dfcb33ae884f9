"""GroupedMatMul."""

import numpy as np
import pytest
from building import Net, f32, ints

import lowbit


@pytest.mark.parametrize("transposed", [0, 1])
@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(f32, 1e-6), (np.float16, 2**-10), (float, 1e-14)]
)
def test_groups_of_every_size(dtype, tolerance, transposed):
    net = Net(opset=29)
    x, weights, bias = (net.values(*s, dtype=dtype) for s in [(117, 33), (5, 33, 21), (5, 21)])
    chosen = net.random.permutation(np.repeat(range(5), [150, 0, 1, 63, 20])).reshape(117, 2)
    expected = np.einsum("mk,mskn->msn", x.astype(float), weights[chosen]) + bias[chosen]
    stored = weights.swapaxes(1, 2) if transposed else weights
    y = net.GroupedMatMul(net.input(x), stored, net.input(chosen), bias, transB=transposed)
    net.check(y, expected=[expected.astype(dtype)], tolerance=tolerance)


@pytest.mark.parametrize(
    ("x", "weights", "chosen", "bias", "message"),
    [
        ((1, 3), (2, 3, 4), [ints(2)], (2, 4), "the index 2 is out of range for 2 groups"),
        ((1, 3), (2, 3, 4), [ints(-1)], (2, 4), "the index -1"),
        ((1, 3), (2, 3, 4), ints(0), (2, 4), "the indices have shape"),
        ((2, 3), (2, 3, 4), [ints(0)], (2, 4), "the indices have shape"),
        ((1, 4), (2, 3, 4), [ints(0)], (2, 4), "with 3 columns"),
        ((1, 3), (3, 4), [ints(0)], (2, 4), "must have rank 3"),
        ((1, 3), (2, 3, 4), [ints(0)], (4,), "the bias has shape"),
    ],
)
def test_faults_are_named(x, weights, chosen, bias, message):
    net = Net(opset=29)
    inputs = [net.image(*x), net.values(*weights), net.input(chosen), net.values(*bias)]
    with pytest.raises(lowbit.Error, match=message):
        net.run(net.GroupedMatMul(*inputs))
