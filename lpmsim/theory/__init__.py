"""Exact risks, bounds and rates.

The node-regression functions take the `lpm` model's parameters as keywords. A bound whose assumptions
fail raises NotApplicable, naming the one that does.
"""

from lpmsim.theory.bounds import (
    block_rate,
    block_regime,
    corollary_23_range,
    corollary_24_range,
    graphon_rate,
    graphon_regime,
    lemma_7_bound,
    lemma_13_bound,
    lemma_14_bound,
    optimal_bandwidth,
    optimal_rate,
    optimal_rate_exponent,
    oracle_rate,
    posterior_mass_bound,
    regime,
    theorem_4_bound,
    theorem_15_bound,
    theorem_16_bound,
    theorem_17_bound,
    theorem_21_bound,
    theorem_22_bound,
)
from lpmsim.theory.gnw import (
    bias_proxy,
    edge_density,
    expected_degree,
    gnw_expectation,
    gnw_risk,
    local_mean,
    variance_proxy,
)

__all__ = [
    "bias_proxy",
    "block_rate",
    "block_regime",
    "corollary_23_range",
    "corollary_24_range",
    "edge_density",
    "expected_degree",
    "gnw_expectation",
    "gnw_risk",
    "graphon_rate",
    "graphon_regime",
    "lemma_7_bound",
    "lemma_13_bound",
    "lemma_14_bound",
    "local_mean",
    "optimal_bandwidth",
    "optimal_rate",
    "optimal_rate_exponent",
    "oracle_rate",
    "posterior_mass_bound",
    "regime",
    "theorem_4_bound",
    "theorem_15_bound",
    "theorem_16_bound",
    "theorem_17_bound",
    "theorem_21_bound",
    "theorem_22_bound",
    "variance_proxy",
]
