"""Nodes that ONNX forbids, and that would give a plausible answer if they ran."""

import numpy as np
import pytest
from building import Net, f32, ints, s8, s32, u8

import lowbit

ORT = {"domain": "com.microsoft"}
f64 = np.float64


def assert_refused(net, output, message):
    with pytest.raises(lowbit.Error, match=message):
        net.run(output)


@pytest.mark.parametrize("value", [-1, 2])
@pytest.mark.parametrize(
    ("op", "name", "others"),
    [
        ("ReduceSum", "keepdims", {}),
        ("ArgMax", "select_last_index", {}),
        ("AveragePool", "count_include_pad", {"kernel_shape": [2]}),
        ("MaxPool", "ceil_mode", {"kernel_shape": [2]}),
    ],
)
def test_a_switch_is_0_or_1(op, name, others, value):
    net = Net()
    y = getattr(net, op)(net.image(1, 2, 4), **{name: value}, **others)
    assert_refused(net, y, f"{name} is {value}, but must be 0 or 1")


def test_gemm_transposes_for_any_value_but_0():
    net = Net()
    a, b = net.values(2, 3), net.values(4, 3)
    net.check(net.Gemm(net.input(a), b, transB=2), expected=[a @ b.T], tolerance=1e-6)


@pytest.mark.parametrize("declared", ["static", "free", None])
@pytest.mark.parametrize(
    ("op", "shapes", "attributes", "role"),
    [
        ("Gemm", [(2, 3), (3, 1), (4,)], {}, "C"),
        ("Gemm", [(1, 3), (3, 4), (5, 4)], {}, "C"),
        ("Gemm", [(2, 3), (3, 4), (1, 2, 4)], {"beta": 2.0}, "C"),
        ("LayerNormalization", [(2, 1), (4,)], {}, "the scale"),
        ("LayerNormalization", [(1, 4), (4,), (3, 4)], {}, "the bias"),
        ("RMSNormalization", [(2, 4), (3, 2, 4)], {}, "the scale"),
        ("InstanceNormalization", [(2, 1, 3), (4,), (4,)], {}, "the scale"),
        ("GroupNormalization", [(2, 4, 3), (3, 4), (3, 4)], {"num_groups": 2}, "the scale"),
        ("SkipLayerNormalization", [(1, 2, 1), (1, 2, 1), (4,)], ORT, "the scale"),
        ("BiasGelu", [(2, 1), (4,)], ORT, "the bias"),
        ("SwiGLU", [(2, 4), (2, 1)], {}, "the second input"),
        ("GeGLU", [(1, 4), (2, 4)], {}, "the second input"),
    ],
)
def test_an_operand_that_does_not_fit(op, shapes, attributes, role, declared):
    net = Net(29)
    x, *others = (net.values(*shape) for shape in shapes)
    x = net.input(x, [None] * x.ndim if declared == "free" else declared)
    y = getattr(net, op)(x, *others, **attributes)
    assert_refused(net, y, rf"\({op}\): {role} has shape .*, but must (broadcast to|have the)")


def test_statistics_in_f64_that_enlarge_the_input():
    net = Net()
    y = net.BatchNormalization(net.image(2, 1, 3, dtype=f64), *[np.ones(4)] * 4)
    assert_refused(net, y, "the mean has shape")


def test_a_channels_parameters_never_run_along_another_axis():
    net = Net()
    x, scale, bias = net.image(2, 3, 3, 3), net.values(3), net.values(3)
    expected = net.reference(net.InstanceNormalization(x, scale, bias))
    y = net.InstanceNormalization(x, scale.reshape(3, 1, 1), bias.reshape(3, 1, 1))
    net.check(y, expected=expected, tolerance=1e-5)


def test_a_normalisation_with_an_integer_scale():
    net = Net()
    y = net.LayerNormalization(net.image(2, 4), np.ones(4, s32))
    assert_refused(net, y, "the type of the scale is s32")


def test_more_zero_points_than_rows():
    net = Net()
    y = net.MatMulInteger(net.image(1, 4, dtype=u8), net.values(4, 3, dtype=s8), u8([1, 2]))
    assert_refused(net, y, "a zero point has shape")


@pytest.mark.parametrize("dtype", [f32, f64])
@pytest.mark.parametrize("count", [-1, 7, 2**62])
def test_a_count_of_keys_out_of_range(count, dtype):
    net = Net(24)
    operands = [net.input(net.values(2, 1, rows, 4, dtype=dtype)) for rows in (1, 6, 6)]
    y = net.Attention(*operands, "", "", "", net.input(ints(6, count)))
    assert_refused(net, y, f"a sequence length is {count}, but there are 6 keys")


def test_a_mask_that_leaves_out_the_past_keys():
    net = Net()
    x, past = net.image(1, 2, 8), net.values(1, 2, 3, 4)
    y = net.MultiHeadAttention(x, x, x, "", s32([[1, 1]]), "", past, past, num_heads=2, **ORT)
    assert_refused(net, y, "a mask covers 2 keys, but there are 5")


def test_an_attention_bias_of_the_wrong_length():
    net = Net()
    x, bias = net.image(1, 2, 8), net.values(25)
    message = r"the bias has shape \[25\], but the queries, keys and values have 24 columns"
    assert_refused(net, net.MultiHeadAttention(x, x, x, bias, num_heads=2, **ORT), message)
    net = Net()
    y = net.Attention(net.image(1, 2, 8), net.values(8, 24), bias, num_heads=2, **ORT)
    assert_refused(net, y, message)
