"""The result of any method on a batch of tables."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from shrinklab.analytic.base import Array, Index, Mask, NotApplicable
from shrinklab.analytic.family import Hyper, Nodes
from shrinklab.analytic.likelihoods.base import Likelihood, UnitLikelihood
from shrinklab.analytic.mixture import Mixture
from shrinklab.analytic.multilevel.fitted import FittedMultilevel
from shrinklab.analytic.numerics.arrays import blocks
from shrinklab.analytic.populations.base import Fitted, Population
from shrinklab.analytic.populations.fitted import FittedPopulation
from shrinklab.analytic.posterior import Answer, Values

__all__ = ["Estimate", "Learnt", "Values"]


@dataclass(frozen=True)
class Learnt:
    """A population, and the weighted hyperparameter values that a method found for it."""

    population: Population[Any]
    nodes: Nodes
    unit_nodes: Nodes | None = None  # fewer nodes that serve as well for the table's own units
    even_sample: Callable[[int], Hyper] | None = None  # of one table's hyperparameters, if nodes are too few
    new_unit_moments: Callable[[], tuple[Array, Array]] | None = None  # those that the nodes cannot give
    node_quantiles: Callable[[list[float]], Hyper] | None = None  # of all tables, if they need no sample

    @cached_property
    def fitted(self) -> Fitted:
        fitted = self.population.fitted(self.nodes)
        if self.new_unit_moments is None:
            return fitted
        assert isinstance(fitted, FittedPopulation)
        return replace(fitted, tail_moments=np.array(self.new_unit_moments()))

    def sample(self, table: int = 0) -> Hyper:
        """Equally weighted values of one table's hyperparameters, less those integrated in closed form."""
        if self.even_sample is not None:
            return self.population.reported(self.even_sample(table))
        return self.population.reported({name: values[table] for name, values in self.nodes.hyper.items()})

    def quantiles(self, probabilities: list[float]) -> Hyper:
        """As (probabilities, tables). A plugged-in value is its own median, and has no other quantile."""
        found = (self.node_quantiles or self._sample_quantiles)(probabilities)
        for name, quantile in self.population.integrated(self.nodes).items():
            found[name] = np.stack([quantile(probability) for probability in probabilities])
        return {name: found[name] for name in self.population.names}

    def _sample_quantiles(self, probabilities: list[float]) -> Hyper:
        if self.even_sample is None:
            return _closest_values(self.population.reported(self.nodes.hyper), probabilities)
        tables = [
            _closest_values(self.sample(each), probabilities) for each in range(len(self.nodes.weights))
        ]
        return {name: np.stack([each[name] for each in tables], axis=1) for name in tables[0]}

    def central(self) -> Hyper:
        """Per table, a plug-in's estimates, or else medians."""
        if self.nodes.weights.shape[1] > 1:
            return self.quantiles([0.5])
        values = self.population.reported(self.nodes.hyper)
        if len(values) < len(self.population.names):
            values = values | self.population.best_integrated(self.nodes)
        return {name: values[name] for name in self.population.names}


def _closest_values(sample: Hyper, probabilities: list[float]) -> Hyper:
    """Quantiles along the last axis, by the closest observation. Sorting is quicker than NumPy's selection."""
    found = {}
    for name, values in sample.items():
        size = values.shape[-1]
        ranks = np.rint(np.multiply(probabilities, size)).astype(np.intp).clip(1, size)
        ordered = np.sort(values, axis=-1).T
        found[name] = np.where(np.isnan(ordered[-1]), np.nan, ordered[ranks - 1])
        if size == 1:
            found[name][np.not_equal(probabilities, 0.5)] = np.nan
    return found


@dataclass(frozen=True)
class Estimate:
    """One method's answer. Per-unit arrays have the data's shape; per-table ones its leading axes."""

    data: Likelihood
    answer: Answer
    learnt: Learnt | None = None  # None for a rule that has no population
    estimated: Hyper = field(default_factory=dict)  # the hyperparameters of such a rule
    boundary: Mask | None = None
    find_loglik: Callable[[], Array] | None = None
    unconverged: Mask | None = None
    flagged: Mask | None = None  # units whose value should not be trusted
    details: Mapping[str, Array] = field(default_factory=dict)  # per table: errors, gaps, factors
    population_weights: Mapping[str, Array] = field(default_factory=dict)  # per table, by shape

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
    def nodes(self) -> Nodes | None:
        return None if self.learnt is None else self.learnt.nodes

    @property
    def shrinkage(self) -> Array:
        """The expected share of each unit's posterior mean that comes from the population: 0 to 1."""
        if self.learnt is None:
            raise NotApplicable("this method has no shrinkage factor")
        nodes, population = self.learnt.unit_nodes or self.learnt.nodes, self.learnt.population
        shares = [
            population.shrinkage(nodes, units) for units in blocks(self.data.n_units, nodes.weights.size)
        ]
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
        values = self.estimated if self.learnt is None else self.learnt.central()
        return {name: value.reshape(self.data.shape[:-1]) for name, value in values.items()}

    def hyper_quantiles(self, probabilities: list[float]) -> Hyper:
        """As (probabilities, ...). A plugged-in value is its own median, and has no other quantile."""
        found = {} if self.learnt is None else self.learnt.quantiles(probabilities)
        return {name: values.reshape(-1, *self.data.shape[:-1]) for name, values in found.items()}

    @property
    def fitted(self) -> Fitted:
        """The population without the data, for new units or rows."""
        if self.learnt is None:
            raise NotApplicable("this method estimates no population for new units or rows to come from")
        return self.learnt.fitted

    def new_units(self, new: UnitLikelihood | None = None) -> Mixture:
        """The posteriors of units outside the table, each updated by its own data alone.

        Without `new`, the distribution of one typical unit that has no data yet.
        """
        if not isinstance(self.fitted, FittedPopulation | FittedMultilevel):
            raise NotApplicable("a regression has no new units; predict outcomes for new rows instead")
        assert isinstance(self.data, UnitLikelihood)
        return self.fitted.update(new or self.data.unobserved())

    def draw(self, count: int, rng: np.random.Generator, units: Index | None = None) -> Array:
        """Joint posterior draws of one table's units, as (units, count). Units share the hyperparameters."""
        posterior, units = self.posterior, np.arange(self.data.n_units) if units is None else units
        if self.learnt is None:
            return posterior.parts(units)[1].broadcast((1, len(units), count)).draw(rng)[0]
        population, nodes = self.learnt.population, self.learnt.nodes
        picks = rng.choice(nodes.weights.shape[1], count, p=nodes.weights[0])
        return population.draw_at(nodes, picks, units, rng)
