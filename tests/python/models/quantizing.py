"""Quantizing a `Net`, and checking what holds for every result."""

import numpy as np
import onnx
import onnxruntime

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
        _declare_outputs(source, net.feeds)
        options = {"mode": "static", "threads": 1} | options
        calibration = calibration or samples(net, 50)
        self.report = lowbit.quantize_model(source, self.path, calibration, **options)
        self.model = onnx.load(self.path)
        onnx.checker.check_model(self.model, full_check=True)
        session = lowbit.InferenceSession(self.path, threads=1)
        self.nodes = session.profile(net.feeds, runs=1)
        self.actual = session.run(None, net.feeds)
        self.expected = in_onnxruntime(source).run(None, net.feeds)
        self.theirs = in_onnxruntime(self.path).run(None, net.feeds)
        unfused = in_onnxruntime(self.path, optimized=False).run(None, net.feeds)
        # Its integer kernels saturate on some CPUs with the s8 weights of a symmetric file.
        for theirs in [unfused] if options.get("symmetric") else [unfused, self.theirs]:
            for ours, other in zip(self.actual, theirs, strict=True):
                wide = other.astype(np.float64)
                assert np.linalg.norm(ours - wide) <= 0.01 * np.linalg.norm(wide)

    def sqnr(self, where=...):
        pairs = zip(self.expected, self.actual, strict=True)
        return min(sqnr(expected[where], actual[where]) for expected, actual in pairs)

    def precisions(self, ops=PRODUCTS):
        return [node.precision for node in self.nodes if node.op.startswith(ops)]

    def constants(self, dtype):
        arrays = map(onnx.numpy_helper.to_array, self.model.graph.initializer)
        return [array for array in arrays if array.dtype == dtype]


def _declare_outputs(path, feeds):
    """The checker wants the ranks that ONNX cannot infer, such as those of a Loop's results."""
    model = onnx.load(path)
    if not all(value.type.tensor_type.HasField("shape") for value in model.graph.output):
        results = lowbit.InferenceSession(path, threads=1).run(None, feeds)
        for value, result in zip(model.graph.output, results, strict=True):
            code = onnx.helper.np_dtype_to_tensor_dtype(result.dtype)
            value.type.CopyFrom(onnx.helper.make_tensor_type_proto(code, [None] * result.ndim))
        onnx.save(model, path)


def weight_levels(model):
    """The 8-bit weights of either type, as signed levels."""
    arrays = map(onnx.numpy_helper.to_array, model.graph.initializer)
    weights = [array for array in arrays if array.itemsize == 1 and array.ndim > 1]
    return [array.astype(int) - 128 * (array.dtype == np.uint8) for array in weights]


def in_onnxruntime(path, optimized=True):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    if not optimized:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(path, options)
