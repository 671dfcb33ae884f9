"""Rewriting products of other forms as `data @ matrix`, which every mode knows.

Each keeps its node's name, and gets the transposes and reshapes that it needs around it.
"""

import math
import string
from collections.abc import Callable, Collection, Sequence

import numpy as np
from onnx import NodeProto

from .._onnx.graph import Graph
from .._onnx.inference import infer_types
from .._onnx.nodes import attribute, operator, optional_input
from .matrices import Array

# A constant that sums fewer inputs holds frequencies, or transforms colours or coordinates.
_LEAST_DEPTH = 8
_SCALING = ("Add", "Div", "Mul")


def make_products_plain(graph: Graph, excluded: Collection[str]) -> None:
    before = len(graph.names)
    for node in graph.nodes():
        rewrite = _REWRITES.get(operator(node))
        constants = [graph.constants.get(name) for name in node.input[:2]]
        if rewrite and node.name not in excluded and sum(x is not None for x in constants) == 1:
            rewrite(_Rewrite(graph, node))
    if len(graph.names) > before:
        graph.types = infer_types(graph)


def are_weights(array: Array, depth: int) -> bool:
    """Whether a constant in an unusual place seems to be learned. One that is mostly zeros is
    rather a filter bank, a graph's edges or an interpolation, which should stay exact."""
    is_float = array.dtype.name in ("float32", "float16")
    return is_float and depth >= _LEAST_DEPTH and 2 * int(np.count_nonzero(array)) > array.size


class _Rewrite:
    """A node with one constant among its two operands."""

    def __init__(self, graph: Graph, node: NodeProto) -> None:
        self.graph, self.node = graph, node
        self.index = int(node.input[1] in graph.constants)
        self.weights = graph.constants[node.input[self.index]]
        self.data = node.input[1 - self.index]
        self.rank = graph.rank(self.data)

    def product(self, data: str, weights: Array) -> str:
        """Removes the node, and multiplies in its name."""
        name = self.node.input[self.index]
        if weights is not self.weights:
            name = self.graph.add_constant(name, weights)
        self.graph.remove_node(self.node)
        return self.graph.add_node("MatMul", [data, name], self.node.name)

    def add(self, op_type: str, *inputs: str | Array, **attributes: object) -> str:
        hint = f"{self.node.name}_{op_type.lower()}"
        names = [x if isinstance(x, str) else self.graph.add_constant(hint, x) for x in inputs]
        return self.graph.add_node(op_type, names, hint, output=None, domain="", **attributes)

    def transposed(self, value: str, order: Sequence[int]) -> str:
        return value if sorted(order) == order else self.add("Transpose", value, perm=order)

    def swapped(self, value: str, rank: int) -> str:
        return self.transposed(value, [*range(rank - 2), rank - 1, rank - 2])

    def scaled(self, value: str, factor: float) -> str:
        return (
            value if factor == 1 else self.add("Mul", value, np.array(factor, self.weights.dtype))
        )

    def finish(self, value: str) -> None:
        last = self.graph.producer(value)
        assert last is not None
        self.graph.set_output(last, 0, self.node.output[0])


def _matmul(edit: _Rewrite) -> None:
    weights, rank = edit.weights, edit.rank
    if weights.ndim < 2 or not rank:
        return
    if rank >= weights.ndim > 2 and math.prod(weights.shape[:-2]) == 1:
        weights = weights.reshape(weights.shape[-2:])
    if not are_weights(weights, weights.shape[-1 - edit.index]):
        return
    if edit.index == 1:
        if weights is not edit.weights:
            edit.finish(edit.product(edit.data, weights))
    elif rank == 1:
        edit.finish(edit.product(edit.data, weights.swapaxes(-1, -2)))
    elif weights.ndim == 2 or not _gives_attention_scores(edit.graph, edit.node):
        result = edit.product(edit.swapped(edit.data, rank), weights.swapaxes(-1, -2))
        edit.finish(edit.swapped(result, max(rank, weights.ndim)))


def _gives_attention_scores(graph: Graph, node: NodeProto) -> bool:
    """Constant queries are better left to the fused attention that runtimes make."""
    reader = graph.sole_consumer(node.output[0])
    while reader is not None and operator(reader) in _SCALING:
        reader = graph.sole_consumer(reader.output[0])
    return reader is not None and operator(reader) == "Softmax"


def _gemm(edit: _Rewrite) -> None:
    node = edit.node
    first, second = (bool(attribute(node, name, 0)) for name in ("transA", "transB"))
    if edit.weights.ndim != 2 or not (edit.rank == 2 or edit.graph.opset < 29):
        return
    if edit.index == 1:
        # A loop's iterations are looked at as more rows, so the rows must come first.
        if first and edit.graph.is_inner(node.name):
            edit.graph.set_input(node, 0, edit.swapped(edit.data, 2))
            next(item for item in node.attribute if item.name == "transA").i = 0
        return
    weights = edit.weights if first else edit.weights.T
    if are_weights(weights, len(weights)):
        result = edit.product(edit.data if second else edit.swapped(edit.data, 2), weights)
        result = edit.scaled(edit.swapped(result, 2), attribute(node, "alpha", 1))
        if (bias := optional_input(node, 2)) and (beta := attribute(node, "beta", 1)) != 0:
            result = edit.add("Add", result, edit.scaled(bias, beta))
        edit.finish(result)


def _fused_matmul(edit: _Rewrite) -> None:
    node = edit.node
    moves_more = any(attribute(node, name) for name in ("transA", "transBatchA", "transBatchB"))
    if edit.index == 1 and edit.weights.ndim == 2 and not moves_more:
        weights = edit.weights.T if attribute(node, "transB") else edit.weights
        if are_weights(weights, len(weights)):
            edit.finish(edit.scaled(edit.product(edit.data, weights), attribute(node, "alpha", 1)))


def _einsum(edit: _Rewrite) -> None:
    """One in which every axis of the weights is either summed with the data's, or new."""
    if len(edit.node.input) != 2 or (axes := _einsum_axes(edit)) is None:
        return
    data, weights, result = axes
    summed = [axis for axis in data if axis in weights]
    kept, new = ([axis for axis in each if axis not in summed] for each in (data, weights))
    has_diagonal = any(len(set(each)) < len(each) for each in axes)
    if has_diagonal or not new or sorted(kept + new) != sorted(result):
        return
    array = edit.weights.transpose([weights.index(axis) for axis in summed + new])
    depth, sizes = math.prod(array.shape[: len(summed)]), array.shape[len(summed) :]
    if not are_weights(array, depth):
        return
    rows = edit.transposed(edit.data, [data.index(axis) for axis in kept + summed])
    same = [0] * len(kept)
    if len(summed) > 1:
        rows = edit.add("Reshape", rows, np.array([*same, depth], np.int64))
    value = edit.product(rows, array.reshape(depth, -1))
    if len(new) > 1:
        value = edit.add("Reshape", value, np.array([*same, *sizes], np.int64))
    edit.finish(edit.transposed(value, [(kept + new).index(axis) for axis in result]))


def _einsum_axes(edit: _Rewrite) -> tuple[str, str, str] | None:
    """A character for each axis of the data, of the weights and of the result."""
    operands, arrow, result = (
        attribute(edit.node, "equation").decode().replace(" ", "").partition("->")
    )
    terms = operands.split(",")
    data, weights = terms[1 - edit.index], terms[edit.index]
    if "..." in weights or ("..." in data and edit.rank is None):
        return None
    if not arrow:
        result = "..." + "".join(
            sorted(x for x in operands if x.isalpha() and operands.count(x) == 1)
        )
    unnamed = string.digits[: (edit.rank or 0) - len(data) + 3] if "..." in data else ""
    return data.replace("...", unnamed), weights, result.replace("...", unnamed)


_REWRITES: dict[str, Callable[[_Rewrite], None]] = {
    "Einsum": _einsum,
    "Gemm": _gemm,
    "MatMul": _matmul,
    "com.microsoft.FusedMatMul": _fused_matmul,
}
