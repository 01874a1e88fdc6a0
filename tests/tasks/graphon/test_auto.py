import numpy as np
import pytest
from numpy.random import default_rng

from lpmsim import Graph, estimate_graphon
from lpmsim.models.graphon import graphon
from lpmsim.models.sbm import sbm
from lpmsim.tasks.graphon.auto import FAMILIES, Visible, mask_of, stacked
from lpmsim.tasks.graphon.block_search import graph_means
from lpmsim.tasks.graphon.task import mean_errors


def test_matches_the_oracle_on_five_blocks():
    sample = sbm(default_rng(21))
    fit = estimate_graphon(sample.graph)
    oracle = mean_errors(graph_means(sample.graph, sample.blocks), sample.theta, False).squared
    assert mean_errors(fit.theta, sample.theta(), False).squared < 1.1 * oracle
    assert fit.k == 5


@pytest.mark.parametrize(
    ("f", "family", "target"), [("xy", "low_rank", 7.7e-4), ("gaussian", "positions", 9.15e-4)]
)
def test_picks_the_family_that_suits_a_graphon(f, family, target):
    errors = []
    for seed in range(21, 24):
        sample = graphon(default_rng(seed), default_rng(0), f=f)
        fit = estimate_graphon(sample.graph)
        errors.append(mean_errors(fit.theta, sample.theta(), False).squared)
        assert fit.extras[f"weight_{family}"] > 0.5
    assert np.mean(errors) < target


def a_quarter_of_the_pairs(n):
    return np.nonzero(np.triu(default_rng(0).random((n, n)) < 0.25, 1))


@pytest.mark.parametrize("name", FAMILIES)
def test_a_hidden_pair_is_not_a_non_edge(name):
    sample = sbm(default_rng(0), n=200, k=2, within=0.9, between=0.5)
    hidden = a_quarter_of_the_pairs(200)
    family, variants = FAMILIES[name]
    for _, fit in family(Visible.hiding(sample.graph, *hidden), variants, default_rng(0)):
        assert fit.theta[hidden].mean() == pytest.approx(0.7, abs=0.02)


def test_members_cannot_see_what_hidden_pairs_hold():
    graph, hidden = sbm(default_rng(0), n=50).graph, a_quarter_of_the_pairs(50)
    flipped = np.triu(mask_of(graph))
    flipped[hidden] ^= True
    other = Graph.from_edges(50, *np.nonzero(flipped))
    assert np.array_equal(Visible.hiding(graph, *hidden).is_edge, Visible.hiding(other, *hidden).is_edge)


def test_stacking_mixes_only_on_clear_evidence():
    rng = default_rng(0)
    truth, errors = rng.uniform(0.3, 0.7, 50_000), rng.normal(0, 0.1, (2, 50_000))
    outcomes = rng.random(50_000) < truth
    assert stacked({"exact": truth, "noisy": truth + errors[0]}, outcomes) == {"exact": 1.0}
    mixed = stacked({"one": truth + errors[0], "other": truth + errors[1]}, outcomes)
    assert mixed == pytest.approx({"one": 0.5, "other": 0.5}, abs=0.06)
