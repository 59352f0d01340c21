"""A skewed posterior as two normals that share its mean, variance and third moment."""

import numpy as np

from shrinklab.analytic.base import Array
from shrinklab.analytic.kernels import Bell

# The weight of the normal in the long tail, and the gap between the two means, in sds, at a skew of 1.
# They give the 95% limits of a half-normal and of the log of a gamma variable most nearly.
_TAIL, _GAP = 0.4, 1.2
_BULK = 1 - _TAIL
# How much more variance the tail's normal has, over the squared gap; the third moment fixes it.
_EXTRA = (1 / (_TAIL * _BULK * _GAP**3) - (_BULK - _TAIL)) / 3
# Not far beyond this, the bulk's normal would have no variance left.
_MOST_SKEW = 1.3


def as_two_normals(weights: Array, mean: Array, sd: Array, skew: Array) -> tuple[Array, Bell]:
    """The weights and kernels of twice as many components, along the last axis."""
    gap = _GAP * np.cbrt(skew.clip(-_MOST_SKEW, _MOST_SKEW))
    bulk = 1 - _TAIL * (_BULK + _EXTRA) * gap**2
    means = mean - _TAIL * gap * sd, mean + _BULK * gap * sd
    sds = sd * np.sqrt(bulk), sd * np.sqrt(bulk + _EXTRA * gap**2)
    kernel = Bell(np.concatenate(means, axis=-1), np.concatenate(sds, axis=-1))
    weights = np.broadcast_to(weights, mean.shape)
    return np.concatenate([_BULK * weights, _TAIL * weights], axis=-1), kernel
