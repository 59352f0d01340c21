"""Bayesian ridge: y ~ N(a + Z beta, sigma^2), beta ~ N(0, sigma^2 / penalty), Z standardised, a flat."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from shrinklab.analytic.base import Array, Index, InputError, Mask, NotApplicable
from shrinklab.analytic.family import Components, Family, Hyper, Nodes, require_prior
from shrinklab.analytic.hyperprior import DEFAULT, Hyperprior
from shrinklab.analytic.kernels import Bell, Gamma, Kernel
from shrinklab.analytic.mixture import Mixture, Units
from shrinklab.analytic.numerics.arrays import blockwise, rows_of
from shrinklab.analytic.numerics.solve import Criterion, maximise
from shrinklab.analytic.numerics.special import LOG_2PI
from shrinklab.analytic.spectrum import EPSILON, Spectrum


class Ridge(Family):
    """Outcomes (..., n) on predictors (n, p) or (..., n, p). The units are the p coefficients."""

    name = "ridge"
    columns = ("X", "y")
    measure = "coefficient"
    rows_are_units = False
    spread_name = "penalty"

    def __init__(self, X: ArrayLike | Spectrum, y: ArrayLike) -> None:
        predictors = X.predictors if isinstance(X, Spectrum) else np.asarray(X, dtype=float)
        outcome = np.asarray(y, dtype=float)
        if predictors.ndim < 2 or not predictors.shape[-1] or outcome.shape[-1:] != predictors.shape[-2:-1]:
            raise InputError("X must have at least one column, and one row per value of y")
        n, p = predictors.shape[-2:]
        if n < 4:
            raise InputError(
                f"ridge needs at least 4 rows for a coefficient to have a variance; there are {n}"
            )
        if not np.isfinite(outcome).all():
            raise InputError("y must be finite numbers")
        leading = outcome.shape[:-1]
        if not isinstance(X, Spectrum):
            if predictors.ndim > 2:
                leading = np.broadcast_shapes(leading, predictors.shape[:-2])
                predictors = np.broadcast_to(predictors, (*leading, n, p))
            X = Spectrum(predictors.reshape(-1, n, p))
        self.spectrum, self.shape, self.n_rows = X, (*leading, p), n
        self.outcome = np.broadcast_to(outcome, (*leading, n)).reshape(-1, n)
        self.outcome_mean = self.outcome.mean(axis=1)
        self.along, self.residuals = X.project(self.outcome - self.outcome_mean[:, None])
        self.rank = np.broadcast_to(X.rank, len(self.outcome))
        self.residuals[self.rank == n - 1] = 0
        self.rss = np.vecdot(self.residuals, self.residuals)
        self.frequency = np.ones((len(self.outcome), p))
        self.informative = self.frequency > 0

    @property
    def hyper_names(self) -> tuple[str, ...]:
        return ("penalty", "sigma")

    @property
    def simulated_size(self) -> int:
        return max(self.n_rows, self.n_units)

    @cached_property
    def typical_square(self) -> Array:
        return self.spectrum.squares.sum(axis=1) / self.rank

    @cached_property
    def smallest_square(self) -> Array:
        return np.where(self.spectrum.squares > 0, self.spectrum.squares, np.inf).min(axis=1)

    @property
    def log_reference(self) -> Array:
        return -np.log(self.typical_square) / 2

    @cached_property
    def least_norm(self) -> Array:
        """The squared length of the standardised minimum-norm least-squares coefficients."""
        return ((self.along * self.spectrum.inverse_singular) ** 2).sum(axis=1)

    def table(self, index: int) -> Self:
        shared = len(self.spectrum.predictors) == 1
        return type(self)(self.spectrum if shared else self.spectrum.predictors[index], self.outcome[index])

    def require_estimable(self) -> None:
        if (np.ptp(self.outcome, axis=1) == 0).any():
            raise NotApplicable("y is constant, so there is nothing to explain")
        size = np.linalg.norm(self.outcome, axis=1) + np.sqrt(
            self.spectrum.squares.max(axis=1) * self.least_norm
        )
        exact = (np.sqrt(self.rss) <= 100 * EPSILON * size) & (self.rank < self.n_rows - 1)
        if exact.any():
            raise ExactFit(self.table(int(exact.argmax())).repeated_rows())

    def repeated_rows(self) -> list[list[int]]:
        """For one table, the groups of equal rows."""
        rows = np.column_stack([self.spectrum.predictors[0], self.outcome[0]])
        _, kind, counts = np.unique(rows, axis=0, return_inverse=True, return_counts=True)
        return sorted(np.flatnonzero(kind == group).tolist() for group in np.flatnonzero(counts > 1)[:5])

    # The likelihood of u = logit B, where penalty = typical_square exp(u).

    def noise_prior(self, hyperprior: Hyperprior) -> tuple[float, float]:
        """The degrees of freedom of sigma's posterior, and the sum of squares that its prior adds."""
        df, scale = hyperprior.other or (0.0, 0.0)
        if df < 0:
            raise InputError(f"the degrees of freedom of sigma's prior cannot be negative: {df}")
        return self.n_rows - 1 + df, df * scale**2

    def over_directions(
        self, work: Callable[[Index, Array, Array], Array], tables: Index, u: Array, width: int = 0
    ) -> Array:
        """Call `work(tables, shrunk, kept)` with the share of each direction that is shrunk away and kept."""

        def block_of(block: slice) -> tuple[Array, ...]:
            squares = rows_of(self.spectrum.squares, tables[block])
            penalty = self.spread_at(tables[block], np.clip(u[block], -300, 300))["penalty"][:, None]
            total = squares + penalty
            return (work(tables[block], penalty / total, squares / total),)

        return blockwise(block_of, len(u), width or self.along.shape[1])[0]

    def criterion(
        self, value: Callable[[Index, Array], Array], slope: Callable[[Index, Array], Array]
    ) -> Criterion:
        # With little noise the best penalty lies far below the smallest singular value.
        quiet = np.where(self.rss > 0, self.rss / (self.n_rows * self.least_norm + 1e-300), np.inf)
        lower, upper = np.minimum(self.smallest_square, quiet), self.spectrum.squares.max(axis=1)
        return Criterion(
            value,
            slope,
            np.log(lower / self.typical_square) - 3,
            np.log(upper / self.typical_square) + 3,
            step=0.4,
        )

    def spread_criterion(self, hyperprior: Hyperprior) -> Criterion:
        df, prior_squares = self.noise_prior(hyperprior)

        def value(tables: Index, shrunk: Array, kept: Array) -> Array:
            squares = self.rss[tables] + prior_squares + np.vecdot(shrunk, self.along[tables] ** 2)
            return (np.log(shrunk).sum(axis=1) - df * np.log(squares)) / 2

        def slope(tables: Index, shrunk: Array, kept: Array) -> Array:
            lost = shrunk * self.along[tables] ** 2
            squares = self.rss[tables] + prior_squares + lost.sum(axis=1)
            return (kept.sum(axis=1) - df * np.vecdot(lost, kept) / squares) / 2

        return self.criterion(
            lambda tables, u: self.over_directions(value, tables, u),
            lambda tables, u: self.over_directions(slope, tables, u),
        )

    def spread_at(self, tables: Index, u: Array) -> Hyper:
        return {"penalty": self.typical_square[tables] * np.exp(u)}

    def log_leverage(self, tables: Index, u: Array) -> Array:
        # Unseen directions keep their prior variance sigma^2 / penalty, unless sigma shrinks with the penalty.
        unbounded = (self.rank < self.n_units) & (self.rank < self.n_rows - 1) & (self.rank > 1)
        floor = np.where(unbounded, -np.inf, np.log(self.smallest_square / self.typical_square))
        return -np.logaddexp(u, floor[tables])

    def tail_moments(self, hyperprior: Hyperprior) -> tuple[Array, Array] | None:
        endless = (self.rank + hyperprior.tail_power <= 2)[:, None] & (self._unseen > 0)
        return (np.full(endless.shape, np.nan), np.where(endless, np.inf, np.nan)) if endless.any() else None

    def best_by(self, criterion: Criterion) -> Nodes:
        tables = np.arange(self.n_tables)
        return Nodes.equal(self.spread_at(tables, maximise(criterion, tables)))

    def maximum_likelihood(self) -> Nodes:
        return self.best_by(self.spread_criterion(DEFAULT))

    def loglik(self, nodes: Nodes) -> Array:
        """The evidence with n - 1 degrees of freedom, at the best sigma unless the node gives one."""
        tables, df = np.arange(self.n_tables), self.n_rows - 1
        with np.errstate(divide="ignore"):
            u = np.log(nodes.hyper["penalty"][:, 0] / self.typical_square)
        volume = self.over_directions(lambda _, shrunk, __: np.log(shrunk).sum(axis=1), tables, u)
        squares = self.rss + self.over_directions(
            lambda t, shrunk, _: np.vecdot(shrunk, self.along[t] ** 2), tables, u
        )
        noise = nodes.hyper["sigma"][:, 0] ** 2 if "sigma" in nodes.hyper else squares / df
        value = (volume - df * (LOG_2PI + np.log(noise)) - squares / noise) / 2
        return np.where(np.isneginf(u) & (self.rank < df), -np.inf, value)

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

    def conditional(self, nodes: Nodes) -> "Conditional":
        return Conditional(self, nodes)

    @cached_property
    def _unseen(self) -> Array:
        return self.spectrum.unseen(self.spectrum.loadings, self.spectrum.scales**-2.0)

    def components(self, nodes: Nodes) -> Components:
        conditional = self.conditional(nodes)
        return lambda units: conditional.contrasts(self.spectrum.loadings[:, units], self._unseen[:, units])

    def shrinkage(self, nodes: Nodes, units: Units) -> Array:
        """One minus the share of a coefficient's own true value that its estimate keeps."""
        squares = self.spectrum.squares[..., None]
        kept = squares / np.where(squares > 0, squares + nodes.hyper["penalty"][:, None], 1.0)
        return 1 - (self.spectrum.loadings[:, units] * self.spectrum.scales[:, units, None]) ** 2 @ kept

    def left_out(self, nodes: Nodes, rows: Index) -> Kernel:
        """For one table's completed nodes, the distribution of each of `rows` given all the others."""
        squares, left = self.spectrum.squares[0][:, None], self.spectrum.left[0, rows]
        shrunk = 1 / (1 + squares / nodes.hyper["penalty"])
        room = np.maximum(1 - 1 / self.n_rows - np.vecdot(left, left), 0)[:, None] + left**2 @ shrunk
        miss = self.residuals[0, rows, None] + (left * self.along) @ shrunk
        return Bell(self.outcome[0, rows, None] - miss / room, nodes.hyper["sigma"] / np.sqrt(room))

    def predictions(self, nodes: Nodes, rows: Array, *, noise: bool) -> Mixture:
        """At new `rows` (k, p): the mean outcome or, with `noise`, a new outcome. The intercept's error counts."""
        spectrum, conditional, weights = self.spectrum, self.conditional(nodes), nodes.weights[:, None]

        def parts(units: Units) -> tuple[Array, Kernel]:
            centred = rows[units] - spectrum.means[:, None]
            loadings = centred @ spectrum.loadings
            unseen = spectrum.unseen(loadings, ((centred / spectrum.scales[:, None]) ** 2).sum(axis=-1))
            return weights, conditional.contrasts(
                loadings, unseen, self.outcome_mean, 1 / self.n_rows + noise
            )

        return Mixture((*self.shape[:-1], len(rows)), weights.shape[-1], parts)

    def integrated(self, nodes: Nodes) -> dict[str, Callable[[float], Array]]:
        if "sigma" in nodes.hyper:
            return {}
        conditional = self.conditional(nodes)
        unit = conditional.noise.max(axis=1)
        noise = np.maximum(conditional.noise / np.where(unit > 0, unit, 1.0)[:, None], 1e-100)[:, None]
        precision = Mixture.of(
            (self.n_tables, 1), Gamma(1 / noise, noise * conditional.df / 2), nodes.weights
        )
        return {"sigma": lambda probability: np.sqrt(unit / precision.quantile(1 - probability)[:, 0])}

    def best_integrated(self, nodes: Nodes) -> Hyper:
        return {"sigma": np.sqrt(self.conditional(nodes).noise[:, 0])}

    def complete(self, nodes: Nodes, picks: Index, rng: np.random.Generator) -> Nodes:
        picked = super().complete(nodes, picks, rng)
        if "sigma" in nodes.hyper:
            return picked
        # A penalty of exactly 0 would lose the limit of sigma^2 / penalty.
        floored = {"penalty": np.maximum(picked.hyper["penalty"], 1e-100)}
        conditional = self.conditional(Nodes(picked.weights, floored, nodes.hyperprior))
        variance = conditional.noise * conditional.df / rng.chisquare(conditional.df, len(picks))
        return Nodes(picked.weights, floored | {"sigma": np.sqrt(variance)})

    def draw(self, nodes: Nodes, units: Units, rng: np.random.Generator) -> Array:
        conditional, spectrum = self.conditional(nodes), self.spectrum
        loadings, sigma = spectrum.loadings[0], nodes.hyper["sigma"][0]
        noise = rng.standard_normal(conditional.inverse[0].shape)
        drawn = loadings[units] @ (conditional.centre[0] + sigma * np.sqrt(conditional.inverse[0]) * noise)
        if self._unseen[0, units].any():
            scales = spectrum.scales[0][:, None]
            free = rng.standard_normal((self.n_units, len(sigma)))
            outside = (free / scales)[units] - loadings[units] @ (loadings.T @ (free * scales))
            drawn += outside * np.sqrt(conditional.prior_variance[0])
        return drawn

    def simulate(self, truth: ArrayLike, rng: np.random.Generator, sigma: ArrayLike = 1.0) -> Self:
        """`truth` holds coefficients on the original scale."""
        centred = self.spectrum.centred
        design = centred[0] if len(centred) == 1 else centred.reshape(*self.shape[:-1], self.n_rows, -1)
        signal = np.matvec(design, np.asarray(truth, dtype=float))
        return type(self)(self.spectrum, rng.normal(signal, np.asarray(sigma)[..., None]))

    def replicate(self, nodes: Nodes, count: int, rng: np.random.Generator) -> Self:
        conditional, spectrum = self.conditional(nodes), self.spectrum
        along = rng.standard_normal((count, self.along.shape[1])) * np.sqrt(conditional.prior_variance[0, 0])
        signal = (along * spectrum.singular) @ spectrum.left[0].T
        return type(self)(spectrum, rng.normal(signal, np.sqrt(conditional.noise[0, 0])))


class Conditional:
    """The posterior of the standardised coefficients along each direction, at each node."""

    def __init__(self, data: Ridge, nodes: Nodes) -> None:
        penalty, squares = nodes.hyper["penalty"], data.spectrum.squares[..., None]
        along = data.along[..., None]
        self.inverse = 1 / np.where(squares > 0, squares + penalty[:, None], np.inf)  # (tables, r, nodes)
        self.centre = data.spectrum.singular[..., None] * along * self.inverse
        with np.errstate(divide="ignore", invalid="ignore"):
            if "sigma" in nodes.hyper:
                self.df, self.noise = np.inf, nodes.hyper["sigma"] ** 2
                self.prior_variance = self.noise / penalty
                return
            self.df, prior_squares = data.noise_prior(nodes.hyperprior)
            left_over = (data.rss + prior_squares)[:, None]
            shrunk = 1 / (1 + squares / penalty[:, None])
            self.noise = (left_over + np.nansum(along**2 * shrunk, axis=1)) / self.df
            # sigma^2 / penalty, in a form that has its limit where both go to 0.
            from_residuals = np.where(left_over > 0, left_over / penalty, 0.0)
            self.prior_variance = (from_residuals + (along**2 * self.inverse).sum(axis=1)) / self.df

    def contrasts(
        self, loadings: Array, unseen: Array, offset: Array | None = None, extra: float = 0.0
    ) -> Kernel:
        """Linear functions of the coefficients, plus `offset` and `extra` times the noise variance."""
        variance = self.noise[:, None] * (loadings**2 @ self.inverse + extra)
        if unseen.any():
            variance += unseen[..., None] * np.where(unseen[..., None] > 0, self.prior_variance[:, None], 0.0)
        mean = loadings @ self.centre
        return Bell(mean if offset is None else mean + offset[:, None, None], np.sqrt(variance), self.df)


class ExactFit(NotApplicable):
    """The predictors reproduce y with rows to spare, so the evidence grows without bound as sigma falls."""

    def __init__(self, repeated: list[list[int]], row_numbers: Index | None = None) -> None:
        self.repeated = repeated
        groups = [
            [row + 1 if row_numbers is None else row_numbers[row] for row in group] for group in repeated
        ]
        named = "; ".join(" and ".join(map(str, group[:4])) for group in groups)
        cause = (
            f"rows {named} are repeats: keep one of each"
            if groups
            else "is y, or a formula for it, among them?"
        )
        super().__init__(
            f"the predictors fit y exactly, so no noise level or penalty can be estimated ({cause})"
        )
