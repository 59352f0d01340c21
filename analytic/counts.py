"""What the binomial and Poisson families share: two hyperparameters, neither integrable in closed form.

They are handled as u = logit B and v, the logit or log of the population mean.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from shrinklab.analytic.base import Array, Index, InputError, Mask
from shrinklab.analytic.family import Components, Hyper, Nodes, UnitFamily, as_tables, require_counts
from shrinklab.analytic.hyperprior import Hyperprior
from shrinklab.analytic.kernels import Kernel
from shrinklab.analytic.mixture import Units
from shrinklab.analytic.numerics.arrays import blockwise, row_dot, rows_of, weighted_median
from shrinklab.analytic.numerics.solve import Criterion, find_root, maximise

type Shapes = tuple[float, float]
FLAT: Shapes = (0.0, 0.0)


def mean_shapes(hyperprior: Hyperprior) -> Shapes:
    """The shapes of the beta prior of expit(v)."""
    if hyperprior.other is not None and hyperprior.other[0] <= 0:
        raise InputError(f"the shapes of the mean's beta prior must be positive: {hyperprior.other}")
    return hyperprior.other or (0.5, 0.5)


class Section(ABC):
    """The log posterior along v, at each of a list of (table, u) pairs; `rows` index that list."""

    def __init__(self, tables: Index, u: Array, shapes: Shapes) -> None:
        self.tables, self.u, self.shapes = tables, u, shapes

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
        first, second = self.shapes
        return self.log_likelihood(rows, v) - first * np.logaddexp(0, -v) - second * np.logaddexp(0, v)

    def mode(self, tolerance: float = 1e-5) -> Array:
        # Newton's last step squares the error, so the result is far inside the tolerance.
        start = self.guess()
        return find_root(
            lambda rows, v: self.balance(rows, v)[:2],
            start,
            np.minimum(start, 0) - 60,
            np.maximum(start, 0) + 60,
            tolerance=tolerance,
        )

    def width(self, mode: Array) -> Array:
        """The sd of v by the curvature at its mode, capped where the density is far from normal."""
        _, slope, up = self.balance(np.arange(len(mode)), mode)
        return 1 / np.sqrt(np.maximum(-slope * up, 1.0))


class CountFamily(UnitFamily):
    """Events out of a size: successes in trials, or a count in an exposure."""

    size_name: str  # the hyperparameter that adds to a unit's size: the concentration, or the gamma's rate

    def _store(self, frequency: ArrayLike | None, **columns: ArrayLike) -> None:
        self.shape, (self.events, self.precision, self.frequency) = as_tables(
            **columns, frequency=1.0 if frequency is None else frequency
        )
        require_counts(self.events, next(iter(columns)))
        if frequency is not None:
            require_counts(self.frequency, "frequency")
        self.informative = self.precision > 0
        self.raw = self.events / np.where(self.informative, self.precision, 1.0)

    @abstractmethod
    def __init__(self, events: ArrayLike, size: ArrayLike, frequency: ArrayLike | None = None, /) -> None: ...

    @abstractmethod
    def section(self, tables: Index, u: Array, shapes: Shapes) -> Section: ...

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

    @abstractmethod
    def confidence_laws(self) -> tuple[Kernel, Kernel]:
        """The distributions whose quantiles are each raw value's exact lower and upper limits."""

    @cached_property
    def typical_size(self) -> Array:
        return weighted_median(self.precision, self.weight)

    @property
    def log_reference(self) -> Array:
        return -np.log(self.typical_size) / 2

    @cached_property
    def total_events(self) -> Array:
        return np.vecdot(self.frequency, self.events)

    @cached_property
    def total_size(self) -> Array:
        return np.vecdot(self.frequency, self.precision)

    @cached_property
    def pooled(self) -> Array:
        return self.total_events / self.total_size

    def table(self, index: int) -> Self:
        return type(self)(self.events[index], self.precision[index], self.frequency[index])

    def select(self, units: Index, frequency: Array | None = None) -> Self:
        kept = self.frequency[0, units] if frequency is None else frequency
        return type(self)(self.events[0, units], self.precision[0, units], kept)

    def unobserved(self) -> Self:
        return type(self)(np.zeros((*self.shape[:-1], 1)), 0)

    @cached_property
    def _distinct(self) -> tuple[Index, Index]:
        # Sorting two integer codes is much faster than sorting rows.
        events, sizes = (
            np.unique(values[0], return_inverse=True)[1] for values in (self.events, self.precision)
        )
        codes, kind = np.unique(events * self.n_units + sizes, return_inverse=True)
        example = np.empty(len(codes), dtype=np.intp)
        example[kind] = np.arange(self.n_units)
        return example, kind

    def distinct(self) -> tuple[Index, Index]:
        return self._distinct

    def spread_at(self, tables: Index, u: Array) -> Hyper:
        return {self.size_name: self.typical_size[tables] * np.exp(u)}

    def log_leverage(self, tables: Index, u: Array) -> Array:
        return -2 * np.logaddexp(u, np.log(self.size_range[0] / self.typical_size)[tables])

    def _criterion(self, shapes: Shapes) -> Criterion:
        def value(tables: Index, u: Array) -> Array:
            section = self.section(tables, u, shapes)
            return section.log_density(np.arange(len(u)), section.mode())

        def slope(tables: Index, u: Array) -> Array:
            section = self.section(tables, u, shapes)
            return section.spread_slope(section.mode())

        rounding = 1e-14 * self.total_counted ** (0.5 if self.has_large_counts else 1)
        return Criterion(value, slope, *self.turning_range(), step=1.0, rounding=float(rounding.max()))

    def spread_criterion(self, hyperprior: Hyperprior) -> Criterion:
        return self._criterion(mean_shapes(hyperprior))

    def maximum_likelihood(self) -> Nodes:
        mean, u = self.pooled.copy(), np.full(self.n_tables, np.inf)
        varied = np.flatnonzero(self.unit_variance(self.pooled) > 0)
        if len(varied):
            u[varied] = maximise(self._criterion(FLAT), varied)
        inner = np.flatnonzero(u < np.inf)
        mean[inner] = self.mean_at(inner, self.section(inner, np.maximum(u[inner], -100), FLAT).mode(1e-7))
        return Nodes.equal({"mean": mean} | self.spread_at(np.arange(self.n_tables), u))

    def dispersion(self) -> tuple[Array, Array]:
        """Per table, Pearson's statistic about the pooled rate and its degrees of freedom."""
        squares = np.vecdot(self.frequency * self.precision, (self.raw - self.pooled[:, None]) ** 2)
        return squares / np.maximum(self.unit_variance(self.pooled), 1e-300), self.weight.sum(axis=1) - 1

    def excess_dispersion(self, pairs: Array) -> Array:
        """Pearson's statistic beyond chance, per unit of its growth with the spread."""
        statistic, df = self.dispersion()
        growth = np.vecdot(self.weight * pairs, 1 - self.precision / self.total_size[:, None])
        return np.maximum(statistic - df, 0) / growth

    def at_boundary(self, nodes: Nodes) -> Mask:
        size = nodes.hyper[self.size_name][:, 0]
        return (size == 0) | np.isinf(size)

    def shrinkage(self, nodes: Nodes, units: Units) -> Array:
        size = np.maximum(nodes.hyper[self.size_name][:, None], 1e-150)
        return 1 / (1 + self.precision[:, units, None] / size)

    def population(self, nodes: Nodes, new: Self) -> Components:
        prior = self.prior_of(nodes.hyper["mean"][:, None], nodes.hyper[self.size_name][:, None])
        return lambda units: prior

    @property
    @abstractmethod
    def total_counted(self) -> Array:
        """The total of the counts inside log-gamma terms, which sets the rounding error of their sum."""

    @cached_property
    def has_large_counts(self) -> bool:
        """Whether sums of log-gammas over distinct counts would lose too many digits."""
        return bool((self.total_counted > 3e7 * np.sqrt(self.weight.sum(axis=1))).any())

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
