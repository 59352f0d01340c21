"""Rows of a study's table, each with its Monte Carlo standard error.

Pass one value per independent replicate: units within a replicate are dependent, so average over them
first. NaN marks a replicate in which the method failed; it is counted and left out. Keyword arguments
become further columns.
"""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from shrinklab.analytic.base import Array
from shrinklab.studies.study import RESULT_COLUMNS, Row

if TYPE_CHECKING:
    import pandas as pd

SHARES = ("at boundary", "diverges", "plug-in diverges", "extreme coverage")  # scores that are 0 or 1


def mean_row(method: str, measure: str, values: ArrayLike, **columns: object) -> Row:
    """The mean over replicates. For a paired difference between methods, pass the differences."""
    values = _per_replicate(values)
    kept = values[~np.isnan(values)]
    with np.errstate(invalid="ignore"):
        mean = kept.mean() if kept.size else np.nan
    return _row(method, measure, mean, _standard_error(kept), values.size, values.size - kept.size) | columns


def ratio_row(
    method: str, measure: str, numerator: ArrayLike, denominator: ArrayLike, **columns: object
) -> Row:
    """The ratio of two means over the same replicates, with the delta method's standard error.

    A replicate that failed on either side is left out of both.
    """
    pairs = np.stack([_per_replicate(numerator), _per_replicate(denominator)])
    top, bottom = pairs[:, ~np.isnan(pairs).any(axis=0)]
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = top.sum() / bottom.sum()
        error = _standard_error((top - ratio * bottom) * top.size / bottom.sum())
    return _row(method, measure, ratio, error, pairs.shape[1], pairs.shape[1] - top.size) | columns


def share_row(method: str, measure: str, hits: ArrayLike, tries: ArrayLike = 1.0, **columns: object) -> Row:
    """The share of tries that hit, from each replicate's counts; by default a replicate is one try.

    If n replicates all agree they have no scatter, but the share is still in doubt: the error is at least 1 / (n + 1).
    """
    counts = np.broadcast_to(np.asarray(tries, float), np.shape(hits))
    row = ratio_row(method, measure, hits, counts)
    used = np.count_nonzero(counts[~np.isnan(_per_replicate(hits))])
    return row | {"mcse": float(np.fmax(row["mcse"], 1 / (1 + used))) if used else np.nan} | columns


def exact_row(method: str, measure: str, value: ArrayLike, **columns: object) -> Row:
    """A value that was computed, not simulated: no replicates and no Monte Carlo error."""
    return _row(method, measure, np.asarray(value, float).item(), 0.0, 0, 0) | columns


def pooled(rows: "pd.DataFrame", by: list[str]) -> "pd.DataFrame":
    """Independent cells' values joined within each group, each by its number of `tables`.

    A share of 0 or 1 has only `share_row`'s floor for an error, and floors must not add up. Such a cell gets the
    scatter of the joined share, and the group gets one floor.
    """
    value, error, tables = rows["value"], rows["mcse"], rows["tables"]
    floored = value.isin([0, 1]) & (error > 0)
    replicates = (1 / error - 1).where(floored, tables)
    parts = {
        "value": value * tables,
        "variance": ((error * tables) ** 2).mask(floored, 0),
        "unscattered": (tables**2 / replicates).where(floored, 0),
        "replicates": replicates,
        "tables": tables,
    }
    sums = rows.assign(**parts).groupby(by, sort=False)[list(parts)].sum()
    mean = sums["value"] / sums["tables"]
    variance = sums["variance"] + sums["unscattered"] * (mean * (1 - mean)).clip(lower=0)
    floor = (sums["unscattered"] > 0) / (1 + sums["replicates"])
    mcse = (variance**0.5 / sums["tables"]).clip(lower=floor)
    return sums.assign(value=mean, mcse=mcse)[["value", "mcse", "tables"]].reset_index()


def with_error(value: float, mcse: float) -> str:
    """A value and its Monte Carlo standard error."""
    digits = 4 if 0 < mcse < 0.0005 else 3
    return f"{value:.{digits}f} ± {mcse:.{digits}f}"


def _per_replicate(values: ArrayLike) -> Array:
    values = np.asarray(values, float)
    if values.ndim != 1:
        raise ValueError(f"Give one value per replicate, not shape {values.shape}: average over units first.")
    return values


def _standard_error(values: Array) -> float:
    if values.size < 2 or not np.isfinite(values).all():
        return np.nan
    return float(values.std(ddof=1) / np.sqrt(values.size))


def _row(method: str, measure: str, value: float, mcse: float, replicates: int, failures: int) -> Row:
    return dict(zip(RESULT_COLUMNS, (method, measure, float(value), mcse, replicates, failures), strict=True))
