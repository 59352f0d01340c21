"""Closed forms, empirical Bayes and exact full Bayes. Arrays in, arrays out; leading axes are independent."""

from importlib import import_module
from types import ModuleType

from shrinklab.analytic.base import InputError, NotApplicable
from shrinklab.analytic.binomial import Binomial
from shrinklab.analytic.estimate import Estimate
from shrinklab.analytic.hyperprior import Hyperprior
from shrinklab.analytic.methods import FAMILIES, METHODS, fit
from shrinklab.analytic.normal import Normal
from shrinklab.analytic.poisson import Poisson
from shrinklab.analytic.ridge import Ridge

__all__ = [
    "FAMILIES",
    "METHODS",
    "Binomial",
    "Estimate",
    "Hyperprior",
    "InputError",
    "Normal",
    "NotApplicable",
    "Poisson",
    "Ridge",
    "fit",
]

_CLOSED_FORMS = ("bias_variance", "proportion", "ridge_forms", "robbins", "single_mean", "stein")


def __getattr__(name: str) -> ModuleType:
    # Some closed forms need parts of SciPy that a fit does not.
    if name not in _CLOSED_FORMS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(f"{__name__}.closed_forms.{name}")
