"""Half precision: layers with weights work in f16, and so do simple nodes between such layers.

Everything else keeps f32, behind Cast nodes. So do, in a transformer, the places where values are
known to outgrow f16: normalisations, attention scores, masks and the residual stream. So does any
node with a value that comes near f16's limits on a sample, since other runtimes hold each in f16.
"""

from collections.abc import Collection, Iterator, Sequence
from functools import partial

import numpy as np
from onnx import NodeProto, TensorProto

from .._onnx.graph import Graph
from .._onnx.nodes import operator
from .._onnx.tapped import Tapped
from .lost_channels import loses_a_channel
from .matrices import Array, Identities, Shared, is_side_product, matrix_layer, peak
from .mode import Mode
from .options import Options
from .raw_inputs import is_raw_input
from .samples import Samples

_ALL, _FIRST = None, (0,)
# Each operator's inputs that have the type of its result.
_LAYERS: dict[str, tuple[int, ...] | None] = {
    **dict.fromkeys(["Conv", "ConvTranspose", "Gemm", "MatMul"], _ALL),
    **dict.fromkeys(["GRU", "LSTM", "RNN"], (0, 1, 2, 3, 5, 6, 7)),
    "Gather": _FIRST,
}
_SIMPLE: dict[str, tuple[int, ...] | None] = {
    **dict.fromkeys(["Add", "Sub", "Mul", "Div", "BatchNormalization", "Clip", "Concat"], _ALL),
    **dict.fromkeys(["Elu", "Erf", "Gelu", "HardSigmoid", "HardSwish", "LeakyRelu"], _ALL),
    **dict.fromkeys(["PRelu", "Relu", "Sigmoid", "Tanh"], _ALL),
    **dict.fromkeys(["AveragePool", "GlobalAveragePool", "GlobalMaxPool", "MaxPool"], _ALL),
    **dict.fromkeys(["Flatten", "Identity", "Reshape", "Resize", "Slice", "Split"], _FIRST),
    **dict.fromkeys(["Squeeze", "Transpose", "Unsqueeze"], _FIRST),
    "Pad": (0, 2),
}
_OPERATORS = _LAYERS | _SIMPLE
# These stay with the layer before them, into which runtimes fuse them.
_ENDINGS = ("Add", "BatchNormalization", "Clip", "Relu")
# For these, each element of a constant matters however small it is.
_FACTORS = ("BatchNormalization", "Div", "Mul")
# Half of f16's range, which leaves room for a sum.
_LARGEST = 2.0**15
_LEAST_NORMAL = 2.0**-14
# Real inputs may give far larger values than a made-up one.
_LARGEST_IF_MADE_UP = 2.0**11
# These give results of about 1 at most, so a product with one does not grow.
_GATES = ("Erf", "HardSigmoid", "Sigmoid", "Tanh")
# A slightly larger input can make the result of these larger by orders of magnitude.
_STEEP = ("Cosh", "Exp", "ReduceProd", "Sinh", "Tan")
# These give results of a modest size, however large their inputs.
_TAMING = (
    *_GATES,
    *("Atan", "Cos", "Log", "ReduceLogSum", "Shape", "Sign", "Sin", "Size", "Softmax", "Softsign"),
    *("GRU", "LSTM", "Min", "Reciprocal"),
    *("GroupNormalization", "InstanceNormalization", "LayerNormalization", "LpNormalization"),
    *("RMSNormalization", "SimplifiedLayerNormalization"),
)


class HalfMode(Mode):
    OPERATORS = tuple(_LAYERS)

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._identities = Identities()
        self._after_layers: set[str] | None = None
        self._unfit: set[str] = set()
        """The nodes that may not work in f16."""

    def opset(self) -> int:
        return 7

    def layers(self, graph: Graph) -> list[str]:
        return [node.name for node in graph.nodes() if _is_layer(graph, node)]

    def loses_a_channel(self, graph: Graph, layer: str) -> bool:
        """Weights too small for f16 suggest an input that is too large for it. After another layer
        they are rather those of a dead channel, and a made-up sample shows the input's size."""
        if self._after_layers is None:
            self._after_layers = graph.downstream(
                name for each in self.layers(graph) for name in graph.node(each).output
            )
        node = graph.node(layer)
        if operator(node) == "Gather" or node.input[0] in self._after_layers:
            return False
        if (matrix := matrix_layer(graph, node)) is not None:
            rows = matrix.rows
        else:
            rows = graph.constants[node.input[1]]
            if operator(node) in ("GRU", "LSTM", "RNN"):
                rows = rows.reshape(-1, rows.shape[-1])
            elif operator(node) == "ConvTranspose":
                rows = rows.swapaxes(0, 1)
            elif operator(node) != "Conv":
                rows = np.atleast_2d(np.moveaxis(rows, -min(rows.ndim, 2), -1))
                rows = rows.reshape(-1, rows.shape[-1])
        return rows.size > 0 and loses_a_channel(
            rows,
            lambda part: rows[part] * (abs(rows[part]) >= _LEAST_NORMAL),
            is_raw=is_raw_input(graph, node.input[0]),
        )

    def largest_mean(self) -> float:
        return 400  # The input, the weights and the sum are each rounded to 11 bits.

    def out_of_range(
        self, graph: Graph, layers: Sequence[str], samples: Samples, *, are_real: bool
    ) -> list[str]:
        """It also notes the simple nodes that must keep f32."""
        nodes = [*map(graph.node, layers), *(n for n in graph.nodes() if _is_simple(graph, n))]
        values = {node.name: _variables(graph, node) for node in nodes}
        peaks = _peaks(graph, [name for each in values.values() for name in each], samples)
        largest = _LARGEST if are_real else _LARGEST_IF_MADE_UP
        unfit = {n for n, peak in peaks.items() if 0 < peak < _LEAST_NORMAL or not peak <= largest}
        self._unfit = {name for name, each in values.items() if not unfit.isdisjoint(each)}
        if not are_real:
            self._unfit.update(node.name for node in nodes if _may_explode(graph, node))
            unlimited = _unlimited_values(graph)
            self._unfit.update(n for n, each in values.items() if not unlimited.isdisjoint(each))
        return [layer for layer in layers if layer in self._unfit]

    def as_run_elsewhere(self, graph: Graph, layers: Sequence[str]) -> Graph:
        """lowbit computes in f32 from node to node, and others round after each."""
        result = self.rewritten(graph, layers)
        names = _Region(graph, layers, self._unfit).names
        for node in [node for node in result.nodes() if node.name in names]:
            for index, value in _float_outputs(node):
                result.set_output(node, index, exact := result.unique_name(value))
                wide = result.add_node("Cast", [exact], f"{value}_wide", to=TensorProto.FLOAT)
                result.add_node(
                    "Cast", [wide], f"{value}_rounded", output=value, to=TensorProto.FLOAT16
                )
        return result

    def rewrite(self, graph: Graph, layers: Sequence[str]) -> None:
        region = _Region(graph, layers, self._unfit)
        nodes = [node for node in graph.nodes() if node.name in region.names]
        halves = {half: half for half in self._narrow_constants(graph, nodes)}
        for node in nodes:
            for index, value in _float_inputs(node):
                if value not in halves:
                    cast = graph.add_node("Cast", [value], f"{value}_f16", to=TensorProto.FLOAT16)
                    halves[value] = cast
                graph.set_input(node, index, halves[value])
            for index, value in _float_outputs(node):
                is_widened = region.is_needed_in_f32(value)
                halves[value] = _widen_output(graph, node, index) if is_widened else value

    def _narrow_constants(self, graph: Graph, nodes: Sequence[NodeProto]) -> list[str]:
        """Gives the nodes f16 copies of their constants, and returns the copies' names."""
        shared = Shared(graph)
        halves = []
        for node in sorted(nodes, key=lambda node: operator(node) != "Gather"):  # Tables first.
            layer = matrix_layer(graph, node)
            for index, value in _float_inputs(node):
                if value not in graph.constants:
                    continue
                add = partial(_add_half_constant, graph, value)
                if layer is not None and index == layer.index:
                    half = shared.matrix(self._identities.of(layer), add, as_rows=layer.reads_rows)
                else:
                    half = shared.value(value, add)
                graph.set_input(node, index, half)
                halves.append(half)
        return halves


class _Region:
    """The nodes that work in f16. It starts with every simple node, and drops those that touch a
    value in f32, so that a formula which a runtime knows is never split between two types."""

    def __init__(self, graph: Graph, layers: Sequence[str], unfit: Collection[str]) -> None:
        self._graph = graph
        doubtful = [n for n in graph.nodes() if n.name not in unfit and _is_simple(graph, n)]
        simple = {node.name for node in doubtful}
        self.names = simple | set(layers)
        while doubtful:
            node = doubtful.pop()
            if node.name in self.names and not self._may_stay(node):
                self.names.remove(node.name)
                doubtful += [other for other in self._neighbours(node) if other.name in simple]

    def is_needed_in_f32(self, value: str) -> bool:
        readers = self._graph.consumers(value)
        return value in self._graph.outputs or not all(self._takes_f16(r, value) for r in readers)

    def _takes_f16(self, node: NodeProto, value: str) -> bool:
        if node.name not in self.names:
            return operator(node) in ("Shape", "Size")
        return sum(name == value for _, name in _float_inputs(node)) == [*node.input].count(value)

    def _may_stay(self, node: NodeProto) -> bool:
        graph = self._graph
        inputs = [value for _, value in _float_inputs(node) if value not in graph.constants]
        if not inputs or not all(map(self._is_f16, inputs)):
            return False
        if any(map(self.is_needed_in_f32, inputs)):
            return False
        is_ending = operator(node) in _ENDINGS and len(inputs) == 1
        return is_ending or not any(self.is_needed_in_f32(v) for _, v in _float_outputs(node))

    def _is_f16(self, value: str) -> bool:
        node = self._graph.producer(value)
        if node is None or node.name not in self.names:
            return False
        return any(name == value for _, name in _float_outputs(node))

    def _neighbours(self, node: NodeProto) -> Iterator[NodeProto]:
        for value in (*node.input, *node.output):
            if value and value not in self._graph.constants:
                yield from filter(None, [self._graph.producer(value)])
                yield from self._graph.consumers(value)


def _float_inputs(node: NodeProto) -> list[tuple[int, str]]:
    places = _OPERATORS[operator(node)]
    return [
        (index, value)
        for index, value in enumerate(node.input)
        if value and (places is None or index in places)
    ]


def _float_outputs(node: NodeProto) -> list[tuple[int, str]]:
    outputs = node.output[:1] if operator(node) == "MaxPool" else node.output
    return [(index, value) for index, value in enumerate(outputs) if value]


def _constants(graph: Graph, node: NodeProto) -> list[Array]:
    return [graph.constants[name] for _, name in _float_inputs(node) if name in graph.constants]


def _variables(graph: Graph, node: NodeProto) -> list[str]:
    places = (*_float_inputs(node), *_float_outputs(node))
    return [name for _, name in places if name not in graph.constants and _is_used(graph, name)]


def _is_used(graph: Graph, value: str) -> bool:
    return bool(graph.consumers(value)) or value in graph.outputs


def _peaks(graph: Graph, names: Sequence[str], samples: Samples) -> dict[str, float]:
    """The largest magnitude of each f32 value on the samples, or NaN."""
    peaks: dict[str, float] = {}
    model = Tapped(graph, names if samples else [], samples.workspace)
    for feeds in samples.feeds():
        for name, values in model.run(feeds).items():
            if values.dtype == np.float32:
                peaks[name] = float(np.maximum(peaks.get(name, 0), peak(values)))
    return peaks


def _may_explode(graph: Graph, node: NodeProto) -> bool:
    """Whether its result can be far larger than its inputs."""
    if operator(node) == "Div":
        return node.input[1] not in graph.constants
    return operator(node) == "Mul" and not any(_is_bounded(graph, name) for name in node.input)


def _unlimited_values(graph: Graph) -> set[str]:
    """The values of whose size a made-up sample says nothing: the results of steep functions, and
    whatever is computed from them until something limits it."""
    found: set[str] = set()
    for node in graph.nodes():
        if _is_steep(graph, node) or not (found.isdisjoint(node.input) or _tames(node, found)):
            found.update(filter(None, node.output))
    return found


def _is_steep(graph: Graph, node: NodeProto) -> bool:
    if operator(node) in ("Div", "Reciprocal"):  # An input may come close to zero.
        return is_raw_input(graph, node.input[-1])
    if operator(node) == "Pow":
        return node.input[1] not in graph.constants
    return operator(node) in _STEEP


def _tames(node: NodeProto, unlimited: Collection[str]) -> bool:
    if operator(node) == "Div":  # As in a softmax or a normalisation that is written out.
        return node.input[1] in unlimited
    return operator(node) in _TAMING or _is_clamp(node)


def _is_clamp(node: NodeProto) -> bool:
    return operator(node) == "Clip" and len(node.input) == 3 and all(node.input)


def _is_bounded(graph: Graph, value: str) -> bool:
    """Whether it is a constant, or a gate that constants may have scaled and shifted."""
    while (node := graph.producer(value)) is not None:
        variables = [name for name in node.input if name and name not in graph.constants]
        if operator(node) in _GATES or _is_clamp(node):
            return True
        if operator(node) not in ("Add", "Div", "Mul", "Reshape", "Sub") or len(variables) != 1:
            return False
        value = variables[0]
    return value in graph.constants


def _fits(array: Array) -> bool:
    return array.dtype == np.float32 and peak(array) <= _LARGEST


def _vanishes(array: Array) -> bool:
    return 0 < peak(array) < _LEAST_NORMAL


def _is_layer(graph: Graph, node: NodeProto) -> bool:
    kind = operator(node)
    if kind not in _LAYERS or (kind == "Gather" and matrix_layer(graph, node) is None):
        return False
    if is_side_product(graph, node):
        return False
    weights = graph.constants.get(node.input[0 if kind == "Gather" else 1])
    return (
        weights is not None and all(map(_fits, _constants(graph, node))) and not _vanishes(weights)
    )


def _is_simple(graph: Graph, node: NodeProto) -> bool:
    if operator(node) not in _SIMPLE:
        return False
    constants = _constants(graph, node)
    if not all(map(_fits, constants)):
        return False
    if operator(node) in _FACTORS:
        return not any(((each != 0) & (abs(each) < _LEAST_NORMAL)).any() for each in constants)
    return not any(map(_vanishes, constants))


def _add_half_constant(graph: Graph, value: str) -> str:
    return graph.add_constant(f"{value}_f16", graph.constants[value].astype(np.float16))


def _widen_output(graph: Graph, node: NodeProto, index: int) -> str:
    """Leaves the output's name to a Cast to f32, and returns its new one."""
    value = node.output[index]
    half = graph.unique_name(f"{value}_f16")
    graph.set_output(node, index, half)
    graph.add_node("Cast", [half], f"{value}_f32", output=value, to=TensorProto.FLOAT)
    return half
