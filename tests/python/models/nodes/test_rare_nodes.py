"""Unique, Det, the losses, sparse constants, and operators between images and their windows."""

import numpy as np
import onnx
import pytest
from building import Net, assert_same, f32, ints, ops
from graph_text import check_with_peer, load
from onnx import helper, numpy_helper

import lowbit


@pytest.mark.parametrize("axis", [None, 0, -1])
@pytest.mark.parametrize("dtype", [np.int8, np.uint64, np.float16, np.float64, bool])
@pytest.mark.parametrize("is_sorted", [0, 1])
def test_unique(axis, dtype, is_sorted):
    net = Net()
    x = net.random.integers(-1, 2, (3, 2, 4)).astype(dtype)[[0, 1, 0, 2, 1]][..., [3, 0, 1, 3, 2]]
    values, firsts, inverse, counts = np.unique(x, True, True, True, axis)
    order = np.arange(len(firsts)) if is_sorted else np.argsort(firsts)
    expected = [
        values.take(order, axis),
        firsts[order],
        np.argsort(order)[inverse.ravel()],
        counts[order],
    ]
    options = {} if axis is None else {"axis": axis}
    net.check(*net.Unique(net.input(x), outputs=4, sorted=is_sorted, **options), expected=expected)


def test_unique_of_odd_values_and_of_none():
    net = Net()
    x = net.input(f32([np.nan, 0, -np.inf, -0.0, -np.nan, np.inf]), ["n"])
    values, _, _, counts = net.Unique(x, outputs=4)
    net.check(values, counts, expected=[f32([-np.inf, 0, np.inf, np.nan]), ints(1, 2, 1, 2)])
    net.feeds[x] = f32([])
    net.check(values, counts, expected=[f32([]), ints()])


@pytest.mark.parametrize("order", [0, 1, 2, 3, 17])
def test_determinants(order):
    net = Net()
    x = net.values(2, 3, order, order, dtype=np.float64)
    net.check(net.Det(net.input(x)), expected=[np.linalg.det(x)], tolerance=1e-13)


def test_determinants_that_need_care():
    net = Net()
    x = np.array(
        [np.eye(4)[::-1][[1, 0, 2, 3]], np.ones((4, 4)), np.diag(2.0 ** ints(900, 900, -900, -900))]
    )
    net.check(net.Det(net.input(x)), expected=[np.array([-1.0, 0, 1])])


@pytest.mark.parametrize("image", [(9,), (7, 8), (5, 4, 6)])
def test_columns_are_summed_into_an_image(image):
    net, axes = Net(), len(image)
    steps = {"pads": [1] * axes + [0] * axes, "strides": [2] * axes, "dilations": [2] * axes}
    windows = [(size + 1 - 3) // 2 + 1 for size in image]
    columns = net.values(2, 3, *[2] * axes, *windows)
    padded = np.zeros((2, 3, *(size + 1 for size in image)))
    for tap in np.ndindex(*[2] * axes):
        cells = [
            slice(2 * at, 2 * at + 2 * count, 2) for at, count in zip(tap, windows, strict=True)
        ]
        padded[(..., *cells)] += columns[(slice(None), slice(None), *tap)]
    x = net.input(columns.reshape(2, 3 * 2**axes, -1))
    y = net.Col2Im(x, ints(*image), ints(*[2] * axes), **steps)
    net.check(y, expected=[padded[(..., *[slice(1, None)] * axes)].astype(f32)], tolerance=1e-6)


@pytest.mark.parametrize(("group", "offset_group"), [(1, 1), (2, 3), (3, 1), (1, 6)])
def test_deformable_convolution(group, offset_group):
    net = Net(22)
    offsets = net.values(2, offset_group * 12, 4, 5) * 2
    y = net.DeformConv(
        net.image(2, 6, 7, 6), net.values(6, 6 // group, 3, 2), net.input(offsets), net.values(6),
        net.image(2, offset_group * 6, 4, 5),
        group=group, offset_group=offset_group, pads=[1, 0, 1, 1], strides=[2, 1], dilations=[1, 2],
    )  # fmt: skip
    check_with_peer(net.model(net.Relu(y)), net.feeds, tolerance=1e-5)


@pytest.mark.parametrize("sizes", [(9,), (4, 5, 6)])
def test_whole_offsets_shift_a_convolution(sizes):
    net, axes = Net(22), len(sizes)
    x, weights = net.values(1, 4, *sizes), net.values(3, 4, *[2] * axes)
    offsets = np.zeros((1, 2**axes, axes, *[size - 1 for size in sizes]), f32)
    offsets[:, :, 0] = 1
    y = net.DeformConv(net.input(x), weights, offsets.reshape(1, -1, *offsets.shape[3:]))
    shifted = np.concatenate([x[:, :, 1:], 0 * x[:, :, :1]], 2)
    net.check(y, expected=[convolved(shifted, weights)], tolerance=1e-5)


def convolved(x, weights):
    net = Net()
    return net.reference(net.Conv(x, weights))[0]


def test_unpooling_puts_the_maxima_back():
    net, window = Net(), {"kernel_shape": [2, 3], "strides": [2, 3]}
    x = net.image(2, 3, 6, 9)
    y = net.MaxUnpool(*net.MaxPool(x, outputs=2, **window), **window)
    blocks = net.feeds[x].reshape(2, 3, 3, 2, 3, 3)
    expected = np.where(blocks == blocks.max((3, 5), keepdims=True), blocks, 0)
    net.check(y, expected=[expected.reshape(2, 3, 6, 9)])


@pytest.mark.parametrize("size", [(2, 3, 4, 5), (2, 1, 3, 4, 2)])
@pytest.mark.parametrize("align_corners", [0, 1])
def test_an_affine_grid_samples_an_image(size, align_corners):
    net = Net()
    x = net.image(*size)
    grid = net.AffineGrid(
        net.image(2, len(size) - 2, len(size) - 1), net.Shape(x), align_corners=align_corners
    )
    check_with_peer(net.model(grid, net.GridSample(x, grid)), net.feeds, tolerance=1e-5)


def test_an_ignored_target_adds_nothing_even_where_its_scores_are_infinite():
    net = Net()
    scores = f32([[-np.inf, -1], [-2, -3], [-4, -5]])
    y = net.NegativeLogLikelihoodLoss(
        net.input(scores), ints(-100, 1, 0), f32([1, 3]), ignore_index=-100
    )
    net.check(y, expected=[f32((3 * 3 + 4) / 4)])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda n: n.Det(n.image(2, 3)), "must be square matrices"),
        (lambda n: n.Col2Im(n.image(1, 4, 5), ints(3, 3), ints(2, 2)), r"channels \* 4, 4\]"),
        (lambda n: n.Col2Im(n.image(1, 4, 4), ints(3), ints(2, 2)), "needs rank 4"),
        (lambda n: n.MaxUnpool(n.image(1, 1, 1), ints(2)[None, None], kernel_shape=[2]), "index 2"),
        (
            lambda n: n.MaxUnpool(n.image(1, 1, 1), ints(-1)[None, None], kernel_shape=[2]),
            "index -1",
        ),
        (lambda n: n.AffineGrid(n.image(2, 2, 3), ints(1, 1, 2, 2)), r"must be \[1, 2, 3\]"),
        (
            lambda n: n.DeformConv(n.image(1, 1, 3), n.values(1, 1, 2), n.image(1, 3, 2)),
            "offsets have",
        ),
        (lambda n: n.SoftmaxCrossEntropyLoss(n.image(1, 3), ints(3)), "out of range"),
    ],
)
def test_invalid_nodes(build, message):
    net = Net(22)
    with pytest.raises(lowbit.Error, match=message):
        net.run(build(net))


def sparse(values, indices, shape):
    return helper.make_sparse_tensor(
        numpy_helper.from_array(values, "w"), numpy_helper.from_array(indices), shape
    )


@pytest.mark.parametrize("indices", [ints(1, 5), np.array([[0, 1], [1, 2]])])
def test_sparse_constants(indices):
    net, tensor = Net(), sparse(f32([7, 8]), indices, [2, 3])
    model = net.model(
        net.Constant(sparse_value=tensor), net.Relu(net.MatMul(net.input(f32([[1, 2]])), "w"))
    )
    model.graph.sparse_initializer.append(tensor)
    session = load(model)
    dense, product = session.run(None, net.feeds)
    assert_same(dense, f32([[0, 7, 0], [0, 0, 8]]))
    assert_same(product, f32([[0, 7, 16]]))
    assert ops(session.describe()) == ["MatMul+Relu"]


@pytest.mark.parametrize("indices", [ints(6), ints(-1), np.array([[0, 3]]), ints(1, 2)])
def test_a_sparse_index_is_checked(indices):
    net = Net()
    with pytest.raises(lowbit.InvalidModelError, match=r"out of range|indices have shape"):
        net.session(net.Constant(sparse_value=sparse(f32([7]), indices, [2, 3])))


def test_the_quantizer_reads_sparse_weights(tmp_path):
    net = Net()
    model = net.model(net.MatMul(net.image(2, 64), "w"))
    model.graph.sparse_initializer.append(sparse(net.values(2048), np.arange(2048) * 2, [64, 64]))
    onnx.save(model, tmp_path / "a.onnx")
    lowbit.quantize_model(tmp_path / "a.onnx", tmp_path / "b.onnx", mode="weight8")
    (actual,) = lowbit.InferenceSession(tmp_path / "b.onnx", threads=1).run(None, net.feeds)
    assert_same(actual, load(model).run(None, net.feeds)[0], 0.02)
