"""How far one language model's predictions are from another's."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .model import LanguageModel
from .passages import Passage

# The logits of a whole passage would take hundreds of megabytes.
TOKENS_AT_ONCE = 128


@dataclass(frozen=True)
class LanguageQuality:
    """A quantized language model against its reference, on the same text."""

    tokens: int
    """Those that were predicted: all but the first of each passage."""
    kl_divergence: float
    """The mean of `sum(p * log(p / q))` in nats, where `p` is the reference's prediction."""
    kl_divergence_p99: float
    """One token in a hundred has more."""
    perplexity: float
    reference_perplexity: float
    agreement: float
    """The share of positions at which both models find the same token likeliest."""


def predictions(model: LanguageModel, passages: Iterable[Passage]) -> Iterator[NDArray[np.float32]]:
    """The logits for each token but a passage's first, in pieces."""
    for passage in passages:
        context = model.context()
        for piece in pieces(len(passage)):
            yield context.feed(passage[piece], every=True)


def pieces(length: int) -> list[slice]:
    starts = range(0, length - 1, TOKENS_AT_ONCE)
    return [slice(start, min(start + TOKENS_AT_ONCE, length - 1)) for start in starts]


def measure(
    passages: Iterable[Passage],
    reference: Iterable[NDArray[np.float32]],
    quantized: Iterable[NDArray[np.float32]],
) -> LanguageQuality:
    """The last two are as from `predictions`."""
    following = (each[1:][piece] for each in passages for piece in pieces(len(each)))
    figures = []
    with np.errstate(all="ignore"):  # A broken model gets figures that are not finite.
        for tokens, *logits in zip(following, reference, quantized, strict=True):
            p, q = map(log_softmax, logits)
            rows = np.arange(len(tokens))
            divergences = (np.exp(p) * (p - q)).sum(axis=1, dtype=np.float64)
            is_same = p.argmax(axis=1) == q.argmax(axis=1)
            figures.append([divergences, p[rows, tokens], q[rows, tokens], is_same])
        divergences, expected, actual, is_same = np.hstack(figures)
        return LanguageQuality(
            len(divergences),
            float(np.maximum(divergences.mean(), 0)),
            float(np.maximum(np.quantile(divergences, 0.99), 0)),
            float(np.exp(-actual.mean())),
            float(np.exp(-expected.mean())),
            float(is_same.mean()),
        )


def log_softmax(logits: NDArray[np.float32]) -> NDArray[np.float32]:
    shifted: NDArray[np.float32] = logits - logits.max(axis=1, keepdims=True)
    shifted -= np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return shifted
