"""Whether one row is a meta-analysis of some others."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from shrinklab.analytic.base import Array, Index
from shrinklab.tables.limits import SAMPLE_ROWS

# Programs round to four figures, take 1.96 for the quantile, and stop iterating early.
_LEAST_SLACK = 0.003
# Mantel-Haenszel, Peto and the rarer estimators of tau land this near to a pool computed here.
_NEAR_ESTIMATE, _NEAR_LOG_SE = 0.35, 0.2
_LOG_SE_RANGE = 1.0  # over which a large study's standard error may fall by chance
_MANY = 10
_MOST_STEPS = 30
_MOST_DECIMALS = 8


@dataclass(frozen=True)
class Effects:
    """Each row's estimate and se on the scale of pooling, and how far rounding may have moved them."""

    estimate: Array
    se: Array
    estimate_slack: Array
    se_slack: Array

    def take(self, at: Index) -> Self:
        return type(self)(self.estimate[at], self.se[at], self.estimate_slack[at], self.se_slack[at])


class Likeness(NamedTuple):
    near: bool
    chance: float  # that an ordinary row is so like a pool; 1 unless it equals one up to rounding


def last_places(values: Array) -> Array:
    """The unit of the last decimal place that each value shows; 0 if it is not rounded."""
    units = np.zeros(len(values))
    for places in range(_MOST_DECIMALS, -1, -1):
        units[np.abs(np.round(values, places) - values) <= 1e-13 * np.abs(values)] = 10.0**-places
    return units


def last_place(values: Array) -> float:
    """The same for a column as a whole."""
    shown = values[:SAMPLE_ROWS]
    return float(last_places(shown[np.isfinite(shown)]).min(initial=1))


def likeness(effects: Effects, row: int, members: Index) -> Likeness:
    """Compare a row with the members' common-effect and random-effects pools."""
    value, se = effects.estimate[row], effects.se[row]
    # In units of the row's own se, about its own value.
    gaps, variances = (effects.estimate[members] - value) / se, (effects.se[members] / se) ** 2
    if gaps.min() > _NEAR_ESTIMATE or gaps.max() < -_NEAR_ESTIMATE:
        return Likeness(False, 1.0)
    # No pool of many rows is much less precise than their plain average.
    if len(members) > _MANY and _MANY * (variances.mean() + gaps.var()) < len(members):
        return Likeness(False, 1.0)
    se_slacks = effects.se_slack[members] / effects.se[members]
    near, chance = False, 1.0
    for between in _between_variances(gaps, variances):
        precision = 1 / (variances + between)
        weights = precision / precision.sum()
        pooled = weights @ gaps
        plain, knapp_hartung = 1 / precision.sum(), weights @ (gaps - pooled) ** 2 / (len(gaps) - 1)
        slack = (effects.estimate_slack[row] + weights @ effects.estimate_slack[members]) / se
        slack += _LEAST_SLACK + np.linalg.norm(2 * weights * se_slacks * (gaps - pooled))
        se_slack = _LEAST_SLACK + effects.se_slack[row] / se + weights @ se_slacks
        if abs(pooled) > slack + _NEAR_ESTIMATE:
            continue
        widened = knapp_hartung * _t_over_normal(len(gaps) - 1) ** 2
        misses = np.abs(np.log([plain, knapp_hartung, widened])) / 2
        near |= bool(misses.min() <= se_slack + _NEAR_LOG_SE)
        if abs(pooled) <= slack and misses.min() <= se_slack:
            same_value = min(1.0, 2 * slack / np.sqrt(2 * np.pi * (1 + plain + between)))
            same_se = min(1.0, 2 * se_slack / _LOG_SE_RANGE)
            # Rarely is one study as precise as many together; rounding or a widened interval may hide that.
            blurred = (se_slack > _NEAR_LOG_SE or misses[0] > se_slack) and variances.min() <= 1
            outweighs = 1.0 if blurred else 2.0 ** (2 - 1 / (weights @ weights))
            chance = min(chance, same_value * same_se * outweighs)
    return Likeness(near, chance)


def _t_over_normal(df: int) -> float:
    from scipy.special import ndtri, stdtrit

    return float(stdtrit(df, 0.975) / ndtri(0.975))


def _between_variances(values: Array, variances: Array) -> set[float]:
    """None, DerSimonian and Laird's, REML's, and Paule and Mandel's."""
    weights = 1 / variances
    total = weights.sum()
    q = weights @ (values - weights @ values / total) ** 2
    moments = max(0.0, float((q - len(values) + 1) / (total - weights @ weights / total)))
    reml = moments
    for _ in range(_MOST_STEPS):
        weights = 1 / (variances + reml)
        total, squares = weights.sum(), weights**2
        excess = (values - weights @ values / total) ** 2 - variances
        before, reml = reml, max(0.0, float(squares @ excess / squares.sum() + 1 / total))
        if abs(reml - before) <= _LEAST_SLACK * reml / 10:
            break
    mandel = 0.0
    for _ in range(_MOST_STEPS):  # Newton's steps, which rise to where Q equals its degrees of freedom
        weights = 1 / (variances + mandel)
        squares = weights * (values - weights @ values / weights.sum()) ** 2
        if not (excess_q := squares.sum() - len(values) + 1) > _LEAST_SLACK:
            break
        mandel += float(excess_q / (weights @ squares))
    return {0.0, moments, reml, mandel}
