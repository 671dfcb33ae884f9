"""Turning a model of 16-bit floats into one of f32, with the same inputs and outputs."""

import copy
from collections.abc import Iterable

import numpy as np
from onnx import NodeProto, TensorProto, TypeProto, helper, numpy_helper

from .graph import Graph
from .inference import infer_types
from .nodes import bodies, rename, with_inner_nodes

_TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype", "output_datatype")


def widened(graph: Graph, dtype: np.dtype[np.generic]) -> Graph:
    """Every value of that type becomes f32. Constants that stay as they are go back to it in
    `constants.restore_casts`."""
    code = helper.np_dtype_to_tensor_dtype(dtype)
    header = graph.header.graph
    nodes = list(map(copy.deepcopy, graph.nodes()))
    if any(node.op_type == "BitCast" for node in with_inner_nodes(nodes)):
        return graph  # It needs the narrow type's own bits.
    ends = {
        value.name: graph.unique_name(f"{value.name}_f32")
        for value in (*header.input, *header.output)
        if value.type.tensor_type.elem_type == code or graph.dtype(value.name) == dtype
    }
    for node in nodes:
        rename(node, ends)
    _widen_nodes(nodes, code)
    result = graph.with_nodes(nodes)
    for name, array in graph.constants.items():
        if array.dtype == dtype:
            del result.constants[name]
            result.constants[ends.get(name, name)] = array.astype(np.float32)
            if array.ndim > 1:
                result.stored_types.setdefault(name, dtype)
    for name, wide in ends.items():
        if name in graph.inputs:
            result.add_node("Cast", [name], wide, output=wide, to=TensorProto.FLOAT)
        else:
            result.add_node("Cast", [wide], f"{name}_narrow", output=name, to=code)
    result.types = infer_types(result)
    return result


def _widen_nodes(nodes: Iterable[NodeProto], code: int) -> None:
    for node in with_inner_nodes(nodes):
        for item in node.attribute:
            if item.name in _TYPE_ATTRIBUTES and item.i == code:
                item.i = TensorProto.FLOAT
            elif item.HasField("t"):
                _widen_tensor(item.t, code)
        for body in bodies(node):
            for value in (*body.input, *body.output):
                _widen_type(value.type, code)
            for tensor in body.initializer:
                _widen_tensor(tensor, code)


def _widen_tensor(tensor: TensorProto, code: int) -> None:
    if tensor.data_type == code:
        wide = numpy_helper.to_array(tensor).astype(np.float32)
        tensor.CopyFrom(numpy_helper.from_array(wide, tensor.name))


def _widen_type(value: TypeProto, code: int) -> None:
    if (kind := value.WhichOneof("value")) in ("sequence_type", "optional_type"):
        _widen_type(getattr(value, kind).elem_type, code)
    elif value.tensor_type.elem_type == code:
        value.tensor_type.elem_type = TensorProto.FLOAT
