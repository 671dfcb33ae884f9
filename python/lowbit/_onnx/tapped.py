"""Running a model for its inner values, or in pieces."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import helper

from .._errors import InvalidArgumentError
from .._session import InferenceSession
from .graph import Graph
from .leaving_bodies import Exits, joined
from .nodes import Names, names_in
from .saving import Arrays, Workspace


class Tapped:
    """A model that returns the tensors that are asked for. One within a body is empty if that does
    not run, and holds all the iterations of a loop, as `leaving_bodies.joined` gives them."""

    def __init__(self, graph: Graph, tensors: Iterable[str], workspace: Workspace) -> None:
        self._names = [name for name in dict.fromkeys(tensors) if graph.producer(name) is not None]
        self._workspace = workspace
        self._vectors: dict[str, tuple[str, str]] = {}
        graph = graph.copy()
        _set_outputs(graph, self._names)
        inner = graph.inner_values().intersection(self._names)
        self._types = {
            name: helper.np_dtype_to_tensor_dtype(graph.dtype(name) or np.dtype(np.float32))
            for name in inner
        }
        self._session = self._load(graph, may_vary=False) if self._names else None
        self._spare = graph if inner else None

    def run(self, feeds: Arrays) -> Arrays:
        """Those tensors, and the feeds."""
        if self._session is None:
            return dict(feeds)
        try:
            arrays = self._session.run(None, feeds)
        except InvalidArgumentError:
            if self._spare is None:
                raise
            # A loop cannot stack values whose shapes change.
            self._session, self._spare = self._load(self._spare, may_vary=True), None
            return self.run(feeds)
        results = dict(zip(self._outputs, arrays, strict=True))
        for name, vectors in self._vectors.items():
            results[name] = joined(*map(results.pop, vectors))
        return feeds | results

    def _load(self, graph: Graph, *, may_vary: bool) -> InferenceSession:
        self._outputs = [name for name in self._names if name not in self._types]
        if self._types:
            nodes = graph.nested_nodes()
            names = Names([*graph.names, *(name for node in nodes for name in names_in(node))])
            exits = Exits(self._types, names, may_vary=may_vary)
            graph, self._vectors = graph.closed(exits.added_to(nodes)), exits.vectors
            self._outputs += [name for pair in self._vectors.values() for name in pair]
            _set_outputs(graph, self._outputs)
        return self._workspace.session(graph)


def _set_outputs(graph: Graph, names: Iterable[str]) -> None:
    del graph.header.graph.output[:]
    graph.header.graph.output.extend(map(helper.make_empty_tensor_value_info, names))


class Cut:
    """A model that is cut at some tensors: their readers take a feed in their place, so that each
    piece runs by itself. Those within a body are returned, but not cut."""

    def __init__(
        self, graph: Graph, examples: Mapping[str, NDArray[Any]], workspace: Workspace
    ) -> None:
        graph = graph.copy()
        self._uncut = graph.inner_values().intersection(examples)
        self._results = {name: name for name in examples if name in self._uncut}
        for name, example in examples.items():
            if (node := graph.producer(name)) is None or name in self._uncut:
                continue
            self._results[name] = graph.unique_name(name)
            graph.set_output(node, list(node.output).index(name), self._results[name])
            code = helper.np_dtype_to_tensor_dtype(example.dtype)
            value = helper.make_tensor_value_info(name, code, [None] * example.ndim)
            graph.header.graph.input.append(value)
        # A copy keeps only what the outputs need.
        graph.header.graph.output.extend(
            map(helper.make_empty_tensor_value_info, self._results.values())
        )
        self._model = Tapped(graph, self._results.values(), workspace)

    def run(self, feeds: Arrays) -> Arrays:
        """What each piece computes, from the model's inputs and a feed for each cut."""
        results = self._model.run({name: x for name, x in feeds.items() if name not in self._uncut})
        return {name: results[result] for name, result in self._results.items()}
