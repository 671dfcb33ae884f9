"""A scale for each channel of a layer's input, where that arrives as floats.

A Mul enlarges the weak channels before they are rounded, and the layer's weights shrink to match,
as in SmoothQuant (Xiao et al., 2023). In the end it becomes a Div by each channel's step, before a
Q node with a scale of 1. Any runtime takes what follows for an ordinary integer layer, and lowbit
runs the Div and the Q as one node.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto

from ..._onnx.graph import Graph
from ..._onnx.nodes import attribute
from ..._onnx.saving import Arrays
from ..._params import Encoding
from .factors import ChannelSizes, Factors, best_factors
from .folding import replace_constant
from .products import scaled_inputs
from .weights import Rounded

# The Mul must repay its time, by leaving so many times less noise.
_LEAST_GAIN = 1.5
# Weights are multiplied by a scale only within these limits, and so stay normal floats.
_ORDINARY_SCALES = (2.0**-30, 2.0**30)


@dataclass(frozen=True)
class Input:
    """A value as some layers read it."""

    value: str
    trailing_axes: int
    """Those after the channels."""

    @property
    def axis(self) -> int:
        return -1 - self.trailing_axes


def smoothable(graph: Graph, layers: Sequence[str]) -> dict[Input, list[NodeProto]]:
    """Each with its readers. Shared weights could not match the factors of two inputs."""
    readers: dict[Input, list[NodeProto]] = {}
    for node in map(graph.node, layers):
        rank = graph.constants[node.input[1]].ndim
        is_matrix = node.op_type in ("MatMul", "Gemm") and not attribute(node, "transA")
        is_plain = node.op_type == "Conv" or (is_matrix and rank == 2)
        if is_plain and graph.sole_consumer(node.input[1]) is node:
            readers.setdefault(Input(node.input[0], rank - 2), []).append(node)
    return readers


class Smoothing:
    """The best factors for the layers' inputs, of which only some are applied."""

    def __init__(
        self, graph: Graph, readers: dict[Input, list[NodeProto]], runs: Iterable[Arrays]
    ) -> None:
        sizes = {each: ChannelSizes(each.axis) for each in readers}
        for values in runs:
            for each, seen in sizes.items():
                seen.add(values[each.value])
        self._readers = readers
        found = {each: best_factors(graph, readers[each], sizes[each]) for each in readers}
        self._pending = {each: best for each, best in found.items() if best.gain >= _LEAST_GAIN}
        self._originals: dict[str, tuple[str, NDArray[Any]]] = {}
        self._products: list[str] = []

    def gains(self) -> dict[str, float]:
        """For each layer, how many times less noise it would have if its input were floats."""
        return {n.name: f.gain for each, f in self._pending.items() for n in self._readers[each]}

    def apply(self, graph: Graph, integers: set[str]) -> bool:
        """To the inputs that are not among `integers`. Tells whether any was left."""
        due = [each for each in self._pending if each.value not in integers]
        for each in due:
            self._scale(graph, each, self._pending.pop(each))
        return bool(due)

    def count_in_steps(
        self, graph: Graph, encodings: dict[str, Encoding], rounded: dict[str, Rounded]
    ) -> None:
        """Makes each Mul a Div that leaves a scale of 1, and brings both dicts up to date."""
        for value in self._products:
            node, encoding = graph.producer(value), encodings[value]
            if node is None or not _ORDINARY_SCALES[0] < encoding.scale < _ORDINARY_SCALES[1]:
                continue
            scale = np.float32(encoding.scale)
            node.op_type = "Div"
            replace_constant(graph, node, 1, scale / graph.constants[node.input[1]])
            encodings[value] = Encoding(encoding.dtype, 1, encoding.zero_point)
            for layer in graph.consumers(value):
                replace_constant(graph, layer, 1, graph.constants[layer.input[1]] * scale)
                weights = rounded[layer.name]
                rounded[layer.name] = replace(weights, scales=weights.scales * scale)

    def undo(self, graph: Graph, layers: Iterable[str]) -> None:
        """Gives these layers their first input and weights again."""
        for node in (graph.node(name) for name in layers if name in self._originals):
            value, weights = self._originals[node.name]
            graph.set_input(node, 0, value)
            replace_constant(graph, node, 1, weights)

    def _scale(self, graph: Graph, read: Input, best: Factors) -> None:
        factors = best.values.astype(np.float32)
        shaped = factors.reshape(-1, *(1,) * read.trailing_axes)
        constant = graph.add_constant(f"{read.value}_smoothing", shaped)
        smoothed = graph.add_node("Mul", [read.value, constant], f"{read.value}_smooth")
        self._products.append(smoothed)
        for node in self._readers[read]:
            weights = graph.constants[node.input[1]]
            self._originals[node.name] = read.value, weights
            graph.set_input(node, 0, smoothed)
            replace_constant(graph, node, 1, scaled_inputs(node, weights, 1 / factors))
