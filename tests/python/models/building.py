"""Building small ONNX models, and checking lowbit's results against onnx.reference."""

import numpy as np
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import lowbit

f32, u8, s8, s32, s64 = np.float32, np.uint8, np.int8, np.int32, np.int64


def ints(*values):
    return np.array(values, s64)


def assert_same(actual, expected, tolerance=0.0):
    """Equal in type and shape, and in value within `tolerance` times the largest magnitude."""
    expected = np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if tolerance == 0 or expected.dtype.kind != "f":
        np.testing.assert_array_equal(actual, expected)
    else:
        largest = float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
        np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * largest)


class Net:
    """`net.Conv(x, weights, pads=...)` adds a node; arrays among its inputs become initializers."""

    def __init__(self, opset=21, seed=0):
        self.opset = opset
        self.random = np.random.default_rng(seed)
        self.nodes, self.inputs, self.initializers, self.feeds = [], [], [], {}

    def values(self, *shape, dtype=f32):
        """Normal floats, or integers over their type's full range."""
        if np.dtype(dtype).kind == "f":
            return self.random.standard_normal(shape).astype(dtype)
        limits = np.iinfo(dtype)
        return self.random.integers(limits.min, limits.max, shape, dtype, endpoint=True)

    def input(self, value, shape="static"):
        """An input that is fed `value`. `shape` declares another shape, or with None no rank."""
        value = np.asarray(value)
        name = f"x{len(self.inputs)}"
        element = helper.np_dtype_to_tensor_dtype(value.dtype)
        declared = value.shape if shape == "static" else shape
        self.inputs.append(helper.make_tensor_value_info(name, element, declared))
        self.feeds[name] = value
        return name

    def image(self, *shape, dtype=f32):
        """A random input with a free batch axis."""
        return self.input(self.values(*shape, dtype=dtype), ["batch", *shape[1:]])

    def constant(self, value):
        name = f"c{len(self.initializers)}"
        self.initializers.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def __getattr__(self, op):
        if not op[0].isupper():
            raise AttributeError(op)

        def add(*inputs, outputs=1, **attributes):
            names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
            name = f"n{len(self.nodes)}"
            results = [f"{name}_{index}" for index in range(outputs)]
            self.nodes.append(helper.make_node(op, names, results, name, **attributes))
            return results[0] if outputs == 1 else results

        return add

    def conv(self, x, inputs, outputs, kernel=3, **attributes):
        weights = self.values(outputs, inputs, kernel, kernel) / f32(kernel * inputs**0.5)
        return self.Conv(x, weights, self.values(outputs), pads=[kernel // 2] * 4, **attributes)

    def qdq(self, x, scale, zero_point):
        quantized = self.QuantizeLinear(x, f32(scale), zero_point)
        return self.DequantizeLinear(quantized, f32(scale), zero_point)

    def quantized_weights(self, *shape, axis=0):
        """Per-channel weights behind a DQ node, and their scales.

        Powers of two make float evaluation exact, so that integer operators must match it exactly.
        """
        scales = (2.0 ** self.random.integers(-10, -8, shape[axis])).astype(f32)
        return self.DequantizeLinear(self.values(*shape, dtype=s8), scales, axis=axis), scales

    def quantized_bias(self, scales):
        levels = self.random.integers(-3000, 3000, scales.shape, s32)
        return self.DequantizeLinear(levels, scales.astype(f32), axis=0)

    def quantized_conv(self, x, x_scale, inputs, outputs, kernel=3, **attributes):
        weights, scales = self.quantized_weights(outputs, inputs, kernel, kernel)
        bias = self.quantized_bias(scales * x_scale)
        return self.Conv(x, weights, bias, pads=[kernel // 2] * 4, **attributes)

    def model(self, *outputs):
        results = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self.nodes, "test", self.inputs, results, self.initializers)
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def session(self, *outputs):
        return lowbit.InferenceSession(self.model(*outputs).SerializeToString(), threads=2)

    def run(self, output):
        return self.session(output).run(None, self.feeds)[0]

    def reference(self, *outputs):
        return ReferenceEvaluator(self.model(*outputs)).run(None, self.feeds)

    def check(self, *outputs, expected=None, tolerance=0.0):
        """Compares the outputs with `expected` or the reference, and returns the nodes that ran."""
        session = self.session(*outputs)
        expected = self.reference(*outputs) if expected is None else expected
        for actual, wanted in zip(session.run(None, self.feeds), expected, strict=True):
            assert_same(actual, wanted, tolerance)
        return session.profile(self.feeds, runs=1)


def ops(nodes):
    """What ran, in order, but for the transposes to and from channels-last."""
    return [node.op for node in nodes if node.op != "Transpose"]


def precisions(nodes, op):
    return [node.precision for node in nodes if node.op.startswith(op)]
