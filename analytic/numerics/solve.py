"""Roots and maxima of many one-dimensional problems at once."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from shrinklab.analytic.base import Array, Index

_MAX_ITERATIONS = 400
# Past the range where a criterion can turn, a few far points stand in for its limits.
_BEYOND = np.array([1.5, 4.0, 15.0])


def find_root(
    falling: Callable[[Index, Array], tuple[Array, Array | None]],
    start: Array,
    lower: Array,
    upper: Array,
    *,
    tolerance: Array | float,
    small_value: float = 0.0,
    secant_from: tuple[Array, Array] | None = None,
) -> Array:
    """Where each function crosses zero downwards, by Newton or secant steps kept inside a bracket.

    `falling(problems, x)` gives values and slopes, or None for slopes when `secant_from` holds one
    earlier point and its value. A problem ends with a step that is under `tolerance`, or that was
    taken from a value under `small_value`.
    """
    roots = np.array(start, dtype=float)
    problems, x, last_step = np.arange(len(roots)), roots.copy(), 2 * (upper - lower)
    step_before = last_step
    limit = np.full(x.shape, tolerance)
    old_x, old_value = secant_from or (x, x)
    for _ in range(_MAX_ITERATIONS):
        if not len(problems):
            return roots
        value, slope = falling(problems, x)
        rising = value > 0
        lower, upper = np.where(rising, x, lower), np.where(rising, upper, x)
        with np.errstate(all="ignore"):
            if slope is None:
                slope = (value - old_value) / (x - old_x)
            target = np.where(at_root := value == 0, x, x - value / slope)
        trusted = (target >= lower) & (target <= upper) & (np.abs(target - x) <= step_before / 2)
        trusted &= np.isfinite(slope) | at_root
        old_x, old_value, x = x, value, np.where(trusted, target, (lower + upper) / 2)
        step_before, last_step = last_step, np.abs(x - old_x)
        going = (last_step > limit) & ~(trusted & (np.abs(value) <= small_value))
        if (n_going := np.count_nonzero(going)) < len(going):
            roots[problems] = x
            if not n_going:
                return roots
            problems = problems[going]
            x, lower, upper, last_step, step_before, limit, old_x, old_value = (
                state[going] for state in (x, lower, upper, last_step, step_before, limit, old_x, old_value)
            )
    raise ArithmeticError("a root search did not converge")


@dataclass(frozen=True)
class Criterion:
    """A function of u to be maximised for each table, and the range of u in which it can turn."""

    value: Callable[[Index, Array], Array]
    slope: Callable[[Index, Array], Array]
    lower: Array
    upper: Array
    step: float
    rounding: float = 0.0  # the error in `value`, where it is above 1e-9

    def scan(self, tables: Index) -> Array:
        """A grid of u for each of `tables`, fine enough to separate local maxima."""
        lower, upper = self.lower[tables, None], self.upper[tables, None]
        size = int(np.ceil((upper - lower).max() / self.step)) + 1
        inside = lower + (upper - lower) * (np.arange(size + 1) / size)
        return np.concatenate([lower - _BEYOND[::-1], inside, upper + _BEYOND], axis=1)


@dataclass(frozen=True)
class Maxima:
    """Every local maximum of every table. `side` is -1 or 1 for one at a limit of u, else 0."""

    table: Index
    u: Array
    side: Index

    def best(self, values: Array) -> Index:
        """The highest of each table's maxima, in the order of the tables."""
        order = np.lexsort((-values, self.table))
        return order[np.flatnonzero(np.diff(self.table[order], prepend=-1))]


def local_maxima(criterion: Criterion, tables: Index, tolerance: float) -> Maxima:
    """Find maxima by the sign of the slope, so that no peak is too narrow to be seen."""
    grid = criterion.scan(tables)
    slopes = criterion.slope(np.repeat(tables, grid.shape[1]), grid.ravel()).reshape(grid.shape)
    rising = slopes > 0
    row, left = np.nonzero(rising[:, :-1] & ~rising[:, 1:])
    lower, upper, high, low = grid[row, left], grid[row, left + 1], slopes[row, left], slopes[row, left + 1]
    owner = tables[row]
    inner = find_root(
        lambda problems, u: (criterion.slope(owner[problems], u), None),
        lower + (upper - lower) * np.clip(high / (high - low), 0.01, 0.99),
        lower,
        upper,
        tolerance=tolerance,
        secant_from=(np.where(high < -low, lower, upper), np.where(high < -low, high, low)),
    )
    first, last = ~rising[:, 0], rising[:, -1]
    return Maxima(
        np.concatenate([owner, tables[first], tables[last]]),
        np.concatenate([inner, grid[first, 0], grid[last, -1]]),
        np.repeat([0, -1, 1], [len(inner), int(first.sum()), int(last.sum())]),
    )


def maximise(criterion: Criterion, tables: Index) -> Array:
    """The global maximiser for each of `tables`; infinite when it is at a limit."""
    maxima = local_maxima(criterion, tables, tolerance=1e-7)
    if len(maxima.table) == len(tables):
        best = np.argsort(maxima.table)
    else:
        # Rounding can raise a false peak on the plateau before a limit, so the limit wins ties.
        margin = (1e-9 + criterion.rounding) * (maxima.side != 0)
        best = maxima.best(criterion.value(maxima.table, maxima.u) + margin)
    return np.where(maxima.side[best] == 0, maxima.u[best], np.copysign(np.inf, maxima.side[best]))
