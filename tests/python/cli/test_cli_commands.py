"""bench, inspect, demo, and what all commands share."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import lowbit

LOWBIT = [sys.executable, "-m", "lowbit"]
BUFFERED = os.environ | {"PYTHONUNBUFFERED": ""}


def row(lines, first_word):
    return next(line for line in lines if line[:1] == [first_word])


def test_demo(succeeds, demo_models):
    lines = succeeds("demo")
    assert not list(Path().iterdir())
    for name, path in demo_models.items():
        _, accuracy, size, *_ = row(lines, name)
        assert 90 < float(accuracy.removesuffix("%")) < 100
        assert int(size) == round(path.stat().st_size / 1000)


def test_demo_as_json(reports, demo_models):
    report = reports("demo", "--threads", 1)
    assert report["threads"] == 1
    assert 0.95 * report["images"] < report["agreed"] <= report["images"]
    for name, path in demo_models.items():
        assert report["models"][name]["bytes"] == path.stat().st_size
        assert 0.9 < report["models"][name]["accuracy"] < 1


def test_inspect_as_json(reports, relu):
    report = reports("inspect", relu, "--shape", "7x4")
    assert report["inputs"] == [{"name": "x", "type": "tensor(float)", "shape": ["batch", 4]}]
    assert report["outputs"][0]["name"] == "y"
    assert report["metadata"]["graph_name"] == "relu"
    (node,) = report["nodes"]
    assert (node["op"], node["output_shape"], node["seconds"]) == ("Relu", [7, 4], None)


def test_bench_as_json(reports, relu):
    report = reports("bench", relu, "--rounds", 1, "--threads", 1)
    assert report["inputs"] == [{"name": "x", "type": "float32", "shape": [1, 4], "random": True}]
    assert report["speedup"] is report["cosines"] is report["nodes"] is None
    report = reports("bench", relu, "--rounds", 1, "--threads", 1, "--against", "onnxruntime")
    ours, theirs = report["runtimes"]
    assert (ours["name"], ours["rounds"]) == (f"lowbit {lowbit.__version__}", [ours["seconds"]])
    assert report["speedup"] == theirs["seconds"] / ours["seconds"]
    assert report["cosines"] == {"y": 1}


def test_a_trace_lays_the_medians_end_to_end(reports, demo_models):
    nodes = reports("bench", demo_models["int8"], "--rounds", 2, "--trace", "t.json")["nodes"]
    _, thread, *slices = json.loads(Path("t.json").read_text())["traceEvents"]
    assert thread["args"]["name"] == "medians of 2 runs, laid end to end"
    end = 0
    for node, event in zip(nodes, slices, strict=True):
        assert (event["ph"], event["name"], event["ts"]) == ("X", node["op"], end)
        assert event["args"]["node"] == node["name"]
        assert event["dur"] == pytest.approx(node["seconds"] * 1e6, abs=0.126)
        end += event["dur"]
    assert end > 0


def test_a_trace_never_replaces_an_input(fails, relu):
    assert "is an input too" in fails("bench", relu, "--trace", relu)
    assert "there is no folder" in fails("bench", relu, "--trace", "absent/t.json")


def test_nothing_replaces_a_models_external_data(fails, split_model):
    data = split_model.with_name("w.bin")
    for command in (
        ["bench", split_model, "--trace"],
        ["compare", split_model, split_model, "--data", "x.npy", "--html"],
    ):
        assert "is an input too" in fails(*command, data)


def test_only_a_regular_file_is_replaced(fails, relu):
    os.mkfifo("pipe")
    Path("loop").symlink_to("loop")
    assert "pipe is not a regular file" in fails("bench", relu, "--trace", "pipe")
    assert "loop: cannot write it" in fails("bench", relu, "--trace", "loop")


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


@pytest.mark.parametrize("command", ["bench", "inspect"])
def test_a_model_that_needs_real_sizes_asks_for_them(fails, write_model, command):
    model = write_model("""g (float[n, 1, h, w] x) => (float[n, 1, a, b] y)
        <float[1, 1, 3, 3] k = {1, 1, 1, 1, 1, 1, 1, 1, 1}> { y = Conv(x, k) }""")
    assert "give real sizes with --shape x=Nx1xNxN" in fails(command, model)
    assert "--shape" not in fails(command, model, "--shape", "1x1x1x1")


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
        (f"bench m.onnx --shape {'1x' * 70}1", "not a list of sizes"),
        ("inspect m.onnx n.onnx", "n.onnx"),
    ],
)
def test_bad_usage(fails, arguments, cause):
    assert cause in fails(*arguments.split(), status=2)


@pytest.mark.parametrize("command", ["run", "bench", "inspect", "quantize", "compare", "demo"])
def test_help_has_examples(command):
    text = subprocess.check_output([*LOWBIT, command, "--help"], text=True)
    assert f"examples:\n  lowbit {command}" in text
    assert "--json" in text


def test_version():
    assert (
        subprocess.check_output([*LOWBIT, "--version"], text=True)
        == f"lowbit {lowbit.__version__}\n"
    )


def test_a_terminal_that_lacks_a_character_gets_an_escape(write_model):
    model = write_model("g (float[1] x) => (float[1] y) { y = Relu(x) }", {"x": "猫"})
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    assert rb"\u732b" in subprocess.check_output([*LOWBIT, "inspect", model], env=ascii_only)


@pytest.mark.parametrize("words", ["inspect relu.onnx", "inspect relu.onnx --json", "run --help"])
def test_a_closed_pipe_ends_quietly(relu, words):
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run(
        [*LOWBIT, *words.split()], stdout=writer, stderr=subprocess.PIPE, env=BUFFERED
    )
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, b"")


@pytest.mark.parametrize(
    ("redirection", "cause"), [(">/dev/full", b"No space left"), (">&-", b"output is closed")]
)
def test_output_that_cannot_be_written(redirection, cause):
    command = ["sh", "-c", f'"$@" {redirection}', "sh", *LOWBIT, "--version"]
    result = subprocess.run(command, stderr=subprocess.PIPE, env=BUFFERED)
    assert (result.returncode, result.stderr.count(b"\n")) == (1, 1)
    assert cause in result.stderr


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_in_the_middle_of_writing_leaves_nothing(relu, number):
    code = f"""if True:
        import numpy, os, lowbit._cli
        numpy.save = lambda *_: os.kill(os.getpid(), {number})
        lowbit._cli.program()"""
    np.save("x.npy", np.ones((1, 4), np.float32))
    result = subprocess.run(
        [sys.executable, "-c", code, "run", relu, "x.npy", "-o", "y.npz"],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    )
    assert (result.returncode, result.stderr) == (-number, b"")
    assert {path.name for path in Path().iterdir()} == {"relu.onnx", "x.npy"}


def test_ctrl_c_ends_the_process_by_its_signal(relu):
    os.mkfifo("labels")
    with subprocess.Popen(
        [*LOWBIT, "run", relu, "--labels", "labels"],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        with Path("labels").open("w"):  # This returns once the command is reading.
            process.send_signal(signal.SIGINT)
        assert (process.stderr.read(), process.wait()) == (b"", -signal.SIGINT)
