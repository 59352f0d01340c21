"""Robbins' formula for X | mu ~ Poisson(mu) at equal exposures.

For any prior with marginal probabilities g, ``E[mu | X = x] = (x + 1) g(x + 1) / g(x)``.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from shrinklab.analytic.base import Array


def posterior_mean(at: ArrayLike, log_marginal: Callable[[Array], Array]) -> Array:
    """Robbins' formula, ``(x + 1) g(x + 1) / g(x)``.

    Parameters
    ----------
    at
        The counts x.
    log_marginal
        log g, elementwise and up to a constant.
    """
    at = np.asarray(at, float)
    return (at + 1) * np.exp(log_marginal(at + 1) - log_marginal(at))


def gamma_posterior_mean(at: ArrayLike, shape: ArrayLike, rate: ArrayLike) -> Array:
    """Robbins' formula for a Gamma(shape, rate) prior: ``(x + shape) / (rate + 1)``."""
    return (np.asarray(at, float) + np.asarray(shape, float)) / (np.asarray(rate, float) + 1)


def discrete_posterior_mean(at: ArrayLike, atoms: ArrayLike, weights: ArrayLike) -> Array:
    """Robbins' formula for a prior on finitely many points.

    Parameters
    ----------
    at
        Counts, shape (..., M), or one count.
    atoms, weights
        The prior's support and masses, shape (..., J).
    """
    atoms, weights = np.asarray(atoms, float), np.asarray(weights, float)
    if np.ndim(at):
        atoms, weights = atoms[..., None, :], weights[..., None, :]
    with np.errstate(divide="ignore"):
        log_joint = np.log(weights) + special.xlogy(np.asarray(at, float)[..., None], atoms) - atoms
    return np.sum(special.softmax(log_joint, axis=-1) * atoms, axis=-1)


def empirical_rule(
    counts: ArrayLike, at: ArrayLike | None = None, frequency: ArrayLike | None = None
) -> Array:
    """Robbins' estimate, ``(x + 1) N(x + 1) / N(x)``, where N(x) is the number of counts equal to x.

    Parameters
    ----------
    counts
        Shape (..., K).
    at
        Where to evaluate the rule: shape (..., M), (M,) or a single count. By default, at each count.
    frequency
        How many units each count stands for; broadcasts against `counts`.

    Returns
    -------
    Array
        NaN where N(x) = 0, and 0 where N(x + 1) = 0, so always at the largest count. The rule need not
        increase with x. The work is that of sorting, whatever the size of the counts.
    """
    counts = np.asarray(counts, float)
    points = counts if at is None else np.atleast_1d(np.asarray(at, float))
    weights = np.asarray(1.0 if frequency is None else frequency, float)
    batch = np.broadcast_shapes(counts.shape[:-1], points.shape[:-1], weights.shape[:-1])
    problem = np.arange(np.prod(batch, dtype=int)).reshape(*batch, 1)
    levels = np.unique(counts)

    # One integer per (problem, distinct count) lets a single sort tally every problem.
    keys, weights = np.broadcast_arrays(problem * levels.size + np.searchsorted(levels, counts), weights)
    seen, position = np.unique(keys.ravel(), return_inverse=True)
    totals = np.bincount(position, weights.ravel())

    def tally(values: Array) -> Array:
        level = np.minimum(np.searchsorted(levels, values), levels.size - 1)
        wanted = problem * levels.size + level
        found = np.minimum(np.searchsorted(seen, wanted), seen.size - 1)
        return np.where((levels[level] == values) & (seen[found] == wanted), totals[found], 0.0)

    here = tally(points)
    rule = (points + 1) * tally(points + 1) / np.where(here > 0, here, np.nan)
    return rule if at is None or np.ndim(at) else rule[..., 0]
