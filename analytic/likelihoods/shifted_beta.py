"""A beta prior times a binomial likelihood whose odds are a multiple of the prior's, integrated on the logit."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from shrinklab.analytic.base import Array, Mask
from shrinklab.analytic.likelihoods.curves import Rule
from shrinklab.analytic.numerics.special import LOG_2PI


@dataclass(frozen=True)
class ShiftedBeta:
    """At odds x, the density of log x is x^up / (1 + x)^size / (1 + risk x)^trials. The arrays broadcast."""

    up: Array
    size: Array
    trials: Array
    risk: Array
    odds: Array  # at the mode

    @classmethod
    def of(cls, events: Array, trials: Array, risk: Array, a: Array, b: Array, size: Array) -> Self:
        """Under Beta(a, b), whose sum is `size`."""
        up, down = a + events, b + (trials - events)
        # The odds at the mode solve a quadratic.
        linear = size + trials * risk - up * (1 + risk)
        root = np.sqrt(linear**2 + 4 * risk * up * down) + np.abs(linear)
        return cls(up, size, trials, risk, np.where(linear > 0, 2 * up / root, root / (2 * risk * down)))

    def __getitem__(self, cells: Mask) -> Self:
        arrays = np.broadcast_arrays(self.up, self.size, self.trials, self.risk, self.odds)
        return type(self)(*(each[cells] for each in arrays))

    @cached_property
    def _terms(self) -> list[tuple[Array, Array, Array]]:
        """For each divisor at the mode: its part of the curvature, p (1 - p), and 1 - p."""
        found = []
        for count, odds in ((self.size, self.odds), (self.trials, self.risk * self.odds)):
            rest = 1 / (1 + odds)
            variance = odds * rest**2
            found.append((count * variance, variance, rest))
        return found

    @cached_property
    def width(self) -> Array:
        return 1 / np.sqrt(self._terms[0][0] + self._terms[1][0])

    def _log_divisor(self, odds: Array) -> Array:
        return self.size * np.log1p(odds) + self.trials * np.log1p(self.risk * odds)

    def log_peak(self) -> Array:
        return self.up * np.log(self.odds) - self._log_divisor(self.odds)

    def log_area(self) -> Array:
        """Of the density over its peak, by Laplace's series to its third term. The error is of order width^6."""
        square, sums = self.width**2, np.zeros((4, *self.odds.shape))
        for curvature, variance, rest in self._terms:
            share = curvature * square
            skew = share * (2 * rest - 1)
            for total, term in zip(
                sums, (skew, skew * variance, share * variance, share * variance**2), strict=True
            ):
                total += term
        # Minus the third to sixth derivatives of the log density, over minus the second.
        third, fourth = sums[0], 1 - 6 * sums[2]
        fifth, sixth, tilt = third - 12 * sums[1], 1 - 30 * sums[2] + 120 * sums[3], third**2
        first = 5 * tilt - 3 * fourth
        second = 4 * fourth**2 - sixth + 7 * third * fifth + tilt * (15 * tilt - 25 * fourth)
        return np.log(self.width) + LOG_2PI / 2 + square / 24 * (first + square / 2 * second)

    def moments(self, rule: Rule) -> Array:
        """`log_area`, and the mean and variance of the proportion, stacked. `rule` is symmetric about 0."""
        odds, (points, log_weights) = self.odds, rule
        divisor, mode, sums = self._log_divisor(odds), odds / (1 + odds), np.zeros((3, *odds.shape))
        sums[0] = np.exp(log_weights[len(points) // 2])
        for point, log_weight in zip(points[points > 0], log_weights[points > 0], strict=True):
            step = self.width * point
            factor, rise, level = np.exp(step), self.up * step, divisor + log_weight
            for at, log_rest in ((odds * factor, level + rise), (odds / factor, level - rise)):
                mass, gap = np.exp(log_rest - self._log_divisor(at)), at / (1 + at) - mode
                sums[0] += mass
                mass *= gap
                sums[1] += mass
                sums[2] += mass * gap
        shift, square = sums[1:] / sums[0]
        return np.stack([np.log(sums[0] * self.width), mode + shift, square - shift**2])
