"""Collapsed models: the units integrated out, NUTS on the hyperparameters.

The quadrature only suggests where to centre and how to scale the coordinates; their Jacobians are
counted, so a poor suggestion could slow the sampler but not change its target. Everything that
depends on the table or the hyperprior is `pm.Data`: one compiled model serves every table.
"""

from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from shrinklab.analytic.base import InputError
from shrinklab.analytic.families import conjugate
from shrinklab.analytic.hyperprior import Hyperprior, spread_log_density
from shrinklab.analytic.inference import exact
from shrinklab.analytic.likelihoods.base import Likelihood
from shrinklab.models.compiling import compiled_with
from shrinklab.models.families import part_of
from shrinklab.models.parts import Inputs


def collapsed_model(data: Likelihood, hyperprior: Hyperprior | str | None = None) -> pm.Model:
    """The collapsed model of one table. Its hyperparameters are variables under their reported names."""
    require_one_table(data)
    data.require_estimable()
    return build(data, inputs(exact.integrate_hyperparameters(conjugate(data), Hyperprior.parse(hyperprior))))


def compiled(guide: exact.Quadrature) -> Any:
    """The compiled model of this kind of population, holding the guide's table."""
    population, values = guide.population, inputs(guide)
    kind = type(population), type(population.data), tuple(each.role for each in population.parameters)
    return compiled_with(kind, partial(build, population.data, values), values)


def require_one_table(data: Likelihood) -> None:
    if data.n_tables != 1:
        raise InputError(f"a PyMC model is of one table, and this batch has {data.n_tables}")


def inputs(guide: exact.Quadrature) -> Inputs:
    """The values of the model's `pm.Data`."""
    data, hyperprior, spread = guide.population.data, guide.nodes.hyperprior, guide.spread
    weights = np.exp(spread.log_weight)
    centre = weights @ spread.x
    values = {
        "u_axis": [centre, np.sqrt(weights @ (spread.x - centre) ** 2)],
        "spread_prior": hyperprior.coefficients(data.log_reference[0]),
        "reference": np.exp(data.log_reference[0]),
    } | part_of(data, "collapsed_inputs")(data, guide)
    return {name: np.array(value, dtype=float, order="C") for name, value in values.items()}


def build(data: Likelihood, values: Inputs) -> pm.Model:
    with pm.Model() as model:
        tensors = {name: pm.Data(name, value) for name, value in values.items()}
        u = pm.Deterministic(
            "logit_shrinkage", tensors["u_axis"][0] + tensors["u_axis"][1] * pm.Flat("spread_z")
        )
        pm.Potential("spread_log_prior", spread_log_density(u, tensors["spread_prior"], pt))
        part_of(data, "collapsed")(u, tensors)
    return model
