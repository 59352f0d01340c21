"""The normal family in PyTensor."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from shrinklab.analytic.hyperprior import Hyperprior
from shrinklab.analytic.inference import exact
from shrinklab.analytic.likelihoods.normal import Normal
from shrinklab.analytic.numerics.arrays import Tally
from shrinklab.models.parts import (
    Tensors,
    normal_units,
    stacked_tally,
)


def log_marginal(data: Normal, levels: Any, spreads: Any) -> Any:
    variance = data.se.T**2 + spreads**2
    return -(pt.log(variance) + (data.raw.T - levels) ** 2 / variance) / 2


def collapsed_inputs(data: Normal, guide: exact.Quadrature) -> dict[str, Any]:
    sums, used = data.least_squares, data.informative[0]
    columns = np.column_stack([sums.design[0], sums.outcome[0]])[used]
    products = (columns[:, :, None] * columns[:, None]).reshape(len(columns), -1)
    tally = Tally.of(sums.variance[:, used], np.ones(len(columns)), *products.T)
    prior_row = np.append(*sums.prior_row(guide.nodes.hyperprior.other))
    return {
        "variance_sums": stacked_tally(tally),
        "prior_products": np.outer(prior_row, prior_row),
        "to_user": sums.to_user[0] * sums.unit[0],
        "centre": sums.centre[0],
    }


def collapsed(u: Any, data: Tensors) -> None:
    count = len(data["to_user"].get_value())
    pm.Deterministic("tau", data["reference"] * pt.exp(-u / 2))
    sums = data["variance_sums"]
    total = sums[0] + pt.exp(-u)
    # The weighted cross-products of design and outcome, after which regression is a matter of elimination.
    products = (sums[2:] / total).sum(axis=1).reshape((count + 1, count + 1)) + data["prior_products"]
    z = pm.Normal("mean_z", shape=() if count == 1 else count)
    if count == 1:
        root = pt.sqrt(products[0, 0])
        explained, log_volume = products[0, 1] / root, pt.log(root)
        pm.Deterministic("mu", data["centre"] + data["to_user"][0, 0] * (explained + z) / root)
    else:
        root = pt.linalg.cholesky(products[:count, :count])
        explained = pt.linalg.solve_triangular(root, products[:count, count], lower=True)
        log_volume = pt.log(pt.diagonal(root)).sum()
        coefficients = data["to_user"] @ pt.linalg.solve_triangular(root.T, explained + z, lower=False)
        pm.Deterministic("mu", data["centre"] + coefficients[0])
        pm.Deterministic("slope", coefficients[1:])
    misfit = products[count, count] - pt.sum(explained**2)
    pm.Potential("log_likelihood", -((sums[1] * pt.log(total)).sum() + misfit) / 2 - log_volume)


def unit_level(data: Normal, prior: Hyperprior, spread: Any, centred: bool | None) -> None:
    # Flat priors are put on centred, scaled coefficients, so that the sampler starts near the data.
    sums, seen = data.least_squares, np.flatnonzero(data.informative[0])
    scaled = pm.Flat("scaled_coefficients", shape=1 + len(data.covariate_names))
    coefficients = sums.unit[0] * pt.dot(sums.to_user[0], scaled)
    mu = pm.Deterministic("mu", sums.centre[0] + coefficients[0])
    if prior.other is not None:
        pm.Potential("mu_prior", pm.logp(pm.Normal.dist(*prior.other), mu))
    trend = mu
    if data.covariate_names:
        trend = mu + pt.dot(data.covariates[0], pm.Deterministic("slope", coefficients[1:]))
    theta = normal_units("theta", trend, pm.Deterministic("tau", spread), bool(centred))
    pm.Normal("estimate", theta[seen], data.se[0, seen], observed=data.raw[0, seen])
