"""Normalisations and attention, beyond ONNX's own cases: free shapes, long rows and bad input."""

import numpy as np
import pytest
from building import Net, assert_same, f32, ints

import lowbit


def test_layer_normalization_beside_a_large_mean():
    net = Net()
    y = net.LayerNormalization(net.input(f32([40000, 40001, 40002, 40003])), np.ones(4, f32))
    assert_same(net.run(y), f32([-1.3416, -0.4472, 0.4472, 1.3416]), 5e-5)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float16, 1e-3), (f32, 1e-6), (float, 1e-14)])
@pytest.mark.parametrize(("axis", "scale"), [(-1, (6,)), (1, (4, 6)), (1, (6,)), (2, (3, 1, 1))])
@pytest.mark.parametrize("declared", ["static", None])
def test_layer_normalization(dtype, tolerance, axis, scale, declared):
    net = Net()
    x, scale, shift = (net.values(*shape, dtype=dtype) for shape in [(3, 4, 6), scale, scale])
    y = net.LayerNormalization(net.input(x, declared), scale, shift, axis=axis, epsilon=0.25)
    axes = tuple(range(axis % 3, 3))
    centered = x - x.mean(axes, float, keepdims=True)
    expected = centered / np.sqrt((centered**2).mean(axes, keepdims=True) + 0.25) * scale + shift
    assert_same(net.run(y), expected.astype(dtype), tolerance)


@pytest.mark.parametrize(("opset", "values"), [(18, 2), (21, 6)])
def test_group_normalization_of_any_rank(opset, values):
    net = Net(opset)
    x, scale, shift = net.values(2, 6, 5), net.values(values), net.values(values)
    y = net.GroupNormalization(net.input(x, None), scale, shift, num_groups=2)
    groups = x.astype(float).reshape(2, 2, 15)
    groups = (groups - groups.mean(2, keepdims=True)) / np.sqrt(groups.var(2, keepdims=True) + 1e-5)
    expected = groups.reshape(2, values, -1) * scale[:, None] + shift[:, None]
    assert_same(net.run(y), expected.reshape(x.shape).astype(f32), 1e-6)


@pytest.mark.parametrize("shape", [(0, 4, 3), (2, 4, 0)])
def test_normalizations_of_nothing(shape):
    net = Net(23)
    x = net.input(net.values(*shape))
    channels = net.values(4)
    outputs = [
        net.RMSNormalization(x, net.values(shape[2])),
        net.InstanceNormalization(x, channels, channels),
        net.GroupNormalization(x, channels, channels, num_groups=2),
        net.LpNormalization(x),
    ]
    net.check(*outputs, expected=[np.empty(shape, f32)] * 4)


def test_lp_normalization_of_zeros_and_extremes():
    net = Net()
    y = net.LpNormalization(net.input(f32([[0, 0], [3e30, 4e30], [3e-30, -4e-30]])))
    assert_same(net.run(y), f32([[0, 0], [0.6, 0.8], [0.6, -0.8]]), 2e-7)


@pytest.mark.parametrize("mode", [1, 2, 3])
def test_attention_with_a_long_cache(mode):
    net = Net(25)
    shapes = [(2, 30, 32), (2, 30, 16), (2, 30, 10), (30, 320), (2, 2, 300, 8), (2, 2, 300, 5)]
    inputs = [net.input(net.values(*shape), [None] * len(shape)) for shape in shapes]
    options = {"is_causal": 1, "left_window_size": 60, "qk_matmul_output_mode": mode}
    outputs = net.Attention(*inputs, outputs=4, q_num_heads=4, kv_num_heads=2, **options)
    net.check(*outputs, tolerance=2e-6)


def test_attention_never_reads_keys_beyond_their_count():
    net = Net(24)
    cache = net.values(3, 2, 9, 4)
    counts = net.input(ints(0, 5, 9))
    y = net.Attention(
        net.input(net.values(3, 2, 1, 4)), *[net.input(cache)] * 2, "", "", "", counts
    )
    expected = net.reference(y)
    cache[0], cache[1, :, 5:] = np.nan, np.nan
    net.check(y, expected=expected, tolerance=1e-6)


@pytest.mark.parametrize(
    ("op", "shapes", "attributes", "message"),
    [
        ("Attention", [(1, 3, 2, 4), (1, 2, 2, 4), (1, 2, 2, 4)], {}, "heads .* do not match"),
        ("Attention", [(1, 2, 2, 4), (1, 2, 2, 5), (1, 2, 2, 4)], {}, "the keys have 5"),
        ("Attention", [(1, 2, 2, 4), (1, 2, 2, 4), (1, 2, 3, 4)], {}, "2 keys, but 3 values"),
        ("Attention", [(1, 2, 2, 4)] * 3 + [(3, 1, 2, 2)], {}, "a mask has shape"),
        ("Attention", [(1, 2, 2, 4)] * 3 + [(2,), (1, 2, 2, 4)], {}, "given together"),
        ("Attention", [(1, 2, 4)] * 3, {}, "number of heads is 0"),
        ("Attention", [(2, 4)] * 3, {}, "do not match"),
        ("RotaryEmbedding", [(1, 2, 3, 4), (1, 2, 2), (1, 2, 2)], {}, r"need \[1, 3, 2\]"),
        ("RotaryEmbedding", [(1, 2, 3, 5), (1, 3, 2), (1, 3, 2)], {}, "in pairs"),
        ("RotaryEmbedding", [(1, 3, 8), (1, 3, 2), (1, 3, 2)], {}, "0 equal heads"),
        ("LayerNormalization", [(2, 4), (4,)], {"axis": 2}, "axis"),
        ("GroupNormalization", [(1, 4, 2), (4,), (4,)], {"num_groups": 3}, "3 equal groups"),
        ("LpNormalization", [(4,)], {"p": 3}, "must be 1 or 2"),
        (
            "LinearAttention",
            [(1, 2, 4)] * 3 + [(1, 2, 2, 3)],
            {"q_num_heads": 2, "kv_num_heads": 2, "update_rule": "linear"},
            "the past state has shape",
        ),
    ],
)
def test_bad_input(op, shapes, attributes, message):
    net = Net(27)
    y = getattr(net, op)(*(net.input(net.values(*shape)) for shape in shapes), **attributes)
    with pytest.raises(lowbit.Error, match=message):
        net.run(y)
