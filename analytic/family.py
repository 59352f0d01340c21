"""What every family provides. A family object is a batch of tables together with their model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from shrinklab.analytic.base import Array, Index, InputError, Mask, NotApplicable
from shrinklab.analytic.hyperprior import DEFAULT, Hyperprior
from shrinklab.analytic.kernels import Kernel
from shrinklab.analytic.mixture import Mixture, Units
from shrinklab.analytic.numerics.solve import Criterion

type Hyper = dict[str, Array]
type Components = Callable[[Units], Kernel]


@dataclass(frozen=True)
class Nodes:
    """A weighted set of hyperparameter values per table, as (tables, nodes) arrays.

    A hyperparameter that is absent (mu, sigma) is integrated inside each component, under `hyperprior`.
    """

    weights: Array
    hyper: Hyper
    hyperprior: Hyperprior = field(default=DEFAULT)

    @classmethod
    def equal(cls, hyper: Mapping[str, Array], hyperprior: Hyperprior = DEFAULT) -> "Nodes":
        """Equally weighted nodes; a one-dimensional array is one point per table."""
        values = {name: value.reshape(len(value), -1) for name, value in hyper.items()}
        shape = next(iter(values.values())).shape
        return cls(np.full(shape, 1 / shape[1]), values, hyperprior)

    def take(self, chosen: Index, weights: Array) -> "Nodes":
        """The (tables, k) nodes `chosen`, with new weights."""
        hyper = {name: np.take_along_axis(value, chosen, 1) for name, value in self.hyper.items()}
        return Nodes(weights, hyper, self.hyperprior)


class Family(ABC):
    """Tables of one family. Arrays are held as (tables, units), whatever leading axes they came with."""

    name: ClassVar[str]
    columns: ClassVar[tuple[str, ...]]  # the arrays that the constructor needs, by their keywords
    measure: ClassVar[str]  # what a unit's value is called
    rows_are_units: ClassVar[bool] = True  # in a regression the units are the predictors' coefficients
    takes_covariates: ClassVar[bool] = False
    spread_name: ClassVar[str]  # the hyperparameter that sets how much is shrunk
    plug_in: ClassVar[str] = "ml"  # the plug-in that users would choose

    shape: tuple[int, ...]  # the leading axes, then the units
    frequency: Array  # how many units each row stands for
    informative: Mask

    @property
    def n_tables(self) -> int:
        return len(self.frequency)

    @property
    def n_units(self) -> int:
        return self.shape[-1]

    @cached_property
    def weight(self) -> Array:
        """Each row's frequency, or 0 if it carries no information."""
        return self.frequency * self.informative

    @property
    def simulated_size(self) -> int:
        """How many values it takes to simulate the largest table."""
        return int(self.weight.sum(axis=1).max())

    @property
    @abstractmethod
    def hyper_names(self) -> tuple[str, ...]: ...

    @property
    @abstractmethod
    def log_reference(self) -> Array:
        """Per table, the log of the spread at which a typical unit is shrunk half-way."""

    @abstractmethod
    def table(self, index: int) -> Self:
        """One table of the batch."""

    @abstractmethod
    def require_estimable(self) -> None:
        """Raise `NotApplicable` if the spread cannot be learnt from some table."""

    @abstractmethod
    def components(self, nodes: Nodes) -> Components:
        """The units' conjugate posteriors at each node."""

    @abstractmethod
    def shrinkage(self, nodes: Nodes, units: Units) -> Array:
        """The factor B of each unit at each node."""

    @abstractmethod
    def maximum_likelihood(self) -> Nodes: ...

    @abstractmethod
    def loglik(self, nodes: Nodes) -> Array:
        """Per table, the marginal log-likelihood with all constants at a single node."""

    @abstractmethod
    def at_boundary(self, nodes: Nodes) -> Mask: ...

    @abstractmethod
    def spread_criterion(self, hyperprior: Hyperprior) -> Criterion:
        """The log-likelihood of u = logit B, the other hyperparameter integrated or profiled out."""

    @abstractmethod
    def spread_at(self, tables: Index, u: Array) -> Hyper:
        """The hyperparameter that u stands for."""

    @abstractmethod
    def log_leverage(self, tables: Index, u: Array) -> Array:
        """Roughly, the log of the widest unit's conditional variance."""

    @abstractmethod
    def given(self, prior: Mapping[str, ArrayLike]) -> Nodes:
        """The single node of a prior given by its reported names."""

    @abstractmethod
    def simulate(self, truth: ArrayLike, rng: np.random.Generator) -> Self:
        """Tables of this design with new outcomes; `truth` broadcasts against `shape`."""

    @abstractmethod
    def replicate(self, nodes: Nodes, count: int, rng: np.random.Generator) -> Self:
        """`count` tables of this one table's design, truth and outcomes drawn under a single node."""

    def reported(self, hyper: Hyper) -> Hyper:
        """Hyperparameters under the names that users see."""
        return hyper

    def from_reported(self, hyper: Hyper) -> Hyper:
        return hyper

    def tables(self) -> Iterator[Self]:
        """Each table of the batch in turn."""
        return (self if self.n_tables == 1 else self.table(index) for index in range(self.n_tables))

    def integrated(self, nodes: Nodes) -> dict[str, Callable[[float], Array]]:
        """The quantile function, per table, of each hyperparameter that the nodes leave out."""
        return {}

    def best_integrated(self, nodes: Nodes) -> Hyper:
        """At a single node, the maximum-likelihood value of each hyperparameter that is left out."""
        return {}

    def complete(self, nodes: Nodes, picks: Index, rng: np.random.Generator) -> Nodes:
        """One table's nodes `picks`, with a draw of each hyperparameter that they leave out."""
        return nodes.take(picks[None], np.full((1, len(picks)), 1 / len(picks)))

    def draw(self, nodes: Nodes, units: Units, rng: np.random.Generator) -> Array:
        """One joint draw of one table's `units` per completed node, as (units, draws)."""
        return self.components(nodes)(units).draw(rng)[0]

    def tail_moments(self, hyperprior: Hyperprior) -> tuple[Array, Array] | None:
        """Under full Bayes, the means and variances that nodes cannot give (`Mixture.known_moments`)."""
        return None

    def distinct(self) -> tuple[Index, Index]:
        """For one table: a unit of each kind, and every unit's kind. Units of a kind share a posterior."""
        return np.arange(self.n_units), np.arange(self.n_units)

    def mixture(self, nodes: Nodes) -> Mixture:
        components, weights = self.components(nodes), nodes.weights[:, None]
        return Mixture(self.shape, weights.shape[-1], lambda units: (weights, components(units)))

    def _given_values(self, prior: Mapping[str, ArrayLike], *optional: str) -> Hyper:
        required = [name for name in self.hyper_names if name not in optional]
        if not set(required) <= set(prior) <= set(self.hyper_names):
            raise InputError(f"the {self.name} family's prior needs {', '.join(required)}; got {list(prior)}")
        try:
            values = {name: np.asarray(value, dtype=float) for name, value in prior.items()}
            return {name: np.broadcast_to(value, self.shape[:-1]).ravel() for name, value in values.items()}
        except (TypeError, ValueError) as error:
            raise InputError(f"the prior must hold one number per hyperparameter: {error}") from None


class UnitFamily(Family):
    """A family whose units are observed one by one: all but ridge."""

    support: ClassVar[tuple[float, float]]

    raw: Array  # each unit's own estimate; 0 where it has none
    precision: Array  # 1 / se^2, trials or exposure

    @abstractmethod
    def population(self, nodes: Nodes, new: Self) -> Components:
        """At each node, the distribution of `new` units before their own data are seen."""

    @abstractmethod
    def update(self, prior: Kernel, units: Units) -> Kernel:
        """The conjugate update of `prior` by the data of `units`."""

    @abstractmethod
    def log_marginal(self, prior: Kernel, units: Units) -> Array:
        """The log probability of the data of `units` under `prior`, with all constants."""

    @abstractmethod
    def conjugate(self, mean: Array, variance: Array) -> Kernel:
        """The conjugate prior with these moments."""

    @abstractmethod
    def by_moments(self) -> Nodes: ...

    @abstractmethod
    def unobserved(self) -> Self:
        """One typical new unit per table, with no data."""

    @abstractmethod
    def select(self, units: Index, frequency: Array | None = None) -> Self:
        """One table's rows `units`, with new frequencies if given."""

    @abstractmethod
    def log_relative_likelihood(self, theta: Array, units: Units) -> Array:
        """One table's log-likelihoods at `theta`, less their maxima, as (theta, units)."""

    @abstractmethod
    def unit_variance(self, theta: Array) -> Array:
        """The variance of a raw value of precision 1."""

    @abstractmethod
    def stabilise(self, theta: Array) -> Array:
        """The scale on which a raw value's variance is about 1 / precision, whatever its mean."""

    @abstractmethod
    def unstabilise(self, stable: Array) -> Array: ...

    @cached_property
    def size_range(self) -> tuple[Array, Array]:
        """Per table, the smallest and largest precision among the units that count."""
        used = self.weight > 0
        return np.where(used, self.precision, np.inf).min(axis=1), (self.precision * used).max(axis=1)

    def new_unit_moments(self, hyperprior: Hyperprior) -> tuple[Array, Array]:
        """Under full Bayes and per table, a new unit's entries of `Mixture.known_moments`."""
        return np.full(self.n_tables, np.nan), np.full(self.n_tables, np.nan)

    def tail_moments(self, hyperprior: Hyperprior, new: Self | None = None) -> tuple[Array, Array] | None:
        observed = (new or self).informative
        if observed.all():
            return None
        mean, variance = self.new_unit_moments(hyperprior)
        return np.where(observed, np.nan, mean[:, None]), np.where(observed, np.nan, variance[:, None])

    def components(self, nodes: Nodes) -> Components:
        priors = self.population(nodes, self)
        return lambda units: self.update(priors(units), units)

    def loglik(self, nodes: Nodes) -> Array:
        everything = slice(None)
        terms = self.log_marginal(self.population(nodes, self)(everything), everything)
        return np.vecdot(self.weight, terms[..., 0])

    def replicate(self, nodes: Nodes, count: int, rng: np.random.Generator) -> Self:
        rows = np.repeat(np.arange(self.n_units), self.weight[0].astype(np.intp))
        design = self.select(rows, np.ones(len(rows)))
        truth = self.population(nodes, design)(slice(None)).broadcast((1, len(rows), count)).draw(rng)
        return design.simulate(truth[0].T, rng)

    def require_estimable(self) -> None:
        fewest = int(self.weight.sum(axis=1).min())
        if fewest < 2:
            raise NotApplicable(
                f"the spread between units needs at least 2 units with data; the table has {fewest}"
            )

    def posterior_under(self, weights: Array, priors: Components, discrete: bool = False) -> Mixture:
        """The units' posteriors when their prior is a known mixture with (tables, components) weights."""
        with np.errstate(divide="ignore"):
            log_weights = np.log(weights)[:, None]

        def parts(units: Units) -> tuple[Array, Kernel]:
            prior = priors(units)
            joint = log_weights + self.log_marginal(prior, units)
            shares = np.exp(joint - joint.max(axis=-1, keepdims=True))
            return shares / shares.sum(axis=-1, keepdims=True), self.update(prior, units)

        return Mixture(self.shape, weights.shape[1], parts, discrete)


def as_tables(**columns: ArrayLike) -> tuple[tuple[int, ...], list[Array]]:
    """The columns' common shape, and each as a float (tables, units) array."""
    try:
        arrays = np.broadcast_arrays(*(np.asarray(column, dtype=float) for column in columns.values()))
    except (TypeError, ValueError) as error:
        raise InputError(f"{', '.join(columns)} must be numbers of matching shapes: {error}") from None
    shape = arrays[0].shape
    if not shape or 0 in shape:
        raise InputError(f"{next(iter(columns))} must hold at least one unit along its last axis")
    return shape, [array.reshape(-1, shape[-1]) for array in arrays]


def require(valid: Mask, rule: str) -> None:
    """Refuse the first unit that breaks `rule`."""
    if not valid.all():
        raise InputError(f"unit {np.argwhere(~valid)[0][-1] + 1}: {rule}")


def require_prior(valid: Mask, rule: str) -> None:
    if not valid.all():
        raise InputError(f"in the prior, {rule}")


def require_counts(values: Array, name: str) -> None:
    require(
        (values >= 0) & (values <= 2.0**53) & (values == np.floor(values)), f"{name} must be 0, 1, 2, ..."
    )
