"""How much units differ, as an sd on the fitted scale, whichever hyperparameter stands for it."""

import numpy as np

from shrinklab.analytic.base import Array
from shrinklab.analytic.estimate import Estimate
from shrinklab.analytic.family import Parameter
from shrinklab.analytic.likelihoods.base import UnitLikelihood
from shrinklab.analytic.numerics.floors import TINY

BETWEEN_SD = "sd between units"


def _parameter(estimate: Estimate, role: str) -> Parameter:
    assert estimate.learnt is not None
    return next(each for each in estimate.learnt.population.parameters if each.role == role)


def needs_converting(estimate: Estimate) -> bool:
    """Whether the fit is of units, and its spread is no sd: a concentration, say."""
    return estimate.data.rows_are_units and _parameter(estimate, "spread").scale == "log"


def converted_sds(estimate: Estimate) -> Array:
    """Equally weighted values of the sd, for a fit that `needs_converting`. A plug-in has one."""
    data, learnt = estimate.data, estimate.learnt
    assert isinstance(data, UnitLikelihood) and learnt is not None
    sample = learnt.sample()
    mean, reported = (sample[_parameter(estimate, role).name] for role in ("location", "spread"))
    return np.sqrt(data.scale.variance(mean, data.scale.spread_from(mean, np.maximum(reported, TINY))))
