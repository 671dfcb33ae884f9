"""How to quantize the float model again, for less error."""

from collections.abc import Collection, Sequence

from .._onnx.graph import Graph
from .._onnx.nodes import attribute, is_quantized, with_inner_nodes
from .report import Advice, Effect

# The fewest layers that hold this share of the noise are named, up to a number.
_SHARE = 0.75
_MOST_LAYERS = 5


class Adviser:
    def __init__(self, reference: Graph, quantized: Graph, weighted: Collection[str]) -> None:
        """`weighted` are the float model's layers with weights."""
        left = _left_in_float(reference, quantized, weighted)
        self._mode = _mode_of(quantized)
        self._quantized = set(weighted).difference(left)
        # The others were left because their mode does not take them.
        kinds = {reference.node(name).op_type for name in self._quantized}
        self._already_float = [x for x in left if reference.node(x).op_type in kinds]

    def advice(self, effects: Sequence[Effect]) -> Advice | None:
        """None if no exclusion would help, and leave a layer to quantize."""
        noises = {each.name: 10 ** (-each.sqnr / 10) for each in effects}
        names = _typable([name for name in noises if name in self._quantized])
        total, removed, worst = sum(noises.values()), 0.0, []
        for name in names[: min(_MOST_LAYERS, len(self._quantized) - 1)]:
            if removed < _SHARE * total:
                worst.append(name)
                removed += noises[name]
        if not worst:
            return None
        return Advice(self._mode, worst, _typable(self._already_float), removed / total)


def _typable(names: Sequence[str]) -> list[str]:
    """No command line can hold a null character."""
    return [name for name in names if "\0" not in name]


def _left_in_float(reference: Graph, quantized: Graph, weighted: Collection[str]) -> list[str]:
    """The layers whose weights still have their type."""
    left = []
    for node in quantized.nodes():
        if node.name in weighted and node.op_type == reference.node(node.name).op_type:
            types = [
                [graph.constants[x].dtype for x in each.input[:2] if x in graph.constants]
                for graph, each in ((reference, reference.node(node.name)), (quantized, node))
            ]
            if types[0] and types[0] == types[1]:
                left.append(node.name)
    return left


def _mode_of(quantized: Graph) -> str:
    """The one that writes files most like this."""
    nodes = [node for node in with_inner_nodes(quantized.nodes()) if is_quantized(node)]
    kinds = {node.op_type for node in nodes}
    variable = quantized.downstream(quantized.inputs)
    if any(kind.startswith(("Dynamic", "MatMulInteger")) for kind in kinds):
        convolutions = [node for node in quantized.nodes() if "Conv" in node.op_type]
        is_mixed = any(node.input[1] not in quantized.constants for node in convolutions)
        return "mixed" if is_mixed or "ConvInteger" in kinds else "dynamic"
    if any(node.op_type == "QuantizeLinear" and node.input[0] in variable for node in nodes):
        return "static"
    is_4_bit = any(attribute(node, "bits") == 4 for node in nodes) or any(
        array.dtype.name.endswith("int4") for array in quantized.constants.values()
    )
    return "weight4" if is_4_bit else "weight8" if nodes else "f16"
