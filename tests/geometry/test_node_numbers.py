"""No estimator may learn from how the nodes are numbered."""

import numpy as np
import pytest

import lpmsim
from lpmsim.registry import ESTIMATORS

ORACLES = {"nw-oracle", "nw-perturbed"}  # they do not look at the graph
OPTIONS = {"enw": {"positions": lpmsim.embed}}
CASES = [(name, OPTIONS.get(name, {})) for name in ESTIMATORS["regression"] if name not in ORACLES]
CASES += [("enw-sp", {"d": 2, "landmarks": 32}), ("enw-mle", {"d": 2}), ("enw-lar", {"split": True})]


def hubs_and_leaves(rng, n=1500):
    return lpmsim.Graph.from_edges(n, np.r_[0, 1, 3:n], np.r_[1, 2, rng.integers(3, size=n - 3)])


def complete(rng, n=640):
    return lpmsim.as_graph(1 - np.eye(n))


def isolated(rng, n=300):
    return lpmsim.Graph.from_edges(n, *rng.choice(n, (2, n // 10)))


def squared_errors(graph, labels, hidden, name, options):
    if ".covariates:" in ESTIMATORS["regression"][name]:
        options = {"covariates": np.cos(1e6 * labels)[:, None]}  # noise that moves with its node
    return (lpmsim.predict(graph, np.where(hidden, np.nan, labels), name, **options) - labels)[hidden] ** 2


@pytest.mark.parametrize("make", [hubs_and_leaves, complete, isolated])
@pytest.mark.parametrize(("name", "options"), CASES)
def test_renumbering_leaves_the_error_alone(make, name, options):
    """The labels follow the node number, of which the graph says nothing."""
    rng = np.random.default_rng(0)
    graph = make(rng)
    labels, hidden, order = np.linspace(0, 1, graph.n), rng.random(graph.n) < 0.4, rng.permutation(graph.n)
    given = squared_errors(graph, labels, hidden, name, options)
    shuffled = lpmsim.Graph.from_edges(graph.n, *order.argsort()[[graph.sources, graph.indices]])
    errors = squared_errors(shuffled, labels[order], hidden[order], name, options)
    differences = errors[order[hidden[order]].argsort()] - given
    standard_error = differences.std() / np.sqrt(len(differences))
    assert abs(differences.mean()) < 4 * standard_error + 0.01 * labels.var()
