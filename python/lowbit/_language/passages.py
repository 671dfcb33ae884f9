"""From a user's text to the passages of tokens on which a model is calibrated or measured."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TypeAlias, TypeVar

from .. import _arguments
from .._errors import InvalidArgumentError
from .._files import read_text

Passage: TypeAlias = list[int]
Texts: TypeAlias = str | os.PathLike[str] | Iterable[str]
"""A text file's path, or the texts themselves."""

LENGTH = 512
"""The tokens of a passage, unless the model's context is shorter."""

# More than a token has on average in any ordinary text.
_CHARACTERS_PER_TOKEN = 8
_Item = TypeVar("_Item")


def text_of(texts: Texts) -> str:
    """The same text however it was saved."""
    if isinstance(texts, str | os.PathLike):
        if isinstance(texts, str) and ("\n" in texts or "\0" in texts):
            raise InvalidArgumentError("a str is taken as a file's path; give texts in a list")
        text = read_text(Path(texts))
    else:
        parts = list(texts) if isinstance(texts, Iterable) else [texts]
        if not all(isinstance(part, str) for part in parts):
            raise InvalidArgumentError("the text must be a file's path, or a list of strings")
        text = "\n\n".join(parts)
    if not text.strip():
        raise InvalidArgumentError("the text is empty")
    return unicodedata.normalize("NFC", re.sub(r"\r\n?", "\n", text)).strip()


def passage_count(samples: int) -> int:
    if (count := _arguments.integer(samples, "samples", bits=32)) < 1:
        raise InvalidArgumentError(f"samples must be at least 1, not {count}")
    return count


def cut(
    text: str, tokenize: Callable[[str], list[int]], start: Passage, count: int, length: int
) -> list[Passage]:
    """At most `count` passages from all over the text, each after the tokens of `start`. Only the
    last of a short text has fewer than `length` tokens, and each has at least two."""
    room = max(length - len(start), 1)
    excerpt = room * _CHARACTERS_PER_TOKEN
    if len(text) > count * excerpt:  # Tokenizing the rest would only take time.
        offsets = (index * len(text) // count for index in range(count))
        text = "\n\n".join(text[offset : offset + excerpt] for offset in offsets)
    tokens = tokenize(text)
    passages = [start + tokens[first : first + room] for first in range(0, len(tokens), room)]
    return evenly([passage for passage in passages if len(passage) > 1], count)


def evenly(items: Sequence[_Item], count: int) -> list[_Item]:
    count = min(count, len(items))
    return [items[index * len(items) // count] for index in range(count)]
