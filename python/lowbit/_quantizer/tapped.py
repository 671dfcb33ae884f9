"""Running a model for its inner values."""

from collections.abc import Iterable

from onnx import helper

from .graph import Graph
from .samples import Arrays
from .saving import Workspace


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
