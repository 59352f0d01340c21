"""The register of families. A family is a likelihood, by name, with its standard population."""

from typing import Any

from shrinklab.analytic.likelihoods.base import Likelihood, UnitLikelihood
from shrinklab.analytic.likelihoods.binomial import Binomial
from shrinklab.analytic.likelihoods.normal import Normal
from shrinklab.analytic.likelihoods.poisson import Poisson
from shrinklab.analytic.likelihoods.regression import Ridge
from shrinklab.analytic.populations.base import Parametric
from shrinklab.analytic.populations.beta import BetaPopulation
from shrinklab.analytic.populations.conjugate import Conjugate
from shrinklab.analytic.populations.gamma import GammaPopulation
from shrinklab.analytic.populations.normal import NormalPopulation
from shrinklab.analytic.populations.ridge import RidgePopulation
from shrinklab.analytic.populations.shaped import Shaped
from shrinklab.analytic.populations.shapes import STANDARD

_LIKELIHOODS: tuple[type[Likelihood], ...] = (Normal, Binomial, Poisson, Ridge)
FAMILIES = {likelihood.name: likelihood for likelihood in _LIKELIHOODS}

# Standard populations with formulas of their own. Any other takes the general route.
CONJUGATE: dict[type[Likelihood], type[Conjugate[Any]]] = {
    Normal: NormalPopulation,
    Binomial: BetaPopulation,
    Poisson: GammaPopulation,
    Ridge: RidgePopulation,
}


def conjugate(data: Likelihood) -> Conjugate[Any]:
    """The standard population of a family that has formulas for it."""
    return CONJUGATE[type(data)](data)


def standard(data: Likelihood) -> Parametric[Any]:
    """The family's standard population."""
    if type(data) in CONJUGATE:
        return conjugate(data)
    assert isinstance(data, UnitLikelihood)
    return Shaped(data, (STANDARD,))
