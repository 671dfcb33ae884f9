"""Times each model's items at batch 1, 2, 8 and 32, on one thread.

A cell is the median over the rounds of the time of an item, as a share of that at batch 1. A size
that has run for three seconds takes no further rounds. Speech models are left out. The exit status
is 1 if a cell is above 110%, which allows for noise, or if an item's output in a batch of copies
differs by a bit from its output alone.
"""

import math
import timeit
from collections.abc import Callable, Iterator

import numpy as np

import report
from model_suite import runtimes, targets
from model_suite.workloads import workload
from parts import Arguments, Measurement, Measurements, Part, speedup

SIZES = [1, 2, 8, 32]
MOST_GROWTH = 1.1
TURN_SECONDS, ENOUGH_SECONDS = 0.1, 3


def turn(step: Callable[[], np.ndarray]) -> tuple[float, np.ndarray]:
    """The mean time of a step, and the first one's output.

    A long step is not repeated, which would take minutes. The mean treats short steps alike.
    """
    outputs = []
    seconds = timeit.timeit(lambda: outputs.append(step()), number=1)
    if seconds < TURN_SECONDS:
        count = math.ceil(TURN_SECONDS / seconds)
        seconds = timeit.timeit(step, number=count) / count
    return seconds, outputs[0]


def measure(stem: str, args: Arguments) -> Measurement:
    path = args.folder / f"{stem}.onnx"
    run = runtimes.with_lowbit(path, 1)
    steps = {size: workload(path, run, size).step for size in SIZES}
    times, outputs = {size: [] for size in SIZES}, {}
    for index in range(args.rounds):
        for size in reversed(SIZES) if index % 2 else SIZES:
            if size > 1 and sum(times[size]) * size >= ENOUGH_SECONDS:
                continue
            seconds, output = turn(steps[size])
            times[size].append(seconds / size)
            outputs.setdefault(size, output)
    same = all(bool(np.all(output == outputs[1])) for output in outputs.values())
    return {"times": {str(size): rounds for size, rounds in times.items()}, "same": same}


def growths(model: Measurement) -> dict[int, float]:
    alone, *batched = (model["times"][str(size)] for size in SIZES)
    shares = (speedup(alone[: len(times)], times) for times in batched)
    return dict(zip(SIZES[1:], shares, strict=True))


def misses(_stem: str, model: Measurement) -> Iterator[str]:
    if not model["same"]:
        yield "an item's output depends on the batch"
    for size, growth in growths(model).items():
        if growth > MOST_GROWTH:
            yield f"at batch {size} an item takes {growth:.0%} of its time alone"


def render(models: Measurements) -> str:
    def row(stem: str, model: Measurement) -> list[str]:
        shares = (report.bold_if(x > MOST_GROWTH, f"{x:.0%}") for x in growths(model).values())
        return [f"`{stem}`", *shares]

    headings = ["Time of an item", *(f"Batch {size}" for size in SIZES[1:])]
    return report.table(headings, (row(stem, model) for stem, model in models.items()))


def cases(args: Arguments) -> list[str]:
    return [stem for stem in targets.choose(args) if not targets.is_speech(stem)]


PART = Part(
    __doc__,
    cases,
    measure,
    render,
    misses,
    rounds=3,
    packages=lambda _: [],
    add_options=targets.add_options,
)

if __name__ == "__main__":
    PART.main()
