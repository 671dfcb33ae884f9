"""Choosing, among the matched tensors, those that end a layer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray
from onnx import NodeProto

from .._quantizer.static.functions import Limits, flat_tails
from .matching import Matching
from .report import Unmatched
from .storage import Storage
from .trace import Trace

_ONLY_MOVE = ("Reshape", "Transpose", "Squeeze", "Unsqueeze", "Flatten", "Identity", "Cast")
_MOST_OPERATORS = 3


@dataclass(frozen=True)
class Boundary:
    """The end of a layer, in both models."""

    name: str
    operators: str
    tensor: str
    twin: str
    storage: Storage
    limits: tuple[float, float] | None
    node_names: frozenset[str]
    """Of the quantized model's nodes in the layer, as a profile may give them."""
    example: NDArray[Any]
    tails: Limits | None
    """Beyond these, the activation function that follows does not tell values apart."""
    writer: str | None
    """The last node with weights that leads to it, which may lie in an earlier layer."""
    reader: str | None
    """The next node with weights, if there is just one."""


def find_layers(
    reference: Trace, quantized: Trace, aliases: Mapping[str, str]
) -> tuple[list[Boundary], list[Unmatched]]:
    tails = flat_tails(reference.graph)
    matching = Matching(reference, quantized, aliases, tails)
    writers, readers = _writers(reference), _sole_readers(reference)
    ends = _ends(reference, quantized, matching)
    twins = [matching.pairs[end] for end in ends]
    boundaries = []
    owners: dict[str, str] = {}
    segments = zip(reference.segments(ends), quantized.segments(twins), strict=True)
    for end, twin, (nodes, twin_nodes) in zip(ends, twins, segments, strict=True):
        name, operators = _label(reference, end, nodes)
        owners |= {node.name: name for node in nodes}
        # A node without a name goes by that of its first output.
        names = frozenset(each for node in twin_nodes for each in (node.name, node.output[0]))
        storage, limits = matching.storages[twin], matching.storages.limits(twin)
        around = reference.values[end], tails.get(end), writers.get(end), readers.get(end)
        boundaries.append(Boundary(name, operators, end, twin, storage, limits, names, *around))
    unmatched = [
        Unmatched(node.name, reason, owners.get(node.name))
        for node in reference.nodes
        if node.name in reference.weighted and (reason := _obstacle(reference, matching, node))
    ]
    return boundaries, unmatched


def _writers(trace: Trace) -> dict[str, str]:
    writers: dict[str, str] = {}
    for node in trace.nodes:
        deepest = max(trace.sources[node.name], key=trace.depth.__getitem__, default="")
        if writer := node.name if node.name in trace.weighted else writers.get(deepest):
            writers.update(dict.fromkeys(trace.outputs_of(node), writer))
    return writers


def _sole_readers(trace: Trace) -> dict[str, str]:
    found: dict[str, list[str]] = {}
    for name in reversed(trace.depth):
        ahead = (
            [node.name] if node.name in trace.weighted else found[out]
            for node in trace.readers(name)
            for out in trace.outputs_of(node)
        )
        found[name] = list({layer for each in ahead for layer in each})[:2]
    return {name: layers[0] for name, layers in found.items() if len(layers) == 1}


def _ends(reference: Trace, quantized: Trace, matching: Matching) -> list[str]:
    """Layers end before and after weights, where values become integers, and where ways part.
    What lies between, such as a whole attention, stays in one piece and runs as it usually does."""
    pairs = matching.pairs
    ends = set()
    overdue: set[str] = set()
    for name in reference.depth:
        node = reference.graph.producer(name)
        follows_weights = node is not None and (
            node.name in reference.weighted or not overdue.isdisjoint(reference.sources[node.name])
        )
        is_due = follows_weights or (name in pairs and matching.storages[pairs[name]].is_integer)
        if name not in pairs or any(each in pairs for each in reference.followers(name)):
            overdue |= {name} if is_due else set()
        elif (
            is_due
            or name in reference.graph.outputs
            or any(reader.name in reference.weighted for reader in reference.readers(name))
        ):
            ends.add(name)
    _add_forks(reference, ends, set(pairs))
    # An input is a layer only if the quantized model does something to it.
    inputs = set(quantized.graph.inputs)
    return [name for name in reference.depth if name in ends and pairs[name] not in inputs]


def _add_forks(trace: Trace, ends: set[str], matched: set[str]) -> None:
    leads_to: dict[str, set[str]] = {}
    for name in reversed(trace.depth):
        results = (out for node in trace.readers(name) for out in trace.outputs_of(node))
        ways = {frozenset(leads_to[out]) for out in results} - {frozenset()}
        if len(ways) > 1 and name in matched:
            ends.add(name)
        leads_to[name] = {name} if name in ends else set().union(*ways)


def _label(trace: Trace, end: str, nodes: Sequence[NodeProto]) -> tuple[str, str]:
    if not nodes:
        producer = trace.graph.producer(end)
        return end, producer.op_type if producer else "input"
    working = [node for node in nodes if node.op_type not in _ONLY_MOVE] or nodes
    weighted = [node for node in working if node.name in trace.weighted]
    start = working[0] if len(working) == 2 and working[1].op_type in ("Relu", "Clip") else None
    kinds = list(dict.fromkeys(node.op_type for node in working))
    if len(kinds) > _MOST_OPERATORS:
        kinds[_MOST_OPERATORS - 1 : -1] = ["..."]
    return (weighted[-1] if weighted else start or working[-1]).name, "+".join(kinds)


def _obstacle(trace: Trace, matching: Matching, node: NodeProto) -> str | None:
    """Why a layer with weights has no figures of its own, if so."""
    if node.output[0] in trace.unsized:
        return "its shape depends on the data"
    results = [each for out in trace.outputs_of(node) for each in (out, *trace.followers(out))]
    if not results or any(name in matching.pairs for name in results):
        return None
    if any(name in matching.rescaled for name in results):
        return "the quantized model rescales its channels"
    return "the quantized model has no tensor like its output"
