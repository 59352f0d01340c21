"""What the beta and gamma populations share: two hyperparameters, neither integrable in closed form.

They are handled as u = logit B and v, the logit or log of the population mean.
"""

from abc import ABC, abstractmethod

import numpy as np

from shrinklab.analytic.base import Array, Index, Mask
from shrinklab.analytic.family import Hyper, Nodes
from shrinklab.analytic.hyperprior import BetaPrior, Hyperprior
from shrinklab.analytic.kernels import Kernel
from shrinklab.analytic.likelihoods.counts import Counts
from shrinklab.analytic.mixture import Units
from shrinklab.analytic.numerics.floors import FACTOR_FLOOR
from shrinklab.analytic.numerics.solve import Criterion, find_root, maximise
from shrinklab.analytic.populations.conjugate import UnitConjugate
from shrinklab.analytic.populations.fitted import FittedPopulation
from shrinklab.analytic.scales import logit_beta_log_density

FLAT: BetaPrior = (0.0, 0.0)
# The mode of v lies well within this of its first guess, or of 0.
_MODE_REACH = 60.0
# At a lower u the best mean no longer changes.
_LOWEST_U = -100.0


class Section(ABC):
    """The log posterior along v, at each of a list of (table, u) pairs; `rows` index that list."""

    def __init__(self, tables: Index, u: Array, beta: BetaPrior) -> None:
        self.tables, self.u, self.beta = tables, u, beta

    @abstractmethod
    def log_likelihood(self, rows: Index, v: Array) -> Array:
        """Up to a constant of the table."""

    @abstractmethod
    def balance(self, rows: Index, v: Array) -> tuple[Array, Array, Array]:
        """The score in v is up - down, both positive: log(up / down), its slope, and up."""

    @abstractmethod
    def spread_slope(self, v: Array) -> Array:
        """The derivative of the log-likelihood in u, at one v per pair."""

    @abstractmethod
    def guess(self) -> Array: ...

    @abstractmethod
    def component_width(self, v: Array) -> Array:
        """About the sd, on the scale of v, of the population at one v per pair."""

    def log_density(self, rows: Index, v: Array) -> Array:
        return self.log_likelihood(rows, v) + logit_beta_log_density(v, self.beta)

    def mode(self, tolerance: float = 1e-5) -> Array:
        # Newton's last step squares the error, so the result is far inside the tolerance.
        start = self.guess()
        return find_root(
            lambda rows, v: self.balance(rows, v)[:2],
            start,
            np.minimum(start, 0) - _MODE_REACH,
            np.maximum(start, 0) + _MODE_REACH,
            tolerance=tolerance,
        )

    def width(self, mode: Array) -> Array:
        """The sd of v by the curvature at its mode, capped where the density is far from normal."""
        _, slope, up = self.balance(np.arange(len(mode)), mode)
        return 1 / np.sqrt(np.maximum(-slope * up, 1.0))


class CountPopulation[Data: Counts](UnitConjugate[Data]):
    size_name: str  # the hyperparameter that adds to a unit's size: the concentration, or the gamma's rate

    @abstractmethod
    def section(self, tables: Index, u: Array, beta: BetaPrior) -> Section: ...

    @abstractmethod
    def mean_at(self, tables: Index, v: Array) -> Array: ...

    @abstractmethod
    def log_noise(self, v: Array) -> Array:
        """The log of `unit_variance` at the mean that v stands for, up to a constant."""

    @abstractmethod
    def turning_range(self) -> tuple[Array, Array]:
        """The range of u in which the likelihood can have a maximum."""

    @abstractmethod
    def prior_of(self, mean: Array, size: Array) -> Kernel: ...

    def spread_at(self, tables: Index, u: Array) -> Hyper:
        return {self.size_name: self.data.typical_precision[tables] * np.exp(u)}

    def log_leverage(self, tables: Index, u: Array) -> Array:
        return -2 * np.logaddexp(
            u, np.log(self.data.precision_range[0] / self.data.typical_precision)[tables]
        )

    def _criterion(self, beta: BetaPrior) -> Criterion:
        def value(tables: Index, u: Array) -> Array:
            section = self.section(tables, u, beta)
            return section.log_density(np.arange(len(u)), section.mode())

        def slope(tables: Index, u: Array) -> Array:
            section = self.section(tables, u, beta)
            return section.spread_slope(section.mode())

        rounding = 1e-14 * self.data.total_counted ** (0.5 if self.data.has_large_counts else 1)
        return Criterion(value, slope, *self.turning_range(), step=1.0, rounding=float(rounding.max()))

    def spread_criterion(self, hyperprior: Hyperprior) -> Criterion:
        return self._criterion(hyperprior.mean_prior)

    def maximum_likelihood(self) -> Nodes:
        mean, u = self.data.pooled.copy(), np.full(self.data.n_tables, np.inf)
        varied = np.flatnonzero(self.data.unit_variance(self.data.pooled) > 0)
        if len(varied):
            u[varied] = maximise(self._criterion(FLAT), varied)
        inner = np.flatnonzero(u < np.inf)
        mean[inner] = self.mean_at(
            inner, self.section(inner, np.maximum(u[inner], _LOWEST_U), FLAT).mode(1e-7)
        )
        return Nodes.equal({"mean": mean} | self.spread_at(np.arange(self.data.n_tables), u))

    def excess_dispersion(self, pairs: Array) -> Array:
        """Pearson's statistic beyond chance, per unit of its growth with the spread."""
        statistic, df, _ = self.data.dispersion()
        growth = np.vecdot(self.data.weight * pairs, 1 - self.data.precision / self.data.total_size[:, None])
        return np.maximum(statistic - df, 0) / growth

    def at_boundary(self, nodes: Nodes) -> Mask:
        size = nodes.hyper[self.size_name][:, 0]
        return (size == 0) | np.isinf(size)

    def shrinkage(self, nodes: Nodes, units: Units) -> Array:
        size = np.maximum(nodes.hyper[self.size_name][:, None], FACTOR_FLOOR)
        return np.vecdot(1 / (1 + self.data.precision[:, units, None] / size), nodes.weights[:, None])

    def fitted(self, nodes: Nodes) -> FittedPopulation:
        return FittedPopulation.single(
            nodes.weights, self.prior_of(nodes.hyper["mean"], nodes.hyper[self.size_name])
        )

    def other_log_prior(self, nodes: Nodes) -> Hyper:
        scale, mean = self.data.scale, nodes.hyper["mean"]
        density = scale.level_log_prior(scale.level(mean), nodes.hyperprior, self.data.log_reference[0])
        return {"mean": density - np.log(scale.stretch(mean))}

    def boundary_meaning(self, nodes: Nodes) -> str:
        if nodes.hyper[self.size_name][0, 0] == 0:
            return "every unit is all successes or all failures, so the concentration is 0"
        if self.data.unit_variance(self.data.pooled)[0] == 0:
            return f"there are no {'failures' if self.data.pooled[0] else 'events'} at all"
        return super().boundary_meaning(nodes)
