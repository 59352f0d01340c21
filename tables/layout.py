"""Which form a table has, and which column plays which role in it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from shrinklab.analytic.base import InputError
from shrinklab.tables.cells import key, quoted
from shrinklab.tables.forms import (
    ESTIMATE,
    EVENTS,
    INTERVAL,
    MEANS,
    SAMPLE,
    Form,
    find_family,
    forms_of,
    known_roles,
)
from shrinklab.tables.header import AbsentColumn, Header, Wanted
from shrinklab.tables.names import USUAL_NAMES, usual_places
from shrinklab.tables.options import OPTION_NAMES, TableOptions, flag, listed, typed_flag
from shrinklab.tables.scales import RATIO_NAMES, RATIOS, is_log, is_log_ratio, may_be_ratio, spelt_measure

_OTHER_FORMS = (
    " A normal table gives --estimate with --se or --variance (--measure log-ratio for logs of ratios),"
    " with --lower and --upper, or with --sd and --n; --correlation with --n; or two arms' events"
    " (--events1, --n1, --events2, --n2) or means (--mean1, --sd1, --n1, and the same with 2)."
)
_ROWS = " With one row per individual, give --outcome and --unit."
_CHOICES = {"totals": ("drop", "keep"), "se_scale": ("log", "ratio"), "unmarked": ("percent", "fraction")}
_NEVER_GUESSED = ("weights",)  # a column of that name is as likely a predictor
_A_MEAN = re.compile("mean|average|avg")
_A_SIZE = re.compile(r"(?i)(?<![^\W_])(ni?|num|size)(?![^\W_])")


@dataclass(frozen=True)
class Layout:
    """A form, the place of each role's column, and the measure if an option or a name gives it."""

    form: Form
    places: dict[str, int]
    measure: str | None
    interval: dict[str, int] = field(default_factory=dict)  # unused beside an se, but it shows the scale


def check_options(family: str, options: TableOptions) -> None:
    kind, forms = find_family(family), forms_of(family, options)
    has_measures = any(form.measures for form in forms)
    applies = {role: any(role in form.roles for form in forms) for role in sorted(known_roles())} | {
        "outcome": not options.outcome or forms[0].of_individuals,
        "cluster": not options.cluster or kind.takes_covariates,
        "covariates": kind.takes_covariates,
        "predictors": not kind.rows_are_units,
        "categories": kind.takes_covariates or not kind.rows_are_units,
        "measure": has_measures,
        "se_scale": has_measures,
    }
    for name, allowed in applies.items():
        if not allowed and getattr(options, name, None) is not None:
            design = " with --outcome" if forms[0].of_individuals else ""
            raise InputError(f"{flag(name)} does not apply to the {family} family{design}.")
    if not 0 < options.ci_level < 1:
        raise InputError(f"--ci-level must lie between 0 and 1, as 0.95 does, not {options.ci_level}.")
    for name, choices in _CHOICES.items():
        if getattr(options, name) not in (None, *choices):
            raise InputError(f"{flag(name)} must be {' or '.join(choices)}, not {getattr(options, name)!r}.")
    if options.exposure and options.expected:
        raise InputError("Give --exposure or --expected, not both.")
    _allowed(forms, options)


def wanted_header(forms: Sequence[Form], options: TableOptions, outcomes: bool, by: str | None) -> Wanted:
    given = _given(forms, options)
    roles = {role for form in forms for role in form.roles} - set(given)
    names = [*roles, "unit", *given.values(), options.unit or "", options.cluster or "", by or ""]
    names += [*listed(options.covariates), *listed(options.predictors)]
    usual = (USUAL_NAMES.get(role, ()) for role in roles)

    def suffice(names: list[str]) -> bool:
        try:
            find_layout(Header.of_names(names), forms, options, outcomes)
        except InputError as error:
            return not isinstance(error, AbsentColumn)
        return True

    return Wanted(frozenset(key(str(name)) for name in names if name).union(*usual), suffice)


def find_layout(header: Header, forms: Sequence[Form], options: TableOptions, outcomes: bool) -> Layout:
    """The first of the forms that the options allow and the columns fill."""
    given = _given(forms, options)
    header.require([(name, flag(role)) for role, name in given.items() if name])
    places = {role: header.named(name, flag(role)) for role, name in given.items() if name}
    taken = list(places.values())
    if len(set(taken)) < len(taken):
        twice = [flag(role) for role, place in places.items() if taken.count(place) > 1]
        raise InputError(f"{' and '.join(twice)} name the same column.")

    def candidates(role: str) -> list[int]:
        if role in given:
            return [places[role]] if role in places else []
        return [] if role in _NEVER_GUESSED else usual_places(header, role, taken)

    def lacking(form: Form) -> list[tuple[str, ...]]:
        needs = (choices for choices in form.needs if outcomes or choices[0] != form.outcome)
        return [choices for choices in needs if not any(map(candidates, choices))]

    allowed = _allowed(forms, options)
    filled = [form for form in allowed if not lacking(form)]
    if not filled:
        nearest = max(allowed, key=lambda form: (len(form.needs) - len(lacking(form)), -len(form.needs)))
        rows = _ROWS if nearest.outcome not in (None, "y") and not nearest.left_to_family else ""
        raise _absent(header, lacking(nearest), (_OTHER_FORMS if len(forms) > 1 else "") + rows)
    estimates = candidates("estimate") if filled[0].measures else []
    name = header.names[estimates[0]] if len(estimates) == 1 else ""
    form, measure = _choose(filled, spelt_measure(options.measure), name, options, header.source)
    for choices in (*form.needs, *form.optional):
        if not any(role in places for role in choices):
            found = [role for role in choices if candidates(role)]
            # A role's own name settles it: a column "var" beside "se" need not be a variance.
            # Among an individual's columns, "n" or "total" could be anything.
            found = [role for role in found if role in header.places] or found * (not form.of_individuals)
            places |= {role: header.sole(candidates(role), _option(role)) for role in found}
    if form in (ESTIMATE, SAMPLE) and not given.keys() & {"se", "variance", "sd", "n"} and outcomes:
        _check_whose_spread(header, places, candidates("n"))
    ends = {role: candidates(role) for role in ("lower", "upper")} if form is ESTIMATE else {}
    interval = {role: at[0] for role, at in ends.items()} if all(len(at) == 1 for at in ends.values()) else {}
    return Layout(form, places, measure, interval)


def _option(role: str) -> str:
    return flag(role) if role in OPTION_NAMES else repr(role)


def _absent(header: Header, lacking: list[tuple[str, ...]], advice: str) -> AbsentColumn:
    flags = [" or ".join(map(flag, choices)) for choices in lacking if choices[0] in OPTION_NAMES]
    remedy = f" Name {'it' if len(flags) == 1 else 'them'} with {', and '.join(flags)}." if flags else ""
    return header.absent([" or ".join(map(repr, choices)) for choices in lacking], remedy + advice)


def _choose(
    filled: list[Form], measure: str | None, estimate: str, options: TableOptions, source: str
) -> tuple[Form, str | None]:
    """The form and measure to use, given the name of the estimate's column."""
    arms = [form for form in filled if form in (EVENTS, MEANS)]
    if arms and measure is not None:  # a measure that is asked for is computed
        return arms[0], measure
    if filled[:2] == [EVENTS, MEANS]:
        raise InputError(f"{source} has both events and means. Choose between them with --measure.")
    if filled[0] not in (ESTIMATE, INTERVAL):
        return filled[0], measure
    if is_log_ratio(estimate) and measure in (None, *RATIOS):
        return filled[0], "log-ratio"
    column, named = f"{source}: column {quoted(estimate)}", RATIO_NAMES.get(key(estimate))
    if (
        named
        and measure not in (None, named, "ratio", "difference")
        and (named != "ratio" or measure not in RATIOS)
    ):
        raise InputError(
            f"{column} does not hold what --measure {measure} names. If it holds ratios, use --measure {named}; "
            "if it holds anything else, --measure difference."
        )
    if INTERVAL in filled and not options.se_scale and (measure or named) in RATIOS and not is_log(estimate):
        return INTERVAL, measure or named
    in_doubt = is_log(estimate) or (measure != "ratio" and not may_be_ratio(estimate))
    if measure in RATIOS and in_doubt and not options.se_scale:
        raise InputError(
            f"{column} may hold ratios or their logs. For logs use --measure log-ratio; for ratios with the se of "
            f"their logs, --measure {measure} --se-scale log."
        )
    return filled[0], measure or (named or "ratio" if options.se_scale else None)


def _check_whose_spread(header: Header, places: dict[str, int], sizes: list[int]) -> None:
    """Beside a mean or a sample's size, a spread may be that of its members or that of its mean."""
    if "se" in places:
        return
    role = "sd" if "sd" in places else "variance"
    name, estimate = header.names[places[role]], key(header.names[places["estimate"]])
    sizes = sizes or [place for place, each in enumerate(header.names) if _A_SIZE.search(each)]
    if role == "sd":
        settled = _A_MEAN.search(estimate) or estimate not in {"estimate", *USUAL_NAMES["estimate"]}
    else:
        settled = key(name) in ("vi", "samplingvariance") or not (sizes or _A_MEAN.search(estimate))
    if not settled:
        size = header.reference(sizes[0]) if sizes else "COLUMN"
        raise InputError(
            f"{header.source}: column {quoted(name)} may be the spread of each unit's members, or that of its "
            f"estimate. For the members', use {typed_flag('--n', size)}; for the estimate's, "
            f"{typed_flag('--se' if role == 'sd' else '--variance', header.reference(places[role]))}."
        )


def _given(forms: Sequence[Form], options: TableOptions) -> dict[str, str]:
    """The columns that options name; "" says that no column plays the role."""
    roles = sorted({role for form in forms for role in form.roles})
    return {role: str(name) for role in roles if (name := getattr(options, role, None)) is not None}


def _allowed(forms: Sequence[Form], options: TableOptions) -> list[Form]:
    named = [role for role, name in _given(forms, options).items() if name]
    measure = spelt_measure(options.measure)
    allowed = [form for form in forms if set(named) <= set(form.roles) and measure in (None, *form.measures)]
    if not allowed:
        flags = [*map(flag, named), *([f"--measure {measure}"] if measure else [])]
        raise InputError(f"{', '.join(flags)} do not go together: they belong to different forms of table.")
    return allowed
