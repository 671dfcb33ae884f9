"""Running the float model, and looking at its inner values."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from ... import _core
from ..._onnx.graph import Graph
from ..._onnx.saving import Arrays
from ..._onnx.tapped import Tapped
from ..._params import Encoding
from ..report import Progress, tracked
from ..samples import Samples
from .functions import Limits, within


def inner_values(
    graph: Graph, names: Sequence[str], samples: Samples, progress: Progress, stage: str
) -> Iterator[Arrays]:
    """These values for each sample in turn. The dict is emptied before the next is computed."""
    model = Tapped(graph, names, samples.workspace)
    for values in tracked(map(model.run, samples.feeds()), progress, stage, len(samples)):
        yield values
        values.clear()


class Ranges:
    """The histograms of some values, without the tails that no reader tells apart."""

    def __init__(self, names: Iterable[str], tails: Mapping[str, Limits]) -> None:
        self._histograms = {name: _core.Histogram() for name in names}
        self._tails = tails
        self.elements = dict.fromkeys(self._histograms, 0)

    def add(self, values: Arrays) -> None:
        for name, histogram in self._histograms.items():
            histogram.add(within(values[name], self._tails.get(name)))
            self.elements[name] += values[name].size

    def encodings(self, *, symmetric: bool) -> dict[str, Encoding]:
        return {
            name: Encoding(*histogram.best_encoding(symmetric))
            for name, histogram in self._histograms.items()
        }
