"""A few of many weighted points, with new weights that keep the means of some features."""

import numpy as np

from shrinklab.analytic.base import Array, Index
from shrinklab.analytic.numerics.arrays import evenly_weighted
from shrinklab.analytic.numerics.floors import TINY


def few_standing_for(
    features: Array,
    weights: Array,
    rng: np.random.Generator,
    *,
    pool_sizes: tuple[int, ...],
    negligible: float,
    tolerance: float,
) -> tuple[Index, Array] | None:
    """The chosen columns of `features` and their weights, which add up to 1 as `weights` do.

    Combinations of features with an sd under `negligible` are left to chance. None if some mean is off by
    more than `tolerance`.
    """
    from scipy.optimize import nnls

    features = features - (features @ weights)[:, None]
    # Points that lie far out in some feature are the hardest to do without.
    reach = np.einsum("ij,ij->j", features, features)
    chance = weights * (1 + reach / max(reach @ weights, TINY))
    for pool_size in pool_sizes:
        pool, copies = np.unique(evenly_weighted(chance, pool_size, rng.random()), return_counts=True)
        root = np.sqrt(copies * weights[pool] / chance[pool] * chance.sum() / pool_size)
        scaled = features[:, pool] * root
        squares, directions = np.linalg.eigh(scaled @ scaled.T)
        seen = squares > negligible**2
        system = np.vstack([(directions[:, seen] / np.sqrt(squares[seen])).T @ scaled, root])
        try:
            found = root * nnls(system, np.eye(len(system))[-1], maxiter=50 * len(pool))[0]
        except RuntimeError:  # out of steps
            continue
        found /= found.sum()
        if np.abs(features[:, pool] @ found).max() < tolerance:
            return pool[found > 0], found[found > 0]
    return None
