"""Sums over very many positive values, from a few.

The likelihoods are sums of weight * f(value), with f analytic in log(value) within pi of the real line.
On a short panel such an f equals its Chebyshev interpolant to rounding, so the panel's values can be
replaced by the interpolation points, with weights (some negative) that give the same sum for every f.
"""

import numpy as np
from numpy.polynomial import chebyshev

from shrinklab.analytic.base import Array

_PANEL_WIDTH = 2.0
_POINTS = chebyshev.chebpts1(20)
_TO_POINT_WEIGHTS = np.linalg.inv(chebyshev.chebvander(_POINTS, len(_POINTS) - 1)).T


def condense(values: Array, weights: Array) -> tuple[Array, Array]:
    """Stand-ins for rising `values` and their (values, m) `weights`. Zeros and sparse panels stay as they are."""
    first = int(np.searchsorted(values, 0, side="right"))
    kept = [(values[:first], weights[:first])]
    logs = np.log(values[first:])
    starts = np.flatnonzero(np.diff(np.floor((logs - logs[:1]) / _PANEL_WIDTH), prepend=-1))
    for start, stop in zip(starts, [*starts[1:], len(logs)], strict=False):
        panel = slice(first + start, first + stop)
        if stop - start <= len(_POINTS):
            kept.append((values[panel], weights[panel]))
            continue
        middle, half = (logs[stop - 1] + logs[start]) / 2, max((logs[stop - 1] - logs[start]) / 2, 1e-12)
        moments = (
            chebyshev.chebvander((logs[start:stop] - middle) / half, len(_POINTS) - 1).T @ weights[panel]
        )
        kept.append((np.exp(middle + half * _POINTS), _TO_POINT_WEIGHTS @ moments))
    return np.concatenate([part[0] for part in kept]), np.concatenate([part[1] for part in kept])
