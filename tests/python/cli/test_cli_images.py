from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import ExifTags, Image

PIXELS = np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8)
GREY = PIXELS[..., 0]
WHOLE = ("--resize", "stretch")


@pytest.fixture
def identity(write_model):
    return lambda value: write_model(f"g ({value} x) => ({value} y) {{ y = Identity(x) }}")


@pytest.fixture
def fed(succeeds, identity):
    """What an input declared as `value` gets for an image."""

    def run(value, image, *options, **saving):
        image.save("image.png", **saving)
        succeeds("run", identity(value), "image.png", "-o", "out.npz", *options)
        with np.load("out.npz") as out:
            return out["y"]

    return run


def test_imagenet_defaults_keep_the_centre_and_normalise(fed):
    # Of a shorter side of 256 the crop keeps 224, so no pixel is resampled.
    pixels = np.random.default_rng(1).integers(0, 256, (256, 300, 3), np.uint8)
    expected = (pixels[16:240, 38:262] / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    actual = fed("float[n, 3, h, w]", Image.fromarray(pixels))
    assert_allclose(actual, expected.transpose(2, 0, 1)[None], atol=1e-6)


@pytest.mark.parametrize(
    ("value", "options", "expected"),
    [
        ("uint8[1, 4, 6, 3]", [], PIXELS[None]),
        ("uint8[3, 4, 6]", [], PIXELS.transpose(2, 0, 1)),
        ("uint8[1, 4, 6, 3]", ["--bgr"], PIXELS[None, :, :, ::-1]),
        ("uint8[n, h, w, c]", ["--layout", "nhwc", "--size", "4x6"], PIXELS[None]),
        ("uint8[8, 12, 3]", ["--interpolation", "nearest"], PIXELS.repeat(2, 0).repeat(2, 1)),
        ("float[4, 6, 3]", ["--mean", "0.5", "--std", "1,2,4"], (PIXELS / 255 - 0.5) / [1, 2, 4]),
    ],
)
def test_options(fed, value, options, expected):
    assert_allclose(fed(value, Image.fromarray(PIXELS), *WHOLE, *options), expected, atol=1e-6)


def test_a_grey_input_gets_pixels_scaled_to_one(fed):
    assert_allclose(fed("float[1, 1, 4, 6]", Image.fromarray(GREY), *WHOLE)[0, 0], GREY / 255, 1e-6)


def test_exif_rotation(fed):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # To be turned clockwise for display.
    stored = Image.fromarray(np.rot90(PIXELS))
    assert_array_equal(fed("uint8[4, 6, 3]", stored, *WHOLE, exif=exif), PIXELS)


@pytest.mark.parametrize(
    "image",
    [
        pytest.param(Image.fromarray(GREY), id="grey"),
        pytest.param(Image.fromarray(GREY).convert("LA"), id="grey-alpha"),
        pytest.param(Image.fromarray(GREY).convert("RGB").quantize(), id="palette"),
        pytest.param(Image.fromarray(GREY.astype(np.uint16) * 257), id="16-bit"),
    ],
)
def test_pixel_formats(fed, image):
    assert_array_equal(fed("uint8[3, 4, 6]", image, *WHOLE), [GREY] * 3)


def test_transparency_shows_white(fed):
    opaque = GREY > 128
    image = Image.fromarray(np.dstack([PIXELS, opaque * np.uint8(255)]))
    assert_array_equal(
        fed("uint8[4, 6, 3]", image, *WHOLE), np.where(opaque[..., None], PIXELS, 255)
    )


@pytest.mark.parametrize(
    ("value", "options", "cause"),
    [
        ("float[1, 10]", [], "not an image's"),
        ("float[1, 8, 4, 6]", [], "1 or 3 channels"),
        ("int64[1, 3, 4, 6]", [], "only floats or uint8"),
        ("uint8[1, 3, 4, 6]", ["--mean", "0"], "takes no --mean"),
        ("float[1, 3, 4, 6]", ["--size", "8"], "--size cannot be 8x8"),
        ("float[1, 3, 4, 6]", ["--mean", "1,2"], "--mean has 2 numbers"),
        ("float[1, 3, 4, 6]", ["--std", "0"], "--std must not be 0"),
        ("float[1, 3, 4, 6]", ["--std", "1e-50"], "float32 cannot hold"),
        ("float16[1, 3, 4, 6]", ["--mean", "1e6"], "float16 cannot hold"),
    ],
)
def test_mistakes(fails, identity, value, options, cause):
    Image.fromarray(PIXELS).save("image.png")
    assert cause in fails("run", identity(value), "image.png", *options)


@pytest.mark.parametrize("name", ["cut.png", "cut.jpg"])
def test_a_truncated_image(fails, identity, name):
    Image.fromarray(PIXELS).resize((200, 200)).save(name)
    data = Path(name).read_bytes()
    Path(name).write_bytes(data[: len(data) // 2])
    assert f"{name}: cannot read it" in fails("run", identity("float[1, 3, 4, 6]"), name)
