"""The reader behind --calibration and --data."""

import os
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import ExifTags, Image

from lowbit import Error, NodeArg
from lowbit._cli import samples
from lowbit._cli.arguments import Parser

ROWS = np.arange(30, dtype=np.float32).reshape(10, 3)
PICTURE = [NodeArg("x", "tensor(uint8)", ["n", 4, 6, 3])]
TOKENS = [NodeArg(name, "tensor(int64)", ["batch", "tokens"]) for name in ("ids", "mask")]


def floats(*shape):
    return [NodeArg("x", "tensor(float)", list(shape))]


def reader(path, inputs, *options):
    parser = Parser()
    samples.add_options(parser, "--data", required=False)
    return samples.Samples(Path(path), inputs, parser.parse_args(options), [])


def fed(path, inputs, *options):
    return [feeds[inputs[0].name] for feeds in reader(path, inputs, *options)]


def complaint(path, inputs, *options):
    with pytest.raises(Error) as caught:
        fed(path, inputs, *options)
    return str(caught.value)


def save(image, name, **options):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    image.save(name, **options)


def test_a_folder_as_people_have_them():
    grey = np.full((9, 7), 20, np.uint8)
    save(Image.fromarray(grey), "set/cats/grey.PNG")
    save(Image.fromarray(grey.astype(np.uint16) * 2 * 257), "set/cats/deep/16-bit.png")
    save(Image.new("RGBA", (30, 2), (60, 60, 60, 255)), "set/cats/alpha.png")
    save(Image.new("RGB", (5, 5), (80, 80, 80)).quantize(), "set/dogs/palette.gif")
    save(Image.new("CMYK", (64, 48), (0, 0, 0, 155)), "set/dogs/print.JPEG")
    save(Image.new("RGB", (1, 1), (120, 120, 120)), "set/猫 1.bmp")
    save(Image.new("L", (5, 5), 140), "elsewhere/linked.tif")
    Path("set/link").symlink_to("../elsewhere")
    Path("set/dogs/loop").symlink_to("..")
    Path("set/dangling.png").symlink_to("nothing")
    os.mkfifo("set/pipe.png")
    for hidden in ("set/.thumbnails/a.png", "set/cats/._grey.png", "set/__MACOSX/b.png"):
        save(Image.new("L", (5, 5), 255), hidden)
    Path("set/README.txt").write_text("pictures")
    np.save("set/labels.npy", np.arange(7))
    save(Image.effect_noise((200, 200), 50), "set/dogs/cut.jpg")
    os.truncate("set/dogs/cut.jpg", 2000)
    Path("set/empty.png").touch()

    data = reader("set", PICTURE)
    pixels = sorted((feeds["x"] for feeds in data), key=np.mean)
    assert_allclose(pixels, [np.full((1, 4, 6, 3), level) for level in range(20, 141, 20)], atol=1)
    assert {each["file"]: each["reason"] for each in data.report()["skipped"]} == {
        **dict.fromkeys(["set/dogs/cut.jpg", "set/empty.png"], "unreadable"),
        **dict.fromkeys(["set/README.txt", "set/labels.npy"], "other"),
        **dict.fromkeys(["set/dangling.png", "set/pipe.png"], "special"),
        **dict.fromkeys(["set/.thumbnails", "set/cats/._grey.png", "set/__MACOSX"], "hidden"),
    }
    assert data.summary() == "7 images from set; 2 unreadable images skipped; 7 other files ignored"


def test_images_are_turned_upright_and_take_the_flags():
    pixels = np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    save(Image.fromarray(np.rot90(pixels)), "set/turned.png", exif=exif)
    (actual,) = fed("set", floats(1, 4, 6, 3), "--resize=stretch", "--mean=0.5", "--std=2")
    assert_allclose(actual[0], (pixels / 255 - 0.5) / 2, atol=1e-6)


def test_a_limit_draws_from_every_class_and_always_alike():
    for level in range(40):
        save(Image.new("L", (2, 2), level), f"set/{level // 20}/{level}.png")
    first, second = ([x.max() for x in fed("set", PICTURE, "--samples=10")] for _ in range(2))
    assert first == second
    assert len(set(first)) == 10
    assert {level // 20 for level in first} == {0, 1}


def test_a_fixed_batch_is_filled_across_files():
    for level in range(5):
        save(Image.new("L", (2, 2), level), f"set/{level}.png")
    batches = fed("set", [NodeArg("x", "tensor(uint8)", [4, 1, 2, 2])])
    assert [batch.shape for batch in batches] == [(4, 1, 2, 2)] * 2
    assert set(np.concatenate(batches).ravel()) == set(range(5))


@pytest.mark.parametrize("write", [np.save, np.savez, np.savez_compressed])
@pytest.mark.parametrize(
    ("array", "shape", "expected"),
    [
        pytest.param(ROWS, ["n", 3], ROWS[:, None], id="rows"),
        pytest.param(np.asfortranarray(ROWS), [1, 3], ROWS[:, None], id="fortran"),
        pytest.param(ROWS.astype(">f8"), [None, 3], ROWS[:, None], id="big-endian doubles"),
        pytest.param(ROWS, [4, 3], ROWS[[[0, 1, 2, 3], [4, 5, 6, 7], [8, 9, 8, 9]]], id="fixed"),
        pytest.param(ROWS.reshape(2, 5, 3), ["n", 3], ROWS.reshape(2, 5, 3), id="batches"),
        pytest.param(ROWS[0], ["n", 3], ROWS[None, :1], id="no batch axis"),
        pytest.param(ROWS, [3], ROWS, id="model without a batch axis"),
        pytest.param(ROWS, ["time", "batch"], ROWS[None], id="batch axis second"),
    ],
)
def test_arrays_are_cut_into_samples(write, array, shape, expected):
    with Path("data").open("wb") as file:
        write(file, array)
    assert_array_equal(np.stack(fed("data", floats(*shape))), expected, strict=True)


def test_a_folder_of_sentences_of_several_lengths():
    Path("set").mkdir()
    for length in (2, 5):
        ids = np.full((2, length), length, np.int32)
        np.savez(f"set/{length}.npz", ids=ids, mask=ids > 0, text=np.array(["a", "b"], object))
    feeds = sorted(reader("set", TOKENS), key=lambda each: each["ids"].size)
    for each, length in zip(feeds, (2, 2, 5, 5), strict=True):
        assert_array_equal(each["ids"], np.full((1, length), length, np.int64), strict=True)
        assert_array_equal(each["mask"], np.ones((1, length), np.int64), strict=True)


def test_labels_are_left_aside_and_masks_pass():
    np.savez("set.npz", labels=np.arange(10), rows=np.where(ROWS == 4, -np.inf, ROWS))
    assert fed("set.npz", floats("n", 3))[1].tolist() == [[3, -np.inf, 5]]


@pytest.mark.parametrize("write", [np.save, np.savez_compressed])
def test_memory_does_not_follow_the_file(write):
    with Path("data").open("wb") as file:
        write(file, np.ones((200, 25_000), np.float32))
    tracemalloc.start()
    total = sum(feeds["x"].sum() for feeds in reader("data", floats("n", 25_000)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert total == 5e6
    assert peak < 2e6


@pytest.mark.parametrize(
    ("arrays", "inputs", "cause"),
    [
        (
            {"x": np.where(ROWS == 22, np.nan, ROWS)},
            floats("n", 3),
            'sample 7 of input "x" holds NaN',
        ),
        ({"x": np.full((1, 3), np.inf)}, floats("n", 3), "holds an infinity"),
        ({"x": np.full((1, 3), 1e300)}, floats("n", 3), "do not fit float32"),
        ({"x": ROWS}, floats("n", 4), 'shape [10, 3], but input "x" has shape [n, 4]'),
        ({"x": ROWS[None, None]}, floats("n", 3), "shape [1, 1, 10, 3]"),
        ({"x": ROWS.astype(np.uint8)}, floats("n", 3), "uint8, but input"),
        ({"x": np.full((1, 4, 6, 3), 256)}, PICTURE, "do not fit uint8"),
        ({"a": ROWS, "b": ROWS}, floats("n", 3), 'no array for input "x", only a, b'),
        ({"ids": [[1]]}, TOKENS, 'no array for input "mask"'),
        ({"ids": [[1]], "mask": [[1], [1]]}, TOKENS, '1 of "ids", 2 of "mask"'),
        ({"x": np.array([None])}, floats("n"), "pickled"),
    ],
)
def test_a_bad_file_is_named(arrays, inputs, cause):
    Path("set").mkdir()
    np.savez("set/bad.npz", **arrays)
    message = complaint("set", inputs)
    assert message.startswith("set/bad.npz")
    assert cause in message


def test_other_mistakes():
    Path("set").mkdir()
    assert complaint("nowhere", PICTURE).startswith("nowhere: cannot read it")
    assert complaint("set", PICTURE) == "set holds no images and no .npy or .npz files"
    Path("set/photo.cr2").write_text("photo")
    assert "such as photo.cr2" in complaint("set", PICTURE)
    Path("set/page.jpg").write_text("<html>")
    assert "no image in set can be read: set/page.jpg" in complaint("set", PICTURE)
    assert "the model has 2 inputs" in complaint("set", TOKENS)
    np.save("rows.npy", ROWS[:0])
    assert "rows.npy holds no samples" in complaint("rows.npy", floats("n", 3))
    np.save("rows.npy", ROWS)
    assert "several inputs" in complaint("rows.npy", TOKENS)
    assert "--bgr is for images" in complaint("rows.npy", floats("n", 3), "--bgr")
    os.truncate("rows.npy", 200)
    assert "rows.npy is not a whole" in complaint("rows.npy", floats("n", 3))
