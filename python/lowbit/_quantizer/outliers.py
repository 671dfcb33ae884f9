"""Finding, from the weights alone, the channels in which a transformer keeps its outliers.

Some tokens hold nearly all of their norm in a channel or two. Those would set the row's scale, and
leave a level or none for everything else. They show in two ways. A few enormous weights write them,
and the channels that those weights read are large themselves. And normalisations treat them
unlike other channels, all along the residual stream.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from .graph import Graph, operator
from .matrices import Array, MatrixLayer

_MOST_OUTLIERS = 8
# Each costs as much as four quantized channels, so a narrow layer gets fewer.
_CHANNELS_PER_OUTLIER = 16
# A weight is enormous at this multiple of its output's mean magnitude.
_ENORMOUS = 25
# A gain is unusual at this mean squared logarithm of its ratio to the median gain.
_UNUSUAL = 0.1
_LARGEST_RATIO = 16
_ROWS_AT_ONCE = 1024


def outlier_channels(graph: Graph, products: Sequence[MatrixLayer]) -> dict[str, list[int]]:
    """For each value that the products read, the channels that should not be quantized."""
    readers = defaultdict(list)
    for layer in products:
        readers[layer.data].append(layer.rows)
    gains = {data: _gain(graph, data, rows[0].shape[1]) for data, rows in readers.items()}
    streams = _stream_scores([gain for gain in gains.values() if gain is not None])
    channels = {}
    for data, matrices in readers.items():
        depth = matrices[0].shape[1]
        if any(rows.shape[1] != depth for rows in matrices):  # A Gemm transposes it.
            continue
        scores = np.max([_weight_scores(rows) for rows in matrices], axis=0)
        if gains[data] is not None:
            scores = np.maximum(scores, streams[depth])
        count = min(_MOST_OUTLIERS, depth // _CHANNELS_PER_OUTLIER)
        highest = np.argsort(-scores, kind="stable")[:count]
        channels[data] = sorted(int(channel) for channel in highest if scores[channel] > 1)
    return channels


def _weight_scores(rows: Array) -> Array:
    """Above 1 for the channels that an enormous weight reads."""
    scores = np.zeros(rows.shape[1], np.float32)
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        sizes = np.abs(rows[start : start + _ROWS_AT_ONCE], dtype=np.float32)
        sizes /= np.maximum(sizes.mean(axis=1, keepdims=True), np.finfo(np.float32).tiny)
        scores = np.maximum(scores, sizes.max(axis=0))
    return scores / _ENORMOUS


def _stream_scores(gains: Sequence[Array]) -> dict[int, Array]:
    """For each width, above 1 for the channels whose gains are unusual."""
    deviations = defaultdict(list)
    for gain in gains:
        sizes = np.abs(gain, dtype=np.float64)
        ratios = np.clip(sizes / (np.median(sizes) or 1), 1 / _LARGEST_RATIO, _LARGEST_RATIO)
        deviations[len(gain)].append(np.log(ratios) ** 2)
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
