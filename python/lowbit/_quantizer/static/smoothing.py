"""Shrinking the outlier channels of a product's input, as in SmoothQuant (Xiao et al., 2023).

In a transformer a few channels are many times larger than the rest, and set the scale for all. A
Mul shrinks them before they are rounded, and their rows of the weights grow to match.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto

from ..._onnx.graph import Graph
from ..._onnx.nodes import attribute
from ..._onnx.saving import Arrays
from .folding import replace_constant
from .observation import ChannelRanges
from .placement import Placement

# The Mul must repay its time: the largest channel is at least so many times the median one.
_LEAST_IMBALANCE = 4


def smoothable(
    graph: Graph, layers: Sequence[str], placement: Placement
) -> dict[str, list[NodeProto]]:
    """The inputs of matrix products that arrive as floats, each with its readers. Shared weights
    could not match the factors of two inputs."""
    integers = placement.integer_results()
    readers: dict[str, list[NodeProto]] = {}
    for node in map(graph.node, layers):
        is_plain = node.op_type in ("MatMul", "Gemm") and not attribute(node, "transA")
        is_alone = graph.sole_consumer(node.input[1]) is node
        if is_plain and is_alone and node.input[0] not in integers:
            readers.setdefault(node.input[0], []).append(node)
    return readers


def smooth(graph: Graph, readers: dict[str, list[NodeProto]], runs: Iterable[Arrays]) -> None:
    largest = ChannelRanges()
    for values in runs:
        for name in readers:
            largest.add(name, values[name], axis=-1)
    for name, ranges in largest.items():
        typical = float(np.median(ranges))
        if 0 < _LEAST_IMBALANCE * typical < ranges.max() < np.inf:
            # The square root shares the excess evenly between the input and the weights.
            _shrink(graph, name, readers[name], np.sqrt(np.maximum(ranges, typical)) / typical**0.5)


def _shrink(graph: Graph, value: str, readers: list[NodeProto], factors: NDArray[Any]) -> None:
    inverses = graph.add_constant(f"{value}_smoothing", (1 / factors).astype(np.float32))
    smoothed = graph.add_node("Mul", [value, inverses], f"{value}_smooth")
    for node in readers:
        graph.set_input(node, 0, smoothed)
        along_sum = factors if attribute(node, "transB") else factors[:, None]
        replace_constant(graph, node, 1, graph.constants[node.input[1]] * along_sum)
