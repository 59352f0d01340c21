"""The names that other programs give to each role's column, as keys."""

from collections.abc import Sequence

from shrinklab.tables.cells import key
from shrinklab.tables.header import Header
from shrinklab.tables.scales import LOG_RATIO_NAMES, RATIO_NAMES

_ARMS = ("e t trt treat treated treatment exp experimental intervention", "c ctl ctrl control placebo")


def _arm(quantities: str, arm: int) -> str:
    """Names such as events_treated, control_n and meta's event.e."""
    sides = _ARMS[arm - 1].split()
    names = [quantity + side for quantity in quantities.split() for side in (*sides, str(arm))]
    names += [side + quantity for quantity in quantities.split() for side in sides if len(side) > 1]
    return " ".join(names)


def _bound(sides: str) -> str:
    """Names such as ci_lower, lower_95 and 95% CI lower."""
    kinds = [level + kind for level in ("", "95", "95%") for kind in ("", "ci", "cl", "confidenceinterval")]
    return " ".join(f"{side}{kind} {kind}{side}" for side in sides.split() for kind in kinds if kind)


USUAL_NAMES = {
    role: frozenset(names.split())
    for role, names in {
        "estimate": "estimates yi y te es est effect effectsize effectestimate mean beta coef coefficient md smd "
        "log2foldchange " + " ".join([*RATIO_NAMES, *LOG_RATIO_NAMES]),
        "se": "sei sete sees sem stderr stderror standarderror sebeta betase lfcse se(coef) selogor selogrr "
        "seloghr log(or)se",
        "variance": "vi var samplingvariance",
        "sd": "std stdev stddev standarddeviation",
        "n": "count size nobs samplesize ni",
        "correlation": "ri r cor corr",
        "lower": "cilb cistart conflow lcl lci lb l95 orlb rrlb hrlb " + _bound("lower low"),
        "upper": "ciub ciend confhigh ucl uci ub u95 orub rrub hrub " + _bound("upper high"),
        "events1": "ai tpos " + _arm("event events", 1),
        "events2": "ci cpos " + _arm("event events", 2),
        "nonevents1": "bi tneg",
        "nonevents2": "di cneg",
        "n1": "n1i " + _arm("n total", 1),
        "n2": "n2i " + _arm("n total", 2),
        "mean1": "m1i m1 " + _arm("mean", 1),
        "mean2": "m2i m2 " + _arm("mean", 2),
        "sd1": "sd1i " + _arm("sd", 1),
        "sd2": "sd2i " + _arm("sd", 2),
        "successes": "success xi events hits conversions",
        "trials": "ni n total attempts",
        "count": "counts xi events observed",
        "exposure": "exposures ti persontime personyears pyears",
        "frequency": "freq",
    }.items()
}


def usual_places(header: Header, role: str, taken: Sequence[int] = ()) -> list[int]:
    """The columns that bear the role's own name or, if none does, a usual one."""
    computed = ["yi"] if role == "estimate" else []  # metafor adds it beside the columns it came from
    for names in ([key(role)], computed, USUAL_NAMES.get(role, ())):
        if found := [at for name in names for at in header.places.get(name, ()) if at not in taken]:
            return sorted(found)
    return []
