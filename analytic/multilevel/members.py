"""What the data of each unit say of its level: its value on the line, at its own covariates.

Arrays are (nodes, units), then components or covariates. A nodes axis of length 1 is shared.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from shrinklab.analytic.base import Array, Index
from shrinklab.analytic.likelihoods.curves import Curves
from shrinklab.analytic.multilevel.fineness import Fineness
from shrinklab.analytic.numerics.special import LOG_2PI

# Moments by quadrature say nothing of the likelihood under a prior of no width, so it gets this share of a
# unit's own variance.
LEAST_VARIANCE = 1e-5
# A standardised covariate that varies by less than this within units, or within clusters, does not vary there.
ROUNDING = 1e-6


@dataclass(frozen=True)
class Within:
    """What comparisons inside units say of the slopes b: the log-likelihood is pull . b - b . information . b / 2."""

    centres: Array  # each unit's own covariates, at which its level says nothing of the slopes
    information: Array
    pull: Array


@dataclass(frozen=True)
class Sites:
    """Normal stand-ins for the units' likelihoods: pull * level - precision * level^2 / 2."""

    precision: Array
    pull: Array
    within: Within

    def posterior_mean(self, mean: Array, variance: Array) -> Array:
        """Under each component of a prior."""
        return (mean[..., None] + variance * self.pull[..., None]) / (
            1 + variance * self.precision[..., None]
        )

    def widened(self, variance: Array, noise: Array) -> "Sites":
        """As sites for the mean of a population of this variance, with `noise` times the sampling sd."""
        total, within = noise[:, None] ** 2 + variance[:, None] * self.precision, self.within
        information, pull = within.information / noise[:, None, None] ** 2, within.pull / noise[:, None] ** 2
        return Sites(self.precision / total, self.pull / total, Within(within.centres, information, pull))


@dataclass(frozen=True)
class Prior:
    """Each unit's level before its own data are seen, and what else its likelihood depends on."""

    mean: Array
    variance: Array  # per component
    shares: Array  # (nodes, 1, components)
    guess: Array  # per component, roughly the posterior mean
    centres: Array  # the covariates at which `mean` is stated
    slopes: Array  # (nodes, covariates)
    covariance: Array | None  # of the slopes; None if these units are to teach nothing of them
    noise: Array  # (nodes,)


@dataclass(frozen=True)
class Met:
    """Each unit's posterior under each component of its prior."""

    log_marginal: Array  # over all the components
    shares: Array
    score: Array  # the slope of the component's log marginal in the prior mean
    curvature: Array  # minus its second derivative
    kept: Array  # the posterior variance over the prior's
    # (3, nodes, units, components, windows): the share, offset and width of nearly normal parts, in posterior sds.
    parts: Array
    within: Within | None = None  # if it depends on the prior


def shares_of(logs: Array, prior: Prior) -> tuple[Array, Array]:
    """From the components' log marginals, their total and their posterior shares."""
    if logs.shape[-1] == 1:
        return logs[..., 0], np.ones(logs.shape)
    with np.errstate(divide="ignore"):
        logs = logs + np.log(prior.shares)
    total = np.logaddexp.reduce(logs, axis=-1)
    return total, np.exp(logs - total[..., None])


def by_moments(logs: Array, windows: Array, prior: Prior, variance: Array) -> Met:
    """`windows` holds shares, means and sds under priors of this `variance`, in sds from the prior mean."""
    shares, means, sds = windows
    mean = np.vecdot(shares, means)
    gaps = means - mean[..., None]
    kept = np.vecdot(shares, sds**2 + gaps**2)
    parts = np.stack([shares, gaps / np.sqrt(kept)[..., None], sds / np.sqrt(kept)[..., None]])
    return Met(*shares_of(logs, prior), mean / np.sqrt(variance), (1 - kept) / variance, kept, parts)


@dataclass(frozen=True, eq=False)
class Members(ABC):
    """`centres` are the units' covariates, or their means, as (units, covariates)."""

    is_normal: ClassVar[bool] = False  # the first sites are the likelihood itself

    centres: Array

    @property
    def work(self) -> int:
        """How many terms it takes to meet one prior."""
        return len(self.centres)

    @property
    def noise(self) -> float:
        """Roughly the sd of an individual about its unit, where that is to be learnt; else 1."""
        return 1.0

    @cached_property
    def typical_se(self) -> float:
        """Of a unit's level."""
        precision = self.first_sites.precision
        return float(self.noise * np.median(precision[precision > 0] ** -0.5))

    @cached_property
    @abstractmethod
    def first_sites(self) -> Sites: ...

    @abstractmethod
    def meet(self, prior: Prior, fineness: Fineness) -> Met: ...

    @abstractmethod
    def select(self, units: Index) -> Self: ...

    def log_rest(self, slopes: Array, noise: Array) -> Array | float:
        """Per node, the part of the log-likelihood that `meet` leaves out."""
        return 0.0

    def in_basis(self, origin: Array, basis: Array) -> Self:
        """With covariates (x - origin) @ basis. Units that have none are put at the origin."""
        given = self.centres.shape[1]
        centres = (self.centres - origin) @ basis if given else np.zeros((len(self.centres), len(origin)))
        return replace(self, centres=centres)

    def _nothing_within(self) -> Within:
        count = self.centres.shape[1]
        return Within(self.centres[None], np.zeros((1, count, count)), np.zeros((1, count)))


@dataclass(frozen=True, eq=False)
class Means(Members):
    """Estimates of known precision; or means of individuals, whose precision is their number over noise^2."""

    is_normal = True

    values: Array
    precision: Array
    # Of individuals: the triangular factor of their covariates and outcome, less their units' means.
    scatter: Array | None = None

    @cached_property
    def first_sites(self) -> Sites:
        within = self._nothing_within()
        if self.scatter is not None:
            products = (self.scatter.T @ self.scatter)[None, :-1]
            within = Within(within.centres, products[..., :-1], products[..., -1])
        return Sites(self.precision[None], (self.precision * self.values)[None], within)

    def meet(self, prior: Prior, fineness: Fineness) -> Met:
        precision = (self.precision / prior.noise[:, None] ** 2)[..., None]
        kept = 1 / (1 + prior.variance * precision)
        curvature, gap = precision * kept, (self.values - prior.mean)[..., None]
        seen = self.precision[:, None] > 0
        logs = seen * (np.log(np.where(seen, curvature, 1.0)) - LOG_2PI - curvature * gap**2) / 2
        whole = np.broadcast_to(np.reshape([1.0, 0.0, 1.0], (3, 1, 1, 1, 1)), (3, *kept.shape, 1))
        return Met(*shares_of(logs, prior), curvature * gap, curvature, kept, whole)

    @cached_property
    def unexplained(self) -> tuple[float, float]:
        """Within units, the sum of squares that the covariates leave, and its degrees of freedom."""
        assert self.scatter is not None
        covariates, outcome = self.scatter[:, :-1], self.scatter[:, -1]
        directions, sizes, _ = np.linalg.svd(covariates, full_matrices=False)
        varying = directions[:, sizes > ROUNDING * np.sqrt(self.precision.sum())]
        residuals = outcome - varying @ (outcome @ varying)
        return float(residuals @ residuals), float(
            self.precision.sum() - len(self.precision) - varying.shape[1]
        )

    @property
    def noise(self) -> float:
        return 1.0 if self.scatter is None else float(np.sqrt(np.divide(*self.unexplained)))

    def log_rest(self, slopes: Array, noise: Array) -> Array | float:
        if self.scatter is None:
            return 0.0
        residuals = (self.scatter[:, -1] - slopes @ self.scatter[:, :-1].T) / noise[:, None]
        spare = self.precision.sum() - len(self.precision)
        return (
            -(np.vecdot(residuals, residuals) + self._log_sizes + spare * (LOG_2PI + 2 * np.log(noise))) / 2
        )

    @cached_property
    def _log_sizes(self) -> float:
        return float(np.log(self.precision).sum())

    def select(self, units: Index) -> Self:
        return replace(
            self, centres=self.centres[units], values=self.values[units], precision=self.precision[units]
        )

    def in_basis(self, origin: Array, basis: Array) -> Self:
        moved = super().in_basis(origin, basis)
        if self.scatter is None:
            return moved
        return replace(moved, scatter=np.column_stack([self.scatter[:, :-1] @ basis, self.scatter[:, -1]]))


@dataclass(frozen=True, eq=False)
class Tabulated(Members):
    """Units whose log-likelihoods are `curves`. `rough` is their normal approximation."""

    curves: Curves
    rough: Array  # (2, units): an estimate, and its precision; 0 where there are no data

    @cached_property
    def first_sites(self) -> Sites:
        estimate, precision = self.rough
        return Sites(precision[None], (precision * estimate)[None], self._nothing_within())

    def meet(self, prior: Prior, fineness: Fineness) -> Met:
        variance = prior.variance + LEAST_VARIANCE * self.curves.se[:, None] ** 2
        rows, mean, sd = np.broadcast_arrays(
            np.arange(len(self.centres))[:, None], prior.mean[..., None], np.sqrt(variance)
        )
        found = self.curves.integrate(rows.ravel(), mean.ravel(), sd.ravel(), fineness.rule, fineness.windows)
        shares, means, sds = np.split(found[1:].T.reshape(*sd.shape, -1), 3, axis=-1)
        parts = np.stack([shares, (means - mean[..., None]) / sd[..., None], sds / sd[..., None]])
        return by_moments(found[0].reshape(sd.shape), parts, prior, variance)

    def select(self, units: Index) -> Self:
        return type(self)(self.centres[units], self.curves.take(units), self.rough[:, units])
