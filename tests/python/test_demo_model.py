"""The bundled model, from end to end."""

import os
import subprocess
import sys

import numpy as np
import pytest

import lowbit
from lowbit import _onnxruntime
from lowbit._cli.demo import CALIBRATION, DATA

with np.load(DATA / "test_images.npz") as data:
    IMAGES, LABELS = data["images"].astype(np.float32) / 255, data["labels"]

RUN_AT_EACH_THREAD_COUNT = """
import sys, lowbit, numpy
model, images, isa = sys.argv[1:]
assert lowbit.cpu_info().isa == isa
for threads in range(1, 6):
    session = lowbit.InferenceSession(model, threads=threads)
    print(session.run(None, {"image": numpy.load(images)})[0].tobytes().hex())
"""


@pytest.fixture(params=["float32", "int8"])
def path(request, demo_models):
    return demo_models[request.param]


def logits(path, images):
    return lowbit.InferenceSession(path).run(None, {"image": images})[0]


@pytest.mark.parametrize("isa", lowbit.cpu_info().available)
def test_same_bytes_on_every_back_end_and_thread_count(path, isa, tmp_path):
    np.save(tmp_path / "images.npy", IMAGES[:21])
    lines = subprocess.check_output(
        [sys.executable, "-c", RUN_AT_EACH_THREAD_COUNT, path, tmp_path / "images.npy", isa],
        env=os.environ | {"LOWBIT_ISA": isa},
        text=True,
    ).split()
    assert lines == [logits(path, IMAGES[:21]).tobytes().hex()] * 5


def test_a_row_does_not_depend_on_its_batch(path):
    session = lowbit.InferenceSession(path)
    rows = [session.run(None, {"image": image[None]})[0] for image in IMAGES[:20]]
    assert np.concatenate(rows).tobytes() == logits(path, IMAGES)[:20].tobytes()


@pytest.mark.parametrize(("name", "least"), [("float32", 0.99999), ("int8", 0.999)])
def test_agrees_with_onnxruntime_on_every_image(name, least, demo_models):
    oracle = _onnxruntime.session(demo_models[name], threads=1, optimised=False)
    expected = oracle.run(None, {"image": IMAGES})[0].astype(np.float64)
    actual = logits(demo_models[name], IMAGES).astype(np.float64)
    norms = np.linalg.norm(actual, axis=1), np.linalg.norm(expected, axis=1)
    assert np.min((actual * expected).sum(axis=1) / norms[0] / norms[1]) >= least
    np.testing.assert_allclose(*norms, rtol=np.sqrt(1 - least))


def test_is_small_and_accurate(path):
    assert path.stat().st_size < 500_000
    assert np.mean(logits(path, IMAGES).argmax(axis=1) == LABELS) > 0.9


def test_is_calibrated_on_other_images_than_it_is_tested_on():
    with np.load(CALIBRATION) as data:
        assert data["image"].dtype == IMAGES.dtype
        assert not {each.tobytes() for each in data["image"]} & {each.tobytes() for each in IMAGES}


def test_no_layer_of_the_int8_model_falls_back_to_float(demo_models):
    nodes = lowbit.InferenceSession(demo_models["int8"]).describe()
    layers = [node for node in nodes if "Conv" in node.op or "Gemm" in node.op]
    assert [layer.precision for layer in layers] == ["int8"] * 10
