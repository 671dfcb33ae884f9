"""Default files do not saturate in ONNX Runtime, as s8 weights do on x86 CPUs without VNNI."""

import numpy as np
import pytest
from building import Net, f32, s8, u8
from quantizing import Quantized, sqnr


def near_one(net, *shape):
    """Every level is near the highest, so that any two products exceed 16 bits."""
    return net.random.uniform(0.9, 1, shape).astype(f32)


@pytest.mark.parametrize("mode", ["static", "dynamic", "weight8", "weight4"])
def test_products_of_large_levels(tmp_path, mode):
    net = Net()
    hidden = net.MatMul(net.input(near_one(net, 9, 64)), near_one(net, 64, 32))
    y = net.Gemm(hidden, near_one(net, 8, 32), near_one(net, 8), transB=1)
    result = Quantized(net, tmp_path, y, mode=mode, calibration=[net.feeds])
    assert sqnr(result.expected[0], result.theirs[0]) > 35
    assert not result.constants(s8)


@pytest.mark.parametrize(("groups", "outputs"), [(1, 16), (2, 16), (16, 32), (16, 16)])
def test_convolutions_of_large_levels(tmp_path, groups, outputs):
    net = Net()
    x = net.input(near_one(net, 1, 16, 8, 8))
    hidden = net.Conv(x, near_one(net, outputs, 16 // groups, 3, 3), group=groups)
    y = net.Conv(hidden, near_one(net, 4, outputs, 1, 1))
    result = Quantized(net, tmp_path, y, calibration=[net.feeds])
    assert sqnr(result.expected[0], result.theirs[0]) > 35
    assert bool(result.constants(s8)) == (groups == outputs)


def test_a_symmetric_file_has_no_zero_point_but_zero(tmp_path):
    net = Net()
    result = Quantized(net, tmp_path, net.conv(net.image(1, 4, 8, 8), 4, 4), symmetric=True)
    assert not result.constants(u8)
    assert not any(np.any(array) for array in result.constants(s8) if array.ndim < 2)
