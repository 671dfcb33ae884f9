"""The layers with weights that a mode cannot quantize, and why."""

import math
from collections import ChainMap
from collections.abc import Collection, Iterable, Iterator
from typing import TypeAlias

from onnx import NodeProto, helper

from .._dtypes import plain_type
from .._onnx.graph import Graph
from .._onnx.nodes import attribute, bodies, is_quantized, operator, reads
from .matrices import is_side_product
from .mode import Mode

_Sizes: TypeAlias = ChainMap[str, int]
"""For each value that does not depend on the inputs, how many stored floats it comes from."""

# For each operator that can have weights, the inputs that may hold them.
_WEIGHTS = {
    **dict.fromkeys(["Conv", "ConvTranspose", "Gemm", "MatMul", "GroupedMatMul"], slice(2)),
    **dict.fromkeys(["Attention", "FusedMatMul", "CausalConvWithState"], slice(2)),
    **dict.fromkeys(["GRU", "LSTM", "RNN"], slice(1, 3)),
    "Einsum": slice(None),
    "EmbedLayerNormalization": slice(2, 5),
    "Gather": slice(1),
}
# Their other inputs only say what shape or type the first takes.
_SHAPING = ("CastLike", "Expand", "Reshape", "Slice", "Tile")
_LEAST_TABLE = 512


def unsupported_layers(graph: Graph, mode: Mode, layers: Collection[str]) -> dict[str, str]:
    """`layers` are those that the mode can quantize."""
    sizes = ChainMap(
        {name: x.size * (plain_type(x.dtype).kind == "f") for name, x in graph.constants.items()}
    )
    settled = {*layers, *mode.options.exclude}
    unsupported = {}
    for node, outer in _weighted(graph.nodes(), sizes):
        name = node.name or node.output[0]
        if outer is not None:
            unsupported[name] = f"it is inside a {outer.op_type}"
        elif name not in settled and not is_side_product(graph, node):
            unsupported[name] = _reason(graph, mode, node, sizes)
    return unsupported


def _weighted(
    nodes: Iterable[NodeProto], sizes: _Sizes, outer: NodeProto | None = None
) -> Iterator[tuple[NodeProto, NodeProto | None]]:
    """The nodes that have weights, each with the node of the main graph that holds it, if any."""
    for node in nodes:
        for body in bodies(node):
            stored = {t.name: _floats(t.data_type, t.dims) for t in body.initializer}
            yield from _weighted(body.node, sizes.new_child(stored), outer or node)
        inputs = node.input[:1] if operator(node) in _SHAPING else reads(node)
        if operator(node) == "Constant" and (tensor := attribute(node, "value")) is not None:
            sizes[node.output[0]] = _floats(tensor.data_type, tensor.dims)
        elif all(name in sizes for name in inputs):
            count = max((sizes[name] for name in inputs), default=0) * (not is_quantized(node))
            sizes.update(dict.fromkeys(node.output, count))
        else:
            operands = node.input[_WEIGHTS.get(node.op_type, slice(0))]
            least = _LEAST_TABLE if node.op_type == "Gather" else 2
            if any(sizes.get(name, 0) >= least for name in operands):
                yield node, outer


def _floats(code: int, shape: Iterable[int]) -> int:
    return math.prod(shape) * (plain_type(helper.tensor_dtype_to_np_dtype(code)).kind == "f")


def _reason(graph: Graph, mode: Mode, node: NodeProto, sizes: _Sizes) -> str:
    if operator(node) not in mode.OPERATORS:
        return f"the mode does not quantize {operator(node)}"
    name = node.input[0 if node.op_type == "Gather" else 1]
    if name not in sizes:
        return "its weights are its first input"
    if (weights := graph.constants.get(name)) is None:
        return "its weights are computed"
    if weights.dtype.name not in mode.WEIGHT_TYPES:
        return f"its weights are {weights.dtype.name}"
    if node.op_type in ("Gather", "MatMul") and weights.ndim != 2:
        return "its weights are not one matrix"
    if node.op_type == "Gather":
        return "it does not read a table of embeddings"
    if node.op_type == "Gemm" and graph.transposes_batches(node):
        return "it transposes a batch of matrices"
    return "its constants are infinite, or too large or small for the mode"
