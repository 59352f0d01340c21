"""The Poisson family's standard population: r ~ Gamma(shape = mean * rate, rate)."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from shrinklab.analytic.base import Array, Index
from shrinklab.analytic.family import Hyper, Nodes
from shrinklab.analytic.hyperprior import BetaPrior, Hyperprior
from shrinklab.analytic.kernels import Gamma, Kernel
from shrinklab.analytic.likelihoods.poisson import Poisson
from shrinklab.analytic.numerics.arrays import blockwise, clipped, row_dot, rows_of
from shrinklab.analytic.numerics.floors import LOG_LIMIT
from shrinklab.analytic.numerics.special import (
    log_rising,
    log_rising_slope,
    log_rising_slopes,
)
from shrinklab.analytic.populations.base import require_prior
from shrinklab.analytic.populations.conjugate import Evidence
from shrinklab.analytic.populations.counts import CountPopulation, Section

# Below this u the likelihood at a fixed shape is exactly linear in u.
_LINEAR_BELOW = -120.0


class GammaPopulation(CountPopulation[Poisson]):
    size_name = "rate"

    def section(self, tables: Index, u: Array, beta: BetaPrior) -> Section:
        return _Section(self.data, tables, u, beta)

    def mean_at(self, tables: Index, v: Array) -> Array:
        return np.exp(v) / self.data.typical_precision[tables]

    def log_noise(self, v: Array) -> Array:
        return v

    def turning_range(self) -> tuple[Array, Array]:
        smallest, largest = self.data.precision_range
        lowest = 1 / np.maximum(1 / smallest, (self.data.raw * (self.data.frequency > 0)).max(axis=1))
        highest = np.maximum(largest, self.data.total_size / (self.data.total_events + 0.5))
        return np.log(lowest / self.data.typical_precision) - 2, np.log(
            highest / self.data.typical_precision
        ) + 2

    def by_moments(self) -> Nodes:
        """The rate that makes Pearson's statistic equal its expectation."""
        with np.errstate(divide="ignore"):
            return Nodes.equal(
                {"mean": self.data.pooled, "rate": 1 / self.excess_dispersion(self.data.precision)}
            )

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

    def new_unit_moments(self, hyperprior: Hyperprior, evidence: Evidence) -> tuple[Array, Array]:
        """The mean has a tail too long for the nodes, so it is an integral of its own."""
        first, second = hyperprior.mean_prior
        # Along a fixed shape a, the posterior of the rate b falls as b^(power + units * a), and a can be tiny.
        power = second + hyperprior.tail_power / 2
        finite = (power > 1) | ((power == 1) & (self.data.n_with_events > second))
        mean = np.full(self.data.n_tables, np.inf)
        tables = np.flatnonzero(finite)
        if len(tables):
            tilted, plain = (evidence(tables, beta) for beta in ((first + 1, second - 1), (first, second)))
            mean[tables] = np.exp(tilted - plain) / self.data.typical_precision[tables]
        return mean, np.full(self.data.n_tables, np.nan if power > 2 else np.inf)

    def prior_of(self, mean: Array, size: Array) -> Kernel:
        return Gamma(mean, size)


class _Section(Section):
    """The shape is exp(u + v). Exposures enter only through sums that u fixes."""

    def __init__(self, data: Poisson, tables: Index, u: Array, beta: BetaPrior) -> None:
        super().__init__(tables, u, beta)
        self.data, self.clipped_u = data, clipped(u, _LINEAR_BELOW, LOG_LIMIT)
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
        return np.exp(clipped(self.u[rows] + v, -LOG_LIMIT, LOG_LIMIT))

    def log_likelihood(self, rows: Index, v: Array) -> Array:
        data, tables, shape = self.data, self.tables[rows], self._shape(rows, v)
        if data.has_large_counts:
            rate = data.typical_precision[tables] * np.exp(self.clipped_u[rows])
            return data.sum_over_units(tables, shape / rate, rate) - shape * self.beyond[rows]
        events = data.total_events[tables] * self.clipped_u[rows] + self.event_logs[rows]
        return log_rising(data.count_tally, tables, shape) - shape * self.unit_logs[rows] - events

    def balance(self, rows: Index, v: Array) -> tuple[Array, Array, Array]:
        shape, share = self._shape(rows, v), special.expit(v)
        up, up_slope = log_rising_slopes(self.data.count_tally, self.tables[rows], shape)
        from_data, from_prior = shape * self.unit_logs[rows], sum(self.beta) * share
        up, down = up + self.beta[0], from_data + from_prior
        return np.log(up / down), up_slope / up - (from_data + from_prior * (1 - share)) / down, up

    def spread_slope(self, v: Array) -> Array:
        shape = self._shape(np.arange(len(v)), v)
        rising = log_rising_slope(self.data.count_tally, self.tables, shape)
        return rising - shape * (self.unit_logs - self.unit_shares) - self.event_shares

    def guess(self) -> Array:
        sparse = (self.data.n_with_events[self.tables] + self.beta[0]) / self.unit_logs
        return np.log(np.maximum(self.event_shares / self.unit_shares, sparse)) - self.u

    def component_width(self, v: Array) -> Array:
        return 1 / np.sqrt(self._shape(np.arange(len(v)), v))
