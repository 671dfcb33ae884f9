"""Quantizing language models and comparing them, from Python and from the command line."""

import json
import os
import unicodedata

import exported_decoders
import gguf
import ml_dtypes
import numpy as np
import onnx
import pytest
import tiny_tokenizers
from language_reference import Reference
from tiny_language_models import CONFIGS, random_weights, rewrite, write_folder, write_gguf

import lowbit
from lowbit._cli import main
from lowbit._language.conversion import convert


def some_text(seed, words):
    random = np.random.default_rng(seed)
    known = ["the", "café", "is", "open", "on", "Sunday", "and", "we", "walk", "there", "12", "kg"]
    return "\n".join(" ".join(random.choice(known, 10)) + "." for _ in range(words // 10))


TEXT, OTHER = some_text(0, 900), some_text(1, 120)


def quantize(source, target, calibration=(TEXT,), **options):
    options = {"samples": 4, "threads": 1} | options
    return lowbit.quantize_language_model(source, target, calibration, **options)


def divergence(reference, quantized):
    return lowbit.compare_language_models(reference, quantized, [OTHER], threads=1).kl_divergence


@pytest.fixture
def run(capsys):
    return lambda *words: (main([*map(str, words), "--threads", "1"]), *capsys.readouterr())


@pytest.fixture
def text(tmp_path):
    (tmp_path / "text.txt").write_text(TEXT, encoding="utf-8")
    return tmp_path / "text.txt"


@pytest.mark.parametrize(
    "name", ["llama-tied", "llama-biases", "qwen3", "gemma3-capped", "phi3-longrope"]
)
def test_other_text_diverges_far_less_than_after_plain_rounding(name, tiny, tmp_path):
    source = tiny(name, "F32")
    report = quantize(source, tmp_path / "q.gguf", type="Q4_0", samples=8)
    plain = {}
    for each in gguf.GGUFReader(source).tensors:
        if each.name in report.tensors:
            kind = gguf.GGMLQuantizationType[report.tensors[each.name]]
            plain[each.name] = gguf.quantize(np.array(each.data), kind), kind
    rewrite(source, tmp_path / "plain.gguf", tensors=plain)
    ours = divergence(source, tmp_path / "q.gguf")
    assert ours < 0.6 * divergence(source, tmp_path / "plain.gguf")
    assert report.quality.kl_divergence == pytest.approx(ours, rel=0.5)
    assert report.target_bytes == (tmp_path / "q.gguf").stat().st_size
    assert report.text_tokens > 3 * report.written_tokens > 0


def test_the_metadata_keeps_its_values_and_types(tiny, tmp_path):
    source = rewrite(tiny("llama3", "F16"), tmp_path / "f.gguf", {"a.list": [0.5, 2.0], "b": -3})
    quantize(source, tmp_path / "q.gguf", type="Q8_0", samples=1)
    before, after = (
        {key: (each.types, each.contents()) for key, each in gguf.GGUFReader(path).fields.items()}
        for path in (source, tmp_path / "q.gguf")
    )
    assert after == before | {"general.file_type": ([gguf.GGUFValueType.UINT32], 7)}


def test_safetensors_and_split_files_give_the_same_as_one_gguf_file(tmp_path):
    config = CONFIGS["qwen2"]
    weights = {k: v.astype(ml_dtypes.bfloat16) for k, v in random_weights(config).items()}
    folder = write_folder(tmp_path / "m", config, weights)
    convert(folder, tmp_path / "f32.gguf", "m", "F32")
    rewrite(tmp_path / "f32.gguf", tmp_path / "s.gguf", split_max_tensors=15)
    results = set()
    for source in (folder, tmp_path / "f32.gguf", tmp_path / "s-00002-of-00002.gguf"):
        quantize(source, tmp_path / "q.gguf", samples=1)
        tensors = gguf.GGUFReader(tmp_path / "q.gguf").tensors
        results.add(frozenset((each.name, each.data.tobytes()) for each in tensors))
    assert len(results) == 1
    assert divergence(folder, tmp_path / "f32.gguf") < 1e-7
    assert not list(tmp_path.rglob(".lowbit-*"))


def test_rows_of_any_length_get_a_type_that_fits(tmp_path):
    sizes = {"hidden_size": 256, "intermediate_size": 40, "num_hidden_layers": 1}
    source = write_gguf(tmp_path / "m", CONFIGS["llama-tied"] | sizes)
    report = quantize(source, tmp_path / "q.gguf")
    assert set(report.tensors.values()) == {"Q4_K", "Q6_K", "F16"}
    assert report.quality.kl_divergence < 0.005


def test_a_mix_fills_its_size_and_spends_it_on_the_layer_that_matters(tmp_path):
    config = CONFIGS["llama"]
    weights = random_weights(config)
    for part in ("self_attn.o_proj", "mlp.down_proj"):
        weights[f"model.layers.0.{part}.weight"] *= 0.01
    source = write_gguf(tmp_path / "m", config, weights=weights)
    size = quantize(source, tmp_path / "usual.gguf").target_bytes
    report = quantize(source, tmp_path / "mix.gguf", max_bytes=size)
    assert size - 2000 < (tmp_path / "mix.gguf").stat().st_size <= size
    assert {kind for name, kind in report.tensors.items() if "blk.0" in name} == {"IQ4_NL"}
    assert divergence(source, tmp_path / "mix.gguf") < divergence(source, tmp_path / "usual.gguf")


def test_the_command_says_when_the_model_wrote_text(run, tiny, text, tmp_path):
    command = ["quantize", tiny("llama", "F16"), "-o", tmp_path / "q.gguf", "--samples", 2]
    status, out, _ = run(*command)
    assert status == 0
    assert "no --calibration, so the model wrote 768 tokens" in out
    text.write_text("xyz")
    assert "and the model wrote 512 more" in run(*command, "--calibration", text)[1]
    assert {path.name for path in tmp_path.iterdir()} == {"q.gguf", "text.txt"}


def test_a_text_gives_the_same_file_however_it_was_saved(run, tiny, text, tmp_path):
    results = set()
    for data in (
        TEXT.encode(),
        (TEXT + "\n").replace("\n", "\r\n").encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.encode("cp1252"),
        unicodedata.normalize("NFD", TEXT).encode(),
    ):
        text.write_bytes(data)
        options = ["--calibration", text, "--samples", 1, "--type", "q4_0", "--json"]
        _, out, _ = run("quantize", tiny("llama", "F16"), "-o", tmp_path / "q.gguf", *options)
        assert json.loads(out)["type"] == "Q4_0"
        results.add((tmp_path / "q.gguf").read_bytes())
    assert len(results) == 1


def test_no_input_is_written_over(text, tmp_path):
    source = write_gguf(tmp_path / "m", CONFIGS["llama"])
    os.link(tmp_path / "m/model.safetensors", tmp_path / "linked")
    folder = tmp_path / "m"
    cases = [(source, source), (source, text), (folder, folder / "config.json")]
    for model, target in [*cases, (folder, tmp_path / "linked")]:
        before = target.read_bytes()
        with pytest.raises(lowbit.InvalidArgumentError, match="is an input too"):
            quantize(model, target, text)
        assert target.read_bytes() == before


def test_an_interrupted_run_leaves_the_old_file_and_nothing_else(tiny, tmp_path):
    def interrupt(stage, done, total):
        if stage == "Quantizing the layers" and done == 2:
            raise KeyboardInterrupt

    (tmp_path / "q.gguf").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        quantize(tiny("llama", "F16"), tmp_path / "q.gguf", progress=interrupt)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("metadata", "tensors", "message"),
    [
        ({"general.architecture": "mamba"}, {}, '"mamba" is not supported'),
        ({"llama.attention.head_count": 0}, {}, "invalid value"),
        ({"llama.block_count": 3}, {}, "is missing"),
        ({}, {"blk.1.attn_k.weight": np.ones((8, 64), np.float32)}, r"shape \[8, 64\]"),
        ({}, {"blk.0.strange.weight": np.ones(64, np.float32)}, "strange.weight. is not supported"),
        ({}, {"blk.1.ffn_up.weight": np.full((96, 64), np.nan, np.float32)}, "infinity or NaN"),
    ],
)
def test_a_damaged_model_is_refused_with_the_cause(metadata, tensors, message, tiny, tmp_path):
    source = rewrite(tiny("llama", "F16"), tmp_path / "f.gguf", metadata, tensors)
    with pytest.raises(lowbit.Error, match=message):
        quantize(source, tmp_path / "q.gguf", samples=1)
    assert list(tmp_path.iterdir()) == [source]


def test_the_command_names_what_is_wrong(run, tiny, text, tmp_path):
    def refusal(*options, form="F16", output="q.gguf"):
        status, _, error = run("quantize", tiny("llama", form), "-o", tmp_path / output, *options)
        assert status and not (tmp_path / output).exists()
        return error

    assert "already quantized, to Q8_0" in refusal(form="Q8_0")
    assert "10,240 bytes are too few" in refusal("--max-size", "10KiB")
    assert "--min-sqnr does not apply" in refusal("--min-sqnr", 0)
    assert "should end in .gguf" in refusal(output="q.onnx")
    text.write_bytes(b"PK\3\4\0\0\x08\0" * 20)
    assert "is not text" in refusal("--calibration", text)
    text.write_text(" \n")
    assert "is empty" in refusal("--calibration", text)


def test_compare_gives_the_figures_of_float64(run, text, tmp_path):
    config = CONFIGS["llama"]
    weights, noise = random_weights(config), random_weights(config, seed=1)
    changed = {name: weights[name] + noise[name] / 10 for name in weights}
    reference = write_folder(tmp_path / "a", config, weights)
    other = write_gguf(tmp_path / "b", config, weights=changed)
    text.write_text(OTHER[:220].strip(), encoding="utf-8")
    tokens = lowbit.LanguageModel(other).tokenize(OTHER[:220].strip())
    p, q = (np.exp(Reference(config, each).whole(tokens)[:-1]) for each in (weights, changed))
    p, q = (each / each.sum(axis=1, keepdims=True) for each in (p, q))
    divergences, seen = (p * np.log(p / q)).sum(axis=1), (np.arange(len(p)), tokens[1:])
    expected = {
        "tokens": len(tokens) - 1,
        "kl_divergence": divergences.mean(),
        "kl_divergence_p99": np.quantile(divergences, 0.99),
        "perplexity": np.exp(-np.log(q[seen]).mean()),
        "reference_perplexity": np.exp(-np.log(p[seen]).mean()),
        "agreement": np.mean(p.argmax(axis=1) == q.argmax(axis=1)),
    }
    command = ["compare", reference, other, "--data", text]
    assert json.loads(run(*command, "--json")[1]) == pytest.approx(expected, rel=2e-3)
    assert f"same top token  {expected['agreement']:.1%}" in run(*command)[1]


def test_models_with_other_tokens_are_not_compared(tiny, tmp_path):
    other = write_gguf(tmp_path / "m", CONFIGS["llama"] | {"vocab_size": 416})
    with pytest.raises(lowbit.InvalidArgumentError, match="different tokens"):
        divergence(tiny(), other)


def test_an_onnx_decoder_takes_text_too(run, text, tmp_path, monkeypatch):
    monkeypatch.setattr(exported_decoders, "VOCABULARY", 400)
    (folder := tmp_path / "export").mkdir()
    onnx.save(exported_decoders.WrittenOut().exported(), folder / "model.onnx")
    (folder / "tokenizer.json").write_text(json.dumps(tiny_tokenizers.byte_level()))
    (folder / "config.json").write_text('{"max_position_embeddings": 32}')
    target, options = tmp_path / "q.onnx", ["--samples", 5, "--json"]
    status, out, error = run(
        "quantize", folder, "-o", target, "--calibration", text, "--mode", "weight8", *options
    )
    assert (status, error) == (0, "")
    assert json.loads(out)["samples"] == 5
    status, out, error = run("compare", folder / "model.onnx", target, "--data", text, *options)
    assert (status, error) == (0, "")
    assert 0 < json.loads(out)["kl_divergence"] < 0.01
