"""A table as it was found, before any column has a meaning."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shrinklab.analytic.base import Index, InputError, Mask
from shrinklab.tables.words import counted

type Text = Any  # an Arrow array of strings; pyarrow has no type information
type Labels = NDArray[np.object_]

UNCALCULATED = "#UNCALCULATED"  # stands for a workbook's formula that was saved without its value
_EXACT_IN_FLOAT = 2**53
_SPACES = " \t\r\n\0\xa0\u202f\u3000"
_PUNCTUATION = re.compile(r"[\s_.\-:\0]+")
_LONGEST_QUOTE = 60
_MOST_ROWS_LISTED, _MOST_NAMES_LISTED = 5, 15


@dataclass(eq=False)  # never changed, but freezing would triple the cost of making thousands
class Column:
    """Cells typed as text, stored as numbers, or some of each (`stored` is then NaN at the text)."""

    name: str
    typed: Text | None = None
    stored: NDArray[Any] | None = None
    categorical: bool = False
    position: int = 0  # in the file, from 1
    merged: Mask | None = None  # the cells that only repeat a workbook's merged cell above
    percent: bool = False  # a workbook shows the stored fractions as percentages

    @classmethod
    def of_objects(cls, name: str, cells: Sequence[object], position: int) -> Self:
        kinds = set(map(type, cells))
        if kinds <= {str}:
            return cls(name, pa.array(cells, pa.large_string()), position=position)
        numbers = (
            cells
            if kinds <= {float, int}
            else [c if isinstance(c, Real | Decimal) else np.nan for c in cells]
        )
        stored = np.array(numbers, dtype=float)
        if kinds <= {float} or (kinds <= {float, int} and not (np.abs(stored) >= _EXACT_IN_FLOAT).any()):
            return cls(name, stored=stored, position=position)
        return cls(name, pa.array(map(as_text, cells), pa.large_string()), stored, position=position)

    @classmethod
    def of_series(cls, name: str, series: pd.Series, position: int) -> Self:
        dtype = series.dtype
        if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
            return cls(name, stored=series.to_numpy(), position=position)
        if dtype.kind in "biuf":
            stored = series.to_numpy(dtype=float, na_value=np.nan)
            too_long = dtype.kind in "iu" and (np.abs(stored) >= _EXACT_IN_FLOAT).any()
            digits = pa.array(series.array).cast(pa.large_string()) if too_long else None
            return cls(name, digits, stored, position=position)
        if isinstance(dtype, pd.StringDtype):
            return cls(name, pa.array(series.array, pa.large_string()), position=position)
        if isinstance(dtype, pd.CategoricalDtype):
            levels = np.array([*dtype.categories.astype(object), ""], dtype=object)
            cells = levels[series.cat.codes.to_numpy()].tolist()
            return replace(cls.of_objects(name, cells, position), categorical=True)
        return cls.of_objects(name, series.astype(object).where(series.notna(), "").tolist(), position)

    @cached_property
    def text(self) -> Text:
        """Every cell as text, without surrounding spaces; "" where it is empty."""
        if self.typed is not None:
            return pc.utf8_trim(self.typed.fill_null(""), _SPACES)
        values = np.asarray(self.stored)
        if values.dtype.kind == "f":
            empty = np.isnan(values)
            values = np.where(empty, 0, values.astype(float))
            whole = (np.abs(values) < 2**63).all() and (values == np.rint(values)).all()
            cells = pa.array(values.astype(np.int64) if whole else values, mask=empty)
            return cells.cast(pa.large_string()).fill_null("")
        return pa.array(values).cast(pa.large_string())

    @cached_property
    def blank(self) -> Mask:
        if self.typed is None:
            return np.isnan(np.asarray(self.stored))
        return to_numpy(pc.equal(self.text, ""))

    @cached_property
    def categories(self) -> tuple[Index, list[str]]:
        """Each cell's place among the distinct texts, and those, in order of first appearance."""
        distinct = pc.unique(self.text)
        # macOS stores accents as separate characters; the two spellings are one category.
        names = np.array([unicodedata.normalize("NFC", name) for name in distinct.to_pylist()], dtype=object)
        merged, levels = pd.factorize(names)
        return merged[to_numpy(pc.index_in(self.text, distinct))], list(levels)

    def members(self) -> list[Index]:
        """The rows of each of the `categories`."""
        codes = self.categories[0]
        return np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])

    def contains(self, pattern: str) -> Mask:
        return to_numpy(pc.match_substring_regex(self.text, pattern, ignore_case=True))

    def take(self, at: Index) -> Self:
        return replace(
            self,
            typed=None if self.typed is None else self.typed.take(at),
            stored=None if self.stored is None else self.stored[at],
            merged=None if self.merged is None else self.merged[at],
        )

    def cell(self, at: int) -> str:
        if self.typed is not None:
            return str(self.typed[int(at)].as_py() or "").strip(_SPACES)
        return str(self.take(np.array([at])).text[0].as_py())


@dataclass(frozen=True, eq=False)
class Sheet:
    """Named columns of equal length. `rows` numbers them as the user sees them."""

    source: str
    path: Path | None
    columns: list[Column]
    rows: Index
    separator: str | None = None
    frame: pd.DataFrame | None = None  # the same cells in the user's own types, if they came so
    label: Column | None = None  # names rows in messages
    notes: tuple[str, ...] = ()  # on how the file was read

    @cached_property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def positions(self) -> list[int]:
        return [column.position for column in self.columns]

    @cached_property
    def places(self) -> dict[str, list[int]]:
        return places_by_key(self.names)

    def take(self, at: Index) -> Self:
        columns = {column: column.take(at) for column in self.columns}
        return replace(
            self,
            columns=list(columns.values()),
            rows=self.rows[at],
            frame=None if self.frame is None else self.frame.take(at),
            label=None if self.label is None else columns[self.label],
        )

    def row(self, at: int) -> str:
        label = "" if self.label is None else self.label.cell(at)
        return f"row {self.rows[at]}" + (f" ({quoted(label)})" if label else "")

    def list_rows(self, at: Index) -> str:
        return some((self.row(i) for i in at[:_MOST_ROWS_LISTED]), len(at))

    def refuse(self, bad: Mask, column: Column | None, problem: str) -> None:
        """Raise for the first bad row, if any. The cell, where there is one, is the problem's subject."""
        if not bad.any():
            return
        at, *others = np.flatnonzero(bad)[:2]
        place = f"{self.source}, {self.row(at)}"
        if column is not None:
            cell = column.cell(at)
            place += f", column {quoted(column.name)}"
            problem = f"{quoted(cell) if cell else 'the empty cell'} {problem}"
        more = f" The same holds for {counted(int(bad.sum()) - 1, 'more row')}." if others else ""
        raise InputError(f"{place}: {problem}{more}")


def to_numpy(cells: Text) -> NDArray[Any]:
    return cells.to_numpy(zero_copy_only=False)


def matches(text: Text, pattern: str) -> Mask:
    """Which cells match the pattern as a whole, in any letter case."""
    return to_numpy(pc.match_substring_regex(text, f"^(?:{pattern})$", ignore_case=True))


def as_text(cell: object) -> str:
    """A cell as a spreadsheet shows it: whole numbers without a point."""
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)


def key(name: str) -> str:
    """A column name without letter case, spacing or punctuation."""
    folded = unicodedata.normalize("NFC", name).casefold()
    return folded if folded.isalnum() else _PUNCTUATION.sub("", folded)


def places_by_key(names: Sequence[str]) -> dict[str, list[int]]:
    places: dict[str, list[int]] = {}
    for place, name in enumerate(names):
        places.setdefault(key(name), []).append(place)
    return places


def quoted(text: str) -> str:
    """User's text for a message: short, and with control characters spelled out."""
    return repr(text if len(text) <= _LONGEST_QUOTE else text[: _LONGEST_QUOTE - 3] + "...")


def some(items: Iterable[str], total: int) -> str:
    shown = list(items)
    return ", ".join(shown) + (f" and {total - len(shown):,} more" if total > len(shown) else "")


def list_names(names: Sequence[str]) -> str:
    return some(map(quoted, names[:_MOST_NAMES_LISTED]), len(names))
