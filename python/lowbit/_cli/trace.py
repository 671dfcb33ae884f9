"""A profile in Chrome's trace format, which Perfetto (ui.perfetto.dev) opens."""

import itertools
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .._replacing import replacing
from .._session import NodeReport

# Eighths of a microsecond are exact as floats and as nanoseconds, so no reader's rounding can make
# neighbours overlap, which would show as nesting.
_TICKS = 8


def write(path: Path, nodes: Sequence[NodeReport], title: str, runs: int) -> None:
    """Each node's median time, laid end to end. It is not the record of any one run."""
    ends = itertools.accumulate((node.seconds for node in nodes), initial=0.0)
    edges = [round(seconds * 1e6 * _TICKS) / _TICKS for seconds in ends]
    events = [
        _name("process_name", title),
        _name("thread_name", f"medians of {runs} runs, laid end to end"),
        *map(_slice, nodes, edges, edges[1:]),
    ]
    with replacing(path) as partial:
        partial.write_text(json.dumps({"traceEvents": events}), encoding="utf-8")


def _name(kind: str, text: str) -> dict[str, Any]:
    return {"ph": "M", "pid": 1, "tid": 1, "name": kind, "args": {"name": text}}


def _slice(node: NodeReport, start: float, end: float) -> dict[str, Any]:
    return {
        "ph": "X",
        "pid": 1,
        "tid": 1,
        "name": node.op,
        "cat": node.precision,
        "ts": start,
        "dur": end - start,
        "args": {
            "node": node.name,
            "kernel": node.kernel,
            "output_shape": str(list(node.output_shape)),
            "operations": node.operations,
        },
    }
