"""The PyMC model of a population of any shape: NUTS on its hyperparameters, the units integrated out.

Importance sampling only suggests where to centre and how to scale the coordinates.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from shrinklab.analytic.base import Array, NotApplicable
from shrinklab.analytic.inference.averaging import alone
from shrinklab.analytic.parametric import candidates
from shrinklab.analytic.populations.candidate import Candidate, matched
from shrinklab.analytic.populations.shaped import Shaped
from shrinklab.analytic.settings import Settings
from shrinklab.models.collapsed import require_one_table
from shrinklab.models.families import part_of

MOST_ROWS = 20_000
# A mixture's components can trade places without any change to the population, so these need not agree
# across chains. All that the data can tell is checked.
INTERCHANGEABLE = ("z", "coordinates", "shares", "levels", "spreads")


def shaped_model(population: Shaped, settings: Settings) -> pm.Model:
    """The model of one table, with a population of one shape."""
    require_one_table(population.data)
    population.data.require_estimable()
    (candidate,) = candidates(population, settings)
    return build(candidate, *alone(population, candidate, settings.seed).coordinates)


def build(candidate: Candidate, centre: Array, covariance: Array) -> pm.Model:
    """`shares`, `levels` and `spreads` are the components; the other hyperparameters have their reported names."""
    table, scale = candidate.frame.table, candidate.frame.scale
    (rows, counts), log_marginal = table.collapsed(), part_of(table, "log_marginal")
    if rows.n_units > MOST_ROWS:
        raise NotApplicable(f"this population's PyMC model is limited to {MOST_ROWS:,} distinct rows")
    with pm.Model() as model:
        z = pm.Flat("z", shape=len(centre))
        x = pm.Deterministic("coordinates", centre + pt.dot(np.linalg.cholesky(covariance), z))[:, None]
        pm.Potential("hyperprior", candidate.log_prior(x, pt).sum())
        hyper = candidate.hyper(x, pt)
        shares, levels, spreads = (pm.Deterministic(name, hyper[name][:, 0]) for name in INTERCHANGEABLE[2:])
        own = {parameter.name: hyper[parameter.name] for parameter in candidate.shape.parameters}
        for name, value in (matched(scale, hyper, candidate.frame.size_points[:1], pt) | own).items():
            pm.Deterministic(name, value[0])
        offsets = np.zeros((1, 1))
        if table.covariate_names:
            covariates = rows.covariates[0] - candidate.frame.origin
            offsets = pt.dot(covariates, pm.Deterministic("slope", hyper["slopes"][:, 0]))[:, None]
        logs = pt.log(shares) + log_marginal(rows, levels + offsets, scale.carried(spreads, offsets, pt))
        total = pm.Deterministic("table_log_likelihood", pt.dot(counts, pt.logsumexp(logs, axis=1)))
        pm.Potential("likelihood", total.copy())  # it would rename `total` itself
    return model
