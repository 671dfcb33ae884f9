"""`lowbit inspect` on a language model."""

import argparse
import dataclasses
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ... import _core
from ..._language.locating import is_gguf
from ..._language.model import LanguageModel
from ..._session import NodeReport
from .. import arguments, display
from . import refuse_options

_LONGEST_VALUE = 60


def show(args: argparse.Namespace) -> list[NodeReport]:
    """Prints the JSON, or all the text up to the nodes, which it then returns."""
    refuse_options({"--shape": args.shapes})
    model = LanguageModel(str(args.model), threads=1, weight_cache=args.weight_cache)
    arguments.warn_of_unused_cache(model.weight_cache)
    metadata, weights = _contents(model.path)
    nodes = model.describe()
    facts = {
        "file": str(model.path),
        "vocabulary_size": model.vocabulary_size,
        "context_length": model.context_length,
        "cache_bytes_per_token": model.cache_bytes_per_token,
    }
    if args.json:
        details = {"metadata": metadata, "weights": weights}
        listed = [dataclasses.asdict(node) | {"seconds": None} for node in nodes]
        display.as_json(facts | details | {"nodes": listed})
        return []
    rows = [[key, _short(value)] for key, value in metadata.items()]
    display.table(["key", "value"], [[key, str(value)] for key, value in facts.items()] + rows)
    display.line()
    if weights:
        _show_weights(weights)
    return nodes


def _contents(path: Path) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """A GGUF file's metadata but for its arrays, and its weights summed up by type."""
    metadata, tensors = _core.read_gguf(os.fsencode(path)) if is_gguf(path) else ({}, [])
    totals: dict[str, dict[str, Any]] = {}
    for _, kind, shape, size in tensors:
        total = totals.setdefault(kind, {"type": kind, "tensors": 0, "weights": 0, "bytes": 0})
        total["tensors"] += 1
        total["weights"] += math.prod(shape)
        total["bytes"] += size
    scalars = {k: v for k, v in metadata.items() if not isinstance(v, list | np.ndarray)}
    return scalars, list(totals.values())


def _short(value: object) -> str:
    text = f"{value:g}" if isinstance(value, float) else str(value)
    return text if len(text) <= _LONGEST_VALUE else f"{text[: _LONGEST_VALUE - 3]}..."


def _show_weights(totals: Sequence[dict[str, Any]]) -> None:
    rows = [
        [
            each["type"],
            str(each["tensors"]),
            f"{each['weights']:,}",
            display.size_text(each["bytes"]),
        ]
        for each in totals
    ]
    numeric = ("tensors", "weights", "size")
    display.table(["type", *numeric], rows, numeric=numeric)
    display.line()
