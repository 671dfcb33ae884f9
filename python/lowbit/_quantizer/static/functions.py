"""Activation functions, as one node or written out: elementwise nodes that read one value and
otherwise only scalars. Between 8-bit values, lowbit runs any such function as one look-up table."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper

from ..._errors import Error
from ..._onnx.graph import Graph
from ..._onnx.nodes import operator
from ..._session import InferenceSession

Limits: TypeAlias = tuple[float, float]

CLAMPING = {"Clip", "Relu"}
# Steep functions, such as Exp and Log, would magnify the rounding of their input.
_ELEMENTWISE = CLAMPING | {
    *("Abs", "Add", "Div", "Max", "Min", "Mul", "Neg", "Pow", "Sub"),
    *("Celu", "Elu", "Erf", "Gelu", "HardSigmoid", "HardSwish", "LeakyRelu", "Mish", "PRelu"),
    *("Selu", "Sigmoid", "Softplus", "Softsign", "Swish", "Tanh"),
    *("com.microsoft.FastGelu", "com.microsoft.Gelu", "com.microsoft.QuickGelu"),
}
_WHOLE_POWERS = (2, 3)
# The magnitudes at which a function is tried.
_GRID = np.concatenate([np.arange(0, 16, 1 / 16), np.geomspace(16, 2.0**20, 128)], dtype=np.float32)
# A tail is flat if it varies by less than this share of what the function does from -2 to 2.
_FLAT = 2.0**-10
# A range ends on a level, which must lie in the flat part too.
_MARGIN = 1.15


def functions(graph: Graph, others: Collection[str] = ()) -> dict[str, list[NodeProto]]:
    """For each value, the nodes that compute a function of it. `others` are part of none."""
    arguments: dict[str, str] = {}
    found = defaultdict(list)
    for node in graph.nodes():
        if node.name in others or not _is_elementwise(graph, node):
            continue
        read = {arguments.get(x, x) for x in node.input if x and x not in graph.constants}
        if len(read) != 1:
            continue
        (argument,) = read
        # A clamp of a whole value costs nothing in the node that writes it.
        if node.op_type not in CLAMPING or graph.sole_consumer(argument) is not node:
            arguments[node.output[0]] = argument
            found[argument].append(node)
    return dict(found)


def _is_elementwise(graph: Graph, node: NodeProto) -> bool:
    if operator(node) not in _ELEMENTWISE or graph.dtype(node.output[0]) not in (None, np.float32):
        return False
    constants = [graph.constants[name] for name in node.input if name in graph.constants]
    if not all(x.size == 1 and x.dtype == np.float32 and np.isfinite(x).all() for x in constants):
        return False
    if node.op_type in ("Clip", "Div", "Pow") and any(
        name and name not in graph.constants for name in node.input[1:]
    ):
        return False
    return node.op_type != "Pow" or constants[-1].item() in _WHOLE_POWERS


def flat_tails(graph: Graph) -> dict[str, Limits]:
    """For the values that only a function reads, the limits beyond which that no longer changes.
    SiLU is 0 below -10, so its input needs no levels there."""
    tails = {}
    for argument, nodes in functions(graph).items():
        names = {node.name for node in nodes}
        readers = {n.name for n in graph.consumers(argument) if n.op_type != "Shape"}
        if readers <= names and argument not in graph.outputs:
            results = _results_on_grid(graph, argument, nodes)
            if (limits := _limits(results)) != (-np.inf, np.inf):
                tails[argument] = limits
    return tails


def within(x: NDArray[Any], limits: Limits | None) -> NDArray[Any]:
    """Values that lie on one side of zero may be all in a tail, whose small changes then count."""
    if limits is None or not x.min(initial=np.inf) <= 0 <= x.max(initial=-np.inf):
        return x
    return np.asarray(np.clip(x, *limits))


def _results_on_grid(graph: Graph, argument: str, nodes: Sequence[NodeProto]) -> list[NDArray[Any]]:
    """Each result that other nodes read, for the negative grid and the positive one."""
    names = {node.name for node in nodes}
    results = [
        helper.make_empty_tensor_value_info(name)
        for name in (node.output[0] for node in nodes)
        if name in graph.outputs or any(n.name not in names for n in graph.consumers(name))
    ]
    scalars = {x: graph.constants[x] for n in nodes for x in n.input if x in graph.constants}
    stored = [numpy_helper.from_array(array.reshape(()), name) for name, array in scalars.items()]
    grid = helper.make_tensor_value_info(argument, TensorProto.FLOAT, (2, _GRID.size))
    body = helper.make_graph(nodes, "function", [grid], results, stored)
    model = helper.make_model(body, opset_imports=graph.header.opset_import)
    try:
        session = InferenceSession(model.SerializeToString(), threads=1)
        return session.run(None, {argument: np.stack([-_GRID, _GRID])})
    except Error:
        return []  # The argument's type was not known, and is no float.


def _limits(results: Sequence[NDArray[Any]]) -> Limits:
    if not results or not all(np.isfinite(y).all() for y in results):
        return -np.inf, np.inf
    changes = [np.abs(y - y[:, -1:]) > _FLAT * np.ptp(y[:, _GRID <= 2]) for y in results]
    ends = []
    for side in np.any(changes, axis=0):
        first_flat = np.flatnonzero(side).max(initial=-1) + 1
        ends.append(_MARGIN * float(_GRID[first_flat]) if first_flat < _GRID.size - 1 else np.inf)
    return -ends[0], ends[1]
