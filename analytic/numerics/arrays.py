"""Array helpers for batches of tables, held as (tables, units)."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from shrinklab.analytic.base import Array, Index
from shrinklab.analytic.numerics.condense import condense

# Temporaries of this many cells stay in the processor's cache.
BLOCK_CELLS = 1 << 16


def clipped(values: Array, lowest: float, highest: float) -> Array:
    """As `np.clip`, whose checks take most of its time on a few values."""
    return np.minimum(np.maximum(values, lowest), highest)


def rows_of(values: Array, tables: Index) -> Array:
    """One row per entry of `tables`; a single table is left to broadcast."""
    return values if len(values) == 1 else values[tables]


def row_dot(left: Array, right: Array) -> Array:
    """The dot product along the last axis; `right` may have one row for all."""
    return left @ right[0] if len(right) == 1 else np.vecdot(left, right)


def blocks(count: int, width: int, cells: int = BLOCK_CELLS) -> Iterator[slice]:
    """Slices of `count` rows, each holding about `cells` cells when a row has `width`."""
    size = max(1, cells // max(width, 1))
    return (slice(start, start + size) for start in range(0, max(count, 1), size))


def blockwise(work: Callable[[slice], tuple[Array, ...]], count: int, width: int) -> tuple[Array, ...]:
    """Run `work` on blocks of rows and join each of its results."""
    if count * width <= BLOCK_CELLS:
        return work(slice(0, count))
    results = [work(block) for block in blocks(count, width)]
    if len(results) == 1:
        return results[0]
    return tuple(np.concatenate(pieces) for pieces in zip(*results, strict=True))


def ranks_within(lengths: Index) -> Index:
    """0, 1, ... restarting for each length in turn."""
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)


def evenly_by(values: Array, most: int) -> Index:
    """At most `most` positions in rising order of `values`, evenly spaced in rank, with both extremes."""
    places = np.linspace(0, len(values) - 1, min(most, len(values))).round().astype(np.intp)
    return np.argsort(values, kind="stable")[places]


def evenly_weighted(weights: Array, count: int, start: float = 0.5) -> Index:
    """`count` positions in rising order, each as often as its weight says, to within one. `start` is in (0, 1)."""
    below = np.cumsum(weights)
    return np.searchsorted(below, (np.arange(count) + start) * (below[-1] / count)).clip(max=len(below) - 1)


def weighted_median(values: Array, weights: Array) -> Array:
    """The median of each row with each value repeated `weights` times; 1 for a row of no weight."""
    if (weights == 1).all():
        ordered, size = np.sort(values, axis=-1), values.shape[-1]
        return (ordered[:, (size - 1) // 2] + ordered[:, size // 2]) / 2
    order = np.argsort(values, axis=-1)
    ordered = np.take_along_axis(values, order, -1)
    below = np.cumsum(np.take_along_axis(weights, order, -1), axis=-1)
    half, tables = below[:, -1:] / 2, np.arange(len(values))
    middle = ordered[tables, (below >= half).argmax(-1)] + ordered[tables, (below > half).argmax(-1)]
    return np.where(half[:, 0] > 0, middle / 2, 1.0)


@dataclass(frozen=True)
class Tally:
    """Each table's distinct values, with the weights of equal values summed. Padding has no weight."""

    values: Array
    totals: tuple[Array, ...]

    @classmethod
    def of(cls, values: Array, *weights: Array) -> "Tally":
        n_tables = len(values)
        order = np.argsort(values, axis=-1) + values.shape[-1] * np.arange(n_tables)[:, None]
        ordered = values.ravel()[order]
        slot = np.zeros(values.shape, dtype=np.intp)
        np.cumsum(ordered[:, 1:] != ordered[:, :-1], axis=-1, out=slot[:, 1:])
        width = int(slot[:, -1].max()) + 1
        slot += width * np.arange(n_tables)[:, None]
        distinct = np.repeat(ordered[:, -1], width)
        distinct[slot] = ordered
        totals = (np.bincount(slot.ravel(), w.ravel()[order.ravel()], n_tables * width) for w in weights)
        return cls(distinct.reshape(-1, width), tuple(t.reshape(-1, width).astype(float) for t in totals))

    def condensed(self, beyond: int = 300) -> "Tally":
        """For sums of smooth functions: a single table's values, if more than `beyond`, give way to a few."""
        if len(self.values) > 1 or self.values.shape[1] <= beyond:
            return self
        values, totals = condense(self.values[0], np.concatenate(self.totals).T)
        return Tally(values[None], tuple(np.ascontiguousarray(total[None]) for total in totals.T))
