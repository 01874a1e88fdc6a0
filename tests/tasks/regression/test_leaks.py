"""No score is flattered by a node's own label, by its duplicate's, or by tuning on few labels."""

import networkx as nx
import numpy as np
import pytest
from scipy.optimize import minimize_scalar

import lpmsim
from lpmsim import Graph, InputError, Sample
from lpmsim.smoothing.stacking import originals
from lpmsim.tasks.regression.task import regression


def averaged(weights, labels):
    known = ~np.isnan(labels)
    total, count = weights @ np.where(known, labels, 0), weights @ known
    return np.divide(total, count, out=np.full(len(labels), np.nan), where=count > 1e-12)


def neighbours(graph, labels, rng=None):
    return averaged(graph.adjacency, labels)


def two_hop(graph, labels, rng=None, weight=0.1, own=False):
    near = graph.adjacency + weight * (graph.adjacency @ graph.adjacency > 0)
    if not own:
        near.setdiag(0)
    return averaged(near, labels)


def error(values, labels):
    return np.nansum((values - labels) ** 2)


def mean_where_alone(graph, labels, rng):
    return np.where(np.isnan(values := neighbours(graph, labels)), np.nanmean(labels), values)


def from_a_grid(graph, labels, rng):
    fits = [two_hop(graph, labels, weight=weight) for weight in (1e-3, 0.1, 0.3, 1)]
    return min(fits, key=lambda values: error(values, labels))


def shrunk(graph, labels, rng):
    mean = np.nanmean(labels)
    departures = neighbours(graph, labels) - mean
    return mean + minimize_scalar(lambda c: error(mean + c * departures, labels)).x * departures


def tuned_on_a_random_half(graph, labels, rng):
    fits = np.nan_to_num(np.c_[np.ones(graph.n), neighbours(graph, labels), two_hop(graph, labels)])
    rows = ~np.isnan(labels) & (rng.random(graph.n) < 0.5)
    return fits @ np.linalg.solve(fits[rows].T @ fits[rows] + np.eye(3), labels[rows] @ fits[rows])


def built_in(name):
    return lambda graph, labels, rng: lpmsim.predict(graph, labels, name)


def leaking(share, where=lambda graph: True, honest=neighbours):
    def estimator(graph, labels, rng):
        values = np.nan_to_num(honest(graph, labels, rng))
        return values + share * where(graph) * np.nan_to_num(labels - values)

    return estimator


def median_with_own(graph, labels, rng):
    lists = np.split(graph.indices, graph.indptr[1:-1])
    return np.array([np.median(labels[np.r_[node, near]]) for node, near in enumerate(lists)])


def nearest_numbers(graph, labels, rng):
    """A smoother on something other than the graph, as on covariates."""
    return averaged(1.0 * (np.abs(np.arange(graph.n)[:, None] - np.arange(graph.n)) <= 2), labels)


HONEST = {each.__name__: each for each in (neighbours, two_hop, mean_where_alone, from_a_grid, shrunk)}
HONEST |= {"random": tuned_on_a_random_half, "laplacian": built_in("laplacian"), "auto": built_in("auto")}
LEAKY = {
    "no setdiag": lambda graph, labels, rng: two_hop(graph, labels, own=True),
    "slight": leaking(0.002),
    "too much taken out": leaking(-0.05),
    "slight and tuned": leaking(0.02, honest=shrunk),
    "isolated nodes": leaking(1, lambda graph: graph.degrees == 0),
    "last tenth": leaking(0.1, lambda graph: np.arange(graph.n) >= 0.9 * graph.n),
    "hubs": leaking(0.1, lambda graph: graph.degrees >= np.quantile(graph.degrees, 0.9)),
    "median": median_with_own,
    "off the graph": nearest_numbers,
}
SAMPLES = [(50, 0.01), (50, 0.15), (50, 1.0), (300, 0.003), (300, 0.1)]


def verdict(estimator, sample, calls=None):
    def call(*data):
        (calls if calls is not None else []).append(1)
        return estimator(*data, np.random.default_rng(0))

    return regression(sample, None, scoring="loo").verify(call, None)


@pytest.mark.parametrize("name", HONEST)
def test_tuning_a_constant_on_all_labels_is_no_leak(name):
    for n, h_g in SAMPLES[: 2 if name in ("auto", "laplacian") else None]:
        assert verdict(HONEST[name], lpmsim.sample_lpm(n, h_g)) is None


@pytest.mark.parametrize("name", LEAKY)
@pytest.mark.parametrize("two_valued", [False, True])
def test_slight_and_partial_leaks_are_caught(name, two_valued):
    sample = lpmsim.sample_lpm(300, 0.003 if name == "isolated nodes" else 0.02)
    if two_valued:
        sample = Sample(sample.graph, 1.0 * (sample.labels > 0))
    assert "own label" in verdict(LEAKY[name], sample)


def test_the_check_makes_few_calls_on_a_large_graph():
    sample, calls = lpmsim.sample_lpm(20_000, 3e-4), []
    assert verdict(leaking(0.5, lambda graph: np.arange(graph.n) % 100 == 7), sample, calls)
    assert len(calls) <= 22


def test_a_sweep_stores_nothing_of_a_leak_and_predict_does_not_believe_it(tmp_path):
    leak = lpmsim.estimator(loo=True)(lambda graph, labels, rng: two_hop(graph, labels, own=True))
    sample = lpmsim.sample_lpm(300, 0.003)
    noise = np.random.default_rng(0).normal(size=300)
    assert lpmsim.prediction_report(sample.graph, noise, leak).scores["r2"][0].as_py() < 0
    assert any("own label" in problem for problem in lpmsim.check_estimator(leak))
    (tmp_path / "mine.py").write_text(
        "import lpmsim\n@lpmsim.estimator(loo=True)\ndef own(graph, labels, rng):\n    return labels\n"
    )
    study = {
        "seeds": 2,
        "scoring": "loo",
        "estimators": [f"{tmp_path}/mine.py:own"],
        "model": {"name": "lpm"},
    }
    with pytest.raises(InputError, match="own label"):
        lpmsim.run_sweep(study, tmp_path / "run", workers=1)
    assert not list(tmp_path.rglob("*.parquet"))


def entered_twice(graph, labels, form):
    """Each labelled node again: as a twin, as a twin joined to it, or with edges to the old nodes alone."""
    known = np.flatnonzero(~np.isnan(labels))
    rows = np.r_[np.arange(graph.n), known]
    adjacency = (graph.adjacency.toarray() + (form == "joined") * np.eye(graph.n))[np.ix_(rows, rows)]
    if form == "old nodes":
        adjacency[graph.n :, graph.n :] = 0
    return Graph.from_edges(len(rows), *adjacency.nonzero()), labels[rows]


@pytest.mark.parametrize(
    ("estimator", "form"),
    [
        ("auto", "apart"),
        ("auto", "joined"),
        ("auto", "old nodes"),
        ("enw-sp", "apart"),
        ("gnw", "joined"),
        (two_hop, "apart"),
    ],
)
def test_duplicates_are_left_out_together(estimator, form):
    graph, noise = lpmsim.sample_lpm(800, 0.07, d=2).graph, np.random.default_rng(0).normal(size=800)
    report = lpmsim.prediction_report(
        *entered_twice(graph, np.where(np.arange(800) < 400, noise, np.nan), form), estimator
    )
    table, hidden = report.table.to_pandas()[400:800], noise[400:]
    printed = report.scores["r2"][0].as_py()
    assert printed < 0.02
    assert printed == pytest.approx(1 - np.mean((table["prediction"] - hidden) ** 2) / hidden.var(), abs=0.15)
    assert np.mean((table["lower"] <= hidden) & (hidden <= table["upper"])) == pytest.approx(0.9, abs=0.06)
    assert "duplicates" in str(report)


def test_twins_that_share_a_common_label_by_chance_are_no_duplicates():
    star = lpmsim.as_graph(nx.star_graph(200))
    assert np.array_equal(originals(star, 1.0 * (np.arange(201) % 5 == 0)), np.arange(201))


def test_twins_are_kept_where_they_are_what_predicts():
    homes = nx.disjoint_union_all([nx.complete_graph(4)] * 60)
    labels = np.repeat(np.random.default_rng(0).normal(size=60), 4)
    predictions = lpmsim.predict(homes, np.where(np.arange(240) % 4, labels, np.nan))
    assert np.mean((predictions - labels)[::4] ** 2) < 0.05


def test_a_bandwidth_tuned_on_few_labels_earns_nothing_on_noise():
    graph, rng = lpmsim.sample_lpm(60, 0.1).graph, np.random.default_rng(0)
    gaps = []
    for _ in range(20):
        noise = rng.normal(size=60)
        report = lpmsim.prediction_report(graph, np.where(np.arange(60) < 10, noise, np.nan), "enw-sp", d=1)
        gaps.append(report.scores["r2"][0].as_py())
    assert np.mean(gaps) < 0
