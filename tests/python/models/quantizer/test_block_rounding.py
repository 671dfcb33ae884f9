"""The error-compensating rounding of blocks, against float64 arithmetic."""

import numpy as np
import pytest

from lowbit._quantizer.rounding import Asymmetric, Hessian, Symmetric, round_matrix

GRIDS = [Symmetric(4, 32), Symmetric(8, 16, np.float16), Asymmetric(4, 32), Asymmetric(8, 64)]


def correlated(count, columns, seed):
    mixing = np.random.default_rng(0).standard_normal((columns, columns))
    mixing *= np.geomspace(1, 0.02, columns)[:, None]
    return np.float32(np.random.default_rng(seed).standard_normal((count, columns)) @ mixing)


def hessian_of(rows):
    hessian = Hessian(rows.shape[1])
    for part in np.array_split(rows, 3):
        hessian.add(part)
    return hessian


def some_weights(rows=40, columns=100):
    return np.float32(np.random.default_rng(5).standard_normal((rows, columns)))


@pytest.mark.parametrize("grid", GRIDS)
def test_outputs_on_other_inputs_are_closer_than_without_a_hessian(grid):
    weights, unseen = some_weights(400), np.float64(correlated(500, 100, seed=2))
    hessian = hessian_of(correlated(3000, 100, seed=1))
    errors = [
        np.square(unseen @ (round_matrix(weights, grid, each).values() - weights).T).sum()
        for each in (hessian, None)
    ]
    assert errors[0] < 0.4 * errors[1]


@pytest.mark.parametrize("grid", GRIDS)
def test_the_format_can_store_the_result(grid):
    weights = some_weights()
    weights[0], weights[1], weights[2] = 0, np.abs(weights[1]) + 3, weights[2] * 1e-30
    rounded = round_matrix(weights, grid, hessian_of(correlated(300, 100, seed=1)))
    assert grid.lowest <= rounded.levels.min() <= rounded.levels.max() <= grid.highest
    assert rounded.scales.all()
    np.testing.assert_array_equal(rounded.scales.astype(grid.scale_type), rounded.scales)
    assert rounded.zero_points().max() <= grid.highest
    np.testing.assert_array_equal(-rounded.scales * rounded.zero_points(), rounded.offsets)
    assert not rounded.values()[0].any()


def test_the_search_beats_scaling_by_the_largest_weight():
    weights = some_weights(200, 32)
    step = np.abs(weights).max(axis=1, keepdims=True) / 7
    plain = np.square(np.rint(weights / step) * step - weights).sum()
    assert np.square(round_matrix(weights, GRIDS[0]).values() - weights).sum() < 0.75 * plain


@pytest.mark.parametrize("value", [0, np.nan, 1e30])
def test_inputs_that_show_nothing_change_nothing(value):
    weights, hessian = some_weights(), hessian_of(np.full((9, 100), value, np.float32))
    np.testing.assert_array_equal(
        round_matrix(weights, GRIDS[0], hessian).levels, round_matrix(weights, GRIDS[0]).levels
    )


def test_few_samples_and_dead_inputs_do_not_ruin_the_weights():
    weights, rows = some_weights(), correlated(4, 100, seed=1)
    rows[:, :70] = 0
    errors = round_matrix(weights, GRIDS[0], hessian_of(rows)).values() - weights
    assert errors.std() < 0.1
