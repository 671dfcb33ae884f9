import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import ExifTags, Image, ImageOps
from PIL.PngImagePlugin import putchunk
from PIL.TiffImagePlugin import ImageFileDirectory_v2
from pillow_heif import from_pillow

PIXELS = np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8)
GREY = PIXELS[..., 0]
WHOLE = ("--resize", "stretch")


@pytest.fixture
def identity(write_model):
    return lambda value: write_model(f"g ({value} x) => ({value} y) {{ y = Identity(x) }}")


@pytest.fixture
def fed(succeeds, identity):
    """What an input declared as `value` gets for an image."""

    def run(value, image, *options, format="png", **saving):
        if image:
            image.save("image.png", format, **saving)
        succeeds("run", identity(value), "image.png", "-o", "out.npz", *options)
        with np.load("out.npz") as out:
            return out["y"]

    return run


def test_the_imagenet_preset_keeps_the_centre_and_normalises(fed):
    # Of a shorter side of 256 the crop keeps 224, so no pixel is resampled.
    pixels = np.random.default_rng(1).integers(0, 256, (256, 300, 3), np.uint8)
    expected = (pixels[16:240, 38:262] / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    actual = fed("float[n, 3, h, w]", Image.fromarray(pixels), "--preprocess", "imagenet")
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


def test_a_model_without_weights_gets_pixels_scaled_to_one(fed):
    assert_allclose(fed("float[1, 1, 4, 6]", Image.fromarray(GREY), *WHOLE)[0, 0], GREY / 255, 1e-6)


@pytest.mark.parametrize("format", ["png", "tiff"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation(fed, orientation, format):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    stored = Image.fromarray(PIXELS[:, :4])
    stored.save("reference.png", exif=exif)
    with Image.open("reference.png") as reference:
        expected = ImageOps.exif_transpose(reference)
    assert_array_equal(fed("uint8[4, 4, 3]", stored, exif=exif, format=format), expected)


@pytest.mark.parametrize(
    ("tags", "turns"),
    [
        pytest.param([(0x112, 3, 1, b"\6"), (0x11A, 2, 3, b"72")], 1, id="resolution as text"),
        pytest.param([(0x112, 2, 2, b"6")], 1, id="orientation as text"),
        pytest.param([(0x112, 1, 1, b"\6")], 1, id="orientation as a byte"),
        pytest.param([(0x112, 2, 3, b"up")], 0, id="nonsense"),
    ],
)
def test_mistyped_exif(fed, tags, turns):
    entries = b"".join(struct.pack("<HHI4s", *tag) for tag in tags)
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, len(tags)) + entries + bytes(4)
    stored = Image.fromarray(np.rot90(PIXELS, turns))
    assert_array_equal(fed("uint8[4, 6, 3]", stored, *WHOLE, exif=exif), PIXELS)


def test_heic(fed):
    picture = Image.new("RGB", (64, 32), (200, 30, 90))
    picture.paste((10, 160, 220), (0, 0, 32, 32))
    from_pillow(picture).save("image.png", quality=-1, chroma=444)
    assert_allclose(fed("uint8[32, 64, 3]", None), np.asarray(picture, int), atol=3)


RAMP = np.linspace(0, 255, 24).round().reshape(4, 6)


@pytest.mark.parametrize(
    ("white", "dtype"),
    [(255, "i4"), (65535, "i4"), (2**31 - 1, "i4"), (1, "f4"), (255, "f4"), (65535, "u2")],
)
def test_deep_tiff(fed, white, dtype):
    image = Image.fromarray((RAMP * white / 255).astype(dtype))
    assert_array_equal(fed("uint8[1, 4, 6]", image, format="tiff")[0], RAMP)


@pytest.mark.parametrize(
    "values", [np.int32(RAMP * 2), np.int32(RAMP - 9), np.uint16(RAMP), np.float32(RAMP * np.nan)]
)
def test_deep_pixels_of_an_unclear_range(fails, identity, values):
    Image.fromarray(values).save("image.tif")
    assert "does not tell what white is" in fails("run", identity("uint8[1, 4, 6]"), "image.tif")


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


@pytest.mark.parametrize(("white", "tag"), [(255, 281), (1023, 281), (16383, 281), (4095, 341)])
def test_a_tiff_that_states_its_range(fed, white, tag):
    image = Image.fromarray(np.rint(RAMP // 2 * white / 255).astype(np.uint16))
    pixels = fed("uint8[1, 4, 6]", image, format="tiff", tiffinfo={tag: white})
    assert_array_equal(pixels[0], RAMP // 2)


def test_a_deep_tiff_in_which_white_is_zero(fed):
    image = Image.fromarray(np.uint16(RAMP * 257))
    assert_array_equal(
        fed("uint8[1, 4, 6]", image, format="tiff", tiffinfo={262: 0})[0], 255 - RAMP
    )


@pytest.mark.parametrize(
    ("name", "factor", "tags"),
    [("a.tif", 4, {}), ("a.png", 16, {}), ("a.tif", 4, {281: 1020}), ("a.tif", 4, {281: 65535})],
)
def test_few_bits_in_16_are_not_read_as_black(fails, identity, name, factor, tags):
    Image.fromarray(np.uint16(RAMP * factor)).save(name, tiffinfo=tags)
    assert "does not tell what white is" in fails("run", identity("uint8[1, 4, 6]"), name)


def save_deep_colours(name, pixels):
    """Pillow writes no colours of 16 bits."""
    height, width, _ = pixels.shape
    with Path(name).open("wb") as file:
        if name.endswith(".png"):
            rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels)
            file.write(b"\x89PNG\r\n\x1a\n")
            putchunk(file, b"IHDR", struct.pack(">IIBB3x", width, height, 16, 2))
            putchunk(file, b"IDAT", zlib.compress(rows))
            putchunk(file, b"IEND")
        else:
            tags = ImageFileDirectory_v2()
            tags.update({256: width, 257: height, 258: (16,) * 3, 262: 2, 273: 0, 277: 3})
            tags[279] = pixels.size * 2
            tags.save(file)
            file.write(pixels.astype("<u2").tobytes())


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_colours_of_16_bits(succeeds, fails, identity, name):
    model = identity("uint8[4, 6, 3]")
    save_deep_colours(name, PIXELS.astype(int) * 257)
    succeeds("run", model, name, "-o", "y.npz")
    assert_array_equal(np.load("y.npz")["y"], PIXELS)
    save_deep_colours(name, PIXELS.astype(int) * 4)
    assert "does not tell what white is" in fails("run", model, name)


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
