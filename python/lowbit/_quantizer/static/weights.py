"""Rounding the layers' weights, with what the samples show of their inputs."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto

from ... import _core
from ..._onnx.graph import Graph
from ..._onnx.saving import Arrays
from .products import Layout, bias_place, input_rows, is_depthwise, layout_of

_LARGEST_LEVEL = 127
# A bias is a number of units of the sums, and must leave room for them in 32 bits.
_LARGEST_BIAS = 2.0**29
# Other runtimes add the bias and the products with u8 levels in 32 bits, which wrap around.
_LARGEST_SUM = 2**31 - 1
_LARGEST_INPUT = 255
# Keeps the unit of the sums a normal float.
_LEAST_UNIT = 2.0**-120
# The input rows that are drawn for a layer from all samples, and the fewest that repay a product.
_ROWS = 4096
_LEAST_ROWS = 128
# A depthwise filter has few covariances to learn, and each row serves a thousand filters.
_DEPTHWISE_SAVING = 4


@dataclass(frozen=True)
class Rounded:
    levels: NDArray[np.int8]
    scales: NDArray[np.float32]
    axis: int
    biases: dict[str, NDArray[Any]]
    """For each layer that has one: the real bias, less the mean error of the rounding."""


class Weights:
    """One constant, and the layers that read it in one way and so can share its integers."""

    def __init__(self, graph: Graph, name: str, layout: Layout, layers: list[NodeProto]) -> None:
        self.layers = layers
        self._graph = graph
        self._array = graph.constants[name]
        self._layout = layout
        columns = self._array.size // self._array.shape[layout.axis]
        self._moments = _core.InputMoments(layout.groups, columns)
        self._rows = 0
        self._random = np.random.default_rng(0)

    def observe(self, values: Arrays, share_seen: float, pool: _core.ThreadPool) -> None:
        """`share_seen` is that of all samples, with this one."""
        # Each output of a ConvTranspose meets other taps, so its weights round to the nearest.
        readers = [
            n for n in self.layers if n.op_type != "ConvTranspose" and values[n.input[0]].size
        ]
        saving = _DEPTHWISE_SAVING if is_depthwise(self.layers[0], self._array) else 1
        due = int(_ROWS / saving * share_seen) - self._rows
        for node in readers if due > 0 else ():
            most = max(due // len(readers), _LEAST_ROWS // saving)
            rows = input_rows(node, self._array, values[node.input[0]], most, self._random)
            self._moments.add(rows, pool)
            self._rows += len(rows)

    def round(self, input_scales: Mapping[str, float], pool: _core.ThreadPool) -> Rounded:
        """`input_scales` has that of each layer's input."""
        places = {node.name: bias_place(self._graph, node) for node in self.layers}
        biases = {
            name: self._graph.constants[place[0].input[place[1]]].astype(np.float64)
            for name, place in places.items()
            if place
        }
        matrices = self._layout.matrices(self._array)
        scales = self._scales(matrices, biases, input_scales)
        # Layers that share weights have different mean inputs, and these are of them all.
        corrects = len(biases) == len(self.layers) == 1
        while True:
            levels = self._moments.round(matrices, scales, corrects, pool)
            corrected = dict(biases)
            if corrects and self._rows:
                errors = (matrices - levels * scales[..., None]) * self._moments.means()[:, None]
                name = self.layers[0].name
                corrected[name] = biases[name] + errors.sum(-1, np.float64).ravel()
            excess = _largest_sums(levels, scales, corrected, input_scales) / _LARGEST_SUM
            if not (excess > 1).any():
                break
            # Only a layer with tens of thousands of inputs gets here, and has fewer levels for it.
            scales = (scales * np.where(excess > 1, excess * 1.02, 1)).astype(np.float32)
        weights = self._layout.weights(levels, self._array.shape)
        return Rounded(weights, scales.ravel(), self._layout.axis, corrected)

    def _scales(
        self,
        matrices: NDArray[Any],
        biases: Mapping[str, NDArray[Any]],
        input_scales: Mapping[str, float],
    ) -> NDArray[np.float32]:
        """Tiny weights get a coarser scale than they need, if their bias would not fit else."""
        scales = np.abs(matrices).max(-1).astype(np.float64).ravel() / _LARGEST_LEVEL
        # A channel of zeros is exact at any scale, but that is its bias's precision too.
        scales[scales == 0] = scales.max() / 2**10 or 2.0**-20
        for node in self.layers:
            bias = np.abs(biases.get(node.name, np.zeros(scales.size))).reshape(-1, scales.size)
            unit = np.maximum(bias.max(0) / _LARGEST_BIAS, _LEAST_UNIT)
            scales = np.maximum(scales, np.maximum(unit / input_scales[node.name], _LEAST_UNIT))
        return np.asarray(scales, np.float32).reshape(matrices.shape[:2])


def _largest_sums(
    levels: NDArray[np.int8],
    scales: NDArray[np.float32],
    biases: Mapping[str, NDArray[Any]],
    input_scales: Mapping[str, float],
) -> NDArray[np.float64]:
    """For each output channel, a bound that holds for any input."""
    sums = _LARGEST_INPUT * np.abs(levels).sum(-1, np.float64)
    units = [
        np.abs(bias).reshape(-1, *scales.shape).max(0) / input_scales[name] / scales
        for name, bias in biases.items()
    ]
    return np.asarray(sums + np.max([np.zeros(scales.shape), *units], axis=0))


def weights_of(graph: Graph, layers: Iterable[str]) -> list[Weights]:
    readers: dict[tuple[str, Layout], list[NodeProto]] = {}
    for node in map(graph.node, layers):
        readers.setdefault((node.input[1], layout_of(node)), []).append(node)
    return [Weights(graph, name, layout, nodes) for (name, layout), nodes in readers.items()]
