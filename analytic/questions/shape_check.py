"""Does the prior have the shape that the family assumes? And do the units vary as much as chance would make them?"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from shrinklab.analytic.base import Array, NotApplicable
from shrinklab.analytic.families import CONJUGATE, conjugate, forgoes_formulas
from shrinklab.analytic.family import Nodes
from shrinklab.analytic.likelihoods.base import Likelihood, UnitLikelihood
from shrinklab.analytic.numerics.floors import TINY
from shrinklab.analytic.populations.fitted import FittedPopulation

ALARM_LEVEL = 0.04
_PROBABILITIES = (0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98)
_REPLICATES = 199
_FEWEST_UNITS = 6
# Past these sizes a random sample of units is checked; tables of few kinds of row are cheap.
_MOST_UNITS, _MOST_ALIKE_UNITS, _FEW_KINDS = 1_000, 10_000, 100


@dataclass(frozen=True)
class ShapeCheck:
    p_value: float
    n_units: int  # how many were used
    probability: float  # the quantile of the fitted prior at which the misfit is largest
    share_below: float  # the units' mean posterior probability of lying below that quantile

    @property
    def fires(self) -> bool:
        return self.p_value <= ALARM_LEVEL


def check_shape(data: Likelihood, seed: int = 0) -> ShapeCheck:
    """A score test of one table's prior against bumps and tails, calibrated by a parametric bootstrap.

    If the prior is right, the units' posterior probabilities of lying below its q quantile average q.
    """
    if forgoes_formulas(data):
        raise NotApplicable(f"there is no such check for the {data.name} family with {data.design_words}")
    if not isinstance(data, UnitLikelihood) or type(data) not in CONJUGATE:
        raise NotApplicable(f"there is no such check for the {data.name} family")
    rng = np.random.default_rng(seed)
    data = _affordable(data, rng)
    if data.weight.sum() < _FEWEST_UNITS:
        raise NotApplicable(f"fewer than {_FEWEST_UNITS} units say nothing of the prior's shape")
    data.require_estimable()
    population = conjugate(data)
    fitted = population.maximum_likelihood()
    if population.at_boundary(fitted)[0]:
        raise NotApplicable("the fitted population is at a boundary, so it has no shape to check")
    replicates = population.replicate(fitted, _REPLICATES, rng)
    refits = conjugate(replicates).maximum_likelihood()
    # Only tables whose fit is inside the boundary are ever checked, so only those are a fair reference.
    shares, observed = _scores(data, fitted)
    scores = [observed] + [
        _scores(
            replicates.table(index),
            Nodes.equal({name: value[[index]] for name, value in refits.hyper.items()}),
        )[1]
        for index in np.flatnonzero(~conjugate(replicates).at_boundary(refits)).tolist()
    ]
    sizes = np.abs(scores - np.mean(scores, axis=0)) / np.maximum(np.std(scores, axis=0), 1e-12)
    largest, worst = sizes.max(axis=1), int(sizes[0].argmax())
    p_value = float(np.mean(largest >= largest[0] - 1e-9))
    return ShapeCheck(p_value, int(data.weight.sum()), _PROBABILITIES[worst], float(shares[worst]))


def _affordable(data: UnitLikelihood, rng: np.random.Generator) -> UnitLikelihood:
    weight = data.weight[0]
    most = _MOST_ALIKE_UNITS if len(data.distinct()[0]) <= _FEW_KINDS else _MOST_UNITS
    if weight.sum() <= most:
        return data
    chosen = rng.choice(int(weight.sum()), most, replace=False)
    return data.select(np.searchsorted(np.cumsum(weight), chosen, side="right"), np.ones(most))


def _scores(table: UnitLikelihood, nodes: Nodes) -> tuple[Array, Array]:
    rows, counts = table.collapsed()
    fitted = conjugate(table).fitted(nodes)
    assert isinstance(fitted, FittedPopulation)
    prior = fitted.priors(rows)
    points = np.concatenate([prior.quantile(probability) for probability in _PROBABILITIES], axis=-1)
    gaps = rows.update(prior, slice(None)).cdf(points)[0] - _PROBABILITIES
    total = counts @ gaps
    return total / counts.sum() + _PROBABILITIES, total / np.sqrt(np.maximum(counts @ gaps**2, TINY))


def underdispersion(data: UnitLikelihood) -> tuple[float, float]:
    """One table's variation over what chance alone gives, and the chance of its being so small."""
    if data.unit_variance(data.pooled)[0] == 0:
        return 1.0, 1.0
    (statistic,), (df,), (variance,) = data.dispersion()
    return float(statistic / df), float(special.gammainc(df**2 / variance, statistic * df / variance))
