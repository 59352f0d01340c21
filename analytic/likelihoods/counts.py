"""What the binomial and Poisson likelihoods share: events out of a size."""

from abc import abstractmethod
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from shrinklab.analytic.base import Array, Index, NotApplicable
from shrinklab.analytic.likelihoods.base import NaturalLikelihood
from shrinklab.analytic.likelihoods.bases import balanced_design
from shrinklab.analytic.likelihoods.checks import require_counts
from shrinklab.analytic.likelihoods.separation import require_finite_slopes
from shrinklab.analytic.numerics.arrays import blockwise, row_dot, rows_of
from shrinklab.analytic.numerics.floors import FACTOR_FLOOR

# Log-gammas of counts that add up to this, times the root of their number, round off by about 1e-7.
_LARGE_TOTAL = 3e7


class Counts(NaturalLikelihood):
    """Successes in trials, or a count in an exposure."""

    takes_covariates = True

    def _store(self, frequency: ArrayLike | None, **columns: ArrayLike) -> None:
        self.events, self.precision, _ = self.store(
            **columns, frequency=1.0 if frequency is None else frequency
        )
        require_counts(self.events, next(iter(columns)))
        if frequency is not None:
            require_counts(self.frequency, "frequency")
        self.informative = self.precision > 0
        self.raw = self.events / np.where(self.informative, self.precision, 1.0)

    @cached_property
    def total_events(self) -> Array:
        return np.vecdot(self.frequency, self.events)

    @cached_property
    def total_size(self) -> Array:
        return np.vecdot(self.frequency, self.precision)

    @cached_property
    def pooled(self) -> Array:
        return self.total_events / self.total_size

    def like(self, arrays: dict[str, Array], covariates: Array) -> Self:
        other = type(self)(**arrays)
        other.store_covariates(covariates if covariates.shape[-1] else None, self.covariate_names)
        return other

    def require_estimable(self) -> None:
        super().require_estimable()
        if self.covariate_names:
            for table in self.tables():
                table._require_finite_slopes()

    def _require_finite_slopes(self) -> None:
        used = self.weight[0] > 0
        covariates, raw = self.covariates[0, used], self.raw[0, used]
        balanced_design(
            covariates[None], np.ones((1, len(raw))), self.covariate_names
        )  # refuses collinear ones
        ends = raw == self.scale.ends[0], raw == self.scale.ends[1]
        if any(at_end.all() for at_end in ends):
            raise NotApplicable(
                "no unit has any events, or every trial is one, so covariates have nothing to explain"
            )
        require_finite_slopes(covariates, *ends, self.covariate_names, "unit")

    def stand_ins(self, raw: Array, precision: Array, size: Array) -> Self:
        rows = type(self)(**{name: np.zeros(len(raw)) for name in self.columns})
        rows.raw, rows.precision, rows.events = raw[None], precision[None], (raw * precision)[None]
        rows.informative = rows.precision > 0
        return rows

    def dispersion(self) -> tuple[Array, Array, Array]:
        statistic, df, variance = super().dispersion()
        # Small, unequal expected counts make Pearson's statistic more variable than a chi-square.
        inverse = np.vecdot(self.weight, 1 / np.where(self.informative, self.precision, np.inf))
        unequal = inverse - (df + 1) ** 2 / self.total_size
        return statistic, df, variance + unequal / np.maximum(self.unit_variance(self.pooled), FACTOR_FLOOR)

    @cached_property
    def _distinct(self) -> tuple[Index, Index]:
        # Sorting two integer codes is much faster than sorting rows.
        events, sizes = (
            np.unique(values[0], return_inverse=True)[1] for values in (self.events, self.precision)
        )
        codes, kind = np.unique(events * self.n_units + sizes, return_inverse=True)
        for column in self.covariates[0].T:
            codes, kind = np.unique(
                kind * self.n_units + np.unique(column, return_inverse=True)[1], return_inverse=True
            )
        example = np.empty(len(codes), dtype=np.intp)
        example[kind] = np.arange(self.n_units)
        return example, kind

    def distinct(self) -> tuple[Index, Index]:
        return self._distinct

    @property
    @abstractmethod
    def total_counted(self) -> Array:
        """The total of the counts inside log-gamma terms, which sets the rounding error of their sum."""

    @cached_property
    def has_large_counts(self) -> bool:
        """Whether sums of log-gammas over distinct counts would lose too many digits."""
        return bool((self.total_counted > _LARGE_TOTAL * np.sqrt(self.weight.sum(axis=1))).any())

    def sum_over_units(self, tables: Index, *hyper: Array) -> Array:
        """The log-likelihood from each unit's own stable term: slower, and right at any count."""

        def work(block: slice) -> tuple[Array, ...]:
            events, sizes, weight = (
                rows_of(x, tables[block]) for x in (self.events, self.precision, self.weight)
            )
            return (row_dot(self.log_probability(events, sizes, *(x[block, None] for x in hyper)), weight),)

        return blockwise(work, len(tables), self.n_units)[0]

    @staticmethod
    @abstractmethod
    def log_probability(events: Array, sizes: Array, *hyper: Array) -> Array:
        """The marginal log probability of each count."""
