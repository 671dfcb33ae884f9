"""What a way of quantizing implements. `options.MODES` lists them."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import ClassVar

from .._onnx.constants import restore_casts
from .._onnx.graph import Graph
from .options import Options
from .report import Progress
from .samples import Samples


class Rewriter(ABC):
    """Quantizes any of a graph's layers. That is all that a `Judge` needs."""

    @abstractmethod
    def rewrite(self, graph: Graph, layers: Sequence[str]) -> None:
        """Quantizes these layers, which are in running order, and no others.

        A budget calls this many times, each with a new copy of the same graph.
        """

    def rewritten(self, graph: Graph, layers: Sequence[str]) -> Graph:
        result = graph.copy()
        self.rewrite(result, layers)
        restore_casts(result)
        return result

    def as_run_elsewhere(self, graph: Graph, layers: Sequence[str]) -> Graph | None:
        """If other runtimes may compute the rewritten model less precisely than lowbit, a form in
        which lowbit does as they do. The budget holds for it too."""
        return None


class Mode(Rewriter):
    """A layer is a node, perhaps within a body, and goes by the node's name."""

    OPERATORS: ClassVar[Sequence[str]]
    WEIGHT_TYPES: ClassVar[Sequence[str]] = ("float32",)
    """What its layers can be and have, for telling why another node is none."""

    def __init__(self, options: Options) -> None:
        self.options = options

    @abstractmethod
    def opset(self) -> int:
        """The oldest opset that `rewrite` can write. The graph is upgraded to it first."""

    @abstractmethod
    def layers(self, graph: Graph) -> list[str]:
        """The layers that this mode can quantize, in running order."""

    def name(self, layers: Collection[str]) -> str:
        """Of the mode that these layers are in."""
        return self.options.mode

    def learn(
        self,
        graph: Graph,
        layers: Sequence[str],
        samples: Samples,
        progress: Progress,
        *,
        are_real: bool,
    ) -> Samples:
        """Lets a mode that needs no samples gain from some. Returns those that it has not used."""
        return samples

    def loses_a_channel(self, graph: Graph, layer: str) -> bool:
        """Whether an input channel would be rounded away. It is asked if there are no samples."""
        return False

    def largest_mean(self) -> float:
        """How large an input's mean may be, as a multiple of its deviation, before the rounding
        errors that it multiplies come near the floor. It is asked if there are no samples."""
        return 24  # Rounding to 8 bits leaves errors about 43 dB below the values.

    def out_of_range(
        self, graph: Graph, layers: Sequence[str], samples: Samples, *, are_real: bool
    ) -> list[str]:
        """The layers whose values the mode cannot hold, whatever the budget."""
        return []


class CalibratedMode(Mode):
    """A mode that must see samples before it can rewrite."""

    @abstractmethod
    def calibrate(
        self, graph: Graph, layers: Sequence[str], samples: Samples, progress: Progress
    ) -> None:
        """Learns what `rewrite` needs for any of `layers`. It may edit `graph`, but not what that
        computes."""
