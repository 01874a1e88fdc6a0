"""GNW at one point by plain simulation, and its risk on an interval by nested adaptive quadrature."""

import numpy as np
from scipy.integrate import quad
from scipy.stats import binom

from lpmsim.geometry.points import distances_between
from lpmsim.theory.gnw import problem_of


def simulated_gnw(replicates, fallback="zero", **parameters):
    """Estimates, and the true values: at x, or without it, at a fresh random point each time."""
    problem, rng = problem_of(**parameters), np.random.default_rng(1)
    design, f, shape = problem.design, problem.function.f, (replicates, problem.N)
    points = design.draw(rng, replicates)
    if problem.x is not None:
        points[:] = design.point(problem.x)
    others = design.draw(rng, replicates * problem.N)
    labels = f(others).reshape(shape) + np.sqrt(problem.sigma2) * rng.standard_normal(shape)
    distances = distances_between(others.reshape(*shape, -1), points[:, None], design.circular)
    joined = rng.random(shape) < problem.alpha * problem.link.K(distances / problem.h_g)
    means = (labels * joined).sum(axis=1) / np.maximum(joined.sum(axis=1), 1)
    return np.where(joined.any(axis=1), means, labels.mean(axis=1) if fallback == "mean" else 0), f(points)


def mean_inverse_degree(N, c):
    degrees = np.arange(1, N + 1)
    return binom.pmf(degrees, N, c) @ (1 / degrees)


def interval_risk(N, K, h_g, f, sigma2):
    """For a link with support [0, 1], and uniform positions on [0, 1]."""

    def risk(x):
        def moment(k):
            ends = max(x - h_g, 0), min(x + h_g, 1)
            return quad(lambda z: K(abs(x - z) / h_g) * f(z) ** k, *ends, points=[x])[0]

        c = moment(0)
        S, isolated = moment(1) / c, (1 - c) ** N
        spread = (sigma2 + moment(2) / c - S**2) * mean_inverse_degree(N, c)
        return spread + (S - f(x)) ** 2 * (1 - isolated) + f(x) ** 2 * isolated

    return quad(risk, 0, 1, points=[h_g, 1 - h_g])[0]
