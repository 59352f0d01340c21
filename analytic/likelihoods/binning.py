"""A few hundred weighted rows whose likelihood is nearly that of a large table, for any smooth population.

Rows are grouped in cells of like precision and value. Two stand-ins replace a cell's rows, with the same
totals and the same scatter about the cell's own mean, so the error is of third order in the cell's width.
"""

import numpy as np

from shrinklab.analytic.base import Array, Index
from shrinklab.analytic.numerics.arrays import weighted_median
from shrinklab.analytic.numerics.floors import TINY

FEWEST_BINNED_ROWS = 150
# A cell's width in log precision, and in standard errors of the value.
_SIZE_STEP, _VALUE_STEP = 0.5, 1.25
# Beyond this many standard errors from the median, cells widen in proportion to the distance.
_EVEN_REACH = 8.0


def bin_rows(raw: Array, precision: Array, size: Array, weight: Array, stable: Array) -> tuple[Array, ...]:
    """The stand-ins' raw values, precisions, sizes and weights. `stable` is the stabilised raw value."""
    band, size_band = (_steps(np.log(values / values.min()), _SIZE_STEP) for values in (precision, size))
    centre = weighted_median(stable[None], weight[None])[0]
    score = (stable - centre) * np.sqrt(precision.min() * np.exp((band + 0.5) * _SIZE_STEP))
    place = _steps(_EVEN_REACH * np.arcsinh(score / _EVEN_REACH) + _VALUE_STEP / 2, _VALUE_STEP)
    keys = np.stack([band, size_band, place - place.min()])
    cell = np.unique(np.ravel_multi_index(tuple(keys), keys.max(axis=1) + 1), return_inverse=True)[1]
    counts = np.bincount(cell, weight)

    def mean(values: Array) -> Array:
        return np.bincount(cell, weight * values) / counts

    mean_precision = mean(precision)
    level = mean(precision * raw) / mean_precision
    residual = precision * (raw - level[cell])
    scatter = np.sqrt(mean(residual**2))
    varied = scatter > 1e-9 * np.abs(level) * mean_precision
    # The pair lies along the regression of precision on the residual: where a cell's rows all have the
    # same count, so do its stand-ins.
    lean = varied * mean((precision - mean_precision[cell]) * residual) / np.maximum(scatter, TINY)
    pair = np.concatenate([np.arange(len(counts)), np.flatnonzero(varied)])
    sign = np.concatenate([varied, -np.ones(varied.sum())])
    precisions = mean_precision[pair] + sign * lean[pair]
    sizes = np.exp(mean(np.log(size)))[pair]
    return level[pair] + sign * scatter[pair] / precisions, precisions, sizes, (counts / (1 + varied))[pair]


def _steps(values: Array, step: float) -> Index:
    return np.floor(values / step + 1e-9).astype(np.intp)
