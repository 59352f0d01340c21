"""`adaptive`: full Bayes averaged over the shapes of population, and over a trend with the units' size."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from shrinklab.analytic import parametric
from shrinklab.analytic.base import Array
from shrinklab.analytic.estimate import Estimate
from shrinklab.analytic.inference.averaging import Average, Choice, Evidence, average
from shrinklab.analytic.likelihoods.base import Likelihood, UnitLikelihood
from shrinklab.analytic.likelihoods.regression import Ridge
from shrinklab.analytic.mixture import Mixture
from shrinklab.analytic.populations.shaped import MOST_COVARIATES, Shaped
from shrinklab.analytic.populations.shapes import SHAPES, STANDARD, Shape
from shrinklab.analytic.settings import Settings
from shrinklab.analytic.sparse import methods as sparse
from shrinklab.analytic.sparse.problem import too_quiet

TREND_PROBABILITY = 0.25  # a priori, in a large table
# A small table cannot tell shapes apart, and would only pay for trying. The other shapes and the trend get no
# prior weight with this many units or fewer, not counting one per covariate, and half of theirs with the second.
FEWEST_UNITS, HALF_WEIGHT_UNITS = 5, 30


def openness(data: Likelihood) -> Array:
    """Per table, from 0 to 1: the part of their prior weight that departures from the standard model get."""
    if isinstance(data, Ridge):
        return _openness_of(data.rank) * (not sparse.too_large(data)) * ~too_quiet(data)
    if not isinstance(data, UnitLikelihood) or len(data.covariate_names) > MOST_COVARIATES:
        return np.zeros(data.n_tables)
    units = data.weight.sum(axis=1) - len(data.covariate_names)
    return _openness_of(units) * (data.unit_variance(data.pooled) > 0)


def _openness_of(units: Array) -> Array:
    spare = np.maximum(units - FEWEST_UNITS, 0)
    return spare / (spare + HALF_WEIGHT_UNITS - FEWEST_UNITS)


def averages(data: Likelihood, settings: Settings) -> bool:
    """Whether `adaptive` is more than `exact`."""
    return settings.population is None and bool(openness(data).any())


def choices_of(tried: Sequence[Shape], share: float) -> list[Choice]:
    shapes = {shape: share**shape.caution * shape.prior_weight for shape in tried}
    shapes[STANDARD] += 1 - sum(shapes.values())
    trends = {False: 1 - share * TREND_PROBABILITY, True: share * TREND_PROBABILITY}
    return [
        Choice(shape, trend, first * second)
        for shape, first in shapes.items()
        for trend, second in trends.items()
    ]


def of_one_population(exact: Estimate, settings: Settings) -> Estimate:
    """`adaptive` where there is nothing to average over."""
    return replace(
        exact, population_weights={settings.population or STANDARD.name: np.ones(exact.data.n_tables)}
    )


def _unaveraged(data: Likelihood, settings: Settings) -> Estimate:
    return of_one_population(parametric.full_bayes(data, settings), settings)


def adaptive(data: Likelihood, settings: Settings) -> Estimate:
    if not averages(data, settings):
        return _unaveraged(data, settings)
    if isinstance(data, Ridge):
        return sparse.averaged(data, openness(data), _unaveraged, settings)
    assert isinstance(data, UnitLikelihood)
    tried = [shape for shape in SHAPES.values() if settings.with_spike or not shape.has_spike]
    population = Shaped(data, tried)
    tables = [
        average(
            population,
            frame,
            choices_of(tried, share),
            settings.hyperprior,
            settings.no_effect_for(data),
            settings.seed,
        )
        for frame, share in zip(population.frames, openness(data).tolist(), strict=True)
    ]
    estimate, found = parametric.sampled(population, tables), [_evidence(table) for table in tables]
    weights = {shape.name: np.array([table.probability(shape=shape) for table in tables]) for shape in tried}
    details = {name: np.array([each[name] for each in found]) for name in found[0]}
    return replace(estimate, population_weights=weights, details={**estimate.details, **details})


def _evidence(table: Average) -> dict[str, float]:
    curve = table.nodes.hyper["curve"][0]
    return evidence_of(table, float(np.sign((curve[-1] - curve[0]).mean())))


def evidence_of(table: Evidence, direction: float) -> dict[str, float]:
    """How likely a trend is and which way it runs, and the log Bayes factors for it and for another shape."""
    return {
        "trend_probability": table.probability(trend=True),
        "trend_direction": direction,
        "trend_evidence": table.log_bayes_factor([choice.trend for choice in table.choices]),
        "shape_evidence": table.log_bayes_factor([choice.shape != STANDARD for choice in table.choices]),
    }


def with_trend_only(data: UnitLikelihood, settings: Settings) -> Mixture:
    """The step between `exact` and `adaptive` for one table: the standard shape, with a trend.

    Its components are not merged, so it serves for the moments of units with data.
    """
    population, choices = (
        Shaped(data, [STANDARD]),
        [Choice(STANDARD, False, 0.0), Choice(STANDARD, True, 1.0)],
    )
    found = average(population, population.frames[0], choices, settings.hyperprior, None, settings.seed)
    return population.fitted(found.unit_nodes).own_posterior(data)
