"""Rows that are the sum of other rows, with the evidence that this is no coincidence.

Evidence is in bits: -log2 of a rough chance that an ordinary row would match so well.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from shrinklab.analytic.base import Array, Index, Mask
from shrinklab.tables.limits import SAMPLE_ROWS
from shrinklab.tables.pools import last_place

_FLOAT_ERROR = 1e-9


@dataclass(frozen=True)
class Addends:
    """A column that a total would add up."""

    values: Array
    rounding: float  # its last decimal place; 0 for counts, which add up exactly
    grain: float  # what its values are multiples of: round sizes add up by chance more easily

    @classmethod
    def of(cls, values: Array, *, exact: bool) -> Self:
        step, first = last_place(values), np.nan_to_num(values[:SAMPLE_ROWS], posinf=0, neginf=0)
        whole = step == 1 and np.abs(first).max() < 2**53
        grain = max(1, int(np.gcd.reduce(first.astype(np.int64)))) if whole else step
        return cls(values, 0.0 if exact else step, grain)

    def take(self, at: Index) -> Self:
        return type(self)(self.values[at], self.rounding, self.grain)

    def slack(self, rows: Index, n_members: Index) -> Array:
        """How far a sum may be from the rounded total: about three sds of the members' rounding."""
        if self.grain >= 1 and not self.rounding:
            return np.zeros(len(rows))
        rounding = self.rounding * np.minimum((n_members + 1) / 2, np.sqrt(n_members + 1))
        return rounding + _FLOAT_ERROR * np.abs(self.values[rows])


class Runs(NamedTuple):
    """Rows that each add up the rows from `starts` to just before themselves."""

    rows: Index
    starts: Index
    bits: Array


_NO_RUNS = Runs(np.zeros(0, np.intp), np.zeros(0, np.intp), np.zeros(0))


def group_sums(columns: list[Addends], groups: Index) -> tuple[Index, Array]:
    """The rows that add up the rest of their group, of at least two, and the evidence for each."""
    n_members = np.bincount(groups) - 1
    sizes = max(columns, key=lambda column: column.values.sum()).values
    totals = np.bincount(groups, sizes)
    rows = np.flatnonzero(np.abs(sizes) >= np.abs(totals[groups]) / 3)
    rows = rows[(n_members[groups[rows]] > 1) & (sizes[rows] != 0)]
    for column in columns:
        if len(rows):
            rest = np.bincount(groups, column.values)[groups[rows]] - column.values[rows]
            rows = rows[np.abs(rest - column.values[rows]) <= column.slack(rows, n_members[groups[rows]])]
    if not len(rows):
        return rows, np.zeros(0)
    # Rarely is one row as large as many together: a bit for each member of a comparable size.
    squares = np.bincount(groups, sizes**2)[groups[rows]] - sizes[rows] ** 2
    comparable = np.minimum(sizes[rows] ** 2 / squares, n_members[groups[rows]])
    bits = _bits(columns, rows, n_members[groups[rows]], 1) + comparable
    # Two equal rows beside zeros are each other's sum.
    alone = np.bincount(groups[rows])[groups[rows]] == 1
    return rows[alone], bits[alone]


def run_sums(columns: list[Addends]) -> Runs:
    """The rows that add up some rows just before them. Only counts can mark where such a run starts."""
    counts = sum(
        (column.values for column in columns if not column.rounding and column.grain >= 1), np.zeros(1)
    )
    if len(counts) == 1 or counts.min() < 0:
        return _NO_RUNS
    before = np.cumsum(counts) - counts
    rows = np.flatnonzero((counts > 0) & (before >= counts))
    starts = np.searchsorted(before, before[rows] - counts[rows])  # taking in any leading rows of no events
    for column in columns:
        sums = np.cumsum(column.values) - column.values
        equal: Mask = np.abs(sums[rows] - sums[starts] - column.values[rows]) <= column.slack(
            rows, rows - starts
        )
        rows, starts = rows[equal], starts[equal]
        if not len(rows):
            return _NO_RUNS
    n_members = rows - starts
    # Any length of run would do, so only the last member's size has to fit. A repeated row shows nothing.
    return Runs(rows, starts, np.where(n_members > 1, _bits(columns, rows, n_members, n_members), 0.0))


def _bits(columns: list[Addends], rows: Index, n_members: Index, lengths: Index | int) -> Array:
    """The largest column could have had any value; given it, the others vary as counts do."""
    bits, seen = np.zeros(len(rows)), list[Array]()
    for column in sorted(columns, key=lambda column: -column.values.sum()):
        if any(np.array_equal(column.values, other) for other in seen):
            continue
        resolution = np.maximum(column.grain, 2 * column.slack(rows, n_members))
        steps = np.nan_to_num(np.abs(column.values[rows]) / resolution)
        bits += np.log2(1 + 2 * np.sqrt(steps)) if seen else np.log2(np.maximum(1, (1 + steps) / lengths))
        seen.append(column.values)
    return bits
