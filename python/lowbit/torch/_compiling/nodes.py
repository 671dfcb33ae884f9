"""Reading and copying the nodes of an ATen graph."""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node


def value_of(node: Node) -> Any:
    """The fake tensor or symbolic number that tracing gave for the node, or several."""
    return node.meta.get("val")


def is_item(node: Node) -> bool:
    """Whether the node picks one of another's results."""
    return node.target is operator.getitem


def items_of(node: Node) -> list[int]:
    """Which of the node's several results are used."""
    return sorted({user.args[1] for user in node.users if is_item(user)})


def is_view(node: Node) -> bool:
    return bool(getattr(node.target, "is_view", False)) or (
        node.target is torch.ops.aten._unsafe_view.default
    )


def arguments_of(node: Node) -> dict[str, Any]:
    """All the arguments of an ATen operator by name, with the defaults."""
    parameters = node.target._schema.arguments
    given = {each.name: value for each, value in zip(parameters, node.args, strict=False)}
    return {each.name: each.default_value for each in parameters} | given | dict(node.kwargs)


def with_ancestors(nodes: Iterable[Node], is_included: Callable[[Node], bool]) -> list[Node]:
    """The nodes and what they read, as far back as `is_included` holds, in the graph's order."""
    found, pending = set(), list(nodes)
    while pending:
        if (node := pending.pop()) not in found:
            found.add(node)
            pending += filter(is_included, node.all_input_nodes)
    return sorted(found)


def inputs_of(nodes: Sequence[Node], outputs: Sequence[Node] = ()) -> list[Node]:
    """What the nodes need from elsewhere to give `outputs`."""
    read = {each for node in nodes for each in node.all_input_nodes}
    return sorted(read.union(outputs).difference(nodes))


def extract(
    root: GraphModule, nodes: Sequence[Node], inputs: Sequence[Node], outputs: Sequence[Node]
) -> Callable[..., Sequence[Any]]:
    """The nodes as a function that PyTorch runs."""
    graph = Graph()
    copies = {node: graph.placeholder(node.name) for node in inputs}
    for node in nodes:
        copies[node] = graph.node_copy(node, copies.__getitem__)
    graph.output(tuple(copies[node] for node in outputs))
    function: Callable[..., Sequence[Any]] = GraphModule(root, graph).forward
    return function
