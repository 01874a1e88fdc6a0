import numpy as np
import pytest
from numpy.random import default_rng

from lpmsim import InputError, estimate_graphon, estimate_matrix
from lpmsim.kernels.blocks import descend, improve_classes, tally
from lpmsim.models.graphon import graphon
from lpmsim.models.matrices import bicluster
from lpmsim.models.sbm import sbm
from lpmsim.tasks.communities.task import misclassified
from lpmsim.tasks.graphon.block_search import graph_means
from lpmsim.tasks.graphon.estimators import classes_for_smoothness
from lpmsim.tasks.graphon.task import mean_errors
from tests.naive import graphons as naive


@pytest.mark.parametrize("k", [2, 3, 4])
@pytest.mark.parametrize("density", [0.25, 0.5, 0.7])
def test_finds_the_exhaustive_optimum(k, density):
    for seed in range(3):
        graph = sbm(default_rng(seed), n=8, k=1, within=density).graph
        adjacency = graph.adjacency.toarray()
        least = min(naive.graph_residual(adjacency, labels) for labels in naive.partitions(8, k))
        theta = estimate_graphon(graph, "least-squares", k=k).theta
        assert np.square(adjacency - theta).sum() == pytest.approx(least)


@pytest.mark.parametrize("seed", range(3))
def test_biclustering_finds_the_exhaustive_optimum(seed):
    matrix = default_rng(seed).normal(size=(6, 5))
    theta = estimate_matrix(matrix, k=3, l=2).theta
    assert np.square(matrix - theta).sum() == pytest.approx(naive.least_matrix_residual(matrix, 3, 2))


def single_moves(labels, k):
    for node in range(len(labels)):
        for label in range(k):
            yield np.where(np.arange(len(labels)) == node, label, labels)


def test_descent_ends_where_no_single_move_helps():
    graph = sbm(default_rng(0), n=40, k=3).graph
    adjacency, labels = graph.adjacency.toarray(), default_rng(1).integers(4, size=40, dtype=np.int32)
    _, edges, _ = state = tally(graph.indptr, graph.indices, labels, 4)
    descend(graph.indptr, graph.indices, labels, state, 100)
    assert np.array_equal(edges, naive.block_sums(adjacency, labels)[0])
    best_move = min(naive.graph_residual(adjacency, moved) for moved in single_moves(labels, 4))
    assert best_move == pytest.approx(naive.graph_residual(adjacency, labels))


def test_k_means_ends_where_no_single_move_helps():
    points, labels = default_rng(0).normal(size=(30, 3)), np.zeros(30, np.int32)

    def spread(labels):
        return sum(
            points[labels == label].var(axis=0).sum() * np.sum(labels == label) for label in set(labels)
        )

    assert improve_classes(points, labels, 4, 100)
    assert min(map(spread, single_moves(labels, 4))) == pytest.approx(spread(labels))


def test_block_means_leave_out_the_diagonal():
    complete = sbm(default_rng(0), n=6, k=2, within=1.0, between=1.0)
    assert np.array_equal(graph_means(complete.graph, complete.blocks).levels, np.ones((2, 2)))


@pytest.mark.parametrize(
    "model",
    [
        {"k": 1},
        {"k": 5},
        {"k": 3, "within": 0.1, "between": 0.4},
        {"k": 10, "between": 0.01},
        {"k": 19, "within": 0.8, "between": 0.1},
        {"k": 3, "shares": [0.7, 0.2, 0.1], "within": 0.7},
    ],
)
def test_chooses_the_true_classes(model):
    sample = sbm(default_rng(7), **model)
    fit = estimate_graphon(sample.graph, "least-squares")
    assert fit.k == model["k"]
    assert misclassified(fit.blocks, sample.blocks) == 0


@pytest.mark.parametrize(("f", "target"), [("xy", 1.8e-3), ("gaussian", 2.6e-3)])
def test_error_on_smooth_graphons(f, target):
    samples = [graphon(default_rng(seed), default_rng(0), f=f) for seed in range(100, 110)]
    fits = [estimate_graphon(sample.graph, "least-squares") for sample in samples]
    errors = [
        mean_errors(fit.estimate, s.theta(), False).squared for fit, s in zip(fits, samples, strict=True)
    ]
    assert np.mean(errors) < target


@pytest.mark.parametrize("model", [{}, {"noise": "gaussian", "high": 1.2}, {"k": 2, "l": 4}])
def test_biclustering_chooses_the_true_classes(model):
    sample = bicluster(default_rng(3), **model)
    fit = estimate_matrix(sample.matrix)
    assert fit.levels.shape == sample.theta.levels.shape
    assert misclassified(fit.blocks, sample.blocks) < 0.03
    assert misclassified(fit.column_blocks, sample.column_blocks) < 0.03


def test_biclustering_ignores_shift_and_scale():
    matrix = bicluster(default_rng(0), n=60, m=40, noise="gaussian", high=3.0).matrix
    assert np.array_equal(estimate_matrix(matrix).blocks, estimate_matrix(1e9 + matrix / 100).blocks)


def test_smoothness_sets_k():
    assert [classes_for_smoothness(1000, alpha) for alpha in (0.5, 1, 3)] == [100, 32, 32]
    graph = sbm(default_rng(0), n=100).graph
    assert estimate_graphon(graph, "least-squares", smoothness=1).k == 10
    with pytest.raises(InputError, match="not both"):
        estimate_graphon(graph, "least-squares", k=2, smoothness=1)
    with pytest.raises(InputError, match="k = 101"):
        estimate_graphon(graph, "least-squares", k=101)
