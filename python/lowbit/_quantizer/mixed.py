"""Static or dynamic int8, chosen for each layer.

Only static int8 suits convolutions. Matrix products are faster in it too, but the ranges within a
transformer change too much from token to token, and so do those of some other layers.
"""

from collections.abc import Collection, Mapping, Sequence

from .._onnx.graph import Graph
from .dynamic import DynamicMode
from .judge import Judge
from .mode import CalibratedMode
from .options import Budget, Options
from .ranking import layer_noises
from .report import Progress, no_progress
from .samples import Samples
from .shares import CONVOLUTIONS, RECURRENT, multiply_adds
from .stacks import matrices_and_stacks
from .static import StaticMode
from .static.products import is_product
from .static.widening import ENOUGH

# Layers with less than this share of the arithmetic do little for a model's speed.
_MINOR = 0.1
_TRIAL_SAMPLES = 8


class MixedMode(CalibratedMode):
    OPERATORS = (*StaticMode.OPERATORS, *DynamicMode.OPERATORS)

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._static, self._dynamic = StaticMode(options), DynamicMode(options)
        self._calibrated: set[str] = set()

    def opset(self) -> int:
        return max(self._static.opset(), self._dynamic.opset())

    def layers(self, graph: Graph) -> list[str]:
        found = {*self._static.layers(graph), *self._dynamic.layers(graph)}
        return [node.name for node in graph.nodes() if node.name in found]

    def name(self, layers: Collection[str]) -> str:
        if self._calibrated.issuperset(layers):
            return "static"
        return "dynamic" if self._calibrated.isdisjoint(layers) else "mixed"

    def calibrate(
        self, graph: Graph, layers: Sequence[str], samples: Samples, progress: Progress
    ) -> None:
        self._static = StaticMode(self.options)  # More may be excluded by now.
        either, possible = set(self._dynamic.layers(graph)), set(self._static.layers(graph))
        if _reads_sequences(graph):
            possible -= either
        if static := [layer for layer in layers if layer in possible]:
            self._static.calibrate(graph, static, samples, progress)
            products = [layer for layer in static if layer in either]
            moved = self._better_dynamic(graph, products, samples.at_most(_TRIAL_SAMPLES), progress)
            self._static.release(graph, moved)
            self._calibrated = set(static).difference(moved)

    def rewrite(self, graph: Graph, layers: Sequence[str]) -> None:
        if dynamic := [layer for layer in layers if layer not in self._calibrated]:
            self._dynamic.rewrite(graph, dynamic)
        if static := [layer for layer in layers if layer in self._calibrated]:
            self._static.rewrite(graph, static)

    def out_of_range(
        self, graph: Graph, layers: Sequence[str], samples: Samples, *, are_real: bool
    ) -> list[str]:
        """Static layers that do little of the work may add no more noise than all the others."""
        static = [layer for layer in layers if layer in self._calibrated]
        if not 0 < len(static) < len(layers):
            return []
        counts = multiply_adds(graph, samples)
        if sum(counts.get(layer, 0) for layer in static) >= _MINOR * sum(counts.values()):
            return []
        few = samples.at_most(_TRIAL_SAMPLES)
        judge = Judge(graph, self, static, few, Budget())
        if (noise := judge.noise(static)) <= ENOUGH:
            return []
        others = [layer for layer in layers if layer not in self._calibrated]
        allowed = max(Judge(graph, self, others, few, Budget()).noise(others), ENOUGH)
        return _worst(layer_noises(judge, no_progress), allowed) if noise > allowed else []

    def _better_dynamic(
        self, graph: Graph, products: Sequence[str], samples: Samples, progress: Progress
    ) -> list[str]:
        """The noisiest of the static products, if a scale for each row does help them."""
        if not products:
            return []
        judge = Judge(graph, self._static, products, samples, Budget())
        if judge.noise(products) <= ENOUGH:
            return []
        if not (worst := _worst(layer_noises(judge, progress), ENOUGH)):
            return []
        released = graph.copy()
        self._static.release(released, worst)
        dynamic = Judge(released, DynamicMode(self.options), products, samples, Budget())
        return worst if 2 * dynamic.noise(worst) < judge.noise(worst) else []


def _worst(noises: Mapping[str, float], allowed: float) -> list[str]:
    """The fewest without which the others' noise is allowed, the worst first."""
    worst, left = [], sum(noises.values())
    for layer in sorted(noises, key=lambda layer: -noises[layer]):
        if left > allowed:
            worst.append(layer)
            left -= noises[layer]
    return worst


def _reads_sequences(graph: Graph) -> bool:
    """Whether it has attention or a recurrent layer."""
    variable = graph.downstream(graph.inputs)
    return any(
        node.op_type.endswith(("Attention", *RECURRENT))
        or (node.op_type in ("MatMul", "Einsum") and variable.issuperset(node.input))
        for node in graph.nodes()
    )


def needs_static(graph: Graph, excluded: Collection[str], counts: Mapping[str, float]) -> bool:
    """Whether dynamic mode would leave nearly all the work undone. `counts` are the multiply-adds,
    if they are known."""
    nodes = (node for node in graph.nodes() if node.op_type in CONVOLUTIONS)
    convolutions = [n.name for n in nodes if n.name not in excluded and is_product(graph, n)]
    if not convolutions:
        return False
    if not matrices_and_stacks(graph):
        return True
    work = sum(counts.get(name, 0) for name in convolutions)
    return work >= (1 - _MINOR) * sum(counts.values()) and not _reads_sequences(graph)
