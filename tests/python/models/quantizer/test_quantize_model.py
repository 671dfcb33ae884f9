"""What `quantize_model` does in every mode: files, samples, errors and the budget."""

import subprocess
import sys

import ml_dtypes
import numpy as np
import onnx
import pytest
from building import Net, f32, ints, ops
from onnx import helper
from quantizing import Quantized, samples, save, sqnr

import lowbit
from lowbit._onnx import saving


@pytest.fixture
def net():
    net = Net(opset=17)
    net.y = net.conv(net.Relu(net.conv(net.image(1, 4, 6, 6), 4, 32)), 32, 8)
    return net


@pytest.fixture
def source(net, tmp_path):
    return save(net, tmp_path, net.y)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def fragile(net):
    """Five layers. The inputs of the second and fourth have a row that dwarfs the rest."""
    x = net.image(16, 8)
    for outlier in (0, 300, 0, 30, 0):
        if outlier:
            x = net.Pad(x, ints(0, 0, 1, 0), f32(outlier))
        x = net.MatMul(x, np.linalg.qr(net.values(8, 8))[0])
        if outlier:
            x = net.Slice(x, ints(0), ints(16))
    return x


def test_names_metadata_and_free_axes_outlast_an_upgrade(tmp_path):
    net = Net(opset=9)
    x = net.Clip(net.conv(net.image(1, 3, 4, 4), 3, 4), min=0.0, max=6.0)
    x = net.Pad(x, pads=[0, 0, 1, 1, 0, 0, 1, 1])
    y = net.Softmax(net.conv(x, 4, 4), axis=1)
    model = onnx.shape_inference.infer_shapes(net.model(y))
    model.ir_version, model.doc_string, model.producer_name = 3, "notes", "exporter"
    helper.set_model_props(model, {"classes": "cat,dog"})
    for tensor in model.graph.initializer:
        model.graph.input.append(helper.make_tensor_value_info(tensor.name, 1, tensor.dims))
    onnx.save(model, tmp_path / "old.onnx")
    report = lowbit.quantize_model(tmp_path / "old.onnx", tmp_path / "new.onnx", samples(net))
    result = onnx.load(tmp_path / "new.onnx")
    onnx.checker.check_model(result, full_check=True)
    assert report.quantized == ("n0", "n3") and report.quality.sqnr > 30
    assert result.opset_import[0].version == 13
    assert list(result.graph.input) == [model.graph.input[0]]
    assert list(result.graph.output) == list(model.graph.output)
    assert (result.doc_string, result.producer_name) == ("notes", "exporter")
    assert result.metadata_props[0] == model.metadata_props[0]
    assert {"n0", "n1", "n2", "n3", "n4"} <= {node.name for node in result.graph.node}


def test_an_upgrade_keeps_attention_fusable(tmp_path):
    net = Net(opset=11)
    x = net.image(1, 6, 8)
    shape = net.Concat(net.Gather(net.Shape(x), ints(0, 1)), ints(8), axis=0)
    q, k, v = (net.Reshape(net.MatMul(x, net.values(8, 8) / 4), shape) for _ in range(3))
    scores = net.MatMul(q, net.Transpose(k, perm=[0, 2, 1]))
    source = save(net, tmp_path, net.MatMul(net.Softmax(scores, axis=2), v))
    lowbit.quantize_model(source, tmp_path / "new.onnx", samples(net), mode="static")
    assert "Attention" in ops(lowbit.InferenceSession(tmp_path / "new.onnx").describe())


def test_hidden_weights_nameless_nodes_and_subgraphs(tmp_path, write_model):
    source = write_model("""
        hidden (float[n, 2] x, bool flag) => (float[n, 2] y) <float[2] shift = {1, 2}> {
            stored = Constant<value = float[2, 2] {1, 2, 3, 4}>()
            alias = Identity(stored)
            weights = Transpose(alias)
            x_quantized = MatMul(x, weights)
            unused = Neg(x_quantized)
            y = If(flag) <
                then_branch = a () => (float[n, 2] sum) { sum = Add(x_quantized, shift) },
                else_branch = b () => (float[n, 2] x_scale) { x_scale = Neg(x) }>
        }""")
    feeds = {"x": f32([[1, 0], [0, 1]]), "flag": np.array(True)}
    report = lowbit.quantize_model(source, tmp_path / "out.onnx", [feeds], mode="static")
    assert len(report.quantized) == 1 and report.quality is None
    (y,) = lowbit.InferenceSession(tmp_path / "out.onnx").run(None, feeds)
    np.testing.assert_allclose(y, [[2, 5], [3, 6]], atol=0.02)


def test_external_data_in_and_out(net, tmp_path, monkeypatch):
    feeds = list(samples(net))
    lowbit.quantize_model(save(net, tmp_path, net.y), tmp_path / "whole.onnx", feeds)
    source = save(net, tmp_path, net.y, save_as_external_data=True, location="taken.onnx.data")
    monkeypatch.setattr(saving, "_LARGEST_FILE", 100)
    report = lowbit.quantize_model(source, tmp_path / "split.onnx", feeds)
    before = contents(tmp_path)
    assert report.source_bytes == len(before["float.onnx"]) + len(before["taken.onnx.data"])
    assert report.target_bytes == len(before["split.onnx"]) + len(before["split.onnx.data"])
    whole, split = (lowbit.InferenceSession(tmp_path / f"{n}.onnx") for n in ("whole", "split"))
    np.testing.assert_array_equal(whole.run(None, net.feeds), split.run(None, net.feeds))
    with pytest.raises(lowbit.InvalidArgumentError, match="holds the source model"):
        lowbit.quantize_model(source, tmp_path / "taken.onnx.data", feeds)
    assert contents(tmp_path) == before


def test_the_source_is_never_the_target(net, source, tmp_path):
    (tmp_path / "soft").symlink_to(source)
    (tmp_path / "hard").hardlink_to(source)
    before = contents(tmp_path)
    for target in (source, tmp_path / "soft", tmp_path / "hard"):
        with pytest.raises(lowbit.InvalidArgumentError, match="holds the source model"):
            lowbit.quantize_model(source, target, samples(net))
    assert contents(tmp_path) == before


def test_a_target_that_cannot_be_written_fails_before_any_sample_is_read(net, source, tmp_path):
    feeds = samples(net, 3)
    for target, message in [(tmp_path, "is a folder"), (tmp_path / "no" / "out", "cannot write")]:
        with pytest.raises(lowbit.FileError, match=message):
            lowbit.quantize_model(source, target, feeds)
    assert len(list(feeds)) == 3


@pytest.mark.parametrize("stage", ["Reading samples", "Calibrating", "Writing"])
def test_an_interruption_leaves_the_old_target_and_nothing_else(net, source, tmp_path, stage):
    def interrupt(title, done, total):
        if title == stage:
            raise KeyboardInterrupt

    (tmp_path / "out.onnx").write_bytes(b"old")
    before = contents(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        lowbit.quantize_model(source, tmp_path / "out.onnx", samples(net), progress=interrupt)
    assert contents(tmp_path) == before


def test_every_stage_of_progress_ends_complete(net, source, tmp_path):
    last = {}
    lowbit.quantize_model(
        source, tmp_path / "out", samples(net), progress=lambda s, *n: last.update({s: n})
    )
    assert (last["Reading samples"], last["Calibrating"]) == ((20, 20), (16, 16))
    assert all(done == total for done, total in last.values())


def test_the_file_does_not_depend_on_threads_or_on_reused_buffers(net, source, tmp_path):
    feeds = list(samples(net))

    def reusing():
        for sample in feeds:
            net.feeds["x0"][...] = sample["x0"]
            yield net.feeds

    lowbit.quantize_model(source, tmp_path / "one", feeds, threads=1)
    lowbit.quantize_model(source, tmp_path / "three", reusing(), threads=3)
    assert (tmp_path / "one").read_bytes() == (tmp_path / "three").read_bytes()


GOOD = {"x0": np.linspace(1, 2, 144, dtype=f32).reshape(1, 4, 6, 6)}


@pytest.mark.parametrize(
    ("calibration", "options", "message"),
    [
        ([], {}, "the calibration set is empty"),
        ([{"x0": np.ones((0, 4, 6, 6), f32)}], {}, "the calibration set is empty"),
        (None, {}, "needs calibration samples"),
        (GOOD, {}, "an iterable of feed dicts"),
        ([GOOD["x0"]], {}, "sample 1: .* must be a dict"),
        ([GOOD, {"x0": GOOD["x0"] * np.nan}], {}, 'sample 2: input "x0" holds NaN'),
        ([{"x0": GOOD["x0"] * np.inf}], {}, "sample 1: the float model's output .* holds NaN"),
        ([GOOD, {"x0": GOOD["x0"][0]}], {}, r"sample 2: .* shape \[4, 6, 6\]"),
        ([{"image": GOOD["x0"]}], {}, 'sample 1: .*"x0"'),
        ([GOOD], {"mode": "int8"}, "the mode must be one of"),
        ([GOOD], {"symmetric": True}, 'symmetric needs the mode "static", not "auto"'),
        ([GOOD], {"mode": "static", "block_size": 64}, 'block_size needs the mode "weight8" or'),
        ([GOOD], {"mode": "f16", "matmul_nbits": True}, "matmul_nbits needs the mode"),
        ([GOOD], {"mode": "weight4", "block_size": 0}, "the block size must be one of"),
        ([GOOD], {"exclude": ["n9"]}, '"n9": no such node'),
        ([GOOD], {"exclude": "n0"}, "a list of names"),
        ([GOOD], {"exclude": ["n0", "n2"]}, "no layer .* but those that are excluded"),
        ([GOOD], {"min_sqnr": 20}, "at least two calibration samples"),
        ([GOOD], {"min_agreement": 99}, "from 0 to 1"),
        ([GOOD], {"min_metric": 1}, "needs a metric"),
    ],
)
def test_bad_arguments_are_named(source, tmp_path, calibration, options, message):
    with pytest.raises(lowbit.InvalidArgumentError, match=message):
        lowbit.quantize_model(source, tmp_path / "out.onnx", calibration, **options)
    assert list(tmp_path.iterdir()) == [source]


def test_a_quantized_model_is_refused(net, source, tmp_path):
    lowbit.quantize_model(source, tmp_path / "once.onnx", samples(net))
    with pytest.raises(lowbit.InvalidArgumentError, match=r"once\.onnx is already quantized"):
        lowbit.quantize_model(tmp_path / "once.onnx", tmp_path / "twice.onnx", samples(net))


def test_samples_and_outputs_of_types_that_numpy_lacks(tmp_path):
    net = Net()
    x = net.input(net.values(50, 8).astype(ml_dtypes.bfloat16))
    y = net.MatMul(net.Cast(x, to=onnx.TensorProto.FLOAT), net.values(8, 8))
    source = save(net, tmp_path, net.Cast(y, to=onnx.TensorProto.INT4))
    quality = lowbit.quantize_model(source, tmp_path / "out", [net.feeds], mode="weight8").quality
    assert quality.sqnr is None and 0.9 < quality.agreement < 1


def test_an_excluded_layer_keeps_its_weights(net, tmp_path):
    result = Quantized(net, tmp_path, net.y, exclude=["n0"])
    assert result.precisions() == ["f32", "int8"]
    assert net.initializers[0] in result.model.graph.initializer


def test_quality_is_measured_on_every_fifth_sample(net, source, tmp_path):
    feeds = list(samples(net, 10))
    for held_out in feeds[4::5]:
        held_out["x0"] *= 10
    quality = lowbit.quantize_model(source, tmp_path / "out.onnx", feeds, min_sqnr=0).quality
    expected, actual = (
        np.array([lowbit.InferenceSession(path).run(None, each) for each in feeds[4::5]])
        for path in (source, tmp_path / "out.onnx")
    )
    assert quality.samples == 2
    assert quality.sqnr == pytest.approx(sqnr(expected, actual)) and quality.sqnr < 10  # Clipped.


@pytest.mark.parametrize(("least", "kept"), [(0, ()), (20, ("n2",)), (32, ("n2", "n6"))])
@pytest.mark.usefixtures("one_byte")
def test_a_budget_keeps_the_fewest_layers(tmp_path, least, kept):
    net = Net()
    result = Quantized(net, tmp_path, fragile(net), min_sqnr=least)
    assert result.report.kept == kept
    assert result.precisions().count("f32") == len(kept) == 5 - len(result.report.quantized)
    assert min(result.report.quality.sqnr, result.sqnr()) >= least


@pytest.mark.usefixtures("one_byte")
def test_budgets_of_agreement_and_of_a_metric(tmp_path):
    net = Net()
    y = fragile(net)
    report = Quantized(net, tmp_path, y, min_agreement=0.85).report
    assert report.kept == ("n2",) and report.quality.agreement >= 0.85

    def metric(session):
        return sqnr(net.reference(y)[0], session.run(None, net.feeds)[0])

    result = Quantized(net, tmp_path, y, metric=metric, min_metric=32)
    assert result.report.kept == ("n2", "n6")
    assert result.report.quality.metric == pytest.approx(result.sqnr(), abs=0.01)


def test_a_budget_that_cannot_be_met_writes_nothing(net, source, tmp_path):
    with pytest.raises(lowbit.BudgetError, match=r"the SQNR is \d\d.* dB, below 90 dB"):
        lowbit.quantize_model(source, tmp_path / "out.onnx", samples(net), min_sqnr=90)
    assert list(tmp_path.iterdir()) == [source]


@pytest.mark.resident_memory
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_does_not_grow_with_the_samples(tmp_path):
    net = Net()
    source = save(net, tmp_path, net.conv(net.Relu(net.conv(net.image(1, 4, 64, 64), 4, 2)), 2, 4))
    script = """if True:
        import sys, numpy, lowbit
        for count in (100, 1000):
            feeds = ({"x0": numpy.full((1, 4, 64, 64), i % 7, "f4")} for i in range(count))
            lowbit.quantize_model(sys.argv[1], sys.argv[1] + ".out", feeds, threads=1)
            print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])"""
    few, many = map(int, subprocess.check_output([sys.executable, "-c", script, source]).split())
    assert many < 1.1 * few
