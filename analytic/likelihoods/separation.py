"""Covariates that separate counts: moving some slopes without end only ever raises the likelihood."""

import numpy as np

from shrinklab.analytic.base import Array, Mask

# A singular value or a movement below this, on covariates of unit scale, is rounding.
_ROUNDING = 1e-7


def separated_units(covariates: Array, lowest: Mask, highest: Mask) -> Mask:
    """The units whose mean can be pushed to its end of the scale while no other unit's fit gets worse.

    `lowest` marks the units with no events, and `highest` those with nothing else.
    """
    centred = covariates - covariates.mean(axis=0)
    design = np.column_stack([np.ones(len(centred)), centred / np.abs(centred).max(axis=0)])
    inside = design[~lowest & ~highest]
    # Only a direction that moves none of these can go on for ever. The zeros keep the matrix tall.
    _, sizes, directions = np.linalg.svd(
        np.vstack([inside, 0 * design[: design.shape[1]]]), full_matrices=False
    )
    rank = int((sizes > _ROUNDING * np.sqrt(len(inside))).sum())
    if rank == design.shape[1]:
        return np.zeros(len(design), dtype=bool)
    from scipy.optimize import linprog  # slow to import, and seldom needed

    gains = design @ directions[rank:].T * (highest.astype(float) - lowest)[:, None]
    kinds = np.unique(gains, axis=0)
    best = linprog(-kinds.sum(axis=0), A_ub=-kinds, b_ub=np.zeros(len(kinds)), bounds=(-1, 1))
    return gains @ best.x > 10 * _ROUNDING
