"""Quantizing a `Net`, and checking what holds for every result."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper

import lowbit

PRODUCTS = ("Conv", "MatMul", "Gemm")


def sqnr(expected, actual):
    expected = np.asarray(expected, np.float64)
    return 10 * np.log10(np.sum(expected**2) / np.sum((expected - actual) ** 2))


def samples(net, count=20):
    """New normal values for each float input; an input with infinities is a mask, and stays."""
    for _ in range(count):
        yield {
            name: net.values(*x.shape) if x.dtype.kind == "f" and np.isfinite(x).all() else x
            for name, x in net.feeds.items()
        }


def save(net, folder, *outputs, **options):
    path = folder / "float.onnx"
    onnx.save(onnx.shape_inference.infer_shapes(net.model(*outputs)), path, **options)
    return path


class Quantized:
    """The result passes ONNX's checker, and ONNX Runtime agrees with lowbit on it."""

    def __init__(self, net, folder, *outputs, calibration=None, **options):
        source, self.path = save(net, folder, *outputs), folder / "quantized.onnx"
        options = {"mode": "static", "threads": 1} | options
        calibration = calibration or samples(net, 50)
        self.report = lowbit.quantize_model(source, self.path, calibration, **options)
        self.model = onnx.load(self.path)
        onnx.checker.check_model(self.model, full_check=True)
        session = lowbit.InferenceSession(self.path, threads=1)
        self.nodes = session.profile(net.feeds, runs=1)
        self.actual = session.run(None, net.feeds)
        self.expected = in_onnxruntime(source).run(None, net.feeds)
        in_onnxruntime(self.path).run(None, net.feeds)
        # Unfused, since its integer kernels saturate on some CPUs.
        theirs = in_onnxruntime(_unsigned_weights(self.path), optimized=False).run(None, net.feeds)
        for ours, other in zip(self.actual, theirs, strict=True):
            assert np.linalg.norm(ours - other) <= 0.01 * np.linalg.norm(other)

    def sqnr(self, where=...):
        pairs = zip(self.expected, self.actual, strict=True)
        return min(sqnr(expected[where], actual[where]) for expected, actual in pairs)

    def precisions(self, ops=PRODUCTS):
        return [node.precision for node in self.nodes if node.op.startswith(ops)]

    def constants(self, dtype):
        arrays = map(onnx.numpy_helper.to_array, self.model.graph.initializer)
        return [array for array in arrays if array.dtype == dtype]


def _unsigned_weights(path):
    """The same model with u8 weights for MatMulInteger, whose sums ONNX Runtime never saturates."""
    model = onnx.load(path)
    nodes = []
    for node in model.graph.node:
        if node.op_type == "MatMulInteger":
            _, weights, zero_point = node.input
            real, raised = f"{node.name}_real", f"{node.name}_raised"
            nodes.append(helper.make_node("DequantizeLinear", [weights, "one"], [real]))
            nodes.append(helper.make_node("QuantizeLinear", [real, "one", zero_point], [raised]))
            node.input[1:] = [raised, zero_point, zero_point]
        nodes.append(node)
    if len(nodes) > len(model.graph.node):
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(1), "one"))
        graph = model.graph
        parts = (nodes, graph.name, graph.input, graph.output, graph.initializer)
        graph.CopyFrom(helper.make_graph(*parts))
    return model.SerializeToString()


def in_onnxruntime(path, optimized=True):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    if not optimized:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(path, options)
