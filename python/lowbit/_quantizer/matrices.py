"""The layers that read a constant matrix, and the editing that their modes share."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto

from .._onnx.graph import Graph
from .._onnx.nodes import attribute, is_quantized, operator, optional_input

Array: TypeAlias = NDArray[Any]

MATRIX_OPERATORS = ("MatMul", "Gemm", "Gather")
MATRIX_TYPES = ("float32", "float16")
# Smaller tables are little to save, and tend to hold coordinates or biases, not embeddings.
_LEAST_TABLE = (16, 32)
# But a recommender's embeddings are often this narrow.
_LEAST_LONG_TABLE = (1000, 8)
# Larger magnitudes are masks, and a level times its scale could overflow.
_LARGEST_WEIGHT = {np.dtype(np.float32): 1e30, np.dtype(np.float16): 2.0**15}


@dataclass(frozen=True)
class MatrixLayer:
    """A MatMul or Gemm with constant weights, or a Gather from an embedding table."""

    node: NodeProto
    index: int
    """Which input is the matrix."""
    rows: Array
    """The matrix with a row for each output channel, or for each embedding."""
    reads_rows: bool
    """Whether the node takes the matrix as `rows`, and not transposed."""

    @property
    def is_table(self) -> bool:
        return self.index == 0

    @property
    def matrix(self) -> str:
        return str(self.node.input[self.index])

    @property
    def data(self) -> str:
        """The activations, or a table's indices."""
        return str(self.node.input[1 - self.index])


def matrix_layer(graph: Graph, node: NodeProto) -> MatrixLayer | None:
    """The node as such a layer, if it is one."""
    kind = operator(node)
    if kind not in MATRIX_OPERATORS:
        return None
    index = 0 if kind == "Gather" else 1
    array = graph.constants.get(node.input[index])
    if array is None or array.ndim != 2 or array.size == 0 or array.dtype not in _LARGEST_WEIGHT:
        return None
    is_small = all(np.less(array.shape, x).any() for x in (_LEAST_TABLE, _LEAST_LONG_TABLE))
    if kind == "Gather" and (attribute(node, "axis", 0) not in (0, -2) or is_small):
        return None
    if kind == "Gemm" and graph.transposes_batches(node):
        return None
    reads_rows = kind == "Gather" or bool(attribute(node, "transB", 0))
    return MatrixLayer(node, index, array if reads_rows else array.T, reads_rows)


def quantizable(graph: Graph) -> list[str]:
    """The names of the layers whose matrices hold ordinary numbers."""
    layers = filter(None, (matrix_layer(graph, node) for node in graph.nodes()))
    return [
        layer.node.name
        for layer in layers
        if is_ordinary(layer.rows)
        and layer.data not in graph.constants
        and not is_side_product(graph, layer.node)
    ]


def is_ordinary(weights: Array) -> bool:
    """Whether they are floats of a type and size that the modes can round."""
    largest = _LARGEST_WEIGHT.get(weights.dtype)
    return largest is not None and weights.size > 0 and peak(weights) <= largest


def is_side_product(graph: Graph, node: NodeProto) -> bool:
    """Whether it multiplies the few channels that a quantized product has left in float."""
    source = graph.producer(node.input[0])
    if operator(node) != "MatMul" or source is None or operator(source) != "Gather":
        return False
    total = graph.sole_consumer(node.output[0])
    if total is None or operator(total) != "Add":
        return False
    other = graph.producer(total.input[int(total.input[0] == node.output[0])])
    while other is not None and operator(other) in ("Cast", "Mul", "Sum"):
        other = graph.producer(other.input[0])
    return attribute(source, "axis") == -1 and other is not None and is_quantized(other)


def is_summand(graph: Graph, layer: MatrixLayer) -> bool:
    """Whether it is a table whose rows are only added to something, as those of positions are. Its
    smallest columns then count for nothing."""
    readers = graph.consumers(layer.node.output[0])
    if len(readers) == 1 and operator(readers[0]) == "Cast":
        readers = graph.consumers(readers[0].output[0])
    return layer.is_table and {operator(node) for node in readers} == {"Add"}


def peak(array: Array) -> float:
    """The largest magnitude, or NaN."""
    return float(np.maximum(array.max(initial=0), -array.min(initial=0)))


def tables_first(graph: Graph, names: Iterable[str]) -> list[MatrixLayer]:
    """A tied matrix is stored as its first reader takes it, and only products can transpose it at
    no cost."""
    layers = filter(None, (matrix_layer(graph, graph.node(name)) for name in names))
    return sorted(layers, key=lambda layer: not layer.is_table)


class Identities:
    """Numbers matrices by their contents, since exporters write a tied matrix out twice."""

    def __init__(self) -> None:
        self._known: dict[Hashable, int] = {}
        self._similar: dict[Hashable, list[tuple[Array, int]]] = {}

    def of(self, layer: MatrixLayer) -> int:
        key = (layer.matrix, layer.reads_rows)
        if key not in self._known:
            rows = layer.rows
            similar = self._similar.setdefault((rows.shape, rows[-1].tobytes()), [])
            equal = (number for other, number in similar if np.array_equal(other, rows))
            self._known[key] = next(equal, len(self._known))
            similar.append((rows, self._known[key]))
        return self._known[key]


class Shared:
    """The values of one rewrite that several layers read."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._values: dict[Hashable, str] = {}

    def value(self, key: Hashable, add: Callable[[], str]) -> str:
        if key not in self._values:
            self._values[key] = add()
        return self._values[key]

    def constant(self, name: str, value: np.generic | Array) -> str:
        """A constant that its name identifies."""
        return self.value(name, lambda: self._graph.add_constant(name, value))

    def matrix(self, key: Hashable, add: Callable[[], str], *, as_rows: bool) -> str:
        """What `add` gives, or the same matrix if it is there already, transposed if need be."""
        if (other := self._values.get((key, not as_rows))) is None:
            return self.value((key, as_rows), add)
        return self.value(
            (key, as_rows),
            lambda: self._graph.add_node("Transpose", [other], f"{other}_transposed", perm=[1, 0]),
        )


def replace_layer(graph: Graph, layer: MatrixLayer, compute: Callable[[str], str]) -> None:
    """Replaces the node by `compute(data)`, which may take its name, and by the rest of a Gemm."""
    node, data = layer.node, layer.data

    def scaled(value: str, name: str) -> str:
        if (factor := attribute(node, name, 1.0)) == 1:
            return value
        constant = graph.add_constant(f"{node.name}_{name}", layer.rows.dtype.type(factor))
        return graph.add_node("Mul", [value, constant], f"{node.name}_times_{name}")

    graph.remove_node(node)
    if attribute(node, "transA", 0):
        data = graph.add_node("Transpose", [data], f"{node.name}_transpose", perm=[1, 0])
    result = scaled(compute(data), "alpha")
    if (bias := optional_input(node, 2)) and attribute(node, "beta", 1.0) != 0:
        result = graph.add_node("Add", [result, scaled(bias, "beta")], f"{node.name}_bias")
    last = graph.producer(result)
    assert last is not None
    graph.set_output(last, 0, node.output[0])
