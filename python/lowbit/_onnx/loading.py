"""From an ONNX file to a `Graph` of the opset that a mode needs."""

import copy
import hashlib
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from .._errors import InvalidArgumentError, InvalidModelError
from .constants import fold_constants
from .control_flow import CONTROL_OPERATORS, SMALL, Flattener
from .external_data import ModelFiles, external_locations
from .graph import Graph
from .inference import infer_types
from .nodes import bodies, is_quantized, operator, reads, replace_all, subgraphs, with_inner_nodes
from .opsets import TYPELESS_OPSET, Upgrade
from .scopes import resolve


def load(path: Path, *, may_be_quantized: bool = False) -> tuple[Graph, set[Path]]:
    """The model, and the files that hold it. The runtime must have accepted it, which vouches for
    its structure."""
    files = ModelFiles(path)
    model = _read(files, path)
    model.graph.initializer.extend(_dense(each, files) for each in model.graph.sparse_initializer)
    nodes = resolve(model)
    if not may_be_quantized:
        refuse_quantized(nodes, path)
    for tensor in _inner_tensors(nodes):
        if tensor.data_location == TensorProto.EXTERNAL:
            tensor.CopyFrom(numpy_helper.from_array(_array(tensor, files), tensor.name))
    tensors = {tensor.name: tensor for tensor in model.graph.initializer}  # The last counts.
    read = {name for node in nodes for name in reads(node)} | {v.name for v in model.graph.output}
    constants = {name: _array(tensor, files) for name, tensor in tensors.items() if name in read}
    files.check_unchanged()
    header = copy.deepcopy(_without_body(model))  # A copy lets the weights be freed.
    named = (path.parent / location for location in external_locations(path))
    paths = {*files.paths(), *filter(Path.is_file, named)}  # Unread data is the source's too.
    return fold_constants(Graph(header, nodes, constants)), set(map(Path.resolve, paths))


def with_opset(graph: Graph, opset: int) -> Graph:
    """The same model in at least this opset, with the types of its values inferred."""
    if graph.opset < opset:
        # A first try needs no types, and is in an opset in which ONNX infers more of them. Without
        # its rank, an old Softmax gets reshapes, which keep every runtime from fusing attention.
        typeless = _upgraded(graph, Upgrade(max(opset, TYPELESS_OPSET), graph.copy().names))
        upgrade = Upgrade(opset, graph.names, infer_types(typeless), graph.constants)
        result = _upgraded(graph, upgrade)
        if upgrade.lacks_types and opset < TYPELESS_OPSET:
            return with_opset(graph, TYPELESS_OPSET)
        graph = fold_constants(result)
    graph.types = infer_types(graph)
    return graph


def with_open_bodies(graph: Graph) -> Graph:
    """The same model, with the nodes within If, Loop and Scan among its own. Bodies that hold equal
    weights now share them."""
    if not any(operator(node) in CONTROL_OPERATORS for node in graph.nodes()):
        return graph
    graph = graph.copy()
    flattener = Flattener(graph.constants, graph.names)
    graph = graph.with_nodes(flattener.flatten(graph.nodes(), graph.inputs))
    graph.places = flattener.places
    graph = fold_constants(graph)
    first: dict[tuple[object, ...], str] = {}
    for name, array in graph.constants.items():
        graph.places.values.pop(name, None)
        inner = [node for node in graph.consumers(name) if graph.is_inner(node.name)]
        if inner and array.size > SMALL and array.dtype.kind == "f":
            digest = hashlib.sha256(np.ascontiguousarray(array).data).digest()
            equal = first.setdefault((array.dtype, array.shape, digest), name)
            for node in inner:
                for index in (i for i, each in enumerate(node.input) if each == name):
                    graph.set_input(node, index, equal)
    graph.types = infer_types(graph)
    return graph


def _upgraded(graph: Graph, upgrade: Upgrade) -> Graph:
    def upgraded(nodes: Iterable[NodeProto]) -> list[NodeProto]:
        result = []
        for node in nodes:
            for body in bodies(node):
                replace_all(body.node, upgraded(body.node))
            result += upgrade.apply(node, graph.opset)
        return result

    result = graph.with_nodes(upgraded(map(copy.deepcopy, graph.nodes())))
    next(item for item in result.header.opset_import if not item.domain).version = upgrade.opset
    return result


def _read(files: ModelFiles, path: Path) -> ModelProto:
    """The runtime passes over what it does not need, so ONNX may still find damage there."""
    try:
        model = onnx.load_from_string(files.read_model())
        _escape_text(model)
    except (OSError, MemoryError):
        raise
    except Exception as error:  # Those of ONNX and of protobuf have no common base.
        raise InvalidModelError(f"{path}: the onnx package cannot read it: {error}") from None
    return model


def _escape_text(message: Any) -> None:
    """Text that is not UTF-8 reads as bytes, which ONNX's tools refuse. It gets the escapes under
    which a session shows it."""
    for field in message.DESCRIPTOR.fields:
        if field.type not in (field.TYPE_STRING, field.TYPE_MESSAGE):
            continue
        value = getattr(message, field.name)
        is_list = hasattr(value, "extend")
        items = value if is_list else [value] if message.HasField(field.name) else []
        for index, item in enumerate(items):
            if field.type == field.TYPE_MESSAGE:
                _escape_text(item)
            elif isinstance(item, bytes) and is_list:
                value[index] = item.decode(errors="backslashreplace")
            elif isinstance(item, bytes):
                setattr(message, field.name, item.decode(errors="backslashreplace"))


def refuse_quantized(nodes: Iterable[NodeProto], path: Path) -> None:
    for node in filter(is_quantized, with_inner_nodes(nodes)):
        raise InvalidArgumentError(
            f"{path} is already quantized: it has a {node.op_type} node. "
            "Start from the float model."
        )


def _inner_tensors(nodes: Sequence[NodeProto]) -> Iterator[TensorProto]:
    """The tensors that are not initializers of the main graph."""
    for node in nodes:
        yield from (tensor for body in subgraphs(node) for tensor in body.initializer)
    for node in with_inner_nodes(nodes):
        yield from (item.t for item in node.attribute if item.HasField("t"))


def _array(tensor: TensorProto, files: ModelFiles) -> NDArray[Any]:
    """External data follows the runtime's rule, which takes the links of a download cache."""
    if tensor.data_location != TensorProto.EXTERNAL:
        return numpy_helper.to_array(tensor)
    fields = {entry.key: entry.value for entry in tensor.external_data}
    dtype, shape = helper.tensor_dtype_to_np_dtype(tensor.data_type), tuple(tensor.dims)
    packed = re.match(r"(?:u?int|float)([24])(?!\d)", dtype.name)
    bits = math.prod(shape) * (int(packed[1]) if packed else 8 * dtype.itemsize)
    data = files.read_external(fields["location"], int(fields.get("offset", 0)), -(-bits // 8))
    if not packed:
        return data.view(dtype).reshape(shape)
    inline = TensorProto(dims=shape, data_type=tensor.data_type, raw_data=data.tobytes())
    return numpy_helper.to_array(inline)


def _dense(sparse: onnx.SparseTensorProto, files: ModelFiles) -> TensorProto:
    values = _array(sparse.values, files)
    array = np.zeros(tuple(sparse.dims), values.dtype)
    if values.size:
        indices = _array(sparse.indices, files)
        array.flat[
            indices if indices.ndim == 1 else np.ravel_multi_index(indices.T, array.shape)
        ] = values
    return numpy_helper.from_array(array, sparse.values.name)


def _without_body(model: ModelProto) -> ModelProto:
    """An input that has an initializer becomes a constant, which can then be quantized."""
    header = ModelProto()
    for field, value in model.ListFields():
        if field.name != "graph":
            header.MergeFrom(ModelProto(**{field.name: value}))
    graph = model.graph
    constants = {tensor.name for tensor in graph.initializer}
    inputs = [value for value in graph.input if value.name not in constants]
    header.graph.CopyFrom(
        helper.make_graph([], graph.name or "main", inputs, graph.output, None, graph.doc_string)
    )
    header.graph.metadata_props.extend(graph.metadata_props)
    return header
