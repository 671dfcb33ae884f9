"""Each operator against LiteRT's own kernels."""

import re
from pathlib import Path

import numpy as np
import pytest
from flatbuffers import flexbuffers
from tflite_building import SAME, Graph, assert_alike, check, ints, load, normal, run
from tflite_cases import CASES

ROOT = Path(__file__).parents[4]


@pytest.mark.parametrize("name", CASES)
def test_an_operator_agrees_with_litert(name):
    check(CASES[name]())


@pytest.mark.parametrize("name", CASES)
def test_free_sizes_change_nothing(name):
    graph = CASES[name]()
    fixed = run(load(graph), graph.feeds)
    for tensor in (graph.table.tensors[index] for index in graph.table.inputs):
        if len(tensor.shape) > 1:
            tensor.shapeSignature = [-1] * len(tensor.shape)
    assert_alike(run(load(graph), graph.feeds), fixed)


def test_the_page_lists_the_operators_that_are_imported():
    sources = "".join(path.read_text() for path in (ROOT / "src/import/tflite").rglob("*.cpp"))
    imported = set(re.findall(r'\{"(\w+)", import_', sources))
    page = (ROOT / "docs/tflite.md").read_text().split("## Operators")[1].split("\n## ")[0]
    rows = "".join(line for line in page.splitlines() if line.startswith("|"))
    assert set(re.findall(r"`(\w+)`", rows)) == imported


@pytest.mark.parametrize(("per_class", "classes_per_box"), [(False, 1), (False, 2), (True, 1)])
def test_ssd_post_processing(per_class, classes_per_box):
    graph = Graph()
    options = {
        "y_scale": 10.0,
        "x_scale": 9.0,
        "h_scale": 5.0,
        "w_scale": 4.0,
        "num_classes": 3,
        "max_detections": 6,
        "max_classes_per_detection": classes_per_box,
        "use_regular_nms": per_class,
        "detections_per_class": 3,
        "nms_score_threshold": 0.1,
        "nms_iou_threshold": 0.3,
    }
    inputs = graph.input(normal(1, 40, 4)), graph.input(normal(1, 40, 4, seed=1))
    graph.op(
        "TFLite_Detection_PostProcess",
        *inputs,
        abs(normal(40, 4)) + 0.5,
        out=[graph.tensor() for _ in range(4)],
        custom=flexbuffers.Dumps(options),
    )
    session = check(graph)
    *lists, count = run(session, [graph.feeds[0], np.zeros((1, 40, 4), np.float32)])
    assert not any(array.any() for array in (*lists, count))


def test_mediapipe_transposed_convolution():
    graph = Graph()
    inputs = graph.input(normal(1, 3, 4, 2)), normal(5, 2, 3, 2), normal(5)
    out = graph.tensor(shape=(1, 6, 12, 5))
    graph.op("Convolution2DTransposeBias", *inputs, out=out, custom=ints(1, 3, 2).tobytes())
    check(graph, xnnpack=True)


def test_mediapipe_unpooling_puts_each_maximum_back():
    graph, image = Graph(), normal(1, 4, 6, 3)
    options = ints(SAME + 1, 3, 2, 3, 2, 0).tobytes()
    pair = [graph.tensor(), graph.tensor()]
    graph.op("MaxPoolingWithArgmax2D", graph.input(image), out=pair, custom=options)
    graph.op("MaxUnpooling2D", *pair, custom=options)
    tiles = image.reshape(1, 2, 2, 2, 3, 3)
    expected = np.where(tiles == tiles.max((2, 4), keepdims=True), tiles, 0)
    assert_alike(run(load(graph), [image]), [expected.reshape(image.shape)])


def test_mediapipe_crops_around_landmarks():
    """The landmarks are the corners of a turned rectangle, and the image is a plane's heights."""
    turn = np.array([[0.8, -0.6], [0.6, 0.8]])
    corners = np.array([[-4, -2], [4, -2], [4, 2], [-4, 2]]) @ turn.T + [6, 5]
    y, x = np.mgrid[:12, :14] + 0.5
    graph = Graph()
    landmarks = graph.input(np.float32([np.pad(corners, [(0, 0), (0, 1)])]))
    image = graph.input(np.float32([np.dstack([x, y])]))
    size = {"output_width": 6, "output_height": 4}
    crop = {"left_rotation_idx": 0, "right_rotation_idx": 1, "subset_idxs": [0, 1, 2, 3], **size}
    crop |= {"scale_x": 1.5, "scale_y": 2.0, "target_rotation_radians": 0.0}
    matrix = graph.op(
        "Landmarks2TransformMatrix", landmarks, custom=flexbuffers.Dumps(crop), version=2
    )
    centers = np.dstack(np.mgrid[:4, :6][::-1]) + 0.5
    points = np.float32(centers.reshape(1, -1, 2))
    graph.giving(
        graph.op("TransformLandmarks", points, matrix, custom=b"", version=2),
        graph.op(
            "TransformTensorBilinear", image, matrix, custom=flexbuffers.Dumps(size), version=2
        ),
    )
    places = (centers - [3, 2]) * 2 @ turn.T + [6, 5]
    is_inside = ((places >= 0.5) & (places <= [13.5, 11.5])).all(-1, keepdims=True)
    assert 0 < is_inside.sum() < is_inside.size
    expected = places.reshape(1, -1, 2), [places * is_inside]
    assert_alike(run(load(graph), graph.feeds), map(np.float32, expected))
