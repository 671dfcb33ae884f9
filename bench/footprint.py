"""Compares the time to load each model, and the peak memory, with ONNX Runtime's. Linux only.

Each figure is the median over fresh processes, which have imported both libraries and loaded no
model. Memory is the most by which the resident size grows, from the load to the end of a first run
on one thread; pages of a mapped file count. The file is in the system's cache.

The exit status is 1 if lowbit takes longer or needs more.
"""

import statistics
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import report
from isolation import isolated, status_bytes
from model_suite import runtimes, targets
from model_suite.workloads import workload
from parts import Arguments, Measurement, Measurements, Part

LOADERS = {"lowbit": runtimes.with_lowbit, "ONNX Runtime": runtimes.with_onnx_runtime}
QUANTITIES = {"load": "Load, ms", "memory": "Peak, MB"}


def load_and_run(path: Path, runtime: str) -> dict[str, float]:
    resident, start = status_bytes("VmRSS"), time.perf_counter()
    run = LOADERS[runtime](path, 1)
    seconds = time.perf_counter() - start
    workload(path, run).step()
    return {"load": seconds * 1e3, "memory": (status_bytes("VmHWM") - resident) / 1e6}


def measure(stem: str, args: Arguments) -> Measurement:
    path = args.folder / f"{stem}.onnx"
    isolated(lambda: len(path.read_bytes()))  # Into the cache, and not into this process's heap.
    trials = {runtime: [] for runtime in LOADERS}
    for _ in range(args.rounds):
        for runtime, results in trials.items():
            results.append(isolated(partial(load_and_run, path, runtime)))
    return trials


def medians(trials: Measurement, quantity: str) -> list[float]:
    return [statistics.median(trial[quantity] for trial in trials[runtime]) for runtime in LOADERS]


def misses(_stem: str, trials: Measurement) -> Iterator[str]:
    for quantity, heading in QUANTITIES.items():
        ours, theirs = medians(trials, quantity)
        if ours > theirs:
            yield f"{heading}: {ours:.1f} against ONNX Runtime's {theirs:.1f}"


def render(models: Measurements) -> str:
    def cell(ours: float, theirs: float) -> str:
        return f"{report.bold_if(ours > theirs, f'{ours:.0f}')} / {theirs:.0f}"

    rows = (
        [f"`{stem}`", *(cell(*medians(trials, quantity)) for quantity in QUANTITIES)]
        for stem, trials in models.items()
    )
    return report.table([" / ".join(LOADERS), *QUANTITIES.values()], rows)


PART = Part(
    __doc__, targets.choose, measure, render, misses, rounds=3, add_options=targets.add_options
)

if __name__ == "__main__":
    PART.main()
