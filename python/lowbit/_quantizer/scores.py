"""What a model's outputs are: scores that change smoothly, or decisions that are made from some."""

import re
from collections.abc import Collection
from typing import Any

from numpy.typing import NDArray
from onnx import NodeProto, helper

from .._dtypes import plain_type
from .._onnx.graph import Graph
from .._onnx.nodes import ancestors, attribute, operator, reads

_DECIDING = {
    *("ArgMax", "ArgMin", "Hardmax", "NonMaxSuppression", "NonZero", "TopK"),
    *("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"),
}
_LAYERS = ("Conv", "Gemm", "MatMul", "com.microsoft.FusedMatMul")
# These may stand between a classifier's last layer and its output.
_PASSING = {
    "Add",
    "Cast",
    "Dropout",
    "Flatten",
    "Identity",
    "Relu",
    "Reshape",
    "Squeeze",
}
_OF_CLASSES = re.compile("logit|prob|class|label", re.IGNORECASE)
_OF_FEATURES = re.compile("emb|feat|hidden|pool|latent|box|mask|state", re.IGNORECASE)


def smooth_results(graph: Graph, layers: Collection[str]) -> list[str]:
    """The values by which to judge the layers: the outputs, but in place of those that a final
    decision makes, what it reads. Labels have no SQNR, and two detections that merely change places
    would have a poor one."""
    layers = set(map(graph.outermost, layers))
    graph = graph.closed() if graph.places.nodes else graph
    nodes = graph.nodes()
    producers = {name: node for node in nodes for name in node.output if name}
    layer_inputs = (name for layer in layers for name in reads(graph.node(layer)))
    before_layers = {node.name for node in ancestors(layer_inputs, producers)}
    affected: set[str] = set()
    decided: set[str] = set()
    results = []
    for node in nodes:
        inputs = [name for name in reads(node) if name in affected]
        if operator(node) in ("Shape", "Size") or not (inputs or node.name in layers):
            continue
        affected.update(node.output)
        if node.name not in before_layers and (_decides(node) or not decided.isdisjoint(inputs)):
            results += [name for name in inputs if name not in decided]
            decided.update(node.output)
    return list(dict.fromkeys([*(name for name in graph.outputs if name not in decided), *results]))


def _decides(node: NodeProto) -> bool:
    if operator(node) == "Cast":
        return plain_type(helper.tensor_dtype_to_np_dtype(attribute(node, "to"))).kind != "f"
    return operator(node) in _DECIDING


def holds_classes(graph: Graph, output: str, example: NDArray[Any]) -> bool:
    """Whether an output seems to be labels, or scores for classes along its last axis. ONNX does
    not say, so this goes by its shape, its name and the nodes that compute it."""
    if example.dtype.kind != "f":
        return example.ndim <= 2 or example.dtype.itemsize > 2  # Else it is an image.
    node = graph.producer(output)
    while node is not None and operator(node) in _PASSING:
        node = next(filter(None, map(graph.producer, node.input)), None)
    kind = "" if node is None else operator(node)
    if node is not None and kind in ("Softmax", "LogSoftmax"):
        axis = attribute(node, "axis", -1 if graph.opset >= 13 else 1)
        return example.ndim <= 2 or axis in (-1, example.ndim - 1)
    if _OF_CLASSES.search(output) and not _OF_FEATURES.search(output):
        return example.ndim <= 3
    is_scoring = kind in (*_LAYERS, "Sum", "Sigmoid") or "score" in output.lower()
    return example.ndim <= 2 and is_scoring and not _OF_FEATURES.search(output)
