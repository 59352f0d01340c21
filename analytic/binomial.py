"""Beta-binomial: successes ~ Binomial(trials, p), p ~ Beta(mean * concentration, (1 - mean) * concentration)."""

from collections.abc import Mapping
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from shrinklab.analytic.base import Array, Index, NotApplicable
from shrinklab.analytic.counts import CountFamily, Section, Shapes
from shrinklab.analytic.family import Nodes, require, require_counts, require_prior
from shrinklab.analytic.kernels import Beta, Kernel
from shrinklab.analytic.mixture import Units
from shrinklab.analytic.numerics.arrays import Tally
from shrinklab.analytic.numerics.special import (
    deviance,
    factorial_remainder,
    gamma_remainder,
    log_rising,
    log_rising_slopes,
)


class Binomial(CountFamily):
    """Successes in trials, as (..., units). 0 of 0 carries no information."""

    name = "binomial"
    columns = ("successes", "trials")
    measure = "proportion"
    spread_name = size_name = "concentration"
    support = (0.0, 1.0)

    def __init__(self, successes: ArrayLike, trials: ArrayLike, frequency: ArrayLike | None = None) -> None:
        self._store(frequency, successes=successes, trials=trials)
        require_counts(self.precision, "trials")
        require(self.events <= self.precision, "successes cannot exceed trials")

    @property
    def hyper_names(self) -> tuple[str, ...]:
        return ("mean", "concentration")

    @cached_property
    def tallies(self) -> tuple[Tally, ...]:
        """The distinct numbers of successes, failures and trials."""
        columns = (self.events, self.precision - self.events, self.precision)
        return tuple(Tally.of(column, self.frequency).condensed() for column in columns)

    @property
    def total_counted(self) -> Array:
        return self.total_size

    def require_estimable(self) -> None:
        super().require_estimable()
        if (self.size_range[1] <= 1).any():
            raise NotApplicable(
                "every unit has one trial, so the spread between units cannot be told from chance; "
                "add up each unit's trials into one row"
            )

    def section(self, tables: Index, u: Array, shapes: Shapes) -> Section:
        return _Section(self, tables, u, shapes)

    def mean_at(self, tables: Index, v: Array) -> Array:
        return special.expit(v)

    def log_noise(self, v: Array) -> Array:
        return special.log_expit(v) + special.log_expit(-v)

    def turning_range(self) -> tuple[Array, Array]:
        rarer = np.minimum(self.total_events, self.total_size - self.total_events) + 0.5
        largest = np.maximum(self.size_range[1], self.total_size / rarer)
        return -2 - np.log(self.typical_size), 2 + np.log(largest / self.typical_size)

    def by_moments(self) -> Nodes:
        """The correlation within units that makes Pearson's statistic equal its expectation."""
        correlation = np.minimum(self.excess_dispersion(self.precision - 1), 1)
        with np.errstate(divide="ignore"):
            return Nodes.equal({"mean": self.pooled, "concentration": 1 / correlation - 1})

    def given(self, prior: Mapping[str, ArrayLike]) -> Nodes:
        hyper = self._given_values(prior)
        require_prior((hyper["mean"] >= 0) & (hyper["mean"] <= 1), "mean must be between 0 and 1")
        require_prior(hyper["concentration"] >= 0, "concentration must be 0 or more")
        return Nodes.equal(hyper)

    def prior_of(self, mean: Array, size: Array) -> Kernel:
        return Beta(mean, 1 - mean, size)

    def conjugate(self, mean: Array, variance: Array) -> Kernel:
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.prior_of(mean, np.where(variance > 0, mean * (1 - mean) / variance - 1, np.inf))

    def update(self, prior: Kernel, units: Units) -> Kernel:
        assert isinstance(prior, Beta)
        successes, trials = self.events[:, units, None], self.precision[:, units, None]
        size = np.clip(prior.size, 1e-150, 1e150)
        kept, total = size / (size + trials), np.maximum(prior.size + trials, 1e-150)
        return Beta(
            kept * prior.mean + successes / total, kept * prior.rest + (trials - successes) / total, total
        )

    def log_marginal(self, prior: Kernel, units: Units) -> Array:
        assert isinstance(prior, Beta)
        columns = self.events[:, units, None], self.precision[:, units, None]
        return self.log_probability(*columns, prior.mean, prior.rest, prior.size)

    @staticmethod
    def log_probability(events: Array, sizes: Array, *hyper: Array) -> Array:
        mean, rest, concentration = (np.clip(value, 1e-150, 1e150) for value in hyper)
        a, b, failures, total = (
            mean * concentration,
            rest * concentration,
            sizes - events,
            concentration + sizes,
        )
        p, q = (a + events) / total, (b + failures) / total
        gap = concentration / total * (events * rest - failures * mean)
        misfit = deviance(events, sizes * p, gap) + deviance(failures, sizes * q, -gap)
        misfit += deviance(a, concentration * p, -gap) + deviance(b, concentration * q, gap)
        choices = factorial_remainder(sizes) - factorial_remainder(events) - factorial_remainder(failures)
        after = gamma_remainder(a + events) + gamma_remainder(b + failures) - gamma_remainder(total)
        return (
            choices
            + after
            - (gamma_remainder(a) + gamma_remainder(b) - gamma_remainder(concentration))
            - misfit
        )

    def confidence_laws(self) -> tuple[Kernel, Kernel]:
        """Clopper and Pearson's."""
        size = self.precision[..., None] + 1
        lower, upper = (self.events[..., None] + extra for extra in (0, 1))
        return Beta(lower / size, (size - lower) / size, size), Beta(
            upper / size, (size - upper) / size, size
        )

    def simulate(self, truth: ArrayLike, rng: np.random.Generator) -> Self:
        trials = self.precision.reshape(self.shape)
        successes = rng.binomial(trials.astype(np.int64), np.clip(np.asarray(truth), 0, 1))
        return type(self)(successes, trials, self.frequency.reshape(self.shape))

    def log_relative_likelihood(self, theta: Array, units: Units) -> Array:
        successes, raw = self.events[0, units], self.raw[0, units]
        failures = self.precision[0, units] - successes
        best = special.xlogy(successes, raw) + special.xlog1py(failures, -raw)
        logs = np.log(np.maximum([theta, 1 - theta], 1e-300))
        return logs.T @ np.stack([successes, failures]) - best

    def unit_variance(self, theta: Array) -> Array:
        return theta * (1 - theta)

    def stabilise(self, theta: Array) -> Array:
        return 2 * np.arcsin(np.sqrt(theta))

    def unstabilise(self, stable: Array) -> Array:
        return np.sin(stable / 2) ** 2


class _Section(Section):
    def __init__(self, data: Binomial, tables: Index, u: Array, shapes: Shapes) -> None:
        super().__init__(tables, u, shapes)
        self.data = data
        self.concentration = data.typical_size[tables] * np.exp(np.clip(u, -300, 300))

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

    def _slopes(self, rows: Index, mean: Array, rest: Array) -> tuple[Array, ...]:
        tables, size = self.tables[rows], self.concentration[rows]
        successes, failures, _ = self.data.tallies
        return *log_rising_slopes(successes, tables, mean * size), *log_rising_slopes(
            failures, tables, rest * size
        )

    def balance(self, rows: Index, v: Array) -> tuple[Array, Array, Array]:
        mean, rest = special.expit(v), special.expit(-v)
        up, up_slope, down, down_slope = self._slopes(rows, mean, rest)
        up, down = up + self.shapes[0], down + self.shapes[1]
        return np.log(up / down) - v, rest * up_slope / up + mean * down_slope / down - 1, rest * up

    def spread_slope(self, v: Array) -> Array:
        successes, _, failures, _ = self._slopes(np.arange(len(v)), special.expit(v), special.expit(-v))
        return (
            successes + failures - log_rising_slopes(self.data.tallies[2], self.tables, self.concentration)[0]
        )

    def guess(self) -> Array:
        successes, trials = self.data.total_events[self.tables], self.data.total_size[self.tables]
        return np.log((successes + self.shapes[0]) / (trials - successes + self.shapes[1]))

    def component_width(self, v: Array) -> Array:
        return 1 / np.sqrt(self.concentration * special.expit(v) * special.expit(-v) + 1e-300)
