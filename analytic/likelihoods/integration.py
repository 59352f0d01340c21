"""A prior times a likelihood, integrated numerically for each unit: the route that any likelihood can take."""

from collections.abc import Callable

import numpy as np

from shrinklab.analytic.base import Array, Mask
from shrinklab.analytic.kernels import Kernel
from shrinklab.analytic.numerics.arrays import blocks
from shrinklab.analytic.numerics.floors import HUGE, LOG_LIMIT, TINY
from shrinklab.analytic.scales import Scale

# A trapezoid rule in t, at centre + width * stretch * sinh(t / stretch): out to 40 widths.
_STRETCH, _STEP = 3.0, 0.4
_T = np.arange(-25, 26) * _STEP
_OFFSETS, _LOG_STEPS = _STRETCH * np.sinh(_T / _STRETCH), np.log(_STEP * np.cosh(_T / _STRETCH))
# The search for the centre ends when it moves by under half a width, and the width by under half itself.
_MOST_STEPS, _SETTLED = 80, 0.5
# On a logit or a log: the longest step over which a quadratic is a guide, and the widest that a bulk can be.
_LONGEST_STEP, _WIDEST = 2.0, 1.5
# With less than this share of the mass at the rule's last point, there is no tail beyond it.
_SLIGHT_MASS = 1e-8
# A prior this much narrower than the likelihood is a point, as far as the data can tell.
_POINT_WIDTH = 1e-5
# Data far away can move even that. But under this share of its level, floating point cannot resolve a width.
_FINEST_WIDTH = 1e-9


def integrate_units(
    prior: Kernel, log_likelihood: Callable[[Array], Array], scale: Scale, own: tuple[Array, Array]
) -> tuple[Array, Array, Array]:
    """The log marginal probability, and the posterior mean and variance, as (tables, units, components).

    `own` is roughly where each unit's likelihood peaks on the line, and its precision there.
    """
    shape = np.broadcast_shapes(own[0].shape, prior.mean.shape, prior.variance.shape)
    prior, found = prior.broadcast(shape), np.empty((3, *shape))
    for block in blocks(shape[-1], shape[0] * shape[1] * len(_T)):
        found[..., block] = _integrate_block(prior[..., block], log_likelihood, scale, own)
    return found[0], found[1], found[2]


def _integrate_block(
    prior: Kernel, log_likelihood: Callable[[Array], Array], scale: Scale, own: tuple[Array, Array]
) -> tuple[Array, Array, Array]:
    peak, own_precision = own
    line_variance = prior.variance / np.maximum(scale.stretch(prior.mean) ** 2, TINY)
    bounded = np.isfinite(scale.reach)
    with np.errstate(all="ignore"):
        level = np.nan_to_num(scale.level(prior.mean), posinf=LOG_LIMIT, neginf=-LOG_LIMIT)
        ratio, conflict = line_variance * own_precision, (peak - level) ** 2 * own_precision
    unresolved = line_variance <= (_FINEST_WIDTH * (np.abs(level) + bounded)) ** 2
    point = ratio * np.where(unresolved, 1, 1 + conflict) < _POINT_WIDTH**2
    # Points are answered apart; any harmless distribution stands in for them meanwhile.
    harmless = scale.stretch(prior.mean) ** 2 / (1 + own_precision) / 8
    smooth = prior.matching(prior.mean, np.where(point, harmless, prior.variance))[..., None]

    def log_density(t: Array) -> Array:
        theta = scale.mean(t)
        logs = log_likelihood(theta.reshape(*t.shape[:2], -1)).reshape(t.shape)
        return np.fmax(logs + smooth.line_log_density(t), -HUGE)

    def log_tilted(t: Array) -> Array:
        # A gamma of tiny shape is a long plateau on the line, which ends in a cliff. Times the stretch it
        # is a bump at the cliff, where the points must be dense and where the moments come from.
        return log_density(t) + scale.log_stretch(t)

    with np.errstate(all="ignore"):
        kept = 1 / (1 + ratio)
        width = np.sqrt(np.where(point, 1 / (1 + own_precision), line_variance * kept))
        limits = (_LONGEST_STEP, _WIDEST) if bounded else (np.abs(peak - level) + 4 * width, np.inf)
        centre, width = _bulk(log_tilted, kept * level + (1 - kept) * peak, width, ~point, *limits)
        t = centre[..., None] + width[..., None] * _OFFSETS
        logs = log_density(t) + _LOG_STEPS
        highest = logs.max(axis=-1)
        masses, theta = np.exp(logs - highest[..., None]), scale.mean(t)
        for end, bound in zip((0, -1), scale.ends, strict=True):
            if np.isfinite(bound) and (long := (masses[..., end] > _SLIGHT_MASS) & ~point).any():
                masses[long, end] *= 1 + _beyond(smooth[long], centre[long], width[long], upper=end == -1)
        total = masses.sum(axis=-1)
        mean = np.vecdot(masses, theta) / total
        variance = np.vecdot(masses, (theta - mean[..., None]) ** 2) / total
        return (
            np.where(point, log_likelihood(prior.mean), highest + np.log(total * width)),
            np.where(point, prior.mean, mean),
            np.where(point, prior.variance, variance),
        )


def _bulk(
    log_density: Callable[[Array], Array],
    centre: Array,
    width: Array,
    wanted: Mask,
    longest_step: Array | float,
    widest: float,
) -> tuple[Array, Array]:
    """Newton's method for the mode and the width. Each cell stops by itself, so its neighbours do not affect it."""
    width, moving = np.minimum(width, widest), wanted.copy()
    for _ in range(_MOST_STEPS):
        # Differences over one width see the bulk of the density, where a derivative would see one point.
        low, middle, high = np.moveaxis(log_density(centre[..., None] + width[..., None] * [-1, 0, 1]), -1, 0)
        bend = np.maximum(2 * middle - low - high, 1 / 4)
        step = np.clip(width * (high - low) / (2 * bend), -longest_step, longest_step)
        fresh = np.minimum(width / np.sqrt(np.minimum(bend, 16)), widest)
        unsettled = (np.abs(step) > _SETTLED * width) | (np.abs(fresh - width) >= _SETTLED * width)
        centre, width = np.where(moving, centre + step, centre), np.where(moving, fresh, width)
        moving &= unsettled
        if not moving.any():
            break
    return centre, width


def _beyond(prior: Kernel, centre: Array, width: Array, *, upper: bool) -> Array:
    """The mass past the rule's last point, over that point's.

    So near an end of the scale the likelihood is constant, and the prior's own tail gives the answer.
    """
    steps = (_T[-1] + _STEP * np.array([0, 0.5, 1])) * (1 if upper else -1) / _STRETCH
    t = centre[:, None] + width[:, None] * _STRETCH * np.sinh(steps)
    last, _, following = (np.exp(prior.line_log_density(t)) * width[:, None] * _STEP * np.cosh(steps)).T
    below = prior.line_cdf(t[:, 1:2])[:, 0]
    # The second term is Euler and Maclaurin's, for ending the rule half a step on.
    return ((1 - below if upper else below) + (following - last) / 24) / np.maximum(last, TINY)
