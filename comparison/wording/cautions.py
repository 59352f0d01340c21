"""Signs that plug-in and full Bayes may both be wrong, however well they agree."""

import pandas as pd

from shrinklab.analytic.likelihoods.base import UnitLikelihood
from shrinklab.analytic.populations.fitted import FittedPopulation
from shrinklab.analytic.questions.shape_check import ShapeCheck, trend_with_precision, underdispersion
from shrinklab.comparison.fit import Fit
from shrinklab.tables.cells import list_names
from shrinklab.tables.words import percent

_TREND_SCORE = 2.576
_UNDERDISPERSION_LEVEL = 0.01


def cautions(plug_in: Fit, shape: ShapeCheck | None) -> list[str]:
    source, data = plug_in.source, plug_in.source.data
    found = list(source.cautions)
    if shape is not None and shape.fires and isinstance(data, UnitLikelihood):
        upper = shape.probability > 0.5
        many = (shape.share_below > shape.probability) != upper
        found.append(
            f"A {data.scale.name} population fits these units poorly (p = {shape.p_value:.3f}): too "
            f"{'many' if many else 'few'} lie {'above' if upper else 'below'} its {shape.probability:.0%} point. "
            "The method mcmc-flexible learns the population's shape instead."
        )
    if source.has_labels:
        labels = pd.Index(source.labels, dtype=object)
        if not labels.is_unique:
            repeated = list_names(list(labels[labels.duplicated()].unique()))
            found.append(
                f"Some labels are repeated ({repeated}). Each row is taken as an independent unit; if rows "
                "share a unit, combine them, or separate groups with --by."
            )
    if isinstance(data, UnitLikelihood) and isinstance(fitted := plug_in.estimate.fitted, FittedPopulation):
        score = trend_with_precision(data, fitted)
        if abs(score) > _TREND_SCORE:
            found.append(
                f"More precise units tend to have {'higher' if score > 0 else 'lower'} values (z = {score:.1f}). Both "
                "methods assume no such trend, and pull small units towards a mean that may not be theirs."
            )
        ratio, chance = underdispersion(data)
        if chance < _UNDERDISPERSION_LEVEL:
            found.append(
                f"Variation between units is {percent(ratio)} of what chance alone predicts. {data.too_alike}"
            )
    return found
