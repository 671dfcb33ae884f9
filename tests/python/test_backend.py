"""lowbit.backend's interface. models/importer/test_conformance.py runs ONNX's cases on it."""

import numpy as np
import pytest
from onnx import helper, numpy_helper, parser

import lowbit
from lowbit import backend

A, B = np.array([5, 7], np.float32), np.array([1, 2], np.float32)


def model(body, signature="(float[2] a, float[2] b) => (float[2] y)"):
    return parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> g {signature} {{{body}}}')


@pytest.mark.parametrize("inputs", [[A, B], {"b": B, "a": A}, (numpy_helper.from_array(A), B)])
def test_inputs_by_place_or_name(inputs):
    outputs = backend.run_model(model("y = Sub(a, b)"), inputs)
    assert outputs[0].tolist() == outputs["y"].tolist() == [4, 5]


def test_run_node_takes_an_opset_and_skips_omitted_inputs():
    new = helper.make_node("Clip", ["x", "", "high"], ["y"])
    old = helper.make_node("Clip", ["x"], ["y"], max=6.0)
    assert backend.run_node(new, [A, np.float32(6)])[0].tolist() == [5, 6]
    assert backend.run_node(old, A, opset_version=10)[0].tolist() == [5, 6]


def test_four_bit_edges_leave_the_model_as_it_was():
    narrow = model("y = Identity(x)", "(int4[3] x) => (int4[3] y)")
    before = narrow.SerializeToString()
    x = np.array([-8, 0, 7]).astype(helper.tensor_dtype_to_np_dtype(22))
    (y,) = backend.prepare(narrow).run(x)
    assert (y.dtype, y.astype(int).tolist()) == (x.dtype, [-8, 0, 7])
    assert narrow.SerializeToString() == before


def test_compatibility():
    assert backend.is_compatible(model("y = Sub(a, b)"))
    assert not backend.is_compatible(model("y = Sub(a, b)"), "CUDA")
    assert not backend.is_compatible(model("y = StringSplit(a)"))


def test_mistakes_are_named():
    with pytest.raises(lowbit.InvalidArgumentError, match="but 1 were given"):
        backend.run_model(model("y = Sub(a, b)"), [A])
    with pytest.raises(TypeError, match="ModelProto, not str"):
        backend.prepare("model.onnx")
