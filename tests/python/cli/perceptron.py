"""A small network in float and in the forms that quantizers write, with its arithmetic in NumPy."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

WIDTH, DEPTH = 24, 4
NAMES = [f"dense{index}" for index in range(DEPTH)]


class Perceptron:
    """Layers of MatMul and Relu. Activation scales are powers of two, so that dividing is exact."""

    def __init__(self):
        random = np.random.default_rng(0)
        self.samples = random.standard_normal((3, 40, WIDTH)).astype(np.float32)
        self.weights = list(
            (random.standard_normal((DEPTH, WIDTH, WIDTH)) / 3.5).astype(np.float32)
        )
        self.weight_scales = [np.abs(weights).max() / 127 for weights in self.weights]
        self.levels = [
            np.rint(weights / scale).astype(np.int8)
            for weights, scale in zip(self.weights, self.weight_scales, strict=True)
        ]
        self.encodings = [(2.0**-5, 128), *[(2.0**-5, 0)] * DEPTH]
        self._nodes, self._constants = [], []

    def float_layer(self, index, x):
        return np.maximum(x.astype(np.float64) @ self.weights[index], 0)

    def rounded(self, position, x):
        scale, zero_point = self.encodings[position]
        return (np.clip(np.rint(x / scale) + zero_point, 0, 255) - zero_point) * scale

    def quantized_layer(self, index, x):
        weights = self.levels[index] * np.float64(self.weight_scales[index])
        return self.rounded(index + 1, np.maximum(x @ weights, 0))

    def save(self, form, path, rename=str):
        self._nodes, self._constants = [], []
        self._add("Identity", [getattr(self, f"_{form}")()], "y")
        for node in self._nodes:
            node.name = rename(node.name)
            for names in (node.input, node.output):
                names[:] = map(rename, names)
        for constant in self._constants:
            constant.name = rename(constant.name)
        x, y = (
            helper.make_tensor_value_info(rename(name), TensorProto.FLOAT, ["n", WIDTH])
            for name in "xy"
        )
        graph = helper.make_graph(self._nodes, form, [x], [y], self._constants)
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
        return path

    def _add(self, op, inputs, output, name=None, **attributes):
        names = []
        for each in inputs:
            names.append(each if isinstance(each, str) else f"c{len(self._constants)}")
            if not isinstance(each, str):
                self._constants.append(numpy_helper.from_array(np.asarray(each), names[-1]))
        outputs = [output] if isinstance(output, str) else output
        self._nodes.append(helper.make_node(op, names, outputs, name or outputs[0], **attributes))
        return output

    def _encoding(self, position):
        return np.float32(self.encodings[position][0]), np.uint8(self.encodings[position][1])

    def _weights(self, index):
        return self.levels[index], self.weight_scales[index], np.int8(0)

    def _float(self):
        x = "x"
        for name, weights in zip(NAMES, self.weights, strict=True):
            x = self._add("Relu", [self._add("MatMul", [x, weights], name)], f"{name}.relu")
        return x

    def _qdq(self):
        def pair(x, position):
            levels = self._add("QuantizeLinear", [x, *self._encoding(position)], f"{x}.q")
            return self._add("DequantizeLinear", [levels, *self._encoding(position)], f"{x}.dq")

        x = pair("x", 0)
        for index, name in enumerate(NAMES):
            weights = self._add("DequantizeLinear", self._weights(index), f"{name}.weights")
            x = self._add("Relu", [self._add("MatMul", [x, weights], name)], f"{name}.relu")
            x = pair(x, index + 1)
        return x

    def _qoperator(self):
        x = self._add("QuantizeLinear", ["x", *self._encoding(0)], "x_quantized")
        for index, name in enumerate(NAMES):
            inputs = [x, *self._encoding(index), *self._weights(index), *self._encoding(index + 1)]
            x = self._add("QLinearMatMul", inputs, f"{name}_quantized")
        return self._add("DequantizeLinear", [x, *self._encoding(DEPTH)], "result")

    def _half(self):
        x = self._add("Cast", ["x"], "x.half", to=TensorProto.FLOAT16)
        for name, weights in zip(NAMES, self.weights, strict=True):
            x = self._add("MatMul", [x, weights.astype(np.float16)], name)
            x = self._add("Relu", [x], f"{name}.relu")
        return self._add("Cast", [x], "result", to=TensorProto.FLOAT)

    def _dynamic(self):
        x = "x"
        for index, name in enumerate(NAMES):
            parts = [f"{x}_{part}" for part in ("quantized", "scale", "zero_point")]
            levels, scale, zero_point = self._add("DynamicQuantizeLinear", [x], parts)
            x = self._add("MatMulInteger", [levels, self.levels[index], zero_point], f"{name}.sums")
            x = self._add("Cast", [x], f"{name}.cast", to=TensorProto.FLOAT)
            scale = self._add("Mul", [scale, self.weight_scales[index]], f"{name}.scale")
            x = self._add("Relu", [self._add("Mul", [x, scale], name)], f"{name}.relu")
        return x
