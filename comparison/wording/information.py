"""The information score in words."""

import math

from shrinklab.analytic.questions.information import ENOUGH_INFORMATION
from shrinklab.comparison.fit import Fit


def _shown(score: float) -> str:
    # A score just short of the threshold must not be rounded up to it.
    return (
        f"{min(score, ENOUGH_INFORMATION - 0.1):.1f}"
        if score < ENOUGH_INFORMATION
        else f"{math.floor(score):,}"
    )


def information_in_brief(plug_in: Fit) -> str:
    """One line; empty if the plug-in has no score."""
    score = plug_in.details.get("information")
    if score is None:
        return ""
    return f"Information score: {_shown(score)} (from {ENOUGH_INFORMATION} up, the spread is well known)."


def information_sentence(plug_in: Fit) -> str:
    """Empty if the plug-in has no score."""
    score = plug_in.details.get("information")
    if score is None:
        return ""
    opening = f"The information score is {_shown(score)}"
    if score >= ENOUGH_INFORMATION:
        return (
            f"{opening}. From {ENOUGH_INFORMATION} up the spread is known well enough to plug in; the score says "
            "nothing of the model's other assumptions."
        )
    return (
        f"{opening}, under the {ENOUGH_INFORMATION} at which the spread is known well enough to plug in without "
        "checking against full Bayes."
    )
