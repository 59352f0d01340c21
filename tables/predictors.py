"""Covariates and ridge predictors: how text becomes numbers."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress, groupby
from typing import NamedTuple

import numpy as np
import pandas as pd

from shrinklab.analytic.base import Array, Index, InputError, Mask
from shrinklab.analytic.numerics.arrays import blocks
from shrinklab.tables import limits
from shrinklab.tables.cells import Column, Sheet, list_names, quoted
from shrinklab.tables.convert import check_magnitude
from shrinklab.tables.header import Header
from shrinklab.tables.numerals import MISSING, NumberReader

_COLLINEAR = 1e-9


class Predictor(NamedTuple):
    """A column's numbers or, if it has `levels`, each row's place among them. NaN is missing."""

    column: Column
    values: Array
    levels: list[str] | None = None
    complete: bool = False  # known to have no missing value


@dataclass(frozen=True)
class Term:
    """How one column is coded: as it stands, or as indicators of its levels."""

    name: str
    levels: tuple[str, ...] | None = None
    every_level: bool = False  # else the first level is the baseline, and has no indicator

    @property
    def indicated(self) -> range:
        return range(0 if self.every_level else 1, len(self.levels or ()))

    @property
    def names(self) -> list[str]:
        if self.levels is None:
            return [self.name]
        return [f"{self.name}[{self.levels[place]}]" for place in self.indicated]


def read_predictor(
    reader: NumberReader, column: Column, at: Index, *, as_text: bool | None = None
) -> Predictor:
    """Text is categories, unless half of it is numbers: then the rest of the rows `at` are typing errors."""
    if as_text is None:
        as_text = column.categorical or _is_text(reader, column)
    if as_text:
        codes, levels = column.categories
        return Predictor(
            column, np.where(column.blank | reader.declared_missing(column), np.nan, codes), levels
        )
    values = reader.numbers(column, at)
    check_magnitude(reader.sheet, column, values)
    return Predictor(column, values)


def plain_predictors(
    reader: NumberReader, columns: Sequence[Column]
) -> Iterator[tuple[list[Predictor], Array]]:
    """Short columns of numbers with nothing missing or to refuse, a block at a time, and the block's values.

    Each is as `read_predictor` would give it, which takes several times as long.
    """
    n_rows = len(reader.sheet.rows)
    for block in blocks(len(columns), n_rows) if n_rows <= limits.SHORT_COLUMN else ():
        found = [
            Predictor(column, values, None, True)
            for column in columns[block]
            if not column.categorical and (values := reader.if_plain(column)) is not None
        ]
        matrix = np.array([each.values for each in found]).reshape(-1, n_rows)
        sound = np.maximum(matrix.max(axis=1), -matrix.min(axis=1)) <= limits.MAX_MAGNITUDE
        yield (found, matrix) if sound.all() else (list(compress(found, sound)), matrix[sound])


def read_predictors(
    reader: NumberReader, columns: Sequence[Column], as_text: Sequence[bool | None], at: Index
) -> list[Predictor]:
    numeric = [column for column, text in zip(columns, as_text, strict=True) if not text]
    plain = {each.column: each for found, _ in plain_predictors(reader, numeric) for each in found}
    return [
        plain.get(column) or read_predictor(reader, column, at, as_text=text)
        for column, text in zip(columns, as_text, strict=True)
    ]


def fitted_predictors(reader: NumberReader, terms: Sequence[Term], at: Index) -> list[Predictor]:
    """New rows' predictors, under the names and of the kinds that were fitted."""
    header = Header.of(reader.sheet)
    header.require([(term.name, "used in the fit") for term in terms])
    columns = [reader.sheet.columns[header.named(term.name, "used in the fit")] for term in terms]
    predictors = read_predictors(reader, columns, [term.levels is not None for term in terms], at)
    return [
        each._replace(column=replace(each.column, name=term.name))
        for each, term in zip(predictors, terms, strict=True)
    ]


def _mostly_words(reader: NumberReader, column: Column) -> bool:
    """Settles most long columns of categories without trying to read each cell as a number."""
    if column.typed is None or len(column.typed) <= limits.SAMPLE_ROWS or not column.cell(0)[:1].isalpha():
        return False
    codes, levels = column.categories
    words = np.array(
        [each[:1].isalpha() and not re.fullmatch(rf"{MISSING}|inf(inity)?", each.lower()) for each in levels]
    )
    return bool((words[codes] & ~reader.declared_missing(column)).mean() > 0.5)


def _is_text(reader: NumberReader, column: Column) -> bool:
    if _mostly_words(reader, column):
        return True
    parsed = reader.parse(column)
    return bool(parsed.unreadable.any() and parsed.unreadable.sum() > (~np.isnan(parsed.values)).sum())


def learn_terms(
    predictors: list[Predictor], at: Index, *, penalised: bool
) -> tuple[tuple[Term, ...], list[str], list[str]]:
    """The coding of the predictors that vary in these rows, the names of those that do not, and notes."""
    terms, constant, notes = [], [], []
    first, last = int(at[0]), int(at[-1])
    for predictor in predictors:
        name, values = predictor.column.name, predictor.values
        if values[first] == values[last] and (values[at] == values[first]).all():
            constant.append(name)
        elif predictor.levels is None:
            terms.append(Term(name))
        else:
            levels = sorted(predictor.levels[int(code)] for code in np.unique(values[at]))
            # A baseline would escape the penalty. Two levels are one contrast, whichever comes first.
            every_level = penalised and len(levels) > 2
            terms.append(Term(name, tuple(levels), every_level))
            against = "all shrunk alike" if every_level else f"each against {quoted(levels[0])}"
            note = f"{quoted(name)} was coded as {len(levels)} categories, {against}."
            if vague := [level for level in levels if re.fullmatch(MISSING, level.lower())]:
                note += f" {list_names(vague)} counts as a category; only an empty cell is missing."
            notes.append(note)
    return tuple(terms), constant, notes


def design_matrix(sheet: Sheet, terms: Sequence[Term], predictors: list[Predictor], at: Index) -> Array:
    width = sum(1 if term.levels is None else len(term.indicated) for term in terms)
    limits.check_limit(f"{sheet.source}, once coded,", len(at) * width, limits.MAX_CELLS, "cells")
    by_name = {predictor.column.name: predictor for predictor in predictors}
    matrix, start = np.empty((len(at), width)), 0
    for columns in _coded(sheet, terms, by_name, at):
        matrix[:, start : start + columns.shape[1]] = columns
        start += columns.shape[1]
    return matrix


def _coded(sheet: Sheet, terms: Sequence[Term], by_name: dict[str, Predictor], at: Index) -> Iterator[Array]:
    """The design's columns, from the left, several at a time."""
    for numeric, run in groupby(terms, lambda term: term.levels is None):
        if numeric:
            values = [by_name[term.name].values for term in run]
            for block in blocks(len(values), len(sheet.rows)):
                every_row = len(at) == len(sheet.rows)
                yield np.array(values[block] if every_row else [each[at] for each in values[block]]).T
        else:
            for term in run:
                yield (
                    _level_codes(sheet, term.levels or (), by_name[term.name], at)[:, None] == term.indicated
                )


def _level_codes(sheet: Sheet, levels: tuple[str, ...], predictor: Predictor, at: Index) -> Index:
    codes = pd.Index(levels).get_indexer(pd.Index(predictor.levels or []))[predictor.values[at].astype(int)]
    unseen: Mask = np.zeros(len(sheet.rows), dtype=bool)
    unseen[at] = codes < 0
    sheet.refuse(unseen, predictor.column, f"is not one of the fitted categories, {list_names(levels)}.")
    return codes


def check_independent(source: str, matrix: Array, names: list[str]) -> None:
    """Refuse covariates that the intercept and the earlier ones already determine."""
    if len(matrix) <= len(names):
        raise InputError(f"{source} has {len(matrix)} informative rows, too few for {len(names)} covariates.")
    centred = matrix - matrix.mean(axis=0)
    left = np.abs(np.diag(np.linalg.qr(centred, mode="r")))
    redundant = np.flatnonzero(left <= _COLLINEAR * np.linalg.norm(centred, axis=0))
    if len(redundant):
        raise InputError(
            f"{source}: covariate {quoted(names[redundant[0]])} is constant or a combination of the others, "
            "so its effect cannot be estimated. Remove it from --covariates."
        )
