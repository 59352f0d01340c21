"""Successes in trials: successes ~ Binomial(trials, p)."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from shrinklab.analytic.base import Array, NotApplicable
from shrinklab.analytic.kernels import Beta, Kernel
from shrinklab.analytic.likelihoods.checks import require, require_counts
from shrinklab.analytic.likelihoods.counts import Counts
from shrinklab.analytic.mixture import Units
from shrinklab.analytic.numerics.arrays import Tally
from shrinklab.analytic.numerics.floors import FACTOR_CEILING, FACTOR_FLOOR, POINT_SIZE, SQUARE_FLOOR, TINY
from shrinklab.analytic.numerics.special import (
    deviance,
    factorial_remainder,
    gamma_remainder,
    log_rising_each,
)
from shrinklab.analytic.scales import SHARES


class Binomial(Counts):
    """Successes in trials, as (..., units). 0 of 0 carries no information."""

    name = "binomial"
    columns = ("successes", "trials")
    measure = "proportion"
    scale = SHARES
    size_label = "trials"
    too_alike = "The trials may not be independent, or the rows may have been selected."

    def __init__(
        self,
        successes: ArrayLike,
        trials: ArrayLike,
        frequency: ArrayLike | None = None,
        covariates: ArrayLike | None = None,
        covariate_names: Sequence[str] = (),
    ) -> None:
        self._store(frequency, successes=successes, trials=trials)
        self.store_covariates(covariates, covariate_names)
        require_counts(self.precision, "trials")
        require(self.events <= self.precision, "successes cannot exceed trials")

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
        if (self.precision_range[1] <= 1).any():
            raise NotApplicable(
                "every unit has one trial, so the spread between units cannot be told from chance; "
                "add up each unit's trials into one row"
            )

    def update(self, prior: Kernel, units: Units) -> Kernel:
        assert isinstance(prior, Beta)
        successes, trials = self.events[:, units, None], self.precision[:, units, None]
        size = np.clip(prior.size, FACTOR_FLOOR, FACTOR_CEILING)
        kept, total = size / (size + trials), np.maximum(prior.size + trials, FACTOR_FLOOR)
        return Beta(
            kept * prior.mean + successes / total, kept * prior.rest + (trials - successes) / total, total
        )

    def log_marginal(self, prior: Kernel, units: Units) -> Array:
        assert isinstance(prior, Beta)
        columns = self.events[:, units, None], self.precision[:, units, None]
        return self.log_probability(*columns, prior.mean, prior.rest, prior.size)

    def quick_log_marginal(self, prior: Kernel, units: Units) -> Array:
        if self.has_large_counts:
            return self.log_marginal(prior, units)
        assert isinstance(prior, Beta)
        successes, trials = self.events[:, units, None], self.precision[:, units, None]
        size = np.clip(prior.size, SQUARE_FLOOR, POINT_SIZE)
        both = log_rising_each(prior.mean * size, successes) + log_rising_each(
            prior.rest * size, trials - successes
        )
        return both - log_rising_each(size, trials)

    @staticmethod
    def log_probability(events: Array, sizes: Array, *hyper: Array) -> Array:
        mean, rest, concentration = (np.clip(value, FACTOR_FLOOR, FACTOR_CEILING) for value in hyper)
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

    def confidence_laws(self, variance: Array) -> tuple[Kernel, Kernel]:
        return clopper_pearson(self.events, self.precision)

    def simulate(self, truth: ArrayLike, rng: np.random.Generator) -> Self:
        trials = self.precision.reshape(self.shape)
        successes = rng.binomial(trials.astype(np.int64), np.clip(np.asarray(truth), 0, 1))
        return self.with_outcomes(successes)

    def log_relative_likelihood(self, theta: Array, units: Units) -> Array:
        successes, raw = self.events[0, units], self.raw[0, units]
        failures = self.precision[0, units] - successes
        best = special.xlogy(successes, raw) + special.xlog1py(failures, -raw)
        logs = np.log(np.maximum([theta, 1 - theta], TINY))
        return logs.T @ np.stack([successes, failures]) - best

    def unit_variance(self, theta: Array) -> Array:
        return theta * (1 - theta)

    def stabilise(self, theta: Array) -> Array:
        return 2 * np.arcsin(np.sqrt(theta))

    def unstabilise(self, stable: Array) -> Array:
        return np.sin(stable / 2) ** 2


def clopper_pearson(successes: Array, trials: Array) -> tuple[Kernel, Kernel]:
    """The laws whose quantiles are the lower and the upper limit."""
    size = trials[..., None] + 1
    lower, upper = (successes[..., None] + extra for extra in (0, 1))
    return Beta(lower / size, (size - lower) / size, size), Beta(upper / size, (size - upper) / size, size)
