"""What the command line prints. Users' text goes through `_text`, so it is never read as markup."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from shrinklab.comparison.fit import POOLED
from shrinklab.comparison.request import Progress
from shrinklab.groups import POOLED_COLUMNS, GroupResults
from shrinklab.result import Result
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
    units = counted(source.data.frequency.sum(), "coefficient" if source.family == "ridge" else "unit")
    console.print(_text(f"{source.source}: {source.family} family, {units}", "dim"), end="\n\n")
    for name in result.failed:
        console.print(_text(result.fits[name].notes[0], "bold red"))
    console.print(_text(result.answer.headline, f"bold {_VERDICT_STYLES.get(result.verdict, '')}"))
    for paragraph in result.answer.paragraphs():
        console.print(_text(paragraph))
    for caution in result.cautions:
        console.print(_text(f"Caution: {caution}", "yellow"))
    console.print()
    for table in (_population(result), _units(result), *_decisions(result), _methods(result)):
        console.print(table)
    for name, fit in result.fits.items():
        if fit.converged and (checks := fit.diagnostics) is not None:
            figures = f"no divergences, R-hat {checks.rhat:.3f}, bulk ESS {checks.ess_bulk:,.0f}"
            console.print(_text(f"{name} passed its checks: {figures}.", "dim"))
    for note in (
        *result.notes,
        *(f"{name} is left out: {reason}." for name, reason in result.left_out.items()),
    ):
        console.print(_text(note, "dim"))


def _headers(result: Result) -> list[str]:
    return [f"plug-in ({result.plug_in.method})", "full Bayes"]


def _population(result: Result) -> Table:
    def cell(row: pd.Series) -> str:
        as_ratio = "ratio" in row and not np.isnan(row["ratio"])
        return ranged(
            *row[["ratio", "ratio_lower", "ratio_upper"] if as_ratio else ["median", "lower", "upper"]]
        )

    frames = result.plug_in.population, result.exact.population
    glosses = {"tau": " (log scale)" * result.source.log_scale}
    if result.source.covariate_names:
        glosses |= {"mu": " (at covariates 0)", POOLED: " (at their means)"}
    rows = [
        [str(name) + glosses.get(str(name), ""), *(cell(frame.loc[name]) for frame in frames)]
        for name in frames[1].index
    ]
    return _table(
        f"Population: median ({100 * result.request.level:.4g}% interval)", ["", *_headers(result)], rows
    )


def _units(result: Result) -> Table:
    source, fits = result.source, (result.plug_in, result.exact)
    chosen, title = np.arange(len(source.labels)), f"Each {source.measure}"
    if len(chosen) > _MOST_UNITS:
        gap = np.nan_to_num(np.abs(fits[0].table["mean"] - fits[1].table["mean"]) / fits[1].table["sd"])
        chosen, title = (
            np.argsort(-gap, kind="stable")[:_MOST_UNITS],
            f"The {_MOST_UNITS} that differ most ({source.measure})",
        )
    raw = result.fits["raw"].estimate.mean[chosen] if "raw" in result.fits else np.full(len(chosen), np.nan)
    values = [source.shown(fit.table[["mean", "lower", "upper"]].iloc[chosen].to_numpy()) for fit in fits]
    rows = [
        [label, number(own), ranged(*plugged), ranged(*full)]
        for label, own, plugged, full in zip(source.labels[chosen], source.shown(raw), *values, strict=True)
    ]
    return _table(title, ["", "raw", *_headers(result)], rows)


def _decisions(result: Result) -> list[Table]:
    """Only when a threshold, a unit to compare with, or the lowest was asked for."""
    request, frame = result.request, result.decisions.table
    titles = {
        "p_above": f"above {request.threshold or 0:g}",
        "difference_p_positive": f"above {request.versus}",
        "p_best": request.best,
    }
    names = [name for name in titles if name in frame]
    if not names or (names == ["p_best"] and request.best == "highest"):
        return []
    order = np.argsort(
        result.exact.table["mean"].to_numpy() * (1 if request.best == "lowest" else -1), kind="stable"
    )
    rows = [
        [
            result.source.labels[unit],
            *(f"{percent(frame[name][unit])} ({percent(frame['plugin_' + name][unit])})" for name in names),
        ]
        for unit in order[:_MOST_UNITS]
    ]
    title = f"Chances by full Bayes (plug-in), {request.best} first; estimates.csv has every unit"
    return [_table(title, ["", *(titles[name] for name in names)], rows)]


def _methods(result: Result) -> Table:
    rows = [
        [
            name,
            each.verdict,
            each.rival,
            percent(each.share_agreeing),
            percent(each.lowest_held),
            f"{each.largest_shift:.2f}",
        ]
        for name, each in result.judgements.items()
        if name != each.rival
    ]
    return _table(
        "Methods", ["", "verdict", "against", "units agreeing", "lowest held", "largest shift"], rows
    )


def show_groups(groups: GroupResults) -> None:
    console, frame = Console(), groups.verdicts
    rows = [
        [
            row["group"],
            "" if pd.isna(row["units"]) else f"{row['units']:,}",
            row["verdict"],
            ranged(*(row.get(name, np.nan) for name in POOLED_COLUMNS)),
            percent(row.get("lowest_held", np.nan)),
            number(row.get("largest_shift", np.nan), 2),
        ]
        for _, row in frame.head(_MOST_GROUPS).iterrows()
    ]
    console.print(
        _table(
            f"The plug-in against full Bayes, by {groups.by}",
            ["", "units", "verdict", "pooled (full Bayes)", "lowest held", "largest shift"],
            rows,
        )
    )
    console.print(
        _text(
            ", ".join(f"{verdict}: {count:,}" for verdict, count in frame["verdict"].value_counts().items())
        )
    )
    for note in groups.notes:
        console.print(_text(note, "dim"))
    remarked = frame[frame["remarks"] != ""]
    for _, row in remarked.head(_MOST_GROUPS).iterrows():
        console.print(_text(f"{row['group']}: {row['remarks']}", "yellow"))
    if len(frame) > _MOST_GROUPS:
        console.print(_text("verdicts.csv has every group.", "dim"))
    console.print(
        _text("A verdict does not say that the model is right: both methods assume the same one.", "dim")
    )


def say(message: object) -> None:
    Console(soft_wrap=True).print(_text(message))
