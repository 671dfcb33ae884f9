"""What the modes that need no calibration have in common."""

import numpy as np
import onnx
import pytest
from building import Net, assert_same, f32, ints
from onnx import TensorProto, helper, numpy_helper
from quantizing import Quantized

# The options, the products' kernel, the bytes of a weight, and the least SQNR on normal data: a few
# dB under what rounding to that many bits gives.
MODES = {
    "dynamic": ({"mode": "dynamic"}, "dynamic-rows-gemm", 1, 35),
    "weight8": ({"mode": "weight8", "matmul_nbits": False}, "w8-", 1, 40),
    "weight4": ({"mode": "weight4", "matmul_nbits": False}, "w4-", 0.5, 16),
    "nbits8": ({"mode": "weight8"}, "w8-integer", 1, 40),
    "nbits4": ({"mode": "weight4"}, "w4-integer", 0.5, 16),
    "f16": ({"mode": "f16"}, "gemm", 2, 60),
}


class Case:
    def __init__(self, folder, name):
        self.folder = folder
        self.options, self.kernel, self.weight_bytes, self.least_sqnr = MODES[name]

    def check(self, net, *outputs, products=1, **options):
        options |= self.options | {"calibration": [net.feeds]}
        result = Quantized(net, self.folder, *outputs, **options)
        assert result.sqnr() > self.least_sqnr
        assert [y.dtype for y in result.actual] == [y.dtype for y in result.expected]
        on_kernel = [node for node in result.nodes if node.kernel.startswith(self.kernel)]
        if self.options["mode"] == "f16":
            on_kernel = [node for node in on_kernel if node.precision == "f16"]
        assert len(on_kernel) == products
        return result

    def assert_stored_once(self, result, matrix):
        assert result.path.stat().st_size < 1.5 * self.weight_bytes * matrix.size


@pytest.fixture(params=MODES)
def case(request, tmp_path):
    return Case(tmp_path, request.param)


@pytest.mark.parametrize(("opset", "shape"), [(11, (2, 5, 70)), (17, (3, 7)), (21, (64,))])
def test_matmul_of_any_rank_and_depth(case, opset, shape):
    net = Net(opset)
    y = net.MatMul(net.input(net.values(*shape)), net.values(shape[-1], 40))
    result = case.check(net, net.Add(y, net.values(40)))
    assert not any(node.op == "Add" for node in result.nodes)


@pytest.mark.parametrize(
    "attributes", [{}, {"transB": 1}, {"transA": 1, "transB": 1, "alpha": 0.5, "beta": -2.0}]
)
def test_gemm(case, attributes):
    net = Net()
    x = net.input(net.values(45, 6) if "transA" in attributes else net.values(6, 45))
    weights = net.values(20, 45) if "transB" in attributes else net.values(45, 20)
    case.check(net, net.Gemm(x, weights, net.values(20), **attributes))


def test_weights_behind_constant_and_transpose_nodes(case):
    net = Net()
    weights = net.Transpose(net.Constant(value=numpy_helper.from_array(net.values(20, 64))))
    case.check(net, net.MatMul(net.image(4, 64), weights))


def test_channels_and_rows_of_zeros_stay_zero(case):
    net = Net()
    x, weights = net.values(4, 64), net.values(64, 20)
    x[1], weights[:, 3], weights[:32, 5] = 0, 0, 0
    (y,) = case.check(net, net.MatMul(net.input(x), weights)).actual
    assert not y[1].any() and not y[:, 3].any()


@pytest.mark.parametrize("width", [64, 50])
def test_an_embedding_table(case, width):
    net = Net()
    table = net.values(500, width) * np.logspace(-2, 2, 500, dtype=f32)[:, None]
    y = net.Gather(table, net.input(ints(0, 499, -2, 7).reshape(2, 2)))
    result = case.check(net, y, products=0)
    assert result.sqnr((0, 0)) > case.least_sqnr
    case.assert_stored_once(result, table)


def test_shared_weights_are_stored_once(case):
    net = Net()
    matrix = net.values(256, 256)
    weights = net.constant(matrix)
    x = net.image(3, 256)
    outputs = net.MatMul(x, weights), net.Gemm(net.Relu(x), weights)
    case.assert_stored_once(case.check(net, *outputs, products=2), matrix)


@pytest.mark.parametrize("tie", ["transpose", "gemm", "copy"])
def test_tied_weights_are_stored_once_in_at_least_8_bits(case, tie):
    if case.weight_bytes < 1:
        _, case.kernel, case.weight_bytes, case.least_sqnr = MODES[
            "nbits8" if "integer" in case.kernel else "weight8"
        ]
    net = Net()
    matrix = net.values(1000, 64)
    table = net.constant(matrix)
    x = net.image(3, 64)
    if tie == "gemm":
        logits = net.Gemm(x, table, transB=1)
    else:
        logits = net.MatMul(x, matrix.T if tie == "copy" else net.Transpose(table))
    result = case.check(net, logits, net.Gather(table, net.input(ints(5, 999))))
    case.assert_stored_once(result, matrix)


def test_matrices_that_differ_in_one_row_are_not_tied(case):
    net = Net()
    x, weights = net.image(3, 64), net.values(64, 4)
    other = weights * np.array([-1, 1, 1, 1], f32)
    case.check(net, net.MatMul(x, weights), net.MatMul(x, other), products=2)


@pytest.mark.filterwarnings("ignore:divide by zero")  # An exact output has an infinite SQNR.
def test_an_excluded_layer_keeps_the_float_weights_that_it_shares(case):
    net = Net()
    x, weights = net.image(3, 64), net.constant(net.values(64, 20))
    result = case.check(net, net.MatMul(x, weights), net.Gemm(x, weights), exclude=["n1"])
    assert_same(result.actual[1], result.expected[1], 1e-6)


def test_a_branch_shares_the_weights_of_the_main_graph(case):
    net = Net()
    matrix = net.values(256, 256)
    weights = net.constant(matrix)
    hidden = net.MatMul(net.image(3, 256), weights)
    inner = helper.make_tensor_value_info("inner", TensorProto.FLOAT, ["batch", 256])
    product = helper.make_node("MatMul", [hidden, weights], ["inner"])
    body = helper.make_graph([product], "body", [], [inner])
    y = net.If(net.input(np.array(True)), then_branch=body, else_branch=body)
    case.least_sqnr -= 3  # Two layers in a row have twice the noise.
    case.assert_stored_once(case.check(net, y), matrix)


@pytest.mark.parametrize("hidden", [-np.inf, np.finfo(f32).min])
def test_a_table_of_masks_is_no_embedding(case, hidden):
    net = Net()
    masks = np.where(np.tri(40, dtype=bool), f32(0), f32(hidden))
    mask = net.Gather(masks, net.input(ints(0, 20, 39)))
    scores = net.MatMul(net.image(3, 64), net.values(64, 40) / f32(16))
    result = case.check(net, net.Softmax(net.Add(scores, mask)))
    assert result.report.quantized == ("n1",)
    assert not result.actual[0][1, 21:].any()


@pytest.mark.parametrize("name", [name for name in MODES if name != "f16"])
def test_a_model_in_f16(tmp_path, name):
    net = Net()
    rows = net.Gather(net.values(100, 64, dtype=np.float16), net.input(ints(1, 99, 4)))
    y = net.MatMul(rows, net.values(64, 40, dtype=np.float16))
    result = Case(tmp_path, name).check(net, y)
    assert result.model.graph.output[0].type.tensor_type.elem_type == onnx.TensorProto.FLOAT16
