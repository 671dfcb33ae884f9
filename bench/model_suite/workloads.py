"""What each model is given to do, whichever runtime does it."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from . import files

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
        return self.step().copy()  # A runtime may write the next one over it.


class Decoding:
    """Reads half a text at once, then a token a step while the cache grows, and starts again.

    The tokens come from the text, not from the logits, so that every runtime does the same work.
    """

    def __init__(self, run: Run, feeds: Feeds) -> None:
        self._run, self._ids = run, feeds["input_ids"]
        self._cache_names = cache_names(feeds)
        self._prompt_length = self._ids.shape[1] // 2
        self._position, self._cache = 0, [feeds[name] for name in self._cache_names]
        self._prompt_logits = self._read(self._prompt_length)
        self._prompt_cache = [part.copy() for part in self._cache]

    def _read(self, count: int) -> np.ndarray:
        start, end = self._position, self._position + count
        feeds = dict(zip(self._cache_names, self._cache, strict=True))
        feeds["input_ids"] = self._ids[:, start:end]
        feeds["attention_mask"] = np.ones((len(self._ids), end), np.int64)
        feeds["position_ids"] = np.arange(start, end)[None].repeat(len(self._ids), axis=0)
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


class Transcribing(Decoding):
    """The same for a merged decoder, whose first run also makes the encoder's keys and values."""

    def __init__(self, run: Run, feeds: Feeds) -> None:
        self._states = feeds["encoder_hidden_states"]
        super().__init__(run, feeds)

    def _read(self, count: int) -> np.ndarray:
        start, end = self._position, self._position + count
        feeds = dict(zip(self._cache_names, self._cache, strict=True))
        feeds["input_ids"] = self._ids[:, start:end]
        feeds["encoder_hidden_states"] = self._states
        feeds["use_cache_branch"] = np.array([start > 0])
        logits, *outputs = self._run(feeds)
        self._cache = [
            feeds[name] if start and ".encoder." in name else output
            for name, output in zip(self._cache_names, outputs, strict=False)
        ]
        self._position = end
        return logits


def is_transcription(feeds: Feeds) -> bool:
    return "encoder_hidden_states" in feeds


def cache_names(feeds: Feeds) -> list[str]:
    return [name for name in feeds if name.startswith("past_key_values")]


def feeds_of(model: Path) -> Feeds:
    """The real input that lies beside a file of prepare_models.py."""
    with np.load(files.inputs_of(model)) as file:
        return dict(file)


def workload(model: Path, run: Run, batch: int = 1) -> Workload:
    """The work for such a file, on `batch` copies of its input."""
    feeds = {name: array.repeat(batch, axis=0) for name, array in feeds_of(model).items()}
    if is_transcription(feeds):
        return Transcribing(run, feeds)
    return (Decoding if cache_names(feeds) else SingleRun)(run, feeds)
