"""Quantized models: their results, and that they reach the integer kernels."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from tflite_building import (
    RELU,
    RELU6,
    VALID,
    Graph,
    LiteRT,
    check,
    ints,
    levels,
    load,
    normal,
    operators,
    run,
    table,
)
from tflite_cases import ENCODINGS, PRODUCTS, WINDOW, activations, product, result, weights_and_bias


@pytest.mark.parametrize("dtype", ENCODINGS)
@pytest.mark.parametrize("name", PRODUCTS)
def test_a_product_is_within_a_step_of_litert(name, dtype):
    session = check(product(name, dtype), steps=1)
    if dtype != np.int16:
        assert {node.precision for node in session.describe()} == {"int8"}


POOL = {"options": "Pool2D", "filterHeight": 3, "filterWidth": 2, **WINDOW}
OTHERS = {
    "ADD": (2, True, [], {"options": "Add", "fusedActivationFunction": RELU}),
    "SUB": (2, True, [], {"options": "Sub"}),
    "MUL": (2, True, [], {"options": "Mul"}),
    "MAXIMUM": (2, False, [], {}),
    "MEAN": (1, True, [ints(1, 2)], {"options": "Reducer"}),
    "AVERAGE_POOL_2D": (1, False, [], POOL),
    "MAX_POOL_2D": (1, False, [], POOL),
    "PAD": (1, False, [ints([0, 0], [1, 2], [0, 1], [2, 0])], {}),
    "RESIZE_BILINEAR": (1, False, [ints(14, 12)], {"options": "ResizeBilinear"}),
    "HARD_SWISH": (1, True, [], {}),
    "LEAKY_RELU": (1, True, [], {"options": "LeakyRelu", "alpha": 0.2}),
    "RELU6": (1, False, [], {}),
    "QUANTIZE": (1, True, [], {}),
}


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("name", OTHERS)
def test_another_operator_is_within_a_step_and_stays_in_integers(name, dtype):
    graph, (count, rescales, constants, details) = Graph(), OTHERS[name]
    inputs = [activations(graph, dtype, 2, 7, 6, 4, seed=seed) for seed in range(count)]
    graph.op(name, *inputs, *constants, out=result(graph, dtype) if rescales else None, **details)
    assert len(operators(check(graph, steps=1))) == 1


@pytest.mark.parametrize(
    ("name", "encoding", "details"),
    [
        ("LOGISTIC", (1 / 256, -128), {}),
        ("TANH", (1 / 128, 0), {}),
        ("L2_NORMALIZATION", (1 / 128, 0), {"options": "L2Norm"}),
        ("SOFTMAX", (1 / 256, -128), {"options": "Softmax", "beta": 1.0}),
    ],
)
def test_a_function_with_a_fixed_range(name, encoding, details):
    graph = Graph()
    x = activations(graph, np.int8, 30, 8)
    graph.op(name, x, out=graph.tensor(np.int8, (), *encoding), **details)
    check(graph, steps=1)


def test_joined_inputs_are_requantized():
    graph = Graph()
    parts = [graph.input(levels(np.uint8, 3, 4), scale, 100) for scale in (0.02, 0.03)]
    graph.op("CONCATENATION", *parts, options="Concatenation", axis=1)
    check(graph, steps=1)


def test_a_residual_block_with_padding_is_fused():
    graph = Graph()
    x = activations(graph, np.int8, 1, 9, 9, 8)
    margins = ints([0, 0], [1, 1], [1, 1], [0, 0])
    window = {"padding": VALID, "strideH": 1, "strideW": 1}
    layer = graph.op("PAD", x, margins), *weights_and_bias(graph, np.int8, (8, 3, 3, 8), 0)
    y = graph.op("CONV_2D", *layer, out=result(graph, np.int8, 3), options="Conv2D", **window)
    y = graph.op("ADD", y, x, options="Add", fusedActivationFunction=RELU6)
    least = graph.constant(np.int8(-128), 0.075, 2)
    y = graph.op("PADV2", y, margins, least)
    graph.op("MAX_POOL_2D", y, options="Pool2D", filterHeight=3, filterWidth=3, **window)
    assert len(operators(check(graph, steps=1))) == 2


def error(values, exact):
    return np.sqrt(np.mean((values - exact) ** 2) / np.mean(exact**2))


def dynamic_layer(stored, scales, x, shape, name, *, as_floats=False, **details):
    graph = Graph()
    real = np.float32(stored * scales.reshape(-1, *[1] * (stored.ndim - 1)))
    weights = real if as_floats else graph.constant(stored, scales)
    inputs = graph.input(x), weights, normal(len(stored))
    graph.op(name, *inputs, out=graph.tensor(shape=shape), **details)
    return graph


@pytest.mark.parametrize(
    ("name", "kernel", "shape", "details"),
    [
        ("FULLY_CONNECTED", (), (3, 7, 6, 16), {"options": "FullyConnected", "keepNumDims": True}),
        ("CONV_2D", (1, 1), (3, 7, 6, 16), {"options": "Conv2D", **WINDOW, "strideH": 1}),
        ("CONV_2D", (3, 2), (3, 4, 6, 16), {"options": "Conv2D", **WINDOW}),
        ("CONV_2D", (3, 2), (3, 3, 5, 16), {"options": "Conv2D", **WINDOW, "padding": VALID}),
    ],
)
def test_dynamic_range_is_as_near_to_float_as_litert(name, kernel, shape, details):
    """The inputs lean to one side, so a zero point matters, and each image has its own size."""
    x = (normal(3, 7, 6, 32) + 2) * np.float32([1, 100, 0.01]).reshape(3, 1, 1, 1)
    layer = levels(np.int8, 16, *kernel, 32), np.linspace(0.01, 0.02, 16, dtype=np.float32)
    graph = dynamic_layer(*layer, x, shape, name, **details)
    (exact,) = LiteRT(dynamic_layer(*layer, x, shape, name, as_floats=True, **details))([x])
    session = load(graph)
    (ours,), (theirs,) = run(session, [x]), LiteRT(graph, xnnpack=True)([x])
    for image in range(3):
        assert error(ours[image], exact[image]) < 1.05 * error(theirs[image], exact[image])
    heaviest = max(session.describe(), key=lambda node: node.operations)
    assert heaviest.precision == "int8"
    (alone,) = run(load(dynamic_layer(*layer, x[2:], shape, name, **details)), [x[2:]])
    np.testing.assert_array_equal(alone, ours[2:])


def four_bit_weights(graph, block):
    """A tensor of [16, 64], and its real values."""
    stored = levels(np.int8, 16, 64) >> 4
    scales = np.float16(abs(normal(16, 64 // block)) + 0.1)
    real = stored * np.repeat(np.float64(scales), block, axis=1)
    if block == 64:
        return graph.nibbles(stored, scales[:, 0]), real
    tensor = graph.nibbles(stored)
    graph.table.tensors[tensor].quantization = table(
        "QuantizationParameters",
        detailsType=schema.QuantizationDetails.BlockwiseQuantization,
        details=table(
            "BlockwiseQuantization", scales=graph.constant(scales), zeroPoints=-1, blockSize=block
        ),
    )
    return tensor, real


@pytest.mark.parametrize("block", [64, 32])
def test_four_bit_weights(block):
    graph, x, rows = Graph(), normal(5, 64), ints(3, 15, 0)
    weights, real = four_bit_weights(graph, block)
    data, floats = graph.input(x), graph.op("DEQUANTIZE", weights, out=graph.tensor())
    graph.giving(
        graph.op("FULLY_CONNECTED", data, weights, None, options="FullyConnected"),
        graph.op("FULLY_CONNECTED", data, floats, None, options="FullyConnected"),
        graph.op("EMBEDDING_LOOKUP", graph.input(rows), weights, out=graph.tensor()),
    )
    session = load(graph)
    dynamic, weight_only, looked_up = run(session, graph.feeds)
    # Each input is off by half a step at most, independently of the others.
    half_step = abs(x).max(axis=1, keepdims=True) / 254
    deviation = half_step / np.sqrt(3) * np.linalg.norm(real, axis=1)
    assert 0.1 < (abs(dynamic - x @ real.T) / deviation).max() < 4
    assert error(weight_only, x @ real.T) < 1e-6
    np.testing.assert_array_equal(looked_up, real[rows])
    kernels = [node.kernel.split("/")[0] for node in session.describe()]
    assert kernels == ["w4-integer", "w4-gemm", "quantized-gather"]


def test_four_bit_weights_between_8_bit_activations():
    graph = Graph()
    weights = graph.nibbles(levels(np.int8, 6, 3, 3, 4) >> 4, np.linspace(0.01, 0.03, 6))
    inputs = activations(graph, np.int8, 1, 5, 5, 4), weights, np.zeros(6, np.int32)
    graph.op("CONV_2D", *inputs, out=result(graph, np.int8), options="Conv2D", **WINDOW)
    assert [node.precision for node in check(graph, steps=1).describe()] == ["int8"]


def test_half_weights():
    graph = Graph()
    halves = np.float16(normal(5, 3, 2, 4)), np.float16(normal(5))
    weights = [graph.op("DEQUANTIZE", each, out=graph.tensor(shape=each.shape)) for each in halves]
    graph.op("CONV_2D", graph.input(normal(1, 7, 6, 4)), *weights, options="Conv2D", **WINDOW)
    assert operators(check(graph)) == ["CONV_2D"]
