"""Byte-pair encoding of plain text, by the tokenizers package.

Building a tokenizer for a whole vocabulary takes longer than loading a small model. But only tokens
that occur in a text can come of it, so a tokenizer of those alone gives the same result. The first
few texts each get such a one, and the whole is built only once it pays.
"""

import itertools
import json
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import tokenizers

from .._errors import InvalidModelError
from . import splitting
from .vocabulary import BYTE_CHARACTERS, SPACE, Kind, Vocabulary

_CALLS_BEFORE_THE_WHOLE = 64
_LONG_TEXT = 20_000
_KEY_LENGTH = 4
# Bounds the work on a damaged vocabulary. Real tokens have a few dozen characters at most.
_LONGEST_PART = 256


class Merger:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._splitting = None
        if vocabulary.byte_level:
            self._splitting = splitting.named(vocabulary.field("pre", str, "default"))
            self._merges = vocabulary.texts("merges", may_be_empty=True)
            self._merged = [merge.replace(" ", "") for merge in self._merges]
        else:
            self._scores = vocabulary.numbers("scores", 0)
        # No merge may give a special token, whose name would then not stay text.
        is_plain = vocabulary.kinds == Kind.NORMAL
        is_plain[list(vocabulary.special.values())] = False
        self._plain: list[int] = np.flatnonzero(is_plain).tolist()
        self._keys = [vocabulary.tokens[token][:_KEY_LENGTH] for token in self._plain]
        self._fallbacks: list[int] = np.flatnonzero(vocabulary.kinds == Kind.BYTE).tolist()
        self._calls = itertools.count()
        self._whole: tuple[Any, list[int]] | None = None

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        if self._splitting is None:
            texts = [text.replace(" ", SPACE) for text in texts]
        elif self._splitting.composes:
            texts = [unicodedata.normalize("NFC", text) for text in texts]
        joined = "".join(texts)
        if not joined:
            return [[] for _ in texts]
        is_worth_it = len(joined) > _LONG_TEXT or next(self._calls) >= _CALLS_BEFORE_THE_WHOLE
        if self._whole is None and is_worth_it:
            self._whole = self._build(self._plain)
        tokenizer, tokens = self._whole or self._build(self._occurring_in(joined))
        return [[tokens[index] for index in tokenizer.encode(text).ids] for text in texts]

    def _occurring_in(self, text: str) -> list[int]:
        """At least those tokens, and each that a merge on the way to one of them reads."""
        if self._splitting:
            text = text.encode().decode("latin-1").translate(BYTE_CHARACTERS)
        found = self._substrings_of(text)
        # A vocabulary may lack rare bytes. They are dropped, and their neighbours can then merge.
        lacking = set(text) - {self._vocabulary.tokens[token] for token in found}
        if lacking and not self._fallbacks:
            return self._substrings_of(text.translate(dict.fromkeys(map(ord, lacking))))
        return found

    def _substrings_of(self, text: str) -> list[int]:
        lengths = range(1, _KEY_LENGTH + 1)
        keys = {text[start : start + n] for start in range(len(text)) for n in lengths}
        names = self._vocabulary.tokens
        likely = itertools.compress(self._plain, map(keys.__contains__, self._keys))
        return [token for token in likely if names[token] in text]

    def _build(self, plain: list[int]) -> tuple[Any, list[int]]:
        """A tokenizer that numbers its tokens from 0, and the model's token for each of them."""
        vocabulary = self._vocabulary
        by_name = {vocabulary.tokens[token]: token for token in plain}
        by_name.pop("", None)
        model: dict[str, Any] = {"type": "BPE"}
        words = None
        if self._splitting:
            model |= {"merges": self._listed(by_name), "ignore_merges": self._splitting.whole_words}
            words = _byte_level_words(self._splitting.patterns)
        else:
            model |= {"merges": self._ranked(by_name), "byte_fallback": bool(self._fallbacks)}
            by_name |= {vocabulary.tokens[token]: token for token in self._fallbacks}
            if vocabulary.unknown is not None:
                by_name["<unknown token>"] = vocabulary.unknown  # No text here has a space.
                model |= {"unk_token": "<unknown token>", "fuse_unk": True}
        model["vocab"] = dict(zip(by_name, itertools.count()))
        description: dict[str, Any] = {"version": "1.0", "added_tokens": []}
        description |= {"pre_tokenizer": words, "model": model}
        try:
            tokenizer: Any = tokenizers.Tokenizer.from_str(json.dumps(description))
            # Version 1 needs this step, and transformers still asks for a version before it.
            tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
        except Exception as error:  # The package raises plain Exceptions.
            raise InvalidModelError(f"the model's tokenizer is damaged: {error}") from None
        return tokenizer, list(by_name.values())

    def _listed(self, names: dict[str, int]) -> list[list[str]]:
        merges = itertools.compress(self._merges, map(names.__contains__, self._merged))
        pairs = (merge.split(" ") for merge in merges)
        return [pair for pair in pairs if len(pair) == 2 and pair[0] in names and pair[1] in names]

    def _ranked(self, names: dict[str, int]) -> list[list[str]]:
        """SentencePiece merges the pair whose result has the best score, and of equals the first.
        A list of merges does the same for runs of one character if longer left parts come first."""
        ranked = [
            (-score, -cut, names[name], [name[:cut], name[cut:]])
            for name, score in zip(names, self._scores[list(names.values())].tolist(), strict=True)
            for cut in range(1, min(len(name), _LONGEST_PART))
            if name[:cut] in names and name[cut:] in names
        ]
        return [pair for *_, pair in sorted(ranked)]


def _byte_level_words(patterns: Sequence[str]) -> dict[str, Any]:
    stages: list[dict[str, Any]] = [
        {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}
        for pattern in patterns
    ]
    stages.append(
        {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False}
    )
    return {"type": "Sequence", "pretokenizers": stages}
