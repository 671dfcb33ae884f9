"""What a way of quantizing implements. `pipeline.MODES` lists them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from .graph import Graph
from .options import Options
from .report import Progress
from .samples import Samples
from .saving import Workspace


class Mode(ABC):
    """A layer is a node of the main graph, and goes by the node's name."""

    def __init__(self, options: Options) -> None:
        self.options = options

    @abstractmethod
    def opset(self) -> int:
        """The oldest opset that `rewrite` can write. The graph is upgraded to it first."""

    @abstractmethod
    def layers(self, graph: Graph) -> list[str]:
        """The layers that this mode can quantize, in running order."""

    @abstractmethod
    def rewrite(self, graph: Graph, layers: Sequence[str]) -> None:
        """Quantizes these layers, which are some of `layers()` in its order, and no others.

        A budget calls this many times, each with a new copy of the same graph.
        """


class CalibratedMode(Mode):
    """A mode that must see samples before it can rewrite."""

    @abstractmethod
    def calibrate(
        self,
        graph: Graph,
        layers: Sequence[str],
        samples: Samples,
        workspace: Workspace,
        progress: Progress,
    ) -> None:
        """Learns what `rewrite` needs for any of `layers`. It may edit `graph`, but not what that
        computes."""
