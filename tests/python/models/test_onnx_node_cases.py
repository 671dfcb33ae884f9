"""ONNX's own test cases for each supported operator."""

import importlib
import re
import warnings
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case import node as node_cases

import lowbit

ROOT = Path(__file__).parents[3]
REGISTRY = re.findall(r'OPERATOR\("(.*)", "(\w+)"', (ROOT / "src/nodes/operators.inc").read_text())
# ONNX Runtime puts an operator of its own in the default domain.
OPERATORS = {name for domain, name in REGISTRY if not domain} - {"SimplifiedLayerNormalization"}

# Cases that must be refused, with part of the reason that is given.
REFUSED = {
    "logcumsumexp.*expanded": "Scan",
    "FLOAT[48]|e4m3|e5m2|float4|e8m0|BFLOAT|bf(loat)?16|STRING|string|INT2|int2": "element type",
    "identity_(opt|sequence)": "sequences",
    "training_dropout(_default)?(_mask)?$|batchnorm.*training": "training mode",
    "test_not_": "opset 1",
}


# Cases whose expected values the specification does not back.
DISPUTED = {
    "logsoftmax_small_log_probability.*expanded": "its own sum rounds to 1",
    "cast(like)?_FLOAT(16)?_to_U?INT4": "it casts floats that are out of range, which is undefined",
    "large_count_include_pad_is_1_ceil_mode_is_True": "it counts ceil_mode's overhang as padding",
}


def collect():
    """Generating every case takes long, so only the modules of these operators are imported."""
    wanted = {name.lower() for name in OPERATORS} | {"batchnorm"}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for path in sorted(Path(node_cases.__file__).parent.glob("*.py")):
            if path.stem.replace("_", "") in wanted:
                importlib.import_module(f"{node_cases.__name__}.{path.stem}")
    cases = node_cases._NodeTestCases
    return [case for case in cases if {n.op_type for n in case.model.graph.node} <= OPERATORS]


CASES = collect()


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


def with_wide_edges(model):
    """NumPy has no 4-bit types: such inputs and outputs pass through s8 and a Cast."""
    graph = model.graph
    for value in [*graph.input, *graph.output]:
        tensor = value.type.tensor_type
        if tensor.elem_type not in (TensorProto.INT4, TensorProto.UINT4):
            continue
        narrow, wide = value.name, value.name + "_wide"
        is_input = value in graph.input
        cast = graph.node.add(op_type="Cast")
        cast.input.append(wide if is_input else narrow)
        cast.output.append(narrow if is_input else wide)
        cast.attribute.add(name="to", type=2, i=tensor.elem_type if is_input else TensorProto.INT8)
        value.name, tensor.elem_type = wide, TensorProto.INT8
    return model


def widened(value):
    array = as_array(value)
    return array.astype(np.int8) if array.dtype.name.endswith("int4") else array


def run_case(case):
    session = lowbit.InferenceSession(with_wide_edges(case.model).SerializeToString(), threads=1)
    for inputs, outputs in case.data_sets:
        names = [value.name for value in session.get_inputs()]
        results = session.run(None, dict(zip(names, map(widened, inputs), strict=True)))
        for actual, expected in zip(results, map(widened, outputs), strict=True):
            assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
            if expected.dtype.kind == "f":
                np.testing.assert_allclose(actual, expected, rtol=case.rtol, atol=case.atol)
            else:
                np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(case):
    for pattern, reason in DISPUTED.items():
        if re.search(pattern, case.name):
            pytest.skip(reason)
    for pattern, reason in REFUSED.items():
        if re.search(pattern, case.name):
            with pytest.raises(lowbit.UnsupportedError, match=reason):
                run_case(case)
            return
    run_case(case)


def test_every_operator_has_cases():
    assert {node.op_type for case in CASES for node in case.model.graph.node} == OPERATORS


def test_the_manual_lists_the_registry():
    section = (ROOT / "docs/onnx.md").read_text().split("## Operators")[1].split("\n## ")[0]
    cells = [line.split("|")[1] for line in section.splitlines() if line.startswith("| `")]
    assert {name for cell in cells for name in re.findall(r"`(\w+)`", cell)} == {
        name for _, name in REGISTRY
    }
