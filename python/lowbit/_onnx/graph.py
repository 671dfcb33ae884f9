"""An ONNX model's graph, in a form that is cheap to copy and to edit."""

import copy
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import ModelProto, NodeProto, TypeProto, helper

from .control_flow import Nester, Places, earliest_places
from .nodes import Names, ancestors, attribute, names_in, reads


class Graph:
    """Nodes, each with a name of its own, and constants as arrays.

    Nodes may be added in any order, and left unread: `nodes` and `to_model` sort them and skip
    what no output needs. Change a node's inputs and outputs only through this class. Copies share
    their arrays, so never write into one.

    After `loading.with_open_bodies`, the nodes within If, Loop and Scan are among its own.
    """

    def __init__(
        self, header: ModelProto, nodes: Iterable[NodeProto], constants: dict[str, NDArray[Any]]
    ) -> None:
        self.header = header
        """The model without nodes and initializers: inputs, outputs, opsets and metadata."""
        self.constants = constants
        self.types: dict[str, TypeProto] = {}
        """What ONNX could infer of the values when the model was loaded."""
        self.stored_types: dict[str, np.dtype[Any]] = {}
        """The narrower type in which the file holds a constant, if it does."""
        self.places = Places()
        """Where nodes and values belong if the bodies are open, and else empty."""
        self._nodes: dict[str, NodeProto] = {}
        self._producers: dict[str, NodeProto] = {}
        self._consumers: defaultdict[str, dict[str, NodeProto]] = defaultdict(dict)
        nodes = [copy.deepcopy(node) for node in nodes if node.output]
        used = (name for node in nodes for name in names_in(node))
        self.names = Names([*constants, *self.inputs, *used])
        for node in nodes:
            if not node.name or node.name in self._nodes:
                node.name = self.unique_name(node.name or f"{node.op_type}_{node.output[0]}")
            self._link(node)
        self.source_nodes = frozenset(self._nodes)
        """The names of the nodes that it was first made of, which copies remember."""

    def copy(self) -> "Graph":
        return self.with_nodes(self.nodes())

    def with_nodes(self, nodes: Iterable[NodeProto]) -> "Graph":
        """A copy that has these nodes in place of its own."""
        result = Graph(copy.deepcopy(self.header), nodes, dict(self.constants))
        result.types, result.stored_types = dict(self.types), dict(self.stored_types)
        result.places = self.places.copy()
        result.names |= self.names
        result.source_nodes |= self.source_nodes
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
        return next((item.version for item in self.header.opset_import if not item.domain), 0)

    def node(self, name: str) -> NodeProto:
        return self._nodes[name]

    def nodes(self) -> list[NodeProto]:
        """The nodes that the outputs need, in running order."""
        live = {node.name for node in ancestors(self.outputs, self._producers)}
        roots = (node for node in self._nodes.values() if node.name in live)
        return ancestors((name for node in roots for name in node.output), self._producers)

    def nested_nodes(self) -> list[NodeProto]:
        """Those of the main graph, with their bodies filled."""
        if not self.places.nodes:
            return self.nodes()
        nodes = self.nodes()
        earliest = earliest_places(nodes, self.places)
        if around := {shell for name in self.outputs for shell, _ in earliest.get(name, ())}:
            results = (name for shell in sorted(around) for name in self._nodes[shell].output)
            nodes = ancestors([*self.outputs, *results], self._producers)
        return Nester(nodes, self.outputs, self.places, self.constants, self.names).nodes()

    def closed(self, nodes: Iterable[NodeProto] | None = None) -> "Graph":
        """A copy whose bodies hold their nodes. `nodes` replace those of `nested_nodes`."""
        result = self.with_nodes(self.nested_nodes() if nodes is None else nodes)
        result.places = Places()
        return result

    def inner_values(self) -> set[str]:
        """Those that are computed within a body, if the bodies are open."""
        nodes = self.nodes() if self.places.nodes else []
        return {name for name, place in earliest_places(nodes, self.places).items() if place}

    def is_inner(self, node: str) -> bool:
        """Whether one of the source's nodes lies within an open body."""
        return bool(self.places.nodes.get(node))

    def outermost(self, node: str) -> str:
        """The node of the main graph that this one is, or lies within."""
        place = self.places.nodes.get(node)
        return place[0][0] if place else node

    def producer(self, value: str) -> NodeProto | None:
        return self._producers.get(value)

    def consumers(self, value: str) -> list[NodeProto]:
        """The nodes that read a value, as an input or within a body. See also `outputs`."""
        return list(self._consumers[value].values())

    def sole_consumer(self, value: str) -> NodeProto | None:
        """The one node that reads a value, unless that is an output of the model too."""
        consumers = self.consumers(value)
        return consumers[0] if len(consumers) == 1 and value not in self.outputs else None

    def downstream(self, values: Iterable[str]) -> set[str]:
        """These values, and all that are computed from them."""
        found = set(values) - {""}
        stack = list(found)
        while stack:
            for node in self.consumers(stack.pop()):
                stack += (new := {name for name in node.output if name} - found)
                found |= new
        return found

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

    def has_matrix_input(self, gemm: NodeProto) -> bool:
        """Whether a Gemm's first input surely has two axes. Opset 29 allows any number."""
        return self.opset < 29 or self.rank(gemm.input[0]) == 2

    def transposes_batches(self, gemm: NodeProto) -> bool:
        return bool(attribute(gemm, "transA")) and not self.has_matrix_input(gemm)

    def unique_name(self, hint: str) -> str:
        """Reserves a name that no node or value has: `hint`, with a number if need be."""
        return self.names.fresh(hint)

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
        self.names.add(name)
        output = output or self.unique_name(f"{name}_output")
        self._link(helper.make_node(op_type, inputs, [output], name, None, domain, **attributes))
        self.import_domain(domain)
        return output

    def import_domain(self, domain: str) -> None:
        if domain and all(item.domain != domain for item in self.header.opset_import):
            self.header.opset_import.append(helper.make_opsetid(domain, 1))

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
        nodes = self.nested_nodes()
        model.graph.node.extend(nodes)
        needed = helper.find_min_ir_version_for(model.opset_import, ignore_unknown=True)
        model.ir_version = max(model.ir_version, needed, onnx.IR_VERSION_2019_1_22)
        read = [*(name for node in nodes for name in reads(node)), *self.outputs]
        return model, {name: self.constants[name] for name in read if name in self.constants}

    def _link(self, node: NodeProto) -> None:
        self._nodes[node.name] = node
        self.places.settle(node)
        self._producers.update((name, node) for name in node.output if name)
        for name in reads(node):
            self._consumers[name][node.name] = node

    def _unlink(self, node: NodeProto) -> None:
        for name in node.output:
            if self._producers.get(name) is node:
                del self._producers[name]
        for name in reads(node):
            del self._consumers[name][node.name]
