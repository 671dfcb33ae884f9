"""hf:// addresses. Nothing here uses the network."""

import functools
import shutil
import sys
from pathlib import Path

import huggingface_hub
import numpy as np
import onnx
import pytest
from onnx import TensorProto
from PIL import Image

MODEL = "hf://owner/repo/split/split.onnx"


@pytest.fixture(params=["models--owner--repo/blobs/{0}", "blobs/{0}/{0}"])
def downloads(split_model, tmp_path, monkeypatch, request):
    """Serves the scratch folder as a repository, and gives the list of requests. As in the real
    cache, files are links to blobs, which are the repository's own or shared with others."""
    requests = []

    def download(repository, name, *, repo_type, revision):
        requests.append((repo_type, repository, revision, name))
        if not (tmp_path / name).exists():
            raise huggingface_hub.errors.EntryNotFoundError(name)
        blob = Path(".cache", request.param.format(name.replace("/", "-")))
        link = Path(".cache/models--owner--repo/snapshots/1", name)
        if not link.exists():
            blob.parent.mkdir(parents=True, exist_ok=True)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(shutil.copy(tmp_path / name, blob.absolute()))
        return str(link.absolute())

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    np.savez("x.npz", x=np.ones((6, 4), np.float32))
    return requests


@pytest.mark.parametrize(
    ("start", "kind", "revision"),
    [
        ("hf://owner/repo@refs%2Fpr%2F1", "model", "refs/pr/1"),
        ("hf://owner/repo@refs/pr/3", "model", "refs/pr/3"),
        ("hf://models/owner/repo", "model", None),
        ("hf://spaces/owner/repo@v1", "space", "v1"),
        ("https://huggingface.co/owner/repo/blob/main", "model", "main"),
    ],
)
def test_fetches_the_model_and_its_external_data(succeeds, downloads, start, kind, revision):
    succeeds("run", f"{start}/split/split.onnx", "x.npz", "-o", "y.npz")
    assert np.load("y.npz")["y"][0].tolist() == [11, 12, 13, 14]
    names = ["split/split.onnx", "split/more/b", "split/w.bin"]
    assert downloads == [(kind, "owner/repo", revision, name) for name in names]


def test_every_command_takes_an_address(succeeds, reports, downloads):
    assert reports("inspect", MODEL)["metadata"]["graph_name"] == "split"
    assert reports("bench", MODEL, "--rounds", 1)["inputs"][0]["name"] == "x"
    lines = succeeds("quantize", MODEL, "-o", "half.onnx", "--mode", "f16")
    assert lines[-1][:4] == ["lowbit", "compare", MODEL, "half.onnx"]
    assert reports("compare", MODEL, "hf://owner/repo/half.onnx", "--data", "x.npz")["samples"] == 6


def test_the_preprocessing_comes_from_the_repository(reports, downloads, write_model):
    Path("onnx").mkdir()
    write_model("g (float[1, 3, 2, 2] x) => (float[1, 3, 2, 2] y) { y = Neg(x) }").rename("onnx/m")
    Path("preprocessor_config.json").write_text('{"size": 2, "image_mean": 1, "image_std": 0.25}')
    Image.new("RGB", (2, 2)).save("black.png")
    assert reports("run", "hf://owner/repo/onnx/m", "black.png")["outputs"][0]["max"] == 4


def test_a_bucket_goes_through_a_temporary_folder(reports, split_model, monkeypatch):
    def download(bucket, files, *, raise_on_missing_files):
        for name, path in files:
            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(name, path)

    Path("assets").mkdir()
    monkeypatch.setattr(huggingface_hub, "download_bucket_files", download)
    monkeypatch.setattr(huggingface_hub, "cached_assets_path", lambda library: "assets")
    report = reports("inspect", "hf://buckets/owner/name/split/split.onnx")
    assert report["metadata"]["graph_name"] == "split"
    assert not list(Path("assets").iterdir())


def test_compares_packed_weights_in_external_data(reports, downloads, split_model):
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 21]>
        g (float[n, 4] x) => (float[n, 4] y) <float one = {1}, float[1] b = {10}> {
            w = DequantizeLinear(q, one)  product = MatMul(x, w)  y = Add(product, b) }""")
    weights = np.diag([1, 2, 3, 4]).astype(onnx.helper.tensor_dtype_to_np_dtype(TensorProto.INT4))
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "q"))
    onnx.save(model, "int4.onnx", save_as_external_data=True, location="q.bin", size_threshold=0)
    report = reports("compare", MODEL, "hf://owner/repo/int4.onnx", "--data", "x.npz")
    assert report["outputs"][0]["sqnr"] == "Infinity"


def test_never_mixes_two_commits(fails, split_model, monkeypatch):
    later = shutil.copytree(split_model.parent, Path("later/split")).parent
    folders = iter([Path(), later, later])
    monkeypatch.setattr(
        huggingface_hub, "hf_hub_download", lambda _, name, **place: next(folders) / name
    )
    assert "changed during the download" in fails("inspect", MODEL)


def test_asks_for_nothing_outside_the_models_folder(fails, downloads, split_model):
    split_model.write_bytes(split_model.read_bytes().replace(b"w.bin", b"../up"))
    assert "inside the model's folder" in fails("inspect", MODEL)
    assert [name for *_, name in downloads] == ["split/split.onnx", "split/more/b"]


def test_names_the_external_file_that_is_missing(fails, downloads, split_model):
    split_model.with_name("w.bin").unlink()
    assert "cannot download split/w.bin" in fails("inspect", MODEL)


def test_a_damaged_download_is_the_loaders_to_refuse(fails, downloads, split_model):
    split_model.write_bytes(split_model.read_bytes()[:-30])
    assert "truncated" in fails("inspect", MODEL)


def test_the_real_client_with_a_local_cache(reports, fails, split_model, monkeypatch):
    cached, commit = Path("cache/models--owner--repo"), "1" * 40
    shutil.copytree(split_model.parent, cached / "snapshots" / commit / "split")
    (cached / "refs").mkdir()
    (cached / "refs/main").write_text(commit)
    local = functools.partial(
        huggingface_hub.hf_hub_download, cache_dir="cache", local_files_only=True
    )
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", local)
    assert reports("inspect", MODEL)["metadata"]["graph_name"] == "split"
    assert "cannot download absent.onnx" in fails("inspect", "hf://owner/repo/absent.onnx")
    assert "Repo id" in fails("inspect", "hf://owner/no good/model.onnx", status=2)


@pytest.mark.parametrize("rest", ["", "owner/repo", "owner/repo/", "a/b@/m", "a/b/../m", "a/b//m"])
def test_a_malformed_address(fails, rest):
    assert "hf://OWNER/REPO/PATH.onnx" in fails("run", f"hf://{rest}", status=2)


def test_without_huggingface_hub(fails, monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    assert "pip install -U huggingface_hub" in fails("inspect", MODEL)
