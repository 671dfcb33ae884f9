"""Times embedding bags beside FBGEMM, and float by 4-bit products beside XNNPACK and PyTorch.

A call sums 1,024 bags from a table of a million rows, or multiplies by weights that it keeps.
Where a library has several ways to run a case, the one with the quickest trial call counts.
"Ratio" is the median over the rounds of the fastest peer's time divided by lowbit's. Outputs are
checked against float64 arithmetic. The exit status is 1 if one of lowbit's is wrong, or a ratio is
below its target: 1.1 for bags, and 1.3 for products.
"""

import statistics
import timeit
from collections.abc import Iterator
from importlib import import_module

import numpy as np

import report
from lowbit._timing import race
from operator_race.cases import Call
from operator_race.low_bit_cases import all_cases
from operator_race.timing import keep_freed_memory
from parts import Arguments, Measurement, Measurements, Part, matching, speedup

THREADS = (1, 2)
LIBRARIES = ("lowbit", "FBGEMM", "XNNPACK", "PyTorch")
# Threads that have just woken may share a core for some milliseconds.
TURN_SECONDS = {1: 0.01, 2: 0.08}


def measure(name: str, args: Arguments) -> Measurement:
    """By thread count and library: its times, and whether it is right."""
    keep_freed_memory()
    case = all_cases()[name]
    expected = case.expected()

    def is_right(call: Call) -> bool:
        error = call.result()[: len(expected)] - expected
        return bool(np.sqrt((error**2).sum() / (expected**2).sum()) < case.tolerance)

    row: Measurement = {"target": case.target}
    for threads in THREADS:
        import_module("torch").set_num_threads(threads)
        ways: dict[str, list[Call]] = {}
        for call in case.calls(threads):
            ways.setdefault(call.library, []).append(call)
        calls = {library: quickest(each) for library, each in ways.items()}
        right = {library: is_right(call) for library, call in calls.items()}
        runs = {library: call.run for library, call in calls.items()}
        timings = race(
            runs,
            rounds=args.rounds,
            turn_seconds=TURN_SECONDS[threads],
            threaded=threads > 1,
            warmed=True,
        )
        row[str(threads)] = {x: {"times": timings[x].rounds, "right": right[x]} for x in calls}
    return row


def quickest(calls: list[Call]) -> Call:
    if len(calls) == 1:
        return calls[0]
    return min(calls, key=lambda call: timeit.timeit(call.run, number=1))


def ratio(results: Measurement) -> float:
    ours = results["lowbit"]["times"]
    return min(speedup(ours, x["times"]) for library, x in results.items() if library != "lowbit")


def render(rows: Measurements) -> str:
    def time(result: Measurement | None) -> str:
        if result is None:
            return ""
        remark = "" if result["right"] else " (wrong)"
        return report.microseconds(statistics.median(result["times"])) + remark

    return report.table(
        ["Microseconds on one thread", *LIBRARIES, "Ratio", "On two threads"],
        (
            [
                name,
                *(time(row["1"].get(library)) for library in LIBRARIES),
                *(report.ratio(ratio(row[str(threads)]), row["target"]) for threads in THREADS),
            ]
            for name, row in rows.items()
        ),
    )


def misses(_: str, row: Measurement) -> Iterator[str]:
    for threads in map(str, THREADS):
        if not row[threads]["lowbit"]["right"]:
            yield f"lowbit's output is wrong on {threads} thread(s)"
        if (reached := ratio(row[threads])) < row["target"]:
            yield f"{reached:.2f}x on {threads} thread(s) is below {row['target']}x"


PART = Part(
    __doc__,
    lambda args: matching(all_cases(), args),
    measure,
    render,
    misses,
    rounds=5,
    packages=lambda _: ["torch", "ai-edge-litert"],
)

if __name__ == "__main__":
    PART.main()
