"""Where plug-in shrinkage diverges from full Bayes. Each name is imported on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shrinklab.analytic.base import InputError, NotApplicable
    from shrinklab.analytic.hyperprior import Hyperprior
    from shrinklab.api import ChecksFailed, compare, compare_groups, example, model, shrink
    from shrinklab.comparison.fit import Fit
    from shrinklab.groups import GroupResults
    from shrinklab.models.settings import Sampler
    from shrinklab.result import Result
    from shrinklab.studies.own_design.design_coverage import coverage

__all__ = [
    "ChecksFailed",
    "Fit",
    "GroupResults",
    "Hyperprior",
    "InputError",
    "NotApplicable",
    "Result",
    "Sampler",
    "compare",
    "compare_groups",
    "coverage",
    "example",
    "model",
    "shrink",
]

_HOMES = {
    "Fit": "comparison.fit",
    "GroupResults": "groups",
    "Hyperprior": "analytic.hyperprior",
    "InputError": "analytic.base",
    "NotApplicable": "analytic.base",
    "Result": "result",
    "Sampler": "models.settings",
    "coverage": "studies.own_design.design_coverage",
}


def __getattr__(name: str) -> Any:
    if name in ("analytic", "models", "studies"):
        return import_module(f"{__name__}.{name}")
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return __all__
