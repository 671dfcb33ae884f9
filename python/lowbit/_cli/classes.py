"""Showing a classifier's output as its best classes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._errors import Error, InvalidArgumentError
from .._session import InferenceSession
from . import display

# Probabilities that were quantized to 8 bits may pass 0 or 1 by a step, and only sum to about 1.
_RANGE_TOLERANCE = 0.01
_SUM_TOLERANCE = 0.1
_KEEPS_VALUES = re.compile(r"Cast|Flatten|Identity|Reshape|Squeeze|Transpose|(Deq|Q)uantizeLinear")
_GIVES_LOGITS = re.compile(r"(Conv|Gemm|MatMul)(\+Add)?")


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
        self._is_float = self._in_unit_range = self._sums_to_one = True

    def add(self, rows: NDArray[Any]) -> None:
        self._is_float = rows.dtype.kind == "f"
        for scores in rows:
            values = scores.astype(np.float64)
            best = np.argsort(-values, kind="stable")[: self._count]
            with np.errstate(all="ignore"):
                self._in_unit_range &= not (abs(values - 0.5) > 0.5 + _RANGE_TOLERANCE).any()
                self._sums_to_one &= bool(abs(values.sum() - 1) <= _SUM_TOLERANCE)
                weights = np.exp(values - values.max())
                shares = weights[best] / weights.sum()
            self._rows.append((best.tolist(), scores[best].tolist(), shares.tolist()))

    def rankings(
        self, session: InferenceSession, labels: Sequence[str] | None, paths: Sequence[Path]
    ) -> list[Ranking]:
        # A model with several labels for a row ends in a sigmoid, whose results have any sum.
        as_they_are = self._in_unit_range and (self._sums_to_one or not _ends_in_logits(session))
        rankings = []
        for row, (indices, scores, shares) in enumerate(self._rows):
            best = [
                Choice(i, labels[i] if labels else None, score, share if self._is_float else None)
                for i, score, share in zip(
                    indices, scores, scores if as_they_are else shares, strict=True
                )
            ]
            rankings.append(
                Ranking(str(paths[row]) if len(paths) == len(self._rows) else None, best)
            )
        return rankings


def _ends_in_logits(session: InferenceSession) -> bool:
    """Logits may lie between 0 and 1 by chance."""
    try:
        nodes = session.describe() if len(session.get_outputs()) == 1 else []
    except Error:  # The model needs real sizes.
        return False
    last = next((node.op for node in reversed(nodes) if not _KEEPS_VALUES.fullmatch(node.op)), "")
    return bool(_GIVES_LOGITS.fullmatch(last))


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
