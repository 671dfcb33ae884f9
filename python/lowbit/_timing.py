"""Timing calls against each other, for `lowbit bench` and the scripts in bench/.

Absolute times drift on a shared machine, so contestants take turns in short rounds, and the figure
to trust is the median of the ratios within each round.
"""

import statistics
import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ._cpu import cpu_info

Key = TypeVar("Key", bound=Hashable)

# Quick calls are timed in groups that last this long, so that reading the clock costs nothing.
_SAMPLE_SECONDS = 1e-4
# A call that takes this long has turned the caches over many times, whatever they held.
_LONG_SECONDS = 0.1
_NAP_SECONDS = 0.01
_MOST_NAPS = 50


@dataclass(frozen=True)
class Timing:
    """One contestant's seconds a call, round by round."""

    rounds: Sequence[float]

    @property
    def seconds(self) -> float:
        return statistics.median(self.rounds)

    def speedups_over(self, other: "Timing") -> list[float]:
        return [theirs / ours for ours, theirs in zip(self.rounds, other.rounds, strict=True)]

    def speedup_over(self, other: "Timing") -> float:
        """Above 1 if this contestant is the faster."""
        return statistics.median(self.speedups_over(other))


def race(
    calls: Mapping[Key, Callable[[], object]],
    *,
    rounds: int,
    turn_seconds: float = 0.05,
    threaded: bool = True,
    warmed: bool = False,
) -> dict[Key, Timing]:
    """Times each call in turn, `rounds` times over.

    If `threaded`, each turn first waits for the last contestant's spinning workers to sleep. If
    the calls are `warmed` by having run before, a long one is timed without a call to precede it.
    """
    times: dict[Key, list[float]] = {key: [] for key in calls}
    order = list(calls)
    for _ in range(rounds):
        for key in order:
            if threaded:
                _wait_until_idle()
            times[key].append(_turn(calls[key], turn_seconds, warmed))
        order.reverse()
    return {key: Timing(values) for key, values in times.items()}


def _turn(call: Callable[[], object], seconds: float, warmed: bool) -> float:
    first = _sample(call, 1)  # Refills the caches and wakes the workers.
    if warmed and first >= _LONG_SECONDS:
        return first
    samples = [_sample(call, 1)]
    group = max(1, round(_SAMPLE_SECONDS / max(samples[0], 1e-7)))
    deadline = time.perf_counter() + seconds - samples[0]
    while time.perf_counter() < deadline:
        samples.append(_sample(call, group))
    return statistics.median(samples)


def _sample(call: Callable[[], object], count: int) -> float:
    start = time.perf_counter()
    for _ in range(count):
        call()
    return (time.perf_counter() - start) / count


def _wait_until_idle() -> None:
    for _ in range(_MOST_NAPS):
        start = time.process_time()
        time.sleep(_NAP_SECONDS)
        if time.process_time() - start < _NAP_SECONDS / 10:
            return


def cosine(first: NDArray[Any], second: NDArray[Any]) -> float:
    """How well two outputs agree: 1 if they are equal, and NaN if they cannot be compared."""
    if first.shape != second.shape:
        return float("nan")
    if np.array_equal(first, second, equal_nan=True):
        return 1.0
    a, b = (array.astype(np.float64).ravel() for array in (first, second))
    with np.errstate(all="ignore"):
        # Not np.dot, which would wake BLAS's threads.
        return float((a * b).sum() / np.sqrt((a * a).sum() * (b * b).sum()))


def describe_machine() -> str:
    """The CPU and back end, without which a figure means little."""
    cpu = cpu_info()
    return f"{cpu.name}, {cpu.isa}"
