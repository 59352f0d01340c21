"""Questions about several units at once, answered from joint draws: units share the hyperparameters."""

from dataclasses import dataclass

import numpy as np

from shrinklab.analytic.base import Array, Index, NotApplicable
from shrinklab.analytic.estimate import Estimate
from shrinklab.analytic.numerics.arrays import blocks
from shrinklab.analytic.posterior import tail_of

MOST_RANKED_UNITS = 200_000
_DRAW_CELLS = 5_000_000
_FEWEST_DRAWS, _MOST_DRAWS = 200, 20_000
_BLOCK_CELLS = 1 << 20


@dataclass(frozen=True)
class Ranking:
    """Per row; a row that stands for several units gives the answer for any one of them."""

    best: Array  # the probability of being first
    ranks: Array  # (3, rows): lower, median, upper; 1 is first
    n_draws: int


def default_draws(n_units: int) -> int:
    return int(np.clip(_DRAW_CELLS // n_units, _FEWEST_DRAWS, _MOST_DRAWS))


def rank(estimate: Estimate, *, lowest: bool, level: float, draws: int | None, seed: int) -> Ranking:
    """Rank one table's units, highest first unless `lowest`. Ties are broken at random."""
    frequency, tail = estimate.data.frequency[0], tail_of(level)
    if frequency.sum() > MOST_RANKED_UNITS:
        raise NotApplicable(f"ranking is limited to {MOST_RANKED_UNITS:,} units")
    rows = np.repeat(np.arange(len(frequency)), frequency.astype(np.intp))
    size, rng = len(rows), np.random.default_rng(seed)
    count = draws or default_draws(size)
    ranks = np.empty((count, size), dtype=np.int32)
    for block in blocks(count, size, _BLOCK_CELLS):
        values = estimate.draw(len(ranks[block]), rng, rows).T
        order = _order(np.ascontiguousarray(values if lowest else -values), rng)
        np.put_along_axis(ranks[block], order, np.arange(1, size + 1, dtype=np.int32), axis=1)

    best = np.bincount(rows, (ranks == 1).mean(axis=0), len(frequency)) / np.where(
        frequency > 0, frequency, np.nan
    )
    probabilities, found = np.array([tail, 0.5, 1 - tail]), np.full((3, len(frequency)), np.nan)
    starts = np.cumsum(frequency).astype(np.intp) - frequency.astype(np.intp)
    for copies in np.unique(frequency[frequency > 0]).astype(np.intp):
        alike = np.flatnonzero(frequency == copies)
        pooled = ranks.T[starts[alike, None] + np.arange(copies)].reshape(len(alike), -1)
        pooled.sort(axis=1)
        found[:, alike] = pooled[:, np.ceil(probabilities * pooled.shape[1] - 1e-9).astype(np.intp) - 1].T
    return Ranking(best, found, count)


def _order(values: Array, rng: np.random.Generator) -> Index:
    order = np.argsort(values, axis=1)
    if (np.diff(np.take_along_axis(values, order, axis=1)) != 0).all():
        return order
    shuffle = rng.permuted(np.broadcast_to(np.arange(values.shape[1]), values.shape), axis=1)
    return np.take_along_axis(
        shuffle, np.argsort(np.take_along_axis(values, shuffle, axis=1), axis=1), axis=1
    )


def differences(
    estimate: Estimate, units: Index, other: int, *, level: float, draws: int | None, seed: int
) -> Array:
    """Rows of mean, sd, lower, upper and P(above 0), for each of `units` less unit `other`."""
    tail, rng = tail_of(level), np.random.default_rng(seed)
    # Each draw of a regression's coefficient needs one of every direction.
    count = draws or default_draws(len(units) if estimate.data.rows_are_units else estimate.data.n_units)
    found = np.empty((5, len(units)))
    found[0] = estimate.answer.take(units).mean - estimate.answer.take(np.array([other])).mean
    for block in blocks(len(units), count, _DRAW_CELLS):
        values = estimate.draw(count, rng, np.append(units[block], other))
        gaps = (values[:-1] - values[-1]) * (units[block] != other)[:, None]
        above = (gaps > 0).mean(axis=1) + (gaps == 0).mean(axis=1) / 2
        found[1:, block] = gaps.std(axis=1), *np.quantile(gaps, [tail, 1 - tail], axis=1), above
    return found
