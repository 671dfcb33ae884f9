"""The types and ranks of a graph's values, as far as ONNX can infer them."""

from contextlib import suppress

import onnx
from onnx import ModelProto, TypeProto, helper, numpy_helper

from .graph import Graph
from .nodes import subgraphs, with_inner_nodes

# ONNX sees the values of constants up to this size, which may be shapes or axes.
_SMALL = 64
# ONNX Runtime's operators whose result is like their first input. ONNX would stop at them.
_LIKE_IDENTITY = ("LayerNormalization", "Gelu")


def infer_types(graph: Graph) -> dict[str, TypeProto]:
    """Those within bodies too, unless two bodies give one name to unlike values."""
    outline = _outline(graph)
    # The runtime takes some models that ONNX does not, and no result depends on knowing a type.
    with suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        outline = onnx.shape_inference.infer_shapes(outline, data_prop=True)
    types: dict[str, TypeProto] = {}
    for each in (outline.graph, *(body for node in outline.graph.node for body in subgraphs(node))):
        known = {value.name: value.type for value in (*each.output, *each.value_info, *each.input)}
        for name, found in known.items():
            types[name] = found if types.get(name, found) == found else TypeProto()
    return types


def _outline(graph: Graph) -> ModelProto:
    """The model with its weights as inputs: small enough for ONNX, whatever its size. Like the
    runtime, it does not believe the shapes that are declared for outputs."""
    model, constants = graph.to_model()
    for name, array in constants.items():
        if array.size <= _SMALL:
            model.graph.initializer.append(numpy_helper.from_array(array, name))
        else:
            code = helper.np_dtype_to_tensor_dtype(array.dtype)
            model.graph.input.append(helper.make_tensor_value_info(name, code, array.shape))
    inner = [body for node in model.graph.node for body in subgraphs(node)]
    for value in (value for each in (model.graph, *inner) for value in each.output):
        value.ClearField("type")
    for node in with_inner_nodes(model.graph.node):
        is_embedding = node.op_type.startswith("Embed")
        if node.op_type.endswith(_LIKE_IDENTITY) and not is_embedding and any(node.output[:1]):
            node.CopyFrom(helper.make_node("Identity", node.input[:1], node.output[:1]))
    return model
