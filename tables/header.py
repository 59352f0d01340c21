"""A table's header: which row it is, and finding a column in it by name or by position."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from shrinklab.analytic.base import InputError
from shrinklab.tables.cells import Sheet, as_text, key, list_names, places_by_key, quoted
from shrinklab.tables.options import listed, typed_flag

TITLE_ROWS = 200
_NUMBER = re.compile(r"[-+]?[\d.,]+([eE][-+]?\d+)?")


class Score(NamedTuple):
    """How much a row looks like the header."""

    suffices: bool
    known: int
    words: int


@dataclass(frozen=True)
class Wanted:
    """What a header looks like: the keys of the names that may be in it, and whether some suffice."""

    keys: frozenset[str]
    suffice: Callable[[list[str]], bool]

    def score(self, cells: Sequence[object]) -> Score:
        names = [as_text(cell).strip() for cell in cells]
        # A small number among the wanted names is a column's position, which any row of data may hold.
        keys = {key(name) for name in names if not (name.isdecimal() and int(name) <= len(names))}
        known = len(self.keys & keys)
        words = sum(bool(name) and not _NUMBER.fullmatch(name) for name in names)
        return Score(known > 0 and self.suffice(names), known, words)

    def header(self, rows: Sequence[Sequence[object]]) -> tuple[Score, int]:
        """The best row's score and index; the first, among equals."""
        scored = [(self.score(row), index) for index, row in enumerate(rows)]
        return max(scored, key=lambda pair: pair[0], default=(Score(False, 0, 0), 0))


class AbsentColumn(InputError):
    """A needed column is not there, so this row or sheet is not the header."""


@dataclass(frozen=True)
class Header:
    """A table's column names, searched without regard to case, spacing or punctuation."""

    names: list[str]
    source: str
    positions: Sequence[int]
    places: dict[str, list[int]]  # by key

    @classmethod
    def of(cls, sheet: Sheet) -> Self:
        return cls(sheet.names, sheet.source, sheet.positions, sheet.places)

    @classmethod
    def of_names(cls, names: list[str]) -> Self:
        return cls(names, "", range(1, len(names) + 1), places_by_key(names))

    def matching(self, name: str) -> list[int]:
        """The columns of this name or, if there is none, the one at this position."""
        places = self.places.get(key(name), [])
        if not places and name.isdecimal() and int(name) in self.positions:
            return [self.positions.index(int(name))]
        return [place for place in places if self.names[place] == name] or places

    def require(self, named: Sequence[tuple[str, str]]) -> None:
        """Refuse, all at once, the (name, option) pairs that match no column."""
        if absent := [f"{quoted(name)} ({option})" for name, option in named if not self.matching(name)]:
            raise self.absent(absent)

    def named(self, name: str, option: str) -> int:
        """The column that the user named with `option`."""
        self.require([(name, option)])
        return self.sole(self.matching(name), option)

    def several(self, names: str | Sequence[str], option: str) -> list[int]:
        whole = isinstance(names, str) and names and key(names) in self.places  # a name with a comma in it
        parts = [str(names)] if whole else listed(names)
        self.require([(name, option) for name in parts])
        return list(dict.fromkeys(self.named(name, option) for name in parts))

    def sole(self, places: list[int], option: str) -> int:
        if len(places) > 1:
            names = list_names([self.names[place] for place in places])
            choices = " or ".join(typed_flag(option, self.reference(place)) for place in places)
            remedy = f"Choose one with {choices}." if option.startswith("--") else "Rename one."
            raise InputError(f"{self.source} has several columns for {option}: {names}. {remedy}")
        return places[0]

    def reference(self, place: int) -> str:
        """What picks this column in a flag: its name or, if that would not do, its position."""
        name = self.names[place]
        return name if name and self.matching(name) == [place] else str(self.positions[place])

    def absent(self, what: Sequence[str], remedy: str = "") -> AbsentColumn:
        return AbsentColumn(
            f"{self.source} has no column {', and no column '.join(what)}. "
            f"Its columns are {list_names(self.names)}.{remedy}"
        )
