"""What every population provides. A population object is bound to the tables whose units come from it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import ArrayLike

from shrinklab.analytic.base import Array, Index, InputError, Mask
from shrinklab.analytic.family import Hyper, Nodes, Parameter
from shrinklab.analytic.likelihoods.base import Likelihood, UnitLikelihood
from shrinklab.analytic.mixture import Mixture, Units
from shrinklab.analytic.multilevel.fitted import FittedMultilevel
from shrinklab.analytic.populations.fitted import FittedPopulation
from shrinklab.analytic.populations.fitted_regression import FittedRegression

type Fitted = FittedPopulation | FittedMultilevel | FittedRegression


class Population[Data: Likelihood](ABC):
    """Turns a weighted set of hyperparameter values, however it was found, into answers."""

    def __init__(self, data: Data) -> None:
        self.data = data

    @property
    @abstractmethod
    def parameters(self) -> tuple[Parameter, ...]: ...

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(parameter.name for parameter in self.parameters)

    def names_of(self, *roles: str) -> tuple[str, ...]:
        return tuple(parameter.name for parameter in self.parameters if parameter.role in roles)

    @property
    def spread(self) -> Parameter:
        """The hyperparameter that sets how much is shrunk."""
        return next(parameter for parameter in self.parameters if parameter.role == "spread")

    @property
    def assumptions(self) -> str:
        """In words, what a method that uses this population takes for granted."""
        assert isinstance(self.data, UnitLikelihood)
        return f"independent units from one {self.data.scale.name} population"

    @abstractmethod
    def fitted(self, nodes: Nodes) -> Fitted:
        """The population at these nodes, without the data."""

    @abstractmethod
    def posterior(self, nodes: Nodes) -> Mixture:
        """The table's own units, averaged over the nodes."""

    @abstractmethod
    def shrinkage(self, nodes: Nodes, units: Units) -> Array:
        """The expected share of each unit's posterior mean that comes from the population."""

    @abstractmethod
    def draw(self, nodes: Nodes, units: Units, rng: np.random.Generator) -> Array:
        """One joint draw of one table's `units` per completed node, as (units, draws)."""

    def draw_at(self, nodes: Nodes, picks: Index, units: Index, rng: np.random.Generator) -> Array:
        """`draw` at each of one table's nodes `picks`."""
        return self.draw(self.complete(nodes, picks, rng), units, rng)

    def reported(self, hyper: Hyper) -> Hyper:
        """The nodes' values of `parameters`, under the names that users see."""
        return {name: hyper[name] for name in self.names if name in hyper}

    def integrated(self, nodes: Nodes) -> dict[str, Callable[[float], Array]]:
        """The quantile function, per table, of each hyperparameter that the nodes leave out."""
        return {}

    def best_integrated(self, nodes: Nodes) -> Hyper:
        """At a single node, the maximum-likelihood value of each hyperparameter that is left out."""
        return {}

    def complete(self, nodes: Nodes, picks: Index, rng: np.random.Generator) -> Nodes:
        """One table's nodes `picks`, with a draw of each hyperparameter that they leave out."""
        return nodes.picked(picks)

    def boundary_meaning(self, nodes: Nodes) -> str:
        """In words, what it means that one table's plug-in is at a boundary."""
        return NO_SPREAD


NO_SPREAD = "the estimated spread between units is 0"


class Parametric[Data: Likelihood](Population[Data]):
    """A population with a few hyperparameters, which can be plugged in."""

    @abstractmethod
    def given(self, prior: Mapping[str, ArrayLike]) -> Nodes:
        """The single node of a prior given by its reported names."""

    @abstractmethod
    def loglik(self, nodes: Nodes) -> Array:
        """Per table, the marginal log-likelihood with all constants at a single node."""

    @abstractmethod
    def at_boundary(self, nodes: Nodes) -> Mask: ...

    @abstractmethod
    def cdf_by_node(self, nodes: Nodes, units: Index, points: Array) -> Array:
        """For one table, as (units, nodes): the probability below each unit's point, and half of that at it."""

    @abstractmethod
    def log_priors(self, nodes: Nodes) -> Hyper:
        """For one table's sampled and completed nodes, log densities up to constants. Flat ones are left out."""

    def pinned(self, nodes: Nodes) -> Nodes:
        """A plug-in's nodes, with the population's location fixed too if they leave it open."""
        return nodes

    def _given_values(self, prior: Mapping[str, ArrayLike], *optional: str) -> Hyper:
        required = [name for name in self.names if name not in optional]
        if not set(required) <= set(prior) <= set(self.names):
            raise InputError(
                f"the {self.data.name} family's prior needs {', '.join(required)}; got {list(prior)}"
            )
        try:
            values = {name: np.asarray(value, dtype=float) for name, value in prior.items()}
            return {
                name: np.broadcast_to(value, self.data.shape[:-1]).ravel() for name, value in values.items()
            }
        except (TypeError, ValueError) as error:
            raise InputError(f"the prior must hold one number per hyperparameter: {error}") from None


def standard_parameters(data: UnitLikelihood) -> tuple[Parameter, ...]:
    slopes = (Parameter.slope(name, data.scale.linked_mean) for name in data.covariate_names)
    return data.scale.location, *slopes, data.scale.spread


def require_prior(valid: Mask, rule: str) -> None:
    if not valid.all():
        raise InputError(f"in the prior, {rule}")
