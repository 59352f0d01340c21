"""How to read a table. Each field is a Python keyword and a command-line flag."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any


def _option(help: str, panel: str, default: object = None) -> Any:
    return field(default=default, metadata={"help": help, "panel": panel})


_ANY, _FILE = "Columns", "Reading the file"
_EFFECT = "Normal family: computing the effect size"


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    """Which columns hold what, and how to settle an ambiguous file.

    `predictors` and `covariates` take "a,b" or a sequence of names.
    """

    unit: str | None = _option("Column of the units' labels.", _ANY)
    estimate: str | None = _option("Normal: column of estimates.", _ANY)
    se: str | None = _option("Normal: column of standard errors.", _ANY)
    variance: str | None = _option("Normal: column of sampling variances, in place of --se.", _ANY)
    covariates: str | None = _option("Normal: columns that explain the units' values, as a,b.", _ANY)
    successes: str | None = _option("Binomial: column of successes.", _ANY)
    trials: str | None = _option("Binomial: column of trials.", _ANY)
    count: str | None = _option("Poisson: column of event counts.", _ANY)
    exposure: str | None = _option("Poisson: column of time or size at risk (default: 1 each).", _ANY)
    expected: str | None = _option("Poisson: column of expected counts, for observed over expected.", _ANY)
    frequency: str | None = _option("Binomial, Poisson: column of how many units a row stands for.", _ANY)
    y: str | None = _option("Ridge: column of the response.", _ANY)
    predictors: str | None = _option("Ridge: predictors, as a,b (default: all but identifiers).", _ANY)

    measure: str | None = _option(
        "odds-ratio, risk-ratio, lift or risk-difference from events; mean-difference or smd from means; "
        "ratio or difference for an estimate with an interval; log-ratio for estimates that are logs.",
        _EFFECT,
    )
    events1: str | None = _option("Column of events in the treated arm.", _EFFECT)
    events2: str | None = _option("Column of events in the control arm.", _EFFECT)
    n1: str | None = _option("Column of the treated arm's size.", _EFFECT)
    n2: str | None = _option("Column of the control arm's size.", _EFFECT)
    nonevents1: str | None = _option("Column of non-events in the treated arm, in place of --n1.", _EFFECT)
    nonevents2: str | None = _option("Column of non-events in the control arm, in place of --n2.", _EFFECT)
    mean1: str | None = _option("Column of the treated arm's mean.", _EFFECT)
    mean2: str | None = _option("Column of the control arm's mean.", _EFFECT)
    sd1: str | None = _option("Column of the treated arm's standard deviation.", _EFFECT)
    sd2: str | None = _option("Column of the control arm's standard deviation.", _EFFECT)
    lower: str | None = _option("Column of the confidence intervals' lower ends.", _EFFECT)
    upper: str | None = _option("Column of the confidence intervals' upper ends.", _EFFECT)
    ci_level: float = _option("Confidence level of --lower and --upper.", _EFFECT, 0.95)

    drop_missing: bool = _option("Leave out rows with a missing value, and say which.", _FILE, False)
    sheet: str | None = _option("Workbook sheet, by name or by number from 1.", _FILE)
    decimal: str | None = _option("Decimal mark, point or comma, where the file leaves it open.", _FILE)
    totals: str | None = _option("drop or keep a row that looks like a total of the others.", _FILE)


def flag(name: str) -> str:
    """The command-line spelling of a field."""
    return "--" + name.replace("_", "-")


def listed(names: str | Sequence[str] | None) -> list[str]:
    """The names in "a,b" or in a sequence."""
    if names is None:
        return []
    parts = names.split(",") if isinstance(names, str) else map(str, names)
    return [part.strip() for part in parts if part.strip()]
