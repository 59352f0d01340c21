"""How well a table pins down the spread: twice the Fisher information about the log of its square.

The other hyperparameters are profiled out, so the estimate of that log has a variance of about 2 / score.
docs/information.md derives each formula.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from shrinklab.analytic.base import Array, Index
from shrinklab.analytic.estimate import Estimate
from shrinklab.analytic.families import conjugate, has_formulas
from shrinklab.analytic.family import Hyper
from shrinklab.analytic.likelihoods.base import Likelihood
from shrinklab.analytic.likelihoods.binomial import Binomial
from shrinklab.analytic.likelihoods.counts import Counts
from shrinklab.analytic.likelihoods.normal import Normal
from shrinklab.analytic.likelihoods.poisson import Poisson
from shrinklab.analytic.likelihoods.regression import Ridge
from shrinklab.analytic.populations.conjugate import Conjugate
from shrinklab.analytic.populations.counts import CountPopulation

# From this score on, doubt about the spread seldom makes the usual plug-in diverge. The study `information` chose it.
ENOUGH_INFORMATION = 30

# A count's information is worked out at this many sizes per doubling, and is nearly straight between them.
_SIZES_PER_DOUBLING = 4
# Outcomes are summed in runs, which end at these sds from the mean and grow by this factor from each end.
_RUN_ENDS, _RUN_GROWTH = np.arange(-6.0, 7.0), 1.6
# An overdispersed count has an exponential tail, of which this many lengths leave nothing.
_TAIL_LENGTHS = 25
# For differences of the log probability: small beside a unit of the logit, and large beside its rounding.
_STEP = 1e-4


def information(estimate: Estimate) -> Array | None:
    """Per table, a plug-in's score at its own estimate. None for other methods, and where none is derived."""
    data, learnt = estimate.data, estimate.learnt
    if type(data) not in _FORMULAS or not has_formulas(data):
        return None
    if learnt is None:
        known = conjugate(data).spread.name in estimate.estimated
        return information_at(data, estimate.estimated) if known else None
    if not isinstance(learnt.population, Conjugate) or learnt.nodes.weights.shape[1] > 1:
        return None
    return information_at(data, learnt.nodes.hyper)


def misleads(method: str, data: Likelihood) -> bool:
    """Whether the method often diverges however high its score, as the study `information` shows.

    Moments do not attain the Fisher information when sizes differ, and `ml` takes its fitted slopes for known.
    """
    with_slopes = isinstance(data, Normal) and bool(data.covariate_names)
    return method in ("moments", "morris") or (method == "ml" and with_slopes)


def information_at(data: Likelihood, hyper: Hyper) -> Array:
    """Per table, at one node of the standard population. It is 0 at a boundary."""
    return np.maximum(_FORMULAS[type(data)](data, hyper), 0)


def _of_estimates(data: Normal, hyper: Hyper) -> Array:
    kept = 1 - data.shrunk(np.zeros(1), hyper["tau"][:, None], slice(None))[0][..., 0]
    total = np.vecdot(kept, kept)
    if "mu" in hyper:
        return total
    # The restricted likelihood has only what the mean and the slopes leave over.
    centred = data.covariates - data.mean_covariates[:, None]
    design = np.concatenate([np.ones((*kept.shape, 1)), centred], axis=-1)
    basis = np.linalg.qr(np.sqrt(kept)[..., None] * design).Q
    weighted = kept[..., None] * basis
    return total - 2 * (weighted**2).sum(axis=(1, 2)) + ((basis.mT @ weighted) ** 2).sum(axis=(1, 2))


def _of_regression(data: Ridge, hyper: Hyper) -> Array:
    squares = data.spectrum.squares
    kept = squares / np.where(squares > 0, squares + hyper["penalty"], 1.0)
    return np.vecdot(kept, kept) - kept.sum(axis=1) ** 2 / (data.n_rows - 1)


def _of_counts(data: Counts, hyper: Hyper) -> Array:
    population, scores = conjugate(data), np.zeros(data.n_tables)
    assert isinstance(population, CountPopulation)
    means, worths = hyper["mean"][:, 0], hyper[population.size_name][:, 0]
    for table in np.flatnonzero((worths > 0) & np.isfinite(worths) & (data.unit_variance(means) > 0)):
        sizes, units = _few_sizes(data, int(table))
        matrix = _count_information(data, sizes, units, means[table], worths[table])
        scores[table] = 2 * (matrix[1, 1] - matrix[0, 1] ** 2 / matrix[0, 0])
    return scores


def _few_sizes(data: Counts, table: int) -> tuple[Array, Array]:
    """A ladder of sizes, and the units at each. A unit between two rungs is shared between them."""
    used = data.weight[table] > 0
    sizes, weight = data.precision[table, used], data.weight[table, used]
    count = 1 + int(np.ceil(_SIZES_PER_DOUBLING * np.log2(sizes.max() / sizes.min())))
    rungs = np.geomspace(sizes.min(), sizes.max(), count)
    rungs = np.unique(np.rint(rungs) if _is_bounded(data) else rungs)
    above, below = np.modf(np.interp(sizes, rungs, np.arange(len(rungs))))
    places = np.concatenate([below, np.ceil(below + above)]).astype(np.intp)
    units = np.bincount(places, np.concatenate([weight * (1 - above), weight * above]))
    return rungs[units > 0], units[units > 0]


def _is_bounded(data: Counts) -> bool:
    return bool(np.isfinite(data.scale.ends[1]))


def _count_information(data: Counts, sizes: Array, units: Array, mean: float, worth: float) -> Array:
    """The information matrix of the level and the log squared spread: the mean product of their scores."""
    rung, events, width = _outcomes(sizes, mean, worth, _is_bounded(data))
    rows = data.stand_ins(events / sizes[rung], sizes[rung], sizes[rung])
    steps = _STEP * np.array([[0, 1, -1, 0, 0], [0, 0, 0, 1, -1]])[:, None, None]
    unmoved = data.scale.component(
        np.full(steps[0].shape, data.scale.level(mean)), (np.exp(steps[1]) / worth) ** 0.5
    )
    logs = rows.log_marginal(unmoved.shifted(steps[0]), slice(None))[0]
    slopes = (logs[:, 1::2] - logs[:, 2::2]) / (2 * _STEP)
    return (slopes.T * units[rung] * width * np.exp(logs[:, 0])) @ slopes


def _outcomes(sizes: Array, mean: float, worth: float, bounded: bool) -> tuple[Index, Array, Array]:
    """A rule for sums over every outcome of each size: whose each point is, where, and its weight.

    A run of outcomes gives way to the two points with its first three moments, so short runs are exact.
    """
    expected, inflation = sizes[:, None] * mean, 1 + sizes[:, None] / worth
    sd = np.sqrt(expected * inflation * (1 - mean * bounded))
    top = (
        sizes[:, None] + 1 if bounded else np.ceil(expected + _RUN_ENDS[-1] * sd + _TAIL_LENGTHS * inflation)
    )
    growing = _RUN_GROWTH ** np.arange(np.log(top.max()) / np.log(_RUN_GROWTH)) + 0 * top
    ends = np.hstack([0 * top, top, growing, top - bounded * growing, expected + sd * _RUN_ENDS])
    ends = np.sort(np.clip(np.rint(ends), 0, top), axis=1)
    rung, run = np.nonzero(np.diff(ends))
    length = np.diff(ends)[rung, run]
    middle, reach = ends[rung, run] + (length - 1) / 2, np.sqrt((length**2 - 1) / 12)
    return np.tile(rung, 2), np.concatenate([middle - reach, middle + reach]), np.tile(length / 2, 2)


_FORMULAS: dict[type[Likelihood], Callable[[Any, Hyper], Array]] = {
    Normal: _of_estimates,
    Binomial: _of_counts,
    Poisson: _of_counts,
    Ridge: _of_regression,
}
