"""How much of a model's arithmetic, and of its weights, some of its layers hold."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, helper

from .._dtypes import plain_type
from .._onnx.graph import Graph
from .._onnx.nodes import attribute, is_quantized, optional_input, reads
from .._onnx.tapped import Tapped
from .samples import Samples

CONVOLUTIONS = ("Conv", "ConvTranspose")
RECURRENT = ("GRU", "LSTM", "RNN")
_MATRIX_PRODUCTS = ("FusedMatMul", "Gemm", "MatMul", "MatMulInteger", "MatMulNBits")


def multiply_adds(graph: Graph, samples: Samples) -> dict[str, float]:
    """Of each convolution, matrix product, recurrent layer and attention, on the first sample."""
    kinds = (*CONVOLUTIONS, *RECURRENT, *_MATRIX_PRODUCTS, "Attention", "MultiHeadAttention")
    nodes = [node for node in graph.nodes() if node.op_type in kinds]
    if not samples or not nodes:
        return {}
    operands = {x: None for node in nodes for x in (*node.input[:3], node.output[0]) if x}
    graph = graph.copy()
    taps = {x: graph.add_node("Shape", [x], "shape") for x in operands if x not in graph.constants}
    graph.header.graph.output.extend(map(helper.make_empty_tensor_value_info, taps.values()))
    values = Tapped(graph, taps.values(), samples.workspace).run(next(samples.feeds()))
    # A row for each time that a value is computed.
    sizes = {x: values[taps[x]] if x in taps else graph.constants[x].shape for x in operands}
    shapes = {name: np.array(each, np.float64, ndmin=2) for name, each in sizes.items()}
    return {node.name: _count(node, shapes) for node in nodes}


def _count(node: NodeProto, shapes: Mapping[str, NDArray[Any]]) -> float:
    x = shapes[node.input[0]]
    other, y = (shapes.get(name, x) for name in (optional_input(node, 1), node.output[0]))
    if not (x.size and other.size and y.size):
        return 0  # Its branch did not run.
    if node.op_type in CONVOLUTIONS:
        factors = (y if node.op_type == "Conv" else x).prod(1), other[:, 1:].prod(1)
    elif node.op_type in RECURRENT:
        factors = x[:, :-1].prod(1), other.prod(1) + shapes[node.input[2]].prod(1)
    elif node.op_type in _MATRIX_PRODUCTS:
        factors = y.prod(1), x[:, 0 if attribute(node, "transA") else -1]
    elif node.domain and node.op_type == "Attention":  # Its second input is its weights.
        factors = x.prod(1), other[:, -1]
    else:
        factors = 2 * x.prod(1), other[:, -2 if other.shape[1] > 1 else 0]
    return float(max(map(len, factors)) * factors[0].mean() * factors[1].mean())


def arithmetic_in_float(
    graph: Graph, counts: Mapping[str, float], quantized: Collection[str]
) -> float | None:
    """`counts` are the multiply-adds. Layers that the source had quantized count as quantized."""
    done = set(quantized)
    for node in map(graph.node, counts):
        producers = filter(None, map(graph.producer, node.input[1:2]))
        if is_quantized(node) or any(map(is_quantized, producers)):
            done.add(node.name)
    total = sum(counts.values())
    return sum(n for name, n in counts.items() if name not in done) / total if total else None


def weights_in_float(graph: Graph, quantized: Collection[str]) -> float:
    """As a share of the bytes of all constants. Biases count as floats."""
    done, total, left = set(quantized), 0, 0
    for name in {name for node in graph.nodes() for name in reads(node)} & graph.constants.keys():
        array = graph.constants[name]
        is_replaced = array.ndim > 1 and done.issuperset(n.name for n in graph.consumers(name))
        total += array.nbytes
        left += array.nbytes * (plain_type(array.dtype).kind == "f" and not is_replaced)
    return left / total if total else 0
