"""The binomial family in PyTensor."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from shrinklab.analytic.hyperprior import Hyperprior
from shrinklab.analytic.inference import exact
from shrinklab.analytic.likelihoods.binomial import Binomial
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


def log_marginal(data: Binomial, levels: Any, spreads: Any) -> Any:
    successes, trials, size = data.events.T, data.precision.T, 1 / (spreads**2 + 1 / POINT_SIZE)
    both = log_rising(pt.sigmoid(levels) * size, successes) + log_rising(
        pt.sigmoid(-levels) * size, trials - successes
    )
    return both - log_rising(size, trials)


def collapsed_inputs(data: Binomial, guide: exact.Quadrature) -> dict[str, Any]:
    tallies = zip(("successes", "failures", "trials"), data.tallies, strict=True)
    return mean_inputs(guide) | {name: stacked_tally(tally) for name, tally in tallies}


def collapsed(u: Any, data: Tensors) -> None:
    v = mean_coordinate(u, data)
    mean = pm.Deterministic("mean", pt.sigmoid(v))
    size = pm.Deterministic("concentration", pt.exp(u) / data["reference"] ** 2)
    rising = summed_rising(mean * size, data["successes"]) + summed_rising(
        pt.sigmoid(-v) * size, data["failures"]
    )
    pm.Potential("log_likelihood", rising - summed_rising(size, data["trials"]))


def unit_level(data: Binomial, prior: Hyperprior, spread: Any, centred: bool | None) -> None:
    seen, successes, trials = each_unit(data, centred)
    mean = pm.Beta("mean", *prior.mean_prior)
    size = pm.Deterministic("concentration", spread**-2)
    theta = pm.Beta("theta", mean * size, (1 - mean) * size, dims="unit")
    pm.Binomial("successes", trials.astype(np.int64), theta[seen], observed=successes)
