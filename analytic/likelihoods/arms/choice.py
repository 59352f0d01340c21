"""Which likelihood stands for a table of two arms' counts, in place of the normal shortcut."""

import numpy as np

from shrinklab.analytic.base import Array
from shrinklab.analytic.likelihoods.arms.base import TwoArms
from shrinklab.analytic.likelihoods.arms.differences import differences
from shrinklab.analytic.likelihoods.arms.ratios import OddsRatios, RiskRatios
from shrinklab.analytic.likelihoods.base import UnitLikelihood
from shrinklab.analytic.likelihoods.normal import Normal

_RATIOS: dict[str, type[TwoArms]] = {"odds ratio": OddsRatios, "risk ratio": RiskRatios, "lift": RiskRatios}
# The shortcut's bias is about one over twice the smallest cell. With cells this large, and this large for
# each trial pooled, that is under a fiftieth of a trial's standard error and a tenth of the pooled one.
LARGE_CELL, LARGE_CELL_PER_TRIAL = 1000, 25


def exact_likelihood(measure: str, counts: Array, shortcut: Normal, *, alone: bool = False) -> UnitLikelihood:
    """`counts` has events1, n1, events2 and n2 as its rows. With `alone`, no trial may affect another."""
    events, members = counts[::2], counts[1::2]
    smallest = np.minimum(events, members - events).min()
    if not alone and smallest >= max(LARGE_CELL, LARGE_CELL_PER_TRIAL * shortcut.n_units):
        return shortcut
    if measure in _RATIOS:
        covariates = shortcut.covariates[0] if shortcut.covariate_names else None
        return _RATIOS[measure](
            events[0], members[0], events[1], members[1], covariates, shortcut.covariate_names
        )
    estimate, se = differences(events, members, alone=alone)
    return shortcut.like({"estimate": estimate, "se": se, "size": shortcut.size[0]}, shortcut.covariates[0])
