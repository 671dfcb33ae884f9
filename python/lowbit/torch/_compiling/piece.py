"""A stage that lowbit runs."""

import threading
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.fx import GraphModule, Node

from ... import _core
from ..._errors import Error
from ..._session import NodeReport
from .._arrays import to_lowbit, to_torch
from .._threads import on_torch_threads
from .model import Model
from .nodes import extract, inputs_of, is_item, with_ancestors
from .options import Options
from .partition import Stage
from .report import Fallback, open_report
from .translation import Translator
from .weights import Snapshot, addresses

# A session that is replaced after so few calls has not repaid its loading.
_FEW_CALLS = 2


@dataclass(frozen=True)
class Context:
    """What the pieces of a graph share."""

    module: GraphModule
    options: Options
    translator: Translator
    constants: Collection[Node]
    refused: Collection[Node]
    wasted_loads: Counter[Node]
    """For each weight, how often it changed soon after a session had packed it."""


@dataclass
class _Instance:
    """The session for one set of weights. Modules of one class share a compiled graph."""

    session: _core.Session
    threads: int
    snapshot: Snapshot
    calls: int = 0


class Piece:
    def __init__(self, stage: Stage, context: Context) -> None:
        self.stage, self._context = stage, context
        self.inputs = inputs_of(stage.nodes)
        self.layouts: list[list[int] | None] = [None] * len(stage.outputs)
        """For each output that is not row-major in PyTorch, its axes from the outermost."""

        def is_given(node: Node) -> bool:
            source = node.args[0] if is_item(node) else node
            return source.op == "get_attr" or source in context.refused

        # PyTorch computes once what follows from the weights by operators that lowbit lacks.
        inner = set(stage.nodes)
        nodes = with_ancestors(stage.outputs, lambda node: node in inner and not is_given(node))
        self._constants = [node for node in inputs_of(nodes) if node in context.constants]
        self._prelude = with_ancestors(inner.intersection(self._constants), inner.__contains__)
        self._weights = inputs_of(self._prelude, self._constants)
        fed = [node for node in inputs_of(nodes) if node not in context.constants]
        self._model = Model(nodes, fed, stage.outputs, context.translator)
        self._feeds = [(node.name, self.inputs.index(node)) for node in self._model.feeds]
        self._weight_positions = [self.inputs.index(node) for node in self._weights]
        self._instances: dict[tuple[int, ...], _Instance] = {}
        self._lock = threading.Lock()

    @cached_property
    def in_pytorch(self) -> Callable[..., Sequence[Any]]:
        return extract(self._context.module, self.stage.nodes, self.inputs, self.stage.outputs)

    def __call__(self, *arguments: Any) -> Sequence[Any]:
        try:
            return self.in_lowbit(*arguments)
        except Error as error:
            reason = f"lowbit refused this call: {error}"
        # If the input is at fault, as with an index out of range, the user gets PyTorch's error.
        results = self.in_pytorch(*arguments)
        if report := open_report.get():
            report.fallbacks += [Fallback(str(node.target), reason) for node in self.stage.nodes]
        return results

    def in_lowbit(self, *arguments: Any) -> list[Tensor]:
        instance = self._instance([arguments[index] for index in self._weight_positions])
        run = partial(instance.session.run, _feeds(self._feeds, arguments), [], {}, None, True)
        arrays = on_torch_threads(instance.threads, run)
        if report := open_report.get():
            profile = partial(instance.session.profile, _feeds(self._feeds, arguments), 1, True)
            nodes = on_torch_threads(instance.threads, profile)
            report.nodes += [NodeReport(*node) for node in nodes]
            report.sessions += 1
        return list(map(_laid_out, map(to_torch, arrays), self.layouts))

    def _instance(self, weights: list[Tensor]) -> _Instance:
        key, threads = addresses(weights), torch.get_num_threads()
        with self._lock:
            instance = self._instances.get(key)
            if instance and (changed := instance.snapshot.changed(weights)):
                self._drop(key, *changed)
            elif instance and instance.threads == threads:
                instance.calls += 1
                return instance
            self._instances.pop(key, None)
            del instance  # Its memory is free before the next is loaded.
            reads = self._context.options.check_weights
            snapshot = Snapshot(weights, reads, partial(self._drop, key))
            made = self._instances[key] = _Instance(self._load(weights, threads), threads, snapshot)
            return made

    def _drop(self, key: tuple[int, ...], *changed: int) -> None:
        instance = self._instances.pop(key, None)
        if instance and instance.calls <= _FEW_CALLS:
            self._context.wasted_loads.update(self._weights[index] for index in changed)

    def _load(self, weights: Sequence[Tensor], threads: int) -> _core.Session:
        values: Sequence[Any] = weights
        if self._prelude:
            module = self._context.module
            values = extract(module, self._prelude, self._weights, self._constants)(*weights)
        names = (node.name for node in self._constants)
        model = self._model.serialize(dict(zip(names, values, strict=True)))
        return _core.Session.from_bytes(model, threads, 0)


def _feed(value: Any) -> Any:
    return to_lowbit(value) if isinstance(value, Tensor) else np.array(value)


def _feeds(feeds: Sequence[tuple[str, int]], arguments: Sequence[Any]) -> dict[str, Any]:
    return {name: _feed(arguments[index]) for name, index in feeds}


def _laid_out(tensor: Tensor, layout: list[int] | None) -> Tensor:
    """Later views were traced for PyTorch's strides."""
    if layout is None:
        return tensor
    return torch.empty_permuted(tensor.shape, layout, dtype=tensor.dtype).copy_(tensor)
