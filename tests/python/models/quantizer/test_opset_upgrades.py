"""Raising a model's opset keeps its meaning, in lowbit and in ONNX Runtime."""

import itertools

import numpy as np
import onnx
import pytest
from building import Net, assert_same, f32, ints
from importer_tables import REGISTRY
from onnx import helper, numpy_helper
from quantizing import in_onnxruntime, save

import lowbit
from lowbit._onnx import loading, opsets

REDUCTIONS = ("L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare")


def resize(op, mode, *scales, is_fed=False):
    def build(net, x):
        given = f32([1, 1, *scales])
        return getattr(net, op)(x, net.input(given) if is_fed else given, mode=mode)

    return build


def simple(op, *inputs, **attributes):
    return lambda net, x: getattr(net, op)(x, *inputs, **attributes)


def reduction(kind, **attributes):
    return lambda net, x: getattr(net, f"Reduce{kind}")(net.Abs(x), **attributes)


def batch_norm(*shape, **attributes):
    def build(net, x):
        gain, shift, mean, deviation = (net.values(*shape) for _ in range(4))
        return net.BatchNormalization(x, gain, shift, mean, 1 + deviation**2, **attributes)

    return build


def grid_sample(**attributes):
    return lambda net, x: net.GridSample(x, net.values(2, 3, 3, 2) / 2, **attributes)


def in_f16(build):
    return lambda net, x: net.Cast(build(net, net.Cast(net.Floor(x), to=10)), to=1)


# Each takes an input of shape [2, 4, 5, 7].
CASES = {
    "upsample by attribute": (7, simple("Upsample", scales=[1.0, 1.0, 2.0, 1.5], mode="linear")),
    "upsample nearest": (9, resize("Upsample", "nearest", 1.7, 3)),
    "upsample linear": (9, resize("Upsample", "linear", 2, 2)),
    "resize linear": (10, resize("Resize", "linear", 0.6, 2)),
    "resize down": (10, resize("Resize", "nearest", 0.6, 0.6)),
    "resize both ways": (10, resize("Resize", "nearest", 0.6, 1.5)),
    "resize by fed scales": (10, resize("Resize", "nearest", 1.5, 0.6, is_fed=True)),
    "resize to sizes": (11, simple("Resize", f32([]), f32([]), ints(2, 4, 3, 9))),
    **{
        f"{op} {attributes}": (11, simple(op, **attributes))
        for op in ("Softmax", "LogSoftmax", "Hardmax")
        for attributes in ({}, {"axis": -2}, {"axis": 3})
    },
    "clip": (7, simple("Clip", min=-0.5, max=1.0)),
    "clip above": (10, simple("Clip", max=0.5)),
    "clip in f16": (9, in_f16(simple("Clip", min=0.0, max=3e38))),
    "pad": (7, simple("Pad", pads=[0, 0, 1, 2, 0, 0, 3, 0], value=1.5)),
    "pad by reflection": (10, simple("Pad", pads=[0, 0, 1, 2, 0, 0, 3, 0], mode="reflect")),
    "slice": (9, simple("Slice", starts=[1, -3], ends=[3, 99], axes=[1, 3])),
    "slice the first axes": (7, simple("Slice", starts=[1], ends=[2])),
    "squeeze": (11, lambda net, x: net.Squeeze(net.Unsqueeze(x, axes=[0, -1]), axes=[0])),
    "squeeze all": (7, lambda net, x: net.Squeeze(net.Unsqueeze(x, axes=[1]))),
    "split": (11, simple("Split", axis=2, split=[2, 3], outputs=2)),
    "split evenly": (7, simple("Split", axis=1, outputs=2)),
    "top k": (9, lambda net, x: net.TopK(x, k=3, outputs=2)[0]),
    **{f"reduce {kind}": (11, reduction(kind, axes=[1, -1], keepdims=0)) for kind in REDUCTIONS},
    "reduce all": (7, reduction("Sum")),
    "dropout": (10, simple("Dropout", ratio=0.3)),
    "scatter": (9, simple("Scatter", ints(3).reshape(1, 1, 1, 1), f32([[[[9]]]]), axis=2)),
    "batch norm": (7, batch_norm(4, spatial=1)),
    "batch norm by position": (7, batch_norm(4, 5, 7, spatial=0, epsilon=0.5)),
    "roi align": (10, simple("RoiAlign", f32([[0.5, 1, 4, 3]]), ints(1), output_width=2)),
    "grid sample": (16, grid_sample()),
    "grid sample bicubic": (16, grid_sample(mode="bicubic")),
    "grid sample nearest": (16, grid_sample(mode="nearest")),
    "group norm": (18, simple("GroupNormalization", f32([2, 3]), f32([0, 1]), num_groups=2)),
    "onnxruntime's rms norm": (11, simple("SimplifiedLayerNormalization", np.ones(7, f32))),
    "onnxruntime's layer norm": (11, simple("LayerNormalization", np.ones(7, f32))),
}


def upgraded(source, opset):
    model, constants = loading.with_opset(loading.load(source)[0], opset).to_model()
    model.graph.initializer.extend(numpy_helper.from_array(a, n) for n, a in constants.items())
    assert model.opset_import[0].version >= opset
    return model


def check_upgrades(source, feeds):
    expected = in_onnxruntime(source).run(None, feeds)
    for opset in (11, 13, 21):
        model = upgraded(source, opset).SerializeToString()
        for session in (lowbit.InferenceSession(model, threads=1), in_onnxruntime(model)):
            for actual, wanted in zip(session.run(None, feeds), expected, strict=True):
                assert_same(actual, wanted, 1e-5)


@pytest.mark.parametrize("name", CASES)
def test_an_operator_keeps_its_meaning(tmp_path, name):
    opset, build = CASES[name]
    net = Net(opset)
    outputs = build(net, net.input(net.values(2, 4, 5, 7)))
    check_upgrades(save(net, tmp_path, *np.atleast_1d(outputs).tolist()), net.feeds)


@pytest.mark.parametrize("name", ["clip in f16", "pad", "Softmax {}", "resize down"])
def test_in_a_branch_where_no_type_is_known(tmp_path, name):
    opset, build = CASES[name]
    net = Net(opset)
    x = net.FusedMatMul(net.image(2, 4, 5, 3), net.values(3, 7), domain="com.microsoft")
    y = build(net, x)
    branch = helper.make_graph(net.nodes[1:], "b", [], [helper.make_tensor_value_info(y, 1, None)])
    net.nodes[1:] = [
        helper.make_node(
            "If", [net.input(np.array(True))], ["y"], then_branch=branch, else_branch=branch
        )
    ]
    onnx.save(net.model("y"), tmp_path / "float.onnx")
    check_upgrades(tmp_path / "float.onnx", net.feeds)


def test_the_mask_of_an_old_dropout_stays_a_float(tmp_path):
    net = Net(7)
    source = save(net, tmp_path, *net.Dropout(net.image(2, 3), outputs=2))
    session = lowbit.InferenceSession(upgraded(source, 13).SerializeToString(), threads=1)
    assert_same(session.run(None, net.feeds)[1], np.ones((2, 3), f32))


def test_every_schema_that_drops_or_changes_an_attribute_has_a_step():
    supported = {name for domain, name in REGISTRY if not domain}
    schemas = sorted(
        (s for s in onnx.defs.get_all_schemas_with_history() if not s.domain),
        key=lambda s: (s.name, s.since_version),
    )

    def defaults(schema):
        return {(a.name, str(a.default_value)) for a in schema.attributes.values()}

    changes = {
        (new.name, new.since_version)
        for old, new in itertools.pairwise(schemas)
        if old.name == new.name in supported and new.since_version > 7
        if defaults(old) - defaults(new)
    }
    steps = {(name, since) for name, steps in opsets._STEPS.items() for since, _ in steps}
    assert len(changes) > 20 and changes <= steps


@pytest.mark.parametrize("has_samples", [True, False])
def test_an_upgrade_that_changed_the_model_would_be_refused(tmp_path, monkeypatch, has_samples):
    net = Net(11)
    x = net.input(net.values(1, 4, 32), ["batch", "tokens", 32])
    source = save(net, tmp_path, net.Softmax(net.MatMul(x, net.values(32, 32))))
    monkeypatch.delitem(opsets._STEPS, "Softmax")
    calibration = [net.feeds] if has_samples else None
    with pytest.raises(lowbit.UnsupportedError, match='in opset 21, its output "n1_0" changes'):
        lowbit.quantize_model(source, tmp_path / "out.onnx", calibration, mode="weight8")
    assert list(tmp_path.iterdir()) == [source]
