"""What rounding does to the layers' inputs, once their scales are known.

Where most of a channel lies within a step or two, its errors share one sign. Their mean then
reaches the layer's results as an offset, which the bias can take back.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto

from ..._onnx.graph import Graph
from .folding import replace_constant
from .products import bias_place, layout_of


class InputErrors:
    """Clipping is left out, since it is too rare for the samples to show its mean."""

    def __init__(self, scale: float, axis: int) -> None:
        self._scale, self._axis = np.float32(scale), axis
        self._sums: NDArray[Any] = np.zeros(1)
        self._count = 0

    def add(self, x: NDArray[Any]) -> None:
        if not x.size:
            return
        with np.errstate(all="ignore"):
            steps = np.moveaxis(np.atleast_2d(x), self._axis, 1) / self._scale
            steps = steps.reshape(*steps.shape[:2], -1)
            sums = np.einsum("bcn->c", np.rint(steps) - steps)
        if np.isfinite(sums).all():
            self._sums = self._sums + sums
            self._count += x.size // len(sums)

    def correct(self, graph: Graph, readers: Sequence[NodeProto]) -> None:
        for node in readers if self._count else ():
            if place := bias_place(graph, node):
                layout = layout_of(node)
                means = (self._sums / self._count * self._scale).reshape(layout.groups, -1)
                matrices = layout.matrices(graph.constants[node.input[1]])
                weights = matrices.reshape(*matrices.shape[:2], means.shape[1], -1)
                offsets = np.einsum("goct,gc->go", weights, means).ravel()
                bias = graph.constants[place[0].input[place[1]]]
                replace_constant(graph, *place, bias - offsets)
