"""No algorithm cancels, overflows or spreads a value where the operator's formula does not."""

import numpy as np
import pytest
from building import Net, assert_same, f32, ints


@pytest.mark.parametrize("dtype", [f32, np.float64])
@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize("channels", [1, 5])
def test_resize_keeps_the_pixels_that_it_lands_on(dtype, mode, channels):
    net = Net()
    x = net.values(1, 5, 5, channels, dtype=dtype)
    x[0, 2, 2], x[0, 0, 4] = np.nan, np.inf
    sizes = ints(1, 9, 9, channels)
    y = net.Resize(
        net.input(x), "", "", sizes, mode=mode, coordinate_transformation_mode="align_corners"
    )
    assert_same(net.run(y)[:, ::2, ::2], x)


def test_roi_align_reads_no_pixel_that_has_no_weight():
    net = Net()
    x = net.values(1, 2, 4, 4)
    x[0, :, 2, 2] = np.nan
    region = np.array([[0, 0, 2, 2]], f32)
    y = net.RoiAlign(net.input(x), region, ints(0), output_height=2, output_width=2)
    assert_same(net.run(y), x[:, :, :2, :2])


@pytest.mark.parametrize("value_size", [8, 70])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_attention_ignores_masked_values(bad, value_size):
    def attend(fill):
        net = Net(opset=23)
        q, k, v = (net.values(1, 1, 300, size) for size in (4, 4, value_size))
        mask = net.random.random((300, 300)) < 0.9
        mask[:, [3, 260]] = False
        v[:, :, [3, 260], -1] = v[:, :, 290] = fill
        y = net.Attention(*map(net.input, (q, k, v, mask)), is_causal=1)
        return net.run(y)[0, 0], mask[:, 290] & (np.arange(300) >= 290)

    (actual, sees_it), (clean, _) = attend(bad), attend(1)
    assert_same(actual[~sees_it], clean[~sees_it])
    assert not np.isfinite(actual[sees_it]).any()


@pytest.mark.parametrize(
    ("scale", "offset", "epsilon"),
    [(1e25, 0, 1e-5), (1e37, 2e38, 1e-5), (1e-25, 0, 0), (1, 1e6, 0)],
)
def test_layer_normalization_takes_any_scale_and_offset(scale, offset, epsilon):
    net = Net()
    x = (net.values(3, 100, dtype=np.float64) * scale + offset).astype(f32)
    gain, shift = net.values(100), net.values(100)
    y = net.LayerNormalization(net.input(x), gain, shift, epsilon=float(epsilon))
    centered = x - x.mean(1, np.float64, keepdims=True)
    expected = centered / np.sqrt((centered**2).mean(1, keepdims=True) + epsilon) * gain + shift
    assert_same(net.run(y), expected.astype(f32), 1e-6)


def test_a_constant_row_normalizes_to_zero():
    net = Net()
    x = np.full((1, 768), -9999.9, f32)
    assert_same(net.run(net.LayerNormalization(net.input(x), np.ones(768, f32))), np.zeros_like(x))


@pytest.mark.parametrize("unit", [1e-20, 1, 1e20])
def test_lp_pool_takes_a_high_power(unit):
    net = Net()
    x = np.array([[[[3, -3], [0, 1]]]], f32) * f32(unit)
    y = net.LpPool(net.input(x), kernel_shape=[2, 2], p=1000)
    np.testing.assert_allclose(net.run(y).item(), 3 * unit * 2**0.001, rtol=2e-7)


@pytest.mark.parametrize(("reduction", "is_negative"), [("max", False), ("min", True)])
def test_scatter_orders_signed_zeros(reduction, is_negative):
    net = Net()
    zeros = np.array([0.0, -0.0], f32)
    y = net.ScatterElements(net.input(zeros), ints(1, 0), zeros, reduction=reduction)
    assert np.signbit(net.run(y)).tolist() == [is_negative] * 2


def test_a_gru_keeps_a_small_state_behind_a_shut_gate():
    net = Net()
    state = np.full((1, 1, 1), 1e-9, f32)
    weights = np.array([[[100], [0], [1]]], f32)
    x = net.input(np.ones((4, 1, 1), f32))
    _, last = net.GRU(x, weights, weights * 0, "", "", state, hidden_size=1, outputs=2)
    assert_same(net.run(last), state)
