import math
import re
import shutil
import subprocess
import sys
import tracemalloc
import zlib
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import onnx
import pytest
from perceptron import DEPTH, NAMES, Perceptron

import lowbit
from lowbit._cli import main
from lowbit._cli.demo import DATA, MODEL

ONE_THREAD = ("--threads", 1)


def scrambled(name):
    return f"t{zlib.crc32(name.encode())}"


def sqnr(expected, actual):
    return 10 * np.log10(np.sum(expected**2) / np.sum((expected - actual) ** 2))


def column(result, key):
    return [float(layer[key]) for layer in result["layers"]]


def by_own_error(result):
    return sorted((float(layer["own_sqnr"]), layer["name"]) for layer in result["layers"])


@pytest.fixture
def net():
    net = Perceptron()
    net.save("float", "float.onnx")
    np.save("x.npy", net.samples)
    return net


@pytest.fixture
def compare(reports):
    def run(quantized, reference="float.onnx", data="x.npy"):
        return reports("compare", reference, quantized, "--data", data, *ONE_THREAD)

    return run


@pytest.mark.parametrize("rename", [str, scrambled])
@pytest.mark.parametrize("form", ["qdq", "qoperator"])
def test_the_figures_are_numpys(compare, net, form, rename):
    net.encodings[1:] = [(2.0**-6, 0)] * DEPTH  # Narrow enough to clip.
    exact = net.samples.astype(np.float64)
    drifted = net.rounded(0, exact)
    own, so_far = [sqnr(exact, drifted)], [sqnr(exact, drifted)]
    clipped = [np.mean((exact < -128.5 / 32) | (exact > 127.5 / 32))]
    for index in range(DEPTH):
        given = net.rounded(index, exact)
        own.append(sqnr(net.float_layer(index, given), net.quantized_layer(index, given)))
        exact, drifted = net.float_layer(index, exact), net.quantized_layer(index, drifted)
        so_far.append(sqnr(exact, drifted))
        clipped.append(np.mean(exact > 255.5 / 64))

    result = compare(net.save(form, "q.onnx", rename))
    assert [layer["name"] for layer in result["layers"][: DEPTH + 1]] == ["x", *NAMES]
    assert column(result, "own_sqnr")[: DEPTH + 1] == pytest.approx(own, abs=0.01)
    assert column(result, "sqnr_so_far")[: DEPTH + 1] == pytest.approx(so_far, abs=0.01)
    assert [layer["clipped"] for layer in result["layers"][: DEPTH + 1]] == clipped
    assert max(clipped) > 0
    agreement = np.mean(exact.argmax(-1) == drifted.argmax(-1))
    assert result["outputs"] == [
        {"name": "y", "sqnr": pytest.approx(so_far[-1], abs=0.01), "agreement": agreement}
    ]
    layers = result["layers"][1 : DEPTH + 1]
    assert [layer["precision"] for layer in layers] == ["int8"] * DEPTH
    total = sum(layer["seconds"] or 0 for layer in result["layers"])
    assert total == pytest.approx(result["seconds"])
    assert (result["samples"], result["unmatched"]) == (3, [])


@pytest.mark.parametrize("rename", [str, scrambled])
@pytest.mark.parametrize("form", ["qdq", "qoperator", "dynamic", "half"])
@pytest.mark.parametrize("index", [0, 2])
def test_spoiled_weights_stand_out(compare, net, form, index, rename):
    net.levels[index] = net.levels[index] // 32 * 32 + 16
    net.weights[index] = np.round(net.weights[index] * 4) / 4
    (worst, name), (next_worst, _), *_ = by_own_error(compare(net.save(form, "q.onnx", rename)))
    assert name == NAMES[index]
    assert worst < next_worst - 8


def test_a_spoiled_range_is_blamed_on_the_layer_that_writes_it(compare, net):
    net.encodings[2] = (2.0**-9, 0)
    result = compare(net.save("qdq", "q.onnx"))
    (worst, name), (next_worst, _), *_ = by_own_error(result)
    assert name == NAMES[1]
    assert worst < next_worst - 15
    assert [layer["name"] for layer in result["layers"] if (layer["clipped"] or 0) > 0.1] == [name]


def test_equalised_channels_are_not_taken_for_error(compare, succeeds, net):
    factors = np.geomspace(0.25, 4, len(net.weights[1]), dtype=np.float32)
    net.weights[1], net.weights[2] = net.weights[1] * factors, net.weights[2] / factors[:, None]
    result = compare(net.save("half", "q.onnx"))
    assert min(column(result, "own_sqnr")) > 55
    assert [(each["name"], each["measured_with"]) for each in result["unmatched"]] == [
        (NAMES[1], NAMES[2])
    ]
    lines = succeeds("compare", "float.onnx", "q.onnx", "--data", "x.npy")
    assert "dense1: the quantized model rescales its channels," in "\n".join(map(" ".join, lines))


def test_the_quantizers_own_equalization_hides_no_layer(compare):
    images = np.random.default_rng(0).random((10, 1, 28, 28), np.float32)
    np.save("x.npy", images)
    source = str(MODEL)
    report = lowbit.quantize_model(source, "q.onnx", [{"image": images}], threads=1)
    result = compare("q.onnx", source)
    assert not result["unmatched"] and min(column(result, "own_sqnr")) > 30
    assert set(report.quantized) <= {layer["name"] for layer in result["layers"]}


def test_scaled_channels_that_nothing_undoes_are_error(compare, net):
    net.weights[1] = net.weights[1] * np.geomspace(0.25, 4, len(net.weights[1]))
    result = compare(net.save("half", "q.onnx"))
    assert (by_own_error(result)[0][1], result["unmatched"]) == (NAMES[1], [])


def test_a_layer_without_a_counterpart_is_named(compare, net):
    order = np.roll(np.arange(len(net.weights[1])), 1)
    net.weights[1], net.weights[2] = net.weights[1][:, order], net.weights[2][order]
    result = compare(net.save("half", "q.onnx", scrambled))
    reason = "the quantized model has no tensor like its output"
    assert result["unmatched"] == [{"name": NAMES[1], "reason": reason, "measured_with": NAMES[2]}]
    assert min(column(result, "own_sqnr")) > 55


def test_infinities_are_valid_json_and_can_be_plotted(compare, succeeds, net):
    assert {layer["own_sqnr"] for layer in compare("float.onnx")["layers"]} == {"Infinity"}
    net.weights[2][0, 0] = np.inf
    result = compare(net.save("half", "q.onnx"))
    assert result["outputs"][0]["sqnr"] == "-Infinity"
    assert [name for own, name in by_own_error(result) if own == -math.inf] == [NAMES[2]]
    succeeds("compare", "float.onnx", "q.onnx", "--data", "x.npy", "--html", "page.html")
    assert "-inf dB" in Path("page.html").read_text()


@pytest.fixture(scope="module")
def onnxruntimes_files(tmp_path_factory):
    from onnxruntime import quantization

    folder = tmp_path_factory.mktemp("onnxruntime")
    with np.load(DATA / "test_images.npz") as data:
        images = data["images"][:32].astype(np.float32) / 255
    np.save(folder / "images.npy", images[None])

    class Reader(list):
        def get_next(self):
            return self.pop() if self else None

    for form in quantization.QuantFormat:
        target = folder / f"{form.name}.onnx"
        quantization.quantize_static(MODEL, target, Reader([{"image": images}]), form)
    return folder


def test_onnxruntimes_two_forms_of_one_model_give_one_result(compare, onnxruntimes_files):
    qdq, qoperator = (
        compare(onnxruntimes_files / f"{form}.onnx", MODEL, onnxruntimes_files / "images.npy")
        for form in ("QDQ", "QOperator")
    )
    layers = {node.name for node in onnx.load(MODEL).graph.node if node.op_type in ("Conv", "Gemm")}
    assert layers < {layer["name"] for layer in qdq["layers"]}
    assert qdq["unmatched"] == qoperator["unmatched"] == []
    assert column(qdq, "own_sqnr") == pytest.approx(column(qoperator, "own_sqnr"), abs=0.01)
    assert min(column(qdq, "own_sqnr")) > 25


def test_shapes_that_depend_on_the_data(compare, write_model):
    text = """{name} (float[n, 2] x) => (float[m, 2] y) <float[2, 2] w = {{1, {w}, 3, 4}}> {{
        [first] h = MatMul(x, w)
        zero = Constant<value_float = 1.0>()
        sums = ReduceMax<axes = [1], keepdims = 0>(h)
        keep = Greater(sums, zero)
        kept = Compress<axis = 0>(h, keep)
        [second] y = MatMul(kept, w)
    }}"""
    np.save("x.npy", np.float32([[[0.3, 0], [1, 1]], [[0.1, 0], [2, 1]]]))
    result = compare(
        write_model(text.format(name="q", w=4)), write_model(text.format(name="f", w=2))
    )
    assert [layer["name"] for layer in result["layers"]] == ["first"]
    assert result["unmatched"] == [
        {"name": "second", "reason": "its shape depends on the data", "measured_with": None}
    ]


def test_memory_does_not_follow_the_samples(compare, net):
    net.save("qdq", "q.onnx")
    peaks = []
    for count in (5, 5, 50):  # The first run also imports.
        np.save("x.npy", np.tile(net.samples[0], (count, 20, 1)))
        tracemalloc.start()
        compare("q.onnx")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.1 * peaks[1]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


def test_names_stay_text_and_the_page_loads_nothing(succeeds, net):
    odd = '</title></svg><script>"&lt;$\\frac$[bold]猫\x1b[2J\x00'
    shown = odd.replace("\x1b", "\\x1b").replace("\x00", "\\x00")
    net.encodings[1] = (2.0**-7, 0)  # It clips, so that the page has all its plots.
    paths = [
        net.save(form, f"<img src=a>{form}.onnx", lambda name: odd + name)
        for form in ("float", "qdq")
    ]
    lines = succeeds("compare", *paths, "--data", "x.npy", "--html", "page.html")
    assert [line[1] for line in lines[2 : 2 + DEPTH]] == [shown + name for name in NAMES]

    page = Page("page.html")
    assert not {"script", "img", "link"} & set(page.tags)
    assert page.tags.count("svg") == 6
    assert f"2. {shown}{NAMES[0]}\n" in page.text  # A tooltip.
    assert f"{shown}{NAMES[0]} MatMul+Relu" in page.text  # A row.
    ids = [value for key, value in page.attributes if key == "id"]
    links = {value for key, value in page.attributes if key in ("href", "src")}
    assert len(ids) == len(set(ids))
    assert {"#layer-2"} < links <= {f"#{each}" for each in ids}


def test_mistakes(fails, net, adder, write_model):
    def complaint(*arguments):
        return fails("compare", *arguments, "--data", "x.npy")

    assert "missing.onnx" in complaint("float.onnx", "missing.onnx")
    assert f'float.onnx has the input "x", but {adder} has not' in complaint("float.onnx", adder)
    other = write_model("g (uint8[n, 24] x) => (uint8[n, 24] y) { y = Identity(x) }")
    assert 'the input "x" is float32 in float.onnx, but uint8' in complaint("float.onnx", other)
    other = write_model("g (float[n, 24] x) => (float[n, 24] y) { y = Sqrt(x) }")
    assert 'output "y" holds NaN' in complaint(other, other)
    assert "q.onnx is already quantized" in complaint(net.save("qdq", "q.onnx"), "float.onnx")
    assert "is an input too" in complaint("float.onnx", "float.onnx", "--html", "float.onnx")
    assert "no folder nowhere" in complaint("float.onnx", "float.onnx", "--html", "nowhere/a.html")


@pytest.mark.parametrize(
    ("width", "first_headings"), [(200, "operators runs in"), (64, "own so far")]
)
def test_a_narrow_terminal_keeps_names_whole(capsys, monkeypatch, net, width, first_headings):
    path = net.save("float", "long.onnx", lambda name: "/a/long/way/down/" + name)
    monkeypatch.setenv("COLUMNS", str(width))
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    main(["compare", path, path, "--data", "x.npy"])
    words = re.sub("\x1b.*?m", "", capsys.readouterr().out).split()
    assert words[2:5] == first_headings.split()
    assert "/a/long/way/down/dense1" in words


@pytest.mark.parametrize("form", ["qdq", "qoperator", "dynamic"])
def test_a_layers_effect_is_numpys(compare, net, form):
    net.samples = net.samples[:1]
    np.save("x.npy", net.samples)
    net.levels[1] = net.levels[1] // 32 * 32 + 16
    exact = spoiled = net.samples.astype(np.float64)
    for index in range(DEPTH):
        layer = net.quantized_layer if index == 1 else net.float_layer
        exact, spoiled = net.float_layer(index, exact), layer(index, spoiled)
    worst, *others = compare(net.save(form, "q.onnx"))["effects"]
    assert worst == {"name": NAMES[1], "sqnr": pytest.approx(sqnr(exact, spoiled), abs=0.3)}
    assert len(others) == DEPTH - 1


def test_an_error_that_never_reaches_the_output_is_not_blamed(compare, net):
    net.weights[1][:12], net.levels[1][:12] = 0, 0
    net.save("float", "float.onnx")
    net.levels[0][:, :12] = 0
    net.levels[2] = net.levels[2] // 16 * 16 + 8
    result = compare(net.save("qdq", "q.onnx"))
    assert by_own_error(result)[0][1] == NAMES[0]
    assert result["effects"][0]["name"] == NAMES[2] and result["advice"]["exclude"] == [NAMES[2]]


def test_a_coarse_rounding_is_blamed_on_the_layer_whose_exclusion_removes_it(compare, net):
    net.encodings[2] = (1.0, 0)
    assert compare(net.save("qdq", "q.onnx"))["advice"]["exclude"] == [NAMES[2]]


@pytest.mark.skipif(not shutil.which("bash"), reason="needs a shell")
@pytest.mark.parametrize("odd", ["", "-o 'a b' \"$(touch x)\" `y` \\ <猫>!", "\x1b[2J\n'1"])
def test_the_command_can_be_pasted(capsys, compare, net, odd):
    net.levels[1] = net.levels[1] // 32 * 32 + 16
    source = net.save("float", "-my model.onnx", lambda name: odd + name)
    net.save("qdq", "q.onnx", lambda name: odd + name)
    Path("q.2.onnx").write_text("taken")
    main(["compare", f"./{source}", "q.onnx", "--data", "x.npy", "--html", "page.html"])
    command = capsys.readouterr().out.splitlines()[-1].strip()
    assert command in Page("page.html").text

    script = f"lowbit() {{ printf '%s\\0' \"$@\"; }}; {command}"
    words = subprocess.run(["bash", "-c", script], capture_output=True, check=True).stdout
    assert main(words.decode().split("\0")[:-1]) == 0
    capsys.readouterr()
    again = compare("q.3.onnx", f"./{source}")
    assert again["advice"]["already_float"] == [odd + NAMES[1]]
    assert (again["advice"]["mode"], Path("q.2.onnx").read_text()) == ("static", "taken")


@pytest.mark.parametrize("mode", ["static", "dynamic", "weight8", "weight4", "f16"])
def test_the_command_keeps_the_mode(compare, net, mode):
    lowbit.quantize_model("float.onnx", "q.onnx", [{"x": net.samples[0]}], mode=mode, min_sqnr=0)
    assert f" --mode={mode} " in compare("q.onnx")["command"]


def test_an_exact_model_needs_no_command(compare, net):
    result = compare("float.onnx")
    assert (result["effects"], result["advice"], result["command"]) == ([], None, None)


def test_the_flat_tail_of_a_function_is_no_error(compare, write_model):
    source = write_model("""g (float[n, 1] x) => (float[n, 1] y)
        <float[1, 2] w = {2, 10}, float[2] b = {0, -200}, float[2, 1] v = {1, 1}> {
        [first] h = Gemm(x, w, b)
        gate = Sigmoid(h)
        a = Mul(h, gate)
        [second] y = Gemm(a, v)
    }""")
    x = np.random.default_rng(0).standard_normal((1, 200, 1), np.float32)
    np.save("x.npy", x)
    lowbit.quantize_model(source, "q.onnx", [{"x": x[0]}], mode="static")
    result = compare("q.onnx", source)
    assert min(column(result, "own_sqnr")) > 30 and not result["unmatched"]
    assert max(layer["clipped"] or 0 for layer in result["layers"]) < 0.02
