"""Reading ONNX's nodes: their attributes, their bodies, and the names that they use."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from onnx import GraphProto, NodeProto, helper

_QUANTIZED_OPERATORS = (
    "QuantizeLinear",
    "Dequantize",
    "DynamicQuantize",
    "QLinear",
    "QGemm",
    "QAttention",
    "MatMulInteger",
    "ConvInteger",
    "MatMulNBits",
    "GatherBlockQuantized",
)


def attribute(node: NodeProto, name: str, default: Any = None) -> Any:
    """The value of a node's attribute. Strings are bytes."""
    found = (helper.get_attribute_value(item) for item in node.attribute if item.name == name)
    return next(found, default)


def operator(node: NodeProto) -> str:
    """The node's operator, after its domain if that is not ONNX's own."""
    return f"{node.domain}.{node.op_type}" if node.domain else str(node.op_type)


def is_quantized(node: NodeProto) -> bool:
    return bool(node.op_type.startswith(_QUANTIZED_OPERATORS))


def optional_input(node: NodeProto, index: int) -> str:
    """The name of an input, or "" if it is left out."""
    return node.input[index] if index < len(node.input) else ""


def bodies(node: NodeProto) -> list[GraphProto]:
    """The branches of an If, or the body of a Loop."""
    return [item.g for item in node.attribute if item.HasField("g")]


def subgraphs(node: NodeProto) -> Iterator[GraphProto]:
    """The bodies of a node, at every depth."""
    for body in bodies(node):
        yield body
        for inner in body.node:
            yield from subgraphs(inner)


def with_inner_nodes(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    for node in nodes:
        yield node
        yield from (inner for body in subgraphs(node) for inner in body.node)


def reads(node: NodeProto) -> list[str]:
    """The values that a node or its bodies read, each once."""
    names = list(node.input)
    for body in subgraphs(node):
        names += [name for inner in body.node for name in inner.input]
        names += [value.name for value in body.output]
    return [name for name in dict.fromkeys(names) if name]


def names_in(node: NodeProto) -> Iterator[str]:
    yield from (node.name, *node.input, *node.output)
    for body in subgraphs(node):
        yield from (value.name for value in body.input)
        yield from (tensor.name for tensor in body.initializer)
        yield from (name for inner in body.node for name in (inner.name, *inner.output))


def defined(graph: GraphProto) -> Iterator[str]:
    """The values of the graph itself, without those of its nodes' bodies."""
    yield from (value.name for value in (*graph.input, *graph.initializer))
    yield from (name for node in graph.node for name in node.output if name)


def rename(node: NodeProto, values: Mapping[str, str]) -> None:
    """Gives values new names in a node and in its bodies, which must not define them again."""
    for each in with_inner_nodes([node]) if values else ():
        for names in (each.input, each.output):
            names[:] = [values.get(name, name) for name in names]
        for value in (value for body in bodies(each) for value in body.output):
            value.name = values.get(value.name, value.name)


def ancestors(values: Iterable[str], producers: Mapping[str, NodeProto]) -> list[NodeProto]:
    """The nodes behind `values`, each after those that it reads. Models are too deep for
    recursion."""
    order: list[NodeProto] = []
    seen: set[str] = set()
    stack: list[str | NodeProto] = [*reversed(list(values))]
    while stack:
        item = stack.pop()
        if not isinstance(item, str):
            order.append(item)
        elif item not in seen and (node := producers.get(item)) is not None:
            seen.update(node.output)
            stack += [node, *reversed(reads(node))]
    return order


def replace_all(field: Any, items: Sequence[Any]) -> None:
    """Sets a repeated field of a message."""
    del field[:]
    field.extend(items)


class Names(set[str]):
    """Those that a model's nodes and values have taken."""

    def __init__(self, names: Iterable[str]) -> None:
        super().__init__(names)
        self._counts: dict[str, int] = {}

    def fresh(self, hint: str) -> str:
        """Reserves a name that nothing has: `hint`, with a number if need be."""
        name = hint
        while name in self:
            self._counts[hint] = self._counts.get(hint, 1) + 1
            name = f"{hint}_{self._counts[hint]}"
        self.add(name)
        return name
