"""A comparison in plain words: what to use, why, and what changes."""

from dataclasses import dataclass

import numpy as np

from shrinklab.analytic.families import standard
from shrinklab.analytic.likelihoods.base import UnitLikelihood
from shrinklab.analytic.mixture import Mixture
from shrinklab.analytic.questions.divergence import LEAST_HELD, LEAST_SHARE_AGREEING, LEVEL
from shrinklab.comparison.comparison import Comparison
from shrinklab.comparison.judgement import AGREES, Judgement, kind_weights
from shrinklab.comparison.wording.remarks import boundary_meaning
from shrinklab.tables.cells import list_names, quoted
from shrinklab.tables.words import counted, number, percent

# A gap under this share of a typical unit's own standard error changes little in practice.
_SMALL_BESIDE_NOISE = 0.25
# Unless some interval is this many times wider under one method than under the other.
_MUCH_WIDER = 1.5


@dataclass(frozen=True)
class PlainAnswer:
    """Each part is one or more whole sentences, or empty."""

    headline: str
    advice: str
    cause: str
    size: str
    sides: str
    hyperprior: str
    assumptions: str

    def paragraphs(self) -> list[str]:
        parts = (self.advice, self.cause, self.size, self.sides, self.hyperprior, self.assumptions)
        return [part for part in parts if part]


def plain_answer(result: Comparison) -> PlainAnswer:
    name = result.plug_in.method
    judgement = result.judgements.get(name)
    if judgement is None:
        failure = " ".join(result.exact.notes)
        return PlainAnswer(
            f"The plug-in ({name}) is not judged.", failure, "", "", "", "", _assumptions(result)
        )
    verb = "agrees with" if judgement.verdict == AGREES else "diverges from"
    return PlainAnswer(
        f"The plug-in ({name}) {verb} full Bayes.",
        _advice(result, judgement),
        _cause(result, judgement),
        _size(result, judgement),
        _sides(result, judgement),
        _hyperprior(result),
        _assumptions(result),
    )


def _advice(result: Comparison, judgement: Judgement) -> str:
    share = f"The two match for {percent(judgement.share_agreeing)} of the {result.source.data.noun}s"
    if not isinstance(result.shape_check, str) and result.shape_check.fires:
        how = "add --methods mcmc-flexible" + ("" if result.request.mcmc else ", without --no-mcmc")
        where = "they are in methods.csv" if "mcmc-flexible" in result.fits else how
        return (
            f"{share}, but both assume a shape of population that fits poorly. estimates.csv holds full Bayes "
            f"with that shape; check it against the estimates of mcmc-flexible ({where})."
        )
    if judgement.verdict == AGREES:
        return f"Either will do. {share}."
    return f"Use the full-Bayes estimates. {share}; agreement needs 95%."


def _cause(result: Comparison, judgement: Judgement) -> str:
    data, posterior = result.source.data, result.exact.distinct
    assert isinstance(posterior, Mixture)
    name = result.exact.parameter("spread").name
    spread = result.exact.population.to_dict("index")[name]
    ends = f"{number(spread['lower'])} to {number(spread['upper'])}"
    allowed = f"Full Bayes's {100 * result.request.level:.4g}% interval for {name} is {ends}"
    if result.plug_in.at_boundary:
        return (
            f"The plug-in is at a boundary: {boundary_meaning(result.plug_in.estimate)}. {allowed}, as it averages "
            "over every value that the data and the hyperprior leave open."
        )
    used = kind_weights(data)[1] > 0
    left_out = percent(float((posterior.between_variance / posterior.sd**2)[used].max()))
    fixed = f"The plug-in fixes {name} at {number(result.plug_in.hyper[name])}"
    effect = "" if judgement.verdict == AGREES else " changes how far it shrinks, and"
    return f"{fixed}. {allowed}. That doubt{effect} makes up {left_out}, at most, of a {result.source.data.noun}'s variance."


def _size(result: Comparison, judgement: Judgement) -> str:
    data, (kind, weight) = result.source.data, kind_weights(result.source.data)
    gaps = np.where(weight > 0, np.abs(judgement.units.difference), -1)
    label = quoted(result.source.labels[gaps[kind].argmax()])
    bound = "at least" if judgement.lowest_held >= LEAST_HELD else "as little as"
    text = f"The plug-in's 95% intervals hold {bound} {percent(judgement.lowest_held)} of the full-Bayes probability. "
    if judgement.largest_shift < 1e-9:
        text += "The estimates are the same."
    else:
        text += (
            f"Estimates differ by at most {result.source.gap_in_words(judgement.largest_difference)} (for "
            f"{label}), and never by more than {number(judgement.largest_shift, 2)} posterior sds."
        )
    if not isinstance(data, UnitLikelihood) or judgement.verdict == AGREES:
        return text
    noise = float(np.sqrt(data.scale.stretch(result.exact.centre)) * np.exp(data.log_reference[0]))
    largest = max(judgement.largest_difference, judgement.largest_end_difference) / noise
    small = judgement.largest_difference < _SMALL_BESIDE_NOISE * noise and largest < 2 * _SMALL_BESIDE_NOISE
    ratios = judgement.units.width_ratio[weight > 0]
    small &= bool(((ratios > 1 / _MUCH_WIDER) & (ratios < _MUCH_WIDER)).all())
    if small and judgement.sides_changed <= (1 - LEAST_SHARE_AGREEING) * weight.sum():
        text += (
            f" In practice the gap is small: no estimate or interval end moves by more than {percent(largest)} "
            "of a typical unit's own standard error."
        )
    return text


def reference_name(result: Comparison) -> str:
    """The value whose side an interval is on, in words."""
    value = f"{float(result.source.shown(np.array(result.reference))):.4g}"
    if result.threshold is not None:
        return f"the threshold {value}"
    return f"the population mean ({value})" if result.source.null_value is None else value


def _sides(result: Comparison, judgement: Judgement) -> str:
    reference = reference_name(result)
    if not judgement.sides_changed:
        lower, upper = result.exact.distinct_interval(LEVEL)
        if result.threshold is None or lower.min() <= result.threshold <= upper.max():
            return f"No interval changes sides of {reference}."
        side = "above" if result.threshold < lower.min() else "below"
        scale = " It is read as a ratio, so that 1.02 means 2% more." if result.source.log_scale else ""
        return f"Every interval lies {side} {reference}.{scale}"
    names = list_names(list(result.source.labels[result.changes_sides[result.source.data.distinct()[1]]]))
    count = counted(judgement.sides_changed, result.source.data.noun)
    return f"For {count} the two differ on whether the interval excludes {reference}: {names}."


def _hyperprior(result: Comparison) -> str:
    others = result.sensitivity[~result.sensitivity["in_use"]]
    turned = others.loc[others["verdict"] != result.verdict, "hyperprior"]
    outcome = (
        f"The verdict changes under {', '.join(turned)}."
        if len(turned)
        else "The verdict is the same under each."
    )
    return (
        f"{len(others)} other reasonable hyperpriors move full Bayes by at most "
        f"{result.source.gap_in_words(others['largest_difference'].max())} "
        f"({number(others['largest_shift'].max(), 2)} sds). {outcome}"
    )


def _assumptions(result: Comparison) -> str:
    model = standard(result.source.data).assumptions
    if result.cautions:
        evidence = "This table shows signs to the contrary; see the cautions."
    elif isinstance(result.shape_check, str):
        evidence = f"The population's shape was not checked: {result.shape_check}."
    else:
        evidence = "The checks found no sign to the contrary."
    return f"The verdict does not say that the model is right: both methods assume {model}. {evidence}"
