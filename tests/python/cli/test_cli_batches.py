"""`lowbit run` on inputs that the model does not take as they are."""

import json
import tracemalloc
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from lowbit._cli import main

ROWS = np.arange(30, dtype=np.float32).reshape(10, 3)


def greys(count):
    for level in range(count):
        Image.new("L", (2, 2), level).save(f"{level}.png")
    return [f"{level}.png" for level in range(count)]


@pytest.mark.parametrize(
    ("shape", "arrays", "expected"),
    [
        pytest.param("n, 3", {"arr_0": ROWS}, ROWS, id="unnamed"),
        pytest.param("n, 3", {"x": ROWS, "names": np.array([{}] * 10)}, ROWS, id="objects"),
        pytest.param("n, 3", {"rows": ROWS, "labels": np.eye(10, dtype=int)}, ROWS, id="labels"),
        pytest.param("n, 3", {"x": np.asfortranarray(ROWS, ">f8")}, ROWS, id="doubles"),
        pytest.param("n, 3", {"x": ROWS[0]}, ROWS[:1], id="no batch axis"),
        pytest.param("n, 3", {"x": ROWS.reshape(2, 5, 3)}, ROWS.reshape(2, 5, 3), id="feeds"),
        pytest.param("3", {"x": ROWS}, ROWS, id="model without a batch axis"),
        pytest.param("1, 3", {"x": ROWS}, ROWS, id="batch of one"),
        pytest.param("4, 3", {"x": ROWS}, ROWS, id="fixed batch"),
        pytest.param("4, 3", {"x": ROWS[0]}, ROWS[:1], id="one sample, fixed batch"),
    ],
)
def test_takes_what_calibration_takes(reports, write_model, shape, arrays, expected):
    model = write_model(f"g (float[{shape}] x) => (float[{shape}] y) {{ y = Neg(x) }}")
    np.savez("x.npz", **arrays)
    (output,) = reports("run", model, "x.npz", "-o", "y.npz")["outputs"]
    assert_array_equal(np.load("y.npz")["y"], -expected, strict=True)
    figures = [list(expected.shape), -expected.max(), -expected.mean(), -expected.min()]
    assert [output[key] for key in ("shape", "min", "mean", "max")] == figures


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16])
def test_feeds_bfloat16(succeeds, dtype):
    text = """<ir_version: 10, opset_import: ["" : 21]>
        g (bfloat16[n, 3] x) => (float[n, 3] y) { y = Cast<to = 1>(x) }"""
    onnx.save(onnx.parser.parse_model(text), "m.onnx")
    np.save("x.npy", ROWS.astype(dtype))
    succeeds("run", "m.onnx", "x.npy", "-o", "y.npz")
    assert_array_equal(np.load("y.npz")["y"], ROWS)


@pytest.mark.parametrize("axes", [("n", "n"), ("n", "other"), ("4", "4"), ("32", "32")])
def test_images_beside_arrays(succeeds, write_model, axes):
    rows, results = axes
    model = write_model(f"""g (uint8[{rows}, 1, 2, 2] x, uint8[{rows}, 1, 1, 1] a, uint8[1] b)
        => (uint8[{results}, 1, 2, 2] y) {{ sum = Add(x, a)  y = Add(sum, b) }}""")
    np.savez("rest.npz", a=np.arange(19).reshape(19, 1, 1, 1), b=[100])
    succeeds("run", model, *(f"x={path}" for path in greys(19)), "rest.npz", "-o", "y.npz")
    assert np.load("y.npz")["y"][:, 0, 0, 0].tolist() == list(range(100, 138, 2))


def test_a_model_that_joins_its_rows_gets_all_at_once(reports, fails, write_model):
    graph = "g (uint8[{}, 1, 2, 2] x) => (uint8[1, 1, 1, 1] y) {{ y = ReduceMax(x) }}"
    (output,) = reports("run", write_model(graph.format("n")), *greys(11))["outputs"]
    assert (output["shape"], output["min"]) == ([1, 1, 1, 1], 10)
    assert "no row for each sample" in fails("run", write_model(graph.format(4)), *greys(11))


def test_one_score_for_each_image_is_no_list_of_classes(reports, write_model):
    model = write_model("""g (uint8[n, 1, 2, 2] x) => (uint8[n] y) {
        y = ReduceMax<axes = [1, 2, 3], keepdims = 0>(x) }""")
    assert reports("run", model, *greys(3))["classes"] is None


def test_memory_does_not_follow_the_number_of_images(succeeds, write_model):
    model = write_model("g (float[n, 3, 96, 96] x) => (float[m, 3, 96, 96] y) { y = Neg(x) }")
    command = "run", model, "-o", "y.npz", "--preprocess", "raw", *greys(1)
    succeeds(*command)  # It imports what is needed.
    tracemalloc.start()
    succeeds(*command, *["0.png"] * 199)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < np.load("y.npz")["y"].nbytes / 5


@pytest.mark.parametrize("shape", ["n, 3", "1, 3", "4, 3", "3"])
def test_a_folder_of_arrays_runs_in_the_order_of_its_names(reports, write_model, shape):
    model = write_model(f"g (float[{shape}] x) => (float[{shape}] y) {{ y = Neg(x) }}")
    Path("data/more").mkdir(parents=True)
    np.save("data/more/c.npy", ROWS[5:])
    np.savez("data/b.npz", x=ROWS[1:5], labels=np.arange(4))
    np.save("data/a.npy", ROWS[0])
    report = reports("run", model, "data", "-o", "y.npz", "--top", 1)
    assert_array_equal(np.load("y.npz")["y"], -ROWS, strict=True)
    files = [Path(row["file"]).stem for row in report["classes"]]
    assert "".join(files) == "abbbbccccc"


def test_a_folders_files_may_differ_in_their_free_sizes(reports, fails, write_model):
    model = write_model("g (float[n, t] x, float[1] k) => (float[n, t] y) { y = Mul(x, k) }")
    Path("data").mkdir()
    np.savez("data/a.npz", x=ROWS[:1])
    np.savez("data/b.npz", x=ROWS[1:3, :2])
    np.save("k.npy", np.float32([2]))
    (output,) = reports("run", model, "data", "k=k.npy")["outputs"]
    assert (output["shape"], output["max"]) == ([3, None], 14)
    assert "differs by file" in fails("run", model, "data", "k=k.npy", "-o", "y.npz")
    assert "is an input too" in fails("run", model, "data", "k=k.npy", "-o", "data/b.npz")


def test_a_folder_of_images_and_what_it_skips(capsys, write_model):
    model = write_model("g (uint8[n, 1, 2, 2] x) => (uint8[n, 1, 2, 2] y) { y = Identity(x) }")
    Path("data").mkdir()
    for name in greys(3):
        Path(name).rename(f"data/{name}")
    Path("data/notes.txt").write_text("grey")
    assert main(["run", str(model), "data", "-o", "y.npz", "--json"]) == 0
    out, err = capsys.readouterr()
    assert np.load("y.npz")["y"][:, 0, 0, 0].tolist() == [0, 1, 2]
    assert [each["file"] for each in json.loads(out)["skipped"]] == ["data/notes.txt"]
    assert "notes.txt" in err
