"""The least time that one core needs for a model, from loops that are timed beside it."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import lowbit
import probes

from .workloads import cache_names, feeds_of, is_transcription


@dataclass(frozen=True)
class Demand:
    """What one step of a model asks of one resource: operations, or bytes to read."""

    amount: float
    loop: probes.Loop


def _operations(path: Path) -> Counter[str]:
    """As a direct computation. Whatever is not int8 counts as f32."""
    operations: Counter[str] = Counter()
    for node in lowbit.InferenceSession(path, threads=1).profile(feeds_of(path), runs=1):
        operations["int8" if node.precision == "int8" else "f32"] += node.operations
    return operations


def _weight_bytes(path: Path) -> int:
    """The matrices and their scales, each of which a token reads in full."""
    import onnx

    graph = onnx.load(path).graph
    read = {name for node in graph.node if node.op_type.startswith("MatMul") for name in node.input}
    weights = (tensor for tensor in graph.initializer if tensor.name in read)
    return sum(onnx.numpy_helper.to_array(tensor).nbytes for tensor in weights)


def demands(path: Path) -> dict[str, Demand]:
    """By resource. Empty if the probes are not built, or have no loop for this back end; and for a
    merged decoder, whose file holds weights that a step does not read."""
    if not probes.can_measure_limits() or is_transcription(feeds_of(path)):
        return {}
    if cache_names(feeds_of(path)):
        size = _weight_bytes(path)
        return {"memory": Demand(size, probes.reading(size))}
    return {
        precision: Demand(amount, probes.arithmetic(precision))
        for precision, amount in _operations(path).items()
    }
