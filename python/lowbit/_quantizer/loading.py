"""From an ONNX file to a `Graph` of the opset that a mode needs."""

import copy
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx
import onnx.inliner
from numpy.typing import NDArray
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, TypeProto, helper, numpy_helper

from .._errors import InvalidArgumentError, InvalidModelError, UnsupportedError
from .._external_data import ModelFiles
from .graph import Graph, attribute, operator, subgraphs

_QUANTIZED_OPERATORS = (
    "QuantizeLinear",
    "DequantizeLinear",
    "DynamicQuantize",
    "QLinear",
    "QGemm",
    "QAttention",
    "MatMulInteger",
    "ConvInteger",
    "MatMulNBits",
    "GatherBlockQuantized",
)
# ONNX's tools see the values of constants up to this size, which may be shapes or axes.
_SMALL = 64
# From this opset, ONNX infers the rank of a Reshape whose target is computed.
_RANKS_OPSET = 14


def load(path: Path, *, may_be_quantized: bool = False) -> tuple[Graph, set[Path]]:
    """The model, and the files that hold it. The runtime must have accepted it, which vouches for
    its structure."""
    files = ModelFiles(path)
    model = _read(files, path)
    if not may_be_quantized:
        _refuse_quantized(model.graph, path)
    for tensor in _inner_tensors(model.graph):
        if tensor.data_location == TensorProto.EXTERNAL:
            tensor.CopyFrom(numpy_helper.from_array(_array(tensor, files), tensor.name))
    constants = {tensor.name: _array(tensor, files) for tensor in model.graph.initializer}
    files.check_unchanged()
    header = copy.deepcopy(_without_body(model, constants))  # A copy lets the weights be freed.
    return _simplified(Graph(header, model.graph.node, constants)), files.paths()


def with_opset(graph: Graph, opset: int) -> Graph:
    """The same model in at least this opset, with the types of its values inferred."""
    if graph.opset < opset:
        try:
            model = _converted(_outline(graph), opset)
        except (RuntimeError, onnx.version_converter.ConvertError) as error:
            raise UnsupportedError(
                f"this mode needs opset {opset}, and the model cannot be upgraded from opset "
                f"{graph.opset}; export it with a newer one ({error})"
            ) from None
        added = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
        header = copy.deepcopy(graph.header)
        del header.opset_import[:]
        header.opset_import.extend(model.opset_import)
        graph = _simplified(Graph(header, model.graph.node, added | graph.constants))
    graph.types = _types(_outline(graph))
    return graph


def _read(files: ModelFiles, path: Path) -> ModelProto:
    """The runtime passes over what it does not need, so ONNX may still find damage there."""
    try:
        model = onnx.load_from_string(files.read_model())
        _escape_text(model)
        if model.functions:
            model = onnx.inliner.inline_local_functions(model, convert_version=True)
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


def _types(model: ModelProto) -> dict[str, TypeProto]:
    graph = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    return {value.name: value.type for value in (*graph.value_info, *graph.input, *graph.output)}


def _converted(model: ModelProto, opset: int) -> ModelProto:
    """The converter wraps an old Softmax in reshapes unless it knows the rank, and they would keep
    every runtime from fusing attention. Ranks are inferred better in a newer opset."""
    inputs = [node.input[0] for node in model.graph.node if operator(node).endswith("Softmax")]
    if inputs:
        types = _types(onnx.version_converter.convert_version(model, max(opset, _RANKS_OPSET)))
        known = (helper.make_value_info(name, types[name]) for name in inputs if name in types)
        model.graph.value_info.extend(known)
    return onnx.version_converter.convert_version(model, opset)


def _all_nodes(graph: GraphProto) -> Iterator[NodeProto]:
    for node in graph.node:
        yield node
        yield from (inner for body in subgraphs(node) for inner in body.node)


def _refuse_quantized(graph: GraphProto, path: Path) -> None:
    for node in _all_nodes(graph):
        if node.op_type.startswith(_QUANTIZED_OPERATORS):
            raise InvalidArgumentError(
                f"{path} is already quantized: it has a {node.op_type} node. "
                "Start from the float model."
            )


def _inner_tensors(graph: GraphProto) -> Iterator[TensorProto]:
    """The tensors that are not initializers of the main graph."""
    for node in graph.node:
        yield from (tensor for body in subgraphs(node) for tensor in body.initializer)
    for node in _all_nodes(graph):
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


def _without_body(model: ModelProto, constants: dict[str, NDArray[Any]]) -> ModelProto:
    header = ModelProto()
    for field, value in model.ListFields():
        if field.name != "graph":
            header.MergeFrom(ModelProto(**{field.name: value}))
    graph = model.graph
    inputs = [value for value in graph.input if value.name not in constants]
    header.graph.CopyFrom(
        helper.make_graph([], graph.name or "main", inputs, graph.output, None, graph.doc_string)
    )
    header.graph.metadata_props.extend(graph.metadata_props)
    return header


def _outline(graph: Graph) -> ModelProto:
    """The model with its weights as inputs: small enough for ONNX's tools, whatever its size."""
    model, constants = graph.to_model()
    for name, array in constants.items():
        if array.size <= _SMALL:
            model.graph.initializer.append(numpy_helper.from_array(array, name))
        else:
            code = helper.np_dtype_to_tensor_dtype(array.dtype)
            model.graph.input.append(helper.make_tensor_value_info(name, code, array.shape))
    return model


def _simplified(graph: Graph) -> Graph:
    """Exporters hide weights in Constant nodes, and behind Identity and Transpose nodes."""
    for node in graph.nodes():
        if node.output[0] in graph.outputs:
            continue
        kind = operator(node)
        source = graph.constants.get(node.input[0]) if node.input else None
        if kind == "Constant" and (tensor := attribute(node, "value")) is not None:
            graph.constants[node.output[0]] = numpy_helper.to_array(tensor)
        elif kind == "Identity" and source is not None:
            graph.constants[node.output[0]] = source
        elif kind == "Transpose" and source is not None:
            graph.constants[node.output[0]] = source.transpose(attribute(node, "perm"))
        else:
            continue
        graph.remove_node(node)
    return graph.copy()  # Without the nodes that no output needs.
