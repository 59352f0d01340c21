"""The scale of a column of estimates: differences, ratios or logs of ratios."""

import math
import re

from shrinklab.analytic.base import InputError
from shrinklab.tables.cells import key

EVENT_MEASURES = ("odds-ratio", "risk-ratio", "lift", "risk-difference")
MEAN_MEASURES = ("mean-difference", "smd")
ESTIMATE_MEASURES = ("difference", "ratio", "log-ratio", "hazard-ratio", *EVENT_MEASURES, *MEAN_MEASURES)
CORRELATION = "correlation"
MEASURES = (*ESTIMATE_MEASURES, CORRELATION)
RATIOS = ("odds-ratio", "risk-ratio", "hazard-ratio", "lift", "ratio")
RATIO_NAMES = {
    **dict.fromkeys(["or", "aor", "oddsratio"], "odds-ratio"),
    **dict.fromkeys(["rr", "riskratio", "relativerisk"], "risk-ratio"),
    **dict.fromkeys(["hr", "ahr", "hazardratio", "hazratio"], "hazard-ratio"),
    **dict.fromkeys(["ratio", "irr", "rateratio", "exp(coef)"], "ratio"),
}
LOG_RATIO_NAMES = frozenset(
    spelling.format(log, ratio)
    for log in ("log", "ln")
    for ratio in RATIO_NAMES
    for spelling in ("{}{}", "{}({})")
)
_SHORT_MEASURES = {
    "or": "odds-ratio",
    "rr": "risk-ratio",
    "hr": "hazard-ratio",
    "rd": "risk-difference",
    "md": "mean-difference",
}
# RevMan's "Effect Estimate" and Stata's "_ES" hold ratios or differences alike.
_MAY_BE_RATIO = re.compile(
    r"(?i:effect.?estimate|_?es|.*(odds|risk|hazard|rate).?ratio.*)|(.*[\W_])?(OR|RR|HR)([\W_].*)?"
)
_LOG = re.compile(r"(?i)(?<![a-z])(log|ln)")


def spelt_measure(measure: str | None) -> str | None:
    if measure is None:
        return None
    spelt = "-".join(measure.lower().replace("_", " ").split())
    spelt = _SHORT_MEASURES.get(spelt, spelt)
    if spelt not in MEASURES:
        raise InputError(f"--measure must be one of {', '.join(MEASURES)}, not {measure!r}.")
    return spelt


def may_be_ratio(name: str) -> bool:
    return key(name) in RATIO_NAMES or bool(_MAY_BE_RATIO.fullmatch(name) and not _LOG.search(name))


def natural_log_factor(name: str) -> float:
    """What turns a column of logs into natural logs. Fold changes are to base 2."""
    if "log10" in key(name):
        return math.log(10)
    return math.log(2) if "log2" in key(name) or key(name) in ("logfc", "lfc") else 1.0
