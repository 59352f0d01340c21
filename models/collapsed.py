"""Collapsed models: the units integrated out, NUTS on the hyperparameters.

Each density is written here in PyTensor, apart from the NumPy one, so sampling checks the quadrature.
The quadrature only suggests where to centre and how to scale the coordinates; their Jacobians are
counted, so a poor suggestion could slow the sampler but not change its target. Everything that
depends on the table or the hyperprior is `pm.Data`: one compiled model serves every table.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from shrinklab.analytic import exact
from shrinklab.analytic.base import Array, InputError
from shrinklab.analytic.binomial import Binomial
from shrinklab.analytic.counts import CountFamily, mean_shapes
from shrinklab.analytic.family import Family
from shrinklab.analytic.hyperprior import Hyperprior, spread_log_density
from shrinklab.analytic.normal import Normal
from shrinklab.analytic.numerics.arrays import Tally
from shrinklab.analytic.numerics.special import STIRLING_FROM
from shrinklab.analytic.poisson import Poisson
from shrinklab.analytic.ridge import Ridge
from shrinklab.models.sampling import compiled_with

type Inputs = dict[str, Array]
type Tensors = dict[str, Any]

_KNOTS = 16


def collapsed_model(data: Family, hyperprior: Hyperprior | str | None = None) -> pm.Model:
    """The collapsed model of one table. Its hyperparameters are variables under their reported names."""
    require_one_table(data)
    data.require_estimable()
    return build(data.name, inputs(data, exact.posterior(data, Hyperprior.parse(hyperprior))))


def compiled(data: Family, guide: exact.Posterior) -> Any:
    """The family's compiled model, holding this table."""
    values = inputs(data, guide)
    return compiled_with((data.name, len(data.hyper_names)), lambda: build(data.name, values), values)


def require_one_table(data: Family) -> None:
    if data.n_tables != 1:
        raise InputError(f"a PyMC model is of one table, and this batch has {data.n_tables}")


def inputs(data: Family, guide: exact.Posterior) -> Inputs:
    """The values of the model's `pm.Data`."""
    hyperprior, spread = guide.nodes.hyperprior, guide.spread
    weights = np.exp(spread.log_weight)
    centre = weights @ spread.x
    values = {
        "u_axis": [centre, np.sqrt(weights @ (spread.x - centre) ** 2)],
        "spread_prior": hyperprior.coefficients(data.log_reference[0]),
        "reference": np.exp(data.log_reference[0]),
    } | _FAMILIES[data.name][0](data, guide)
    return {name: np.array(value, dtype=float, order="C") for name, value in values.items()}


def build(family: str, values: Inputs) -> pm.Model:
    with pm.Model() as model:
        tensors = {name: pm.Data(name, value) for name, value in values.items()}
        u = pm.Deterministic(
            "logit_shrinkage", tensors["u_axis"][0] + tensors["u_axis"][1] * pm.Flat("spread_z")
        )
        pm.Potential("spread_log_prior", spread_log_density(u, tensors["spread_prior"], pt))
        _FAMILIES[family][1](u, tensors)
    return model


def log_rising(a: Any, counts: Any) -> Any:
    """log Gamma(a + counts) - log Gamma(a), by Stirling's series where the difference would cancel."""
    large = pt.maximum(a, STIRLING_FROM)
    top = large + counts
    series = (top - 0.5) * pt.log1p(counts / large) + counts * (pt.log(large) - 1 - 1 / (12 * large * top))
    return pt.switch(a < STIRLING_FROM, pt.gammaln(a + counts) - pt.gammaln(a), series)


def _tally(tally: Tally) -> Array:
    """The values in the first row and their totals below."""
    short = tally.condensed(beyond=0)
    return np.concatenate([short.values, *short.totals])


def _normal_inputs(data: Normal, guide: exact.Posterior) -> dict[str, Any]:
    regression, used = data.regression, data.informative[0]
    columns = np.column_stack([regression.design[0], regression.outcome[0]])[used]
    products = (columns[:, :, None] * columns[:, None]).reshape(len(columns), -1)
    tally = Tally.of(regression.variance[:, used], np.ones(len(columns)), *products.T)
    prior_row = np.append(*regression.prior_row(guide.nodes.hyperprior.other))
    return {
        "variance_sums": _tally(tally),
        "prior_products": np.outer(prior_row, prior_row),
        "to_user": regression.to_user[0] * regression.unit[0],
        "centre": regression.centre[0],
    }


def _normal(u: Any, data: Tensors) -> None:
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


def _mean_inputs(data: CountFamily, guide: exact.Posterior) -> dict[str, Any]:
    shapes, spread = mean_shapes(guide.nodes.hyperprior), guide.spread
    ends = spread.axis.position(np.array([0]), spread.normal_score_positions(0, np.array([-4.0, 4.0])))
    knots = np.linspace(ends[0], ends[1], _KNOTS)
    section = data.section(np.zeros(_KNOTS, dtype=np.intp), knots, shapes)
    low, middle, high = exact.mean_quantiles(section, np.array([-1.5, 0, 1.5])).T
    widths = [np.log((high - low) / 3), (high + low - 2 * middle) / (high - low)]
    return {
        "mean_shapes": shapes,
        "mean_axis": [knots / (knots[1] - knots[0]), middle, *widths],
        "knot_gap": knots[1] - knots[0],
    }


def _mean_coordinate(u: Any, data: Tensors) -> Any:
    """v from a standardised coordinate: its centre, width and skew all move with the spread."""
    knots, nearness = (
        data["mean_axis"],
        pt.special.softmax(-((u / data["knot_gap"] - data["mean_axis"][0]) ** 2)),
    )
    centre, log_width, skew = ((knots[row] * nearness).sum() for row in (1, 2, 3))
    z = pm.Flat("mean_z")
    bend, length = 0.9 * pt.tanh(2.5 * skew), pt.sqrt(z**2 + 9)
    v = centre + pt.exp(log_width) * (z + bend * (length - 3))
    first, second = data["mean_shapes"][0], data["mean_shapes"][1]
    jacobian = log_width + pt.log1p(bend * z / length)
    pm.Potential("mean_log_prior", jacobian - first * pt.softplus(-v) - second * pt.softplus(v))
    return v


def _summed_rising(a: Any, tally: Any) -> Any:
    return (tally[1] * log_rising(a, tally[0])).sum()


def _binomial_inputs(data: Binomial, guide: exact.Posterior) -> dict[str, Any]:
    tallies = zip(("successes", "failures", "trials"), data.tallies, strict=True)
    return _mean_inputs(data, guide) | {name: _tally(tally) for name, tally in tallies}


def _binomial(u: Any, data: Tensors) -> None:
    v = _mean_coordinate(u, data)
    mean = pm.Deterministic("mean", pt.sigmoid(v))
    size = pm.Deterministic("concentration", pt.exp(u) / data["reference"] ** 2)
    rising = _summed_rising(mean * size, data["successes"]) + _summed_rising(
        pt.sigmoid(-v) * size, data["failures"]
    )
    pm.Potential("log_likelihood", rising - _summed_rising(size, data["trials"]))


def _poisson_inputs(data: Poisson, guide: exact.Posterior) -> dict[str, Any]:
    return _mean_inputs(data, guide) | {
        "counts": _tally(data.count_tally),
        "exposures": _tally(data.exposure_tally),
    }


def _poisson(u: Any, data: Tensors) -> None:
    v = _mean_coordinate(u, data)
    pm.Deterministic("mean", pt.exp(v) * data["reference"] ** 2)
    shape = pm.Deterministic("shape", pt.exp(u + v))
    exposures, units, events = (data["exposures"][row] for row in range(3))
    logs = pt.log1p(exposures * pt.exp(-u))
    pm.Potential(
        "log_likelihood",
        _summed_rising(shape, data["counts"]) - ((shape * units + events) * logs + events * u).sum(),
    )


def _ridge_inputs(data: Ridge, guide: exact.Posterior) -> dict[str, Any]:
    df, prior_squares = data.noise_prior(guide.nodes.hyperprior)
    squares = data.spectrum.squares / data.typical_square[0]
    return {
        "directions": _tally(Tally.of(squares, np.ones(squares.shape), data.along**2)),
        "noise": [df, data.rss[0] + prior_squares],
    }


def _ridge(u: Any, data: Tensors) -> None:
    pm.Deterministic("penalty", pt.exp(u) / data["reference"] ** 2)
    squares, directions, along = (data["directions"][row] for row in range(3))
    signal = squares * pt.exp(-u)
    misfit = data["noise"][1] + (along / (1 + signal)).sum()
    pm.Potential(
        "log_likelihood", -((directions * pt.log1p(signal)).sum() + data["noise"][0] * pt.log(misfit)) / 2
    )


_FAMILIES: dict[
    str, tuple[Callable[[Any, exact.Posterior], dict[str, Any]], Callable[[Any, Tensors], None]]
] = {
    "normal": (_normal_inputs, _normal),
    "binomial": (_binomial_inputs, _binomial),
    "poisson": (_poisson_inputs, _poisson),
    "ridge": (_ridge_inputs, _ridge),
}
