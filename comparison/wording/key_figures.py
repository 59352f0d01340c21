"""The few numbers that a reader wants first, from full Bayes, in the table's own terms."""

from dataclasses import dataclass

import numpy as np

from shrinklab.analytic.base import Array
from shrinklab.analytic.family import Parameter
from shrinklab.analytic.likelihoods.base import UnitLikelihood
from shrinklab.comparison.causes import SIZE
from shrinklab.comparison.comparison import Comparison
from shrinklab.comparison.fit import Fit
from shrinklab.comparison.predictor import NEW_UNIT
from shrinklab.tables.words import enough_digits, number, ranged, spanning

# A unit is called likely to exceed a threshold from this chance up.
LIKELY = 0.9


@dataclass(frozen=True)
class KeyFigure:
    label: str
    value: str
    interval: str  # or whatever else qualifies the value
    meaning: str  # whole sentences

    def __str__(self) -> str:
        return f"{self.label}: {self.value}" + (f" ({self.interval})" if self.interval else "")


def key_figures(result: Comparison) -> list[KeyFigure]:
    fit = result.recommended
    if result.source.data.rows_are_units:
        found = [_pooled(result), spread_between(fit), _new_unit(fit)]
    else:
        found = [_clear_coefficients(fit)]
    others = [each for each in fit.parameters if each.role in ("spread", "noise")]
    found += [_parameter(fit, each) for each in others if each != fit.parameter("spread")]
    return found if result.threshold is None else [*found, _above_threshold(result)]


def level_in_words(level: float) -> str:
    return f"{100 * level:.4g}%"


def _with_interval(fit: Fit, label: str, values: Array, meaning: str, prefix: str = "") -> KeyFigure:
    centre, lower, upper = (number(value, enough_digits(*values[1:])) for value in values)
    interval = f"{level_in_words(fit.level)} interval {lower} to {upper}" if lower else ""
    return KeyFigure(label, prefix + centre, interval, meaning)


def pooled_ends(fit: Fit) -> Array:
    """The population's mean as it is shown: its median, lower and upper end."""
    return fit.source.shown(fit.ends())


def at_average(fit: Fit, joint: str = ", ") -> str:
    """Where among the covariates a pooled value is taken, after the `joint`; empty if there are none."""
    if fit.source.data.covariate_names:
        return f"{joint}at average covariates"
    return f"{joint}at the table's case mix" if fit.source.covariate_names else ""


def _pooled(result: Comparison) -> KeyFigure:
    fit, source = result.recommended, result.source
    which = "The middle of" if fit.parameter("spread").line else "The average over"
    meaning = f"{which} {source.data.noun}s like these{at_average(fit)}."
    if SIZE in result.evident:
        meaning += f" Without the trend with size, it is {ranged(*pooled_ends(result.baseline))}."
    return _with_interval(fit, f"Pooled {source.measure}", pooled_ends(fit), meaning)


def spread_between(fit: Fit) -> KeyFigure:
    usual = "what its covariates predict" if fit.source.data.covariate_names else "the pooled one"
    noun = fit.source.data.noun
    if fit.source.clusters is None:
        return _sd_figure(fit, f"{noun}s", noun, fit.between_sd, usual)
    return _sd_figure(fit, f"a cluster's {noun}s", noun, fit.between_sd, "what is usual in its cluster")


def _sd_figure(fit: Fit, whose: str, noun: str, sd: Array, usual: str) -> KeyFigure:
    source, data, label = fit.source, fit.source.data, f"How much {whose} differ"
    typical = f"The true value of a {noun} is typically this"
    if fit.parameter("spread").line:
        assert isinstance(data, UnitLikelihood)
        level = data.scale.level(float(fit.ends()[0]))
        sd = (data.scale.mean(level + sd) - data.scale.mean(level - sd)) / 2
    if source.log_scale:
        return _with_interval(
            fit, label, source.shown(sd), f"{typical} factor (one sd) above or below {usual}.", "×"
        )
    if source.shown_scale:
        centre = float(fit.ends()[0])
        sd = (source.shown(centre + sd) - source.shown(centre - sd)) / 2
    return _with_interval(fit, label, sd, f"{typical} far from {usual}.", "sd ")


def new_unit_ends(fit: Fit) -> Array:
    """Of the prediction interval, on the fitted scale."""
    return fit.ends(NEW_UNIT)[1:]


def _new_unit(fit: Fit) -> KeyFigure:
    source = fit.source
    ends = source.shown(new_unit_ends(fit))
    where = "" if source.clusters is None else ", in a new cluster,"
    return KeyFigure(
        f"Range for a new {source.data.noun}",
        spanning(*ends),
        f"{level_in_words(fit.level)} prediction interval",
        f"Where the true value of one more {source.data.noun}{where} would lie{at_average(fit)}.",
    )


def _parameter(fit: Fit, parameter: Parameter) -> KeyFigure:
    values = fit.ends(parameter.name)
    if parameter.name == "tau_cluster":
        return _sd_figure(fit, "clusters", "cluster", values, "the pooled one")
    return _with_interval(
        fit, "Noise" if parameter.role == "noise" else parameter.name, values, parameter.meaning, "sd "
    )


def _clear_coefficients(fit: Fit) -> KeyFigure:
    lower, upper = fit.distinct_interval(fit.level)
    above, below = int((lower > 0).sum()), int((upper < 0).sum())
    return KeyFigure(
        f"Clear {fit.source.data.noun}s",
        f"{above + below:,} of {len(lower):,}",
        f"{above:,} positive, {below:,} negative",
        f"Those whose {level_in_words(fit.level)} interval excludes 0, with the other predictors held fixed.",
    )


def _above_threshold(result: Comparison) -> KeyFigure:
    data, chances = result.source.data, result.decisions.table["p_above"].to_numpy(float)
    return KeyFigure(
        f"Likely above {result.request.threshold:g}",
        f"{data.frequency[0] @ (chances >= LIKELY):,.0f} of {data.frequency.sum():,.0f}",
        f"each with a chance of {LIKELY:.0%} or more",
        f"In all, about {number(np.round(data.frequency[0] @ chances, 1), 2)} are expected to be truly above it.",
    )
