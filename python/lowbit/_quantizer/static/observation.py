"""Running the float model, and looking at its inner values."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._onnx.graph import Graph
from ..._onnx.saving import Arrays, Workspace
from ..._onnx.tapped import Tapped
from ..samples import Samples


def inner_values(
    graph: Graph, names: Sequence[str], samples: Samples, workspace: Workspace
) -> Iterator[Arrays]:
    """These values for each sample in turn. The dict is emptied before the next is computed."""
    model = Tapped(graph, names, workspace)
    for values in map(model.run, samples.feeds()):
        yield values
        values.clear()


class ChannelRanges(dict[str, NDArray[Any]]):
    """The largest magnitude so far in each channel of some values."""

    def add(self, name: str, x: NDArray[Any], axis: int) -> None:
        if not x.size:  # Its branch did not run.
            return
        others = tuple(each for each in range(x.ndim) if each != axis % x.ndim)
        self[name] = np.maximum(self.get(name, 0), np.abs(x).max(others, initial=0))
