"""The report of many groups: their verdicts, and a link to each group's own report."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd

from shrinklab.comparison.comparison import Comparison
from shrinklab.comparison.crashes import Crashes
from shrinklab.comparison.judgement import AGREES, DIVERGES
from shrinklab.comparison.wording.group_crashes import crashes_by_group
from shrinklab.comparison.wording.key_figures import level_in_words, spread_between
from shrinklab.report import canvas
from shrinklab.report.canvas import Drawn
from shrinklab.report.labels import distinct, short
from shrinklab.report.page import GREEN, GREY, VERMILION, render, style
from shrinklab.report.shown import ALONE, Surroundings, show
from shrinklab.report.tables import TextTable, in_sds
from shrinklab.report.unit_figures import agreement_axes, mark_reference, name_points
from shrinklab.report.unit_tables import MOST_SEARCHABLE, SEARCHABLE_LABEL_COLUMNS
from shrinklab.report.view import GAP_MEANING, MOST_NAMED, View
from shrinklab.tables.words import counted, percent, printable, ranged

_MOST_REMARKS, _LONGEST_REMARK = 200, 600
_MARKS = {DIVERGES: (VERMILION, "D"), AGREES: (GREEN, "o")}
_FIGURES = ["cause", "share_agreeing", "lowest_held", "largest_shift"]


def page(
    by: str,
    verdicts: pd.DataFrame,
    results: Mapping[str, Comparison],
    folders: Mapping[str, str],
    crashed: Crashes,
    around: Surroundings = ALONE,
) -> str:
    """`verdicts` has every group, most urgent first; `results` the fitted ones; `folders` those with a report."""
    first, listed = next(iter(results.values())), verdicts.head(MOST_SEARCHABLE)
    judged = verdicts[verdicts["verdict"].isin(list(_MARKS))]
    subject, plots = f"{counted(len(verdicts), 'group')}, by {by}", {}
    if first.source.data.rows_are_units:
        plots[f"Pooled {first.source.measure}"] = partial(_pooled, listed, results)
    if len(judged):
        plots["Where the plug-in parts from full Bayes"] = partial(_overview, judged)
    with style():
        figures = [show(title, draw, crashed, subject) for title, draw in plots.items()]
    remarked = verdicts[verdicts["remarks"] != ""]
    remarks = [
        text[:_LONGEST_REMARK] + ("…" if len(text) > _LONGEST_REMARK else "")
        for text in remarked["remarks"].head(_MOST_REMARKS)
    ]
    return render(
        "groups.html",
        text=printable,
        by=short(by, 70),
        around=around,
        family=first.source.family,
        method=first.plug_in.method,
        total=len(verdicts),
        counts=verdicts["verdict"].value_counts().to_dict(),
        failed=distinct([name for name, result in results.items() if result.failed]),
        crashes=crashes_by_group(results, crashed),
        figures=figures,
        table=table(listed, results),
        links=[folders.get(name) for name in listed["group"]],
        unlinked=len(results) - len(folders) if folders else 0,
        remarked=len(remarked),
        remarks=list(zip(distinct(list(remarked["group"].head(_MOST_REMARKS)), 70), remarks, strict=True)),
    )


def table(verdicts: pd.DataFrame, results: Mapping[str, Comparison]) -> TextTable:
    first = next(iter(results.values()))
    frame = verdicts.reindex(columns=list(dict.fromkeys([*verdicts.columns, *_FIGURES])))
    columns = {"group": list(frame["group"]), "the plug-in": list(frame["verdict"])}
    if "pooled" in frame:
        ends = frame[["pooled", "pooled_lower", "pooled_upper"]].to_numpy(float)
        columns[f"pooled {first.source.measure}"] = [ranged(*row) for row in ends]
        columns["units differ by"] = [
            spread_between(results[name].recommended).value if name in results else ""
            for name in frame["group"]
        ]
    columns |= {
        f"{first.source.data.noun}s": ["" if pd.isna(count) else f"{count:,}" for count in frame["units"]],
        "agreeing": list(map(percent, frame["share_agreeing"])),
        "largest gap, in sds": list(map(in_sds, frame["largest_shift"])),
        "main cause": list(frame["cause"].astype(object).fillna("")),
        "remarks": ["see below" if text else "" for text in frame["remarks"]],
    }
    caption = (
        "Groups that fail a check or diverge come first. Estimates are full Bayes's, with "
        f"{level_in_words(first.request.level)} intervals. Agreeing is the share of {first.source.data.noun}s on "
        "which the plug-in matches it."
    )
    words = (1, len(columns) - 2, len(columns) - 1)
    return TextTable.of(columns, caption, words=words, label_columns=SEARCHABLE_LABEL_COLUMNS)


def _pooled(verdicts: pd.DataFrame, results: Mapping[str, Comparison]) -> Drawn:
    rows = (
        verdicts[verdicts["group"].isin(list(results))]
        .head(MOST_NAMED)
        .sort_values("pooled", ascending=False)
    )
    view = View(next(iter(results.values())))
    values = np.column_stack([results[name].recommended.ends() for name in rows["group"]])
    names = distinct(list(rows["group"]), canvas.ROW_LABEL_COLUMNS)
    figure, (axes,) = canvas.row_panels(names, 0.24 if len(rows) <= 25 else 0.18)
    view.value_axis(axes.xaxis, canvas.limits(np.append(values[0], np.median(values, axis=1)), values, 1))
    canvas.stripe(axes, len(rows))
    for verdict in rows["verdict"].unique():
        (hue, marker), at = _MARKS.get(verdict, (GREY, "s")), np.flatnonzero(rows["verdict"] == verdict)
        label = f"plug-in {verdict}"
        canvas.draw_intervals(axes, at.astype(float), view.placed(values[:, at]), hue, label, marker=marker)
    if len({result.reference for result in results.values()}) == 1:
        mark_reference(view, axes)
    canvas.legend(figure)
    part = f" Shown are the table's first {len(rows)} groups." if len(rows) < len(results) else ""
    return Drawn(figure, f"Each group's average by full Bayes, with its {view.level_text} interval.{part}")


def _overview(judged: pd.DataFrame) -> Drawn:
    shift, held = (judged[name].to_numpy(float) for name in ("largest_shift", "lowest_held"))
    figure, axes = agreement_axes(shift, held, "a unit in here agrees")
    for verdict, (hue, marker) in _MARKS.items():
        at = (judged["verdict"] == verdict).to_numpy()
        axes.plot(
            shift[at],
            held[at],
            marker,
            color=hue,
            label=f"group {verdict}",
            alpha=0.7,
            rasterized=len(at) > 300,
        )
    worst = np.argsort(held, kind="stable")[:3]
    name_points(axes, np.column_stack([shift, held])[worst], distinct(list(judged["group"].iloc[worst]), 18))
    canvas.legend(figure)
    return Drawn(
        figure,
        f"Each group at its worst. {GAP_MEANING} A group agrees when 95% of its units are in the green box.",
    )
