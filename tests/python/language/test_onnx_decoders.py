"""ONNX decoders as language models, against ONNX Runtime on the same file."""

import json

import numpy as np
import onnx
import pytest
from building import assert_same, f32, ints, s64
from exported_decoders import (
    HEADS,
    KEY_HEADS,
    POSITIONS,
    SHORT,
    VOCABULARY,
    WIDTH,
    GroupedQuery,
    Merged,
    NormalizedHeads,
    PositionsFromShapes,
    PromptOrOneToken,
    Quantized,
    StandardAttention,
    TwoTables,
    WrittenOut,
)

import lowbit

TOKENS = np.random.default_rng(0).integers(0, VOCABULARY, 20).tolist()
F16_CACHE = 2e-3


@pytest.fixture
def load(tmp_path):
    def loaded(net, **options):
        onnx.save(net.exported(), tmp_path / "model.onnx")
        return lowbit.LanguageModel(tmp_path, threads=2, **options)

    return loaded


def variant(base, **methods):
    return type("Variant", (base,), methods)()


def logits_however_cut(model):
    """Checks that they have the same bits at once, in pieces, and beside another context."""
    whole = model.context().feed(TOKENS, every=True)
    first, second = model.context(), model.context()
    np.testing.assert_array_equal(first.feed(TOKENS[:7]), whole[6])
    together = model.feed([first, second], [TOKENS[7:8], TOKENS[:12]])
    np.testing.assert_array_equal(together, whole[[7, 11]])
    np.testing.assert_array_equal(first.feed(TOKENS[8:], every=True), whole[8:])
    return whole


@pytest.mark.parametrize("window", [None, 6])
@pytest.mark.parametrize(
    "form", [WrittenOut, PositionsFromShapes, StandardAttention, GroupedQuery, NormalizedHeads]
)
def test_forms(load, form, window):
    net = form(window)
    model = load(net)
    assert (model.vocabulary_size, model.context_length) == (VOCABULARY, POSITIONS)
    assert_same(logits_however_cut(model), net.expected(TOKENS), F16_CACHE)


@pytest.mark.parametrize("form", [Merged, PromptOrOneToken])
def test_graphs_that_continue_by_single_tokens(load, form):
    net = form()
    assert_same(logits_however_cut(load(net)), net.expected(TOKENS), F16_CACHE)


def test_dynamic_quantization_keeps_the_tokens_apart(load):
    exact = variant(Quantized, is_exact=True).expected(TOKENS)
    error = np.linalg.norm(logits_however_cut(load(Quantized())) - exact)
    assert error < np.linalg.norm(Quantized().expected(TOKENS) - exact)


def test_a_long_sequence_takes_the_other_angles(load):
    net = TwoTables()
    logits = logits_however_cut(load(net))
    assert_same(logits[:SHORT], net.expected(TOKENS[:SHORT]), F16_CACHE)
    assert_same(logits[SHORT:], net.expected(TOKENS)[SHORT:], F16_CACHE)


def test_sizes_that_follow_from_the_number_of_tokens(load):
    def between(net, x):
        return net.Slice(net.Concat(x, x, axis=2), ints(0, 0, 0), net.Shape(x))

    net = variant(WrittenOut, between=between)
    assert_same(logits_however_cut(load(net)), net.expected(TOKENS), F16_CACHE)


def test_the_context_length(load, tmp_path):
    unbounded = variant(GroupedQuery, further_inputs=lambda net: ())
    assert load(unbounded).context_length == 131072
    assert load(GroupedQuery(), context_length=5).context_length == 5
    assert load(GroupedQuery(), context_length=500).context_length == POSITIONS
    (tmp_path / "config.json").write_text(json.dumps({"max_position_embeddings": 300}))
    assert load(unbounded).context_length == 300


def in_chunks(net, query, key):
    same_chunk = net.Equal(net.Div(query, s64(25)), net.Div(key, s64(25)))
    return net.And(net.LessOrEqual(key, query), same_chunk)


def with_distances(net):
    keys = net.Cast(net.Range(s64(0), net.total, s64(1)), to=onnx.TensorProto.FLOAT)
    return net.Add(WrittenOut.penalties(net), keys)


def times_length(net, x):
    return net.Mul(x, net.Cast(net.total, to=onnx.TensorProto.FLOAT))


def reversed_tokens(net, x):
    return net.Slice(x, ints(-1), ints(-99), ints(1), ints(-1))


def with_images(net, x):
    return net.Add(x, net.named(f"images{len(net.nodes)}", f32, [WIDTH]))


REFUSED = {
    "mask is not causal.* token 48 for token 49": {"sees": lambda net, q, k: net.Equal(k, k)},
    "mask is not causal.* token 48 for token 24": {"sees": in_chunks},
    "mask is not causal.* adds 1 to": {"penalties": with_distances},
    "not shared by neighbouring heads": {
        "repeated": lambda net, x: net.Tile(x, ints(1, HEADS // KEY_HEADS, 1, 1))
    },
    "not those of the cache": {"repeated": lambda net, x: net.Tanh(WrittenOut.repeated(net, x))},
    r"CumSum\): it may combine": {"between": lambda net, x: net.CumSum(x, s64(1))},
    r"Softmax\): it may combine": {"between": lambda net, x: net.Softmax(x, axis=1)},
    r"Slice\): it may combine": {"between": reversed_tokens},
    r"ReduceMean\): .* one axis for the new tokens": {
        "between": lambda net, x: net.Sub(x, net.ReduceMean(x, ints(1)))
    },
    r"Mul\): an input depends on the sequence's length": {"between": times_length},
    r"Add\): an input depends on the sequence's length": {
        "positions": lambda net: net.Range(s64(0), net.size(net.tokens, 1), s64(1))
    },
    'it has an input "images': {"between": with_images},
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_is_no_plain_decoder_is_refused(load, message):
    with pytest.raises(lowbit.UnsupportedError, match=message):
        load(variant(WrittenOut, **REFUSED[message]))


def test_sinks_are_refused(load):
    net = variant(
        GroupedQuery, further_inputs=lambda net: (*net.angles(), "", "", net.values(HEADS))
    )
    with pytest.raises(lowbit.UnsupportedError, match=r"GroupQueryAttention\): sinks"):
        load(net)
