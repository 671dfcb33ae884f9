"""`lowbit.LanguageModel`."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .. import _arguments, _core, _weight_cache
from .._errors import InvalidArgumentError, LimitExceededError
from .._session import NodeReport, _handles_signals, _whole_number
from .._weight_cache import Folder, WeightCacheReport
from .context import Context, engine_of, token_list
from .generation import Generation
from .sampling import Sampler
from .stopping import StopStrings
from .tokenizer import Decoder

Messages: TypeAlias = Sequence[Mapping[str, Any]]

CACHES = ("f16", "int8")


class LanguageModel:
    """A model that predicts the next token. Many threads may use one at once."""

    def __init__(
        self,
        model: str | os.PathLike[str],
        *,
        threads: int | None = None,
        context_length: int | None = None,
        cache: str = "f16",
        memory_limit: int | None = None,
        weight_cache: Folder | None = None,
        weight_cache_limit: int | None = None,
    ) -> None:
        """Loads a GGUF or ONNX file, a model's folder, or hf://OWNER/REPO[/PATH].

        Safetensors are converted to a Q8_0 GGUF file in the user's cache, once. `context_length`
        is the most tokens that a context holds, by default the model's own. `cache` is the type of
        the stored keys and values: "f16", or "int8" for about half the memory. `weight_cache`
        is a folder for the packed weights; it and its limit are as in `SessionOptions`.
        """
        from .locating import locate  # These would slow down `import lowbit`.
        from .text import Text

        _arguments.choice(cache, CACHES, "cache")
        limits = (
            _whole_number("the thread count", threads or 0, bits=31),
            _whole_number("the memory limit", memory_limit or 0, bits=63),
        )
        length = _whole_number("the context length", context_length or 0, bits=31)
        on_disk = _weight_cache.core_arguments(weight_cache, weight_cache_limit)
        located = locate(model)
        length = length or located.stated_context_length()
        self._path = located.file
        self._text = Text(located)
        preparing = threading.Thread(target=self._text.prepare)
        preparing.start()
        try:
            self._engine = _core.LanguageModel(
                os.fsencode(located.file), *limits, length, cache, *on_disk
            )
        finally:
            preparing.join()

    @property
    def path(self) -> Path:
        """The GGUF or ONNX file that was loaded."""
        return self._path

    @property
    def vocabulary_size(self) -> int:
        """The number of logits for each position."""
        return self._engine.vocabulary_size

    @property
    def context_length(self) -> int:
        """The most tokens that a context holds."""
        return self._engine.context_length

    @property
    def threads(self) -> int:
        """The most threads that one call uses."""
        return self._engine.threads

    @property
    def cache_bytes_per_token(self) -> int:
        """By how much a context grows with each token."""
        return self._engine.cache_bytes_per_token

    @property
    def weight_cache(self) -> WeightCacheReport:
        """What loading did with the folder of packed weights."""
        return WeightCacheReport._from_core(*self._engine.weight_cache())

    @property
    def chat_template(self) -> str | None:
        """The Jinja source that turns messages into a prompt, if the model has one."""
        return self._text.vocabulary.template

    @property
    def stop_tokens(self) -> list[int]:
        """The tokens with which the model ends a text or its turn."""
        return sorted(
            token for token in self._text.vocabulary.stops if token < self.vocabulary_size
        )

    def tokenize(self, text: str, *, begin: bool = True, special: bool = False) -> list[int]:
        """The tokens of a text, after the model's start token if it has one and `begin` is true.

        Names such as <|im_end|> stay text, unless `special` is true.
        """
        if not isinstance(text, str):
            raise InvalidArgumentError(f"the text must be a str, not {type(text).__name__}")
        tokenizer = self._text.tokenizer
        tokens = tokenizer.encode(tokenizer.find_special(text) if special else [text])
        start = self._text.start if begin else []
        return tokens if tokens[:1] == start else start + tokens

    def tokenize_chat(
        self, messages: Messages, template_variables: Mapping[str, Any] | None = None
    ) -> list[int]:
        """The prompt to which the model answers as the assistant, by its chat template."""
        if not isinstance(messages, list | tuple):
            raise InvalidArgumentError(
                f"the messages must be a list, not {type(messages).__name__}"
            )
        return self._text.template.encode(messages, template_variables or {})

    def detokenize(self, tokens: Iterable[int], *, special: bool = False) -> str:
        """The text of tokens. Special ones are left out, unless `special` is true."""
        decoder = Decoder(self._text.vocabulary, starts_text=True, special=special)
        pieces = [decoder.add(token) for token in token_list(tokens, self.vocabulary_size)]
        return "".join(pieces) + decoder.finish()

    def context(self) -> Context:
        """An empty context."""
        return Context(self)

    def feed(
        self, contexts: Sequence[Context], tokens: Sequence[Iterable[int]], *, every: bool = False
    ) -> list[NDArray[np.float32]]:
        """`Context.feed` for several contexts, each with its own tokens, in one pass over the
        weights. Each gets the logits that it would get alone."""
        if len(contexts) != len(tokens):
            raise InvalidArgumentError(
                f"there are {len(contexts)} contexts, but {len(tokens)} lists of tokens"
            )
        engines = [engine_of(context, self) for context in contexts]
        lists = [token_list(each, self.vocabulary_size) for each in tokens]
        return _core.feed_together(engines, lists, bool(every), _handles_signals()) if lists else []

    def generate(
        self,
        prompt: str | Messages | Iterable[int],
        *,
        max_tokens: int | None = None,
        temperature: float = 0.0,
        top_k: int = 0,
        top_p: float = 1.0,
        min_p: float = 0.0,
        repetition_penalty: float = 1.0,
        repetition_window: int = 0,
        seed: int | None = None,
        stop: str | Iterable[str] | None = None,
        speculate: bool = True,
        draft: LanguageModel | None = None,
        context: Context | None = None,
        template_variables: Mapping[str, Any] | None = None,
    ) -> Generation:
        """Streams the answer to a list of messages, or the continuation of a text or of tokens.

        With a `context`, the start that the prompt shares with it is not read again, and the rest
        of it is replaced. `speculate` and `draft` change the speed and no token. If the context
        fills up, the iterator raises `LimitExceededError` after its last piece.
        """
        sampler = Sampler(
            temperature=temperature,
            top_k=top_k,
            top_p=top_p,
            min_p=min_p,
            repetition_penalty=repetition_penalty,
            repetition_window=repetition_window,
            seed=seed,
        )
        limit = 0 if max_tokens is None else _whole_number("max_tokens", max_tokens, bits=63)
        stops = StopStrings(() if stop is None else stop)
        if not isinstance(draft, LanguageModel | None):
            raise InvalidArgumentError(f"draft must be a LanguageModel, not {type(draft).__name__}")
        engine = engine_of(self.context() if context is None else context, self)
        is_chat = isinstance(prompt, Mapping) or (
            isinstance(prompt, list | tuple) and any(isinstance(each, Mapping) for each in prompt)
        )
        tokens = self._prompt_tokens(prompt, is_chat, template_variables)
        decoder = Decoder(self._text.vocabulary, starts_text=is_chat)
        options = (sampler._sampling, limit, self.stop_tokens, bool(speculate))

        def start(rest: list[int]) -> _core.Generator:
            return _core.Generator(engine, rest, *options, draft._engine if draft else None)

        generation = Generation()
        generation.prompt_tokens = len(tokens)
        if max_tokens == 0:
            generation.ending = "length"
        else:
            # A cycle would keep the cache of an abandoned stream until the collector runs.
            unowned = weakref.proxy(generation)
            generation._pieces = Generation._run(unowned, engine, tokens, start, decoder, stops)
        return generation

    def _prompt_tokens(
        self, prompt: Any, is_chat: bool, template_variables: Mapping[str, Any] | None
    ) -> list[int]:
        if is_chat:
            prompt = self.tokenize_chat(prompt, template_variables)
        elif isinstance(prompt, str):
            prompt = self.tokenize(prompt)
        tokens = token_list(prompt, self.vocabulary_size)
        if not tokens:
            raise InvalidArgumentError("the prompt is empty")
        if len(tokens) > self.context_length:
            raise LimitExceededError(
                f"the prompt has {len(tokens)} tokens, but the context is full at "
                f"{self.context_length}"
            )
        return tokens

    def describe(self, tokens: int = 1) -> list[NodeReport]:
        """The nodes that run in a step of that many tokens, in order."""
        return self.profile(tokens, runs=0)

    def profile(self, tokens: int = 1, runs: int = 20) -> list[NodeReport]:
        """Runs such a step `runs` times, and reports each node with its median time."""
        counts = (_whole_number("tokens", tokens, bits=31), _whole_number("runs", runs, bits=31))
        return [NodeReport(*node) for node in self._engine.profile(*counts)]
