"""Which nodes compute on integers, and which values share an encoding.

Besides the layers, a node computes on integers only if it lies between two of them. So whatever
follows the last layer, such as a detector's boxes and scores, stays in float, and so does a mask.
"""

from collections.abc import Collection, Iterable

from onnx import NodeProto

from ..._onnx.graph import Graph
from ..._onnx.nodes import attribute, operator
from .functions import CLAMPING, functions
from .products import bias_place

# These copy elements, or choose among them, so one encoding serves both sides.
_MOVING = {
    "Concat",
    "DepthToSpace",
    "Dropout",
    "Flatten",
    "Gather",
    "Identity",
    "MaxPool",
    "Reshape",
    "Slice",
    "SpaceToDepth",
    "Split",
    "Squeeze",
    "Transpose",
    "Unsqueeze",
}
_COMPUTING = {
    "Add",
    "AveragePool",
    "GlobalAveragePool",
    "HardSigmoid",
    "HardSwish",
    "LeakyRelu",
    "Mul",
    "ReduceMean",
    "Resize",
    "Sigmoid",
    "Tanh",
}


def data_inputs(node: NodeProto) -> list[str]:
    """The inputs that a node reads as integers, if it does."""
    return list(node.input if node.op_type in ("Add", "Mul", "Concat") else node.input[:1])


def _moves(graph: Graph, node: NodeProto) -> bool:
    kind = operator(node)
    if kind == "Resize":
        is_nearest = attribute(node, "mode", b"nearest") == b"nearest"
        crops = attribute(node, "coordinate_transformation_mode") == b"tf_crop_and_resize"
        return bool(is_nearest and not crops)
    if kind == "Pad":
        value = graph.constants.get(node.input[2]) if node.input[2:3] > [""] else 0
        return attribute(node, "mode", b"constant") != b"constant" or value == 0
    return kind in _MOVING and (len(node.output) == 1 or kind == "Split")


def _has_integer_form(graph: Graph, node: NodeProto) -> bool:
    if operator(node) in CLAMPING:
        return all(not name or name in graph.constants for name in node.input[1:])
    return operator(node) in _COMPUTING or _moves(graph, node)


def _stands_alone(graph: Graph, node: NodeProto) -> bool:
    return _has_integer_form(graph, node) and graph.constants.keys().isdisjoint(data_inputs(node))


class Placement:
    """Encodings are settled once, with every layer quantized, and hold for any fewer."""

    def __init__(self, graph: Graph, layers: Collection[str], in_float: Collection[str]) -> None:
        self._graph = graph
        self._nodes = graph.nodes()
        self._results = {name: self._result_of(graph.node(name)) for name in layers}
        self._arguments = self._written_out(in_float)
        self._candidates = self._reachable(in_float)
        self._ties: dict[str, str] = {}
        for node in self.integer_nodes(layers):
            self._tie(node)

    def integer_nodes(self, layers: Collection[str]) -> list[NodeProto]:
        """These layers and the nodes between them, in running order."""
        chosen = set(layers)
        wanted: set[str] = set()
        for node in reversed(self._nodes):
            is_between = node.name in self._candidates and not wanted.isdisjoint(node.output)
            if node.name in chosen or is_between:
                wanted.update(self.data_inputs(node))
        made = {self._results[name] for name in chosen}
        nodes = []
        for node in self._nodes:
            is_between = (
                node.name in self._candidates
                and not wanted.isdisjoint(node.output)
                and not made.isdisjoint(self.data_inputs(node))
            )
            if is_between:
                made.update(node.output)
            if is_between or node.name in chosen:
                nodes.append(node)
        return nodes

    def integer_results(self) -> set[str]:
        """The values that integer nodes write when every layer is quantized."""
        nodes = self.integer_nodes(self._results)
        return {*self._results.values(), *(name for node in nodes for name in node.output)}

    def rounded_results(self) -> set[str]:
        """Those of `integer_results` that come from rounded values, not from a layer's sums."""
        exact = set(self._results.values())
        for node in self.integer_nodes(self._results):
            is_absorbed = node.op_type in CLAMPING and not self.encoded_inputs(node)
            if is_absorbed and node.input[0] in exact:
                exact.add(node.output[0])
        return self.integer_results() - exact

    def data_inputs(self, node: NodeProto) -> list[str]:
        if node.name in self._arguments:
            return [name for name in node.input if name and name not in self._graph.constants]
        return data_inputs(node)

    def encoded_inputs(self, node: NodeProto) -> list[str]:
        """The inputs of an integer node that pass through Q and DQ. A clamp needs none after a node
        that can end with it, and there are none within a function that is written out."""
        if node.name in self._arguments:
            return [name for name in node.input if name == self._arguments[node.name]]
        if node.op_type not in CLAMPING or self._graph.sole_consumer(node.input[0]) is None:
            return data_inputs(node)
        producer = self._graph.producer(node.input[0])
        absorbs = producer and (producer.name in self._results or producer.op_type == "Add")
        return [] if absorbs else data_inputs(node)

    def owner(self, value: str) -> str:
        """The value whose range sets this one's encoding."""
        while value in self._ties:
            value = self._ties[value]
        return value

    def observed(self) -> list[str]:
        """The values that need a range."""
        nodes = self.integer_nodes(self._results)
        return _unique(self.owner(name) for node in nodes for name in self.encoded_inputs(node))

    def _result_of(self, layer: NodeProto) -> str:
        holder, _ = bias_place(self._graph, layer) or (layer, 0)
        return str(holder.output[0])

    def _written_out(self, in_float: Collection[str]) -> dict[str, str]:
        """The argument of each node of the functions that have no integer form step by step."""
        graph = self._graph
        biases = (node.name for node in filter(None, map(graph.producer, self._results.values())))
        return {
            node.name: argument
            for argument, nodes in functions(graph, {*in_float, *biases}).items()
            if not all(_stands_alone(graph, each) for each in nodes)
            for node in nodes
        }

    def _reachable(self, in_float: Collection[str]) -> set[str]:
        """The nodes that have an integer form, and whose inputs all are integers anyway."""
        encoded = {self._graph.node(name).input[0] for name in self._results}
        encoded.update(self._results.values())
        names, outputs = set(), set(self._graph.outputs)
        for node in self._nodes:
            is_free = node.name not in in_float and _has_integer_form(self._graph, node)
            # A copy of rounded values would hand the user an output that is rounded too.
            is_free &= not _moves(self._graph, node) or outputs.isdisjoint(node.output)
            is_free |= node.name in self._arguments
            if is_free and encoded.issuperset(self.data_inputs(node)):
                names.add(node.name)
                encoded.update(node.output)
        return names

    def _tie(self, node: NodeProto) -> None:
        """The output's range is best, as it leaves out what is dropped; but an input that others
        read too, or that is an output of the model, needs its own."""
        moves = _moves(self._graph, node)
        if not moves and node.op_type not in CLAMPING:
            return
        for name in self.encoded_inputs(node):
            readers = [n for n in self._graph.consumers(name) if n.op_type != "Shape"]
            is_private = len(readers) == 1 and name not in self._graph.outputs
            if is_private and len(node.output) == 1 and name not in self._ties:
                self._ties[name] = node.output[0]
            elif moves and node.op_type != "Concat":
                self._ties.update((output, name) for output in node.output)


def _unique(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))
