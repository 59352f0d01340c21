"""Ridge's population: beta ~ N(0, sigma^2 / penalty) for standardised predictors, with a flat intercept."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
from numpy.typing import ArrayLike

from shrinklab.analytic.base import Array, Index, InputError, Mask
from shrinklab.analytic.family import Hyper, Nodes, Parameter
from shrinklab.analytic.hyperprior import DEFAULT, Hyperprior
from shrinklab.analytic.kernels import Bell, Gamma, Kernel
from shrinklab.analytic.likelihoods.regression import Ridge
from shrinklab.analytic.mixture import Components, Mixture, Units
from shrinklab.analytic.numerics.arrays import blockwise, rows_of
from shrinklab.analytic.numerics.floors import LOG_LIMIT, SQUARE_FLOOR, TINY
from shrinklab.analytic.numerics.solve import Criterion, maximise
from shrinklab.analytic.numerics.special import LOG_2PI
from shrinklab.analytic.populations.base import require_prior
from shrinklab.analytic.populations.conjugate import Conjugate, Evidence
from shrinklab.analytic.populations.fitted_regression import FittedRegression, unseen

PENALTY = Parameter(
    "penalty",
    "spread",
    "log",
    "The penalty is on the standardised coefficients: the higher, the more they are shrunk.",
)
SIGMA = Parameter("sigma", "noise", "linear", "Sigma is the sd of an outcome about the regression.")


class RidgePopulation(Conjugate[Ridge]):
    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return PENALTY, SIGMA

    @property
    def assumptions(self) -> str:
        return "a linear model, independent normal errors and coefficients from one normal population"

    # The likelihood of u = logit B, where penalty = typical_square exp(u).

    def noise_prior(self, hyperprior: Hyperprior) -> tuple[float, float]:
        """The degrees of freedom of sigma's posterior, and the sum of squares that its prior adds."""
        df, scale = hyperprior.other or (0.0, 0.0)
        if df < 0:
            raise InputError(f"the degrees of freedom of sigma's prior cannot be negative: {df}")
        return self.data.n_rows - 1 + df, df * scale**2

    def over_directions(
        self, work: Callable[[Index, Array, Array], Array], tables: Index, u: Array, width: int = 0
    ) -> Array:
        """Call `work(tables, shrunk, kept)` with the share of each direction that is shrunk away and kept."""

        def block_of(block: slice) -> tuple[Array, ...]:
            squares = rows_of(self.data.spectrum.squares, tables[block])
            penalty = self.spread_at(tables[block], np.clip(u[block], -LOG_LIMIT, LOG_LIMIT))["penalty"][
                :, None
            ]
            total = squares + penalty
            return (work(tables[block], penalty / total, squares / total),)

        return blockwise(block_of, len(u), width or self.data.along.shape[1])[0]

    def criterion(
        self, value: Callable[[Index, Array], Array], slope: Callable[[Index, Array], Array]
    ) -> Criterion:
        # With little noise the best penalty lies far below the smallest singular value.
        quiet = np.where(
            self.data.rss > 0, self.data.rss / (self.data.n_rows * self.data.least_norm + TINY), np.inf
        )
        lower, upper = np.minimum(self.data.smallest_square, quiet), self.data.spectrum.squares.max(axis=1)
        return Criterion(
            value,
            slope,
            np.log(lower / self.data.typical_square) - 3,
            np.log(upper / self.data.typical_square) + 3,
            step=0.4,
        )

    def spread_criterion(self, hyperprior: Hyperprior) -> Criterion:
        df, prior_squares = self.noise_prior(hyperprior)

        def value(tables: Index, shrunk: Array, kept: Array) -> Array:
            squares = self.data.rss[tables] + prior_squares + np.vecdot(shrunk, self.data.along[tables] ** 2)
            return (np.log(shrunk).sum(axis=1) - df * np.log(squares)) / 2

        def slope(tables: Index, shrunk: Array, kept: Array) -> Array:
            lost = shrunk * self.data.along[tables] ** 2
            squares = self.data.rss[tables] + prior_squares + lost.sum(axis=1)
            return (kept.sum(axis=1) - df * np.vecdot(lost, kept) / squares) / 2

        return self.criterion(
            lambda tables, u: self.over_directions(value, tables, u),
            lambda tables, u: self.over_directions(slope, tables, u),
        )

    def spread_at(self, tables: Index, u: Array) -> Hyper:
        return {"penalty": self.data.typical_square[tables] * np.exp(u)}

    def log_leverage(self, tables: Index, u: Array) -> Array:
        # Unseen directions keep their prior variance sigma^2 / penalty, unless sigma shrinks with the penalty.
        unbounded = (
            (self.data.rank < self.data.n_units)
            & (self.data.rank < self.data.n_rows - 1)
            & (self.data.rank > 1)
        )
        floor = np.where(unbounded, -np.inf, np.log(self.data.smallest_square / self.data.typical_square))
        return -np.logaddexp(u, floor[tables])

    def tail_moments(self, hyperprior: Hyperprior, evidence: Evidence) -> tuple[Array, Array] | None:
        endless = (self.data.rank + hyperprior.tail_power <= 2)[:, None] & (self._unseen > 0)
        return (np.full(endless.shape, np.nan), np.where(endless, np.inf, np.nan)) if endless.any() else None

    def best_by(self, criterion: Criterion) -> Nodes:
        tables = np.arange(self.data.n_tables)
        return Nodes.equal(self.spread_at(tables, maximise(criterion, tables)))

    def maximum_likelihood(self) -> Nodes:
        return self.best_by(self.spread_criterion(DEFAULT))

    def loglik(self, nodes: Nodes) -> Array:
        """The evidence with n - 1 degrees of freedom, at the best sigma unless the node gives one."""
        tables, df = np.arange(self.data.n_tables), self.data.n_rows - 1
        with np.errstate(divide="ignore"):
            u = np.log(nodes.hyper["penalty"][:, 0] / self.data.typical_square)
        volume = self.over_directions(lambda _, shrunk, __: np.log(shrunk).sum(axis=1), tables, u)
        squares = self.data.rss + self.over_directions(
            lambda t, shrunk, _: np.vecdot(shrunk, self.data.along[t] ** 2), tables, u
        )
        noise = nodes.hyper["sigma"][:, 0] ** 2 if "sigma" in nodes.hyper else squares / df
        value = (volume - df * (LOG_2PI + np.log(noise)) - squares / noise) / 2
        return np.where(np.isneginf(u) & (self.data.rank < df), -np.inf, value)

    def at_boundary(self, nodes: Nodes) -> Mask:
        penalty = nodes.hyper["penalty"][:, 0]
        return (penalty == 0) | np.isinf(penalty)

    def given(self, prior: Mapping[str, ArrayLike]) -> Nodes:
        hyper = self._given_values(prior, "sigma")
        require_prior(hyper["penalty"] >= 0, "penalty must be 0 or more")
        if "sigma" in hyper:
            require_prior(
                (hyper["sigma"] > 0) & np.isfinite(hyper["sigma"]), "sigma must be finite and above 0"
            )
        return Nodes.equal(hyper)

    # Distributions at each node.

    def _variances(self, nodes: Nodes) -> tuple[Array, Array, float]:
        """The `noise`, `prior_variance` and `df` of `fitted`."""
        data, spectrum, penalty = self.data, self.data.spectrum, nodes.hyper["penalty"]
        squares, along = spectrum.squares[..., None], data.along[..., None]
        with np.errstate(divide="ignore", invalid="ignore"):
            if "sigma" in nodes.hyper:
                df, noise = np.inf, nodes.hyper["sigma"] ** 2
                prior_variance = noise / penalty
            else:
                df, prior_squares = self.noise_prior(nodes.hyperprior)
                left_over = (data.rss + prior_squares)[:, None]
                shrunk = 1 / (1 + squares / penalty[:, None])
                noise = (left_over + np.nansum(along**2 * shrunk, axis=1)) / df
                # sigma^2 / penalty, in a form that has its limit where both go to 0.
                from_residuals = np.where(left_over > 0, left_over / penalty, 0.0)
                seen = along**2 / np.where(squares > 0, squares + penalty[:, None], np.inf)
                prior_variance = (from_residuals + seen.sum(axis=1)) / df
        return noise, prior_variance, df

    def fitted(self, nodes: Nodes) -> FittedRegression:
        data, spectrum = self.data, self.data.spectrum
        noise, prior_variance, df = self._variances(nodes)
        return FittedRegression(
            weights=nodes.weights,
            penalty=nodes.hyper["penalty"],
            noise=noise,
            prior_variance=prior_variance,
            df=df,
            squares=spectrum.squares,
            along=data.along,
            loadings=spectrum.loadings,
            means=spectrum.means,
            scales=spectrum.scales,
            outcome_mean=data.outcome_mean,
            n_rows=data.n_rows,
        )

    @cached_property
    def _unseen(self) -> Array:
        spectrum = self.data.spectrum
        return unseen(spectrum.rank < spectrum.n_columns, spectrum.loadings, spectrum.scales**-2.0)

    def components(self, nodes: Nodes) -> Components:
        return partial(self._coefficients, self.fitted(nodes))

    def _coefficients(self, fitted: FittedRegression, units: Units) -> Kernel:
        return fitted.contrasts(fitted.loadings[:, units], self._unseen[:, units])

    def posterior(self, nodes: Nodes) -> Mixture:
        if nodes.weights.shape[1] > 1 or self.data.spectrum.has_loadings:
            return super().posterior(nodes)
        # Only the variances need the loadings, so those wait until they are asked for.
        mixture = Mixture.over(self.data.shape, nodes.weights, partial(self._components_on_demand, nodes))
        return replace(mixture, find_mean=partial(self._plugged_in_mean, nodes))

    def _components_on_demand(self, nodes: Nodes, units: Units) -> Kernel:
        return self.components(nodes)(units)

    def _plugged_in_mean(self, nodes: Nodes) -> Array:
        spectrum = self.data.spectrum
        return spectrum.coefficients(
            spectrum.singular * self.data.along / (spectrum.squares + nodes.hyper["penalty"])
        )

    def shrinkage(self, nodes: Nodes, units: Units) -> Array:
        """One minus the share of a coefficient's own true value that its estimate keeps."""
        squares = self.data.spectrum.squares[..., None]
        kept = squares / np.where(squares > 0, squares + nodes.hyper["penalty"][:, None], 1.0)
        directions = self.data.spectrum.loadings[:, units] * self.data.spectrum.scales[:, units, None]
        return np.vecdot(1 - directions**2 @ kept, nodes.weights[:, None])

    def boundary_meaning(self, nodes: Nodes) -> str:
        if nodes.hyper["penalty"][0, 0] == 0:
            return "the best penalty is 0, which gives the minimum-norm least-squares coefficients"
        return "the fit finds no signal, and sets every coefficient to exactly 0"

    def other_log_prior(self, nodes: Nodes) -> Hyper:
        (df, scale), sigma = nodes.hyperprior.other or (0.0, 0.0), nodes.hyper["sigma"]
        return {"sigma": -(df + 1) * np.log(sigma) - df * (scale / sigma) ** 2 / 2}

    def left_out(self, nodes: Nodes, rows: Index) -> Kernel:
        """For one table's completed nodes, the distribution of each of `rows` given all the others."""
        squares, left = self.data.spectrum.squares[0][:, None], self.data.spectrum.left[0, rows]
        shrunk = 1 / (1 + squares / nodes.hyper["penalty"])
        root = self.data.spectrum.root_weights[rows, None]
        room = (
            np.maximum(1 - root**2 / self.data.n_rows - np.vecdot(left, left)[:, None], 0) + left**2 @ shrunk
        )
        miss = (self.data.residuals[0, rows, None] + (left * self.data.along) @ shrunk) / root
        return Bell(
            self.data.outcome[0, rows, None] - miss / room, nodes.hyper["sigma"] / np.sqrt(room) / root
        )

    def integrated(self, nodes: Nodes) -> dict[str, Callable[[float], Array]]:
        if "sigma" in nodes.hyper:
            return {}
        fitted = self.fitted(nodes)
        unit = fitted.noise.max(axis=1)
        noise = np.maximum(fitted.noise / np.where(unit > 0, unit, 1.0)[:, None], SQUARE_FLOOR)[:, None]
        precision = Mixture.of(
            (self.data.n_tables, 1), Gamma(1 / noise, noise * fitted.df / 2), nodes.weights
        )
        return {"sigma": lambda probability: np.sqrt(unit / precision.quantile(1 - probability)[:, 0])}

    def best_integrated(self, nodes: Nodes) -> Hyper:
        return {"sigma": np.sqrt(self._variances(nodes)[0][:, 0])}

    def complete(self, nodes: Nodes, picks: Index, rng: np.random.Generator) -> Nodes:
        picked = super().complete(nodes, picks, rng)
        if "sigma" in nodes.hyper:
            return picked
        # A penalty of exactly 0 would lose the limit of sigma^2 / penalty.
        floored = {"penalty": np.maximum(picked.hyper["penalty"], SQUARE_FLOOR)}
        fitted = self.fitted(Nodes(picked.weights, floored, nodes.hyperprior))
        variance = fitted.noise * fitted.df / rng.chisquare(fitted.df, len(picks))
        return Nodes(picked.weights, floored | {"sigma": np.sqrt(variance)}, nodes.hyperprior)

    def draw(self, nodes: Nodes, units: Units, rng: np.random.Generator) -> Array:
        return self.fitted(nodes).draw(units, rng)

    def replicate(self, nodes: Nodes, count: int, rng: np.random.Generator) -> Ridge:
        fitted, spectrum = self.fitted(nodes), self.data.spectrum
        along = rng.standard_normal((count, self.data.along.shape[1])) * np.sqrt(fitted.prior_variance[0, 0])
        signal = (along * spectrum.singular) @ spectrum.left[0].T
        return Ridge(spectrum, rng.normal(signal, np.sqrt(fitted.noise[0, 0])) / spectrum.root_weights)
