"""The PyMC model for a prior of unknown shape: NUTS on mixture weights, the units integrated out."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from shrinklab.analytic.likelihoods.base import NaturalLikelihood
from shrinklab.analytic.populations import flexible
from shrinklab.analytic.populations.free_form import relative_likelihoods, require_no_covariates
from shrinklab.models.collapsed import require_one_table
from shrinklab.models.parts import Inputs

# These matter only through the weights, and trade off against each other.
INTERCHANGEABLE = ("weight_z", "tail_power", "tail_power_log__")


def flexible_model(data: NaturalLikelihood) -> pm.Model:
    """The model of one table, with the weights of `populations.flexible.components` in `weights`."""
    require_one_table(data)
    data.require_estimable()
    require_no_covariates(data)
    return build(inputs(data))


def inputs(data: NaturalLikelihood) -> Inputs:
    kernel, log_distance = flexible.components(data)
    rows, counts = data.collapsed()
    return {
        "likelihoods": relative_likelihoods(rows, kernel, slice(None))[0],
        "row_counts": counts,
        "log_distance": log_distance,
    }


def build(values: Inputs) -> pm.Model:
    basis = flexible.log_weight_basis()
    with pm.Model(coords={"component": range(flexible.N_COMPONENTS)}) as model:
        data = {name: pm.Data(name, value) for name, value in values.items()}
        tail_power = pm.LogNormal("tail_power", np.log(1.5), 0.5)
        bumps = pt.dot(basis, pm.Normal("weight_z", shape=basis.shape[1]))
        log_weights = bumps - tail_power * data["log_distance"]
        weights = pm.Deterministic("weights", pt.special.softmax(log_weights), dims="component")
        pm.Potential(
            "log_likelihood", pt.dot(data["row_counts"], pt.log(pt.dot(data["likelihoods"], weights)))
        )
    return model
