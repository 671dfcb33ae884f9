"""How far a model's outputs are from the source's."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._dtypes import plain
from .._session import InferenceSession
from .report import Progress, no_progress, tracked
from .samples import Samples

_MASKED = 1e30
# A row with this many times the median row's energy would hide the errors of the others.
_LOUD = 100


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
            if sum(sums) < _MASKED**2:
                self.signal += sums[0]
                self.noise += sums[1]
                return
        # An infinity or a huge number, as in a mask, is no signal, and no noise if it stays.
        sizes = np.abs(expected, dtype=np.float64)
        ordinary = expected[sizes < _MASKED]
        signal = _squares(ordinary if ordinary.any() else expected[np.isfinite(sizes)])
        self.signal += signal
        if actual.shape != expected.shape:
            self.noise += math.inf if np.isnan(actual).any() else signal
            return
        differs = (expected != actual) & ~(np.isnan(expected) & np.isnan(actual))
        noise = expected[differs].astype(np.float64) - actual[differs]
        self.noise += _squares(noise) if np.isfinite(noise).all() else math.inf

    def decibels(self) -> float:
        if self.noise == 0:
            return math.inf
        ratio = self.signal / self.noise
        return 10 * math.log10(ratio) if ratio > 0 else -math.inf

    def noise_share(self) -> float:
        """Noise beyond a million times the signal says no more than that all is lost."""
        return float(10 ** min(-self.decibels() / 10, 6))


@dataclass
class RowEnergies:
    """The signal and the noise of each entry of the first axis, which is usually the batch."""

    parts: list[NDArray[np.float64]] = field(default_factory=list)

    def add(self, expected: NDArray[Any], actual: NDArray[Any]) -> None:
        if actual.shape != expected.shape or not expected.size:
            return
        count = len(expected) if expected.ndim > 1 else 1
        wide = np.result_type(expected, actual, np.float32)
        with np.errstate(all="ignore"):
            both = expected, np.subtract(expected, actual, dtype=wide)
            rows = (each.reshape(count, -1) for each in both)
            sums = np.array([np.einsum("ij,ij->i", x, x, dtype=np.float64) for x in rows])
        self.parts.append(sums[:, (sums[0] > 0) & (sums < _MASKED**2).all(0)])

    def without_loud(self) -> Energy:
        """A few rows with a no-data value can widen a range until all the others round to zero."""
        signals, noises = np.concatenate([np.empty((2, 0)), *self.parts], axis=1)
        if not signals.size:
            return Energy()
        is_quiet = signals <= _LOUD * np.quantile(signals, 0.5, method="lower")
        return Energy(float(signals[is_quiet].sum()), float(noises[is_quiet].sum()))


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


@dataclass(frozen=True)
class Errors:
    energies: Mapping[str, Energy]
    """Of each float value that the samples hold."""
    quiet: Mapping[str, Energy]
    """The same without the rows that are far larger than most."""
    agreement: float | None
    """Of the first output."""
    logits: Energy
    """Of the values that are named as logits, without the mean of each row. A softmax ignores that
    mean, and in a language model it can be most of the signal."""

    @property
    def is_finite(self) -> bool:
        """Whether the results are finite wherever the source's are."""
        return all(math.isfinite(energy.noise) for energy in self.energies.values())

    def sqnr(self, names: Iterable[str]) -> float | None:
        """That of the worst of these values, if any is a float."""
        found = (self.energies[name].decibels() for name in names if name in self.energies)
        return min(found, default=None)


def _centred(rows: NDArray[Any]) -> NDArray[Any]:
    """What is masked becomes 0."""
    wide = rows.astype(np.result_type(rows, np.float32))
    counts = np.abs(wide) < _MASKED
    wide[~counts] = 0
    wide -= wide.sum(-1, keepdims=True) / np.maximum(counts.sum(-1, keepdims=True), 1)
    return np.asarray(wide * counts)


def measure(
    session: InferenceSession, samples: Samples, progress: Progress = no_progress
) -> Errors:
    energies: defaultdict[str, Energy] = defaultdict(Energy)
    rows: defaultdict[str, RowEnergies] = defaultdict(RowEnergies)
    agreement, logits = Agreement(), Energy()
    pairs = zip(samples.feeds(), samples.expected(), strict=True)
    for feeds, expected in tracked(pairs, progress, "Measuring quality", len(samples)):
        results = list(map(plain, session.run(list(expected), feeds)))
        for (name, reference), result in zip(expected.items(), results, strict=True):
            if reference.dtype.kind == "f":
                energies[name].add(reference, result)
                rows[name].add(reference, result)
                if "logit" in name.lower() and 0 < result.ndim <= 3 and result.shape[-1] > 1:
                    logits.add(_centred(reference), _centred(result))
        agreement.add(next(iter(expected.values())), results[0])
    quiet = {name: each.without_loud() for name, each in rows.items()}
    return Errors(dict(energies), quiet, agreement.share(), logits)
