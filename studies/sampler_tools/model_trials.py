"""What the studies of the PyMC models share: simulated tables of a fixed design, and cheap refits."""

from collections.abc import Collection
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from shrinklab.analytic.base import Array
from shrinklab.analytic.hyperprior import Hyperprior
from shrinklab.analytic.likelihoods.base import Likelihood
from shrinklab.models.settings import Sampler
from shrinklab.studies.sampler_tools.recipes import RECIPES

if TYPE_CHECKING:
    from shrinklab.models.sampling import Run


@cache
def design(family: str, units: int) -> Likelihood:
    """A table that is the same in every cell. Its outcomes are placeholders."""
    return RECIPES[family].design(units)


def spread_at(table: Likelihood, shrinkage: float) -> float:
    """The spread that shrinks a typical unit by this much."""
    return float(np.exp(table.log_reference[0]) * np.sqrt(1 / shrinkage - 1))


def draw_table(
    table: Likelihood, spread: float, other: float, rng: np.random.Generator
) -> tuple[dict[str, float], Array, Likelihood]:
    """The hyperparameters by name, true units and their data. `other` is the mean, or ridge's sigma."""
    recipe = RECIPES[table.name]
    hyper, truth = recipe.draw_truth(table, spread, other, rng)
    return hyper, truth, recipe.simulate(table, truth, other, rng)


def sample_checking(compiled: Any, sampler: Sampler, seed: int, names: Collection[str]) -> "Run":
    """Sample, with diagnostics of `names` alone: those of every unit would cost more than the draws."""
    from shrinklab.models import sampling

    return sampling.sample(compiled, sampler, seed, tuple(set(compiled.shapes) - set(names)))


def compiled_unit_level(data: Likelihood, hyperprior: Hyperprior, form: str) -> Any:
    """The unit-level model holding `data`, which must have the design that `design` gives."""
    compiled, dtype = _compile(data.name, data.n_units, hyperprior, form)
    return compiled.with_data(outcomes=RECIPES[data.name].outcomes(data).astype(dtype))


@cache
def _compile(family: str, units: int, hyperprior: Hyperprior, form: str) -> tuple[Any, np.dtype]:
    """The compiled model, and the type of its outcomes."""
    import pymc as pm
    import pytensor

    from shrinklab.models import compiling, unit_level_model

    # The placeholder outcomes set only the origin and scale of flat coordinates, not the posterior.
    model = unit_level_model(design(family, units), hyperprior, centred=form == "centred")
    (observed,) = model.observed_RVs
    placeholder = model.rvs_to_values[observed].eval()
    outcomes = pytensor.shared(placeholder, name="outcomes", shape=placeholder.shape)
    return compiling.compile_model(pm.observe(model, {observed: outcomes})), placeholder.dtype
