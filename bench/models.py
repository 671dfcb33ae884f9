"""Checks and times the models of prepare_models.py on real inputs, beside the peers, at batch 1.

A time is for one 224x224 photograph, for 128 tokens, or for one more token of a decoder whose cache
holds 32 to 63. A model with "random" in its name has seeded random weights. A ratio is the median
over the rounds of the peer's time divided by lowbit's: above 1, lowbit is the faster. A cosine and
an error (the relative Euclidean distance) compare an output with ONNX Runtime's when its
optimisations are off.

The exit status is 1 if lowbit cannot run a model, if its error exceeds 0.0001 for a float model or
0.1 for a quantized one, or if its ratio to ONNX Runtime is below 0.9. In a "dynamic" model one
rounding that falls the other way changes every later scale, so even ONNX Runtime's own
optimisations move its output by up to 0.09. Such a model may exceed 0.1 if its error is less than
what quantizing costs, and lowbit's output is as near the float model's as ONNX Runtime's is, within
2%.

On x86, ONNX Runtime runs part of a "qdq" model (s8 activations) in float. It gets the faster value
of session.qdqisint8allowed there, but its best kernels are what "qdq-u8" and "qoperator" measure.
"""

import argparse
import sys
import time
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np

import environment
import lowbit
import report
from lowbit._timing import Timing, cosine, race
from model_suite import runtimes
from model_suite.workloads import Workload, workload

FLOAT_ERROR, QUANTIZED_ERROR = 1e-4, 0.1
LEAST_RATIO = 0.9


@dataclass(frozen=True)
class Contestant:
    work: Workload
    load_seconds: float
    cosine: float
    error: float
    is_right: bool


Key = tuple[str, int]  # A runtime, and its threads.


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("patterns", nargs="*", metavar="TEXT", help="only models with one of these in their name")
    add("--folder", type=Path, default=Path(__file__).parent / "models")
    add("--peers", nargs="*", choices=runtimes.PEERS, default=["onnxruntime"])
    add("--threads", nargs="+", type=int, default=[1, 2])
    add("--rounds", type=int, default=5)
    add("--check", action="store_true", help="only check lowbit's outputs, and time nothing")
    environment.add_avx2_option(parser)
    args = parser.parse_args()
    args.paths = [
        path
        for path in sorted(args.folder.glob("*.onnx"))
        if any(pattern in path.name for pattern in args.patterns or [""])
    ]
    if not args.paths:
        parser.error(f"no such model is in {args.folder}; bench/prepare_models.py writes them")
    if args.check:
        args.peers = []
    return args


def relative_error(actual: np.ndarray, expected: np.ndarray) -> float:
    if actual.shape != expected.shape:
        return float("nan")
    return float(np.sqrt(np.square(actual - expected).sum() / np.square(expected).sum()))


def is_right(path: Path, result: np.ndarray, expected: np.ndarray) -> bool:
    error = relative_error(result, expected)
    if error <= (FLOAT_ERROR if ".f32" in path.name else QUANTIZED_ERROR):
        return True
    if ".dynamic" not in path.suffixes:
        return False
    source = path.with_name(path.name.replace(".dynamic", ".f32"))
    unquantized = workload(source, runtimes.oracle(source)).result()
    cost = relative_error(expected, unquantized)
    return error < cost and relative_error(result, unquantized) <= 1.02 * cost


def load_contestants(path: Path, args: argparse.Namespace) -> dict[Key, Contestant]:
    expected = workload(path, runtimes.oracle(path)).result()
    contestants = {}
    for threads in args.threads:
        for name in ("lowbit", *args.peers):
            load = runtimes.RUNTIMES[name](path, threads)
            start = time.perf_counter()
            if run := load():
                seconds = time.perf_counter() - start
                work = workload(path, run)
                result = work.result()
                agreement = cosine(result, expected), relative_error(result, expected)
                passes = name != "lowbit" or is_right(path, result, expected)
                contestants[name, threads] = Contestant(work, seconds, *agreement, passes)
    return contestants


def headings(args: argparse.Namespace) -> list[str]:
    if args.check:
        return ["Model", "Threads", "Cosine", "Error"]
    cells = ["Model", "Threads", "Cosine", "Error", "lowbit, ms", "Thread gain", "Load, ms"]
    for peer in args.peers:
        cells += [f"{peer}, ms", "Thread gain", "Load, ms", "Error", "Ratio"]
    return cells


def speed_cells(
    contestants: dict[Key, Contestant],
    timings: dict[Key, Timing],
    threads: int,
    args: argparse.Namespace,
) -> list[str]:
    cells = []
    for name in ("lowbit", *args.peers):
        if (name, threads) not in timings:
            cells += ["cannot load", "", "", "", ""]
            continue
        timing, contestant = timings[name, threads], contestants[name, threads]
        gain = timing.speedup_over(timings[name, args.threads[0]])
        cells += [f"{timing.seconds * 1e3:.2f}", f"{gain:.2f}x"]
        cells.append(f"{contestant.load_seconds * 1e3:.0f}")
        if name != "lowbit":
            ratio = timings["lowbit", threads].speedup_over(timing)
            cells += [f"{contestant.error:.1e}", f"**{ratio:.2f}x**"]
    return cells


def compare(path: Path, args: argparse.Namespace) -> list[str]:
    """Prints a model's rows, and returns its failures."""
    try:
        contestants = load_contestants(path, args)
    except lowbit.Error as error:
        report.print_row([path.stem, "cannot run", *[""] * (len(headings(args)) - 2)])
        return [f"{path.stem}: {error}"]
    steps = {} if args.check else {key: each.work.step for key, each in contestants.items()}
    timings = race(steps, rounds=args.rounds, threaded=max(args.threads) > 1)
    failures = []
    for threads in args.threads:
        ours, case = contestants["lowbit", threads], f"{path.stem}, threads={threads}"
        speeds = speed_cells(contestants, timings, threads, args) if timings else []
        agreement = f"{ours.cosine:.6f}", f"{ours.error:.1e}"
        report.print_row([path.stem, str(threads), *agreement, *speeds])
        if not ours.is_right:
            failures.append(f"{case}: the output is wrong, with an error of {ours.error:.1e}")
        theirs = timings.get(("onnxruntime", threads))
        if theirs and (ratio := timings["lowbit", threads].speedup_over(theirs)) < LEAST_RATIO:
            failures.append(f"{case}: {ratio:.2f}x ONNX Runtime's speed, below {LEAST_RATIO}x")
    return failures


def main() -> None:
    args = parse_arguments()
    environment.prepare(avx2=args.avx2)
    report.print_setting({peer: version(peer) for peer in ("onnxruntime", *args.peers)})
    report.print_headings(headings(args))
    if failures := [failure for path in args.paths for failure in compare(path, args)]:
        sys.exit("\n".join(["", *failures]))


if __name__ == "__main__":
    main()
