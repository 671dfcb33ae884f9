"""Measures what changing sequence lengths cost MiniLM, in time and in memory, on one thread.

Time: a run whose length differs from the last run's, against the next run at that same length; the
median over --rounds such pairs. Memory: the peak resident size of a process that makes --runs runs
at random lengths, against one that runs only the longest. The peak counts from the end of loading,
and needs Linux. The exit status is 1 if the time grows by 5% or the memory by 10%.
"""

import argparse
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

import lowbit
import report
from isolation import isolated, status_bytes
from model_suite.workloads import feeds_of
from parts import Arguments, Measurement, Measurements, Part, matching

MOST_TIME, MOST_MEMORY = 0.05, 0.10
MODELS = ("minilm.f32", "minilm.dynamic")
TIMED_LENGTHS = (16, 64, 128)


def encoder(path: Path) -> Callable[[int], float]:
    """A function that encodes so many tokens, and returns the seconds that it took."""
    session, text = lowbit.InferenceSession(path, threads=1), feeds_of(path)

    def encode(length: int) -> float:
        feeds = {name: np.resize(values, (1, length)) for name, values in text.items()}
        start = time.perf_counter()
        session.run(None, feeds)
        return time.perf_counter() - start

    return encode


def time_added(encode: Callable[[int], float], length: int, pairs: int) -> float:
    """The fraction that a new length adds to a run of about `length` tokens."""
    times = [(encode(length - pair % 2), encode(length - pair % 2)) for pair in range(pairs)]
    return statistics.median(new / same for new, same in times) - 1


def peak_bytes(path: Path, lengths: Sequence[int]) -> int:
    encode = encoder(path)
    Path("/proc/self/clear_refs").write_text("5")  # Or loading's peak could hide the runs'.
    for length in lengths:
        encode(length)
    return status_bytes("VmHWM")


def measure(stem: str, args: Arguments) -> Measurement:
    path = args.folder / f"{stem}.onnx"
    lengths = np.random.default_rng(0).integers(1, args.longest, args.runs, endpoint=True).tolist()
    alone, mixed = (isolated(partial(peak_bytes, path, each)) for each in ([max(lengths)], lengths))
    encode = encoder(path)
    times = {str(length): time_added(encode, length, args.rounds) for length in TIMED_LENGTHS}
    return {"time": times, "memory": mixed / alone - 1}


def misses(_stem: str, model: Measurement) -> Iterator[str]:
    for length, added in model["time"].items():
        if added >= MOST_TIME:
            yield f"a new length adds {added:.1%} to the time of {length} tokens"
    if model["memory"] > MOST_MEMORY:
        yield f"changing lengths add {model['memory']:.1%} to the peak memory"


def render(models: Measurements) -> str:
    def row(stem: str, model: Measurement) -> list[str]:
        times = (report.bold_if(x >= MOST_TIME, f"{x:.1%}") for x in model["time"].values())
        memory = report.bold_if(model["memory"] > MOST_MEMORY, f"{model['memory']:.1%}")
        return [f"`{stem}`", *times, memory]

    headings = ["A new length adds", *(f"Time at {n} tokens" for n in TIMED_LENGTHS), "Peak memory"]
    return report.table(headings, (row(stem, model) for stem, model in models.items()))


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--longest", type=int, default=256, help="tokens; MiniLM takes up to 512")


PART = Part(
    __doc__,
    partial(matching, MODELS),
    measure,
    render,
    misses,
    rounds=60,
    packages=lambda _: [],
    add_options=add_options,
)

if __name__ == "__main__":
    PART.main()
