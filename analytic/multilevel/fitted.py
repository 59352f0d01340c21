"""A multilevel population as plain arrays, and how a unit's posterior on the line becomes that of its value."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from shrinklab.analytic.base import Array, Index
from shrinklab.analytic.kernels import Kernel
from shrinklab.analytic.likelihoods.base import UnitLikelihood
from shrinklab.analytic.linked import from_line
from shrinklab.analytic.mixture import Mixture, Units
from shrinklab.analytic.multilevel.design import Basis, CaseMix, Multilevel, members_of
from shrinklab.analytic.multilevel.fineness import Fineness, for_shape, widest_posterior
from shrinklab.analytic.multilevel.members import Members, Met, Prior
from shrinklab.analytic.multilevel.settling import Shared, Spreads, design_of
from shrinklab.analytic.multilevel.tails import with_endless_moments
from shrinklab.analytic.numerics.arrays import blocks
from shrinklab.analytic.numerics.floors import TINY
from shrinklab.analytic.scales import Scale

_MOST_NODES = 0.95


def apart_from(mix: CaseMix | None, design: Array) -> Array:
    """A unit's row of the design, less the row at which its value is stated."""
    apart = np.zeros(design.shape)
    if mix is not None:
        apart[..., 1:-1] = design[..., 1:-1] - mix.covariates
    return apart


def parts_on_line(shared: Shared, prior: Prior, doubt: Array, met: Met, apart: Array) -> Array:
    """The shares, means and sds of normal parts of each unit's level where its value is stated.

    The result is (3, nodes, units, parts). The slopes that move it there are correlated with its prior mean.
    """
    moved, sd = apart @ shared.root, np.sqrt(prior.variance * met.kept)[..., None]
    linked = np.vecdot(moved, shared.loadings @ shared.root)
    slope = linked / np.maximum(shared.variance, TINY)
    rest = np.maximum(np.vecdot(moved, moved) - slope * linked, 0)
    start = prior.mean - np.matvec(apart, shared.coefficients) - slope * (prior.mean - shared.mean)
    unsure = doubt[..., None] / np.maximum(prior.variance, TINY)
    follows = (1 - slope[..., None] * unsure)[..., None]
    rest = rest[..., None] + (slope**2 * doubt)[..., None] * (1 - unsure)
    shares, offsets, widths = met.parts
    parts = (
        met.shares[..., None] * shares,
        start[..., None, None] + follows * ((prior.variance * met.score)[..., None] + sd * offsets),
        np.sqrt((follows * sd * widths) ** 2 + rest[..., None]),
    )
    return np.stack(parts).reshape(3, *doubt.shape, -1)


def values_of(scale: Scale, mix: CaseMix | None, mean: Array, sd: Array) -> Kernel:
    """From normal parts of levels. The case mix bends the line so little that each stays normal."""
    if mix is not None and mix.bend.any():
        low, high = mix.linked(mean - sd), mix.linked(mean + sd)
        mean, sd = (low + high) / 2, (high - low) / 2
    return from_line(scale, mean, sd)


def side_by_side(values: Array) -> Array:
    """From (nodes, units, parts) to a mixture's (1, units, components)."""
    return np.moveaxis(values, 0, 1).reshape(1, values.shape[1], -1)


@dataclass(frozen=True)
class FittedMultilevel:
    """A new unit is taken to come from a new cluster. Its rows leave the slopes and sigma as they were learnt."""

    weights: Array  # (nodes,)
    spreads: Spreads
    coefficients: Array  # (nodes, coefficients), in the working basis
    root: Array  # of their covariance
    basis: Basis
    case_mix: CaseMix
    sizes: Array  # (2, knots): log sizes, and their scores for the trend

    def _mix_for(self, new: UnitLikelihood) -> CaseMix | None:
        return None if new.covariates.shape[-1] else self.case_mix

    def _members(self, new: UnitLikelihood) -> Members:
        return members_of(new).in_basis(self.basis.origin, self.basis.matrix)

    def fineness(self, precision: Array, n_units: int = 1) -> Fineness:
        """For units of these precisions, under a prior that few nodes exceed."""
        spreads = self.spreads
        variances = (spreads.tau * spreads.wide_ratio) ** 2 + spreads.tau_cluster**2
        variance = np.quantile(variances, _MOST_NODES, weights=self.weights, method="inverted_cdf")
        return for_shape(widest_posterior(float(variance), precision), n_units)

    def update(self, new: UnitLikelihood) -> Mixture:
        """The posteriors of units outside the table, each updated by its own data alone."""
        members, seen = self._members(new), new.informative[0]
        scores = np.where(seen, np.interp(np.log(np.where(seen, new.size[0], 1.0)), *self.sizes), np.nan)
        parts = partial(
            self._updated,
            members,
            scores,
            self.fineness(members.first_sites.precision),
            new.scale,
            self._mix_for(new),
        )
        count = parts(np.zeros(1, dtype=np.intp))[0].shape[-1]
        mixture = Mixture(new.shape, count, parts)
        return with_endless_moments(mixture, self.weights, new.scale, ~seen)

    def _meet(
        self, members: Members, scores: Array, fineness: Fineness, nodes: slice
    ) -> tuple[Shared, Prior, Met]:
        """`scores` are NaN for units of unknown size."""
        spreads, coefficients, root = self.spreads[nodes], self.coefficients[nodes], self.root[nodes]
        sites = members.first_sites
        design = design_of(sites.within.centres, np.nan_to_num(scores), spreads)
        trend = spreads.trend_sd**2 * (coefficients[:, -1] ** 2 + np.vecdot(root[:, -1], root[:, -1]))
        apart = spreads.tau_cluster[:, None] ** 2 + trend[:, None] * np.isnan(scores)
        mean = np.matvec(design, coefficients)
        shared = Shared(design, coefficients, root @ root.mT, root, design, apart, mean, np.zeros(len(mean)))
        shares, variances = spreads.components(self.spreads.n_components)
        variance, slopes = shared.variance[..., None] + variances, coefficients[:, 1:-1]
        guess = sites.posterior_mean(mean, variance)
        prior = Prior(mean, variance, shares, guess, sites.within.centres, slopes, None, spreads.sigma)
        return shared, prior, members.meet(prior, fineness)

    def _updated(
        self,
        members: Members,
        scores: Array,
        fineness: Fineness,
        scale: Scale,
        mix: CaseMix | None,
        units: Units,
    ) -> tuple[Array, Kernel]:
        chosen: Index = np.arange(len(scores))[units]
        members, logs, parts = members.select(chosen), [], []
        for nodes in blocks(len(self.weights), members.work * self.coefficients.shape[1]):
            shared, prior, met = self._meet(members, scores[chosen], fineness, nodes)
            parts.append(parts_on_line(shared, prior, shared.variance, met, apart_from(mix, shared.design)))
            logs.append(met.log_marginal)
        joint = np.concatenate(logs) + np.log(self.weights)[:, None]
        weights = np.exp(joint - np.logaddexp.reduce(joint))
        shares, mean, sd = np.concatenate(parts, axis=1)
        return side_by_side(shares * weights[..., None]), values_of(
            scale, mix, side_by_side(mean), side_by_side(sd)
        )

    def draw_priors(self, data: UnitLikelihood, units: Index, rng: np.random.Generator) -> Array:
        """Values for `units` from each node's normal population and its pinned coefficients, as (units, nodes)."""
        assert isinstance(data, Multilevel)
        mix, clusters = self._mix_for(data), data.layout.clusters[units]
        covariates = data.layout.members.centres[units] if mix is None else mix.covariates
        levels = self.coefficients[:, 0] + covariates @ self.coefficients[:, 1:-1].T
        levels = levels + self.spreads.tau * rng.standard_normal((len(units), len(self.weights)))
        levels += (
            self.spreads.tau_cluster * rng.standard_normal((clusters.max() + 1, len(self.weights)))[clusters]
        )
        return data.scale.mean(levels if mix is None else mix.linked(levels))

    def mean_at(self, new: UnitLikelihood) -> Mixture:
        """The distribution of the value of a unit in the middle of the population, at the covariates of `new`."""
        mix = self._mix_for(new)
        centres = self._members(new).centres + (0.0 if mix is None else mix.covariates)
        design = design_of(centres, np.zeros(len(centres)), self.spreads)
        mean, sd = np.matvec(design, self.coefficients), np.linalg.norm(design @ self.root, axis=-1)
        return self.middles(new.scale, mix, mean, sd)

    def middles(self, scale: Scale, mix: CaseMix | None, mean: Array, sd: Array) -> Mixture:
        """Values whose levels are normal at each node, from (nodes, values)."""
        kernel, count = values_of(scale, mix, mean.T[None], sd.T[None]), mean.shape[1]
        mixture = Mixture.of((count,), kernel, self.weights[None])
        return with_endless_moments(mixture, self.weights, scale, np.ones(count, dtype=bool))
