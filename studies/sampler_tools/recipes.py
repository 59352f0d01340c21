"""Each family's part in the studies of the PyMC models: a fixed design, and how its truths are drawn.

Truths are drawn here with NumPy alone, so that a mistake in a family's own prior is not repeated.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from shrinklab.analytic.base import Array
from shrinklab.analytic.likelihoods.base import Likelihood, UnitLikelihood
from shrinklab.analytic.likelihoods.binomial import Binomial
from shrinklab.analytic.likelihoods.normal import Normal
from shrinklab.analytic.likelihoods.poisson import Poisson
from shrinklab.analytic.likelihoods.regression import Ridge

type Truth = tuple[dict[str, float], Array]  # the spread and the other hyperparameter by name, and the units

DESIGNS = (
    "Standard errors and exposures run from 0.5 to 2, and trials from 10 to 40. Ridge has three rows per "
    "coefficient, and predictors with correlation 0.5."
)


class Recipe[Data: Likelihood](ABC):
    """`other` is the hyperparameter beside the spread: the mean, or a regression's sigma."""

    forms: tuple[str, ...] = ("collapsed", "centred", "non-centred")
    other_prior: tuple[float, float]  # a proper one, as `Hyperprior.other` reads it

    @abstractmethod
    def design(self, units: int) -> Data:
        """Its outcomes are placeholders."""

    @abstractmethod
    def draw_other(self, table: Data, rng: np.random.Generator) -> float:
        """From `other_prior`."""

    @abstractmethod
    def draw_truth(self, table: Data, spread: float, other: float, rng: np.random.Generator) -> Truth: ...

    def simulate(self, table: Data, units: Array, other: float, rng: np.random.Generator) -> Data:
        return table.simulate(units, rng)

    @abstractmethod
    def outcomes(self, data: Data) -> Array:
        """As the unit-level model observes them."""

    @abstractmethod
    def misfit(self, data: Data, units: Array) -> Array:
        """How far (..., units) values are from the data."""


class _UnitRecipe[Data: UnitLikelihood](Recipe[Data]):
    def misfit(self, data: Data, units: Array) -> Array:
        return (units - data.raw[0]) ** 2 @ data.precision[0]


def _sizes(units: int) -> Array:
    return np.geomspace(0.5, 2, units)


class _Normal(_UnitRecipe[Normal]):
    other_prior = (0.0, 2.0)

    def design(self, units: int) -> Normal:
        return Normal(0, _sizes(units))

    def draw_other(self, table: Normal, rng: np.random.Generator) -> float:
        return rng.normal(*self.other_prior)

    def draw_truth(self, table: Normal, spread: float, other: float, rng: np.random.Generator) -> Truth:
        return {"tau": spread, "mu": other}, rng.normal(other, spread, table.n_units)

    def outcomes(self, data: Normal) -> Array:
        return data.raw[0]


class _Binomial(_UnitRecipe[Binomial]):
    forms, other_prior = ("collapsed", "centred"), (2.0, 4.0)

    def design(self, units: int) -> Binomial:
        return Binomial(1, np.rint(20 * _sizes(units)))

    def draw_other(self, table: Binomial, rng: np.random.Generator) -> float:
        return rng.beta(*self.other_prior)

    def draw_truth(self, table: Binomial, spread: float, other: float, rng: np.random.Generator) -> Truth:
        size = spread**-2
        units = rng.beta(other * size, (1 - other) * size, table.n_units)
        return {"concentration": size, "mean": other}, units

    def outcomes(self, data: Binomial) -> Array:
        return data.events[0]


class _Poisson(_UnitRecipe[Poisson]):
    forms, other_prior = ("collapsed", "centred"), (6.0, 3.0)

    def design(self, units: int) -> Poisson:
        return Poisson(1, _sizes(units))

    def draw_other(self, table: Poisson, rng: np.random.Generator) -> float:
        a, b = self.other_prior
        return rng.gamma(a) / rng.gamma(b) / table.typical_precision[0]

    def draw_truth(self, table: Poisson, spread: float, other: float, rng: np.random.Generator) -> Truth:
        size = spread**-2
        return {"shape": other * size, "mean": other}, rng.gamma(other * size, 1 / size, table.n_units)

    def outcomes(self, data: Poisson) -> Array:
        return data.events[0]


class _Ridge(Recipe[Ridge]):
    other_prior = (6.0, 1.0)

    def design(self, units: int) -> Ridge:
        columns = np.random.default_rng(0).normal(size=(units + 2, 3 * units))
        return Ridge((columns[2:] + columns[1]).T, columns[0])

    def draw_other(self, table: Ridge, rng: np.random.Generator) -> float:
        df, scale = self.other_prior
        return scale * np.sqrt(df / rng.chisquare(df))

    def draw_truth(self, table: Ridge, spread: float, other: float, rng: np.random.Generator) -> Truth:
        units = rng.normal(0, other * spread, table.n_units) / table.spectrum.scales[0]
        return {"penalty": spread**-2, "sigma": other}, units

    def simulate(self, table: Ridge, units: Array, other: float, rng: np.random.Generator) -> Ridge:
        return table.simulate(units, rng, sigma=other)

    def outcomes(self, data: Ridge) -> Array:
        return data.outcome[0]

    def misfit(self, data: Ridge, units: Array) -> Array:
        return np.var(data.outcome[0] - units @ data.spectrum.centred[0].T, axis=-1)


RECIPES: dict[str, Recipe[Any]] = {
    "normal": _Normal(),
    "binomial": _Binomial(),
    "poisson": _Poisson(),
    "ridge": _Ridge(),
}
