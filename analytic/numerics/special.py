"""Log-gamma sums that stay accurate where the textbook differences cancel."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import special

from shrinklab.analytic.base import Array, Index
from shrinklab.analytic.numerics.arrays import Tally, blockwise, clipped, row_dot, rows_of
from shrinklab.analytic.numerics.floors import DIVISOR_FLOOR, FACTOR_CEILING, FACTOR_FLOOR, SQUARE_FLOOR, TINY

LOG_2PI = float(np.log(2 * np.pi))

# From here on, Stirling's series with the terms written below is exact to rounding.
STIRLING_FROM = 200.0
# From here on, a difference of log-gammas is off by more than 1e-9.
_CANCELS_FROM = 5e5
# From here on, the normal form of the beta distribution function is within 1e-7.
_NORMAL_BETA_FROM = 1000.0

type _Terms = Callable[[Array, Array], tuple[Array, ...]]


def gamma_remainder(x: Array) -> Array:
    """log Gamma(x) - x log x + x: what is left once the large terms are taken out."""
    log_x, inverse = np.log(x), 1 / np.maximum(x, STIRLING_FROM)
    series = (LOG_2PI - log_x) / 2 + inverse * (1 / 12 - inverse**2 / 360)
    return np.where(x < STIRLING_FROM, special.gammaln(x) - x * (log_x - 1), series)


def factorial_remainder(count: Array) -> Array:
    """log(count!) - count log(count) + count, which is 0 at 0."""
    positive = np.maximum(count, 1)
    return np.where(count > 0, gamma_remainder(positive) + np.log(positive), 0.0)


def log_choose(chosen: Array | Index, rest: Array | Index) -> Array:
    """The log of how many ways there are to split chosen + rest things so."""
    return -np.log1p(chosen + rest) - special.betaln(chosen + 1, rest + 1)


def deviance(observed: Array, expected: Array, gap: Array) -> Array:
    """observed log(observed / expected) - gap, given gap = observed - expected without cancellation."""
    expected = np.maximum(expected, DIVISOR_FLOOR * (1 + observed))
    relative = gap / expected
    far = np.log(np.maximum(observed / expected, TINY))
    return observed * np.where(relative > -0.5, np.log1p(np.maximum(relative, -0.5)), far) - gap


def _rising_direct(a: Array, y: Array) -> tuple[Array, ...]:
    return (special.gammaln(a + y) - special.gammaln(a),)


def _rising_series(a: Array, y: Array) -> tuple[Array, ...]:
    top = a + y
    return ((top - 0.5) * np.log1p(y / a) + y * (np.log(a) - 1 - 1 / (12 * a * top)),)


def _slope_direct(a: Array, y: Array) -> tuple[Array, ...]:
    return (a * (special.psi(a + y) - special.psi(a)),)


def _slope_series(a: Array, y: Array) -> tuple[Array, ...]:
    share = y / (a + y)
    return (a * np.log1p(y / a) + share * (0.5 + (2 - share) / (12 * a)),)


def _with_second_slope(first: _Terms, a: Array, y: Array) -> tuple[Array, ...]:
    # A two-term trigamma is enough: this only steers Newton steps and scales grids.
    (slope,), top = first(a, y), a + y
    low, high = 1 / (a + 0.5), 1 / (top + 0.5)
    trigammas = y * low * high * (1 - (low * (low + high) + high * high) / 12)
    return slope, slope - 1 + (a / top) ** 2 - a * a * trigammas


def _sum_over(counts: Tally, tables: Index, a: Array, direct: _Terms, series: _Terms) -> tuple[Array, ...]:
    def total(terms: _Terms, tables: Index, a: Array) -> tuple[Array, ...]:
        def work(block: slice) -> tuple[Array, ...]:
            weights = rows_of(counts.totals[0], tables[block])
            return tuple(
                row_dot(term, weights)
                for term in terms(a[block, None], rows_of(counts.values, tables[block]))
            )

        return blockwise(work, len(a), counts.values.shape[1])

    a = clipped(a, FACTOR_FLOOR, FACTOR_CEILING)
    large = a >= STIRLING_FROM
    n_large = np.count_nonzero(large)
    if n_large in (0, len(a)):
        return total(series if n_large else direct, tables, a)
    high = total(series, tables[large], a[large])
    sums = np.empty((len(high), len(a)))
    sums[:, large], sums[:, ~large] = high, total(direct, tables[~large], a[~large])
    return tuple(sums)


def log_rising(counts: Tally, tables: Index, a: Array) -> Array:
    """The sum over a table's counts y of log Gamma(a + y) - log Gamma(a), for each (table, a)."""
    return _sum_over(counts, tables, a, _rising_direct, _rising_series)[0]


def log_rising_each(a: Array, counts: Array) -> Array:
    """log Gamma(a + counts) - log Gamma(a) for arrays that broadcast, good to about 1e-9."""
    a = np.maximum(a, FACTOR_FLOOR)
    large = a >= _CANCELS_FROM
    if not large.any():
        return _rising_direct(a, counts)[0]
    a, counts, large = np.broadcast_arrays(a, counts, large)
    result = np.empty(a.shape)
    for terms, chosen in ((_rising_series, large), (_rising_direct, ~large)):
        result[chosen] = terms(a[chosen], counts[chosen])[0]
    return result


def log_rising_slope(counts: Tally, tables: Index, a: Array) -> Array:
    """The derivative of `log_rising` in log a."""
    return _sum_over(counts, tables, a, _slope_direct, _slope_series)[0]


def log_rising_slopes(counts: Tally, tables: Index, a: Array) -> tuple[Array, ...]:
    """The first and, roughly, second derivative of `log_rising` in log a."""
    direct, series = (partial(_with_second_slope, first) for first in (_slope_direct, _slope_series))
    return _sum_over(counts, tables, a, direct, series)


def beta_cdf(a: Array, b: Array, x: Array) -> Array:
    """The beta distribution function, at a cost that does not grow with a and b."""
    large = np.minimum(a, b) >= _NORMAL_BETA_FROM
    if not large.any():
        return special.betainc(a, b, x)
    a, b, x, large = np.broadcast_arrays(a, b, x, large)
    result = np.empty(a.shape)
    result[~large] = special.betainc(a[~large], b[~large], x[~large])
    result[large] = special.ndtr(
        _beta_normal_score(a[large], b[large], np.clip(x[large], SQUARE_FLOOR, 1 - 1e-16))
    )
    return result


def beta_quantile(a: Array, b: Array, probability: float) -> Array:
    """The inverse of `beta_cdf`. SciPy's slows down with size, and is wrong when a shape is exactly 1000."""
    a, b = np.broadcast_arrays(a, b)
    large = np.minimum(a, b) >= _NORMAL_BETA_FROM
    result = special.betaincinv(np.where(large, 1.0, a), np.where(large, 1.0, b), probability)
    if large.any():
        a, b, score = a[large], b[large], special.ndtri(probability)
        size = a + b
        sd, skew = np.sqrt(a / size * (b / size) / (size + 1)), (b - a) / (3 * size * size)
        x = a / size + score * sd + (score**2 - 1) * skew
        for _ in range(2):
            x -= (_beta_normal_score(a, b, np.minimum(x, 1 - 1e-16)) - score) * (sd + 2 * score * skew)
        result[large] = x
    return result


def _beta_normal_score(a: Array, b: Array, x: Array) -> Array:
    """The normal score of a beta variable (the Peizer-Pratt form)."""

    def bend(ratio: Array) -> Array:
        excess = ratio - 1
        near = np.abs(excess) < 1e-3
        exact = (1 - ratio**2 + 2 * ratio * np.log(ratio)) / np.where(near, 1.0, excess**2)
        return np.where(near, excess * (excess * (1 / 6 - excess / 10) - 1 / 3), exact)

    rest, n = 1 - x, a + b - 1
    gap = (b - 1 / 3) * x - (a - 1 / 3) * rest + 0.02 * (x / b - rest / a + (x - 0.5) / (a + b))
    stretch = 1 + x * bend((b - 0.5) / (n * rest)) + rest * bend((a - 0.5) / (n * x))
    return gap * np.sqrt(np.maximum(stretch, 1e-16) / ((n + 1 / 6) * x * rest))
