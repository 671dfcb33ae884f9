"""Layers that read a model's own inputs, which unlike inner values can have any size and mean."""

import numpy as np

from .._onnx.graph import Graph
from .._onnx.nodes import attribute, operator, optional_input
from .matrices import Array, matrix_layer

_PASSES_FIRST_INPUT = {
    *("Cast", "Dropout", "Flatten", "Gather", "Identity", "Pad", "Reshape", "Slice", "Split"),
    *("Squeeze", "Transpose", "Unsqueeze", "AveragePool", "MaxPool", "Resize", "ReduceMean"),
    *("Abs", "Neg", "Relu"),
}
_ARITHMETIC = ("Add", "Div", "Mul", "Sub")
# An input channel whose weights are so many times below the median one's may be as much larger.
_UNEVEN = 16


def is_raw_input(graph: Graph, value: str) -> bool:
    """Whether some of it is an input of the model that was at most moved, scaled or shifted."""
    stack, seen = [value], set()
    while stack:
        if (value := stack.pop()) in seen or value in graph.constants:
            continue
        seen.add(value)
        if (node := graph.producer(value)) is None:
            return True
        kind, variables = operator(node), [x for x in node.input if x not in graph.constants]
        if kind in _PASSES_FIRST_INPUT:
            stack.append(node.input[0])
        elif kind == "Concat" or (kind in _ARITHMETIC and len(variables) == 1):
            stack += variables
    return False


def may_have_huge_channel(graph: Graph, data: str, rows: Array) -> bool:
    """A model's own input may hold a time or an identifier, which the weights all but ignore. If it
    were rounded with its neighbours, it would leave them no level."""
    if not is_raw_input(graph, data):
        return False
    sizes = np.abs(rows).max(axis=0).astype(np.float64)
    return bool(_UNEVEN * sizes.min() <= np.median(sizes))


def folded_mean(graph: Graph, layer: str) -> float:
    """The mean of a first layer's inputs that its bias seems to cancel, or 0 for another layer.

    Centring an input moves `-mean @ weights` into the bias. The rounding errors of the weights are
    multiplied by that mean too, and nothing cancels those. Scaling is folded in along with it, so
    the result is in units of the input's deviation.
    """
    node = graph.node(layer)
    if not is_raw_input(graph, node.input[0]):
        return 0
    if (matrix := matrix_layer(graph, node)) is not None:
        rows = matrix.rows
    elif operator(node) == "Conv":
        rows = graph.constants[node.input[1]]
    else:
        return 0
    flat = rows.reshape(len(rows), -1)
    energy = np.einsum("nk,nk->", flat, flat, dtype=np.float64) * attribute(node, "alpha", 1) ** 2
    if not energy > 0:
        return 0
    shifts = _shifts(graph, layer)
    # An infinity is a mask.
    squares = sum(
        np.square(each[np.isfinite(each)], dtype=np.float64).sum() / max(each.size, 1)
        for each in shifts
    )
    return float(np.sqrt(squares * len(rows) / energy))


def _shifts(graph: Graph, layer: str) -> list[Array]:
    """The constants that are added to a layer's sums, or subtracted."""
    node = graph.node(layer)
    shifts = []
    if (bias := graph.constants.get(optional_input(node, 2))) is not None:
        shifts.append(bias.astype(np.float64) * attribute(node, "beta", 1))
    while (reader := graph.sole_consumer(node.output[0])) is not None:
        node, kind = reader, operator(reader)
        if kind not in ("Add", "Sub", "BatchNormalization"):
            break
        is_norm = kind == "BatchNormalization"
        names = node.input[3:4] if is_norm else node.input
        shifts += [graph.constants[name] for name in names if name in graph.constants]
        if is_norm:
            break
    return shifts
