"""Estimates with known standard errors: estimate ~ N(theta, se^2)."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from shrinklab.analytic.base import Array, NotApplicable
from shrinklab.analytic.kernels import Bell, Kernel
from shrinklab.analytic.likelihoods.base import NaturalLikelihood
from shrinklab.analytic.likelihoods.checks import require
from shrinklab.analytic.likelihoods.meta_regression import WeightedLeastSquares
from shrinklab.analytic.mixture import Units
from shrinklab.analytic.numerics.arrays import weighted_median
from shrinklab.analytic.numerics.special import LOG_2PI
from shrinklab.analytic.scales import LINE


class Normal(NaturalLikelihood):
    """Estimates with known standard errors, as (..., units). An infinite se carries no information.

    `covariates` is (units, q) or (..., units, q), without an intercept. `size` is for estimates whose
    se depends on their value by arithmetic, as a log odds ratio's does; by default it is 1 / se^2.
    """

    name = "normal"
    columns = ("estimate", "se")
    measure = "estimate"
    takes_covariates = True
    plug_in = "reml"
    scale = LINE
    no_effect = 0.0
    too_alike = "The standard errors may be too large, or the estimates not independent."

    def __init__(
        self,
        estimate: ArrayLike,
        se: ArrayLike,
        covariates: ArrayLike | None = None,
        covariate_names: Sequence[str] = (),
        size: ArrayLike | None = None,
    ) -> None:
        values, self.se, *_ = self.store(estimate=estimate, se=se, **{} if size is None else {"size": size})
        require(self.se > 0, "se must be above 0")
        self.informative = np.isfinite(self.se)
        self.raw = np.where(self.informative, values, 0.0)
        require(np.isfinite(self.raw), "the estimate must be a finite number")
        if size is not None:
            require(np.isfinite(self.size) & (self.size > 0) | ~self.informative, "size must be above 0")
        self.store_covariates(covariates, covariate_names)

    @cached_property
    def precision(self) -> Array:  # type: ignore[override]
        return self.se**-2.0

    @property
    def size(self) -> Array:
        return self.arrays.get("size", self.precision)

    @cached_property
    def typical_se(self) -> Array:
        return weighted_median(self.se, self.weight)

    @property
    def log_reference(self) -> Array:
        return np.log(self.typical_se)

    @cached_property
    def least_squares(self) -> WeightedLeastSquares:
        return WeightedLeastSquares(self.raw, self.se, self.typical_se, self.covariates, self.covariate_names)

    def dispersion(self) -> tuple[Array, Array, Array]:
        return self.least_squares.cochran()[0], self.residual_df, 2 * self.residual_df

    def like(self, arrays: dict[str, Array], covariates: Array) -> Self:
        given = covariates if covariates.shape[-1] else None
        return type(self)(arrays["estimate"], arrays["se"], given, self.covariate_names, arrays.get("size"))

    @classmethod
    def no_data(cls) -> dict[str, float]:
        return {"estimate": 0.0, "se": np.inf}

    def stand_ins(self, raw: Array, precision: Array, size: Array) -> Self:
        return type(self)(raw, precision**-0.5, size=size if "size" in self.arrays else None)

    def shrunk(self, centre: Array, spread: Array, units: Units) -> tuple[Array, Array]:
        """The shrinkage factor and the posterior mean under a normal prior."""
        ratio = (spread / self.se[:, units, None]) ** 2
        shrinkage = 1 / (1 + ratio)
        return shrinkage, shrinkage * (centre + ratio * self.raw[:, units, None])

    def update(self, prior: Kernel, units: Units) -> Kernel:
        spread = np.sqrt(_normal_variance(prior))
        shrinkage, mean = self.shrunk(prior.mean, spread, units)
        return Bell(mean, spread * np.sqrt(shrinkage))

    def log_marginal(self, prior: Kernel, units: Units) -> Array:
        variance = _normal_variance(prior) + self.se[:, units, None] ** 2
        terms = LOG_2PI + np.log(variance) + (self.raw[:, units, None] - prior.mean) ** 2 / variance
        return np.where(self.informative[:, units, None], -terms / 2, 0.0)

    def quick_log_marginal(self, prior: Kernel, units: Units) -> Array:
        if not self.informative[:, units].all():
            return self.log_marginal(prior, units)
        variance = _normal_variance(prior) + self.se[:, units, None] ** 2
        terms = self.raw[:, units, None] - prior.mean
        terms *= terms
        terms /= variance
        terms += np.log(variance, out=variance)
        terms *= -0.5
        return terms

    def simulate(self, truth: ArrayLike, rng: np.random.Generator) -> Self:
        noise = np.where(self.informative, self.se, 0).reshape(self.shape)
        return self.with_outcomes(rng.normal(np.asarray(truth), noise))

    def log_relative_likelihood(self, theta: Array, units: Units) -> Array:
        gaps = self.raw[:, units] - theta[:, None]
        gaps *= gaps
        gaps *= -self.precision[:, units] / 2
        return gaps

    def unit_variance(self, theta: Array) -> Array:
        return np.ones_like(theta)

    def stabilise(self, theta: Array) -> Array:
        return theta

    def unstabilise(self, stable: Array) -> Array:
        return stable


def _normal_variance(prior: Kernel) -> Array:
    # Under a Student t the posterior can have two modes, so no one component could stand for it.
    if not isinstance(prior, Bell) or np.isfinite(prior.df):
        raise NotApplicable(
            "a normal estimate's prior must be normal; give a Student t as a mixture of normals"
        )
    return prior.variance
