"""The likelihoods of an odds ratio and of a risk ratio, each free of the trial's own level of risk."""

import numpy as np
from scipy import special

from shrinklab.analytic.base import Array, Mask
from shrinklab.analytic.likelihoods.arms.base import TwoArms
from shrinklab.analytic.numerics.floors import TINY
from shrinklab.analytic.numerics.special import log_rising_each

# A sum over the possible tables takes this many about the likeliest, half an sd apart if that is more than 1.
# The terms are then so smooth that those between add nothing new.
_TERMS = 41
# Ratios are held within e to this power, where squares of them times counts are still finite.
_LARGEST_LOG_RATIO = 200.0


class OddsRatios(TwoArms):
    """Given a trial's total events, those in arm 1 follow Fisher's noncentral hypergeometric law."""

    @staticmethod
    def informs(a: Array, b: Array, c: Array, d: Array) -> Mask:
        return (a + c > 0) & (b + d > 0)

    @staticmethod
    def approximation(a: Array, b: Array, c: Array, d: Array) -> tuple[Array, Array]:
        return np.log(a * d / (b * c)), 1 / a + 1 / b + 1 / c + 1 / d

    @staticmethod
    def risks(theta: Array, a: Array, b: Array, c: Array, d: Array) -> tuple[Array, Array]:
        moved = _likeliest_move(theta, a, b, c, d)
        return (a + moved) / (a + b), (c - moved) / (c + d)

    @classmethod
    def log_support(cls, theta: Array, a: Array, b: Array, c: Array, d: Array) -> Array:
        return _log_sum_over_tables(np.zeros(a.shape), a, b, c, d) - _log_sum_over_tables(theta, a, b, c, d)

    @property
    def bounded(self) -> Mask:
        return self.cells.min(axis=0) > 0


def _likeliest_move(theta: Array, a: Array, b: Array, c: Array, d: Array) -> Array:
    """How many events must move from arm 2 to arm 1 for the table's log odds ratio to be theta."""
    # The quadratic is solved for the lesser of a and d, whose root does not cancel.
    ratio, low = _ratio(theta), np.minimum(a, d)
    linear, product = np.abs(a - d) + ratio * (b + c + 2 * low), ratio * (b + low) * (c + low)
    return 2 * product / (linear + np.sqrt(np.maximum(linear**2 + 4 * (1 - ratio) * product, 0))) - low


def _log_sum_over_tables(theta: Array, a: Array, b: Array, c: Array, d: Array) -> Array:
    """Over the tables with these margins, each one's probability relative to that of the one seen."""
    fewest, most = -np.minimum(a, d), np.minimum(b, c)
    count = int(min((most - fewest).max() + 1, _TERMS))
    start, stride = fewest, np.ones(a.shape)
    if count == _TERMS:
        middle = _likeliest_move(theta, a, b, c, d)
        sd = sum(1 / np.maximum(cell, 1) for cell in (a + middle, b - middle, c - middle, d + middle)) ** -0.5
        stride = np.maximum(np.rint(sd / 2), 1)
        start = np.maximum(np.rint(middle) - stride * (_TERMS // 2), fewest)
    moves = start + stride * np.arange(count).reshape(-1, *[1] * theta.ndim)
    possible, moves = moves <= most, np.minimum(moves, most)
    least = moves.min(axis=(0, -1))[..., None]
    places = (moves - least).astype(np.intp)
    if (span := int(places.max()) + 1) < count * moves.shape[-1]:
        # Neighbouring ratios sum over mostly the same tables.
        ways = _log_ways(np.minimum(least + np.arange(span), most), a, b, c, d)
        log_ways = np.take_along_axis(ways[None], places, -1)
    else:
        log_ways = _log_ways(moves, a, b, c, d)
    logs = np.where(possible, log_ways, -np.inf) + moves * theta
    highest = logs.max(axis=0)
    return highest + np.log(stride * np.exp(logs - highest).sum(axis=0))


def _log_ways(moves: Array, a: Array, b: Array, c: Array, d: Array) -> Array:
    """Each cell's factorial over its new one, as a rising factorial, which keeps its digits in huge arms."""
    first, *others = (
        np.sign(gain) * log_rising_each(cell + 1 + np.minimum(gain, 0), np.abs(gain))
        for cell, gain in ((a, moves), (b, -moves), (c, -moves), (d, moves))
    )
    return -sum(others, first)


class RiskRatios(TwoArms):
    """Two binomials, at the likeliest risk in arm 2 for each ratio.

    No total removes that risk exactly. For rare events this is the likelihood given the total; unlike
    that one, it does not overstate the noise of common events.
    """

    @staticmethod
    def informs(a: Array, b: Array, c: Array, d: Array) -> Mask:
        return a + c > 0

    @staticmethod
    def approximation(a: Array, b: Array, c: Array, d: Array) -> tuple[Array, Array]:
        return np.log(a * (c + d) / (c * (a + b))), b / (a * (a + b)) + d / (c * (c + d))

    @staticmethod
    def risks(theta: Array, a: Array, b: Array, c: Array, d: Array) -> tuple[Array, Array]:
        ratio = _ratio(theta)
        first, second = ratio * (a + b + c), a + c + d
        risk = 2 * (a + c) / (first + second + np.sqrt((first - second) ** 2 + 4 * ratio * b * d))
        return np.minimum(ratio * risk, 1), np.minimum(risk, 1)

    @classmethod
    def log_support(cls, theta: Array, a: Array, b: Array, c: Array, d: Array) -> Array:
        (first, second), common = cls.risks(theta, a, b, c, d), (a + c) / (a + b + c + d)

        def gain(events: Array, rest: Array, risk: Array) -> Array:
            return special.xlogy(events, risk / common) + special.xlog1py(
                rest, (common - risk) / np.maximum(1 - common, TINY)
            )

        # With nothing but events the likelihood has a corner at 0, which the rules that integrate it would
        # miss. The normal curve with its mean and variance stands in.
        left, right = 1 / np.maximum(a, 1), 1 / np.maximum(c, 1)
        rounded = theta * (right - left - theta / 2) / (left**2 + right**2)
        return np.where(b + d > 0, gain(a, b, first) + gain(c, d, second), rounded)

    @property
    def bounded(self) -> Mask:
        return self.informative & (self.cells[::2].min(axis=0) > 0)


def _ratio(theta: Array) -> Array:
    return np.exp(theta.clip(-_LARGEST_LOG_RATIO, _LARGEST_LOG_RATIO))
