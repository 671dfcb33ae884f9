"""Taking the nodes out of the bodies of If, Loop and Scan, and putting them back.

In between they are edited like any others. A control node is then a shell, whose bodies hold only
their inputs and outputs. The source's nodes go back to where they were. A new node goes into each
body that reads its result, since runtimes fuse only the nodes of one body.
"""

import copy
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from numpy.typing import NDArray
from onnx import GraphProto, NodeProto, helper, numpy_helper

from .nodes import (
    Names,
    ancestors,
    bodies,
    defined,
    operator,
    reads,
    rename,
    replace_all,
    subgraphs,
)

Place: TypeAlias = tuple[tuple[str, int], ...]
"""The control nodes around a node, from the outermost, each with the number of its body."""

CONTROL_OPERATORS = ("If", "Loop", "Scan")
BODY_INPUTS = "BodyInputs"
"""The operator of a stand-in, which computes the inputs of a loop's body from all that it reads."""
# Shape inference sees only a body's own constants, so each gets a copy of those up to this size.
SMALL = 64


@dataclass
class Places:
    nodes: dict[str, Place] = field(default_factory=dict)
    values: dict[str, Place] = field(default_factory=dict)
    source_names: dict[str, str] = field(default_factory=dict)
    """For each node that had to be renamed, as both branches of an If often use the same names."""

    def copy(self) -> "Places":
        return Places(dict(self.nodes), dict(self.values), self.source_names)

    def settle(self, node: NodeProto) -> None:
        """A node that takes over one of the source's values takes its place too."""
        for name in node.output:
            if name in self.values:
                self.nodes.setdefault(node.name, self.values[name])


class Flattener:
    """Moves the constants of bodies into `constants`."""

    def __init__(self, constants: dict[str, NDArray[Any]], names: Names) -> None:
        self.places = Places()
        self._constants = constants
        self._names = names
        self._values: set[str] = set()

    def flatten(self, nodes: Sequence[NodeProto], inputs: Iterable[str]) -> list[NodeProto]:
        """Changes the nodes of a main graph, and returns them among those of their bodies."""
        self._values.update(inputs, self._constants, (x for node in nodes for x in node.output))
        return list(self._nodes(nodes, (), {}))

    def _nodes(
        self, nodes: Sequence[NodeProto], place: Place, renamed: Mapping[str, str]
    ) -> Iterator[NodeProto]:
        for node in nodes:
            self._name(node, place)
        for node in nodes:
            rename(node, renamed)
            self.places.values.update((name, place) for name in node.output if name)
            if operator(node) in CONTROL_OPERATORS:
                inner = {name for body in subgraphs(node) for name in defined(body)}
                outer = [x for x in reads(node) if x not in inner and x not in self._constants]
                for index, body in enumerate(bodies(node)):
                    yield from self._body(body, (*place, (node.name, index)), outer)
            yield node

    def _body(self, body: GraphProto, place: Place, outer: Sequence[str]) -> Iterator[NodeProto]:
        nodes = [copy.deepcopy(node) for node in body.node if node.output]
        renamed = {name: self._names.fresh(name) for name in defined(body) if name in self._values}
        self._values.update(defined(body))
        for value in (*body.input, *body.output, *body.initializer):
            value.name = renamed.get(value.name, value.name)
        self._constants.update((t.name, numpy_helper.to_array(t)) for t in body.initializer)
        del body.node[:], body.initializer[:]
        if body.input:
            nodes.insert(0, helper.make_node(BODY_INPUTS, outer, [x.name for x in body.input]))
        yield from self._nodes(nodes, place, renamed)

    def _name(self, node: NodeProto, place: Place) -> None:
        if not node.name:
            node.name = self._names.fresh(f"{node.op_type}_{node.output[0]}")
        elif (taken := node.name) in self.places.nodes:
            node.name = self._names.fresh(taken)
            self.places.source_names[node.name] = taken
        self.places.nodes[node.name] = place


def earliest_places(nodes: Iterable[NodeProto], places: Places) -> dict[str, Place]:
    """The outermost place that each value can have. The nodes are in running order."""
    found: dict[str, Place] = {}
    for node in nodes:
        deepest = max((found.get(name, ()) for name in node.input), key=len, default=())
        found.update((name, places.nodes.get(node.name, deepest)) for name in node.output if name)
    return found


class Nester:
    """Puts `nodes`, which are in running order, back into their bodies. `outputs` keep their names,
    wherever they are."""

    def __init__(
        self,
        nodes: Sequence[NodeProto],
        outputs: Collection[str],
        places: Places,
        constants: Mapping[str, NDArray[Any]],
        names: Names,
    ) -> None:
        self._constants = constants
        self._names = Names(names)
        self._members: defaultdict[Place, list[tuple[NodeProto, bool]]] = defaultdict(list)
        """The nodes of each place, and whether they are copies."""
        earliest = earliest_places(nodes, places)
        readers: defaultdict[str, set[Place]] = defaultdict(set)
        for name in outputs:
            readers[name].add(earliest.get(name, ()))
        for node in reversed(nodes):
            wanted = {place for name in node.output for place in readers[name]}
            homes = [places.nodes[node.name]] if node.name in places.nodes else sorted(wanted)
            for place in homes:
                self._members[place].append((node, place != homes[0]))
                for name in node.input if node.op_type != BODY_INPUTS else ():
                    readers[name].add(place)
                for index, body in enumerate(bodies(node)):
                    is_shell = operator(node) in CONTROL_OPERATORS
                    for name in [x.name for x in body.output] if is_shell else reads(node):
                        readers[name].add((*place, (node.name, index)) if is_shell else place)

    def nodes(self) -> list[NodeProto]:
        """Those of the main graph."""
        return self._assemble((), {})

    def _assemble(self, place: Place, renamed: MutableMapping[str, str]) -> list[NodeProto]:
        nodes = []
        for original, is_copy in reversed(self._members[place]):
            if original.op_type == BODY_INPUTS:
                continue
            node = copy.deepcopy(original)
            if is_copy:
                node.name = self._names.fresh(node.name)
                renamed.update((name, self._names.fresh(name)) for name in node.output if name)
            if operator(node) in CONTROL_OPERATORS:
                for names in (node.input, node.output):
                    names[:] = [renamed.get(name, name) for name in names]
                for index, body in enumerate(bodies(node)):
                    self._fill(body, (*place, (node.name, index)))
            else:
                rename(node, renamed)
            nodes.append(node)
        producers = {name: node for node in nodes for name in node.output if name}
        return ancestors(producers, producers)

    def _fill(self, body: GraphProto, place: Place) -> None:
        members = (node for node, _ in self._members[place] if node.op_type != BODY_INPUTS)
        renamed: dict[str, str] = {}
        for name in dict.fromkeys(name for node in members for name in node.input):
            if name in self._constants and self._constants[name].size <= SMALL:
                renamed[name] = self._names.fresh(name)
                tensor = numpy_helper.from_array(self._constants[name], renamed[name])
                body.initializer.append(tensor)
        nodes = self._assemble(place, renamed)
        own = {*(x.name for x in body.input), *(name for node in nodes for name in node.output)}
        for value in body.output:
            value.name = renamed.get(value.name, value.name)
            if value.name not in own:  # ONNX wants a body to compute what it returns.
                result = self._names.fresh(value.name)
                nodes.append(helper.make_node("Identity", [value.name], [result]))
                value.name = result
        replace_all(body.node, nodes)
