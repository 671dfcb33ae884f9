"""Operators that build, pick and rearrange elements, against NumPy and onnx.reference."""

import numpy as np
import pytest
from building import Net, f32, ints, ops, precisions, s8, s32, s64, u8

import lowbit

# One for each element size.
TYPES = [u8, np.float16, f32, s64]


def indices_below(net, length, *shape, dtype=s64):
    return net.random.integers(-length, length, shape).astype(dtype)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("shape", [(2, 5, 7), (3, 130, 301), (2, 0, 7)])
def test_copies_of_every_size(dtype, shape):
    net = Net()
    x = net.values(*shape, dtype=dtype)
    name = net.input(x, None)
    taken = indices_below(net, 7, 2, 9, dtype=s32)
    outputs = [
        net.Tile(name, ints(2, 1, 3)),
        net.Expand(net.Slice(name, ints(0), ints(1), ints(2)), ints(2, 1, 1, 19)),
        net.Expand(x.ravel()[:1] if x.size else dtype(3), net.Shape(name)),
        *net.Split(name, ints(3, 0, shape[2] - 3), axis=-1, outputs=3),
        net.Concat(name, name, axis=1),
        net.Gather(name, taken, axis=2),
        net.Trilu(name, s64(-2)),
        net.Trilu(name, s64(1), upper=0),
        net.Size(name),
    ]
    expected = [
        np.tile(x, (2, 1, 3)),
        np.broadcast_to(x[..., :1], (2, *shape[:2], 19)),
        np.full(shape, x.flat[0] if x.size else 3, dtype),
        *np.split(x, [3, 3], axis=-1),
        np.concatenate([x, x], 1),
        x[..., taken],
        np.triu(x, -2),
        np.tril(x, 1),
        s64(x.size),
    ]
    net.check(*outputs, expected=expected)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
def test_pad(dtype, mode):
    net = Net()
    outputs, expected = [], []
    for shape in [(1,), (3, 4), (2, 3, 1, 5), (2, 190, 200)] * 3:
        x = net.values(*shape, dtype=dtype)
        pads = net.random.integers(-1, 8, (2, len(shape))) * net.random.integers(0, 2, len(shape))
        pads = np.where(np.array(shape) < 3, np.abs(pads), pads)
        outputs.append(net.Pad(net.input(x), pads.ravel(), dtype(7), mode=mode))
        cropped = x[tuple(slice(max(-a, 0), b if b < 0 else None) for a, b in pads.T)]
        options = {"constant_values": 7} if mode == "constant" else {}
        expected.append(np.pad(cropped, np.maximum(pads.T, 0), mode, **options))
    net.check(*outputs, expected=expected)


def test_pad_of_nothing_and_old_forms():
    net = Net(opset=9)
    y = net.Pad(net.image(2, 0), pads=[0, 1, 0, 2], value=1.5)
    parts = net.Split(net.image(5), split=[2, 3], outputs=2)
    x = net.feeds["x1"]
    net.check(y, *parts, expected=[np.full((2, 3), 1.5, f32), x[:2], x[2:]])


@pytest.mark.parametrize("index_type", [s32, s64])
def test_gathering_by_coordinates(index_type):
    net = Net()
    x = net.values(4, 60, 300)
    along = indices_below(net, 60, 3, 70, 300, dtype=index_type)
    rows = indices_below(net, 60, 4, 99, 1, dtype=index_type)
    cells = indices_below(net, 4, 5, 6, 3, dtype=index_type)
    name = net.input(x)
    net.check(
        net.GatherElements(name, net.input(along), axis=1),
        net.GatherND(name, net.input(rows), batch_dims=1),
        net.GatherND(name, net.input(cells)),
        expected=[
            np.take_along_axis(x[:3], along, 1),
            np.take_along_axis(x, rows, 1),
            x[cells[..., 0], cells[..., 1], cells[..., 2]],
        ],
    )


@pytest.mark.parametrize("dtype", [s8, s32, np.uint64, f32, np.float64])
@pytest.mark.parametrize("reduction", ["none", "add", "mul", "max", "min"])
def test_scattering_applies_repeated_indices_in_order(dtype, reduction):
    net = Net()
    x = net.input(net.values(4, 5, dtype=dtype))
    updates = net.values(9, 5, dtype=dtype)
    y = net.ScatterND(x, indices_below(net, 4, 9, 1), updates, reduction=reduction)
    z = net.ScatterElements(y, indices_below(net, 4, 9, 5), updates, reduction=reduction)
    with np.errstate(over="ignore"):
        net.check(z, x)


def test_a_mean_of_scattered_integers_rounds_down():
    net = Net(opset=29)
    y = net.ScatterND(net.input(s8([127, -4, 9])), [[0], [1]], s8([125, 1]), reduction="mean")
    net.check(y, expected=[s8([126, -2, 9])])


def test_a_circular_cache_wraps_around():
    net = Net(opset=24)
    cache = net.Relu(net.image(3, 2, 5, 4))
    net.check(net.TensorScatter(cache, net.image(3, 2, 3, 4), ints(0, 4, 13), mode="circular"))


def test_range_at_the_limits_of_its_type():
    net = Net()
    low, high = np.iinfo(s64).min, np.iinfo(s64).max
    net.check(
        net.Range(net.input(s64(low)), s64(high), s64(high)),
        net.Range(net.input(s64(high)), s64(low), s64(low)),
        net.Range(net.input(f32(3)), f32(1), f32(0.5)),
        expected=[ints(low, -1, high - 1), ints(high, -1), f32([])],
    )


def test_a_mask_is_computed_when_the_length_changes_and_not_in_a_run():
    net = Net()
    x = net.input(net.values(3, 3), ["length", "length"])
    shape = net.Shape(x)
    positions = net.Range(s64(0), net.Gather(shape, s64(0)), s64(1))
    ones = net.Trilu(net.ConstantOfShape(shape), upper=0)
    y = net.Add(x, net.Add(ones, net.Cast(net.Expand(positions, shape), to=1)))
    assert ops(net.check(y)) == ["Add"]
    session = net.session(y)
    for length in (5, 0, 2):
        result = session.run(None, {x: np.zeros((length, length), f32)})[0]
        np.testing.assert_array_equal(result, np.tile(np.arange(length), (length, 1)))


def test_shapes_that_follow_the_data():
    net = Net()
    x, keep = net.image(3, 4), net.input(np.zeros(3, bool))
    session = net.session(net.NonZero(net.Relu(x)), net.Compress(x, keep, axis=0))
    for values in (net.values(3, 4), -np.ones((3, 4), f32), net.values(3, 4)):
        flags = values[:, 0] > 0
        found, kept = session.run(None, {x: values, keep: flags})
        np.testing.assert_array_equal(found, np.nonzero(values > 0))
        np.testing.assert_array_equal(kept, values[flags])


MOVES = {
    "Pad": lambda net, x: net.Pad(x, ints(1, 2, 0, 1), "", ints(-1, 2), mode="reflect"),
    "Split": lambda net, x: net.Split(x, axis=2, num_outputs=2, outputs=2)[1],
    "Tile": lambda net, x: net.Tile(x, ints(1, 1, 2, 3)),
    "Slice": lambda net, x: net.Slice(x, ints(1), ints(5), ints(3)),
    "Resize": lambda net, x: net.Resize(x, "", f32([1, 1, 2, 1.5])),
    "DepthToSpace": lambda net, x: net.DepthToSpace(net.Tile(x, ints(1, 4, 1, 1)), blocksize=2),
    "SpaceToDepth": lambda net, x: net.DepthToSpace(
        net.SpaceToDepth(x, blocksize=2), blocksize=2, mode="CRD"
    ),
    "CenterCropPad": lambda net, x: net.CenterCropPad(x, ints(9, 3), axes=[2, 3]),
}


@pytest.mark.parametrize("op", MOVES)
def test_movement_keeps_channels_last_and_integers(op):
    net = Net()
    x = net.quantized_conv(net.qdq(net.image(2, 3, 6, 8), 2**-5, s8(3)), 2**-5, 3, 8)
    x = net.qdq(MOVES[op](net, net.qdq(x, 2**-5, s8(-9))), 2**-4, u8(100))
    nodes = net.check(net.qdq(net.quantized_conv(x, 2**-4, 8, 4), 2**-4, u8(128)))
    assert [node.op for node in nodes].count("Transpose") == 2
    assert set(precisions(nodes, op)) == {"int8"}
    assert ops(nodes).count("DequantizeLinear") == 1


def test_concat_requantizes_inputs_whose_parameters_differ():
    net = Net()
    a, b = net.qdq(net.image(2, 9), 0.02, u8(99)), net.qdq(net.image(2, 5), 0.03, s8(-4))
    nodes = net.check(net.qdq(net.Concat(a, b, axis=1), 0.025, u8(120)))
    assert precisions(nodes, "Concat") == ["int8"]
    assert ops(nodes).count("DequantizeLinear") == 1


@pytest.mark.parametrize("is_quantized", [False, True])
@pytest.mark.parametrize(
    ("pads", "value", "is_folded"),
    [
        ((0, 0, 0, 1, 0, 0, 2, 3), 0, True),
        ((0, 0, 0, 1, 0, 0, 2, 3), 0.5, False),
        ((0, 0, -1, 1, 0, 0, 1, 1), 0, False),
        ((1, 0, 1, 1, 0, 0, 1, 1), 0, False),
    ],
)
def test_only_spatial_zeros_move_into_a_convolution(is_quantized, pads, value, is_folded):
    net = Net()
    rounded = (lambda x: net.qdq(x, 2**-5, s8(7))) if is_quantized else (lambda x: x)
    x = rounded(net.Pad(rounded(net.image(2, 3, 6, 5)), ints(*pads), f32(value)))
    y = rounded(net.quantized_conv(x, 2**-5, 3, 4, strides=[2, 1]))
    assert ("Pad" not in ops(net.check(y, tolerance=1e-6))) == is_folded


@pytest.mark.parametrize(
    "equation",
    [
        "bhqd,bhkd->bhqk",
        "bqd,dhk->bhqk",
        "...qd,...dk",
        "b...d,dk->k...b",
        "qd,dk,kh->hq",
        "bqq,bk->qk",
        "q,k->kq",
        "bqd,hk->",
        "qqd->dq",
        "kBq",
        " , q -> q",
    ],
)
@pytest.mark.parametrize("dtype", [f32, np.float64, s8, s64])
def test_einsum(equation, dtype):
    net = Net()
    sizes = {"b": 2, "B": 6, "h": 3, "q": 4, "k": 5, "d": 7, ".": 2}
    terms = equation.replace(" ", "").split("->")[0].split(",")
    arrays = [net.values(*(sizes[label] for label in term), dtype=dtype) for term in terms]
    names = [net.input(x, None if dtype == s64 else "static") for x in arrays]
    expected = np.einsum(equation, *(x.astype(float if dtype == f32 else dtype) for x in arrays))
    y = net.Einsum(*names, equation=equation)
    net.check(y, expected=[expected.astype(dtype)], tolerance=1e-5)


def test_einsum_between_dq_and_q_is_an_integer_product():
    net = Net()
    weights = net.DequantizeLinear(net.values(8, 3, 4, dtype=s8), f32(2**-8))
    y = net.Einsum(net.qdq(net.image(2, 5, 8), 2**-5, u8(120)), weights, equation="bsd,dhk->bhsk")
    assert set(precisions(net.check(net.qdq(y, 2**-5, u8(128))), "Einsum")) == {"int8"}


BAD = {
    "index 3 is out of range": lambda net, x: net.GatherElements(x, [[3]], axis=1),
    "index -3 is out of range": lambda net, x: net.GatherND(x, [[-3, 0]]),
    "index 2 is out of range": lambda net, x: net.ScatterND(x, [[2, 0]], f32([1])),
    "index 7 is out of range": lambda net, x: net.Compress(x, np.arange(8) > 6),
    "do not fit data": lambda net, x: net.GatherElements(x, np.zeros((3, 1), s64), axis=1),
    "with 0 batch axes": lambda net, x: net.GatherND(x, [[0, 0, 0]]),
    "the updates have shape": lambda net, x: net.ScatterND(x, [[0]], f32([1])),
    "do not broadcast": lambda net, x: net.Expand(x, ints(4)),
    "must not be negative": lambda net, x: net.Tile(x, ints(1, -1)),
    "should have 2 values": lambda net, x: net.Tile(x, ints(1)),
    "too many elements|overflows": lambda net, x: net.Tile(x, ints(2**62, 1)),
    "cannot be split": lambda net, x: net.Split(x, ints(1, 1), axis=1, outputs=2)[0],
    "parts of sizes": lambda net, x: net.Split(x, axis=1, outputs=2)[0],
    "negative size": lambda net, x: net.Pad(x, ints(0, -2, 0, -2)),
    "empty axis": lambda net, x: net.Pad(x, ints(-2, 0, 1, 0), mode="edge"),
    "must be one of": lambda net, x: net.Pad(x, ints(0, 0, 0, 0), mode="mirror"),
    "delta is zero": lambda net, x: net.Range(s64(0), net.Size(x), s64(0)),
    "must have rank 4": lambda net, x: net.DepthToSpace(x, blocksize=2),
    "length 3 is out of range": lambda net, x: net.ReverseSequence(x, ints(1, 3, 1)),
    "do not fit a cache": lambda net, x: net.TensorScatter(x, x, ints(0, 1), axis=1),
    "must be a pair": lambda net, x: net.OneHot(x, s64(2), f32([1])),
    "only letters": lambda net, x: net.Einsum(x, equation="i.j"),
    "no input has": lambda net, x: net.Einsum(x, equation="ij->k"),
    "does not fit its term": lambda net, x: net.Einsum(x, equation="ijk"),
    "a diagonal has sides": lambda net, x: net.Einsum(x, equation="ii"),
    "the summed axes": lambda net, x: net.Einsum(x, net.values(3, 2), equation="ij,ij->"),
    "take 2 words": lambda net, x: net.Unpack(net.Cast(x, to=2), s64(4), bits=3),
}


@pytest.mark.parametrize("message", BAD)
@pytest.mark.parametrize("declared", ["static", None])
def test_bad_input_names_its_cause(message, declared):
    net = Net(opset=29 if "words" in message else 24)
    y = BAD[message](net, net.input(net.values(2, 3), declared))
    with pytest.raises(lowbit.Error, match=message):
        net.run(y)
