"""Methods that are formulas of the data, not mixtures over hyperparameters."""

import numpy as np

from shrinklab.analytic.base import Array, NotApplicable
from shrinklab.analytic.closed_forms import proportion, robbins, stein
from shrinklab.analytic.estimate import Estimate, Values
from shrinklab.analytic.family import Nodes
from shrinklab.analytic.kernels import Bell
from shrinklab.analytic.likelihoods.base import Likelihood, UnitLikelihood
from shrinklab.analytic.likelihoods.binomial import Binomial
from shrinklab.analytic.likelihoods.normal import Normal
from shrinklab.analytic.likelihoods.poisson import Poisson
from shrinklab.analytic.likelihoods.regression import Ridge
from shrinklab.analytic.mixture import Mixture
from shrinklab.analytic.numerics.floors import TINY
from shrinklab.analytic.numerics.solve import find_root
from shrinklab.analytic.populations.free_form import require_no_covariates
from shrinklab.analytic.populations.normal import NormalPopulation
from shrinklab.analytic.settings import Settings


def raw(data: Likelihood, settings: Settings) -> Estimate:
    """No shrinkage, with exact confidence limits."""
    mean, sd, (lower, upper) = data.unshrunk()
    laws = Mixture.of(data.shape, lower), Mixture.of(data.shape, upper)
    return Estimate(data, Values(_where_observed(data, mean), _where_observed(data, sd), laws))


def _where_observed(data: Likelihood, values: Array, elsewhere: Array | float = np.nan) -> Array:
    return np.where(data.informative, values, elsewhere).reshape(data.shape)


def james_stein(data: Normal | Ridge, settings: Settings) -> Estimate:
    """The positive-part rule."""
    centre: Array | float
    if isinstance(data, Ridge):
        if data.n_units < 3:
            raise NotApplicable("James-Stein needs at least 3 predictors")
        values, _, df = data.least_squares()
        centre, dimension = 0.0, np.full(data.n_tables, float(data.n_units))
        statistic = np.vecdot(data.along, data.along) / (data.rss / (df + 2))
    else:
        _require_equal(data, "James-Stein needs equal standard errors; 'morris' extends it to unequal ones")
        _require_spare_units(data, "James-Stein")
        values = data.raw
        centre = (
            NormalPopulation(data)
            .posterior(Nodes.equal({"tau": np.zeros(data.n_tables)}))
            .mean.reshape(values.shape)
        )
        dimension, statistic = data.residual_df, data.least_squares.cochran()[0]
    factor = stein.james_stein_factor(np.maximum(statistic, TINY), dimension, positive=True)
    shrunk = centre + factor[:, None] * data.informative * (values - centre)
    return Estimate(
        data, Values.only(shrunk.reshape(data.shape)), boundary=factor == 0, details={"factor": factor}
    )


def morris(data: Normal, settings: Settings) -> Estimate:
    """Morris (1983): shrink a little less, and widen for the estimated mean and shrinkage."""
    _require_spare_units(data, "Morris's correction")
    sums, df, tables = data.least_squares, data.residual_df, np.arange(data.n_tables)
    spread = np.zeros(data.n_tables)
    varied = np.flatnonzero(sums.morris_excess(tables, spread, df) > 0)
    if len(varied):
        lower, upper = (-end[varied] for end in sums.turning_range(None)[::-1])
        lower, upper = lower - 30, upper + np.log(data.n_units)
        log_spread = find_root(
            lambda rows, x: (sums.morris_excess(varied[rows], np.exp(x), df), None),
            (lower + upper) / 2,
            lower,
            upper,
            tolerance=1e-11,
            secant_from=(upper, sums.morris_excess(varied, np.exp(upper), df)),
        )
        spread[varied] = np.exp(log_spread)
    tau = data.typical_se * np.sqrt(spread)
    nodes = Nodes.equal({"tau": tau})
    new_unit = NormalPopulation(data).fitted(nodes).priors(data)
    centre, between, df = new_unit.mean[..., 0], tau[:, None] ** 2, df[:, None]
    trend_variance = new_unit.variance[..., 0] - between
    noise = np.where(data.informative, data.se, 1.0) ** 2
    weights = data.informative / (noise + between)
    shrinkage = (df - 2) / df * noise * weights
    typical_total = data.weight.sum(axis=1, keepdims=True) / weights.sum(axis=1, keepdims=True)
    shrinkage_variance = 2 / (df - 2) * shrinkage**2 * typical_total * weights
    variance = (
        noise * (1 - shrinkage * (1 - weights * trend_variance))
        + shrinkage_variance * (data.raw - centre) ** 2
    )
    law = Bell(
        np.where(data.informative, data.raw - shrinkage * (data.raw - centre), centre)[..., None],
        np.sqrt(np.where(data.informative, variance, new_unit.variance[..., 0]))[..., None],
    )
    estimated = NormalPopulation(data).pinned(nodes).hyper
    return Estimate(data, Mixture.of(data.shape, law), estimated=estimated, boundary=tau == 0)


def minimax(data: Binomial, settings: Settings) -> Estimate:
    values = proportion.minimax_estimate(data.events, np.maximum(data.precision, 1))
    return Estimate(data, Values.only(_where_observed(data, values, 0.5)))


def robbins_rule(data: Poisson, settings: Settings) -> Estimate:
    """The textbook rule. It gives 0 wherever no unit has the next count; those units are flagged."""
    require_no_covariates(data)
    _require_equal(data, "Robbins's rule needs equal exposures; 'npmle' has no such limit")
    values = robbins.empirical_rule(data.events, frequency=data.weight) / data.typical_precision[:, None]
    values = _where_observed(data, values, data.pooled[:, None])
    return Estimate(data, Values.only(values), flagged=~(values > 0))


def _require_equal(data: UnitLikelihood, message: str) -> None:
    smallest, largest = data.precision_range
    if (largest > smallest * (1 + 1e-9)).any():
        raise NotApplicable(message)


def _require_spare_units(data: Normal, method: str) -> None:
    if (data.residual_df < 3).any():
        raise NotApplicable(f"{method} needs at least {len(data.covariate_names) + 4} units with data")
