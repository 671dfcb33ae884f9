"""Cuts a graph into stages, which lowbit and PyTorch run by turns.

Views, sizes, dequantization and whatever follows from the weights alone belong to no stage: each
stage that reads one gets a copy. So a layer keeps its weights beside it, and a result that is a
view is made by PyTorch, and shares its memory as it would without lowbit.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import torch
from torch.fx import Graph, Node

from .nodes import inputs_of, is_item, is_view, value_of, with_ancestors
from .support import has_effects


@dataclass
class Stage:
    in_lowbit: bool
    nodes: list[Node]
    outputs: list[Node]


def constants_of(graph: Graph, weights: Collection[Node]) -> set[Node]:
    """The nodes that follow from the weights alone."""
    found = set(weights)
    for node in graph.nodes:
        is_pure = node.op == "get_attr" or (node.op == "call_function" and not has_effects(node))
        if is_pure and found.issuperset(node.all_input_nodes):
            found.add(node)
    return found


def partition(
    graph: Graph, constants: Collection[Node], refused: Collection[Node], known: Collection[Node]
) -> list[Stage]:
    """The stages that remain, given the `known` nodes."""
    results = [node for node in graph.output_node().all_input_nodes if node not in known]
    effects = [node for node in graph.nodes if has_effects(node) and node not in known]
    copied: set[Node] = set()
    numbers: dict[Node, int] = {}  # Even for lowbit's stages.
    members: dict[int, list[Node]] = defaultdict(list)
    last_effect = 0
    for node in with_ancestors(results + effects, lambda node: node not in known):
        numbers[node] = max((numbers.get(each, 0) for each in node.all_input_nodes), default=0)
        if node in constants or _is_copied(node, copied, refused):
            copied.add(node)
            continue
        if has_effects(node):
            numbers[node] = last_effect = max(numbers[node], last_effect)
        if not is_item(node):
            numbers[node] += numbers[node] % 2 != (node in refused)
        members[numbers[node]].append(node)
    return _stages(results, members, copied)


def _is_copied(node: Node, copied: Collection[Node], refused: Collection[Node]) -> bool:
    if is_item(node):
        return node.args[0] in copied
    is_size = isinstance(value_of(node), int | torch.SymInt)
    is_dequantize = str(node.target).startswith("quantized_decomposed.dequantize")
    return node not in refused and (is_view(node) or is_size or is_dequantize)


def _stages(
    results: list[Node], members: Mapping[int, list[Node]], copied: Collection[Node]
) -> list[Stage]:
    views = [node for node in results if node in copied]
    stages = [Stage(False, with_ancestors(views, copied.__contains__), views)] if views else []
    needed = set(inputs_of(stages[0].nodes if views else [], results))
    for number in sorted(members, reverse=True):
        nodes = with_ancestors(members[number], copied.__contains__)
        outputs = [node for node in members[number] if node in needed]
        stages.append(Stage(number % 2 == 0, nodes, outputs))
        needed.update(inputs_of(nodes))
    return stages[::-1]
