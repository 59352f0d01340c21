"""Each cause of a gap between the plug-in and full Bayes, in words."""

import numpy as np

from shrinklab.analytic.likelihoods.base import UnitLikelihood
from shrinklab.analytic.mixture import Mixture
from shrinklab.analytic.populations.shapes import SHAPES, STANDARD
from shrinklab.comparison.causes import LIKELIHOOD, SHAPE, SIZE, SPREAD
from shrinklab.comparison.comparison import Comparison
from shrinklab.comparison.fit import Fit
from shrinklab.comparison.judgement import AGREES, kind_weights
from shrinklab.comparison.spread import BETWEEN_SD
from shrinklab.comparison.wording import regression
from shrinklab.comparison.wording.key_figures import level_in_words, pooled_ends
from shrinklab.comparison.wording.remarks import boundary_meaning
from shrinklab.tables.words import counted, number, percent, ranged

CAUSE_NAMES = {
    SPREAD: "doubt about the spread",
    LIKELIHOOD: "the plug-in's normal likelihood",
    SIZE: "a trend with size",
    SHAPE: "the population's shape",
}
_LIKELY = 0.5


def explain(result: Comparison) -> list[str]:
    """The causes that matter, largest first."""
    details, told = result.recommended.details, {SPREAD, *result.evident}
    if details.get("trend_probability", 0) > _LIKELY:
        told.add(SIZE)
    if result.changes_likelihood:
        told.add(LIKELIHOOD)
    order = sorted(told, key=lambda cause: (-result.causes[cause], cause))
    tellers = {SPREAD: _spread, LIKELIHOOD: _likelihood, SIZE: _size, SHAPE: _shape}
    sentences = [tellers[cause](result) for cause in order]
    if len(told) > 1:
        shares = {
            cause: share
            for cause, share in result.causes.items()
            if cause in told or (cause != LIKELIHOOD and result.source.data.rows_are_units)
        }
        parts = ", ".join(f"{cause} {share:.0%}" for cause, share in shares.items())
        sentences.append(f"Parts of the gap: {parts}.")
    return [*sentences, *_clusters(result)]


def _spread(result: Comparison) -> str:
    data, posterior, name = result.source.data, result.exact.distinct, result.exact.parameter("spread").name
    assert isinstance(posterior, Mixture)
    fixed_at, (_, lower, upper) = result.plug_in.between_sd[0], result.exact.between_sd
    if data.rows_are_units:
        scale = result.source.shown_scale
        line = scale.fitted_name if scale else result.exact.parameter("spread").line
        name = f"the {BETWEEN_SD}" + (f" (on the {line})" if line else "")
    whose = "The standard model's" if result.averaged else "Full Bayes's"
    if result.changes_likelihood:
        whose = "With the plug-in's likelihood, full Bayes's"
    subject = name if result.plug_in.at_boundary else "it"
    level = level_in_words(result.request.level)
    allowed = f"{whose} {level} interval for {subject} is {number(lower)} to {number(upper)}"
    if result.plug_in.at_boundary:
        return (
            f"The plug-in is at a boundary: {boundary_meaning(result.plug_in.estimate)}. {allowed}, as full Bayes "
            "averages over every value that the data and the hyperprior leave open."
        )
    fixed = f"The plug-in fixes {name} at {number(fixed_at)}. {allowed}."
    if not result.exact.splits_variance:
        return fixed
    used = kind_weights(data)[1] > 0
    left_out = percent(float(np.max((posterior.between_variance / posterior.sd**2)[used])))
    effect = "" if result.verdicts[result.plug_in.method] == AGREES else " changes how far it shrinks, and"
    return f"{fixed} That doubt{effect} makes up {left_out}, at most, of a {data.noun}'s variance."


def _clusters(result: Comparison) -> list[str]:
    """Few clusters leave their spread unknown, which tells on the pooled value more than on any unit."""
    if result.source.clusters is None:
        return []
    count = len(result.source.clusters.names)
    _, lower, upper = result.baseline.ends("tau_cluster")
    sentences = [
        f"The plug-in fixes the sd between the {counted(count, 'cluster')} at "
        f"{number(result.plug_in.hyper['tau_cluster'])}, where full Bayes allows {number(lower)} to {number(upper)}.",
        f"The pooled value is {_pooled(result.recommended)} by full Bayes",
    ]
    if result.plug_in.ends()[2] > result.plug_in.ends()[1]:
        sentences[1] += f", and {_pooled(result.plug_in)} by the plug-in"
    if (apart := result.without_clusters) is not None:
        sentences[1] += f"; taking the units as independent would give {_pooled(apart)}"
    return [" ".join(sentences) + "."]


def _likelihood(result: Comparison) -> str:
    how = (
        "by the exact likelihood of the counts"
        if result.source.log_scale
        else "with nothing added to a cell, and standard errors that do not follow each trial's own luck"
    )
    return (
        f"The plug-in takes each {result.source.measure} as normal, with a known standard error. Under the standard "
        f"model the pooled value is {_pooled(result.exact)} with that likelihood, and {_pooled(result.baseline)} {how}."
    )


def _size(result: Comparison) -> str:
    data, details = result.source.data, result.recommended.details
    assert isinstance(data, UnitLikelihood)
    sentence = (
        f"Larger units tend to have {'higher' if details['trend_direction'] > 0 else 'lower'} values (probability "
        f"{percent(details['trend_probability'])}), so small ones are shrunk towards their own level."
    )
    if data.no_effect is None:
        return sentence
    standard, ours = (_pooled(fit) for fit in (result.baseline, result.recommended))
    return (
        f"{sentence} In a meta-analysis that may be publication bias, which no estimate here corrects: the pooled "
        f"value is {ours} with the trend, which counts every unit alike, and {standard} under the standard model."
    )


def _pooled(fit: Fit) -> str:
    return ranged(*pooled_ends(fit))


def _shape(result: Comparison) -> str:
    data, weights = result.source.data, result.recommended.populations
    if not isinstance(data, UnitLikelihood):
        return regression.shape(result.recommended.estimate)
    best = SHAPES[str(weights.drop(STANDARD.name).idxmax())]
    return (
        f"One {data.population_name} population fits these units poorly (weight {percent(weights[STANDARD.name])}). "
        f"The likeliest other is {best.name}: {best.summary} ({percent(weights[best.name])})."
    )
