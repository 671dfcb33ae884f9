"""`lowbit generate`."""

import argparse
import sys
from typing import Any

from .._errors import InvalidArgumentError, LimitExceededError
from .._language.generation import Generation
from . import arguments, display, language
from .language import answering


def add_parser(commands: arguments.Commands) -> arguments.Parser:
    parser = arguments.add_command(
        commands,
        "generate",
        "continue a text with a language model, or get its answer to one message",
        'lowbit generate model.gguf "Once upon a time" --max-tokens 100 --temperature 0.8',
        'lowbit generate hf://HuggingFaceTB/SmolLM2-360M-Instruct "Why is the sky blue?" --chat',
        'lowbit generate model.gguf - --system "Correct the typos." < letter.txt',
    )
    language.add_model(parser)
    parser.add_argument("prompt", metavar="PROMPT", help="the text, or - for standard input")
    parser.add_argument(
        "--chat", action="store_true", help="send the text as a user's message; --system does too"
    )
    answering.add_options(parser)
    arguments.add_json(parser)
    return parser


def execute(args: argparse.Namespace) -> None:
    options = answering.generation_options(args)
    text = _standard_input() if args.prompt == "-" else args.prompt
    messages = [*answering.first_messages(args), {"role": "user", "content": text}]
    model = language.load(args)
    generation = model.generate(messages if args.chat or messages[1:] else text, **options)
    if args.json:
        answering.finish(generation, shows=False)
        display.as_json(_report(generation))
    else:
        answering.stream(generation)
    if generation.ending == "context_full":
        raise LimitExceededError(
            f"the text was cut short, since the context is full at {model.context_length} tokens; "
            "use a shorter prompt, or end it with --max-tokens or --stop"
        )


def _standard_input() -> str:
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InvalidArgumentError(f"standard input is not UTF-8 text: {error}") from None


def _report(generation: Generation) -> dict[str, Any]:
    keys = ("text", "tokens", "ending", "prompt_tokens", "prompt_seconds", "tokens_per_second")
    return {key: getattr(generation, key) for key in keys}
