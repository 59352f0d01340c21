"""A prior times a likelihood, integrated numerically for each unit: the route that any likelihood can take."""

from collections.abc import Callable

import numpy as np

from shrinklab.analytic.base import Array
from shrinklab.analytic.kernels import Kernel
from shrinklab.analytic.numerics.floors import LOG_LIMIT, TINY
from shrinklab.analytic.scales import Scale

# A trapezoid rule in t, at centre + width * stretch * sinh(t / stretch): out to 40 widths.
_STRETCH, _STEP = 3.0, 0.5
_T = np.arange(-20, 21) * _STEP
_OFFSETS, _LOG_STEPS = _STRETCH * np.sinh(_T / _STRETCH), np.log(_STEP * np.cosh(_T / _STRETCH))
_NEWTON_STEPS = 6
# A prior this much narrower than the likelihood is a point, as far as the data can tell.
_POINT_WIDTH = 1e-5


def integrate_units(
    prior: Kernel, log_likelihood: Callable[[Array], Array], scale: Scale, own: tuple[Array, Array]
) -> tuple[Array, Array, Array]:
    """The log marginal probability, and the posterior mean and variance, as (tables, units, components).

    `own` is roughly where each unit's likelihood peaks on the line, and its precision there.
    """
    peak, own_precision = own
    prior = prior.broadcast(np.broadcast_shapes(peak.shape, prior.mean.shape, prior.variance.shape))
    line_variance = prior.variance / np.maximum(scale.stretch(prior.mean) ** 2, TINY)
    point = line_variance * own_precision < _POINT_WIDTH**2
    # Points are answered apart; any harmless distribution stands in for them meanwhile.
    harmless = scale.stretch(prior.mean) ** 2 / (1 + own_precision) / 8
    smooth = prior.matching(prior.mean, np.where(point, harmless, prior.variance))[..., None]

    def log_density(t: Array) -> Array:
        theta = scale.mean(t)
        logs = log_likelihood(theta.reshape(*t.shape[:2], -1)).reshape(t.shape)
        return np.nan_to_num(logs + smooth.line_log_density(t), nan=-1 / TINY, neginf=-1 / TINY)

    with np.errstate(all="ignore"):
        kept = 1 / (1 + line_variance * own_precision)
        centre = (
            kept * np.nan_to_num(scale.level(prior.mean), posinf=LOG_LIMIT, neginf=-LOG_LIMIT)
            + (1 - kept) * peak
        )
        width = np.sqrt(np.where(point, 1 / (1 + own_precision), line_variance * kept))
        for _ in range(_NEWTON_STEPS):
            # Differences over one width see the bulk of the density, where a derivative would see one point.
            low, middle, high = np.moveaxis(
                log_density(centre[..., None] + width[..., None] * [-1, 0, 1]), -1, 0
            )
            bend = np.clip(2 * middle - low - high, 0.25, 16)
            centre = centre + width * np.clip((high - low) / (2 * bend), -4, 4)
            width = width / np.sqrt(bend)
        t = centre[..., None] + width[..., None] * _OFFSETS
        logs = log_density(t) + _LOG_STEPS
        highest = logs.max(axis=-1)
        masses, theta = np.exp(logs - highest[..., None]), scale.mean(t)
        total = masses.sum(axis=-1)
        mean = np.vecdot(masses, theta) / total
        variance = np.vecdot(masses, (theta - mean[..., None]) ** 2) / total
        return (
            np.where(point, log_likelihood(prior.mean), highest + np.log(total * width)),
            np.where(point, prior.mean, mean),
            np.where(point, prior.variance, variance),
        )
