"""Counts in exposures: count ~ Poisson(exposure * r)."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from shrinklab.analytic.base import Array
from shrinklab.analytic.kernels import Gamma, Kernel
from shrinklab.analytic.likelihoods.checks import require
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
from shrinklab.analytic.scales import RATES


class Poisson(Counts):
    """Counts in exposures, as (..., units). 0 events in 0 exposure carries no information."""

    name = "poisson"
    columns = ("count", "exposure")
    measure = "rate"
    scale = RATES
    size_label = "exposure"
    too_alike = (
        "Counts vary less than Poisson allows when the outcome is common; if each count is out of a number "
        "of cases, use the binomial family."
    )

    def __init__(
        self,
        count: ArrayLike,
        exposure: ArrayLike = 1.0,
        frequency: ArrayLike | None = None,
        covariates: ArrayLike | None = None,
        covariate_names: Sequence[str] = (),
    ) -> None:
        self._store(frequency, count=count, exposure=exposure)
        self.store_covariates(covariates, covariate_names)
        require((self.precision >= 0) & np.isfinite(self.precision), "exposure must be finite and 0 or more")
        require(self.informative | (self.events == 0), "there can be no events in an exposure of 0")

    @cached_property
    def count_tally(self) -> Tally:
        return Tally.of(self.events, self.frequency).condensed()

    @cached_property
    def exposure_tally(self) -> Tally:
        """The distinct exposures over the typical one, with their units and their events."""
        relative = self.precision / self.typical_precision[:, None]
        return Tally.of(relative, self.weight, self.frequency * self.events).condensed()

    @cached_property
    def n_with_events(self) -> Array:
        return np.vecdot(self.frequency, self.events > 0)

    @cached_property
    def n_observed(self) -> Array:
        return self.weight.sum(axis=1)

    @property
    def total_counted(self) -> Array:
        return self.total_events

    def update(self, prior: Kernel, units: Units) -> Kernel:
        assert isinstance(prior, Gamma)
        count, exposure = self.events[:, units, None], self.precision[:, units, None]
        rate = prior.rate + exposure
        return Gamma(prior.mean / (1 + exposure / prior.rate) + count / rate, rate)

    def log_marginal(self, prior: Kernel, units: Units) -> Array:
        assert isinstance(prior, Gamma)
        return self.log_probability(
            self.events[:, units, None], self.precision[:, units, None], prior.mean, prior.rate
        )

    def quick_log_marginal(self, prior: Kernel, units: Units) -> Array:
        if self.has_large_counts:
            return self.log_marginal(prior, units)
        assert isinstance(prior, Gamma)
        count, exposure = self.events[:, units, None], self.precision[:, units, None]
        shape = np.clip(prior.mean * prior.rate, SQUARE_FLOOR, POINT_SIZE)
        ratio = exposure * (prior.mean / shape)
        return (
            log_rising_each(shape, count)
            + count * np.log(np.maximum(ratio, TINY))
            - (shape + count) * np.log1p(ratio)
        )

    @staticmethod
    def log_probability(events: Array, sizes: Array, *hyper: Array) -> Array:
        mean, rate = (np.clip(value, FACTOR_FLOOR, FACTOR_CEILING) for value in hyper)
        shape, total = mean * rate, rate + sizes
        fitted, gap = (shape + events) / total, rate / total * (events - sizes * mean)
        misfit = deviance(events, sizes * fitted, gap) + deviance(shape, rate * fitted, -gap)
        return gamma_remainder(shape + events) - gamma_remainder(shape) - factorial_remainder(events) - misfit

    def confidence_laws(self, variance: Array) -> tuple[Kernel, Kernel]:
        """Garwood's."""
        count, exposure = self.events[..., None], np.where(self.informative, self.precision, 1.0)[..., None]
        return Gamma(count / exposure, exposure), Gamma((count + 1) / exposure, exposure)

    def simulate(self, truth: ArrayLike, rng: np.random.Generator) -> Self:
        exposure = self.precision.reshape(self.shape)
        count = rng.poisson(np.minimum(exposure * np.asarray(truth), 2.0**52))
        return self.with_outcomes(count)

    def log_relative_likelihood(self, theta: Array, units: Units) -> Array:
        count = self.events[0, units]
        best = special.xlogy(count, self.raw[0, units]) - count
        terms = np.stack([np.log(np.maximum(theta, TINY)), -theta], axis=1)
        return terms @ np.stack([count, self.precision[0, units]]) - best

    def unit_variance(self, theta: Array) -> Array:
        return theta

    def stabilise(self, theta: Array) -> Array:
        return 2 * np.sqrt(theta)

    def unstabilise(self, stable: Array) -> Array:
        return stable**2 / 4
