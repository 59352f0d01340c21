"""A fitted population as plain arrays: a weighted set of priors, each a mixture of conjugate components.

It holds no training rows, so it can be saved and applied to new units.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from shrinklab.analytic.base import Array, Index, Mask
from shrinklab.analytic.kernels import Kernel
from shrinklab.analytic.likelihoods.base import UnitLikelihood
from shrinklab.analytic.merging import merged
from shrinklab.analytic.mixture import Mixture, Units
from shrinklab.analytic.numerics.arrays import blocks
from shrinklab.analytic.numerics.floors import LOG_LIMIT, TINY
from shrinklab.analytic.numerics.sparse_rows import squared_lengths

EVERY_UNIT = slice(None)


@dataclass(frozen=True)
class Trend:
    """How covariates move the population along the line."""

    slopes: Array  # (tables, covariates, nodes)
    # (tables, nodes, 1 + covariates, 1 + covariates): a root of the covariance of the mean and the slopes,
    # where they are integrated inside each node.
    root: Array | None = None

    def offsets(self, covariates: Array) -> Array | float:
        """As (tables, units, nodes)."""
        return covariates @ self.slopes if self.slopes.shape[1] else 0.0

    def variance(self, covariates: Array) -> Array | float:
        """The doubt about the population's mean at these covariates."""
        if self.root is None:
            return 0.0
        rows = covariates if covariates.shape[-1] else covariates[:, :1]
        design = np.concatenate([np.ones((*rows.shape[:-1], 1)), rows], axis=-1)
        return squared_lengths(design, self.root)


@dataclass(frozen=True, kw_only=True)
class CentredTrend(Trend):
    """For a population that is stated at other covariates than 0."""

    origin: Array  # (tables, covariates)

    def offsets(self, covariates: Array) -> Array | float:
        return super().offsets(covariates - self.origin[:, None])


@dataclass(frozen=True)
class SizeTrend:
    """How a unit's size moves it: straight in log size between the knots, and flat beyond them."""

    knots: Array  # (tables, knots): log sizes
    curve: Array  # (tables, knots, nodes): the offset at each
    unsized: Array  # (tables, nodes): for a unit of unknown size; across nodes it runs over the table's own
    by_precision: bool  # whether size was the precision, or a column of its own

    def offsets(self, data: UnitLikelihood, units: Units) -> Array:
        known = data.informative[:, units] & (("size" not in data.arrays) == self.by_precision)
        logs = np.broadcast_to(
            np.log(np.where(known, data.size[:, units], 1.0)), (len(self.knots), known.shape[1])
        )
        along = np.stack([between_knots(*pair) for pair in zip(logs, self.knots, strict=True)]) @ self.curve
        return along if known.all() else np.where(known[..., None], along, self.unsized[:, None])


def between_knots(values: Array, knots: Array) -> Array:
    """The (values, knots) weights that interpolate in a straight line."""
    return np.column_stack([np.interp(values, knots, row) for row in np.eye(len(knots))])


@dataclass(frozen=True)
class FittedPopulation:
    weights: Array  # (tables, nodes)
    shares: Array  # (tables, components, nodes), adding to 1 in each node
    components: Kernel  # the same, where every covariate is 0, or at the trend's origin
    trend: Trend
    size_trend: SizeTrend | None = None
    discrete: bool = False  # every component is a point, in rising order
    # (2, tables): a mean and variance of a unit without data that the nodes cannot give; NaN if they can.
    tail_moments: Array | None = None

    @classmethod
    def single(cls, weights: Array, component: Kernel, trend: Trend | None = None) -> Self:
        """With one (tables, nodes) component in each node."""
        trend = trend or Trend(np.empty((len(weights), 0, weights.shape[1])))
        return cls(weights, np.ones(weights.shape)[:, None], component[:, None], trend)

    def _moved(self, data: UnitLikelihood, units: Units) -> Kernel:
        """The units' priors as (tables, units, components, nodes); one row serves if nothing moves them."""
        covariates, kernel = data.covariates[:, units], self.components[:, None]
        offsets = self.trend.offsets(covariates)
        if self.size_trend is not None:
            offsets = offsets + self.size_trend.offsets(data, units)
        if isinstance(offsets, np.ndarray):
            kernel = kernel.shifted(offsets[:, :, None])
        doubt = self.trend.variance(covariates)
        if isinstance(doubt, np.ndarray):
            kernel = kernel.matching(kernel.mean, kernel.variance + doubt[:, :, None])
        return kernel

    def priors(self, data: UnitLikelihood, units: Units = EVERY_UNIT) -> Kernel:
        """The units' distributions before their own data are seen, as (tables, units, components x nodes)."""
        return self._moved(data, units).each(lambda values: values.reshape(*values.shape[:2], -1))

    @cached_property
    def _live(self) -> Mask:
        """Which of `priors` have a share. The others pad a shape of few components, and can be most of them."""
        return self.shares.any(axis=0).ravel()

    def _living(self, prior: Kernel) -> Kernel:
        return prior if self._live.all() else prior.each(lambda values: values[..., self._live])

    def shares_by_node(self, data: UnitLikelihood, units: Units) -> tuple[Array, Kernel]:
        """`by_node` less the probabilities, so a lone component needs no integration."""
        if self.shares.shape[1] == 1:
            return np.ones((1, 1, *self.shares.shape[1:])), self.priors(data, units)
        return self.by_node(data, units)[1:]

    def by_node(
        self, data: UnitLikelihood, units: Units, *, quick: bool = True
    ) -> tuple[Array, Array, Kernel]:
        """Each unit's log marginal probability per node, its components' posterior shares, and `priors`."""
        prior, live = self.priors(data, units), self._live
        logs = (data.quick_log_marginal if quick else data.log_marginal)(self._living(prior), units)
        if not live.all():
            found, logs = logs, np.full((*logs.shape[:2], len(live)), -np.inf)
            logs[..., live] = found
        logs = logs.reshape(*logs.shape[:2], *self.shares.shape[1:])
        if logs.shape[2] == 1:
            return logs[:, :, 0], np.ones((1, 1, 1, 1)), prior
        logs += np.log(np.maximum(self.shares, TINY))[:, None]
        highest = logs.max(axis=2, keepdims=True)
        logs -= highest
        # The floor keeps subnormal numbers, which are slow, out of every later product.
        masses = np.exp(np.maximum(logs, -LOG_LIMIT, out=logs), out=logs)
        total = masses.sum(axis=2, keepdims=True)
        masses /= total
        return (highest + np.log(total))[:, :, 0], masses, prior

    def loglik(self, data: UnitLikelihood) -> Array:
        """Per table, the marginal log-likelihood with all constants at a single node."""
        parts = blocks(data.n_units, self.shares.size)
        terms = np.concatenate([self.by_node(data, units, quick=False)[0][..., 0] for units in parts], axis=1)
        return np.vecdot(data.weight, terms)

    def own_posterior(self, data: UnitLikelihood) -> Mixture:
        """For the units that the nodes' weights have already learnt from."""
        count = int(self._live.sum()) * data.parts_per_prior
        return Mixture(data.shape, count, partial(self._own_parts, data))

    def _own_parts(self, data: UnitLikelihood, units: Units) -> tuple[Array, Kernel]:
        shares, prior = self.shares_by_node(data, units)
        weights = shares * self.weights[:, None, None]
        weights = weights.reshape(*weights.shape[:2], -1)[..., self._live]
        return data.posterior_parts(weights, self._living(prior), units)

    def draw_own(self, data: UnitLikelihood, units: Index, picks: Index, rng: np.random.Generator) -> Array:
        """For one table, as (units, picks): a draw from each unit's posterior at each of the nodes `picks`."""
        drawn, places = np.empty((len(units), len(picks))), np.cumsum(self._live) - 1
        for block in blocks(len(units), max(len(picks), self.shares.size)):
            shares, prior = self.shares_by_node(data, units[block])
            columns = places[_random_columns(shares[0], picks, len(drawn[block]), rng)]
            drawn[block] = _at_columns(data.update(self._living(prior), units[block]), columns).draw(rng)[0]
        return drawn

    def update(self, new: UnitLikelihood) -> Mixture:
        """The posteriors of units outside the table, each updated by its own data alone."""
        weights = (self.shares * self.weights[:, None]).reshape(len(self.weights), -1)
        mixture = new.posterior_under(weights, partial(self.priors, new), self.discrete)
        if min(self.shares.shape[1:]) > 1 and new.informative.any():
            mixture = merged(mixture, new)
        if self.tail_moments is None:
            return mixture
        return replace(mixture, known_moments=moments_without_data(new, *self.tail_moments))

    def for_units_without_data(self, own: Mixture, data: UnitLikelihood) -> Mixture:
        """The table's `own` posteriors, in which a unit that has no data is answered as a new unit is."""
        blank, rows = data, np.arange(data.n_units)
        if data.n_tables == 1:
            empty, rows = np.flatnonzero(~data.informative[0]), np.zeros(data.n_units, dtype=np.intp)
            _, first, rows[empty] = np.unique(
                data.covariates[0, empty], axis=0, return_index=True, return_inverse=True
            )
            blank = data.select(empty[first])
        new = self.update(blank)
        whole = own.replaced(~data.informative, merged(new, blank).take(rows))
        known = None if self.tail_moments is None else moments_without_data(data, *self.tail_moments)
        return replace(whole, known_moments=known)

    def draw_priors(self, data: UnitLikelihood, units: Index, rng: np.random.Generator) -> Array:
        """For one table, a value for each of `units` from each node's prior, as (units, nodes)."""
        columns = _random_columns(self.shares[:1], np.arange(self.weights.shape[1]), len(units), rng)
        return _at_columns(self.priors(data, units), columns).draw(rng)[0]

    def mean_at(self, new: UnitLikelihood) -> Mixture:
        """The distribution of the population's mean at the covariates of `new` units, and a middle size."""
        # How units vary with their size is spread, not doubt about the mean.
        priors = replace(self, size_trend=None)._moved(new, EVERY_UNIT)
        means = (priors.mean * self.shares[:, None]).sum(axis=2)
        law = new.conjugate(means, self.trend.variance(new.covariates) + 0 * means)
        return Mixture.of(new.shape, law, self.weights)


def _random_columns(shares: Array, picks: Index, n_units: int, rng: np.random.Generator) -> Index:
    """For each unit and each of the nodes `picks`, a column of `priors`, by (units, components, nodes) `shares`."""
    _, n_components, n_nodes = shares.shape
    if n_components == 1:
        return np.broadcast_to(picks, (n_units, len(picks)))
    below = np.cumsum(shares[:, :-1], axis=1).take(picks, axis=-1)
    return (below < rng.random((n_units, 1, len(picks)))).sum(axis=1) * n_nodes + picks


def _at_columns(kernel: Kernel, columns: Index) -> Kernel:
    whole = kernel.broadcast((1, len(columns), kernel.mean.shape[-1]))
    return whole.each(lambda values: np.take_along_axis(values, columns[None], -1))


def moments_without_data(data: UnitLikelihood, mean: Array, variance: Array) -> tuple[Array, Array]:
    """`Mixture.known_moments`, from the per-table values for a unit that has no data."""
    observed: Mask = data.informative
    return np.where(observed, np.nan, mean[:, None]), np.where(observed, np.nan, variance[:, None])
