"""Times single operators on one thread beside FBGEMM, oneDNN, PyTorch, ONNX Runtime and XNNPACK.

Every library is called from Python, at a cost that differs between them and can exceed a small
operator's own. So each call is also timed on a tiny input, in the same round, and that time is
subtracted. "Ratio" is the median over the rounds of the fastest peer's time divided by lowbit's:
above 1, lowbit is the faster. "With overhead" is the same with nothing subtracted. Where a library
has several ways to run a case, its fastest counts. Outputs are checked against float64 arithmetic.
"""

import argparse
import ctypes
import statistics
import sys
from dataclasses import dataclass
from importlib import import_module
from importlib.metadata import version
from types import ModuleType

import numpy as np

import environment
import report
from lowbit._timing import Timing, race
from operator_race.cases import Call, Case, Sum, all_cases

# Each peer's package, and the columns that it fills.
PEERS = {
    "pytorch": ("torch", ["FBGEMM", "oneDNN", "PyTorch"]),
    "onnxruntime": ("onnxruntime", ["ONNX Runtime"]),
    "xnnpack": ("ai-edge-litert", ["XNNPACK"]),
}
TURN_SECONDS = 0.002


@dataclass(frozen=True)
class Result:
    net: Timing
    whole: Timing
    right: bool


Row = dict[str, Result]


def is_right(actual: np.ndarray, expected: np.ndarray) -> bool:
    """Integers may be one step off, since the libraries round their multipliers differently."""
    tolerance = 1 if expected.dtype == np.uint8 else 1e-4 * max(1, np.abs(expected).max())
    difference = np.abs(actual.astype(np.float64) - expected)
    return actual.shape == expected.shape and bool(np.all(difference <= tolerance))


def measure(case: Case, libraries: list[ModuleType], rounds: int) -> Row:
    def calls_for(case: Case) -> list[Call]:
        return [call for library in libraries for call in getattr(library, case.kind)(case)]

    pairs = list(zip(calls_for(case), calls_for(case.tiny()), strict=True))
    runs = {call: call.run for pair in pairs for call in pair}
    timings = race(runs, rounds=rounds, turn_seconds=TURN_SECONDS, threaded=False)
    expected = case.expected()
    row: Row = {}
    for call, tiny in pairs:
        # A round in which the tiny call was disturbed must not give a time of zero or less.
        net = np.maximum(np.subtract(timings[call].rounds, timings[tiny].rounds), 1e-8)
        result = Result(Timing(net.tolist()), timings[call], is_right(call.result(), expected))
        if call.library not in row or result.net.seconds < row[call.library].net.seconds:
            row[call.library] = result
    return row


def geometric_mean(rows: list[Row]) -> Row:
    def mean(timings: list[Timing]) -> Timing:
        by_round = zip(*(timing.rounds for timing in timings), strict=True)
        return Timing([statistics.geometric_mean(times) for times in by_round])

    columns = {library: [row[library] for row in rows] for library in rows[0]}
    return {
        library: Result(
            mean([result.net for result in results]),
            mean([result.whole for result in results]),
            all(result.right for result in results),
        )
        for library, results in columns.items()
    }


def print_result(name: str, row: Row, columns: list[str]) -> None:
    def cell(result: Result) -> str:
        microseconds = result.net.seconds * 1e6
        return (
            f"{microseconds:.{1 if microseconds < 100 else 0}f}{'' if result.right else ' (wrong)'}"
        )

    ours, peers = row["lowbit"], [result for library, result in row.items() if library != "lowbit"]
    ratios = ["", ""]
    if peers:
        ratios[0] = f"**{min(ours.net.speedup_over(peer.net) for peer in peers):.2f}x**"
        ratios[1] = f"{min(ours.whole.speedup_over(peer.whole) for peer in peers):.2f}x"
    report.print_row([name, *(cell(row[c]) if c in row else "" for c in columns), *ratios])


def print_sums(sums: dict[str, Row], columns: list[str]) -> None:
    mean = geometric_mean(list(sums.values()))
    print_result(f"sum f32, geometric mean of {len(sums)} axis sets", mean, columns)
    print()
    for peer in [library for library in mean if library != "lowbit"]:
        ratios = {name: row["lowbit"].net.speedup_over(row[peer].net) for name, row in sums.items()}
        worst = min(ratios, key=ratios.get)
        print(
            f"- Sums against {peer}: {statistics.geometric_mean(ratios.values()):.2f}x in the "
            f"mean; slower on {sum(ratio < 1 for ratio in ratios.values())} sets; at worst "
            f"{ratios[worst]:.2f}x ({worst})."
        )


def keep_freed_memory() -> None:
    """Spares the calls that allocate their output the page faults of fresh memory."""
    trim_threshold, mmap_threshold = -1, -3
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(trim_threshold, 1 << 30)
        mallopt(mmap_threshold, 1 << 25)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("patterns", nargs="*", metavar="TEXT", help="only cases with one of these in their name")
    add("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    add("--rounds", type=int, default=9)
    add("--each-sum", action="store_true", help="a row for each axis set, beside their mean")
    environment.add_avx2_option(parser)
    args = parser.parse_args()
    patterns = args.patterns or [""]
    args.cases = {name: case for name, case in all_cases() if any(p in name for p in patterns)}
    if not args.cases:
        parser.error("no case has such a name; try grouped, depthwise, affine, quantize or sum")
    return args


def main() -> None:
    args = parse_arguments()
    environment.prepare(avx2=args.avx2)
    keep_freed_memory()
    libraries = [import_module(f"operator_race.with_{name}") for name in ["lowbit", *args.peers]]
    columns = ["lowbit", *(column for peer in args.peers for column in PEERS[peer][1])]
    report.print_setting({PEERS[peer][0]: version(PEERS[peer][0]) for peer in args.peers})
    report.print_headings(["One thread, random data, us", *columns, "Ratio", "With overhead"])

    rows = {}
    for name, case in args.cases.items():
        rows[name] = measure(case, libraries, args.rounds)
        if args.each_sum or not isinstance(case, Sum):
            print_result(name, rows[name], columns)
    if sums := {name: row for name, row in rows.items() if isinstance(args.cases[name], Sum)}:
        print_sums(sums, columns)
    if wrong := [name for name, row in rows.items() if not row["lowbit"].right]:
        sys.exit(f"lowbit's output is wrong for: {'; '.join(wrong)}")


if __name__ == "__main__":
    main()
