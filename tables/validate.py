"""A whole file with every cell checked, from which one table or a table per group is cut."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from shrinklab.analytic.base import Array, Index, InputError, Mask
from shrinklab.tables import clusters, doubts, individuals
from shrinklab.tables.cells import Column, Sheet, key, list_names, quoted
from shrinklab.tables.convert import COUNTS, Converted, Roles, checked_numbers
from shrinklab.tables.forms import find_family
from shrinklab.tables.header import Header
from shrinklab.tables.input_rows import InputRows, Reason
from shrinklab.tables.labels import ask_for_labels, excluded_rows, find_labels, has_serial_numbers, row_labels
from shrinklab.tables.layout import Layout
from shrinklab.tables.numerals import NumberReader
from shrinklab.tables.options import TableOptions, each_of, flag, typed_flag
from shrinklab.tables.predictors import Predictor, Term, fitted_predictors, read_predictors
from shrinklab.tables.summaries import SummarySearch
from shrinklab.tables.words import counted

# The power of the estimate's unit in which each role is measured.
_POWERS = dict.fromkeys(["estimate", "se", "sd", "lower", "upper", "mean1", "mean2", "sd1", "sd2"], 1) | {
    "variance": 2
}
_MOST_FLAGS_SHOWN = 12


@dataclass(frozen=True, eq=False)
class Checked:
    """Arrays span every row of the sheet; `input.fitted` marks the rows that are used."""

    family: str
    options: TableOptions
    layout: Layout
    roles: Roles
    converted: Converted
    predictors: list[Predictor]
    by: Column | None
    cluster: Column | None
    unit_of_row: Index | None  # of individuals; -1 where a row names none
    input: InputRows
    notes: list[str]
    cautions: list[str]

    @property
    def sheet(self) -> Sheet:
        return self.roles.sheet

    def remarks(self, at: Index) -> tuple[list[str], list[str]]:
        """The notes and cautions that concern these rows."""
        notes, cautions = [*self.converted.notes, *self.notes], [*self.cautions]
        reasons = self.input.reasons[at]
        kept = at[reasons == Reason.NONE]
        for reason in map(Reason, np.unique(reasons[reasons != Reason.NONE])):
            rows = at[reasons == reason]
            notes.append(
                f"Left out {counted(len(rows), 'row')} ({reason.words}): {self.sheet.list_rows(rows)}."
            )
        for remark in self.converted.remarks:
            concerned = kept[remark.rows[kept]]
            if remark.refuses_alone and len(concerned) == len(kept) > 1:
                raise InputError(f"{self.sheet.source}: " + remark.text.format(rows="every row"))
            if len(concerned) > remark.share * len(kept):
                rows_named = self.sheet.list_rows(concerned)
                (cautions if remark.caution else notes).append(remark.text.format(rows=rows_named))
        return notes, cautions


def check_sheet(
    sheet: Sheet,
    family: str,
    layout: Layout,
    options: TableOptions,
    *,
    outcomes: bool = True,
    by: str | None = None,
    terms: tuple[Term, ...] | None = None,
) -> Checked:
    """Check every cell. `terms` is a fitted table's coding, when these are new units."""
    kind, header, form = find_family(family), Header.of(sheet), layout.form
    by_column = None if by is None else sheet.columns[header.named(str(by), "--by")]
    named = _named_predictors(sheet, header, options, layout, terms)
    columns = {role: sheet.columns[place] for role, place in layout.places.items()}
    cluster = _cluster_column(sheet, options, columns, new_units=terms is not None)
    taken = {*columns.values(), *(named or ()), by_column, cluster}
    spare = [column for column in sheet.columns if column not in taken]
    if not outcomes and form.outcome in columns and columns[form.outcome].blank.all():
        del columns[form.outcome]  # a design may leave its outcome column empty

    label, repeating = None, list[Column]()
    if form.of_individuals:
        label = individuals.unit_column(sheet, options.unit)
        _require_own_column(label, "--unit", [*columns.values(), *(named or ()), cluster])
    elif options.unit is not None and (terms is None or header.matching(str(options.unit))):
        label = sheet.columns[header.named(str(options.unit), "--unit")] if options.unit != "" else None
    elif kind.rows_are_units and options.unit != "":
        label, repeating = _guess_label(sheet, layout, columns, spare, by_column, cluster)
    if label is not None:
        sheet, spare = replace(sheet, label=label), [column for column in spare if column is not label]

    reader = NumberReader(sheet, options.decimal, each_of(options.missing))
    if "trials" in form.roles and "outcome" in columns:
        columns["outcome"] = individuals.as_events(reader, columns["outcome"])
    read = _read_roles(reader, columns, layout, options, family)
    grouped = clusters.Grouping.of(reader, label if form.of_individuals else None, cluster)
    unit_of_row, cautions = None, list[str]()
    if form.of_individuals:
        assert label is not None
        unit_of_row, labels, cautions = clusters.units_of_individuals(
            label, cluster, by_column, grouped.nameless
        )
    else:
        labels = row_labels(read) if kind.rows_are_units or options.exclude else np.full(len(sheet.rows), "")
        labels = labels if cluster is None else clusters.labels_of_units(labels, label, cluster, by_column)
    excluded = excluded_rows(sheet, labels, each_of(options.exclude), cluster)
    weightless = (
        (read.values["weights"] == 0) & ~excluded if "weights" in columns else np.zeros_like(excluded)
    )
    excluded = excluded | weightless
    gaps = _gaps(read) + grouped.gaps + ([] if by_column is None else [(by_column, by_column.blank)])
    incomplete = np.any([missing for _, missing in gaps] or [excluded], axis=0)
    search = SummarySearch(form, read, reader, ~excluded & ~incomplete, by_column, kind.rows_are_units)
    summaries = _summary_rows(search, excluded, options)
    active = np.flatnonzero(~excluded & ~summaries)
    if not len(active):
        raise InputError(f"{sheet.source} has no rows of data besides those left out.")
    for column in columns.values():
        reader.numbers(column, active)

    at = active[~incomplete[active]] if not incomplete[active].all() else active
    predictors, notes = _read_predictors(reader, named, spare, options, terms, at, kind.rows_are_units)
    complete = [each for each in predictors if each.complete]
    # One complete column stands for them all: it shows that no row is without numbers.
    gappy = [each for each in predictors if not each.complete] + complete[:1]
    gaps += [(predictor.column, np.isnan(predictor.values)) for predictor in gappy]
    missing = _missing_rows(sheet, gaps, ~excluded & ~summaries, options.drop_missing)
    reasons = np.select([excluded, summaries, missing], [Reason.EXCLUDED, Reason.SUMMARY, Reason.MISSING], 0)
    reasons[weightless] = Reason.NO_WEIGHT
    fitted = reasons == Reason.NONE
    roles = checked_numbers(read, fitted) if not form.left_to_family else read
    converted = form.convert(roles)
    if terms is None:
        _check_doubts(
            roles, layout, options, reader, spare, predictors, np.flatnonzero(fitted), kind.rows_are_units
        )
        if repeating and "frequency" not in columns and outcomes:
            raise ask_for_labels(sheet, repeating)

    numbers = {column: read.values[role] for role, column in columns.items()}
    numbers |= {each.column: each.values for each in predictors if each.levels is None}
    handed_back = kind.rows_are_units and not form.of_individuals
    own = _own_columns(sheet, numbers) if handed_back else pd.DataFrame(index=range(len(labels)))
    notes = [*sheet.notes, *notes, *reader.notes(numbers), *_usual_name_notes(columns, options)]
    rows = InputRows(sheet.rows, labels, own, reasons.astype(np.int8))
    in_vain = options.totals == "drop" and terms is None and not (summaries | excluded).any()
    if in_vain:
        cautions.append("--totals drop found no total or pool. If there is one, name it with --exclude.")
    cautions += grouped.cautions(np.flatnonzero(fitted))
    if options.cluster is None and kind.takes_covariates and terms is None:
        cautions += clusters.unused_cluster_cautions(spare, np.flatnonzero(fitted))
    if form.of_individuals and not columns.keys() & {"trials", "exposure", "expected"}:
        cautions += doubts.unused_weight_cautions(spare)
    if cluster is not None and terms is not None:
        notes.append(
            "New units are shrunk as if each came from a new cluster; refit the whole table to use its own."
        )
    return Checked(
        family,
        options,
        layout,
        roles,
        converted,
        predictors,
        by_column,
        cluster,
        unit_of_row,
        rows,
        notes,
        cautions,
    )


def _guess_label(
    sheet: Sheet,
    layout: Layout,
    roles: dict[str, Column],
    spare: list[Column],
    by: Column | None,
    cluster: Column | None,
) -> tuple[Column | None, list[Column]]:
    """The column that names the rows; failing that, those whose repeated text may mean that rows are related."""
    filled = np.flatnonzero(~np.any([column.blank for column in roles.values()] or [sheet.rows < 0], axis=0))
    label, repeating = find_labels(sheet, spare, filled, by or cluster)
    start = min((column.position for column in roles.values()), default=0)
    if cluster or has_serial_numbers([column for column in spare if column.position < start], filled):
        return label, []
    if layout.form.measures:  # moderators follow the effect sizes
        return label, [column for column in repeating if column.position < start]
    return label, repeating


def _cluster_column(
    sheet: Sheet, options: TableOptions, roles: dict[str, Column], *, new_units: bool
) -> Column | None:
    header = Header.of(sheet)
    if not options.cluster or (new_units and not header.matching(str(options.cluster))):
        return None
    column = sheet.columns[header.named(str(options.cluster), "--cluster")]
    _require_own_column(column, "--cluster", list(roles.values()))
    if "frequency" in roles:
        raise InputError(
            f'{sheet.source}: with --cluster each row must be one unit; use --frequency "" if it is.'
        )
    return column


def _require_own_column(column: Column, option: str, others: Sequence[Column | None]) -> None:
    if column in others:
        raise InputError(f"{option} names {quoted(column.name)}, which already has another role.")


def _named_predictors(
    sheet: Sheet, header: Header, options: TableOptions, layout: Layout, terms: tuple[Term, ...] | None
) -> list[Column] | None:
    if terms is not None:
        return [sheet.columns[header.named(term.name, "used in the fit")] for term in terms]
    option = "covariates" if options.predictors is None else "predictors"
    if (names := getattr(options, option)) is None:
        return None
    places = header.several(names, flag(option))
    if (outcome := layout.places.get(layout.form.outcome or "")) in places:
        raise InputError(
            f"{quoted(header.names[outcome])} is the outcome, so it cannot be among the {flag(option)}."
        )
    if (weights := layout.places.get("weights")) in places:
        raise InputError(
            f"{quoted(header.names[weights])} holds the weights, so it cannot be among the {flag(option)}."
        )
    return [sheet.columns[place] for place in places]


def _read_roles(
    reader: NumberReader, columns: dict[str, Column], layout: Layout, options: TableOptions, family: str
) -> Roles:
    """Each role's numbers, NaN where they cannot be read, and all on one scale."""
    sheet, outcome = reader.sheet, layout.form.outcome
    parsed = {role: reader.parse(column, whole=role in COUNTS) for role, column in columns.items()}
    values = {role: each.values for role, each in parsed.items()}
    alike = [role for role in parsed if role in _POWERS and layout.form.measures]
    marked = [role for role in alike if parsed[role].percent or columns[role].percent]
    if marked and (bare := [role for role in alike if role not in marked]):
        if options.unmarked is None:
            raise InputError(
                f"{sheet.source}: {quoted(columns[marked[0]].name)} is in percent, but {quoted(columns[bare[0]].name)} "
                "has no percent sign. If 0.8 there means 0.8%, use --unmarked percent; if it means 80%, "
                "--unmarked fraction."
            )
        if options.unmarked == "percent":
            values |= {role: values[role] / 100 ** _POWERS[role] for role in bare}
    if outcome is not None and outcome not in values:
        values[outcome] = np.zeros(len(sheet.rows))
    precision = values.get("se", values.get("variance"))
    if precision is not None and "estimate" in values:  # a unit with no information needs no estimate
        values["estimate"] = np.where(
            np.isinf(precision) & np.isnan(values["estimate"]), 0, values["estimate"]
        )
    lower, upper = (
        reader.if_numbers(sheet.columns[layout.interval[end]]) if layout.interval else None
        for end in ("lower", "upper")
    )
    interval = None if lower is None or upper is None else (lower, upper)
    return Roles(sheet, find_family(family), columns, values, layout.measure, options, interval)


def _gaps(roles: Roles) -> list[tuple[Column, Mask]]:
    return [(column, np.isnan(roles.values[role])) for role, column in roles.columns.items()]


def _summary_rows(search: SummarySearch, excluded: Mask, options: TableOptions) -> Mask:
    """The rows to leave out as summaries. Unless --totals says what to do, finding any is a refusal."""
    sheet = search.roles.sheet
    if options.totals == "keep":
        return np.zeros(len(excluded), dtype=bool)
    found = search.find()
    sure = found.sure & ~excluded
    if options.drop_missing and options.totals is None:  # an incomplete total goes with the other gaps
        unreadable = [search.reader.parse(column).unreadable for column in search.roles.columns.values()]
        sure &= search.kept | np.any(unreadable, axis=0)
    if found.possible.any():
        rows = np.flatnonzero(found.possible)
        raise InputError(
            f"{sheet.source}: {sheet.list_rows(rows)} may be a total or pool of other rows, but the numbers do not "
            f"settle it. Leave it out with {_exclusions(sheet, rows)}; or fit it with --totals keep, naming any "
            "real total with --exclude."
        )
    if sure.any() and options.totals is None:
        rows = np.flatnonzero(sure)
        looks, them = (
            ("looks like a total or pool", "it") if len(rows) == 1 else ("look like totals or pools", "them")
        )
        raise InputError(
            f"{sheet.source}, {sheet.list_rows(rows)} {looks} of other rows. Leave {them} out with --totals drop, "
            f"or fit {them} like the others with --totals keep."
        )
    return sure


def _exclusions(sheet: Sheet, rows: Index) -> str:
    return " ".join(typed_flag("--exclude", f"row {sheet.rows[at]}") for at in rows[:_MOST_FLAGS_SHOWN])


def _read_predictors(
    reader: NumberReader,
    named: list[Column] | None,
    spare: list[Column],
    options: TableOptions,
    terms: tuple[Term, ...] | None,
    at: Index,
    rows_are_units: bool,
) -> tuple[list[Predictor], list[str]]:
    sheet, header = reader.sheet, Header.of(reader.sheet)
    if terms is not None:
        return fitted_predictors(reader, terms, at), []
    listed = () if options.categories is None else options.categories
    categories = [sheet.columns[place] for place in header.several(listed, "--categories")]
    by_default = named is None and not rows_are_units
    if unused := [
        column.name for column in categories if column not in (spare if by_default else named or ())
    ]:
        option = "--covariates" if rows_are_units else "--predictors"
        raise InputError(f"--categories names {list_names(unused)}, which must also be among the {option}.")
    notes: list[str] = []
    if by_default:
        predictors, notes = doubts.default_predictors(reader, spare, categories, at)
        if sheet.label is not None:
            notes.append(f"Not used as a predictor, being the rows' labels: {quoted(sheet.label.name)}.")
    else:
        predictors = read_predictors(
            reader, named or [], [each in categories or None for each in named or ()], at
        )
    names = [each.column.name for each in predictors]
    if len(set(names)) < len(names):
        used = pd.Index(names)
        raise InputError(
            f"{sheet.source} has several columns named {quoted(used[used.duplicated()][0])}. Rename one."
        )
    return predictors, notes


def _missing_rows(
    sheet: Sheet, gaps: Sequence[tuple[Column, Mask]], active: Mask, drop_missing: bool
) -> Mask:
    incomplete = np.zeros(len(sheet.rows), dtype=bool)
    for column, missing in gaps:
        if not drop_missing and (missing & active).any():
            problem = "is a missing value. Fill it in, or leave the row out with --drop-missing."
            first = int(np.argmax(missing & active))
            if column.merged is not None and column.merged[first]:
                problem = "is merged, and would count twice. Combine the rows, or use --drop-missing."
            elif len(gaps) > 1 and all(gap[first] for _, gap in gaps):
                problem += " The row has no numbers at all: is it a note, or a row of units?"
            sheet.refuse(missing & active, column, problem)
        incomplete |= missing
    if incomplete[active].all():
        empty = [column.name for column, missing in gaps if missing.all()]
        cause = f" There is nothing in {list_names(empty)}." if empty else ""
        raise InputError(f"{sheet.source} has no rows without a missing value.{cause}")
    return incomplete


def _check_doubts(
    roles: Roles,
    layout: Layout,
    options: TableOptions,
    reader: NumberReader,
    spare: list[Column],
    predictors: list[Predictor],
    at: Index,
    rows_are_units: bool,
) -> None:
    optional = {role for choices in layout.form.optional for role in choices}
    if "frequency" in optional & roles.columns.keys() and options.frequency is None:
        doubts.check_frequency(roles, reader, spare, at)
    unsaid = options.exposure is None and options.expected is None
    if "exposure" in optional and unsaid and not roles.columns.keys() & {"exposure", "expected"}:
        doubts.check_no_exposure(roles, reader, spare, at)
    if rows_are_units and options.categories is None:
        doubts.check_not_codes(roles.sheet, predictors, at)


def _own_columns(sheet: Sheet, numbers: dict[Column, Array]) -> pd.DataFrame:
    """The user's columns: numbers where they were read as such, otherwise as typed."""
    names = _distinct(sheet.names)
    if sheet.frame is not None:
        return sheet.frame.set_axis(names, axis="columns").reset_index(drop=True)
    cells = [
        numbers[column] if column in numbers else pd.array(column.text, dtype="str")
        for column in sheet.columns
    ]
    return pd.DataFrame(dict(zip(names, cells, strict=True)), copy=False)


def _usual_name_notes(columns: dict[str, Column], options: TableOptions) -> list[str]:
    guessed = [
        f"{quoted(column.name)} for {flag(role)}"
        for role, column in columns.items()
        if getattr(options, role, None) is None
        and key(column.name) != key(role)
        and role not in ("se", "variance")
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
