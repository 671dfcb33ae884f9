"""Measures how the time and memory of loading grow with the number of nodes.

Each figure is from a new process that loads a model and runs it once; the time is the best of
several. Memory is the growth of the peak resident size, and needs Linux. The exit status is 1 if
either grows by more than 1.3 times as much as the graph.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper

import lowbit
import report
from isolation import isolated, status_bytes

MOST_EXCESS = 1.3
Nodes = list[tuple[str, list[str], str]]


def deep_chain(count: int) -> Nodes:
    """Each node reads the one before it."""
    kinds = [("Add", ["x"]), ("Relu", []), ("Mul", ["half"]), ("Neg", [])]
    names = ["x", *(f"v{i}" for i in range(count - 1)), "y"]
    return [(kinds[i % 4][0], [names[i], *kinds[i % 4][1]], names[i + 1]) for i in range(count)]


def wide_graph(count: int) -> Nodes:
    """All nodes but one read the input, and the last reads them all."""
    kinds = [("Add", ["x", "half"]), ("Relu", ["x"]), ("Mul", ["x", "x"]), ("Neg", ["x"])]
    nodes = [(*kinds[i % 4], f"v{i}") for i in range(count - 1)]
    return [*nodes, ("Concat", [output for *_, output in nodes], "y")]


def write_model(build: Callable[[int], Nodes], count: int, path: Path) -> None:
    graph = helper.make_graph(
        [
            helper.make_node(op, inputs, [output], **({"axis": 0} if op == "Concat" else {}))
            for op, inputs, output in build(count)
        ],
        path.stem,
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["length"])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, [None])],
        [helper.make_tensor("half", TensorProto.FLOAT, [], [0.5])],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)])
    path.write_bytes(model.SerializeToString())


def load_and_run(path: Path) -> lowbit.InferenceSession:
    session = lowbit.InferenceSession(path, threads=1)
    session.run(None, {"x": np.ones(4, np.float32)})
    return session


def _cost(tiny: Path, path: Path) -> tuple[float, int]:
    load_and_run(tiny)  # Or paging in the code would flatter the growth.
    resident, start = status_bytes("VmRSS"), time.perf_counter()
    _session = load_and_run(path)
    return time.perf_counter() - start, status_bytes("VmHWM") - resident


def cost(build: Callable[[int], Nodes], count: int, repeats: int) -> tuple[float, int]:
    """Seconds and bytes."""
    with tempfile.TemporaryDirectory() as folder:
        tiny, path = Path(folder, "tiny.onnx"), Path(folder, "large.onnx")
        isolated(partial(write_model, build, 8, tiny))
        isolated(partial(write_model, build, count, path))
        return min(isolated(partial(_cost, tiny, path)) for _ in range(repeats))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, nargs=2, default=[10_000, 100_000])
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args()

    report.print_setting({})
    report.print_headings(["Graph", "Nodes", "ms", "MB", "Time grows", "Memory grows"])
    growths = []
    for build in (deep_chain, wide_graph):
        costs = []
        for count in args.nodes:
            costs.append(cost(build, count, args.repeats))
            seconds, size = costs[-1]
            growth = [seconds / costs[0][0], size / costs[0][1]]
            figures = f"{seconds * 1e3:.0f}", f"{size / 1e6:.1f}", *(f"{x:.1f}x" for x in growth)
            report.print_row([build.__name__.replace("_", " "), f"{count:,}", *figures])
            growths += growth
    if max(growths) > MOST_EXCESS * args.nodes[1] / args.nodes[0]:
        sys.exit("Loading grows faster than the graph")


if __name__ == "__main__":
    main()
