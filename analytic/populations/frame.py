"""One table as the general route sees it: its rows, and the origin and unit of each hyperparameter."""

from functools import cached_property

import numpy as np

from shrinklab.analytic.base import Array
from shrinklab.analytic.likelihoods.base import UnitLikelihood
from shrinklab.analytic.likelihoods.bases import balanced_design
from shrinklab.analytic.numerics.arrays import weighted_median
from shrinklab.analytic.populations.fitted import between_knots

# The trend with size is straight between these quantiles of log size, and flat beyond.
_KNOTS = np.array([0.005, 0.5, 0.995])
_SIZE_POINTS = 16
# A raw value counts as no further from the median than this many times its se plus the median distance.
_OUTLYING = 6.0
# Sizes that differ by less than this, in the sd of their logs, leave no room for a trend.
_LEAST_SIZE_SPREAD = 0.02
# Covariates that leave less than this share of its variance stand for size themselves.
_LEAST_SIZE_LEFT = 0.25


class Frame:
    """Rough values from moments, on the line. They place the coordinates, and scale a few priors."""

    def __init__(self, table: UnitLikelihood) -> None:
        self.table, self.scale = table, table.scale
        self.log_reference = float(table.log_reference[0])
        self.origin: Array | float = 0.0 if table.origin is None else table.origin[0]
        used = table.weight[0] > 0
        self._weight, self._raw, self._precision = (
            values[0, used] for values in (table.weight, table.raw, table.precision)
        )
        self._log_size = np.log(table.size[0, used])
        self._total_precision = self._weight @ self._precision
        pooled = table.inside(table.pooled, self._total_precision)[0]
        self.pooled_level = float(self.scale.level(pooled))
        self._noise = table.unit_variance(pooled) / self._precision

        # The spread about the pooled value gives weights, and those a better centre.
        weights = self._weight / (self._noise + self._variance_about(pooled))
        covariates = table.covariates[:, used] - self.origin
        design, to_user = balanced_design(covariates, weights[None] ** 2, table.covariate_names)
        self._design = design[0]
        fitted = np.vecmat(weights * self._raw / weights.sum(), design[0])
        mean = table.inside(fitted[0], self._total_precision)
        stretch = self.scale.stretch(mean)
        self.variance = self._variance_about(mean + design[0, :, 1:] @ fitted[1:])
        self.level = float(self.scale.level(mean))
        self.level_unit = float((self._weight @ (1 / (self._noise + self.variance))) ** -0.5 / stretch)
        # From standardised coefficients to the change in the level at the origin, and the slopes.
        self.to_slopes: Array = to_user[0, :, 1:] * self.level_unit
        self.slopes: Array = fitted[1:] / stretch / self.level_unit

        # What sets a prior must not follow a wild outlier.
        self._typical_sd = float(np.sqrt(table.unit_variance(mean) / table.typical_precision[0]))
        residuals = self._raw - self._design[:, 1:] @ fitted[1:]
        residuals -= weighted_median(residuals[None], self._weight[None])[0]
        limits = _OUTLYING * (
            weighted_median(np.abs(residuals)[None], self._weight[None])[0] + np.sqrt(self._noise)
        )
        self.core_variance = variance = min(
            self._variance_about(self._raw - np.clip(residuals, -limits, limits)), self.variance
        )
        self.level_error = float((self._weight @ (1 / (self._noise + variance))) ** -0.5 / stretch)
        self.scatter = float(
            min(np.hypot(self._typical_sd, np.sqrt(variance)) / stretch, self.scale.reach / 4)
        )

    def _variance_about(self, centre: Array | float) -> float:
        """By moments, and never under what chance could hide."""
        total, weights = self._weight.sum(), self._weight / self._noise
        excess = weights @ (self._raw - centre) ** 2 - total
        spare = weights.sum() - weights**2 @ (1 / self._weight) / weights.sum()
        floor = np.sqrt(total) / weights.sum()
        return float(max(excess / max(spare, 1e-6 * weights.sum()), floor))

    def range_about(self, level: float | None) -> float:
        """How far the raw values reach from the mean at `level`; by default, from the rough fit."""
        return (
            float(np.abs(self._raw - self.scale.mean(self.level if level is None else level)).max())
            + self._typical_sd
        )

    def u_about(self, level: float | None = None) -> float:
        """The logit shrinkage that the scatter about `level` suggests; by default, about the rough fit."""
        mean = self.scale.mean(self.level if level is None else level)
        variance = self.variance if level is None else self._variance_about(mean)
        return float(2 * self.log_reference - np.log(variance / self.scale.stretch(mean)))

    @cached_property
    def median_level(self) -> float:
        median = weighted_median(self._raw[None], self._weight[None])
        return float(self.scale.level(self.table.inside(median, self.table.typical_precision))[0])

    @cached_property
    def binned(self) -> tuple[UnitLikelihood, Array]:
        return self.table.binned()

    def _size_quantiles(self, probabilities: Array) -> Array:
        return np.quantile(self._log_size, probabilities, weights=self._weight, method="inverted_cdf")

    @cached_property
    def knots(self) -> Array:
        return self._size_quantiles(_KNOTS)

    @cached_property
    def size_points(self) -> Array:
        """`between_knots` for a few sizes that stand for the table's own, as (points, knots)."""
        order = np.argsort(self._log_size, kind="stable")
        below = np.concatenate([[0], np.cumsum(self._weight[order])])
        hats = between_knots(self._log_size[order], self.knots) * self._weight[order, None]
        sums = np.vstack([np.zeros(len(self.knots)), np.cumsum(hats, axis=0)])
        edges = np.linspace(0, below[-1], _SIZE_POINTS + 1)
        at_edges = np.column_stack([np.interp(edges, below, column) for column in sums.T])
        return np.diff(at_edges, axis=0) / edges[1]

    @cached_property
    def size_scores(self) -> Array | None:
        """The standardised log size at each knot; None if size hardly varies, beyond what covariates tell of it."""
        logs = self.size_points @ self.knots
        if logs.std() < _LEAST_SIZE_SPREAD:
            return None
        if len(self.slopes):
            centred = self._log_size - self._log_size.mean()
            left = centred - self._design @ np.linalg.lstsq(self._design, centred)[0]
            if left @ left < _LEAST_SIZE_LEFT * (centred @ centred):
                return None
        return (self.knots - logs.mean()) / logs.std()
