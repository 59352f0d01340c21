"""Unit-level models, as a textbook writes them: one random variable per unit. Read them, or extend them."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from shrinklab.analytic.base import NotApplicable
from shrinklab.analytic.families import forgoes_formulas
from shrinklab.analytic.hyperprior import Hyperprior
from shrinklab.analytic.likelihoods.base import Likelihood
from shrinklab.models.collapsed import require_one_table
from shrinklab.models.families import part_of

MOST_UNITS = 50_000


def unit_level_model(
    data: Likelihood, hyperprior: Hyperprior | str | None = None, *, centred: bool | None = None
) -> pm.Model:
    """The model of one table with its units in `theta`. A row of frequency f is f units.

    Normal and ridge are non-centred unless `centred`; binomial and Poisson have the centred form only.
    """
    require_one_table(data)
    data.require_estimable()
    if forgoes_formulas(data):
        raise NotApplicable(f"with {data.design_words}, the {data.name} family has only the collapsed model")
    prior = Hyperprior.parse(hyperprior)
    if data.frequency.sum() > MOST_UNITS:
        raise NotApplicable(
            f"a unit-level model keeps every unit's draws, and is limited to {MOST_UNITS:,} units"
        )
    with pm.Model(coords={"unit": np.arange(int(data.frequency.sum()))}) as model:
        spread = _spread(prior, float(np.exp(data.log_reference[0])))
        part_of(data, "unit_level")(data, prior, spread, centred)
    return model


def _spread(prior: Hyperprior, reference: float) -> Any:
    if prior.kind == "beta":
        shrinkage = pm.Beta("shrinkage", *prior.parameters)
        return reference * pt.sqrt((1 - shrinkage) / shrinkage)
    if prior.kind == "relative-cauchy":
        return reference * pm.HalfCauchy("relative_spread", prior.parameters[0])
    if prior.kind == "log-normal":
        return pm.LogNormal("spread", np.log(prior.parameters[0]), prior.parameters[1])
    return {"half-normal": pm.HalfNormal, "half-cauchy": pm.HalfCauchy}[prior.kind](
        "spread", prior.parameters[0]
    )
