"""The rows that need a fresh process: the time to the first token, and the peak memory."""

import time
from functools import partial
from pathlib import Path

import lowbit
from isolation import isolated, status_bytes

from . import texts, with_llama

_PROMPT_TOKENS = 512
_LEAST_SPARE_BYTES = 100e6


def _start_lowbit(path: Path, threads: int) -> float:
    start = time.perf_counter()
    model = lowbit.LanguageModel(path, threads=threads)
    list(model.generate(texts.QUESTION, max_tokens=1))
    return time.perf_counter() - start


def _start_llama(path: Path, threads: int) -> float:
    start = time.perf_counter()
    model = with_llama.Model(path)
    context = with_llama.Context(model, threads, flash_attention=True)
    context.feed(model.tokenize_chat(texts.QUESTION)).argmax()
    return time.perf_counter() - start


def start(path: Path, threads: int, rounds: int, seconds: float) -> dict[str, list[float]]:
    isolated(lambda: len(path.read_bytes()))  # Into the system's cache.
    starts = {"lowbit": _start_lowbit, "llama.cpp": _start_llama}
    times = {name: [] for name in starts}
    while len(times["lowbit"]) < rounds and sum(map(sum, times.values())) <= seconds:
        for name, first_token in starts.items():
            times[name].append(isolated(partial(first_token, path, threads)))
    return times


def memory(path: Path, threads: int) -> dict[str, float]:
    def peak() -> dict[str, float]:
        resident = status_bytes("VmRSS")
        model = lowbit.LanguageModel(path, threads=threads)
        prompt = (model.tokenize(texts.ESSAY) * 2)[:_PROMPT_TOKENS]
        list(model.generate(prompt, max_tokens=2))
        needed = path.stat().st_size + _PROMPT_TOKENS * model.cache_bytes_per_token
        allowed = needed + max(needed / 10, _LEAST_SPARE_BYTES)
        return {"peak": status_bytes("VmHWM") - resident, "allowed": allowed}

    return isolated(peak)
