"""Feeding a model: at its inputs, or at inner tensors."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import helper

from .._quantizer.graph import Graph
from .._quantizer.samples import Arrays
from .._quantizer.saving import Workspace
from .._quantizer.tapped import Tapped
from .._session import InferenceSession, dtype_of


def for_inputs(session: InferenceSession, arrays: Iterable[NDArray[Any]]) -> Arrays:
    """One array for each input in turn. A model in f16 may take its inputs in f16."""
    with np.errstate(over="ignore"):
        return {
            value.name: array.astype(dtype_of(value), copy=False)
            for value, array in zip(session.get_inputs(), arrays, strict=True)
        }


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
