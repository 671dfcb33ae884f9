"""Each architecture, from a folder of safetensors through the converter and the engine."""

import pytest
from language_reference import Reference
from tiny_language_models import (
    CONFIGS,
    random_weights,
    relative_error,
    rewrite,
    some_tokens,
    write_folder,
    write_gguf,
)

import lowbit
from lowbit._language.conversion import convert

TOKENS = some_tokens(70)
# Keys and values are rounded to f16, which has 11 bits.
TOLERANCE = 4e-3


def logits_of(path, **options):
    return lowbit.LanguageModel(path, threads=1, **options).context().feed(TOKENS, every=True)


def expected_of(config):
    return Reference(config, random_weights(config)).logits(TOKENS)


@pytest.mark.parametrize("name", CONFIGS)
def test_agrees_with_float64(tiny, name):
    assert relative_error(logits_of(tiny(name, "F32")), expected_of(CONFIGS[name])) < TOLERANCE


@pytest.mark.parametrize(("key", "off"), [("rope_scaling", {}), ("sliding_window", 1000)])
def test_the_tolerance_would_show_a_missing_feature(key, off):
    configs = [config for config in CONFIGS.values() if key in config]
    errors = [relative_error(expected_of(each | {key: off}), expected_of(each)) for each in configs]
    assert min(errors) > 10 * TOLERANCE


@pytest.mark.parametrize("name", ["llama", "qwen3", "phi3"])
def test_eight_bits_stay_close(tiny, name):
    expected = expected_of(CONFIGS[name])
    assert TOLERANCE < relative_error(logits_of(tiny(name)), expected) < 0.1
    assert TOLERANCE < relative_error(logits_of(tiny(name, "F32"), cache="int8"), expected) < 0.05


def test_the_8_bit_cache_is_smaller(tiny):
    sizes = [
        lowbit.LanguageModel(tiny("qwen3"), cache=x).cache_bytes_per_token for x in ("f16", "int8")
    ]
    assert sizes[0] == 2 * 2 * 32 * 2  # Layers, keys and values, a head, and bytes.
    assert sizes[1] < 0.6 * sizes[0]


def test_a_long_text(tmp_path):
    config = CONFIGS["gemma3-capped"] | {"max_position_embeddings": 2000, "sliding_window": 300}
    tokens = some_tokens(1100)
    context = lowbit.LanguageModel(write_gguf(tmp_path / "long", config), threads=2).context()
    expected = Reference(config, random_weights(config)).logits(tokens)
    assert relative_error(context.feed(tokens, every=True), expected) < TOLERANCE


def test_gemma_as_published_names_no_scale(tiny, tmp_path):
    path = tiny("gemma3", "F32")
    bare = rewrite(path, tmp_path / "bare.gguf", {"gemma3.attention.scale": None})
    assert relative_error(logits_of(bare), expected_of(CONFIGS["gemma3"])) < TOLERANCE


@pytest.mark.pytorch
@pytest.mark.parametrize("name", CONFIGS)
def test_agrees_with_transformers(tmp_path, name):
    import torch
    from transformers import AutoModelForCausalLM

    config = CONFIGS[name]
    folder = write_folder(tmp_path / name, config)
    peer, report = AutoModelForCausalLM.from_pretrained(
        folder, attn_implementation="eager", dtype=torch.float32, output_loading_info=True
    )
    assert not any(report.values())
    with torch.no_grad():
        short, expected = (peer(torch.tensor([x])).logits[0].numpy() for x in (TOKENS[:32], TOKENS))
    expected[:32] = short
    assert relative_error(expected_of(config), expected) < 1e-4

    # The files of this release of transformers have other keys than those above.
    (folder / "model.safetensors").unlink()
    peer.save_pretrained(folder, max_shard_size="100KB")
    convert(folder, tmp_path / "saved.gguf", name, "F32")
    assert relative_error(logits_of(tmp_path / "saved.gguf"), expected) < TOLERANCE


@pytest.mark.pytorch
def test_the_text_of_a_gemma_that_sees_images(tmp_path):
    import torch
    from transformers import Gemma3Config, Gemma3ForConditionalGeneration

    text = {key: value for key, value in CONFIGS["gemma3"].items() if key != "model_type"}
    vision = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    vision |= {"num_hidden_layers": 1, "image_size": 28, "patch_size": 14}
    torch.manual_seed(0)
    config = Gemma3Config(text_config=text, vision_config=vision, mm_tokens_per_image=4)
    peer = Gemma3ForConditionalGeneration(config).eval()
    peer.save_pretrained(folder := write_folder(tmp_path / "gemma", CONFIGS["gemma3"]))
    convert(folder, tmp_path / "saved.gguf", "gemma", "F32")
    with torch.no_grad():
        expected = peer(torch.tensor([TOKENS])).logits[0].numpy()
    assert relative_error(logits_of(tmp_path / "saved.gguf"), expected) < TOLERANCE
