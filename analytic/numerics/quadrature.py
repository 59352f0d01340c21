"""An adaptive trapezoid rule on the real line, for many integrals at once.

Nodes are evenly spaced in t, where x = centre + scale * stretch * sinh(t / stretch): dense at the
mode and ever wider in the tails. The rule's error falls exponentially with the step, so it is about
the square of the gap between the rule and its own every-other-node version.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from shrinklab.analytic.base import Array, Index
from shrinklab.analytic.numerics.arrays import blockwise, ranks_within
from shrinklab.analytic.numerics.floors import TINY
from shrinklab.analytic.numerics.splines import spline_between

FIRST_STEP = 0.75
STRETCH = 4.0
TOLERANCE = 2e-6

_FIRST_REACH = 5.0
_EDGE_DROP = 17.0
_MAX_STRETCHES = 27.0
_MAX_HALVINGS = 7
# For quantiles, each step is cut into this many slices, which leaves an error under 1e-4 sd.
_SLICES = 64
_SPLINE_DROP = 30.0

type LogFunction = Callable[[Index, Array], Array]


@dataclass(frozen=True)
class Axis:
    """The change of variable of each integral."""

    centre: Array
    scale: Array
    stretch: Array

    def position(self, problems: Index, t: Array) -> Array:
        stretch = self.stretch[problems]
        return self.centre[problems] + self.scale[problems] * stretch * np.sinh(t / stretch)

    def log_jacobian(self, problems: Index, t: Array) -> Array:
        return np.log(self.scale[problems] * np.cosh(t / self.stretch[problems]))


@dataclass(frozen=True)
class Rule:
    """The nodes of all the integrals in one list, and each integral's result."""

    axis: Axis
    problem: Index
    t: Array
    x: Array
    log_weight: Array  # normalised within an integral
    importance: Array  # the larger of a node's share of the integral and of the levered integral
    log_total: Array
    error: Array

    @cached_property
    def _in_order(self) -> tuple[Index, Index, Index]:
        """The nodes by integral and then by t; and where in that order each integral's mass starts and stops."""
        order = np.lexsort((self.t, self.problem))
        problem, logs = self.problem[order], self.log_weight[order]
        starts = np.searchsorted(problem, np.arange(len(self.error) + 1))
        # A spline through a cliff would ring, so it only sees the nodes that matter.
        live = np.flatnonzero(logs > np.maximum.reduceat(logs, starts[:-1])[problem] - _SPLINE_DROP)
        bounds = np.searchsorted(live, starts)
        start, stop = live[bounds[:-1]], live[bounds[1:] - 1] + 1
        start = np.maximum(np.minimum(start, stop - 3), starts[:-1])
        return order, start, np.maximum(stop, start + 3)

    def quantiles(self, problems: Index, probabilities: Array, slices: int = _SLICES) -> Array:
        """As (problems, probabilities), the values of t at which integrals reach these shares of their totals."""
        order, start, stop = self._in_order
        counts = (stop - start)[problems]

        def of_block(block: slice) -> tuple[Array]:
            count = counts[block]
            nodes = order[np.repeat(start[problems[block]], count) + ranks_within(count)]
            first, last = np.cumsum(count) - count, np.cumsum(count) - 1
            logs = spline_between(self.log_weight[nodes], first, (np.arange(slices) + 0.5) / slices)
            logs[last[:-1]] = -np.inf
            below = np.zeros(logs.size + 1)
            np.cumsum(np.exp(logs, out=logs), out=below[1:])
            before, after = below[first * slices, None], below[last * slices, None]
            places = np.interp(before + (after - before) * probabilities, below, np.arange(len(below)))
            lowest, highest = self.t[nodes[first], None], self.t[nodes[last], None]
            along = (places / slices - first[:, None]) / (count[:, None] - 1)
            return (lowest + (highest - lowest) * along.clip(0, 1),)

        return blockwise(of_block, len(problems), slices * int(counts.mean()))[0]

    def normal_score_positions(self, problem: int, scores: Array) -> Array:
        """The values of t at which one integral's distribution function equals Phi(scores)."""
        return self.quantiles(np.array([problem]), special.ndtr(scores))[0]


def integrate(
    log_density: LogFunction,
    axis: Axis,
    *,
    log_leverage: LogFunction | None = None,
    cover: tuple[Array, Array] | None = None,
    first_step: Array | float = FIRST_STEP,
    tolerance: Array | float = TOLERANCE,
) -> Rule:
    """Integrate exp(log_density) over x, widening and then halving each grid until it is enough.

    `log_leverage` is a factor by which a node can count for more in later sums (a variance, say):
    the grid must integrate the product too. `cover` is a range that each grid must span.
    """
    grids = _Grids(log_density, log_leverage, axis, first_step)
    cut_short = grids.widen(cover)
    error = grids.error()
    for _ in range(_MAX_HALVINGS):
        coarse = np.flatnonzero(error > tolerance)
        if not len(coarse):
            break
        grids.halve(coarse)
        error = grids.error()
    return grids.rule(np.where(cut_short, 1.0, error))


class _Grids:
    """One growing grid per integral: nodes at t = step * (ends[0], ..., ends[1])."""

    def __init__(
        self, log_density: LogFunction, log_leverage: LogFunction | None, axis: Axis, step: Array | float
    ) -> None:
        self.log_density, self.log_leverage, self.axis = log_density, log_leverage, axis
        self.size = len(axis.centre)
        self.step = np.full(self.size, step)
        reach = np.ceil(_FIRST_REACH / self.step).astype(np.intp)
        self.ends = np.stack([-reach, reach])
        self.problem, self.t = np.empty(0, dtype=np.intp), np.empty(0)
        # One row for the density and, with leverage, one for the product.
        self.logs = np.empty((1 if log_leverage is None else 2, 0))
        self.peaks = np.full((len(self.logs), self.size), -np.inf)
        self.first_logs = self._add(np.arange(self.size), -reach, 2 * reach + 1, 1)

    def _add(self, problems: Index, first: Index, count: Index, stride: Index | int) -> tuple[Array, Array]:
        """Add `count` nodes to each of `problems`; return the logs at the first and last of them."""
        owner = np.repeat(problems, count)
        strides = np.repeat(np.broadcast_to(stride, count.shape), count)
        t = (np.repeat(first, count) + strides * ranks_within(count)) * self.step[owner]
        x = self.axis.position(owner, t)
        plain = self.log_density(owner, x) + self.axis.log_jacobian(owner, t)
        logs = (
            plain[None]
            if self.log_leverage is None
            else np.stack([plain, plain + self.log_leverage(owner, x)])
        )
        for peaks, values in zip(self.peaks, logs, strict=True):
            np.maximum.at(peaks, owner, values)
        self.problem, self.t = np.concatenate([self.problem, owner]), np.concatenate([self.t, t])
        self.logs = np.concatenate([self.logs, logs], axis=1)
        last = np.cumsum(count) - 1
        return logs[:, last - count + 1], logs[:, last]

    def widen(self, cover: tuple[Array, Array] | None) -> Array:
        """Extend each end until it is negligible; say which grids ran out of room first."""
        edges = np.stack(self.first_logs)
        everything, signs = np.arange(self.size), np.array([[-1], [1]])
        while True:
            t = self.ends * self.step
            height = (edges - self.peaks).max(axis=1)
            short = height > -_EDGE_DROP
            if cover is not None:
                short |= signs * (self.axis.position(everything, t) - np.stack(cover)) < 0
            side, problems = np.nonzero(short & (np.abs(t) < _MAX_STRETCHES * self.axis.stretch))
            if not len(problems):
                return (height > np.log(TOLERANCE)).any(axis=0).astype(float)
            count = np.ceil((0.5 + np.abs(t[side, problems]) / 4) / self.step[problems]).astype(np.intp)
            sign = signs[side, 0]
            edges[side, :, problems] = self._add(problems, self.ends[side, problems] + sign, count, sign)[1].T
            self.ends[side, problems] += sign * count

    def halve(self, problems: Index) -> None:
        count = self.ends[1, problems] - self.ends[0, problems]
        self.step[problems] /= 2
        self.ends[:, problems] *= 2
        self._add(problems, self.ends[0, problems] + 1, count, 2)

    def _sum(self, values: Array) -> Array:
        return np.bincount(self.problem, values, self.size).astype(float, copy=False)

    def _shares(self) -> tuple[Array, Array]:
        masses = np.exp(self.logs - self.peaks[:, self.problem])
        totals = np.stack([self._sum(mass) for mass in masses])
        return masses / totals[:, self.problem], totals

    def error(self) -> Array:
        sign = 1 - 2 * (np.rint(self.t / self.step[self.problem]).astype(np.intp) & 1)
        worst = np.zeros(self.size)
        for share in self._shares()[0]:
            # The alternating sum can vanish by an accident of phase; its first moment then does not.
            offset = self.t - self._sum(share * self.t)[self.problem]
            spread = self._sum(share * offset**2) + TINY
            moment = self._sum(sign * share * offset) ** 2 / (16 * spread)
            worst = np.maximum(worst, self._sum(sign * share) ** 2 + moment)
        return worst

    def rule(self, error: Array) -> Rule:
        shares, totals = self._shares()
        log_sum = self.peaks[0] + np.log(totals[0])
        return Rule(
            self.axis,
            self.problem,
            self.t,
            self.axis.position(self.problem, self.t),
            self.logs[0] - log_sum[self.problem],
            shares.max(axis=0),
            log_sum + np.log(self.step),
            error,
        )
