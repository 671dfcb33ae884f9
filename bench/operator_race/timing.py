"""Racing the calls of bench/operators.py and of the checks that share its cases."""

import ctypes
from collections.abc import Iterable

from lowbit._timing import race

from .cases import Call

TURN_SECONDS = 0.002


def keep_freed_memory() -> None:
    """Spares the calls that allocate their output the page faults of fresh memory."""
    trim_threshold, mmap_threshold = -1, -3
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(trim_threshold, 1 << 30)
        mallopt(mmap_threshold, 1 << 25)


def round_times(calls: Iterable[Call], rounds: int) -> dict[Call, list[float]]:
    keep_freed_memory()
    runs = {call: call.run for call in calls}
    timings = race(runs, rounds=rounds, turn_seconds=TURN_SECONDS, threaded=False)
    return {call: list(timing.rounds) for call, timing in timings.items()}
