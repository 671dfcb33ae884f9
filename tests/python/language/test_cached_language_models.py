"""Language models through the cache of packed weights."""

import numpy as np
import onnx
import pytest
from exported_decoders import GroupedQuery, Merged, Quantized, WrittenOut
from tiny_language_models import rewrite

import lowbit
from lowbit._cli import main


def check_same_logits(path, folder):
    def logits(outcome, **options):
        model = lowbit.LanguageModel(path, threads=2, **options)
        assert model.weight_cache.outcome == outcome, model.weight_cache.problem
        return model.context().feed([1, 5, 3], every=True).tobytes()

    expected = logits("off")
    assert logits("written", weight_cache=folder) == expected
    assert logits("found", weight_cache=folder) == expected


@pytest.mark.parametrize("weight_type", ["F32", "F16", "Q8_0"])
def test_gguf(tiny, tmp_path, weight_type):
    check_same_logits(tiny("llama", weight_type), tmp_path / "packed")


def test_every_part_of_a_split_file_counts(tiny, tmp_path):
    for gain in (1, 2):
        changed = {"output_norm.weight": np.full(64, gain, np.float32)}
        rewrite(
            tiny(), tmp_path / "m.gguf", {}, changed, split_max_tensors=8, small_first_shard=True
        )
        check_same_logits(min(tmp_path.glob("m-*.gguf")), tmp_path / "packed")


@pytest.mark.parametrize("form", [WrittenOut, GroupedQuery, Merged, Quantized])
def test_exported_decoders(tmp_path, form):
    onnx.save(form().exported(), tmp_path / "model.onnx")
    check_same_logits(tmp_path, tmp_path / "packed")


def test_the_command_line_writes_what_any_context_can_use(tiny, tmp_path):
    flags = ["--max-tokens", "1", "--weight-cache", str(tmp_path / "packed")]
    assert main(["generate", str(tiny()), "hello", *flags]) == 0
    options = {"context_length": 32, "cache": "int8", "weight_cache": tmp_path / "packed"}
    assert lowbit.LanguageModel(tiny(), **options).weight_cache.outcome == "found"
