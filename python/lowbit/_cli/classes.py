"""Showing a classifier's output as its best classes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._errors import InvalidArgumentError
from . import display

# Probabilities that were quantized to 8 bits do not sum to 1 exactly.
_SUM_TOLERANCE = 0.1


def score_rows(output: NDArray[Any]) -> NDArray[Any] | None:
    """The output as [rows, classes], or None if it is not shaped like class scores."""
    rows = np.atleast_2d(output)
    classes = max(rows.shape[1:])
    if classes < 2 or rows.size != len(rows) * classes:
        return None
    return rows.reshape(len(rows), classes)


def _score_texts(scores: NDArray[Any]) -> tuple[str, list[str]]:
    """A heading and each class's score: probabilities for floats, and integers as they are."""
    if scores.dtype.kind != "f":
        return "score", [str(score) for score in scores]
    values = scores.astype(np.float64)
    with np.errstate(all="ignore"):
        if values.min() < 0 or values.max() > 1 or abs(values.sum() - 1) > _SUM_TOLERANCE:
            values = np.exp(values - values.max())
            values /= values.sum()
    return "probability", [f"{value:.1%}" for value in values]


def check_labels(labels: Sequence[str], path: Path, rows: NDArray[Any]) -> None:
    if len(labels) != rows.shape[1]:
        raise InvalidArgumentError(
            f"{path} has {display.count_text(len(labels), 'label')}, one a line, "
            f"but the model scores {rows.shape[1]} classes"
        )


def show(
    rows: NDArray[Any], count: int, labels: Sequence[str] | None, paths: Sequence[Path]
) -> None:
    """Prints the `count` best classes of each row; a row is headed by its image's path, if any."""
    for index, scores in enumerate(rows):
        if len(rows) > 1:
            if index > 0:
                display.line()
            display.line(str(paths[index]) if len(paths) == len(rows) else f"row {index}")
        heading, texts = _score_texts(scores)
        best = np.argsort(-scores.astype(np.float64), kind="stable")[:count]
        display.table(
            ["class", heading, *(["label"] if labels else [])],
            [[str(i), texts[i], *([labels[i]] if labels else [])] for i in best],
            numeric=("class", heading),
        )
