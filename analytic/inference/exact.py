"""Full Bayes by quadrature: the posterior of the hyperparameters as weighted nodes.

The outer integral is over u = logit B. The binomial and Poisson families have an inner one over the
population mean, centred and scaled afresh at each u; the others do theirs in closed form.
"""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from scipy import special

from shrinklab.analytic.base import Array, Index
from shrinklab.analytic.family import Hyper, Nodes
from shrinklab.analytic.hyperprior import BetaPrior, Hyperprior
from shrinklab.analytic.numerics.arrays import ranks_within
from shrinklab.analytic.numerics.floors import TINY
from shrinklab.analytic.numerics.quadrature import (
    FIRST_STEP,
    STRETCH,
    TOLERANCE,
    Axis,
    LogFunction,
    Rule,
    integrate,
)
from shrinklab.analytic.numerics.solve import Criterion, local_maxima
from shrinklab.analytic.numerics.splines import bilinear, spline_between
from shrinklab.analytic.populations.conjugate import Conjugate
from shrinklab.analytic.populations.counts import CountPopulation, Section

# A second mode this far below the first, in log density, cannot move a result.
_MODE_DROP = 22.0
# A unit's posterior bends over about one unit of u, so the grid is never coarser than this at the mode.
_WIDEST_SCALE = 1.0
_NEGLIGIBLE_NODE = 1e-9
# The largest error in a quantile, in sds, that the gaps between one row's nodes may cause.
_STAIRCASE_ERROR = 2e-5
# A row of less weight may have a larger error, and so a longer step, up to 1.5 sds.
_STEP_PER_LOG_IMPORTANCE, _LONGEST_STEP = 0.06, 1.5
# Two sds from its centre, the grid's steps are this many times those at the centre.
_STRETCHED_STEP = 1.15
# A Fibonacci lattice, for the quantiles of the hyperparameters.
_LATTICE_SIZE, _LATTICE_STRIDE = 46368, 28657
# The mean's quantiles are tabulated at these normal scores, which span the lattice's. With each step of v and
# of u cut into so many slices, straight lines are good to about 1e-4 sd, which is finer than the lattice.
_SCORES, _MEAN_SLICES, _ROW_SLICES = np.linspace(-4.25, 4.25, 129), 32, 16


@cache
def _lattice() -> tuple[Array, Array]:
    """Each point's probability along the spread, and its place among `_SCORES` along the mean."""
    index = np.arange(_LATTICE_SIZE)
    shares = (index + 0.5) / _LATTICE_SIZE
    scores = special.ndtri(shares[index * _LATTICE_STRIDE % _LATTICE_SIZE])
    return shares, np.interp(scores, _SCORES, np.arange(len(_SCORES)))


@dataclass(frozen=True)
class MeanRows:
    """The inner integrals: one over the mean at each node of the spread that matters."""

    rule: Rule
    table: Index
    t: Array

    def at(self, table: int, t: Array, places: Array) -> Array:
        """v at rising values `t` of one table's spread, and at `places` among `_SCORES`."""
        rows = np.flatnonzero(self.table == table)
        rows = rows[np.argsort(self.t[rows])]
        v = self.rule.axis.position(
            rows[:, None], self.rule.quantiles(rows, special.ndtr(_SCORES), _MEAN_SLICES)
        )
        if len(rows) < 3:  # too few for a spline, as only in a failed integration
            return np.interp(places, np.arange(len(_SCORES)), v.mean(axis=0))
        # The width can change severalfold from row to row, which a spline follows only in its log.
        lower, middle, upper = (v[:, [quarter * len(_SCORES) // 4]] for quarter in (1, 2, 3))
        width = np.maximum(upper - lower, TINY)
        middle, log_width, standard = (
            spline_between(each, np.array([0]), np.arange(_ROW_SLICES) / _ROW_SLICES).mT
            for each in (middle, np.log(width), (v - middle) / width)
        )
        grid = (middle + np.exp(log_width) * standard).reshape(-1, len(_SCORES))
        along = np.interp(t, self.t[rows], np.arange(len(rows)) * _ROW_SLICES)
        return bilinear(grid, np.minimum(along, len(grid) - 2), places)


@dataclass(frozen=True)
class Quadrature:
    """The posterior of the hyperparameters of a batch of tables."""

    population: Conjugate[Any]
    nodes: Nodes
    error: Array  # per table, the estimated relative error of the integration
    spread: Rule
    means: MeanRows | None = None  # unless the mean is integrated in closed form

    def _spread_at(self, tables: Index, t: Array) -> Hyper:
        return self.population.spread_at(tables, self.spread.axis.position(tables, t))

    def spread_quantiles(self, probabilities: list[float]) -> Hyper:
        """As (probabilities, tables)."""
        tables, shares = np.arange(len(self.error)), np.array(probabilities, dtype=float)
        (half,), (further,) = (self.population.spread_at(tables[:1], np.full(1, u)).values() for u in (0, 1))
        return self._spread_at(
            tables, self.spread.quantiles(tables, shares if further > half else 1 - shares).T
        )

    def even_sample(self, table: int) -> Hyper:
        """Equally weighted, evenly spread values of one table's hyperparameters: a noiseless sample."""
        (shares, places), tables = _lattice(), np.array([table])
        t = self.spread.quantiles(tables, shares)[0]
        hyper = self._spread_at(tables, t)
        if self.means is not None:
            assert isinstance(self.population, CountPopulation)
            hyper["mean"] = self.population.mean_at(tables, self.means.at(table, t, places))
        return hyper


def mean_quantiles(section: Section, scores: Array) -> Array:
    """The quantiles of v at normal `scores`, one row per pair of the section."""
    rule = integrate(section.log_density, _mean_axis(section))
    rows = np.arange(len(section.u))
    return rule.axis.position(rows[:, None], rule.quantiles(rows, special.ndtr(scores)))


def integrate_hyperparameters(population: Conjugate[Any], hyperprior: Hyperprior) -> Quadrature:
    tables = np.arange(population.data.n_tables)
    criterion = population.spread_criterion(hyperprior)
    if not isinstance(population, CountPopulation):
        spread = _over_spread(
            population, tables, hyperprior, criterion, criterion.value, population.log_leverage
        )
        hyper = population.spread_at(spread.problem, spread.x)
        nodes = _pack(spread.problem, np.exp(spread.log_weight), spread.importance, hyper, hyperprior)
        return Quadrature(population, nodes, spread.error, spread)

    beta = hyperprior.mean_prior
    spread = _over_spread(
        population, tables, hyperprior, criterion, _marginal(population, beta), population.log_leverage
    )
    rows = np.flatnonzero(spread.importance > _NEGLIGIBLE_NODE)
    owner, importance = spread.problem[rows], spread.importance[rows]
    section = population.section(owner, spread.x[rows], beta)
    axis = _mean_axis(section)
    inner = integrate(
        section.log_density,
        axis,
        log_leverage=lambda _, v: population.log_noise(v),
        first_step=_mean_step(section, axis, importance),
        tolerance=np.minimum(TOLERANCE / np.minimum(10 * importance, 1), 1e-2),
    )
    row = inner.problem
    hyper = {"mean": population.mean_at(owner[row], inner.x)} | population.spread_at(
        owner[row], section.u[row]
    )
    weights = np.exp(spread.log_weight[rows][row] + inner.log_weight)
    nodes = _pack(owner[row], weights, importance[row] * inner.importance, hyper, hyperprior)
    error = spread.error + np.bincount(owner, importance * inner.error, population.data.n_tables)
    return Quadrature(population, nodes, error, spread, MeanRows(inner, owner, spread.t[rows]))


def log_evidence(population: Conjugate[Any], hyperprior: Hyperprior, tables: Index, beta: BetaPrior) -> Array:
    """The log normalising constant, with the mean's prior replaced by an unnormalised `beta`."""
    assert isinstance(population, CountPopulation)
    criterion = population.spread_criterion(hyperprior)
    return _over_spread(
        population, tables, hyperprior, criterion, _marginal(population, beta), None
    ).log_total


def _marginal(population: CountPopulation[Any], beta: BetaPrior) -> LogFunction:
    def log_likelihood(tables: Index, u: Array) -> Array:
        section = population.section(tables, u, beta)
        return integrate(section.log_density, _mean_axis(section)).log_total

    return log_likelihood


def _mean_axis(section: Section) -> Axis:
    mode = section.mode()
    return Axis(mode, section.width(mode), np.full(len(mode), STRETCH))


def _mean_step(section: Section, axis: Axis, importance: Array) -> Array:
    """Near complete pooling the components are narrower than the gaps between nodes, and a unit's
    distribution function becomes a staircase. Rows that matter get nodes close enough to smooth it."""
    plain = np.minimum(FIRST_STEP * (1 - _STEP_PER_LOG_IMPORTANCE * np.log(importance)), _LONGEST_STEP)
    width = np.minimum(*(section.component_width(axis.centre + z * axis.scale) for z in (-2, 2)))
    # Normal components of this width, a step h apart, ripple by 2 exp(-2 pi^2 width^2 / h^2).
    allowed_ripple = np.minimum(2 * _STAIRCASE_ERROR / importance, 1 / 1.01)
    overlap = np.sqrt(-np.log(allowed_ripple) / (2 * np.pi**2))
    smooth = width / (_STRETCHED_STEP * axis.scale * overlap)
    # However narrow the components, a stair is no higher than a step times the row's weight.
    return np.minimum(plain, np.maximum(smooth, 2 * _STAIRCASE_ERROR / importance))


def _over_spread(
    population: Conjugate[Any],
    tables: Index,
    hyperprior: Hyperprior,
    criterion: Criterion,
    log_likelihood: LogFunction,
    log_leverage: LogFunction | None,
) -> Rule:
    """Integrate over u from the highest mode outwards, reaching every other mode that matters."""
    reference = population.data.log_reference
    density = replace(
        criterion,
        value=lambda tables, u: criterion.value(tables, u) + hyperprior.log_density(u, reference[tables]),
        slope=lambda tables, u: criterion.slope(tables, u) + hyperprior.slope(u, reference[tables]),
    )
    modes = local_maxima(density, tables, tolerance=1e-4)
    problem = np.searchsorted(tables, modes.table)
    heights = density.value(modes.table, modes.u) if len(problem) > len(tables) else np.zeros(len(problem))
    best = modes.best(heights)
    centre = modes.u[best]
    lower, upper = centre.copy(), centre.copy()
    gain = np.zeros(len(problem)) if log_leverage is None else log_leverage(modes.table, modes.u)
    live = heights + np.maximum(gain - gain[best][problem], 0) > heights[best][problem] - _MODE_DROP
    np.minimum.at(lower, problem[live], modes.u[live])
    np.maximum.at(upper, problem[live], modes.u[live])

    left, right = density.slope(np.tile(tables, 2), np.concatenate([centre - 0.01, centre + 0.01])).reshape(
        2, -1
    )
    scale = 1 / np.sqrt(np.maximum((left - right) / 0.02, _WIDEST_SCALE**-2))
    # Between distant modes the grid stays even, so that it cannot step over the second.
    axis = Axis(centre, scale, np.maximum(STRETCH, (upper - lower) / scale))
    return integrate(
        lambda rows, u: log_likelihood(tables[rows], u) + hyperprior.log_density(u, reference[tables[rows]]),
        axis,
        log_leverage=None if log_leverage is None else lambda rows, u: log_leverage(tables[rows], u),
        cover=(lower, upper),
    )


def _pack(table: Index, weights: Array, importance: Array, hyper: Hyper, hyperprior: Hyperprior) -> Nodes:
    """From one list of all tables' nodes to (tables, nodes), padded with copies of no weight."""
    kept = np.flatnonzero(importance > _NEGLIGIBLE_NODE)
    kept = kept[np.argsort(table[kept], kind="stable")]
    counts = np.bincount(table[kept])
    source = np.repeat(kept[np.cumsum(counts) - counts, None], counts.max(), axis=1)
    slots = (table[kept], ranks_within(counts))
    source[slots] = kept
    packed = np.zeros(source.shape)
    packed[slots] = weights[kept]
    packed /= packed.sum(axis=1, keepdims=True)
    return Nodes(packed, {name: values[source] for name, values in hyper.items()}, hyperprior)
