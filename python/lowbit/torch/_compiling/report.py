"""What ran where in a call of a compiled model."""

from collections import Counter
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from ..._session import NodeReport


@dataclass(frozen=True)
class Fallback:
    """An operator that stays in PyTorch."""

    op: str
    """Such as "aten.sort.default"."""
    reason: str


@dataclass
class CompileReport:
    """Where the operators of one call ran. Printing it gives a summary."""

    nodes: list[NodeReport] = field(default_factory=list)
    """The nodes that lowbit ran, in order, with their kernels and times."""
    fallbacks: list[Fallback] = field(default_factory=list)
    """The operators that PyTorch ran, but for views."""
    sessions: int = 0
    """How many times the call entered lowbit."""

    def __str__(self) -> str:
        ours = Counter(f"{node.op}, {node.precision}" for node in self.nodes)
        theirs = Counter(f"{each.op}: {each.reason}" for each in self.fallbacks)
        return "\n".join(
            [
                f"In lowbit: {len(self.nodes)} nodes in {self.sessions} sessions",
                *(f"{count:6} {text}" for text, count in ours.most_common()),
                f"In PyTorch: {len(self.fallbacks)} operators",
                *(f"{count:6} {text}" for text, count in theirs.most_common()),
            ]
        )


open_report: ContextVar[CompileReport | None] = ContextVar("open_report", default=None)


def explain(compiled: Callable[..., Any], /, *args: Any, **kwargs: Any) -> CompileReport:
    """Calls a model that was compiled with `backend="lowbit"`, and tells what ran where.

    Code that Dynamo leaves to Python between its graphs is not listed.
    """
    report = CompileReport()
    token = open_report.set(report)
    try:
        compiled(*args, **kwargs)
    finally:
        open_report.reset(token)
    return report
