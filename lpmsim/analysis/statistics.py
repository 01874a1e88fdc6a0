"""Means, paired differences, ratios, variances and slopes, with their standard errors and intervals.

Many groups of replicates are estimated at once: a function takes each row's group, the number of groups,
and values in which NaN means absent. An infinite value counts, and makes its mean infinite.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

RESAMPLES = 1000
_BLOCK = 2**21  # numbers held at once for a block of resamples

Interval = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Binomial:
    """What stands in for Student's theory in the groups whose values are all 0 or 1."""

    applies: np.ndarray
    interval: Callable[[float], Interval]
    error: np.ndarray  # a standard error that does not vanish when the values are all alike


@dataclass(frozen=True)
class Estimate:
    value: np.ndarray
    mcse: np.ndarray  # NaN with too few replicates, or an infinite one
    count: np.ndarray
    skewness: np.ndarray
    limits: tuple[float, float] = (-np.inf, np.inf)  # within which the true value must lie
    binomial: Binomial | None = None

    @np.errstate(all="ignore")
    def interval(self, level: float) -> Interval:
        """Student's interval, stretched on the side of the longer tail; or else a binomial one.

        Squared errors are so skewed that a plain 95% interval from 20 of them covers 90% of the time.
        The stretch inverts the cubic that removes the first-order skewness of the t statistic.
        """
        t = _student_quantile(level, self.count)
        a = np.abs(self.skewness) / (6 * np.sqrt(self.count))
        root = np.cbrt(1 - 6 * a * (t + a))
        stretched = 3 * (t + a) / (root * root + root + 1)  # (1 - root) / 2a, without the cancellation
        long = np.fmax(t, stretched)
        below, above = np.where(self.skewness < 0, long, t), np.where(self.skewness > 0, long, t)
        ends = np.array([self.value - below * self.mcse, self.value + above * self.mcse])
        if self.binomial:
            ends = np.where(self.binomial.applies, self.binomial.interval(level), ends)
        low, high = ends.clip(*self.limits)
        return low, high

    @property
    def planning_error(self) -> np.ndarray:
        """The standard error from which to count the replicates that are needed."""
        return np.where(self.binomial.applies, self.binomial.error, self.mcse) if self.binomial else self.mcse


@np.errstate(all="ignore")
def mean(group: np.ndarray, size: int, values: np.ndarray, share: bool = False) -> Estimate:
    """`share` says that the values lie in [0, 1]."""
    estimate = _mean_where(group, size, values, ~np.isnan(values))
    if not share:
        return estimate
    ones, count = _count(group, size, values == 1), estimate.count
    adjusted = (ones + 2) / (count + 4)  # Agresti and Coull's, as in a sweep's precision target
    binomial = Binomial(
        _zeros_and_ones(group, size, values),
        lambda level: _clopper_pearson(ones, count, level),
        np.sqrt(adjusted * (1 - adjusted) / (count + 4)),
    )
    return replace(estimate, limits=(0, 1), binomial=binomial)


@np.errstate(all="ignore")
def plain_mean(group: np.ndarray, size: int, values: np.ndarray) -> np.ndarray:
    """The means alone, which is quicker."""
    return _centre(group, size, values, ~np.isnan(values))[0]


@np.errstate(all="ignore")
def difference(
    group: np.ndarray, size: int, first: np.ndarray, second: np.ndarray, share: bool = False
) -> Estimate:
    """The mean of first minus second, over the rows that have both."""
    first, second = paired(first, second)
    estimate = _mean_where(group, size, first - second, ~np.isnan(first))
    if not share:
        return estimate
    # Bonett and Price's interval for paired proportions adds one pair that disagrees each way.
    pairs = estimate.count + 2
    up, down = ((_count(group, size, unlike) + 1) / pairs for unlike in (first > second, first < second))
    error = np.sqrt((up + down - (up - down) ** 2) / pairs)

    def interval(level: float) -> Interval:
        half = _normal_quantile(level) * error
        return up - down - half, up - down + half

    binomial = Binomial(_zeros_and_ones(group, size, first, second), interval, error)
    return replace(estimate, limits=(-1, 1), binomial=binomial)


@np.errstate(all="ignore")
def ratio(
    group: np.ndarray, size: int, above: np.ndarray, below: np.ndarray, share: bool = False
) -> Estimate:
    """The ratio of two means over the rows that have both, with the delta method's standard error."""
    above, below = paired(above, below)
    both = ~np.isnan(above)
    divisor = _centre(group, size, below, both)[0]
    value = np.where(divisor != 0, _centre(group, size, above, both)[0] / divisor, np.nan)
    influence = _mean_where(group, size, (above - value[group] * below) / divisor[group], both)
    estimate = replace(influence, value=value)
    if not share:
        return estimate
    top, bottom, either = (_count(group, size, ones) for ones in (above == 1, below == 1, above + below > 0))
    binomial = Binomial(
        _zeros_and_ones(group, size, above, below) & (bottom > 0),
        lambda level: _ratio_of_proportions(top, bottom, either, level),
        estimate.mcse,
    )
    return replace(estimate, limits=(0, np.inf), binomial=binomial)


@np.errstate(all="ignore")
def variance(group: np.ndarray, size: int, values: np.ndarray) -> Estimate:
    """The unbiased variance. Its standard error is the jackknife's, which does not assume normal values."""
    present = ~np.isnan(values)
    centre, count = _centre(group, size, values, present)
    squares = _mean_where(group, size, (values - centre[group]) ** 2, present)
    mcse = np.where(count > 2, squares.mcse * count / (count - 2), np.nan)
    return Estimate(squares.value * count / (count - 1), mcse, count, squares.skewness, (0, np.inf))


@np.errstate(all="ignore")
def slopes(
    group: np.ndarray,
    seed: np.ndarray,
    x: np.ndarray,
    curve: np.ndarray,
    above: np.ndarray,
    below: np.ndarray,
) -> tuple[Estimate, np.ndarray]:
    """Each curve's slope of log(sum of `above` / sum of `below`), and the number of points that it rests on.

    `x` and `curve` have one value a group; `seed`, `above` and `below` one a row, NaN in the same rows.
    One replicate has the same positions and noise all along a curve, so its rows are resampled together.
    """
    from scipy.sparse import csr_array

    size, curves = len(x), curve.max(initial=-1) + 1
    used = ~np.isnan(above)
    seeds, replicate = np.unique(seed, return_inverse=True)
    top, bottom = (
        csr_array((values[used], (group[used], replicate[used])), shape=(size, len(seeds)))
        for values in (above, below)
    )
    heights = np.log(top.sum(axis=1) / bottom.sum(axis=1))
    fitted = np.flatnonzero(np.isfinite(heights) & np.isfinite(np.log(x)))
    top, bottom, curve, log_x = top[fitted], bottom[fitted], curve[fitted], np.log(x[fitted])

    points = np.bincount(curve, minlength=curves)
    centred = log_x - (np.bincount(curve, log_x, curves) / points)[curve]
    spread = np.bincount(curve, centred**2, curves)
    fit = csr_array((centred / spread[curve], (curve, np.arange(len(curve)))), shape=(curves, len(curve)))
    slope = np.where(spread > 1e-20, fit @ heights[fitted], np.nan)

    count = np.full(curves, len(seeds))
    np.minimum.at(count, curve, _count(group, size, used)[fitted])
    rng = np.random.default_rng(0)
    moments = np.zeros((3, curves))
    step = max(1, _BLOCK // max(len(seeds), size, 1))
    for start in range(0, RESAMPLES if len(seeds) > 1 else 0, step):
        draws = (rng.integers(len(seeds), size=len(seeds)) for _ in range(min(step, RESAMPLES - start)))
        weights = np.column_stack([np.bincount(draw, minlength=len(seeds)) for draw in draws]).astype(float)
        shift = fit @ np.log((top @ weights) / (bottom @ weights)) - slope[:, None]
        finite = np.isfinite(shift)  # a resample can miss every usable replicate of a point
        shift[~finite] = 0.0
        moments += [finite.sum(axis=1), shift.sum(axis=1), (shift * shift).sum(axis=1)]
    variance = np.maximum(moments[2] / moments[0] - (moments[1] / moments[0]) ** 2, 0.0)
    # The bootstrap's variance is too small by (count - 1) / count, as a plain sample variance is.
    mcse = np.where(count > 1, np.sqrt(variance * count / (count - 1)), np.nan)
    return Estimate(slope, mcse, count, np.zeros(curves)), points


def paired(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both sets of values, each absent wherever the other is."""
    return np.where(np.isnan(second), np.nan, first), np.where(np.isnan(first), np.nan, second)


def _count(group: np.ndarray, size: int, chosen: np.ndarray) -> np.ndarray:
    return np.bincount(group[chosen], minlength=size)


def _centre(
    group: np.ndarray, size: int, values: np.ndarray, present: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each group's mean and count."""
    count = _count(group, size, present)
    return np.bincount(group, np.where(present, values, 0.0), size) / count, count


def _mean_where(group: np.ndarray, size: int, values: np.ndarray, present: np.ndarray) -> Estimate:
    """A NaN that is present, such as infinity minus infinity, leaves its mean undefined."""
    centre, count = _centre(group, size, values, present)
    deviation = np.where(present, values - centre[group], 0.0)
    square = deviation * deviation
    variance = np.where(count > 1, np.bincount(group, square, size) / (count - 1), np.nan)
    third = np.bincount(group, square * deviation, size) * count / ((count - 1) * (count - 2))
    skewness = np.nan_to_num(third / variance**1.5, posinf=0.0, neginf=0.0) * (count > 2)
    return Estimate(centre, np.sqrt(variance / count), count, skewness)


def _zeros_and_ones(group: np.ndarray, size: int, *columns: np.ndarray) -> np.ndarray:
    """Which groups have values, and none but 0 and 1. The columns are absent in the same rows."""
    between = np.any([(values > 0) & (values < 1) for values in columns], axis=0)
    return (_count(group, size, between) == 0) & (_count(group, size, ~np.isnan(columns[0])) > 0)


def _student_quantile(level: float, count: np.ndarray) -> np.ndarray:
    """The half-width, in standard errors, of a two-sided interval from `count` replicates."""
    from scipy.special import stdtrit

    counts, place = np.unique(count, return_inverse=True)
    return stdtrit(counts - 1, (1 + level) / 2)[place]


def _normal_quantile(level: float) -> float:
    from scipy.special import ndtri

    return float(ndtri((1 + level) / 2))


def _clopper_pearson(ones: np.ndarray, count: np.ndarray, level: float) -> Interval:
    from scipy.special import betaincinv

    _, first, place = np.unique(count * (count + 1) // 2 + ones, return_index=True, return_inverse=True)
    ones, zeros, tail = ones[first], (count - ones)[first], (1 - level) / 2
    low = np.where(ones > 0, betaincinv(ones, zeros + 1, tail), 0.0)
    high = np.where(zeros > 0, betaincinv(ones + 1, zeros, 1 - tail), 1.0)
    return low[place], high[place]


def _ratio_of_proportions(top: np.ndarray, bottom: np.ndarray, either: np.ndarray, level: float) -> Interval:
    """Bonett and Price's, from the pairs with a 1 above, below, and in either place.

    It divides two Wilson intervals, each narrowed until their ratio has the variance of paired data.
    """
    paired_error = np.sqrt((2 * either - top - bottom + 2) / ((top + 1) * (bottom + 1)))
    separate_errors = sum(np.sqrt((1 - (ones + 1) / (either + 2)) / (ones + 1)) for ones in (top, bottom))
    z = _normal_quantile(level) * paired_error / separate_errors
    ones = np.array([top, bottom])
    centre, half = 2 * ones + z**2, z * np.sqrt(z**2 + 4 * ones * (1 - ones / either))
    low, high = centre - half, centre + half
    return low[0] / high[1], high[0] / low[1]
