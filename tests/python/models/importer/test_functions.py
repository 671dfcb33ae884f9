"""Model-local functions."""

import numpy as np
import pytest
from building import assert_same, f32, ops
from onnx import parser

import lowbit

X = np.array([[-2, 0.5], [1, 3]], f32)


def load(nodes, *functions):
    """A model from `x` to `y`. Each function is its text, or a tuple of a header and its text."""
    opsets = 'opset_import: ["": 21, "local": 1]'
    text = f"<ir_version: 10, {opsets}> main (float[2, 2] x) => (float[2, 2] y) {{ {nodes} }}"
    for function in functions:
        header, body = function if isinstance(function, tuple) else (opsets, function)
        text += f'<domain: "local", {header}> {body}'
    return lowbit.InferenceSession(parser.parse_model(text).SerializeToString(), threads=1)


def run(nodes, *functions):
    return load(nodes, *functions).run(None, {"x": X})[0]


SCALE = """Scale <by: float = 2.0> (x) => (y) {
    k = Constant <value_float: float = @by> ()
    y = Mul(x, k)
}"""
OUTER = "Outer <factor> (a) => (b) { b = local.Scale <by: float = @factor> (a) }"


@pytest.mark.parametrize(
    ("nodes", "factor"),
    [
        ("y = local.Scale(x)", 2),
        ("y = local.Scale <by = 3.0> (x)", 3),
        ("k = local.Scale <by = 3.0> (x) y = local.Scale(k)", 6),
        ("y = local.Outer <factor = 5.0> (x)", 5),
        ("y = local.Outer(x)", 2),
    ],
)
def test_attributes_come_from_the_call_or_the_default(nodes, factor):
    assert_same(run(nodes, OUTER, SCALE), X * factor)


def test_overloads_are_told_apart():
    add = ('overload: "add"', "F (x) => (y) { y = Add(x, x) }")
    square = ('overload: "square"', "F (x) => (y) { y = Mul(x, x) }")
    assert_same(run("t = local.F:add(x) y = local.F:square(t)", add, square), 4 * X * X)


def test_a_call_may_leave_out_inputs_and_outputs():
    limit = "Limit (x, low, high) => (y, z) { y = Clip(x, low, high) z = Relu(x) }"
    one = "one = Constant <value_float = 1.0> ()"
    assert_same(run(f"{one} y = local.Limit(x, one)", limit), np.maximum(X, 1))
    assert_same(run(f'{one} y = local.Limit(x, "", one)', limit), np.minimum(X, 1))


def test_a_function_without_an_opset_has_its_callers():
    old = ('opset_import: ["": 10, "local": 1]', "Old (x) => (y) { y = local.Bare(x) }")
    bare = ('opset_import: ["local": 1]', "Bare (x) => (y) { y = Clip <max = 1.0> (x) }")
    assert_same(run("y = local.Old(x)", old, bare), np.minimum(X, 1))


def test_a_function_has_its_own_opset():
    old = ('opset_import: ["": 10]', "Old (x) => (y) { y = Clip <max = 1.0> (x) }")
    assert_same(run("y = local.Old(x)", old), np.minimum(X, 1))


def test_references_reach_into_subgraphs():
    choose = """Choose <by> (x) => (y) {
        sum = ReduceSum <keepdims = 0> (x)
        any = Cast <to = 9> (sum)
        y = If(any) <then_branch = a () => (r) { r = local.Scale <by: float = @by> (x) },
                     else_branch = b () => (s) { s = Identity(x) }>
    }"""
    assert_same(run("y = local.Choose <by = 7.0> (x)", choose, SCALE), X * 7)


def test_nodes_fuse_across_calls():
    twice, relu = "Twice (x) => (y) { y = Add(x, x) }", "Rectify (x) => (y) { y = Relu(x) }"
    nodes = load("t = local.Twice(x) y = local.Rectify(t)", twice, relu).describe()
    assert (ops(nodes), nodes[0].name) == (["Add+Relu"], "t/y")


def chain(length, calls):
    last = f"F{length} (x) => (y) {{ y = Relu(x) }}"
    return [last] + [
        f"F{i} (x) => (y) {{ {calls.format(f'local.F{i + 1}')} }}" for i in range(length)
    ]


def test_calls_nest_up_to_the_limit():
    assert_same(run("y = local.F0(x)", *chain(31, "y = {}(x)")), np.maximum(X, 0))


@pytest.mark.parametrize(
    ("nodes", "functions", "message"),
    [
        ("y = local.F0(x)", chain(32, "y = {}(x)"), "nested more than 32 deep"),
        ("y = local.F0(x)", chain(30, "t = {0}(x) y = {0}(t)"), "more than 1000000 nodes"),
        (
            "y = local.F(x)",
            ["F (x) => (y) { y = local.G(x) }", "G (x) => (y) { y = local.F(x) }"],
            "the function local.F calls itself",
        ),
        ("t = Riddle(x) y = local.F(t)", ["F (x) => (y) { y = Enigma(x) }"], "Enigma, Riddle$"),
        ("y = local.Scale:other(x)", [SCALE], "unsupported operator: local.Scale"),
        ("y = local.Scale(x)", [SCALE, SCALE], "Scale is defined twice"),
        ("y = local.Scale(x, x)", [SCALE], "the function has only 1 inputs"),
        ("y = local.Scale <bye = 1.0> (x)", [SCALE], 'no attribute "bye"'),
        ("y = local.F(x)", ["F (a) => (b) { b = Add(a, x) }"], 'nothing defines the value "x"'),
        ("y = Softmax <axis: int = @axis> (x)", [], "is in no function"),
    ],
)
def test_faults_are_named_at_load(nodes, functions, message):
    with pytest.raises(lowbit.Error, match=message):
        load(nodes, *functions)
