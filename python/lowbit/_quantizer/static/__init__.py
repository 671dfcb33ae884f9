"""Static int8, in QDQ form: a scale for each output channel of the weights, and one for each
activation, set from samples."""

from collections.abc import Iterable, Sequence

from onnx import NodeProto

from ... import _core
from ..._onnx.graph import Graph
from ..._params import Encoding
from ..mode import CalibratedMode
from ..report import Progress, tracked
from ..samples import Samples
from .equalization import equalize, regions
from .folding import fold
from .functions import Limits, flat_tails
from .input_errors import InputErrors
from .observation import Ranges, inner_values
from .placement import Placement
from .products import PRODUCTS, is_product
from .qdq import Writer
from .second_byte import add_second_byte, first_byte, inputs_to_extend
from .smoothing import Smoothing, smoothable
from .weights import Rounded, weights_of
from .widening import nodes_to_widen, stretches

# The factors of equalization and smoothing only have to be about right.
_BALANCING_SAMPLES = 64
_CORRECTING_SAMPLES = 24
# After equalization, floats are tried only where they promise so many times less noise.
_STILL_UNEVEN = 4


class StaticMode(CalibratedMode):
    OPERATORS = PRODUCTS

    def opset(self) -> int:
        return 13

    def layers(self, graph: Graph) -> list[str]:
        return [node.name for node in graph.nodes() if is_product(graph, node)]

    def calibrate(
        self, graph: Graph, layers: Sequence[str], samples: Samples, progress: Progress
    ) -> None:
        for name in layers:
            fold(graph, graph.node(name), self.options.exclude)
        tails = flat_tails(graph)
        self._placement = self._balance(
            graph, layers, tails, samples.at_most(_BALANCING_SAMPLES), progress
        )
        observed = self._placement.observed()
        corrected = graph.copy()  # Its biases will suit rounded inputs only.
        ranges, all_weights = Ranges(observed, tails), weights_of(corrected, layers)
        pool = _core.ThreadPool(self.options.threads)
        needed = [*observed, *(graph.node(name).input[0] for name in layers)]
        runs = inner_values(graph, needed, samples, progress, "Calibrating")
        for seen, values in enumerate(runs, 1):
            ranges.add(values)
            for weights in all_weights:
                weights.observe(values, seen / len(samples), pool)

        self._encodings = ranges.encodings(symmetric=self.options.symmetric)
        self._mend_inputs(graph, corrected, layers, samples.at_most(_CORRECTING_SAMPLES), progress)
        scales = {name: self._encoding(graph.node(name).input[0]).scale for name in layers}
        self._rounded: dict[str, Rounded] = {}
        for weights in tracked(all_weights, progress, "Rounding weights", len(all_weights)):
            rounded = weights.round(scales, pool)
            self._rounded.update((node.name, rounded) for node in weights.layers)
        self._smoothing.count_in_steps(graph, self._encodings, self._rounded)

    def rewrite(self, graph: Graph, layers: Sequence[str]) -> None:
        writer = Writer(graph, symmetric=self.options.symmetric)
        for original in self._placement.integer_nodes(layers):
            node = graph.node(original.name)
            if rounded := self._rounded.get(node.name):
                writer.encode_weights(node, rounded, self._encoding(original.input[0]).scale)
            for value in self._placement.encoded_inputs(original):
                writer.encode_input(node, value, self._encoding(value))
                if value in self._extended:
                    add_second_byte(graph, writer, node, value, self._encoding(value))

    def release(self, graph: Graph, layers: Iterable[str]) -> None:
        """Takes the factors off the inputs of these layers, which this mode will not rewrite."""
        self._smoothing.undo(graph, layers)

    def _balance(
        self,
        graph: Graph,
        layers: Sequence[str],
        tails: dict[str, Limits],
        samples: Samples,
        progress: Progress,
    ) -> Placement:
        """Evens out channels: for nothing where weights can, and else where it pays."""
        in_float = set(self.options.exclude)
        if found := list(regions(graph, layers, in_float)):
            watched = [name for region in found for name in region.watched()]
            runs = inner_values(graph, watched, samples, progress, "Equalizing channels")
            equalize(graph, found, runs)
        equalized = {value for region in found for value in region.values}
        readers = smoothable(graph, layers)
        names = [each.value for each in readers]
        runs = inner_values(graph, names, samples, progress, "Measuring channels")
        self._smoothing = Smoothing(graph, readers, runs)

        def smoothed() -> Placement:
            # A value that only a Mul still reads is no longer rounded, so more may be floats.
            while True:
                placement = Placement(graph, layers, in_float)
                if not self._smoothing.apply(graph, placement.integer_results()):
                    return placement

        placement = smoothed()
        gains, symmetric = self._smoothing.gains(), self.options.symmetric
        uneven = [
            each
            for each in stretches(graph, layers, placement)
            if any(x not in equalized or gains.get(n, 1) > _STILL_UNEVEN for n, x in each.roundings)
        ]
        in_float.update(
            nodes_to_widen(
                graph, uneven, placement, tails, gains, samples, progress, symmetric=symmetric
            )
        )
        return smoothed()

    def _mend_inputs(
        self,
        graph: Graph,
        corrected: Graph,
        layers: Sequence[str],
        samples: Samples,
        progress: Progress,
    ) -> None:
        """Gives the worst inputs a second byte, and the others' layers a bias that suits them."""
        readers = smoothable(corrected, layers)
        errors = {x: InputErrors(self._encoding(x.value).scale, x.axis) for x in readers}
        names = [each.value for each in readers]
        for values in inner_values(graph, names, samples, progress, "Correcting biases"):
            for each, seen in errors.items():
                seen.add(values[each.value])
        rounded = self._placement.rounded_results()
        exact = {
            each.value: nodes
            for each, nodes in readers.items()
            if each.value not in rounded and _is_read_only_by(graph, each.value, nodes)
        }
        self._extended = inputs_to_extend(graph, exact, self._encodings, samples, progress)
        for each, seen in errors.items():
            if each.value in self._extended:
                self._encodings[each.value] = first_byte(self._encodings[each.value])
            else:
                seen.correct(corrected, readers[each])

    def _encoding(self, value: str) -> Encoding:
        return self._encodings[self._placement.owner(value)]


def _is_read_only_by(graph: Graph, value: str, layers: Sequence[NodeProto]) -> bool:
    return sum(node.op_type != "Shape" for node in graph.consumers(value)) == len(layers)
