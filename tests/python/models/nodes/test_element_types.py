"""bf16, f64 and packed integers, on ONNX's own f32 cases with their inputs converted."""

import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from building import Net, assert_same, f32, ints, s8
from conformance import collect, exception_for, refusal
from ml_dtypes import bfloat16, int2, int4, uint2, uint4
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator

import lowbit
import lowbit.backend

f64 = np.float64
PACKED = {int4: (-8, 7), uint4: (0, 15), int2: (-2, 1), uint2: (0, 3)}
code_of = lambda dtype: helper.np_dtype_to_tensor_dtype(np.dtype(dtype))  # noqa: E731


def cases_of(*operators):
    """The cases of one node that lowbit passes and that have an f32 input."""
    return [
        case
        for case in collect()
        if len(nodes := case.model.graph.node) == 1
        and (not operators or nodes[0].op_type in operators)
        and not (refusal(case) or exception_for(case))
        and any(getattr(value, "dtype", None) == f32 for value in case.data_sets[0][0])
    ]


def convertible(case, name):
    """For each input of the model, whether it is f32 and the operator also takes it as `name`."""
    node = case.model.graph.node[0]
    schema = onnx.defs.get_schema(node.op_type, case.model.opset_import[0].version)
    formals = {x: schema.inputs[min(i, len(schema.inputs) - 1)] for i, x in enumerate(node.input)}
    return [
        getattr(value, "dtype", None) == f32 and f"tensor({name})" in formals[info.name].types
        for info, value in zip(case.model.graph.input, case.data_sets[0][0], strict=True)
    ]


def converted(case, chosen, convert):
    """The model and its feeds, with the chosen inputs converted and the outputs undeclared."""
    model = onnx.ModelProto.FromString(case.model.SerializeToString())
    feeds = {}
    for info, value, is_chosen in zip(model.graph.input, case.data_sets[0][0], chosen, strict=True):
        feeds[info.name] = convert(np.asarray(value)) if is_chosen else value
        if is_chosen:
            info.type.tensor_type.elem_type = code_of(feeds[info.name].dtype)
    for info in model.graph.output:
        info.ClearField("type")
    return model, feeds


def run(model, feeds):
    return lowbit.backend.prepare(model, threads=1).run(feeds)


def takes_bf16(case):
    """BitCast depends on the width, a subgraph declares its types, and a sequence is no array."""
    op = case.model.graph.node[0].op_type
    return op not in ("BitCast", "If", "Loop", "Scan", "SplitToSequence") and any(
        convertible(case, "bfloat16")
    )


@pytest.mark.parametrize("case", list(filter(takes_bf16, cases_of())), ids=lambda case: case.name)
def test_bf16_is_f32_rounded_once(case):
    chosen = convertible(case, "bfloat16")
    model, feeds = converted(case, chosen, lambda x: x.astype(bfloat16))
    wide = run(*converted(case, chosen, lambda x: x.astype(bfloat16).astype(f32)))
    declared = onnx.shape_inference.infer_shapes(model).graph.output
    for actual, expected, info in zip(run(model, feeds), wide, declared, strict=True):
        assert code_of(actual.dtype) == info.type.tensor_type.elem_type
        assert_same(actual.astype(f64), expected.astype(actual.dtype).astype(f64))


def exact_results(model, feeds):
    """onnx.reference samples grids in f32, and computes in f32 wherever an attribute is one."""
    if model.graph.node[0].op_type == "GridSample":
        return onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)
    evaluator = ReferenceEvaluator(model)
    (node,) = evaluator.rt_nodes_
    for name in ("scale", "cubic_coeff_a"):
        if getattr(node, name, None) is not None:
            setattr(node, name, f64(getattr(node, name)))
    return evaluator.run(None, feeds)


IN_PLAIN_LOOPS = ["Attention", "BatchNormalization", "Conv", "ConvTranspose", "GRU", "GridSample"]
IN_PLAIN_LOOPS += ["LSTM", "LogSoftmax", "RNN", "Resize", "RoiAlign", "Softmax", "Upsample"]


@pytest.mark.parametrize("case", cases_of(*IN_PLAIN_LOOPS), ids=lambda case: case.name)
def test_f64_keeps_its_digits(case):
    model, feeds = converted(case, convertible(case, "double"), lambda x: x.astype(f64))
    expected = exact_results(model, feeds)
    for actual, wanted in zip(run(model, feeds), expected, strict=True):
        assert_same(actual, wanted, 1e-12)


MOVERS = ["CenterCropPad", "Compress", "Concat", "DepthToSpace", "Expand", "Flatten", "Gather"]
MOVERS += ["GatherElements", "GatherND", "Identity", "Pad", "Reshape", "ReverseSequence", "Slice"]
MOVERS += ["SpaceToDepth", "Split", "Squeeze", "TensorScatter", "Tile", "Transpose", "Unsqueeze"]


@pytest.mark.parametrize("case", cases_of(*MOVERS, "Where"), ids=lambda case: case.name)
def test_packed_integers_move_like_floats(case):
    chosen = convertible(case, "float")
    for dtype, (low, high) in PACKED.items():

        def levels(x, low=low, high=high):
            return np.random.default_rng(x.size).integers(low, high + 1, x.shape).astype(f32)

        expected = run(*converted(case, chosen, levels))
        results = run(*converted(case, chosen, lambda x, dtype=dtype: levels(x).astype(dtype)))
        for actual, wanted in zip(results, expected, strict=True):
            assert actual.dtype == dtype
            assert_same(actual.astype(f32), wanted)


@pytest.mark.parametrize("dtype", [*PACKED, bfloat16])
@pytest.mark.parametrize("raw", [True, False])
def test_constants(dtype, raw):
    net = Net(opset=25)
    values = np.resize(np.arange(*PACKED.get(dtype, (-9, 9))), 7).astype(dtype)
    listed = helper.make_tensor("t", code_of(dtype), [7], values)
    stored = net.Identity(values) if raw else net.Constant(value=listed)
    one = onnx.numpy_helper.from_array(np.ones(1, dtype))
    filled = net.ConstantOfShape(net.input(ints(3, 3)), value=one)
    net.check(stored, filled, expected=[values, np.ones((3, 3), dtype)])


@pytest.mark.parametrize("dtype", PACKED)
def test_a_loop_stacks_packed_rows_that_end_inside_a_byte(dtype):
    name = np.dtype(dtype).name
    model = onnx.parser.parse_model(
        f"""<ir_version: 13, opset_import: ["": 25]> g (int64 n, {name}[3] x) => ({name}[?, 3] y) {{
          y = Loop <body = b (int64 i, bool c) => (bool d, {name}[3] row) {{
            d = Identity(c)
            row = Identity(x)
          }}> (n, "")
        }}"""
    )
    x = np.array([1, 0, PACKED[dtype][1]]).astype(dtype)
    assert_same(run(model, [np.int64(5), x])[0], np.tile(x, (5, 1)))


@pytest.mark.parametrize("dtype", PACKED)
def test_casts_to_packed_integers(dtype):
    net = Net(opset=25)
    reals = np.arange(-40, 41, dtype=f32) / 2
    with np.errstate(invalid="ignore"):
        expected = [reals.astype(dtype), reals.astype(s8).astype(dtype)]
    outputs = [net.Cast(net.input(x), to=code_of(dtype)) for x in (reals, reals.astype(s8))]
    net.check(*outputs, expected=expected)


@pytest.mark.parametrize("precision", [np.float16, bfloat16, f32, f64])
@pytest.mark.parametrize(
    ("shape", "spread"), [((), {}), ((40,), {"axis": 1}), ((5, 40), {"axis": 0, "block_size": 8})]
)
def test_the_precision_of_quantizing(precision, shape, spread):
    net = Net(opset=25)
    scale = net.random.uniform(0.01, 0.02, shape).astype(f32)
    steps = np.repeat(scale, 8, 0) if "block_size" in spread else scale
    x = ((net.random.integers(-9000, 9000, (40, 40)) + 0.5) * steps).astype(f32)
    zero_point = net.random.integers(-9, 9, shape).astype(np.int16)
    y = net.QuantizeLinear(net.input(x), scale, zero_point, precision=code_of(precision), **spread)
    net.check(y)


@pytest.mark.parametrize("dtype", [np.int16, np.uint16, np.int32, np.uint32])
def test_wide_integers_are_interpolated_rounded_and_saturated(dtype):
    values = Net().values(1, 2, 5, 6, dtype=dtype)
    nets = Net(), Net()
    actual, real = (
        net.Resize(net.input(x), "", f32([1, 1, 2, 4]), mode="cubic")
        for net, x in zip(nets, (values, values.astype(f64)), strict=True)
    )
    limits = np.iinfo(dtype)
    expected = np.rint(nets[1].reference(real)[0]).clip(limits.min, limits.max).astype(dtype)
    nets[0].check(actual, expected=[expected])


def test_batch_normalization_that_is_not_spatial():
    net = Net(opset=7)
    x, (scale, bias, mean, variance) = net.values(2, 3, 4), np.abs(net.values(4, 3, 4))
    y = net.BatchNormalization(net.input(x), scale, bias, mean, variance, spatial=0)
    expected = (x.astype(f64) - mean) / np.sqrt(variance.astype(f64) + 1e-5) * scale + bias
    net.check(y, expected=[expected.astype(f32)], tolerance=1e-6)


@pytest.mark.parametrize(("first", "second"), [(bfloat16, f32), (int4, s8), (int4, int2)])
def test_types_do_not_mix_once_widened(first, second):
    net = Net()
    a, b = net.input(np.ones(2, first)), net.input(np.ones(2, second))
    with pytest.raises(lowbit.Error, match="should be of one type"):
        net.session(net.Add(a, b) if first is bfloat16 else net.Concat(a, b, axis=0))


def test_bf16_arrays_are_viewed_and_written_in_place():
    net = Net()
    values = net.values(3, 8).astype(bfloat16)[:, ::2]
    y = net.Neg(net.input(values))
    buffer = np.zeros((3, 4), bfloat16)
    (result,) = net.session(y).run(None, net.feeds, out={y: buffer})
    assert np.shares_memory(result, buffer)
    assert_same(buffer, -values)


def test_a_result_that_needs_ml_dtypes_says_so(monkeypatch):
    net = Net()
    session = net.session(net.Cast(net.image(2), to=TensorProto.BFLOAT16))
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    with pytest.raises(lowbit.UnsupportedError, match="bfloat16 needs the package ml_dtypes"):
        session.run(None, net.feeds)


@pytest.mark.parametrize("step", [1, 2])
def test_any_byte_but_0_is_true_in_a_feed(step):
    net = Net()
    given = np.array([0, 1, 2, 128, 255, 0] * 7, np.uint8)
    x, truths = net.input(given.view(bool)[::step]), given[::step] != 0
    ones = np.ones_like(truths)
    outputs = [net.Cast(x, to=1), net.Not(x), net.And(x, ones), net.Equal(x, ones)]
    net.check(*outputs, expected=[truths.astype(f32), ~truths, truths, truths])
    assert given.max() == 255
