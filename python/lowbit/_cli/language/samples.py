"""A text file as the samples of an ONNX decoder."""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._errors import InvalidArgumentError
from ..._language.locating import locate
from ..._language.passages import text_of
from ..._language.text import Text
from ..._session import NodeArg, dtype_of
from ..display import count_text
from ..feeds import Feeds

TOKENS = "input_ids"

# The quantizer keeps each sample's logits on disk, so these are shorter than other passages.
_LENGTH = 128
_USUAL_COUNT = 32


class TextSamples:
    """With the methods of `Samples`. Each passage is fed with an empty cache."""

    reader = None

    def __init__(self, path: Path, inputs: Sequence[NodeArg], args: argparse.Namespace) -> None:
        located = locate(str(args.model))
        self._path, self._inputs = path, inputs
        length = min(_LENGTH, located.stated_context_length() or _LENGTH)
        self._passages = Text(located).passages(text_of(path), args.samples or _USUAL_COUNT, length)
        self.expected, self.count = len(self._passages), 0
        self._head_size = located.stated_head_size()

    def __iter__(self) -> Iterator[Feeds]:
        for count, tokens in enumerate(self._passages, 1):
            self.count = count
            yield {
                each.name: self._feed(each, tokens).astype(dtype_of(each)) for each in self._inputs
            }

    def _feed(self, value: NodeArg, tokens: list[int]) -> NDArray[Any]:
        if value.name.startswith("past_key_values") and len(value.shape) == 4:
            _, heads, _, size = value.shape
            size = size if isinstance(size, int) else self._head_size
            if isinstance(heads, int) and size:
                return np.zeros((1, heads, 0, size))
        known: dict[str, Any] = {
            TOKENS: tokens,
            "attention_mask": [1] * len(tokens),
            "position_ids": range(len(tokens)),
            "use_cache_branch": False,
        }
        if value.name not in known:
            raise InvalidArgumentError(
                f'a text does not tell what to give the input "{value.name}"; save the samples as '
                ".npz files"
            )
        return np.array([known[value.name]])

    def summary(self) -> str:
        return f"{count_text(self.count, 'passage')} from {self._path}"

    def files(self) -> list[Path]:
        return [self._path]

    def report(self) -> dict[str, Any]:
        return {"samples": self.count, "skipped": [], "preprocessing": []}

    def warn_of_skipped(self) -> None:
        """A text has nothing to skip."""
