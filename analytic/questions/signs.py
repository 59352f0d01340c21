"""Which units surely lie on one side of a reference value: false sign rates and s-values."""

import numpy as np

from shrinklab.analytic.base import Array, Index
from shrinklab.analytic.estimate import Estimate
from shrinklab.analytic.likelihoods.base import UnitLikelihood
from shrinklab.analytic.numerics.arrays import blocks
from shrinklab.analytic.populations.shaped import Shaped


def false_sign_rates(estimate: Estimate, units: Index, band: tuple[float, float], *, ordinary: bool) -> Array:
    """For one table, the chance that each unit is not on its likelier side of the values in `band`.

    With `ordinary`, the reference stands for "like the rest", so a unit in a spike has no sign either.
    """
    data, posterior = estimate.data, estimate.posterior.take(units)
    if ordinary and isinstance(data, UnitLikelihood) and data.unit_variance(data.pooled)[0] == 0:
        return np.ones(len(units))  # with no events at all, nothing sets a unit apart from the rest
    not_above, not_below = posterior.cdf(band[1]), 1 - posterior.below(band[0])
    if ordinary:
        spike_below, spike_above = _spike_masses(estimate, units, band)
        not_above, not_below = not_above + spike_above, not_below + spike_below
    return np.clip(np.minimum(not_above, not_below), 0, 1)


def _spike_masses(estimate: Estimate, units: Index, band: tuple[float, float]) -> Array:
    """Each unit's chance of being in a spike that lies below the band, and in one above it."""
    masses, learnt = np.zeros((2, len(units))), estimate.learnt
    if learnt is None or not isinstance(population := learnt.population, Shaped):
        return masses
    nodes = learnt.unit_nodes or learnt.nodes
    spiked = np.flatnonzero(nodes.hyper["spreads"][0, 0] == 0)
    if len(spiked):
        nodes = nodes.take(spiked[None], nodes.weights[:, spiked])
        fitted = population.fitted(nodes)
        for block in blocks(len(units), fitted.shares.size):
            _, shares, prior = fitted.by_node(population.data, units[block])
            places, mass = prior.mean[0, :, : len(spiked)], shares[0, :, 0] * nodes.weights
            masses[0, block], masses[1, block] = (
                np.vecdot(mass, places < band[0]),
                np.vecdot(mass, places > band[1]),
            )
    return masses


def s_values(rates: Array, weights: Array) -> Array:
    """For each rate, the mean of those no larger: the share of wrong signs if all of them are called."""
    distinct, place = np.unique(rates, return_inverse=True)
    counts = np.bincount(place, weights)
    called = np.cumsum(counts)
    return np.where(called > 0, np.cumsum(counts * distinct) / np.where(called > 0, called, 1), distinct)[
        place
    ]
