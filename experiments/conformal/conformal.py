"""Split conformal prediction on a network, after Lunde, Levina and Zhu.

Nodes are exchangeable, and so are statistics that treat them all alike, such as their neighbours' means.
The intervals therefore keep their level, though the nodes are dependent.
"""

import math

import numpy as np

import lpmsim


def conformal(graph, labels, rng, covariates, *, network: bool = True, level: float = 0.9):
    """Least squares on half of the known labels. The other half's residuals set the intervals' width."""
    columns = [np.ones(graph.n), covariates]
    if network:
        columns += [graph.adjacency @ covariates / np.maximum(graph.degrees, 1)[:, None], graph.degrees]
    features = np.column_stack(columns)
    training, calibration = np.array_split(rng.permutation(np.flatnonzero(~np.isnan(labels))), 2)
    values = features @ np.linalg.lstsq(features[training], labels[training])[0]
    residuals = np.append(np.sort(np.abs(labels - values)[calibration]), np.inf)
    radius = residuals[math.ceil(level * len(residuals)) - 1]
    return lpmsim.Prediction(values, lower=values - radius, upper=values + radius)
