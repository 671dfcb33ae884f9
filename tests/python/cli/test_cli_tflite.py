"""The commands on TFLite files."""

from pathlib import Path

import flatbuffers
import numpy as np
import pytest
from PIL import Image
from tflite_building import Graph, ints, table

import lowbit

PIXELS = np.arange(0, 256, 5, dtype=np.uint8)[-48:].reshape(1, 4, 4, 3)


def save(dtype=np.float32, *encoding, card=None):
    """A model that gives the levels of its image in a row, and that image."""
    graph = Graph()
    graph.op("RESHAPE", graph.input(PIXELS.astype(dtype), *encoding, name="image"), ints(1, -1))
    graph.table.tensors[-1].name = "row"
    if card:
        entry = table("Metadata", name="TFLITE_METADATA", buffer=graph.buffer(card))
        graph.model.metadata = [entry]
    Path("model.tflite").write_bytes(graph.serialized())
    Image.fromarray(PIXELS[0]).save("image.png")


def fed(reports, *flags):
    reports("run", "model.tflite", "image.png", "-o", "out.npz", *flags)
    return np.load("out.npz")["row"].reshape(PIXELS.shape)


def normalizing_card(mean, std):
    """A model's metadata, from the innermost table out."""
    builder = flatbuffers.Builder()

    def made(fields, kind=0):
        builder.StartObject(5)
        for number, offset in fields.items():
            builder.PrependUOffsetTRelativeSlot(number, offset, 0)
        builder.PrependUint8Slot(0, kind, 0)
        return builder.EndObject()

    def listed(offset):
        builder.StartVector(4, 1, 4)
        builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()

    numbers = made(dict(enumerate(builder.CreateNumpyVector(np.float32(v)) for v in (mean, std))))
    tensor = made({4: listed(made({1: numbers}, kind=1))})
    builder.Finish(made({3: listed(made({2: listed(tensor)}))}), b"M001")
    return bytes(builder.Output())


@pytest.mark.parametrize(
    ("dtype", "scale", "zero"),
    [(np.uint8, 1 / 128, 128), (np.int8, 1 / 255, -128), (np.int8, 1, -128)],
)
def test_levels_that_span_a_usual_range_get_the_pixels(reports, dtype, scale, zero):
    save(dtype, scale, zero)
    np.testing.assert_array_equal(fed(reports), PIXELS.astype(int) + np.iinfo(dtype).min)


def test_another_range_must_be_stated_and_is_quantized(reports, fails):
    save(np.uint8, 0.003, 7)
    assert "say how images are prepared" in fails("run", "model.tflite", "image.png")
    expected = np.rint(PIXELS / 255 / 0.003 + 7).clip(0, 255)
    np.testing.assert_array_equal(fed(reports, "--preprocess", "unit"), expected)


def test_the_metadata_normalises_a_float_input(reports, fails):
    save(card=normalizing_card([1, 2, 3], [4]))
    np.testing.assert_array_equal(fed(reports), (PIXELS - np.float32([1, 2, 3])) / 4)
    save(card=b"damaged")
    assert "say how images are prepared" in fails("run", "model.tflite", "image.png")


def test_quantized_scores_are_shown_as_probabilities(reports):
    save(np.int8, 1 / 256, -128)
    best = reports("run", "model.tflite", "image.png", "--top", 1)["classes"][0]["best"]
    assert [(each["index"], each["probability"]) for each in best] == [(47, 255 / 256)]


def test_inspect_and_bench(succeeds, reports, fails):
    save(np.int8, 0.25, -3)
    assert succeeds("inspect", "model.tflite")[1][-2:] == ["0.25", "-3"]
    assert reports("bench", "model.tflite", "--rounds", 1)["inputs"][0]["type"] == "int8"
    for command in ("run", "inspect", "bench"):
        assert 'no signature "other"' in fails(command, "model.tflite", "--signature", "other")


def test_quantize_and_compare_say_that_they_need_onnx(fails):
    save()
    assert "only quantize ONNX" in fails("quantize", "model.tflite", "-o", "out.onnx")
    assert "only compare ONNX" in fails("compare", *["model.tflite"] * 2, "--data", "image.png")
    with pytest.raises(lowbit.UnsupportedError, match="is a TFLite model"):
        lowbit.quantize_model("model.tflite", "out.onnx")
