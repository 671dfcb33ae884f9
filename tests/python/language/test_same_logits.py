"""The same bits, however and wherever they are computed."""

import copy
import hashlib
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from test_gguf_files import FORMATS
from tiny_language_models import CONFIGS, Type, random_blocks, rewrite, some_tokens, write_gguf

import lowbit

TOKENS = some_tokens(150)


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """A model with a matrix in each format."""
    folder = tmp_path_factory.mktemp("mixed")
    sizes = {"hidden_size": 256, "intermediate_size": 256, "num_key_value_heads": 4}
    parts = ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down")
    names = [f"blk.{layer}.{part}.weight" for layer in range(2) for part in parts]
    tensors = {
        name: random_blocks(Type[kind], (256, 256))[0]
        for name, kind in zip(names, FORMATS[1:], strict=True)
    }
    plain = write_gguf(folder / "plain", CONFIGS["llama"] | sizes)
    return rewrite(plain, folder / "mixed.gguf", tensors=tensors)


@pytest.fixture(params=["mixed", "mistral", "qwen3", "gemma3", "phi3-longrope"])
def path(request, tiny, mixed):
    return mixed if request.param == "mixed" else tiny(request.param)


@pytest.fixture(params=["f16", "int8"])
def model(request, path):
    return lowbit.LanguageModel(path, threads=2, cache=request.param)


@pytest.fixture
def expected(model):
    return model.context().feed(TOKENS, every=True)


def test_any_cut_of_the_prompt(model, expected):
    context = model.context()
    assert_array_equal([context.feed([token]) for token in TOKENS], expected)
    context = model.context()
    for piece in np.split(np.arange(len(TOKENS)), [2, 5, 9, 14, 31, 33, 64, 129]):
        assert_array_equal(context.feed(np.array(TOKENS)[piece], every=True), expected[piece])
    assert_array_equal(model.context().feed(TOKENS), expected[-1])


def test_after_rewind_and_copy(model, expected):
    context = model.context()
    context.feed(TOKENS[:100] + some_tokens(40, seed=1))
    for keep in (100, 64, 33, 31, 1, 0):
        other = copy.copy(context)
        context.rewind(keep)
        assert context.tokens == TOKENS[:keep]
        other.rewind(keep // 2)
        other.feed(some_tokens(70, seed=2))
        assert_array_equal(context.copy().feed(TOKENS[keep:], every=True), expected[keep:])
        assert_array_equal(context.feed(TOKENS[keep : keep + 3]), expected[keep + 2])


def test_several_contexts_in_one_step(model):
    texts = [some_tokens(80, seed) for seed in range(8)]
    alone = [model.context().feed(text, every=True) for text in texts]
    contexts = [model.context() for _ in texts]
    for counts, every in ([1, 30, 2, 7, 33, 1, 64, 5], True), ([1] * 8, False), ([3, 9] * 4, False):
        spans = [slice(len(x), len(x) + count) for x, count in zip(contexts, counts, strict=True)]
        pieces = [text[span] for text, span in zip(texts, spans, strict=True)]
        results = model.feed(contexts, pieces, every=every)
        for logits, rows, span in zip(results, alone, spans, strict=True):
            assert_array_equal(logits, rows[span] if every else rows[span][-1])


def test_contexts_on_several_threads(model, expected):
    def run(step):
        context = model.context()
        return [context.feed(TOKENS[i : i + step]) for i in range(0, len(TOKENS), step)][-1]

    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(run, [5, 11, 50, 150])), [expected[-1]] * 4)


def digest(paths, threads):
    result = hashlib.sha256()
    for path in paths:
        for cache in ("f16", "int8"):
            model = lowbit.LanguageModel(path, threads=threads, cache=cache)
            context = model.context()
            for piece in (TOKENS[:67], TOKENS[67:70], TOKENS[70:71]):
                result.update(context.feed(piece, every=True))
            sampled = model.generate(TOKENS[:9], max_tokens=9, temperature=0.9, top_p=0.9, seed=3)
            result.update("".join(sampled).encode())
    return result.hexdigest()


def test_every_back_end_and_thread_count(tiny, mixed):
    paths = [mixed, *map(tiny, ["llama3", "qwen3-yarn", "gemma3-capped", "phi3-longrope"])]
    digests = {digest(paths, threads) for threads in (1, 2, 5)}
    for isa in lowbit.cpu_info().available:
        command = [sys.executable, __file__, *paths]
        environment = os.environ | {"LOWBIT_ISA": isa}
        digests.add(subprocess.check_output(command, env=environment, text=True).strip())
    assert len(digests) == 1


if __name__ == "__main__":
    print(digest(sys.argv[1:], threads=3))
