"""A model's tokens, as the metadata of a GGUF file describes them."""

import re
from collections.abc import Mapping
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np

from .._errors import InvalidModelError, UnsupportedError

SPACE = "\u2581"
"""How SentencePiece writes a space."""

STANDARD = "tokenizer.ggml."
OWN = "tokenizer.lowbit."
"""Keys for what a tokenizer.json says and GGUF has no key for. Other programs ignore them."""
TEMPLATE = "tokenizer.chat_template"


class Kind(IntEnum):
    NORMAL = 1
    UNKNOWN = 2
    CONTROL = 3
    USER_DEFINED = 4
    UNUSED = 5
    BYTE = 6


def _byte_characters() -> str:
    """Byte-level tokenizers write a printable byte as itself, and the others from U+0100 on."""
    substitutes = iter(range(256, 512))
    printable = (chr(byte).isprintable() and byte != 32 for byte in range(256))
    return "".join(chr(byte if kept else next(substitutes)) for byte, kept in enumerate(printable))


BYTE_CHARACTERS = _byte_characters()
_BYTES = {character: bytes([byte]) for byte, character in enumerate(BYTE_CHARACTERS)}
_BYTE_NAME = re.compile("<0x([0-9A-Fa-f]{2})>")

# A file names one token that ends a text, but a chat model may end its turn with another.
_ENDINGS = (
    *("</s>", "<eos>", "<|endoftext|>", "<|end_of_text|>"),
    *("<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|end|>", "<end_of_turn>"),
)
# Many files give such tokens the kind of an ordinary added word, which any text could then forge.
_TURN_MARK = re.compile(r"<[|\uff5c].+[|\uff5c]>|\[/?INST\]", re.DOTALL)
_GEMMA_TURNS = ("<start_of_turn>", "<end_of_turn>")
_BRACKETED = re.compile(r"<.+>|\[.+\]")
_PHI3_KEEPS_SPACES = ("<unk>", "<s>", "<|endoftext|>")


class Vocabulary:
    def __init__(self, metadata: Mapping[str, Any]) -> None:
        self._metadata = metadata
        model = self.field("model", str, "none")
        if model not in ("gpt2", "llama"):
            raise UnsupportedError(
                f'the tokenizer "{model}" is not supported; "gpt2" (byte-level BPE) and "llama" '
                "(SentencePiece) are"
            )
        self.byte_level = model == "gpt2"
        self.tokens = self.texts("tokens")
        self.kinds = self.numbers("token_type", Kind.NORMAL)
        self.begin = self._token("bos_token_id")
        self.end = self._token("eos_token_id")
        self.unknown = self._token("unknown_token_id")
        self.special: dict[str, int] = {}
        """By name, the tokens that only a template can write."""
        self.added: dict[str, int] = {}
        """By text, the other tokens that are matched whole, before any merge."""
        self._sort_added()
        endings = {self.special[name] for name in _ENDINGS if name in self.special}
        named = {self._token(f"{key}_token_id") for key in ("eos", "eot", "eom")}
        stops = {*endings, *named, *self._own_tokens("stop_token_ids")}
        self.stops = frozenset(token for token in stops if token is not None)

    def _sort_added(self) -> None:
        marks = {self._token(f"{key}_token_id") for key in ("bos", "eos", "eot", "eom")}
        if self._metadata.get("general.architecture") == "gemma3":  # Some files have them as plain.
            marks |= {self.tokens.index(name) for name in _GEMMA_TURNS if name in self.tokens}
        named = {t for t in marks if t is not None and _BRACKETED.fullmatch(self.tokens[t])}
        added = np.isin(self.kinds, (Kind.UNKNOWN, Kind.CONTROL, Kind.USER_DEFINED))
        for token in sorted({*np.flatnonzero(added).tolist(), *named}):
            if not (name := self.tokens[token]):
                continue
            is_word = self.kinds[token] == Kind.USER_DEFINED and token not in marks
            if is_word and name not in _ENDINGS and not _TURN_MARK.fullmatch(name):
                self.added[name if self.byte_level else name.replace(SPACE, " ")] = token
            else:
                self.special[name] = token

    def field(self, key: str, kind: type, default: Any, prefix: str = STANDARD) -> Any:
        value = self._metadata.get(prefix + key, default)
        if value is not default and not isinstance(value, kind):
            raise InvalidModelError(f"{prefix}{key} must be of type {kind.__name__}")
        return value

    def texts(self, key: str, *, may_be_empty: bool = False) -> list[str]:
        values: list[str] = self.field(key, list, [])
        if not (isinstance(values[0], str) if values else may_be_empty):  # An array has one type.
            raise InvalidModelError(f"{STANDARD}{key} must be a list of strings")
        return values

    def numbers(self, key: str, default: float) -> np.ndarray:
        """One for each token."""
        values = np.asarray(self._metadata.get(STANDARD + key, np.full(len(self.tokens), default)))
        if values.shape != (len(self.tokens),) or values.dtype.kind not in "iuf":
            raise InvalidModelError(f"{STANDARD}{key} must have a number for each token")
        return values

    def _token(self, key: str) -> int | None:
        token: int | None = self.field(key, int, None)
        # Files write "none" as -1, signed or not.
        return token if token is not None and 0 <= token < len(self.tokens) else None

    def _own_tokens(self, key: str) -> set[int]:
        values = np.asarray(self._metadata.get(OWN + key, []))
        if values.size and values.dtype.kind not in "iu":
            raise InvalidModelError(f"{OWN}{key} must be a list of tokens")
        return {token for token in values.ravel().tolist() if 0 <= token < len(self.tokens)}

    @property
    def template(self) -> str | None:
        template: str | None = self.field(TEMPLATE, str, None, prefix="")
        return template or None

    @cached_property
    def adds_begin(self) -> bool:
        usual = not self.byte_level or self.field("pre", str, "") in ("llama-bpe", "tekken")
        return self.begin is not None and self.field("add_bos_token", int, usual)

    @cached_property
    def adds_space(self) -> bool:
        return not self.byte_level and self.field("add_space_prefix", int, True)

    @cached_property
    def strips_before(self) -> set[int]:
        """The tokens that swallow the white space before them."""
        return self._own_tokens("lstrip_token_ids")

    @cached_property
    def strips_after(self) -> set[int]:
        is_phi3 = self._metadata.get("general.architecture") == "phi3" and not self.byte_level
        if is_phi3 and f"{OWN}space_prefix" not in self._metadata:  # Only lowbit's files say it.
            return {token for name, token in self.special.items() if name not in _PHI3_KEEPS_SPACES}
        return self._own_tokens("rstrip_token_ids")

    def is_special(self, token: int) -> bool:
        return token < len(self.tokens) and self.special.get(self.tokens[token]) == token

    def bytes_of(self, token: int) -> bytes:
        """What a token adds to a text. A model may have more rows than its vocabulary."""
        if token >= len(self.tokens) or self.kinds[token] == Kind.UNUSED:
            return b""
        name = self.tokens[token]
        if self.is_special(token):
            return _encoded(name)
        if not self.byte_level:
            byte = self.kinds[token] == Kind.BYTE and _BYTE_NAME.fullmatch(name)
            return bytes.fromhex(byte[1]) if byte else _encoded(name.replace(SPACE, " "))
        if self.kinds[token] == Kind.USER_DEFINED:
            return _encoded(name)
        return b"".join(_BYTES.get(character) or _encoded(character) for character in name)


def _encoded(text: str) -> bytes:
    return text.encode(errors="replace")
