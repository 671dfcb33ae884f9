"""The state of one text."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._errors import InvalidArgumentError
from .._session import _handles_signals, _whole_number

if TYPE_CHECKING:
    from .model import LanguageModel


def token_list(tokens: Iterable[Any], vocabulary_size: int) -> list[int]:
    try:
        if isinstance(tokens, str | bytes):
            raise TypeError
        values = list(map(operator.index, tokens))
    except TypeError:
        hint = "; `tokenize` makes one of a text" if isinstance(tokens, str) else ""
        raise InvalidArgumentError(f"the tokens must be a flat list of integers{hint}") from None
    for token in (min(values), max(values)) if values else ():
        if not 0 <= token < vocabulary_size:
            raise InvalidArgumentError(
                f"token {token} is out of range: the vocabulary has {vocabulary_size} tokens"
            )
    return values


class Context:
    """The tokens that a model has read, with their key-value cache. `len` counts them.

    Many contexts may share a model, from any threads, but each serves one thread at a time.
    """

    def __init__(self, model: LanguageModel) -> None:
        """An empty context, as from `model.context()`."""
        self._model = model
        self._context = model._engine.context()

    def __len__(self) -> int:
        return len(self._context)

    def __copy__(self) -> Context:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Context:
        return self.copy()

    @property
    def tokens(self) -> list[int]:
        """All that it has read."""
        return self._context.tokens()

    def feed(self, tokens: Iterable[int], *, every: bool = False) -> NDArray[np.float32]:
        """Reads more tokens, and returns the logits after the last, or with `every` after each.

        After an error or Ctrl-C, the context is as it was.
        """
        values = token_list(tokens, self._model.vocabulary_size)
        return self._context.feed(values, bool(every), _handles_signals())

    def copy(self) -> Context:
        """A context with the same tokens, which goes its own way from here."""
        other = Context.__new__(Context)
        other._model, other._context = self._model, self._context.copy()
        return other

    def rewind(self, keep: int) -> None:
        """Forgets all but the first `keep` tokens."""
        self._context.rewind(_whole_number("the number of tokens to keep", keep, bits=63))


def engine_of(context: Context, model: LanguageModel) -> _core.Context:
    if not isinstance(context, Context) or context._model is not model:
        raise InvalidArgumentError("a context must come from this model's `context()`")
    return context._context
