"""Rows of counts, grouped by unit. A row's logit or log is its unit's level plus what its covariates add.

Each unit is integrated over its level by Hermite's rule, about its mode. Inside, arrays end in rows or units.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import ClassVar, Self

import numpy as np
from scipy import special

from shrinklab.analytic.base import Array, Index
from shrinklab.analytic.multilevel.fineness import Fineness
from shrinklab.analytic.multilevel.members import (
    LEAST_VARIANCE,
    Members,
    Met,
    Prior,
    Sites,
    Within,
    by_moments,
    shares_of,
)
from shrinklab.analytic.numerics.arrays import BLOCK_CELLS, ranks_within
from shrinklab.analytic.numerics.floors import TINY
from shrinklab.analytic.numerics.special import LOG_2PI, log_choose
from shrinklab.analytic.scales import RATES, SHARES, Scale

# The search for a mode ends with a step of under this many sds. A longer step than the last could overshoot.
_SETTLED, _MOST_STEPS, _LONGEST_STEP = 0.2, 100, 1.5
_FURTHEST = 150.0  # on the line, so that products of two exponentials stay finite
_FEWEST_BLOCK_ROWS = 256
# Doubt about the slopes is allowed for to first order. That fails, and fades, beyond this variance of a row's line.
_MOST_DOUBT = 1.0

# From the masses of a unit's points, each row's mean outcome and variance for one trial or unit of exposure.
type _Averages = Callable[[Array], tuple[Array, Array]]


@dataclass(frozen=True, eq=False)
class Counted(Members):
    scale: ClassVar[Scale]

    lengths: Index  # each unit's number of rows, at least 1
    events: Array
    sizes: Array  # trials or exposure
    offsets: Array  # known shifts along the line
    deviations: Array  # (covariates, rows), from the unit's `centres`

    @staticmethod
    @abstractmethod
    def mean(odds: Array) -> Array:
        """A row's mean outcome from the exponential of its logit or log."""

    @staticmethod
    @abstractmethod
    def cumulant(odds: Array) -> Array:
        """Whose derivative along the line is `mean`."""

    @abstractmethod
    def _rises(self, mean: Array, growth: Array, rows: slice, units: slice) -> tuple[Array, _Averages]:
        """How much each unit's summed cumulant rises when its rows' odds grow by the share `growth`.

        It may overwrite `growth`, and the averages, which are taken once, may overwrite their masses.
        """

    @property
    def work(self) -> int:
        return len(self.events)

    @cached_property
    def _starts(self) -> Index:
        return np.append(0, np.cumsum(self.lengths))

    def by_unit(self, values: Array, units: slice = slice(None), operation: np.ufunc = np.add) -> Array:
        """Sums, or another `operation`, over the rows of each of `units`."""
        starts = self._starts[:-1][units]
        return (
            values
            if values.shape[-1] == len(starts)
            else operation.reduceat(values, starts - starts[0], axis=-1)
        )

    def by_row(self, values: Array, units: slice = slice(None)) -> Array:
        return values if self.work == len(self.lengths) else np.repeat(values, self.lengths[units], axis=-1)

    @cached_property
    def totals(self) -> Array:
        return self.by_unit(self.events)

    @cached_property
    def _varies_within(self) -> bool:
        return bool(self.deviations.any())

    @cached_property
    def pooled(self) -> float:
        """With half an event added, so that it lies inside the scale."""
        return float(
            (self.events.sum() + 0.5)
            / (self.sizes.sum() + (self.scale.ends[1] < np.inf or not self.sizes.any()))
        )

    @cached_property
    def typical_se(self) -> float:
        sizes = self.by_unit(self.sizes)
        return float(np.median(sizes[sizes > 0]) * self.scale.stretch(self.pooled)) ** -0.5

    @cached_property
    def first_sites(self) -> Sites:
        """Each row's likelihood is taken as normal about a mean between its own and the pooled one."""
        added = 0.5 / self.scale.stretch(self.pooled)
        mean = (self.events + added * self.pooled) / (self.sizes + added)
        weights = (self.sizes * self.scale.stretch(mean))[None]
        pulls = weights * (self.scale.level(mean) - self.offsets) + self.events - self.sizes * mean
        return Sites(self.by_unit(weights), self.by_unit(pulls), self._within(weights, pulls))

    def _within(self, weights: Array, pulls: Array) -> Within:
        """By weighted least squares of the rows about their units' weighted means."""
        if not self._varies_within:
            return self._nothing_within()
        weighted = self.deviations * weights[:, None]
        sums = self.by_unit(weighted)
        shifts = sums / np.maximum(self.by_unit(weights), TINY)[:, None]
        return Within(
            self.centres + shifts.mT,
            weighted @ self.deviations.T - sums @ shifts.mT,
            pulls @ self.deviations.T - np.matvec(shifts, self.by_unit(pulls)),
        )

    def meet(self, prior: Prior, fineness: Fineness) -> Met:
        offsets = self.offsets[None]
        if self._varies_within:
            apart = self.by_row(np.matvec(self.centres - prior.centres, prior.slopes))
            offsets = offsets + prior.slopes @ self.deviations + apart
        variance = prior.variance + LEAST_VARIANCE / (self.totals[:, None] + 1)
        centre, sd = prior.mean[:, None], np.sqrt(variance).mT
        factors = np.exp(np.clip(offsets, -_FURTHEST, _FURTHEST))[:, None]
        mode, width = self._mode(factors, centre, sd, prior.guess.mT)
        odds = factors * self.by_row(np.exp(mode))
        base = self.totals * mode + self.by_unit(
            self.events * offsets[:, None] - self.sizes * self.cumulant(odds)
        )
        mean, (points, log_weights) = self.mean(odds), fineness.rule
        powers = np.concatenate(fineness.windows * points ** np.arange(3)[:, None, None])
        logs, moments = np.empty(mode.shape), np.empty((*mode.shape[:2], len(powers), mode.shape[2]))
        learning = self._varies_within and prior.covariance is not None
        fitted = np.empty((2, len(mode), self.work if learning else 0))
        for rows, units in self._blocks(mode[..., 0].size * len(points)):
            steps = width[..., None, units] * points[:, None]
            finite = np.minimum(steps, _FURTHEST)
            rises, averages = self._rises(mean[..., rows], np.expm1(finite), rows, units)
            z = ((mode[..., units] - centre[..., units])[:, :, None] + steps) / sd[..., None, units]
            masses = self.totals[units] * finite - rises - z * z / 2 + log_weights[:, None]
            highest = masses.max(axis=2, keepdims=True)
            masses -= highest
            np.exp(masses, out=masses)
            total = masses.sum(axis=2, keepdims=True)
            masses /= total
            logs[..., units] = (highest + np.log(total))[:, :, 0] + np.log(width[..., units] / sd[..., units])
            moments[..., units] = powers @ masses
            if learning:
                shares = shares_of((logs[..., units] + base[..., units]).mT, prior)[1].mT
                fitted[..., rows] = averages(masses * shares[:, :, None])
        mass, first, second = np.split(np.moveaxis(moments, -1, 1), 3, axis=-1)
        mass = np.maximum(mass, TINY)
        shift, unit = first / mass, (width / sd).mT[..., None]
        spread = np.sqrt(np.maximum(second / mass - shift**2, 0))
        windows = np.stack([mass, ((mode - centre) / sd).mT[..., None] + unit * shift, unit * spread])
        met = by_moments((logs + base - LOG_2PI / 2).mT, windows, prior, variance)
        return self._with_slopes(met, prior, *fitted) if learning else met

    def drift(self, doubt: Array, mean: Array) -> Array:
        """The shift along the line that moves a row's mean outcome as this variance of its logit or log does."""
        return doubt / (1 + (doubt / _MOST_DOUBT) ** 2) * (0.5 - mean / self.scale.ends[1])

    def _with_slopes(self, met: Met, prior: Prior, mean: Array, variance: Array) -> Met:
        weights = self.sizes * variance
        residuals, score = self.events - self.sizes * mean, met.score
        if prior.covariance is not None and prior.covariance.any():
            # The likelihood is skewed, so the slopes' mean lies off their mode.
            apart = self.deviations + self.by_row((self.centres - prior.centres).mT)
            skew = weights * self.drift(np.einsum("ncr,ncr->nr", prior.covariance @ apart, apart), mean)
            residuals, score = residuals - skew, score - self.by_unit(skew)[..., None] * met.kept
        within = self._within(weights, residuals + weights * (prior.slopes @ self.deviations))
        return replace(met, score=score, within=within)

    def _mode(self, factors: Array, centre: Array, sd: Array, level: Array) -> tuple[Array, Array]:
        for _ in range(_MOST_STEPS):
            level = np.clip(level, -_FURTHEST, _FURTHEST)
            mean = self.mean(factors * self.by_row(np.exp(level)))
            variance = 1 / (self.by_unit(self.sizes * self.scale.stretch(mean)) + sd**-2)
            step = variance * (self.totals - self.by_unit(self.sizes * mean) - (level - centre) / sd**2)
            level = level + np.clip(step, -_LONGEST_STEP, _LONGEST_STEP)
            if not (step**2 > _SETTLED**2 * variance).any():
                break
        return np.clip(level, -_FURTHEST, _FURTHEST), np.sqrt(variance)

    def _blocks(self, width: int) -> list[tuple[slice, slice]]:
        """Runs of whole units, as their rows and themselves."""
        marks = np.arange(0, self.work, max(BLOCK_CELLS // width, _FEWEST_BLOCK_ROWS))
        edges = np.unique(np.append(np.searchsorted(self._starts, marks), len(self.lengths)))
        return [(slice(*self._starts[[start, end]]), slice(start, end)) for start, end in pairwise(edges)]

    def select(self, units: Index) -> Self:
        lengths = self.lengths[units]
        rows = np.repeat(self._starts[units], lengths) + ranks_within(lengths)
        columns = (each[..., rows] for each in (self.events, self.sizes, self.offsets, self.deviations))
        return type(self)(self.centres[units], lengths, *columns)

    def in_basis(self, origin: Array, basis: Array) -> Self:
        deviations = basis.T @ self.deviations if len(self.deviations) else np.zeros((len(origin), self.work))
        return replace(super().in_basis(origin, basis), deviations=deviations)


class Successes(Counted):
    scale = SHARES

    @staticmethod
    def mean(odds: Array) -> Array:
        return odds / (1 + odds * (1 + 1e-15))  # never quite 1, so that a fall from it can be seen

    @staticmethod
    def cumulant(odds: Array) -> Array:
        return np.log1p(odds)

    def _rises(self, mean: Array, growth: Array, rows: slice, units: slice) -> tuple[Array, _Averages]:
        factors = self.by_row(growth, units)
        factors *= mean[:, :, None]
        # Many trials would magnify the rounding of 1 plus a small change.
        logs = None if self._is_binary else np.log1p(factors) * self.sizes[rows]
        factors += 1

        def averages(masses: Array) -> tuple[Array, Array]:
            inverse, rest, weighted = (
                np.reciprocal(factors, out=factors),
                1 - mean,
                self.by_row(masses, units),
            )
            weighted *= inverse
            first = (rest * weighted.sum(axis=2)).sum(axis=1)
            second = (rest**2 * np.einsum("ncqr,ncqr->ncr", weighted, inverse)).sum(axis=1)
            return 1 - first, np.maximum(first - second, 0)

        if logs is None:
            # One log for a unit, not one for each row. Its factors lie on one side of 1, so an overflow shows.
            with np.errstate(over="ignore", under="ignore"):
                products = self.by_unit(factors, units, np.multiply)
            if products.min() > TINY and products.max() < np.inf:
                return np.log(products), averages
            logs = np.log(factors)
        return self.by_unit(logs, units), averages

    @cached_property
    def _is_binary(self) -> bool:
        return bool((self.sizes == 1).all())

    def log_rest(self, slopes: Array, noise: Array) -> float:
        return self._log_choose

    @cached_property
    def _log_choose(self) -> float:
        events, trials = (each[self.sizes > 1] for each in (self.events, self.sizes))
        return float(log_choose(events, trials - events).sum())


class Events(Counted):
    scale = RATES

    @staticmethod
    def mean(odds: Array) -> Array:
        return odds

    @staticmethod
    def cumulant(odds: Array) -> Array:
        return odds

    def _rises(self, mean: Array, growth: Array, rows: slice, units: slice) -> tuple[Array, _Averages]:
        def averages(masses: Array) -> tuple[Array, Array]:
            fitted = (mean * self.by_row((masses * (1 + growth)).sum(axis=2), units)).sum(axis=1)
            return fitted, fitted

        return self.by_unit(self.sizes[rows] * mean, units)[:, :, None] * growth, averages

    def log_rest(self, slopes: Array, noise: Array) -> float:
        return self._log_constant

    @cached_property
    def _log_constant(self) -> float:
        return float((special.xlogy(self.events, self.sizes) - special.gammaln(self.events + 1)).sum())
