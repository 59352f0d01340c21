"""A few units that stand for a table, for checking an approximation before it is used on all."""

import numpy as np

from shrinklab.analytic.base import Index
from shrinklab.analytic.likelihoods.base import UnitLikelihood
from shrinklab.analytic.numerics.floors import TINY

_MOST_SEARCHED = 3_000


def outlying_units(table: UnitLikelihood, count: int) -> Index:
    """The `count` units furthest out on each side: in standard errors, and by their values."""
    if table.n_units <= 4 * count:
        return np.arange(table.n_units)
    raw, precision = table.raw[0], table.precision[0]
    gap = (raw - np.median(raw)) * table.informative[0]
    # A noisy unit's value says little, so it counts for less in the second order too.
    orders = gap * np.sqrt(precision), gap * precision / (precision + table.typical_precision[0] / 4)
    return np.unique([np.argpartition(sign * order, count)[:count] for order in orders for sign in (-1, 1)])


def probe_units(table: UnitLikelihood, count: int) -> Index:
    """Units of one table, each as unlike the earlier ones as can be in value, size and covariates."""
    if table.n_units <= count:
        return np.arange(table.n_units)
    seen, raw, precision = table.informative[0], table.raw[0], table.precision[0]
    if not seen.any():
        return np.arange(count)
    sample = np.flatnonzero(seen)[:: 1 + seen.sum() // _MOST_SEARCHED]
    gap = (raw - np.median(raw[sample])) * np.sqrt(precision)
    sizes = np.log(np.where(seen, precision, precision[seen].min() / 2))
    columns = [gap, sizes, *table.covariates[0].T]
    extremes = [pick(column) for column in columns for pick in (np.argmin, np.argmax)]
    units = np.union1d(sample, [*extremes, seen.argmin()])
    # Value counts for more than size, and the bulk keeps its share beside a far outlier.
    features = np.stack([column[units] for column in columns])
    features[1:] -= features[1:].mean(axis=1, keepdims=True)
    varied = np.ptp(features[1:], axis=1, keepdims=True) > 0
    features[1:] /= 2 * np.where(varied, features[1:].std(axis=1, keepdims=True), np.inf)
    features[0] = 3 * np.arcsinh(features[0] / max(4 * np.abs(features[0]).mean(), TINY))
    chosen, distance = [], (features**2).sum(axis=0) * -1.0
    for turn in range(count):
        chosen.append(int(distance.argmax()))
        fresh = ((features - features[:, chosen[-1], None]) ** 2).sum(axis=0)
        distance = np.minimum(distance, fresh) if turn else fresh
    return np.unique(units[chosen])
