"""The fast case: a population for which the likelihood of the spread is one cheap function of u = logit B."""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import ClassVar

import numpy as np

from shrinklab.analytic.base import Array, Index
from shrinklab.analytic.family import Hyper, Nodes, Parameter
from shrinklab.analytic.hyperprior import BetaPrior, Hyperprior
from shrinklab.analytic.kernels import Kernel
from shrinklab.analytic.likelihoods.base import Likelihood, NaturalLikelihood
from shrinklab.analytic.mixture import Components, Mixture, Units
from shrinklab.analytic.numerics.solve import Criterion
from shrinklab.analytic.populations.base import Parametric, standard_parameters
from shrinklab.analytic.populations.fitted import FittedPopulation, moments_without_data

# The log evidence of some tables, with the mean's prior replaced by an unnormalised beta.
type Evidence = Callable[[Index, BetaPrior], Array]


class Conjugate[Data: Likelihood](Parametric[Data]):
    takes_covariates: ClassVar[bool] = False

    @abstractmethod
    def components(self, nodes: Nodes) -> Components:
        """The units' conjugate posteriors at each node."""

    @abstractmethod
    def maximum_likelihood(self) -> Nodes: ...

    @abstractmethod
    def spread_criterion(self, hyperprior: Hyperprior) -> Criterion:
        """The log-likelihood of u, the other hyperparameter integrated or profiled out."""

    @abstractmethod
    def spread_at(self, tables: Index, u: Array) -> Hyper:
        """The hyperparameter that u stands for."""

    @abstractmethod
    def log_leverage(self, tables: Index, u: Array) -> Array:
        """Roughly, the log of the widest unit's conditional variance."""

    @abstractmethod
    def replicate(self, nodes: Nodes, count: int, rng: np.random.Generator) -> Data:
        """`count` tables of this one table's design, truth and outcomes drawn under a single node."""

    @abstractmethod
    def tail_moments(self, hyperprior: Hyperprior, evidence: Evidence) -> tuple[Array, Array] | None:
        """Under full Bayes, the means and variances that nodes cannot give (`Mixture.known_moments`)."""

    @abstractmethod
    def other_log_prior(self, nodes: Nodes) -> Hyper:
        """As `log_priors`, for the hyperparameter that is not the spread."""

    def usual_estimate(self) -> Nodes:
        """The population that the family's headline plug-in stands for."""
        return self.maximum_likelihood()

    def from_reported(self, hyper: Hyper) -> Hyper:
        return hyper

    def logit_shrinkage(self, hyper: Hyper) -> Array:
        """The u of each of the nodes' (tables, nodes) values."""
        tables = np.arange(self.data.n_tables)
        # The spread is an exponential of u, so two points fix it.
        half, further = (self.spread_at(tables, np.full(len(tables), u)) for u in (0.0, 1.0))
        (name,) = half
        with np.errstate(divide="ignore"):
            return (np.log(hyper[name].T / half[name]) / np.log(further[name] / half[name])).T

    def log_priors(self, nodes: Nodes) -> Hyper:
        density = nodes.hyperprior.log_density(self.logit_shrinkage(nodes.hyper), self.data.log_reference[0])
        name = self.spread.name
        return {name: density - np.log(self.reported(nodes.hyper)[name])} | self.other_log_prior(nodes)

    def posterior(self, nodes: Nodes) -> Mixture:
        return Mixture.over(self.data.shape, nodes.weights, self.components(nodes))

    def cdf_by_node(self, nodes: Nodes, units: Index, points: Array) -> Array:
        return self.components(nodes)(units).cdf(points[None, :, None])[0]

    def draw(self, nodes: Nodes, units: Units, rng: np.random.Generator) -> Array:
        return self.components(nodes)(units).draw(rng)[0]


class UnitConjugate[Data: NaturalLikelihood](Conjugate[Data]):
    """One conjugate distribution, from which every unit is drawn."""

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return standard_parameters(self.data)

    @abstractmethod
    def fitted(self, nodes: Nodes) -> FittedPopulation: ...

    @abstractmethod
    def by_moments(self) -> Nodes: ...

    def new_unit_moments(self, hyperprior: Hyperprior, evidence: Evidence) -> tuple[Array, Array]:
        """Under full Bayes and per table, a new unit's entries of `Mixture.known_moments`."""
        return np.full(self.data.n_tables, np.nan), np.full(self.data.n_tables, np.nan)

    def tail_moments(self, hyperprior: Hyperprior, evidence: Evidence) -> tuple[Array, Array] | None:
        if self.data.informative.all():
            return None
        return moments_without_data(self.data, *self.new_unit_moments(hyperprior, evidence))

    def components(self, nodes: Nodes) -> Components:
        return partial(self._updated, self.fitted(nodes))

    def _updated(self, fitted: FittedPopulation, units: Units) -> Kernel:
        return self.data.update(fitted.priors(self.data, units), units)

    def loglik(self, nodes: Nodes) -> Array:
        return self.fitted(nodes).loglik(self.data)

    def replicate(self, nodes: Nodes, count: int, rng: np.random.Generator) -> Data:
        rows = np.repeat(np.arange(self.data.n_units), self.data.weight[0].astype(np.intp))
        design = self.data.select(rows, np.ones(len(rows)))
        truth = self.fitted(nodes).priors(design).broadcast((1, len(rows), count)).draw(rng)
        return design.simulate(truth[0].T, rng)
