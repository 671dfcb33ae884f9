"""Checks and times the models of prepare_models.py on real inputs, beside the peers, at batch 1.

Without TEXT it takes the files that have a target; "onnx" takes all. A time is for one 224x224
photograph, 128 tokens, one spoken sentence, or one more token of a decoder. A ratio is the median
over the rounds of the peer's time divided by lowbit's: above 1, lowbit is the faster. Every runtime
gets --rounds; lowbit and the peers that are near the fastest then get more, for up to --seconds.

Accuracy is the ratio of signal to noise in decibels, against the float model's output. "Exact" is
its range over five runs of the file in ONNX Runtime, set up so that no integer sum saturates, with
the last bits of the file's floats changed between them.

The exit status is 1 if lowbit cannot run a model, or is wrong or too slow. It is wrong if its
relative error exceeds 0.0001, plus 1.1 times the largest of the exact runs', plus twice their
range. It is too slow below its target or behind any peer, or for a file with no target, below 0.9x.

On x86, ONNX Runtime runs part of a "qdq" model (s8 activations) in float. It gets the faster value
of session.qdqisint8allowed there, but its best kernels are what "qdq-u8" and "qoperator" measure.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from lowbit._timing import race
from model_suite import files, limits, model_table, targets
from model_suite.agreement import Reference
from model_suite.model_table import OWN_FLOAT
from model_suite.runtimes import PEERS, UnavailableError, with_lowbit
from model_suite.workloads import Workload, workload
from parts import Arguments, Measurement, Part

MOST_ROUNDS = 16
# A peer that takes this many times as long as the fastest cannot decide the result.
OUT_OF_REACH = 1.25


def add_options(parser: argparse.ArgumentParser) -> None:
    targets.add_options(parser)
    add = parser.add_argument
    add("--peers", nargs="*", choices=PEERS, default=["onnxruntime"])
    add("--threads", nargs="+", type=int, default=[1, 2])
    add("--seconds", type=float, default=0, help="for each model and thread count")
    add("--check", action="store_true", help="only check the outputs, and time nothing")


def load(path: Path, threads: int, args: Arguments) -> tuple[dict[str, Workload], dict[str, str]]:
    """The work of each runtime, and why the other peers have none."""
    work, absent = {"lowbit": workload(path, with_lowbit(path, threads))}, {}
    if not files.is_float(path) and targets.target_of(path.stem) and not args.check:
        work[OWN_FLOAT] = workload(path, with_lowbit(files.in_form(path, "f32"), threads))
    for peer in args.peers:
        try:
            work[peer] = workload(path, PEERS[peer].load(path, threads))
        except UnavailableError as error:
            absent[peer] = str(error)
    return work, absent


def round_times(
    calls: dict[str, Callable[[], object]], threads: int, args: Arguments
) -> dict[str, list[float]]:
    deadline = time.perf_counter() + args.seconds
    rounds = partial(race, turn_seconds=0.03, threaded=threads > 1, warmed=True)
    times = {key: list(timing.rounds) for key, timing in rounds(calls, rounds=args.rounds).items()}
    peers = {key: statistics.median(times[key]) for key in times if key in PEERS}
    behind = [key for key in peers if peers[key] > OUT_OF_REACH * min(peers.values())]
    finalists = {key: call for key, call in calls.items() if key not in (*behind, OWN_FLOAT)}
    while args.seconds and len(times["lowbit"]) < MOST_ROUNDS:
        for key, timing in rounds(finalists, rounds=2).items():  # One in each order.
            times[key] += timing.rounds
        if time.perf_counter() > deadline:
            break
    return times


def measure(stem: str, args: Arguments) -> Measurement:
    path = args.folder / f"{stem}.onnx"
    reference = Reference(path)
    model = {"exact_errors": reference.exact_errors, "runs": {}, "absent": {}, "limits": {}}
    for threads in args.threads:
        work, model["absent"] = load(path, threads, args)
        runs = {name: {"error": reference.error(each.result())} for name, each in work.items()}
        for name, run in runs.items():
            model["runs"].setdefault(name, {})[str(threads)] = run
        if args.check:
            continue
        demands = limits.demands(path) if threads == 1 else {}
        calls = {resource: demand.loop.run for resource, demand in demands.items()}
        times = round_times(calls | {name: each.step for name, each in work.items()}, threads, args)
        for name, run in runs.items():
            run["rounds"] = times[name]
        for resource, each in demands.items():
            rates = [each.loop.amount / seconds for seconds in times[resource]]
            model["limits"][resource] = {"amount": each.amount, "rates": rates}
    return model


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
