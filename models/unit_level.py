"""Unit-level models, as a textbook writes them: one random variable per unit. Read them, or extend them."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from shrinklab.analytic.base import NotApplicable
from shrinklab.analytic.binomial import Binomial
from shrinklab.analytic.counts import CountFamily, mean_shapes
from shrinklab.analytic.family import Family
from shrinklab.analytic.hyperprior import Hyperprior
from shrinklab.analytic.normal import Normal
from shrinklab.analytic.ridge import Ridge
from shrinklab.models.collapsed import require_one_table

MOST_UNITS = 50_000


def unit_level_model(
    data: Family, hyperprior: Hyperprior | str | None = None, *, centred: bool | None = None
) -> pm.Model:
    """The model of one table with its units in `theta`. A row of frequency f is f units.

    Normal and ridge are non-centred unless `centred`; binomial and Poisson have the centred form only.
    """
    require_one_table(data)
    data.require_estimable()
    prior = Hyperprior.parse(hyperprior)
    if data.frequency.sum() > MOST_UNITS:
        raise NotApplicable(
            f"a unit-level model keeps every unit's draws, and is limited to {MOST_UNITS:,} units"
        )
    if isinstance(data, CountFamily) and centred is False:
        raise NotApplicable(f"the {data.name} family has no non-centred form")
    with pm.Model(coords={"unit": np.arange(int(data.frequency.sum()))}) as model:
        spread = _spread(prior, float(np.exp(data.log_reference[0])))
        if isinstance(data, Normal):
            _normal(data, prior, spread, bool(centred))
        elif isinstance(data, Ridge):
            _ridge(data, prior, spread, bool(centred))
        else:
            assert isinstance(data, CountFamily)
            _counts(data, prior, spread)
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


def _normal_units(name: str, mean: Any, sd: Any, centred: bool) -> Any:
    if centred:
        return pm.Normal(name, mean, sd, dims="unit")
    return pm.Deterministic(name, mean + sd * pm.Normal("offset", dims="unit"), dims="unit")


def _normal(data: Normal, prior: Hyperprior, spread: Any, centred: bool) -> None:
    # Flat priors are put on centred, scaled coefficients, so that the sampler starts near the data.
    regression, seen = data.regression, np.flatnonzero(data.informative[0])
    scaled = pm.Flat("scaled_coefficients", shape=len(data.coefficient_names))
    coefficients = regression.unit[0] * pt.dot(regression.to_user[0], scaled)
    mu = pm.Deterministic("mu", regression.centre[0] + coefficients[0])
    if prior.other is not None:
        pm.Potential("mu_prior", pm.logp(pm.Normal.dist(*prior.other), mu))
    trend = mu
    if data.covariate_names:
        trend = mu + pt.dot(data.covariates[0], pm.Deterministic("slope", coefficients[1:]))
    theta = _normal_units("theta", trend, pm.Deterministic("tau", spread), centred)
    pm.Normal("estimate", theta[seen], data.se[0, seen], observed=data.raw[0, seen])


def _counts(data: CountFamily, prior: Hyperprior, spread: Any) -> None:
    copies = data.frequency[0].astype(np.intp)
    events, sizes = np.repeat(data.events[0], copies), np.repeat(data.precision[0], copies)
    seen = np.flatnonzero(sizes)
    if isinstance(data, Binomial):
        mean = pm.Beta("mean", *mean_shapes(prior))
        size = pm.Deterministic("concentration", spread**-2)
        theta = pm.Beta("theta", mean * size, (1 - mean) * size, dims="unit")
        pm.Binomial("successes", sizes[seen].astype(np.int64), theta[seen], observed=events[seen])
    else:
        share = pm.Beta("typical_share", *mean_shapes(prior))
        mean = pm.Deterministic("mean", share / (1 - share) / data.typical_size[0])
        theta = pm.Gamma("theta", pm.Deterministic("shape", mean / spread**2), spread**-2, dims="unit")
        pm.Poisson("count", sizes[seen] * theta[seen], observed=events[seen])


def _ridge(data: Ridge, prior: Hyperprior, spread: Any, centred: bool) -> None:
    y, scales = data.outcome[0], data.spectrum.scales[0]
    pm.Deterministic("penalty", spread**-2)
    df, scale = prior.other or (0.0, 0.0)
    if df > 0:
        sigma = pm.Deterministic(
            "sigma", pt.sqrt(pm.InverseGamma("noise_variance", df / 2, df * scale**2 / 2))
        )
    else:
        sigma = pm.Deterministic("sigma", y.std() * pt.exp(pm.Flat("log_relative_sigma")))
    level = pm.Deterministic("level", y.mean() + y.std() * pm.Flat("scaled_level"))
    beta = _normal_units("standardised", 0.0, sigma * spread, centred)
    pm.Deterministic("theta", beta / scales, dims="unit")
    pm.Normal("y", level + pt.dot(data.spectrum.centred[0] / scales, beta), sigma, observed=y)
