"""Each family's densities in PyTensor, written apart from the NumPy ones so that sampling checks those.

A family's module has its name, unless the likelihood names other `densities`. It may give any of:

``log_marginal(data, levels, spreads)``
    Each row's log probability, up to a constant, under components given as (rows, components). This is all
    that a model of any shape of population needs.
``collapsed_inputs(data, guide)`` and ``collapsed(u, tensors)``
    A faster model of the standard population, which is compiled once for all tables.
``unit_level(data, prior, spread, centred)``
    The textbook model, with one variable per unit.
"""

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from shrinklab.analytic.base import NotApplicable
from shrinklab.analytic.likelihoods.base import Likelihood


def _module_name(family: str) -> str:
    return f"{__name__}.{family.replace('-', '_')}"


def has_module(family: str) -> bool:
    return find_spec(_module_name(family)) is not None


def part_of(data: Likelihood, name: str) -> Callable[..., Any]:
    module = data.densities or data.name
    found = getattr(import_module(_module_name(module)), name, None) if has_module(module) else None
    if found is None:
        raise NotApplicable(f"the {data.name} family has no such PyMC model")
    return found
