"""Weighted least squares with weights 1 / (se^2 + tau^2): the likelihood of the normal family.

Everything here is in units of the typical se and about a weighted centre, so no result depends on a
unit or an origin. `spread` is tau^2 in those units; calls take one (table, spread) pair per entry.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from shrinklab.analytic.base import Array, Index, NotApplicable
from shrinklab.analytic.likelihoods.bases import balanced_design, for_solving
from shrinklab.analytic.numerics.arrays import blockwise, rows_of

type MeanPrior = tuple[float, float] | None

# The smallest standard error, over the median one, at which the sums keep their digits.
_LEAST_SE, _LEAST_WITH_COVARIATES = 1e-20, 1e-6


@dataclass(frozen=True)
class _Solved:
    """The fit at a block of (table, spread) pairs."""

    weights: Array
    total_weight: Array
    residuals: Array
    coefficients: Array
    covariance: Array
    prior_misfit: Array | float = 0.0
    prior_weight: Array | float = 0.0


class WeightedLeastSquares:
    def __init__(
        self, estimate: Array, se: Array, unit: Array, covariates: Array, names: Sequence[str]
    ) -> None:
        self.unit, self.ones = unit, np.ones(se.shape[1])
        self.observed = np.isfinite(se)
        self.variance = (se / unit[:, None]) ** 2
        self.most_precise, self.least_variance = self.variance.argmin(axis=1), self.variance.min(axis=1)
        if self.least_variance.min() < (_LEAST_WITH_COVARIATES if covariates.shape[-1] else _LEAST_SE) ** 2:
            raise NotApplicable(
                f"unit {self.most_precise[self.least_variance.argmin()] + 1} has a standard error only "
                f"{np.sqrt(self.least_variance.min()):.1g} of the median one, too close to 0 to compute with"
            )
        precision = 1 / self.variance
        self.centre = np.vecdot(precision, estimate) / precision.sum(axis=1)
        self.outcome = (estimate - self.centre[:, None]) / unit[:, None] * self.observed
        self.design, self.to_user = balanced_design(covariates, precision, names)
        self._basis = for_solving(self.design, self.to_user, covariates, precision)

    def prior_row(self, prior: MeanPrior, to_user: Array | None = None) -> tuple[Array, Array]:
        """A normal prior for mu as one more observation of weight 1: its design row and outcome."""
        mean, sd = prior or (0.0, np.inf)
        to_mu = (self.to_user if to_user is None else to_user)[:, 0]
        return to_mu * (self.unit / sd)[:, None], (mean - self.centre) / sd

    def _solve(self, tables: Index, spread: Array, prior: MeanPrior) -> _Solved:
        basis, outcome = self._basis, rows_of(self.outcome, tables)
        weights = rows_of(self.variance, tables) + spread[:, None]
        np.reciprocal(weights, out=weights)
        total, intercept_only = weights @ self.ones, self.design.shape[-1] == 1
        if intercept_only:
            gram, moment = total[:, None, None], np.vecdot(weights, outcome)[:, None]
        else:
            gram, moment = basis.normal_equations(tables, weights, outcome)
        if prior is not None:
            row, value = (part[tables] for part in self.prior_row(prior, basis.to_user))
            gram, moment = gram + row[:, :, None] * row[:, None], moment + row * value[:, None]
        covariance = 1 / gram if intercept_only else basis.inverse(gram)
        coefficients = np.matvec(covariance, moment)
        residuals = outcome - (coefficients if intercept_only else basis.fitted(tables, coefficients))
        solved = (weights, total, residuals, coefficients, covariance)
        if prior is None:
            return _Solved(*solved)
        return _Solved(*solved, (value - np.vecdot(row, coefficients)) ** 2, row[:, 0] ** 2)

    def _each(
        self,
        work: Callable[[Index, _Solved], tuple[Array, ...]],
        tables: Index,
        spread: Array,
        prior: MeanPrior,
    ) -> tuple[Array, ...]:
        return blockwise(
            lambda block: work(tables[block], self._solve(tables[block], spread[block], prior)),
            len(tables),
            self.design[0].size,
        )

    def log_likelihood(self, tables: Index, spread: Array, restricted: bool, prior: MeanPrior) -> Array:
        """Up to a constant; with the coefficients integrated out if `restricted`, else at their best."""

        def work(tables: Index, fit: _Solved) -> tuple[Array, ...]:
            value = np.log(fit.weights + ~self.observed[tables]).sum(axis=1)
            value -= np.vecdot(fit.weights * fit.residuals, fit.residuals) + fit.prior_misfit
            return ((value + np.linalg.slogdet(fit.covariance)[1] if restricted else value) / 2,)

        return self._each(work, tables, spread, prior)[0]

    def score(self, tables: Index, spread: Array, restricted: bool, prior: MeanPrior) -> Array:
        """The derivative of `log_likelihood` in the spread."""

        def work(tables: Index, fit: _Solved) -> tuple[Array, ...]:
            pulls = np.multiply(fit.weights, fit.residuals, out=fit.residuals)
            expected = self._trace(tables, fit) if restricted else fit.total_weight
            return ((np.vecdot(pulls, pulls) - expected) / 2,)

        return self._each(work, tables, spread, prior)[0]

    def _trace(self, tables: Index, fit: _Solved) -> Array:
        """The sum over units of weight times (1 - leverage)."""
        if self.design.shape[-1] > 1:
            return np.vecdot(fit.weights, 1 - fit.weights * self._basis.variances(tables, fit.covariance))
        # One very precise unit has a leverage of 1 to rounding, so its share is worked out apart.
        top = (np.arange(len(tables)), self.most_precise[tables])
        largest, rest = fit.weights[top], fit.weights.copy()
        rest[top] = 0
        others = rest @ self.ones
        pairs = (2 * largest + others) * others - np.vecdot(rest, rest)
        return (pairs + fit.total_weight * fit.prior_weight) * fit.covariance[:, 0, 0]

    def weighted_squares(self, tables: Index, spread: Array) -> Array:
        return self._each(lambda _, fit: (np.vecdot(fit.weights, fit.residuals**2),), tables, spread, None)[0]

    def morris_excess(self, tables: Index, spread: Array, residual_df: Array) -> Array:
        """The weighted sum of squares less its expectation: zero at Morris's estimate of the spread."""
        return self.weighted_squares(tables, spread) - residual_df[tables]

    def cochran(self) -> tuple[Array, ...]:
        """Per table, Cochran's Q and the slope of its expectation in the spread."""
        count = len(self.unit)
        return self._each(
            lambda tables, fit: (np.vecdot(fit.weights, fit.residuals**2), self._trace(tables, fit)),
            np.arange(count),
            np.zeros(count),
            None,
        )

    def coefficients(self, tables: Index, spread: Array, prior: MeanPrior) -> tuple[Array, Array]:
        """Mu and the slopes in the user's units, and a square root of their covariance."""
        fitted, covariance = self._each(
            lambda _, fit: (fit.coefficients, fit.covariance), tables, spread, prior
        )
        unit = self.unit[tables, None]
        values = np.matvec(rows_of(self._basis.to_user, tables), fitted) * unit
        values[:, 0] += self.centre[tables]
        # An upper root stays triangular in the user's units, which nearly halves a saved population.
        root = np.linalg.cholesky(covariance[:, ::-1, ::-1])[:, ::-1, ::-1]
        return values, self._basis.for_user(tables, root * unit[..., None])

    def log_volume(self) -> Array:
        """Half the log determinant of the design's cross-product, over the units with data."""
        tables = np.arange(len(self.unit))
        gram = self._basis.normal_equations(tables, self.observed.astype(float), self.outcome)[0]
        return np.linalg.slogdet(gram)[1] / 2

    def turning_range(self, prior: MeanPrior) -> tuple[Array, Array]:
        """The range of u = -log(spread) in which the likelihood can have a maximum."""
        smallest, count = self.least_variance, self.observed.sum(axis=1)
        squares, typical = (
            np.vecdot(self.outcome, self.outcome),
            self.variance.mean(axis=1, where=self.observed),
        )
        if prior is not None:
            squares = squares + count * ((prior[0] - self.centre) / self.unit) ** 2
        # The score is at most squares / s^2 - count / (typical + s) + used / s, which is negative past `largest`.
        used = self.design.shape[-1]
        spare, linear = np.maximum(count - used, 0.5), used * typical + squares
        largest = (linear + np.hypot(linear, 2 * np.sqrt(spare * squares) * np.sqrt(typical))) / (2 * spare)
        largest = np.minimum(largest, 4 * np.abs(self.outcome).max(axis=1) ** 2 + squares)
        return -np.log(np.maximum(largest, smallest)), 1 - np.log(smallest)
