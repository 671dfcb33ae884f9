"""Layers whose weights are several matrices, or lie within a larger operator: recurrent layers,
batched products, and ONNX Runtime's fused attention and embeddings. They get 8 bits, with a scale
for each output."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np
from onnx import NodeProto, helper

from .. import _core
from .._onnx.graph import Graph
from .._onnx.nodes import attribute, operator, optional_input
from .lost_channels import loses_a_channel
from .matrices import Array, Shared, is_ordinary, quantizable
from .plain_products import are_weights
from .raw_inputs import is_raw_input, may_have_huge_channel
from .unsigned import ZERO_POINT, unsigned

_EMBEDDINGS = "com.microsoft.EmbedLayerNormalization"
# For each operator, its inputs that are weights, and the axis along which they share a scale.
_WEIGHTS = {
    **dict.fromkeys(["GRU", "LSTM", "RNN"], ((1, 2), -1)),
    "MatMul": ((1,), -2),
    "com.microsoft.Attention": ((1,), -2),
    _EMBEDDINGS: ((2, 3), -1),
}
STACK_OPERATORS = tuple(_WEIGHTS)
# A model's own input with fewer features is a series of measurements, each with its own range.
_LEAST_RAW_FEATURES = 16


@dataclass(frozen=True)
class RoundedStack:
    levels: Array
    """s8, in the weights' shape."""
    scales: Array
    """f32, in that shape but for a size of 1 along the sum."""


def is_stack(graph: Graph, node: NodeProto) -> bool:
    kind = operator(node)
    if kind not in _WEIGHTS or node.input[0] in graph.constants:
        return False
    arrays = [graph.constants.get(optional_input(node, index)) for index in _WEIGHTS[kind][0]]
    weights = arrays[0]
    if kind == "MatMul" and (
        weights is None or weights.ndim < 3 or not are_weights(weights, weights.shape[-2])
    ):
        return False
    return all(array is not None and array.ndim > 1 and is_ordinary(array) for array in arrays)


def matrices_and_stacks(graph: Graph) -> list[str]:
    """The names of both kinds of layer, in running order."""
    matrices = set(quantizable(graph))
    return [node.name for node in graph.nodes() if node.name in matrices or is_stack(graph, node)]


def stacks_among(graph: Graph, layers: Iterable[str]) -> list[NodeProto]:
    return [node for node in map(graph.node, layers) if is_stack(graph, node)]


class Stacks:
    """Rounds each constant once, however often a budget rewrites the model."""

    def __init__(self) -> None:
        self._rounded: dict[tuple[str, int], RoundedStack] = {}

    def rounded(self, graph: Graph, node: NodeProto, index: int) -> RoundedStack:
        name, axis = node.input[index], _WEIGHTS[operator(node)][1]
        if (name, axis) not in self._rounded:
            moved = np.moveaxis(graph.constants[name], axis, -1)
            rows = _rows(moved, -1).astype(np.float32, copy=False)
            parts = _core.round_blocks(rows, 8, rows.shape[1], False)
            self._rounded[name, axis] = RoundedStack(
                *(np.moveaxis(part.reshape(*moved.shape[:-1], -1), -1, axis) for part in parts)
            )
        return self._rounded[name, axis]

    def loses_a_channel(self, graph: Graph, node: NodeProto) -> bool:
        """It goes by the weights that read the layer's input."""
        if operator(node) == _EMBEDDINGS:
            return False
        axis, rounded = _WEIGHTS[operator(node)][1], self.rounded(graph, node, 1)
        restored = _rows(rounded.levels * rounded.scales, axis)
        rows = _rows(graph.constants[node.input[1]], axis)
        return loses_a_channel(
            rows, restored.__getitem__, is_raw=is_raw_input(graph, node.input[0])
        )

    def store(self, graph: Graph, shared: Shared, node: NodeProto) -> None:
        """The layer still computes in float. Runtimes work out a Cast and a Mul of constants as
        they load a model, whereas ONNX Runtime would repeat a DequantizeLinear in each run."""

        def add(name: str, rounded: RoundedStack) -> str:
            dtype = graph.constants[name].dtype
            levels = graph.add_constant(f"{name}_quantized", rounded.levels)
            scales = graph.add_constant(f"{name}_scale", rounded.scales)
            wide = _cast(graph, levels, np.dtype(np.float32))
            value = graph.add_node("Mul", [wide, scales], f"{name}_scaled")
            return value if dtype == np.float32 else _cast(graph, value, dtype)

        for index in _WEIGHTS[operator(node)][0]:
            rounded = self.rounded(graph, node, index)
            value = shared.value(("stored", id(rounded)), partial(add, node.input[index], rounded))
            graph.set_input(node, index, value)

    def make_lstm_dynamic(self, graph: Graph, shared: Shared, node: NodeProto) -> None:
        """The node, for which `has_dynamic_form` holds, becomes a DynamicQuantizeLSTM."""
        for index, place in ((1, 8), (2, 10)):
            name, rounded = node.input[index], self.rounded(graph, node, index)
            scales = rounded.scales[..., 0]
            for where, role, array in (
                (index, "quantized", unsigned(rounded.levels.swapaxes(1, 2))),
                (place, "scale", scales),
                (place + 1, "zero_point", np.full(scales.shape, ZERO_POINT)),
            ):
                add = partial(graph.add_constant, f"{name}_{role}", array)
                graph.set_input(node, where, shared.value(("lstm", id(rounded), role), add))
        others = [item for item in node.attribute if item.name not in ("layout", "hidden_size")]
        del node.attribute[:]
        node.attribute.extend([*others, helper.make_attribute("hidden_size", scales.shape[1] // 4)])
        node.op_type, node.domain = "DynamicQuantizeLSTM", "com.microsoft"
        graph.import_domain(node.domain)


def has_dynamic_form(graph: Graph, node: NodeProto) -> bool:
    """Whether it is an LSTM that ONNX Runtime's operator can compute, with one range for its whole
    input."""
    if operator(node) != "LSTM" or attribute(node, "layout"):
        return False
    rows = _rows(graph.constants[node.input[1]], -1)
    if is_raw_input(graph, node.input[0]) and rows.shape[1] < _LEAST_RAW_FEATURES:
        return False
    return rows.dtype == np.float32 and not may_have_huge_channel(graph, node.input[0], rows)


def _rows(array: Array, axis: int) -> Array:
    return np.moveaxis(array, axis, -1).reshape(-1, array.shape[axis])


def _cast(graph: Graph, value: str, dtype: np.dtype[np.generic]) -> str:
    code = helper.np_dtype_to_tensor_dtype(dtype)
    return graph.add_node("Cast", [value], f"{value}_cast", to=code)
