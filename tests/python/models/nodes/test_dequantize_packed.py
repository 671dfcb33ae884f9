"""DequantizePacked, against onnx.reference."""

import re

import numpy as np
import onnx
import pytest
from building import Net, u8

import lowbit

# The specification's table: each format's name, elements and bytes.
FORMATS = re.findall(
    r"\| gguf:(\w+) \| \w+ \| (\d+) \| (\d+) \|", onnx.defs.get_schema("DequantizePacked").doc
)


def unpacked(net, size, name, shape):
    x = net.input(net.values(size, dtype=u8))
    return net.DequantizePacked(x, format=f"gguf:{name}", shape=shape, output_dtype=1)


@pytest.mark.parametrize(("name", "elements", "size"), FORMATS)
def test_random_blocks(name, elements, size):
    net = Net(opset=29)
    y = unpacked(net, 60 * int(size), name, [20, 3 * int(elements)])
    if re.match("iq[123]", name):
        with pytest.raises(lowbit.UnsupportedError, match=f'the format "gguf:{name}"'):
            net.session(y)
    else:
        with np.errstate(all="ignore"):
            net.check(y)


@pytest.mark.parametrize(
    ("size", "shape", "message"),
    [(17, [32], r"must have \[18\]"), (18, [2, 16], "a multiple of 32"), (18, [-32], "-32")],
)
def test_faults_are_named(size, shape, message):
    net = Net(opset=29)
    with pytest.raises(lowbit.Error, match=message):
        net.run(unpacked(net, size, "q4_0", shape))
