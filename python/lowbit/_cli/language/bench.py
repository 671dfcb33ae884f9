"""`lowbit bench` on a language model."""

import argparse
import dataclasses
import statistics
import time

import numpy as np

from ... import __version__
from ..._errors import LimitExceededError
from ..._language.model import LanguageModel
from ..._session import NodeReport
from ..._timing import describe_machine
from .. import arguments, display, files, trace
from . import add_cache, load, refuse_options

_PROMPT_TOKENS = 512
_NEW_TOKENS = 64
_ROUNDS = 3


def add_options(parser: arguments.Parser) -> None:
    group = parser.add_argument_group("language models")
    for flag, default in (("--prompt-tokens", _PROMPT_TOKENS), ("--new-tokens", _NEW_TOKENS)):
        text = f"default: {default}"
        group.add_argument(flag, type=arguments.positive_int, metavar="N", help=text)
    add_cache(group)


def check_unused(args: argparse.Namespace) -> None:
    for name in ("prompt_tokens", "new_tokens", "cache"):
        if vars(args)[name]:
            raise arguments.UsageError(f"--{name.replace('_', '-')} is only for language models")


def show(args: argparse.Namespace) -> list[NodeReport]:
    """Prints the JSON, or all the text up to a profile, whose nodes it then returns."""
    refuse_options({"an input": args.inputs, "--shape": args.shapes, "--against": args.against})
    model = load(args)
    if args.trace:
        files.check_target(args.trace, "--trace", [model.path, *model.path.parent.glob("*.gguf")])
    rounds = args.rounds or _ROUNDS
    counts = {
        "prompt": args.prompt_tokens or min(_PROMPT_TOKENS, max(model.context_length // 2, 1)),
        "generation": args.new_tokens or min(_NEW_TOKENS, model.context_length // 2),
    }
    rates = dict(
        zip(counts, _measure(model, counts["prompt"], counts["generation"], rounds), strict=True)
    )
    nodes = model.profile(1, rounds) if args.profile or args.trace else None
    if args.trace and nodes:
        title = f"{model.path.name}, lowbit {__version__}, {display.machine_text(model.threads)}"
        trace.write(args.trace, nodes, title, rounds)
    if args.json:
        phases = {
            phase: {"tokens": counts[phase], "tokens_per_second": statistics.median(x), "rounds": x}
            for phase, x in rates.items()
        }
        listed = [dataclasses.asdict(node) for node in nodes] if nodes else None
        setting = {"machine": describe_machine(), "threads": model.threads}
        display.as_json({**setting, **phases, "nodes": listed})
        return []
    display.line(display.machine_text(model.threads))
    display.line()
    numeric = ("tokens", "tokens/s", "slowest round", "fastest round")
    rows = [
        [phase, str(counts[phase]), *(f"{pick(x):.1f}" for pick in (statistics.median, min, max))]
        for phase, x in rates.items()
    ]
    display.table(["phase", *numeric], rows, numeric=numeric)
    return nodes if nodes and args.profile else []


def _measure(
    model: LanguageModel, prompt: int, new: int, rounds: int
) -> tuple[list[float], list[float]]:
    """By round, the tokens a second of a prompt, and of the single steps after it."""
    if prompt + new > model.context_length:
        raise LimitExceededError(
            f"{prompt} and {new} tokens do not fit the context, which holds {model.context_length}"
        )
    tokens = np.random.default_rng(0).integers(model.vocabulary_size, size=prompt + new).tolist()
    context = model.context()
    context.feed(tokens[:1])  # It wakes the workers.
    reading, writing = [], []
    for _ in range(rounds):
        context.rewind(0)
        start = time.perf_counter()
        context.feed(tokens[:prompt])
        middle = time.perf_counter()
        for token in tokens[prompt:]:
            context.feed([token])
        reading.append(prompt / (middle - start))
        writing.append(new / (time.perf_counter() - middle))
    return reading, writing
