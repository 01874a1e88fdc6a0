"""Means, ratios, variances and slopes, with their standard errors and intervals."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from lpmsim.analysis.rows import Rows


# Monte-Carlo estimates for many groups of replicates at once.
# Each figure is the mean of one number a replicate, so one standard error and one interval serve them all.
# Every function takes each row's group, the number of groups, and values in which NaN means absent.


@dataclass(frozen=True)
class Estimate:
    value: np.ndarray
    mcse: np.ndarray  # NaN with too few replicates
    count: np.ndarray
    skewness: np.ndarray

    @np.errstate(all="ignore")
    def interval(self, level: float) -> tuple[np.ndarray, np.ndarray]:
        """Student's interval, stretched on the side of the longer tail.

        Squared errors are so skewed that a plain 95% interval from 20 of them covers 90% of the time.
        The stretch inverts the cubic that removes the first-order skewness of the t statistic.
        """
        t = student_quantile(level, self.count)
        a = np.abs(self.skewness) / (6 * np.sqrt(self.count))
        root = np.cbrt(1 - 6 * a * (t + a))
        stretched = 3 * (t + a) / (root * root + root + 1)  # (1 - root) / 2a, without the cancellation
        long = np.fmax(t, stretched)
        below, above = np.where(self.skewness < 0, long, t), np.where(self.skewness > 0, long, t)
        return self.value - below * self.mcse, self.value + above * self.mcse


def student_quantile(level: float, count: np.ndarray) -> np.ndarray:
    """The half-width, in standard errors, of a two-sided interval from `count` replicates."""
    from scipy.special import stdtrit

    counts, place = np.unique(count, return_inverse=True)
    return stdtrit(counts - 1, (1 + level) / 2)[place]


def _centre(group: np.ndarray, size: int, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each group's mean and count."""
    present = ~np.isnan(values)
    count = np.bincount(group[present], minlength=size)
    return np.bincount(group[present], values[present], size) / count, count


@np.errstate(all="ignore")
def mean(group: np.ndarray, size: int, values: np.ndarray) -> Estimate:
    centre, count = _centre(group, size, values)
    deviation = np.where(np.isnan(values), 0.0, values - centre[group])
    square = deviation * deviation
    variance = np.where(count > 1, np.bincount(group, square, size) / (count - 1), np.nan)
    third = np.bincount(group, square * deviation, size) * count / ((count - 1) * (count - 2))
    skewness = np.nan_to_num(third / variance**1.5, posinf=0.0, neginf=0.0) * (count > 2)
    return Estimate(centre, np.sqrt(variance / count), count, skewness)


@np.errstate(all="ignore")
def variance(group: np.ndarray, size: int, values: np.ndarray) -> Estimate:
    """The unbiased variance. Its standard error is the jackknife's, which does not assume normal values."""
    centre, count = _centre(group, size, values)
    squares = mean(group, size, (values - centre[group]) ** 2)
    mcse = np.where(count > 2, squares.mcse * count / (count - 2), np.nan)
    return Estimate(squares.value * count / (count - 1), mcse, count, squares.skewness)


@np.errstate(all="ignore")
def ratio(group: np.ndarray, size: int, above: np.ndarray, below: np.ndarray) -> Estimate:
    """The ratio of two means over the rows that have both, with the delta method's standard error."""
    above, below = paired(above, below)
    divisor, count = _centre(group, size, below)
    value = np.where(divisor != 0, _centre(group, size, above)[0] / divisor, np.nan)
    influence = mean(group, size, (above - value[group] * below) / divisor[group])
    return Estimate(value, influence.mcse, count, influence.skewness)


def paired(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both sets of values, each absent wherever the other is."""
    return np.where(np.isnan(second), np.nan, first), np.where(np.isnan(first), np.nan, second)


RESAMPLES = 1000
_BLOCK = 2**21  # numbers held at once for a block of resamples


@np.errstate(all="ignore")
def slopes(
    rows: "Rows", x: np.ndarray, curve: np.ndarray, above: np.ndarray, below: np.ndarray
) -> tuple[Estimate, np.ndarray]:
    """Each curve's slope of log(sum of `above` / sum of `below`), and the number of points that it rests on.

    `x` and `curve` have one value an entry; `above` and `below` one a row, NaN in the same rows.
    One replicate has the same positions and noise all along a curve, so its rows are resampled together.
    """
    from scipy.sparse import csr_array

    size, curves = len(rows.grid), curve.max(initial=-1) + 1
    used = ~np.isnan(above)
    seeds, replicate = np.unique(rows.seed, return_inverse=True)
    top, bottom = (
        csr_array((values[used], (rows.entry[used], replicate[used])), shape=(size, len(seeds)))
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
    np.minimum.at(count, curve, rows.count(used)[fitted])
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
