"""Sequences and optionals, and the operators that run a body over slices or items."""

import numpy as np
import onnx
import pytest
from building import Net, assert_same, f32, ints, ops
from graph_text import assert_same_values, check_with_peer, load, parsed

import lowbit
from lowbit._cli import main

X = np.arange(24, dtype=f32).reshape(4, 6)
ITEMS = [X[0], X[1:3], X[::-1, ::2]]
SAME = "g (seq(float[]) s) => (seq(float[]) t) { t = Identity(s) }"


@pytest.mark.parametrize("position", [0, 2, -1, -3])
def test_editing_a_sequence_that_is_fed(position):
    graph = """g (seq(float[]) s, float[4, 6] x, int64 p)
        => (float[] at, seq(float[]) more, seq(float[]) fewer, seq(float[]) last, int64 n) {
        at = SequenceAt(s, p)  more = SequenceInsert(s, x, p)  fewer = SequenceErase(s, p)
        last = SequenceErase(more)  n = SequenceLength(fewer) }"""
    feeds = {"s": [each.copy() for each in ITEMS], "x": X, "p": np.array(position)}
    check_with_peer(graph, feeds, feeds | {"s": feeds["s"] * 2})


def test_a_sequence_that_grows_in_two_ways_keeps_them_apart():
    graph = """g (seq(float[]) s, float[6] x) => (seq(float[]) a, seq(float[]) b, seq(float[]) c) {
        n = Neg(x)  a = SequenceInsert(s, x)  b = SequenceInsert(a, x)
        c = SequenceInsert(a, n) }"""
    check_with_peer(graph, {"s": [X], "x": X[1]})


def test_results_share_no_memory_with_feeds_or_each_other():
    graph = """g (seq(float[]) s, float[6] x) => (t, u, y) {
        y = Neg(x)  t = SequenceInsert(s, y)  u = SequenceInsert(t, x) }"""
    t, u, y = load(graph).run(None, {"s": [X], "x": X[0]})
    arrays = [X, *t, *u, y]
    assert not any(np.shares_memory(a, b) for i, a in enumerate(arrays) for b in arrays[:i])


def test_items_may_have_any_strides_and_a_sequence_may_be_empty():
    session = load(SAME)
    assert [value.type for value in session.get_inputs() + session.get_outputs()] == [
        "seq(tensor(float))"
    ] * 2
    assert_same_values(session.run(None, {"s": tuple(ITEMS)}), [ITEMS])
    assert session.run(None, {"s": []}) == [[]]


@pytest.mark.parametrize("declared", ["4, 6", "n, m"])
@pytest.mark.parametrize(
    ("split", "new_axis"),
    [
        ("<axis = 1>(x)", 0),
        ("<axis = -1, keepdims = 0>(x)", 1),
        ("<axis = 1>(x, four)", 0),
        ("(x, list)", 0),
    ],
)
def test_splitting_and_joining(declared, split, new_axis):
    axis = 0 if "list" in split else -1
    graph = f"""g (float[{declared}] x) => (seq(float[]) s, float[] last, float[] y)
        <int64 four = {{4}}, int64[3] list = {{1, 0, 3}}, int64 end = {{-1}}> {{
        s = SplitToSequence{split}  last = SequenceAt(s, end)
        y = ConcatFromSequence<axis = {axis}, new_axis = {new_axis}>(s) }}"""
    check_with_peer(graph, {"x": X})


def test_known_items_are_read_directly():
    graph = """g (float[n, 6] x)
        => (float[n, 3] y) <int64 three = {3}, int64 a = {0}, int64 b = {1}> {
        s = SplitToSequence<axis = 1>(x, three)  p = SequenceAt(s, a)  q = SequenceAt(s, b)
        y = Mul(p, q) }"""
    session = check_with_peer(graph, {"x": X})
    assert "direct" not in {node.kernel for node in session.describe()}


BAGS = """g (float[9, 3] table, int64[k] indices, int64[n] starts, int64[n] ends) => (float[n, 3] y)
    <int64[1] zero = {0}> {
    count = Size(starts)  empty = SequenceEmpty()
    bags = Loop(count, , empty) <body = bag (int64 i, bool c, seq(float[]) s)
        => (bool d, seq(float[]) t) {
        at = Unsqueeze(i, zero)  start = Gather(starts, at)  end = Gather(ends, at)
        picked = Slice(indices, start, end)  rows = Gather(table, picked)
        sum = ReduceSum(rows, zero)  t = SequenceInsert(s, sum)  d = Identity(c) }>
    y = ConcatFromSequence<axis = 0>(bags) }"""


def test_a_loop_collects_many_bags():
    """Copying the sequence in each iteration would take minutes."""
    random = np.random.default_rng(0)
    edges = np.cumsum([0, *random.integers(0, 3, 50_000)])
    table, indices = random.integers(9, size=(9, 3)).astype(f32), random.integers(9, size=edges[-1])
    feeds = {"table": table, "indices": indices, "starts": edges[:-1], "ends": edges[1:]}
    totals = np.cumsum([np.zeros(3), *table[indices]], 0)
    assert_same(load(BAGS).run(None, feeds)[0], np.diff(totals[edges], axis=0).astype(f32))


def test_a_sequence_keeps_each_iteration_number():
    graph = """g (int64 n) => (seq(int64[]) y) { empty = SequenceEmpty<dtype = 7>()
        y = Loop(n, , empty) <body = b (int64 i, bool c, s)
            => (c, t) { t = SequenceInsert(s, i) }> }"""
    session = load(graph)
    assert [session.run(None, {"n": np.int64(n)}) for n in (3, 0)] == [[[0, 1, 2]], [[]]]


def test_mapping_with_a_tensor_and_a_captured_value():
    graph = """g (seq(float[]) s, float a, float b) => (seq(float[]) t, seq(int64[]) shapes) {
        t, shapes = SequenceMap(s, a) <body = f (float[] x, float k) => (float[] y, int64[] shape) {
            scaled = Mul(x, k)  y = Add(scaled, b)  shape = Shape(x) }> }"""
    t, shapes = load(graph).run(None, {"s": ITEMS, "a": f32(2), "b": f32(1)})
    assert_same_values([t, shapes], [[x * 2 + 1 for x in ITEMS], [ints(*x.shape) for x in ITEMS]])


OPTIONAL = """g (optional(float[n]) x) => (bool has, optional(float[n]) y) {
    has = OptionalHasElement(x)
    y = If(has) <
        then_branch = a ()
        => (optional(float[n]) r) { v = OptionalGetElement(x)  w = Neg(v)  r = Optional(w) },
        else_branch = b () => (optional(float[n]) r) { r = Identity(x) }> }"""


def test_an_optional_may_be_given_be_none_or_be_left_out():
    session = check_with_peer(OPTIONAL, {"x": X[1]}, {"x": None}, {}, {"x": X[2]})
    assert session.get_inputs() == [lowbit.NodeArg("x", "optional(tensor(float))", ["n"])]
    assert_same(session.run(["y"], {"x": [1, 2]})[0], f32([-1, -2]))


@pytest.mark.parametrize(
    ("graph", "feeds", "message"),
    [
        (SAME, {"s": X}, 'input "s" must be a sequence'),
        (SAME, {"s": [X, ints(1)]}, 'input "s": item 1 of a sequence of f32 has type s64'),
        (SAME, {}, 'input "s" is missing'),
        (SAME.replace("Identity", "Neg"), {}, "a sequence of f32, but must be a tensor"),
        (SAME.replace("seq(float[]) t", "float[] t"), {}, "computes a sequence of f32"),
        ("g (seq(seq(float[])) s) => (t) { t = Identity(s) }", {}, "nested sequences"),
        ("g (float x) => (n) { n = SequenceLength(x) }", {}, "must be a sequence"),
        (
            "g (seq(float[]) s, int64 p) => (x) { x = SequenceAt(s, p) }",
            {"s": [X], "p": np.int64(1)},
            "position is 1, but the sequence has 1",
        ),
        ("g (seq(float[]) s) => (t) { t = SequenceErase(s) }", {"s": []}, "has 0 items"),
        (
            "g (seq(float[]) s) => (x) { x = ConcatFromSequence<axis = 0>(s) }",
            {"s": [X, X.T]},
            "cannot be joined",
        ),
        (
            "g (float[n] x, int64[2] k) => (s) { s = SplitToSequence(x, k) }",
            {"x": X[0], "k": ints(1, 2)},
            "do not split",
        ),
        ("g (optional(float[n]) x) => (y) { y = OptionalGetElement(x) }", {}, "is empty"),
        (OPTIONAL, {"x": X}, r"expects \[n\]"),
    ],
)
def test_mistakes_are_named(graph, feeds, message):
    with pytest.raises(lowbit.Error, match=message):
        load(graph).run(None, feeds)


def test_the_command_line_refuses_a_sequence(tmp_path, capsys):
    onnx.save(parsed("g (float[4, 6] x) => (s) { s = SplitToSequence(x) }"), tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", X)
    assert main(["run", str(tmp_path / "m.onnx"), str(tmp_path / "x.npy")]) != 0
    assert '"s" is seq(tensor(float))' in capsys.readouterr().err


STEP = """body = step (float[2] h, float[2] a, float[2] b)
    => (float[2] next, float[2] p, float[2] q) {
    mixed = Mul(h, a)  next = Add(mixed, b)  p = Identity(next)  q = Mul(b, k) }"""


@pytest.mark.parametrize("directions", ["[0, 0]", "[1, 0]", "[0, 1]"])
def test_scan_along_any_axes(directions):
    graph = f"""g (float[2] h0, float[n, 2] x, float[2, n] y, float k)
        => (float[2] h, float[2, n] u, float[n, 2] v) {{
        h, u, v = Scan(h0, x, y) <num_scan_inputs = 2, scan_input_axes = [0, -1],
        scan_output_axes = [1, 0],
            scan_input_directions = {directions},
                scan_output_directions = {directions}, {STEP}> }}"""
    net = Net()
    feeds = [
        {"h0": X[0, :2], "x": net.values(n, 2), "y": net.values(2, n), "k": np.array(3, f32)}
        for n in (5, 1, 0)
    ]
    session = check_with_peer(graph, *feeds[:2], tolerance=1e-6)
    assert [each.shape for each in session.run(None, feeds[2])] == [(2,), (2, 0), (0, 2)]
    assert ops(session.describe()) == ["Scan"]
    with pytest.raises(lowbit.InvalidArgumentError, match="lengths 5 and 1"):
        session.run(None, feeds[0] | {"y": feeds[1]["y"]})


def test_an_old_scan_has_a_batch_and_a_length_for_each_item():
    graph = f"""g (int64[3] n, float[3, 2] h0, float[3, 4, 2] x, float k)
        => (float[3, 2] h, float[3, 4, 2] u, float[3, 4, 2] v) {{
        h, u, v = Scan(n, h0, x, x) <num_scan_inputs = 2, directions = [0, 1], {STEP}> }}"""
    feeds = {
        "n": ints(4, 1, 3),
        "h0": X[:3, :2].copy(),
        "x": X.reshape(3, 4, 2),
        "k": np.array(3, f32),
    }
    check_with_peer(parsed(graph, opset=8), feeds)
