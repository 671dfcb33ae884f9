"""Bringing each layer to one form: weights and a bias that include every constant factor."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto

from ..._onnx.graph import Graph
from ..._onnx.nodes import attribute, operator, optional_input
from ..matrices import peak
from .products import bias_place, channels_of, scaled_outputs

_Affine = tuple[NDArray[Any], NDArray[Any]]

# Below this, the smaller weights of a layer lose their digits in f32.
_LEAST_PEAK = 2.0**-100


def fold(graph: Graph, node: NodeProto, excluded: frozenset[str]) -> None:
    if node.op_type == "MatMul":
        return
    channels = channels_of(graph, node)
    if not optional_input(node, 2):
        zeros = np.zeros(channels, np.float32)
        graph.set_input(node, 2, graph.add_constant(f"{node.name}_bias", zeros))
    if node.op_type == "Gemm":
        _simplify_gemm(graph, node, channels)
        if not graph.has_matrix_input(node):
            return
    while bias_place(graph, node) and (following := graph.sole_consumer(node.output[0])):
        affine = _affine_of(graph, following, node, channels)
        if (
            affine is None
            or following.name in excluded
            or not _stays_in_range(graph, node, *affine)
        ):
            return
        rescale_outputs(graph, node, *affine)
        graph.remove_node(following)
        graph.set_output(node, 0, following.output[0])


def replace_constant(graph: Graph, node: NodeProto, index: int, array: NDArray[Any]) -> None:
    """Other readers keep the old constant. With none, its name stays."""
    name = node.input[index]
    if graph.sole_consumer(name) is node and list(node.input).count(name) == 1:
        graph.constants[name] = array.astype(np.float32, copy=False)
    else:
        graph.set_input(node, index, graph.add_constant(name, array.astype(np.float32, copy=False)))


def rescale_outputs(
    graph: Graph, node: NodeProto, factors: NDArray[Any], shifts: NDArray[Any] | float = 0
) -> None:
    """Makes a layer that has a bias give `output * factors + shifts`."""
    weights, bias = (graph.constants[name] for name in node.input[1:])
    if np.any(factors != 1):
        replace_constant(graph, node, 1, scaled_outputs(node, weights, factors))
    replace_constant(graph, node, 2, bias * factors + shifts)


def _stays_in_range(
    graph: Graph, node: NodeProto, factors: NDArray[Any], shifts: NDArray[Any]
) -> bool:
    weights, bias = (graph.constants[name] for name in node.input[1:])
    with np.errstate(all="ignore"):
        folded = scaled_outputs(node, weights, factors), np.float32(bias * factors + shifts)
    # Single channels do vanish in trained models, and are then too small to count.
    vanishes = peak(folded[0]) < _LEAST_PEAK <= peak(weights) and factors.any()
    return not vanishes and all(np.isfinite(array).all() for array in folded)


def _simplify_gemm(graph: Graph, node: NodeProto, channels: int) -> None:
    bias = _channel_vector(graph.constants.get(node.input[2]), channels, 2)
    folded = ["alpha"] if bias is None else ["alpha", "beta"]
    if (alpha := attribute(node, "alpha", 1)) != 1:
        replace_constant(graph, node, 1, graph.constants[node.input[1]] * alpha)
    if bias is not None:
        replace_constant(graph, node, 2, bias * attribute(node, "beta", 1))
    for item in [item for item in node.attribute if item.name in folded]:
        node.attribute.remove(item)


def _channel_vector(array: NDArray[Any] | None, channels: int, rank: int) -> NDArray[Any] | None:
    """The element for each channel, if the array varies along axis 1 of the output at most."""
    if array is None or array.ndim > rank:
        return None
    shape = (1,) * (rank - array.ndim) + array.shape
    if array.size != shape[1] or array.size not in (1, channels):
        return None
    return np.broadcast_to(array.ravel(), channels).astype(np.float64)


def _affine_of(graph: Graph, node: NodeProto, layer: NodeProto, channels: int) -> _Affine | None:
    """The factors and shifts that `node` applies to the channels of `layer`, if that is all."""
    kind = operator(node)
    others = [graph.constants.get(name) for name in node.input if name != layer.output[0]]
    if kind == "BatchNormalization" and len(node.output) == 1:
        vectors = [a.astype(np.float64) for a in others if a is not None and a.shape == (channels,)]
        if len(vectors) != 4 or attribute(node, "training_mode"):
            return None
        gain, shift, mean, variance = vectors
        with np.errstate(all="ignore"):
            factors = gain / np.sqrt(variance + attribute(node, "epsilon", 1e-5))
            return factors, shift - mean * factors
    if kind in ("Mul", "Add") and len(others) == 1:
        vector = _channel_vector(others[0], channels, graph.constants[layer.input[1]].ndim)
        if vector is not None:
            return (vector, np.zeros(channels)) if kind == "Mul" else (np.ones(channels), vector)
    return None
