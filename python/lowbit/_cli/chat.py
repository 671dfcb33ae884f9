"""`lowbit chat`."""

import argparse
import contextlib
import importlib
import sys
from collections.abc import Iterator
from typing import Any

from .._errors import InvalidArgumentError, LimitExceededError
from .._language.model import LanguageModel
from . import arguments, display, language
from .language import answering

_HELP = "Ctrl-C stops an answer, /clear starts over, and Ctrl-D or /exit ends the chat"


def add_parser(commands: arguments.Commands) -> arguments.Parser:
    parser = arguments.add_command(
        commands,
        "chat",
        "talk to a language model",
        "lowbit chat hf://HuggingFaceTB/SmolLM2-360M-Instruct",
        'lowbit chat model.gguf --system "Answer in French." --temperature 0.7',
    )
    language.add_model(parser)
    answering.add_options(parser)
    return parser


def execute(args: argparse.Namespace) -> None:
    options = answering.generation_options(args)
    model = language.load(args)
    if model.chat_template is None:
        raise InvalidArgumentError(
            f"{args.model} has no chat template; `lowbit generate` can continue a text with it"
        )
    conversation = _Conversation(model, answering.first_messages(args), options)
    is_interactive = sys.stdin.isatty()
    for line in _typed_lines() if is_interactive else _piped_lines():
        if line == "/exit":
            return
        if line == "/clear":
            conversation.turns.clear()
        elif line.strip():
            try:
                conversation.answer(line)
            except (KeyboardInterrupt, InvalidArgumentError, LimitExceededError) as error:
                if not is_interactive:
                    raise
                answering.note(str(error) or "stopped")


def _typed_lines() -> Iterator[str]:
    with contextlib.suppress(ImportError):
        importlib.import_module("readline")  # It gives `input` editing, history and long lines.
    answering.note(_HELP)
    while True:
        try:
            yield input("\n> ")
        except EOFError:
            print()
            return
        except UnicodeDecodeError as error:
            answering.note(f"that is not {error.encoding} text")


def _piped_lines() -> Iterator[str]:
    # The tokenizer names any byte that is not text.
    return (line.decode("utf-8-sig", "surrogateescape").rstrip("\r\n") for line in sys.stdin.buffer)


class _Conversation:
    def __init__(
        self, model: LanguageModel, system: list[dict[str, str]], options: dict[str, Any]
    ) -> None:
        self._model = model
        self._system = system
        self._options = options
        self._context = model.context()
        self.turns: list[dict[str, str]] = []
        """The user's and the assistant's messages, by turns."""

    def answer(self, text: str) -> None:
        question = {"role": "user", "content": text}
        self._make_room(question)
        messages = [*self._system, *self.turns, question]
        generation = self._model.generate(messages, context=self._context, **self._options)
        try:
            answering.stream(generation)
        finally:
            if generation.ending or generation.text:
                self.turns += [question, {"role": "assistant", "content": generation.text}]
        if generation.ending == "context_full":
            answering.note("the context is full; the next message pushes the oldest ones out")

    def _make_room(self, question: dict[str, str]) -> None:
        """Forgets the oldest turns if little room is left for the answer."""
        most = self._model.context_length

        def length(forgotten: int) -> int:
            messages = [*self._system, *self.turns[forgotten:], question]
            return len(self._model.tokenize_chat(messages, self._options["template_variables"]))

        room = min(self._options["max_tokens"] or most, most // 4)
        if not self.turns or length(0) + room <= most or length(len(self.turns)) > most:
            return
        # All that stays must be read again, so enough goes that this is seldom needed.
        counts = range(2, len(self.turns), 2)
        forgotten = next((n for n in counts if length(n) <= most // 2), len(self.turns))
        del self.turns[:forgotten]
        answering.note(
            f"forgot the oldest {display.count_text(forgotten, 'message')}, to make room"
        )
