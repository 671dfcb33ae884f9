"""How far a model's outputs are from the source's."""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._dtypes import plain
from .._session import InferenceSession
from .report import Progress, Quality, no_progress, tracked
from .samples import Samples


def _squares(values: NDArray[Any]) -> float:
    flat = np.ravel(values)  # Not np.dot, which would wake BLAS's threads.
    return float(np.einsum("i,i->", flat, flat, dtype=np.float64))


@dataclass
class Energy:
    """Sums for the ratio of signal to noise."""

    signal: float = 0.0
    noise: float = 0.0

    def add(self, expected: NDArray[Any], actual: NDArray[Any]) -> None:
        if actual.shape == expected.shape:
            wide = np.result_type(expected, actual, np.float32)
            with np.errstate(all="ignore"):
                sums = _squares(expected), _squares(np.subtract(expected, actual, dtype=wide))
            if math.isfinite(sum(sums)):
                self.signal += sums[0]
                self.noise += sums[1]
                return
        # An infinity, as in a mask, is no signal, and is no noise if it is reproduced.
        signal = _squares(expected[np.isfinite(expected)])
        self.signal += signal
        if actual.shape != expected.shape:
            self.noise += signal
            return
        differs = expected != actual
        noise = expected[differs].astype(np.float64) - actual[differs]
        self.noise += _squares(noise) if np.isfinite(noise).all() else math.inf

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


@dataclass
class Agreement:
    """Counts the rows whose largest element, or whose integer, stays the same."""

    rows: int = 0
    agreeing: int = 0

    def add(self, expected: NDArray[Any], actual: NDArray[Any]) -> None:
        wanted, made = _decisions(expected), _decisions(actual)
        self.rows += wanted.size
        self.agreeing += int(np.sum(wanted == made)) if wanted.shape == made.shape else 0

    def share(self) -> float | None:
        return self.agreeing / self.rows if self.rows else None


def measure(
    session: InferenceSession, samples: Samples, progress: Progress = no_progress
) -> Quality:
    energies: defaultdict[str, Energy] = defaultdict(Energy)
    agreement = Agreement()
    pairs = zip(samples.feeds(), samples.expected(), strict=True)
    for feeds, expected in tracked(pairs, progress, "Measuring quality", len(samples)):
        results = list(map(plain, session.run(list(expected), feeds)))
        for (name, reference), result in zip(expected.items(), results, strict=True):
            if reference.dtype.kind == "f":
                energies[name].add(reference, result)
        agreement.add(next(iter(expected.values())), results[0])
    sqnr = min((energy.decibels() for energy in energies.values()), default=None)
    return Quality(len(samples), sqnr, agreement.share(), None)
