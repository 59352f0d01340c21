"""The forest plot: a row for each unit, with its numbers, above the pooled value and a new unit's range."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from shrinklab.analytic.base import Array, Index
from shrinklab.comparison.predictor import NEW_UNIT
from shrinklab.comparison.spread import BETWEEN_SD
from shrinklab.comparison.wording.key_figures import at_average
from shrinklab.report import canvas
from shrinklab.report.canvas import MUTED, Drawn, write_column
from shrinklab.report.labels import room_for
from shrinklab.report.page import BLUE, colour
from shrinklab.report.unit_figures import mark_reference
from shrinklab.report.view import FULL_BAYES, View
from shrinklab.tables.words import enough_digits, number, ranged

MOST_ROWS = 200
_RAW_GREY = "#666666"
_PLOT_INCHES, _LEAST_INCHES = 2.6, 8.4
_TOTALS = (("pooled", "D"), (NEW_UNIT, "o"))


@dataclass(frozen=True)
class _Rows:
    """A meta-analysis draws each raw interval, as is its custom. Any other table draws full Bayes's."""

    units: Index
    raw_leads: bool
    raw: Array
    full: Array
    totals: Array  # (centre and ends, pooled and new unit by each method)
    counts: dict[str, list[str]]
    numbers: dict[str, list[str]]  # the first has the intervals, and runs on into the totals
    total_names: list[str]


def _rows(view: View, units: Index) -> _Rows:
    meta, fits, lacks = view.result.meta_analysis, list(view.rivals.values())[::-1], view.lacks(units)
    raw, full = view.values(view.raw, units), view.values(fits[0], units)
    raw[:, ~view.informs[view.kind[units]]] = np.nan
    pooled = [fit.ends() for fit in fits]
    totals = np.column_stack([*pooled, *(fit.ends(NEW_UNIT) for fit in fits)])
    own, ours, sums = (view.source.shown(values).T for values in (raw, full, totals))
    below, interval = ["", *(ranged(*each) for each in sums)], f"\n({view.level_text} interval)"
    digits = [enough_digits(*each[1:]) for each in ours]
    if meta is None:
        numbers = {
            FULL_BAYES + interval: [*(ranged(*each) for each in ours), *below],
            "raw": [lack or text for lack, text in zip(lacks, map(number, own[:, 0], digits), strict=True)],
        }
    else:
        numbers = {
            "raw" + interval: [
                *(lack or ranged(*each) for lack, each in zip(lacks, own, strict=True)),
                *below,
            ],
            "REML\nweight": [f"{weight:.1f}%" for weight in meta.weights.to_numpy()[units]],
            "full\nBayes": list(map(number, ours[:, 0], digits)),
        }
    names = [f"{what}, {who}" for what, _ in _TOTALS for who in (FULL_BAYES, "plug-in")]
    return _Rows(units, meta is not None, raw, full, totals, view.counts(units), numbers, ["", *names])


def _plot(view: View, rows: _Rows, axes: Axes, drop: float = 0.0) -> None:
    """The marks, `drop` of a row below its middle."""
    count, (raw, full, totals) = len(rows.units), (rows.raw, rows.full, rows.totals)
    lead, places = raw if rows.raw_leads else full, np.arange(count, dtype=float) + drop
    usual = np.nanmedian(lead, axis=1) if np.isfinite(lead).any() else np.empty(0)
    core = np.concatenate([raw[0], full[0], totals[0], usual])
    view.value_axis(axes.xaxis, canvas.limits(core, np.hstack([lead, totals]), 1))
    canvas.stripe(axes, count)
    interval = f", with {view.level_text} interval"
    if (meta := view.result.meta_analysis) is not None:
        weights = meta.weights.to_numpy()[rows.units]
        sizes = 10 + 55 * weights / weights.max()
        canvas.draw_intervals(axes, places, view.placed(raw), _RAW_GREY, "raw" + interval, sizes, "s")
        axes.plot(view.placed(full[0]), places, "o", color=BLUE, label="full-Bayes estimate", zorder=4)
    else:
        canvas.draw_intervals(axes, places, view.placed(full), BLUE, FULL_BAYES + interval)
        axes.plot(view.placed(raw[0]), places, "s", color=_RAW_GREY, fillstyle="none", label="raw")
    hues = [colour(fit.method) for fit in view.rivals.values()][::-1]
    for at in range(totals.shape[1]):
        row, marker = np.array([count + 1 + at + drop]), _TOTALS[at // 2][1]
        canvas.draw_intervals(axes, row, view.placed(totals[:, [at]]), hues[at % 2], "", 40, marker)
    axes.axvline(float(view.placed(totals[0, 0])), color=BLUE, linewidth=0.8, linestyle="--", label="pooled")
    if view.result.reference != view.result.recommended.centre:
        mark_reference(view, axes)


def _wide(view: View, rows: _Rows) -> Figure:
    names = [*view.names(rows.units, 30), *rows.total_names]
    counts = {
        heading.replace(", ", "\n") if ", " in heading else heading.replace("/ ", "/\n"): cells
        for heading, cells in rows.counts.items()
    }
    before, after = (
        [room_for([*heading.split("\n"), *cells]) for heading, cells in columns.items()]
        for columns in (counts, rows.numbers)
    )
    left, right = room_for(names) + sum(before) + 0.15, sum(after) + 0.1
    width = max(left + _PLOT_INCHES + right, _LEAST_INCHES)
    height = 0.24 if len(rows.units) <= 25 else 0.19
    figure, axes = canvas.row_axes(len(names), height, width, left=left, right=right, top=0.45)
    heading = partial(write_column, axes, first=-0.7, va="bottom", weight="bold")
    heading([view.noun], 0.1, "left")
    write_column(axes, names, 0.1, "left")
    edges = [*(room_for(names) + np.cumsum(before)), *(width - right + np.cumsum(after))]
    for edge, (title, cells) in zip(edges, (counts | rows.numbers).items(), strict=True):
        heading([title], edge, "right")
        write_column(axes, cells, edge, "right")
    _plot(view, rows, axes)
    canvas.legend(figure)
    return figure


def _narrow(view: View, rows: _Rows) -> Figure:
    """Each row has two lines: the name and its interval, then the counts or weight and the marks."""
    (title, cells), (second, others), *_ = rows.numbers.items()
    columns = rows.counts or {second.replace("\n", " "): others}
    details = [" vs ".join(each) for each in zip(*columns.values(), strict=True)]
    detail_title = "events / n by arm" if len(columns) > 1 else next(iter(columns))
    edge = canvas.WIDTH - 0.1
    names = [*view.names(rows.units, max((edge - room_for(cells)) * 12, 12)), *rows.total_names]
    left = min(room_for(details) + 0.1, canvas.WIDTH / 2)
    figure, axes = canvas.row_axes(len(names), 0.38, left=left, top=0.45)
    axes.grid(False)
    write_column(axes, [view.noun], 0.1, "left", -1.2, weight="bold")
    write_column(axes, [title.replace("\n", " ")], edge, "right", -1.2, weight="bold")
    write_column(axes, [detail_title], 0.1, "left", -0.76, color=MUTED)
    write_column(axes, names, 0.1, "left", -0.22)
    write_column(axes, cells, edge, "right", -0.22)
    write_column(axes, details, 0.1, "left", 0.24, color=MUTED)
    _plot(view, rows, axes, drop=0.24)
    canvas.clear_upper_halves(axes, len(names), striped=len(rows.units))
    canvas.legend(figure)
    return figure


def forest(view: View) -> Drawn:
    units, chosen = np.arange(view.data.n_units), ""
    if len(units) > MOST_ROWS:
        units = np.sort(np.argsort(-view.units.precision[0], kind="stable")[:MOST_ROWS])
        chosen = f"{view.part(len(units))}: the most precise."
    rows, fit = _rows(view, units), view.result.recommended
    line = fit.parameter("spread").line
    scale = f" ({line})" if line else view.fitted_suffix
    within = "" if view.source.clusters is None else " of one cluster"
    where = at_average(fit, "Both are ")
    remarks = [
        "Larger squares have more weight." if rows.raw_leads else "",
        f"The pooled value is the {'middle of' if line else 'average over'} {view.noun}s like these, and the wider "
        f"interval for a new {view.noun} says where the true value of one more would lie.",
        f"{where}." if where else "",
        f"The {BETWEEN_SD}{within}{scale} is {ranged(*fit.between_sd)}.",
        chosen,
    ]
    return Drawn(_wide(view, rows), " ".join(filter(None, remarks)), partial(_narrow, view, rows))
