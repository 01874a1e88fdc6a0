import networkx
import numpy as np
import pytest

import lpmsim
from lpmsim.geometry import mle


def mse(sample, estimator, labels=None, **options):
    labels = sample.labels if labels is None else labels
    return np.mean((lpmsim.predict(sample.graph, labels, estimator, **options) - sample.f) ** 2)


@pytest.mark.parametrize("model", [{"h_g": 0.03}, {"h_g": 0.3}, {"h_g": 0.2, "d": 2}])
def test_it_beats_the_papers_best(model):
    samples = [lpmsim.sample_lpm(300, m=2, seed=seed, **model) for seed in range(4)]
    d = {"d": model.get("d", 1)}
    rivals = {"gnw": {}, "enw-sp": d, "enw-spectral": d}
    best = min(sum(mse(sample, name, **options) for sample in samples) for name, options in rivals.items())
    assert sum(mse(sample, "auto") for sample in samples) < 0.8 * best


def test_a_graph_too_large_to_try_each_dimension_gets_good_positions(monkeypatch):
    monkeypatch.setattr(mle, "MOST_NODES_TO_RACE", 0)
    sample = lpmsim.sample_lpm(1200, 0.05, d=2)
    assert mse(sample, "auto") < 0.5 * mse(sample, "gnw")


@pytest.mark.parametrize("known", [2, 5, 20, 200])
def test_on_pure_noise_it_stays_near_the_mean(known):
    graph, rng = lpmsim.sample_lpm(300, 0.05).graph, np.random.default_rng(known)
    trials = [np.where(np.arange(300) < known, rng.normal(size=300), np.nan) for _ in range(5)]
    excess = [np.mean((lpmsim.predict(graph, y)[known:] - np.nanmean(y)) ** 2) for y in trials]
    assert np.mean(excess) < 3 / known


def test_it_finds_labels_that_follow_degree_in_a_graph_without_geometry():
    graph = lpmsim.as_graph(networkx.barabasi_albert_graph(500, 3, seed=0))
    f = np.log(graph.degrees)
    sample = lpmsim.Sample(graph, f + np.random.default_rng(0).normal(0, 0.3, 500), f=f)
    assert mse(sample, "auto") < 0.05 * f.var()


def test_it_finds_labels_that_differ_across_edges():
    graph = lpmsim.as_graph(networkx.bipartite.random_graph(150, 150, 0.05, seed=0))
    f = np.repeat([-1.0, 1.0], 150)
    sample = lpmsim.Sample(graph, f + np.random.default_rng(0).normal(0, 0.5, 300), f=f)
    assert mse(sample, "auto") < 0.15


@pytest.mark.parametrize("name", ["auto", "laplacian", "enw-mle"])
@pytest.mark.parametrize(
    "graph",
    [
        networkx.empty_graph(6),
        networkx.path_graph(2),
        networkx.path_graph(300),
        networkx.complete_graph(12),
        networkx.star_graph(30),
        networkx.cycle_graph(40),
        networkx.complete_bipartite_graph(7, 9),
        networkx.disjoint_union_all([networkx.cycle_graph(3)] * 9 + [networkx.empty_graph(2)]),
        networkx.gnm_random_graph(200, 90, seed=0),
    ],
    ids=str,
)
def test_odd_graphs_get_sound_predictions(name, graph):
    labels = np.random.default_rng(0).random(len(graph))
    labels[2::3] = np.nan
    predictions = lpmsim.predict(graph, labels, name)
    assert np.all((predictions > -0.25) & (predictions < 1.25))
    assert np.array_equal(predictions, lpmsim.predict(graph, labels, name))
