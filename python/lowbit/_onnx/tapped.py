"""Running a model for its inner values, or in pieces."""

from collections.abc import Iterable, Mapping
from typing import Any

from numpy.typing import NDArray
from onnx import helper

from .graph import Graph
from .saving import Arrays, Workspace


class Tapped:
    """A model that returns the tensors that are asked for."""

    def __init__(self, graph: Graph, tensors: Iterable[str], workspace: Workspace) -> None:
        self._names = [name for name in dict.fromkeys(tensors) if graph.producer(name) is not None]
        graph = graph.copy()
        del graph.header.graph.output[:]
        graph.header.graph.output.extend(map(helper.make_empty_tensor_value_info, self._names))
        self._session = workspace.session(graph) if self._names else None

    def run(self, feeds: Arrays) -> Arrays:
        """Those tensors, and the feeds."""
        results = self._session.run(None, feeds) if self._session else []
        return feeds | dict(zip(self._names, results, strict=True))


class Cut:
    """A model that is cut at some tensors: their readers take a feed in their place, so that each
    piece runs by itself."""

    def __init__(
        self, graph: Graph, examples: Mapping[str, NDArray[Any]], workspace: Workspace
    ) -> None:
        graph = graph.copy()
        self._results = {}
        for name, example in examples.items():
            if (node := graph.producer(name)) is None:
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
        results = self._model.run(feeds)
        return {name: results[result] for name, result in self._results.items()}
