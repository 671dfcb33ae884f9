"""Showing a classifier's output as its best classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._errors import InvalidArgumentError
from . import display

# Probabilities that were quantized to 8 bits do not sum to 1 exactly.
_SUM_TOLERANCE = 0.1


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
    """The image that the row came from."""
    best: list[Choice]


def score_rows(output: NDArray[Any]) -> NDArray[Any] | None:
    """The output as [rows, classes], or None if it is not shaped like class scores."""
    rows = np.atleast_2d(output)
    classes = max(rows.shape[1:])
    if classes < 2 or rows.size != len(rows) * classes:
        return None
    return rows.reshape(len(rows), classes)


def _probabilities(scores: NDArray[Any]) -> list[float] | list[None]:
    if scores.dtype.kind != "f":
        return [None] * len(scores)
    values = scores.astype(np.float64)
    with np.errstate(all="ignore"):
        if values.min() < 0 or values.max() > 1 or abs(values.sum() - 1) > _SUM_TOLERANCE:
            values = np.exp(values - values.max())
            values /= values.sum()
    return list(map(float, values))


def check_labels(labels: Sequence[str], path: Path, rows: NDArray[Any]) -> None:
    if len(labels) != rows.shape[1]:
        raise InvalidArgumentError(
            f"{path} has {display.count_text(len(labels), 'label')}, one a line, "
            f"but the model scores {rows.shape[1]} classes"
        )


def rank(
    rows: NDArray[Any], count: int, labels: Sequence[str] | None, paths: Sequence[Path]
) -> list[Ranking]:
    """The `count` best classes of each row."""
    rankings = []
    for row, scores in enumerate(rows):
        probabilities = _probabilities(scores)
        best = [
            Choice(
                index, labels[index] if labels else None, scores.item(index), probabilities[index]
            )
            for index in np.argsort(-scores.astype(np.float64), kind="stable")[:count].tolist()
        ]
        rankings.append(Ranking(str(paths[row]) if len(paths) == len(rows) else None, best))
    return rankings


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
