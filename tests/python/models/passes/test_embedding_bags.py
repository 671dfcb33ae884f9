"""Look-ups that a loop or a reduction combines become one EmbeddingBag node."""

import numpy as np
import onnx
import pytest
from building import Net, assert_same, f32, ints, ops, s8, s32
from graph_text import check_with_peer, load, parsed, peer
from ml_dtypes import int4

import lowbit

TABLE = np.random.default_rng(0).normal(size=(300, 64)).astype(f32)
FEEDS = {"x": ints(1, 2, 299, 5, 4, -3, 2, 9), "offsets": ints(0, 3, 4), "w": TABLE[0, :8]}

STACKING = """
g (int64[n] x, int64[b] offsets, float[n] w) => (float[b, 64] y)
<int64[1] zero = {0}, int64[1] one = {1}, int64[1] far = {9223372036854775807}, bool go = {1}>
{
    n = Shape(x)
    bounds = Concat<axis = 0>(offsets, n)
    ends = Slice(bounds, one, far)
    trips = Size(ends)
    y = Loop(trips, go) <body = body (int64 i, bool on) => (bool more, float[64] row) {
        first = Gather(bounds, i)
        last = Gather(ends, i)
        start = Unsqueeze(first, zero)
        end = Unsqueeze(last, zero)
        some = Slice(x, start, end)
        rows = Gather(table, some)
        factors = Slice(w, start, end)
        column = Unsqueeze(factors, one)
        terms = Mul(rows, column)
        row = ReduceSum<keepdims = 0>(terms, zero)
        more = Identity(on)
    }>
}"""

COLLECTING = """
g (int64[n] x, int64[b] offsets, float[n] w) => (float[?, ?] y)
<int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}, int64[1] flat = {-1},
 int64 none = {0}, int64 step = {1}, int64[2] row_shape = {1, 64}, float nothing = {0}>
{
    rows = Gather(table, x)
    column = Unsqueeze(w, one)
    terms = Mul(rows, column)
    n = Shape(x)
    bags = Size(offsets)
    bounds = Concat<axis = 0>(offsets, n)
    empty = SequenceEmpty()
    go = Less(none, bags)
    count, all = Loop("", go, none, empty) <body = body (int64 trip, bool on, int64 i,
            seq(float) done) => (bool more, int64 next, seq(float) longer) {
        at = Reshape(i, flat)
        second = Add(at, one)
        third = Add(at, two)
        start = Slice(bounds, at, second)
        end = Slice(bounds, second, third)
        is_empty = Equal(start, end)
        row = If(is_empty) <then_branch = a () => (float[1, 64] z) {
            z = Expand(nothing, row_shape)
        }, else_branch = b () => (float[1, 64] total) {
            some = Slice(terms, start, end)
            total = ReduceSum(some, zero)
        }>
        longer = SequenceInsert(done, row)
        next = Add(i, step)
        more = Less(next, bags)
    }>
    y = ConcatFromSequence<axis = 0>(all)
}"""


def with_table(text):
    model = parsed(text)
    model.graph.initializer.append(onnx.numpy_helper.from_array(TABLE, "table"))
    return model


def kernels_of(session, feeds):
    return [
        x.kernel.split("/")[0] for x in session.profile(feeds, runs=1) if x.op == "EmbeddingBag"
    ]


@pytest.mark.parametrize("text", [STACKING, COLLECTING], ids=["stacking", "collecting"])
def test_loops_keep_their_meaning(text):
    odd_offsets = [ints(0, 0, 8, 8), ints(2, 5), ints(5, 2, -1, 99)]
    all_feeds = [FEEDS, *({**FEEDS, "offsets": offsets} for offsets in odd_offsets)]
    session = check_with_peer(with_table(text), *all_feeds, tolerance=1e-6)
    assert kernels_of(session, FEEDS) == ["embedding-bag"]
    with pytest.raises(lowbit.Error, match="index 300 at position 1 is out of range for 300 rows"):
        session.run(None, {**FEEDS, "x": ints(0, 300, 0, 0, 0, 0, 0, 0)})


@pytest.mark.parametrize(
    ("text", "old", "new"),
    [
        (STACKING, "Slice(w, start, end)", "Slice(w, zero, one)"),
        (STACKING, "Slice(bounds, one, far)", "Slice(bounds, zero, far)"),
        (STACKING, "trips = Size(ends)", "less = Slice(ends, one, far) trips = Size(less)"),
        (STACKING, "Identity(on)", "Less(first, first)"),
        (STACKING, "terms = Mul", "terms = Add"),
        (STACKING, "row = ReduceSum", "row = ReduceMin"),
        (COLLECTING, "nothing = {0}", "nothing = {1}"),
        (COLLECTING, "none = {0}", "none = {1}"),
        (COLLECTING, "step = {1}", "step = {2}"),
        (COLLECTING, "ConcatFromSequence<axis = 0>", "ConcatFromSequence<axis = 1>"),
        (COLLECTING, "SequenceInsert(done, row)", "SequenceInsert(done, row, none)"),
    ],
    ids=range(11),
)
def test_other_loops_stay(text, old, new):
    assert old in text
    session = check_with_peer(with_table(text.replace(old, new)), FEEDS, tolerance=1e-6)
    assert kernels_of(session, FEEDS) == []


@pytest.mark.parametrize("mode", ["dynamic", "weight8", "weight4"])
@pytest.mark.parametrize("text", [STACKING, COLLECTING], ids=["stacking", "collecting"])
def test_the_quantizer_shrinks_the_table(text, mode, tmp_path):
    source, target = tmp_path / "source.onnx", tmp_path / "target.onnx"
    onnx.save(with_table(text), source)
    lowbit.quantize_model(source, target, mode=mode)
    assert target.stat().st_size < source.stat().st_size * (0.2 if mode == "weight4" else 0.33)
    model = onnx.load(target)
    onnx.checker.check_model(model)
    session = check_with_peer(model, FEEDS, tolerance=1e-6)
    assert kernels_of(session, FEEDS) == ["quantized-embedding-bag"]
    (exact,) = peer(with_table(text)).run(None, FEEDS)
    assert_same(session.run(None, FEEDS)[0], exact, 0.1 if mode == "weight4" else 0.01)


def test_the_quantizer_shrinks_many_narrow_tables(tmp_path):
    net = Net()
    x = net.input(ints(5, 16000, 7).reshape(1, 3))
    bags = [
        net.ReduceSum(net.Gather(net.values(16384, 8), x), ints(1), keepdims=0) for _ in range(21)
    ]
    source, target = tmp_path / "source.onnx", tmp_path / "target.onnx"
    onnx.save(net.model(net.Concat(*bags, axis=1)), source)
    lowbit.quantize_model(source, target, mode="weight4")
    assert target.stat().st_size < 0.26 * source.stat().st_size
    session = check_with_peer(onnx.load(target), net.feeds, tolerance=1e-6)
    assert kernels_of(session, net.feeds) == ["quantized-embedding-bag"] * 21


@pytest.mark.parametrize("reduce", ["ReduceSum", "ReduceMean"])
@pytest.mark.parametrize("kind", ["f32", "f16", "rows", "blocks"])
def test_a_reduction_of_gathered_rows(reduce, kind):
    net = Net()
    x = net.input(net.random.integers(-300, 300, (2, 3, 20)).astype(s32), ["a", "b", "c"])
    if kind == "rows":
        table = net.DequantizeLinear(
            net.values(300, 37, dtype=s8), TABLE[:, 0], net.values(300, dtype=s8), axis=0
        )
    elif kind == "blocks":
        levels, points = (net.random.integers(-8, 8, (300, n)).astype(int4) for n in (37, 3))
        table = net.DequantizeLinear(levels, TABLE[:, :3], points, axis=1, block_size=15)
    else:
        table = TABLE if kind == "f32" else net.Cast(TABLE.astype(np.float16), to=1)
    outputs = [
        getattr(net, reduce)(net.Gather(table, x), ints(axis), keepdims=keep)
        for axis, keep in [(2, 0), (-2, 1), (1, 0)]
    ]
    assert ops(net.check(*outputs, tolerance=1e-6)).count("EmbeddingBag") == 2


@pytest.mark.pytorch
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("dynamo", "mode", "form", "is_free"),
    [
        (False, "sum", "weights", True),
        (False, "mean", "last", True),
        (False, "max", "offsets", False),
        (False, "mean", "matrix", False),
        (False, "sum", "matrix", True),
        (False, "sum", "half", True),
        (True, "sum", "weights", True),
        (True, "mean", "last", True),
        (True, "max", "offsets", False),
        (True, "mean", "matrix", False),
        (True, "mean", "padding", True),
        (True, "sum", "half", True),
    ],
)
def test_pytorch_exports(dynamo, mode, form, is_free, tmp_path):
    torch = pytest.importorskip("torch")
    table = torch.from_numpy(TABLE.astype(np.float16 if form == "half" else f32))
    options = {
        "include_last_offset": form == "last",
        "padding_idx": 2 if form == "padding" else None,
    }
    bag = torch.nn.EmbeddingBag.from_pretrained(table, mode=mode, **options).eval()
    feeds = {"x": abs(FEEDS["x"]), "offsets": ints(0, 3, 3, 8)}
    if form == "matrix":
        feeds = {"x": feeds["x"].reshape(2, 4)}
    elif form == "weights":
        feeds["w"] = FEEDS["w"]
    examples = tuple(map(torch.from_numpy, feeds.values()))
    free = {"dynamic_axes": {name: {0: name + "_size"} for name in feeds}}
    if dynamo:
        free = {"dynamic_shapes": [{0: torch.export.Dim.AUTO} for _ in feeds]}
    path = tmp_path / "bag.onnx"
    torch.onnx.export(
        bag, examples, path, input_names=list(feeds), dynamo=dynamo, **(free if is_free else {})
    )
    session = load(onnx.load(path))
    assert kernels_of(session, feeds) == ["embedding-bag"]
    assert_same(
        session.run(None, feeds)[0], bag(*examples).numpy(), 1e-3 if form == "half" else 1e-6
    )
