"""ONNX's own node cases: which are in scope, and running one through `lowbit.backend`."""

import functools
import re
import warnings

import numpy as np
from onnx import AttributeProto, TensorProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases

import lowbit.backend

LEFT_OUT_OPERATORS = {
    "strings": "String.*|RegexFullMatch",
    "others": "ImageDecoder|TfIdfVectorizer",
}
LEFT_OUT_TYPES = "STRING"

# Cases that are in scope and fail.
EXCEPTIONS = {
    "test_bernoulli.*": "the expected values are NumPy's random numbers",
    "test_dft_inverse(_opset19)?": "where the result is 0, they expect f32's rounding error, 2e-7",
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        "the expected values count ceil_mode's overhang as padding, unlike ONNX Runtime's"
    ),
}


@functools.cache
def collect():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return collect_testcases(None)


def nodes_of(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            if attribute.type == AttributeProto.GRAPH:
                yield from nodes_of(attribute.g)


def operators_of(case):
    return {node.op_type for node in nodes_of(case.model.graph)}


def element_types(graph):
    codes = {value.type.tensor_type.elem_type for value in [*graph.input, *graph.output]}
    return {TensorProto.DataType.Name(code) for code in codes}


def is_training(case):
    """Dropout and BatchNormalization are training operators when they are told to be."""
    node = case.model.graph.node[0]
    if node.op_type == "Dropout" and len(node.input) == 3:
        _, ratio, training = case.data_sets[0][0]
        return bool(training) and ratio != 0
    return any(each.name == "training_mode" and each.i for each in node.attribute)


def refusal(case):
    """For a case that is out of scope, a pattern of the names that the error may give.

    The scope is the default domain, so the cases of ai.onnx.ml and ai.onnx.preview are outside it.
    """
    graph = case.model.graph
    operators = "|".join(LEFT_OUT_OPERATORS.values())
    names = {
        node.op_type
        for node in nodes_of(graph)
        if node.domain or re.fullmatch(operators, node.op_type)
    }
    names |= {name.lower() for name in element_types(graph) if re.fullmatch(LEFT_OUT_TYPES, name)}
    if is_training(case):
        names.add("training mode")
    return "|".join(sorted(names))


def exception_for(case):
    return next((why for names, why in EXCEPTIONS.items() if re.fullmatch(names, case.name)), None)


def assert_agrees(actual, value, case):
    if value is None:
        assert actual is None
        return
    if isinstance(value, list):
        assert isinstance(actual, list)
        for pair in zip(actual, value, strict=True):
            assert_agrees(*pair, case)
        return
    is_proto = isinstance(value, TensorProto)
    expected = numpy_helper.to_array(value) if is_proto else np.asarray(value)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype.name == "bfloat16":  # As in onnx.backend.test's own runner.
        wide = actual.astype(np.float32), expected.astype(np.float32)
        np.testing.assert_allclose(*wide, rtol=max(case.rtol, 2**-6), atol=case.atol)
    elif expected.dtype.name.startswith(("float8", "float4")):
        np.testing.assert_array_equal(actual.astype(np.float32), expected.astype(np.float32))
    elif expected.dtype.kind == "f":
        np.testing.assert_allclose(actual, expected, rtol=case.rtol, atol=case.atol)
    else:
        np.testing.assert_array_equal(actual, expected)


def run_case(case):
    prepared = lowbit.backend.prepare(case.model, threads=1)
    for inputs, outputs in case.data_sets:
        for actual, value in zip(prepared.run(list(inputs)), outputs, strict=True):
            assert_agrees(actual, value, case)
