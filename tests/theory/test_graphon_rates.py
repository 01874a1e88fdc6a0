import math

import pytest

from lpmsim import InputError
from lpmsim.theory.bounds import (
    block_rate,
    block_regime,
    graphon_rate,
    graphon_regime,
    posterior_mass_bound,
)


@pytest.mark.parametrize("delta", [0, 0.25, 0.5, 0.75, 1])
def test_regimes_describe_the_block_rate(delta):
    exponent, logarithm = block_regime(delta)
    ratios = [
        block_rate(n, max(2, round(n**delta))) / (n**exponent * math.log(n) ** logarithm)
        for n in (10**8, 10**16)
    ]
    assert ratios[0] == pytest.approx(ratios[1], rel=0.06)


def test_one_class_has_the_parametric_rate():
    assert block_rate(100, 1) == pytest.approx(100 ** block_regime(0, one_class=True).exponent)


@pytest.mark.parametrize("alpha", [0.25, 0.5, 1, 3])
def test_the_graphon_rate_balances_bias_against_the_block_rate(alpha):
    for n in 10**4, 10**12:
        counts = [round(n ** (step / 400)) for step in range(401)]
        balance = min(k ** (-2 * min(alpha, 1)) + block_rate(n, k) for k in counts)
        assert 0.4 < balance / graphon_rate(n, alpha) < 2.5


def test_posterior_bound():
    assert posterior_mass_bound(10, 2, 0.5) == pytest.approx(math.exp(-2) / 32)


def test_assumptions_are_checked():
    for call in lambda: block_rate(5, 6), lambda: block_regime(2), lambda: graphon_regime(0):
        with pytest.raises(InputError):
            call()
