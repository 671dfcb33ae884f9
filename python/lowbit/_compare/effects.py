"""How much of each layer's error reaches the outputs.

The errors that a layer's quantization causes are added to the float model's values, and to nothing
else. So this works on any tool's file. A rounding counts for the layer whose exclusion removes it.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import helper

from .._dtypes import plain
from .._onnx.graph import Graph
from .._onnx.saving import Arrays, Workspace
from .._onnx.tapped import Tapped
from .._quantizer.quality import Energy
from .._quantizer.ranking import noise_shares
from .._quantizer.report import no_progress
from .._quantizer.scores import smooth_results
from .layers import Boundary
from .report import Effect

# Each takes dozens of runs, and only an order is needed.
_SAMPLES = 4


class Effects:
    def __init__(self, graph: Graph, boundaries: Sequence[Boundary], workspace: Workspace) -> None:
        self._results = smooth_results(graph, {x.writer for x in boundaries if x.writer})
        graph = graph.copy()
        self._feeds: dict[str, str] = {}
        self._zeros: Arrays = {}
        for each in boundaries:
            if (node := graph.producer(each.tensor)) is not None:
                exact, error = graph.unique_name("exact"), graph.unique_name("error")
                graph.set_output(node, list(node.output).index(each.tensor), exact)
                graph.add_node("Sum", [exact, error], "with_error", output=each.tensor)
                dtype, rank = each.example.dtype, each.example.ndim
                code = helper.np_dtype_to_tensor_dtype(dtype)
                declared = helper.make_tensor_value_info(error, code, [None] * rank)
                graph.header.graph.input.append(declared)
                self._feeds[each.tensor] = error
                self._zeros[error] = np.zeros((1,) * rank, dtype)
        self._model = Tapped(graph, self._results, workspace)
        self._noises: defaultdict[str, float] = defaultdict(float)
        self._count = 0

    @property
    def wants_more(self) -> bool:
        return self._count < _SAMPLES

    def add(self, feeds: Arrays, errors: Mapping[str, Arrays], sizes: Mapping[str, float]) -> None:
        """For each layer, `errors` has those that it causes in some tensors, and `sizes` their sum
        as shares of those tensors' energies."""
        expected = self._run(feeds, {})

        def trial(layers: Sequence[str]) -> float:
            added = {name: error for layer in layers for name, error in errors[layer].items()}
            energies = [Energy() for _ in expected]
            for energy, *pair in zip(energies, expected, self._run(feeds, added), strict=True):
                energy.add(*pair)
            return max((energy.noise_share() for energy in energies), default=0)

        self._count += 1
        for layer, noise in noise_shares(sizes, trial, no_progress, "").items():
            self._noises[layer] += noise

    def result(self) -> list[Effect]:
        """The worst first."""
        noises = sorted(self._noises.items(), key=lambda item: -item[1])
        return [Effect(name, Energy(self._count, x).decibels()) for name, x in noises if x > 0]

    def _run(self, feeds: Arrays, errors: Arrays) -> list[NDArray[Any]]:
        feeds = feeds | self._zeros
        for name, error in errors.items():
            fed = self._feeds.get(name, name)
            feeds[fed] = (feeds[fed] + error).astype(feeds[fed].dtype, copy=False)
        values = self._model.run(feeds)
        results = (plain(values[name]) for name in self._results if name in values)
        return [array for array in results if array.dtype.kind == "f"]
