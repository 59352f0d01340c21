"""A ratio between two arms in PyTensor. It shares the tabulated log-likelihoods, and integrates them its own way."""

from typing import Any

import numpy as np
import pytensor.tensor as pt

from shrinklab.analytic.likelihoods.arms.base import TwoArms
from shrinklab.analytic.likelihoods.curves import MIDDLE_PIECE, N_PIECES, PIECES_PER_SE, stretched_trapezoid

# Out to 33 sds, since the points are placed by the normal approximation and not at the mode.
_POINTS, _LOG_WEIGHTS = stretched_trapezoid(14, 0.5, 2.0)


def log_marginal(data: TwoArms, levels: Any, spreads: Any) -> Any:
    curves = data.curves
    se = curves.se[:, None, None]
    gap, ratio = (levels[..., None] - curves.centre[:, None, None]) / se, spreads[..., None] / se
    width = 1 / pt.sqrt(1 + ratio**2)
    z = width * (_POINTS - gap * ratio * width)
    place = MIDDLE_PIECE + PIECES_PER_SE * (gap + ratio * z)
    nearest = pt.clip(pt.round(place).astype("int64"), 0, N_PIECES - 1)
    at = nearest + N_PIECES * np.arange(data.n_units)[:, None, None]
    value, slope, bend = (pt.as_tensor(part.ravel())[at] for part in curves.pieces)
    logs = value + (place - nearest) * (slope + (place - nearest) * bend)
    return pt.logsumexp(logs - z**2 / 2 + pt.log(width) + _LOG_WEIGHTS, axis=-1)
