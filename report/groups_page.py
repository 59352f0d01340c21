"""The report of many groups: their verdicts, and a link to each group's own report."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib import ticker

from shrinklab.analytic.questions.divergence import LEAST_HELD, MOST_SHIFT
from shrinklab.comparison.comparison import Comparison
from shrinklab.comparison.crashes import Crashes
from shrinklab.comparison.judgement import AGREES, DIVERGES
from shrinklab.comparison.wording.group_crashes import crashes_by_group
from shrinklab.report import canvas
from shrinklab.report.canvas import Drawn
from shrinklab.report.comparison_page import show
from shrinklab.report.page import BLACK, GREEN, VERMILION, render, style
from shrinklab.report.tables import TextTable, in_sds
from shrinklab.report.ticks import use_log_scale
from shrinklab.tables.words import counted, number, percent, printable, ranged

MOST_ROWS = 200
_MOST_NAMED = 40
_LONGEST_REMARK = 600
_FIGURES = ["share_agreeing", "lowest_held", "largest_shift"]


def page(
    by: str,
    verdicts: pd.DataFrame,
    results: Mapping[str, Comparison],
    folders: Mapping[str, str],
    crashed: Crashes,
) -> str:
    """`verdicts` has a row for every group, `results` the fitted ones, and `folders` those with a report."""
    frame = verdicts.reindex(columns=list(dict.fromkeys([*verdicts.columns, *_FIGURES])))
    failed = [name for name, result in results.items() if result.failed]
    shown, caption = frame, ""
    if len(frame) > MOST_ROWS:
        # Groups with no figures at all come last, so that thousands of refusals cannot crowd out the rest.
        urgency = frame["lowest_held"].mask(frame["group"].isin(failed), -1.0)
        urgency = urgency.mask(frame["group"].isin(list(folders)), urgency.fillna(0) - 2)
        shown = frame.loc[urgency.sort_values(kind="stable").index[:MOST_ROWS]]
        caption = (
            f"Shown are {MOST_ROWS} of {len(frame):,} groups: any that failed a check, then those with the lowest "
            "held. verdicts.csv has every group."
        )
    first = next(iter(results.values()))
    judged = frame[frame["verdict"].isin([AGREES, DIVERGES])]
    with style():
        overview = (
            show("Where the plug-in parts from full Bayes", lambda: _overview(judged), crashed)
            if len(judged)
            else None
        )
    return render(
        "groups.html",
        text=printable,
        by=canvas.short(by, 70),
        family=first.source.family,
        method=first.plug_in.method,
        size=counted(len(frame), "group"),
        counts={verdict: f"{count:,}" for verdict, count in frame["verdict"].value_counts().items()},
        failed=[canvas.short(name) for name in failed],
        crashes=crashes_by_group(results, crashed),
        remarked=int((frame["remarks"] != "").sum()),
        overview=overview,
        table=_table(shown, first, caption),
        links=[folders.get(name) for name in shown["group"]],
        remarks=[
            (canvas.short(name, 70), text[:_LONGEST_REMARK] + ("…" if len(text) > _LONGEST_REMARK else ""))
            for name, text in zip(shown["group"], shown["remarks"], strict=True)
            if text
        ],
    )


def _table(frame: pd.DataFrame, first: Comparison, caption: str) -> TextTable:
    source = first.source
    pooled = ["pooled", "pooled_lower", "pooled_upper"] if "pooled" in frame else []
    names = [first.exact.parameter("spread").name] if pooled else list(first.exact.hyper)
    rows = [
        [
            row["group"],
            row["verdict"],
            "" if pd.isna(row["units"]) else f"{row['units']:,}",
            *([ranged(*row[pooled])] if pooled else []),
            *(number(row[name]) for name in names),
            percent(row["share_agreeing"]),
            percent(row["lowest_held"]),
            in_sds(row["largest_shift"]),
            ("see below" if row["remarks"] else ""),
        ]
        for _, row in frame.iterrows()
    ]
    titles = [f"pooled {source.measure}"] * bool(pooled) + (
        [f"tau ({source.shown_scale.fitted_name})"] if source.shown_scale else names
    )
    headers = ["group", "verdict", "units", *titles, "agreeing", "lowest held", "largest shift", "remarks"]
    return TextTable(
        headers, rows, f"Hyperparameters are full Bayes's medians. {caption}", (1, len(headers) - 1)
    )


def _overview(judged: pd.DataFrame) -> Drawn:
    named = len(judged) <= _MOST_NAMED
    if named:
        figure, all_axes = canvas.row_panels(list(judged["group"]), 0.22, 2, gap=0.4)
    else:
        figure, all_axes = canvas.panels(3.4, 2)
    measures = (
        ("lowest_held", "lowest held", LEAST_HELD),
        ("largest_shift", "largest shift, in full-Bayes sds", MOST_SHIFT),
    )
    other = np.arange(len(judged)) if named else judged["units"].to_numpy(float)
    for axes, (column, label, limit) in zip(all_axes, measures, strict=True):
        for verdict, hue, marker in ((AGREES, GREEN, "o"), (DIVERGES, VERMILION, "D")):
            chosen = (judged["verdict"] == verdict).to_numpy()
            values, places = judged[column].to_numpy(float)[chosen], other[chosen]
            x, y = (values, places) if named else (places, values)
            axes.plot(
                x,
                y,
                marker,
                color=hue,
                label=verdict,
                markersize=5 if named else 3,
                alpha=1 if named else 0.5,
                rasterized=not named,
            )
        (axes.axvline if named else axes.axhline)(
            limit, color=BLACK, linestyle=":", linewidth=0.8, label="a unit's limit"
        )
        axis = axes.xaxis if named else axes.yaxis
        axis.set_label_text(label)
        if column == "lowest_held":
            axis.set_major_formatter(ticker.PercentFormatter(1))
        if not named:
            use_log_scale(axes.xaxis)
            axes.set_xlabel("units in the group")
    canvas.legend(figure)
    return Drawn(
        figure,
        "Each group's worst unit. Held is the full-Bayes probability inside the plug-in's 95% interval, and shift "
        "the gap between the two estimates. A group agrees when 95% of its units are within both limits.",
    )
