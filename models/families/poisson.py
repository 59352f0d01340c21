"""The Poisson family in PyTensor."""

from typing import Any

import pymc as pm
import pytensor.tensor as pt

from shrinklab.analytic.hyperprior import Hyperprior
from shrinklab.analytic.inference import exact
from shrinklab.analytic.likelihoods.poisson import Poisson
from shrinklab.analytic.numerics.floors import POINT_SIZE
from shrinklab.models.parts import (
    Tensors,
    each_unit,
    log_rising,
    mean_coordinate,
    mean_inputs,
    stacked_tally,
    summed_rising,
)


def log_marginal(data: Poisson, levels: Any, spreads: Any) -> Any:
    shape = 1 / (spreads**2 * pt.exp(-levels) + 1 / POINT_SIZE)
    count, ratio = data.events.T, data.precision.T * pt.exp(levels) / shape
    return log_rising(shape, count) + count * pt.log(ratio) - (shape + count) * pt.log1p(ratio)


def collapsed_inputs(data: Poisson, guide: exact.Quadrature) -> dict[str, Any]:
    return mean_inputs(guide) | {
        "counts": stacked_tally(data.count_tally),
        "exposures": stacked_tally(data.exposure_tally),
    }


def collapsed(u: Any, data: Tensors) -> None:
    v = mean_coordinate(u, data)
    pm.Deterministic("mean", pt.exp(v) * data["reference"] ** 2)
    shape = pm.Deterministic("shape", pt.exp(u + v))
    exposures, units, events = (data["exposures"][row] for row in range(3))
    logs = pt.log1p(exposures * pt.exp(-u))
    pm.Potential(
        "log_likelihood",
        summed_rising(shape, data["counts"]) - ((shape * units + events) * logs + events * u).sum(),
    )


def unit_level(data: Poisson, prior: Hyperprior, spread: Any, centred: bool | None) -> None:
    seen, count, exposure = each_unit(data, centred)
    share = pm.Beta("typical_share", *prior.mean_prior)
    mean = pm.Deterministic("mean", share / (1 - share) / data.typical_precision[0])
    theta = pm.Gamma("theta", pm.Deterministic("shape", mean / spread**2), spread**-2, dims="unit")
    pm.Poisson("count", exposure * theta[seen], observed=count)
