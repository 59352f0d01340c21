"""The nonparametric maximum-likelihood prior, for any family of units.

A constrained Newton method. The gradient D(theta), the sum over units of their likelihood at theta
over their likelihood under the current prior, is at most the number of units N everywhere exactly
at the optimum. Each round adds the peaks of D as atoms and solves a non-negative least-squares
problem for the weights. No prior can raise the log-likelihood by more than N log(max D / N): the gap.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from shrinklab.analytic.base import Array, Index, NotApplicable
from shrinklab.analytic.estimate import Estimate, Learnt
from shrinklab.analytic.family import Nodes
from shrinklab.analytic.likelihoods.base import NaturalLikelihood
from shrinklab.analytic.numerics.arrays import blocks
from shrinklab.analytic.numerics.floors import LOG_LIMIT, SQUARE_FLOOR, TINY
from shrinklab.analytic.numerics.solve import find_root
from shrinklab.analytic.populations.free_form import FreeForm, require_no_covariates
from shrinklab.analytic.settings import Settings

MOST_CELLS = 200_000_000
MOST_GRID_POINTS = 12_000
_MAX_ROUNDS = 300
# A step may cut a unit's likelihood by at most this factor: an outlier that loses its atom recovers slowly.
_LEAST_KEPT = 0.05


@dataclass(frozen=True)
class Solution:
    atoms: Array
    weights: Array
    gap: float
    converged: bool


def npmle(data: NaturalLikelihood, settings: Settings) -> Estimate:
    require_no_covariates(data)
    solutions = [solve(table) for table in data.tables()]
    width = max(len(solution.atoms) for solution in solutions)
    atoms = np.stack([np.pad(s.atoms, (0, width - len(s.atoms)), "edge") for s in solutions])[:, None]
    weights = np.stack([np.pad(s.weights, (0, width - len(s.atoms))) for s in solutions])
    population = FreeForm(data, data.conjugate(atoms, np.zeros_like(atoms)), discrete=True)
    nodes = Nodes.equal({"shares": weights[..., None]})
    return Estimate(
        data,
        population.posterior(nodes),
        Learnt(population, nodes),
        boundary=np.array([len(solution.atoms) == 1 for solution in solutions]),
        find_loglik=partial(population.fitted(nodes).loglik, data),
        unconverged=np.array([not solution.converged for solution in solutions]),
        details={"optimality_gap": np.array([solution.gap for solution in solutions])},
    )


def search_grid(rows: NaturalLikelihood) -> Array:
    """Points at most half an se apart within an se of every raw value: peaks of D lie nowhere else."""
    return _lattice(rows, spacing=0.5, reach=5)[0]


def _lattice(rows: NaturalLikelihood, spacing: float, reach: int) -> tuple[Array, Index]:
    """Round raw values to a power of two near `spacing` ses, so that units share points."""
    stable = rows.stabilise(rows.raw[0])
    origin, unit = stable.min(), 1 / np.sqrt(rows.precision.max())
    level = np.floor(np.log2(spacing / (unit * np.sqrt(rows.precision[0]))) + 1e-9)
    position = np.rint((stable - origin) / (unit * 2**level))
    levels = level.max() - level.min() + 1
    codes, which = np.unique(position * levels + level - level.min(), return_inverse=True)
    offsets = (codes[:, None] // levels + np.arange(-reach, reach + 1)) * 2 ** (
        codes[:, None] % levels + level.min()
    )
    points, place = np.unique(np.clip(origin + unit * offsets, origin, stable.max()), return_inverse=True)
    return rows.unstabilise(points), place.reshape(offsets.shape)[which, reach]


def solve(data: NaturalLikelihood) -> Solution:
    """The NPMLE of one table."""
    rows, counts = data.collapsed()
    grid, total = search_grid(rows), counts.sum()
    if len(grid) > MOST_GRID_POINTS or len(grid) * len(counts) > MOST_CELLS:
        raise NotApplicable(
            f"the NPMLE would have to search {len(grid):,} points for {len(counts):,} distinct units, "
            f"beyond its limits ({MOST_GRID_POINTS:,} points; {MOST_CELLS:,} points times units)"
        )
    tolerance = max(1e-6, 1e-8 * total)
    on_grid = _likelihood(rows, grid)
    atoms, nearest = _lattice(rows, spacing=3.0, reach=0)
    weights = np.bincount(nearest, counts, len(atoms)) / total
    likelihood = _likelihood(rows, atoms)
    gap = np.inf
    for _ in range(_MAX_ROUNDS):
        fitted = weights @ likelihood
        pull = counts / (total * fitted)
        polished = bool(gap < 1e-2 * total)
        peaks, at_peaks = _peaks(rows, grid, on_grid @ pull, pull, polished)
        heights = at_peaks @ pull
        gap = total * np.log(max(heights.max(), 1.0))
        if polished and gap <= tolerance:
            break
        atoms, likelihood = (
            np.append(atoms, peaks[heights > 1]),
            np.concatenate([likelihood, at_peaks[heights > 1]]),
        )
        weights = _newton_step(
            likelihood, np.pad(weights, (0, len(atoms) - len(weights))), fitted, counts / total
        )
        atoms, likelihood, weights = atoms[weights > 0], likelihood[weights > 0], weights[weights > 0]
    order = np.argsort(atoms)
    return Solution(atoms[order], weights[order], float(gap), bool(gap <= max(tolerance, 1e-3)))


def _likelihood(rows: NaturalLikelihood, theta: Array) -> Array:
    """As (theta, rows), each row's maximum being 1."""
    values = np.empty((len(theta), rows.n_units))
    for block in blocks(rows.n_units, len(theta)):
        # The floor keeps subnormal numbers, which are slow, out of every later product.
        np.exp(np.maximum(rows.log_relative_likelihood(theta, block), -LOG_LIMIT), out=values[:, block])
    return values


def _peaks(
    rows: NaturalLikelihood, grid: Array, gradient: Array, pull: Array, polish: bool
) -> tuple[Array, Array]:
    """The local maxima of D / N and the likelihoods there; off the grid if `polish`."""
    padded = np.pad(gradient, 1)
    at = np.flatnonzero((gradient >= padded[:-2]) & (gradient > padded[2:]) & (gradient > 0.8))
    peaks = grid[at]
    if polish and len(grid) > 1:
        raw, precision = rows.raw[0], rows.precision[0]

        def slope(_: Index, theta: Array) -> tuple[Array, Array]:
            # Derivatives of log D in the natural parameter are moments of the units' scores.
            sums = np.zeros((4, len(theta)))
            for block in blocks(len(raw), len(theta)):
                share = np.exp(np.maximum(rows.log_relative_likelihood(theta, block), -LOG_LIMIT))
                scores, weight = (raw[block] - theta[:, None]) * precision[block], pull[block]
                sums[:2] += np.stack([weight, weight * precision[block]]) @ share.T
                for power in (2, 3):
                    share *= scores
                    sums[power] += share @ weight
            mean_precision, score, square = sums[1:] / sums[0]
            return score, (square - score**2) / np.maximum(
                rows.unit_variance(theta), SQUARE_FLOOR**2
            ) - mean_precision

        lower, upper = grid[np.maximum(at - 1, 0)], grid[np.minimum(at + 1, len(grid) - 1)]
        start = np.where((peaks == lower) | (peaks == upper), (lower + upper) / 2, peaks)
        moved = find_root(slope, start, lower, upper, tolerance=1e-3 * (upper - lower))
        peaks = np.append(moved, peaks[(peaks == lower) | (peaks == upper)])
    return peaks, _likelihood(rows, peaks)


def _newton_step(likelihood: Array, weights: Array, fitted: Array, shares: Array) -> Array:
    """Maximise sum(shares log fitted) - sum(weights), whose maximum has weights that add to 1."""
    from scipy.linalg import cholesky, solve_triangular
    from scipy.optimize import nnls

    scaled = likelihood * (np.sqrt(shares) / fitted)
    hessian, gradient = scaled @ scaled.T, scaled @ np.sqrt(shares) - 1
    size = np.sqrt(np.diag(hessian))
    # Atoms side by side make the Hessian singular; the damping only shortens the step.
    root = cholesky(hessian / size / size[:, None] + 1e-12 * np.eye(len(size)), check_finite=False)
    target = root @ (weights * size) + solve_triangular(root, gradient / size, trans="T", check_finite=False)
    step = nnls(root, target, maxiter=100 * len(size))[0] / size - weights
    change = step @ likelihood / fitted
    length = min(1.0, (1 - _LEAST_KEPT) / max(-change.min(), TINY))
    while (
        length > 1e-6
        and shares @ np.log1p(length * change) - length * step.sum() < length * (gradient @ step) / 4
    ):
        length /= 2
    moved = np.maximum(weights + length * step, 0)
    return moved / moved.sum()
