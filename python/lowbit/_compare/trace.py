"""A model's tensors on one sample, and how data flows between them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from onnx import NodeProto

from .._onnx.graph import Graph
from .._onnx.nodes import optional_input
from .._onnx.saving import Arrays, Workspace
from .._onnx.tapped import Tapped

_MAY_HAVE_WEIGHTS = re.compile("Conv|MatMul|Gemm|Einsum|Attention|LSTM|GRU|RNN|Gather|Embed")
_SIZED_BY_DATA = ("NonMaxSuppression", "NonZero", "Compress")
# What tools fold into the node before.
_FOLDABLE = ("Relu", "Clip", "BatchNormalization", "Add", "Sub", "Mul", "Div")


class Trace:
    """A signal is a tensor that carries data from the inputs or from a table of weights. Shapes,
    indices and the masks made of them are none, nor is a tensor whose size depends on the data."""

    def __init__(self, graph: Graph, feeds: Arrays, workspace: Workspace) -> None:
        self.graph = graph
        self.nodes = graph.nodes()
        self._variable = graph.downstream(graph.inputs)
        self.weighted = {node.name for node in self.nodes if self._has_weights(node)}
        self.unsized = graph.downstream(
            [node.output[0] for node in self.nodes if node.op_type in _SIZED_BY_DATA]
        )
        tapped = (name for node in self.nodes if not self._is_packed(node) for name in node.output)
        names = [name for name in tapped if name in self._variable and name not in self.unsized]
        values = Tapped(graph, names, workspace).run(feeds)

        self.depth: dict[str, int] = {}
        """For each signal, in running order, the most layers with weights on a way to it."""
        self.sources: defaultdict[str, list[str]] = defaultdict(list)
        """The signals that each node reads, by the node's name."""
        self._find_signals(values)
        self.values = {name: values[name] for name in self.depth if name in values}

    def outputs_of(self, node: NodeProto) -> list[str]:
        return [name for name in node.output if name in self.depth]

    def readers(self, signal: str) -> list[NodeProto]:
        """The nodes that make further signals of it."""
        return [node for node in self.graph.consumers(signal) if self.outputs_of(node)]

    def sole_reader(self, signal: str) -> NodeProto | None:
        readers = self.readers(signal)
        return readers[0] if len(readers) == 1 and signal not in self.graph.outputs else None

    def followers(self, signal: str) -> Iterator[str]:
        """The results of a bias, a normalisation and a clamp that a tool may fold into it."""
        while (node := self.sole_reader(signal)) and node.op_type in _FOLDABLE:
            if sum(name in self._variable for name in node.input) > 1:
                return
            signal = node.output[0]
            yield signal

    def segments(self, ends: Sequence[str]) -> list[list[NodeProto]]:
        """For each of `ends`, the nodes since the others. The first to need a node has it."""
        position = {node.name: index for index, node in enumerate(self.nodes)}
        stops, segments = set(ends), []
        for end in ends:
            found, stack = [], [end]
            while stack:
                node = self.graph.producer(stack.pop())
                if node is not None and node.name in position:
                    found.append(position.pop(node.name))
                    stack += [name for name in self.sources[node.name] if name not in stops]
            segments.append([self.nodes[index] for index in sorted(found)])
        return segments

    def _has_weights(self, node: NodeProto) -> bool:
        if not _MAY_HAVE_WEIGHTS.search(node.op_type) or node.output[0] not in self._variable:
            return False
        places = {"Q": (0, 3), "Gather": (0,), "Embed": (2,)}
        indices = next((v for k, v in places.items() if node.op_type.startswith(k)), (0, 1))
        operands = (optional_input(node, index) for index in indices)
        return any(name and name not in self._variable for name in operands)

    def _is_packed(self, node: NodeProto) -> bool:
        """Whether it writes integers of under 8 bits, for which NumPy has no type."""
        if node.op_type != "QuantizeLinear":
            return False
        dtype = self.graph.dtype(optional_input(node, 2))
        return dtype is not None and dtype.kind not in "iu"

    def _find_signals(self, values: Arrays) -> None:
        def add(name: str, depth: int) -> None:
            self.depth[name] = depth
            for reader in self.graph.consumers(name):
                self.sources[reader.name].append(name)

        for name in self.graph.inputs:
            if values[name].dtype.kind == "f" or values[name].dtype in ("uint8", "int8"):
                add(name, 0)
        for node in self.nodes:
            depths = [self.depth[name] for name in self.sources[node.name]]
            is_weighted = node.name in self.weighted
            for name in node.output if depths or is_weighted else ():
                is_index = name in values and values[name].dtype in ("int64", "bool")
                if name and not is_index and name not in self.unsized:
                    add(name, max(depths, default=0) + is_weighted)
