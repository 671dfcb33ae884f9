"""Text to tokens and back."""

import codecs
import re
from collections.abc import Collection, Iterable, Iterator
from typing import TypeAlias

from .._errors import InvalidArgumentError
from . import extras
from .vocabulary import OWN, Vocabulary

Part: TypeAlias = str | int
"""Plain text, in which the name of a special token is only text, or a token."""


class Finder:
    """Finds names in a text: of those that start first, the longest."""

    def __init__(self, names: Collection[str]) -> None:
        # One expression for thousands of names would be slow to compile and to run.
        self._names = names
        self._lengths = sorted({len(name) for name in names}, reverse=True)
        initials = re.escape("".join(sorted({name[0] for name in names})))
        self._initials = re.compile(f"[{initials}]" if names else "(?!)")

    def split(self, text: str) -> Iterator[tuple[str, str]]:
        """Pairs of the text before a name and that name. The last has no name."""
        done = 0
        for initial in self._initials.finditer(text):
            if (start := initial.start()) < done:
                continue
            candidates = (text[start : start + length] for length in self._lengths)
            if name := next(filter(self._names.__contains__, candidates), None):
                yield text[done:start], name
                done = start + len(name)
        yield text[done:], ""


class Tokenizer:
    def __init__(self, vocabulary: Vocabulary) -> None:
        extras.require("turning text into tokens", "tokenizers")
        from .merging import Merger

        self._vocabulary = vocabulary
        self._merger = Merger(vocabulary)
        self._special = Finder(vocabulary.special)
        self._added = Finder(vocabulary.added)

    def find_special(self, text: str) -> list[Part]:
        """For text that is trusted to name special tokens."""
        return _parts(self._special, self._vocabulary.special, text)

    def encode(self, parts: Iterable[Part]) -> list[int]:
        pieces: list[Part] = []
        for part in parts:
            if isinstance(part, str):
                _check_encodable(part)
                pieces += _parts(self._added, self._vocabulary.added, part)
            else:
                pieces.append(part)
        texts = [
            self._with_spacing(piece, pieces, index)
            for index, piece in enumerate(pieces)
            if isinstance(piece, str)
        ]
        encoded = iter(self._merger.encode(texts))
        runs = (next(encoded) if isinstance(piece, str) else [piece] for piece in pieces)
        return [token for run in runs for token in run]

    def _with_spacing(self, text: str, pieces: list[Part], index: int) -> str:
        vocabulary = self._vocabulary
        if index > 0 and pieces[index - 1] in vocabulary.strips_after:
            text = text.lstrip()
        if index + 1 < len(pieces) and pieces[index + 1] in vocabulary.strips_before:
            text = text.rstrip()
        if not text or not vocabulary.adds_space:
            return text
        # SentencePiece starts a text with a space. Tokenizers differ on whether each stretch after
        # a special token is a text of its own, and on whether a space that is there will do.
        is_first, is_bare = index == 0, not text.startswith(" ")
        rules = {"every": True, "always": is_bare, "first": is_first and is_bare}
        rule = vocabulary.field("space_prefix", str, "", prefix=OWN)
        # A GGUF file does not say. This choice fits the templates of both Llama 2 and Mistral.
        return f" {text}" if rules.get(rule, is_first or is_bare) else text


def _parts(finder: Finder, tokens: dict[str, int], text: str) -> list[Part]:
    pairs = ((before, tokens.get(name, "")) for before, name in finder.split(text))
    return [part for pair in pairs for part in pair if part != ""]


def _check_encodable(text: str) -> None:
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise InvalidArgumentError(
            f"the text is not valid Unicode: it holds the surrogate {text[error.start]!a}"
        ) from None


class Decoder:
    """Turns tokens into text one by one. The bytes of an unfinished character wait for the rest."""

    def __init__(self, vocabulary: Vocabulary, *, starts_text: bool, special: bool = False) -> None:
        self._vocabulary = vocabulary
        self._shows_special = special
        self._drops_space = starts_text and vocabulary.adds_space
        self._characters = codecs.getincrementaldecoder("utf-8")(errors="replace")

    def add(self, token: int) -> str:
        if self._vocabulary.is_special(token) and not self._shows_special:
            return ""
        data = self._vocabulary.bytes_of(token)
        if data and self._drops_space:
            data, self._drops_space = data.removeprefix(b" "), False
        return self._characters.decode(data)

    def finish(self) -> str:
        return self._characters.decode(b"", final=True)
