"""The normal family's standard population: theta ~ N(mu + covariates . slopes, tau^2)."""

from collections.abc import Callable, Mapping
from functools import cache, cached_property, partial

import numpy as np
from numpy.typing import ArrayLike

from shrinklab.analytic.base import Array, Index, Mask
from shrinklab.analytic.family import Hyper, Nodes
from shrinklab.analytic.hyperprior import DEFAULT, Hyperprior
from shrinklab.analytic.kernels import Bell, Kernel
from shrinklab.analytic.likelihoods.normal import Normal
from shrinklab.analytic.mixture import Components, Mixture, Units
from shrinklab.analytic.numerics.solve import Criterion, maximise
from shrinklab.analytic.numerics.special import LOG_2PI
from shrinklab.analytic.populations.base import require_prior
from shrinklab.analytic.populations.conjugate import Evidence, UnitConjugate
from shrinklab.analytic.populations.fitted import FittedPopulation, Trend

# Beyond this many units the likelihood has one clear peak, and a coarser scan finds it.
_MANY_UNITS = 1000
# So far below the widest unit's u, a unit stands for a new one, which has no data at all.
_NEW_UNIT_DROP = 100.0


class NormalPopulation(UnitConjugate[Normal]):
    takes_covariates = True

    @property
    def coefficient_names(self) -> tuple[str, ...]:
        """Mu and the slopes."""
        return self.names_of("location", "slope")

    # The likelihood of u = logit B, where tau^2 = typical_se^2 exp(-u).

    def _criterion(self, restricted: bool, hyperprior: Hyperprior = DEFAULT) -> Criterion:
        sums, prior = self.data.least_squares, hyperprior.other
        return Criterion(
            lambda tables, u: sums.log_likelihood(tables, np.exp(-u), restricted, prior),
            lambda tables, u: -np.exp(-u) * sums.score(tables, np.exp(-u), restricted, prior),
            *sums.turning_range(prior),
            step=0.5 if self.data.n_units <= _MANY_UNITS else 1.0,
        )

    def spread_criterion(self, hyperprior: Hyperprior) -> Criterion:
        return self._criterion(True, hyperprior)

    def spread_at(self, tables: Index, u: Array) -> Hyper:
        return {"tau": self.data.typical_se[tables] * np.exp(-u / 2)}

    @cached_property
    def _widest_unit(self) -> Array:
        data = self.data
        widest = np.where(data.informative, data.se, 0).max(axis=1) / data.typical_se
        return np.where(data.residual_df > 1, -_NEW_UNIT_DROP, 0.0) - 2 * np.log(widest)

    def log_leverage(self, tables: Index, u: Array) -> Array:
        return -np.logaddexp(u, self._widest_unit[tables])

    def new_unit_moments(self, hyperprior: Hyperprior, evidence: Evidence) -> tuple[Array, Array]:
        power = self.data.residual_df + (hyperprior.other is not None) + hyperprior.tail_power
        return np.full(self.data.n_tables, np.nan), np.where(power > 2, np.nan, np.inf)

    def other_log_prior(self, nodes: Nodes) -> Hyper:
        if nodes.hyperprior.other is None:
            return {}
        return {"mu": self.data.scale.level_log_prior(nodes.hyper["mu"], nodes.hyperprior, 0.0)}

    # Point estimates.

    def best_tau(self, restricted: bool) -> Nodes:
        """The (restricted) maximum-likelihood tau, with the mean left to be integrated."""
        tables = np.arange(self.data.n_tables)
        return Nodes.equal(self.spread_at(tables, maximise(self._criterion(restricted), tables)))

    def best_integrated(self, nodes: Nodes) -> Hyper:
        return dict(
            zip(self.coefficient_names, np.moveaxis(self._coefficients(nodes)[0], -1, 0), strict=True)
        )

    def maximum_likelihood(self) -> Nodes:
        return self.pinned(self.best_tau(restricted=False))

    def usual_estimate(self) -> Nodes:
        return self.pinned(self.best_tau(restricted=True))

    def pinned(self, nodes: Nodes) -> Nodes:
        return Nodes(nodes.weights, self.best_integrated(nodes) | nodes.hyper)

    def by_moments(self) -> Nodes:
        """DerSimonian and Laird's estimate."""
        cochran, trace = self.data.least_squares.cochran()
        tau = self.data.typical_se * np.sqrt(np.maximum(cochran - self.data.residual_df, 0) / trace)
        return self.pinned(Nodes.equal({"tau": tau}))

    def loglik(self, nodes: Nodes) -> Array:
        """With mu integrated, the restricted log-likelihood: that of orthonormal contrasts."""
        if "mu" in nodes.hyper:
            return super().loglik(nodes)
        data, sums = self.data, self.data.least_squares
        spread = (nodes.hyper["tau"][:, 0] / data.typical_se) ** 2
        value = sums.log_likelihood(np.arange(data.n_tables), spread, True, None)
        return value + sums.log_volume() - data.residual_df * (LOG_2PI / 2 + data.log_reference)

    def at_boundary(self, nodes: Nodes) -> Mask:
        return nodes.hyper["tau"][:, 0] == 0

    def given(self, prior: Mapping[str, ArrayLike]) -> Nodes:
        hyper = self._given_values(prior)
        require_prior(np.isfinite(list(hyper.values())), "every value must be finite")
        require_prior(hyper["tau"] >= 0, "tau must be 0 or more")
        return Nodes.equal(hyper)

    # Distributions at each node.

    def _coefficients(self, nodes: Nodes) -> tuple[Array, Array | None]:
        """Mu and the slopes as (tables, nodes, coefficients), and a root of their covariance unless known."""
        tau, data = nodes.hyper["tau"], self.data
        if "mu" in nodes.hyper:
            return np.stack([nodes.hyper[name] for name in self.coefficient_names], axis=-1), None
        tables = np.repeat(np.arange(data.n_tables), tau.shape[1])
        spread = (tau / data.typical_se[:, None]).ravel() ** 2
        coefficients, root = data.least_squares.coefficients(tables, spread, nodes.hyperprior.other)
        return coefficients.reshape(*tau.shape, -1), root.reshape(*tau.shape, *root.shape[1:])

    def fitted(self, nodes: Nodes) -> FittedPopulation:
        coefficients, root = self._coefficients(nodes)
        component = Bell(coefficients[..., 0], nodes.hyper["tau"])
        return FittedPopulation.single(nodes.weights, component, Trend(coefficients[..., 1:].mT, root))

    def components(self, nodes: Nodes) -> Components:
        return partial(self._own_posteriors, self.fitted(nodes))

    def _own_posteriors(self, fitted: FittedPopulation, units: Units) -> Kernel:
        # These units helped to estimate the trend, so its error enters through their shrinkage alone.
        component, covariates = fitted.components, self.data.covariates[:, units]
        assert isinstance(component, Bell)
        mean = component.mean + fitted.trend.offsets(covariates)
        shrinkage, mean = self.data.shrunk(mean, component.scale, units)
        doubt = fitted.trend.variance(covariates)
        return Bell(mean, np.sqrt(shrinkage * (component.scale**2 + shrinkage * doubt)))

    def shrinkage(self, nodes: Nodes, units: Units) -> Array:
        factors = self.data.shrunk(np.zeros(1), nodes.hyper["tau"][:, None], units)[0]
        return np.vecdot(factors, nodes.weights[:, None])

    def integrated(self, nodes: Nodes) -> dict[str, Callable[[float], Array]]:
        coefficients, root = self._coefficients(nodes)
        if root is None:
            return {}
        kernel = Bell(coefficients.mT, np.linalg.norm(root, axis=-1).mT)
        mixture = Mixture.of((self.data.n_tables, len(self.coefficient_names)), kernel, nodes.weights)

        quantiles = cache(mixture.quantile)

        def quantile(column: int, probability: float) -> Array:
            return quantiles(probability)[:, column]

        return {name: partial(quantile, column) for column, name in enumerate(self.coefficient_names)}

    def complete(self, nodes: Nodes, picks: Index, rng: np.random.Generator) -> Nodes:
        picked = super().complete(nodes, picks, rng)
        if "mu" in nodes.hyper:
            return picked
        used, picks = np.unique(picks, return_inverse=True)
        coefficients, root = self._coefficients(nodes.take(used[None], nodes.weights[:, used]))
        assert root is not None
        drawn = rng.standard_normal((len(picks), len(self.coefficient_names)))
        for node, (centre, factor) in enumerate(zip(coefficients[0], root[0], strict=True)):
            drawn[picks == node] = centre + drawn[picks == node] @ factor.T
        hyper = dict(zip(self.coefficient_names, drawn.T[:, None], strict=True)) | picked.hyper
        return Nodes(picked.weights, hyper, nodes.hyperprior)
