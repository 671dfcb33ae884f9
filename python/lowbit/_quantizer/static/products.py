"""The layers of static mode: convolutions and matrix products with constant weights."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from onnx import NodeProto

from ..._onnx.graph import Graph
from ..._onnx.nodes import attribute, operator, optional_input
from ..matrices import is_side_product

PRODUCTS = ("Conv", "ConvTranspose", "Gemm", "MatMul")


@dataclass(frozen=True)
class Layout:
    """How a layer's weights make matrices: [groups, outputs of a group, inputs of an output]."""

    axis: int
    """That of the output channels, which get a scale each."""
    groups: int

    def matrices(self, weights: NDArray[Any]) -> NDArray[Any]:
        outputs = weights.shape[self.axis] // self.groups
        return np.moveaxis(weights, self.axis, 0).reshape(self.groups, outputs, -1)

    def weights(self, matrices: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
        moved = (shape[self.axis], *shape[: self.axis], *shape[self.axis + 1 :])
        return np.moveaxis(matrices.reshape(moved), 0, self.axis)


def is_product(graph: Graph, node: NodeProto) -> bool:
    kind = operator(node)
    if kind not in PRODUCTS or node.input[0] in graph.constants:
        return False
    weights = graph.constants.get(node.input[1])
    return (
        weights is not None
        and weights.dtype == np.float32
        and weights.size > 0
        and (weights.ndim == 2 or kind != "MatMul")
        and not graph.transposes_batches(node)
        and not is_side_product(graph, node)
        and bool(np.isfinite(weights).all())
    )


def layout_of(node: NodeProto) -> Layout:
    """The groups of a ConvTranspose share their scales, so it counts as one."""
    if node.op_type == "Conv":
        return Layout(0, attribute(node, "group", 1))
    return Layout(0 if attribute(node, "transB") else 1, 1)


def is_depthwise(node: NodeProto, weights: NDArray[Any]) -> bool:
    """Whether it is a convolution with several groups, each of one input and one output."""
    groups = attribute(node, "group", 1)
    return node.op_type == "Conv" and groups > 1 and weights.shape[:2] == (groups, 1)


def channels_of(graph: Graph, node: NodeProto) -> int:
    """The number of output channels."""
    channels: int = graph.constants[node.input[1]].shape[layout_of(node).axis]
    return channels * (attribute(node, "group", 1) if node.op_type == "ConvTranspose" else 1)


def bias_place(graph: Graph, node: NodeProto) -> tuple[NodeProto, int] | None:
    """The node and input that take the layer's bias, if that is a finite constant for each channel.
    A MatMul has it in the Add that follows."""
    holder, index = node, 2
    if node.op_type == "MatMul":
        following = graph.sole_consumer(node.output[0])
        if following is None or operator(following) != "Add":
            return None
        holder, index = following, int(following.input[0] == node.output[0])
    bias = graph.constants.get(optional_input(holder, index))
    fits = bias is not None and bias.shape == (channels_of(graph, node),)
    return (holder, index) if fits and bias is not None and np.isfinite(bias).all() else None


def scaled_outputs(node: NodeProto, weights: NDArray[Any], factors: NDArray[Any]) -> NDArray[Any]:
    """The weights that make each output channel so many times larger."""
    if node.op_type == "ConvTranspose":
        groups = attribute(node, "group", 1)
        grouped = weights.reshape(groups, -1, weights.shape[1], math.prod(weights.shape[2:]))
        scaled = grouped * factors.reshape(groups, 1, -1, 1)
        return np.asarray(scaled.reshape(weights.shape), np.float32)
    layout = layout_of(node)
    matrices = layout.matrices(weights) * factors.reshape(layout.groups, -1, 1)
    return layout.weights(matrices.astype(np.float32), weights.shape)


def scaled_inputs(node: NodeProto, weights: NDArray[Any], factors: NDArray[Any]) -> NDArray[Any]:
    """The weights that treat each input channel as so many times larger."""
    layout = layout_of(node)
    matrices = layout.matrices(weights)
    columns = np.repeat(factors, layout.groups * matrices.shape[2] // factors.size)
    scaled = matrices * columns.reshape(layout.groups, 1, -1)
    return layout.weights(scaled.astype(np.float32), weights.shape)


def input_rows(
    node: NodeProto, weights: NDArray[Any], x: NDArray[Any], most: int, random: np.random.Generator
) -> NDArray[Any]:
    """Some of the rows that the layer's matrices multiply when its input is `x`."""
    if node.op_type == "Conv":
        rows, axes = _windows(node, weights.shape[2:], x), x.ndim - 1
    else:
        rows = np.atleast_2d(x.T if attribute(node, "transA") else x)
        axes = rows.ndim - 1
    count = math.prod(rows.shape[:axes])
    chosen = np.sort(random.choice(count, min(most, count), replace=False))
    return rows[np.unravel_index(chosen, rows.shape[:axes])].reshape(len(chosen), -1)


def _windows(node: NodeProto, kernel: tuple[int, ...], x: NDArray[Any]) -> NDArray[Any]:
    """A view [batch, positions..., channels, kernel...]. It serves statistics, for which automatic
    padding need not be exact."""
    rank = len(kernel)
    dilations = attribute(node, "dilations", [1] * rank)
    extents = [(size - 1) * step + 1 for size, step in zip(kernel, dilations, strict=True)]
    is_same = attribute(node, "auto_pad", b"").startswith(b"SAME")
    pads = attribute(node, "pads") or [extent // 2 * is_same for extent in extents] * 2
    if any(pads):
        x = np.pad(x, [(0, 0), (0, 0), *zip(pads[:rank], pads[rank:], strict=True)])
    windows = sliding_window_view(x, extents, tuple(range(2, 2 + rank)))
    steps = [1, 1, *attribute(node, "strides", [1] * rank), *dilations]
    return np.moveaxis(windows[tuple(slice(None, None, step) for step in steps)], 1, 1 + rank)
