"""The rows that are measured on loaded models. Times are by contestant, and then by round."""

import itertools
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

import lowbit
import probes
from lowbit._timing import _wait_until_idle
from parts import Arguments

from . import texts, with_llama
from .files import GENAI, Case, made

Times = dict[str, list[float]]

READ = "plain read"
PROMPT_TOKENS = 512
LONG_CONTEXT = 2048
CONTEXTS = 8

_SHORT_CONTEXT = 16
_STEPS = 8
_ANSWER_TOKENS = 400
_PLAIN_TOKENS = 48
_FREE_TOKENS = 96


def _seconds_of(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


class Race:
    """A method for each row."""

    def __init__(self, case: Case, args: Arguments) -> None:
        self._case, self._args = case, args
        self._path = case.model()
        self._model = lowbit.LanguageModel(self._path, threads=args.threads)
        self._essay = self._model.tokenize(texts.ESSAY)
        self._tokens = list(itertools.islice(itertools.cycle(self._essay), 2 * LONG_CONTEXT))

    @cached_property
    def _contexts(self) -> dict[str, Any]:
        contexts: dict[str, Any] = {"lowbit": self._model.context()}
        if self._case.form == GENAI:
            from . import with_genai

            contexts["GenAI"] = with_genai.Context(self._path, self._args.threads)
        else:
            peer = partial(with_llama.Context, with_llama.Model(self._path), self._args.threads)
            contexts["llama.cpp"] = peer(flash_attention=False)
            contexts["llama.cpp-flash"] = peer(flash_attention=True)
        for context in contexts.values():
            context.feed(self._tokens[:_SHORT_CONTEXT])  # It touches all the weights.
        return contexts

    def _take_turns(self, turns: Mapping[str, Callable[[], float]]) -> Times:
        times: Times = {name: [] for name in turns}
        order, deadline = list(turns), time.perf_counter() + self._args.seconds
        for _ in range(self._args.rounds):
            for name in order:
                _wait_until_idle()
                times[name].append(turns[name]())
            order.reverse()
            if time.perf_counter() > deadline:
                break
        return times

    def prompt(self) -> Times:
        def read(context: Any) -> float:
            context.rewind(0)
            return _seconds_of(lambda: context.feed(self._tokens[:PROMPT_TOKENS])) / PROMPT_TOKENS

        return self._take_turns({name: partial(read, x) for name, x in self._contexts.items()})

    def generation(self) -> Times:
        for context in self._contexts.values():
            context.rewind(0)
            context.feed(self._tokens[:_SHORT_CONTEXT])
        turns = self._stepping(_SHORT_CONTEXT)
        if self._path.is_file() and probes.can_measure_limits():
            turns[READ] = self._reading()
        return self._take_turns(turns)

    def long(self) -> Times:
        for name, context in self._contexts.items():
            context.rewind(0)
            if not isinstance(context, with_llama.Context):
                context.feed(self._tokens[:LONG_CONTEXT])
                continue

            def fill(target: Path, context: with_llama.Context = context) -> None:
                context.feed(self._tokens[:LONG_CONTEXT])
                context.save(target)

            # The values in a cache do not change the time, so one serves all of a model's files.
            context.restore(made(self._case.beside(f"{name}.state"), fill))
        return self._take_turns(self._stepping(LONG_CONTEXT))

    def _stepping(self, length: int) -> dict[str, Callable[[], float]]:
        def step(context: Any) -> float:
            context.rewind(length)
            assert len(context) == length
            tokens = self._tokens[length : length + _STEPS]
            return float(np.median([_seconds_of(partial(context.feed, [x])) for x in tokens]))

        return {name: partial(step, context) for name, context in self._contexts.items()}

    def _reading(self) -> Callable[[], float]:
        threads = self._args.threads
        shares = [probes.reading(self._path.stat().st_size // threads) for _ in range(threads)]

        def repeat(share: probes.Loop) -> float:
            return float(np.median([_seconds_of(share.run) for _ in range(_STEPS)]))

        def read() -> float:
            with ThreadPoolExecutor(threads) as pool:
                return max(pool.map(repeat, shares))

        return read

    def typos(self) -> Times:
        generate = partial(self._model.generate, texts.with_typos(), context=self._model.context())
        guessed = generate(max_tokens=_ANSWER_TOKENS)
        list(guessed)
        # Plain steps all cost about the same, and the first ones the least.
        plain = generate(max_tokens=_PLAIN_TOKENS, speculate=False)
        list(plain)
        if plain.tokens != guessed.tokens[:_PLAIN_TOKENS]:
            raise RuntimeError("speculation changed a token")
        return {"lowbit": [1 / guessed.tokens_per_second], "plain": [1 / plain.tokens_per_second]}

    def free(self) -> Times:
        """The two take turns piece by piece, since a difference of 3% is less than the drift."""
        generate = partial(self._model.generate, texts.FREE_TEXT, max_tokens=_FREE_TOKENS)
        both = {"lowbit": generate(), "plain": generate(speculate=False)}
        if any(guessed != plain for guessed, plain in zip(*both.values(), strict=True)):
            raise RuntimeError("speculation changed a token")
        return {name: [1 / generation.tokens_per_second] for name, generation in both.items()}

    def batch(self) -> Times:
        first = self._model.context()
        first.feed(self._tokens[:_SHORT_CONTEXT])
        contexts = [first.copy() for _ in range(CONTEXTS)]

        def step(count: int) -> float:
            tokens = [[token] for token in self._tokens[:count]]
            feed = partial(self._model.feed, contexts[:count], tokens)
            return float(np.median([_seconds_of(feed) for _ in range(_STEPS // 2)])) / count

        return self._take_turns({"lowbit": partial(step, CONTEXTS), "alone": partial(step, 1)})

    def divergence(self) -> dict[str, float]:
        def run_in_float(target: Path) -> None:
            model = with_llama.Model(self._case.floats())
            context = with_llama.Context(model, self._args.threads, flash_attention=False)
            np.save(target, context.feed(self._essay, every=True))

        exact = _log_softmax(np.load(made(self._case.beside("logits.npy"), run_in_float)))
        results = {}
        for name in ("lowbit", "llama.cpp"):
            self._contexts[name].rewind(0)
            rounded = _log_softmax(self._contexts[name].feed(self._essay, every=True))
            results[name] = float((np.exp(exact) * (exact - rounded)).sum(axis=1).mean())
        return results


def _log_softmax(logits: np.ndarray) -> np.ndarray:
    shifted = logits - logits.max(axis=1, keepdims=True).astype(np.float64)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
