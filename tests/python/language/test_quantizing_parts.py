"""The parts of the language models' quantizer, against the gguf package and float64 arithmetic."""

import gguf
import numpy as np
import pytest
from language_reference import Reference
from tiny_language_models import CONFIGS, random_weights, relative_error, some_tokens, write_gguf

from lowbit._language import passages
from lowbit._language.quantizing import fitting, formats, recipes
from lowbit._language.quantizing.network import Network, advance
from lowbit._language.quantizing.sensitivity import backwards
from lowbit._language.quantizing.source import Source
from lowbit._quantizer.rounding import Hessian, round_matrix


@pytest.fixture
def network_of(tiny):
    return lambda name: Network(Source(tiny(name, "F32")))


@pytest.mark.parametrize("kind", formats.FORMATS)
def test_the_gguf_package_reads_the_values_that_were_chosen(kind):
    random = np.random.default_rng(0)
    weights = random.standard_normal((12, 512), np.float32) / 20
    weights[0], weights[1], weights[2, :32], weights[3, 7] = 0, np.abs(weights[1]), 0, 30
    hessian = Hessian(512)
    hessian.add(random.standard_normal((2000, 512), np.float32) + 1)
    read = gguf.dequantize(formats.encode(kind, weights, hessian), gguf.GGMLQuantizationType[kind])
    chosen = round_matrix(weights, formats.FORMATS[kind].grid, hessian)
    np.testing.assert_array_equal(read, chosen.values())
    bits = int(next(filter(str.isdigit, kind)))
    assert relative_error(read[4:], weights[4:]) < 1.6 / 2**bits
    assert np.abs(read[0]).max() < 1e-6


@pytest.mark.parametrize("kind", ["Q4_0", "Q5_0", "Q8_0"])
def test_the_search_beats_the_gguf_package_without_any_inputs(kind):
    weights = np.random.default_rng(1).standard_normal((50, 64), np.float32)
    known = gguf.GGMLQuantizationType[kind]
    ours, theirs = (
        np.square(gguf.dequantize(data, known) - weights).sum()
        for data in (formats.encode(kind, weights, None), gguf.quantize(weights, known))
    )
    assert ours < 0.92 * theirs


def test_bytes_never_hold_the_level_that_cannot_be_negated():
    weights = np.random.default_rng(2).standard_normal((500, 32), np.float32)
    assert formats.encode("Q8_0", weights, None)[:, 2:].view(np.int8).min() == -127


@pytest.mark.parametrize("name", CONFIGS)
def test_every_architecture_is_computed_as_in_float64_even_after_balancing(name, network_of):
    network, random = network_of(name), np.random.default_rng(0)
    tokens = some_tokens(min(network.longest_passage, 140))
    x = network.embed([tokens])
    for branch in network.branches():
        energies = (np.exp(3 * random.standard_normal(n)) for n in (64, len(branch.carriers)))
        fitting.balance(branch, *energies)
        advance(branch, x, [slice(None)])
    expected = Reference(CONFIGS[name], random_weights(CONFIGS[name])).whole(tokens)
    assert relative_error(network.logits(x), expected) < 1e-4


@pytest.mark.parametrize("name", ["llama-biases", "qwen3-yarn", "gemma3", "phi3-longrope"])
@pytest.mark.parametrize("index", [0, 1])
def test_slopes_agree_with_differences(name, index, network_of):
    branch = network_of(name).branch(index)
    x, direction, slopes = np.random.default_rng(0).standard_normal((3, 20, 64))
    change = (branch(x + 1e-5 * direction) - branch(x - 1e-5 * direction)) / 2e-5
    found = backwards(branch, x, slopes, [slice(None)], lambda *_: None)
    expected = ((change - direction) * slopes).sum()
    assert ((found - slopes) * direction).sum() == pytest.approx(expected, rel=5e-3)


def test_types_are_those_of_llama_cpp(tmp_path):
    sizes = {"hidden_size": 32, "intermediate_size": 256, "num_hidden_layers": 16}
    source = Source(write_gguf(tmp_path / "m", CONFIGS["llama"] | sizes, "F16"))
    types = recipes.standard(source, "Q4_K_M")
    finer = [0, 1, 4, 7, 10, 13, 14, 15]
    for layer in range(16):
        parts = [types[f"blk.{layer}.{part}.weight"] for part in ("ffn_down", "attn_v", "attn_q")]
        assert parts == (["Q6_K", "Q8_0", "Q5_0"] if layer in finer else ["Q4_K", "Q5_0", "Q5_0"])
    assert (types["token_embd.weight"], types["output.weight"]) == ("Q5_0", "Q8_0")


def test_passages_come_from_all_over_a_long_text_of_which_little_is_tokenized():
    lengths = []

    def tokenize(text):
        lengths.append(len(text))
        return [ord(letter) for letter in text]

    text = "".join(letter * 100_000 for letter in "abcd")
    found = passages.cut(text, tokenize, [0], count=4, length=11)
    assert [(each[0], chr(each[-1]), len(each)) for each in found] == [(0, x, 11) for x in "abcd"]
    assert sum(lengths) < 1000
