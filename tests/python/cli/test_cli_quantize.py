import os
import pty
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from perceptron import NAMES, Perceptron
from PIL import Image

import lowbit
from lowbit._cli import main
from lowbit._cli.demo import CALIBRATION, MODEL

COMMAND = ("quantize", "float.onnx", "-o", "out.onnx", "--mode", "static", "--threads", 1)
SAMPLES = ("--calibration", "x.npy")


@pytest.fixture
def net():
    net = Perceptron()
    net.save("float", "float.onnx")
    np.save("x.npy", net.samples.reshape(10, 12, -1))
    return net


@pytest.fixture
def photos():
    Path("my photos").mkdir()
    with np.load(CALIBRATION) as data:
        for index, image in enumerate(data["image"][:20, 0]):
            Image.fromarray(np.uint8(np.rint(image * 255))).save(f"my photos/{index}.png")
    return "my photos"


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--mode auto", {}),
        ("--mode dynamic --exclude dense0", {"mode": "dynamic", "exclude": ["dense0"]}),
        ("--mode weight8 --block-size 16", {"mode": "weight8", "block_size": 16}),
        ("--mode weight4 --matmul-nbits", {"mode": "weight4", "matmul_nbits": True}),
        ("--mode f16", {"mode": "f16"}),
        ("--mode static", {"mode": "static"}),
        ("--mode static --symmetric", {"mode": "static", "symmetric": True}),
    ],
)
def test_writes_what_the_function_does_and_compare_reads_it(reports, net, flags, options):
    feeds = [{"x": batch} for batch in np.load("x.npy")]
    expected = lowbit.quantize_model("float.onnx", "expected.onnx", feeds, threads=1, **options)
    report = reports(*COMMAND, *SAMPLES, *flags.split())
    assert Path("out.onnx").read_bytes() == Path("expected.onnx").read_bytes()
    assert (report["mode"], report["samples"]) == (expected.mode, 10)
    assert report["quality"]["sqnr"] == expected.quality.sqnr
    assert report["target_bytes"] == Path("out.onnx").stat().st_size

    result = reports("compare", "float.onnx", "out.onnx", "--data", "x.npy", "--threads", 1)
    inexact = {each["name"] for each in result["layers"] if float(each["own_sqnr"]) < 100}
    assert inexact & set(NAMES) == set(NAMES) - set(options.get("exclude", []))
    assert result["unmatched"] == []


def test_a_budget_names_the_layers_that_it_keeps(succeeds, reports, net):
    net.weights[1][0] *= 30  # One row sets every column's scale.
    net.weights[0][:, 0] /= 30
    net.save("float", "float.onnx")
    plain = reports(*COMMAND, *SAMPLES)["quality"]["sqnr"]
    lines = succeeds(*COMMAND, *SAMPLES, "--min-sqnr", plain + 6, "--min-agreement", "50%")
    assert [line[-1] for line in lines if "budget:" in line] == [NAMES[1]]
    assert float(next(line for line in lines if line[:1] == ["quality"])[2]) > plain + 6


def test_the_floor_names_the_layers_that_it_keeps_and_can_be_lowered(succeeds, reports, net):
    net.weights[1][0] *= 1e4
    net.weights[0][:, 0] /= 1e4
    net.save("float", "float.onnx")
    text = [" ".join(line) for line in succeeds(*COMMAND, *SAMPLES)]
    assert f"kept for the floor of 15 dB: {NAMES[1]}" in text
    assert any(
        line.endswith("on 2 held-out samples only, so it is a rough figure") for line in text
    )
    lowered = reports(*COMMAND, *SAMPLES, "--min-sqnr=-20")
    assert lowered["kept"] == [] and lowered["quality"]["sqnr"] < 15
    text = [" ".join(line) for line in succeeds(*COMMAND, "--mode", "weight8")]
    assert f"kept as unsafe without samples: {NAMES[1]}" in text


def test_layers_that_the_mode_cannot_quantize_are_named(succeeds, reports):
    command = ("quantize", MODEL, "-o", "out.onnx", "--mode", "weight8", "--threads", 1)
    convolutions = [node.name for node in onnx.load(MODEL).graph.node if node.op_type == "Conv"]
    reason = "the mode does not quantize Conv"
    assert reports(*command)["unsupported"] == dict.fromkeys(convolutions, reason)
    assert f"{reason}: {convolutions[0]}," in " ".join(map(" ".join, succeeds(*command)))


def test_no_agreement_is_shown_for_embeddings(succeeds, write_model):
    source = odd_model(write_model, "float[n, 2] embedding", "embedding = Identity(hidden)")
    lines = succeeds("quantize", source, *COMMAND[2:], *SAMPLES)
    lines += succeeds("compare", source, "out.onnx", "--data", "x.npy", "--html", "page.html")
    words = {word for line in lines for word in line}
    assert "SQNR" in words and "agreement" not in words
    assert "agreement" not in Path("page.html").read_text()


def test_a_budget_that_cannot_be_met_leaves_the_target_alone(fails, net):
    Path("out.onnx").write_text("older")
    assert "budget cannot be met" in fails(*COMMAND, *SAMPLES, "--min-sqnr", 200)
    assert Path("out.onnx").read_text() == "older"
    assert {path.name for path in Path().iterdir()} == {"float.onnx", "out.onnx", "x.npy"}


def test_a_folder_of_images_and_the_command_that_it_suggests(succeeds, capsys, photos):
    Path(photos, "broken.jpg").write_text("<html>")
    flags = ["--resize", "stretch", "--mean", "0", "--size", "28"]
    assert main(["quantize", str(MODEL), "-o", "out.onnx", "--calibration", photos, *flags]) == 0
    out, err = capsys.readouterr()
    assert err.startswith("lowbit: warning: my photos/broken.jpg is not")
    assert "20 images from my photos; 1 unreadable image skipped" in out
    assert "on 4 held-out samples" in out
    assert "QuantizeLinear" in {node.op_type for node in onnx.load("out.onnx").graph.node}

    Path(photos, "broken.jpg").unlink()
    suggested = shlex.split(out.splitlines()[-1])
    assert suggested[-3:] == ["--size=28,28", "--resize=stretch", "--mean=0.0"]
    *_, (name, sqnr, *_), _, _, command = succeeds(*suggested[1:])
    assert name == "logits"
    assert float(sqnr) > 20
    assert "--size=28,28 --resize=stretch --mean=0.0 --exclude=" in " ".join(command)


def test_progress_shows_on_a_terminal(net):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "lowbit", *map(str, COMMAND), *SAMPLES]
    terminal = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=terminal) as process:
        os.close(theirs)
        text = b""
        while b"lowbit compare" not in text:
            text += os.read(ours, 4096)
    os.close(ours)
    assert process.returncode == 0
    assert b"Reading samples" in text
    assert b"Wrote out.onnx" in text


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        ("", 1, "needs calibration"),
        ("--min-sqnr 30", 2, "--min-sqnr needs --calibration"),
        ("--min-agreement 0", 2, "--min-agreement needs --calibration"),
        ("--block-size 64", 2, "--block-size needs --mode weight8 or weight4"),
        ("--mode f16 --symmetric", 2, "--symmetric needs --mode static"),
        ("--exclude dense9 --calibration x.npy", 1, '"dense9"'),
        ("--calibration nowhere", 1, "nowhere: cannot read it"),
        ("-o float.onnx", 1, "is an input too"),
        ("-o x.npy --calibration x.npy", 1, "is an input too"),
        ("-o .", 1, "is a folder"),
        ("-o nowhere/out.onnx", 1, "no folder nowhere"),
        ("--mode int3", 2, "invalid choice"),
        ("--min-agreement 99", 2, "such as 0.99 or 99%"),
        ("--min-sqnr nan", 2, "not a number of decibels"),
    ],
)
def test_mistakes(fails, net, flags, status, cause):
    assert cause in fails(*COMMAND, *flags.split(), status=status)
    assert not Path("out.onnx").exists()


def test_bad_samples_and_a_quantized_model(fails, net):
    net.samples[1, 2, 3] = np.nan
    np.save("x.npy", net.samples)
    assert 'x.npy: sample 1 of input "x" holds NaN' in fails(*COMMAND, *SAMPLES)
    net.save("qdq", "float.onnx")
    assert "float.onnx is already quantized" in fails(*COMMAND)


def odd_model(write_model, outputs="float[n, 2] y", ending="y = Identity(hidden)"):
    np.save("x.npy", np.random.default_rng(0).normal(size=(10, 2)))
    return write_model(f"""g (float[n, 2] x) => ({outputs}) <float[2, 2] w = {{1, 2, 3, 4}}> {{
        hidden = MatMul(x, w)  {ending} }}""")


def quantized_and_compared(reports, source):
    """The SQNR of the first output, by each command."""
    quality = reports("quantize", source, *COMMAND[2:], *SAMPLES)["quality"]
    result = reports("compare", source, "out.onnx", "--data", "x.npy", "--threads", 1)
    return quality["sqnr"], result["outputs"][0]["sqnr"]


def test_an_output_in_bfloat16_is_measured_as_a_float(reports, write_model):
    source = odd_model(write_model, "bfloat16[n, 2] y", "y = Cast<to = 16>(hidden)")
    assert all(20 < sqnr < 60 for sqnr in quantized_and_compared(reports, source))


def test_an_output_that_is_listed_twice(reports, write_model):
    source = odd_model(write_model, "float[n, 2] y, float[n, 2] y")
    assert min(quantized_and_compared(reports, source)) > 20


def test_names_that_are_not_utf8_and_a_node_without_outputs(reports, write_model):
    source = odd_model(write_model)
    model = onnx.load(source)
    model.doc_string = model.graph.node[0].name = "hidden"
    model.graph.node.add(op_type="Relu", input=["x"])
    source.write_bytes(model.SerializeToString().replace(b"hidden", b"h\xe9dden"))
    assert min(quantized_and_compared(reports, source)) > 20
    assert r"h\xe9dden" in [node.name for node in onnx.load("out.onnx").graph.node]


def test_damage_that_the_runtime_passes_over(fails, succeeds, write_model):
    source = odd_model(write_model)
    broken_training_info = b"\xa2\x01\x01\xff"
    source.write_bytes(source.read_bytes() + broken_training_info)
    succeeds("inspect", source)
    assert "the onnx package cannot read it" in fails("quantize", source, "-o", "out.onnx")
