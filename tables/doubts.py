"""Columns whose role is in doubt. Each refusal gives the flags for every reading."""

import re

import numpy as np

from shrinklab.analytic.base import Array, Index, InputError
from shrinklab.tables.cells import Column, Sheet, list_names, matches, quoted
from shrinklab.tables.convert import Roles
from shrinklab.tables.header import Header
from shrinklab.tables.limits import SAMPLE_ROWS
from shrinklab.tables.numerals import NumberReader
from shrinklab.tables.options import typed_flag
from shrinklab.tables.predictors import Predictor, read_predictor

_IDENTIFIER = re.compile(
    r"(?i:|unit|u?u?id|unnamed: ?\d+|row[ _.]?names?|#|.*[ _.]id|id[ _.].*)|.*[a-z]I[Dd]"
)
_NUMBERING = re.compile(
    r"(?i)(.*[ _.])?(index|idx|level_0|row|obs|observation|case|record|subject|patient|participant|sample|serial"
    r"|customer|account|user|zip|fips|key|code|no|nr|num|number)[ _.]?(id|no|nr|num|number|code)?\.?"
)
_WEIGHTS = re.compile(r"(?i)(sampl(e|ing)|survey|case|obs|row|freq|[afp])[ _.]?(weight|wt)s?|weights")
_CALENDAR = re.compile(r"(?i)year|month|week|day|date|time|period")
_DATES = ("year", "quarter", "month", "week", "day", "date")
_FEWEST_CODES = 10  # fewer distinct values make a pattern by chance
_LONG_CODE = 10_000
_ROWS_PER_CATEGORY = 3


def _references(sheet: Sheet, columns: list[Column]) -> list[str]:
    header, places = Header.of(sheet), {column: place for place, column in enumerate(sheet.columns)}
    return [header.reference(places[column]) for column in columns]


def _name_list(sheet: Sheet, columns: list[Column]) -> str:
    names = zip(_references(sheet, columns), columns, strict=True)
    return ",".join(str(column.position) if "," in name else name for name, column in names)


def _whole(values: Array) -> bool:
    return bool((values == np.rint(values)).all())


def _consecutive(distinct: Array) -> bool:
    return _whole(distinct) and bool((np.diff(distinct) == 1).all())


def _zero_padded(column: Column, at: Index) -> bool:
    return column.typed is not None and bool(matches(column.text.take(at[:SAMPLE_ROWS]), r"0\d+").any())


def check_frequency(roles: Roles) -> None:
    """A row with a label of its own is one unit, so its "frequency" may be something else."""
    sheet, column = roles.sheet, roles.columns["frequency"]
    if sheet.label is not None and (roles.values["frequency"] != 1).any():
        raise InputError(
            f"{sheet.source}: each row has a label, yet column {quoted(column.name)} would make it stand for "
            'several units. If each row is one unit, use --frequency ""; if the column counts units, '
            f"{typed_flag('--frequency', _references(sheet, [column])[0])}."
        )


def check_no_exposure(roles: Roles, reader: NumberReader, spare: list[Column], at: Index) -> None:
    """Counts are compared as they stand only if no column could be what they are out of."""
    has_events = roles.values["count"][at] > 0

    def could_be(column: Column) -> bool:
        numbers = reader.if_numbers(column)
        if numbers is None or _IDENTIFIER.fullmatch(column.name) or _zero_padded(column, at):
            return False
        values = numbers[at]
        distinct = np.unique(values[~np.isnan(values)])
        numbering = len(distinct) == len(at) > 2 and bool((np.diff(values) == 1).all())
        possible = len(distinct) > 1 and distinct[0] >= 0 and not (values[has_events] == 0).any()
        return possible and not numbering and column.name.lower() not in _DATES

    if likely := list(filter(could_be, spare)):
        choices = " or ".join(typed_flag("--exposure", name) for name in _references(roles.sheet, likely[:5]))
        raise InputError(
            f"{roles.sheet.source}: {list_names([column.name for column in likely])} could be the exposure. For "
            f'rates, use {choices} (--expected for expected counts); if all units have the same, --exposure "".'
        )


def check_not_codes(sheet: Sheet, covariates: list[Predictor], at: Index) -> None:
    """A few repeated whole numbers, counted from 0 or 1, may be codes for categories."""

    def could_be(covariate: Predictor) -> bool:
        distinct = np.unique(covariate.values[at])
        few = 2 < len(distinct) <= len(at) / _ROWS_PER_CATEGORY
        coded = (distinct[0] in (0, 1) and _consecutive(distinct)) or _zero_padded(covariate.column, at)
        return covariate.levels is None and few and coded

    if coded := [covariate.column for covariate in covariates if could_be(covariate)]:
        raise InputError(
            f"{sheet.source}: the numbers in {list_names([column.name for column in coded])} may be codes. If they "
            f"are categories, use {typed_flag('--categories', _name_list(sheet, coded))}; if they are amounts, "
            'each with one slope, --categories "".'
        )


def default_predictors(
    reader: NumberReader, columns: list[Column], categories: list[Column], at: Index
) -> tuple[list[Predictor], list[str]]:
    """Every column but the empty ones and plain identifiers, and notes on those."""
    chosen, identifiers, empty, doubts = [], [], [], {}
    for column in columns:
        as_text = True if column in categories else None
        if _IDENTIFIER.fullmatch(column.name) and not as_text and _numbers_or_names_rows(reader, column, at):
            identifiers.append(column.name)
            continue
        predictor = read_predictor(reader, column, at, as_text=as_text)
        values = predictor.values[at]
        values = values[~np.isnan(values)]
        if not len(values):
            empty.append(column.name)
        elif as_text:
            chosen.append(predictor)
        elif predictor.levels is not None and _names_rows(column, values, at):
            identifiers.append(column.name)
        else:
            chosen.append(predictor)
            if doubt := _doubt(predictor, values, at, first=column is reader.sheet.columns[0]):
                doubts[column] = doubt
    if doubts and len(chosen) > 1:
        raise _ask_for_predictors(reader.sheet, [each.column for each in chosen], doubts)
    left_out = {"identifiers": identifiers, "empty": empty}
    return chosen, [
        f"Not used as predictors, being {why}: {list_names(names)}."
        for why, names in left_out.items()
        if names
    ]


def _numbers_or_names_rows(reader: NumberReader, column: Column, at: Index) -> bool:
    numbers = reader.if_numbers(column)
    distinct = len(np.unique(column.categories[0][at])) == len(at)
    return distinct and (numbers is None or _whole(np.nan_to_num(numbers[at])))


def _names_rows(column: Column, codes: Array, at: Index) -> bool:
    """Text that never repeats explains nothing, unless it is amounts or dates in disguise."""
    return len(np.unique(codes)) == len(codes) and not _starts_with_numbers(column, at)


def _starts_with_numbers(column: Column, at: Index) -> bool:
    return bool(2 * matches(column.text.take(at), r"\W*\d+([\W].*|[a-z]{1,3})").sum() > len(at))


def _doubt(predictor: Predictor, values: Array, at: Index, *, first: bool) -> str | None:
    column, name = predictor.column, predictor.column.name
    if predictor.levels is None and _WEIGHTS.fullmatch(name):
        return "may weight the rows"
    if predictor.levels is None and not _whole(values):
        return None
    distinct = np.unique(values)
    all_differ, many = len(distinct) == len(values), len(distinct) >= _FEWEST_CODES
    if len(distinct) <= 2:
        return None
    if predictor.levels is not None:
        if (many or all_differ) and _starts_with_numbers(column, at):
            return "is text that holds amounts or dates, which would be taken as categories"
        if many and 2 * len(distinct) > len(values):
            return "is text that seldom repeats"
        return "may be an identifier" if _IDENTIFIER.fullmatch(name) and name.lower() != "unit" else None
    long = distinct[0] >= _LONG_CODE
    if (
        _IDENTIFIER.fullmatch(name)
        or _zero_padded(column, at)
        or (_NUMBERING.fullmatch(name) and (all_differ or long))
    ):
        return "may be an identifier"
    if not all_differ or name[-1].isdigit():
        return None
    if _consecutive(distinct) and distinct[0] in (0, 1) and (many or (first and (values == distinct).all())):
        return "counts the rows"
    one_length = first and long and len(str(int(distinct[0]))) == len(str(int(distinct[-1])))
    coded = many and (one_length or _consecutive(distinct)) and not _CALENDAR.search(name)
    return "may be an identifier" if coded else None


def _ask_for_predictors(sheet: Sheet, columns: list[Column], doubts: dict[Column, str]) -> InputError:
    causes = "; ".join(f"{quoted(column.name)} {doubt}" for column, doubt in doubts.items())
    choices = {"with": columns, "without": [column for column in columns if column not in doubts]}
    flags = [
        f"{word} {'it' if len(doubts) == 1 else 'them'}, {typed_flag('--predictors', _name_list(sheet, chosen))}"
        for word, chosen in choices.items()
        if chosen
    ]
    return InputError(f"{sheet.source}: column {causes}. Name the predictors: {'; '.join(flags)}")
