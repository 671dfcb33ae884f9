"""Measures what changing sequence lengths cost MiniLM, in time and in memory.

Time: a run whose length differs from the last run's, against the next run at that same length; the
median over many such pairs. Memory: the peak resident size of a process that makes 1,000 runs at
random lengths, against one that runs only the longest. The peak counts from the end of loading, and
needs Linux. The exit status is 1 if the time grows by 5% or the memory by 10%.
"""

import argparse
import multiprocessing
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

import lowbit
import report
from isolation import status_bytes

MOST_TIME, MOST_MEMORY = 0.05, 0.10
TIMED_LENGTHS = (16, 64, 128)


def encoder(path: Path, threads: int) -> Callable[[int], float]:
    """A function that encodes so many tokens, and returns the seconds that it took."""
    session = lowbit.InferenceSession(path, threads=threads)
    with np.load(path.with_name("minilm.inputs.npz")) as file:
        text = dict(file)

    def encode(length: int) -> float:
        feeds = {name: np.resize(values, (1, length)) for name, values in text.items()}
        start = time.perf_counter()
        session.run(None, feeds)
        return time.perf_counter() - start

    return encode


def time_added(encode: Callable[[int], float], length: int, pairs: int) -> tuple[float, float]:
    """The seconds of a run at about `length`, and the fraction that a new length adds."""
    times = [(encode(length - pair % 2), encode(length - pair % 2)) for pair in range(pairs)]
    ratio = statistics.median(new / same for new, same in times)
    return statistics.median(same for _, same in times), ratio - 1


def _peak_bytes(path: Path, threads: int, lengths: Sequence[int]) -> int:
    encode = encoder(path, threads)
    Path("/proc/self/clear_refs").write_text("5")  # Or loading's peak could hide the runs'.
    for length in lengths:
        encode(length)
    return status_bytes("VmHWM")


def peak_bytes(path: Path, threads: int, lengths: Sequence[int]) -> int:
    """The peak of a new process that runs these lengths."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(_peak_bytes, (path, threads, lengths))


def print_times(paths: Sequence[Path], args: argparse.Namespace) -> bool:
    report.print_headings(["Model", "Tokens", "Same length, ms", "A new length adds"])
    fractions = []
    for path in paths:
        encode = encoder(path, args.threads)
        for length in TIMED_LENGTHS:
            seconds, added = time_added(encode, length, args.pairs)
            report.print_row([path.stem, str(length), f"{seconds * 1e3:.2f}", f"{added:.1%}"])
            fractions.append(added)
    return max(fractions) < MOST_TIME


def print_memory(paths: Sequence[Path], args: argparse.Namespace) -> bool:
    lengths = np.random.default_rng(0).integers(1, args.longest, args.runs, endpoint=True).tolist()
    headings = f"{max(lengths)} tokens alone, MB", f"{args.runs} random lengths, MB"
    report.print_headings(["Model", *headings, "Growth"])
    fractions = []
    for path in paths:
        alone, mixed = (peak_bytes(path, args.threads, each) for each in ([max(lengths)], lengths))
        fractions.append(mixed / alone - 1)
        sizes = f"{alone / 1e6:.1f}", f"{mixed / 1e6:.1f}"
        report.print_row([path.stem, *sizes, f"{fractions[-1]:.1%}"])
    return max(fractions) <= MOST_MEMORY


def main() -> None:
    measures = {"time": print_times, "memory": print_memory}
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--folder", type=Path, default=Path(__file__).parent / "models")
    add("--forms", nargs="+", default=["f32", "dynamic"])
    add("--measure", nargs="+", choices=measures, default=list(measures))
    add("--threads", type=int, default=1)
    add("--pairs", type=int, default=60)
    add("--runs", type=int, default=1000)
    add("--longest", type=int, default=256, help="tokens; MiniLM takes up to 512")
    args = parser.parse_args()
    paths = [args.folder / f"minilm.{form}.onnx" for form in args.forms]
    if missing := [path for path in paths if not path.is_file()]:
        parser.error(f"{missing[0]} is missing; bench/prepare_models.py writes it")

    report.print_setting({})
    missed = []
    for name in args.measure:
        if not measures[name](paths, args):
            missed.append(name)
        print()
    if missed:
        sys.exit(f"Changing lengths cost too much {' and '.join(missed)}")


if __name__ == "__main__":
    main()
