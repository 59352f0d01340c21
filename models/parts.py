"""Pieces of PyTensor that several families' models share."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from shrinklab.analytic.base import Array, NotApplicable
from shrinklab.analytic.inference import exact
from shrinklab.analytic.likelihoods.counts import Counts
from shrinklab.analytic.numerics.arrays import Tally
from shrinklab.analytic.numerics.special import STIRLING_FROM
from shrinklab.analytic.populations.counts import CountPopulation
from shrinklab.analytic.scales import logit_beta_log_density

type Inputs = dict[str, Array]
type Tensors = dict[str, Any]

_KNOTS = 16
# The mean's coordinate bends by at most this, over about this many sds, to follow the posterior's skew.
_MOST_BEND, _BEND_PER_SKEW, _BEND_LENGTH = 0.9, 2.5, 3.0


def log_rising(a: Any, counts: Any) -> Any:
    """log Gamma(a + counts) - log Gamma(a), by Stirling's series where the difference would cancel."""
    large = pt.maximum(a, STIRLING_FROM)
    top = large + counts
    series = (top - 0.5) * pt.log1p(counts / large) + counts * (pt.log(large) - 1 - 1 / (12 * large * top))
    return pt.switch(a < STIRLING_FROM, pt.gammaln(a + counts) - pt.gammaln(a), series)


def stacked_tally(tally: Tally) -> Array:
    """The values in the first row and their totals below."""
    short = tally.condensed(beyond=0)
    return np.concatenate([short.values, *short.totals])


def mean_inputs(guide: exact.Quadrature) -> dict[str, Any]:
    beta, spread = guide.nodes.hyperprior.mean_prior, guide.spread
    ends = spread.axis.position(np.array([0]), spread.normal_score_positions(0, np.array([-4.0, 4.0])))
    assert isinstance(guide.population, CountPopulation)
    knots = np.linspace(ends[0], ends[1], _KNOTS)
    section = guide.population.section(np.zeros(_KNOTS, dtype=np.intp), knots, beta)
    low, middle, high = exact.mean_quantiles(section, np.array([-1.5, 0, 1.5])).T
    widths = [np.log((high - low) / 3), (high + low - 2 * middle) / (high - low)]
    return {
        "mean_beta": beta,
        "mean_axis": [knots / (knots[1] - knots[0]), middle, *widths],
        "knot_gap": knots[1] - knots[0],
    }


def mean_coordinate(u: Any, data: Tensors) -> Any:
    """v from a standardised coordinate: its centre, width and skew all move with the spread."""
    knots, nearness = (
        data["mean_axis"],
        pt.special.softmax(-((u / data["knot_gap"] - data["mean_axis"][0]) ** 2)),
    )
    centre, log_width, skew = ((knots[row] * nearness).sum() for row in (1, 2, 3))
    z = pm.Flat("mean_z")
    bend, length = _MOST_BEND * pt.tanh(_BEND_PER_SKEW * skew), pt.sqrt(z**2 + _BEND_LENGTH**2)
    v = centre + pt.exp(log_width) * (z + bend * (length - _BEND_LENGTH))
    jacobian = log_width + pt.log1p(bend * z / length)
    pm.Potential("mean_log_prior", jacobian + logit_beta_log_density(v, data["mean_beta"], pt))
    return v


def summed_rising(a: Any, tally: Any) -> Any:
    return (tally[1] * log_rising(a, tally[0])).sum()


def normal_units(name: str, mean: Any, sd: Any, centred: bool) -> Any:
    if centred:
        return pm.Normal(name, mean, sd, dims="unit")
    return pm.Deterministic(name, mean + sd * pm.Normal("offset", dims="unit"), dims="unit")


def each_unit(data: Counts, centred: bool | None) -> tuple[Any, Array, Array]:
    """For a unit-level model: the places of the units with data, their events and their sizes."""
    if centred is False:
        raise NotApplicable(f"the {data.name} family has no non-centred form")
    copies = data.frequency[0].astype(np.intp)
    events, sizes = np.repeat(data.events[0], copies), np.repeat(data.precision[0], copies)
    return np.flatnonzero(sizes), events[sizes > 0], sizes[sizes > 0]
