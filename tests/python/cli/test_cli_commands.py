"""bench, inspect, demo, and what all commands share."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import lowbit

LOWBIT = [sys.executable, "-m", "lowbit"]


def row(lines, first_word):
    return next(line for line in lines if line[:1] == [first_word])


def test_demo(succeeds, demo_models):
    lines = succeeds("demo")
    assert not list(Path().iterdir())
    for name, path in demo_models.items():
        _, accuracy, size, *_ = row(lines, name)
        assert 90 < float(accuracy.removesuffix("%")) < 100
        assert int(size) == round(path.stat().st_size / 1000)


def test_inspect_shows_each_nodes_precision_and_kernel(succeeds, demo_models):
    lines = succeeds("inspect", demo_models["int8"], "--shape", "7x1x28x28")
    assert row(lines, "image") == ["image", "tensor(float)", "[batch,", "1,", "28,", "28]"]
    nodes = lowbit.InferenceSession(demo_models["int8"]).describe({"image": (7, 1, 28, 28)})
    for node in nodes:
        cells = f"{node.name} {node.op} {node.precision} {node.kernel} {list(node.output_shape)}"
        assert cells.split() in lines
    assert int(row(lines, "int8")[1]) == sum(node.precision == "int8" for node in nodes)


def test_bench_against_onnxruntime_with_a_profile(succeeds, demo_models):
    options = "--against onnxruntime --profile --rounds 2 --threads 1 --shape image=2,1,28,28"
    lines = succeeds("bench", demo_models["float32"], *options.split())
    assert lines[0][-3:] == [f"{lowbit.cpu_info().isa},", "1", "thread"]
    assert lines[1] == ["image:", "float32", "[2,", "1,", "28,", "28],", "random"]
    assert float(row(lines, "onnxruntime")[2]) > 0
    assert row(lines, "logits:")[1:3] == ["cosine", "1.000000"]
    assert row(lines, "node")[-1] == "GOP/s"
    assert row(lines, "total")[-2] == "100.0%"


def test_bench_invents_only_the_inputs_that_are_missing(succeeds, adder):
    np.save("a.npy", np.ones((1, 3), np.float32))
    lines = succeeds("bench", adder, "a=a.npy", "--rounds", 1)
    assert "random" not in row(lines, "a:")
    assert "random" in row(lines, "b:")


def test_bench_without_onnxruntime(fails, relu, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert "pip install onnxruntime" in fails("bench", relu, "--against", "onnxruntime")


@pytest.mark.parametrize("command", ["bench", "inspect"])
@pytest.mark.parametrize(
    ("shape", "cause"), [("z=1x4", 'no input "z"'), ("2x5", "[2, 5]"), (f"{10**30}x4", '"x"')]
)
def test_a_bad_shape(fails, relu, command, shape, cause):
    assert cause in fails(command, relu, "--shape", shape)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("frobnicate", "invalid choice"),
        ("run", "MODEL"),
        ("run m.onnx --frobnicate", "--frobnicate"),
        ("run m.onnx --top 0", "not a positive"),
        ("run m.onnx -o m.onnx", "must end in .npz"),
        ("run m.onnx --mean nan", "not a list of numbers"),
        ("run m.onnx --size 0", "not a size"),
        ("run m.onnx --crop-fraction 2", "at most 1"),
        ("bench m.onnx --threads -1", "not a positive"),
        ("inspect m.onnx --shape big", "not a list of sizes"),
        ("inspect m.onnx n.onnx", "n.onnx"),
    ],
)
def test_bad_usage(fails, arguments, cause):
    assert cause in fails(*arguments.split(), status=2)


@pytest.mark.parametrize("command", ["run", "bench", "inspect", "quantize", "compare", "demo"])
def test_help_has_examples(command):
    text = subprocess.check_output([*LOWBIT, command, "--help"], text=True)
    assert f"examples:\n  lowbit {command}" in text


def test_version():
    assert (
        subprocess.check_output([*LOWBIT, "--version"], text=True)
        == f"lowbit {lowbit.__version__}\n"
    )


def test_a_terminal_that_lacks_a_character_gets_an_escape(write_model):
    model = write_model("g (float[1] x) => (float[1] y) { y = Relu(x) }", {"x": "猫"})
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    assert rb"\u732b" in subprocess.check_output([*LOWBIT, "inspect", model], env=ascii_only)


def test_a_closed_pipe_ends_quietly(relu):
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run([*LOWBIT, "inspect", relu], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, b"")
