import networkx as nx
import numpy as np
import pytest
from numpy.random import default_rng

from lpmsim import InputError, NotApplicable, as_graph, draw_sample, find_communities, fit_communities
from lpmsim.tasks.communities.estimators import bp_oracle
from lpmsim.tasks.communities.spectrum import Spectrum, above_noise, excess_degree
from lpmsim.tasks.communities.task import agreement

ESTIMATORS = ["auto", "spectral", "bethe-hessian"]


def ari(sample, classes):
    return agreement(sample.blocks, classes)["ari"]


@pytest.mark.parametrize(
    ("model", "parameters"),
    [
        ("dcsbm", {"n": 2000, "k": 4, "degree": 10, "tail": 0}),
        ("dcsbm", {"n": 2000, "k": 3, "degree": 7}),
        ("dcsbm", {"n": 2000, "k": 2, "degree": 6, "ratio": 5}),  # disassortative
        ("dcsbm", {"n": 2000, "k": 10, "degree": 15, "ratio": 0.05}),
        (
            "dcsbm",
            {"n": 3000, "shares": [4, 1], "degree": 7, "ratio": 0.25, "tail": 0},
        ),  # the spectrum misses it
        ("sbm", {"n": 400, "k": 2, "within": 0.56, "between": 0.44}),
        ("sbm", {"n": 200, "k": 3, "within": 0.95, "between": 0.05}),
    ],
)
def test_auto_matches_the_oracle_and_finds_k(model, parameters):
    sample = draw_sample(model, **parameters)
    best, k = ari(sample, bp_oracle(sample.graph, default_rng(0), sample).classes), sample.blocks.max() + 1
    given, chosen = find_communities(sample.graph, k=k), find_communities(sample.graph)
    assert best > 0.5 and min(ari(sample, given), ari(sample, chosen)) > best - 0.03
    assert chosen.max() + 1 == k


@pytest.mark.parametrize(
    "parameters",
    [
        {"n": 1000, "degree": 4, "tail": 0},
        {"n": 60, "degree": 5},
        {"n": 300, "degree": 150, "tail": 0},
        {"n": 600, "degree": 40, "tail": 0.9, "max_weight": 100},  # hubs with capped probabilities
    ],
)
def test_a_graph_with_no_communities_has_one(parameters):
    for replicate in range(3):
        assert not find_communities(draw_sample("dcsbm", replicate, k=1, **parameters).graph).any()


@pytest.mark.parametrize(
    ("n", "k", "within", "between"), [(60, 2, 0.7, 0.05), (120, 4, 0.6, 0.1), (80, 1, 0.4, 0.4)]
)
def test_the_noise_of_a_small_graph_does_not_stand_out(n, k, within, between):
    graphs = [draw_sample("sbm", seed, n=n, k=k, within=within, between=between).graph for seed in range(20)]
    assert sum(len(Spectrum.of(graph, default_rng(0)).signals) == k for graph in graphs) >= 18


def test_small_classes_do_not_cut_up_the_large_ones_when_k_is_given():
    sample = draw_sample("dcsbm", n=2000, shares=[30, 10, 3, 2, 1, 1], degree=15, ratio=0.03)
    assert ari(sample, find_communities(sample.graph, k=6)) > 0.9


def test_preferential_attachment_makes_no_communities():
    assert not any(find_communities(nx.barabasi_albert_graph(1000, 3, seed)).any() for seed in range(3))


@pytest.mark.parametrize(("degree", "low", "high"), [(2.5, -0.01, 0.01), (6, 0.2, 0.5)])
def test_recovery_begins_at_the_kesten_stigum_threshold_of_4(degree, low, high):
    sample = draw_sample("dcsbm", n=8000, degree=degree, ratio=1 / 3, tail=0)
    assert low < ari(sample, find_communities(sample.graph, k=2)) < high


def test_memberships_are_calibrated_and_the_rates_give_the_edges():
    sample = draw_sample("dcsbm", n=6000, degree=6, ratio=0.25)
    fit = fit_communities(sample.graph, k=2)
    right = (fit.classes == sample.blocks) == (np.mean(fit.classes == sample.blocks) > 0.5)
    sureness = fit.memberships.max(axis=1)
    for part in sureness < 0.75, sureness >= 0.75:
        assert right[part].mean() == pytest.approx(sureness[part].mean(), abs=2.5 / np.sqrt(part.sum()))
    totals = fit.weights @ fit.memberships
    assert totals @ fit.rates @ totals == pytest.approx(2 * sample.graph.edges, rel=1e-3)
    assert np.array_equal(fit.classes, fit.memberships.argmax(axis=1))


@pytest.mark.parametrize("ratio", [0.05, 8])
def test_the_count_is_that_of_the_bethe_hessians_negative_eigenvalues(ratio):
    graph = draw_sample("dcsbm", n=300, k=3, degree=15, ratio=ratio).graph
    r, adjacency = np.sqrt(excess_degree(graph)), graph.adjacency.toarray()
    hessians = [np.diag(graph.degrees + r * r - 1) - sign * r * adjacency for sign in (1, -1)]
    assert above_noise(graph, 20, default_rng(0))[1] == np.sum(np.linalg.eigvalsh(hessians) < 0) == 3


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_repeated_eigenvalues_are_all_found(estimator):
    for graph in nx.ring_of_cliques(20, 10), nx.disjoint_union_all([nx.complete_graph(10)] * 20):
        assert agreement(np.arange(200) // 10, find_communities(graph, estimator))["ari"] == 1


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_node_numbers_do_not_matter_and_a_seed_repeats(estimator):
    sample = draw_sample("dcsbm", n=1000, k=3, degree=12, ratio=0.15)
    order, classes = np.argsort(sample.blocks), find_communities(sample.graph, estimator, k=3)
    again = find_communities(sample.graph.renumbered(order), estimator, k=3)
    assert ari(sample, classes) > 0.8 and agreement(classes[order], again)["ari"] > 0.95
    assert np.array_equal(classes, find_communities(sample.graph, estimator, k=3))


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("n", [1, 2, 3, 7, 160])
def test_degenerate_graphs(estimator, n):
    one_edge = nx.disjoint_union(nx.path_graph(min(n, 2)), nx.empty_graph(max(n - 2, 0)))
    for graph in nx.empty_graph(n), nx.complete_graph(n), nx.star_graph(n - 1), nx.path_graph(n), one_edge:
        for k in None, 1, min(n, 7):
            classes = find_communities(graph, estimator, k=k)
            assert classes.shape == (n,) and classes.min() == 0 and classes.max() < (k or 3)


def test_k_max_bounds_the_choice():
    assert find_communities(nx.ring_of_cliques(8, 8), k_max=3).max() == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 6}, "only 5 nodes"),
        ({"k": 0}, "greater"),
        ({"k": 2, "k_max": 3}, "no effect"),
        ({"kk": 1}, "kk"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        find_communities(as_graph(np.ones((5, 5)) - np.eye(5)), **options)


def test_the_oracle_needs_a_block_model():
    sample = draw_sample("rdpg", n=20)
    with pytest.raises(NotApplicable, match="block model"):
        bp_oracle(sample.graph, default_rng(0), sample)
