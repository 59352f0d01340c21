"""Numbers as people write them: decimal commas, thousands separators, percent and currency signs."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shrinklab.analytic.base import Array, Index, InputError, Mask
from shrinklab.tables.cells import UNCALCULATED, Column, Sheet, Text, matches, quoted, to_numpy
from shrinklab.tables.limits import SAMPLE_ROWS, SHORT_COLUMN
from shrinklab.tables.options import typed_flag

MISSING = (
    r"|na|n/a|n\.a\.|nan|<na>|null|none|nr|[.?\-–—]|#(n/a|div/0!|value!|ref!|num!|name\?|null!|spill!|calc!)"
)
_MARKS = {"point": ".", ".": ".", "comma": ",", ",": ","}
_OTHER = {".": ",", ",": "."}
_MOST_SPELLINGS = 3
_SIGN = "[%$€£¥₹]"
_SURELY_POINT = re.compile(r"-?(0\.\d+|\d+\.(\d{1,2}|\d{4,}))(e[+-]?\d+)?")


def _pattern(mark: str) -> str:
    """A number with this decimal mark. Digits are grouped in threes, or the Indian way."""
    gap = f"[{_OTHER[mark]} '’]"
    whole = rf"\d+|[1-9]\d{{0,2}}({gap}\d{{3}})+|[1-9]\d?(,\d\d)+{gap}\d{{3}}"
    return rf"[+-]?((({whole})([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?|inf|infinity)"


@dataclass(frozen=True)
class Parsed:
    """A column's numbers: NaN where a cell is missing, or `unreadable`."""

    values: Array
    unreadable: Mask
    percent: bool = False
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Readings:
    """Which of a column's cells are numbers under each decimal mark."""

    text: Text
    divisor: int
    valid: dict[str, Mask]
    missing: Mask

    @property
    def mark(self) -> str | None:
        """The mark that most of the telling cells use, if any cell tells."""
        point, comma = ((self.valid[mark] & ~self.valid[_OTHER[mark]]).sum() for mark in ".,")
        return None if point == comma == 0 else "." if point >= comma else ","


class NumberReader:
    """Reads one sheet's columns, settling the decimal mark by the column, then by the rest of the sheet."""

    def __init__(self, sheet: Sheet, decimal: str | None, missing: Sequence[str] = ()) -> None:
        if decimal is not None and decimal.lower() not in _MARKS:
            raise InputError(f"--decimal must be point or comma, not {quoted(decimal)}.")
        self.sheet = sheet
        self.given = None if decimal is None else _MARKS[decimal.lower()]
        self.missing = [text.strip() for text in missing]
        self._parsed: dict[Column, Parsed] = {}

    def numbers(self, column: Column, at: Index) -> Array:
        """The column's numbers, NaN where missing. Any other text in the rows `at` is refused."""
        parsed = self.parse(column)
        bad = at[parsed.unreadable[at]]
        if len(bad):
            texts = pc.unique(column.text.take(bad))[:_MOST_SPELLINGS].to_pylist()
            flags = " ".join(typed_flag("--missing", text) for text in texts)
            problem = f"is not a number. If it marks a missing value, add {flags} --drop-missing."
            if re.search(r"\d", texts[0]) and not texts[0].startswith(("<", ">", "≤", "≥")):
                row = typed_flag("--exclude", f"row {self.sheet.rows[bad[0]]}")
                problem = f"is not a number. Correct it, or leave the row out with {row}."
            if texts[0] == UNCALCULATED:
                problem = "is a formula with no saved value. Open the workbook in a spreadsheet and save it."
            self.sheet.refuse(np.isin(np.arange(len(parsed.values)), bad), column, problem)
        return parsed.values

    def if_numbers(self, column: Column) -> Array | None:
        """The numbers of a column that has no role, if it is mostly numbers. Nothing in it is refused."""
        try:
            parsed = self.parse(column)
        except InputError:
            parsed = NumberReader(self.sheet, "point", self.missing).parse(column)
        return parsed.values if (~np.isnan(parsed.values)).sum() > parsed.unreadable.sum() else None

    def notes(self, columns: Iterable[Column]) -> list[str]:
        return [note for column in columns if column in self._parsed for note in self._parsed[column].notes]

    def declared_missing(self, column: Column) -> Mask:
        """The cells that are one of the user's own spellings of a missing value."""
        if not self.missing:
            return np.zeros(len(self.sheet.rows), dtype=bool)
        spellings = pa.array([text.lower() for text in self.missing], pa.large_string())
        return to_numpy(pc.is_in(pc.utf8_lower(column.text), spellings))

    def parse(self, column: Column, *, whole: bool = False) -> Parsed:
        """`whole` says that the column should hold counts."""
        if column not in self._parsed:
            cells = self._without_missing(column)
            values = np.asarray(cells.stored, dtype=float) if cells.typed is None else self._plain(cells)
            parsed = (
                self._spelled(cells, whole) if values is None else Parsed(values, np.zeros(len(values), bool))
            )
            if codes := [float(text) for text in self.missing if re.fullmatch(r"-?\d+(\.\d+)?", text)]:
                parsed = replace(
                    parsed, values=np.where(np.isin(parsed.values, codes), np.nan, parsed.values)
                )
            if column.merged is not None:  # repeating a number would count it twice
                parsed = replace(parsed, values=np.where(column.merged, np.nan, parsed.values))
            self._parsed[column] = parsed
        return self._parsed[column]

    def if_plain(self, column: Column) -> Array | None:
        """What `parse` would give, if the column holds only numbers and needs no care. Nothing is refused."""
        if self.missing or column.merged is not None:
            return None
        return np.asarray(column.stored, dtype=float) if column.typed is None else self._plain(column)

    def _without_missing(self, column: Column) -> Column:
        if column.typed is None or not self.missing:
            return column
        return replace(column, typed=pc.if_else(self.declared_missing(column), None, column.typed))

    def _plain(self, column: Column) -> Array | None:
        """The quick way, for text that is plainly numbers as a program writes them."""
        typed: Text = column.typed
        if column.stored is None and self.given != ",":
            with suppress(pa.ArrowInvalid):
                if len(typed) > SHORT_COLUMN:  # Arrow goes on to the end, and slowly, after a cell has failed
                    typed[:SAMPLE_ROWS].cast(pa.float64())
                values = to_numpy(typed.cast(pa.float64()))
                if any(_SURELY_POINT.fullmatch(cell or "") for cell in typed[:4].to_pylist()):
                    return values
                if not pc.any(pc.match_substring(typed, ".")).as_py():
                    return values
                if any(_SURELY_POINT.fullmatch(cell or "") for cell in typed[:200].to_pylist()):
                    return values
        return None

    def _spelled(self, column: Column, whole: bool) -> Parsed:
        readings = _readings(column)
        mark, notes = self.given or readings.mark, []
        if mark is None:
            mark = self._settle(column, readings, whole)
            grouped = readings.valid["."] & to_numpy(pc.match_substring(readings.text, ","))
            if grouped.any() and not self._marks_elsewhere:
                notes.append(
                    f"Commas in {quoted(column.name)} were read as thousands separators (--decimal)."
                )
        valid = readings.valid[mark]
        digits = pc.if_else(valid, readings.text, None)
        gaps = _OTHER[mark] + " '’"
        for gap in gaps if pc.any(pc.match_substring_regex(digits, f"[{gaps}]")).as_py() else ():
            digits = pc.replace_substring(digits, gap, "")
        values = to_numpy(pc.replace_substring(digits, mark, ".").cast(pa.float64())) / readings.divisor
        if readings.divisor != 1:
            notes.append(f"The percentages in {quoted(column.name)} were read as fractions: 5% is 0.05.")
        if column.stored is not None:
            values = np.where(np.isnan(column.stored), values, column.stored)
        return Parsed(values, ~valid & ~readings.missing, readings.divisor != 1, tuple(notes))

    def _settle(self, column: Column, readings: _Readings, whole: bool) -> str:
        """The mark of a column whose only marked cells are like 1.340 or 1,340."""
        numeric = readings.valid["."]
        points, commas = (numeric & to_numpy(pc.match_substring(readings.text, mark)) for mark in ".,")
        if not (points.any() or commas.any()):
            return "."
        if len(self._marks_elsewhere) == 1:
            return next(iter(self._marks_elsewhere))
        separator = self.sheet.separator
        doubtful = separator == ";" or bool(self._marks_elsewhere) or (points.any() and commas.any())
        if commas.any():
            doubtful |= separator != "," and not whole
        else:
            # A program writes 950.000 beside 1.340, or 950 beside 1.34; 950 beside 1.340 suggests thousands.
            bare = (numeric & ~points).any()
            padded = (points & matches(readings.text, ".*0")).any()
            doubtful |= whole or (bare and (padded or separator != ","))
        if doubtful:
            self.sheet.refuse(
                points | commas,
                column,
                "is ambiguous: its mark may separate decimals or thousands. "
                "Name the decimal mark with --decimal point or --decimal comma.",
            )
        return "."

    @cached_property
    def _marks_elsewhere(self) -> set[str]:
        typed = (
            each for each in self.sheet.columns if each.typed is not None and each is not self.sheet.label
        )
        sample = np.arange(min(len(self.sheet.rows), 10_000))
        return {mark for column in typed if (mark := _readings(column.take(sample)).mark)}


def _readings(column: Column) -> _Readings:
    text = column.text
    if column.stored is not None:
        text = pc.if_else(np.isnan(column.stored), text, "")
    missing = matches(text, MISSING)
    if not pc.all(pc.string_is_ascii(text)).as_py():
        # Only full-width cells are normalised: in others, 10² would turn into 102.
        text = pc.if_else(matches(text, "[\uff01-\uff5e]+"), pc.utf8_normalize(text, "NFKC"), text)
        text = pc.replace_substring_regex(text, "[−–]", "-")
        text = pc.replace_substring_regex(text, "[\xa0\u2009\u202f]", " ")
        text = pc.replace_substring(text, "∞", "inf")
    divisor, start = 1, int(np.argmin(missing))
    if found := re.search(_SIGN, "".join(text[start : start + 20].to_pylist())):
        sign = found[0]
        signed = matches(text, rf"-?[{sign}].*|.*[{sign}]")
        text = pc.if_else(
            signed, pc.replace_substring_regex(text, f" ?[{sign}] ?", "", max_replacements=1), text
        )
        if sign == "%":
            # 5% beside 0.05 or 5 has no sure meaning, so the rarer spelling is made unreadable.
            stored = 0 if column.stored is None else (~np.isnan(column.stored)).sum()
            percent = 2 * signed.sum() > (~missing).sum() + stored
            text, divisor = pc.if_else(signed == percent, text, ""), 100 if percent else 1
    return _Readings(text, divisor, {mark: matches(text, _pattern(mark)) for mark in ".,"}, missing)
