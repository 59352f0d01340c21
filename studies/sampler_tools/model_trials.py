"""What the studies of the PyMC models share: fixed designs, their simulation, and cheap refits.

Truths are drawn here with NumPy alone, so that a mistake in a family's own prior is not repeated.
"""

from collections.abc import Collection
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from shrinklab.analytic.base import Array
from shrinklab.analytic.hyperprior import Hyperprior
from shrinklab.analytic.likelihoods.base import Likelihood, UnitLikelihood
from shrinklab.analytic.likelihoods.binomial import Binomial
from shrinklab.analytic.likelihoods.counts import Counts
from shrinklab.analytic.likelihoods.normal import Normal
from shrinklab.analytic.likelihoods.poisson import Poisson
from shrinklab.analytic.likelihoods.regression import Ridge
from shrinklab.models.settings import Sampler

if TYPE_CHECKING:
    from shrinklab.models.sampling import Run

FORMS = {
    "normal": ("collapsed", "centred", "non-centred"),
    "binomial": ("collapsed", "centred"),
    "poisson": ("collapsed", "centred"),
    "ridge": ("collapsed", "centred", "non-centred"),
}
DESIGNS = (
    "Standard errors and exposures run from 0.5 to 2, and trials from 10 to 40. Ridge has three rows per "
    "coefficient, and predictors with correlation 0.5."
)


@cache
def design(family: str, units: int) -> Likelihood:
    """A table that is the same in every cell. Its outcomes are placeholders."""
    sizes = np.geomspace(0.5, 2, units)
    if family == "ridge":
        columns = np.random.default_rng(0).normal(size=(units + 2, 3 * units))
        return Ridge((columns[2:] + columns[1]).T, columns[0])
    if family == "normal":
        return Normal(0, sizes)
    return Binomial(1, np.rint(20 * sizes)) if family == "binomial" else Poisson(1, sizes)


def spread_at(table: Likelihood, shrinkage: float) -> float:
    """The spread that shrinks a typical unit by this much."""
    return float(np.exp(table.log_reference[0]) * np.sqrt(1 / shrinkage - 1))


def draw_table(
    table: Likelihood, spread: float, other: float, rng: np.random.Generator
) -> tuple[dict[str, float], Array, Likelihood]:
    """The hyperparameters by name, true units and their data. `other` is the mean, or ridge's sigma."""
    size, units = spread**-2, table.n_units
    if isinstance(table, Ridge):
        truth = rng.normal(0, other * spread, units) / table.spectrum.scales[0]
        return {"penalty": size, "sigma": other}, truth, table.simulate(truth, rng, sigma=other)
    if isinstance(table, Normal):
        hyper, truth = {"tau": spread, "mu": other}, rng.normal(other, spread, units)
    elif isinstance(table, Binomial):
        hyper = {"concentration": size, "mean": other}
        truth = rng.beta(other * size, (1 - other) * size, units)
    else:
        hyper, truth = {"shape": other * size, "mean": other}, rng.gamma(other * size, 1 / size, units)
    return hyper, truth, table.simulate(truth, rng)


def sample_checking(compiled: Any, sampler: Sampler, seed: int, names: Collection[str]) -> "Run":
    """Sample, with diagnostics of `names` alone: those of every unit would cost more than the draws."""
    from shrinklab.models import sampling

    return sampling.sample(compiled, sampler, seed, tuple(set(compiled.shapes) - set(names)))


def compiled_unit_level(data: Likelihood, hyperprior: Hyperprior, form: str) -> Any:
    """The unit-level model holding `data`, which must have the design that `design` gives."""
    if isinstance(data, Ridge):
        outcomes = data.outcome[0]
    elif isinstance(data, Counts):
        outcomes = data.events[0].astype(np.int64)
    else:
        assert isinstance(data, UnitLikelihood)
        outcomes = data.raw[0]
    return _compile(data.name, data.n_units, hyperprior, form).with_data(outcomes=outcomes)


@cache
def _compile(family: str, units: int, hyperprior: Hyperprior, form: str) -> Any:
    import pymc as pm
    import pytensor

    from shrinklab.models import sampling, unit_level_model

    # The placeholder outcomes set only the origin and scale of flat coordinates, not the posterior.
    model = unit_level_model(design(family, units), hyperprior, centred=form == "centred")
    (observed,) = model.observed_RVs
    placeholder = model.rvs_to_values[observed].eval()
    outcomes = pytensor.shared(placeholder, name="outcomes", shape=placeholder.shape)
    return sampling.compile_model(pm.observe(model, {observed: outcomes}))
