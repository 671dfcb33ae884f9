"""The stream of text."""

import json
import weakref

import onnx
import pytest
import tiny_tokenizers
from exported_decoders import GroupedQuery
from tiny_language_models import write_reciter

import lowbit

TEXT = "ab😀 é日cd"
QUESTION = [{"role": "user", "content": "Hello"}]


@pytest.fixture(scope="module")
def reciter(tmp_path_factory):
    return lowbit.LanguageModel(write_reciter(tmp_path_factory.mktemp("reciter") / "m", TEXT))


@pytest.fixture(scope="module")
def repeater(tmp_path_factory):
    path = write_reciter(tmp_path_factory.mktemp("repeater") / "m", "xyz", ending=10)
    return lowbit.LanguageModel(path, context_length=40)


@pytest.mark.parametrize("prompt", ["one\n", [10], QUESTION])
def test_no_character_is_split(reciter, prompt):
    generation = reciter.generate(prompt)
    assert generation.ending is None
    assert list(generation) == list(TEXT)
    assert (generation.text, generation.ending) == (TEXT, "stop")
    assert generation.tokens == list(TEXT.encode())
    assert generation.tokens_per_second > 0


@pytest.mark.parametrize(("count", "text"), [(0, ""), (2, "ab"), (4, "ab\ufffd"), (6, "ab😀")])
def test_max_tokens(reciter, count, text):
    generation = reciter.generate("\n", max_tokens=count)
    assert ("".join(generation), len(generation.tokens), generation.ending) == (
        text,
        count,
        "length",
    )


@pytest.mark.parametrize(
    ("stop", "pieces"),
    [
        ("😀 é", ["a", "b"]),
        ("a", []),
        (["日", "b😀"], ["a"]),
        (["😀", "b😀"], ["a"]),
        ("b😀x", ["a", "b😀 ", "é", "日", "c", "d"]),
        ("cde", ["a", "b", "😀", " ", "é", "日", "cd"]),
    ],
)
def test_a_stop_string_is_never_shown(reciter, stop, pieces):
    assert list(reciter.generate("\n", stop=stop)) == pieces


@pytest.mark.parametrize("speculate", [False, True])
def test_a_stop_string_amid_guessed_tokens(repeater, speculate):
    context = repeater.context()
    generation = repeater.generate("\nxyz\nxyz\n", stop="z", context=context, speculate=speculate)
    assert ("".join(generation), generation.tokens) == ("xy", list(b"xyz"))
    assert context.tokens == list(b"\nxyz\nxyz\nxy")


@pytest.mark.parametrize("speculate", [False, True])
def test_a_full_context_ends_with_an_error_after_all_the_text(repeater, speculate):
    context = repeater.context()
    generation = repeater.generate("\n", context=context, speculate=speculate)
    with pytest.raises(lowbit.LimitExceededError, match="context is full"):
        list(generation)
    assert generation.ending == "context_full"
    assert generation.text in ("xyz\n" * 10, ("xyz\n" * 10)[:-1])
    held = context.tokens
    with pytest.raises(lowbit.LimitExceededError, match="41 tokens"):
        repeater.generate("a" * 41, context=context)
    assert context.tokens == held
    assert "".join(repeater.generate("\nx", max_tokens=2, context=context)) == "yz"


def test_a_context_is_reused_as_far_as_it_matches(model):
    context = model.context()
    first = model.generate([1, 2, 3, 4], max_tokens=5, context=context)
    list(first)
    for prompt, reused in ([1, 2, 3, 4, *first.tokens[:3], 9], 7), ([1, 2, 3], 2), ([7, 2, 3], 0):
        generation = model.generate(prompt, max_tokens=9, context=context)
        assert list(generation) == list(model.generate(prompt, max_tokens=9))
        assert (generation.prompt_tokens, generation.reused_tokens) == (len(prompt), reused)


def test_an_abandoned_stream_leaves_the_context_usable(reciter):
    context = reciter.context()
    abandoned = reciter.generate("\n", context=context)
    assert next(abandoned) == "a"
    watcher = weakref.ref(abandoned)
    del abandoned
    assert watcher() is None
    assert "".join(reciter.generate("\n", context=context)) == TEXT


@pytest.mark.parametrize("prompt", ["", [], None, b"bytes", ["one", "two"], QUESTION[0], "\ud800"])
def test_a_bad_prompt(model, prompt):
    with pytest.raises(lowbit.InvalidArgumentError):
        model.generate(prompt)


def test_an_onnx_model_takes_its_text_from_its_folder(tmp_path):
    net = GroupedQuery(None)
    onnx.save(net.exported(), tmp_path / "decoder.onnx")
    prompt = [1, 2, 3]
    first = int(net.expected(prompt)[-1].argmax())
    settings = {"decoder": {"filename": "decoder.onnx"}, "eos_token_id": [first]}
    (tmp_path / "genai_config.json").write_text(json.dumps({"model": settings}))
    with pytest.raises(lowbit.FileError, match=r"has no tokenizer\.json"):
        lowbit.LanguageModel(tmp_path).tokenize("a")
    (tmp_path / "tokenizer.json").write_text(json.dumps(tiny_tokenizers.byte_level()))
    (tmp_path / "chat_template.jinja").write_text("\x01{{ messages[0].content }}\x03")
    generation = lowbit.LanguageModel(tmp_path).generate([{"role": "user", "content": "\x02"}])
    assert (list(generation), generation.prompt_tokens, generation.ending) == ([], 3, "stop")
