"""From Q and DQ nodes to integer operators. Scales are powers of two, so results must be exact."""

import numpy as np
import pytest
from building import Net, f32, ints, ops, precisions, s8, u8

Q, DQ = "QuantizeLinear", "DequantizeLinear"


@pytest.fixture(params=[u8, s8])
def zero(request):
    """A zero point of either type, `offset` above the middle of its range."""
    return lambda offset=0: request.param(offset + (128 if request.param is u8 else 0))


def test_a_residual_network_runs_in_integers(zero):
    net = Net()
    x = net.qdq(net.image(2, 3, 8, 8), 1 / 32, zero())
    x = net.qdq(net.Relu(net.quantized_conv(x, 1 / 32, 3, 8)), 1 / 64, zero(-128))
    x = net.qdq(net.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2]), 1 / 64, zero(-128))
    # This range is too narrow, so the clamp before the sum matters.
    y = net.qdq(net.quantized_conv(x, 1 / 64, 8, 8), 1 / 128, zero(5))
    y = net.qdq(net.Relu(net.Add(x, y)), 1 / 32, zero(-60))
    y = net.qdq(
        net.Flatten(net.qdq(net.GlobalAveragePool(y), 1 / 64, zero(-99))), 1 / 64, zero(-99)
    )
    weights, scales = net.quantized_weights(10, 8)
    y = net.qdq(net.Gemm(y, weights, net.quantized_bias(scales / 64), transB=1), 1 / 64, zero())
    nodes = net.check(y)
    assert [node.op for node in nodes] == [
        *[Q, "Transpose", "Conv+Relu", "MaxPool", "Conv+Add+Relu", "GlobalAveragePool", "Gemm", DQ]
    ]
    assert {node.precision for node in nodes[1:]} == {"int8"}


def test_other_scales_stay_within_one_step():
    net = Net()
    x = net.qdq(net.image(2, 8, 9, 9), 0.0317, u8(121))
    y = net.QuantizeLinear(net.quantized_conv(x, f32(0.0317), 8, 16), f32(0.041), u8(133))
    difference = net.run(y).astype(int) - net.reference(y)[0]
    assert np.abs(difference).max() <= 1
    assert np.count_nonzero(difference) <= 2


def test_a_product_without_a_q_writes_floats(zero):
    net = Net()
    y = net.Relu(net.quantized_conv(net.qdq(net.image(1, 3, 5, 5), 1 / 32, zero(3)), 1 / 32, 3, 4))
    nodes = net.check(y, net.qdq(y, 1 / 16, zero()))
    assert precisions(nodes, "Conv+Relu") == ["int8"]


def test_a_bias_with_its_own_scale_keeps_its_value(zero):
    net = Net()
    weights, _ = net.quantized_weights(4, 3, 1, 1)
    bias = net.quantized_bias(f32([2**-11, 2**-12, 2**-16, 2**-18]))
    y = net.Conv(net.qdq(net.image(1, 3, 9, 9), 1 / 32, zero()), weights, bias)
    assert precisions(net.check(net.qdq(y, 1 / 64, zero())), "Conv") == ["int8"]


@pytest.mark.parametrize("scale", [1 / 32, 1 / 8])
def test_relu_clamps_at_real_zero(zero, scale):
    net = Net()
    y = net.Relu(net.qdq(net.image(4, 50), 1 / 32, zero(9)))
    nodes = net.check(net.qdq(y, scale, zero(9)))
    assert [(node.op, node.precision) for node in nodes[1:-1]] == [("Relu", "int8")]


@pytest.mark.parametrize(("scale", "fused"), [(1 / 32, ["Conv+Clip"]), (1 / 8, ["Conv", "Clip"])])
def test_a_clamp_between_dq_and_q_fuses_unless_it_rounds_again(zero, scale, fused):
    net = Net()
    y = net.quantized_conv(net.qdq(net.image(1, 3, 6, 6), 1 / 32, zero()), 1 / 32, 3, 8)
    y = net.Clip(net.qdq(y, 1 / 32, zero()), f32(-0.3), f32(0.9))
    assert ops(net.check(net.qdq(y, scale, zero()))) == [Q, *fused, DQ]


def test_a_shared_dq_serves_its_other_readers(zero):
    net = Net()
    x = net.qdq(net.image(1, 4, 5, 5), 1 / 32, zero())
    left = net.QuantizeLinear(net.quantized_conv(x, 1 / 32, 4, 4), f32(1 / 16), zero())
    right = net.qdq(net.quantized_conv(x, 1 / 32, 4, 2), 1 / 16, zero())
    nodes = net.check(x, left, right, net.Mul(x, x))
    assert precisions(nodes, "Conv") == ["int8", "int8"]


@pytest.mark.parametrize(("scale", "quantizers"), [(1 / 16, 1), (1 / 4, 3)])
def test_several_qs_on_one_result(zero, scale, quantizers):
    net = Net()
    y = net.quantized_conv(net.qdq(net.image(1, 4, 5, 5), 1 / 32, zero()), 1 / 32, 4, 4)
    nodes = net.check(net.qdq(y, 1 / 16, zero()), net.qdq(y, scale, zero()))
    assert ops(nodes).count(Q) == quantizers


@pytest.mark.parametrize("shape", [(2, 4, 5, 7), (4, 1, 1)])
def test_a_difference_stays_in_integers(zero, shape):
    net = Net()
    a = net.qdq(net.image(2, 4, 5, 7), 1 / 32, zero(3))
    b = net.qdq(net.input(net.values(*shape)), 1 / 64, s8(-5))
    nodes = net.check(net.qdq(net.Relu(net.Sub(a, b)), 1 / 16, zero(-20)))
    assert (ops(nodes), precisions(nodes, "Sub")) == ([Q, Q, "Sub+Relu", DQ], ["int8"])


def test_a_residual_read_with_other_parameters_is_not_fused(zero):
    net = Net()
    x = net.qdq(net.image(1, 4, 5, 5), 1 / 32, zero())
    y = net.QuantizeLinear(net.quantized_conv(x, 1 / 32, 4, 4), f32(1 / 16), zero())
    y = net.Add(net.DequantizeLinear(y, f32(1 / 8), zero(2)), x)
    assert ops(net.check(net.qdq(y, 1 / 8, zero()))) == [Q, "Conv", "Add", DQ]


def test_a_quantized_residual_that_turns_out_to_broadcast(zero):
    net = Net()
    x, other = (net.input(net.values(1, 4, n, n), [1, 4, None, None]) for n in (1, 3))
    y = net.quantized_conv(net.qdq(x, 1 / 32, zero()), 1 / 32, 4, 4)
    y = net.Add(net.qdq(y, 1 / 64, zero()), net.qdq(other, 1 / 32, zero(4)))
    assert ops(net.check(net.qdq(y, 1 / 16, zero()))) == [Q, Q, "Conv+Add", DQ]


def test_data_moves_as_bytes(zero):
    net = Net()
    a, b = net.qdq(net.image(2, 3, 4), 1 / 32, zero()), net.qdq(net.image(2, 5, 4), 1 / 16, zero(7))
    y = net.qdq(net.Concat(a, b, axis=1), 1 / 16, zero(7))
    y = net.Gather(net.Slice(net.Transpose(y), ints(1), ints(3)), ints(5, 0), axis=1)
    nodes = net.check(net.Reshape(y, ints(-1)))
    assert ops(nodes) == [Q, Q, Q, "Concat", "Slice", "Gather", DQ]
    assert {node.precision for node in nodes if node.op != Q} == {"int8"}


def test_dq_then_q_keeps_its_clamp_and_rounding(zero):
    net = Net()
    net.check(
        net.qdq(net.qdq(net.qdq(net.image(9, 99), 1 / 128, zero()), 1 / 4, zero()), 1 / 32, zero())
    )


@pytest.mark.parametrize("op", ["ReduceSum", "ReduceMean", "ReduceMin", "ReduceMax"])
def test_reductions(op, zero):
    net = Net()
    y = getattr(net, op)(net.qdq(net.image(3, 4, 5, 2), 1 / 32, zero(-3)), ints(1, -1))
    assert precisions(net.check(net.qdq(y, 1 / 16, zero(6))), op) == ["int8"]


def test_average_pool(zero):
    net = Net()
    y = net.AveragePool(net.qdq(net.image(1, 5, 4, 4), 1 / 32, zero(-3)), kernel_shape=[2, 2])
    assert precisions(net.check(net.qdq(y, 1 / 64, zero(6))), "AveragePool") == ["int8"]


def test_a_product_of_two_activations(zero):
    net = Net()
    a, b = net.qdq(net.image(2, 3, 9), 1 / 32, zero(1)), net.qdq(net.image(2, 9, 4), 1 / 32, u8(99))
    assert precisions(net.check(net.qdq(net.MatMul(a, b), 1 / 8, zero())), "MatMul") == ["int8"]


def test_float_weights_behind_q_dq_and_a_transpose(zero):
    net = Net()
    scales, zeros = f32([1 / 32, 1 / 64, 1 / 16]), s8([0, 0, 0])
    weights = net.QuantizeLinear(net.values(3, 8), scales, zeros, axis=0)
    weights = net.Transpose(net.DequantizeLinear(weights, scales, zeros, axis=0))
    y = net.Add(net.MatMul(net.qdq(net.image(2, 8), 1 / 32, zero()), weights), f32([1, 2, 0.5]))
    nodes = net.check(net.qdq(y, 1 / 8, zero()))
    assert [(node.op, node.precision) for node in nodes[1:-1]] == [("MatMul+Add", "int8")]


@pytest.mark.parametrize(("factor", "expected"), [(2, ["Conv+Mul"]), (-2, ["Conv", "Mul", Q])])
def test_only_positive_factors_join_integer_weights(zero, factor, expected):
    net = Net()
    y = net.quantized_conv(net.qdq(net.image(1, 3, 4, 4), 1 / 32, zero()), 1 / 32, 3, 2)
    nodes = net.check(net.qdq(net.Mul(y, f32([0.5, factor]).reshape(2, 1, 1)), 1 / 16, zero()))
    assert (ops(nodes)[1:-1], precisions(nodes, "Conv")) == (expected, ["int8"])


@pytest.mark.parametrize("why", ["input channels", "negative scale", "16 bits", "per-axis input"])
def test_what_has_no_integer_form_runs_in_float_and_says_so(why):
    net = Net()
    scales = f32([-1 if why == "negative scale" else 1, 2, 4]) / 512
    axis = int(why == "input channels")
    weights = net.DequantizeLinear(net.values(3, 3, 1, 1, dtype=s8), scales, axis=axis)
    parameters = {"16 bits": (1 / 256, np.int16(0)), "per-axis input": (scales * 8, s8([1, 2, 3]))}
    x = net.qdq(net.image(1, 3, 4, 4), *parameters.get(why, (1 / 32, u8(128))))
    nodes = net.check(net.qdq(net.Conv(x, weights), 1 / 32, u8(128)))
    assert precisions(nodes, "Conv") == ["f32"]


def test_scales_whose_ratio_overflows_stay_in_float():
    net = Net()
    a, b = (
        net.DequantizeLinear(net.input(s8(levels)), f32(2.0**80))
        for levels in ([2, 1, 0, -1], [-1, -1, 0, 0])
    )
    y = net.QuantizeLinear(net.Add(a, b), f32(2.0**-80), s8(3))
    net.check(y, expected=[s8([127, 3, 3, -128])])


def test_per_axis_parameters_follow_the_layout():
    net = Net()
    y = net.MaxPool(net.image(1, 3, 4, 4), kernel_shape=[2, 2])
    net.check(net.qdq(y, [1 / 8, 1 / 32, 1 / 128], s8([1, -20, 3])))


def test_signed_values_that_are_read_as_integers_stay_signed():
    net = Net()
    q = net.QuantizeLinear(net.image(2, 9), f32(1 / 32), s8(-3))
    real = net.DequantizeLinear(q, f32(1 / 32), s8(-3))
    net.check(real, net.Cast(net.Transpose(q), to=1))
    net.check(real, net.Concat(q, net.values(1, 9, dtype=s8), axis=0))


@pytest.mark.parametrize("declared", ["static", [1, 1, None]])
@pytest.mark.parametrize(
    ("window", "expected"),
    [
        ({"pads": [2, 0]}, [-np.inf, 1, 2]),
        ({"pads": [0, 2]}, [2, 2, -np.inf]),
        ({"pads": [1, 1], "dilations": [3]}, [-np.inf]),
        ({"pads": [1, 1]}, [1, 2, 2]),
    ],
)
def test_a_maximum_of_padding_alone_is_no_level(window, expected, declared):
    net = Net()
    x = net.DequantizeLinear(net.input(u8([[[12, 14]]]), declared), f32(0.5), u8(10))
    nodes = net.check(net.MaxPool(x, kernel_shape=[2], **window), expected=[f32([[expected]])])
    assert precisions(nodes, "MaxPool") == ["f32" if -np.inf in expected else "int8"]
