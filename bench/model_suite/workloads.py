"""What each model is given to do, whichever runtime does it."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

Feeds = dict[str, np.ndarray]
Run = Callable[[Feeds], Sequence[np.ndarray]]


class Workload(Protocol):
    def step(self) -> np.ndarray:
        """The work that is timed."""

    def result(self) -> np.ndarray:
        """The values on which runtimes must agree."""


class SingleRun:
    def __init__(self, run: Run, feeds: Feeds) -> None:
        self._run, self._feeds = run, feeds

    def step(self) -> np.ndarray:
        return self._run(self._feeds)[0]

    def result(self) -> np.ndarray:
        return self.step()


class Decoding:
    """Reads half a text at once, then a token a step while the cache grows, and starts again.

    The tokens come from the text, not from the logits, so that every runtime does the same work.
    """

    def __init__(self, run: Run, feeds: Feeds) -> None:
        self._run, self._ids = run, feeds["input_ids"]
        self._cache_names = _cache_names(feeds)
        self._prompt_length = self._ids.shape[1] // 2
        self._position, self._cache = 0, [feeds[name] for name in self._cache_names]
        self._prompt_logits = self._read(self._prompt_length)
        self._prompt_cache = [part.copy() for part in self._cache]

    def _read(self, count: int) -> np.ndarray:
        start, end = self._position, self._position + count
        feeds = dict(zip(self._cache_names, self._cache, strict=True))
        feeds["input_ids"] = self._ids[:, start:end]
        feeds["attention_mask"] = np.ones((1, end), np.int64)
        feeds["position_ids"] = np.arange(start, end)[None]
        logits, *self._cache = self._run(feeds)
        self._position = end
        return logits

    def _rewind(self) -> None:
        self._position, self._cache = self._prompt_length, self._prompt_cache

    def step(self) -> np.ndarray:
        if self._position == self._ids.shape[1]:
            self._rewind()
        return self._read(1)

    def result(self) -> np.ndarray:
        self._rewind()
        logits = np.concatenate([self._prompt_logits, *(self.step() for _ in range(4))], axis=1)
        # A token's logits share a large offset, which means nothing and would hide any error.
        return logits - logits.mean(axis=-1, keepdims=True)


def _cache_names(feeds: Feeds) -> list[str]:
    return [name for name in feeds if name.startswith("past_key_values")]


def workload(model: Path, run: Run) -> Workload:
    """The work for a file of prepare_models.py, from the inputs that lie beside it."""
    with np.load(model.with_name(f"{model.name.split('.')[0]}.inputs.npz")) as file:
        feeds = dict(file)
    return (Decoding if _cache_names(feeds) else SingleRun)(run, feeds)
