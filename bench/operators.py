"""Times single operators on one thread beside FBGEMM, oneDNN, PyTorch, ONNX Runtime and XNNPACK.

Every library is called from Python, at a cost that differs between them and can exceed a small
operator's own. So each call is also timed on a tiny input, in the same round, and that time is
subtracted. "Ratio" is the median over the rounds of the fastest peer's time divided by lowbit's:
above 1, lowbit is the faster. "With overhead" is the same with nothing subtracted. Where a library
has several ways to run a case, its fastest counts. Outputs are checked against float64 arithmetic,
and the exit status is 1 if one of lowbit's is wrong.

Sums share a row for their geometric mean, unless there are fewer than ten.
"""

import argparse
import statistics
from collections.abc import Iterator
from importlib import import_module

import numpy as np

import report
from operator_race.cases import Call, Case, Sum, all_cases
from operator_race.timing import round_times
from parts import Arguments, Measurement, Measurements, Part, matching, speedup

PACKAGES = {"pytorch": "torch", "onnxruntime": "onnxruntime", "xnnpack": "ai-edge-litert"}
LIBRARIES = ["lowbit", "FBGEMM", "oneDNN", "PyTorch", "ONNX Runtime", "XNNPACK"]
MANY_SUMS = 10


def measure(name: str, args: Arguments) -> Measurement:
    """By library: its times with and without the overhead, and whether it is right."""
    modules = [import_module(f"operator_race.with_{each}") for each in ["lowbit", *args.peers]]

    def calls_for(case: Case) -> list[Call]:
        return [call for module in modules for call in getattr(module, case.kind)(case)]

    case = dict(all_cases())[name]
    pairs = list(zip(calls_for(case), calls_for(case.tiny()), strict=True))
    times = round_times((call for pair in pairs for call in pair), args.rounds)
    row: Measurement = {}
    for call, tiny in pairs:
        # A round in which the tiny call was disturbed must not give a time of zero or less.
        net = np.maximum(np.subtract(times[call], times[tiny]), 1e-8).tolist()
        if call.library not in row or np.median(net) < np.median(row[call.library]["net"]):
            right = case.is_right(call.result())
            row[call.library] = {"net": net, "whole": times[call], "right": right}
    return row


def geometric_mean(rows: list[Measurement]) -> Measurement:
    def mean(library: str, kind: str) -> list[float]:
        by_round = zip(*(row[library][kind] for row in rows), strict=False)
        return [statistics.geometric_mean(times) for times in by_round]

    return {
        library: {kind: mean(library, kind) for kind in ("net", "whole")}
        | {"right": all(row[library]["right"] for row in rows)}
        for library in rows[0]
    }


def cells(row: Measurement, columns: list[str]) -> list[str]:
    def time(result: Measurement) -> str:
        remark = "" if result["right"] else " (wrong)"
        return report.microseconds(statistics.median(result["net"])) + remark

    peers = [result for library, result in row.items() if library != "lowbit"]
    ratios = [
        report.ratio(min(speedup(row["lowbit"][kind], p[kind]) for p in peers)) if peers else ""
        for kind in ("net", "whole")
    ]
    return [*(time(row[column]) if column in row else "" for column in columns), *ratios]


def describe_sums(sums: Measurements) -> Iterator[str]:
    for peer in [library for library in next(iter(sums.values())) if library != "lowbit"]:
        ratios = {name: speedup(r["lowbit"]["net"], r[peer]["net"]) for name, r in sums.items()}
        worst = min(ratios, key=ratios.get)
        yield (
            f"Sums against {peer}: {statistics.geometric_mean(ratios.values()):.2f}x in the "
            f"mean; slower on {sum(ratio < 1 for ratio in ratios.values())} of the sets; at worst "
            f"{ratios[worst]:.2f}x ({worst})."
        )


def render(rows: Measurements) -> str:
    sums = {name: rows[name] for name, x in all_cases() if isinstance(x, Sum) and name in rows}
    notes = ""
    if len(sums) >= MANY_SUMS:
        rows = {name: row for name, row in rows.items() if name not in sums}
        rows[f"sum f32, geometric mean of {len(sums)} axis sets"] = geometric_mean([*sums.values()])
        notes = report.bullets(describe_sums(sums))
    columns = [library for library in LIBRARIES if any(library in row for row in rows.values())]
    headings = ["One thread, microseconds", *columns, "Ratio", "With overhead"]
    table = report.table(headings, ([name, *cells(row, columns)] for name, row in rows.items()))
    return report.paragraphs(table, notes)


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--peers", nargs="*", choices=PACKAGES, default=list(PACKAGES))


PART = Part(
    __doc__,
    lambda args: matching(dict(all_cases()), args),
    measure,
    render,
    lambda _, row: [] if row["lowbit"]["right"] else ["lowbit's output is wrong"],
    rounds=9,
    packages=lambda args: [PACKAGES[peer] for peer in args.peers],
    add_options=add_options,
)

if __name__ == "__main__":
    PART.main()
