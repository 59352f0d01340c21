"""Methods that are formulas of the data, not mixtures over hyperparameters."""

import numpy as np

from shrinklab.analytic.base import Array, NotApplicable
from shrinklab.analytic.binomial import Binomial
from shrinklab.analytic.closed_forms import proportion, robbins, stein
from shrinklab.analytic.counts import CountFamily
from shrinklab.analytic.estimate import Estimate, Values
from shrinklab.analytic.family import Family, Nodes, UnitFamily
from shrinklab.analytic.kernels import Bell
from shrinklab.analytic.mixture import Mixture
from shrinklab.analytic.normal import Normal
from shrinklab.analytic.numerics.solve import find_root
from shrinklab.analytic.poisson import Poisson
from shrinklab.analytic.ridge import Ridge
from shrinklab.analytic.settings import Settings


def raw(data: Family, settings: Settings) -> Estimate:
    """No shrinkage, with exact confidence limits."""
    if isinstance(data, Ridge):
        mean, unscaled, df = _least_squares(data)
        law = Bell(mean[..., None], np.sqrt(unscaled * (data.rss / df)[:, None])[..., None], df)
        limits = Mixture.of(data.shape, law)
        return Estimate(data, Values(limits.mean, law.scale.reshape(data.shape), (limits, limits)))
    assert isinstance(data, UnitFamily)
    sd = np.sqrt(data.unit_variance(data.raw) / np.where(data.informative, data.precision, 1.0))
    if isinstance(data, CountFamily):
        lower, upper = data.confidence_laws()
    else:
        lower = upper = Bell(data.raw[..., None], sd[..., None])
    laws = Mixture.of(data.shape, lower), Mixture.of(data.shape, upper)
    return Estimate(data, Values(_where_observed(data, data.raw), _where_observed(data, sd), laws))


def _where_observed(data: Family, values: Array, elsewhere: Array | float = np.nan) -> Array:
    return np.where(data.informative, values, elsewhere).reshape(data.shape)


def _least_squares(data: Ridge) -> tuple[Array, Array, int]:
    """The coefficients, their variances over sigma^2, and the residual degrees of freedom."""
    df = data.n_rows - 1 - data.n_units
    if df < 1:
        raise NotApplicable(
            f"least squares on {data.n_units} predictors needs at least {data.n_units + 2} rows"
        )
    if (data.rank < data.n_units).any():
        raise NotApplicable("least squares has no single answer: some predictors follow from the others")
    weights = data.spectrum.loadings * data.spectrum.inverse_singular[:, None]
    return np.matvec(weights, data.along), np.vecdot(weights, weights), df


def james_stein(data: Normal | Ridge, settings: Settings) -> Estimate:
    """The positive-part rule."""
    centre: Array | float
    if isinstance(data, Ridge):
        if data.n_units < 3:
            raise NotApplicable("James-Stein needs at least 3 predictors")
        values, _, df = _least_squares(data)
        centre, dimension = 0.0, np.full(data.n_tables, float(data.n_units))
        statistic = np.vecdot(data.along, data.along) / (data.rss / (df + 2))
    else:
        _require_equal(data, "James-Stein needs equal standard errors; 'morris' extends it to unequal ones")
        _require_spare_units(data, "James-Stein")
        values, centre = (
            data.raw,
            data.components(Nodes.equal({"tau": np.zeros(data.n_tables)}))(slice(None)).mean[..., 0],
        )
        dimension, statistic = data.residual_df, data.regression.cochran()[0]
    factor = stein.james_stein_factor(np.maximum(statistic, 1e-300), dimension, positive=True)
    shrunk = centre + factor[:, None] * data.informative * (values - centre)
    return Estimate(
        data, Values.only(shrunk.reshape(data.shape)), boundary=factor == 0, details={"factor": factor}
    )


def morris(data: Normal, settings: Settings) -> Estimate:
    """Morris (1983): shrink a little less, and widen for the estimated mean and shrinkage."""
    _require_spare_units(data, "Morris's correction")
    regression, df, tables = data.regression, data.residual_df, np.arange(data.n_tables)
    spread = np.zeros(data.n_tables)
    varied = np.flatnonzero(regression.morris_excess(tables, spread, df) > 0)
    if len(varied):
        lower, upper = (-end[varied] for end in regression.turning_range(None)[::-1])
        lower, upper = lower - 30, upper + np.log(data.n_units)
        log_spread = find_root(
            lambda rows, x: (regression.morris_excess(varied[rows], np.exp(x), df), None),
            (lower + upper) / 2,
            lower,
            upper,
            tolerance=1e-11,
            secant_from=(upper, regression.morris_excess(varied, np.exp(upper), df)),
        )
        spread[varied] = np.exp(log_spread)
    tau = data.typical_se * np.sqrt(spread)
    nodes = Nodes.equal({"tau": tau})
    new_unit = data.population(nodes, data)(slice(None))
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
    estimated = data.with_known_mean(nodes).hyper
    return Estimate(data, Mixture.of(data.shape, law), estimated=estimated, boundary=tau == 0)


def minimax(data: Binomial, settings: Settings) -> Estimate:
    values = proportion.minimax_estimate(data.events, np.maximum(data.precision, 1))
    return Estimate(data, Values.only(_where_observed(data, values, 0.5)))


def robbins_rule(data: Poisson, settings: Settings) -> Estimate:
    """The textbook rule. It gives 0 wherever no unit has the next count; those units are flagged."""
    _require_equal(data, "Robbins's rule needs equal exposures; 'npmle' has no such limit")
    values = robbins.empirical_rule(data.events, frequency=data.weight) / data.typical_size[:, None]
    values = _where_observed(data, values, data.pooled[:, None])
    return Estimate(data, Values.only(values), flagged=~(values > 0))


def _require_equal(data: UnitFamily, message: str) -> None:
    smallest, largest = data.size_range
    if (largest > smallest * (1 + 1e-9)).any():
        raise NotApplicable(message)


def _require_spare_units(data: Normal, method: str) -> None:
    if (data.residual_df < 3).any():
        raise NotApplicable(f"{method} needs at least {len(data.coefficient_names) + 3} units with data")
