"""Constants, errors, control flow, pickles, and the page's code."""

import copy
import gc
import pickle
import re
import weakref
from pathlib import Path

import numpy as np
import pytest

import lowbit
from lowbit import Encoding, GraphBuilder

ONES = np.ones((4, 3, 3, 5), np.float32)


def test_free_axes_keep_their_names_and_profiles_work():
    g = GraphBuilder()
    x = g.input("x", np.float32, ["batch", None, 3])
    g.output("sum", g.reduce("sum", x, 1))
    g.output("same", x)
    session = g.build(threads=2)
    assert [y.shape for y in session.get_outputs()] == [["batch", 3], ["batch", None, 3]]
    for shape in ([1, 2, 3], [4, 5, 3], [0, 5, 3]):
        (y,) = session.run(["sum"], {"x": np.ones(shape, np.float32)})
        np.testing.assert_array_equal(y, np.full((shape[0], 3), shape[1]))
    (node,) = session.profile({"x": np.ones((2, 9, 3), np.float32)}, 3)
    assert (session.threads, node.op, node.seconds > 0) == (2, "ReduceSum", True)


@pytest.mark.parametrize("borrow", [False, True])
def test_a_constant_is_copied_unless_it_is_borrowed(borrow):
    table = np.zeros((300, 4), np.float32)
    g = GraphBuilder(picklable=False)
    g.output("y", g.gather(g.constant(table, borrow=borrow), g.input("i", np.int64, [1])))
    session, held = g.build(), weakref.ref(table)
    table[7] = 1
    del table, g
    gc.collect()
    assert (held() is not None) == borrow
    assert session.run(None, {"i": [7]})[0].tolist() == [[borrow] * 4]
    del session
    assert held() is None


def escaped(g, x):
    inside = []
    g.if_else(True, lambda: inside.append(x + 1) or x, lambda: x)
    return inside[0] * 2


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda g, x: g.convolution(x, ONES), r"\(Conv\): the input has 6 channels .* expect 5"),
        (
            lambda g, x: g.convolution(x, ONES[..., :3], ONES[0, 0, 0], groups=2),
            "bias is 5, but must be 4",
        ),
        (lambda g, x: g.convolution(x, ONES, layout="nchw"), "must be one of: krsc"),
        (lambda g, x: g.matmul(x, ONES[0, 0]), r"\(MatMul\).*cannot be multiplied"),
        (lambda g, x: x + ONES, r"\(Add\).*broadcast"),
        (lambda g, x: x + np.ones(6), r"\(Add\).*f64"),
        (lambda g, x: g.softmax(x, 4), r"\(Softmax\).*axis 4"),
        (lambda g, x: g.max_pool(x, [2]), r"\(MaxPool\).*rank"),
        (lambda g, x: g.concat([x, ONES], 0), "cannot be joined"),
        (lambda g, x: g.unflatten(x, 3, [4, -1]), "cannot cut axis 3"),
        (lambda g, x: g.quantize(x, Encoding(np.uint8, 0, 0)), "scale"),
        (lambda g, x: g.quantize(x, Encoding(np.uint8, 1, 300)), "zero point"),
        (lambda g, x: g.clamp(x, min=2, max=1), r"\(Clip\)"),
        (lambda g, x: g.dequantize(x), "not quantized"),
        (lambda g, x: g.attention(x, ONES, ONES), "size of a key is 5, but must be 6"),
        (lambda g, x: g.relu(GraphBuilder().input("x", np.float32, [1])), "another builder"),
        (lambda g, x: g.input("x", np.float32, [1]), 'input "x": the name is given twice'),
        (lambda g, x: g.onnx("Nothing", [x]), "no such operator"),
        (lambda g, x: g.onnx("Relu", [x], alpha=1.0), '"alpha" is not supported'),
        (lambda g, x: g.onnx("Relu", [x], opset=3), "oldest supported is 7"),
        (lambda g, x: g.onnx("Trilu", [ONES[0, 0, 0]]), r"\(Trilu\)"),
        (lambda g, x: g.if_else(True, lambda: x, lambda: [x, x]), "second branch's results is 2"),
        (lambda g, x: g.if_else(True, lambda: g.output("z", x), lambda: x), "inside a branch"),
        (lambda g, x: g.loop(lambda _, y: y + ONES, [x]), "never ends"),
        (escaped, "has ended"),
        (lambda g, x: g.build(), "no outputs"),
    ],
)
def test_a_mistake_is_named_at_its_call_and_spoils_nothing(mistake, message):
    g = GraphBuilder()
    x = g.input("x", np.float32, ["n", 4, 4, 6])
    with pytest.raises(lowbit.Error, match=message):
        mistake(g, x)
    g.output("y", -x)
    built = g.build()
    for session in (built, copy.deepcopy(built)):
        assert (session.run(None, {"x": np.ones((2, 4, 4, 6), np.float32)})[0] == -1).all()
        assert len(session.describe()) == 1


def test_a_builder_outlasts_bad_options_and_a_bodys_exception_but_not_a_build():
    g = GraphBuilder()
    x = g.input("x", np.float32, [])
    with pytest.raises(ZeroDivisionError):
        g.loop(lambda _, y: [y + 1, 1 / 0], [x], count=2)
    with pytest.raises(TypeError, match="stride"):
        g.max_pool(x, 2, stride=2)
    g.output("y", x)
    with pytest.raises(lowbit.InvalidArgumentError, match="thread count"):
        g.build(threads=5000)
    g.build()
    for call in (g.build, lambda: x + 1):
        with pytest.raises(lowbit.InvalidArgumentError, match="only once"):
            call()


def collatz():
    g = GraphBuilder()
    start = g.input("start", np.int64, [])

    def step(_, n):
        is_even = g.binary("equal", g.binary("remainder", n, 2), 0)
        (n,) = g.if_else(is_even, lambda: n / 2, lambda: 3 * n + 1)
        return g.binary("greater", n, 1), n, n - start

    _, path = g.loop(step, [start], condition=g.binary("greater", start, 1))
    total, totals = g.scan(lambda total, n: [total + n] * 2, [0], [path])
    (doubled,) = g.loop(lambda i, value: value * 2 + i, [total], count=3)
    for name, value in {"path": path, "totals": totals, "doubled": doubled}.items():
        g.output(name, value)
    return g.build()


@pytest.mark.parametrize(
    "again", [lambda session: session, lambda s: pickle.loads(pickle.dumps(s))]
)
def test_nested_control_flow(again):
    path, totals, doubled = again(collatz()).run(None, {"start": np.array(6)})
    assert (path + 6).tolist() == [3, 10, 5, 16, 8, 4, 2, 1]
    assert (totals.tolist(), doubled) == (path.cumsum().tolist(), 8 * path.sum() + 4)


def test_a_pickle_has_the_constants_as_they_were_and_the_options(normal):
    w, x = normal(8, 8), normal(2, 8)
    g = GraphBuilder()
    y = g.matmul(
        g.input("x", np.float32, ["n", 8]) @ w, lowbit.quantize_per_tensor(w, 0.5, 0, "int4")
    )
    g.output("y", g.onnx("Trilu", [g.named(y, "last")], upper=0)[0])
    session = g.build(threads=2)
    w[:] = 0
    loaded = pickle.loads(pickle.dumps(session))
    assert (type(loaded), loaded.threads) == (lowbit.InferenceSession, 2)
    assert loaded.describe() == session.describe() == copy.deepcopy(loaded).describe()
    np.testing.assert_array_equal(loaded.run(None, {"x": x}), session.run(None, {"x": x}))


def test_a_session_that_kept_no_constants_says_why_it_has_no_pickle():
    g = GraphBuilder(picklable=False)
    g.output("y", g.if_else(True, lambda: 1.0, lambda: 2.0)[0])
    with pytest.raises(lowbit.UnsupportedError, match="picklable=False"):
        pickle.dumps(g.build())


def test_the_code_of_the_page_runs():
    page = (Path(__file__).parents[3] / "docs/builder.md").read_text()
    blocks, names = re.findall(r"```python\n(.*?)```", page, re.DOTALL), {}
    for block in blocks:
        exec(block, names)
    assert names["scores"].shape == (4, 10)
    np.testing.assert_allclose(names["scores"].sum(1), 1, rtol=1e-6)
