"""Computing the constants that exporters leave as formulas, such as weights behind a Reshape or a
Cast. The runtime computes them, so they are what it would find."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, helper, numpy_helper

from .._errors import Error
from .._session import InferenceSession
from .control_flow import BODY_INPUTS
from .graph import Graph
from .inference import infer_types
from .nodes import attribute, bodies, is_quantized, operator, reads

_Values: TypeAlias = dict[str, NDArray[Any]]

# Each layer's inputs that may be weights.
_WEIGHTS = {
    **dict.fromkeys(["Conv", "ConvTranspose"], slice(1, 3)),
    **dict.fromkeys(["Einsum", "Gemm", "MatMul", "com.microsoft.FusedMatMul"], slice(3)),
    **dict.fromkeys(["GRU", "LSTM", "RNN"], slice(1, 4)),
    "Gather": slice(1),
}
# Other formulas, such as that of a mask, can be far smaller than their result. It is stored only up
# to this many elements, which is enough for a bias or a gain.
_SMALL = 8192
# Their results change from run to run, or are not arrays.
_NEVER_CONSTANT = (
    *("Bernoulli", "Multinomial", "Optional", "Random", "Sequence", "SplitToSequence"),
    BODY_INPUTS,
)


def fold_constants(graph: Graph) -> Graph:
    """The graph with weights and small constants as arrays, and without unneeded nodes."""
    _settle_cast_types(graph)
    nodes = _constant_nodes(graph)
    weights = {
        name
        for node in graph.nodes()
        for name in node.input[_WEIGHTS.get(operator(node), slice(0))]
    }
    needed = set(weights)
    for node in reversed(nodes):
        if not needed.isdisjoint(node.output):
            needed.update(node.input)

    values, outputs = dict(graph.constants), set(graph.outputs)
    # For each value, how many stored elements it comes from, and the type that most of them have.
    origins = {name: (array.size, array.dtype) for name, array in values.items()}
    for node in nodes:
        inputs = reads(node)
        is_stored = operator(node) in ("Constant", "Identity", "Transpose")
        is_stored &= all(name in graph.constants for name in inputs)
        if any(name not in values for name in inputs):
            continue
        is_small = all(values[name].size <= _SMALL for name in inputs)
        if not (is_stored or is_small) and needed.isdisjoint(node.output):
            continue
        # The runtime computes on 16-bit floats in f32, so storing a result would round it.
        is_exact = is_stored or operator(node) == "Cast" or not needed.isdisjoint(node.output)
        if not is_exact and any(values[name].dtype.name.endswith("float16") for name in inputs):
            continue
        sources = sorted((origins[name] for name in inputs), key=lambda origin: origin[0])
        for name, array in _results(graph, node, values).items():
            count = sum(size for size, _ in sources) if sources else array.size
            origins[name] = count, sources[-1][1] if sources else array.dtype
            is_kept = is_stored or array.size <= _SMALL or (name in weights and array.size <= count)
            if is_kept or name in needed:
                values[name] = array
            if is_kept and name not in outputs:
                graph.set_output(node, list(node.output).index(name), graph.unique_name(name))
                graph.constants[name] = array
                if array.size > _SMALL and origins[name][1].itemsize < array.itemsize:
                    graph.stored_types[name] = origins[name][1]
    result = graph.copy()
    read = {*outputs, *(name for node in result.nodes() for name in reads(node))}
    result.constants = {name: array for name, array in graph.constants.items() if name in read}
    return result


def restore_casts(graph: Graph) -> None:
    """Weights that the source holds in a narrower type go back to it, if they still fit."""
    for name, dtype in graph.stored_types.items():
        if name in graph.constants and graph.consumers(name):
            array = graph.constants[name]
            with np.errstate(all="ignore"):
                narrow = array.astype(dtype)
            if np.array_equal(narrow.astype(array.dtype), array):
                del graph.constants[name]
                stored = graph.add_constant(f"{name}_stored", narrow)
                code = helper.np_dtype_to_tensor_dtype(array.dtype)
                graph.add_node("Cast", [stored], f"{name}_cast", output=name, to=code)


def _settle_cast_types(graph: Graph) -> None:
    """CastLike needs only the type of its second input, so its result may be a constant."""
    casts = [node for node in graph.nodes() if operator(node) == "CastLike"]
    types = infer_types(graph) if casts else {}
    for node in casts:
        if node.input[1] in types and (code := types[node.input[1]].tensor_type.elem_type):
            graph.remove_node(node)
            graph.add_node("Cast", node.input[:1], node.name, output=node.output[0], to=code)


def _constant_nodes(graph: Graph) -> list[NodeProto]:
    """Quantized weights stay as they are, since that decides how they are computed with."""
    fixed, nodes = set(graph.constants), []
    for node in graph.nodes():
        stays = bodies(node) or is_quantized(node) or operator(node).startswith(_NEVER_CONSTANT)
        if fixed.issuperset(reads(node)) and not stays:
            fixed.update(node.output)
            nodes.append(node)
    return nodes


def _results(graph: Graph, node: NodeProto, values: Mapping[str, NDArray[Any]]) -> _Values:
    """The commonest nodes need no session, and no copy."""
    kind, output = operator(node), node.output[0]
    if kind == "Constant" and (tensor := attribute(node, "value")) is not None:
        return {output: numpy_helper.to_array(tensor)}
    if kind == "Identity":
        return {output: values[node.input[0]]}
    if kind == "Transpose":
        return {output: values[node.input[0]].transpose(attribute(node, "perm"))}
    names = [name for name in node.output if graph.consumers(name)]
    feeds = {name: values[name] for name in reads(node)}
    try:
        return dict(zip(names, _run(graph, node, feeds, names), strict=True))
    except Error:
        return {}  # The node stays, and fails only if the model comes to run it.


def _run(graph: Graph, node: NodeProto, feeds: _Values, names: Sequence[str]) -> list[NDArray[Any]]:
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in feeds.items()
    ]
    outputs = [helper.make_empty_tensor_value_info(name) for name in names]
    body = helper.make_graph([node], "constant", inputs, outputs)
    model = helper.make_model(body, opset_imports=graph.header.opset_import)
    return InferenceSession(model.SerializeToString(), threads=1).run(None, feeds)
