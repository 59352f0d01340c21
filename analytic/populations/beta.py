"""The binomial family's standard population: p ~ Beta(mean * concentration, (1 - mean) * concentration)."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from shrinklab.analytic.base import Array, Index
from shrinklab.analytic.family import Nodes
from shrinklab.analytic.hyperprior import BetaPrior
from shrinklab.analytic.kernels import Beta, Kernel
from shrinklab.analytic.likelihoods.binomial import Binomial
from shrinklab.analytic.numerics.arrays import clipped
from shrinklab.analytic.numerics.floors import LOG_LIMIT, TINY
from shrinklab.analytic.numerics.special import (
    log_rising,
    log_rising_slope,
    log_rising_slopes,
)
from shrinklab.analytic.populations.base import require_prior
from shrinklab.analytic.populations.counts import CountPopulation, Section


class BetaPopulation(CountPopulation[Binomial]):
    size_name = "concentration"

    def section(self, tables: Index, u: Array, beta: BetaPrior) -> Section:
        return _Section(self.data, tables, u, beta)

    def mean_at(self, tables: Index, v: Array) -> Array:
        return special.expit(v)

    def log_noise(self, v: Array) -> Array:
        return special.log_expit(v) + special.log_expit(-v)

    def turning_range(self) -> tuple[Array, Array]:
        rarer = np.minimum(self.data.total_events, self.data.total_size - self.data.total_events) + 0.5
        largest = np.maximum(self.data.precision_range[1], self.data.total_size / rarer)
        return -2 - np.log(self.data.typical_precision), 2 + np.log(largest / self.data.typical_precision)

    def by_moments(self) -> Nodes:
        """The correlation within units that makes Pearson's statistic equal its expectation."""
        correlation = np.minimum(self.excess_dispersion(self.data.precision - 1), 1)
        with np.errstate(divide="ignore"):
            return Nodes.equal({"mean": self.data.pooled, "concentration": 1 / correlation - 1})

    def given(self, prior: Mapping[str, ArrayLike]) -> Nodes:
        hyper = self._given_values(prior)
        require_prior((hyper["mean"] >= 0) & (hyper["mean"] <= 1), "mean must be between 0 and 1")
        require_prior(hyper["concentration"] >= 0, "concentration must be 0 or more")
        return Nodes.equal(hyper)

    def prior_of(self, mean: Array, size: Array) -> Kernel:
        return Beta(mean, 1 - mean, size)


class _Section(Section):
    def __init__(self, data: Binomial, tables: Index, u: Array, beta: BetaPrior) -> None:
        super().__init__(tables, u, beta)
        self.data = data
        self.concentration = data.typical_precision[tables] * np.exp(clipped(u, -LOG_LIMIT, LOG_LIMIT))

    @cached_property
    def _trial_terms(self) -> Array:
        return log_rising(self.data.tallies[2], self.tables, self.concentration)

    def log_likelihood(self, rows: Index, v: Array) -> Array:
        tables, size, mean, rest = (
            self.tables[rows],
            self.concentration[rows],
            special.expit(v),
            special.expit(-v),
        )
        if self.data.has_large_counts:
            return self.data.sum_over_units(tables, mean, rest, size)
        successes, failures, _ = self.data.tallies
        rising = log_rising(successes, tables, mean * size) + log_rising(failures, tables, rest * size)
        return rising - self._trial_terms[rows]

    def balance(self, rows: Index, v: Array) -> tuple[Array, Array, Array]:
        tables, size, (successes, failures, _) = (
            self.tables[rows],
            self.concentration[rows],
            self.data.tallies,
        )
        mean, rest = special.expit(v), special.expit(-v)
        up, up_slope = log_rising_slopes(successes, tables, mean * size)
        down, down_slope = log_rising_slopes(failures, tables, rest * size)
        up, down = up + self.beta[0], down + self.beta[1]
        return np.log(up / down) - v, rest * up_slope / up + mean * down_slope / down - 1, rest * up

    def spread_slope(self, v: Array) -> Array:
        successes, failures, trials = (
            log_rising_slope(tally, self.tables, share * self.concentration)
            for tally, share in zip(self.data.tallies, (special.expit(v), special.expit(-v), 1), strict=True)
        )
        return successes + failures - trials

    def guess(self) -> Array:
        successes, trials = self.data.total_events[self.tables], self.data.total_size[self.tables]
        return np.log((successes + self.beta[0]) / (trials - successes + self.beta[1]))

    def component_width(self, v: Array) -> Array:
        return 1 / np.sqrt(self.concentration * special.expit(v) * special.expit(-v) + TINY)
