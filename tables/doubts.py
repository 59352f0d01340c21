"""Columns whose role is in doubt. Each refusal gives the flags for every reading."""

import re
from itertools import chain, compress

import numpy as np
import pandas as pd
import pyarrow as pa

from shrinklab.analytic.base import Array, Index, InputError
from shrinklab.tables.cells import Column, Sheet, list_names, matches, quoted
from shrinklab.tables.convert import Roles
from shrinklab.tables.header import Header
from shrinklab.tables.labels import CALENDAR
from shrinklab.tables.limits import SAMPLE_ROWS
from shrinklab.tables.numerals import NumberReader
from shrinklab.tables.options import typed_flag
from shrinklab.tables.pools import last_place
from shrinklab.tables.predictors import Predictor, plain_predictors, read_predictor

_IDENTIFIER = re.compile(
    r"(?i:|unit|u?u?id|unnamed: ?\d+|row[ _.]?names?|#|.*[ _.]id|id[ _.].*)|.*[a-z]I[Dd]"
)
_NAMELESS = re.compile(r"(?i)|unnamed: ?\d+")
_NUMBERING = re.compile(
    r"(?i)(.*[ _.])?(index|idx|level_0|row|obs|observation|case|record|subject|patient|participant|sample|serial"
    r"|customer|account|user|zip|fips|key|code|no|nr|num|number)[ _.]?(id|no|nr|num|number|code)?\.?"
)
_WEIGHTS = re.compile(r"(?i)(sampl(e|ing)|survey|case|obs|row|freq|[afp])[ _.]?(weight|wt)s?|weights")
_AMOUNT = r"[~<>]?\d[\d.,]* ?[a-z][a-z -]*"
_PADDED = r"0\d+"
_DATES = ("year", "quarter", "month", "week", "day", "date")
_FEWEST_CODES = 10  # fewer distinct values make a pattern by chance
_WIDEST_CODE_STEP = 3
_MOST_CATEGORIES = 12  # unless they are counted from 0 or 1
_CHANCE_CORRELATION = 3.5  # in standard errors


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
    return column.typed is not None and bool(matches(column.text.take(at[:SAMPLE_ROWS]), _PADDED).any())


def _any_padded(columns: list[Column]) -> bool:
    """In any row of columns that are plain numbers."""
    cells = [column.typed for column in columns if column.typed is not None]
    pieces = chain.from_iterable(getattr(each, "chunks", [each]) for each in cells)
    joined = pa.chunked_array(list(pieces), pa.large_string())
    return bool(matches(joined.fill_null(""), _PADDED).any())


def _restates_frequency(roles: Roles, values: Array | None, at: Index) -> bool:
    """Whether a column is the percentages, shares or running totals that a tally comes with."""
    if values is None or "frequency" not in roles.values:
        return False
    tally, slack = roles.values["frequency"][at], last_place(values) / 2 + 1e-6
    scales = (1, 1 / max(1, tally.sum()), 100 / max(1, tally.sum()))
    restated = (scale * each for each in (tally, tally.cumsum()) for scale in scales)
    return any((np.abs(values[at] - each) <= slack).all() for each in restated)


def check_frequency(roles: Roles, reader: NumberReader, spare: list[Column], at: Index) -> None:
    """A row that anything else describes may be one unit, and its "frequency" something else."""
    sheet, column = roles.sheet, roles.columns["frequency"]
    varying = (each for each in spare if not _NAMELESS.fullmatch(each.name) and len(each.categories[1]) > 1)
    telling = (not _restates_frequency(roles, reader.if_numbers(each), at) for each in varying)
    if (sheet.label or any(telling)) and (roles.values["frequency"][at] != 1).any():
        raise InputError(
            f"{sheet.source}: each row may be one unit, yet column {quoted(column.name)} would make it stand for "
            'several units. If each row is one unit, use --frequency ""; if the column counts units, '
            f"{typed_flag('--frequency', _references(sheet, [column])[0])}."
        )


def unused_weight_cautions(spare: list[Column]) -> list[str]:
    """A tally of individuals, or a survey's weights, beside rows that are taken as one individual each."""
    return [
        f"Column {quoted(column.name)} was not used: each row counts as one individual. If it is how many "
        "individuals a row stands for, repeat the row that often."
        for column in spare
        if (_WEIGHTS.fullmatch(column.name) or column.name.lower() in ("freq", "frequency"))
        and len(column.categories[1]) > 1
    ]


def check_no_exposure(roles: Roles, reader: NumberReader, spare: list[Column], at: Index) -> None:
    """Counts are compared as they stand only if no column could be what they are out of."""
    has_events = roles.values["count" if "count" in roles.values else "outcome"][at] > 0

    def could_be(column: Column) -> bool:
        numbers = reader.if_numbers(column)
        if _IDENTIFIER.fullmatch(column.name) or column.name.lower() in _DATES or _zero_padded(column, at):
            return False
        if numbers is None:
            cells = column.take(at[:SAMPLE_ROWS])
            return bool(matches(cells.text, _AMOUNT).mean() > 0.5) and len(cells.categories[1]) > 1
        values = numbers[at]
        may_count_rows = column is roles.sheet.columns[0] or _NUMBERING.fullmatch(column.name)
        if may_count_rows and len(at) > 2 and (np.diff(values) == 1).all():
            return False
        # Some zeros, or a code such as -99, may stand for unknown exposures.
        positive, negative = values[values > 0], values[values < 0]
        sizes = len(np.unique(positive)) > 1 and len(positive) >= np.sum(values[has_events] <= 0)
        return bool(sizes) and len(np.unique(negative)) <= 1 and not _restates_frequency(roles, numbers, at)

    if likely := list(filter(could_be, spare)):
        choices = " or ".join(typed_flag("--exposure", name) for name in _references(roles.sheet, likely[:5]))
        raise InputError(
            f"{roles.sheet.source}: {list_names([column.name for column in likely])} could be the exposure. For "
            f'rates, use {choices} (--expected for expected counts); if all units have the same, --exposure "".'
        )


def check_not_codes(sheet: Sheet, covariates: list[Predictor], at: Index) -> None:
    """A few repeated whole numbers may be codes for categories."""

    def could_be(covariate: Predictor) -> bool:
        distinct = np.unique(covariate.values[at])
        counted = (distinct[0] in (0, 1) and _consecutive(distinct)) or _zero_padded(covariate.column, at)
        # Codes lie close together, or at even steps, but for a last one such as 99 for "other".
        steps = np.diff(distinct)
        orderly = len(distinct) <= _MOST_CATEGORIES and (
            len(set(steps[:-1])) <= 1 or steps[:-1].max() <= _WIDEST_CODE_STEP
        )
        few = 2 < len(distinct) <= len(at) / 2 and (counted or orderly)
        return covariate.levels is None and bool(few) and _whole(distinct)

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
    beyond_doubt = _beyond_doubt(reader, [each for each in columns if each not in categories], at)
    for column in columns:
        if column in beyond_doubt:
            chosen.append(beyond_doubt[column])
            continue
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
            if doubt := _doubt(reader, predictor, values, at):
                doubts[column] = doubt
    if doubts and len(chosen) > 1:
        raise _ask_for_predictors(reader.sheet, [each.column for each in chosen], doubts)
    left_out = {"identifiers": identifiers, "empty": empty}
    return chosen, [
        f"Not used as predictors, being {why}: {list_names(names)}."
        for why, names in left_out.items()
        if names
    ]


def _beyond_doubt(reader: NumberReader, columns: list[Column], at: Index) -> dict[Column, Predictor]:
    """Most columns of a wide table, in bulk: plain names, over fractions or over a few whole numbers."""
    unnamed = [
        each for each in columns if not (_IDENTIFIER.fullmatch(each.name) or _WEIGHTS.fullmatch(each.name))
    ]
    found: dict[Column, Predictor] = {}
    for predictors, matrix in plain_predictors(reader, unnamed):
        first = matrix[:, at[:_FEWEST_CODES]]
        fractional = (first != np.rint(first)).any(axis=1)
        found |= {each.column: each for each in compress(predictors, fractional)}
        if fractional.all():
            continue
        repeats = ~fractional & (2 * (np.ptp(matrix, axis=1) + 1) <= len(at))
        whole = [each for each in compress(predictors, repeats) if not _NUMBERING.fullmatch(each.column.name)]
        if not _any_padded([each.column for each in whole]):
            found |= {each.column: each for each in whole}
    return found


def _numbers_or_names_rows(reader: NumberReader, column: Column, at: Index) -> bool:
    numbers = reader.if_numbers(column)
    distinct = len(np.unique(column.categories[0][at])) == len(at)
    if numbers is None or not distinct:
        return distinct
    # Further right, a pipe_ID with gaps may be an inner diameter.
    values, plain = np.sort(np.nan_to_num(numbers[at])), not re.search(r"(?i).id$|^id.", column.name)
    return _whole(values) and (plain or column is reader.sheet.columns[0] or _consecutive(values))


def _unrelated(reader: NumberReader, column: Column, at: Index) -> bool:
    """Large amounts, such as a population, move with some other column; serial numbers do not."""
    at = at[:SAMPLE_ROWS]
    own = pd.Series(reader.parse(column).values[at])
    others = (reader.if_numbers(each) for each in reader.sheet.columns if each is not column)
    with np.errstate(all="ignore"):
        correlations = (own.corr(pd.Series(each[at])) for each in others if each is not None)
        return not any(abs(each) * np.sqrt(len(at)) > _CHANCE_CORRELATION for each in correlations)


def _names_rows(column: Column, codes: Array, at: Index) -> bool:
    """Text that never repeats explains nothing, unless it is amounts or dates in disguise."""
    return len(np.unique(codes)) == len(codes) and not _starts_with_numbers(column, at)


def _starts_with_numbers(column: Column, at: Index) -> bool:
    return bool(2 * matches(column.text.take(at), r"\W*\d+([\W].*|[a-z]{1,3})").sum() > len(at))


def _doubt(reader: NumberReader, predictor: Predictor, values: Array, at: Index) -> str | None:
    column, name = predictor.column, predictor.column.name
    first = column is reader.sheet.columns[0]
    if predictor.levels is None and _WEIGHTS.fullmatch(name):
        return f"may weight the rows (for that, {typed_flag('--weights', name)})"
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
    digits, seldom_repeats = len(str(int(distinct[0]))), 2 * len(distinct) > len(values)
    if (
        _IDENTIFIER.fullmatch(name)
        or _zero_padded(column, at)
        or (_NUMBERING.fullmatch(name) and (all_differ or (many and seldom_repeats) or digits >= 4))
    ):
        return "may be an identifier"
    if not seldom_repeats or name[-1].isdigit():
        return None
    serial = all_differ and _consecutive(distinct)
    if serial and distinct[0] in (0, 1) and (many or (first and (values == distinct).all())):
        return "counts the rows"
    if not many or CALENDAR.search(name):
        return None
    one_length = distinct[0] > 0 and digits == len(str(int(distinct[-1]))) and bool((distinct % 10).any())
    long = one_length and digits >= (5 if first else 6) and (first or _unrelated(reader, column, at))
    return "may be an identifier" if serial or long else None


def _ask_for_predictors(sheet: Sheet, columns: list[Column], doubts: dict[Column, str]) -> InputError:
    causes = "; ".join(f"{quoted(column.name)} {doubt}" for column, doubt in doubts.items())
    choices = {"with": columns, "without": [column for column in columns if column not in doubts]}
    flags = [
        f"{word} {'it' if len(doubts) == 1 else 'them'}, {typed_flag('--predictors', _name_list(sheet, chosen))}"
        for word, chosen in choices.items()
        if chosen
    ]
    return InputError(f"{sheet.source}: column {causes}. Name the predictors: {'; '.join(flags)}")
