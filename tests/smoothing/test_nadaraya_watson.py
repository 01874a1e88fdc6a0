import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lpmsim.core.errors import InputError
from lpmsim.geometry.points import on_circle
from lpmsim.smoothing import nadaraya_watson as smoothing
from lpmsim.smoothing.nadaraya_watson import (
    KERNELS,
    bandwidth_grid,
    nadaraya_watson,
    nadaraya_watson_on_distances,
)
from tests.naive.smoothing import PHI, distance_matrix, validation_errors, window_means


def data(n, d, seed=0, hidden=0.0):
    rng = np.random.default_rng(seed)
    positions = on_circle(rng.uniform(0, 2 * np.pi, n)) if d == "circle" else rng.random((n, d))
    labels = np.sin(6 * positions[:, 0]) + 0.5 * rng.standard_normal(n)
    labels[rng.random(n) < hidden] = np.nan
    return positions, labels


def assert_same(values, expected, tolerance=1e-8):
    np.testing.assert_allclose(values, expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("kernel", PHI)
@pytest.mark.parametrize("d", [1, 2, 3, 5, "circle"])
@pytest.mark.parametrize("grouped", [False, True])
def test_fit_and_bandwidth_match_the_definition(kernel, d, grouped):
    positions, labels = data(200, d, hidden=0.3 * grouped)
    groups, circular = np.arange(200) ** 2 % 7 if grouped else None, d == "circle"
    distances = distance_matrix(positions, groups, circular)
    options = {"groups": groups, "circular": circular, "kernel": kernel}
    for tau, own in (0.002, False), (0.05, True), (0.3, False), (4.0, False):
        expected = window_means(distances, labels, kernel, tau, own)
        assert_same(nadaraya_watson(positions, labels, tau=tau, own_label=own, **options).values, expected)
        on_matrix = nadaraya_watson_on_distances(distances, labels, kernel=kernel, tau=tau, own_label=own)
        assert_same(on_matrix.values, expected)

    diameter = distances[distances < np.inf].max()
    for fit in (
        nadaraya_watson(positions, labels, **options),
        nadaraya_watson_on_distances(distances, labels, kernel=kernel),
    ):
        # The grid through the choice; past one dimension, its diameter is an estimate.
        grid = fit.tau * 140 ** (np.arange(-29, 30) / 29)
        grid = grid[(grid > 0.005 * diameter) & (grid < 0.6 * diameter)]
        errors = validation_errors(distances, labels, kernel, [fit.tau, *grid])
        assert errors[0] <= errors.min() * (1 + 1e-4)
        assert_same(fit.values, window_means(distances, labels, kernel, fit.tau))


@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    n=st.integers(1, 150),
    d=st.integers(1, 3),
    levels=st.sampled_from([1, 2, 5, 40]),
    hidden=st.sampled_from([0, 0.5, 0.95, 1]),
    kernel=st.sampled_from(["epanechnikov", "box", "triangular", "gaussian"]),
    tau=st.sampled_from([None, 0.5, 1.0, 3.0, 5.0]),
    seed=st.integers(0, 99),
)
def test_ties_and_distances_of_exactly_tau(n, d, levels, hidden, kernel, tau, seed):
    positions, labels = data(n, d, seed, hidden)
    positions, groups = np.floor(levels * positions), np.arange(n) % (1 + seed % 3)
    fit = nadaraya_watson(positions, labels, groups=groups, kernel=kernel, tau=tau)
    if kernel == "gaussian" or tau or d == 1:  # otherwise rounding decides who is at the window's edge
        assert_same(fit.values, window_means(distance_matrix(positions, groups), labels, kernel, fit.tau))
    assert 0 < fit.tau < np.inf


@pytest.mark.parametrize(
    ("kernel", "n", "d", "tau"),
    [
        ("epanechnikov", 300_000, 1, 1e-5),
        ("triangular", 300_000, 1, 0.2),
        ("epanechnikov", 30_000, 2, 0.3),
        ("box", 30_000, 3, 0.4),
        ("gaussian", 30_000, 1, 0.01),
        ("gaussian", 30_000, 2, 0.05),
        ("gaussian", 20_000, 3, 0.5),
    ],
)
def test_large_fits_stay_exact(kernel, n, d, tau):
    positions, labels = data(n, d, hidden=0.1)
    positions[0] = positions[1] + 8 * tau * (kernel == "gaussian" and d < 3) + 1 * (d == 1)  # an outlier
    values, known = nadaraya_watson(positions, labels, kernel=kernel, tau=tau).values, ~np.isnan(labels)
    for node in range(25):
        weights = PHI[kernel](np.linalg.norm(positions - positions[node], axis=1) / tau) * known
        weights[node] = 0
        assert_same(
            values[node], weights[known] @ labels[known] / weights.sum() if weights.any() else np.nan, 1e-7
        )


@pytest.mark.parametrize(
    ("kernel", "d"), [("epanechnikov", 2), ("box", 3), ("gaussian", 1), ("triangular", "circle")]
)
def test_lumping_distant_nodes_costs_little_accuracy(monkeypatch, kernel, d):
    errors = []
    for limit in 0, 10**6:
        monkeypatch.setattr(smoothing, "EXACT_VALIDATION", limit)
        samples = [data(2500, d, seed) for seed in range(5)]
        fits = [nadaraya_watson(x, y, kernel=kernel, circular=d == "circle") for x, y in samples]
        errors.append(
            np.nanmean(
                [(fit.values - np.sin(6 * x[:, 0])) ** 2 for fit, (x, _) in zip(fits, samples, strict=True)]
            )
        )
    assert errors[0] < 1.05 * errors[1]


@pytest.mark.parametrize("kernel", ["epanechnikov", "gaussian"])
@pytest.mark.parametrize("d", [1, 2])
def test_shifts_scales_and_node_order_change_nothing(kernel, d):
    positions, labels = data(300, d)
    labels, order = np.round(labels * 1024) / 1024, np.random.default_rng(0).permutation(300)
    fit = nadaraya_watson(positions, labels, kernel=kernel)
    moved = nadaraya_watson(1e6 - 1e3 * positions[order], labels[order] + 1e9, kernel=kernel)
    assert moved.tau == pytest.approx(1e3 * fit.tau)
    assert abs(moved.values - 1e9 - fit.values[order]).max() <= np.spacing(1e9)


def test_pure_noise_never_favours_empty_windows():
    for seed in range(40):
        rng = np.random.default_rng(seed)
        assert np.isnan(nadaraya_watson(rng.random((60, 3)), 5 + rng.standard_normal(60)).values).mean() < 0.1


@pytest.mark.parametrize("d", [1, 2])
def test_few_labels(d):
    positions, labels = data(50, d)[0], np.full(50, np.nan)
    assert np.isnan(nadaraya_watson(positions, labels).values).all()
    labels[7] = -3
    fit = nadaraya_watson(positions, labels)
    assert fit.at_edge
    assert_same(fit.values, np.where(np.arange(50) == 7, np.nan, -3))
    assert_same(nadaraya_watson(positions[:2], np.array([1, 4])).values, [4, 1])
    assert (nadaraya_watson(positions, np.full(50, 0.1)).values == 0.1).all()


def test_the_search_goes_past_its_grid_to_cover_small_groups():
    fit = nadaraya_watson(np.array([0, 0, 1] * 2), np.array([1, 1, 1, 7, 7, 7]), groups=np.arange(6) // 3)
    assert fit.at_edge
    assert_same(fit.values, [1, 1, 1, 7, 7, 7])


def test_gaussian_weights_count_until_they_underflow():
    values = nadaraya_watson(np.array([0, 20, 100.0]), np.array([1, 2, 3]), kernel="gaussian", tau=1.0).values
    assert_same(values, [2, 1, np.nan])


def test_the_grid_and_its_edges():
    assert_same(bandwidth_grid(2.0, 500, 1), np.geomspace(0.01, 1.4, 30))
    assert bandwidth_grid(1.0, 10**6, 1)[0] < 3e-6
    positions, labels = data(500, 1)
    assert not nadaraya_watson(positions, labels).at_edge
    evenly = np.linspace(0, 1, 500)
    assert nadaraya_watson(evenly, np.sin(60 * evenly))[1:] == (pytest.approx(0.005), True)


@pytest.mark.parametrize("name", KERNELS)
def test_kernels_fall_to_a_half_at_m1(name):
    kernel = KERNELS[name]
    assert kernel.phi(np.array(kernel.M1 - 1e-9)) >= 0.5 > kernel.phi(np.array(kernel.M1 + 1e-9))


def test_an_unsigned_maximum_is_unreachable():
    hops = np.array([[0, 1, 255], [1, 0, 255], [255, 255, 0]], np.uint8)
    assert_same(nadaraya_watson_on_distances(hops, np.array([1, 2, 3]), tau=1000.0).values, [2, 1, np.nan])


def test_bad_input_is_refused():
    labels = np.zeros(3)
    for positions in np.zeros((2, 1)), np.zeros((3, 0)), np.array([0, np.nan, 1]), np.array([0, np.inf, 1]):
        with pytest.raises(InputError, match="position"):
            nadaraya_watson(positions, labels)
    for distances in np.zeros((3, 2)), np.full((3, 3), -1), np.full((3, 3), np.nan), np.full((3, 3), 1e300):
        with pytest.raises(InputError, match="distance"):
            nadaraya_watson_on_distances(distances, labels)
    with pytest.raises(InputError, match="tau"):
        nadaraya_watson(labels, labels, tau=np.inf)
    with pytest.raises(InputError, match="sinc"):
        nadaraya_watson(np.zeros(10**5), np.zeros(10**5), kernel="sinc")
