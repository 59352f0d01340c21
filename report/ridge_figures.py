"""How ridge's coefficients and criteria depend on the penalty."""

import numpy as np
from matplotlib.axes import Axes

from shrinklab.analytic.base import Array
from shrinklab.analytic.hyperprior import DEFAULT
from shrinklab.analytic.inference import cross_validation
from shrinklab.analytic.likelihoods.regression import Ridge
from shrinklab.analytic.populations.ridge import RidgePopulation
from shrinklab.report import canvas
from shrinklab.report.canvas import Drawn
from shrinklab.report.labels import room_for
from shrinklab.report.page import BLUE, CYCLE, colour
from shrinklab.report.population_figures import mark_point
from shrinklab.report.ticks import use_log_scale
from shrinklab.report.view import View

_MOST_NAMED, _MOST_PATHS = 10, 150


def _ridge(view: View) -> Ridge:
    assert isinstance(view.data, Ridge)
    return view.data


def _plausible(view: View) -> Array:
    return view.result.exact.ends("penalty")[1:]


def _penalty_axis(view: View, axes: Axes, penalties: Array, most_ticks: int = 6) -> None:
    use_log_scale(axes.xaxis, most_ticks)
    axes.set(xlim=(penalties[0], penalties[-1]), xlabel="penalty (log axis)")
    axes.axvspan(
        *_plausible(view),
        color=BLUE,
        alpha=0.12,
        linewidth=0,
        label=f"{view.exact_label}, {view.level_text} interval",
    )


def _grid(values: Array) -> Array:
    usable = values[np.isfinite(values) & (values > 0)]
    return np.geomspace(usable.min() / 20, usable.max() * 20, 70)


def path(view: View) -> Drawn:
    data, chosen = _ridge(view), view.result.plug_in.hyper["penalty"]
    spectrum = data.spectrum
    penalties = _grid(np.array([*_plausible(view), chosen, data.smallest_square[0], spectrum.squares.max()]))
    units = np.argsort(-np.abs(view.comparable(view.posterior.mean, view.examples)), kind="stable")[
        :_MOST_PATHS
    ]
    along = (spectrum.singular * data.along)[0, :, None] / (spectrum.squares[0, :, None] + penalties)
    paths = view.comparable((spectrum.loadings[0, units] @ along).T, units).T
    names = view.names(units[:_MOST_NAMED], 14)

    figure, (axes,) = canvas.panels(3.4, right=room_for(names) + 0.35)
    _penalty_axis(view, axes, penalties, most_ticks=3)
    view.value_axis(axes.yaxis, canvas.limits(np.append(paths, 0)))
    axes.plot(penalties, paths[_MOST_NAMED:].T, color="#C8C8C8", linewidth=0.6)
    lines = [
        axes.plot(penalties, each, color=hue)[0]
        for each, hue in zip(paths[:_MOST_NAMED], CYCLE, strict=False)
    ]
    mark_point(axes, chosen, "ml", "plug-in (ml)")
    canvas.legend(figure)
    key = axes.legend(
        lines, ["name"] * len(lines), loc="center left", bbox_to_anchor=(1, 0.5), handlelength=1, fontsize=9
    )
    for text, name in zip(key.get_texts(), names, strict=True):
        text.set_text(name)  # given to `legend`, a name that starts with "_" may be dropped
    whose = "the standard model" if view.result.averaged else "full Bayes"
    part = f"The {len(names)} largest under full Bayes are named." if data.n_units > len(names) else ""
    return Drawn(
        figure,
        "Each coefficient under ridge, as the penalty grows. The plug-in reads the paths at one penalty; "
        f"{whose} averages over the band. Paths that slope inside the band are where the two differ. {part} "
        + ((f"{view.part(len(units))}.") if (data.n_units > len(units)) else ""),
    )


def penalty(view: View) -> Drawn:
    data = _ridge(view)
    population = RidgePopulation(data)
    criteria = {
        "ml": population.spread_criterion(DEFAULT),
        "gcv": cross_validation.generalised(population),
        "loo": cross_validation.leave_one_out(population),
    }
    fits = view.result.fits
    best = {
        name: fits[name].hyper["penalty"]
        if name in fits
        else population.best_by(criterion).hyper["penalty"].item()
        for name, criterion in criteria.items()
    }
    penalties = _grid(np.array([*_plausible(view), *best.values()]))
    u, table = np.log(penalties / data.typical_square[0]), np.zeros(len(penalties), dtype=np.intp)
    figure, all_axes = canvas.panels(1.8, 3, gap=0.85, top=0.3)
    titles = {
        "ml": "evidence over its highest",
        "gcv": "error over its lowest",
        "loo": "error over its lowest",
    }
    for axes, (name, criterion) in zip(all_axes, criteria.items(), strict=True):
        values = criterion.value(table, u)
        _penalty_axis(view, axes, penalties, most_ticks=5)
        relative = np.exp(values - values.max() if name == "ml" else values.max() - values)
        axes.plot(penalties, relative, color=colour(name))
        if name == "ml":
            axes.set_ylim(0, 1.18)
        else:
            # The ends of the curve would flatten the part that matters.
            rise = np.clip(3 * (np.interp(_plausible(view), penalties, relative).max() - 1), 1e-3, 1.0)
            axes.set_ylim(1 - 0.04 * rise, 1 + 1.18 * rise)
        axes.set_title(f"{name}: {titles[name]}", y=1.0)
        mark_point(axes, best[name], name, "")
    canvas.legend(figure)
    return Drawn(
        figure,
        "The penalty chosen by the evidence (ml), by generalised cross-validation (gcv) and by leave-one-out "
        "error (loo). Where a curve is flat, that criterion hardly settles the penalty.",
    )
