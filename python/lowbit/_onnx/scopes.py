"""Resolving a model's functions, opsets and names, by the rules of `src/import/onnx/scope.cpp`.

Afterwards there are no functions, each domain has one name and one version, no body hides a name
of a graph around it, and the nodes of each body are in running order.
"""

import copy
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from onnx import (
    AttributeProto,
    FunctionProto,
    GraphProto,
    ModelProto,
    NodeProto,
    OperatorSetIdProto,
    helper,
)

from .nodes import Names, ancestors, bodies, defined, names_in, reads, replace_all, with_inner_nodes
from .opsets import TYPELESS_OPSET, Upgrade

_Scope: TypeAlias = ChainMap[str, str]
"""From the names that nodes use to those that they get."""


@dataclass(frozen=True)
class _Call:
    """What holds within one call of a function, or with no prefix, in the model itself."""

    opset: int
    attributes: Mapping[str, AttributeProto]
    prefix: str


def resolve(model: ModelProto) -> list[NodeProto]:
    """Returns the main graph's nodes, and brings the model's opsets and functions in line."""
    resolver, graph = _Resolver(model), model.graph
    scope = ChainMap({name: name for name in defined(graph)})
    nodes = resolver.nodes(graph.node, scope, _Call(_versions(model.opset_import)[""], {}, ""))
    used = {node.domain for node in with_inner_nodes(nodes)}
    local = {_domain(function.domain) for function in model.functions} - used - {""}
    versions = [item for item in resolver.versions.items() if item[0] not in local]
    replace_all(model.opset_import, [helper.make_opsetid(*item) for item in versions])
    del model.functions[:]
    return nodes


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _versions(imports: Iterable[OperatorSetIdProto]) -> dict[str, int]:
    """The highest of each domain. ONNX's own is 0 if it is not imported."""
    versions = {"": 0}
    for item in imports:
        versions[_domain(item.domain)] = max(item.version, versions.get(_domain(item.domain), 0))
    return versions


class _Resolver:
    def __init__(self, model: ModelProto) -> None:
        self._functions = {(_domain(f.domain), f.name, f.overload): f for f in model.functions}
        graph = model.graph
        self._names = Names([*defined(graph), *(n for node in graph.node for n in names_in(node))])
        imports = [model.opset_import, *(each.opset_import for each in self._called(graph))]
        self.versions = _versions(item for each in imports for item in each)
        if len({_versions(each)[""] for each in imports} - {0}) > 1:
            self.versions[""] = max(self.versions[""], TYPELESS_OPSET)
        self._upgrade = Upgrade(self.versions[""], self._names)

    def nodes(self, nodes: Iterable[NodeProto], scope: _Scope, call: _Call) -> list[NodeProto]:
        """Changes the nodes, and returns them with each call replaced by its function's."""
        result = []
        for node in nodes:
            if call.prefix:
                node.name = call.prefix + (node.name or "".join(node.output[:1]))
                replace_all(node.attribute, list(_bound_attributes(node, call)))
            for names in (node.input, node.output):
                names[:] = [scope.get(name, name) for name in names]
            if (function := self._function_of(node)) is not None:
                result += self._inlined(node, function, call)
                continue
            if node.domain == "ai.onnx":
                node.domain = ""
            if node.overload:
                node.ClearField("overload")
            for body in bodies(node):
                self._resolve_body(body, scope, call)
            result += self._upgrade.apply(node, call.opset)
        return result

    def _function_of(self, node: NodeProto) -> FunctionProto | None:
        return self._functions.get((_domain(node.domain), node.op_type, node.overload))

    def _called(self, graph: GraphProto) -> list[FunctionProto]:
        found: dict[int, FunctionProto] = {}
        pending: list[Sequence[NodeProto]] = [graph.node]
        while pending:
            for function in map(self._function_of, with_inner_nodes(pending.pop())):
                if function is not None and id(function) not in found:
                    found[id(function)] = function
                    pending.append(function.node)
        return list(found.values())

    def _inlined(self, node: NodeProto, function: FunctionProto, caller: _Call) -> list[NodeProto]:
        """Its nodes get the names under which a session reports them."""
        prefix = f"{node.name or ''.join(node.output[:1])}/"
        attributes = {item.name: item for item in (*function.attribute_proto, *node.attribute)}
        call = _Call(_versions(function.opset_import)[""] or caller.opset, attributes, prefix)
        names = dict.fromkeys(function.input, "")
        names.update(zip(function.input, node.input, strict=False))
        # A function may return one of its inputs, or one value twice.
        copies = [
            helper.make_node("Identity", [names[inner]], [outer])
            for inner, outer in zip(function.output, node.output, strict=False)
            if outer and names.setdefault(inner, outer) != outer
        ]
        for name in (name for inner in function.node for name in inner.output):
            if name and name not in names:
                names[name] = self._names.fresh(prefix + name)
        return self.nodes(map(copy.deepcopy, function.node), ChainMap(names), call) + copies

    def _resolve_body(self, body: GraphProto, outer: _Scope, call: _Call) -> None:
        scope = outer.new_child()
        for name in dict.fromkeys(defined(body)):
            must_change = call.prefix or name in outer
            scope[name] = self._names.fresh(call.prefix + name) if must_change else name
        for value in (*body.input, *body.initializer, *body.output):
            value.name = scope.get(value.name, value.name)
        nodes = self.nodes(body.node, scope, call)
        producers = {name: node for node in nodes for name in node.output if name}
        replace_all(body.node, ancestors(producers, producers))
        read = {name for node in body.node for name in reads(node)}
        read.update(value.name for value in body.output)
        tensors = {tensor.name: tensor for tensor in body.initializer}  # The last of a name counts.
        replace_all(body.input, [value for value in body.input if value.name not in tensors])
        replace_all(body.initializer, [each for name, each in tensors.items() if name in read])
        del body.value_info[:]


def _bound_attributes(node: NodeProto, call: _Call) -> Iterator[AttributeProto]:
    """One that refers to an attribute that the call lacks is left out."""
    for item in node.attribute:
        if not item.ref_attr_name:
            yield item
        elif item.ref_attr_name in call.attributes:
            bound = copy.deepcopy(call.attributes[item.ref_attr_name])
            bound.name = item.name
            yield bound
