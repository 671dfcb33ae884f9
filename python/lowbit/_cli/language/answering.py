"""What `lowbit chat` and `lowbit generate` share: their options, and streaming an answer."""

import argparse
import json
import sys
from typing import Any

from ..._errors import InvalidArgumentError, LimitExceededError
from ..._language.generation import Generation
from ..._language.model import LanguageModel
from ..._language.sampling import Sampler
from ..._language.stopping import StopStrings
from .. import arguments, display
from . import add_cache

_SAMPLING = {
    "temperature": (float, "T", "0, the default, takes the likeliest token"),
    "top_k": (int, "K", "sample from the K likeliest tokens"),
    "top_p": (float, "P", "sample from the likeliest tokens that together have this probability"),
    "min_p": (float, "P", "leave out tokens less than P times as likely as the best"),
    "repetition_penalty": (float, "R", "above 1, it makes tokens that have occurred less likely"),
    "repetition_window": (int, "N", "the penalty looks at the last N tokens; default: all"),
    "seed": (int, "N", "the same seed gives the same text on every machine"),
}


def add_options(parser: arguments.Parser) -> None:
    add = parser.add_argument
    count: dict[str, Any] = {"type": arguments.positive_int, "metavar": "N"}
    add("--system", metavar="TEXT", help="a system message")
    add("--max-tokens", help="the longest answer", **count)
    add("--stop", action="append", default=[], metavar="TEXT", help="end an answer before this")
    for name, (kind, metavar, text) in _SAMPLING.items():
        add(f"--{name.replace('_', '-')}", type=kind, metavar=metavar, help=text)
    add(
        "--template-variable",
        type=_variable,
        action="append",
        default=[],
        metavar="NAME=JSON",
        help="for the chat template, such as enable_thinking=false",
    )
    speculation = parser.add_mutually_exclusive_group()
    speculation.add_argument("--draft", metavar="MODEL", help="a smaller model that guesses ahead")
    speculation.add_argument("--no-speculation", action="store_true", help="guess no tokens ahead")
    add("--context-length", help="in tokens; default: the model's", **count)
    add_cache(parser)
    arguments.add_threads(parser)
    arguments.add_weight_cache(parser)


def _variable(text: str) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    try:
        return name, json.loads(value)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form NAME=JSON") from None


def generation_options(args: argparse.Namespace) -> dict[str, Any]:
    """Call it before the model is loaded, so that a mistake in them costs no time."""
    sampling = {name: vars(args)[name] for name in _SAMPLING if vars(args)[name] is not None}
    try:
        Sampler(**sampling)
        StopStrings(args.stop)
    except InvalidArgumentError as error:
        raise arguments.UsageError(str(error)) from None
    return sampling | {
        "max_tokens": args.max_tokens,
        "stop": args.stop,
        "speculate": not args.no_speculation,
        "draft": args.draft
        and LanguageModel(args.draft, threads=args.threads, weight_cache=args.weight_cache),
        "template_variables": dict(args.template_variable),
    }


def first_messages(args: argparse.Namespace) -> list[dict[str, str]]:
    return [] if args.system is None else [{"role": "system", "content": args.system}]


def finish(generation: Generation, *, shows: bool) -> None:
    """Runs it to its end, of which a full context is one."""
    try:
        for piece in generation:
            if shows:
                print(display.printable_lines(piece), end="", flush=True)
    except LimitExceededError:
        if generation.ending != "context_full":
            raise


def stream(generation: Generation) -> None:
    """Shows the text as it comes, and then the speed, also after Ctrl-C."""
    try:
        finish(generation, shows=True)
    finally:
        print(flush=True)
        if generation.prompt_seconds:
            note(_speed_text(generation))


def note(text: str) -> None:
    print(f"[{display.printable(text)}]", file=sys.stderr)


def _speed_text(generation: Generation) -> str:
    read = generation.prompt_tokens - generation.reused_tokens
    text = f"prompt: {display.count_text(read, 'token')} at {read / generation.prompt_seconds:.0f}"
    text += " tokens/s"
    if generation.reused_tokens:
        text += f", {generation.reused_tokens} more reused"
    text += f"; answer: {display.count_text(len(generation.tokens), 'token')}"
    rate = generation.tokens_per_second
    return text if rate is None else f"{text} at {rate:.1f} tokens/s"
