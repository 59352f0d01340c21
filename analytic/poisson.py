"""Gamma-Poisson: count ~ Poisson(exposure * r), r ~ Gamma(shape = mean * rate, rate)."""

from collections.abc import Mapping
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from shrinklab.analytic.base import Array, Index
from shrinklab.analytic.counts import CountFamily, Section, Shapes, mean_shapes
from shrinklab.analytic.exact import log_evidence
from shrinklab.analytic.family import Hyper, Nodes, require, require_prior
from shrinklab.analytic.hyperprior import Hyperprior
from shrinklab.analytic.kernels import Gamma, Kernel
from shrinklab.analytic.mixture import Units
from shrinklab.analytic.numerics.arrays import Tally, blockwise, row_dot, rows_of
from shrinklab.analytic.numerics.special import (
    deviance,
    factorial_remainder,
    gamma_remainder,
    log_rising,
    log_rising_slopes,
)

# Below this u the likelihood at a fixed shape is exactly linear in u.
_LINEAR_BELOW = -120.0


class Poisson(CountFamily):
    """Counts in exposures, as (..., units). 0 events in 0 exposure carries no information."""

    name = "poisson"
    columns = ("count", "exposure")
    measure = "rate"
    spread_name = "shape"
    size_name = "rate"
    support = (0.0, np.inf)

    def __init__(
        self, count: ArrayLike, exposure: ArrayLike = 1.0, frequency: ArrayLike | None = None
    ) -> None:
        self._store(frequency, count=count, exposure=exposure)
        require((self.precision >= 0) & np.isfinite(self.precision), "exposure must be finite and 0 or more")
        require(self.informative | (self.events == 0), "there can be no events in an exposure of 0")

    @property
    def hyper_names(self) -> tuple[str, ...]:
        return ("mean", "shape")

    @cached_property
    def count_tally(self) -> Tally:
        return Tally.of(self.events, self.frequency).condensed()

    @cached_property
    def exposure_tally(self) -> Tally:
        """The distinct exposures over the typical one, with their units and their events."""
        relative = self.precision / self.typical_size[:, None]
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

    def section(self, tables: Index, u: Array, shapes: Shapes) -> Section:
        return _Section(self, tables, u, shapes)

    def mean_at(self, tables: Index, v: Array) -> Array:
        return np.exp(v) / self.typical_size[tables]

    def log_noise(self, v: Array) -> Array:
        return v

    def turning_range(self) -> tuple[Array, Array]:
        smallest, largest = self.size_range
        lowest = 1 / np.maximum(1 / smallest, (self.raw * (self.frequency > 0)).max(axis=1))
        highest = np.maximum(largest, self.total_size / (self.total_events + 0.5))
        return np.log(lowest / self.typical_size) - 2, np.log(highest / self.typical_size) + 2

    def by_moments(self) -> Nodes:
        """The rate that makes Pearson's statistic equal its expectation."""
        with np.errstate(divide="ignore"):
            return Nodes.equal({"mean": self.pooled, "rate": 1 / self.excess_dispersion(self.precision)})

    def given(self, prior: Mapping[str, ArrayLike]) -> Nodes:
        hyper = self._given_values(prior)
        mean, shape = hyper["mean"], hyper["shape"]
        require_prior((mean >= 0) & np.isfinite(mean), "mean must be finite and 0 or more")
        require_prior(shape > 0, "shape must be above 0")
        return Nodes.equal(self.from_reported(hyper))

    def from_reported(self, hyper: Hyper) -> Hyper:
        with np.errstate(divide="ignore"):
            return {"mean": hyper["mean"], "rate": hyper["shape"] / hyper["mean"]}

    def reported(self, hyper: Hyper) -> Hyper:
        mean, rate = hyper["mean"], hyper["rate"]
        return {"mean": mean, "shape": np.where(np.isinf(rate), 1.0, mean) * rate}

    def new_unit_moments(self, hyperprior: Hyperprior) -> tuple[Array, Array]:
        """The mean has a tail too long for the nodes, so it is an integral of its own."""
        first, second = mean_shapes(hyperprior)
        # Along a fixed shape a, the posterior of the rate b falls as b^(power + units * a), and a can be tiny.
        power = second + hyperprior.tail_power / 2
        finite = (power > 1) | ((power == 1) & (self.n_with_events > second))
        mean = np.full(self.n_tables, np.inf)
        tables = np.flatnonzero(finite)
        if len(tables):
            tilted, plain = (
                log_evidence(self, tables, hyperprior, shapes)
                for shapes in ((first + 1, second - 1), (first, second))
            )
            mean[tables] = np.exp(tilted - plain) / self.typical_size[tables]
        return mean, np.full(self.n_tables, np.nan if power > 2 else np.inf)

    def prior_of(self, mean: Array, size: Array) -> Kernel:
        return Gamma(mean, size)

    def conjugate(self, mean: Array, variance: Array) -> Kernel:
        with np.errstate(divide="ignore", invalid="ignore"):
            return Gamma(mean, np.where(variance > 0, mean / variance, np.inf))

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

    @staticmethod
    def log_probability(events: Array, sizes: Array, *hyper: Array) -> Array:
        mean, rate = (np.clip(value, 1e-150, 1e150) for value in hyper)
        shape, total = mean * rate, rate + sizes
        fitted, gap = (shape + events) / total, rate / total * (events - sizes * mean)
        misfit = deviance(events, sizes * fitted, gap) + deviance(shape, rate * fitted, -gap)
        return gamma_remainder(shape + events) - gamma_remainder(shape) - factorial_remainder(events) - misfit

    def confidence_laws(self) -> tuple[Kernel, Kernel]:
        """Garwood's."""
        count, exposure = self.events[..., None], np.where(self.informative, self.precision, 1.0)[..., None]
        return Gamma(count / exposure, exposure), Gamma((count + 1) / exposure, exposure)

    def simulate(self, truth: ArrayLike, rng: np.random.Generator) -> Self:
        exposure = self.precision.reshape(self.shape)
        count = rng.poisson(np.minimum(exposure * np.asarray(truth), 2.0**52))
        return type(self)(count, exposure, self.frequency.reshape(self.shape))

    def log_relative_likelihood(self, theta: Array, units: Units) -> Array:
        count = self.events[0, units]
        best = special.xlogy(count, self.raw[0, units]) - count
        terms = np.stack([np.log(np.maximum(theta, 1e-300)), -theta], axis=1)
        return terms @ np.stack([count, self.precision[0, units]]) - best

    def unit_variance(self, theta: Array) -> Array:
        return theta

    def stabilise(self, theta: Array) -> Array:
        return 2 * np.sqrt(theta)

    def unstabilise(self, stable: Array) -> Array:
        return stable**2 / 4


class _Section(Section):
    """The shape is exp(u + v). Exposures enter only through sums that u fixes."""

    def __init__(self, data: Poisson, tables: Index, u: Array, shapes: Shapes) -> None:
        super().__init__(tables, u, shapes)
        self.data, self.clipped_u = data, np.clip(u, _LINEAR_BELOW, 300)
        exposures, inverse_rate = data.exposure_tally, np.exp(-self.clipped_u)

        def sums(block: slice) -> tuple[Array, ...]:
            ratio = rows_of(exposures.values, tables[block]) * inverse_rate[block, None]
            logs, kept = np.log1p(ratio), 1 / (1 + ratio)
            units, events = (rows_of(total, tables[block]) for total in exposures.totals)
            return (
                row_dot(logs, units),
                row_dot(logs, events),
                row_dot(ratio * kept, units),
                row_dot(kept, events),
            )

        unit_logs, self.event_logs, self.unit_shares, self.event_shares = blockwise(
            sums, len(u), exposures.values.shape[1]
        )
        self.beyond = data.n_observed[tables] * np.maximum(self.clipped_u - u, 0)
        self.unit_logs = unit_logs + self.beyond

    def _shape(self, rows: Index, v: Array) -> Array:
        return np.exp(np.clip(self.u[rows] + v, -300, 300))

    def log_likelihood(self, rows: Index, v: Array) -> Array:
        data, tables, shape = self.data, self.tables[rows], self._shape(rows, v)
        if data.has_large_counts:
            rate = data.typical_size[tables] * np.exp(self.clipped_u[rows])
            return data.sum_over_units(tables, shape / rate, rate) - shape * self.beyond[rows]
        events = data.total_events[tables] * self.clipped_u[rows] + self.event_logs[rows]
        return log_rising(data.count_tally, tables, shape) - shape * self.unit_logs[rows] - events

    def balance(self, rows: Index, v: Array) -> tuple[Array, Array, Array]:
        shape, share = self._shape(rows, v), special.expit(v)
        up, up_slope = log_rising_slopes(self.data.count_tally, self.tables[rows], shape)
        from_data, from_prior = shape * self.unit_logs[rows], sum(self.shapes) * share
        up, down = up + self.shapes[0], from_data + from_prior
        return np.log(up / down), up_slope / up - (from_data + from_prior * (1 - share)) / down, up

    def spread_slope(self, v: Array) -> Array:
        shape = self._shape(np.arange(len(v)), v)
        rising = log_rising_slopes(self.data.count_tally, self.tables, shape)[0]
        return rising - shape * (self.unit_logs - self.unit_shares) - self.event_shares

    def guess(self) -> Array:
        sparse = (self.data.n_with_events[self.tables] + self.shapes[0]) / self.unit_logs
        return np.log(np.maximum(self.event_shares / self.unit_shares, sparse)) - self.u

    def component_width(self, v: Array) -> Array:
        return 1 / np.sqrt(self._shape(np.arange(len(v)), v))
