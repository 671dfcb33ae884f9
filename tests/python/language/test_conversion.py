"""Folders and addresses. Nothing here uses the network."""

import functools
import json
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gguf
import huggingface_hub
import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
import tiny_tokenizers
from tiny_language_models import CONFIGS, random_weights, rewrite, write_folder

import lowbit
from lowbit._language import conversion
from lowbit._language.locating import locate

CONFIG = CONFIGS["llama"]
UP = "model.layers.1.mlp.up_proj.weight"


@pytest.fixture
def folder(tmp_path):
    return write_folder(tmp_path / "model", CONFIG)


def converted(folder):
    return locate(folder).file


def shard(folder):
    weights = safetensors.numpy.load_file(folder / "model.safetensors")
    (folder / "model.safetensors").unlink()
    places = {name: f"model-{index % 3}.safetensors" for index, name in enumerate(weights)}
    for place in set(places.values()):
        part = {name: values for name, values in weights.items() if places[name] == place}
        safetensors.numpy.save_file(part, folder / place)
    (folder / conversion.INDEX).write_text(json.dumps({"weight_map": places}))


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
def test_the_file_is_standard_q8_0(tmp_path, dtype):
    config = CONFIG | {"intermediate_size": 80}
    weights = {name: values.astype(dtype) for name, values in random_weights(config).items()}
    reader = gguf.GGUFReader(converted(write_folder(tmp_path / "m", config, weights)))
    tensors = {tensor.name: tensor for tensor in reader.tensors}
    types = [
        tensors[f"blk.1.ffn_{part}.weight"].tensor_type.name for part in ("up", "down", "norm")
    ]
    assert types == ["Q8_0", "F16", "F32"]  # Rows of 80 are no whole blocks.
    up = tensors["blk.1.ffn_up.weight"]
    np.testing.assert_array_equal(up.data, gguf.quantize(np.float32(weights[UP]), up.tensor_type))
    assert reader.fields["tokenizer.ggml.eos_token_id"].contents() == 258
    assert reader.fields["llama.attention.head_count_kv"].contents() == 2


def test_shards_give_the_same_file(folder):
    whole = converted(folder).read_bytes()
    shard(folder)
    assert converted(folder).read_bytes() == whole
    (folder / "model-1.safetensors").unlink()
    with pytest.raises(lowbit.FileError, match=r"model-1\.safetensors"):
        converted(folder)


@pytest.mark.parametrize(
    "kept", [["lm_head.weight"], ["lm_head.weight", "model.embed_tokens.weight"]]
)
def test_a_tied_matrix_under_any_name(tmp_path, kept):
    config = CONFIGS["llama-tied"]
    usual = converted(write_folder(tmp_path / "m", config)).read_bytes()
    weights = random_weights(config)
    table = weights.pop("model.embed_tokens.weight")
    weights |= {name: table.copy() for name in kept}
    assert converted(write_folder(tmp_path / "m", config, weights)).read_bytes() == usual


def test_converts_once_and_again_after_a_change(folder, conversions, monkeypatch):
    calls, convert = [], conversion.convert
    monkeypatch.setattr(conversion, "convert", lambda *a, **k: calls.append(convert(*a, **k)))
    with ThreadPoolExecutor(3) as pool:
        (first,) = set(pool.map(converted, [folder, folder / "model.safetensors", f"{folder}/"]))
    assert len(calls) == 1
    assert first.parent.stat().st_mode & 0o077 == 0
    before = first.read_bytes()
    write_folder(folder, CONFIG, random_weights(CONFIG, seed=1))
    assert converted(folder).read_bytes() != before
    assert len(list(conversions.rglob("*.gguf"))) == 1


def test_shows_progress_only_while_it_converts(folder, capsys):
    converted(folder)
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 4)
    assert err.startswith("lowbit: converting model: 0%\n")
    converted(folder)
    assert capsys.readouterr() == ("", "")


def test_an_interrupted_conversion_leaves_nothing(folder, conversions):
    def interrupt(stage, done, total):
        if done == total // 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        conversion.cached_gguf(folder, "model", interrupt)
    assert [path.name for path in conversions.glob("*/*")] == ["lock"]


def test_the_template_and_stop_tokens_of_other_files(folder):
    (folder / "chat_template.jinja").write_text("é", encoding="utf-8-sig")
    (folder / "generation_config.json").write_text('{"eos_token_id": [5, 7]}', "utf-8-sig")
    model = lowbit.LanguageModel(folder)
    assert (model.chat_template, model.stop_tokens) == ("é", [5, 7, 256, 258])


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"model_type": "mixtral"}, '"mixtral" is not supported'),
        ({"hidden_act": "relu"}, '"relu" is not supported'),
        ({"rope_scaling": {"rope_type": "cubic"}}, '"cubic" is not supported'),
        ({"quantization_config": {"quant_method": "awq"}}, '"awq" are not supported'),
        ({"hidden_size": "wide"}, "hidden_size"),
        ({"num_hidden_layers": 10**9}, "num_hidden_layers"),
        ({"num_hidden_layers": 3}, "blk.2"),
        ({"num_hidden_layers": 1}, "layers.1"),
        ({"intermediate_size": 128}, r"mlp.*has the shape"),
        ({"rope_scaling": {"rope_type": "llama3"}}, "low_freq_factor"),
    ],
)
def test_a_config_that_is_refused(folder, conversions, changes, named):
    (folder / "config.json").write_text(json.dumps(CONFIG | changes))
    with pytest.raises(lowbit.Error, match=named):
        converted(folder)
    assert not list(conversions.rglob("*.gguf"))


@pytest.mark.parametrize(
    ("values", "named"), [(np.full((96, 64), np.nan, "f"), "NaN"), (np.ones((96, 64), "b"), "I8")]
)
def test_a_tensor_that_is_refused(folder, values, named):
    with pytest.raises(lowbit.Error, match=f"{UP}.*{named}"):
        converted(write_folder(folder, CONFIG, random_weights(CONFIG) | {UP: values}))


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "model.safetensors"])
def test_a_damaged_or_missing_file_is_named(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:-9])
    with pytest.raises(lowbit.InvalidModelError, match=name):
        converted(folder)
    (folder / name).unlink()
    with pytest.raises(lowbit.FileError, match=name):
        converted(folder)


def test_an_unknown_pre_tokenizer(folder):
    tokenizer = tiny_tokenizers.byte_level() | {"pre_tokenizer": {"type": "Whitespace"}}
    with pytest.raises(lowbit.UnsupportedError, match="Whitespace"):
        converted(write_folder(folder, CONFIG, tokenizer=tokenizer))


def test_other_weights_are_not_taken_for_those_of_the_folder(folder):
    shutil.copy(folder / "model.safetensors", folder / "tuned.safetensors")
    with pytest.raises(lowbit.UnsupportedError, match=r"tuned\.safetensors"):
        converted(folder / "tuned.safetensors")


def test_an_index_stays_in_its_folder(folder):
    (folder / "model.safetensors").rename(folder.parent / "other.safetensors")
    (folder / conversion.INDEX).write_text('{"weight_map": {"a": "../other.safetensors"}}')
    with pytest.raises(lowbit.InvalidModelError, match="not in the folder"):
        converted(folder)


def test_without_the_extra(folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "gguf", None)
    with pytest.raises(lowbit.Error, match=r"needs gguf; run: pip install 'lowbit\[chat\]'"):
        converted(folder)


@pytest.mark.parametrize(
    ("names", "chosen"),
    [
        (["a.gguf", "mmproj-a.gguf", "._a.gguf"], "a.gguf"),
        (["decoder_model.onnx", "decoder_model_merged.onnx"], "decoder_model_merged.onnx"),
        (["onnx/model.onnx", "onnx/model_q4.onnx"], "onnx/model.onnx"),
        (["a.onnx", "b.onnx", "genai_config.json"], "b.onnx"),
    ],
)
def test_the_file_that_a_folder_stands_for(tmp_path, names, chosen):
    (tmp_path / "onnx").mkdir()
    for name in [*names, "tokenizer.json"]:
        (tmp_path / name).write_text('{"model": {"decoder": {"filename": "b.onnx"}}}')
    located = locate(tmp_path)
    assert located.file == tmp_path / chosen
    assert located.tokenizer_folder == (tmp_path if chosen.endswith("onnx") else None)


def test_a_folder_of_several_models(tmp_path):
    for name in ("a.gguf", "b.gguf"):
        (tmp_path / name).touch()
    with pytest.raises(lowbit.InvalidArgumentError, match=r"several models.*a\.gguf, b\.gguf"):
        lowbit.LanguageModel(tmp_path)


class TestHub:
    COMMIT = "1" * 40

    @pytest.fixture
    def requests(self, folder, tmp_path, monkeypatch):
        """Serves `folder` as a repository, and gives the revision asked for by each file's name."""
        requests = {}

        def download(repository, name, *, repo_type, revision):
            requests[name] = revision
            target = tmp_path / "snapshots" / self.COMMIT / name
            if not (folder / name).exists():
                raise huggingface_hub.errors.EntryNotFoundError(name)
            target.parent.mkdir(parents=True, exist_ok=True)
            return shutil.copy2(folder / name, target)

        def list_files(repository, **place):
            return [str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()]

        monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
        monkeypatch.setattr(huggingface_hub, "list_repo_files", list_files)
        return requests

    def test_gets_only_what_it_needs_and_all_of_one_commit(self, folder, requests):
        shard(folder)
        for name in ("pytorch_model.bin", "consolidated.safetensors", "model.onnx"):
            (folder / name).touch()
        assert lowbit.LanguageModel("hf://owner/repo@v1").tokenize("a") == [97]
        shards = [f"model-{index}.safetensors" for index in range(3)]
        names = [
            "config.json",
            "tokenizer.json",
            "tokenizer_config.json",
            conversion.INDEX,
            *shards,
        ]
        assert requests == dict.fromkeys(names, self.COMMIT)

    def test_refuses_an_architecture_before_its_weights(self, folder, requests):
        (folder / "config.json").write_text('{"model_type": "mamba"}')
        with pytest.raises(lowbit.UnsupportedError, match="mamba"):
            lowbit.LanguageModel("hf://owner/repo")
        assert requests == {"config.json": None}

    @pytest.mark.parametrize("path", ["q8", "q8/m-00002-of-00002.gguf"])
    def test_a_split_gguf_file(self, folder, requests, tiny, path):
        (folder / "q8").mkdir()
        rewrite(tiny(), folder / "q8/m.gguf", split_max_tensors=15)
        assert lowbit.LanguageModel(f"hf://owner/repo/{path}").vocabulary_size == 400
        assert sorted(requests) == [f"q8/m-0000{part}-of-00002.gguf" for part in (1, 2)]

    def test_an_onnx_file_with_its_data_and_tokenizer(self, folder, requests, split_model):
        shutil.copytree(split_model.parent, folder / "onnx")
        located = locate("hf://owner/repo/onnx/split.onnx")
        assert (located.tokenizer_folder / "tokenizer.json").exists()
        assert {"onnx/w.bin", "onnx/more/b"} < requests.keys()
        assert "model.safetensors" not in requests

    def test_the_real_client_offline(self, folder, tmp_path, monkeypatch):
        cached = Path(tmp_path, "hub/models--owner--repo")
        shutil.copytree(folder, cached / "snapshots" / self.COMMIT)
        (cached / "refs").mkdir()
        (cached / "refs/main").write_text(self.COMMIT)
        for name in ("hf_hub_download", "snapshot_download"):
            local = functools.partial(getattr(huggingface_hub, name), cache_dir=cached.parent)
            monkeypatch.setattr(huggingface_hub, name, local)
        assert huggingface_hub.is_offline_mode()
        assert lowbit.LanguageModel("hf://owner/repo").vocabulary_size == 400
        with pytest.raises(lowbit.FileError, match="hf://owner/absent"):
            lowbit.LanguageModel("hf://owner/absent")
