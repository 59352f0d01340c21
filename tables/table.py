"""From a user's file or DataFrame to the checked arrays that a family takes."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from shrinklab.analytic.base import Array, Index, InputError
from shrinklab.analytic.family import Family
from shrinklab.analytic.methods import FAMILIES
from shrinklab.tables import limits
from shrinklab.tables.cells import Labels, list_names, quoted
from shrinklab.tables.options import TableOptions
from shrinklab.tables.predictors import Term, check_independent, design_matrix, learn_terms
from shrinklab.tables.reading import Source
from shrinklab.tables.validate import Checked, check_table, read_new_predictors
from shrinklab.tables.words import number

__all__ = ["Source", "Table", "TableOptions", "load_groups", "load_table"]

_DEFAULTS = TableOptions()
_FEWEST_RIDGE_ROWS = 4


@dataclass(frozen=True, eq=False)
class Table:
    """A checked table. The arrays are read-only, and are the keyword arguments of the family's class."""

    family: str
    source: str
    path: Path | None
    labels: Labels = field(repr=False)  # one per unit; for ridge, one per coded predictor
    has_labels: bool
    arrays: dict[str, Array] = field(repr=False)
    covariate_names: tuple[str, ...]
    columns: pd.DataFrame = field(repr=False)  # the user's own, for the kept rows
    rows: Index = field(repr=False)  # as numbered in the file or sheet; from 1 in a DataFrame or Parquet
    measure: str
    log_scale: bool
    null_value: float | None
    notes: tuple[str, ...]
    cautions: tuple[str, ...]
    options: TableOptions = field(default=_DEFAULTS, repr=False)  # those that read new units alike
    terms: tuple[Term, ...] = field(default=(), repr=False)

    @cached_property
    def data(self) -> Family:
        """The table as its family's arrays and model."""
        names = {"covariate_names": self.covariate_names} if self.covariate_names else {}
        return FAMILIES[self.family](**self.arrays, **names)

    @cached_property
    def label_column(self) -> pd.Series:
        return pd.Series(self.labels, dtype="str")

    def shown(self, values: Array) -> Array:
        """Values on the fitted scale as the user reads them: ratios, if logs of ratios were fitted."""
        with np.errstate(over="ignore"):
            return np.exp(values) if self.log_scale else values

    def gap_in_words(self, gap: float) -> str:
        """A gap on the fitted scale in the user's own terms: between ratios, as a percentage."""
        return f"{number(100 * np.expm1(min(gap, 300)), 2)}%" if self.log_scale else number(gap, 2)

    def fitted(self, value: float) -> float:
        """The inverse of `shown`, for a threshold."""
        lowest, highest = (0, np.inf) if self.log_scale else getattr(self.data, "support", (-np.inf, np.inf))
        if not lowest < value < highest:
            span = "between 0 and 1" if highest == 1 else "above 0" if lowest == 0 else "finite"
            raise InputError(
                f"The threshold is compared with each {self.measure}, so it must be {span}; not {value:g}."
            )
        return float(np.log(value)) if self.log_scale else value

    def position(self, label: str) -> int:
        """Where the one unit with this label is."""
        found = np.flatnonzero(self.labels == str(label))
        if len(found) != 1:
            problem = f"{len(found)} units" if len(found) else "no unit"
            advice = " Give it a label of its own, or choose another column with --unit." * bool(len(found))
            raise InputError(f"{self.source} has {problem} labelled {quoted(str(label))}.{advice}")
        return int(found[0])

    def design(self, new_source: Source, *, sheet: str | None = None) -> Array:
        """New rows' covariates or predictors, coded as this table's were: one row out for each row in."""
        with limits.within_memory():
            found, predictors = read_new_predictors(new_source, self.terms, self.options.decimal, sheet)
            return design_matrix(found, list(self.terms), predictors, np.arange(len(found.rows)))

    def like(self, new_source: Source, *, outcomes: bool = True, sheet: str | None = None) -> "Table":
        """New units, one or more, read with this table's options, measure and coding."""
        options = replace(self.options, sheet=sheet)
        with limits.within_memory():
            checked = check_table(new_source, self.family, options, outcomes=outcomes, terms=self.terms)
            table = _table(checked, np.arange(len(checked.sheet.rows)), checked.sheet.source, self.terms)
        if table.measure != self.measure:
            raise InputError(f"{table.source} gives each unit's {table.measure}, not its {self.measure}.")
        return table


def load_table(
    source: Source, family: str, options: TableOptions = _DEFAULTS, *, outcomes: bool = True
) -> Table:
    """Read a DataFrame, a CSV, TSV, xlsx or Parquet file, or "-" for standard input.

    With `outcomes=False` the outcome column may be absent, and is then zeros.
    """
    with limits.within_memory():
        checked = check_table(source, family, options, outcomes=outcomes)
        return _table(checked, np.arange(len(checked.sheet.rows)), checked.sheet.source)


def load_groups(
    source: Source, family: str, by: str, options: TableOptions = _DEFAULTS
) -> dict[str, Table | InputError]:
    """One table for each value of column `by`, in order of first appearance.

    A bad cell refuses the whole file. A group that cannot make a table is returned as its error.
    """
    groups: dict[str, Table | InputError] = {}
    with limits.within_memory():
        checked = check_table(source, family, options, by=by)
        for name, at in checked.groups():
            try:
                groups[name] = _table(checked, at, f"{checked.sheet.source}, group {quoted(name)}")
            except InputError as error:
                groups[name] = error
    return groups


def _table(checked: Checked, at: Index, source: str, fitted: tuple[Term, ...] | None = None) -> Table:
    """The table of some of the checked rows. New units, coded as `fitted`, need not support a fit."""
    notes, cautions = checked.remarks(at)
    at = at[checked.complete[at]]
    if not len(at):
        raise InputError(f"{source} has no rows without a missing value.")
    arrays = {name: values[at] for name, values in checked.units.arrays.items()}
    ridge = checked.family == "ridge"
    terms = list(fitted) if fitted is not None else _fit_terms(checked, arrays, at, source, notes)
    names = [name for term in terms for name in term.names]
    if terms:
        arrays["X" if ridge else "covariates"] = design_matrix(checked.sheet, terms, checked.predictors, at)
    if terms and not ridge and fitted is None:
        check_independent(source, arrays["covariates"][np.isfinite(arrays["se"])], names)
    for values in arrays.values():
        values.flags.writeable = False
    return Table(
        family=checked.family,
        source=source,
        path=checked.sheet.path,
        labels=np.array(names, dtype=object) if ridge else checked.labels(at),
        has_labels=ridge or checked.sheet.label is not None,
        arrays=arrays,
        covariate_names=() if ridge else tuple(names),
        columns=pd.DataFrame() if ridge else checked.own_columns(at),
        rows=checked.sheet.rows[at],
        measure=checked.units.measure,
        log_scale=checked.units.log_scale,
        null_value=checked.units.null_value,
        notes=tuple(notes),
        cautions=tuple(cautions),
        options=checked.options_for_new_units(),
        terms=tuple(terms),
    )


def _fit_terms(
    checked: Checked, arrays: dict[str, Array], at: Index, source: str, notes: list[str]
) -> list[Term]:
    """Code the predictors, refusing rows that can support no fit."""
    terms, constant = learn_terms(checked.predictors, at, notes)
    if checked.family != "ridge":
        size = 1 / arrays["se"] if "se" in arrays else arrays["trials" if "trials" in arrays else "exposure"]
        if not (size * arrays.get("frequency", 1)).any():
            raise InputError(f"{source} has no unit that carries any information.")
        if constant:
            raise InputError(f"{source}: {list_names(constant)} is constant. Remove it from --covariates.")
        return terms
    if len(at) < _FEWEST_RIDGE_ROWS:
        raise InputError(
            f"{source} has too few rows: ridge needs at least {_FEWEST_RIDGE_ROWS}, not {len(at)}."
        )
    if "y" in checked.roles.columns and np.ptp(arrays["y"]) == 0:
        raise InputError(
            f"{source}: the response {checked.roles.name('y')} is constant; nothing explains it."
        )
    if constant:
        notes.append(f"Not used as predictors, being constant: {list_names(constant)}.")
    if not terms:
        raise InputError(" ".join([f"{source} has no predictor that varies.", *notes]))
    return terms
