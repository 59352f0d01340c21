"""Concave log-likelihoods on the line, tabulated once, and then integrated against many normal priors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from shrinklab.analytic.base import Array, Index
from shrinklab.analytic.numerics.arrays import blocks
from shrinklab.analytic.numerics.floors import TINY
from shrinklab.analytic.numerics.special import LOG_2PI

# Each curve is a spline of parabolas, this many to a standard error. The outermost ones carry on for ever.
PIECES_PER_SE, MIDDLE_PIECE = 8, 128
N_PIECES = 2 * MIDDLE_PIECE + 1
# The search for a posterior's mode ends with a step of under this many of its sds.
_SETTLED, _MOST_STEPS, _LONGEST_STEP = 0.5, 30, 2.0
_CELLS = 1 << 13
_TABULATED_AT_ONCE = 16

type Rule = tuple[Array, Array]  # points in posterior sds, and the logs of their weights


def hermite(count: int) -> Rule:
    points, weights = np.polynomial.hermite_e.hermegauss(count)
    return points, np.log(weights) + points**2 / 2


def stretched_trapezoid(half_count: int, step: float, stretch: float) -> Rule:
    t = np.arange(-half_count, half_count + 1) * step / stretch
    return stretch * np.sinh(t), np.log(step * np.cosh(t))


QUICK, MIDDLING, FINE = hermite(7), stretched_trapezoid(13, 0.35, 2.5), stretched_trapezoid(40, 0.15, 2.5)
# A posterior beside a zero cell is too skewed for one normal. Seen through overlapping windows, with these
# centres and this width in its sds, each part is nearly normal.
WINDOW_CENTRES, _WINDOW_WIDTH = np.linspace(-2.8, 2.8, 5), 0.9


def windows_for(rule: Rule, centres: Array, width: float = _WINDOW_WIDTH) -> Array:
    logs = -(((rule[0] - centres[:, None]) / width) ** 2) / 2
    return special.softmax(logs, axis=0) if len(centres) else logs


@dataclass(frozen=True)
class Curves:
    """One for each row."""

    centre: Array  # roughly where it peaks, or falls away from a plateau
    se: Array  # roughly how wide it is there
    pieces: Array  # (3, rows, pieces): the value, the slope and half the curvature at each one's middle

    @classmethod
    def tabulate(cls, log_likelihood: Callable[[Array, slice], Array], centre: Array, se: Array) -> Self:
        """`log_likelihood` takes (rows, k) values for a slice of the rows."""
        places = (np.arange(-2, N_PIECES + 2) - MIDDLE_PIECE) / PIECES_PER_SE
        values = np.concatenate(
            [
                log_likelihood(centre[rows, None] + se[rows, None] * places, rows)
                for rows in blocks(len(centre), 1, _TABULATED_AT_ONCE)
            ]
        )
        # A B-spline smooths its control points by an eighth of their second difference; this undoes that.
        controls = values[:, 1:-1] - np.diff(values, 2) / 8
        bend = np.diff(controls, 2)
        pieces = np.stack([controls[:, 1:-1] + bend / 8, (controls[:, 2:] - controls[:, :-2]) / 2, bend / 2])
        # Rounding must not make a plateau rise without end.
        pieces[1, :, 0], pieces[1, :, -1] = pieces[1, :, 0].clip(min=0), pieces[1, :, -1].clip(max=0)
        pieces[2, :, [0, -1]] = pieces[2, :, [0, -1]].clip(max=0)
        return cls(centre, se, pieces)

    def take(self, rows: Index) -> Self:
        return type(self)(self.centre[rows], self.se[rows], np.ascontiguousarray(self.pieces[:, rows]))

    def integrate(self, rows: Index, mean: Array, sd: Array, rule: Rule, windows: Array) -> Array:
        """Under a normal prior for each of `rows`: the log marginal, then each window's share, mean and sd.

        `windows` is (windows, the rule's points). Each takes a part of the posterior, and together they take all.
        """
        found = np.empty((1 + 3 * len(windows), len(rows)))
        with np.errstate(all="ignore"):
            for block in blocks(len(rows), 1, _CELLS):
                found[:, block] = self._integrate(rows[block], mean[block], sd[block], rule, windows)
        return found

    def _integrate(self, rows: Index, mean: Array, sd: Array, rule: Rule, windows: Array) -> Array:
        # Places are counted in pieces, and z in prior sds, so a prior of no width needs no special case.
        density = PIECES_PER_SE / self.se[rows]
        origin, reach, first = (
            (mean - self.centre[rows]) * density + MIDDLE_PIECE,
            sd * density,
            rows * N_PIECES,
        )
        mode, width = self._mode(first, origin, reach)
        (points, log_weights), start, step = rule, origin + reach * mode, reach * width
        # The prior's log density is a parabola in the rule's points.
        powers = np.column_stack([log_weights, np.full(len(points), -0.5), -points, -(points**2) / 2])
        logs = powers @ np.stack([np.ones(len(rows)), mode**2, mode * width, width**2])
        for row, point in zip(logs, points, strict=True):
            gap, value, slope, rise = self._piece(first, start + step * point)
            rise *= gap
            rise += slope
            rise *= gap
            rise += value
            row += rise
        highest = logs.max(axis=0)
        logs -= highest
        masses = np.exp(logs, out=logs)
        total = masses.sum(axis=0)
        log_marginal = highest + np.log(total * width) - LOG_2PI / 2
        if not len(windows):
            return log_marginal[None]
        mass, first_moment, second_moment = (windows * points ** np.arange(3)[:, None, None]) @ masses
        shift = first_moment / np.maximum(mass, TINY)
        spread = np.sqrt(np.maximum(second_moment / np.maximum(mass, TINY) - shift**2, 0))
        return np.vstack(
            [log_marginal, mass / total, mean + sd * (mode + width * shift), sd * width * spread]
        )

    def _piece(self, first: Index, place: Array) -> tuple[Array, ...]:
        """How far each place is from the middle of its piece, and that piece's three coefficients."""
        nearest = np.rint(place)
        at = nearest.clip(0, N_PIECES - 1, out=nearest).astype(np.intp)
        at += first
        return place - nearest, *(part.take(at, mode="clip") for part in self.pieces)

    def _mode(self, first: Index, origin: Array, reach: Array) -> tuple[Array, Array]:
        """Newton's method, from where a normal likelihood would put it. A step that turns back is kept shorter."""
        mode = (MIDDLE_PIECE - origin) * reach / (reach**2 + PIECES_PER_SE**2)
        width, moving = np.empty(len(mode)), np.arange(len(mode))
        z, scale, last, leash = mode, reach, np.zeros(1), np.full(len(mode), _LONGEST_STEP)
        for _ in range(_MOST_STEPS):
            gap, _, slope, bend = self._piece(first, origin + scale * z)
            variance = 1 / (1 - 2 * np.minimum(bend, 0) * scale**2)
            step, sd = (scale * (slope + 2 * gap * bend) - z) * variance, np.sqrt(variance)
            leash[step * last < 0] /= 2
            limit = leash * np.maximum(sd, PIECES_PER_SE / scale)
            last = np.minimum(np.maximum(step, -limit), limit)
            z = z + last
            mode[moving], width[moving] = z, sd
            going = np.flatnonzero(np.abs(last) > _SETTLED * sd)
            if not len(going):
                break
            moving, first, origin = moving[going], first[going], origin[going]
            z, scale, last, leash = z[going], scale[going], last[going], leash[going]
        return mode, width
