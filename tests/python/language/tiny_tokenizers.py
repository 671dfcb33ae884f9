"""Small tokenizers, as the contents of a tokenizer.json in the style of each family."""

import itertools
from collections import Counter
from functools import cache

CORPUS = (
    "The quick brown fox jumps over the lazy dog. It's the dog's day, and they'll say: DON'T! "
    "1234567 12 345 3.14159 user assistant system    indented\n\n\tlines\r\n  ... !!! <|> </> "
    "café naïve 日本語の文 日本語 😀😀 🎉 привет мир HelloWorld a/b/c\n/"
)
SPECIAL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
CHATML = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n"
    "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)

_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_OTHERS = [byte for byte in range(256) if byte not in _PRINTABLE]
ALPHABET = [chr(byte if byte in _PRINTABLE else 256 + _OTHERS.index(byte)) for byte in range(256)]

_LETTERS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|DIGITS| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_CASES = (
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+ENDING"
    r"|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*ENDING"
    r"|DIGITS| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def _bytes(use_regex):
    flags = {"add_prefix_space": False, "trim_offsets": True, "use_regex": use_regex}
    return {"type": "ByteLevel", **flags}


def _split(pattern, digits, ending=""):
    regex = {"Regex": pattern.replace("DIGITS", digits).replace("ENDING", ending)}
    return [
        {"type": "Split", "pattern": regex, "behavior": "Isolated", "invert": False},
        _bytes(False),
    ]


PRE_TOKENIZERS = {
    "gpt-2": [_bytes(True)],
    "smollm": [{"type": "Digits", "individual_digits": True}, _bytes(True)],
    "llama-bpe": _split(_LETTERS, r"\p{N}{1,3}"),
    "dbrx": _split(_LETTERS, r"\p{N}{1,3}"),
    "qwen2": _split(_LETTERS, r"\p{N}"),
    "tekken": _split(_CASES, r"\p{N}"),
    "gpt-4o": _split(_CASES, r"\p{N}{1,3}", "(?i:'s|'t|'re|'ve|'m|'ll|'d)?"),
}


@cache
def _learn(text, count):
    """Merges the commonest pair, `count` times. They cross words, so a wrong cut shows."""
    symbols, merges = list(text), {}
    while len(merges) < count and len(symbols) > 1:
        pairs = Counter(itertools.pairwise(symbols))
        left, right = max(pairs, key=lambda pair: (pairs[pair], -len("".join(pair))))
        merges.setdefault(left + right, [left, right])
        merged = []
        for symbol in symbols:
            if merged[-1:] == [left] and symbol == right:
                merged[-1] += right
            else:
                merged.append(symbol)
        symbols = merged
    return merges


def _description(names, special, words, model, **components):
    vocabulary = {name: index for index, name in enumerate(dict.fromkeys([*names, *words]))}
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    added = [
        {"id": vocabulary[name], "content": name, "special": name in special, **flags}
        for name in (*special, *words)
    ]
    model = {"type": "BPE", "vocab": vocabulary, **model}
    return {"version": "1.0", "added_tokens": added, "model": model, **components}


def byte_level(pre="smollm", merges=120, lacking=""):
    """Token b is the byte b, unless some are `lacking`, and the special tokens come next."""
    learned = _learn("".join(ALPHABET[byte] for byte in CORPUS.encode()), merges)
    alphabet = [name for byte, name in enumerate(ALPHABET) if chr(byte) not in lacking]
    return _description(
        [*alphabet, *SPECIAL, *learned, "Ġzebra"],  # No merge leads to the last.
        SPECIAL,
        ["<think>", "</think>"],
        {"merges": list(learned.values()), "ignore_merges": pre in ("llama-bpe", "tekken")},
        normalizer={"type": "NFC"} if pre == "qwen2" else None,
        pre_tokenizer={"type": "Sequence", "pretokenizers": PRE_TOKENIZERS[pre]},
    )


def sentencepiece(style):
    """In the style of "llama2", "mistral" or "gemma", which differ in the space that they add."""
    text = CORPUS.replace(" ", "▁").replace("😀", "").replace("\r", "")
    learned = list(_learn(text, 120))
    pieces = {*learned, *text}
    merges = [
        [name[:cut], name[cut:]]
        for name in learned
        for cut in range(len(name) - 1, 0, -1)
        if {name[:cut], name[cut:]} <= pieces
    ]
    special = ["<unk>", "<s>", "</s>", "<|user|>"]
    spaces = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
    prepend = {"type": "Prepend", "prepend": "▁"}
    first = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": False}
    components = {
        "llama2": {"normalizer": {"type": "Sequence", "normalizers": [prepend, spaces]}},
        "mistral": {"pre_tokenizer": first},
        "gemma": {"normalizer": spaces},
    }
    return _description(
        [*special, *(f"<0x{byte:02X}>" for byte in range(256)), *learned, *sorted(set(text))],
        special,
        ["<table>"] if style == "gemma" else [],
        {"merges": merges, "byte_fallback": True, "unk_token": "<unk>", "fuse_unk": True},
        **components[style],
    )
