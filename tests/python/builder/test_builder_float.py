"""Each typed method on floats, against float64, with fixed and with free axes."""

import math
import typing

import builder_references as reference
import numpy as np
import pytest
from builder_references import close

import lowbit
from lowbit._builder.elementwise import Binary, Unary

erf = np.vectorize(math.erf)
UNARY = {
    "negate": np.negative,
    "reciprocal_sqrt": lambda x: x**-0.5,
    "cube_root": np.cbrt,
    "erf": erf,
    "sigmoid": reference.sigmoid,
    "silu": lambda x: x * reference.sigmoid(x),
    "gelu": lambda x: x * (1 + erf(x / 2**0.5)) / 2,
    "gelu_tanh": lambda x: x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2,
    "hard_sigmoid": lambda x: np.clip(x + 3, 0, 6) / 6,
    "hard_swish": lambda x: x * np.clip(x + 3, 0, 6) / 6,
    "relu": lambda x: np.maximum(x, 0),
    "leaky_relu": lambda x: np.where(x < 0, x / 100, x),
    "elu": lambda x: np.where(x < 0, np.expm1(x), x),
    "softplus": lambda x: np.logaddexp(x, 0),
    "mish": lambda x: x * np.tanh(np.logaddexp(x, 0)),
}
BINARY = {
    "squared_difference": lambda a, b: (a - b) ** 2,
    "prelu": lambda a, b: np.where(a < 0, a * b, a),
    "remainder": np.fmod,
    "copy_sign": np.copysign,
    "atan2": np.arctan2,
    "shift_left": np.left_shift,
    "shift_right": np.right_shift,
    "less_or_equal": np.less_equal,
    "greater_or_equal": np.greater_equal,
}


@pytest.mark.parametrize("name", typing.get_args(Unary))
def test_unary(run, normal, name):
    x = 3 * normal(3, 11)
    x = abs(x) if name in ("sqrt", "reciprocal_sqrt", "log") else x
    x = x.astype(np.int32) if name == "bitwise_not" else x
    expected = (UNARY.get(name) or getattr(np, name))(x if x.dtype.kind == "i" else np.float64(x))
    close(run(lambda g, x: g.unary(name, x), x), expected)


@pytest.mark.parametrize("name", typing.get_args(Binary))
def test_binary(run, normal, name):
    a, b = normal(3, 1, 5), normal(4, 5)
    a[0, 0] = b[0]
    a = abs(a) if name == "power" else a
    if name.startswith(("bitwise", "shift")):
        a, b = abs(a * 50).astype(np.uint32), abs(b * 4).astype(np.uint32)
    wide = (each if each.dtype.kind == "u" else np.float64(each) for each in (a, b))
    close(
        run(lambda g, a, b: g.binary(name, a, b), a, b),
        (BINARY.get(name) or getattr(np, name))(*wide),
    )


def test_numbers_arrays_and_pythons_operators(run, normal):
    x, w = normal(3, 4), normal(4, 4)

    def function(g, x):
        y = (2 - x) * w[0] / 3 + w[1] * -x @ w
        return g.where(g.binary("less", x, 0), g.unary("elu", y, alpha=0.5, max=1), 7)

    y = (2 - np.float64(x)) * w[0] / 3 + w[1] * -x @ w
    close(run(function, x), np.where(x < 0, np.minimum(np.where(y < 0, np.expm1(y) / 2, y), 1), 7))


@pytest.mark.parametrize("layout", ["krsc", "kcrs", "gkrsc", "grsck"])
def test_convolution(run, normal, layout):
    x, w, b = normal(2, 9, 8, 6), normal(4, 3, 2, 3), normal(4)
    grouped = w.reshape(2, 2, 3, 2, 3)
    given = {
        "krsc": w,
        "kcrs": np.moveaxis(w, 3, 1),
        "gkrsc": grouped,
        "grsck": np.moveaxis(grouped, 1, 4),
    }
    options = {"groups": 2, "strides": 2, "dilations": 2, "padding": [1, 1, 2, 2], "min": 0}
    y = run(lambda g, x: g.convolution(x, given[layout], b, layout=layout, **options), x)
    close(y, np.maximum(reference.convolution(x, w, 2, 2, (1, 2), 2) + b, 0))
    assert len(run.nodes) == 1


def test_a_residual_block_is_fused(run, normal):
    x, w, mean, scale = normal(1, 6, 6, 8), normal(8, 3, 3, 8), normal(8), normal(8)

    def block(g, x):
        y = g.named(g.convolution(x, w, padding="same"), "first")
        return g.relu(g.batch_norm(y, mean, scale**2, scale) + x)

    y = (reference.convolution(x, w, padding=(1, 1)) - mean) * scale / np.sqrt(scale**2.0 + 1e-5)
    close(run(block, x), np.maximum(y + x, 0), 1e-4)
    assert [(node.name, node.op) for node in run.nodes] == [
        ("first", "Conv+BatchNormalization+Add+Relu")
    ]


@pytest.mark.parametrize("groups", [1, 2])
@pytest.mark.parametrize("inputs_first", [False, True])
def test_transposed_convolution(run, normal, groups, inputs_first):
    x, w, b = normal(2, 4, 5, 6), normal(4, 3, 2, 6 // groups), normal(4)
    given = (
        np.concatenate([np.moveaxis(part, 3, 0) for part in np.split(w, groups)])
        if inputs_first
        else w
    )
    options = {
        "groups": groups,
        "strides": 2,
        "padding": [1, 0, 0, 1],
        "inputs_first": inputs_first,
    }
    y = run(lambda g, x: g.transposed_convolution(x, given, b, **options), x)
    close(y, reference.transposed_convolution(x, w, groups, 2)[:, 1:, :-1] + b)


def test_products(run, normal):
    a, b, w, bias = normal(2, 3, 4, 5), normal(3, 6, 5), normal(7, 5), normal(7)
    batched, linear, summed = run(
        lambda g, a, b: [
            g.matmul(a, b, transposed=True),
            g.matmul(a, w, bias, transposed=True, max=1),
            g.einsum("abcd,bed->ae", a, b),
        ],
        a,
        b,
    )
    a = np.float64(a)
    close(batched, a @ b.mT)
    close(linear, np.minimum(a @ w.T + bias, 1))
    close(summed, np.einsum("abcd,bed->ae", a, b))


def test_half_values_are_rounded_only_as_outputs(run, normal):
    x, w = np.float16(normal(3, 64)), np.float16(normal(64, 5))
    y, moved = run(lambda g, x: [(x @ w) * 4096 * 4096 / 4096 / 4096, g.transpose(x, [1, 0])], x)
    assert y.dtype == moved.dtype == np.float16
    close(y, np.float64(x) @ w, 6e-4)
    np.testing.assert_array_equal(moved, x.T)


def test_pools(run, normal):
    x = normal(2, 6, 8, 3)

    def pools(g, x):
        places = g.max_pool_indices(x, 2, strides=2)
        return [
            g.max_pool(x, 3, strides=2, padding=1),
            g.average_pool(x, [3, 2], padding=1),
            g.average_pool(x, [3, 2], padding=1, counts_padding=True),
            g.max_pool(x, 3, strides=2, ceil_mode=True),
            g.max_unpool(g.max_pool(x, 2, strides=2), places, 2, strides=2),
        ]

    largest, mean, padded, overhanging, unpooled = run(pools, x)
    close(largest, reference.windows(x, (3, 3), 2, 1, 1, -np.inf).max((3, 4)))
    close(mean, np.nanmean(reference.windows(x, (3, 2), 1, 1, 1, np.nan), (3, 4)))
    close(padded, reference.windows(x, (3, 2), 1, 1, 1).mean((3, 4)))
    close(overhanging, reference.windows(x, (3, 3), 2, 0, 1, -np.inf).max((3, 4)))
    spread = reference.windows(x, (2, 2), 2, 0, 0).max((3, 4)).repeat(2, 1).repeat(2, 2)
    close(unpooled, np.where(x == spread, x, 0))


@pytest.mark.parametrize(
    ("coordinates", "places"),
    [
        ("half_pixel", (np.arange(7) + 0.5) * 4 / 7 - 0.5),
        ("align_corners", np.linspace(0, 3, 7)),
        ("asymmetric", np.arange(7) * 4 / 7),
    ],
)
def test_resize(run, normal, coordinates, places):
    x = normal(2, 4, 4, 3)
    blend = np.stack([np.interp(places, range(4), row) for row in np.eye(4)], 1)
    y, doubled = run(
        lambda g, x: [
            g.resize(x, 7, coordinates=coordinates),
            g.resize(x, scales=2, interpolation="nearest"),
        ],
        x,
    )
    close(y, np.einsum("ph,qw,nhwc->npqc", blend, blend, x))
    np.testing.assert_array_equal(doubled, x.repeat(2, 1).repeat(2, 2))


def test_detections(run):
    boxes = np.float32([[[0, 0, 1, 1], [0, 0, 1, 0.9], [2, 2, 3, 3]]])
    scores = np.float32([[[0.5, 0.1], [0.2, 0.9], [0.3, 0.1]]])
    kept, classes, best, count = run(
        lambda g, b, s: g.detections(b, s, classes=2, most_boxes=3), boxes, scores
    )
    assert (count, classes.tolist()) == (2, [[1, 0, 0]])
    close(kept[0, :2], boxes[0, 1:])
    close(best, [[0.9, 0.3, 0]])


def test_reductions_and_rankings(run, normal):
    x = normal(3, 4, 5)
    names = ["sum", "mean", "min", "max"]
    *reduced, whole, least, values, indices, chances, logs = run(
        lambda g, x: [
            *(g.reduce(name, x, [0, -1], keep_dims=True) for name in names),
            g.reduce("sum", x),
            g.arg_max(x, 1, smallest=True),
            *g.top_k(x, 2),
            g.softmax(x),
            g.softmax(x, 1, log=True),
        ],
        x,
    )
    for name, y in zip(names, reduced, strict=True):
        close(y, getattr(np, name)(np.float64(x), (0, -1), keepdims=True))
    close(whole, np.float64(x).sum())
    close(least, x.argmin(1))
    close(values, -np.sort(-x)[..., :2])
    close(indices, np.argsort(-x)[..., :2])
    close(chances, reference.softmax(x))
    close(logs, np.log(reference.softmax(x.mT)).mT)


def test_normalisations(run, normal):
    x, scale, bias, plane = normal(2, 3, 4, 6), normal(6), normal(6), normal(4, 6)
    layer, wide, rms, group = run(
        lambda g, x: [
            g.layer_norm(x, scale, bias),
            g.layer_norm(x, plane),
            g.rms_norm(x),
            g.group_norm(x, 2, scale, bias),
        ],
        x,
    )
    close(layer, reference.normalized(x, -1) * scale + bias)
    close(wide, reference.normalized(x, (2, 3)) * plane)
    close(rms, reference.normalized(x, -1, centers=False))
    close(
        group, reference.normalized(x.reshape(2, 12, 2, 3), (1, 3)).reshape(x.shape) * scale + bias
    )


@pytest.mark.parametrize("window", [None, 0, 2])
def test_attention(run, normal, window):
    q, k, v, mask = normal(2, 3, 32), normal(2, 5, 16), normal(2, 5, 16), normal(3, 5)
    options = {"heads": 4, "key_heads": 2, "causal": window is not None, "window": window or 0}
    y = run(lambda g, *inputs: g.attention(*inputs, **options), q, k, v, mask)
    k, v = (each.reshape(2, 5, 2, 8).repeat(2, 2) for each in (k, v))
    scores = np.einsum("bqhd,bkhd->bhqk", np.float64(q).reshape(2, 3, 4, 8), k) / 8**0.5 + mask
    if window is not None:
        age = np.arange(2, 5)[:, None] - np.arange(5)
        scores = np.where((age >= 0) & (age < (window or 5)), scores, -np.inf)
    close(y, np.einsum("bhqk,bkhd->bqhd", reference.softmax(scores), v).reshape(2, 3, 32))


@pytest.mark.parametrize("interleaved", [False, True])
def test_rotary(run, normal, interleaved):
    x, angles = normal(2, 3, 5, 8), normal(5, 3)
    y = run(
        lambda g, x: g.rotary(
            x, np.cos(angles), np.sin(angles), rotated=6, interleaved=interleaved
        ),
        x,
    )
    real, imaginary = (
        (np.s_[..., 0:6:2], np.s_[..., 1:6:2]) if interleaved else (np.s_[..., :3], np.s_[..., 3:6])
    )
    turned = (x[real] + 1j * x[imaginary]) * np.exp(1j * np.float64(angles))
    x[real], x[imaginary] = turned.real, turned.imag
    close(y, x)


@pytest.mark.parametrize(
    ("cell", "gates"), [("lstm", 4), ("gru", 3), ("rnn_tanh", 1), ("rnn_relu", 1)]
)
@pytest.mark.parametrize("turned", [False, True])
def test_recurrent(run, normal, cell, gates, turned):
    x, h, c = normal(5, 2, 3), normal(2, 4), normal(2, 4)
    weights = [normal(4 * gates, *shape) / 2 for shape in ([3], [4], [], [])]
    options = {
        "initial_cell": c if cell == "lstm" else None,
        "batch_first": turned,
        "reverse": turned,
    }
    results = run(
        lambda g, x, h: g.recurrent(cell, x, *weights, initial_hidden=h, **options),
        x[::-1].swapaxes(0, 1) if turned else x,
        h,
    )
    results[0] = results[0].swapaxes(0, 1)[::-1] if turned else results[0]
    for pair in zip(results, reference.recurrent(cell, x, *weights, h, c), strict=True):
        close(*pair)


def updated(x):
    y = x.copy()
    y[1:, 2:, :, :4] = x[:1, :2, :, 4:]
    return y


MOVES = [
    (lambda g, x: g.reshape(x, [0, -1, 4]), lambda x: x.reshape(2, -1, 4)),
    (lambda g, x: g.flatten(x, 1, 2), lambda x: x.reshape(2, 24, 8)),
    (lambda g, x: g.unflatten(x, 2, [2, -1]), lambda x: x.reshape(2, 4, 2, 3, 8)),
    (lambda g, x: g.squeeze(g.unsqueeze(x, [0, -1]), 0), lambda x: x[..., None]),
    (lambda g, x: g.transpose(x, [3, 0, -2, 1]), lambda x: x.transpose(3, 0, 2, 1)),
    (lambda g, x: g.broadcast(x, [3, 1, 1, 1, 1]), lambda x: np.stack([x] * 3)),
    (lambda g, x: g.concat(g.split(x, -1, [3, 5])[::-1], 3), lambda x: np.roll(x, -3, 3)),
    (lambda g, x: g.slice(x, 2, None, None, -2), lambda x: x[:, :, ::-2]),
    (lambda g, x: g.gather(x, [[3, 0]], 1), lambda x: x[:, [[3, 0]]]),
    (
        lambda g, x: g.pad(x, [0, 1, 0, 0, 0, 0, 2, 0], value=5),
        lambda x: np.pad(x, [(0, 0), (1, 0), (0, 2), (0, 0)], constant_values=5),
    ),
    (lambda g, x: g.pad(x, [1] * 8, border="reflect"), lambda x: np.pad(x, 1, "reflect")),
    (
        lambda g, x: g.depth_to_space(x, 2),
        lambda x: x.reshape(2, 4, 6, 2, 2, 2).swapaxes(2, 3).reshape(2, 8, 12, 2),
    ),
    (
        lambda g, x: g.space_to_depth(x, 2),
        lambda x: np.concatenate([x[:, r::2, s::2] for r in (0, 1) for s in (0, 1)], -1),
    ),
    (
        lambda g, x: g.update_slice(
            x, g.slice(g.slice(g.slice(x, 0, 0, 1), 1, 0, 2), 3, 4), [1, 9, 0, 0]
        ),
        updated,
    ),
]


@pytest.mark.parametrize(("function", "expected"), MOVES)
@pytest.mark.parametrize("quantized", [False, True])
def test_moves(run, normal, function, expected, quantized):
    x = np.rint(20 * normal(2, 4, 6, 8))
    if quantized:
        y = run(function, lowbit.quantize_per_tensor(x, 1.0, 128, np.uint8))
        assert y.dtype == np.uint8
    np.testing.assert_array_equal(y - 128.0 if quantized else run(function, x), expected(x))


def test_flatten_keeps_the_sizes_that_are_known():
    g = lowbit.GraphBuilder()
    assert g.flatten(g.input("x", np.float32, ["n", "h", "w", 8]), 1, 2).shape == (None, None, 8)
