"""Fewer components for a posterior that averages over many sampled nodes.

Components that give a few probe units much the same posterior form a group. For every unit, one distribution
with the group's weight, mean and variance then stands for it. Means and variances stay exact, and so does a
point mass that many nodes share.
"""

import numpy as np

from shrinklab.analytic.base import Array, Index, Mask
from shrinklab.analytic.likelihoods.base import UnitLikelihood
from shrinklab.analytic.likelihoods.probes import probe_units
from shrinklab.analytic.mixture import Mixture, mixture_moments
from shrinklab.analytic.numerics.arrays import blocks
from shrinklab.analytic.numerics.floors import TINY
from shrinklab.analytic.numerics.threads import on_one_thread

_PROBES = 8
_MOST_GROUPS, _FEWEST_GROUPS, _MOST_CELLS = 32, 8, 8_000_000
# A group is split until its means and sds scatter by no more than this, weighted, in posterior sds.
_SCATTER = 0.04


@on_one_thread
def merged(mixture: Mixture, data: UnitLikelihood) -> Mixture:
    """`mixture` holds the posteriors of `data`."""
    most = int(np.clip(_MOST_CELLS // data.n_units, _FEWEST_GROUPS, _MOST_GROUPS))
    if mixture.n_components <= most:
        return mixture
    found = [
        _groups(mixture, index, probe_units(table, _PROBES), most)
        for index, table in enumerate(data.tables())
    ]
    labels, points = np.stack([each[0] for each in found]), np.array([each[1] for each in found])
    n_groups = int(labels.max()) + 1
    examples, kind = data.distinct() if data.n_tables == 1 else (np.arange(data.n_units), slice(None))
    weights, means, variances = np.empty((3, data.n_tables, len(examples), n_groups))
    for block in blocks(len(examples), data.n_tables * mixture.n_components):
        shares, kernel = mixture.parts(examples[block])
        centre = np.vecdot(shares, kernel.mean)[..., None]
        gaps = kernel.mean - centre
        total, first, second = _by_group(
            labels, n_groups, shares, shares * gaps, shares * (gaps**2 + kernel.variance)
        )
        weights[:, block], total = total, np.maximum(total, TINY)
        offset = first / total
        means[:, block], variances[:, block] = centre + offset, np.maximum(second / total - offset**2, 0)
    shared = ~np.isnan(points)
    means[shared, :, 0], variances[shared, :, 0] = points[shared, None], 0
    kernel = data.conjugate(np.clip(means, *data.scale.ends, out=means), variances)
    whole = Mixture.of((*data.shape[:-1], len(examples)), kernel, weights)
    return (
        whole
        if len(examples) == data.n_units and data.n_tables > 1
        else whole.take(np.arange(len(examples))[kind])
    )


def _by_group(labels: Index, n_groups: int, *arrays: Array) -> list[Array]:
    """Each of the (tables, units, components) `arrays`, summed over the components of each group."""
    arrays = np.broadcast_arrays(labels[:, None], *arrays)[1:]
    starts = n_groups * np.arange(arrays[0][..., 0].size).reshape(len(labels), -1, 1)
    slots = (starts + labels[:, None]).ravel()
    return [
        np.bincount(slots, each.ravel(), starts.size * n_groups).reshape(len(labels), -1, n_groups)
        for each in arrays
    ]


def _groups(mixture: Mixture, table: int, probes: Index, most: int) -> tuple[Index, float]:
    """Each component's group, and the point at which group 0 lies; NaN if there is no shared point."""
    weights, kernel = mixture.parts(probes)
    shape = (max(len(weights), len(kernel.mean)), len(probes), mixture.n_components)
    weights, kernel = np.broadcast_to(weights, shape)[table], kernel.broadcast(shape)[table]
    mean, within, between = mixture_moments(weights, kernel)
    sd = np.sqrt(np.maximum(within + between, TINY))[:, None]
    features = np.concatenate([kernel.mean - mean[:, None], np.sqrt(kernel.variance)]) / np.tile(sd, (2, 1))
    weights = np.tile(weights, (2, 1))
    shared, point = _shared_point(kernel.mean, kernel.variance)

    def best_split(members: Index) -> tuple[float, Index, Index]:
        values, shares = features.take(members, axis=1), weights.take(members, axis=1)
        gaps = values - (np.vecdot(shares, values) / np.maximum(shares.sum(axis=1), TINY))[:, None]
        squares = np.vecdot(shares * gaps, gaps)
        above = gaps[squares.argmax()] > 0
        return float(squares.max()) * (0 < above.sum() < len(above)), members[above], members[~above]

    splits = [best_split(np.flatnonzero(~shared))]
    while len(splits) < most - 1:
        worst = max(range(len(splits)), key=lambda place: splits[place][0])
        if splits[worst][0] < _SCATTER**2:
            break
        splits += map(best_split, splits.pop(worst)[1:])
    labels = np.zeros(mixture.n_components, dtype=np.intp)
    for label, (_, *halves) in enumerate(splits, int(shared.any())):
        labels[np.concatenate(halves)] = label
    return labels, point


def _shared_point(means: Array, variances: Array) -> tuple[Mask, float]:
    """Which components are the point mass that recurs most, for every probe; and where it is."""
    points = (variances == 0).all(axis=0) & (means == means[0]).all(axis=0)
    places, counts = np.unique(means[0, points], return_counts=True)
    place = float(places[counts.argmax()]) if len(counts) and counts.max() > 1 else np.nan
    return points & (means[0] == place), place
