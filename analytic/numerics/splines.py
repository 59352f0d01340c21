"""Interpolation on even grids, for many series at once."""

import numpy as np
from scipy.linalg import solve_banded

from shrinklab.analytic.base import Array, Index


def spline_between(values: Array, first: Index, fractions: Array) -> Array:
    """Cubic splines through series of three values or more, which lie end to end along the first axis.

    Each series starts at an entry of `first`. The result has a last axis for the `fractions` of the way from
    each value to the next; those from one series to the next mean nothing.
    """
    last = np.append(first[1:], len(values)) - 1
    bands, bends = np.repeat([[1.0], [4.0], [1.0]], len(values), axis=1), np.zeros(values.shape)
    bends[1:-1] = np.diff(values, 2, axis=0)
    # A series' end has the curvature of its neighbour, so a parabola is matched exactly.
    bands[1, first] = bands[1, last] = -1
    bands[0, first] = bands[2, last] = bends[first] = bends[last] = 0
    curvature = solve_banded((1, 1), bands, bends, check_finite=False)
    rest = 1 - fractions
    basis = np.array([rest, fractions, rest**3 - rest, fractions**3 - fractions])
    pieces = np.stack([values[:-1], values[1:], curvature[:-1], curvature[1:]], axis=-1)
    return (pieces.reshape(-1, 4) @ basis).reshape(*pieces.shape[:-1], -1)


def bilinear(grid: Array, rows: Array, columns: Array) -> Array:
    """The grid's values at fractional places, each short of the last row and column."""
    row, column, flat = rows.astype(np.intp), columns.astype(np.intp), grid.ravel()
    corner, across, width = row * grid.shape[1] + column, columns - column, grid.shape[1]
    near, far = (
        _between(flat[shift:].take(corner), flat[shift + 1 :].take(corner), across) for shift in (0, width)
    )
    return _between(near, far, rows - row)


def _between(start: Array, end: Array, fraction: Array) -> Array:
    """Overwrites `end`, which saves half the time."""
    end -= start
    end *= fraction
    end += start
    return end
