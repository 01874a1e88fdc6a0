"""Estimates against textbook formulas, and their intervals against known true values."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from lpmsim.analysis import statistics

STUDIES, SEEDS = 4000, 20
GROUP = np.repeat(np.arange(STUDIES), SEEDS)


def one(function, *values):
    return function(np.zeros(len(values[0]), dtype=int), 1, *map(np.asarray, values))


def coverage(estimate, truth, level=0.95):
    low, high = estimate.interval(level)
    return np.mean((low <= truth) & (truth <= high))


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.tuples(st.integers(0, 3), st.floats(-1e3, 1e3) | st.just(np.nan)), min_size=1))
def test_means_agree_with_numpy_group_by_group(rows):
    group, values = map(np.array, zip(*rows, strict=True))
    estimate = statistics.mean(group, 4, values)
    for number in range(4):
        own = values[(group == number) & ~np.isnan(values)]
        assert estimate.count[number] == len(own)
        expected = own.mean() if len(own) else np.nan, stats.sem(own) if len(own) > 1 else np.nan
        np.testing.assert_allclose([estimate.value[number], estimate.mcse[number]], expected, atol=1e-9)


def test_a_small_spread_far_from_zero_keeps_its_precision():
    assert one(statistics.mean, 1e9 + np.array([0.0, 1.0, 2.0])).mcse[0] == pytest.approx(3**-0.5)


def test_symmetric_values_get_students_interval():
    values = np.array([1.0, 2.0, 3.0, 4.0, 5.0])
    expected = stats.t.interval(0.9, 4, values.mean(), stats.sem(values))
    np.testing.assert_allclose(np.ravel(one(statistics.mean, values).interval(0.9)), expected)


def test_equal_values_have_an_interval_of_no_width():
    assert np.ravel(one(statistics.mean, [2.0] * 5).interval(0.95)).tolist() == [2.0, 2.0]


def test_the_variance_has_the_jackknifes_standard_error():
    values = np.random.default_rng(0).exponential(size=12)
    without = [np.delete(values, left_out).var(ddof=1) for left_out in range(12)]
    estimate = one(statistics.variance, values)
    assert estimate.value[0] == pytest.approx(values.var(ddof=1))
    assert estimate.mcse[0] == pytest.approx(np.sqrt(11 * np.var(without)))


@pytest.mark.parametrize("level", [0.8, 0.95])
@pytest.mark.parametrize(
    "truth", [stats.norm(3), stats.t(4), stats.gamma(4), stats.chi2(1)], ids=lambda law: law.dist.name
)
def test_intervals_of_means_cover_at_their_rate(truth, level):
    estimate = statistics.mean(GROUP, STUDIES, truth.rvs(len(GROUP), random_state=1))
    error = np.sqrt(level * (1 - level) / STUDIES)
    assert level - 3 * error < coverage(estimate, truth.mean(), level) < level + 0.2 * (1 - level) + 3 * error


def test_intervals_of_paired_ratios_cover_at_their_rate():
    rng = np.random.default_rng(2)
    shared = rng.gamma(4, size=len(GROUP))
    above, below = 3 * shared * rng.gamma(9, size=len(GROUP)), shared * rng.gamma(9, size=len(GROUP))
    assert coverage(statistics.ratio(GROUP, STUDIES, above, below), 3.0) == pytest.approx(0.95, abs=0.015)


def test_intervals_of_variances_cover_at_their_rate():
    group = np.repeat(np.arange(STUDIES), 100)
    values = np.random.default_rng(3).normal(5, 2, size=len(group))
    assert coverage(statistics.variance(group, STUDIES, values), 4.0) == pytest.approx(0.95, abs=0.02)


@pytest.mark.parametrize("ones", [0, 2, 30, 60])
def test_zeros_and_ones_get_the_exact_binomial_interval(ones):
    estimate = statistics.mean(np.zeros(60, int), 1, 1.0 * (np.arange(60) < ones), share=True)
    np.testing.assert_allclose(np.ravel(estimate.interval(0.95)), stats.binomtest(ones, 60).proportion_ci())


@pytest.mark.parametrize(
    "chances", [(0.02, 0.03, 0.0), (0.05, 0.05, 0.02), (0.3, 0.2, 0.05), (0.9, 0.01, 0.05), (0.0, 0.1, 0.4)]
)
def test_intervals_of_paired_shares_cover_at_their_rate(chances):
    """The chances are of a 1 in both, in the first alone, and in the second alone."""
    both, first, second = chances
    group = np.repeat(np.arange(STUDIES), 40)
    kind = np.random.default_rng(4).choice(4, len(group), p=[*chances, 1 - sum(chances)])
    a, b = 1.0 * (kind <= 1), 1.0 * (kind % 2 == 0)
    least = 0.95 - 3 * np.sqrt(0.95 * 0.05 / STUDIES)
    assert coverage(statistics.difference(group, STUDIES, a, b, share=True), first - second) > least
    low, high = statistics.ratio(group, STUDIES, a, b, share=True).interval(0.95)  # NaN if b is all 0
    truth = (both + first) / (both + second)
    assert np.mean((truth < low) | (high < truth)) < 1 - least
