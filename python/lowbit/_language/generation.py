"""The stream of text that `LanguageModel.generate` returns."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from .. import _core
from .._errors import LimitExceededError
from .._session import _handles_signals

if TYPE_CHECKING:
    from .stopping import StopStrings
    from .tokenizer import Decoder


class Generation:
    """An iterator over the pieces of a new text. The model works only while it is iterated."""

    text: str
    """All the pieces so far."""
    tokens: list[int]
    """The new tokens so far, without the one that ended the text."""
    ending: str | None
    """Why it has ended: "stop", "length" or "context_full"; None until then."""
    prompt_tokens: int
    reused_tokens: int
    """Those of the prompt that the context already held."""
    prompt_seconds: float
    """The time to the first new token."""
    seconds: float
    """The time of the tokens after it, without the caller's."""

    def __init__(self) -> None:
        """One that has nothing to give. Call `LanguageModel.generate` instead."""
        self.text, self.tokens, self.ending = "", [], None
        self.prompt_tokens = self.reused_tokens = 0
        self.prompt_seconds = self.seconds = 0.0
        self._timed_tokens = 0
        self._pieces: Iterator[str] = iter(())

    def __iter__(self) -> Generation:
        return self

    def __next__(self) -> str:
        piece = next(self._pieces)
        self.text += piece
        return piece

    @property
    def tokens_per_second(self) -> float | None:
        """The rate after the first token, or None if there was no other."""
        return self._timed_tokens / self.seconds if self._timed_tokens else None

    def _run(
        self,
        context: _core.Context,
        prompt: list[int],
        start: Callable[[list[int]], _core.Generator],
        decoder: Decoder,
        stops: StopStrings,
    ) -> Iterator[str]:
        # The last token is read in any case, for its logits.
        self.reused_tokens = _common_length(context.tokens(), prompt[:-1])
        context.rewind(self.reused_tokens)
        generator = start(prompt[self.reused_tokens :])
        for token in Generation._tokens_of(self, generator):
            self.tokens.append(token)
            if piece := stops.add(decoder.add(token)):
                yield piece
            if stops.found:
                # Speculation may have gone further.
                context.rewind(min(len(context), len(prompt) + len(self.tokens) - 1))
                self.ending = "stop"
                return
        rest = stops.add(decoder.finish()) + stops.finish()
        self.ending = "stop" if stops.found else generator.ending
        if rest:
            yield rest
        if self.ending == "context_full":
            raise LimitExceededError(
                f"the context is full, after a prompt of {len(prompt)} tokens and "
                f"{len(self.tokens)} new ones"
            )

    def _tokens_of(self, generator: _core.Generator) -> Iterator[int]:
        while True:
            start = time.perf_counter()
            tokens = generator.next(_handles_signals())
            seconds = time.perf_counter() - start
            if not self.tokens:
                self.prompt_seconds = seconds
            elif tokens:
                self.seconds += seconds
                self._timed_tokens += len(tokens)
            if not tokens:
                return
            yield from tokens


def _common_length(first: list[int], second: list[int]) -> int:
    differences = (i for i, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))
