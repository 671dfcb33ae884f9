"""What the inputs of matrix products are like on the samples, for rounding their weights."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from .._errors import InvalidArgumentError
from .._onnx.graph import Graph
from .._onnx.nodes import attribute
from .._onnx.saving import Workspace
from .._onnx.tapped import Tapped
from .matrices import Array, MatrixLayer
from .random_tokens import WithRandomTokens
from .report import Progress, tracked
from .rounding import Hessian

_Inputs: TypeAlias = tuple[tuple[str, bool], ...]
"""The values that a matrix multiplies, each with whether it is transposed."""

# The samples are run again for each so many elements of Hessians, which bounds the memory.
_ELEMENTS_AT_ONCE = 2**27
# A product that sums more inputs is rounded without a Hessian, which would take gigabytes.
_LARGEST_DEPTH = 2**14
# Adding to a Hessian passes over all of it, so short samples are added several at a time.
_ROWS_AT_ONCE = 256


def input_hessians(
    graph: Graph,
    readers: Mapping[int, Sequence[MatrixLayer]],
    samples: WithRandomTokens,
    workspace: Workspace,
    progress: Progress,
) -> Iterator[tuple[int, Hessian]]:
    """`readers` has the products of each matrix. Those that read the same values come one after the
    other, with the same Hessian."""
    matrices: dict[_Inputs, list[int]] = {}
    for key, layers in readers.items():
        values = {(each.data, bool(attribute(each.node, "transA"))) for each in layers}
        matrices.setdefault(tuple(sorted(values)), []).append(key)
    depths = {inputs: readers[keys[0]][0].rows.shape[1] for inputs, keys in matrices.items()}
    for group in _groups({x: depth for x, depth in depths.items() if depth <= _LARGEST_DEPTH}):
        hessians = {inputs: Hessian(depths[inputs]) for inputs in group}
        _observe(graph, hessians, samples, workspace, progress)
        for inputs in group:
            hessian = hessians.pop(inputs)
            yield from ((key, hessian) for key in matrices[inputs])


def _groups(depths: Mapping[_Inputs, int]) -> list[list[_Inputs]]:
    groups: list[list[_Inputs]] = []
    room = 0
    for inputs, depth in depths.items():
        if depth**2 > room:
            groups.append([])
            room = _ELEMENTS_AT_ONCE
        groups[-1].append(inputs)
        room -= depth**2
    return groups


def _observe(
    graph: Graph,
    hessians: Mapping[_Inputs, Hessian],
    samples: WithRandomTokens,
    workspace: Workspace,
    progress: Progress,
) -> None:
    model = Tapped(graph, (name for inputs in hessians for name, _ in inputs), workspace)
    pending: dict[_Inputs, list[Array]] = {inputs: [] for inputs in hessians}

    def add(least_rows: int) -> None:
        for inputs, parts in pending.items():
            if sum(map(len, parts)) >= least_rows:
                hessians[inputs].add(np.concatenate(parts))
                parts.clear()

    for feeds in tracked(samples, progress, "Calibrating", len(samples)):
        try:
            values = model.run(feeds)
        except InvalidArgumentError:
            continue  # Random tokens may lack one that the model looks for.
        for inputs, parts in pending.items():
            for name, is_transposed in inputs:
                if (x := values[name].T if is_transposed else values[name]).size:
                    parts.append(x.reshape(-1, x.shape[-1]))
        add(_ROWS_AT_ONCE)
    add(1)
