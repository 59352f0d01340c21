"""Normal-normal: estimate ~ N(theta, se^2), theta ~ N(mu + covariates . slopes, tau^2)."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from shrinklab.analytic.base import Array, Index, InputError, Mask, NotApplicable
from shrinklab.analytic.family import (
    Components,
    Hyper,
    Nodes,
    UnitFamily,
    as_tables,
    require,
    require_prior,
)
from shrinklab.analytic.hyperprior import DEFAULT, Hyperprior
from shrinklab.analytic.kernels import Bell, Kernel
from shrinklab.analytic.mixture import Mixture, Units
from shrinklab.analytic.numerics.arrays import weighted_median
from shrinklab.analytic.numerics.solve import Criterion, maximise
from shrinklab.analytic.numerics.special import LOG_2PI
from shrinklab.analytic.regression import Regression


class Normal(UnitFamily):
    """Estimates with known standard errors, as (..., units). An infinite se carries no information.

    `covariates` is (units, q) or (..., units, q), without an intercept.
    """

    name = "normal"
    columns = ("estimate", "se")
    measure = "estimate"
    takes_covariates = True
    spread_name = "tau"
    plug_in = "reml"
    support = (-np.inf, np.inf)

    def __init__(
        self,
        estimate: ArrayLike,
        se: ArrayLike,
        covariates: ArrayLike | None = None,
        covariate_names: Sequence[str] = (),
    ) -> None:
        self.shape, (values, self.se) = as_tables(estimate=estimate, se=se)
        require(self.se > 0, "se must be above 0")
        self.informative = np.isfinite(self.se)
        self.raw = np.where(self.informative, values, 0.0)
        require(np.isfinite(self.raw), "the estimate must be a finite number")
        self.frequency = np.ones(self.se.shape)
        self.covariates = self._checked_covariates(covariates)
        count = self.covariates.shape[-1]
        self.covariate_names = tuple(covariate_names) or tuple(f"x{i + 1}" for i in range(count))

    def _checked_covariates(self, covariates: ArrayLike | None) -> Array:
        if covariates is None:
            return np.empty((1, self.n_units, 0))
        values = np.asarray(covariates, dtype=float)
        if values.ndim < 2 or values.shape[-2] != self.n_units or not np.isfinite(values).all():
            raise InputError("covariates must be finite, with one row per unit")
        if values.ndim > 2:
            values = np.broadcast_to(values, (*self.shape, values.shape[-1]))
        return values.reshape(int(np.prod(values.shape[:-2])), self.n_units, values.shape[-1])

    @cached_property
    def precision(self) -> Array:  # type: ignore[override]
        return self.se**-2.0

    @property
    def coefficient_names(self) -> tuple[str, ...]:
        return ("mu", *(f"slope[{name}]" for name in self.covariate_names))

    @property
    def hyper_names(self) -> tuple[str, ...]:
        return (*self.coefficient_names, "tau")

    @cached_property
    def typical_se(self) -> Array:
        return weighted_median(self.se, self.weight)

    @property
    def log_reference(self) -> Array:
        return np.log(self.typical_se)

    @cached_property
    def regression(self) -> Regression:
        return Regression(self.raw, self.se, self.typical_se, self.covariates, self.covariate_names)

    @cached_property
    def residual_df(self) -> Array:
        return self.weight.sum(axis=1) - len(self.coefficient_names)

    def _like(self, estimate: ArrayLike, se: ArrayLike, covariates: Array) -> Self:
        return type(self)(estimate, se, covariates if covariates.shape[-1] else None, self.covariate_names)

    def table(self, index: int) -> Self:
        return self._like(self.raw[index], self.se[index], self.covariates[index % len(self.covariates)])

    def select(self, units: Index, frequency: Array | None = None) -> Self:
        return self._like(self.raw[0, units], self.se[0, units], self.covariates[0, units])

    def unobserved(self) -> Self:
        """One new unit per table, at the mean of the covariates."""
        leading = self.shape[:-1]
        centre = np.vecmat(self.weight / self.weight.sum(axis=1, keepdims=True).clip(1), self.covariates)
        return self._like(np.zeros((*leading, 1)), np.inf, centre.reshape(*leading, 1, centre.shape[-1]))

    def require_estimable(self) -> None:
        super().require_estimable()
        if (self.residual_df < 1).any():
            count = len(self.covariate_names)
            raise NotApplicable(f"{count} covariates need at least {count + 2} units with data")

    # The likelihood of u = logit B, where tau^2 = typical_se^2 exp(-u).

    def _criterion(self, restricted: bool, hyperprior: Hyperprior = DEFAULT) -> Criterion:
        regression, prior = self.regression, hyperprior.other
        return Criterion(
            lambda tables, u: regression.log_likelihood(tables, np.exp(-u), restricted, prior),
            lambda tables, u: -np.exp(-u) * regression.score(tables, np.exp(-u), restricted, prior),
            *regression.turning_range(prior),
            step=0.5 if self.n_units <= 1000 else 1.0,
        )

    def spread_criterion(self, hyperprior: Hyperprior) -> Criterion:
        return self._criterion(True, hyperprior)

    def spread_at(self, tables: Index, u: Array) -> Hyper:
        return {"tau": self.typical_se[tables] * np.exp(-u / 2)}

    @cached_property
    def _widest_unit(self) -> Array:
        # Far enough out to stand for a new unit, whose variance is summed over the same nodes.
        widest = np.where(self.informative, self.se, 0).max(axis=1) / self.typical_se
        return np.where(self.residual_df > 1, -100.0, 0.0) - 2 * np.log(widest)

    def log_leverage(self, tables: Index, u: Array) -> Array:
        return -np.logaddexp(u, self._widest_unit[tables])

    def new_unit_moments(self, hyperprior: Hyperprior) -> tuple[Array, Array]:
        power = self.residual_df + (hyperprior.other is not None) + hyperprior.tail_power
        return np.full(self.n_tables, np.nan), np.where(power > 2, np.nan, np.inf)

    # Point estimates of the population.

    def best_tau(self, restricted: bool) -> Nodes:
        """The (restricted) maximum-likelihood tau, with the mean left to be integrated."""
        tables = np.arange(self.n_tables)
        return Nodes.equal(self.spread_at(tables, maximise(self._criterion(restricted), tables)))

    def best_integrated(self, nodes: Nodes) -> Hyper:
        coefficients = np.moveaxis(self._trend(nodes).coefficients, -1, 0)
        return dict(zip(self.coefficient_names, coefficients, strict=True))

    def with_known_mean(self, nodes: Nodes) -> Nodes:
        """The nodes with mu and the slopes fixed at their weighted least-squares values."""
        return Nodes(nodes.weights, self.best_integrated(nodes) | nodes.hyper)

    def maximum_likelihood(self) -> Nodes:
        return self.with_known_mean(self.best_tau(restricted=False))

    def by_moments(self) -> Nodes:
        """DerSimonian and Laird's estimate."""
        cochran, trace = self.regression.cochran()
        tau = self.typical_se * np.sqrt(np.maximum(cochran - self.residual_df, 0) / trace)
        return self.with_known_mean(Nodes.equal({"tau": tau}))

    def loglik(self, nodes: Nodes) -> Array:
        """With mu integrated, the restricted log-likelihood: that of orthonormal contrasts."""
        if "mu" in nodes.hyper:
            return super().loglik(nodes)
        spread = (nodes.hyper["tau"][:, 0] / self.typical_se) ** 2
        value = self.regression.log_likelihood(np.arange(self.n_tables), spread, True, None)
        return value + self.regression.log_volume() - self.residual_df * (LOG_2PI / 2 + self.log_reference)

    def at_boundary(self, nodes: Nodes) -> Mask:
        return nodes.hyper["tau"][:, 0] == 0

    def given(self, prior: Mapping[str, ArrayLike]) -> Nodes:
        hyper = self._given_values(prior)
        require_prior(np.isfinite(list(hyper.values())), "every value must be finite")
        require_prior(hyper["tau"] >= 0, "tau must be 0 or more")
        return Nodes.equal(hyper)

    # Distributions at each node.

    def _trend(self, nodes: Nodes) -> "_Trend":
        tau = nodes.hyper["tau"]
        if "mu" in nodes.hyper:
            return _Trend(np.stack([nodes.hyper[name] for name in self.coefficient_names], axis=-1), None)
        tables = np.repeat(np.arange(self.n_tables), tau.shape[1])
        spread = (tau / self.typical_se[:, None]).ravel() ** 2
        coefficients, root = self.regression.coefficients(tables, spread, nodes.hyperprior.other)
        return _Trend(coefficients.reshape(*tau.shape, -1), root.reshape(*tau.shape, *root.shape[1:]))

    def population(self, nodes: Nodes, new: Self) -> Components:
        trend, tau = self._trend(nodes), nodes.hyper["tau"][:, None]

        def priors(units: Units) -> Kernel:
            mean, variance = trend.at(new.covariates[:, units])
            return Bell(mean, np.sqrt(tau**2 + variance))

        return priors

    def trend_at(self, nodes: Nodes, new: Self) -> Mixture:
        """The distribution of the population's mean at the covariates of `new` units."""
        mean, variance = self._trend(nodes).at(new.covariates)
        return Mixture.of(new.shape, Bell(mean, np.sqrt(variance + 0 * mean)), nodes.weights)

    def components(self, nodes: Nodes) -> Components:
        trend, tau = self._trend(nodes), nodes.hyper["tau"][:, None]

        def posteriors(units: Units) -> Kernel:
            # These units helped to estimate the trend, so its error enters through their shrinkage alone.
            mean, variance = trend.at(self.covariates[:, units])
            shrinkage, mean = self._shrunk(mean, tau, units)
            return Bell(mean, np.sqrt(shrinkage * (tau**2 + shrinkage * variance)))

        return posteriors

    def shrinkage(self, nodes: Nodes, units: Units) -> Array:
        return self._shrunk(np.zeros(1), nodes.hyper["tau"][:, None], units)[0]

    def _shrunk(self, centre: Array, spread: Array, units: Units) -> tuple[Array, Array]:
        ratio = (spread / self.se[:, units, None]) ** 2
        shrinkage = 1 / (1 + ratio)
        return shrinkage, shrinkage * (centre + ratio * self.raw[:, units, None])

    def update(self, prior: Kernel, units: Units) -> Kernel:
        spread = np.sqrt(prior.variance)
        shrinkage, mean = self._shrunk(prior.mean, spread, units)
        return Bell(mean, spread * np.sqrt(shrinkage))

    def log_marginal(self, prior: Kernel, units: Units) -> Array:
        variance = prior.variance + self.se[:, units, None] ** 2
        terms = LOG_2PI + np.log(variance) + (self.raw[:, units, None] - prior.mean) ** 2 / variance
        return np.where(self.informative[:, units, None], -terms / 2, 0.0)

    def integrated(self, nodes: Nodes) -> dict[str, Callable[[float], Array]]:
        trend = self._trend(nodes)
        if trend.root is None:
            return {}
        kernel = Bell(trend.coefficients.mT, np.linalg.norm(trend.root, axis=-1).mT)
        mixture = Mixture.of((self.n_tables, len(self.coefficient_names)), kernel, nodes.weights)

        def quantile(column: int, probability: float) -> Array:
            return mixture.take(np.array([column])).quantile(probability)[:, 0]

        return {name: partial(quantile, column) for column, name in enumerate(self.coefficient_names)}

    def complete(self, nodes: Nodes, picks: Index, rng: np.random.Generator) -> Nodes:
        picked = super().complete(nodes, picks, rng)
        if "mu" in nodes.hyper:
            return picked
        used, picks = np.unique(picks, return_inverse=True)
        trend = self._trend(nodes.take(used[None], nodes.weights[:, used]))
        assert trend.root is not None
        noise = rng.standard_normal((len(picks), len(self.coefficient_names)))
        drawn = trend.coefficients[0, picks] + np.matvec(trend.root[0, picks], noise)
        return Nodes(
            picked.weights, dict(zip(self.coefficient_names, drawn.T[:, None], strict=True)) | picked.hyper
        )

    def simulate(self, truth: ArrayLike, rng: np.random.Generator) -> Self:
        se = self.se.reshape(self.shape)
        covariates = (
            self.covariates.reshape(*self.shape, -1) if len(self.covariates) > 1 else self.covariates[0]
        )
        return self._like(rng.normal(np.asarray(truth), np.where(np.isfinite(se), se, 0)), se, covariates)

    # The likelihood of one unit, for priors of unknown shape.

    def conjugate(self, mean: Array, variance: Array) -> Kernel:
        return Bell(mean, np.sqrt(variance))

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


@dataclass(frozen=True)
class _Trend:
    """Mu and the slopes at each (table, node), with a square root of their covariance unless known."""

    coefficients: Array
    root: Array | None

    def at(self, covariates: Array) -> tuple[Array, Array | float]:
        """The trend's mean and variance, as (tables, units, nodes); one row serves if there are no covariates."""
        if not covariates.shape[-1]:
            covariates = covariates[:, :1]
        design = np.concatenate([np.ones((*covariates.shape[:-1], 1)), covariates], axis=-1)
        mean = design @ self.coefficients.mT
        if self.root is None:
            return mean, 0.0
        return mean, ((design[:, None] @ self.root) ** 2).sum(axis=-1).mT
