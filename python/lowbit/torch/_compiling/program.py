"""A compiled graph: its stages, and the loop that runs them."""

import logging
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg

from .checking import find_faults
from .collector import paused_collector
from .nodes import extract, inputs_of, is_item, is_view, value_of
from .options import Options
from .partition import constants_of, partition
from .piece import Context, Piece
from .report import Fallback, open_report
from .support import has_effects, objection
from .translation import Translator, UntranslatableError

_log = logging.getLogger("lowbit.torch")

# A weight that has changed so often, each time soon after it was packed, is fed like an input.
_MOST_WASTED_LOADS = 4


@dataclass
class _Step:
    run: Callable[..., Sequence[Any]]
    inputs: list[Node]
    outputs: list[Node]
    fallbacks: list[Fallback] = field(default_factory=list)
    last_read: list[Node] = field(default_factory=list)


class Program:
    """It is planned in its first call, since only that has the real weights."""

    def __init__(self, module: GraphModule, weights: Collection[Node], options: Options) -> None:
        self._module, self._options = module, options
        self._inputs: list[Node] = module.graph.find_nodes(op="placeholder")
        self._weights = {node for node in weights if _is_worth_packing(node)}
        self._translator = Translator()
        self._wasted_loads: Counter[Node] = Counter()
        self._results = module.graph.output_node().args[0]
        self._steps: list[_Step] | None = None

    def __call__(self, *arguments: Any) -> Any:
        values = dict(zip(self._inputs, arguments, strict=True))
        if self._wasted_loads and max(self._wasted_loads.values()) >= _MOST_WASTED_LOADS:
            self._weights = self._weights.difference(self._wasted_loads)
            self._wasted_loads, self._steps = Counter(), None
        if (steps := self._steps) is None:
            with paused_collector():
                self._steps = self._plan_and_run(values)
        else:
            for step in steps:
                _run(step, values)
        return map_arg(self._results, values.__getitem__)

    def _plan_and_run(self, values: dict[Node, Any]) -> list[_Step]:
        graph = self._module.graph
        calls = (node for node in graph.nodes if node.op == "call_function")
        refused = {node: reason for node in calls if (reason := self._reason_to_refuse(node))}
        constants = constants_of(graph, self._weights)
        context = Context(
            self._module, self._options, self._translator, constants, refused, self._wasted_loads
        )
        known = set(self._inputs)
        steps: list[_Step] = []
        stages = partition(graph, constants, refused, known)
        while stages:
            stage = stages.pop(0)
            inputs = inputs_of(stage.nodes)
            if stage.in_lowbit:
                piece = Piece(stage, context)
                if faults := find_faults(piece, [values[node] for node in inputs], context):
                    refused |= faults
                    stages = partition(graph, constants, refused, known)
                    continue
                steps.append(_Step(piece, inputs, stage.outputs))
            else:
                run = extract(self._module, stage.nodes, inputs, stage.outputs)
                steps.append(_Step(run, inputs, stage.outputs, _fallbacks(stage.nodes, refused)))
            _run(steps[-1], values)
            known.update(stage.outputs, filter(has_effects, stage.nodes))
        kept = {*graph.output_node().all_input_nodes, *self._inputs}
        for step in reversed(steps):
            step.last_read = [node for node in step.inputs if node not in kept]
            kept.update(step.inputs)
        for each, count in Counter(each for step in steps for each in step.fallbacks).items():
            _log.info("%s stays in PyTorch (%d times): %s", each.op, count, each.reason)
        return steps

    def _reason_to_refuse(self, node: Node) -> str | None:
        if is_item(node):
            return None
        if reason := objection(node):
            return reason
        try:
            self._translator.translate(node)
        except UntranslatableError as error:
            return str(error)
        return None


def _run(step: _Step, values: dict[Node, Any]) -> None:
    results = step.run(*map(values.__getitem__, step.inputs))
    for node in step.last_read:
        del values[node]
    values.update(zip(step.outputs, results, strict=True))
    if report := open_report.get():
        report.fallbacks += step.fallbacks


def _fallbacks(nodes: Sequence[Node], refused: Mapping[Node, str]) -> list[Fallback]:
    return [
        Fallback(
            str(node.target), refused.get(node, "an operator in PyTorch or the caller reads it")
        )
        for node in nodes
        if node.op == "call_function" and not (is_view(node) or is_item(node) or _is_number(node))
    ]


def _is_number(node: Node) -> bool:
    return isinstance(value_of(node), torch.SymInt | torch.SymFloat | torch.SymBool)


def _is_worth_packing(node: Node) -> bool:
    """A table is read where it lies, which takes no memory and is never out of date."""
    value = value_of(node)
    if not isinstance(value, torch.Tensor) or not value.is_cpu or value.layout != torch.strided:
        return False
    is_table = all("embedding" in str(user.target) and user.args[0] is node for user in node.users)
    return not is_table and all(isinstance(size, int) for size in value.shape)
