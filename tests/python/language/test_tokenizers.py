"""Tokenizers that went through a GGUF file, against the originals."""

import json
import random
import sys
import unicodedata

import pytest
import tiny_tokenizers
import tokenizers
from tiny_language_models import CONFIGS, rewrite, write_gguf

import lowbit

FRAGMENTS = [
    *tiny_tokenizers.CORPUS.split(" "),
    *(" ", " ", " ", "  ", "     ", "\n", "\r\n", "\t", "\xa0", "\u3000", "\0", "\x04", "²"),
    *("👩\u200d👩\u200d👧", "e\u0301", "한국어", "مرحبا", " zebra", "<0x41>", "<think>", "<table>"),
    *("<|im_end|>", "<|im_start|>", "<s>", "</s>", "<|user|>", "<|im_"),
]
_random = random.Random(0)
TEXTS = ["", " ", tiny_tokenizers.CORPUS]
TEXTS += ["".join(_random.choices(FRAGMENTS, k=_random.randint(1, 12))) for _ in range(120)]
CONFIG = CONFIGS["llama"] | {"vocab_size": 480, "num_hidden_layers": 1}
SENTENCEPIECE = CONFIG | {"bos_token_id": 1, "eos_token_id": 2}


def original(description, *, special):
    """Gives a function from a text to its tokens."""
    kept = [each for each in description["added_tokens"] if special or not each["special"]]
    tokenizer = tokenizers.Tokenizer.from_str(json.dumps(description | {"added_tokens": kept}))
    tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
    return lambda text: list(tokenizer.encode(text).ids)


def assert_same_tokens(path, description, texts=TEXTS):
    for special in (False, True):
        encode = original(description, special=special)
        # A model's first texts and its later ones take different ways.
        for part in (texts[:15], texts[15:30], texts[30:]):
            model = lowbit.LanguageModel(path, threads=1)
            for text in part:
                assert model.tokenize(text, special=special) == encode(text), text


@pytest.mark.parametrize("pre", tiny_tokenizers.PRE_TOKENIZERS)
def test_byte_level(tmp_path, pre):
    description = tiny_tokenizers.byte_level(pre)
    path = write_gguf(tmp_path / "m", CONFIG, tokenizer=description)
    assert lowbit._core.read_gguf(bytes(path))[0]["tokenizer.ggml.pre"] == pre
    assert_same_tokens(path, description)
    model = lowbit.LanguageModel(path)
    for text in TEXTS:
        expected = unicodedata.normalize("NFC", text) if pre == "qwen2" else text
        assert model.detokenize(model.tokenize(text)) == expected


def test_the_neighbours_of_a_byte_that_has_no_token_merge(tmp_path):
    description = tiny_tokenizers.byte_level(lacking="\x04")
    path = write_gguf(tmp_path / "m", CONFIG, tokenizer=description)
    assert_same_tokens(path, description, ["!\x04!", ".\x04.\x04.", "\x04"])


@pytest.mark.parametrize("style", ["llama2", "mistral", "gemma"])
def test_sentencepiece(tmp_path, style):
    description = tiny_tokenizers.sentencepiece(style)
    path = write_gguf(tmp_path / "m", SENTENCEPIECE, tokenizer=description)
    assert_same_tokens(path, description)
    model = lowbit.LanguageModel(path)
    for text in TEXTS:
        expected = text.removeprefix(" ") if style == "mistral" else text
        assert model.detokenize(model.tokenize(text)) == expected


def test_tokens_that_swallow_spaces(tmp_path):
    description = tiny_tokenizers.sentencepiece("llama2")
    description["added_tokens"][2]["lstrip"] = description["added_tokens"][3]["rstrip"] = True
    path = write_gguf(tmp_path / "m", SENTENCEPIECE, tokenizer=description)
    assert_same_tokens(path, description, ["<|user|>\n the dog \n</s> day <s> <|user|> "])


def test_sentencepiece_as_other_converters_write_it(tmp_path):
    description = tiny_tokenizers.sentencepiece("llama2")
    config = CONFIGS["phi3"] | {"vocab_size": 480, "bos_token_id": 1, "eos_token_id": 2}
    path = write_gguf(tmp_path / "m", config, tokenizer=description)
    kinds = lowbit._core.read_gguf(bytes(path))[0]["tokenizer.ggml.token_type"].tolist()
    kinds[3] = 4  # <|user|> as an ordinary added word
    absent = ["tokenizer.lowbit.space_prefix", "tokenizer.ggml.add_bos_token"]
    changes = dict.fromkeys(absent) | {"tokenizer.ggml.token_type": kinds}
    model = lowbit.LanguageModel(rewrite(path, tmp_path / "other.gguf", changes))
    dog = original(description, special=False)("dog")
    assert model.tokenize("dog") == [1, *dog]
    assert model.tokenize("dog", begin=False) == dog
    assert model.tokenize("<s>dog<s> dog<|user|>\ndog", special=True) == [1, *dog, 1, *dog, 3, *dog]
    assert 3 not in model.tokenize("<|user|>")


def test_special_tokens_show_only_when_asked_for(model):
    assert model.detokenize([257, 97, 258, 399]) == "a"
    assert model.detokenize([257, 97, 258], special=True) == "<|im_start|>a<|im_end|>"
    assert model.detokenize([0xF0, 97]) == "\ufffda"
    with pytest.raises(lowbit.InvalidArgumentError, match="400"):
        model.detokenize([400])


@pytest.mark.parametrize(
    ("key", "value", "named"),
    [
        ("pre", "klingon", '"klingon" is not supported'),
        ("pre", None, '"default" is not supported'),
        ("model", "bert", '"bert" is not supported'),
        ("model", None, "not supported"),
        ("tokens", [1, 2], "tokens must be"),
        ("token_type", [1, 1], "a number for each token"),
        ("merges", "a b", "merges"),
    ],
)
def test_a_bad_tokenizer_is_refused_only_for_text(tiny, tmp_path, key, value, named):
    changed = rewrite(tiny(), tmp_path / "odd.gguf", {f"tokenizer.ggml.{key}": value})
    model = lowbit.LanguageModel(changed)
    assert model.context().feed([1]).shape == (400,)
    with pytest.raises(lowbit.Error, match=f"odd.gguf.*{named}"):
        model.tokenize("a")


def test_without_the_extra(tiny, monkeypatch):
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    model = lowbit.LanguageModel(tiny())
    assert model.context().feed([1]).shape == (400,)
    with pytest.raises(lowbit.Error, match=r"needs tokenizers; run: pip install 'lowbit\[chat\]'"):
        model.tokenize("a")
