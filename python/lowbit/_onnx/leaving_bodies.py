"""Bringing values out of the bodies of If, Loop and Scan, to look at them.

A value may be computed any number of times in a run, in any shape. So it leaves as two vectors:
all its elements, and for each time its rank and its sizes.
"""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper

from .nodes import Names, bodies, defined, replace_all


class Exits:
    """`types` has ONNX's code for each value that is wanted. If `may_vary`, shapes may change from
    one iteration to the next, which costs a copy of all the earlier values in each."""

    def __init__(self, types: Mapping[str, int], names: Names, *, may_vary: bool) -> None:
        self.vectors: dict[str, tuple[str, str]] = {}
        """For each value, the names of its elements and of its shapes in the main graph."""
        self._types = types
        self._names = names
        self._may_vary = may_vary

    def added_to(self, nodes: Iterable[NodeProto]) -> list[NodeProto]:
        """Changes the nodes of a main graph, and returns them with those that it adds."""
        result, self.vectors = self._through(nodes)
        return result

    def _through(
        self, nodes: Iterable[NodeProto]
    ) -> tuple[list[NodeProto], dict[str, tuple[str, str]]]:
        result: list[NodeProto] = []
        vectors = {}
        for node in nodes:
            before: list[NodeProto] = []
            after: list[NodeProto] = []
            for body in bodies(node):
                for name, (elements, shapes) in self._within(body).items():
                    vectors[name] = (
                        self._return(node, body, elements, self._types[name], before, after),
                        self._return(node, body, shapes, TensorProto.INT64, before, after),
                    )
            result += [*before, node, *after]
        return result, vectors

    def _within(self, body: GraphProto) -> dict[str, tuple[str, str]]:
        own = [name for name in defined(body) if name in self._types]
        nodes, vectors = self._through(list(body.node))
        for name in own:
            elements = self._flat(nodes, self._add(nodes, "Cast", name, to=self._types[name]))
            sizes = self._add(nodes, "Shape", name)
            rank = self._add(nodes, "Shape", sizes)
            vectors[name] = elements, self._add(nodes, "Concat", rank, sizes, axis=0)
        replace_all(body.node, nodes)
        return vectors

    def _return(
        self,
        node: NodeProto,
        body: GraphProto,
        vector: str,
        code: int,
        before: list[NodeProto],
        after: list[NodeProto],
    ) -> str:
        """Makes the node return one of its body's vectors, and gives the name of that."""
        result = self._names.fresh(vector)
        node.output.extend([""] * (len(body.output) - (node.op_type == "Loop") - len(node.output)))
        if node.op_type == "Loop" and self._may_vary:
            node.input.extend([""] * (2 - len(node.input)))
            carried, earlier = len(node.input) - 2, self._names.fresh(vector)
            node.input.append(self._nothing(before, code))
            node.output.insert(carried, result)
            body.input.append(_vector(earlier, code))
            joined = self._add(body.node, "Concat", earlier, vector, axis=0)
            body.output.insert(1 + carried, _vector(joined, code))
            return result
        node.output.append(result)
        body.output.append(_vector(vector, code))
        if node.op_type == "If":
            for other in bodies(node):
                if len(other.output) < len(body.output):
                    other.output.append(_vector(self._nothing(other.node, code), code))
            return result
        for item in node.attribute:
            if item.name in ("scan_output_axes", "scan_output_directions"):
                item.ints.append(0)
        return self._flat(after, result)

    def _flat(self, nodes: Any, value: str) -> str:
        shape = self._add(
            nodes, "Constant", value=numpy_helper.from_array(np.array([-1], np.int64))
        )
        return self._add(nodes, "Reshape", value, shape)

    def _nothing(self, nodes: Any, code: int) -> str:
        return self._add(nodes, "Constant", value=helper.make_tensor("", code, [0], []))

    def _add(self, nodes: Any, op_type: str, *inputs: str, **attributes: Any) -> str:
        output = self._names.fresh(f"tap_{op_type}")
        nodes.append(helper.make_node(op_type, inputs, [output], **attributes))
        return output


def _vector(name: str, code: int) -> Any:
    return helper.make_tensor_value_info(name, code, [None])


def joined(elements: NDArray[Any], shapes: NDArray[np.int64]) -> NDArray[Any]:
    """All that a value was in a run, along its first axis, with zeros where some are smaller. Those
    of less than two axes become rows. It is an empty vector if the body did not run."""
    parts, sizes, start, place = [], shapes.tolist(), 0, 0
    while place < len(sizes):
        shape = sizes[place + 1 : place + 1 + sizes[place]]
        parts.append(elements[start : start + math.prod(shape)].reshape(shape))
        start, place = start + math.prod(shape), place + 1 + len(shape)
    if len(parts) < 2:
        return parts[0] if parts else elements
    rank = max(2, *(part.ndim for part in parts))
    parts = [part.reshape((1,) * (rank - part.ndim) + part.shape) for part in parts]
    largest = np.max([part.shape[1:] for part in parts], axis=0)
    result = np.zeros((sum(map(len, parts)), *largest), elements.dtype)
    start = 0
    for part in parts:
        result[(slice(start, start + len(part)), *map(slice, part.shape[1:]))] = part
        start += len(part)
    return result
