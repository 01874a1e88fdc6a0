import numpy as np
import pytest
from numpy.random import default_rng

from lpmsim import estimate_graphon, estimate_matrix
from lpmsim.models.graphon import graphon
from lpmsim.models.matrices import bicluster
from lpmsim.models.sbm import sbm
from tests.naive import graphons as naive


@pytest.mark.parametrize(("n", "rho"), [(3, 1.0), (40, 0.1), (70, 1.0), (130, 1.0)])
def test_nbs_matches_its_definition(n, rho):
    graph = graphon(default_rng(n), default_rng(0), n=n, f="gaussian", rho=rho).graph
    expected = naive.neighbourhood_smoothing(graph.adjacency.toarray())
    assert np.allclose(estimate_graphon(graph, "nbs").theta, expected)


@pytest.mark.parametrize("model", [{"k": 12, "within": 0.95, "between": 0.05}, {"k": 2, "within": 0.02}])
def test_usvt_matches_a_full_decomposition(model):
    graph = sbm(default_rng(0), n=200, **model).graph
    expected = naive.thresholded(graph.adjacency.toarray(), 2.2)
    assert np.allclose(estimate_graphon(graph, "usvt", threshold=2.2).theta, expected, atol=1e-3)


def test_usvt_threshold_follows_density():
    graph = sbm(default_rng(0), k=2, within=0.08, between=0.01).graph
    assert estimate_graphon(graph, "usvt", threshold=2.2).extras["rank"] == 2


def test_usvt_finds_the_rank_of_a_matrix():
    assert estimate_matrix(bicluster(default_rng(0), high=0.7).matrix, "usvt").extras["rank"] == 3
