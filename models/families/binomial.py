"""The binomial family in PyTensor."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from shrinklab.analytic.hyperprior import Hyperprior
from shrinklab.analytic.inference import exact
from shrinklab.analytic.likelihoods.binomial import Binomial
from shrinklab.analytic.likelihoods.case_mix import CaseMixBinomial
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

# A trapezoid rule that is stretched by a sinh, out to 50 widths.
_STEPS = np.arange(-24, 25) / 6
_POINTS, _LOG_WEIGHTS = 2 * np.sinh(_STEPS), np.log(np.cosh(_STEPS))
_MOST_INTEGRATED_SIZE = 1e9


def log_marginal(data: Binomial | CaseMixBinomial, levels: Any, spreads: Any) -> Any:
    if isinstance(data, CaseMixBinomial):
        return _integrated(data, levels[..., None], spreads[..., None])
    successes, trials, size = data.events.T, data.precision.T, 1 / (spreads**2 + 1 / POINT_SIZE)
    both = log_rising(pt.sigmoid(levels) * size, successes) + log_rising(
        pt.sigmoid(-levels) * size, trials - successes
    )
    return both - log_rising(size, trials)


def _integrated(data: CaseMixBinomial, levels: Any, spreads: Any) -> Any:
    """Over the logit, about the posterior that an equally precise unit at the common case mix would have."""
    successes, trials, risk, raw, precision = (
        each[0, :, None, None] for each in (data.events, data.trials, data.risk, data.raw, data.precision)
    )
    size = 1 / (spreads**2 + 1 / _MOST_INTEGRATED_SIZE)
    a, b = pt.sigmoid(levels) * size, pt.sigmoid(-levels) * size
    up, down = a + raw * precision + 0.5, b + (1 - raw) * precision + 0.5
    width = pt.sqrt(1 / up + 1 / down)
    t = pt.log(up / down) + width * _POINTS
    prior = a * t - size * pt.softplus(t) + pt.gammaln(size) - pt.gammaln(a) - pt.gammaln(b)
    likelihood = successes * t - trials * pt.softplus(t + np.log(risk))
    return pt.logsumexp(prior + likelihood + pt.log(width) + _LOG_WEIGHTS, axis=-1)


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
