"""Opsets, initializers, indices and output shapes, read as exporters mean them."""

import numpy as np
import onnxruntime
import pytest
from building import Net, assert_same, f32, ints, u8
from onnx import TensorProto, helper, numpy_helper

import lowbit


@pytest.mark.parametrize(("domain", "version"), [("", 30), ("", 99), ("com.microsoft", 2)])
def test_an_unknown_opset_is_refused(domain, version):
    net = Net()
    model = net.model(net.Gelu(net.image(2, 3), domain=domain))
    [opset] = [each for each in model.opset_import if each.domain == domain]
    opset.version = version
    with pytest.raises(lowbit.UnsupportedError, match=f"opset {version}.*the newest supported"):
        lowbit.InferenceSession(model.SerializeToString())


def test_the_last_of_repeated_initializers_counts():
    net = Net()
    y = net.Add(net.input(f32([1])), f32([10]))
    net.initializers.append(numpy_helper.from_array(f32([20]), net.initializers[0].name))
    peer = onnxruntime.InferenceSession(net.model(y).SerializeToString())
    assert_same(net.run(y), peer.run(None, net.feeds)[0])


LOOK_UPS = {
    "Gather": lambda net, i, width: net.Gather(np.ones((2, width), f32), i),
    "GatherND": lambda net, i, width: net.GatherND(np.ones((2, width), f32), i),
    "ScatterND": lambda net, i, width: net.ScatterND(
        np.ones((2, width), f32), i, np.ones(width, f32)
    ),
    "GatherBlockQuantized": lambda net, i, width: net.GatherBlockQuantized(
        np.ones((2, width // 2), u8),
        i,
        np.ones((2, width // 32), f32),
        block_size=32,
        domain="com.microsoft",
    ),
}


@pytest.mark.parametrize("op", LOOK_UPS)
@pytest.mark.parametrize("width", [0, 32])
@pytest.mark.parametrize("is_fed", [False, True])
@pytest.mark.parametrize("index", [2, -3, 2**32])
def test_an_index_out_of_range_is_refused_even_for_empty_rows(op, width, is_fed, index):
    net = Net()
    y = LOOK_UPS[op](net, net.input(ints(index)) if is_fed else ints(index), width)
    with pytest.raises(lowbit.Error, match=f"the index {index} is out of range"):
        net.run(y)


def output_shape(net, output, declared=None):
    model = net.model(output)
    model.graph.output[0].CopyFrom(
        helper.make_tensor_value_info(output, TensorProto.FLOAT, declared)
    )
    return lowbit.InferenceSession(model.SerializeToString()).get_outputs()[0].shape


@pytest.mark.parametrize(
    ("declared", "reported"),
    [
        (None, ["batch", 4]),
        ([None, None], ["batch", 4]),
        (["rows", "columns"], ["rows", 4]),
        ([None, 5], ["batch", 4]),
        ([7], ["batch", 4]),
    ],
)
def test_an_output_reports_its_inferred_shape(declared, reported):
    net = Net()
    assert output_shape(net, net.MatMul(net.image(2, 3), net.values(3, 4)), declared) == reported


def test_a_free_axis_keeps_its_name_only_if_it_keeps_its_size():
    net = Net()
    x = net.input(net.values(1, 2, 8, 8), ["batch", 2, "height", "width"])
    turned = net.Transpose(net.conv(x, 2, 5, strides=[1, 2]), perm=[3, 2, 1, 0])
    assert output_shape(net, turned) == [None, "height", 5, "batch"]
    cut = net.Slice(x, ints(0), ints(512), ints(2))
    assert output_shape(net, cut) == ["batch", 2, None, "width"]


def test_a_reshape_finds_its_free_size_beside_a_copied_one():
    net = Net()
    assert output_shape(net, net.Reshape(net.image(2, 3, 4), ints(0, -1))) == ["batch", 12]


@pytest.mark.parametrize("shape", ["static", [None]])
def test_an_index_is_checked_even_if_only_the_shape_of_its_rows_is_read(shape):
    net = Net()
    rows = LOOK_UPS["GatherBlockQuantized"](net, net.input(ints(2), shape), 32)
    with pytest.raises(lowbit.InvalidArgumentError, match="the index 2 is out of range"):
        net.run(net.Shape(net.Relu(rows)))
