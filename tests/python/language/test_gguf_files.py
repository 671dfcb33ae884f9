"""Block formats, split files, and files that must be refused."""

import os
import struct

import numpy as np
import pytest
from tiny_language_models import (
    Type,
    passing_weights,
    random_blocks,
    relative_error,
    rewrite,
    some_tokens,
    square_config,
    write_gguf,
)

import lowbit

FORMATS = "F32 F16 BF16 Q8_0 Q4_0 Q4_1 Q5_0 Q5_1 Q2_K Q3_K Q4_K Q5_K Q6_K IQ4_NL IQ4_XS".split()  # noqa: SIM905
SIZE = 512
ROWS = 403  # No kernel's tile divides it.
ONE_HOT = np.eye(SIZE, dtype=np.float32)


@pytest.fixture(scope="module")
def passing(tmp_path_factory):
    config = square_config(SIZE) | {"rms_norm_eps": 1e-12}
    weights = passing_weights(config, ONE_HOT, ONE_HOT)
    return write_gguf(tmp_path_factory.mktemp("passing") / "model", config, "Q8_0", weights=weights)


def logits_with(passing, tmp_path, embedding, output, tokens):
    tensors = {"token_embd.weight": embedding, "output.weight": output}
    path = rewrite(passing, tmp_path / "changed.gguf", {"llama.vocab_size": None}, tensors)
    return lowbit.LanguageModel(path, threads=2).context().feed(tokens, every=True)


def normalised(rows):
    return rows / np.sqrt(np.mean(np.float64(rows) ** 2, axis=1, keepdims=True))


@pytest.mark.parametrize("name", FORMATS)
class TestBlockFormats:
    def test_a_product_has_every_weight(self, passing, tmp_path, name):
        """An activation that is alone in its block loses nothing by being quantized."""
        stored, values = random_blocks(Type[name], (SIZE, SIZE))
        halves = [range(SIZE // 2), range(SIZE // 2, SIZE)]
        logits = np.vstack([logits_with(passing, tmp_path, ONE_HOT, stored, x) for x in halves])
        np.testing.assert_allclose(logits / SIZE**0.5, values.T, atol=1e-5 * np.abs(values).max())

    def test_an_embedding_has_every_weight(self, passing, tmp_path, name):
        stored, values = random_blocks(Type[name], (SIZE, SIZE))
        tokens = range(1, SIZE, 2)
        logits = logits_with(passing, tmp_path, stored, ONE_HOT, tokens)
        np.testing.assert_allclose(logits, normalised(values[tokens]), atol=1e-5)

    @pytest.mark.parametrize("count", [1, 3, 21])
    def test_a_tied_matrix_with_dense_activations(self, passing, tmp_path, name, count):
        stored, values = random_blocks(Type[name], (ROWS, SIZE))
        tokens = range(ROWS - count, ROWS)
        logits = logits_with(passing, tmp_path, stored, None, tokens)
        # Rounding to 255 levels, of which the largest is about three deviations, leaves 0.7%.
        assert relative_error(logits, normalised(values[tokens]) @ values.T) < 0.01


def last_logits(path):
    return lowbit.LanguageModel(path, threads=1).context().feed(some_tokens(9))


@pytest.mark.parametrize("small_first_shard", [False, True])
def test_a_split_file_by_any_part_or_its_folder(tiny, tmp_path, small_first_shard):
    rewrite(tiny(), tmp_path / "m.gguf", split_max_tensors=8, small_first_shard=small_first_shard)
    parts = sorted(tmp_path.glob("m-*.gguf"))
    assert len(parts) > 2
    for path in (parts[0], parts[-1], tmp_path):
        np.testing.assert_array_equal(last_logits(path), last_logits(tiny()))
    parts[1].unlink()
    with pytest.raises(lowbit.Error, match=parts[1].name):
        lowbit.LanguageModel(parts[0])


def test_a_file_is_known_by_its_contents(tiny, tmp_path):
    blob = tmp_path / os.fsdecode(b"sha256-\xff")
    blob.write_bytes(tiny().read_bytes())
    assert lowbit.LanguageModel(blob).tokenize("a") == [97]


@pytest.mark.parametrize(
    ("metadata", "tensors", "named"),
    [
        ({"general.architecture": "mamba"}, {}, "mamba"),
        ({"llama.rope.scaling.type": "cubic"}, {}, "cubic"),
        ({}, {"blk.0.attn_q.weight": (np.zeros((64, 34), np.uint8), Type.MXFP4)}, "MXFP4"),
        ({"llama.block_count": None}, {}, "block_count"),
        ({"llama.block_count": "two"}, {}, "block_count"),
        ({"llama.block_count": 2**31}, {}, "block_count|blk.2"),
        ({"llama.attention.head_count": 0}, {}, "head"),
        ({"llama.attention.head_count_kv": 3}, {}, "head|attn_k"),
        ({"llama.rope.dimension_count": 64}, {}, "rotate"),
        ({}, {"blk.1.ffn_up.weight": None}, "blk.1.ffn_up.weight"),
        ({}, {"blk.1.ffn_up.weight": np.zeros((96, 32), np.float32)}, "blk.1.ffn_up"),
        ({}, {"blk.0.ffn_gate_exps.weight": np.zeros((2, 96, 64), np.float32)}, "ffn_gate_exps"),
    ],
)
def test_a_refusal_names_its_cause(tiny, tmp_path, metadata, tensors, named):
    with pytest.raises(lowbit.Error, match=named) as caught:
        last_logits(rewrite(tiny(), tmp_path / "odd.gguf", metadata, tensors))
    assert "odd.gguf" in str(caught.value)


def test_a_truncated_file(tiny, tmp_path):
    whole, path = tiny().read_bytes(), tmp_path / "cut.gguf"
    for size in [*range(30), *range(30, len(whole) - 32, len(whole) // 40)]:
        path.write_bytes(whole[:size])
        with pytest.raises(lowbit.Error, match=r"cut\.gguf"):
            lowbit.LanguageModel(path, threads=1)


@pytest.mark.parametrize("offset", [8, 16, 24])
def test_a_count_larger_than_the_file(tiny, tmp_path, offset):
    data = bytearray(tiny().read_bytes())
    struct.pack_into("<Q", data, offset, 2**60)
    (tmp_path / "huge.gguf").write_bytes(data)
    with pytest.raises(lowbit.InvalidModelError):
        lowbit.LanguageModel(tmp_path / "huge.gguf")


def test_a_damaged_header_is_refused_or_runs(tiny, tmp_path):
    whole, random, refused = tiny().read_bytes(), np.random.default_rng(0), 0
    header = whole.index(b"token_embd.weight") + 50
    for _ in range(150):
        data = bytearray(whole)
        data[random.integers(header)] = random.integers(256)
        (tmp_path / "damaged.gguf").write_bytes(data)
        try:
            model = lowbit.LanguageModel(tmp_path / "damaged.gguf", threads=1, memory_limit=1 << 28)
            list(model.generate([{"role": "user", "content": "The dog"}], max_tokens=2))
        except lowbit.Error:
            refused += 1
    assert 0 < refused < 150
