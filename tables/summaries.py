"""Rows that sum up other rows, and would pass for very large units.

Arithmetic finds them. A label only backs up arithmetic that could be chance, or raises a question where
the arithmetic cannot be checked.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice

import numpy as np

from shrinklab.analytic.base import Array, Index, Mask
from shrinklab.tables.cells import Column, matches
from shrinklab.tables.convert import COUNTS, Roles
from shrinklab.tables.forms import Form
from shrinklab.tables.header import Header
from shrinklab.tables.names import usual_places
from shrinklab.tables.numerals import NumberReader
from shrinklab.tables.pools import Effects, Likeness, likeness
from shrinklab.tables.sums import Addends, Runs, group_sums, run_sums

_ENOUGH_BITS = 7.5  # a coincidence of about 1 in 200
_SURE_POOL_BITS = (
    11.0  # one dominant trial can pass for a pool; with less evidence the user must name the row
)
_EDGE_BITS = 2.0  # a pool most often stands first or last, so less is enough to ask about it there
_WORD_BITS, _BLANK_BITS = 16.0, 5.0  # what a summary's word, or a missing label, adds
_NUMBERED_BITS = 4.0  # what it takes away when no row has a name of its own
_NEAR_SUM = 0.02  # published counts and exposures are often rounded
_FEWEST_ADDENDS = 5  # cells other than 0, and one more if in several columns; fewer add up by chance
_SUBTOTALLED_SHARE = 0.25  # subtotals that cover less of a table are taken for chance
_MOST_ROWS_SEARCHED = 20_000  # in a longer table, subtotals are sought only if its start has some
_MOST_ROWS_SCANNED = 1000  # one by one, for pools that no label points to
_MOST_ROWS_POOLED = 100  # in a subgroup
_MOST_MEMBERS_REMEMBERED = 10
_MOST_SPARE_COLUMNS = 25
_OTHER_SUMMED_COLUMNS = 3
_ARM_ROLES = ("events1", "n1", "events2", "n2")

_NUMBERED = r"[a-z]*[ _#-]?\d{1,3}"
_ASIDE = r":?( *\(.*)?"
_VAGUE = (
    r"overall|pooled|combined|summary|sum|average|mean|all \w+s|(effects?|[rf]e) model|prediction interval"
)
_MODEL = r"(random|fixed|common)[ -]effects? model|[rf]e model.*|prediction interval|overall *\(.*"
_TOTALS = r"totals?|totale|totaal|totalt|(ins)?gesamt|gesamtergebnis|summe|合计|合計"
_TOTAL = rf"(((grand|sub|overall)[ -]?)?({_TOTALS})( g[eé]n[eé]ral)?|{_MODEL}){_ASIDE}"
# The word must end the label, as in "North Total" or "D+L pooled OR": "Total knee" is a unit.
_ENDING = rf"( \w{{2,3}}| effect| estimate)?( for .*|[:,].*|{_ASIDE})"
_WORD = rf"(\b((sub)?totals?|{_VAGUE}){_ENDING}|^(?-i:All)|^{_TOTAL})$"
_LAST_ROW = rf"(all|{_VAGUE}){_ASIDE}"


@dataclass(frozen=True)
class Summaries:
    sure: Mask
    possible: Mask


@dataclass(frozen=True)
class SummarySearch:
    """One sheet's numbers, before any is checked. `kept` marks the complete rows that would be fitted."""

    form: Form
    roles: Roles
    reader: NumberReader
    kept: Mask
    by: Column | None
    rows_are_units: bool
    pool_bits: float = _ENOUGH_BITS
    edge_bits: float = _EDGE_BITS
    search_bits: float = 0.0  # what it costs to have looked in many groups
    tried: dict[tuple[int, ...], Likeness] = field(default_factory=dict)  # by row and members

    def find(self) -> Summaries:
        if self.form.of_individuals:
            return Summaries(self._lone_totals(), np.zeros(len(self.kept), dtype=bool))
        found = sure = self._by_arithmetic()
        if found.any() and self.form.effects:
            sure = found & replace(self, pool_bits=_SURE_POOL_BITS, edge_bits=0)._by_arithmetic()
        labelled = self._with_labelled(sure)
        possible = labelled.possible | found | self._at_ends(found | labelled.sure)
        return Summaries(labelled.sure, possible & ~labelled.sure)

    def _lone_totals(self) -> Mask:
        """Among individuals, a summary stands out as a unit of one row that is named as one."""
        label = self.roles.sheet.label
        assert label is not None
        codes = label.categories[0]
        lone = np.flatnonzero(np.bincount(codes)[codes] == 1)
        found = np.zeros(len(codes), dtype=bool)
        found[lone] = matches(label.text.take(lone), f"{_TOTAL}|{_LAST_ROW}")
        return found

    def _by_arithmetic(self) -> Mask:
        everything = np.arange(len(self.kept))
        with np.errstate(all="ignore"):
            sure = np.zeros(len(self.kept), dtype=bool)
            sure[self._among(everything)] = True
            if self.by is not None:
                # A group of sums, such as both sexes, is fitted apart and does no harm.
                codes = self.by.categories[0]
                sizes = np.bincount(codes)
                of_sums = (sizes > 1) & (2 * np.bincount(codes, sure) > sizes)
                sure &= ~of_sums[codes] | (self._hints > 0)
                groups = list(self.by.members())
                having = [at for at in groups if len(self._among(at))]
                # Where only a few of many groups seem to have one, each group was another chance of a coincidence.
                search = (
                    self
                    if 2 * len(having) >= len(groups)
                    else replace(self, search_bits=np.log2(len(groups)))
                )
                for at in having:
                    sure[search._among(at)] = True
            return sure & self.kept

    # What the labels say.

    @cached_property
    def _naming(self) -> list[Column]:
        sheet = self.roles.sheet
        columns = dict.fromkeys([sheet.columns[0], sheet.label, self.by])
        return [column for column in columns if column is not None and column.typed is not None]

    @cached_property
    def _worded(self) -> Mask:
        found = np.zeros(len(self.kept), dtype=bool)
        for column in self._naming:
            worded = column.contains(_WORD)
            if column is not self.by and 2 * worded[self.kept].sum() <= self.kept.sum() + 1:
                found |= worded  # a word that most rows share marks none out
            elif worded.any():
                found |= matches(column.text, f"{_TOTAL}|.* total")
        return found

    @cached_property
    def _hints(self) -> Array:
        label, hints = self.roles.sheet.label, np.where(self._worded, _WORD_BITS, 0.0)
        if label is not None and 2 * label.blank[self.kept].sum() < self.kept.sum():
            return np.maximum(hints, label.blank * _BLANK_BITS)
        return hints

    @cached_property
    def _handicap(self) -> float:
        """Whoever adds a summary row names it, so it is far less likely among rows that are only numbered."""
        label = self.roles.sheet.label
        numbered = label is None or matches(label.text[:_MOST_ROWS_SCANNED], _NUMBERED).all()
        return self.search_bits + (_NUMBERED_BITS if numbered else 0.0)

    def _with_labelled(self, sure: Mask) -> Summaries:
        """Add the rows that are called summaries, though the other rows do not add up to them."""
        called = np.zeros(len(sure), dtype=bool)
        rest = np.flatnonzero(self.kept & ~sure)
        for column in self._naming:
            if self._worded.any():
                called |= matches(column.text, _TOTAL)
            last = column.text.take(rest[-1:])
            # In capitals, ALL and SUM are more often codes; a word that recurs is a category.
            if len(rest) and matches(last, _LAST_ROW)[0] and not last[0].as_py().isupper():
                called[rest[-1]] |= matches(column.text, _LAST_ROW)[rest].sum() == 1
        called &= ~sure
        possible = (called & self.kept) | self._above_hidden_rows(sure)
        for column in self._naming if possible.any() else ():  # an unexplained total may have subtotals
            possible |= self.kept & matches(column.text, ".* total")
        if not (called.any() or possible.any()):
            return Summaries(sure, possible)
        sizes = self._sizes
        if sizes is None:
            plausible = np.isin(np.arange(len(sure)), [*rest[:1], *rest[-1:]])
        else:
            plausible = sizes >= sizes[self.kept & ~sure & ~called].max(initial=0)
        if self.by is not None:
            plausible |= matches(self.by.text, _TOTAL)
        sure = sure | (called & (plausible | ~self.kept))
        return Summaries(sure, possible & ~sure)

    def _above_hidden_rows(self, sure: Mask) -> Mask:
        """Worded rows that exceed the sum of a run in which some numbers are suppressed."""
        found, sizes = np.zeros(len(sure), dtype=bool), self._sizes
        if sizes is None or self.kept.all():
            return found
        marks = np.flatnonzero(self._worded | sure)
        edges = [-1, *marks, len(sure)]
        for before, row, after in zip(edges, marks, edges[2:], strict=False):
            for run in (slice(before + 1, row), slice(row + 1, after)):
                shown = self.kept[run]
                found[row] |= shown.any() and not shown.all() and sizes[row] >= sizes[run][shown].sum()
        return found & self.kept & ~sure

    # What the numbers say.

    def _at_ends(self, known: Mask) -> Mask:
        """First and last rows that are much like totals. Most totals stand there, so less is enough to ask."""
        found = np.zeros(len(known), dtype=bool)
        for scopes in [[np.arange(len(known))], *([self.by.members()] if self.by else [])]:
            rows: list[int] = []
            for at in (at[~known[at]] for at in scopes):
                fitted = at[self.kept[at]]
                tries = [fitted, at] if len(fitted) < len(at) else [at]
                ends = fitted[[0, -1]] if len(fitted) > 2 else ()
                rows += [end for end in ends if any(self._like_total(end, t[t != end]) for t in tries)]
            found[rows] |= 2 * len(rows) >= len(scopes)  # a few of many groups are chance
        return found

    def _like_total(self, row: int, members: Index) -> bool:
        label = self.roles.sheet.label
        named = label is not None and not re.fullmatch(_NUMBERED, label.cell(row), re.IGNORECASE)
        may_be_pool = self.form.effects and len(members) <= _MOST_ROWS_SCANNED
        if named and may_be_pool and self._adds_up_elsewhere(row, members):
            return True
        totals = np.array([column.values[row] for column in self._addends])
        parts = np.array([column.values[members] for column in self._addends])
        if not totals.any() or np.isinf(totals).any() or np.isinf(parts).any():
            return False
        # Most rows are far from the sum, and many small groups make it worth seeing that first.
        if (np.abs(totals - parts.sum(axis=-1)) > _NEAR_SUM * np.abs(totals) + np.sqrt(np.abs(totals))).any():
            return False
        excess = totals - np.nansum(parts, axis=1)
        many = (np.abs(parts) > 0).sum() >= _FEWEST_ADDENDS + (len(totals) > 1)
        if (np.abs(excess) <= 1e-9 * np.abs(totals)).all():
            return bool(many or (named and (len(totals) > 1 or self._hints[row])))
        # The size must nearly agree, and the events as counts do. A blank may hide as much as the largest row.
        slack = _NEAR_SUM * totals + np.sqrt(np.abs(totals)) * (totals < totals.max())
        hidden = np.isnan(parts).sum(axis=1) * np.nan_to_num(parts).max(axis=1)
        near = ((-slack <= excess) & (excess <= slack + hidden)).all()
        return bool(near and named and many and self._sizes is not None)

    @cached_property
    def _spare(self) -> list[Column]:
        used = [*self.roles.columns.values(), self.by]
        return list(
            islice((each for each in self.roles.sheet.columns if each not in used), _MOST_SPARE_COLUMNS)
        )

    @cached_property
    def _addends(self) -> list[Addends]:
        roles = [role for role in self.form.summed or self.roles.columns if role in self.roles.columns]
        columns = [Addends.of(self.roles.values[role], exact=role in COUNTS) for role in roles]
        if not self.rows_are_units:
            others = (self.reader.if_numbers(column) for column in self._spare[1 : 1 + _OTHER_SUMMED_COLUMNS])
            columns += [Addends.of(values, exact=False) for values in others if values is not None]
        return columns

    @cached_property
    def _arms(self) -> list[Addends]:
        """Two arms' counts beside the estimates: a pooled row has their totals."""
        sheet, header = self.roles.sheet, Header.of(self.roles.sheet)
        places = [at for role in _ARM_ROLES for at in usual_places(header, role)] if self.form.effects else []
        numbers = [self.reader.if_numbers(sheet.columns[at]) for at in places]
        columns = [Addends.of(values, exact=True) for values in numbers if values is not None]
        return columns if len(columns) > 1 else []

    @cached_property
    def _sizes(self) -> Array | None:
        counts = [self.roles.values[role] for role in self.roles.columns if role in COUNTS]
        return max(counts, key=np.nansum, default=None)

    @cached_property
    def _effects(self) -> Effects | None:
        given = self.form.outcome in self.roles.columns
        return self.form.effects(self.roles) if self.form.effects and given else None

    def _groupings(self, at: Index) -> Iterator[Index]:
        """Each way in which another column splits these rows into groups that could hold a summary."""
        if self.rows_are_units and 6 <= len(at) <= _MOST_ROWS_SEARCHED:
            for column in self._spare:
                codes = np.unique(column.categories[0][at], return_inverse=True)[1]
                if 2 <= codes.max() + 1 <= len(at) / 3:
                    yield codes

    def _among(self, at: Index) -> Index:
        """The summaries among some rows. Setting subtotals aside brings a grand total to light."""
        found = np.zeros(0, dtype=np.intp)
        while len(at) > 2:
            new = self._sums(at, self._addends)
            new = new if len(new) else self._sums(at, self._arms)
            new = new if len(new) else self._pools(at[self.kept[at]])
            if not len(new) and not self.kept[at].all():  # a pool may count a study that is excluded
                new = self._pools(at)
            if not len(new):
                break
            found, at = np.concatenate([found, new]), at[~np.isin(at, new)]
        return found

    def _sums(self, at: Index, addends: list[Addends]) -> Index:
        """A total may leave out the rows that are not fitted, count their gaps as 0, or know their values."""
        whole = len(at) == len(self.kept) and self.kept.all()
        fitted = at if whole else at[self.kept[at]]
        tries = [(fitted, addends if whole else [column.take(fitted) for column in addends])]
        if len(fitted) < len(at) and addends:
            at = at[np.any([np.isfinite(column.values[at]) for column in addends], axis=0)]
            columns = [column.take(at) for column in addends]
            zeroed = [Addends(np.nan_to_num(each.values), each.rounding, each.grain) for each in columns]
            tries += [(at, zeroed), (at, columns)] if len(at) > len(fitted) else []
        for rows, columns in tries:
            columns = [column for column in columns if np.isfinite(column.values).all()]
            if columns and len(rows) > 2 and len(found := self._sums_in(rows, columns)):
                return rows[found]
        return at[:0]

    def _sums_in(self, at: Index, columns: list[Addends]) -> Index:
        hints = self._hints[at] - self._handicap
        rows, bits = group_sums(columns, np.zeros(len(at), dtype=np.intp))
        if len(rows) and bits[0] + hints[rows[0]] >= _ENOUGH_BITS:
            return rows
        if len(rows := _repeated_total(columns)) or len(rows := _subtotals(columns, hints)):
            return rows
        for groups in self._groupings(at):
            rows, bits = group_sums(columns, groups)
            most = 2 * len(rows) > groups.max() + 1
            if most and (bits + hints[rows]).sum() >= 2 * _ENOUGH_BITS + groups.max():
                return rows
        return at[:0]

    def _pools(self, at: Index) -> Index:
        if self._effects is None:
            return at[:0]
        se = self._effects.se[at]
        at = at[np.isfinite(se) & (se > 0) & np.isfinite(self._effects.estimate[at])]
        if len(at) < 3:
            return at[:0]
        found: list[int] = []
        if len(at) <= _MOST_ROWS_SCANNED or (len(at) <= _MOST_ROWS_SEARCHED and self._worded.any()):
            found = max(self._pools_of_runs(at), self._pools_of_runs(at[::-1]), key=len)
        found = found or self._pools_of_all(at, self.pool_bits)
        for groups in () if found or len(at) > _MOST_ROWS_SCANNED else self._groupings(at):
            pools = [
                self._pools_of_all(at[groups == group], self.pool_bits) for group in range(groups.max() + 1)
            ]
            if 2 * sum(map(bool, pools)) > len(pools):
                found = [row for rows in pools for row in rows]
                break
        return np.unique(np.array(found, dtype=np.intp))

    def _pools_of_all(self, at: Index, enough: float) -> list[int]:
        """Wherever they stand, one or two pools of all the other rows."""
        assert self._effects is not None
        if len(at) < 3:
            return []
        first, second = at[np.argpartition(self._effects.se[at], 1)[:2]]
        others = at[at != first]
        if self._is_pool(first, others, enough):
            return [first]
        others = others[others != second]
        if self._is_pool(first, others, enough) and self._is_pool(second, others, enough):
            return [first, second]
        if len(at) > _MOST_ROWS_SEARCHED:
            return []
        hinted, plain = at[self._hints[at] > 0], at[self._hints[at] == 0]
        found = [row for row in hinted[:_MOST_ROWS_POOLED] if self._is_pool(row, plain, enough)]
        return found or [
            row for row in at[[0, -1]] if self._is_pool(row, at[at != row], enough - self.edge_bits)
        ]

    def _pools_of_runs(self, at: Index) -> list[int]:
        """Pools of the rows since the last heading or pool, as under each subgroup of a forest plot."""
        assert self._effects is not None
        numbers, se = self.roles.sheet.rows[at], self._effects.se[at]
        after_gap = np.abs(np.diff(numbers, prepend=numbers[0])) > 1
        # Each row is another chance of a coincidence.
        enough = self.pool_bits + np.log2(2 * min(len(at), _MOST_ROWS_POOLED))
        found: dict[int, Index] = {}  # each pool's members
        start, stop, since_gap = 0, 0, 0  # the latest run, which several pools may follow
        for place, row in enumerate(at):
            since_gap = place if after_gap[place] else since_gap
            for first in {start, max(start, since_gap)}:
                if 2 <= stop - first <= _MOST_ROWS_POOLED:
                    worth_trying = self._hints[row] or se[place] < se[first:stop].max()
                    if worth_trying and self._is_pool(row, at[first:stop], enough):
                        found[row] = at[first:stop]
            if row not in found and place and self._worded[row] and self._repeats(row, at[place - 1]):
                found[row] = at[place - 1 : place]  # a subgroup of one
            if row not in found:
                start, stop = (start if stop == place else place), place + 1
        # Subgroups come in numbers: a lone pool of only some rows needs other support.
        if len({members[0] for members in found.values()}) > 1:
            return list(found)
        return [
            row
            for row, members in found.items()
            if len(members) + len(found) == len(at)
            or self._hints[row]
            or self._adds_up_elsewhere(row, members)
        ]

    def _repeats(self, row: int, other: int) -> bool:
        assert self._effects is not None
        return all(values[row] == values[other] for values in (self._effects.estimate, self._effects.se))

    def _likeness(self, row: int, members: Index) -> Likeness:
        """Among a few rows, each search tries much the same pools."""
        assert self._effects is not None
        if len(members) > _MOST_MEMBERS_REMEMBERED:
            return likeness(self._effects, row, members)
        if (pool := (int(row), *sorted(members.tolist()))) not in self.tried:
            self.tried[pool] = likeness(self._effects, row, members)
        return self.tried[pool]

    def _is_pool(self, row: int, members: Index, enough: float) -> bool:
        if len(members) < 2:
            return False
        near, chance = self._likeness(row, members)
        if -np.log2(chance) + (self._hints[row] if chance < 1 else 0) >= enough + self._handicap:
            return True
        return near and (bool(self._worded[row]) or self._adds_up_elsewhere(row, members))

    def _adds_up_elsewhere(self, row: int, members: Index) -> bool:
        """Whether another column, such as the weights or the numbers of patients, has the row as a total."""
        rows = np.append(members, row)
        for values in map(self.reader.if_numbers, self._spare):
            if values is not None and (values[rows] > 0).all():
                whole = bool((values[rows] == np.rint(values[rows])).all())
                total, bits = group_sums([Addends.of(values[rows], exact=whole)], np.zeros_like(rows))
                if list(total) == [len(members)] and bits[0] >= _ENOUGH_BITS:
                    return True
        return False


def _repeated_total(columns: list[Addends]) -> Index:
    """A total that is given twice, as above and below a long table."""
    largest = np.flatnonzero(columns[0].values == columns[0].values.max())
    if len(largest) == 2 and all(np.ptp(column.values[largest]) == 0 for column in columns):
        rest = np.delete(np.arange(len(columns[0].values)), largest[1])
        rows, bits = group_sums([column.take(rest) for column in columns], np.zeros_like(rest))
        if list(rows) == [largest[0]] and bits[0] >= _ENOUGH_BITS:
            return largest
    return largest[:0]


def _subtotals(columns: list[Addends], hints: Array) -> Index:
    """Rows that add up the rows just above them or, failing that, just below."""
    n_rows = len(hints)
    if n_rows > _MOST_ROWS_SEARCHED:
        start = np.arange(_MOST_ROWS_SEARCHED)
        if not len(_subtotals([column.take(start) for column in columns], hints[start])):
            return start[:0]
    best, most_bits = np.zeros(0, dtype=np.intp), 0.0
    for order in (np.arange(n_rows), np.arange(n_rows)[::-1]):
        rows, bits = _convincing(run_sums([column.take(order) for column in columns]), hints[order])
        if bits > most_bits:
            best, most_bits = order[rows], bits
    return best


def _convincing(runs: Runs, hints: Array) -> tuple[Index, float]:
    """Subtotals follow one another, each run starting after the last subtotal, so they are judged as chains."""
    if not len(runs.rows):
        return runs.rows, 0.0
    n_rows = len(hints)
    chains: dict[int, tuple[float, int]] = {}  # by last row: the evidence, and the first row
    starts = dict(zip(runs.rows.tolist(), runs.starts.tolist(), strict=True))
    for (row, start), bits in zip(starts.items(), runs.bits + hints[runs.rows], strict=True):
        earlier, first = chains.get(start - 1, (0.0, start))
        chains[row] = (earlier + bits, first)
    taken, found, total = np.zeros(n_rows, dtype=bool), [], 0.0
    for last, (bits, first) in sorted(chains.items(), key=lambda item: (-item[1][0], -item[0])):
        # A chain that spans the table, but for a grand total, had only one place to be.
        places = 2 if last - first + 2 >= n_rows else 8 * n_rows
        if bits >= _ENOUGH_BITS + np.log2(places) and not taken[first : last + 1].any():
            taken[first : last + 1], total = True, total + bits
            while last >= first:
                found.append(last)
                last = starts[last] - 1
    rows = np.array(found, dtype=np.intp)
    if taken.mean() < _SUBTOTALLED_SHARE:
        rows = rows[(hints[rows] > 0) & (n_rows <= _MOST_ROWS_SCANNED)]
    return rows, total if len(rows) else 0.0
