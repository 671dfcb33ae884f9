"""A model's side of text. What is wrong with it is reported only when text is used, since a caller
with tokens of their own needs none of it."""

import contextlib
import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from .. import _core
from .._errors import InvalidArgumentError
from . import rendering
from .chat_template import ChatTemplate
from .json_files import blaming
from .locating import Located
from .passages import LENGTH, Passage, cut
from .tokenizer import Tokenizer
from .tokenizer_files import tokenizer_metadata
from .vocabulary import Vocabulary


class Text:
    def __init__(self, located: Located) -> None:
        self._located = located

    def prepare(self) -> None:
        """Does ahead what the first text would wait for. What fails here fails again then."""
        with contextlib.suppress(Exception):
            rendering.prepare()  # It takes the longest, so it does not wait to see a template.
        with contextlib.suppress(Exception):
            _ = self.tokenizer

    @property
    def _source(self) -> Path:
        return self._located.tokenizer_folder or self._located.file

    @cached_property
    def _metadata(self) -> Mapping[str, Any]:
        if self._located.tokenizer_folder:
            return tokenizer_metadata(self._located.tokenizer_folder)
        return _core.read_gguf(os.fsencode(self._located.file))[0]

    @cached_property
    def vocabulary(self) -> Vocabulary:
        metadata = self._metadata
        with blaming(self._source):
            return Vocabulary(metadata)

    @property
    def start(self) -> list[int]:
        """The tokens before any text."""
        first = self.vocabulary.begin if self.vocabulary.adds_begin else None
        return [] if first is None else [first]

    @cached_property
    def tokenizer(self) -> Tokenizer:
        with blaming(self._source):
            return Tokenizer(self.vocabulary)

    def passages(self, text: str, count: int, length: int = LENGTH) -> list[Passage]:
        return cut(text, lambda part: self.tokenizer.encode([part]), self.start, count, length)

    @cached_property
    def template(self) -> ChatTemplate:
        if self.vocabulary.template is None:
            raise InvalidArgumentError(
                f"{self._source} has no chat template, so it can only continue a plain text"
            )
        return ChatTemplate(self.vocabulary.template, self.vocabulary, self.tokenizer)
