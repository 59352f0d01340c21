"""Figures with a row or a point for each unit."""

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from shrinklab.analytic.base import Array
from shrinklab.analytic.mixture import Mixture
from shrinklab.analytic.numerics.floors import TINY
from shrinklab.analytic.posterior import tail_of
from shrinklab.analytic.questions.divergence import LEAST_HELD, LEAST_SHARE_AGREEING, LEVEL, MOST_SHIFT
from shrinklab.comparison.predictor import NEW_UNIT
from shrinklab.comparison.wording.answer import reference_name
from shrinklab.report import canvas
from shrinklab.report.canvas import Drawn
from shrinklab.report.page import BLACK, BLUE, GREEN, GREY, colour
from shrinklab.report.ticks import use_log_scale
from shrinklab.report.view import MOST_LISTED, View
from shrinklab.tables.words import percent, ranged

_MOST_FOREST_ROWS = 40
_MOST_LINES = 100
_ENDS = ["median", "lower", "upper"]


def _mark_reference(view: View, axes: Axes) -> str:
    """Draw the value whose side an interval is on, and say what it is."""
    low, high = axes.get_xlim()
    at = float(view.placed(view.result.reference))
    if not low <= at <= high or (not view.data.rows_are_units and at != 0):
        return ""
    axes.axvline(at, color=BLACK, linewidth=0.8, linestyle=":")
    return f"The dotted line is at {reference_name(view.result)}."


def intervals(view: View) -> Drawn:
    units, chosen = view.listed
    fits = ({"raw": view.raw} if view.raw else {}) | view.rivals
    values = np.stack([view.comparable(view.values(fit, units), units) for fit in fits.values()])
    figure, (axes,) = canvas.row_panels(view.labels(units), 0.36 if len(units) <= 12 else 0.27)
    core = np.append(values[:, 0], values[-1][:, view.data.informative[0, units]])
    view.value_axis(axes.xaxis, canvas.limits(core, values))
    rows = np.arange(len(units), dtype=float)
    for row in rows[::2]:
        axes.axhspan(row - 0.5, row + 0.5, color="#F6F6F6", linewidth=0, zorder=0)
    for place, (name, fit) in enumerate(fits.items()):
        offset = 0.26 * (place - (len(fits) - 1) / 2)
        marker = "sDo"[place - len(fits)]
        canvas.draw_intervals(
            axes, rows + offset, view.placed(values[place]), colour(fit.method), name, marker=marker
        )
    canvas.legend(figure)
    return Drawn(
        figure,
        f"Each {view.noun}'s estimate and {view.level_text} interval. {_mark_reference(view, axes)} {chosen}",
    )


def shrinkage(view: View) -> Drawn:
    assert view.raw is not None
    raw = view.comparable(view.raw.distinct.mean, view.examples)
    units, chosen = view.spaced(raw, _MOST_LINES, "raw value")
    kinds = view.kind[units]
    plugged, full = (view.comparable(fit.distinct.mean[kinds], units) for fit in view.rivals.values())
    names = list(view.rivals)
    figure, (axes,) = canvas.row_panels([names[0], "raw", names[1]], 0.7, top=0.1)
    axes.set_ylim(2.2, -0.2)
    view.value_axis(axes.xaxis, canvas.limits(np.stack([plugged, raw[kinds], full])))
    own, alpha = view.placed(raw[kinds]), 0.85 if len(units) <= 25 else 0.45
    for row, means, fit in zip((0, 2), (plugged, full), view.rivals.values(), strict=True):
        shrunk, hue = view.placed(means), colour(fit.method)
        lines = [[(start, 1), (end, row)] for start, end in zip(own, shrunk, strict=True)]
        axes.add_collection(LineCollection(lines, color=hue, linewidth=1, alpha=alpha), autolim=False)
        axes.plot(shrunk, np.full(len(units), row), "o", color=hue)
    axes.plot(own, np.ones(len(units)), "o", color=GREY)
    return Drawn(
        figure,
        f"Each {view.noun}'s raw value (middle) is joined to its plug-in estimate (top) and its full-Bayes "
        f"estimate (bottom). Where the methods agree, the halves mirror each other. {chosen}",
    )


def forest(view: View) -> Drawn:
    units, chosen = view.spaced(view.posterior.mean, _MOST_FOREST_ROWS, "full-Bayes estimate")
    fits, spread, count = list(view.rivals.values()), view.spread.name, len(units)
    raw = view.values(view.raw, units)
    pooled = np.column_stack([fit.pooled[_ENDS].to_numpy(float) for fit in fits])
    new = np.column_stack([fit.population.loc[NEW_UNIT, _ENDS].to_numpy(float) for fit in fits])
    totals = [
        f"{what}, {who}" for what in ("pooled", "new unit", spread) for who in ("plug-in", "full Bayes")
    ]
    numbers = [
        *(ranged(*each) or "no data" for each in view.source.shown(raw).T),
        "",
        *(ranged(*each) for each in view.source.shown(np.hstack([pooled, new])).T),
        *(ranged(*fit.population.loc[spread, _ENDS]) for fit in fits),
    ]
    figure, (axes,) = canvas.row_panels(
        [*view.labels(units), "", *totals],
        0.24 if count <= 20 else 0.165,
        right=min(canvas.room_for(numbers), 3.6),
    )
    canvas.write_rows(axes, numbers, right=True)
    full, rows = view.posterior.mean[view.kind[units]], np.arange(count, dtype=float)
    view.value_axis(
        axes.xaxis,
        canvas.limits(
            np.concatenate([raw[0], full, pooled[0], np.nanmedian(raw, axis=1)]),
            np.hstack([raw, pooled, new]),
            1,
        ),
    )

    precision = view.units.precision[0, units]
    sizes = 10 + 45 * precision / precision.max()
    canvas.draw_intervals(
        axes, rows, view.placed(raw), GREY, f"raw, with {view.level_text} interval", sizes, "s"
    )
    axes.plot(view.placed(full), rows, "o", color=BLUE, label="full-Bayes estimate", zorder=4)
    axes.axhline(count, color=GREY, linewidth=0.8)
    axes.vlines(float(view.placed(pooled[0, 1])), -0.6, count + 2, color=BLUE, linewidth=0.8, linestyle="--")
    for place, fit in enumerate(fits):
        for row, values, marker in ((count + 1, pooled, "D"), (count + 3, new, "o")):
            at = np.array([row + place], dtype=float)
            canvas.draw_intervals(
                axes, at, view.placed(values[:, [place]]), colour(fit.method), "", 40, marker
            )
    canvas.legend(figure)
    remarks = [
        "Larger squares are more precise units. The pooled value (dashed line) is the population's mean; "
        "the wider interval for a new unit says where one more unit's true value would lie.",
        ("Both are at the covariates' average." if view.source.covariate_names else ""),
        spread_meaning(view),
        "" if view.result.reference == view.result.recommended.centre else _mark_reference(view, axes),
        chosen,
    ]
    return Drawn(figure, " ".join(remarks))


def spread_meaning(view: View) -> str:
    meaning = [view.spread.meaning]
    if view.source.covariate_names:
        meaning.append("It is what the covariates leave.")
    if view.source.shown_scale:
        meaning.append(f"It is on the {view.source.shown_scale.fitted_name}.")
    return " ".join(meaning)


def _funnel_limits(view: View, precision: Array, variance: float) -> Array:
    """Limits for a raw value at rising precisions, from the conjugate distribution that has its mean and variance."""
    data, mean, tail = view.units, view.typical_population.mean.item(), tail_of(view.level)
    # Exact for the mean of a variance function that is at most quadratic.
    noise = data.unit_variance(mean + np.sqrt(variance) * np.array([-1.0, 1.0])).mean()
    law = data.conjugate(np.full(len(precision), mean), variance + noise / precision)
    # Where hardly any event is expected the quantiles turn inwards; a funnel only widens as precision falls.
    lower, upper = np.minimum(law.quantile(tail), mean), np.maximum(law.quantile(1 - tail), mean)
    return np.stack([np.minimum.accumulate(lower[::-1]), np.maximum.accumulate(upper[::-1])])[:, ::-1]


def funnel(view: View) -> Drawn:
    # Unbounded values go against their standard errors, as in a meta-analysis; the others against their size.
    data, by_se = view.units, view.units.scale.ends[0] < 0
    raw, precision = view.adjusted_raw[view.examples], data.precision[0, view.examples]
    mean, variance = view.typical_population.mean.item(), view.typical_population.variance.item()
    used = precision[view.informative_kinds]
    reach = 1.25 if used.max() > 2 * used.min() else 2.0
    fewest = max(used.min() / reach, 1.01 * (data.scale.ends[1] < np.inf))
    grid = np.geomspace(fewest, used.max() * (1e4 if by_se else reach), 150)
    chance, total = _funnel_limits(view, grid, 0.0), _funnel_limits(view, grid, variance)
    lower, upper = (np.interp(precision, grid, end) for end in total)
    # The limits are continuous, so a count gets half a step's grace.
    grace = 0.0 if by_se else 0.5 / np.maximum(precision, used.min())
    beyond = (np.maximum(raw - upper, lower - raw) - grace) / (upper - lower + grace)
    beyond[view.kind_weight == 0] = -np.inf
    kinds, chosen = view.thinned(beyond)

    figure, (axes,) = canvas.panels(3.9)
    size_axis, value_axis = (axes.yaxis, axes.xaxis) if by_se else (axes.xaxis, axes.yaxis)

    def at(values: Array, precisions: Array) -> tuple[Array, Array]:
        return (view.placed(values), precisions**-0.5) if by_se else (precisions, values)

    adjusted = ", adjusted to average covariates" if view.source.covariate_names else ""
    view.value_axis(value_axis, canvas.limits(np.append(raw[kinds], mean), total), "raw {}" + adjusted)
    if not by_se:
        use_log_scale(size_axis)
        axes.set_xlim(min(grid[0], used.min() / reach), grid[-1])
    elif used.max() > 1e4 * used.min():
        use_log_scale(size_axis)
        axes.set_ylim(grid[0] ** -0.5, used.max() ** -0.5 / 2)
    else:
        axes.set_ylim(grid[0] ** -0.5, 0)
    if by_se:
        size_axis.set_label_text("standard error" + view.fitted_suffix)
    else:
        over_expected = view.source.null_value == 1
        size_axis.set_label_text("expected count" if over_expected else data.size_label)
    dense = len(kinds) > 300
    points = at(raw[kinds], precision[kinds])
    axes.scatter(
        *points,
        view.point_sizes(kinds),
        "#555555",
        alpha=0.4 if dense else 0.8,
        linewidths=0,
        rasterized=dense,
    )
    axes.plot(*at(np.full(len(grid), mean), grid), color=BLACK, linewidth=0.8, label="pooled")
    for ends, hue, dashes, name in (
        (chance, GREEN, "--", "chance alone"),
        (total, BLUE, "-", "chance and the spread between units"),
    ):
        for end, label in zip(ends, (name, ""), strict=True):
            axes.plot(*at(end, grid), dashes, color=hue, linewidth=1.2, label=label)
    furthest = kinds[np.argsort(-beyond[kinds], kind="stable")[:3]]
    furthest = furthest[beyond[furthest] > 0]
    _name_points(
        axes, np.column_stack(at(raw[furthest], precision[furthest])), view.labels(view.examples[furthest])
    )
    canvas.legend(figure)
    outside = percent(view.kind_weight @ (beyond > 0) / view.kind_weight.sum())
    approximate, margin = ("", "") if by_se else ("approximate ", " by over half a count")
    return Drawn(
        figure,
        f"Raw values against their precision, with {approximate}{view.level_text} limits at the standard model's "
        f"median hyperparameters; {outside} of the units lie outside the solid limits{margin}. Many points outside the "
        "dashed limits mean that units really differ. A lopsided funnel suggests that small units differ from "
        f"large ones. {chosen}",
    )


def _name_points(axes: Axes, points: Array, labels: list[str]) -> None:
    """Write each label on the inner side of its point, unless another is in the way."""
    taken: list[Array] = []
    for point, label in zip(points, labels, strict=True):
        place = axes.transAxes.inverted().transform(axes.transData.transform(point))
        if all((np.abs(place - other) > (0.4, 0.06)).any() for other in taken):
            offset, align = ((-6, 0), "right") if place[0] > 0.8 else ((6, 0), "left")
            axes.annotate(
                canvas.short(label, 18),
                point,
                offset,
                textcoords="offset points",
                ha=align,
                va="center",
                size=8.5,
            )
            taken.append(place)


def agreement(view: View) -> Drawn:
    kinds, chosen = view.thinned(view.severity)
    gaps = view.result.headline.units if view.result.headline else view.gaps
    shift, held = gaps.shift[kinds], gaps.held[kinds]
    if view.result.averaged and not view.result.evident:
        chosen += (
            " The data do not clearly speak against the standard model, so full Bayes is that model's here."
        )
    figure, (axes,) = canvas.panels(3.1)
    right, bottom = max(1.06 * np.nanmax(shift), 1.5 * MOST_SHIFT), min(np.nanmin(held), 0.91)
    axes.set(xlim=(-0.015 * right, right), ylim=(bottom - 0.05 * (1 - bottom), 1 + 0.02 * (1 - bottom)))
    axes.fill_between(
        [0, MOST_SHIFT],
        LEAST_HELD,
        1,
        color=GREEN,
        alpha=0.18,
        linewidth=0,
        label=f"a {view.noun} in here agrees",
    )
    axes.axhline(LEVEL, color=BLACK, linewidth=0.8, linestyle=":", label="what the interval claims")
    hue = colour(view.result.plug_in.method)
    axes.scatter(
        shift,
        held,
        view.point_sizes(kinds) + 10,
        hue,
        alpha=0.8,
        linewidths=0,
        rasterized=len(kinds) > 300,
        zorder=3,
    )
    axes.set(xlabel="shift: gap between the two estimates, in full-Bayes sds", ylabel="held")
    axes.yaxis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(ticker.PercentFormatter(1, decimals=0))
    canvas.legend(figure)
    share = percent(float(gaps.share_agreeing(view.kind_weight)))
    return Drawn(
        figure,
        f'Held is the full-Bayes probability inside the plug-in\'s 95% interval. The verdict is "agrees" when '
        f"{LEAST_SHARE_AGREEING:.0%} of the {view.noun}s are in the green box; here {share} are. {chosen}",
    )


def variance(view: View) -> Drawn:
    posterior = view.result.exact.distinct
    assert isinstance(posterior, Mixture)
    total = np.maximum(posterior.sd**2, TINY)
    share = posterior.between_variance / total
    units, chosen = view.spaced(-share, MOST_LISTED, "the dark part")
    kinds, plug_in = view.kind[units], view.result.plug_in
    finite, rows = np.isfinite(total[kinds]), np.arange(len(units))
    left_out = np.where(finite, share[kinds], np.nan)
    claimed = plug_in.distinct.sd[kinds] ** 2 / np.where(finite, total[kinds], np.nan)
    figure, (axes,) = canvas.row_panels(view.labels(units), 0.22, right=1.6, top=0.6)
    learnt = view.result.exact.estimate.learnt
    assert learnt is not None
    unknown = view.spread.name if len(learnt.nodes.hyper) == 1 else "the population"
    axes.barh(rows, 1 - left_out, 0.7, color="#BBD7E9", label=f"remains if {unknown} is known")
    axes.barh(rows, left_out, 0.7, 1 - left_out, color=BLUE, label=f"from doubt about {unknown}")
    axes.plot(claimed, rows, "D", color=colour(plug_in.method), label="the plug-in's variance", clip_on=False)
    canvas.write_rows(axes, ["dark part", *map(_share, left_out)], right=True, first=-1)
    canvas.write_rows(axes, ["diamond", *map(_share, claimed)], right=True, first=-1, indent=0.75)
    axes.set_xlim(0, 1.02 * np.nanmax(claimed, initial=1.0))
    axes.set_xlabel(f"share of the {view.noun}'s variance ({view.exact_label})")
    axes.xaxis.set_major_formatter(ticker.PercentFormatter(1))
    canvas.legend(figure)
    return Drawn(
        figure,
        "A plug-in always leaves out the dark part of each bar. It also works out the pale part at a single "
        f"{view.spread.name}, where full Bayes averages it. The diamond is the result: under 100%, the "
        f"plug-in is surer than full Bayes. {chosen}",
    )


def _share(share: float) -> str:
    return "undefined" if np.isnan(share) else "<0.1%" if share < 0.001 else percent(share)
