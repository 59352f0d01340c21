"""The classical figures of a random-effects meta-analysis, for one table at a given tau."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from shrinklab.analytic.base import Array, Index
from shrinklab.analytic.likelihoods.normal import Normal
from shrinklab.analytic.populations.normal import NormalPopulation

# All the refits together may hold this many studies times coefficients.
_REFIT_CELLS = 200_000
MOST_CHOSEN = 20
_FULL_LEVERAGE = 1 - 1e-9


@dataclass(frozen=True)
class ChiSquare:
    statistic: float
    df: int

    @property
    def p_value(self) -> float:
        return float(special.chdtrc(self.df, self.statistic))


@dataclass(frozen=True)
class RandomEffects:
    """Estimates with their REML tau, as (tables,)."""

    data: Normal
    tau: Array

    @classmethod
    def by_reml(cls, data: Normal) -> "RandomEffects":
        return cls(data, NormalPopulation(data).best_tau(restricted=True).hyper["tau"][:, 0])

    @cached_property
    def _spread(self) -> Array:
        return (self.tau / self.data.typical_se) ** 2

    @cached_property
    def _coefficients(self) -> tuple[Array, Array]:
        return self.data.least_squares.coefficients(np.arange(len(self.tau)), self._spread, None)

    @property
    def cochran(self) -> ChiSquare:
        """Of the first table."""
        return ChiSquare(float(self.data.least_squares.cochran()[0][0]), int(self.data.residual_df[0]))

    @property
    def i_squared(self) -> Array:
        """The share of tau^2 in its sum with Higgins and Thompson's typical sampling variance."""
        return self._spread / (self._spread + self.data.residual_df / self.data.least_squares.cochran()[1])

    @property
    def weights(self) -> Array:
        """Each study's share of the inverse variances."""
        inverse = 1 / (self.data.least_squares.variance + self._spread[:, None])
        return inverse / inverse.sum(axis=1, keepdims=True)

    def mean_at(self, covariates: Array) -> tuple[Array, Array]:
        """The population's mean at one row of covariates, and its standard error."""
        (values, root), row = self._coefficients, np.append(1.0, covariates)
        return values @ row, np.linalg.norm(row @ root, axis=-1)

    def wald(self, slopes: Index) -> ChiSquare:
        """For the first table, the test that these slopes are all 0."""
        values, root = (part[0, 1 + slopes] for part in self._coefficients)
        se = np.linalg.norm(root, axis=1)
        scores, root = values / se, root / se[:, None]
        return ChiSquare(float(scores @ np.linalg.solve(root @ root.T, scores)), len(slopes))

    def studies_to_leave_out(self) -> Index:
        """Every study of the first table that the fit can spare or, of a large one, those that pull hardest."""
        data, seen = self.data, np.flatnonzero(self.data.informative[0])
        affordable = _REFIT_CELLS // (data.n_units * (1 + len(data.covariate_names)))
        if data.residual_df[0] < 2 or not affordable:
            return seen[:0]
        # Without a study that alone has some level of a covariate, that slope would be undefined.
        leverage = (np.linalg.qr(data.least_squares.design[0, seen]).Q ** 2).sum(axis=1)
        spare = seen[leverage < _FULL_LEVERAGE]
        if len(spare) <= affordable:
            return spare
        values = self._coefficients[0][0]
        pull = np.abs(self.weights[0] * (data.raw[0] - values[0] - data.covariates[0] @ values[1:]))
        return np.sort(spare[np.argsort(-pull[spare], kind="stable")[: min(affordable, MOST_CHOSEN)]])

    def without(self, studies: Index) -> "RandomEffects":
        """The first table refitted without each of these studies in turn."""
        data = self.data
        se = np.where(studies[:, None] == np.arange(data.n_units), np.inf, data.se[0])
        return self.by_reml(data.like({"estimate": data.raw[0], "se": se}, data.covariates[0]))
