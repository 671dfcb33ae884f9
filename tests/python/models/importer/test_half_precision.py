"""f16 and bf16 models compute in f32, and round where they store, cast or return a value."""

import ml_dtypes
import numpy as np
import pytest
from building import Net, assert_same, f32, ints, ops
from onnx import TensorProto, helper

f16, bf16 = np.float16, ml_dtypes.bfloat16
HALVES = pytest.mark.parametrize("half", [f16, bf16])


def code(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def fed(net, half, *values):
    return net.input(np.array(values, f32).astype(half))


def tiny_sum(net, half):
    """1 + 2^-12, which neither type holds, and the 1."""
    one = fed(net, half, 1, 1)
    return net.Add(one, np.array(2**-12).astype(half)), one


PASSAGES = {
    "nothing": lambda net, x, half: x,
    "view": lambda net, x, half: net.Squeeze(net.Reshape(x, ints(1, 2))),
    "identity": lambda net, x, half: net.Dropout(net.Identity(x)),
    "copies": lambda net, x, half: net.Gather(net.Concat(x, np.zeros(1, half), axis=0), ints(1, 0)),
    "choice": lambda net, x, half: net.Where(net.input([True, True]), x, np.zeros(1, half)),
    "idle cast": lambda net, x, half: net.Cast(x, to=code(half)),
    "scatter": lambda net, x, half: net.ScatterElements(
        x, ints(0), np.zeros(1, half), reduction="add"
    ),
}


@HALVES
@pytest.mark.parametrize("passage", PASSAGES)
def test_a_result_reaches_later_nodes_unrounded(half, passage):
    net = Net()
    total, one = tiny_sum(net, half)
    rest = net.Sub(PASSAGES[passage](net, total, half), one)
    net.check(rest, total, expected=[np.full(2, 2**-12).astype(half), np.ones(2, half)])


@HALVES
def test_a_cast_up_reads_the_result_and_a_cast_down_rounds(half):
    net = Net()
    total, one = tiny_sum(net, half)
    wide = net.Cast(total, to=TensorProto.FLOAT)
    rest = net.Sub(net.Cast(wide, to=code(half)), one)
    net.check(wide, rest, expected=[np.full(2, 1 + 2**-12, f32), np.zeros(2, half)])


@HALVES
def test_a_branch_sees_an_outer_result_unrounded(half):
    net = Net()
    total, one = tiny_sum(net, half)
    outputs = [helper.make_empty_tensor_value_info("rest")]
    branch = helper.make_graph([helper.make_node("Sub", [total, one], ["rest"])], "b", [], outputs)
    rest = net.If(net.input(True), then_branch=branch, else_branch=branch)
    net.check(rest, expected=[np.full(2, 2**-12).astype(half)])


@HALVES
def test_a_network_rounds_only_its_output(half):
    def build(net, real):
        def weights(*shape):
            return (net.values(*shape) / 4).astype(half).astype(real)

        x = net.Relu(net.Conv(net.input(weights(2, 3, 5, 5)), weights(4, 3, 3, 3), weights(4)))
        x = net.Gemm(net.Flatten(x), weights(8, 36), weights(8), transB=1, alpha=1e-3)
        x = net.Add(x, net.Gather(weights(5, 8), net.input(ints(4, 0))))
        x = net.MatMul(
            net.LayerNormalization(x, weights(8), weights(8)), net.Transpose(weights(6, 8))
        )
        return net.Softmax(x)

    net, wide = Net(), Net()
    nodes = net.check(build(net, half), expected=[wide.run(build(wide, f32)).astype(half)])
    assert ops(nodes).count("Cast") == 3  # The input, the table's rows and the output.
    assert {node.precision for node in nodes if node.op.startswith("Conv")} == {
        "f16" if half is f16 else "bf16"
    }


def test_an_inner_value_may_pass_the_range_of_f16():
    net = Net()
    a, b = net.input(np.full((1, 64), 40, f16)), net.input(np.full((64, 1), 40, f16))
    x = net.input(f16([[[40000, -40000]]]))
    normalized = net.SkipLayerNormalization(x, x, f16([1, 1]), domain="com.microsoft")
    net.check(net.Gemm(a, b, alpha=0.125), normalized, expected=[f16([[12800]]), f16([[[1, -1]]])])


@HALVES
def test_stored_values_move_as_they_are(half):
    net = Net()
    x = net.input(net.values(2, 3).astype(half))
    session = net.session(net.Concat(x, x, axis=0))
    assert_same(session.run(None, net.feeds)[0], np.vstack([net.feeds[x]] * 2))
    assert ops(session.describe()) == ["Concat"]


def test_a_dequantized_input_is_not_rounded():
    net = Net()
    x = net.DequantizeLinear(net.input(np.uint8([200])), f16(1000))
    net.check(net.Mul(x, f16(2**-10)), expected=[f16([200_000 / 1024])])
