"""A whole file with every cell checked, from which one table or a table per group is cut."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from shrinklab.analytic.base import Array, Index, InputError, Mask
from shrinklab.tables.cells import Column, Labels, Sheet, key, list_names, quoted, to_numpy
from shrinklab.tables.convert import COUNTS, Roles, Units, to_units
from shrinklab.tables.layout import (
    FORMS,
    OUTCOMES,
    Header,
    Layout,
    check_options,
    find_layout,
    wanted_header,
)
from shrinklab.tables.numerals import NumberReader
from shrinklab.tables.options import TableOptions, flag
from shrinklab.tables.predictors import Predictor, Term, default_predictors, read_predictor
from shrinklab.tables.reading import Source, Wanted, read_sheet
from shrinklab.tables.totals import named_totals, summed_totals
from shrinklab.tables.words import counted

_LABEL_NAMES = ("unit", "label", "name", "study", "studlab", "slab", "author", "id")
_NUMERIC = re.compile(r"(?i)[\W\d]*(\de[+-]?\d+)?|na|nan")
_CODE = re.compile(r"0\d+")


@dataclass(frozen=True, eq=False)
class Checked:
    """Arrays span every row of the sheet; `complete` marks the rows that are used."""

    family: str
    options: TableOptions
    roles: Roles
    units: Units
    predictors: list[Predictor]
    by: Column | None
    complete: Mask
    notes: list[str]
    cautions: list[str]

    @property
    def sheet(self) -> Sheet:
        return self.roles.sheet

    def groups(self) -> Iterator[tuple[str, Index]]:
        assert self.by is not None
        codes, names = self.by.categories
        members = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
        return ((name, at) for name, at in zip(names, members, strict=True) if name)

    def remarks(self, at: Index) -> tuple[list[str], list[str]]:
        """The notes and cautions that concern these rows."""
        notes, cautions = [*self.units.notes, *self.notes], [*self.units.cautions, *self.cautions]
        kept, dropped = at[self.complete[at]], at[~self.complete[at]]
        if len(dropped):
            rows = self.sheet.list_rows(dropped)
            notes.append(f"Left out {counted(len(dropped), 'row')} with a missing value: {rows}.")
        for remark in self.units.remarks:
            concerned = kept[remark.rows[kept]]
            if remark.refuses_alone and len(concerned) == len(kept) > 1:
                raise InputError(f"{self.sheet.source}: " + remark.text.format(rows="every row"))
            if len(concerned) > remark.share * len(kept):
                rows = self.sheet.list_rows(concerned)
                (cautions if remark.caution else notes).append(remark.text.format(rows=rows))
        return notes, cautions

    def labels(self, at: Index) -> Labels:
        label, arrays = self.sheet.label, self.units.arrays

        def text(values: Array | Index) -> Labels:
            return to_numpy(Column("", stored=values).text)

        if label is not None:
            labels = to_numpy(label.text.take(at))
            blank = label.blank[at]
            labels[blank] = "row " + text(self.sheet.rows[at[blank]])
            return labels
        if "frequency" not in arrays:
            return text(at + 1)
        if "trials" in arrays:
            return text(arrays["successes"][at]) + " of " + text(arrays["trials"][at])
        counts = "count " + text(arrays["count"][at])
        return counts + " in " + text(arrays["exposure"][at]) if self._exposure_role else counts

    def own_columns(self, at: Index) -> pd.DataFrame:
        frame = self._frame
        return (frame if len(at) == len(frame) else frame.take(at)).reset_index(drop=True)

    def options_for_new_units(self) -> TableOptions:
        """A new unit's rate means the same only if it comes with the same kind of exposure."""
        if self._exposure_role is None:
            return self.options
        name = self.roles.columns[self._exposure_role].name
        if self._exposure_role == "exposure":
            return replace(self.options, exposure=name)
        return replace(self.options, expected=name)

    @property
    def _exposure_role(self) -> str | None:
        return next((role for role in ("exposure", "expected") if role in self.roles.columns), None)

    @cached_property
    def _frame(self) -> pd.DataFrame:
        """The user's columns: numbers where they were read as such, otherwise as typed."""
        frame, names = self.sheet.frame, _distinct(self.sheet.names)
        if frame is not None:
            return frame if frame.columns.tolist() == names else frame.set_axis(names, axis="columns")
        numbers = {column: self.roles.values[role] for role, column in self.roles.columns.items()}
        numbers |= {each.column: each.values for each in self.predictors if each.levels is None}
        cells = [
            numbers[column] if column in numbers else pd.array(column.text, dtype="str")
            for column in self.sheet.columns
        ]
        return pd.DataFrame(dict(zip(names, cells, strict=True)), copy=False)


def check_table(
    source: Source,
    family: str,
    options: TableOptions,
    *,
    outcomes: bool = True,
    by: str | None = None,
    terms: tuple[Term, ...] | None = None,
) -> Checked:
    """Read and check a source. `terms` is a fitted table's coding, when these are new units."""
    check_options(family, options)
    sheet = _with_rows(read_sheet(source, wanted_header(family, options, outcomes, by), options.sheet))
    header = Header(sheet.names, sheet.source)
    layout = find_layout(header, family, options, outcomes)
    by_place = None if by is None else header.named(by, "--by")
    chosen = _chosen_predictors(header, options, layout, terms)
    if terms is not None and key(options.unit or "") not in header.places:
        options = replace(options, unit=None)
    used = [*layout.places.values(), *(chosen or ()), *([] if by_place is None else [by_place])]
    sheet = replace(sheet, label=_label_column(sheet, header, options.unit, used, family, by is not None))
    notes: list[str] = []
    cautions: list[str] = []
    reader = _without_totals(sheet, layout, options, by_place, chosen, notes)
    sheet = reader.sheet

    columns = {role: sheet.columns[place] for role, place in layout.places.items()}
    if not outcomes:  # a design may leave its outcome column empty
        columns = {
            role: each for role, each in columns.items() if not (role in OUTCOMES and each.blank.all())
        }
    values = {role: reader.numbers(column, whole=role in COUNTS) for role, column in columns.items()}
    if terms is not None:
        predictors = _as_fitted(reader, header, terms)
    elif chosen is None and family == "ridge":
        rest = [each for place, each in enumerate(sheet.columns) if place not in used]
        rest = [column for column in rest if column is not sheet.label]
        predictors = default_predictors(reader, rest, notes, cautions)
        for name in {each.column.name for each in predictors}:
            header.named(name, "--predictors")  # refuses a name that two columns share
        if sheet.label is not None:
            notes.append(f"Not used as a predictor, being the rows' labels: {quoted(sheet.label.name)}.")
    else:
        predictors = [read_predictor(reader, sheet.columns[place]) for place in chosen or ()]

    by_column = None if by_place is None else sheet.columns[by_place]
    complete = _complete_rows(sheet, columns, values, predictors, by_column, options.drop_missing)
    if by_column is not None and by_column.blank.any():
        notes.append(f"Left out, being in no group: {sheet.list_rows(np.flatnonzero(by_column.blank))}.")
    if not complete.all():
        values = {role: np.where(complete, numbers, np.nan) for role, numbers in values.items()}
    form = next(form for form in FORMS[family] if form.name == layout.form)
    values |= {
        role: np.zeros(len(complete)) for role in OUTCOMES if role in form.roles and role not in values
    }
    roles = Roles(sheet, columns, values, layout.measure, options.ci_level)
    units = to_units(layout.form, roles)
    if units.log_scale and layout.form == "interval":
        options = replace(options, measure=layout.measure)
    notes += reader.notes + _usual_name_notes(columns, options)
    return Checked(family, options, roles, units, predictors, by_column, complete, notes, cautions)


def read_new_predictors(
    source: Source, terms: tuple[Term, ...], decimal: str | None, sheet_name: str | None
) -> tuple[Sheet, list[Predictor]]:
    keys = frozenset(key(term.name) for term in terms)
    sheet = _with_rows(
        read_sheet(source, Wanted(keys, lambda names: keys <= set(map(key, names))), sheet_name)
    )
    predictors = _as_fitted(NumberReader(sheet, decimal), Header(sheet.names, sheet.source), terms)
    for predictor in predictors:
        sheet.refuse(
            np.isnan(predictor.values), predictor.column, "is a missing value; a prediction needs it."
        )
    return sheet, predictors


def _with_rows(sheet: Sheet) -> Sheet:
    if not len(sheet.rows):
        raise InputError(f"{sheet.source} has no rows of data.")
    return sheet


def _as_fitted(reader: NumberReader, header: Header, terms: tuple[Term, ...]) -> list[Predictor]:
    predictors = []
    for term in terms:
        column = reader.sheet.columns[header.named(term.name, "used in the fit")]
        predictor = read_predictor(reader, column, as_text=term.levels is not None)
        predictors.append(replace(predictor, column=replace(column, name=term.name)))
    return predictors


def _chosen_predictors(
    header: Header, options: TableOptions, layout: Layout, terms: tuple[Term, ...] | None
) -> list[int] | None:
    if terms is not None:
        return [header.named(term.name, "used in the fit") for term in terms]
    option = "covariates" if options.predictors is None else "predictors"
    if (names := getattr(options, option)) is None:
        return None
    places = header.several(names, flag(option))
    for role in OUTCOMES:
        if layout.places.get(role) in places:
            name = header.names[layout.places[role]]
            raise InputError(f"{quoted(name)} is the outcome, so it cannot be among the {flag(option)}.")
    return places


def _label_column(
    sheet: Sheet, header: Header, unit: str | None, used: list[int], family: str, grouped: bool
) -> Column | None:
    """The named column; else one with a label's usual name; else the only text that tells rows apart."""
    if unit is not None:
        return sheet.columns[header.named(str(unit), "--unit")] if unit != "" else None
    for name in _LABEL_NAMES[:1] if family == "ridge" else _LABEL_NAMES:
        for place in header.places.get(name, ()):
            if place not in used and not sheet.columns[place].blank.all():
                return sheet.columns[place]
    if family == "ridge":
        return None
    sample = np.arange(min(len(sheet.rows), 1000))
    spare = [each for place, each in enumerate(sheet.columns) if place not in used and each.typed is not None]
    texts = [column for column in spare if _looks_like_labels(column.take(sample), grouped)]
    return texts[0] if len(texts) == 1 or (texts and texts[0] is sheet.columns[0]) else None


def _looks_like_labels(column: Column, grouped: bool) -> bool:
    """Mostly words or zero-padded codes, and mostly distinct unless groups may repeat them."""
    cells = column.text.to_pylist()
    worded = sum(not _NUMERIC.fullmatch(cell) or bool(_CODE.fullmatch(cell)) for cell in cells)
    return worded > len(cells) / 2 and (grouped or len(set(cells)) > len(cells) / 2)


def _without_totals(
    sheet: Sheet,
    layout: Layout,
    options: TableOptions,
    by_place: int | None,
    chosen: list[int] | None,
    notes: list[str],
) -> NumberReader:
    """A reader for the sheet, less any totals rows."""
    reader = NumberReader(sheet, options.decimal)
    if options.totals == "keep":
        return reader
    naming = [sheet.columns[0], sheet.label, None if by_place is None else sheet.columns[by_place]]
    totals = named_totals(sheet, [column for column in naming if column is not None])
    if not totals.any():
        places = layout.places.items()
        numbers = [reader.parse(sheet.columns[place], whole=role in COUNTS).values for role, place in places]
        if layout.form == "ridge":
            others = [
                place for place in chosen or range(1, len(sheet.columns)) if place != layout.places.get("y")
            ]
            numbers += [reader.parse(sheet.columns[place]).values for place in others[:3]]
        totals = summed_totals(sheet, numbers) if numbers else totals
    if not totals.any():
        return reader
    if options.totals is None:
        remedy = "Leave it out with --totals drop, or fit it like the others with --totals keep."
        sheet.refuse(totals, None, f"this looks like a total of other rows. {remedy}")
    notes.append(f"Left out as a total: {sheet.list_rows(np.flatnonzero(totals))}.")
    return NumberReader(_with_rows(sheet.take(np.flatnonzero(~totals))), options.decimal)


def _complete_rows(
    sheet: Sheet,
    columns: dict[str, Column],
    values: dict[str, Array],
    predictors: list[Predictor],
    by: Column | None,
    drop_missing: bool,
) -> Mask:
    precision = values.get("se", values.get("variance"))
    if precision is not None and "estimate" in values:  # a unit with no information needs no estimate
        values["estimate"] = np.where(
            np.isinf(precision) & np.isnan(values["estimate"]), 0, values["estimate"]
        )
    gaps = [(column, np.isnan(values[role])) for role, column in columns.items()]
    gaps += [(predictor.column, np.isnan(predictor.values)) for predictor in predictors]
    gaps += [] if by is None else [(by, by.blank)]
    complete = np.ones(len(sheet.rows), dtype=bool)
    for column, missing in gaps:
        if not drop_missing and missing.any():
            problem = "is a missing value. Fill it in, or leave the row out with --drop-missing."
            first = int(np.argmax(missing))
            if len(gaps) > 1 and all(gap[first] for _, gap in gaps):
                problem += " The row has no numbers at all: is it a note, or a row of units?"
            sheet.refuse(missing, column, problem)
        complete &= ~missing
    if not complete.any():
        empty = [column.name for column, missing in gaps if missing.all()]
        cause = f" There is nothing in {list_names(empty)}." if empty else ""
        raise InputError(f"{sheet.source} has no rows without a missing value.{cause}")
    return complete


def _usual_name_notes(columns: dict[str, Column], options: TableOptions) -> list[str]:
    guessed = [
        f"{quoted(column.name)} for {flag(role)}"
        for role, column in columns.items()
        if getattr(options, role) is None and key(column.name) != role and role not in ("se", "variance")
    ]
    return [f"Recognised by name: {', '.join(guessed)}."] if guessed else []


def _distinct(names: list[str]) -> list[str]:
    taken: dict[str, None] = {}
    for place, name in enumerate(names, 1):
        name = name or f"column {place}"
        while name in taken:
            name += f" ({place})"
        taken[name] = None
    return list(taken)
