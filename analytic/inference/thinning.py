"""Fewer nodes for tables with many units.

Across nodes, all units' moments and distribution functions lie close to a small space. A few nodes
with new positive weights that integrate that space exactly serve as well as the whole set. The space
is learnt from probe units, and the result is checked on other units before it is used.
"""

from typing import Any

import numpy as np
from scipy import special

from shrinklab.analytic.base import Array, Index
from shrinklab.analytic.family import Nodes
from shrinklab.analytic.mixture import mixture_moments
from shrinklab.analytic.numerics.floors import TINY
from shrinklab.analytic.populations.conjugate import Conjugate

_PROBES_PER_FEATURE = 8
_MOST_FEATURE_UNITS = 20_000
# Near complete pooling the components are narrow, and the space takes more probes to learn.
_MOST_ATTEMPTS = 8
# Distribution functions are probed in both tails and the bulk, at points that move with each attempt.
_PROBE_PROBABILITIES, _PROBE_DRIFT = np.array([0.02, 0.25, 0.97]), 0.3


def thin(population: Conjugate[Any], nodes: Nodes, tolerance: float) -> Nodes:
    """Nodes that give every unit's moments (in sds) and distribution function within about `tolerance`."""
    kept = []
    for table, single_table in enumerate(population.data.tables()):
        used = np.flatnonzero(nodes.weights[table])
        hyper = {name: values[table, used][None] for name, values in nodes.hyper.items()}
        single = Nodes(nodes.weights[table, used][None], hyper, nodes.hyperprior)
        weights = _new_weights(type(population)(single_table), single, tolerance)
        kept.append(single.take(np.flatnonzero(weights)[None], weights[None, weights > 0]))
    return Nodes.stacked(kept)


def _new_weights(population: Conjugate[Any], nodes: Nodes, tolerance: float) -> Array:
    from scipy.optimize import nnls

    weights = nodes.weights[0]
    root = np.sqrt(weights)
    extreme, *ordinary = _probe_units(population, nodes)
    known = _probe_functions(population, nodes, np.union1d(extreme, ordinary[0]), 0)
    for attempt in range(1, _MOST_ATTEMPTS + 1):
        _, sizes, basis = np.linalg.svd(known * root, full_matrices=False)
        basis = basis[sizes > tolerance / 4]
        if 2 * len(basis) > len(weights):
            break
        thinned = root * nnls(basis, basis @ root, maxiter=50 * len(weights))[0]
        thinned /= thinned.sum()
        fresh = _probe_functions(
            population, nodes, np.union1d(extreme, ordinary[attempt % len(ordinary)]), attempt
        )
        known = np.concatenate([known, fresh])
        if np.abs(known @ (thinned - weights)).max() < tolerance:
            return thinned
    return weights


def _probe_units(population: Conjugate[Any], nodes: Nodes) -> list[Index]:
    """The most extreme units, then sets spread evenly, by where they lie and how the nodes move them."""
    order = np.argsort(-nodes.weights[0], kind="stable")[:12]
    few = population.posterior(nodes.take(order[None], np.full((1, len(order)), 1 / len(order))))
    mean, sd, between = (np.nan_to_num(values.ravel()) for values in (few.mean, few.sd, few.between_variance))
    with np.errstate(divide="ignore", invalid="ignore"):
        features = [mean, sd, np.nan_to_num(between / sd**2), np.nan_to_num((mean - np.median(mean)) / sd)]
    extreme = np.array([pick(feature) for feature in features for pick in (np.argmin, np.argmax)])
    sample = np.arange(0, len(mean), 1 + len(mean) // _MOST_FEATURE_UNITS)
    orders = np.stack([sample[np.argsort(feature[sample])] for feature in features])
    # Normal scores put most probes in the tails, where units are least like each other.
    scores = np.linspace(-3.5, 3.5, 4 * _PROBES_PER_FEATURE)
    places = (special.ndtr(scores) * len(sample)).astype(np.intp)
    return [extreme, *(orders[:, places[start::4]].ravel() for start in (0, 2, 1, 3))]


def _probe_functions(population: Conjugate[Any], nodes: Nodes, units: Index, turn: int) -> Array:
    """Rows of values across the nodes: a constant, and the units' moments and distribution functions."""
    weights = nodes.weights[0]
    kernel = population.components(nodes)(units).broadcast((1, len(units), len(weights)))[0]
    mean, within, between = mixture_moments(weights, kernel)
    variance = np.maximum(within + between, TINY)
    shift = (kernel.mean - mean[:, None]) / np.sqrt(variance)[:, None]
    rows = [np.ones((1, len(weights))), shift, (shift**2 + kernel.variance / variance[:, None]) / 2]
    matched = kernel.matching(mean, variance)
    for probability in _PROBE_PROBABILITIES ** (1 + _PROBE_DRIFT * (-1) ** turn * np.sqrt(turn)):
        rows.append(kernel.cdf(matched.quantile(probability)[:, None]))
    return np.nan_to_num(np.concatenate(rows), posinf=0.0)
