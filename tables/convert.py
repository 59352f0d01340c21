"""Each form of table: its impossible rows, its arrays, and what a reader should know about them."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from shrinklab.analytic.base import Array, InputError, Mask
from shrinklab.tables import effects, limits
from shrinklab.tables.cells import Column, Sheet, list_names, quoted

COUNTS = frozenset(
    [
        "successes",
        "trials",
        "count",
        "frequency",
        "events1",
        "events2",
        "nonevents1",
        "nonevents2",
        "n1",
        "n2",
    ]
)
_MAY_BE_INFINITE = ("se", "variance", "lower", "upper")
_NEVER_NEGATIVE = COUNTS | {"se", "variance", "sd1", "sd2", "exposure", "expected"}
_RATIOS = ("odds-ratio", "risk-ratio", "hazard-ratio", "lift", "ratio")
_WORDS = {"difference": "estimate", "log-ratio": "ratio", "smd": "standardised mean difference"}
_EXPOSURE_LIKE = re.compile(
    r"(?i)expos|expect|popul|duration|hours|days|weeks|months|years|miles|at.?risk|^(n|e|t|time|size|pop|offset)$"
)
_SPARSE_CELL = 5
_SMALL_ARM = 10
_OFF_CENTRE = 0.2


@dataclass(frozen=True)
class Remark:
    """A note or caution about some rows; `{rows}` in the text names them. Made if over `share` are."""

    rows: Mask
    text: str
    caution: bool = False
    share: float = 0.0
    refuses_alone: bool = False  # a table of nothing but such rows cannot be fitted


@dataclass(frozen=True)
class Units:
    """A form's arrays for every row of a sheet, and how to present them."""

    arrays: dict[str, Array]
    measure: str
    log_scale: bool = False
    null_value: float | None = None
    notes: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)
    remarks: list[Remark] = field(default_factory=list)


@dataclass(frozen=True)
class Roles:
    """The numbers of each role, with the cells that they came from."""

    sheet: Sheet
    columns: dict[str, Column]
    values: dict[str, Array]
    measure: str | None
    ci_level: float

    def refuse(self, bad: Mask, role: str, problem: str) -> None:
        self.sheet.refuse(bad, self.columns.get(role), problem)

    def name(self, role: str) -> str:
        return quoted(self.columns[role].name)


def check_magnitude(sheet: Sheet, column: Column, values: Array, *, infinite: bool = False) -> None:
    large = np.abs(values) > limits.MAX_MAGNITUDE
    if large.any():
        sheet.refuse(np.isinf(values) & (not infinite), column, "is infinite; it must be a finite number.")
        sheet.refuse(large & np.isfinite(values), column, f"is beyond {limits.MAX_MAGNITUDE:g}. Rescale it.")


def to_units(form: str, roles: Roles) -> Units:
    for role, column in roles.columns.items():
        values = roles.values[role]
        check_magnitude(roles.sheet, column, values, infinite=role in _MAY_BE_INFINITE)
        if role in _NEVER_NEGATIVE:
            roles.refuse(values < 0, role, "is negative, which is impossible here.")
        if role in COUNTS:
            # A count computed as a rate times a size may be off in its last digits.
            roles.values[role] = whole = np.rint(values)
            fractional = np.abs(values - whole) > 1e-9 + 1e-15 * whole
            roles.refuse(fractional, role, "is not a whole number, as a count must be.")
            roles.refuse(
                whole > limits.MAX_COUNT, role, f"is beyond the largest count, {limits.MAX_COUNT:g}."
            )
    return _CONVERTERS[form](roles)


def _binomial(roles: Roles) -> Units:
    successes, trials = roles.values["successes"], roles.values["trials"]
    roles.refuse(
        successes > trials, "successes", f"is more than the row's trials, in {roles.name('trials')}."
    )
    return Units(dict(roles.values), "proportion", remarks=[_no_information(trials == 0)])


def _poisson(roles: Roles) -> Units:
    arrays: dict[str, Array] = {
        role: roles.values[role] for role in ("count", "frequency") if role in roles.values
    }
    count = arrays["count"]
    role = next((role for role in ("exposure", "expected") if role in roles.values), None)
    if role is None:
        arrays["exposure"] = np.ones(len(count))
        note = "Every unit has exposure 1, as no column was named with --exposure or --expected."
        if likely := [name for name in roles.sheet.names if _EXPOSURE_LIKE.search(name)]:
            caution = f"{note} If {list_names(likely)} is the exposure, name it."
            return Units(arrays, "rate", cautions=[caution])
        return Units(arrays, "rate", notes=[note])
    arrays["exposure"] = exposure = roles.values[role]
    roles.refuse((exposure == 0) & (count > 0), role, "is impossible: the row has events but no exposure.")
    remarks = [_no_information(exposure == 0)]
    if role == "expected":
        note = f"Rates are observed over expected, with the expected counts in {roles.name(role)}."
        return Units(arrays, "observed over expected", null_value=1.0, notes=[note], remarks=remarks)
    both = "expected" in roles.values
    notes = (
        [f"Rates are per unit of {roles.name(role)}; --expected would use expected counts."] if both else []
    )
    return Units(arrays, "rate", notes=notes, remarks=remarks)


def _ridge(roles: Roles) -> Units:
    return Units(dict(roles.values), "coefficient", null_value=0.0)


def _estimate(roles: Roles) -> Units:
    role = "se" if "se" in roles.values else "variance"
    se = roles.values["se"] if role == "se" else np.sqrt(roles.values["variance"])
    if role == "se" and "variance" in roles.values:
        variance = roles.values["variance"]
        with np.errstate(invalid="ignore"):  # inf - inf, where the two agree
            apart = np.abs(se**2 - variance) > 2 * se * _rounding(se) + _rounding(variance) + 1e-6 * se**2
        roles.refuse(
            apart | (np.isinf(se) != np.isinf(variance)),
            "variance",
            f"is not the square of {roles.name('se')}: the two disagree. Choose with --se or --variance.",
        )
    note = f"Column {roles.name(role)} was used as the {'standard error' if role == 'se' else 'variance'}."
    return _normal(roles, roles.values["estimate"], se, role, roles.measure or "difference", note, [])


def _rounding(values: Array) -> Array:
    """How far rounding may have moved each value: half of its last decimal place, of one to six."""
    slack = np.zeros(len(values))
    for places in range(6, 0, -1):
        slack[np.round(values, places) == values] = 0.5 * 10.0**-places
    return slack


def _events(roles: Roles) -> Units:
    values, arms = roles.values, []
    for arm in "12":
        events, size, rest = values["events" + arm], values.get("n" + arm), values.get("nonevents" + arm)
        if size is None:
            size = events + values["nonevents" + arm]
        elif rest is not None:
            roles.refuse(events + rest != size, "n" + arm, "is not the arm's events plus its non-events.")
        roles.refuse(events > size, "events" + arm, "is more than the size of its arm.")
        arms += [events, size]
    measure = roles.measure or "odds-ratio"
    estimate, se = effects.from_events(measure, *arms)
    informative = np.isfinite(se)
    events, size = arms[0] + arms[2], arms[1] + arms[3]
    remarks = [
        Remark(
            ((events == 0) | (events == size)) & informative & (measure != "risk-difference"),
            "Both arms have no events, or nothing but events, in {rows}. Such a row says nothing of the ratio: "
            "its value comes only from the arms' sizes and the 0.5 added to each cell.",
            caution=True,
            refuses_alone=True,
        ),
        Remark(
            effects.has_zero_cell(*arms) & informative,
            "Because of a zero cell, 0.5 was added to all four cells of {rows}.",
        ),
        Remark(
            (effects.smallest_cell(*arms) < _SPARSE_CELL) & informative,
            f"An arm has fewer than {_SPARSE_CELL} events or non-events in {{rows}}. Such cells are too "
            "sparse for the normal approximation, on which plug-in and full Bayes rely: both may be biased.",
            caution=True,
        ),
    ]
    note = _two_arm_note(roles, measure, "events")
    return _normal(roles, estimate, se, "events1", measure, note, remarks)


def _means(roles: Roles) -> Units:
    values, measure = roles.values, roles.measure or "mean-difference"
    for size in ("n1", "n2"):
        roles.refuse(values[size] < 2, size, "is too few: a standard deviation needs at least 2.")
    roles.refuse((values["sd1"] == 0) & (values["sd2"] == 0), "sd1", "is zero in both arms: there is no se.")
    small = Remark(
        np.minimum(values["n1"], values["n2"]) < _SMALL_ARM,
        f"An arm has fewer than {_SMALL_ARM} members in {{rows}}. The standard errors there are rough, "
        "yet plug-in and full Bayes both take them as known.",
        caution=True,
        share=0.2,
    )
    estimate, se = effects.from_means(measure, **values)
    return _normal(roles, estimate, se, "sd1", measure, _two_arm_note(roles, measure, "mean"), [small])


def _two_arm_note(roles: Roles, measure: str, role: str) -> str:
    arms = f"{roles.name(role + '1')} against {roles.name(role + '2')}"
    return f"The {_in_words(measure)} of {arms} was computed (--measure)."


def _interval(roles: Roles) -> Units:
    lower, upper = roles.values["lower"], roles.values["upper"]
    roles.refuse(lower >= upper, "lower", f"is not below the interval's upper end, in {roles.name('upper')}.")
    measure, given = roles.measure or "difference", "estimate" in roles.columns
    estimate = roles.values["estimate"]
    if given:
        roles.refuse((estimate < lower) | (estimate > upper), "estimate", "lies outside its own interval.")
    if measure in _RATIOS:
        roles.refuse(lower <= 0, "lower", "is not positive, as a ratio must be. Are these logs (log-ratio)?")
        estimate, lower, upper = np.log(estimate) if given else estimate, np.log(lower), np.log(upper)
    lopsided = effects.off_centre(estimate, lower, upper) * given
    if roles.measure is None and given and not (lower <= 0).any():
        as_logs = effects.off_centre(np.log(estimate), np.log(lower), np.log(upper))
        if lopsided.mean() > max(0.03, 2 * as_logs.mean()):
            raise InputError(
                f"{roles.sheet.source}: the intervals around {roles.name('estimate')} are symmetric on the "
                "log scale, as those of ratios are. Say which: --measure ratio or --measure difference."
            )
    remark = Remark(
        lopsided > _OFF_CENTRE,
        "The interval is asymmetric about its estimate in {rows}, so a standard error taken from its width "
        "is rough. Check those rows, and --measure.",
        caution=True,
    )
    note = (
        f"Standard errors come from {roles.name('lower')} and {roles.name('upper')}, taken as "
        f"{100 * roles.ci_level:g}% normal intervals (--ci-level)."
    )
    se = effects.se_from_interval(lower, upper, roles.ci_level)
    return _normal(roles, estimate, se, "lower", measure, note, [remark])


def _normal(
    roles: Roles, estimate: Array, se: Array, blame: str, measure: str, note: str, remarks: list[Remark]
) -> Units:
    roles.refuse(se == 0, blame, "gives a standard error of zero; it must be positive.")
    roles.refuse(se < 1 / limits.MAX_MAGNITUDE, blame, "is too small to compute with. Rescale the table.")
    unknown = np.isinf(se)
    arrays = {"estimate": np.where(unknown, 0.0, estimate), "se": se}
    log_scale = measure in (*_RATIOS, "log-ratio")
    notes = [note, "Ratios are fitted on the log scale."] if log_scale else [note]
    return Units(
        arrays, _in_words(measure), log_scale, 0.0, notes, remarks=[*remarks, _no_information(unknown)]
    )


def _in_words(measure: str) -> str:
    return _WORDS.get(measure, measure.replace("-", " "))


def _no_information(rows: Mask) -> Remark:
    return Remark(rows, "There is no information in {rows}; such a unit gets the population's distribution.")


_CONVERTERS: dict[str, Callable[[Roles], Units]] = {
    "binomial": _binomial,
    "poisson": _poisson,
    "ridge": _ridge,
    "estimate": _estimate,
    "events": _events,
    "means": _means,
    "interval": _interval,
}
