"""A design together with a true prior: all that is needed to simulate tables and to know the best answer."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from shrinklab.analytic.base import Array, InputError
from shrinklab.analytic.estimate import Estimate
from shrinklab.analytic.families import conjugate
from shrinklab.analytic.family import Hyper
from shrinklab.analytic.likelihoods.base import Likelihood, UnitLikelihood
from shrinklab.analytic.likelihoods.normal import Normal
from shrinklab.analytic.likelihoods.regression import Ridge
from shrinklab.analytic.methods import fit
from shrinklab.analytic.mixture import Mixture
from shrinklab.studies.divergence.populations import OWN_SHAPE, TruePopulation, TrueShape


@dataclass(frozen=True)
class Batch:
    """Simulated tables, their (tables, units) true values, and the posterior under the true prior."""

    data: Likelihood
    truth: Array
    oracle: Mixture


@dataclass(frozen=True)
class Scenario[Design: Likelihood](ABC):
    """`design` is one table, whose outcomes are ignored. `shrinkage` sets the true prior's variance: the
    family's own prior with that variance would pull a typical unit so far towards `mean`."""

    design: Design
    shrinkage: float
    shape: str | TrueShape = OWN_SHAPE
    mean: float = 0.0

    @property
    def spread(self) -> float:
        """The spread at which a typical unit is shrunk by `shrinkage`."""
        return float(np.exp(self.design.log_reference[0]) * np.sqrt(1 / self.shrinkage - 1))

    @property
    @abstractmethod
    def variance(self) -> float:
        """Of the true values."""

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of outcomes or true values in a table, whichever is larger."""

    @abstractmethod
    def draw(self, count: int, rng: np.random.Generator) -> Batch: ...

    @abstractmethod
    def exact_errors(self) -> dict[str, float]:
        """Mean squared errors that are known in closed form, by method."""


class UnitScenario(Scenario[UnitLikelihood]):
    """Units observed one by one. Every row of the design is one unit that carries information."""

    @property
    def variance(self) -> float:
        return float(self.design.scale.variance(self.mean, self.spread))

    @property
    def size(self) -> int:
        return self.design.n_units

    @property
    def population(self) -> TruePopulation:
        return TruePopulation.of(self.shape, self.mean, self.variance, self.design.scale.ends[0])

    def lowest_workable_shrinkage(self) -> float:
        """Its own, or else the lowest in hundredths at which its shape stays within the family's range."""
        tried = [self.shrinkage, *(step / 100 for step in range(int(100 * self.shrinkage) + 1, 101))]
        return next(each for each in tried if replace(self, shrinkage=each).population.suits(self.design))

    def draw(self, count: int, rng: np.random.Generator) -> Batch:
        population = self.population
        truth = population.draw(self.design, (count, self.size), rng)
        data = self.design.simulate(truth, rng)
        return Batch(data, truth, population.oracle(data))

    def exact_errors(self) -> dict[str, float]:
        precision = self.design.precision[0]
        # The noise's variance is at most quadratic in the true value, so two points give its mean.
        noise = self.design.unit_variance(self.mean + np.sqrt(self.variance) * np.array([-1, 1])).mean()
        errors = {"raw": float(np.mean(noise / precision))}
        if self.shape == OWN_SHAPE:
            errors["oracle"] = float(np.mean(self.variance * noise / (noise + self.variance * precision)))
        return errors


@dataclass(frozen=True)
class TrendScenario(UnitScenario):
    """True values have this `correlation` with log size. About that line they follow the family's own prior."""

    correlation: float = 0.0

    def draw(self, count: int, rng: np.random.Generator) -> Batch:
        logs = np.log(self.design.size)[..., None]
        means = self.mean + self.correlation * np.sqrt(self.variance) * (logs - logs.mean()) / logs.std()
        priors = self.design.conjugate(means, np.full(means.shape, (1 - self.correlation**2) * self.variance))
        truth = priors.broadcast((count, self.size, 1)).draw(rng)[..., 0]
        data = self.design.simulate(truth, rng)
        return Batch(data, truth, data.posterior_under(np.ones((1, 1)), lambda units: priors[:, units]))

    def exact_errors(self) -> dict[str, float]:
        return {}


@dataclass(frozen=True)
class RegressionScenario(Scenario[Ridge]):
    """Coefficients of standardised predictors, with noise of sd 1.

    The oracle of a shape other than the normal is known only if the predictors are orthogonal.
    """

    def __post_init__(self) -> None:
        if self.shape != OWN_SHAPE and not np.allclose(self.design.spectrum.squares, self.design.n_rows):
            raise InputError(f"the oracle of a prior with {self.shape} needs orthogonal predictors")

    @property
    def variance(self) -> float:
        return self.spread**2

    @property
    def size(self) -> int:
        return max(self.design.n_rows, self.design.n_units)

    @cached_property
    def _prior(self) -> dict[str, float]:
        return {"penalty": 1 / self.variance if self.variance else np.inf, "sigma": 1.0}

    def draw(self, count: int, rng: np.random.Generator) -> Batch:
        population = TruePopulation.of(self.shape, 0.0, self.variance)
        truth = population.draw(Normal([0.0], 1.0), (count, self.design.n_units), rng)
        data = self.design.simulate(truth, rng)
        if self.shape == OWN_SHAPE:
            return Batch(data, truth, fit(data, "fixed", prior=self._prior).posterior)
        return Batch(data, truth, population.oracle(Normal(fit(data, "raw").mean, data.n_rows**-0.5)))

    def exact_errors(self) -> dict[str, float]:
        squares, units = self.design.spectrum.squares[0], self.design.n_units
        seen = squares[squares > 0]
        errors = {"raw": float(np.mean(1 / seen))}
        if self.shape == OWN_SHAPE:
            left = np.sum(1 / (1 + self.variance * seen)) + units - len(seen)
            errors["oracle"] = float(self.variance * left / units)
        return errors


def chained_predictors(rows: int, columns: int, correlation: float, rng: np.random.Generator) -> Array:
    """Standard normal, each with this correlation to the one before."""
    predictors = rng.standard_normal((rows, columns))
    for column in range(1, columns):
        predictors[:, column] *= np.sqrt(1 - correlation**2)
        predictors[:, column] += correlation * predictors[:, column - 1]
    return predictors


def standardised(predictors: Array) -> Ridge:
    """A design for `RegressionScenario`."""
    centred = predictors - predictors.mean(axis=0)
    return Ridge(centred / centred.std(axis=0), np.zeros(len(predictors)))


def shrinkage_under(data: Likelihood, hyper: Hyper) -> Array:
    """How far a typical unit is pulled by each of the (tables, values) priors in `hyper`."""
    return special.expit(conjugate(data).logit_shrinkage(hyper))


def estimated_shrinkage(plug_in: Estimate) -> Array:
    """Per table."""
    assert plug_in.nodes is not None
    return shrinkage_under(plug_in.data, plug_in.nodes.hyper)[:, 0]
