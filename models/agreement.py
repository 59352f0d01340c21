"""How far a sampler's draws are from `exact`, in Monte Carlo standard errors.

The quantities compared are probabilities, whose averages settle even where a mean or variance barely exists.
"""

from typing import Any

import numpy as np
from scipy import special

from shrinklab.analytic.base import Array
from shrinklab.analytic.family import Nodes
from shrinklab.analytic.inference.averaging import Average
from shrinklab.analytic.inference.exact import Quadrature
from shrinklab.analytic.inference.importance import TARGET_ERROR
from shrinklab.analytic.populations.base import Parametric
from shrinklab.models.checks import disagreement

_PROBE_UNITS = 12
_SPREAD_PROBABILITIES, _UNIT_PROBABILITIES = np.array([0.1, 0.5, 0.9]), (0.2, 0.8)
# The error in one of these probabilities by quadrature, and by importance sampling per sd of error in a mean.
_QUADRATURE_ERROR, _SAMPLING_ERROR = 3e-4, 0.6


def gap_from_quadrature(guide: Quadrature, draws: Nodes, chains: int) -> float:
    population, rule = guide.population, guide.spread
    t = rule.normal_score_positions(0, special.ndtri(_SPREAD_PROBABILITIES))
    u = rule.axis.position(np.zeros(len(t), dtype=np.intp), t)
    series, expected = _unit_probabilities(population, guide.nodes, draws)
    series = np.vstack([population.logit_shrinkage(draws.hyper) < u[:, None], series])
    expected = np.concatenate([_SPREAD_PROBABILITIES, expected])
    return disagreement(series.reshape(len(series), chains, -1), expected, _QUADRATURE_ERROR)


def gap_from_sample(population: Parametric[Any], guide: Average, draws: Nodes, chains: int) -> float:
    series, expected = _unit_probabilities(population, guide.unit_nodes, draws)
    return disagreement(
        series.reshape(len(series), chains, -1), expected, _SAMPLING_ERROR * max(guide.error, TARGET_ERROR)
    )


def _unit_probabilities(population: Parametric[Any], exact: Nodes, draws: Nodes) -> tuple[Array, Array]:
    """Some units' probabilities of lying below fixed points: at each draw, and under `exact`."""
    units = np.unique(np.linspace(0, population.data.n_units - 1, _PROBE_UNITS).astype(np.intp))
    reference, series, expected = population.posterior(exact).take(units), [], []
    for probability in _UNIT_PROBABILITIES:
        points = reference.quantile(probability).ravel()
        series.append(population.cdf_by_node(draws, units, points))
        expected.append(population.cdf_by_node(exact, units, points) @ exact.weights[0])
    return np.concatenate(series), np.concatenate(expected)
