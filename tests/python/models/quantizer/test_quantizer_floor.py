"""The quantizer never writes a ruined model: the floor, the weights' verdict, and 32-bit sums."""

import numpy as np
import onnx
import pytest
from building import Net, f32, ints
from onnx.reference import ReferenceEvaluator
from quantizing import Quantized, samples, save, sqnr, weight_levels

import lowbit
from lowbit._onnx import saving

SIZES = np.logspace(-3, 3.5, 32, dtype=f32)


def tabular(net, outputs=32):
    """A layer into which a scaler has been folded, for features of very different sizes."""
    x = net.input(net.values(50, 32) * SIZES, ["rows", 32])
    return net.MatMul(x, net.values(32, outputs) / SIZES[:, None])


def by_the_standard(path, feeds):
    """Each node rounds to its own type, and integer sums wrap around."""
    return ReferenceEvaluator(str(path)).run(None, feeds)[0]


def quantize(net, folder, outputs, calibration=None, **options):
    source, target = save(net, folder, *outputs), folder / "quantized.onnx"
    report = lowbit.quantize_model(source, target, calibration, threads=1, **options)
    return report, lowbit.InferenceSession(target, threads=1).run(None, net.feeds)


@pytest.mark.parametrize(
    ("mode", "count"),
    [
        *((mode, count) for mode in ("dynamic", "weight8", "weight4") for count in (0, 1)),
        *(("static", count) for count in (1, 5)),
    ],
)
def test_a_layer_that_would_ruin_the_model_stays_in_float(tmp_path, mode, count):
    net = Net()
    y = net.MatMul(net.Relu(tabular(net)), net.values(32, 8))
    report, (actual,) = quantize(net, tmp_path, [y], [net.feeds] * count or None, mode=mode)
    assert (report.kept, report.quantized) == (("n0",), ("n2",))
    assert sqnr(net.reference(y)[0], actual) > 18
    assert (report.min_sqnr is None) == (count == 0)


@pytest.mark.parametrize("outputs", [1, 32])
@pytest.mark.parametrize("has_samples", [False, True])
def test_nothing_is_written_if_nothing_helps(tmp_path, has_samples, outputs):
    net = Net()
    y = tabular(net, outputs)
    with pytest.raises(lowbit.BudgetError, match="below 15 dB" if has_samples else "input channel"):
        quantize(net, tmp_path, [y], [net.feeds] if has_samples else None)
    assert not (tmp_path / "quantized.onnx").exists()


@pytest.mark.parametrize("in_one_batch", [False, True])
@pytest.mark.usefixtures("one_byte")
def test_a_few_huge_rows_do_not_hide_the_ruin_of_the_others(tmp_path, in_one_batch):
    net = Net()
    x = net.input(net.values(10, 32), ["rows", 32])
    y = net.MatMul(net.Tanh(hidden := net.MatMul(x, net.values(32, 32))), net.values(32, 8))
    ((name, ordinary),) = net.feeds.items()
    rows = ordinary.copy()
    rows[[0, 4], 3] = -9999  # A no-data value.
    calibration = [{name: each} for each in np.split(rows, 1 if in_one_batch else 10)]
    y = net.Add(y, net.Slice(hidden, ints(0), ints(8), ints(1)))
    report, (actual,) = quantize(net, tmp_path, [y], calibration, mode="static")
    assert sqnr(net.reference(y)[0], actual) > 15
    assert report.kept == ("n0",)


@pytest.mark.parametrize("mode", ["static", "dynamic"])
def test_the_floor_can_be_lowered_but_other_limits_leave_it(tmp_path, mode):
    net = Net()
    y = net.MatMul(tabular(net), net.values(32, 8))
    report, _ = quantize(net, tmp_path, [y], [net.feeds], mode=mode, min_sqnr=-50)
    assert (report.kept, report.min_sqnr) == ((), -50)
    report, _ = quantize(net, tmp_path, [y], [net.feeds] * 2, mode=mode, min_agreement=0)
    assert (report.kept, report.min_sqnr) == (("n0",), 15)


@pytest.mark.parametrize("mode", ["dynamic", "weight8", "weight4", "f16"])
@pytest.mark.parametrize("outputs", [1, 2, 64])
def test_ordinary_and_pruned_weights_lose_no_channel(tmp_path, mode, outputs):
    net = Net()
    weights = net.values(256, outputs)
    weights[3], weights[4] = 0, 1e-30
    report, _ = quantize(net, tmp_path, [net.MatMul(net.image(2, 256), weights)], mode=mode)
    assert not report.kept


def test_labels_are_judged_by_the_scores_behind_them(tmp_path):
    net = Net()
    y = net.ArgMax(net.MatMul(tabular(net), net.values(32, 8)), axis=1)

    def metric(session):
        return len(session.run(None, net.feeds))

    report, (labels,) = quantize(net, tmp_path, [y], [net.feeds], metric=metric)
    assert report.kept == ("n0",) and report.quality.metric == 1 and report.quality.sqnr is None
    assert report.quality.agreement == np.mean(labels == net.reference(y)[0]) > 0.9


def test_detections_that_only_change_places_keep_no_layer(tmp_path):
    net = Net()
    x = net.image(2000, 32)
    scores = net.Squeeze(net.MatMul(x, net.values(32, 1)))
    boxes = net.Gather(net.MatMul(x, net.values(32, 4)), net.TopK(scores, ints(500), outputs=2)[1])
    report, _ = quantize(net, tmp_path, [boxes], [net.feeds])
    assert not report.kept and report.quality.sqnr < 10


def test_an_offset_of_logits_does_not_hide_the_noise(tmp_path):
    net = Net()
    net.Add(net.MatMul(tabular(net), net.values(32, 8)), f32(-1000))
    net.nodes[-1].output[0] = "logits"
    assert quantize(net, tmp_path, ["logits"], [net.feeds])[0].kept == ("n0",)


def test_a_huge_mask_in_an_output_does_not_hide_the_noise(tmp_path):
    net = Net()
    mask = f32([np.finfo(f32).min, *[0] * 7])
    y = net.Add(net.MatMul(tabular(net), net.values(32, 8)), mask)
    assert quantize(net, tmp_path, [y], [net.feeds])[0].kept == ("n0",)


@pytest.mark.parametrize("calibration", ["none", "lowest floor"])
def test_results_that_are_not_finite_never_pass(tmp_path, calibration):
    net = Net()
    x, weights = net.image(8, 32), net.values(32, 32)
    # Exactly zero in float, and of either sign once one product is rounded.
    root = net.Sqrt(net.Sub(net.MatMul(x, weights), net.MatMul(x, weights)))
    y = net.Add(root, net.MatMul(x, net.values(32, 32)))
    options = {} if calibration == "none" else {"calibration": [net.feeds], "min_sqnr": -np.inf}
    report, (actual,) = quantize(net, tmp_path, [y], exclude=["n1"], **options)
    assert report.kept == ("n0",) and np.isfinite(actual).all()


def test_the_search_takes_few_trials_and_still_finds_just_the_worst_layers(tmp_path, monkeypatch):
    net = Net()
    x, fragile = net.image(8, 16), set()
    for index in range(150):
        weights = np.linalg.qr(net.values(16, 16))[0]
        if index % 17 == 3:
            x, weights = net.Mul(x, SIZES[::2]), weights / SIZES[::2, None]
            fragile.add(f"n{len(net.nodes)}")
        x = net.MatMul(x, weights)
    sessions, session = [], saving.Workspace.session
    monkeypatch.setattr(saving.Workspace, "session", lambda *a: sessions.append(1) or session(*a))
    report, _ = quantize(net, tmp_path, [x], [net.feeds], mode="weight8")
    assert set(report.kept) == fragile and len(sessions) < 75


@pytest.mark.parametrize("mode", ["static", "dynamic"])
def test_no_sum_of_a_wide_layer_can_leave_32_bits(tmp_path, mode):
    net, depth = Net(), 224 * 224 * 3
    weights = ((1 + net.random.random((depth, 2)) / 100) / depth).astype(f32)
    y = net.Gemm(net.input(np.ones((1, depth), f32)), weights, f32([1, -3]))
    black = {name: 0 * white for name, white in net.feeds.items()}
    report, (actual,) = quantize(net, tmp_path, [y], [net.feeds, black], mode=mode)
    assert report.quantized == ("n0",)
    target = tmp_path / "quantized.onnx"
    for result in (actual, by_the_standard(target, net.feeds)):
        np.testing.assert_allclose(result[0], weights.sum(0, float) + f32([1, -3]), rtol=0.01)
    arrays = list(map(onnx.numpy_helper.to_array, onnx.load(target).graph.initializer))
    bias = max((abs(a).max() for a in arrays if a.dtype == np.int32), default=0)
    sums = [abs(levels).sum(0).max() for levels in weight_levels(onnx.load(target))]
    assert 255 * max(sums) + int(bias) < 2**31


@pytest.mark.parametrize("between", ["Flatten", "Identity"])
def test_an_output_that_a_relu_reads_keeps_its_negative_values(tmp_path, between):
    net = Net()
    features = getattr(net, between)(net.MatMul(net.image(32, 16), net.values(16, 16)))
    result = Quantized(net, tmp_path, features, net.MatMul(net.Relu(features), net.values(16, 4)))
    assert result.sqnr() > 30 and not result.report.kept
    assert len(np.unique(result.actual[0])) > 256


@pytest.mark.parametrize("has_samples", [False, True])
@pytest.mark.parametrize("size", [100, 1e-3])
def test_f16_keeps_inner_values_in_range_where_each_node_rounds(tmp_path, size, has_samples):
    net = Net()
    x = net.MatMul(net.image(8, 16), net.values(16, 16) * f32(size))
    x = net.Mul(net.Mul(net.Mul(net.Mul(x, x), f32(1 / size)), x), f32(1 / size))
    y = net.MatMul(net.Mul(x, f32(1 / size)), net.values(16, 16))
    report, _ = quantize(net, tmp_path, [y], samples(net) if has_samples else None, mode="f16")
    assert not report.kept
    actual = by_the_standard(tmp_path / "quantized.onnx", net.feeds)
    assert sqnr(net.reference(y)[0], actual) > 45


def test_f16_is_judged_with_a_rounding_after_each_node(tmp_path):
    net = Net()
    x = net.MatMul(net.image(8, 16), net.values(16, 16) / 4)
    x = net.Sub(net.Add(x, f32(16384)), f32(16384))
    y = net.MatMul(x, net.values(16, 16))
    quantize(net, tmp_path, [y], samples(net), mode="f16")
    actual = by_the_standard(tmp_path / "quantized.onnx", net.feeds)
    assert sqnr(net.reference(y)[0], actual) > 45


@pytest.mark.parametrize("has_samples", [False, True])
@pytest.mark.parametrize("mode", ["dynamic", "weight8"])
def test_a_source_in_f16_whose_inner_values_need_f32_stays_finite(tmp_path, mode, has_samples):
    net = Net()
    x = net.image(8, 32, dtype=np.float16)
    for size in (1, 2000, 100):
        x = net.MatMul(x, (net.values(32, 32) * size).astype(np.float16))
    y = net.LayerNormalization(x, np.ones(32, np.float16))
    _, (actual,) = quantize(net, tmp_path, [y], [net.feeds] if has_samples else None, mode=mode)
    assert sqnr(net.run(y), actual) > 30


def test_f16_without_samples_keeps_a_layer_whose_weights_suggest_huge_inputs(tmp_path):
    net = Net()
    sizes = f32([1e7, *[1] * 15])
    x = net.MatMul(net.input(net.values(8, 16) * sizes), net.values(16, 16) / sizes[:, None])
    y = net.MatMul(x, net.values(16, 16))
    report, (actual,) = quantize(net, tmp_path, [y], mode="f16")
    assert report.kept == ("n0",) and sqnr(net.reference(y)[0], actual) > 50


@pytest.mark.parametrize(
    ("shape", "ending", "name", "has_classes"),
    [
        ((9, 16), "Identity", "y", True),
        ((2, 9, 16), "Identity", "logits", True),
        ((2, 9, 16), "Softmax", "y", True),
        ((2, 9, 16), "Identity", "y", False),
        ((1, 2, 9, 16), "Identity", "logits", False),
        ((9, 16), "Identity", "sentence_embedding", False),
        ((9, 16), "LpNormalization", "y", False),
    ],
)
def test_agreement_is_only_for_class_scores(tmp_path, shape, ending, name, has_classes):
    net = Net()
    getattr(net, ending)(net.MatMul(net.image(*shape), net.values(16, 16) / 4))
    net.nodes[-1].output[0] = name
    report, (actual,) = quantize(net, tmp_path, [name], [net.feeds], mode="weight4")
    share = np.mean(actual.argmax(-1) == net.reference(name)[0].argmax(-1))
    assert report.quality.agreement == (share if has_classes else None)


@pytest.mark.parametrize("colour", [[0, 0, 0], [1, 1, 1], [-2.1, -2, -1.8]])
def test_constant_samples_set_no_ranges(tmp_path, colour):
    net = Net()
    y = net.Conv(net.Conv(net.image(1, 3, 4, 4), net.values(8, 3, 1, 1)), net.values(8, 8, 1, 1))
    blank = {name: 0 * x + f32(colour)[:, None, None] for name, x in net.feeds.items()}
    with pytest.raises(lowbit.InvalidArgumentError, match="samples are constant"):
        quantize(net, tmp_path, [y], [blank] * 6)
    assert not (tmp_path / "quantized.onnx").exists()


def test_constant_samples_measure_nothing(tmp_path):
    net = Net()
    y = net.MatMul(tabular(net), net.values(32, 8))
    zeros = {name: 0 * x for name, x in net.feeds.items()}
    for mode, calibration in [("dynamic", [zeros] * 5), ("static", [net.feeds] * 4 + [zeros])]:
        report, _ = quantize(net, tmp_path, [y], calibration, mode=mode)
        assert (report.kept, report.quality) == (("n0",), None)
        with pytest.raises(lowbit.InvalidArgumentError, match="samples are constant"):
            quantize(net, tmp_path, [y], calibration, mode=mode, min_sqnr=20)


def test_a_layer_that_the_samples_never_exercise_stays_in_float(tmp_path):
    net = Net()
    state, x = net.image(8, 16), net.image(8, 16)
    y = net.Add(net.MatMul(state, net.values(16, 16)), net.MatMul(x, net.values(16, 16)))
    calibration = [each | {state: 0 * each[state]} for each in samples(net)]
    report, (actual,) = quantize(net, tmp_path, [y], calibration, mode="static")
    assert report.kept == ("n0",) and sqnr(net.reference(y)[0], actual) > 30


@pytest.mark.parametrize("form", ["Gemm", "Add", "BatchNormalization"])
@pytest.mark.parametrize(
    ("mode", "mean"), [("dynamic", 300), ("weight8", 300), ("weight4", 10), ("f16", 550)]
)
def test_a_first_layer_whose_bias_cancels_a_large_mean_stays_in_float(tmp_path, mode, mean, form):
    net = Net()
    x, weights = net.input(net.values(8, 64) + f32(mean)), net.values(64, 64) / 8
    shift, ones = mean * weights.sum(0), np.ones(64, f32)
    if form == "Gemm":
        x = net.Gemm(x, weights, -shift)
    elif form == "Add":
        x = net.Add(net.MatMul(x, weights), -shift)
    else:
        x = net.BatchNormalization(net.MatMul(x, weights), ones, 0 * ones, shift, ones)
    y = net.Gemm(x, net.values(64, 8) / 16, 100 * ones[:8])
    report, (actual,) = quantize(net, tmp_path, [y], mode=mode)
    assert report.kept == ("n0",) and sqnr(net.reference(y)[0] - 100, actual - 100) > 18


@pytest.mark.parametrize("size", [1e13, 1e24])
@pytest.mark.parametrize("mode", ["dynamic", "weight8", "weight4", "f16"])
def test_the_weights_of_an_enormous_feature_are_not_dead(tmp_path, mode, size):
    net = Net()
    sizes = f32([size, *[1] * 31])
    x = net.Flatten(net.input(net.values(8, 32) * sizes))
    hidden = net.MatMul(x, net.values(32, 32) / sizes[:, None])
    decayed = net.values(32, 32)
    decayed[0] *= 1e-20
    y = net.MatMul(hidden, decayed)
    report, (actual,) = quantize(net, tmp_path, [y], mode=mode)
    assert report.kept == ("n1",) and sqnr(net.reference(y)[0], actual) > 18


@pytest.mark.parametrize("steep", ["Exp", "Sinh"])
def test_f16_without_samples_keeps_the_layers_after_a_steep_function(tmp_path, steep):
    net = Net()
    x = net.MatMul(net.input(net.values(8, 16) * 8), net.values(16, 16) / 4)
    x = net.MatMul(net.MatMul(getattr(net, steep)(x), net.values(16, 16)), net.values(16, 16))
    y = net.MatMul(net.Log(net.Abs(x)), net.values(16, 16))
    report, _ = quantize(net, tmp_path, [y], mode="f16")
    actual = by_the_standard(tmp_path / "quantized.onnx", net.feeds)
    assert report.kept == ("n2", "n3") and sqnr(net.reference(y)[0], actual) > 40
