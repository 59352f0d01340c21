"""What the command line prints. Users' text goes through `_text`, so it is never read as markup."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from shrinklab.comparison.request import Progress
from shrinklab.comparison.wording.group_crashes import crashes_by_group
from shrinklab.groups import POOLED_COLUMNS, GroupResults
from shrinklab.report import meta_tables, tables
from shrinklab.report.view import View
from shrinklab.result import Result
from shrinklab.tables.shown import SHOWN_SCALES
from shrinklab.tables.words import counted, number, percent, printable, ranged

_MOST_UNITS = 10
_MOST_GROUPS = 40
_VERDICT_STYLES = {"agrees": "green", "diverges": "yellow"}


@contextmanager
def progress() -> Iterator[Progress]:
    """A spinner on standard error that names the current step."""
    with Console(stderr=True).status("Starting") as status:
        yield lambda step: status.update(_text(step))


def _text(value: object, style: str = "") -> Text:
    return Text(printable(str(value)), style=style)


def _table(title: str, headers: list[str], rows: Iterable[Iterable[object]]) -> Table:
    table = Table(
        title=_text(title, "bold"),
        title_justify="left",
        box=box.SIMPLE_HEAD,
        pad_edge=False,
        min_width=len(title),
    )
    for place, header in enumerate(headers):
        table.add_column(_text(header), justify="right" if place else "left", overflow="fold")
    for row in rows:
        table.add_row(
            *(
                _text(cell, _VERDICT_STYLES.get(str(cell), "") if place else "")
                for place, cell in enumerate(row)
            )
        )
    return table


def show_result(result: Result) -> None:
    console, source = Console(), result.source
    units = counted(source.data.frequency.sum(), source.data.noun)
    console.print(_text(f"{source.source}: {source.family} family, {units}", "dim"), end="\n\n")
    for failure in result.failures:
        console.print(_text(failure, "bold red"))
    console.print(_text(result.answer.headline, f"bold {_VERDICT_STYLES.get(result.verdict, '')}"))
    for paragraph in result.answer.paragraphs():
        console.print(_text(paragraph))
    for caution in result.cautions:
        console.print(_text(f"Caution: {caution}", "yellow"))
    console.print()
    for title, table in _tables(result).items():
        console.print(_table(title, table.headers, table.rows))
    for name, fit in result.fits.items():
        if fit.converged and (checks := fit.diagnostics) is not None:
            figures = f"no divergences, R-hat {checks.rhat:.3f}, bulk ESS {checks.ess_bulk:,.0f}"
            console.print(_text(f"{name} passed its checks: {figures}.", "dim"))
    for note in (
        *result.notes,
        *(f"{name} is left out: {reason}." for name, reason in result.left_out.items()),
    ):
        console.print(_text(note, "dim"))


def _tables(result: Result) -> dict[str, tables.TextTable]:
    """The report's tables by title, with fewer rows and columns."""
    view, request = View(result), result.request
    every = view.data.n_units <= _MOST_UNITS
    units = (
        f"Each {view.source.measure}" if every else f"{_MOST_UNITS} that differ most ({view.source.measure})"
    )
    asked = request.threshold is not None or request.versus is not None or request.best == "lowest"
    judged = tables.methods(view).only(
        "method", "verdict", "against", "agreeing", "lowest held", "largest shift"
    )
    classical = meta_tables.overview(view)
    return {
        f"Population: median ({view.level_text} interval)": tables.population(view),
        **({"As a meta-analysis": classical} if classical else {}),
        units: tables.units(view, _MOST_UNITS).only(view.noun, "raw", *view.rivals),
        **(tables.decisions(view, _MOST_UNITS) if asked else {}),
        "Methods": replace(judged, rows=[row for row in judged.rows if row[2]]),
    }


def show_groups(groups: GroupResults) -> None:
    console, frame = Console(), groups.verdicts
    rows = [
        [
            row["group"],
            "" if pd.isna(row["units"]) else f"{row['units']:,}",
            row["verdict"],
            "" if pd.isna(row.get("cause")) else row["cause"],
            ranged(*(row.get(name, np.nan) for name in POOLED_COLUMNS)),
            percent(row.get("lowest_held", np.nan)),
            number(row.get("largest_shift", np.nan), 2),
        ]
        for _, row in frame.head(_MOST_GROUPS).iterrows()
    ]
    console.print(
        _table(
            f"The plug-in against full Bayes, by {groups.by}",
            ["", "units", "verdict", "cause", "pooled (full Bayes)", "lowest held", "largest shift"],
            rows,
        )
    )
    console.print(
        _text(
            ", ".join(f"{verdict}: {count:,}" for verdict, count in frame["verdict"].value_counts().items())
        )
    )
    for crash in crashes_by_group(groups.results, groups.crashed):
        console.print(_text(crash, "bold red"))
    for note in groups.notes:
        console.print(_text(note, "dim"))
    remarked = frame[frame["remarks"] != ""]
    for _, row in remarked.head(_MOST_GROUPS).iterrows():
        console.print(_text(f"{row['group']}: {row['remarks']}", "yellow"))
    if len(frame) > _MOST_GROUPS:
        console.print(_text("verdicts.csv has every group.", "dim"))
    console.print(
        _text("A verdict does not say that the model is right: both methods assume independent units.", "dim")
    )


def show_update(results: pd.DataFrame, notes: Iterable[str]) -> None:
    console, first = Console(), results.head(_MOST_UNITS)
    shown = (scale.columns for scale in SHOWN_SCALES if scale.noun in results)
    ends = next(shown, ["mean", "lower", "upper"])
    rows = [
        [label, ranged(*values)]
        for label, values in zip(first.iloc[:, 0], first[ends].to_numpy(), strict=True)
    ]
    title = "Updated" if len(first) == len(results) else f"The first {len(first)} of {len(results):,}"
    console.print(_table(title, [str(results.columns[0]), f"{ends[0]} (interval)"], rows))
    for note in notes:
        console.print(_text(note, "dim"))


def say(message: object) -> None:
    Console(soft_wrap=True).print(_text(message))
