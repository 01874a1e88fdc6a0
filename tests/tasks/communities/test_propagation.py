import itertools

import numpy as np
import pytest
from numpy.random import default_rng

from lpmsim import Graph, draw_sample
from lpmsim.core.graph import read_only
from lpmsim.kernels.communities import LANES, propagate, reverse_edges


def naive_sweep(graph, weights, group_of, room, sharpness, log_priors, rates, messages, memberships):
    """messages[j, i] is the law of j's class without its edge to i."""
    counts, likelihood = np.zeros_like(rates), 0.0
    for i in range(graph.n):
        neighbours = graph.indices[graph.indptr[i] : graph.indptr[i + 1]]
        means = weights[i] * weights * room[group_of[i], group_of] * (np.arange(graph.n) != i)
        field = sharpness * rates @ (means @ memberships)
        factors = {j: rates @ messages[j, i] for j in neighbours}
        belief = np.exp(log_priors[i] - field + sharpness * sum(np.log(each) for each in factors.values()))
        memberships[i] = belief / belief.sum()
        likelihood += np.log(belief.sum()) + memberships[i] @ field / 2
        for j in neighbours:
            messages[i, j] = belief / factors[j] / (belief / factors[j]).sum()
            joint = np.outer(messages[j, i], messages[i, j]) * rates
            counts += joint / joint.sum()
            likelihood -= sharpness * np.log(joint.sum()) / 2
    return likelihood, counts


def padded_messages(graph, memberships):
    k = memberships.shape[1]
    return np.pad(memberships, [(0, 0), (0, -k % LANES)]).astype(np.float32)[graph.indices]


@pytest.mark.parametrize("k", [1, 3, 8, 11])
def test_sweeps_match_a_naive_twin(k):
    rng, graph = default_rng(k), draw_sample("dcsbm", n=70, degree=3).graph
    rates, room = (half + half.T for half in (rng.random((k, k)) / 200, rng.random((2, 2))))
    fixed = graph.degrees + 0.5, rng.integers(2, size=70), room, 1.3, np.log(rng.dirichlet(np.ones(k), 70))
    memberships = rng.dirichlet(np.ones(k), 70)
    messages, counts = padded_messages(graph, memberships), np.empty((k, k))
    twin = {(j, i): memberships[j].copy() for i, j in zip(graph.sources, graph.indices, strict=True)}
    twin_memberships, reverse = memberships.copy(), read_only(reverse_edges(graph.indptr, graph.indices))
    for _ in range(3):
        found, _ = propagate(
            graph.indptr, reverse, *fixed, np.arange(70), rates, messages, memberships, counts
        )
        likelihood, twin_counts = naive_sweep(graph, *fixed, rates, twin, twin_memberships)
        assert found == pytest.approx(likelihood, rel=1e-5)
        assert np.allclose(memberships, twin_memberships, atol=1e-4)
        assert np.allclose(counts, twin_counts, atol=1e-3)


def test_it_is_exact_on_a_tree():
    rng, edges = default_rng(0), np.array([[0, 0, 1, 1, 4], [1, 2, 3, 4, 5]])
    graph, priors = Graph.from_edges(6, *edges), rng.dirichlet(np.ones(2), 6)
    rates, memberships = np.array([[0.5, 0.1], [0.1, 0.3]]), np.full((6, 2), 0.5)
    no_field = np.ones(6), np.zeros(6, np.intp), np.zeros((1, 1)), 1.0
    fixed = (
        graph.indptr,
        read_only(reverse_edges(graph.indptr, graph.indices)),
        *no_field,
        np.log(priors),
        np.arange(6),
    )
    messages = padded_messages(graph, memberships)
    for _ in range(8):
        likelihood, _ = propagate(*fixed, rates, messages, memberships, np.empty((2, 2)))
    classes = np.array(list(itertools.product([0, 1], repeat=6)))
    chances = priors[np.arange(6), classes].prod(1) * rates[classes[:, edges[0]], classes[:, edges[1]]].prod(
        1
    )
    assert likelihood == pytest.approx(np.log(chances.sum()), abs=1e-4)
    assert memberships[:, 1] == pytest.approx(chances @ classes / chances.sum(), abs=1e-5)
