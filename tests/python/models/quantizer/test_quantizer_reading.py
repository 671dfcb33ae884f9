"""The quantizer reads a model as the runtime does, and says which weights it leaves alone."""

import numpy as np
import onnx
import pytest
from building import Net, assert_same, f32, ints
from onnx import TensorProto, helper, numpy_helper, parser
from quantizing import Quantized, in_onnxruntime, save, sqnr

import lowbit
from lowbit._quantizer import made_up

RANDOM = np.random.default_rng(0)
X, W = (RANDOM.standard_normal(shape).astype(f32) for shape in ((2, 3, 16), (16, 16)))


def model_of(nodes, *functions, opsets='"": 13, "local": 1'):
    """From `x` to `y`, where `p` is the product of `x` and `W`."""
    model = parser.parse_model(
        f"<ir_version: 10, opset_import: [{opsets}]> g (float[2, 3, 16] x) => (float[2, 3, 16] y)"
        f"{{ p = MatMul(x, w) {nodes} }} {' '.join(functions)}"
    )
    model.graph.initializer.append(numpy_helper.from_array(W, "w"))
    return model


def function(text, opset=13, header=""):
    return f'<domain: "local", opset_import: ["": {opset}, "local": 1]{header}> {text}'


def check(model, folder, expected):
    source, target = folder / "float.onnx", folder / "quantized.onnx"
    source.write_bytes(model.SerializeToString())
    for mode in ("dynamic", "weight8"):
        report = lowbit.quantize_model(source, target, mode=mode, threads=1)
        assert not report.kept
        onnx.checker.check_model(target, full_check=True)
        ours = lowbit.InferenceSession(target, threads=1)
        assert sqnr(expected, ours.run(None, {"x": X})[0]) > 30
    assert sqnr(expected, in_onnxruntime(target, optimized=False).run(None, {"x": X})[0]) > 30
    return report


LEAKY = function(
    "Leaky <slope: float = 0.75> (a) => (b) { b = LeakyRelu <alpha: float = @slope> (a) }"
)
OUTER = function("Outer <s> (p) => (y) { y = local.Leaky <slope: float = @s> (p) }")


@pytest.mark.parametrize(
    ("call", "slope"),
    [
        ("y = local.Leaky(p)", 0.75),
        ("y = local.Leaky <slope = 0.25> (p)", 0.25),
        ("y = local.Outer(p)", 0.75),
        ("t = local.Outer <s = 0.5> (p) y = local.Leaky(t)", 0.375),
    ],
)
def test_attributes_of_functions(tmp_path, call, slope):
    check(model_of(call, LEAKY, OUTER), tmp_path, np.where(X @ W > 0, 1, slope) * (X @ W))


def test_overloads_and_inputs_and_outputs_that_are_left_out(tmp_path):
    limit = "F (a, low) => (b, a, c) { b = Clip(a, low) c = Abs(a) }"
    functions = (
        function(limit, header=', overload: "limit"'),
        function("F (a) => (b) { b = Neg(a) }", header=', overload: "negate"'),
    )
    model = model_of("t, u = local.F:limit(p) v = local.F:negate(u) y = Mul(t, v)", *functions)
    check(model, tmp_path, -((X @ W) ** 2))


@pytest.mark.parametrize(("outer", "inner"), [(13, 11), (11, 13)])
def test_a_function_has_its_own_opset(tmp_path, outer, inner):
    def softmax(x, opset):
        return np.exp(x) / np.exp(x).sum(-1 if opset == 13 else (1, 2), keepdims=True)

    nodes = "t = Tanh(p) a = local.F(t) b = Softmax(t) y = Sub(a, b)"
    own = function("F (a) => (b) { b = Softmax(a) }", inner)
    model = model_of(nodes, own, opsets=f'"": {outer}, "local": 1')
    check(model, tmp_path, softmax(np.tanh(X @ W), inner) - softmax(np.tanh(X @ W), outer))


def test_a_layer_in_a_function_has_the_name_that_a_session_reports(tmp_path):
    linear = function("Linear (a, w) => (b) { [fc] b = MatMul(a, w) }")
    report = check(model_of("[block] y = local.Linear(p, w)", linear), tmp_path, X @ W @ W)
    assert report.quantized[1] == "block/fc"


def test_a_body_may_hide_outer_names_and_be_out_of_order(tmp_path):
    model = model_of("""
        y = Loop(two, "", p) <body = b (int64 i, bool go, float[2, 3, 16] x) =>
                (bool on, float[2, 3, 16] y) <float w = {3}> {
            y = Add(p, later)
            p = Mul(x, w)
            on = Identity(go)
        }>
        later = Abs(x)
        two = Constant <value_int = 2> ()""")
    check(model, tmp_path, 9 * (X @ W) + 4 * abs(X))


def test_a_domain_under_two_names_and_versions(tmp_path):
    model = model_of("t = Tanh(p) y = Softmax(t)", opsets='"": 11, "ai.onnx": 13, "": 12')
    for node in model.graph.node:
        node.domain = "ai.onnx"
    powers = np.exp(np.tanh(X @ W))
    check(model, tmp_path, powers / powers.sum(-1, keepdims=True))


def test_initializers_that_are_inputs_too_or_are_never_read(tmp_path):
    model = model_of("y = Identity(p)")
    model.graph.input.append(helper.make_tensor_value_info("w", TensorProto.FLOAT, W.shape))
    unread = model.graph.initializer.add(name="unread", dims=[4], data_type=TensorProto.FLOAT)
    unread.data_location = TensorProto.EXTERNAL
    unread.external_data.add(key="location", value="lost.data")
    check(model, tmp_path, X @ W)


def test_the_last_initializer_of_a_name_counts(tmp_path):
    model = model_of("y = Identity(p)")
    model.graph.initializer.append(numpy_helper.from_array(-W, "w"))
    check(model, tmp_path, -X @ W)


def test_an_external_length_of_0_means_the_whole_tensor(tmp_path):
    model = model_of("y = Identity(p)")
    (tmp_path / "w.data").write_bytes(bytes(8) + W.tobytes() + bytes(4))
    tensor = model.graph.initializer[0]
    onnx.external_data_helper.set_external_data(tensor, "w.data", offset=8, length=0)
    tensor.ClearField("raw_data")
    check(model, tmp_path, X @ W)


def test_a_declared_output_shape_is_not_believed(tmp_path):
    net = Net(11)
    y = net.Softmax(net.Tanh(net.MatMul(net.input(X, None), W)))
    model = net.model(y)
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info(y, TensorProto.FLOAT, [6, 16]))
    onnx.save(model, tmp_path / "float.onnx")
    lowbit.quantize_model(tmp_path / "float.onnx", tmp_path / "out.onnx", mode="weight8")
    (actual,) = lowbit.InferenceSession(tmp_path / "out.onnx").run(None, net.feeds)
    np.testing.assert_allclose(actual.sum((1, 2)), 1, rtol=1e-5)


def weight_norm(net, w, x):
    w = net.constant(w)
    return net.Mul(net.Div(w, net.ReduceL2(w, ints(0))), np.full((1, 128), 11, f32))


HIDDEN = {
    "reshape": lambda net, w, x: net.Reshape(w.ravel(), ints(128, -1)),
    "cast": lambda net, w, x: net.Cast(w.astype(np.float16), to=TensorProto.FLOAT),
    "cast like": lambda net, w, x: net.CastLike(w.astype(np.float64), x),
    "squeeze": lambda net, w, x: net.Transpose(net.Squeeze(w[None])),
    "split": lambda net, w, x: net.Add(*net.Split(np.tile(w, (2, 1)), num_outputs=2, outputs=2)),
    "concat": lambda net, w, x: net.Concat(w[:64], w[64:], axis=0),
    "weight norm": weight_norm,
}


@pytest.mark.parametrize("mode", ["static", "dynamic", "weight8", "f16"])
@pytest.mark.parametrize("way", HIDDEN)
def test_weights_that_a_formula_computes_are_quantized(tmp_path, way, mode):
    net = Net()
    x = net.image(4, 128)
    y = net.MatMul(x, HIDDEN[way](net, net.values(128, 128), x))
    result = Quantized(net, tmp_path, y, mode=mode, calibration=[net.feeds])
    assert result.report.target_bytes < 128 * 128 * (2.1 if mode == "f16" else 1.3)
    assert result.sqnr() > 30 and not result.report.unsupported


def test_constants_that_stay_in_float_do_not_grow(tmp_path):
    net = Net()
    x = net.MatMul(net.image(128, 128), net.values(128, 128))
    x = net.MatMul(x, net.Cast(net.values(128, 128, dtype=np.float16), to=TensorProto.FLOAT))
    y = net.Add(x, net.Expand(net.values(128), ints(128, 128)))
    result = Quantized(net, tmp_path, y, mode="weight8", exclude=["n2"], calibration=[net.feeds])
    assert result.report.target_bytes < 128 * 128 * (1.2 + 2.1)


def test_the_report_says_which_layers_are_skipped_and_why(tmp_path):
    net = Net()
    x = net.MatMul(net.input(X), W)
    outputs = [
        net.Conv(x, net.values(4, 3, 2)),
        net.MatMul(net.values(5, 3), x),
        net.MatMul(x, net.values(16)),
        net.MatMul(x, net.Reshape(net.values(2, 48), net.Shape(net.Transpose(x, perm=[0, 2, 1])))),
        net.MatMul(x, net.Transpose(x, perm=[0, 2, 1])),
    ]
    report = lowbit.quantize_model(save(net, tmp_path, *outputs), tmp_path / "out", mode="dynamic")
    assert dict(report.unsupported) == {
        "n1": "the mode does not quantize Conv",
        "n2": "its weights are its first input",
        "n3": "its weights are not one matrix",
        "n7": "its weights are computed",
    }


def test_an_error_says_why_all_layers_are_skipped(tmp_path):
    net = Net()
    source = save(net, tmp_path, net.MatMul(net.values(5, 3), net.input(X)))
    with pytest.raises(lowbit.InvalidArgumentError, match='"n0" is skipped because its weights'):
        lowbit.quantize_model(source, tmp_path / "out.onnx")


def test_a_gemm_of_any_rank_keeps_its_axes(tmp_path):
    net = Net(29)
    x = net.input(net.values(8, 16, 16))
    gain, shift, mean = (net.values(16) for _ in range(3))
    y = net.BatchNormalization(net.Gemm(x, W), gain, shift, mean, np.ones(16, f32))
    source = save(net, tmp_path, y, net.Gemm(x, W, transA=1))
    for mode in ("static", "dynamic"):
        report = lowbit.quantize_model(source, tmp_path / "out", [net.feeds], mode=mode)
        assert report.quantized == ("n0",) and len(report.unsupported) == 1
        actual = lowbit.InferenceSession(tmp_path / "out").run(None, net.feeds)
        assert sqnr(net.run(y), actual[0]) > 30
        assert_same(actual[1], net.feeds[x].swapaxes(1, 2) @ W, 1e-5)


def test_a_loop_that_never_ends_on_a_made_up_sample_is_given_up(tmp_path, monkeypatch):
    monkeypatch.setattr(made_up, "_LONGEST_LOOP_SECONDS", 0.01)
    model = model_of("""
        yes = Constant <value = bool {1}> ()
        y = Loop("", yes, p) <body = b (int64 i, bool go, float[2, 3, 16] a) =>
                (bool on, float[2, 3, 16] c) <float least = {1000}> {
            c = Neg(a)
            peak = ReduceMax <keepdims = 0> (c)
            on = Less(peak, least)
        }>""")
    onnx.save(model, tmp_path / "float.onnx")
    assert lowbit.quantize_model(tmp_path / "float.onnx", tmp_path / "out.onnx").quantized
