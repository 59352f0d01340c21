"""An exact test that ranks are uniform, and its simultaneous band for their distribution function.

The statistic is the smallest binomial tail probability among the counts of ranks at or below 0, 1, 2, ...
"""

from functools import cache

import numpy as np
from scipy import optimize, stats

from shrinklab.analytic.base import Array, Index, Mask


def ranks(truth: Array, draws: Array, rng: np.random.Generator) -> Index:
    """How many draws, along the last axis, lie below the truth. Ties are split at random."""
    below, tied = ((compare(draws, truth[..., None])).sum(axis=-1) for compare in (np.less, np.equal))
    return np.asarray(below + rng.integers(tied + 1), np.intp)


def p_value(found: Index, levels: int) -> float:
    """The chance that as many uniform ranks on 0 to `levels` - 1 stray as far from uniform."""
    tails = _tails(len(found), levels)
    counts = np.bincount(found, minlength=levels).cumsum()[:-1]
    # Mirror-image counts have equal tails, which rounding must not tell apart.
    return _chance_of_leaving(tails > tails[np.arange(levels - 1), counts].min() * (1 + 1e-9))


@cache
def band(size: int, levels: int, error_rate: float) -> tuple[Array, Array]:
    """Limits for the share of ranks at or below each level but the last.

    Ranks leave them exactly when their `p_value` is at most `error_rate`.
    """
    tails = _tails(size, levels)

    def excess(log_tail: float) -> float:
        return _chance_of_leaving(tails > np.exp(log_tail)) - error_rate

    jump = optimize.bisect(excess, np.log(error_rate / (2 * levels)), 0, xtol=1e-9)
    inside = tails > np.exp(jump - 1e-8)
    return inside.argmax(axis=1) / size, 1 - inside[:, ::-1].argmax(axis=1) / size


@cache
def _tails(size: int, levels: int) -> Array:
    """As (level, count): the nearer tail probability of that many ranks at or below that level."""
    law, counts = stats.binom(size, np.arange(1, levels)[:, None] / levels), np.arange(size + 1)
    return np.minimum(law.cdf(counts), law.sf(counts - 1))


def _chance_of_leaving(inside: Mask) -> float:
    """The counts per level are independent Poisson variables, given their total."""
    levels, size = len(inside) + 1, inside.shape[1] - 1
    step = stats.poisson.pmf(np.arange(size + 1), size / levels)
    stayed, left = step, np.zeros(size + 1)
    for allowed in inside:
        left = np.convolve(left + stayed * ~allowed, step)[: size + 1]
        stayed = np.convolve(stayed * allowed, step)[: size + 1]
    return float(left[size] / (left[size] + stayed[size]))
