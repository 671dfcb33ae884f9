"""Static int8, in QDQ form: a scale for each output channel of the weights, and one for each
activation, set from samples."""

from collections.abc import Iterator, Sequence

from ... import _core
from ..._onnx.graph import Graph
from ..._onnx.saving import Arrays, Workspace
from ..._params import Encoding
from ..mode import CalibratedMode
from ..report import Progress, tracked
from ..samples import Samples
from .equalization import equalize, regions
from .folding import fold
from .observation import inner_values
from .placement import Placement
from .products import PRODUCTS, is_product
from .qdq import Writer
from .smoothing import smooth, smoothable
from .weights import Rounded, weights_of

# The factors of equalization and smoothing only have to be about right.
_BALANCING_SAMPLES = 64


class StaticMode(CalibratedMode):
    OPERATORS = PRODUCTS

    def opset(self) -> int:
        return 13

    def layers(self, graph: Graph) -> list[str]:
        return [node.name for node in graph.nodes() if is_product(graph, node)]

    def calibrate(
        self,
        graph: Graph,
        layers: Sequence[str],
        samples: Samples,
        workspace: Workspace,
        progress: Progress,
    ) -> None:
        def runs(names: list[str], chosen: Samples, stage: str) -> Iterator[Arrays]:
            values = inner_values(graph, names, chosen, workspace)
            return tracked(values, progress, stage, len(chosen))

        excluded, few = self.options.exclude, samples.at_most(_BALANCING_SAMPLES)
        for name in layers:
            fold(graph, graph.node(name), excluded)
        if found := list(regions(graph, layers, excluded)):
            watched = [name for region in found for name in region.watched()]
            equalize(graph, found, runs(watched, few, "Equalizing channels"))
        if readers := smoothable(graph, layers, Placement(graph, layers, excluded)):
            smooth(graph, readers, runs(list(readers), few, "Finding outliers"))

        self._placement = Placement(graph, layers, excluded)
        histograms = {name: _core.Histogram() for name in self._placement.observed()}
        all_weights = weights_of(graph, layers)
        pool = _core.ThreadPool(self.options.threads)
        needed = [*histograms, *(graph.node(name).input[0] for name in layers)]
        for seen, values in enumerate(runs(needed, samples, "Calibrating"), 1):
            for name, histogram in histograms.items():
                histogram.add(values[name])
            for weights in all_weights:
                weights.observe(values, seen / len(samples), pool)

        self._encodings = {
            name: Encoding(*histogram.best_encoding(self.options.symmetric))
            for name, histogram in histograms.items()
        }
        scales = {name: self._encoding(graph.node(name).input[0]).scale for name in layers}
        self._rounded: dict[str, Rounded] = {}
        for weights in tracked(all_weights, progress, "Rounding weights", len(all_weights)):
            rounded = weights.round(scales, pool)
            self._rounded.update((node.name, rounded) for node in weights.layers)

    def rewrite(self, graph: Graph, layers: Sequence[str]) -> None:
        writer = Writer(graph, symmetric=self.options.symmetric)
        for original in self._placement.integer_nodes(layers):
            node = graph.node(original.name)
            if rounded := self._rounded.get(node.name):
                writer.encode_weights(node, rounded, self._encoding(original.input[0]).scale)
            for value in self._placement.encoded_inputs(original):
                writer.encode_input(node, value, self._encoding(value))

    def _encoding(self, value: str) -> Encoding:
        return self._encodings[self._placement.owner(value)]
