"""From a user's file or DataFrame to the checked arrays that a family takes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shrinklab.analytic.base import Array, Index, InputError
from shrinklab.analytic.families import likelihood_for
from shrinklab.analytic.likelihoods.arms.choice import exact_likelihood
from shrinklab.analytic.likelihoods.base import Likelihood, UnitLikelihood
from shrinklab.analytic.likelihoods.normal import Normal
from shrinklab.analytic.multilevel.design import Clustered
from shrinklab.analytic.multilevel.individuals import INDIVIDUALS
from shrinklab.tables import limits
from shrinklab.tables.cells import Labels, list_names, quoted
from shrinklab.tables.clusters import Clusters
from shrinklab.tables.effects import SPARSE_CELL, smallest_cell
from shrinklab.tables.forms import DESIGN_MATRIX, Form, forms_of
from shrinklab.tables.header import AbsentColumn, Header, Wanted
from shrinklab.tables.individuals import UnitsOfRows, case_mix_notes, units_of_rows
from shrinklab.tables.input_rows import InputRows, Reason
from shrinklab.tables.layout import check_options, find_layout, wanted_header
from shrinklab.tables.options import OPTION_NAMES, TableOptions, each_of
from shrinklab.tables.predictors import Term, check_independent, design_matrix, learn_terms
from shrinklab.tables.reading import Source, read_sheet
from shrinklab.tables.schema import Schema
from shrinklab.tables.shown import ShownScale
from shrinklab.tables.validate import Checked, check_sheet

__all__ = ["Groups", "Source", "Table", "TableOptions", "load_groups", "load_table"]

_DEFAULTS = TableOptions()
_FEWEST_REGRESSION_ROWS = 4
_BROKEN_RULE = re.compile(r"unit (\d+): (.*)", re.DOTALL)
_OF_NO_PARTICULAR_KIND = ("estimate", "ratio")  # measures that may stand for any other on their scale


@dataclass(frozen=True, eq=False)
class Table:
    """A checked table. The arrays are read-only, and are the keyword arguments of the family's class."""

    schema: Schema
    source: str
    path: Path | None
    labels: Labels = field(repr=False)  # one per unit; in a regression, one per coded predictor
    has_labels: bool
    arrays: dict[str, Array] = field(repr=False)
    input: InputRows = field(repr=False)  # with the rows that were left out
    notes: tuple[str, ...]
    cautions: tuple[str, ...]
    arms: Array | None = field(default=None, repr=False)  # two arms' counts, if `arrays` came from them
    clusters: Clusters | None = field(default=None, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        """Without what is cached, which can be rebuilt."""
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @property
    def family(self) -> str:
        return self.schema.family

    @property
    def measure(self) -> str:
        return self.schema.measure

    @property
    def shown_scale(self) -> ShownScale | None:
        return self.schema.shown_scale

    @property
    def log_scale(self) -> bool:
        return self.schema.log_scale

    @property
    def null_value(self) -> float | None:
        return self.schema.null_value

    def shown(self, values: Array) -> Array:
        return self.schema.shown(values)

    def gap_in_words(self, gap: float) -> str:
        return self.schema.gap_in_words(gap)

    def fitted(self, value: float) -> float:
        return self.schema.fitted(value)

    @cached_property
    def covariate_names(self) -> tuple[str, ...]:
        terms = self.schema.terms if "covariates" in self.arrays else ()
        return tuple(name for term in terms for name in term.names)

    @cached_property
    def rows(self) -> Index:
        """The fitted rows, as numbered in the file or sheet; from 1 in a DataFrame or Parquet."""
        return self.input.numbers[self.input.fitted]

    @cached_property
    def columns(self) -> pd.DataFrame:
        """The user's own, for the fitted rows."""
        return self.input.take(np.flatnonzero(self.input.fitted)).columns

    @cached_property
    def data(self) -> Likelihood:
        """The table as its family's arrays and model."""
        if "unit" not in self.arrays:
            return self._in_clusters(self._units)
        clusters = None if self.clusters is None else self.clusters.codes
        return INDIVIDUALS[self.family](
            **self.arrays, covariate_names=self.covariate_names, clusters=clusters
        )

    def _in_clusters(self, units: Likelihood) -> Likelihood:
        if self.clusters is None:
            return units
        assert isinstance(units, UnitLikelihood)
        return Clustered(units, self.clusters.codes)

    @cached_property
    def _units(self) -> Likelihood:
        names = {"covariate_names": self.covariate_names} if self.covariate_names else {}
        kind = likelihood_for(self.family, self.arrays)
        try:
            return kind(**self.arrays, **names)
        except InputError as error:
            if not (kind.rows_are_units and (broken := _BROKEN_RULE.fullmatch(str(error)))):
                raise
            unit = int(broken[1]) - 1
            label = f" ({quoted(self.labels[unit])})" if self.has_labels else ""
            raise type(error)(f"{self.source}, row {self.rows[unit]}{label}: {broken[2]}.") from None

    @cached_property
    def has_rare_events(self) -> bool:
        """Whether it is of two arms' counts, with a sparse cell in most trials."""
        return self.arms is not None and bool(np.median(smallest_cell(*self.arms)) < SPARSE_CELL)

    @cached_property
    def exact_data(self) -> Likelihood:
        """`data`, with two arms' counts by their own likelihood."""
        return self.by_exact_likelihood(alone=False)

    def by_exact_likelihood(self, *, alone: bool) -> Likelihood:
        if self.arms is None:
            return self.data
        assert isinstance(self._units, Normal)
        units = exact_likelihood(self.measure, self.arms, self._units, alone=alone)
        return self.data if units is self._units else self._in_clusters(units)

    @cached_property
    def label_column(self) -> pd.Series:
        return pd.Series(self.labels, dtype="str")

    def position(self, label: str) -> int:
        """Where the one unit with this label is."""
        found = np.flatnonzero(self.labels == str(label))
        if not len(found):
            raise InputError(f"{self.source} has no unit labelled {quoted(str(label))}.")
        if len(found) > 1:
            raise InputError(
                f"{self.source} has {len(found)} units labelled {quoted(str(label))}. "
                "Give it a label of its own, or choose another column with --unit."
            )
        return int(found[0])


@dataclass(frozen=True, eq=False)
class Groups:
    """Each group's table, or the reason why it has none, in order of first appearance."""

    tables: dict[str, Table | InputError]
    input: InputRows  # the whole file's
    group_of_row: Labels


def load_table(
    source: Source, family: str, options: TableOptions = _DEFAULTS, *, outcomes: bool = True
) -> Table:
    """Read a DataFrame, a CSV, TSV, xlsx or Parquet file, or "-" for standard input.

    With `outcomes=False` the outcome column may be absent, and is then zeros.
    """
    with limits.within_memory():
        checked = _check(source, family, options, outcomes, None)
        return _table(checked, np.arange(len(checked.sheet.rows)), checked.sheet.source)


def load_groups(source: Source, family: str, by: str, options: TableOptions = _DEFAULTS) -> Groups:
    """One table for each value of column `by`. A bad cell refuses the whole file."""
    tables: dict[str, Table | InputError] = {}
    with limits.within_memory():
        checked = _check(source, family, options, True, by)
        assert checked.by is not None
        codes, names = checked.by.categories
        set_aside = np.isin(checked.input.reasons, [Reason.SUMMARY, Reason.EXCLUDED])
        for name, at in zip(names, checked.by.members(), strict=True):
            if not name or set_aside[at].all():
                continue
            try:
                tables[name] = _table(checked, at, f"{checked.sheet.source}, group {quoted(name)}")
            except InputError as error:
                tables[name] = error
    groups = np.array(names, dtype=object)[codes]
    if checked.unit_of_row is None:
        return Groups(tables, checked.input, groups)
    units = _units_of_rows(checked, np.arange(len(groups)))
    return Groups(tables, units.input, groups[units.first])


def load_new_units(schema: Schema, source: Source, outcomes: bool, overrides: dict[str, Any]) -> Table:
    """Read new units in the fitted table's form or, failing that, in any other on the same scale."""
    forms, options = forms_of(schema.family, schema.options), replace(schema.options, **overrides)
    own = [form for form in forms if form.name == schema.form]
    afresh: dict[str, Any] = dict.fromkeys(
        [*(role for form in forms for role in form.roles), "measure", "se_scale"]
    )
    readings: list[tuple[Sequence[Form], TableOptions]] = [(own, options)]
    if len(forms) > 1:
        readings.append((forms, replace(schema.options, **afresh | overrides)))
        other_roles = afresh.keys() - {*own[0].roles, "measure", "se_scale"}
        if overrides.keys() & other_roles or options.measure not in (None, schema.options.measure):
            del readings[0]
    for _, each in readings:
        check_options(schema.family, each)
    wanted = [wanted_header(*reading, outcomes, None) for reading in readings]
    either = Wanted(
        wanted[0].keys | wanted[-1].keys, lambda names: any(each.suffice(names) for each in wanted)
    )
    with limits.within_memory():
        sheet = read_sheet(source, either, options)
        header = Header.of(sheet)
        try:
            layout, options = find_layout(header, *readings[0], outcomes), readings[0][1]
        except AbsentColumn:
            if not wanted[-1].suffice(header.names):
                raise
            layout, options = find_layout(header, *readings[-1], outcomes), readings[-1][1]
        checked = check_sheet(sheet, schema.family, layout, options, outcomes=outcomes, terms=schema.terms)
        table = _table(checked, np.arange(len(sheet.rows)), sheet.source, schema.terms)
    _check_same_measure(schema, table)
    arrays = table.arrays
    if "common" in arrays:  # the case mix is the fitted table's, not the new units' own
        arrays = arrays | {"common": np.broadcast_to(np.array(schema.null_value), len(table.labels))}
    return replace(table, schema=schema, arrays=arrays)


def _check_same_measure(schema: Schema, table: Table) -> None:
    if schema.log_scale and table.measure == "estimate":
        raise InputError(
            f"{table.source} gives estimates, but the fit is of each unit's {schema.measure}. If they are logs of "
            "ratios, use --measure log-ratio; if they are ratios with the se of their logs, --measure ratio."
        )
    general = len(forms_of(schema.family)) > 1 and {table.measure, schema.measure} & {*_OF_NO_PARTICULAR_KIND}
    if table.measure != schema.measure and not (general and table.shown_scale == schema.shown_scale):
        raise InputError(f"{table.source} gives each unit's {table.measure}, not its {schema.measure}.")


def _check(source: Source, family: str, options: TableOptions, outcomes: bool, by: str | None) -> Checked:
    check_options(family, options)
    forms = forms_of(family, options)
    sheet = read_sheet(source, wanted_header(forms, options, outcomes, by), options)
    layout = find_layout(Header.of(sheet), forms, options, outcomes)
    return check_sheet(sheet, family, layout, options, outcomes=outcomes, by=by)


def _table(checked: Checked, at: Index, source: str, fitted: tuple[Term, ...] | None = None) -> Table:
    """The table of some of the checked rows. New units, coded as `fitted`, need not support a fit."""
    notes, cautions = checked.remarks(at)
    rows, converted, form = checked.input.take(at), checked.converted, checked.layout.form
    given, at = at, at[rows.fitted]
    if not len(at):
        raise InputError(f"{source} has no rows without a missing value.")
    rows_are_units = checked.roles.family.rows_are_units
    arrays: dict[str, Any] = {name: values[at] for name, values in converted.arrays.items()}
    terms, term_notes = (fitted, []) if fitted is not None else _fit_terms(checked, at, source)
    names = [name for term in terms for name in term.names]
    if terms:
        matrix = design_matrix(checked.sheet, terms, checked.predictors, at)
        arrays["covariates" if rows_are_units else DESIGN_MATRIX] = matrix
        if rows_are_units and fitted is None:
            check_independent(source, matrix[converted.informative[at]], names)
    unit_rows = at
    if checked.unit_of_row is not None:
        units = _units_of_rows(checked, given)
        rows, unit_rows, arrays["unit"] = units.input, given[units.first[units.input.fitted]], units.codes
        term_notes += case_mix_notes(terms, arrays.get("covariates"), units.codes) if fitted is None else []
    for values in arrays.values():
        values.flags.writeable = False
    scale = (converted.measure, converted.shown_scale, converted.null_value)
    table = Table(
        schema=Schema(checked.family, form.name, *scale, _options_for_new_units(checked), terms),
        source=source,
        path=checked.sheet.path,
        labels=checked.input.labels[unit_rows] if rows_are_units else np.array(names, dtype=object),
        has_labels=not rows_are_units or bool(checked.sheet.label or checked.cluster),
        arrays=arrays,
        input=rows,
        notes=(*notes, *term_notes),
        cautions=tuple(cautions),
        arms=None if converted.arms is None else converted.arms[:, at],
        clusters=None if checked.cluster is None else Clusters.of(checked.cluster, unit_rows),
    )
    if form.left_to_family:
        _ = table.data
    return table


def _units_of_rows(checked: Checked, at: Index) -> UnitsOfRows:
    assert checked.unit_of_row is not None
    arrays = {name: values[at] for name, values in checked.converted.arrays.items()}
    kept = {
        each.name: pd.Series(pd.Categorical.from_codes(each.categories[0][at], pd.Index(each.categories[1])))
        for each in (checked.by, checked.cluster)
        if each is not None
    }
    return units_of_rows(checked.input.take(at), checked.unit_of_row[at], arrays, kept)


def _options_for_new_units(checked: Checked) -> TableOptions:
    """The options without what belongs to this one file, and with columns by name where that will do."""
    options, layout, header = checked.options, checked.layout, Header.of(checked.sheet)
    # A new unit's rate means the same only if it comes with the same kind of exposure.
    exposure = next((role for role in ("exposure", "expected") if role in layout.places), None)
    names: dict[str, Any] = {
        role: header.reference(place)
        for role, place in layout.places.items()
        if role in OPTION_NAMES and (role == exposure or getattr(options, role) is not None)
    }
    if options.unit not in (None, "") and checked.sheet.label is not None:
        names["unit"] = header.reference(checked.sheet.columns.index(checked.sheet.label))
    if checked.cluster is not None:
        names["cluster"] = header.reference(checked.sheet.columns.index(checked.cluster))
    names |= dict.fromkeys(["sheet", "exclude", "covariates", "predictors", "categories"])
    return replace(
        options,
        **names,
        measure=layout.measure,
        missing=each_of(options.missing) or None,
        ci_level=float(options.ci_level),
        drop_missing=bool(options.drop_missing),
    )


def _fit_terms(checked: Checked, at: Index, source: str) -> tuple[tuple[Term, ...], list[str]]:
    """The predictors' coding and notes on it, refusing rows that can support no fit."""
    roles, outcome = checked.roles, checked.layout.form.outcome
    terms, constant, notes = learn_terms(checked.predictors, at, penalised=not roles.family.rows_are_units)
    if roles.family.rows_are_units:
        if not checked.converted.informative[at].any():
            raise InputError(f"{source} has no unit that carries any information.")
        if constant:
            raise InputError(f"{source}: {list_names(constant)} is constant. Remove it from --covariates.")
        return terms, notes
    if len(at) < _FEWEST_REGRESSION_ROWS:
        raise InputError(
            f"{source} has too few rows: {checked.family} needs at least {_FEWEST_REGRESSION_ROWS}, not {len(at)}."
        )
    if outcome in roles.columns and np.ptp(roles.values[outcome][at]) == 0:
        raise InputError(f"{source}: the response {roles.name(outcome)} is constant; nothing explains it.")
    if constant:
        notes.append(f"Not used as predictors, being constant: {list_names(constant)}.")
    if not terms:
        raise InputError(" ".join([f"{source} has no predictor that varies.", *checked.notes, *notes]))
    return terms, notes
