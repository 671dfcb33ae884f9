"""A conversation as tokens, of which only the template's own can be special.

The template gets the messages with a stand-in for each character that could open a special token's
name, such as "<". Special tokens are found in its output, and only then do the characters return.
So no name comes of a message, even in pieces that the template joins.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from .._errors import InvalidArgumentError
from . import rendering
from .tokenizer import Finder, Part, Tokenizer
from .vocabulary import Vocabulary

Message: TypeAlias = Mapping[str, Any]

_TAG = re.compile(r"<[^<>\s]{1,40}>|\[[^\[\]\s]{1,40}\]")
# Rare ideographs. Unlike private-use characters, they pass through Python's repr as they are.
_STAND_INS = range(0x20000, 0x2A6D7)


class ChatTemplate:
    def __init__(self, source: str, vocabulary: Vocabulary, tokenizer: Tokenizer) -> None:
        self._source = source
        self._tokenizer = tokenizer
        special = vocabulary.special
        marks = {"bos": vocabulary.begin, "eos": vocabulary.end, "unk": vocabulary.unknown}
        self._names = {
            f"{mark}_token": vocabulary.tokens[token]
            for mark, token in marks.items()
            if token is not None
        }
        self._initials = {name[0] for name in special}
        # Hiding a letter or a space everywhere would hide the roles from the template too.
        worded = {name for name in special if name[0].isalnum() or name[0].isspace()}
        signs = self._initials - {name[0] for name in worded}
        # The template may look for tags such as </think> in a message.
        tags = set(_TAG.findall(source))
        self._tags = tags - {name[: len(tag)] for tag in tags for name in special}
        self._tags = {tag for tag in self._tags if not any(name in tag for name in special)}
        self._finder = Finder(self._tags | worded | signs)

    def encode(self, messages: Sequence[Message], variables: Mapping[str, Any]) -> list[int]:
        _check(messages)
        given = {**variables, "messages": messages}
        used = set(self._source)
        _map_texts(given, used.update)
        free = (chr(code) for code in _STAND_INS if chr(code) not in used)
        stand_ins = dict(zip(self._initials, free, strict=False))
        if len(stand_ins) < len(self._initials):
            raise InvalidArgumentError("the messages hold too many different characters")

        def hidden(text: str) -> Iterator[str]:
            for before, name in self._finder.split(text):
                is_kept = not name or name in self._tags
                yield before + (name if is_kept else stand_ins[name[0]] + name[1:])

        usual = {"add_generation_prompt": True, "tools": None, "documents": None} | self._names
        safe = _map_texts(given, lambda text: "".join(hidden(text)))
        parts: list[Part] = self._tokenizer.find_special(
            rendering.render(self._source, usual | safe)
        )
        back = {ord(stand_in): initial for initial, stand_in in stand_ins.items()}
        return self._tokenizer.encode(p.translate(back) if isinstance(p, str) else p for p in parts)


def _check(messages: Sequence[Message]) -> None:
    if not messages:
        raise InvalidArgumentError("there are no messages")
    for index, message in enumerate(messages):
        if not isinstance(message, Mapping) or not isinstance(message.get("role"), str):
            raise InvalidArgumentError(
                f'message {index} must be a dict such as {{"role": "user", "content": "Hello"}}'
            )
        if message.get("content") is None and not message.get("tool_calls"):
            raise InvalidArgumentError(f'message {index} has no "content"')


def _map_texts(value: object, change: Callable[[str], object]) -> Any:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, Mapping):
        return {change(str(key)): _map_texts(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_map_texts(item, change) for item in value]
    if value is None or isinstance(value, int | float):
        return value
    raise InvalidArgumentError(
        f"a chat template takes strings, numbers, lists and dicts, not {type(value).__name__}"
    )
