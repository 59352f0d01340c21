"""What is worked out for one of many groups, in this process or in a worker's."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from shrinklab.analytic.base import InputError
from shrinklab.comparison.crashes import Crashes
from shrinklab.comparison.wording.key_figures import pooled_ends
from shrinklab.output import contents
from shrinklab.output.publish import Writers
from shrinklab.result import Result
from shrinklab.tables.cells import list_names, quoted
from shrinklab.tables.table import Table

if TYPE_CHECKING:
    from shrinklab.report.shown import Surroundings

NOT_FITTED = "not fitted"
POOLED_COLUMNS = ["pooled", "pooled_lower", "pooled_upper"]

type Row = dict[str, Any]


def fit(
    compare: Callable[[Table], Result], versus: str | None, table: Table | InputError
) -> tuple[Result | None, Row]:
    """The group's result, unless it is refused, and its row of verdicts.csv."""
    try:
        if isinstance(table, InputError):
            raise table
        result = compare(table)
    except InputError as reason:
        return None, {"verdict": NOT_FITTED, "remarks": str(reason)}
    return result, _row(result, versus)


def _row(result: Result, versus: str | None) -> Row:
    spread, data = result.exact.parameter("spread").name, result.source.data
    failures = [result.fits[method].notes[0] for method in result.failed]
    figures = result.headline.figures() if result.headline else {}
    pooled = zip(POOLED_COLUMNS, pooled_ends(result.recommended), strict=True) if data.rows_are_units else ()
    return {
        "verdict": result.verdict,
        "cause": result.main_cause,
        "units": int(data.frequency.sum()),
        **dict(pooled),
        **result.recommended.hyper,
        f"plugin_{spread}": result.plug_in.hyper[spread],
        "plugin_at_boundary": result.plug_in.at_boundary,
        **{key: value for key, value in figures.items() if key != "rival"},
        "remarks": " ".join([*failures, *lacks_versus(result, versus), *result.cautions]),
    }


def lacks_versus(result: Result, versus: str | None) -> list[str]:
    if versus is None or result.request.versus is not None:
        return []
    alike = [label for label in result.source.labels if label.casefold() == versus.casefold()]
    hint = f" It has {list_names(alike)}." if alike else ""
    return [f"This group has no unit labelled {quoted(versus)}, so its differences are empty.{hint}"]


def estimates(result: Result) -> pd.DataFrame:
    """The group's part of the joint estimates. Units are indexed by their rows in the file."""
    source = result.source
    return (
        contents.unit_results(result).set_axis(source.rows)
        if source.data.rows_are_units
        else result.estimates
    )


@dataclass(frozen=True)
class Order:
    """What to write for a group: all its own files, a page in these surroundings, or nothing."""

    result: Result
    in_full: tuple[str, str] | None = None  # the column and its value
    page: "Surroundings | None" = None


@dataclass(frozen=True)
class Written:
    """A group's own files, and its parts of the joint ones."""

    files: dict[str, bytes]
    estimates: pd.DataFrame
    methods: pd.DataFrame
    summary: dict[str, Any]
    crashed: Crashes


def write(order: Order) -> Written:
    from shrinklab.report import comparison_page

    result, files = order.result, {}
    if order.in_full:
        files = _contents(result.writers(order.in_full))
    elif order.page:
        files["report.html"] = comparison_page.page(result, order.page).encode()
    return Written(files, estimates(result), result.methods, result.summary, result.crashed)


def _contents(writers: Writers) -> dict[str, bytes]:
    """A worker may have no access to the output folder, so it writes apart and hands the files back."""
    try:
        with tempfile.TemporaryDirectory() as folder:
            for name, writer in writers.items():
                writer(Path(folder, name))
            return {name: Path(folder, name).read_bytes() for name in writers if Path(folder, name).exists()}
    except OSError as error:
        cause = f"{error.strerror or error}. TMPDIR names another. Nothing was changed."
        raise InputError(f"Cannot write a group's files to the temporary folder: {cause}") from error
