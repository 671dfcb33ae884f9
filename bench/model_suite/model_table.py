"""The tables of bench/models.py, and its verdicts, from the raw measurements."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator

import report
from parts import Measurement, Measurements, speedup

from .agreement import most_error
from .runtimes import PEERS
from .targets import precision_of, target_of

OWN_FLOAT = "lowbit f32"
"""The float model, which takes turns with a quantized one."""
LEAST_WITHOUT_TARGET = 0.9
UNITS = {"int8": "GOP/s in int8", "f32": "GOP/s in f32", "memory": "GB/s of reads"}


def ratios(model: Measurement, rival: str) -> dict[str, float]:
    """lowbit's speed over the rival's in the rounds that both had, by thread count."""
    ours = model["runs"]["lowbit"]
    return {
        threads: speedup(ours[threads]["rounds"][: len(run["rounds"])], run["rounds"])
        for threads, run in model["runs"].get(rival, {}).items()
        if "rounds" in run and not math.isnan(run["error"])  # A run without a result is no rival.
    }


def timed_peers(model: Measurement) -> list[str]:
    return [peer for peer in PEERS if ratios(model, peer)]


def over_fastest(model: Measurement, threads: str) -> tuple[float, str]:
    """lowbit's speed over the fastest peer, and that peer's title."""
    return min((ratios(model, peer)[threads], PEERS[peer].title) for peer in timed_peers(model))


def _least(stem: str, peer: str) -> float:
    if (target := target_of(stem)) is None:
        return LEAST_WITHOUT_TARGET
    return target if peer == "onnxruntime" else 1


def misses(stem: str, model: Measurement) -> Iterator[str]:
    for threads, run in model["runs"]["lowbit"].items():
        if not run["error"] <= (most := most_error(model["exact_errors"])):
            yield (
                f"at threads={threads} the output is wrong: its error is {run['error']:.2g}, "
                f"and exact runs allow {most:.2g}"
            )
    for peer in timed_peers(model):
        for threads, ratio in ratios(model, peer).items():
            if ratio < (least := _least(stem, peer)):
                yield f"{ratio:.3f}x {PEERS[peer].title} at threads={threads}, below {least}x"


def _share(model: Measurement) -> str:
    if not model["limits"]:
        return ""
    needs = ([each["amount"] / rate for rate in each["rates"]] for each in model["limits"].values())
    least_times = [sum(parts) for parts in zip(*needs, strict=True)]
    return f"{speedup(model['runs']['lowbit']['1']['rounds'], least_times):.0%}"


def _decibels(error: float) -> str:
    if math.isnan(error):
        return "wrong"
    return f"{-20 * math.log10(error):.{0 if error < 1e-3 else 1}f} dB" if error else "equal"


def _accuracy(model: Measurement, runtime: str) -> str:
    """The worst over the thread counts."""
    errors = [run["error"] for run in model["runs"].get(runtime, {}).values()]
    return _decibels(max(errors, key=lambda x: (math.isnan(x), x))) if errors else ""


def _range(errors: list[float]) -> str:
    return f"{_decibels(max(errors)).removesuffix(' dB')} to {_decibels(min(errors))}"


def _pair(values: Iterable[float]) -> str:
    return " / ".join(map(report.ratio, values))


def _row(stem: str, model: Measurement, peers: list[str]) -> dict[str, str]:
    ours = model["runs"]["lowbit"]
    rounds = [run["rounds"] for run in ours.values() if "rounds" in run]
    row = {
        f"Threads: {' / '.join(ours)}": f"`{stem}`",
        "ms": " / ".join(f"{statistics.median(times) * 1e3:.2f}" for times in rounds),
        "Share": _share(model),
        "Accuracy": _accuracy(model, "lowbit"),
        "Exact": "" if precision_of(stem) == "f32" else _range(model["exact_errors"]),
        "Over our f32": _pair(ratios(model, OWN_FLOAT).values()),
    }
    for peer in peers:
        parts = _pair(ratios(model, peer).values()), _accuracy(model, peer)
        row[PEERS[peer].title] = ", ".join(filter(None, parts))
    return row


def _table(models: Measurements) -> str:
    """Without the columns that would be empty."""
    rows = [_row(stem, model, list(PEERS)) for stem, model in models.items()]
    headings = [heading for heading in rows[0] if any(row[heading] for row in rows)]
    return report.table(headings, ([row[heading] for heading in headings] for row in rows))


def _summary(models: Measurements) -> str:
    """Of the models that have a target."""
    found: dict[str, dict[str, dict[str, float]]] = defaultdict(lambda: defaultdict(dict))
    for stem, model in models.items():
        if (precision := precision_of(stem)) == "int4" or not target_of(stem):
            continue
        for threads in model["runs"]["lowbit"] if timed_peers(model) else ():
            ratio, _ = over_fastest(model, threads)
            found[f"{precision} over the fastest peer"][threads][stem] = ratio
        for threads, ratio in ratios(model, OWN_FLOAT).items():
            found["int8 over our f32"][threads][stem] = ratio

    def row(title: str, threads: str, values: dict[str, float]) -> list[str]:
        mean, worst = statistics.geometric_mean(values.values()), min(values, key=values.get)
        figures = report.ratio(mean), report.ratio(values[worst])
        return [title, threads, str(len(values)), *figures, f"`{worst}`"]

    rows = [row(title, *each) for title in found for each in found[title].items()]
    headings = ["lowbit's speed", "Threads", "Models", "Geometric mean", "Worst", "On"]
    return report.table(headings, rows) if rows else ""


def _limits(models: Measurements) -> str:
    rates = defaultdict(list)
    for model in models.values():
        for resource, limit in model["limits"].items():
            rates[resource] += limit["rates"]
    found = [f"{statistics.median(rates[r]) / 1e9:.1f} {UNITS[r]}" for r in UNITS if r in rates]
    return f"One core's limits in this run: {', '.join(found)}." if found else ""


def _absences(models: Measurements) -> list[str]:
    absences = defaultdict(list)
    for stem, model in models.items():
        for peer, reason in model["absent"].items():
            if reason:
                absences[PEERS[peer].title, reason].append(f"`{stem}`")
    return [
        f"{title} does not run {', '.join(stems)}: {reason}."
        for (title, reason), stems in absences.items()
    ]


def render(models: Measurements) -> str:
    floats = {stem: model for stem, model in models.items() if precision_of(stem) == "f32"}
    quantized = {stem: model for stem, model in models.items() if stem not in floats}
    tables = (_table(group) for group in (quantized, floats) if group)
    notes = _limits(models), report.bullets(_absences(models))
    return report.paragraphs(_summary(models), *tables, *notes)
