"""Quantized values and constants: the integer kernels run, and give what float64 does."""

import builder_references as reference
import numpy as np
import pytest
from builder_references import close

import lowbit
from lowbit import Encoding, QuantizedTensor, QuantParams

OUTPUT = Encoding(np.uint8, 0.11, 120)


def activations(x, dtype=np.uint8):
    return lowbit.quantize_per_tensor(x, 0.03, 125 if dtype == np.uint8 else -3, dtype)


def per_channel(w, axis=0):
    scales = abs(np.moveaxis(w, axis, 0)).reshape(w.shape[axis], -1).max(1) / 127
    return lowbit.quantize_per_channel(
        w, np.float64(scales), np.zeros(len(scales), int), axis, np.int8
    )


def real(tensor):
    return np.float64(tensor.dequantize())


def assert_rounds_to(levels, expected, encoding=OUTPUT):
    """Each level is the nearest one, unless the real number is next to a tie."""
    assert levels.dtype == encoding.dtype
    limits = np.iinfo(levels.dtype)
    exact = np.clip(expected / encoding.scale + encoding.zero_point, limits.min, limits.max)
    assert levels.shape == exact.shape
    assert abs(levels - exact).max() < 0.501


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("layout", ["krsc", "gkrsc"])
def test_convolution_with_a_bias_in_units_of_the_sums(run, normal, dtype, layout):
    x, w = activations(normal(2, 7, 7, 8), dtype), per_channel(normal(16, 3, 3, 8) / 3)
    bias = np.int32(normal(16) * 5000)
    given = w if layout == "krsc" else w.reshape(1, 16, 3, 3, 8)
    y = run(
        lambda g, x: g.convolution(
            x, given, bias, padding=1, layout=layout, min=0, encoding=OUTPUT
        ),
        x,
    )
    sums = (
        reference.convolution(real(x), real(w), padding=(1, 1)) + bias * w.params.scales * x.scale
    )
    assert_rounds_to(y, np.maximum(sums, 0))
    assert [node.precision for node in run.nodes] == ["int8"]


def test_the_other_operators_run_on_integers(run, normal):
    x, other = activations(normal(1, 6, 6, 4)), activations(normal(1, 6, 6, 4), np.int8)
    w, matrix, bias = per_channel(normal(4, 2, 2, 4)), per_channel(normal(4, 5), 1), normal(5)
    a, b = real(x), real(other)
    cases = [
        (lambda g, x, y: g.add(x, y), a + b),
        (lambda g, x, y: g.subtract(x, y), a - b),
        (lambda g, x, y: g.multiply(x, y), a * b),
        (lambda g, x, y: g.matmul(x, y, transposed=True), a @ b.mT),
        (lambda g, x, _: g.matmul(x, matrix, bias), a @ real(matrix) + bias),
        (lambda g, x, _: g.silu(x), a * reference.sigmoid(a)),
        (lambda g, x, _: g.average_pool(x, 2), reference.windows(a, (2, 2), 1, 0, 0).mean((3, 4))),
        (lambda g, x, _: g.reduce("mean", x, [1, 2]), a.mean((1, 2))),
        (
            lambda g, x, _: g.transposed_convolution(x, w, strides=2),
            reference.transposed_convolution(a, real(w), 1, 2),
        ),
    ]
    for function, expected in cases:
        y = run(lambda g, *inputs, f=function: g.quantize(f(g, *inputs), OUTPUT), x, other)
        assert_rounds_to(y, expected)
        assert [node.precision for node in run.nodes] == ["int8"]


def test_a_maximum_keeps_the_encoding_and_the_rest_gives_floats(run, normal):
    x = activations(normal(1, 4, 4, 3))
    largest, chances, levels = run(
        lambda g, x: [g.max_pool(x, 2), g.softmax(x), g.cast(g.int_repr(x), np.int32)], x
    )
    np.testing.assert_array_equal(
        largest, reference.windows(x.int_repr(), (2, 2), 1, 0, 0).max((3, 4))
    )
    close(chances, reference.softmax(real(x)))
    np.testing.assert_array_equal(levels, x.int_repr())


def test_parts_of_different_encodings_are_joined_as_floats(run, normal):
    a, b = activations(normal(2, 3)), activations(normal(2, 3), np.int8)
    close(run(lambda g, *parts: g.concat(parts, 0), a, b), np.concatenate([real(a), real(b)]))


def low_bit_matrix(w, dtype, block):
    top = {"int8": 127, "int4": 7, "uint4": 7, "int2": 1}[dtype]
    scales = np.float64(abs(w).reshape(len(w), -1, block or w.shape[1]).max(-1) / top)
    zeros = np.full(scales.shape, 8 if dtype == "uint4" else 0)
    if block:
        return lowbit.quantize(w, dtype, QuantParams.per_block(scales, zeros, 1, block))
    return lowbit.quantize(w, dtype, QuantParams.per_channel(scales[:, 0], zeros[:, 0], 0))


@pytest.mark.parametrize("dtype", ["int8", "int4", "uint4", "int2"])
@pytest.mark.parametrize("block", [0, 32])
@pytest.mark.parametrize("transposed", [False, True])
def test_low_bit_weights_reach_their_kernels(run, normal, dtype, block, transposed):
    x, w, bias = normal(5, 64), low_bit_matrix(normal(24, 64), dtype, block), normal(24)
    given = w if transposed else w.permute(1, 0)
    expected = np.maximum(x @ real(w).T + bias, 0)
    for quantize_input, precision in ((False, "f32"), (True, "int8")):
        options = {"transposed": transposed, "quantize_input": quantize_input, "min": 0}
        y = run(lambda g, x, o=options: g.matmul(x, given, bias, **o), x)
        assert [node.precision for node in run.nodes] == [precision]
        # Rounding moves each input by half a step at most.
        bound = quantize_input * abs(x).max(1, keepdims=True) / 254 * abs(real(w)).sum(1) + 1e-4
        assert (abs(y - expected) <= bound).all()
        np.testing.assert_array_equal(y, lowbit.MatMul(given, bias, **options)(x))


def test_a_quantized_table_stays_small(run, normal):
    table, tokens = low_bit_matrix(normal(50, 64), "int4", 32), np.array([[3, 49, 0]])
    close(run(lambda g, tokens: g.gather(table, tokens), tokens), real(table)[tokens])
    assert "quantized" in run.nodes[0].kernel


@pytest.mark.parametrize(("cell", "rows"), [("lstm", 128), ("gru", 96)])
@pytest.mark.parametrize(("dtype", "block"), [("int8", 0), ("uint4", 16)])
def test_recurrent_layers_in_integers(run, normal, cell, rows, dtype, block):
    x, zeros = normal(6, 2, 32), np.zeros((2, 32))
    w, u = (low_bit_matrix(normal(rows, 32) / 6, dtype, block) for _ in range(2))
    expected = reference.recurrent(cell, x, real(w), real(u), 0, 0, zeros, zeros)[0]
    exact = run(lambda g, x: g.recurrent(cell, x, w, u, quantize_input=False)[0], x)
    rounded = run(lambda g, x: g.recurrent(cell, x, w, u)[0], x)
    alone = run(lambda g, x: g.recurrent(cell, x, w, u)[0], x[:, :1])
    np.testing.assert_array_equal(alone, rounded[:, :1])
    close(exact, expected)
    close(rounded, expected, 0.02)
    assert not np.array_equal(exact, rounded)


@pytest.mark.parametrize("form", ["float32", "float16", "int8", "int4", 8, 4, 2])
def test_embedding_bags(run, normal, form):
    table, bits = normal(9, 64), form if isinstance(form, int) else None
    if bits:
        table = lowbit.pack_embeddings(table, bits)
        rows = np.float64(lowbit.unpack_embeddings(table, bits))
    else:
        table = table.astype(form) if "float" in form else low_bit_matrix(table, form, 32)
        rows = np.float64(table) if "float" in form else real(table)
    indices, offsets, weights = np.int32([3, 8, 0, 3, 5]), np.array([0, 3, 3]), normal(5)

    def bags(g, indices, offsets, weights):
        shared = g.constant(table, borrow=True)
        return [
            g.embedding_bag(shared, indices, offsets, weights, bits=bits),
            g.embedding_bag(
                shared, g.unsqueeze(indices, 0), mode="mean", padding_index=-1, bits=bits
            ),
            g.embedding_bag(
                shared, indices, offsets, mode="max", include_last_offset=True, bits=bits
            ),
        ]

    sums, mean, largest = run(bags, indices, offsets, weights)
    close(sums, [part.sum(0) for part in np.split(rows[indices] * weights[:, None], [3, 3])])
    close(mean, [rows[[3, 0, 3, 5]].mean(0)])
    close(largest, [rows[[3, 8, 0]].max(0), np.zeros(64)])
    assert [node.op for node in run.nodes] == ["EmbeddingBag"] * 3
    with pytest.raises(lowbit.InvalidArgumentError, match=r"EmbeddingBag.*index 9"):
        run(bags, indices + 1, offsets, weights)


def test_encodings_are_declared_and_can_be_put_on_integers():
    g = lowbit.GraphBuilder()
    x = g.with_encoding(g.input("x", np.int8, [2]), Encoding(np.int8, 0.5, 1))
    half = QuantizedTensor(np.int8([2, 4]), QuantParams.per_tensor(0.25, 0))
    g.output("y", g.add(x, half, encoding=Encoding(np.int16, 0.25, -5)))
    session = g.build()
    assert [(y.scale, y.zero_point) for y in session.get_outputs()] == [(0.25, -5)]
    assert session.run(None, {"x": np.int8([3, -7])})[0].tolist() == [1, -17]
