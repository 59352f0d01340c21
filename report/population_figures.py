"""Figures of the population that the units come from."""

import numpy as np
from matplotlib.axes import Axes
from scipy import special

from shrinklab.analytic.base import Array
from shrinklab.analytic.family import Parameter
from shrinklab.analytic.inference import npmle
from shrinklab.analytic.likelihoods.base import NaturalLikelihood
from shrinklab.analytic.mixture import Mixture
from shrinklab.analytic.populations.base import Parametric
from shrinklab.analytic.populations.fitted import FittedPopulation
from shrinklab.comparison.spread import BETWEEN_SD, converted_sds, needs_converting
from shrinklab.report import canvas
from shrinklab.report.canvas import Drawn
from shrinklab.report.labels import short
from shrinklab.report.page import BLUE, colour
from shrinklab.report.ticks import use_log_scale, use_shown_scale
from shrinklab.report.view import FULL_BAYES, View
from shrinklab.tables.words import number

_SCORES = np.linspace(-3, 3, 25)
_WIDE_RANGE = 1e3
_MOST_NPMLE_UNITS, _MOST_NPMLE_POINTS = 2_000, 600


def _quantiles(view: View, name: str) -> Array:
    """A hyperparameter's posterior quantiles at the normal scores `_SCORES`."""
    learnt, probabilities = view.result.exact.estimate.learnt, special.ndtr(_SCORES)
    assert learnt is not None
    if (quantile := learnt.population.integrated(learnt.nodes).get(name)) is not None:
        return np.concatenate([quantile(probability) for probability in probabilities])
    return np.quantile(learnt.sample()[name], probabilities, method="hazen")


def _density(quantiles: Array) -> tuple[Array, Array]:
    """Points and relative heights, from the slope of the quantile function."""
    scores = np.linspace(_SCORES[0], _SCORES[-1], 241)
    log_slopes = np.log(np.maximum(np.gradient(quantiles, _SCORES), 1e-300))
    smooth = np.convolve(np.pad(log_slopes, 1, "reflect", reflect_type="odd"), [0.25, 0.5, 0.25], "valid")
    logs = -(scores**2) / 2 - np.interp(scores, _SCORES, smooth)
    return np.interp(scores, _SCORES, quantiles), np.exp(logs - logs[20:-20].max())


def _hyper_panel(view: View, axes: Axes, parameter: Parameter) -> None:
    name, plug_in, exact = parameter.name, view.result.plug_in, view.result.exact
    scale = view.source.shown_scale
    shown = scale if scale and scale.shows(parameter) else None
    label = f"{name} as {view.source.measure}" if shown else name + view.fitted_suffix
    if parameter == view.spread and needs_converting(exact.estimate):
        quantiles = np.quantile(converted_sds(exact.estimate), special.ndtr(_SCORES), method="hazen")
        point, ends, label = float(plug_in.between_sd[0]), exact.between_sd[1:], BETWEEN_SD
        wide = quantiles[-5] > _WIDE_RANGE * quantiles[4]
    else:
        quantiles, point = _quantiles(view, name), float(plug_in.ends(name)[0])
        ends = exact.ends(name)[1:]
        wide = parameter.scale == "log" or (
            parameter.role == "location"
            and parameter.scale == "value"
            and view.units.scale.ends[0] == 0
            and quantiles[-1] > _WIDE_RANGE * quantiles[0]
        )
    line = np.concatenate([quantiles, ends, [point]])
    if wide:
        with np.errstate(divide="ignore"):
            line = np.log(line)

    def placed(values: Array) -> Array:
        return np.exp(np.clip(values, -600, 600)) if wide else shown.placed(values) if shown else values

    x, height = _density(np.clip(line[:-3], -1e300, 1e300))
    span = np.array(canvas.limits(np.append(x[40:-40], line[-1]), x, 0.25))
    if wide:
        use_log_scale(axes.xaxis)
    elif shown:
        use_shown_scale(axes.xaxis, shown)
    else:
        axes.locator_params("x", nbins=5)
    axes.set(xlim=placed(span), ylim=(0, 1.22), yticks=[], xlabel=short(label, 40))
    axes.spines["left"].set_visible(False)
    axes.plot(placed(x), height, color=BLUE, label=f"posterior, {view.exact_label}")
    inside = (x >= line[-3]) & (x <= line[-2])
    axes.fill_between(
        placed(x[inside]),
        height[inside],
        color=BLUE,
        alpha=0.2,
        linewidth=0,
        label=f"its {view.level_text} interval",
    )
    mark_point(
        axes,
        float(placed(line[-1])) if np.isfinite(line[-1]) else point,
        plug_in.method,
        next(iter(view.rivals)),
    )


def mark_point(axes: Axes, value: float, method: str, label: str, height: float = 0.95) -> None:
    """A plugged-in value as a labelled line; 0 or infinity on a log axis is an arrow at the edge."""
    (low, high), hue, place = axes.get_xlim(), colour(method), axes.get_xaxis_transform()
    at = float(np.clip(value, low, high))
    axes.axvline(
        at, color=hue, linewidth=1.8, linestyle="-" if at == value else "--", label=label, clip_on=False
    )
    on_right = axes.transAxes.inverted().transform(axes.transData.transform((at, 1)))[0] > 0.7
    text = "∞" if np.isinf(value) else number(value)
    text = text if at == value else f"{text} →" if on_right else f"← {text}"
    offset, align = ((-4, 0), "right") if on_right else ((4, 0), "left")
    axes.annotate(
        text,
        (at, height),
        offset,
        xycoords=place,
        textcoords="offset points",
        ha=align,
        va="center",
        color=hue,
        weight="bold",
    )


def _spread_meaning(view: View) -> str:
    meaning = [] if needs_converting(view.result.exact.estimate) else [view.spread.meaning]
    if view.source.covariate_names:
        meaning.append("The spread is what the covariates leave.")
    if view.source.shown_scale:
        meaning.append(f"It is on the {view.source.shown_scale.fitted_name}.")
    return " ".join(meaning)


def hyperparameters(view: View) -> Drawn:
    role = "slope" if view.source.covariate_names else None
    others = [
        each for each in view.result.exact.parameters if each != view.spread and role in (None, each.role)
    ]
    drawn = [view.spread, *others[:2]]
    figure, all_axes = canvas.panels(1.6, len(drawn), left=0.35, right=0.35)
    for axes, parameter in zip(all_axes, drawn, strict=True):
        _hyper_panel(view, axes, parameter)
    canvas.legend(figure)
    return Drawn(
        figure,
        f"The plug-in uses one value of {view.spread_name}; full Bayes averages over the whole curve. "
        f"The wider the curve, the more that matters. {_spread_meaning(view)}"
        + ((" Only the first two slopes are drawn.") if (len(view.source.covariate_names) > 2) else ""),
    )


def _free_form(view: View) -> tuple[Array, Array, str]:
    """The NPMLE's atoms and weights, and a sentence if it had to be fitted here."""
    fit = view.result.fits.get("npmle")
    if fit is not None and fit.converged and isinstance(fitted := fit.estimate.fitted, FittedPopulation):
        return fitted.components.mean.ravel(), fitted.shares.ravel(), ""
    data, remark = view.units, ""
    assert isinstance(data, NaturalLikelihood)
    if data.covariate_names:
        seen = data.informative[0]
        adjusted = np.clip(view.adjusted_raw, *data.scale.ends)
        data = data.stand_ins(adjusted[seen], data.precision[0, seen], data.size[0, seen])
        remark = "All values are adjusted to average covariates. "
    ends = np.cumsum(data.weight[0])
    drawn = view.rng().choice(int(ends[-1]), int(min(ends[-1], _MOST_NPMLE_UNITS)), replace=False)
    while True:
        sample = data.select(np.searchsorted(ends, drawn, side="right"), np.ones(len(drawn)))
        if len(npmle.search_grid(sample.collapsed()[0])) <= _MOST_NPMLE_POINTS:
            break
        drawn = drawn[: len(drawn) // 2]
    solution = npmle.solve(sample)
    if len(drawn) < ends[-1]:
        remark += (
            f"For this picture the NPMLE was fitted to a random {len(drawn):,} of the {ends[-1]:,.0f} units. "
        )
    return (
        solution.atoms,
        solution.weights,
        remark + ("The NPMLE did not converge." if not solution.converged else ""),
    )


def _populations(view: View) -> dict[str, tuple[str, Mixture]]:
    """By method, a label and the distribution of a new unit's true value."""
    learnt = view.result.plug_in.estimate.learnt
    assert learnt is not None and isinstance(learnt.population, Parametric)
    plugged = learnt.population.fitted(learnt.population.pinned(learnt.nodes))
    assert isinstance(plugged, FittedPopulation)
    found = {
        view.result.plug_in.method: (next(iter(view.rivals)), plugged.update(view.units.unobserved())),
        "exact": (FULL_BAYES, view.result.recommended.estimate.new_units()),
    }
    if (flexible := view.result.fits.get("mcmc-flexible")) is not None and flexible.converged:
        found["mcmc-flexible"] = ("mcmc-flexible", flexible.estimate.new_units())
    return found


def prior(view: View) -> Drawn:
    atoms, weights, remark = _free_form(view)
    populations = _populations(view)
    full = populations["exact"][1]
    core = np.concatenate([atoms[weights > 0.005], *full.interval(0.9)])
    span = canvas.limits(core, np.concatenate([atoms, *full.interval(0.99)]), 0.3)
    # Atoms too close to tell apart would hide each other's weight.
    cluster = np.cumsum(np.diff(atoms, prepend=atoms[0]) > (span[1] - span[0]) / 200)
    atoms, weights = (
        np.bincount(cluster, atoms * weights) / np.bincount(cluster, weights),
        np.bincount(cluster, weights),
    )
    edges = np.linspace(max(span[0], view.units.scale.ends[0]), min(span[1], view.units.scale.ends[1]), 161)
    middles = view.placed((edges[1:] + edges[:-1]) / 2)

    figure, (above, beneath) = canvas.panels(2.2, 2)
    for axes in (above, beneath):
        axes.locator_params("x", nbins=5)
        view.value_axis(axes.xaxis, span, "true value" if view.source.measure == "estimate" else "true {}")
        axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")
    below = {
        method: mixture.take(np.zeros(len(edges), dtype=np.intp)).cdf(edges)
        for method, (_, mixture) in populations.items()
    }
    # Densities share the atoms' axis; a spike at a boundary must not flatten the other curves.
    tallest = weights.max()
    peak = max(np.sort(np.diff(values))[-3] for values in below.values()) or 1.0
    for method, (label, mixture) in populations.items():
        # Wider, so that the plug-in still shows where full Bayes lies on top of it.
        width = 3.5 if method == view.result.plug_in.method else 1.5
        if mixture.n_components == 1 and mixture.sd[0] == 0:
            above.axvline(float(view.placed(mixture.mean[0])), color=colour(method), linewidth=width)
        else:
            above.plot(
                middles, np.diff(below[method]) * 0.9 * tallest / peak, color=colour(method), linewidth=width
            )
        beneath.plot(view.placed(edges), below[method], color=colour(method), label=label, linewidth=width)
    hue, points = colour("npmle"), view.placed(atoms)
    above.vlines(points, 0, weights, color=hue, zorder=3)
    above.plot(points, weights, "o", color=hue)
    steps = view.placed(np.concatenate([[min(span[0], atoms[0])], atoms, [max(span[1], atoms[-1])]]))
    beneath.step(
        steps, np.concatenate([[0], np.cumsum(weights), [1]]), where="post", color=hue, label="NPMLE"
    )
    above.set(ylim=(0, 1.08 * tallest), ylabel="share at an NPMLE point")
    beneath.set(ylim=(-0.02, 1.02), ylabel="share of units below")
    canvas.legend(figure, beneath)
    return Drawn(
        figure,
        "The fitted distribution of true values, as densities on one arbitrary scale (top) and cumulatively (bottom). "
        "The NPMLE is the best-fitting distribution of any shape. It is always a few points, so judge it at the "
        f"bottom: steps that stray far from the curves, in a table of many units, suggest another shape. {remark}",
    )
