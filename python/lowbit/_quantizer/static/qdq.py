"""Writing QuantizeLinear and DequantizeLinear nodes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto

from ..._onnx.graph import Graph
from ..._params import Encoding
from ..unsigned import ZERO_POINT, unsigned
from .products import bias_place, is_depthwise
from .weights import Rounded


class Writer:
    """Only the nodes that it is given read rounded values; every other keeps the float ones."""

    def __init__(self, graph: Graph, *, symmetric: bool) -> None:
        self._graph = graph
        self._symmetric = symmetric
        self._activations: dict[str, str] = {}
        self._parameters: dict[Encoding, list[str]] = {}
        self._weights: dict[int, list[str]] = {}

    def encode_input(self, node: NodeProto, value: str, encoding: Encoding) -> None:
        if value not in self._activations:
            self._activations[value] = self._round_trip(value, encoding)
        for index, name in enumerate(list(node.input)):
            if name == value:
                self._graph.set_input(node, index, self._activations[value])

    def encode_weights(self, node: NodeProto, rounded: Rounded, input_scale: float) -> None:
        graph, name = self._graph, node.input[1]
        place = bias_place(graph, node)
        if id(rounded) not in self._weights:
            # ONNX Runtime's depthwise kernels cannot saturate, and are faster with s8.
            is_signed = self._symmetric or is_depthwise(node, rounded.levels)
            stored = rounded.levels if is_signed else unsigned(rounded.levels)
            self._weights[id(rounded)] = self._constants(name, stored, rounded.scales)
        graph.set_input(node, 1, self._dequantize(name, self._weights[id(rounded)], rounded.axis))
        if place is None:
            return
        holder, index = place
        name, bias = holder.input[index], rounded.biases[node.name]
        if holder is node:
            units = np.resize(np.float32(input_scale) * rounded.scales, bias.size)
            levels = np.rint(bias / units).astype(np.int32)
            real = self._dequantize(name, self._constants(name, levels, units), 0)
        else:
            # ONNX Runtime joins MatMul and Add into a Gemm that runs in float; and with s8
            # activations in opset 21, it then refuses its own graph. It leaves a Sum alone.
            holder.op_type = "Sum"
            real = graph.add_constant(name, bias.astype(np.float32))
        graph.set_input(holder, index, real)

    def _round_trip(self, value: str, encoding: Encoding) -> str:
        graph = self._graph
        if encoding not in self._parameters:
            zero_point = np.array(encoding.zero_point, encoding.dtype)
            self._parameters[encoding] = [
                graph.add_constant(f"{value}_scale", np.float32(encoding.scale)),
                graph.add_constant(f"{value}_zero_point", zero_point),
            ]
        parameters = self._parameters[encoding]
        levels = graph.unique_name(f"{value}_quantized")
        graph.add_node("QuantizeLinear", [value, *parameters], f"{value}_quantize", output=levels)
        # A reader of only the shape would make the producer write floats too.
        for reader in graph.consumers(value):
            if reader.op_type == "Shape":
                graph.set_input(reader, 0, levels)
        return self._dequantize(value, [levels, *parameters])

    def _constants(self, hint: str, levels: NDArray[Any], scales: NDArray[Any]) -> list[str]:
        arrays = {"quantized": levels, "scale": scales}
        if levels.itemsize == 1:  # ONNX Runtime fuses no weights that lack a zero point.
            zero_point = ZERO_POINT if levels.dtype == np.uint8 else 0
            arrays["zero_point"] = np.full(scales.size, zero_point, levels.dtype)
        return [self._graph.add_constant(f"{hint}_{part}", a) for part, a in arrays.items()]

    def _dequantize(self, hint: str, inputs: list[str], axis: int | None = None) -> str:
        output = self._graph.unique_name(f"{hint}_dequantized")
        name = f"{hint}_dequantize"
        return self._graph.add_node("DequantizeLinear", inputs, name, output=output, axis=axis)
