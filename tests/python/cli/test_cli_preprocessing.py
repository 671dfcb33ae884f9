"""Where the preparation of images comes from."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

from lowbit._cli import main

PHOTO = Image.fromarray(np.random.default_rng(0).integers(0, 256, (30, 47, 3), np.uint8))
MEAN, STD = [0.4, 0.5, 0.6], [0.2, 0.25, 0.5]
NORMAL = {"image_mean": MEAN, "image_std": STD}
BILINEAR, BICUBIC = Image.Resampling.BILINEAR, Image.Resampling.BICUBIC


def resized(height, width, method=BILINEAR):
    return np.asarray(PHOTO.resize((width, height), method), np.float64)


def normal(pixels):
    return (pixels / 255 - MEAN) / STD


def processor(kind, **fields):
    return {"image_processor_type": f"{kind}ImageProcessor", **NORMAL, **fields}


def timm(**fields):
    common = {"input_size": [3, 8, 8], "mean": MEAN, "std": STD, "interpolation": "bicubic"}
    return {"architecture": "net", "pretrained_cfg": common | {"crop_pct": 0.8} | fields}


@pytest.fixture
def model(write_model):
    """A trained model that returns its input, in the folder onnx/ of a repository."""

    def write(config=None, sizes="h, w"):
        path = write_model(f"""g (float[n, 3, {sizes}] x) => (float[n, 3, {sizes}] y)
            <float[3, 1, 1, 1] k = {{1, 1, 1}}> {{ y = Conv<group = 3>(x, k) }}""")
        Path("repo/onnx").mkdir(parents=True)
        if config:
            name = "config.json" if "architecture" in config else "preprocessor_config.json"
            Path("repo", name).write_text(json.dumps(config), encoding="utf-8-sig")
        return path.rename("repo/onnx/model.onnx")

    Path("photos").mkdir()
    PHOTO.save("photos/0.png")
    return write


@pytest.fixture
def fed(succeeds):
    def run(model, *flags):
        succeeds("run", model, "photos/0.png", "-o", "y.npz", *flags)
        return np.load("y.npz")["y"][0].transpose(1, 2, 0)

    return run


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({"size": 8, **NORMAL}, normal(resized(8, 8))),
        (processor("ViT", size={"height": 6, "width": 9}, resample=0), normal(resized(6, 9, 0))),
        (processor("ViT", size=8, do_rescale=False, do_normalize=False), resized(8, 8)),
        (processor("ViT", size=8, rescale_factor=0.5, do_normalize=False), resized(8, 8) / 2),
        (processor("ViT", do_resize=False), normal(resized(30, 47))),
        (processor("CLIP", size=10, crop_size=8), normal(resized(10, 15, BICUBIC)[1:9, 3:11])),
        (processor("DeiT", size=10, crop_size=8), normal(resized(10, 10, BICUBIC)[1:9, 1:9])),
        (processor("ConvNext", size=8, crop_pct=0.8), normal(resized(10, 15, BICUBIC)[1:9, 3:11])),
        (processor("MobileViT", size=10, crop_size=8), resized(10, 15, 3)[1:9, 3:11, ::-1] / 255),
        (processor("Detr", size=20, max_size=25, do_pad=True), normal(resized(16, 25))),
        (processor("Yolos", size=33), normal(resized(32, 48))),
        (processor("EfficientNet", size=8), normal(resized(8, 8, BICUBIC)) / STD),
        (
            processor("DPT", size=20, keep_aspect_ratio=True, ensure_multiple_of=7),
            normal(resized(21, 28, BICUBIC)),
        ),
        (
            processor("Sam", size={"longest_edge": 8}, do_pad=True, pad_size=8),
            np.pad(normal(resized(5, 8)), [(0, 3), (0, 0), (0, 0)]),
        ),
        (timm(), normal(resized(10, 15, BICUBIC)[1:9, 4:12])),
        (timm(crop_mode="squash"), normal(resized(10, 10, BICUBIC)[1:9, 1:9])),
    ],
)
def test_follows_the_models_configuration(model, fed, config, expected):
    assert_allclose(fed(model(config)), expected, atol=1e-5)


@pytest.mark.parametrize(
    "config", [timm(), processor("Bit", size={"shortest_edge": 10}, crop_size=8)]
)
def test_a_model_of_another_size_sees_the_same_part(model, fed, config):
    width = 31 if "architecture" in config else 30
    left = round((width - 16) / 2)
    expected = normal(resized(20, width, BICUBIC)[2:18, left : left + 16])
    assert_allclose(fed(model(config, "16, 16")), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--resize stretch --interpolation bilinear", normal(resized(8, 8))),
        ("--resize stretch --bgr", normal(resized(8, 8, BICUBIC))[..., ::-1]),
        ("--resize stretch --std 1", resized(8, 8, BICUBIC) / 255 - MEAN),
        ("--size 30x47 --preprocess raw", resized(30, 47)),
        ("--size 30x47 --preprocess signed", resized(30, 47) / 127.5 - 1),
        ("--size 30x47 --mean 0 --std 2", resized(30, 47) / 510),
    ],
)
def test_flags_override_it(model, fed, flags, expected):
    assert_allclose(fed(model(timm()), *flags.split()), expected, atol=1e-5)


def test_a_configuration_elsewhere(model, fed):
    Path("other.json").write_text(json.dumps({"size": 8, **NORMAL}))
    assert_allclose(fed(model(), "--preprocess", "other.json"), normal(resized(8, 8)), atol=1e-5)


@pytest.mark.parametrize("flags", [[], ["--mean", "0"]])
def test_it_is_asked_for_and_never_guessed(model, fails, flags):
    path = model({"feature_size": 80, "sampling_rate": 16000})
    for command in (
        ["run", path, "photos/0.png"],
        ["quantize", path, "-o", "q.onnx", "--calibration", "photos"],
        ["compare", path, path, "--data", "photos"],
    ):
        assert "give --preprocess with imagenet" in fails(*command, *flags)
    assert not Path("q.onnx").exists()


def test_timing_needs_none(model, reports):
    (used,) = reports("bench", model(), "photos/0.png", "--rounds", 1)["preprocessing"]
    assert used["source"] == "any range, for timing"


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"size": 8, "do_resize": True}, "it has no 'image_mean'"),
        (processor("ViT", size="large"), "'large' is not a size"),
        (processor("ViT", size=8, do_rescale="false"), '"do_rescale" is not true or false'),
        (processor("ViT", size=8, image_std=["1"]), '"image_std" is not a list of numbers'),
        (processor("Tiles", size=8, do_image_splitting=True), 'no step "do_image_splitting"'),
        (processor("Owlv2", size=8, do_pad=True), 'no step "do_pad"'),
        (timm(crop_pct=0), '"crop_pct" is not a positive number'),
    ],
)
def test_a_configuration_that_cannot_be_followed(model, fails, config, cause):
    assert cause in fails("run", model(config), "photos/0.png")


def test_what_was_used_and_skipped_is_reported(model, capsys):
    path = str(model(timm()))
    for name in ("broken.heic", "raw.cr2"):
        Path("photos", name).write_text("no image")
    for command in (
        ["quantize", path, "-o", "q.onnx", "--mode", "f16", "--calibration", "photos"],
        ["compare", path, "q.onnx", "--data", "photos"],
    ):
        assert main([*command, "--json"]) == 0
        out, err = capsys.readouterr()
        report = json.loads(out)
        skipped = [each["file"] for each in report["skipped"]]
        assert skipped == ["photos/broken.heic", "photos/raw.cr2"]
        assert all(name in err for name in skipped)
        (used,) = report["preprocessing"]
        assert (used["mean"], used["std"], used["size"]) == (MEAN, STD, [8, 8])
        assert used["source"].endswith("repo/config.json")
        assert main(command) == 0
        assert "shorter side to 10, then the centre 8x8, bicubic; RGB" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        (NORMAL, normal(resized(7, 7))),
        (processor("ViT", do_resize=True), normal(resized(7, 7))),
        (processor("CLIP"), normal(resized(7, 10, BICUBIC)[:, 1:8])),
        (processor("DeiT", crop_size=7), normal(resized(8, 8, BICUBIC)[:7, :7])),
        (processor("ViT", size=9, do_center_crop=True), normal(resized(9, 9)[1:8, 1:8])),
    ],
)
def test_the_models_size_stands_in_for_a_missing_one(model, fed, config, expected):
    assert_allclose(fed(model(config, "7, 7")), expected, atol=1e-5)


def test_a_size_that_nothing_states_is_asked_for(model, fed, fails):
    path = model(NORMAL)
    assert "give --size" in fails("run", path, "photos/0.png")
    assert_allclose(fed(path, "--size", "6x9"), normal(resized(6, 9)), atol=1e-5)
