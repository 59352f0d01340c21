"""The modes of a candidate's posterior or likelihood, climbed from several starts at once.

Steps are Fisher scoring, with the information taken from the rows' own scores, corrected along the last step.
"""

from dataclasses import dataclass

import numpy as np

from shrinklab.analytic.base import Array, Mask
from shrinklab.analytic.likelihoods.base import UnitLikelihood
from shrinklab.analytic.numerics.arrays import blocks
from shrinklab.analytic.numerics.special import LOG_2PI
from shrinklab.analytic.populations.candidate import Candidate

# Gains in the log density below which a climb ends: to place a proposal, and for a plug-in.
ROUGH, FINE = 0.03, 1e-7
_DIFFERENCE = 1e-5
_STEP_LENGTHS = np.array([0.3, 1.0, 2.5])
# The longest step in u or in a shape's coordinate, where a quadratic soon stops being a guide.
_LONGEST_STEP = 1.5
_MOST_STEPS = 200
# A start is given up when it lies this far below the best, beyond what ten more steps like its last would gain.
_HOPELESS = 6.0
# Two points closer than this, in sds, are on the same mode.
_SAME_MODE = 1.0
_SCORE_CELLS = 1 << 21


@dataclass(frozen=True)
class Modes:
    """Highest first."""

    x: Array  # (coordinates, modes)
    height: Array
    information: Array  # (modes, coordinates, coordinates)
    converged: bool

    @property
    def log_masses(self) -> Array:
        """Laplace's estimate of the integral about each."""
        return self.height + (len(self.x) * LOG_2PI - np.linalg.slogdet(self.information)[1]) / 2


@dataclass(frozen=True)
class Surface:
    """A candidate's log posterior on some rows or, without `with_prior`, its log-likelihood."""

    candidate: Candidate
    rows: UnitLikelihood
    counts: Array
    with_prior: bool = True

    def _prior(self, x: Array) -> Array:
        return self.candidate.log_prior(x) if self.with_prior else np.zeros(x.shape[1])

    def height(self, x: Array) -> Array:
        return self.candidate.loglik(x, self.rows, self.counts) + self._prior(x)

    def slope_and_information(self, x: Array) -> tuple[Array, Array]:
        """As (points, coordinates) and (points, coordinates, coordinates)."""
        size, count = x.shape
        nudged = (x[:, :, None] + _DIFFERENCE * np.eye(size, size + 1)[:, None]).reshape(size, -1)
        prior = self._prior(nudged).reshape(count, -1)
        slope = (prior[:, :-1] - prior[:, -1:]) / _DIFFERENCE
        # The prior's own curvature, with a floor where it is flat.
        curvature = np.where(np.arange(size) > self.candidate.n_linear, 1.0, 0.05)
        information = np.diag(curvature * (1.0 if self.with_prior else 1e-6)) + np.zeros((count, 1, 1))
        for block in blocks(self.rows.n_units, nudged.shape[1], _SCORE_CELLS):
            logs = self.candidate.row_logliks(nudged, self.rows, block).reshape(-1, count, size + 1)
            scores = (
                np.nan_to_num(logs[..., :-1] - logs[..., -1:], posinf=0, neginf=0).swapaxes(0, 1)
                / _DIFFERENCE
            )
            slope += self.counts[block] @ scores
            information += (scores.mT * self.counts[block]) @ scores
        return slope, information * (1 + 1e-10 * np.eye(size))


def climb(surface: Surface, starts: Array, tolerance: float) -> Modes:
    """Climb until a step gains less than `tolerance` in the log density."""
    x, height = starts.copy(), surface.height(starts)
    size, count = x.shape
    information, last_slope, last_step = np.empty((count, size, size)), *np.zeros((2, count, size))
    gain, reach = np.full(count, np.inf), np.ones(count)
    going, kept = np.ones(count, dtype=bool), np.ones(count, dtype=bool)
    for _ in range(_MOST_STEPS):
        now = np.flatnonzero(going)
        if not len(now):
            break
        slope, information[now] = surface.slope_and_information(x[:, now])
        bend = _corrected(information[now], last_step[now], last_slope[now] - slope)
        step = _limited_step(bend, slope, surface.candidate.n_linear)
        tried = x[:, now, None] + step.T[..., None] * (reach[now, None] * _STEP_LENGTHS)
        heights = surface.height(tried.reshape(size, -1)).reshape(len(now), -1)
        best = (np.arange(len(now)), heights.argmax(axis=1))
        rose = heights[best] > height[now]
        gain[now] = np.where(rose, heights[best] - height[now], gain[now])
        last_slope[now], last_step[now] = slope, (tried[:, *best] - x[:, now]).T * rose[:, None]
        x[:, now] += last_step[now].T
        height[now] = np.fmax(height[now], heights[best])
        promised = np.vecdot(slope, step) * reach[now]
        reach[now] = np.where(rose, np.minimum(3 * reach[now], 1), reach[now] / 10)
        going[now] = np.where(rose, gain[now], promised / 10) > tolerance
        kept &= (height + 10 * np.where(going, gain, 0) > height.max() - _HOPELESS) & ~_outdone(
            x, height, information, kept
        )
        going &= kept
    order = np.flatnonzero(kept)[np.argsort(-height[kept])]
    return Modes(x[:, order], height[order], information[order], not going[order[0]])


def _limited_step(bend: Array, slope: Array, n_linear: int) -> Array:
    """Newton's step, damped in each coordinate that would move too far, so that the others still move."""
    bounded = np.arange(slope.shape[1]) >= n_linear
    for _ in range(4):
        covariance = np.linalg.inv(bend)
        step = np.matvec(covariance, slope)
        excess = np.maximum(np.abs(step) * bounded / _LONGEST_STEP, 1)
        if (excess < 1.5).all():
            break
        bend = (
            bend + np.eye(len(bounded)) * ((excess - 1) / np.abs(np.diagonal(covariance, 0, 1, 2)))[:, None]
        )
    return step / excess.max(axis=1, keepdims=True)


def _corrected(information: Array, step: Array, change: Array) -> Array:
    """One BFGS update, where the last step showed the surface to be concave."""
    pushed = np.matvec(information, step)
    expected, seen = np.vecdot(step, pushed), np.vecdot(step, change)
    usable = seen > 1e-3 * expected
    with np.errstate(all="ignore"):
        gained = change[:, :, None] * change[:, None] / seen[:, None, None]
        lost = pushed[:, :, None] * pushed[:, None] / expected[:, None, None]
    return np.where(usable[:, None, None], information + gained - lost, information)


def _outdone(x: Array, height: Array, information: Array, kept: Mask) -> Mask:
    """Which points have a higher one beside them."""
    gaps = x.T[:, None] - x.T
    close = np.vecdot(gaps @ information, gaps) < _SAME_MODE**2
    rank = np.argsort(np.argsort(-height, kind="stable"))
    return (close & close.T & (rank[:, None] > rank) & kept).any(axis=1)
