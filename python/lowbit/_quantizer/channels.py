"""Judging the channels of a product's input from the weights alone, without any sample.

In a transformer, some tokens hold nearly all of their norm in a channel or two. Those outliers
would set the row's scale, and leave a level or none for everything else, so they stay in float.
They show in the weights: a few enormous ones pass them on, and normalisations treat them unlike
other channels. The remaining channels are evened out between activations and weights.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from .._onnx.graph import Graph
from .._onnx.nodes import operator
from .matrices import Array, MatrixLayer, matrix_layer

_MOST_OUTLIERS = 8
# Each costs as much as four quantized channels, so a narrow layer gets fewer.
_CHANNELS_PER_OUTLIER = 16
# A weight is enormous at this multiple of its output's mean magnitude.
_ENORMOUS = 25
# A gain is unusual at this squared logarithm of its ratio to the median gain.
_UNUSUAL = 0.1
_LARGEST_RATIO = 16
_ROWS_AT_ONCE = 1024
_ACTIVATING = ("Add", "Mul", "Div", "Gelu", "Relu", "Erf", "Tanh", "Sigmoid", "Reshape", "Cast")


@dataclass(frozen=True, eq=False)
class Channels:
    """How to prepare the channels of one input of products."""

    outliers: list[int]
    factors: Array
    """What the input is multiplied by before it is quantized; 0 for the outliers."""


def plan_channels(
    graph: Graph, products: Sequence[MatrixLayer], is_shared: Callable[[MatrixLayer], bool]
) -> dict[str, Channels]:
    """A plan for each value that the products read. Shared matrices are never rescaled."""
    readers = defaultdict(list)
    for layer in products:
        readers[layer.data].append(layer)
    depths = {data: {each.rows.shape[1] for each in layers} for data, layers in readers.items()}
    # A value has two depths if a Gemm transposes it.
    gains = {data: _gain(graph, data, *each) for data, each in depths.items() if len(each) == 1}
    streams = _stream_scores([gain for gain in gains.values() if gain is not None])
    plans = {}
    for data, gain in gains.items():
        matrices = [layer.rows for layer in readers[data]]
        scores = np.max([_weight_scores(rows) for rows in matrices], axis=0)
        sizes = gain if gain is not None else _hidden_sizes(graph, data, len(scores))
        if gain is not None:
            scores = np.max([scores, streams[len(gain)], _gain_scores(gain)], axis=0)
        factors = np.ones(len(scores), np.float32)
        if sizes is not None and not any(map(is_shared, readers[data])):
            factors = _balancing_factors(sizes, matrices)
        outliers = _highest(scores)
        factors[outliers] = 0
        plans[data] = Channels(outliers, factors)
    return plans


def _highest(scores: Array) -> list[int]:
    count = min(_MOST_OUTLIERS, len(scores) // _CHANNELS_PER_OUTLIER)
    highest = np.argsort(-scores, kind="stable")[:count]
    return sorted(int(channel) for channel in highest if scores[channel] > 1)


def _balancing_factors(sizes: Array, matrices: Sequence[Array]) -> Array:
    """Makes each channel's activations and weights equally far from the usual."""
    squares = sum(np.einsum("nk,nk->k", rows, rows, dtype=np.float64) for rows in matrices)
    factors: Array = np.sqrt(_relative(np.sqrt(squares)) / _relative(sizes)).astype(np.float32)
    return factors


def _relative(values: Array) -> Array:
    """Magnitudes as ratios to their median, within limits."""
    sizes = np.abs(values, dtype=np.float64)
    ratios: Array = np.clip(sizes / (np.median(sizes) or 1), 1 / _LARGEST_RATIO, _LARGEST_RATIO)
    return ratios


def _weight_scores(rows: Array) -> Array:
    """Above 1 for the channels that an enormous weight reads."""
    scores = np.zeros(rows.shape[1], np.float32)
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        sizes = np.abs(rows[start : start + _ROWS_AT_ONCE], dtype=np.float32)
        sizes /= np.maximum(sizes.mean(axis=1, keepdims=True), np.finfo(np.float32).tiny)
        scores = np.maximum(scores, sizes.max(axis=0))
    return scores / _ENORMOUS


def _gain_scores(gain: Array) -> Array:
    """Above 1 for the channels that this one normalisation enlarges."""
    scores: Array = np.log(np.maximum(_relative(gain), 1)) ** 2 / _UNUSUAL
    return scores


def _stream_scores(gains: Sequence[Array]) -> dict[int, Array]:
    """For each width, above 1 for the channels whose gains are unusual all along the model."""
    deviations = defaultdict(list)
    for gain in gains:
        deviations[len(gain)].append(np.log(_relative(gain)) ** 2)
    return {width: np.mean(each, axis=0) / _UNUSUAL for width, each in deviations.items()}


def _gain(graph: Graph, value: str, width: int) -> Array | None:
    """The factor for each channel of the normalisation that computes `value`, if one does."""
    while (node := graph.producer(value)) is not None:
        kind = operator(node)
        constants = [graph.constants[name] for name in node.input if name in graph.constants]
        if kind == "Mul" or kind.endswith(("LayerNormalization", "RMSNormalization")):
            is_gain = constants and constants[0].size == width and np.isfinite(constants[0]).all()
            return constants[0].reshape(width) if is_gain else None
        variables = [name for name in node.input if name not in graph.constants]
        is_shift = kind == "Add" and len(variables) == 1
        if not (is_shift or (variables and kind in ("Reshape", "Cast", "Identity", "Dropout"))):
            return None
        value = variables[0]
    return None


def _hidden_sizes(graph: Graph, value: str, width: int) -> Array | None:
    """The likely size of each channel, if `value` is an activation function of a product."""
    while (node := graph.producer(value)) is not None:
        if (layer := matrix_layer(graph, node)) is not None:
            rows = layer.rows
            if layer.is_table or len(rows) != width or not np.isfinite(rows).all():
                return None
            gain = _gain(graph, layer.data, rows.shape[1])
            sizes: Array = np.linalg.norm(rows * np.float64(1 if gain is None else gain), axis=1)
            return sizes
        variables = [name for name in node.input if name not in graph.constants]
        if operator(node) not in _ACTIVATING or not variables:
            return None
        value = variables[0]
    return None
