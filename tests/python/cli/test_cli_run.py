import io
from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from lowbit._cli import main
from lowbit._cli.demo import DATA, MODEL

A = np.array([[1, -2, 3], [-4, 5, -6]], np.float32)
SCORES = np.log(np.array([[1, 10, 4, 5]], np.float32))
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:0123\nsize 12345\n"


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


@pytest.fixture(autouse=True)
def _arrays(_in_a_scratch_folder):
    np.save("a.npy", A)
    np.save("b=2a.npy", 2 * A)
    np.savez("both.npz", a=A, b=2 * A)
    np.savez("unnamed.npz", 2 * A)
    np.save("scores.npy", SCORES)


@pytest.mark.parametrize(
    "inputs",
    [
        ["both.npz"],
        ["b=b=2a.npy", "a=a.npy"],
        ["a=both.npz", "b=unnamed.npz"],
        ["a=a.npy", "--threads", "2", "b=both.npz"],
    ],
)
def test_writes_every_output(succeeds, adder, inputs):
    lines = succeeds("run", adder, "-o", "out.npz", *inputs)
    assert lines[1] == ["sum", "float32", "[2,", "3]", "-18", "-1.5", "15"]
    with np.load("out.npz") as out:
        assert list(out) == ["sum", "relu"]
        assert_array_equal(out["sum"], 3 * A, strict=True)
        assert_array_equal(out["relu"], np.maximum(3 * A, 0))


def test_selects_outputs(succeeds, adder):
    succeeds("run", adder, "both.npz", "--select", "relu", "--output", "out.npz")
    assert list(np.load("out.npz")) == ["relu"]


@pytest.mark.parametrize(
    ("name", "shown"),
    [("file", "file"), ("[red]y[/blue]:smile:", "[red]y[/blue]:smile:"), ("\x1b[2J", r"\x1b[2J")],
)
def test_names_are_only_text(succeeds, write_model, name, shown):
    model = write_model("g (float[2, 3] x) => (float[2, 3] y) { y = Relu(x) }", {"y": name})
    assert succeeds("run", model, "a.npy", "-o", "out.npz")[1][0] == shown
    assert list(np.load("out.npz")) == [name]
    assert [shown, "tensor(float)", "[2,", "3]"] in succeeds("inspect", model)


@pytest.mark.parametrize(
    "text",
    ["a\nbé b\nc\nd\n", "\ufeffa\r\nbé b\r\nc\r\nd", "a\rbé b\rc\rd\r", " a \nbé b\nc\nd\n\n \n"],
)
def test_top_classes_with_labels(succeeds, relu, text):
    Path("labels.txt").write_bytes(text.encode())
    assert succeeds("run", relu, "scores.npy", "--labels", "labels.txt") == [
        ["class", "probability", "label"],
        ["1", "50.0%", "bé", "b"],
        ["3", "25.0%", "d"],
        ["2", "20.0%", "c"],
        ["0", "5.0%", "a"],
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-32", "cp1252"])
def test_labels_as_editors_save_them(reports, relu, encoding):
    labels = ["niño", "café", "Straße", "maçã"]
    Path("labels.txt").write_bytes("\r\n".join(labels).encode(encoding))
    (row,) = reports("run", relu, "scores.npy", "--labels", "labels.txt")["classes"]
    assert {each["index"]: each["label"] for each in row["best"]} == dict(enumerate(labels))


def test_only_dangerous_characters_are_escaped(capsys, relu):
    ordinary = ["\u06a9\u200c\u067e 柴\u3000犬", "a\u00a0b \U0001f408\u200d\u2b1b"]
    Path("labels.txt").write_bytes("\n".join([*ordinary, "a\u202eb", "a\x9bb\u2028c"]).encode())
    assert main(["run", str(relu), "scores.npy", "--labels", "labels.txt"]) == 0
    out = capsys.readouterr().out
    assert all(text in out for text in (*ordinary, r"a\u202eb", r"a\x9bb\u2028c"))


@pytest.mark.parametrize(
    ("ending", "x", "expected"),
    [
        ("Sigmoid(z)", [[5, 4, -6]], [1 / (1 + np.exp(-5))]),
        ("Identity(z)", [[0.9, 0.8, 0.7]], [1 / (1 + np.exp(-0.1) + np.exp(-0.2))]),
        ("Identity(z)", [[50, 49, 1]], [1 / (1 + np.exp(-1))]),
        ("Relu(z)", [[70, 20, 10]], [0.7]),
        ("Relu(z)", [[1, 0, 0], [9, 9, 9]], [np.e / (np.e + 2), 1 / 3]),
    ],
)
def test_a_softmax_is_for_logits_alone(reports, write_model, ending, x, expected):
    model = write_model(f"""g (float[n, 3] x) => (float[n, 3] y)
        <float[3, 3] w = {{1, 0, 0, 0, 1, 0, 0, 0, 1}}> {{ z = MatMul(x, w)  y = {ending} }}""")
    np.save("x.npy", np.float32(x))
    rows = reports("run", model, "x.npy", "--top", 1)["classes"]
    assert [row["best"][0]["probability"] for row in rows] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        ("p = Softmax(x)  y = Mul(p, k)", 10 / 20),
        ("p = Softmax(x)  c = Constant<value = float {255}>()  y = Mul(c, p)", 10 / 20),
        ("p = Softmax(x)  y = Div(p, k)", 10 / 20),
        ("p = Sigmoid(x)  q = Mul(p, k)  y = Flatten(q)", 10 / 11),
        ("y = LogSoftmax(x)", 10 / 20),
    ],
)
def test_scaled_probabilities_are_scaled_back(reports, write_model, ending, expected):
    model = write_model(f"""g (float[n, 4] x) => (float[n, 4] other, float[n, 4] y)
        <float k = {{100}}> {{ {ending}  other = Neg(x) }}""")
    (row,) = reports("run", model, "scores.npy", "--select", "y", "--top", 1)["classes"]
    assert row["best"][0]["probability"] == pytest.approx(expected)


def test_probabilities_get_no_second_softmax(succeeds, relu):
    np.save("p.npy", np.array([[0.1, 0, 0.9, 0]], np.float32))
    assert succeeds("run", relu, "p.npy", "--top", 1)[1:] == [["2", "90.0%"]]


def test_classifies_many_images(succeeds, demo_models):
    with np.load(DATA / "test_images.npz") as data:
        images, labels = data["images"][:11, 0], data["labels"][:11]
    paths = [f"{index}.png" for index in range(len(images))]
    for path, image in zip(paths, images, strict=True):
        Image.fromarray(image).save(path)
    lines = succeeds("run", demo_models["int8"], *paths, "--top", 1, "--preprocess", "unit")
    assert " ".join(lines.pop()).endswith("pixel / 255, mean 0, std 1 (preset unit)")
    assert [line[0] for line in lines[0::4]] == paths
    assert [int(line[0]) for line in lines[2::4]] == list(labels)


def test_a_model_of_batch_one_takes_images_in_turn(succeeds, write_model):
    model = write_model("g (uint8[1, 2, 2, 3] x) => (uint8[1, 2, 2, 3] y) { y = Identity(x) }")
    for colour in ("red", "blue"):
        Image.new("RGB", (5, 5), colour).save(f"{colour}.png")
    succeeds("run", model, "red.png", "blue.png", "-o", "out.npz")
    assert np.load("out.npz")["y"][:, 0, 0].tolist() == [[255, 0, 0], [0, 0, 255]]


@pytest.mark.parametrize("command", ["run", "bench", "inspect"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        pytest.param(None, "No such file", id="missing"),
        pytest.param(b"", "empty", id="empty"),
        pytest.param(MODEL.read_bytes()[:50_000], "truncated", id="truncated"),
        pytest.param(b"<!DOCTYPE html><html></html>", "not an ONNX", id="html"),
        pytest.param(LFS_POINTER, "Git LFS", id="lfs"),
    ],
)
def test_a_bad_model(fails, command, content, cause):
    if content is not None:
        Path("bad.onnx").write_bytes(content)
    message = fails(command, "bad.onnx")
    assert "bad.onnx" in message
    assert cause in message


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        pytest.param(b"", "bad.npy is empty", id="empty"),
        pytest.param(npy(SCORES)[:-3], "bad.npy is not a whole", id="truncated"),
        pytest.param(npy(SCORES)[:20], "bad.npy is not a whole", id="truncated-header"),
        pytest.param(b"PK\x03\x04 and no more", "bad.npy is not a whole", id="truncated-zip"),
        pytest.param(npy(np.array([{}])), "bad.npy holds pickled objects", id="pickle"),
        pytest.param(b"1,2,3,4\n", "bad.npy is not an .npy file", id="text"),
        pytest.param(LFS_POINTER, "Git LFS", id="lfs"),
        pytest.param(npy(np.uint8([[1, 2, 3, 4]])), "scale the values", id="type"),
        pytest.param(npy(np.full((1, 4), 1e300)), "do not fit float32", id="overflow"),
        pytest.param(npy(np.array(["a"])), "an array of <U1", id="strings"),
        pytest.param(npy(A), "[2, 3]", id="shape"),
    ],
)
def test_a_bad_input_leaves_the_output_file_alone(fails, relu, content, cause):
    Path("bad.npy").write_bytes(content)
    Path("out.npz").write_text("precious")
    assert cause in fails("run", relu, "bad.npy", "-o", "out.npz")
    assert Path("out.npz").read_text() == "precious"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["a=a.npy"], '"b"'),
        (["a.npy"], "say which input is meant"),
        (["c=a.npy"], 'no input "c"; the model\'s inputs are: "a", "b"'),
        (["a=absent.npy"], "absent.npy: cannot read it: No such file"),
        (["a=.", "b=."], "a second folder of arrays"),
        (["both.npz", "a=a.npy"], "given twice"),
        (["c=both.npz"], 'no input "c"'),
        (["unnamed.npz"], "no array under an input's name, only arr_0"),
        (["both.npz", "--select", "z"], '"z"'),
        (["both.npz", "-o", "both.npz"], "is an input too"),
        (["both.npz", "-o", "absent/out.npz"], "absent/out.npz: cannot write it"),
        (["both.npz", "--labels", "absent.txt"], "absent.txt: cannot read it"),
    ],
)
def test_mistakes(fails, adder, arguments, cause):
    assert cause in fails("run", adder, *arguments)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"a\nb\nc\n", "3 labels, one a line, but the model scores 4 classes"),
        (b"\n", "labels.txt is empty"),
        ("a\nb\nc\nd".encode("utf-16-le"), "UTF-16 with a byte-order mark"),
    ],
)
def test_bad_labels(fails, relu, content, cause):
    Path("labels.txt").write_bytes(content)
    assert cause in fails("run", relu, "scores.npy", "--labels", "labels.txt")


def test_top_needs_class_scores(fails, write_model):
    model = write_model("g (float[2, 2, 2] x) => (float[2, 2, 2] y) { y = Relu(x) }")
    np.save("cube.npy", np.ones((2, 2, 2), np.float32))
    assert '"y" has shape [2, 2, 2]' in fails("run", model, "cube.npy", "--top", 3)


def test_a_write_that_fails_midway_keeps_the_old_file(fails, adder, monkeypatch):
    def fill_the_disk(file, array):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    Path("out.npz").write_text("precious")
    before = sorted(Path().iterdir())
    monkeypatch.setattr(np, "save", fill_the_disk)
    assert "out.npz: cannot write it: No space" in fails("run", adder, "both.npz", "-o", "out.npz")
    assert Path("out.npz").read_text() == "precious"
    assert sorted(Path().iterdir()) == before


def test_classes_as_json(reports, relu):
    Path("labels.txt").write_bytes("\ufeffa\r\nb\r\nc\r\nd\r\n".encode())
    np.save("p.npy", np.array([[0.75, 0, 0.25, 0]], np.float32))
    report = reports("run", relu, "p.npy", "--labels", "labels.txt", "--top", 2)
    assert report["outputs"] == [
        {"name": "y", "type": "float32", "shape": [1, 4], "min": 0, "mean": 0.25, "max": 0.75}
    ]
    best = [
        {"index": 0, "label": "a", "score": 0.75, "probability": 0.75},
        {"index": 2, "label": "c", "score": 0.25, "probability": 0.25},
    ]
    assert report["classes"] == [{"file": None, "best": best}]


@pytest.mark.parametrize(
    ("element", "values", "largest"),
    [
        ("float", np.array([1, np.nan], np.float32), "NaN"),
        ("float", np.array([], np.float32), None),
        ("float16", np.array([1, np.inf], np.float16), "Infinity"),
        ("int64", np.array([1, 2**62 + 1]), 2**62 + 1),
        ("bool", np.array([False, True]), True),
    ],
)
def test_any_output_is_valid_json(reports, write_model, element, values, largest):
    model = write_model(f"g ({element}[n] x) => ({element}[n] y) {{ y = Identity(x) }}")
    np.save("x.npy", values)
    report = reports("run", model, "x.npy")
    assert (report["outputs"][0]["max"], report["classes"]) == (largest, None)


def test_the_home_of_an_unknown_user(fails, relu):
    assert "~nobody-at-all/x.npy: cannot read" in fails("run", relu, "x=~nobody-at-all/x.npy")


@pytest.mark.parametrize(("element", "code", "saved"), [("bfloat16", 16, "f4"), ("int4", 22, "i1")])
def test_a_type_that_numpy_lacks_is_saved_as_numbers(succeeds, element, code, saved):
    text = f"""<ir_version: 10, opset_import: ["" : 21]>
        g (float[2, 3] x) => ({element}[2, 3] y) {{ y = Cast<to = {code}>(x) }}"""
    onnx.save(onnx.parser.parse_model(text), "m.onnx")
    succeeds("run", "m.onnx", "a.npy", "-o", "out.npz")
    assert_array_equal(np.load("out.npz")["y"], A.astype(saved), strict=True)
