"""Resizing, transposed convolution, sampling and the rarer pools, against independent results."""

import itertools

import numpy as np
import onnxruntime
import pytest
from building import Net, assert_same, f32, ints, ops, precisions, s8, s64, u8

import lowbit


def peer(net, *outputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    model = net.model(*outputs).SerializeToString()
    return onnxruntime.InferenceSession(model, options).run(None, net.feeds)


def channels_last(net, x):
    """The same values, as a pool leaves them in memory."""
    return net.MaxPool(x, kernel_shape=[1, 1])


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize(
    "mapping",
    ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"],
)
def test_resize_in_both_layouts(mode, mapping):
    # No symmetric position is whole here: next to one, onnx.reference can slip by a pixel.
    net = Net()
    outputs = []
    for channels, antialias in [(1, 0), (3, 1), (21, 0), (70, 1)]:
        x = net.image(2, channels, 7, 9)
        options = {"mode": mode, "coordinate_transformation_mode": mapping}
        if mode != "nearest":
            options |= {"antialias": antialias, "exclude_outside": int(channels > 3)}
        for source in (x, channels_last(net, x)):
            outputs.append(net.Resize(source, "", f32([1, 1, 2.3125, 0.46875]), **options))
            outputs.append(net.Resize(source, "", "", ints(32, 1), axes=[3, 2], **options))
    # The reference evaluates the cubic polynomial in f32.
    net.check(*outputs, tolerance=1e-5 if mode == "cubic" else 2e-6)


def test_resize_of_every_axis_and_to_nothing():
    net = Net()
    x = net.image(2, 3, 4, 5, 6)
    net.check(
        net.Resize(x, "", "", ints(3, 2, 7, 3, 11), mode="linear"),
        net.Resize(x, "", "", ints(2, 3, 0, 5, 6), mode="linear"),
        tolerance=1e-6,
    )


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_cropping_fills_what_lies_outside(mode):
    net = Net()
    options = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 2.0}
    x = channels_last(net, net.image(1, 5, 9, 9))
    region = f32([-0.25, 0.25, 0.75, 1.25])
    y = net.Resize(x, region, "", ints(5, 9), axes=[2, 3], mode=mode, **options)
    expected = np.full((1, 5, 5, 9), 2, f32)
    expected[:, :, 1:, :7] = net.feeds["x0"][:, :, 0:7:2, 2:]
    net.check(y, expected=[expected])


def test_scales_that_f32_cannot_hold():
    net = Net()
    x = np.arange(30, dtype=f32)
    options = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    net.check(net.Resize(net.input(x), "", f32([1 / 3]), **options), expected=[x[::3]])
    assert net.run(net.Resize("x0", "", f32([0.7]))).shape == (21,)


@pytest.mark.parametrize(("op", "opset"), [("Upsample", 7), ("Upsample", 9), ("Resize", 10)])
@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_old_forms_of_resize(op, opset, mode):
    net = Net(opset)
    x, scales = net.image(1, 2, 5, 6), [1, 1, 2.5, 0.75 if opset == 10 else 3]
    add = getattr(net, op)
    y = add(x, scales=f32(scales), mode=mode) if opset == 7 else add(x, f32(scales), mode=mode)
    net.check(y, expected=peer(net, y), tolerance=1e-6)


@pytest.mark.parametrize("zero_point", [u8(100), s8(-3), None])
def test_linear_resize_stays_in_integers(zero_point):
    net = Net()
    x = channels_last(net, net.qdq(net.image(2, 19, 6, 5), 2**-5, s8(5)))
    y = net.Resize(x, "", f32([1, 1, 2, 4]), mode="linear")
    nodes = net.check(y if zero_point is None else net.qdq(y, 2**-6, zero_point))
    assert precisions(nodes, "Resize") == ["int8"]


def transposed_convolution(x, weights, bias, groups, strides, dilations, pads, output_padding):
    """Each tap adds its share to the output, in float64."""
    sizes, kernel = np.array(x.shape[2:]), np.array(weights.shape[2:])
    full = (sizes - 1) * strides + (kernel - 1) * dilations + 1 + output_padding
    y = np.zeros((len(x), groups, weights.shape[1], *full))
    grouped = x.reshape(len(x), groups, -1, *sizes).astype(float)
    for tap in np.ndindex(*kernel):
        starts = np.array(tap) * dilations
        cells = map(slice, starts, starts + (sizes - 1) * strides + 1, strides)
        matrices = weights[(..., *tap)].reshape(groups, -1, weights.shape[1])
        y[(..., *cells)] += np.einsum("ngi...,gio->ngo...", grouped, matrices)
    y = y.reshape(len(x), -1, *full) + bias.reshape(-1, *[1] * len(full))
    return y[(..., *map(slice, pads[0], full - pads[1]))]


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.parametrize("is_quantized", [False, True])
def test_conv_transpose(seed, is_quantized):
    net = Net(seed=seed)
    draw = net.random.integers
    rank, groups = seed % 3 + 1, int(draw(1, 4))
    inputs, outputs = (1, 1) if seed % 5 == 0 else draw(1, 20, 2)
    strides, dilations, pads = draw(1, 5, rank), draw(1, 4, rank), draw(0, 2, (2, rank))
    extra = draw(0, strides)
    x = net.values(2, groups * inputs, *draw(3, 6, rank), dtype=u8)
    weights = net.values(groups * inputs, outputs, *draw(1, 5, rank), dtype=s8)
    scales, points = (2.0 ** draw(-10, -8, outputs)).astype(f32), draw(-5, 5, outputs).astype(s8)
    spread = (-1, *[1] * rank)
    real_weights = (weights.astype(f32) - points.reshape(spread)) * scales.reshape(spread)
    real_x, bias = (x.astype(f32) - 120) / 32, (draw(-99, 99, groups * outputs) / 64).astype(f32)
    expected = transposed_convolution(
        real_x, real_weights, bias, groups, strides, dilations, pads, extra
    )
    operands = [net.input(real_x), real_weights]
    if is_quantized:
        operands[0] = net.qdq(operands[0], 1 / 32, u8(120))
        operands[1] = net.DequantizeLinear(weights, scales, points, axis=1)
    window = {"strides": strides, "dilations": dilations, "output_padding": extra}
    y = net.ConvTranspose(*operands, bias, group=groups, pads=pads.ravel(), **window)
    if not is_quantized:
        wide = [net.input(real_x.astype(float)), real_weights.astype(float), bias.astype(float)]
        exact = net.ConvTranspose(*wide, group=groups, pads=pads.ravel(), **window)
        net.check(exact, expected=[expected])
    if is_quantized:
        y = net.qdq(y, 1 / 16, s8(3))
        expected = (np.clip(np.rint(expected * 16) + 3, -128, 127) - 3) / 16
    nodes = net.check(y, expected=[expected.astype(f32)], tolerance=0 if is_quantized else 1e-6)
    assert precisions(nodes, "ConvTranspose") == ["int8" if is_quantized else "f32"]


@pytest.mark.parametrize(
    "options",
    [
        {"auto_pad": "SAME_UPPER"},
        {"auto_pad": "SAME_LOWER"},
        {"output_shape": [8, 12]},
        {"output_shape": [10, 11], "auto_pad": "SAME_UPPER"},
    ],
)
def test_conv_transpose_sizes_and_fusions(options):
    net = Net()
    y = net.ConvTranspose(
        net.image(2, 4, 4, 5), net.values(4, 3, 3, 4), strides=[2, 2], group=2, **options
    )
    y = net.Relu(net.BatchNormalization(y, *np.abs(net.values(4, 6))))
    assert len(ops(net.check(y, expected=peer(net, y), tolerance=1e-6))) == 1


@pytest.mark.parametrize("storage_order", [0, 1])
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_max_pool_indices(storage_order, rank):
    net = Net()
    x = net.input(net.random.integers(0, 4, (2, 3, *[7, 6, 5][:rank])).astype(f32))
    window = {"kernel_shape": [3] * rank, "strides": [2] * rank, "pads": [1] * 2 * rank}
    outputs = net.MaxPool(x, storage_order=storage_order, outputs=2, **window)
    net.check(*outputs, expected=peer(net, *outputs))


@pytest.mark.parametrize("dtype", [np.float16, f32, np.float64])
def test_norm_pools_and_lrn(dtype):
    net = Net()
    x = net.values(2, 6, 4, 6, dtype=dtype)
    name, wide = net.input(x), x.astype(float)
    squares = np.pad(wide**2, [(0, 0), (1, 2), (0, 0), (0, 0)])
    sums = sum(squares[:, i : i + 6] for i in range(4))
    windows = wide.reshape(2, 6, 2, 2, 2, 3)
    window = {"kernel_shape": [2, 3], "strides": [2, 3]}
    results = {
        net.GlobalLpPool(name, p=3): (np.abs(wide) ** 3).sum((2, 3), keepdims=True) ** (1 / 3),
        net.LpPool(name, **window): np.sqrt((windows**2).sum((3, 5))),
        net.MaxPool(name, **window): windows.max((3, 5)),
        net.AveragePool(name, **window): windows.mean((3, 5)),
        net.LRN(name, size=4, alpha=0.5, beta=0.25): wide / (1 + sums / 8) ** 0.25,
        net.LRN(channels_last(net, name), size=4, alpha=0.5): wide / (1 + sums / 8) ** 0.75,
    }
    expected = [y.astype(dtype) for y in results.values()]
    net.check(*results, expected=expected, tolerance=4 * np.finfo(dtype).eps)


@pytest.mark.parametrize("include", [0, 1])
def test_average_pool_of_f64_counts_padding_as_f32_does(include):
    net = Net()
    x = net.image(1, 2, 6, 7)
    window = {"kernel_shape": [3, 2], "strides": [2, 3], "dilations": [1, 2], "pads": [1, 1, 1, 0]}
    window |= {"ceil_mode": 1, "count_include_pad": include}
    wide = net.run(net.AveragePool(net.Cast(x, to=11), **window))
    assert_same(wide.astype(f32), net.run(net.AveragePool(x, **window)), 1e-6)


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
def test_grid_sample(padding):
    net = Net()
    outputs = []
    for mode, aligned, rank in itertools.product(["linear", "nearest", "cubic"], [0, 1], [2, 3]):
        if (mode, rank) == ("cubic", 3):
            continue
        x, grid = net.image(2, 19, *[5, 4, 3][:rank]), net.image(2, *[3, 6, 2][:rank], rank)
        options = {"mode": mode, "padding_mode": padding, "align_corners": aligned}
        outputs.append(net.GridSample(x, grid, **options))
    net.check(*outputs, expected=peer(net, *outputs), tolerance=1e-5)


def test_a_grid_that_is_not_finite_lies_outside():
    net = Net()
    grid = f32([[[[np.nan, 0], [np.inf, 0], [0, -3e38]]]])
    net.check(net.GridSample(net.image(1, 1, 3, 3), grid), expected=[np.zeros((1, 1, 1, 3), f32)])


def test_regions_of_f64():
    net = Net()
    # A plane is its own interpolation, and f32 could not tell its pixels apart.
    plane = lambda y, x: 1 + 1e-9 * (3 * y + x)  # noqa: E731
    x = net.input(plane(*np.indices((8, 9)))[None, None])
    pooled = net.MaxRoiPool(x, np.array([[0.0, 1, 2, 4, 5]]), pooled_shape=[1, 2])
    aligned = net.RoiAlign(x, np.array([[1.1, 2.3, 4.7, 5.9]]), np.array([0]), output_width=2)
    expected = [plane(5, np.array([[[[2, 4]]]])), plane(3.6, np.array([[[[1.5, 3.3]]]]))]
    net.check(pooled, aligned, expected=expected, tolerance=1e-14)


def test_regions():
    net = Net()
    x = net.image(2, 19, 12, 15)
    corners = np.sort(net.random.uniform(-8, 36, (30, 2, 2)), axis=1).reshape(30, 4).astype(f32)
    items = net.random.integers(0, 2, 30)
    listed = np.column_stack([items, corners]).astype(f32)
    outputs = [net.MaxRoiPool(x, listed, pooled_shape=[3, 2], spatial_scale=0.5)]
    mappings = ["half_pixel", "output_half_pixel"]
    for mode, samples, mapping in itertools.product(["avg", "max"], [0, 2], mappings):
        options = {"output_height": 3, "output_width": 2, "spatial_scale": 0.5, "mode": mode}
        options |= {"sampling_ratio": samples, "coordinate_transformation_mode": mapping}
        outputs.append(net.RoiAlign(x, corners, items, **options))
    net.check(*outputs, expected=peer(net, *outputs), tolerance=1e-5)


@pytest.mark.parametrize("is_centered", [0, 1])
@pytest.mark.parametrize("least_score", [0.0, 9.0])
def test_non_max_suppression(is_centered, least_score):
    net = Net()
    boxes = net.input(net.random.uniform(0, 9, (2, 200, 4)).astype(f32))
    limits = [ints(40), f32([0.3]), f32([least_score])]
    y = net.NonMaxSuppression(boxes, net.image(2, 3, 200), *limits, center_point_box=is_centered)
    net.check(y, expected=peer(net, y))


BOX = f32([[0, 0, 1, 1]])
BAD = {
    "positive and finite": lambda net, x: net.Resize(x, "", f32([1, 1, np.nan, 1])),
    "cells": lambda net, x: net.Resize(x, "", f32([1, 1, 1e30, 1])),
    "for 4 axes": lambda net, x: net.Resize(x, "", f32([2, 2])),
    "both be given": lambda net, x: net.Resize(x, "", f32([1] * 4), ints(1, 2, 3, 3)),
    "cannot resize": lambda net, x: net.Resize(x, "", "", ints(1, 2, -3, 3)),
    "weights expect 3": lambda net, x: net.ConvTranspose(x, net.values(3, 1, 2, 2)),
    "groups do not divide": lambda net, x: net.ConvTranspose(x, net.values(2, 1, 2, 2), group=3),
    "padding takes": lambda net, x: net.ConvTranspose(x, net.values(2, 1, 2, 2), pads=[3] * 4),
    "does not fit": lambda net, x: net.GridSample(x, net.values(1, 2, 2, 3)),
    "batch index 1": lambda net, x: net.RoiAlign(x, BOX, ints(1)),
    "far outside": lambda net, x: net.RoiAlign(x, BOX * f32(1e20), ints(0)),
    "5 columns": lambda net, x: net.MaxRoiPool(x, BOX, pooled_shape=[1, 1]),
    "do not fit scores": lambda net, x: net.NonMaxSuppression(x, x, s64(1)),
    "at least 1": lambda net, x: net.GlobalLpPool(x, p=0),
}


@pytest.mark.parametrize("message", BAD)
@pytest.mark.parametrize("declared", ["static", None])
def test_bad_input_names_its_cause(message, declared):
    net = Net()
    y = BAD[message](net, net.input(net.values(1, 2, 3, 3), declared))
    with pytest.raises(lowbit.Error, match=message):
        net.run(y)
