"""If and Loop."""

import numpy as np
import pytest
from building import Net, assert_same, f32, ints, ops, s64
from onnx import TensorProto, helper

import lowbit


def node(op, inputs, outputs, **attributes):
    return helper.make_node(op, inputs.split(), outputs.split(), **attributes)


def graph(nodes, inputs, outputs):
    """An input or output is a name, or a full declaration."""

    def declared(values):
        values = values.split() if isinstance(values, str) else values
        empty = helper.make_empty_tensor_value_info
        return [empty(value) if isinstance(value, str) else value for value in values]

    return helper.make_graph(nodes, "body", declared(inputs), declared(outputs))


def floats(name, shape):
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)


def branch(op, inputs, output="result", **attributes):
    return graph([node(op, inputs, output, **attributes)], "", output)


def test_each_branch_sees_outer_values_and_may_give_another_shape():
    net = Net()
    condition, x = net.input(True), net.image(2, 3)
    y = net.Relu(x)
    chosen = net.If(
        condition,
        then_branch=branch("Add", f"{y} {net.constant(f32(1))}"),
        else_branch=branch("Concat", f"{x} {y}", axis=1),
    )
    session = net.session(net.Add(chosen, chosen), net.Shape(chosen))
    for flag, rows in [(True, 2), (False, 2), (False, 5), (True, 5), (True, 0)]:
        data = net.values(rows, 3)
        expected = np.maximum(data, 0) + 1 if flag else np.hstack([data, np.maximum(data, 0)])
        doubled, shape = session.run(None, {condition: np.array(flag), x: data})
        assert_same(doubled, expected * 2)
        assert_same(shape, ints(*expected.shape))


def test_a_branch_is_optimised_like_the_main_graph():
    net = Net()
    condition, x = net.input(True), net.input(net.values(1, 4, 6, 6, dtype=np.uint8))
    y = net.DequantizeLinear(x, f32(0.3), np.uint8(3))
    weights = net.DequantizeLinear(net.values(5, 4, 3, 3, dtype=np.int8), f32(0.007))
    result = net.Conv(y, weights)
    (as_integers,) = net.session(result).run(None, net.feeds)
    assert not np.array_equal(as_integers, net.reference(result)[0])

    convolution, net.nodes = graph(net.nodes, "", result), []
    other = branch("Cast", x, to=TensorProto.FLOAT)
    assert_same(net.run(net.If(condition, then_branch=convolution, else_branch=other)), as_integers)


def test_a_condition_known_at_load_leaves_only_its_branch():
    net = Net()
    x = net.input(net.values(2, 3))
    is_thin = net.Cast(net.Sub(net.Gather(net.Shape(x), s64(1)), s64(3)), to=TensorProto.BOOL)
    squeeze = branch("Squeeze", f"{x} {net.constant(ints(1))}")
    result = net.If(is_thin, then_branch=squeeze, else_branch=branch("Relu", x))
    assert ops(net.check(result, expected=[np.maximum(net.feeds[x], 0)])) == ["Relu"]


def test_a_branch_that_the_sizes_do_not_suit_fails_only_if_it_is_taken():
    net = Net()
    condition, x = net.input(False), net.input(net.values(2, 3))
    squeeze = branch("Squeeze", f"{x} {net.constant(ints(1))}")
    session = net.session(net.If(condition, then_branch=squeeze, else_branch=branch("Relu", x)))
    with pytest.raises(lowbit.InvalidArgumentError, match=r"\(If\): .*\(Squeeze\): axis 1"):
        session.run(None, net.feeds | {condition: np.array(True)})
    assert_same(session.run(None, net.feeds)[0], np.maximum(net.feeds[x], 0))
    assert ops(session.profile(net.feeds, runs=2)) == ["If"]


def test_a_value_that_passes_through_is_returned_as_a_copy():
    net = Net()
    condition, x = net.input(True), net.input(net.values(4))
    same = graph([], "", f"{x} {x}")
    outputs = net.If(condition, then_branch=same, else_branch=same, outputs=2)
    body = graph([], "i go v", "go v")
    results = net.session(*outputs, net.Loop(s64(0), "", x, body=body)).run(None, net.feeds)
    for index, result in enumerate(results):
        assert_same(result, net.feeds[x])
        assert not any(np.shares_memory(result, each) for each in [net.feeds[x], *results[:index]])


def test_nodes_are_sorted_by_what_their_subgraphs_read():
    net = Net()
    condition, x = net.input(True), net.input(net.values(4))
    y = net.Relu(x)
    inner = branch("If", condition, "r", then_branch=graph([], "", y), else_branch=graph([], "", x))
    result = net.If(condition, then_branch=inner, else_branch=graph([], "", x))
    net.nodes.reverse()
    net.check(result, expected=[np.maximum(net.feeds[x], 0)])


def counting_loop(net, trips, condition):
    """Appends `i * step` to a list while `i` is not 3, and scans the list's sums."""
    step, three, axis = net.input(f32(0.5)), net.constant(s64(3)), net.constant(ints(0))
    body = [
        node("Cast", "i", "real", to=TensorProto.FLOAT),
        node("Mul", f"real {step}", "item"),
        node("Unsqueeze", f"item {axis}", "items"),
        node("Concat", "list items", "longer", axis=0),
        node("ReduceSum", "longer", "sum"),
        node("Sub", f"i {three}", "distance"),
        node("Cast", "distance", "more", to=TensorProto.BOOL),
    ]
    body = graph(body, ["i", "go", floats("list", [None])], ["more", "longer", floats("sum", [1])])
    return net.Loop(trips, condition, net.input(np.ones(1, f32)), body=body, outputs=2)


@pytest.mark.parametrize(
    ("trips", "condition", "count"),
    [
        (9, True, 4),
        (2, True, 2),
        (None, True, 4),
        (6, None, 4),
        (None, None, 4),
        (9, False, 0),
        (-1, True, 0),
    ],
)
def test_a_loop_stops_at_its_count_or_its_condition(trips, condition, count):
    net = Net()
    limits = ["" if limit is None else net.input(limit) for limit in (trips, condition)]
    items = np.array([1, *np.arange(count) / 2], f32)
    net.check(*counting_loop(net, *limits), expected=[items, np.cumsum(items)[1:, None]])


def test_nested_loops_reach_the_outermost_scope():
    net = Net()
    trips, x, weights = net.input(s64(3)), net.image(2, 4), net.values(4, 4)
    product = [node("MatMul", f"w {net.constant(weights)}", "p"), node("Add", f"p {x}", "s")]
    inner = node("Loop", "i go v", "next", body=graph(product, "j on w", "on s"))
    result = net.Loop(trips, "", x, body=graph([inner], "i go v", "go next"))
    expected = net.feeds[x].astype(float)
    for _ in range(0 + 1 + 2):
        expected = expected @ weights + net.feeds[x]
    net.check(result, expected=[expected.astype(f32)], tolerance=1e-6)


@pytest.mark.parametrize(
    ("declared", "outputs", "message"),
    [
        ("v", "go twice twice", r"iteration 1: a scan output has shape \[8\], but had \[4\]"),
        (floats("v", [None]), "go flat", r"iteration 0: .*shape \[2, 1\], but the body declares"),
    ],
)
def test_shapes_that_may_not_change_are_checked(declared, outputs, message):
    net = Net()
    nodes = [node("Concat", "v v", "twice", axis=0), node("Flatten", "v", "flat")]
    body = graph(nodes, ["i", "go", declared], outputs)
    session = net.session(net.Loop(s64(2), "", net.input(net.values(2)), body=body))
    with pytest.raises(lowbit.InvalidArgumentError, match=message):
        session.run(None, net.feeds)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("If", ["x1"], {}, "the condition"),
        ("If", ["x0"], {"else_branch": graph([], "", "x0")}, "f32 in one branch and bool in"),
        ("If", ["x0"], {"else_branch": graph([], "", "x1 x1")}, "one branch has 1 outputs"),
        ("If", ["x0"], {"else_branch": graph([], "", "y")}, "else_branch: .*nothing defines"),
        ("If", ["x0"], {"else_branch": graph([], "", "n0_0")}, "cycle"),
        ("If", ["x0"], {"else_branch": graph([], "v", "v")}, "it has 1 inputs, but must have 0"),
        ("If", ["x0"], {"else_branch": 3}, "wrong type"),
        ("Loop", ["", "", "x1"], {}, "never ends"),
        ("Loop", ["", "x0"], {}, "the body has 3 inputs, but must have 2"),
        ("Loop", ["", "x0", "x1"], {"body": graph([], "i go v", "go")}, "only 1 outputs"),
        ("Loop", ["", "x0", "x1"], {"body": graph([], "i go v", "v v")}, "output 0 is f32"),
        ("Loop", ["", "x0", "x1"], {"body": graph([], "i go v", "go i")}, "output 1 is s64"),
    ],
)
def test_faults_are_named_at_load(op, inputs, attributes, message):
    net = Net()
    net.input(True)
    same = graph([], "", net.input(net.values(2)))
    usual = {
        "If": {"then_branch": same, "else_branch": same},
        "Loop": {"body": graph([], "i go v", "go v")},
    }
    with pytest.raises(lowbit.Error, match=message):
        net.session(getattr(net, op)(*inputs, **usual[op] | attributes))


def test_a_condition_has_one_element():
    net = Net()
    condition = net.input([True, False])
    same = graph([], "", condition)
    with pytest.raises(lowbit.InvalidArgumentError, match=r"the condition has shape \[2\]"):
        net.run(net.If(condition, then_branch=same, else_branch=same))


def test_unsupported_operators_in_subgraphs_are_listed_with_the_rest():
    net = Net()
    x = net.input(net.values(2, 2))
    result = net.If(True, then_branch=branch("Relu", x), else_branch=branch("ImageDecoder", x))
    with pytest.raises(
        lowbit.UnsupportedError, match=r"unsupported operators: ImageDecoder, StringSplit$"
    ):
        net.session(net.StringSplit(result))


def faulty_branches(net, x):
    """Each fails at another stage: import, folding, inference after it, and preparation."""
    table, huge = net.constant(f32([1, 2])), net.constant(ints(1 << 20, 1 << 20))
    matrix, three = net.constant(np.ones((2, 2), f32)), net.constant(ints(3))
    late_shape = [node("Neg", net.constant(ints(-3)), "s"), node("Reshape", f"{table} s", "r")]
    return {
        "import": branch("Reshape", f"{table} {three}"),
        "folding": branch("Gather", f"{table} {three}"),
        "inference": graph(late_shape, "", "r"),
        "preparation": branch("Clip", f"{x} {matrix}"),
        "size": branch("ConstantOfShape", huge),
        "overflow": branch("Tile", f"{matrix} {net.constant(ints(1 << 62, 1 << 62))}"),
        "operator": branch("ImageDecoder", matrix),
    }


@pytest.mark.parametrize(
    "stage", ["import", "folding", "inference", "preparation", "size", "overflow", "operator"]
)
@pytest.mark.parametrize("is_then", [False, True])
def test_a_faulty_branch_fails_only_if_it_is_taken(stage, is_then):
    net = Net()
    condition, x = net.input(not is_then), net.input(net.values(3))
    branches = [branch("Neg", x), faulty_branches(net, x)[stage]]
    session = net.session(
        net.If(condition, then_branch=branches[is_then], else_branch=branches[not is_then])
    )
    with pytest.raises(
        lowbit.Error, match=r"\(If\): .*\((Reshape|Gather|Clip|ConstantOfShape|Tile|ImageDecoder)\)"
    ):
        session.run(None, net.feeds | {condition: np.array(is_then)})
    assert_same(session.run(None, net.feeds)[0], -net.feeds[x])


@pytest.mark.parametrize("stage", ["import", "folding"])
def test_a_faulty_body_fails_only_if_the_loop_makes_a_trip(stage):
    net = Net()
    trips, x = net.input(s64(0)), net.input(net.values(3))
    body = graph(faulty_branches(net, x)[stage].node, "i go v", ["go", "v", floats("result", [3])])
    session = net.session(*net.Loop(trips, "", x, body=body, outputs=2))
    with pytest.raises(lowbit.InvalidArgumentError, match="iteration 0"):
        session.run(None, net.feeds | {trips: np.array(1)})
    carried, scanned = session.run(None, net.feeds)
    assert_same(carried, net.feeds[x])
    assert len(scanned) == 0


def test_an_if_with_two_faulty_branches_is_refused_at_load():
    net = Net()
    faulty = faulty_branches(net, net.input(net.values(3)))["import"]
    with pytest.raises(lowbit.InvalidModelError, match="cannot reshape"):
        net.session(net.If(net.input(True), then_branch=faulty, else_branch=faulty))


def test_an_if_has_the_sizes_that_its_branches_share():
    net = Net()
    x = net.input(net.values(2, 3))
    result = net.If(net.input(True), then_branch=branch("Relu", x), else_branch=branch("Neg", x))
    assert net.session(result).get_outputs()[0].shape == [2, 3]


def test_a_scan_output_takes_little_more_memory_than_its_elements():
    net = Net()
    body = graph([], "i go v", "go v i")
    trips = net.Loop(s64(20_000), "", net.input(f32(0)), body=body, outputs=2)[1]
    options = lowbit.SessionOptions(memory_limit=1 << 20)
    session = lowbit.InferenceSession(net.model(trips).SerializeToString(), options)
    assert_same(session.run(None, net.feeds)[0], np.arange(20_000))
