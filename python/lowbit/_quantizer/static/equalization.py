"""Evening out the channels of a value, which must all share one scale.

A positive factor on a channel passes unchanged through Relu, pools and sums. So the layers that
write a channel can make it larger, and those that read it can undo that, with no other effect.
"""

import json
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto

from ..._onnx.graph import Graph
from ..._onnx.nodes import attribute, operator
from ..._onnx.saving import Arrays
from .factors import ChannelSizes, best_factors
from .folding import fold, replace_constant, rescale_outputs
from .placement import data_inputs
from .products import bias_place, channels_of, is_product, scaled_inputs

_CHANNELWISE = {"Add", "AveragePool", "GlobalAveragePool", "LeakyRelu", "MaxPool", "Relu"}
# These keep the channels apart only if axis 1 stays as it is, which the samples show.
_SHAPING = {"Flatten", "ReduceMean", "Reshape"}
# The terms of a sum are rounded too, and may be large where the sum is small. So there a channel
# makes up only this power of its shortfall, and a shortfall counts only up to a limit.
_STRENGTH = 0.25
_LARGEST_SHORTFALL = 10
# Factors are whole powers of this, which keeps the record of them short.
_STEP = 2 ** (1 / 8)
# Users' files hold the record: a JSON list of [writers, readers, powers of _STEP for the channels].
# Any other form or step needs another key.
_RECORD = "lowbit.equalization"


@dataclass
class Region:
    """Values that have the same channels on axis 1, and the layers at their edge."""

    values: list[str]
    writers: dict[str, NodeProto] = field(default_factory=dict)
    readers: dict[str, NodeProto] = field(default_factory=dict)
    shaping: dict[str, NodeProto] = field(default_factory=dict)

    def read(self) -> list[str]:
        return list(dict.fromkeys(node.input[0] for node in self.readers.values()))

    def watched(self) -> list[str]:
        """The values that `equalize` must see."""
        ends = (name for node in self.shaping.values() for name in (node.input[0], node.output[0]))
        return [*self.read(), *ends]


def regions(graph: Graph, layers: Collection[str], excluded: Collection[str]) -> Iterator[Region]:
    """Those in which no other node, and no user, would see the factors."""
    free = {name for name in layers if _can_rescale(graph, graph.node(name))}
    seen: set[str] = set()
    for name in layers:
        if (start := graph.node(name).output[0]) not in seen:
            region, is_closed = _grow(graph, start, free, excluded)
            seen.update(region.values)
            if is_closed and region.readers and _sums_line_up(graph, region):
                yield region


def _can_rescale(graph: Graph, node: NodeProto) -> bool:
    return (
        node.op_type in ("Conv", "Gemm")
        and not attribute(node, "transA")
        and (node.op_type == "Conv" or graph.has_matrix_input(node))
        and bias_place(graph, node) is not None
        and graph.sole_consumer(node.input[1]) is node
    )


def _passes_factors(graph: Graph, node: NodeProto) -> bool:
    if operator(node) == "ReduceMean":
        axes = attribute(node, "axes") or graph.constants.get("".join(node.input[1:]), [0])
        rank = graph.rank(node.input[0])
        return rank is not None and len(axes) > 0 and all(axis % rank > 1 for axis in axes)
    return operator(node) in _CHANNELWISE | _SHAPING and len(node.output) == 1


def _grow(
    graph: Graph, start: str, free: Collection[str], excluded: Collection[str]
) -> tuple[Region, bool]:
    region, is_closed = Region([start]), True
    for value in region.values:  # It grows meanwhile.
        producer = graph.producer(value)
        is_closed &= producer is not None and value not in graph.outputs
        for node in filter(None, [producer, *graph.consumers(value)]):
            if node.name in free:
                (region.writers if node is producer else region.readers)[node.name] = node
            elif node.name not in excluded and _passes_factors(graph, node):
                joined = dict.fromkeys([*data_inputs(node), node.output[0]])
                region.values += [name for name in joined if name not in region.values]
                if node.op_type in _SHAPING:
                    region.shaping[node.name] = node
            else:
                is_closed &= operator(node) == "Shape"
    return region, is_closed


def _sums_line_up(graph: Graph, region: Region) -> bool:
    """Whether no sum can broadcast along the channels, or between ranks."""
    writers = region.writers.values()
    if len({(channels_of(graph, n), graph.constants[n.input[1]].ndim) for n in writers}) != 1:
        return False
    reshaped = [node.output[0] for node in region.shaping.values()]
    for name in reshaped:  # It grows meanwhile.
        for node in graph.consumers(name):
            if node.op_type == "Add":
                return False
            if _passes_factors(graph, node):
                reshaped.append(node.output[0])
    return True


def equalize(graph: Graph, found: list[Region], runs: Iterable[Arrays]) -> None:
    """`runs` gives the regions' watched values. The factors go into the model's metadata."""
    sizes = {name: ChannelSizes(axis=1) for region in found for name in region.read()}
    for values in runs:
        found = [region for region in found if _keeps_channels(region, values)]
        for name in (name for region in found for name in region.read()):
            sizes[name].add(values[name])
    record: list[tuple[list[str], list[str], list[int]]] = []
    for region in found:
        factors = _factors(graph, region, [sizes[name] for name in region.read()])
        if any(steps := [round(power) for power in np.log(factors) / np.log(_STEP)]):
            record.append((list(region.writers), list(region.readers), steps))
            _apply(graph, *record[-1])
    if record:
        graph.header.metadata_props.add(
            key=_RECORD, value=json.dumps(record, separators=(",", ":"))
        )


def _keeps_channels(region: Region, values: Arrays) -> bool:
    pairs = ((values[node.input[0]], values[node.output[0]]) for node in region.shaping.values())
    return all(x.ndim > 1 and x.shape[:2] == y.shape[:2] for x, y in pairs if x.size)


def _factors(graph: Graph, region: Region, sizes: list[ChannelSizes]) -> NDArray[Any]:
    kinds = {node.op_type for node in filter(None, map(graph.producer, region.values))}
    if len(sizes) == 1 and kinds <= {"Conv", "Gemm", "Relu"}:  # Only this value is rounded.
        return best_factors(graph, list(region.readers.values()), sizes[0]).values
    peaks = [each.peaks[-1] for each in sizes]
    if not all(0 < each.max() < np.inf for each in peaks):
        return np.ones(1)
    shares = np.max([each / each.max() for each in peaks], axis=0)
    return np.asarray(np.maximum(shares, 1 / _LARGEST_SHORTFALL) ** -_STRENGTH)


def _apply(graph: Graph, writers: list[str], readers: list[str], steps: list[int]) -> None:
    factors = _STEP ** np.array(steps)
    for node in map(graph.node, writers):
        rescale_outputs(graph, node, factors)
    for node in map(graph.node, readers):
        weights = graph.constants[node.input[1]]
        replace_constant(graph, node, 1, scaled_inputs(node, weights, 1 / factors))


def equalized_like(source: Graph, quantized: Graph) -> Graph:
    """The source with the channels that its quantized form records, so that their inner values can
    be compared; or as it is, if the record does not fit it."""
    records = [item.value for item in quantized.header.metadata_props if item.key == _RECORD]
    if not records:
        return source
    result = source.copy()
    try:
        for writers, readers, steps in json.loads(records[-1]):
            if not all(is_product(result, result.node(name)) for name in (*writers, *readers)):
                return source
            for name in writers:
                fold(result, result.node(name), frozenset())
            _apply(result, writers, readers, steps)
    except (ArithmeticError, LookupError, RecursionError, TypeError, ValueError):
        return source
    return result
