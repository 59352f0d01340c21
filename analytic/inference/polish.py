"""The last digits of a maximum. A climb's one-sided differences and rough curvature leave about four."""

import numpy as np

from shrinklab.analytic.base import Array
from shrinklab.analytic.inference.modes import Surface

# For the slope and for the curvature. Coordinates are in rough standard errors, or are logs.
_NEAR, _FAR = 1e-3, 0.05
_MOST_STEPS, _SETTLED = 12, 1e-7
_ROUNDING = 1e-9


def polished(surface: Surface, x: Array, count: int) -> Array:
    """Newton's method in the first `count` coordinates, from a point near a maximum, while it does no harm."""
    # Only slopes are reported to so many digits, and other shapes have ridges with no one best point.
    if not surface.rows.covariate_names or surface.candidate.shape.dimension:
        return x
    axes = np.eye(len(x), count)

    def slope(point: Array) -> Array:
        up, down = surface.height(point + _NEAR * np.hstack([axes, -axes])).reshape(2, -1)
        return (up - down) / (2 * _NEAR)

    bend = np.array([slope(x - _FAR * axis[:, None]) - slope(x + _FAR * axis[:, None]) for axis in axes.T])
    bend, height = (bend + bend.T) / (4 * _FAR), surface.height(x)[0]
    if not np.isfinite(bend).all() or np.linalg.eigvalsh(bend)[0] <= 0:
        return x
    for _ in range(_MOST_STEPS):
        step = axes @ np.linalg.solve(bend, slope(x))[:, None]
        reached = surface.height(x + step)[0]
        if not reached >= height - _ROUNDING:
            break
        x, height = x + step, reached
        if np.abs(step).max() < _SETTLED:
            break
    return x
