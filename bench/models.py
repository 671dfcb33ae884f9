"""Checks and times the models of prepare_models.py on real inputs, beside the peers, at batch 1.

Without TEXT it takes the files that have a target; "onnx" takes all. A time is for one 224x224
photograph, for 128 tokens, or for one more token of a decoder whose cache holds 32 to 63. A ratio
is the median over the rounds of the peer's time divided by lowbit's: above 1, lowbit is the faster.
A cosine and an error (the relative Euclidean distance) compare lowbit's output with ONNX Runtime's
when its optimisations are off. A peer's output must be near that, or near the float model's.

The exit status is 1 if lowbit cannot run a model, if its error exceeds 0.0001 for a float model or
0.1 for a quantized one, or if it is too slow: below its target or behind any peer, or for a file
with no target, below 0.9x. In a "dynamic" model one rounding that falls the other way changes every
later scale, so even ONNX Runtime's own optimisations move its output by up to 0.09. Such a model
may exceed 0.1 if its error is less than what quantizing costs, and lowbit's output is as near the
float model's as ONNX Runtime's is, within 2%.

On x86, ONNX Runtime runs part of a "qdq" model (s8 activations) in float. It gets the faster value
of session.qdqisint8allowed there, but its best kernels are what "qdq-u8" and "qoperator" measure.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from lowbit._timing import Key, race
from model_suite import limits, model_table, targets
from model_suite.agreement import Reference
from model_suite.runtimes import PEERS, UnavailableError, with_lowbit
from model_suite.workloads import Workload, workload
from parts import Arguments, Measurement, Part


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--peers", nargs="*", choices=PEERS, default=["onnxruntime"])
    add("--threads", nargs="+", type=int, default=[1, 2])
    add("--seconds", type=float, default=0, help="add rounds until a model has had this long")
    add("--check", action="store_true", help="only check lowbit's outputs, and time nothing")


def load(path: Path, args: Arguments) -> tuple[dict[tuple[str, int], Workload], dict[str, str]]:
    """The work of each runtime and thread count, and why the other peers have none."""
    work = {("lowbit", n): workload(path, with_lowbit(path, n)) for n in args.threads}
    absent = {}
    for peer in [] if args.check else args.peers:
        try:
            work |= {(peer, n): workload(path, PEERS[peer].load(path, n)) for n in args.threads}
        except UnavailableError as error:
            absent[peer] = str(error)
    return work, absent


def round_times(calls: dict[Key, Callable[[], object]], args: Arguments) -> dict[Key, list[float]]:
    deadline = time.perf_counter() + args.seconds
    rounds = partial(race, calls, turn_seconds=0.03, threaded=max(args.threads) > 1)
    times = {key: list(timing.rounds) for key, timing in rounds(rounds=args.rounds).items()}
    while time.perf_counter() < deadline:
        for key, timing in rounds(rounds=2).items():  # One in each order.
            times[key] += timing.rounds
    return times


def measure(stem: str, args: Arguments) -> Measurement:
    path = args.folder / f"{stem}.onnx"
    reference, (work, absent) = Reference(path), load(path, args)
    runs: dict[str, dict[str, Measurement]] = {name: {} for name, _ in work}
    for (name, threads), each in work.items():
        check = reference.check_lowbit if name == "lowbit" else reference.check_peer
        runs[name][str(threads)] = check(each.result())
    if args.check:
        return {"runs": runs, "absent": absent, "limits": {}}

    demands = limits.demands(path) if 1 in args.threads else {}
    calls = {resource: demand.loop.run for resource, demand in demands.items()}
    # By thread count, so that the times of a ratio are close together.
    calls |= {key: work[key].step for key in sorted(work, key=lambda key: key[1])}
    times = round_times(calls, args)
    for name, threads in work:
        runs[name][str(threads)]["rounds"] = times[name, threads]
    rates = {
        resource: {"amount": each.amount, "rates": [each.loop.amount / t for t in times[resource]]}
        for resource, each in demands.items()
    }
    return {"runs": runs, "absent": absent, "limits": rates}


def packages(args: Arguments) -> list[str]:
    return list(dict.fromkeys(["onnxruntime", *(PEERS[peer].package for peer in args.peers)]))


PART = Part(
    __doc__,
    targets.choose,
    measure,
    model_table.render,
    model_table.misses,
    rounds=5,
    packages=packages,
    add_options=add_options,
)

if __name__ == "__main__":
    PART.main()
