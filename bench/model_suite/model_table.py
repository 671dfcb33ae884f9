"""The table of bench/models.py, and its verdicts, from the raw measurements."""

import statistics
from collections import defaultdict
from collections.abc import Iterator

import report
from parts import Measurement, Measurements, speedup

from .runtimes import PEERS
from .targets import target_of

LEAST_WITHOUT_TARGET = 0.9
UNITS = {"int8": "GOP/s in int8", "f32": "GOP/s in f32", "memory": "GB/s of reads"}


def ratios(model: Measurement, peer: str) -> dict[str, float]:
    """lowbit's speed over the peer's, by thread count."""
    ours = model["runs"]["lowbit"]
    return {
        threads: speedup(ours[threads]["rounds"], run["rounds"])
        for threads, run in model["runs"].get(peer, {}).items()
    }


def timed_peers(model: Measurement) -> list[str]:
    return [peer for peer in PEERS if peer in model["runs"]]


def _least(stem: str, peer: str) -> float:
    if (target := target_of(stem)) is None:
        return LEAST_WITHOUT_TARGET
    return target if peer == "onnxruntime" else 1


def misses(stem: str, model: Measurement) -> Iterator[str]:
    for threads, run in model["runs"]["lowbit"].items():
        if not run["right"]:
            yield f"at threads={threads} the output is wrong, with an error of {run['error']:.1e}"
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


def _row(stem: str, model: Measurement, peers: list[str]) -> list[str]:
    ours = list(model["runs"]["lowbit"].values())
    times = " / ".join(f"{statistics.median(run['rounds']) * 1e3:.2f}" for run in ours)
    cells = [" / ".join(map(report.ratio, ratios(model, peer).values())) for peer in peers]
    cosine = min(run["cosine"] for run in ours)
    return [f"`{stem}`", times, _share(model), *cells, f"{cosine:.6f}"]


def _limits(models: Measurements) -> str:
    rates = defaultdict(list)
    for model in models.values():
        for resource, limit in model["limits"].items():
            rates[resource] += limit["rates"]
    found = [f"{statistics.median(rates[r]) / 1e9:.1f} {UNITS[r]}" for r in UNITS if r in rates]
    return f"One core's limits in this run: {', '.join(found)}." if found else ""


def _notes(models: Measurements) -> list[str]:
    absences, inaccurate = defaultdict(list), []
    for stem, model in models.items():
        for peer, reason in model["absent"].items():
            if reason:
                absences[PEERS[peer].title, reason].append(f"`{stem}`")
        for peer in timed_peers(model):
            inaccurate += [
                f"{PEERS[peer].title} is inaccurate on `{stem}`, with a cosine of "
                f"{run['cosine']:.3f}. Its time still counts."
                for run in model["runs"][peer].values()
                if not run["right"]
            ][:1]
    return inaccurate + [
        f"{title} does not run {', '.join(stems)}: {reason}."
        for (title, reason), stems in absences.items()
    ]


def _agreement(models: Measurements) -> str:
    rows = (
        [stem, threads, f"{run['cosine']:.6f}", f"{run['error']:.1e}"]
        for stem, model in models.items()
        for threads, run in model["runs"]["lowbit"].items()
    )
    return report.table(["Model", "Threads", "Cosine", "Error"], rows)


def render(models: Measurements) -> str:
    ours = [model["runs"]["lowbit"] for model in models.values()]
    if any("rounds" not in run for runs in ours for run in runs.values()):
        return _agreement(models)
    peers = [peer for peer in PEERS if any(peer in model["runs"] for model in models.values())]
    titles = [PEERS[peer].title for peer in peers]
    headings = [f"Threads: {' / '.join(ours[0])}", "ms", "Share", *titles, "Cosine"]
    table = report.table(headings, (_row(stem, model, peers) for stem, model in models.items()))
    return report.paragraphs(table, _limits(models), report.bullets(_notes(models)))
