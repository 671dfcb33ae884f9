import math

import numpy as np
import pytest

from lowbit import _timing
from lowbit._timing import Timing, cosine, race


def test_a_race_alternates_and_reports_seconds_a_call(monkeypatch):
    now, turns = [0.0], []

    def contestant(name, seconds):
        def call():
            now[0] += seconds
            if turns[-1:] != [name]:
                turns.append(name)

        return call

    monkeypatch.setattr(_timing.time, "perf_counter", lambda: now[0])
    calls = {"quick": contestant("quick", 2e-5), "slow": contestant("slow", 0.08)}
    timings = race(calls, rounds=3, threaded=False)
    assert turns == ["quick", "slow", "quick", "slow"]  # Every other round runs backwards.
    assert timings["quick"].rounds == pytest.approx([2e-5] * 3)
    assert timings["quick"].speedup_over(timings["slow"]) == pytest.approx(4000)


def test_a_speedup_is_the_median_of_the_rounds_ratios():
    assert Timing([1, 2, 10]).speedup_over(Timing([3, 20, 20])) == 3


def test_cosine():
    assert cosine(np.array([3, 4], np.uint8), np.array([200, 0], np.uint8)) == pytest.approx(0.6)
    assert cosine(np.zeros(2), np.zeros(2)) == 1
    assert math.isnan(cosine(np.zeros(2), np.ones(2)))
    assert math.isnan(cosine(np.ones(2), np.ones(3)))


@pytest.mark.parametrize(
    ("seconds", "warmed", "count"), [(1, True, 3), (1, False, 6), (0.08, True, 6)]
)
def test_only_a_long_warmed_call_is_timed_at_once(monkeypatch, seconds, warmed, count):
    calls = []
    monkeypatch.setattr(_timing.time, "perf_counter", lambda: seconds * len(calls))
    timings = race({"one": lambda: calls.append(1)}, rounds=3, threaded=False, warmed=warmed)
    assert (len(calls), timings["one"].seconds) == (count, pytest.approx(seconds))
