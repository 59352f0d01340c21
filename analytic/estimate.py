"""The result of any method on a batch of tables."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from shrinklab.analytic.base import Array, Index, Mask, NotApplicable
from shrinklab.analytic.family import Family, Hyper, Nodes, UnitFamily
from shrinklab.analytic.kernels import Kernel
from shrinklab.analytic.mixture import Mixture, tail_of
from shrinklab.analytic.numerics.arrays import blocks


class Answer(Protocol):
    """What a method says of each unit; NaN for whatever it does not define."""

    @property
    def mean(self) -> Array: ...
    @property
    def sd(self) -> Array: ...
    def interval(self, level: float = 0.95) -> tuple[Array, Array]: ...
    def covers(self, truth: ArrayLike, level: float = 0.95) -> Array: ...
    def take(self, units: Index) -> "Answer": ...


@dataclass(frozen=True)
class Values:
    """The answer of a rule that is no posterior: values and, perhaps, the laws of their two limits."""

    mean: Array
    sd: Array
    limits: tuple[Mixture, Mixture] | None = None

    @classmethod
    def only(cls, mean: Array) -> "Values":
        return cls(mean, np.full(mean.shape, np.nan))

    def interval(self, level: float = 0.95) -> tuple[Array, Array]:
        tail, missing = tail_of(level), np.full(self.mean.shape, np.nan)
        if self.limits is None:
            return missing, missing
        defined = ~np.isnan(self.mean)
        lower, upper = self.limits[0].quantile(tail), self.limits[1].quantile(1 - tail)
        return np.where(defined, lower, missing), np.where(defined, upper, missing)

    def covers(self, truth: ArrayLike, level: float = 0.95) -> Array:
        lower, upper = self.interval(level)
        values = np.asarray(truth)
        return np.where(np.isnan(lower), np.nan, (lower <= values) & (values <= upper))

    def take(self, units: Index) -> "Values":
        limits = self.limits and (self.limits[0].take(units), self.limits[1].take(units))
        return Values(self.mean[..., units], self.sd[..., units], limits)


@dataclass(frozen=True)
class Shape:
    """A population of unknown shape: fixed (tables, 1, components) and draws of their weights."""

    components: Kernel
    weights: Array  # (tables, draws, components); a plug-in has one draw
    discrete: bool


@dataclass(frozen=True)
class Estimate:
    """One method's answer. Per-unit arrays have the data's shape; per-table ones its leading axes."""

    data: Family
    answer: Answer
    nodes: Nodes | None = None  # the weighted hyperparameters, for a parametric prior
    unit_nodes: Nodes | None = None  # fewer nodes that serve as well for the table's own units
    shape: Shape | None = None  # the prior, when its shape is estimated
    estimated: Hyper = field(default_factory=dict)  # the hyperparameters of a rule that has no nodes
    full_bayes: bool = False
    boundary: Mask | None = None
    find_loglik: Callable[[], Array] | None = None
    even_sample: Callable[[int], Hyper] | None = None  # of one table's hyperparameters, if nodes are too few
    unconverged: Mask | None = None
    flagged: Mask | None = None  # units whose value should not be trusted
    details: Mapping[str, Array] = field(default_factory=dict)  # per table: errors, gaps, factors

    @property
    def mean(self) -> Array:
        return self.answer.mean

    @property
    def sd(self) -> Array:
        return self.answer.sd

    def interval(self, level: float = 0.95) -> tuple[Array, Array]:
        """The central interval."""
        return self.answer.interval(level)

    def covers(self, truth: ArrayLike, level: float = 0.95) -> Array:
        """1 where the central interval holds `truth`, 0 where not, NaN where there is no interval."""
        return self.answer.covers(truth, level)

    @property
    def posterior(self) -> Mixture:
        if not isinstance(self.answer, Mixture):
            raise NotApplicable("this method gives values but no posterior distribution")
        return self.answer

    @property
    def shrinkage(self) -> Array:
        """The expected share of each unit's posterior mean that comes from the population: 0 to 1."""
        nodes = self.unit_nodes or self.nodes
        if nodes is None:
            raise NotApplicable("this method has no shrinkage factor")
        parts = blocks(self.data.n_units, nodes.weights.size)
        shares = [np.vecdot(self.data.shrinkage(nodes, units), nodes.weights[:, None]) for units in parts]
        return np.concatenate(shares, axis=1).reshape(self.data.shape)

    def _per_table(self, flags: Mask | None) -> Mask:
        leading = self.data.shape[:-1]
        return np.zeros(leading, dtype=bool) if flags is None else flags.reshape(leading)

    @property
    def at_boundary(self) -> Mask:
        return self._per_table(self.boundary)

    @property
    def converged(self) -> Mask:
        return ~self._per_table(self.unconverged)

    @cached_property
    def loglik(self) -> Array | None:
        """The marginal log-likelihood with all constants, where the method has one."""
        return None if self.find_loglik is None else self.find_loglik().reshape(self.data.shape[:-1])

    @cached_property
    def hyper(self) -> Hyper:
        """The hyperparameters by their reported names: a plug-in's estimates, or else medians."""
        data, nodes = self.data, self.nodes
        if nodes is None:
            return {name: value.reshape(data.shape[:-1]) for name, value in self.estimated.items()}
        if nodes.weights.shape[1] > 1:
            return {name: quantiles[0] for name, quantiles in self.hyper_quantiles([0.5]).items()}
        values = data.reported(nodes.hyper)
        if len(values) < len(data.hyper_names):
            values = values | data.best_integrated(nodes)
        return {name: values[name].reshape(data.shape[:-1]) for name in data.hyper_names}

    def hyper_sample(self, table: int = 0) -> Hyper:
        """Equally weighted values of one table's hyperparameters, less those integrated in closed form."""
        if self.nodes is None:
            return {}
        if self.even_sample is not None:
            return self.data.reported(self.even_sample(table))
        return self.data.reported({name: values[table] for name, values in self.nodes.hyper.items()})

    def hyper_quantiles(self, probabilities: list[float]) -> Hyper:
        """As (probabilities, ...). A plugged-in value is its own median, and has no other quantile."""
        if self.nodes is None:
            return {}
        samples = [self.hyper_sample(table) for table in range(self.data.n_tables)]
        found = {}
        for name in samples[0]:
            values = np.stack([sample[name] for sample in samples])
            found[name] = np.quantile(values, probabilities, axis=1, method="closest_observation")
            if values.shape[1] == 1:
                found[name][np.not_equal(probabilities, 0.5)] = np.nan
        for name, quantile in self.data.integrated(self.nodes).items():
            found[name] = np.stack([quantile(probability) for probability in probabilities])
        return {name: found[name].reshape(-1, *self.data.shape[:-1]) for name in self.data.hyper_names}

    def new_units(self, new: UnitFamily | None = None) -> Mixture:
        """The posteriors of units outside the table, each updated by its own data alone.

        Without `new`, the distribution of one typical unit that has no data yet.
        """
        data = self.data
        if not isinstance(data, UnitFamily):
            raise NotApplicable("ridge has no new units; predict outcomes for new rows instead")
        new = new or data.unobserved()
        if self.shape is not None:
            components = self.shape.components
            return new.posterior_under(
                self.shape.weights.mean(axis=1), lambda _: components, self.shape.discrete
            )
        if self.nodes is None:
            raise NotApplicable("this method estimates no population for a new unit to come from")
        mixture = new.posterior_under(self.nodes.weights, data.population(self.nodes, new))
        if not self.full_bayes:
            return mixture
        return replace(mixture, known_moments=data.tail_moments(self.nodes.hyperprior, new))

    def draw(
        self, count: int, rng: np.random.Generator, units: Index | None = None, *, in_order: bool = False
    ) -> Array:
        """Joint posterior draws of one table's units, as (units, count). Units share the hyperparameters.

        With `in_order`, draw i goes with the sampler's draw i of the mixture weights.
        """
        data, posterior = self.data, self.posterior
        units = np.arange(data.n_units) if units is None else units
        if self.shape is not None:
            assert isinstance(data, UnitFamily)
            picks = np.arange(count) if in_order else rng.integers(self.shape.weights.shape[1], size=count)
            return _draw_under_shape(data, self.shape, units, picks, rng)
        if self.nodes is None:
            return posterior.parts(units)[1].broadcast((1, len(units), count)).draw(rng)[0]
        picks = rng.choice(self.nodes.weights.shape[1], count, p=self.nodes.weights[0])
        return data.draw(data.complete(self.nodes, picks, rng), units, rng)


def _draw_under_shape(
    data: UnitFamily, shape: Shape, units: Index, picks: Index, rng: np.random.Generator
) -> Array:
    weights, count = shape.weights[0, picks], len(picks)
    logs = data.log_marginal(shape.components, units)[0]
    likelihoods = np.exp(logs - logs.max(axis=1, keepdims=True))
    target = (likelihoods @ weights.T) * rng.random((len(units), count))
    chosen, below = np.zeros(target.shape, dtype=np.intp), np.zeros(target.shape)
    for likelihood, weight in zip(likelihoods.T[:-1], weights.T[:-1], strict=True):
        below += likelihood[:, None] * weight
        chosen += below < target
    updated = data.update(shape.components, units).broadcast((1, *logs.shape))
    return updated[0, np.arange(len(units))[:, None], chosen].draw(rng)
