"""The register of families. A family is a likelihood, by name, with its standard population."""

from collections.abc import Collection
from typing import Any

from shrinklab.analytic.base import NotApplicable
from shrinklab.analytic.likelihoods.base import Likelihood, UnitLikelihood
from shrinklab.analytic.likelihoods.binomial import Binomial
from shrinklab.analytic.likelihoods.case_mix import CaseMixBinomial
from shrinklab.analytic.likelihoods.normal import Normal
from shrinklab.analytic.likelihoods.poisson import Poisson
from shrinklab.analytic.likelihoods.regression import Ridge
from shrinklab.analytic.populations.base import Parametric
from shrinklab.analytic.populations.beta import BetaPopulation
from shrinklab.analytic.populations.conjugate import Conjugate
from shrinklab.analytic.populations.gamma import GammaPopulation
from shrinklab.analytic.populations.normal import NormalPopulation
from shrinklab.analytic.populations.ridge import RidgePopulation
from shrinklab.analytic.populations.shaped import MOST_COVARIATES, Shaped
from shrinklab.analytic.populations.shapes import SHAPES, STANDARD

_LIKELIHOODS: tuple[type[Likelihood], ...] = (Normal, Binomial, Poisson, Ridge)
FAMILIES = {likelihood.name: likelihood for likelihood in _LIKELIHOODS}
# Likelihoods that stand in for their family's own in a table that has their further columns.
_VARIANTS: tuple[type[Likelihood], ...] = (CaseMixBinomial,)

# Standard populations with formulas of their own. Any other takes the general route.
CONJUGATE: dict[type[Likelihood], type[Conjugate[Any]]] = {
    Normal: NormalPopulation,
    Binomial: BetaPopulation,
    Poisson: GammaPopulation,
    Ridge: RidgePopulation,
}


def likelihood_for(family: str, columns: Collection[str]) -> type[Likelihood]:
    fitting = (kind for kind in _VARIANTS if kind.name == family and set(kind.columns) <= set(columns))
    return next(fitting, FAMILIES[family])


def is_variant(data: Likelihood) -> bool:
    return isinstance(data, _VARIANTS)


def has_formulas(data: Likelihood) -> bool:
    """Whether the standard population takes the conjugate route for these tables."""
    kind = CONJUGATE.get(type(data))
    return kind is not None and (kind.takes_covariates or not data.covariate_names)


def forgoes_formulas(data: Likelihood) -> bool:
    """Whether the family has formulas, but not for tables like these."""
    return FAMILIES.get(data.name) in CONJUGATE and not has_formulas(data)


def conjugate(data: Likelihood) -> Conjugate[Any]:
    """The standard population of a family that has formulas for it."""
    if forgoes_formulas(data):
        raise NotApplicable(
            f"it needs conjugate formulas, and the {data.name} family has none with {data.design_words}"
        )
    return CONJUGATE[type(data)](data)


def standard(data: Likelihood) -> Parametric[Any]:
    """The family's standard population."""
    return population_of(data, STANDARD.name)


def population_of(data: Likelihood, shape: str | None) -> Parametric[Any]:
    """The population of a shape, by its name; the standard one by default."""
    chosen = SHAPES[shape or STANDARD.name]
    if chosen == STANDARD and has_formulas(data):
        return conjugate(data)
    if not isinstance(data, UnitLikelihood):
        raise NotApplicable(f"the {data.name} family has only the standard population")
    if len(data.covariate_names) > MOST_COVARIATES:
        raise NotApplicable(
            f"the {data.name} family's {chosen.name} population takes at most {MOST_COVARIATES} covariates, not "
            f"{len(data.covariate_names)}; each level of a category but the first counts as one"
        )
    return Shaped(data, (chosen,))
