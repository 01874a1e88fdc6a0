"""Minimax rates for edge probabilities (Gao, Lu and Zhou), each up to a constant factor.

The loss is the mean squared error of theta. The rates are worst cases over a class of models.
"""

import math
from typing import NamedTuple

from lpmsim.core.errors import InputError


class Regime(NamedTuple):
    """A rate of n^exponent, times log n if `logarithm`."""

    exponent: float
    logarithm: bool


def block_rate(n: int, k: int) -> float:
    """Theorem 1.1: k^2 / n^2 + log k / n, for block models with k classes."""
    return oracle_rate(n, k) + math.log(k) / n


def oracle_rate(n: int, k: int) -> float:
    """k^2 / n^2, the rate when the classes are known."""
    if not 1 <= k <= n:
        raise InputError(f"the block-model rates need 1 <= k <= n, not k = {k} and n = {n}")
    return (k / n) ** 2


def block_regime(delta: float, one_class: bool = False) -> Regime:
    """The form that Theorem 1.1 takes when k grows like n^delta. `one_class` is the case k = 1."""
    if not 0 <= delta <= 1:
        raise InputError(f"k = n^delta needs delta within [0, 1], not {delta}")
    if one_class and delta > 0:
        raise InputError(f"k = 1 needs delta = 0, not {delta}")
    if delta == 0:
        return Regime(-2.0 if one_class else -1.0, logarithm=False)
    return Regime(-1.0, logarithm=True) if delta <= 0.5 else Regime(-2 * (1 - delta), logarithm=False)


def graphon_regime(alpha: float) -> Regime:
    """The form of Theorem 1.2 for graphons with Hölder exponent alpha."""
    if not alpha > 0:
        raise InputError(f"Theorem 1.2 needs a Hölder exponent alpha > 0, not {alpha}")
    return Regime(-2 * alpha / (alpha + 1), logarithm=False) if alpha < 1 else Regime(-1.0, logarithm=True)


def graphon_rate(n: int, alpha: float) -> float:
    """Theorem 1.2: n^(-2 alpha / (alpha + 1)) for alpha < 1, and log n / n from alpha = 1 on."""
    if n < 2:
        raise InputError(f"Theorem 1.2 needs n >= 2, not {n}")
    exponent, logarithm = graphon_regime(alpha)
    return n**exponent * (math.log(n) if logarithm else 1.0)


def posterior_mass_bound(n: int, k: int, constant: float) -> float:
    """Theorem 1.3: exp(-C' (k^2 + n log k)) bounds the expected mass outside M times `block_rate`.

    The theorem says that M and C' (`constant`) exist, and gives neither.
    """
    if not constant > 0:
        raise InputError(f"Theorem 1.3 needs a constant C' > 0, not {constant}")
    return math.exp(-constant * n**2 * block_rate(n, k))
