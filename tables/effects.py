"""Effect sizes and their standard errors from two arms or an interval, as metafor's `escalc` defines them."""

from statistics import NormalDist

import numpy as np

from shrinklab.analytic.base import Array, Mask

SPARSE_CELL = 5


def has_zero_cell(events1: Array, n1: Array, events2: Array, n2: Array) -> Mask:
    return smallest_cell(events1, n1, events2, n2) == 0


def smallest_cell(events1: Array, n1: Array, events2: Array, n2: Array) -> Array:
    return np.minimum.reduce([events1, n1 - events1, events2, n2 - events2])


def from_events(measure: str, events1: Array, n1: Array, events2: Array, n2: Array) -> tuple[Array, Array]:
    """Arm 1 against arm 2; ratios as logs. A table with a zero cell gets 1/2 added to all four cells."""
    half = has_zero_cell(events1, n1, events2, n2) / 2
    a, b, c, d = events1 + half, n1 - events1 + half, events2 + half, n2 - events2 + half
    if measure == "odds-ratio":
        estimate, variance = np.log(a * d / (b * c)), 1 / a + 1 / b + 1 / c + 1 / d
    elif measure == "risk-difference":
        estimate, variance = a / (a + b) - c / (c + d), a * b / (a + b) ** 3 + c * d / (c + d) ** 3
    else:
        estimate, variance = np.log(a * (c + d) / (c * (a + b))), b / (a * (a + b)) + d / (c * (c + d))
    return estimate, np.where((n1 == 0) | (n2 == 0), np.inf, np.sqrt(variance))


def from_means(
    measure: str, mean1: Array, sd1: Array, n1: Array, mean2: Array, sd2: Array, n2: Array
) -> tuple[Array, Array]:
    """The mean difference with unequal variances, or Hedges' g with its large-sample variance."""
    if measure == "mean-difference":
        return mean1 - mean2, np.sqrt(sd1**2 / n1 + sd2**2 / n2)
    from scipy.special import poch

    df = n1 + n2 - 2
    pooled = np.sqrt(((n1 - 1) * sd1**2 + (n2 - 1) * sd2**2) / df)
    g = poch((df - 1) / 2, 0.5) / np.sqrt(df / 2) * (mean1 - mean2) / pooled
    return g, np.sqrt(1 / n1 + 1 / n2 + g**2 / (2 * (n1 + n2)))


def se_from_interval(lower: Array, upper: Array, level: float) -> Array:
    return (upper - lower) / (2 * NormalDist().inv_cdf((1 + level) / 2))


def off_centre(estimate: Array, lower: Array, upper: Array) -> Array:
    """How far the estimate lies from its interval's middle, in half-widths; 0 for an endless interval."""
    with np.errstate(invalid="ignore"):
        return np.nan_to_num(np.abs(2 * estimate - lower - upper) / (upper - lower))
