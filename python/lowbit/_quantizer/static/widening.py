"""Choosing the stretches between layers for which 8 bits with one scale are too few.

Such a stretch computes in f32, from the exact sums of the layer before it. Its result is rounded
once, with a scale for each channel. The layers on both sides stay on integers. That takes some time
for each element, so the stretches that save the most noise for their size go first.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from onnx import NodeProto

from ..._onnx.graph import Graph
from ..._params import Encoding
from ..judge import Judge
from ..mode import Rewriter
from ..options import Budget
from ..ranking import noise_shares
from ..report import Progress
from ..samples import Samples
from .functions import Limits
from .observation import Ranges, inner_values
from .placement import Placement
from .qdq import Writer

Roundings: TypeAlias = list[tuple[str, str]]
"""Pairs of a node and a value that it reads rounded."""

# The noise that stretches may leave needlessly in the model's results, as a share of the signal.
ENOUGH = 10 ** (-27 / 10)
_RANGE_SAMPLES = 16
TRIAL_SAMPLES = 6
_TRIALS_PER_DOUBLING = 10


@dataclass(frozen=True)
class Stretch:
    """Connected integer nodes other than layers."""

    nodes: list[str]
    roundings: Roundings
    """For these nodes, and the layers that follow."""


def stretches(graph: Graph, layers: Sequence[str], placement: Placement) -> list[Stretch]:
    chosen = set(layers)
    between = {node.name: node for node in placement.integer_nodes(layers)}
    between = {name: node for name, node in between.items() if name not in chosen}
    found = []
    while between:
        nodes = [between.pop(next(iter(between)))]
        readers: dict[str, NodeProto] = {}
        for node in nodes:  # It grows meanwhile.
            for value in (*placement.data_inputs(node), *node.output):
                for other in filter(None, [graph.producer(value), *graph.consumers(value)]):
                    if other.name in between:
                        nodes.append(between.pop(other.name))
                    elif other.name in chosen and other.input[0] == value:
                        readers[other.name] = other
        rounding = (*nodes, *readers.values())
        pairs = [(node.name, x) for node in rounding for x in placement.encoded_inputs(node)]
        found.append(Stretch([node.name for node in nodes], pairs))
    return found


class Rounding(Rewriter):
    """Rounds some values, and no weights. A set of them goes by the name of a node that follows."""

    def __init__(self, sets: Mapping[str, Roundings], encodings: Mapping[str, Encoding]) -> None:
        self._sets, self._encodings = sets, encodings

    def rewrite(self, graph: Graph, layers: Sequence[str]) -> None:
        writer = Writer(graph, symmetric=False)
        for name, value in (pair for each in layers for pair in self._sets[each]):
            writer.encode_input(graph.node(name), value, self._encodings[value])


def nodes_to_widen(
    graph: Graph,
    candidates: Collection[Stretch],
    placement: Placement,
    tails: Mapping[str, Limits],
    gains: Mapping[str, float],
    samples: Samples,
    progress: Progress,
    *,
    symmetric: bool,
) -> list[str]:
    """`gains` says how many times less noise a scale for each channel would leave in a layer."""
    avoidable = {each.nodes[0]: _avoidable_share(each, gains) for each in candidates}
    found = {each.nodes[0]: each for each in candidates if avoidable[each.nodes[0]] > 0}
    if not found:
        return []
    owners = {x: placement.owner(x) for each in found.values() for _, x in each.roundings}
    ranges, few = Ranges(owners.values(), tails), samples.at_most(_RANGE_SAMPLES)
    for values in inner_values(graph, list(owners.values()), few, progress, "Trying ranges"):
        ranges.add(values)
    encodings = ranges.encodings(symmetric=symmetric)
    sets = {name: each.roundings for name, each in found.items()}
    rounding = Rounding(sets, {value: encodings[owner] for value, owner in owners.items()})
    judge = Judge(graph, rounding, list(found), few.at_most(TRIAL_SAMPLES), Budget())
    if judge.noise(found) <= ENOUGH:
        return []
    noises = noise_shares(
        dict.fromkeys(found, 1.0),
        judge.noise,
        progress,
        "Finding sensitive values",
        _TRIALS_PER_DOUBLING,
    )
    savings = {name: noises[name] * avoidable[name] for name in found}
    sizes = {
        name: 1 + max(ranges.elements[owners[value]] for _, value in each.roundings)
        for name, each in found.items()
    }
    wide, left = [], sum(savings.values())
    for name in sorted(found, key=lambda name: -savings[name] / sizes[name]):
        if left > ENOUGH:
            wide += found[name].nodes
            left -= savings[name]
    return wide


def _avoidable_share(stretch: Stretch, gains: Mapping[str, float]) -> float:
    """Of its noise, if each rounding adds as much. Those before the layers remain."""
    inner = set(stretch.nodes)
    remaining = {x: 1 / gains.get(name, 1) for name, x in stretch.roundings if name not in inner}
    return 1 - sum(remaining.values()) / len({value for _, value in stretch.roundings})
