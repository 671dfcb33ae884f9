"""Writing the nodes of a stage as an ONNX model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper
from torch.fx import Node

from .lowering import MICROSOFT
from .nodes import is_item, items_of, value_of
from .translation import DOMAIN, OPSET, Translator, onnx_type, type_of

_IR_VERSION = 10


class Model:
    """`feeds` are the inputs that a run needs. A size is none, if a tensor's shape tells it."""

    def __init__(
        self,
        nodes: Sequence[Node],
        inputs: Sequence[Node],
        outputs: Sequence[Node],
        translator: Translator,
    ) -> None:
        self._graph = onnx.GraphProto(name="stage")
        self._rest = onnx.ModelProto(ir_version=_IR_VERSION)
        self.feeds = [node for node in inputs if not self._add_size(node, inputs)]
        for node in self.feeds:
            dtype, shape = type_of(node)
            self._graph.input.append(helper.make_tensor_value_info(node.name, dtype, shape))
        functions = {}
        for node in nodes:
            if is_item(node):
                self._add("Identity", [f"{node.args[0].name}.{node.args[1]}"], node.name)
                continue
            translation = translator.translate(node)
            for each in (translation.function, *translation.callees):
                functions[each.domain, each.name] = each
            self._graph.node.add(
                name=node.name,
                domain=DOMAIN,
                op_type=translation.function.name,
                input=[each.name for each in node.all_input_nodes],
                output=[f"{node.name}.{index}" for index in items_of(node)] or [node.name],
            )
        for node in outputs:
            self._graph.output.append(
                helper.make_tensor_value_info(node.name, type_of(node)[0], None)
            )
        self._rest.functions.extend(functions.values())
        opsets = {"": OPSET, MICROSOFT: 1} | {domain: 1 for domain, _ in functions}
        self._rest.opset_import.extend(helper.make_opsetid(*each) for each in opsets.items())

    def serialize(self, constants: dict[str, torch.Tensor | float]) -> bytes:
        """Protocol buffers would copy the weights three times, and stop at 2 GB."""
        graph: list[bytes | memoryview] = [self._graph.SerializeToString()]
        for name, constant in constants.items():
            is_real = isinstance(constant, float)
            tensor = torch.as_tensor(constant, dtype=torch.float64 if is_real else None).detach()
            head = onnx.TensorProto(name=name, dims=tensor.shape, data_type=onnx_type(tensor.dtype))
            parts = [head.SerializeToString(), *_field(head.RAW_DATA_FIELD_NUMBER, [_raw(tensor)])]
            graph += _field(onnx.GraphProto.INITIALIZER_FIELD_NUMBER, parts)
        whole = _field(onnx.ModelProto.GRAPH_FIELD_NUMBER, graph)
        return b"".join([self._rest.SerializeToString(), *whole])

    def _add(self, op: str, inputs: list[str], output: str, **attributes: Any) -> None:
        self._graph.node.append(helper.make_node(op, inputs, [output], output, **attributes))

    def _add_size(self, node: Node, inputs: Sequence[Node]) -> bool:
        """Sizes that come from shapes cost nothing in a run, and the passes see through them."""
        if not isinstance(value_of(node), torch.SymInt):
            return False
        for other in inputs:
            if (size := str(value_of(node))) in (shape := type_of(other)[1]):
                axis = shape.index(size)
                self._add("Shape", [other.name], f"{node.name}.list", start=axis, end=axis + 1)
                self._add("Squeeze", [f"{node.name}.list"], node.name)
                return True
        return False


def _raw(tensor: torch.Tensor) -> bytes | memoryview:
    if tensor.numel() == 0:
        return b""
    flat = tensor.contiguous().view(-1).as_strided((tensor.numel(),), (1,))
    # Tensor.numpy would forbid resizing the tensor from then on.
    return np.from_dlpack(flat.view(torch.uint8)).data


def _field(number: int, parts: Sequence[bytes | memoryview]) -> list[bytes | memoryview]:
    """A field of bytes: its number, its length in groups of 7 bits, and its parts."""
    head, length = [number << 3 | 2], sum(map(len, parts))
    while length >= 128:
        head.append(length & 127 | 128)
        length >>= 7
    return [bytes([*head, length]), *parts]
