"""An ONNX model's main graph, in a form that is cheap to copy and to edit."""

import copy
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import GraphProto, ModelProto, NodeProto, TypeProto, helper


def attribute(node: NodeProto, name: str, default: Any = None) -> Any:
    """The value of a node's attribute. Strings are bytes."""
    found = (helper.get_attribute_value(item) for item in node.attribute if item.name == name)
    return next(found, default)


def operator(node: NodeProto) -> str:
    """The node's operator, after its domain if that is not ONNX's own."""
    return node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}"


def optional_input(node: NodeProto, index: int) -> str:
    """The name of an input, or "" if it is left out."""
    return node.input[index] if index < len(node.input) else ""


def subgraphs(node: NodeProto) -> Iterator[GraphProto]:
    """The bodies of a node, at every depth."""
    for item in node.attribute:
        for body in [item.g] if item.HasField("g") else item.graphs:
            yield body
            for inner in body.node:
                yield from subgraphs(inner)


def _reads(node: NodeProto) -> list[str]:
    """The values that a node or its bodies read, each once."""
    names = list(node.input)
    for body in subgraphs(node):
        names += [name for inner in body.node for name in inner.input]
        names += [value.name for value in body.output]
    return [name for name in dict.fromkeys(names) if name]


def _names_in(node: NodeProto) -> Iterator[str]:
    yield from (node.name, *node.input, *node.output)
    for body in subgraphs(node):
        yield from (value.name for value in body.input)
        yield from (tensor.name for tensor in body.initializer)
        yield from (name for inner in body.node for name in (inner.name, *inner.output))


class Graph:
    """Nodes, each with a name of its own, and constants as arrays.

    Nodes may be added in any order, and left unread: `nodes` and `to_model` sort them and skip
    what no output needs. Change a node's inputs and outputs only through this class. Copies share
    their arrays, so never write into one.
    """

    def __init__(
        self, header: ModelProto, nodes: Iterable[NodeProto], constants: dict[str, NDArray[Any]]
    ) -> None:
        self.header = header
        """The model without nodes and initializers: inputs, outputs, opsets and metadata."""
        self.constants = constants
        self.types: dict[str, TypeProto] = {}
        """What ONNX could infer of the values when the model was loaded."""
        self._nodes: dict[str, NodeProto] = {}
        self._producers: dict[str, NodeProto] = {}
        self._consumers: defaultdict[str, dict[str, NodeProto]] = defaultdict(dict)
        nodes = [copy.deepcopy(node) for node in nodes if node.output]
        self._names = {*constants, *self.inputs, *(n for node in nodes for n in _names_in(node))}
        for node in nodes:
            if not node.name or node.name in self._nodes:
                node.name = self.unique_name(node.name or f"{node.op_type}_{node.output[0]}")
            self._link(node)

    def copy(self) -> "Graph":
        result = Graph(copy.deepcopy(self.header), self.nodes(), dict(self.constants))
        result.types = dict(self.types)
        result._names |= self._names
        return result

    @property
    def inputs(self) -> list[str]:
        return [value.name for value in self.header.graph.input]

    @property
    def outputs(self) -> list[str]:
        return [value.name for value in self.header.graph.output]

    @property
    def opset(self) -> int:
        """The version of ONNX's own operators."""
        versions = (o.version for o in self.header.opset_import if o.domain in ("", "ai.onnx"))
        return next(versions, 0)

    def node(self, name: str) -> NodeProto:
        return self._nodes[name]

    def nodes(self) -> list[NodeProto]:
        """The nodes that the outputs need, in running order."""
        live = {node.name for node in self._ancestors(self.outputs)}
        roots = (node for node in self._nodes.values() if node.name in live)
        return self._ancestors(name for node in roots for name in node.output)

    def producer(self, value: str) -> NodeProto | None:
        return self._producers.get(value)

    def consumers(self, value: str) -> list[NodeProto]:
        """The nodes that read a value, as an input or within a body. See also `outputs`."""
        return list(self._consumers[value].values())

    def sole_consumer(self, value: str) -> NodeProto | None:
        """The one node that reads a value, unless that is an output of the model too."""
        consumers = self.consumers(value)
        return consumers[0] if len(consumers) == 1 and value not in self.outputs else None

    def dtype(self, value: str) -> np.dtype[Any] | None:
        """A value's element type, if it is known."""
        if value in self.constants:
            return self.constants[value].dtype
        code = self.types.get(value, TypeProto()).tensor_type.elem_type
        return helper.tensor_dtype_to_np_dtype(code) if code else None

    def rank(self, value: str) -> int | None:
        """A value's number of axes, if it is known."""
        if value in self.constants:
            return self.constants[value].ndim
        tensor = self.types.get(value, TypeProto()).tensor_type
        return len(tensor.shape.dim) if tensor.HasField("shape") else None

    def unique_name(self, hint: str) -> str:
        """Reserves a name that no node or value has: `hint`, with a number if need be."""
        name, count = hint, 1
        while name in self._names:
            count += 1
            name = f"{hint}_{count}"
        self._names.add(name)
        return name

    def add_constant(self, hint: str, array: NDArray[Any] | np.generic) -> str:
        """Returns the new constant's name. 4-bit arrays have the types of `ml_dtypes`."""
        name = self.unique_name(hint)
        self.constants[name] = np.asarray(array)
        return name

    def add_node(
        self,
        op_type: str,
        inputs: Sequence[str],
        hint: str,
        *,
        output: str | None = None,
        domain: str = "",
        **attributes: Any,
    ) -> str:
        """Adds a node named after `hint`, and returns the name of its one output.

        `output` is for taking over the output of a node that was removed.
        """
        name = self.unique_name(hint) if hint in self._nodes else hint
        self._names.add(name)
        output = output or self.unique_name(f"{name}_output")
        self._link(helper.make_node(op_type, inputs, [output], name, None, domain, **attributes))
        if domain and all(item.domain != domain for item in self.header.opset_import):
            self.header.opset_import.append(helper.make_opsetid(domain, 1))
        return output

    def remove_node(self, node: NodeProto) -> None:
        """Frees the node's name and its outputs for `add_node`."""
        self._unlink(node)
        del self._nodes[node.name]

    def set_input(self, node: NodeProto, index: int, value: str) -> None:
        self._unlink(node)
        node.input.extend([""] * (index + 1 - len(node.input)))
        node.input[index] = value
        self._link(node)

    def set_output(self, node: NodeProto, index: int, value: str) -> None:
        """Renames an output. Its readers keep the old name, for another node to produce."""
        self._unlink(node)
        node.output[index] = value
        self._link(node)

    def to_model(self) -> tuple[ModelProto, dict[str, NDArray[Any]]]:
        """The model without initializers, and the constants that it reads."""
        model = copy.deepcopy(self.header)
        nodes = self.nodes()
        model.graph.node.extend(nodes)
        needed = helper.find_min_ir_version_for(model.opset_import, ignore_unknown=True)
        model.ir_version = max(model.ir_version, needed, onnx.IR_VERSION_2019_1_22)
        read = [*(name for node in nodes for name in _reads(node)), *self.outputs]
        return model, {name: self.constants[name] for name in read if name in self.constants}

    def _link(self, node: NodeProto) -> None:
        self._nodes[node.name] = node
        self._producers.update((name, node) for name in node.output if name)
        for name in _reads(node):
            self._consumers[name][node.name] = node

    def _unlink(self, node: NodeProto) -> None:
        for name in node.output:
            if self._producers.get(name) is node:
                del self._producers[name]
        for name in _reads(node):
            del self._consumers[name][node.name]

    def _ancestors(self, values: Iterable[str]) -> list[NodeProto]:
        """The nodes behind `values`, each after those that it reads. Models are too deep for
        recursion."""
        order: list[NodeProto] = []
        seen: set[str] = set()
        stack: list[str | NodeProto] = [*reversed(list(values))]
        while stack:
            item = stack.pop()
            if not isinstance(item, str):
                order.append(item)
            elif (node := self._producers.get(item)) is not None and node.name not in seen:
                seen.add(node.name)
                stack += [node, *reversed(_reads(node))]
        return order
