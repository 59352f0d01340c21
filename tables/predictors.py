"""Covariates and ridge predictors: which columns they are, and how text becomes numbers."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from shrinklab.analytic.base import Array, Index, InputError, Mask
from shrinklab.tables import limits
from shrinklab.tables.cells import Column, Sheet, key, list_names, quoted
from shrinklab.tables.convert import check_magnitude
from shrinklab.tables.numerals import MISSING, NumberReader

_IDENTIFIER = re.compile(
    r"(?i:|unit|u?u?id|unnamed: ?\d+|row[ _.]?names?|#|.*[ _.]id|id[ _.].*)|.*[a-z]I[Dd]"
)
# These name an identifier only if its values are distinct whole numbers: a price index is a predictor.
_MAYBE_IDENTIFIER = re.compile(
    r"(index|idx|level0|row|obs|observation|case|record|subject|patient|participant|sample|serial|no|nr|key)"
    r"(id|no|nr|num|number)?|(user|customer|person|item|study)(id|no|number)"
)
_TIME = re.compile(r"(?i)year|month|week|day|date|time|period")
_FEWEST_CODES = 10


@dataclass(frozen=True)
class Predictor:
    """A column's numbers or, if it has `levels`, each row's place among them. NaN is missing."""

    column: Column
    values: Array
    levels: list[str] | None = None


@dataclass(frozen=True)
class Term:
    """How one column is coded: as it stands, or as an indicator for each level but the first."""

    name: str
    levels: tuple[str, ...] | None = None

    @property
    def names(self) -> list[str]:
        return [self.name] if self.levels is None else [f"{self.name}[{level}]" for level in self.levels[1:]]


def read_predictor(reader: NumberReader, column: Column, *, as_text: bool | None = None) -> Predictor:
    """Text is categories, unless half of it is numbers: then the rest is taken for typing errors."""
    if as_text is None:
        as_text = column.categorical or is_text(reader, column)
    if as_text:
        codes, levels = column.categories
        return Predictor(column, np.where(column.blank, np.nan, codes), levels)
    values = reader.numbers(column)
    check_magnitude(reader.sheet, column, values)
    return Predictor(column, values)


def is_text(reader: NumberReader, column: Column) -> bool:
    parsed = reader.parse(column)
    return bool(parsed.unreadable.any() and parsed.unreadable.sum() > (~np.isnan(parsed.values)).sum())


def default_predictors(
    reader: NumberReader, columns: list[Column], notes: list[str], cautions: list[str]
) -> list[Predictor]:
    """Every column but identifiers and empty ones. What is left out, or doubtful, is said."""
    chosen, identifiers, empty = [], [], []
    for column in columns:
        if _IDENTIFIER.fullmatch(column.name):
            identifiers.append(column.name)
            continue
        predictor = read_predictor(reader, column)
        if np.isnan(predictor.values).all():
            empty.append(column.name)
        elif _identifies_rows(predictor):
            identifiers.append(column.name)
        elif _numbers_rows(predictor):
            # Values alone cannot tell a row number from a time step; its place usually can.
            index = column is reader.sheet.columns[0] and len(columns) > 1 and not column.name[-1].isdigit()
            outcome = "was not used" if index else "was used all the same"
            cautions.append(f"Column {quoted(column.name)} counts the rows, and {outcome} (--predictors).")
            chosen += [] if index else [predictor]
        else:
            chosen.append(predictor)
            if _looks_like_a_code(predictor, column is reader.sheet.columns[0]):
                cautions.append(
                    f"Column {quoted(column.name)} looks like an identifier, but was used (--predictors)."
                )
    if identifiers:
        notes.append(f"Not used as predictors, being identifiers: {list_names(identifiers)} (--predictors).")
    if empty:
        notes.append(f"Not used as predictors, being empty: {list_names(empty)}.")
    return chosen


def _identifies_rows(predictor: Predictor) -> bool:
    values = predictor.values
    if predictor.levels is not None:
        distinct, filled = len(set(predictor.levels) - {""}), int((~np.isnan(values)).sum())
        return distinct == filled or distinct > max(20, 0.9 * filled)
    named = _MAYBE_IDENTIFIER.fullmatch(key(predictor.column.name))
    return bool(named and (values == np.rint(values)).all() and len(np.unique(values)) == len(values))


def _numbers_rows(predictor: Predictor) -> bool:
    values = predictor.values
    return predictor.levels is None and values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def _looks_like_a_code(predictor: Predictor, first: bool) -> bool:
    """Distinct whole numbers that run in steps of one or, in the first column, are sorted or all of one length."""
    values = predictor.values
    if predictor.levels is not None or _TIME.search(predictor.column.name) or len(values) < _FEWEST_CODES:
        return False
    if not (values == np.rint(values)).all():
        return False
    ordered = np.sort(values)
    steps = np.diff(ordered)
    one_length = ordered[0] >= 1e4 and len(str(int(ordered[0]))) == len(str(int(ordered[-1])))
    return bool(
        (steps == 1).all() or (first and (steps > 0).all() and (one_length or (values == ordered).all()))
    )


def learn_terms(predictors: list[Predictor], at: Index, notes: list[str]) -> tuple[list[Term], list[str]]:
    """The coding of the predictors that vary in these rows, and the names of those that do not."""
    terms, constant = [], []
    for predictor in predictors:
        name, values = predictor.column.name, predictor.values[at]
        if (values == values[0]).all():
            constant.append(name)
        elif predictor.levels is None:
            terms.append(Term(name))
        else:
            levels = sorted(predictor.levels[int(code)] for code in np.unique(values))
            terms.append(Term(name, tuple(levels)))
            note = f"{quoted(name)} was coded as {len(levels)} categories, each against {quoted(levels[0])}."
            if vague := [level for level in levels if re.fullmatch(MISSING, level.lower())]:
                note += f" {list_names(vague)} counts as a category; only an empty cell is missing."
            notes.append(note)
    return terms, constant


def design_matrix(sheet: Sheet, terms: list[Term], predictors: list[Predictor], at: Index) -> Array:
    widths = [len(term.names) for term in terms]
    limits.check_limit(f"{sheet.source}, once coded,", len(at) * sum(widths), limits.MAX_CELLS, "cells")
    by_name = {predictor.column.name: predictor for predictor in predictors}
    matrix, start = np.empty((len(at), sum(widths))), 0
    for term, width in zip(terms, widths, strict=True):
        predictor = by_name[term.name]
        if term.levels is None:
            matrix[:, start] = predictor.values[at]
        else:
            matrix[:, start : start + width] = _indicators(sheet, term.levels, predictor, at)
        start += width
    return matrix


def _indicators(sheet: Sheet, levels: tuple[str, ...], predictor: Predictor, at: Index) -> Array:
    from formulaic import model_matrix

    codes = pd.Index(levels).get_indexer(pd.Index(predictor.levels or []))[predictor.values[at].astype(int)]
    unseen: Mask = np.zeros(len(sheet.rows), dtype=bool)
    unseen[at] = codes < 0
    sheet.refuse(unseen, predictor.column, f"is not one of the fitted categories, {list_names(levels)}.")
    # formulaic evaluates its formula as Python, so it is given neither the user's names nor their text.
    frame = pd.DataFrame({"x": pd.Categorical.from_codes(codes, pd.RangeIndex(len(levels)))})
    return np.asarray(model_matrix("x", frame, output="numpy", context={}))[:, 1:]


def check_independent(source: str, matrix: Array, names: list[str]) -> None:
    """Refuse covariates that the intercept and the earlier ones already determine."""
    if len(matrix) <= len(names):
        raise InputError(f"{source} has {len(matrix)} informative rows, too few for {len(names)} covariates.")
    centred = matrix - matrix.mean(axis=0)
    left = np.abs(np.diag(np.linalg.qr(centred, mode="r")))
    redundant = np.flatnonzero(left <= 1e-9 * np.linalg.norm(centred, axis=0))
    if len(redundant):
        raise InputError(
            f"{source}: covariate {quoted(names[redundant[0]])} is constant or a combination of the others, "
            "so its effect cannot be estimated. Remove it from --covariates."
        )
