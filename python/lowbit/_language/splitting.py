"""How each byte-level tokenizer cuts text into words, under the name that GGUF files give it."""

from dataclasses import dataclass
from typing import Any

from .._errors import UnsupportedError

_CONTRACTION = "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
_LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_SIGNS = r" ?[^\s\p{L}\p{N}]+"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_DIGIT = r"\p{N}"
_THREE_DIGITS = r"\p{N}{1,3}"
_GPT2 = rf"'s|'t|'re|'ve|'m|'ll|'d| ?\p{{L}}+| ?\p{{N}}+|{_SIGNS}|\s+(?!\S)|\s+"


def _by_letters(digits: str) -> str:
    return rf"{_CONTRACTION}|{_LEAD}\p{{L}}+|{digits}|{_SIGNS}[\r\n]*|{_SPACES}"


def _by_case(ending: str, digits: str) -> str:
    words = f"{_LEAD}{_UPPER}*{_LOWER}+{ending}|{_LEAD}{_UPPER}+{_LOWER}*{ending}"
    return rf"{words}|{digits}|{_SIGNS}[\r\n/]*|{_SPACES}"


@dataclass(frozen=True)
class Splitting:
    patterns: tuple[str, ...]
    """Each cuts the pieces that those before it left, at both ends of each match."""
    whole_words: bool = False
    """A word that is in the vocabulary is one token, whatever the merges would make of it."""
    composes: bool = False
    """The text is first brought to Unicode's form NFC."""


_LLAMA3 = Splitting((_by_letters(_THREE_DIGITS),), whole_words=True)
_QWEN2 = Splitting((_by_letters(_DIGIT),), composes=True)
_SMOLLM = Splitting((_DIGIT, _GPT2))
_TEKKEN = Splitting((_by_case("", _DIGIT),), whole_words=True)
_DBRX = Splitting(_LLAMA3.patterns)

# Of names that split alike, a converted file gets the first.
_BY_NAME = {
    "llama-bpe": _LLAMA3,
    "llama3": _LLAMA3,
    "llama-v3": _LLAMA3,
    "qwen2": _QWEN2,
    "deepseek-r1-qwen": _QWEN2,
    "smollm": _SMOLLM,
    "starcoder": _SMOLLM,
    "refact": _SMOLLM,
    "tekken": _TEKKEN,
    "pixtral": _TEKKEN,
    "dbrx": _DBRX,
    "smaug-bpe": _DBRX,
    "gpt-4o": Splitting((_by_case(f"{_CONTRACTION}?", _THREE_DIGITS),)),
    "gpt-2": Splitting((_GPT2,)),
    "olmo": Splitting((_GPT2,), composes=True),
}


def named(name: str) -> Splitting:
    if name not in _BY_NAME:
        raise UnsupportedError(
            f'the pre-tokenizer "{name}" is not supported; these are: {", ".join(_BY_NAME)}'
        )
    return _BY_NAME[name]


def name_of(tokenizer: dict[str, Any]) -> str:
    """Recognises the splitting in the contents of a tokenizer.json."""
    normalizers = [step["type"] for step in steps(tokenizer.get("normalizer"), "normalizers")]
    if unknown := set(normalizers) - {"NFC"}:
        raise UnsupportedError(f'the normalizer "{min(unknown)}" is not supported')
    stages = steps(tokenizer.get("pre_tokenizer"), "pretokenizers")
    patterns = tuple(pattern for stage in stages for pattern in _patterns_of(stage))
    found = Splitting(patterns, bool(tokenizer["model"].get("ignore_merges")), bool(normalizers))
    # The other two fields seldom change a token, and fine-tuned copies of a model vary in them.
    alike = [name for name, known in _BY_NAME.items() if known.patterns == patterns]
    if not alike:
        raise UnsupportedError(f"the pre-tokenizer that splits by {patterns} is not supported")
    return max(alike, key=lambda name: _BY_NAME[name] == found)


def steps(component: dict[str, Any] | None, key: str) -> list[dict[str, Any]]:
    """A component of a tokenizer.json as a flat list; a sequence has its parts under `key`."""
    if component is None:
        return []
    if component["type"] != "Sequence":
        return [component]
    return [step for part in component[key] for step in steps(part, key)]


def _patterns_of(stage: dict[str, Any]) -> list[str]:
    match stage:
        case {"type": "ByteLevel", "add_prefix_space": False}:
            return [_GPT2] if stage.get("use_regex", True) else []
        case {"type": "Digits", "individual_digits": True}:
            return [_DIGIT]
        case {"type": "Split", "pattern": {"Regex": pattern}} if stage[
            "behavior"
        ] == "Isolated" or (stage["behavior"] == "Removed" and stage["invert"]):
            text = pattern if isinstance(pattern, str) else pattern["pattern"]
            return [text.replace("\r", r"\r").replace("\n", r"\n")]
    raise UnsupportedError(f"the pre-tokenizer {stage} is not supported")
