"""Showing a classifier's output as its best classes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._errors import InvalidArgumentError
from . import display
from .score_scale import ending_of

# Probabilities that were quantized to 8 bits may pass 0 or 1 by a step, and only sum to about 1.
_RANGE_TOLERANCE = 0.01
_SUM_TOLERANCE = 0.1
_PERCENT = 100


@dataclass(frozen=True)
class Choice:
    """One of a row's best classes."""

    index: int
    label: str | None
    score: float
    probability: float | None
    """None if the scores are integers, whose scale is not known."""


@dataclass(frozen=True)
class Ranking:
    file: str | None
    """The image or the file that the row came from."""
    best: list[Choice]


def score_rows(output: NDArray[Any]) -> NDArray[Any] | None:
    """The output as [rows, classes], or None if it is not shaped like class scores."""
    rows = np.atleast_2d(output)
    classes = max(rows.shape[1:])
    if classes < 2 or rows.size != len(rows) * classes:
        return None
    return rows.reshape(len(rows), classes)


def check_labels(labels: Sequence[str], path: Path, rows: NDArray[Any]) -> None:
    if len(labels) != rows.shape[1]:
        raise InvalidArgumentError(
            f"{path} has {display.count_text(len(labels), 'label')}, one a line, "
            f"but the model scores {rows.shape[1]} classes"
        )


class Ranker:
    """Keeps the best classes of each row. Whether scores are probabilities already is a fact about
    the model, so it is decided once, when all rows have been seen."""

    def __init__(self, count: int) -> None:
        self._count = count
        # For each row: the best classes, their scores, and their shares after a softmax.
        self._rows: list[tuple[list[int], list[Any], list[float]]] = []
        self._is_float = True
        self._least = self._least_sum = math.inf
        self._most = self._most_sum = -math.inf

    def add(self, rows: NDArray[Any]) -> None:
        self._is_float = rows.dtype.kind == "f"
        for scores in rows:
            values = scores.astype(np.float64)
            best = np.argsort(-values, kind="stable")[: self._count]
            with np.errstate(all="ignore"):
                self._least = min(self._least, values.min())
                self._most = max(self._most, values.max())
                self._least_sum = min(self._least_sum, values.sum())
                self._most_sum = max(self._most_sum, values.sum())
                weights = np.exp(values - values.max())
                shares = weights[best] / weights.sum()
            self._rows.append((best.tolist(), scores[best].tolist(), shares.tolist()))

    def rankings(
        self, model: Path, output: str, labels: Sequence[str] | None, paths: Sequence[Path]
    ) -> list[Ranking]:
        certainty = self._certainty(model, output)
        rankings = []
        for row, (indices, scores, shares) in enumerate(self._rows):
            probabilities = [score / certainty for score in scores] if certainty else shares
            best = [
                Choice(i, labels[i] if labels else None, score, share if self._is_float else None)
                for i, score, share in zip(indices, scores, probabilities, strict=True)
            ]
            rankings.append(
                Ranking(str(paths[row]) if len(paths) == len(self._rows) else None, best)
            )
        return rankings

    def _certainty(self, model: Path, output: str) -> float | None:
        """The score that stands for a probability of 1, or None if the scores need a softmax."""
        if not self._is_float or self._least < -_RANGE_TOLERANCE * max(self._most, 1):
            return None
        if self._lie_within(1) and self._sum_to(1, _SUM_TOLERANCE):
            return 1
        ending = ending_of(model, output)
        if ending.certainty and self._lie_within(ending.certainty):
            return ending.certainty
        if ending.is_logits:  # They may lie in any range by chance.
            return None
        if self._lie_within(1):  # A model with several labels for a row gives any sum.
            return 1
        return _PERCENT if self._sum_to(_PERCENT, _RANGE_TOLERANCE) else None

    def _lie_within(self, top: float) -> bool:
        """Whether all scores lie between 0 and `top`."""
        return max(-self._least, self._most - top) <= _RANGE_TOLERANCE * top

    def _sum_to(self, total: float, tolerance: float) -> bool:
        return max(total - self._least_sum, self._most_sum - total) <= tolerance * total


def show(rankings: Sequence[Ranking]) -> None:
    for row, ranking in enumerate(rankings):
        if len(rankings) > 1:
            if row > 0:
                display.line()
            display.line(ranking.file or f"row {row}")
        first = ranking.best[0]
        numeric = ("class", "score" if first.probability is None else "probability")
        headings = [*numeric, *([] if first.label is None else ["label"])]
        display.table(headings, map(_cells, ranking.best), numeric=numeric)


def _cells(choice: Choice) -> list[str]:
    figure = str(choice.score) if choice.probability is None else f"{choice.probability:.1%}"
    return [str(choice.index), figure, *([] if choice.label is None else [choice.label])]
