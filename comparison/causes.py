"""Why the plug-in differs from the recommended answer: a walk from one to the other, a step for each shortcut."""

from itertools import pairwise

import numpy as np

from shrinklab.analytic.adaptive import with_trend_only
from shrinklab.analytic.base import Array
from shrinklab.analytic.likelihoods.base import UnitLikelihood
from shrinklab.analytic.multilevel import methods as multilevel
from shrinklab.analytic.multilevel.design import Multilevel
from shrinklab.analytic.settings import Settings
from shrinklab.comparison.fit import Fit
from shrinklab.comparison.judgement import kind_weights

SPREAD, LIKELIHOOD, SIZE, SHAPE = "spread", "likelihood", "size", "shape"
# A trend or another shape counts towards the verdict only if the data favour it by this Bayes factor.
CLEAR_EVIDENCE = 10.0
_EVIDENCE = {SIZE: "trend_evidence", SHAPE: "shape_evidence"}
_NEGLIGIBLE_TREND = 0.005


def evident(recommended: Fit, bayes_factor: float = CLEAR_EVIDENCE) -> list[str]:
    """Which of size and shape the data clearly speak for."""
    details = recommended.details
    return [cause for cause, key in _EVIDENCE.items() if details.get(key, -np.inf) >= np.log(bayes_factor)]


def causes(plug_in: Fit, exact: Fit, baseline: Fit, recommended: Fit, settings: Settings) -> dict[str, float]:
    """Each cause's share of the walk. A step's length is the root mean square change of the units' means and sds."""
    start, shortcut, standard, end = (
        np.stack([fit.distinct.mean, fit.distinct.sd]) for fit in (plug_in, exact, baseline, recommended)
    )
    weight = kind_weights(exact.source.data)[1] * np.isfinite([shortcut[1], standard[1], end[1]]).all(axis=0)
    used = (weight > 0) & (end[1] > 0)
    stops = [start, shortcut, standard, _with_trend(standard, recommended, settings), end]
    # A unit in a spike has almost no sd under the recommended answer, and would swamp the rest.
    scale = np.maximum(end[1], standard[1])[used]
    lengths = [
        np.sqrt((((after[:, used] - before[:, used]) / scale) ** 2).sum(axis=0) @ weight[used])
        for before, after in pairwise(stops)
    ]
    return {
        cause: float(length / (sum(lengths) or 1))
        for cause, length in zip((SPREAD, LIKELIHOOD, SIZE, SHAPE), lengths, strict=True)
    }


def _with_trend(standard: Array, recommended: Fit, settings: Settings) -> Array:
    """Means and sds under the standard shape, with a trend as likely as the recommended answer finds it."""
    data, chance = recommended.estimate.data, recommended.details.get("trend_probability", 0.0)
    if chance < _NEGLIGIBLE_TREND:
        return standard
    assert isinstance(data, UnitLikelihood)
    found = (
        multilevel.with_trend_only(data, settings).posterior
        if isinstance(data, Multilevel)
        else with_trend_only(data, settings)
    )
    trended = found.take(data.distinct()[0])
    with np.errstate(invalid="ignore"):
        gap = trended.mean - standard[0]
        variance = chance * trended.sd**2 + (1 - chance) * standard[1] ** 2 + chance * (1 - chance) * gap**2
        return np.stack([standard[0] + chance * gap, np.sqrt(variance)])
