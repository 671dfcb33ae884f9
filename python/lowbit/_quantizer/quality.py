"""How far a model's outputs are from the source's."""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._session import InferenceSession
from .report import Progress, Quality, no_progress, tracked
from .samples import Samples


@dataclass
class _Energy:
    signal: float = 0.0
    noise: float = 0.0

    def add(self, expected: NDArray[Any], actual: NDArray[Any]) -> None:
        # An infinity, as in a mask, is no signal, and is no noise if it is reproduced.
        signal = expected[np.isfinite(expected)].astype(np.float64)
        self.signal += float(signal @ signal)
        if actual.shape != expected.shape:
            self.noise += float(signal @ signal)
            return
        differs = expected != actual
        noise = expected[differs].astype(np.float64) - actual[differs]
        self.noise += float(noise @ noise) if np.isfinite(noise).all() else math.inf

    def decibels(self) -> float:
        if self.noise == 0:
            return math.inf
        ratio = self.signal / self.noise
        return 10 * math.log10(ratio) if ratio > 0 else -math.inf


def _decisions(output: NDArray[Any]) -> NDArray[Any]:
    if output.dtype.kind != "f":
        return output
    has_choice = output.ndim > 0 and output.shape[-1] > 1
    return np.asarray(output.argmax(-1)) if has_choice else np.empty(0)


def measure(
    session: InferenceSession, samples: Samples, progress: Progress = no_progress
) -> Quality:
    energies: defaultdict[str, _Energy] = defaultdict(_Energy)
    rows = agreeing = 0
    pairs = zip(samples.feeds(), samples.expected(), strict=True)
    for feeds, expected in tracked(pairs, progress, "Measuring quality", len(samples)):
        results = session.run(list(expected), feeds)
        for (name, reference), result in zip(expected.items(), results, strict=True):
            if reference.dtype.kind == "f":
                energies[name].add(reference, result)
        wanted, made = _decisions(next(iter(expected.values()))), _decisions(results[0])
        rows += wanted.size
        agreeing += int(np.sum(wanted == made)) if wanted.shape == made.shape else 0
    sqnr = min((energy.decibels() for energy in energies.values()), default=None)
    return Quality(len(samples), sqnr, agreeing / rows if rows else None, None)
