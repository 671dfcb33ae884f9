"""Quantizing the layers within If, Loop and Scan."""

import numpy as np
import onnx
import pytest
from building import Net, assert_same, f32, ints, precisions
from onnx import TensorProto, helper, numpy_helper
from quantizing import Quantized, in_onnxruntime, save, sqnr, weight_levels

import lowbit

WIDTH = 64
# The least SQNR of two layers on normal data, and the precision of their kernels.
MODES = {
    "static": (30, "int8"),
    "dynamic": (33, "int8"),
    "weight8": (35, "int8"),
    "weight4": (14, "int8"),
    "f16": (55, "f16"),
}


def info(name, shape=None, code=TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, code, shape)


def node(op_type, inputs, output, name=None, **attributes):
    return helper.make_node(op_type, inputs, [output], name, **attributes)


def matrix(net):
    return net.values(WIDTH, WIDTH) / f32(8)


def branch(x, shared, own, activation):
    """Both branches use the same names, as in a merged decoder."""
    nodes = [
        node("MatMul", [x, shared], "a", "first"),
        node(activation, ["a"], "b"),
        node("Transpose", ["own"], "w"),
        node("MatMul", ["b", "w"], "c", "second"),
    ]
    return helper.make_graph(
        nodes, "branch", [], [info("c")], [numpy_helper.from_array(own, "own")]
    )


def merged(net):
    x, shared, own = net.image(20, WIDTH), net.constant(matrix(net)), matrix(net)
    branches = {
        "then_branch": branch(x, shared, own, "Relu"),
        "else_branch": branch(x, shared, own, "Abs"),
    }
    return net.If(net.input(np.array(True)), **branches)


def both_ways(net, count=10):
    return [{"x0": net.values(20, WIDTH), "x1": np.array(i % 2 == 0)} for i in range(count)]


def precisions_in_branch(model, condition):
    """A session describes a branch's nodes only if the condition is a constant."""
    model = onnx.load_from_string(model.SerializeToString())
    model.graph.input.pop()
    model.graph.initializer.append(numpy_helper.from_array(np.array(condition), "x1"))
    nodes = lowbit.InferenceSession(model.SerializeToString()).describe()
    return precisions(nodes, "MatMul")


def inner_nodes(model):
    bodies = (a.g for each in model.graph.node for a in each.attribute if a.HasField("g"))
    return [each for body in bodies for each in body.node]


@pytest.mark.parametrize("mode", MODES)
def test_both_branches_are_quantized_and_share_their_weights(tmp_path, mode):
    net = Net()
    result = Quantized(net, tmp_path, merged(net), mode=mode, calibration=both_ways(net))
    assert len(result.report.quantized) == 4 and not result.report.unsupported
    assert [each.op_type for each in result.model.graph.node] == ["If"]
    arrays = map(numpy_helper.to_array, result.model.graph.initializer)
    assert sum(array.size >= WIDTH**2 / 2 for array in arrays) == 2
    source, session = in_onnxruntime(tmp_path / "float.onnx"), lowbit.InferenceSession(result.path)
    for feeds in both_ways(net, 2):
        assert sqnr(source.run(None, feeds)[0], session.run(None, feeds)[0]) > MODES[mode][0]
    for branch_taken in (False, True):
        assert precisions_in_branch(result.model, branch_taken) == [MODES[mode][1]] * 2


def test_a_name_is_excluded_in_both_branches(tmp_path):
    net = Net()
    options = {"mode": "dynamic", "exclude": ["first"], "calibration": both_ways(net)}
    result = Quantized(net, tmp_path, merged(net), **options)
    kinds = [each.op_type for each in inner_nodes(result.model) if "MatMul" in each.op_type]
    assert kinds == ["MatMul", "MatMulInteger"] * 2


def test_a_branch_that_no_sample_takes_gets_no_ranges(tmp_path):
    net = Net()
    result = Quantized(net, tmp_path, merged(net), calibration=both_ways(net, 20)[::2])
    assert len(result.report.quantized) == len(result.report.kept) == 2
    feeds = both_ways(net, 2)[1]
    (expected,) = in_onnxruntime(tmp_path / "float.onnx").run(None, feeds)
    assert_same(lowbit.InferenceSession(result.path).run(None, feeds)[0], expected, 1e-5)


def loop(net, nodes, steps=3):
    """`nodes` compute "next" from "state"."""
    inputs = [info("i", [], TensorProto.INT64), info("go", [], TensorProto.BOOL), info("state")]
    outputs = [info("go", [], TensorProto.BOOL), info("next")]
    body = helper.make_graph(nodes, "body", inputs, outputs)
    return net.Loop(np.int64(steps), np.array(True), net.image(20, WIDTH), body=body)


@pytest.mark.parametrize("mode", ["static", "dynamic", "weight4", "f16"])
@pytest.mark.parametrize("grows", [False, True])
def test_ranges_cover_every_iteration_of_a_loop(tmp_path, mode, grows):
    net = Net()
    nodes = [node("MatMul", ["state", net.constant(2 * matrix(net))], "y", "step")]
    nodes.append(node("Concat", ["y"] * (1 + grows), "next", axis=0))
    result = Quantized(net, tmp_path, loop(net, nodes), mode=mode)
    assert result.report.quantized == ("step",)
    assert result.sqnr() > MODES[mode][0] - 3


def test_a_branch_within_a_loop(tmp_path):
    net = Net()
    shared = net.constant(matrix(net))
    branches = {
        "then_branch": branch("state", shared, matrix(net), "Relu"),
        "else_branch": helper.make_graph([node("Neg", ["state"], "c")], "other", [], [info("c")]),
    }
    nodes = [node("Equal", ["i", net.constant(ints(1)[0])], "is_second")]
    result = Quantized(
        net, tmp_path, loop(net, [*nodes, node("If", ["is_second"], "next", **branches)])
    )
    assert result.report.quantized == ("first", "second") and result.sqnr() > 28


@pytest.mark.parametrize("mode", ["static", "dynamic"])
def test_a_scan(tmp_path, mode):
    net = Net()
    nodes = [node("MatMul", ["row", net.constant(matrix(net))], "y", "step")]
    body = helper.make_graph(nodes, "body", [info("row")], [info("y")])
    y = net.Scan(net.image(20, WIDTH), body=body, num_scan_inputs=1, scan_output_axes=[1])
    result = Quantized(net, tmp_path, y, mode=mode)
    assert result.report.quantized == ("step",) and result.sqnr() > 33


def test_a_budget_finds_the_worst_layer_of_a_branch(tmp_path):
    net = Net()
    x, nodes, value = net.image(20, WIDTH), [], "x0"
    for index in range(40):
        weights = np.linalg.qr(matrix(net))[0]
        if index in (7, 8):  # The second undoes the first, but loses the small channels.
            sizes = np.where(np.arange(WIDTH) % 2, f32(1), f32(3000))
            weights = weights * sizes if index == 7 else weights / sizes[:, None]
        nodes.append(
            node("MatMul", [value, net.constant(weights)], value := f"v{index}", f"l{index}")
        )
    branches = {
        "then_branch": helper.make_graph(nodes, "deep", [], [info(value)]),
        "else_branch": helper.make_graph([node("Neg", [x], "z")], "other", [], [info("z")]),
    }
    source = save(net, tmp_path, net.If(net.input(np.array(True)), **branches))
    report = lowbit.quantize_model(source, tmp_path / "out", both_ways(net, 2), mode="weight8")
    assert report.kept == ("l8",)
    assert len(weight_levels(onnx.load(tmp_path / "out"))) == 39
