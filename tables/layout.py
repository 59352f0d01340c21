"""Which column plays which part: the forms that each family's table can take, and the usual names."""

from collections.abc import Sequence
from dataclasses import dataclass

from shrinklab.analytic.base import InputError
from shrinklab.tables.cells import key, list_names, quoted
from shrinklab.tables.options import TableOptions, flag, listed
from shrinklab.tables.reading import Wanted


@dataclass(frozen=True)
class Form:
    """One way to lay out a family's table. Each of `needs` lists roles, of which one must be present."""

    name: str
    needs: tuple[tuple[str, ...], ...]
    optional: tuple[tuple[str, ...], ...] = ()
    measures: tuple[str, ...] = ()  # the first is the default

    @property
    def roles(self) -> tuple[str, ...]:
        return tuple(role for choices in (*self.needs, *self.optional) for role in choices)


def _each(roles: str) -> tuple[tuple[str, ...], ...]:
    return tuple(tuple(choices.split("|")) for choices in roles.split())


_EVENT_MEASURES = ("odds-ratio", "risk-ratio", "lift", "risk-difference")
_MEAN_MEASURES = ("mean-difference", "smd")
_ESTIMATE = Form("estimate", _each("estimate se|variance"), measures=("difference", "log-ratio"))
_INTERVAL = Form(
    "interval",
    _each("estimate lower upper"),
    measures=("difference", "ratio", "log-ratio", "hazard-ratio", *_EVENT_MEASURES, *_MEAN_MEASURES),
)
_EVENTS = Form("events", _each("events1 n1|nonevents1 events2 n2|nonevents2"), measures=_EVENT_MEASURES)
_MEANS = Form("means", _each("mean1 sd1 n1 mean2 sd2 n2"), measures=_MEAN_MEASURES)
FORMS = {
    "normal": (_ESTIMATE, _INTERVAL, _EVENTS, _MEANS),
    "binomial": (Form("binomial", _each("successes trials"), _each("frequency")),),
    "poisson": (Form("poisson", _each("count"), _each("exposure|expected frequency")),),
    "ridge": (Form("ridge", _each("y")),),
}
OUTCOMES = ("estimate", "successes", "count", "y")
_ROLES = sorted({role for forms in FORMS.values() for form in forms for role in form.roles})
_OTHER_OPTIONS = {"normal": ("covariates", "measure"), "ridge": ("predictors",)}
_OTHER_FORMS = (
    " A normal table gives --estimate with --se or --variance (--measure log-ratio for logs of ratios),"
    " or with --lower and --upper; or two arms' events (--events1, --n1, --events2, --n2) or means"
    " (--mean1, --sd1, --n1, and the same with 2)."
)
_SHORT_MEASURES = {
    "or": "odds-ratio",
    "rr": "risk-ratio",
    "hr": "hazard-ratio",
    "rd": "risk-difference",
    "md": "mean-difference",
}
_RATIO_NAMES = {
    **dict.fromkeys(["or", "oddsratio"], "odds-ratio"),
    **dict.fromkeys(["rr", "riskratio", "relativerisk"], "risk-ratio"),
    **dict.fromkeys(["hr", "hazardratio"], "hazard-ratio"),
    **dict.fromkeys(["ratio", "irr", "rateratio"], "ratio"),
}


def _arm(quantities: str, arm: int) -> str:
    """Names such as events_treated, control_n and meta's event.e."""
    sides = ("e t trt treat treated treatment exp", "c ctl ctrl control placebo")[arm - 1].split()
    names = [quantity + side for quantity in quantities.split() for side in (*sides, str(arm))]
    names += [side + quantity for quantity in quantities.split() for side in sides if len(side) > 1]
    return " ".join(names)


_USUAL_NAMES = {
    role: frozenset(names.split())
    for role, names in {
        "estimate": "estimates yi y te est effect effectsize mean beta coef coefficient md smd logor logrr "
        "loghr " + " ".join(_RATIO_NAMES),
        "se": "sei sete sem stderr stderror standarderror",
        "variance": "vi var samplingvariance",
        "lower": "cilb cilower lowerci cilow conflow lcl lci lb orlb rrlb hrlb "
        "lower95%ci 95%cilower lower95ci lower95%",
        "upper": "ciub ciupper upperci cihigh confhigh ucl uci ub orub rrub hrub "
        "upper95%ci 95%ciupper upper95ci upper95%",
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


@dataclass(frozen=True)
class Layout:
    """A form, the position of each role's column, and the measure if an option or a name gives it."""

    form: str
    places: dict[str, int]
    measure: str | None


class _Absent(InputError):
    """A needed column is not there, so this row or sheet is not the header."""


class Header:
    """A table's column names, searched without regard to case, spacing or punctuation."""

    def __init__(self, names: Sequence[str], source: str) -> None:
        self.names, self.source = list(names), source
        self.places: dict[str, list[int]] = {}
        for place, name in enumerate(names):
            self.places.setdefault(key(name), []).append(place)

    def named(self, name: str, option: str) -> int:
        """The column that the user named with `option`."""
        places = self.places.get(key(name), [])
        if not places:
            raise self.absent(f"{quoted(name)} ({option})")
        return self._sole([place for place in places if self.names[place] == name] or places, option)

    def several(self, names: str | Sequence[str], option: str) -> list[int]:
        whole = isinstance(names, str) and key(names) in self.places  # one name with a comma in it
        parts = [str(names)] if whole else listed(names)
        return list(dict.fromkeys(self.named(name, option) for name in parts))

    def usual(self, role: str, taken: Sequence[int] = ()) -> list[int]:
        """The columns that bear the role's own name or, if none does, a usual one."""
        computed = ["yi"] if role == "estimate" else []  # metafor adds it beside the columns it came from
        for names in ([role], computed, _USUAL_NAMES.get(role, ())):
            if found := [at for name in names for at in self.places.get(name, ()) if at not in taken]:
                return sorted(found)
        return []

    def sole(self, role: str, taken: Sequence[int] = ()) -> int:
        return self._sole(self.usual(role, taken), flag(role))

    def _sole(self, places: list[int], option: str) -> int:
        if len(places) > 1:
            names = [self.names[place] for place in places]
            remedy = f"Choose one with {option}." if len(set(names)) > 1 else "Rename one."
            raise InputError(f"{self.source} has several columns for {option}: {list_names(names)}. {remedy}")
        return places[0]

    def absent(self, what: str, remedy: str = "") -> InputError:
        return _Absent(
            f"{self.source} has no column {what}. Its columns are {list_names(self.names)}.{remedy}"
        )


def check_options(family: str, options: TableOptions) -> None:
    if family not in FORMS:
        raise InputError(f"There is no family {family!r}. Choose one of {', '.join(FORMS)}.")
    own = {*_OTHER_OPTIONS.get(family, ()), *(role for form in FORMS[family] for role in form.roles)}
    for name in (*_ROLES, "covariates", "measure", "predictors"):
        if name not in own and getattr(options, name) is not None:
            raise InputError(f"{flag(name)} does not apply to the {family} family.")
    if not 0 < options.ci_level < 1:
        raise InputError(f"--ci-level must lie between 0 and 1, as 0.95 does, not {options.ci_level}.")
    if options.totals not in (None, "drop", "keep"):
        raise InputError(f"--totals must be drop or keep, not {options.totals!r}.")
    if options.exposure and options.expected:
        raise InputError("Give --exposure or --expected, not both.")
    _forms(family, options)


def wanted_header(family: str, options: TableOptions, outcomes: bool, by: str | None) -> Wanted:
    roles = {role for form in FORMS[family] for role in form.roles}
    names = [*roles, "unit", *_given(options).values(), options.unit or "", by or ""]
    names += [*listed(options.covariates), *listed(options.predictors)]
    usual = (_USUAL_NAMES.get(role, ()) for role in roles)

    def suffice(names: list[str]) -> bool:
        try:
            find_layout(Header(names, ""), family, options, outcomes)
        except InputError as error:
            return not isinstance(error, _Absent)
        return True

    return Wanted(frozenset(key(str(name)) for name in names if name).union(*usual), suffice)


def find_layout(header: Header, family: str, options: TableOptions, outcomes: bool) -> Layout:
    """The first of the family's forms that the options allow and the columns fill."""
    given = _given(options)
    places = {role: header.named(name, flag(role)) for role, name in given.items() if name}
    taken = list(places.values())
    if len(set(taken)) < len(taken):
        twice = [flag(role) for role, place in places.items() if taken.count(place) > 1]
        raise InputError(f"{' and '.join(twice)} name the same column.")

    def present(role: str) -> bool:
        return role in places or (role not in given and bool(header.usual(role, taken)))

    def lacking(form: Form) -> list[tuple[str, ...]]:
        needs = (choices for choices in form.needs if outcomes or choices[0] not in OUTCOMES)
        return [choices for choices in needs if not any(map(present, choices))]

    forms, measure = _forms(family, options), _measure(options)
    filled = [form for form in forms if not lacking(form)]
    if not filled:
        nearest = max(forms, key=lambda form: (len(form.needs) - len(lacking(form)), -len(form.needs)))
        choices = lacking(nearest)[0]
        remedy = f" Name it with {' or '.join(map(flag, choices))}."
        raise header.absent(" or ".join(map(repr, choices)), remedy + (family == "normal") * _OTHER_FORMS)
    estimates = [places["estimate"]] if "estimate" in places else header.usual("estimate", taken)
    name = header.names[estimates[0]] if len(estimates) == 1 else ""
    form, measure = _choose(filled, measure, name, header.source)
    for choices in (*form.needs, *form.optional):
        if not any(role in places for role in choices):
            found = [role for role in choices if present(role)]
            # A role's own name settles it: a column "var" beside "se" need not be a variance.
            found = [role for role in found if role in header.places] or found
            places |= {role: header.sole(role, taken) for role in found}
    return Layout(form.name, places, measure)


def _choose(filled: list[Form], measure: str | None, estimate: str, source: str) -> tuple[Form, str | None]:
    """The form and measure to use, given the name of the estimate's column."""
    ratio = _RATIO_NAMES.get(key(estimate))
    if measure is not None:
        form = filled[-1] if filled[0] is _INTERVAL else filled[0]  # a measure that is asked for is computed
        if (
            form is _INTERVAL
            and ratio not in (None, "ratio", measure)
            and measure not in ("ratio", "difference")
        ):
            raise InputError(
                f"{source}: column {quoted(estimate)} does not hold what --measure {measure} names."
            )
        return form, measure
    if ratio and _INTERVAL in filled:
        return _INTERVAL, ratio
    if ratio and filled[0] is _ESTIMATE:
        raise InputError(
            f"{source}: column {quoted(estimate)} looks like a ratio, whose se may or may not be on the log "
            "scale. Give its interval (--lower, --upper), or logs with --measure log-ratio, or fit it as it "
            "stands with --measure difference."
        )
    if filled == [_EVENTS, _MEANS]:
        raise InputError(f"{source} has both events and means. Choose between them with --measure.")
    return filled[0], None


def _given(options: TableOptions) -> dict[str, str]:
    """The columns that options name; "" says that no column plays the role."""
    return {role: str(name) for role in _ROLES if (name := getattr(options, role)) is not None}


def _measure(options: TableOptions) -> str | None:
    if options.measure is None:
        return None
    measure = "-".join(options.measure.lower().replace("_", " ").split())
    measure = _SHORT_MEASURES.get(measure, measure)
    if measure not in _INTERVAL.measures:
        raise InputError(
            f"--measure must be one of {', '.join(_INTERVAL.measures)}, not {options.measure!r}."
        )
    return measure


def _forms(family: str, options: TableOptions) -> list[Form]:
    named, measure = [role for role, name in _given(options).items() if name], _measure(options)
    forms = [
        form for form in FORMS[family] if set(named) <= set(form.roles) and measure in (None, *form.measures)
    ]
    if not forms:
        flags = [*map(flag, named), *([f"--measure {measure}"] if measure else [])]
        raise InputError(f"{', '.join(flags)} do not go together: they belong to different forms of table.")
    return forms
