"""Races int8 on full-range random data against ONNX Runtime's exact option, on one thread.

Such data defeats any fast path that depends on small values. The operators get random bytes, and
the static int8 models get images of random black and white values. The option is
session.x64quantprecision=1. With VNNI the default is exact too, and can be faster: operators.py and
models.py race against that.

The exit status is 1 if lowbit is the slower, or if its output is wrong. A model's is wrong if it
is clearly further from an exact run's than those of exact runs with the last bits of the file's
floats changed.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import report
from model_suite import runtimes, targets
from model_suite.agreement import most_error, nudged_models, relative_error
from model_suite.workloads import feeds_of
from operator_race.cases import Call, Int8Convolution, all_cases
from operator_race.timing import round_times
from parts import Arguments, Measurement, Measurements, Part, matching, speedup

OPERATORS = [name for name, case in all_cases() if isinstance(case, Int8Convolution)]


def compare(ours: Call, theirs: Call, rounds: int) -> Measurement:
    times = round_times([ours, theirs], rounds)
    return {"ours": times[ours], "theirs": times[theirs]}


def measure_operator(name: str, rounds: int) -> Measurement:
    from operator_race import with_lowbit, with_onnxruntime

    case = dict(all_cases())[name]
    (ours,) = getattr(with_lowbit, case.kind)(case)
    (theirs,) = getattr(with_onnxruntime, case.kind)(case, settings=runtimes.EXACT_SUMS)
    return compare(ours, theirs, rounds) | {"right": case.is_right(ours.result())}


def measure_model(path: Path, rounds: int) -> Measurement:
    random = np.random.default_rng(0)
    feeds = {
        name: random.choice([image.min(), image.max()], image.shape)
        for name, image in feeds_of(path).items()
    }
    runs = runtimes.with_lowbit(path, 1), runtimes.with_onnx_runtime(path, 1, runtimes.EXACT_SUMS)
    ours, theirs = (Call("", partial(run, feeds), lambda run=run: run(feeds)[0]) for run in runs)
    exact, *nudged = (runtimes.exact(path, model)(feeds)[0] for model in nudged_models(path))
    bound = most_error([relative_error(result, exact) for result in nudged])
    right = relative_error(ours.result(), exact) <= bound
    return compare(ours, theirs, rounds) | {"right": right}


def measure(name: str, args: Arguments) -> Measurement:
    if name in OPERATORS:
        return measure_operator(name, args.rounds)
    return measure_model(args.folder / f"{name}.onnx", args.rounds)


def names(args: Arguments) -> list[str]:
    models = [stem for stem in targets.choose(args) if stem.endswith(".qdq-u8")]
    return [*matching(OPERATORS, args), *models]


def misses(_name: str, case: Measurement) -> Iterator[str]:
    if not case["right"]:
        yield "lowbit's output is wrong"
    if (ratio := speedup(case["ours"], case["theirs"])) < 1:
        yield f"{ratio:.3f}x the speed of ONNX Runtime's exact option"


def render(measured: Measurements) -> str:
    def row(name: str, case: Measurement) -> list[str]:
        ratio = report.ratio(speedup(case["ours"], case["theirs"]))
        return [name if name in OPERATORS else f"`{name}`", ratio]

    headings = ["One thread", "Over ONNX Runtime, exact"]
    return report.table(headings, (row(name, case) for name, case in measured.items()))


PART = Part(__doc__, names, measure, render, misses, rounds=15, add_options=targets.add_options)

if __name__ == "__main__":
    PART.main()
