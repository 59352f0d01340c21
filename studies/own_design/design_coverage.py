"""Would the plug-in cover, with this table's sample sizes? The divergence study, for a user's own design."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from shrinklab.analytic.base import InputError, NotApplicable
from shrinklab.analytic.likelihoods.base import Likelihood, UnitLikelihood
from shrinklab.analytic.likelihoods.binomial import Binomial
from shrinklab.analytic.likelihoods.counts import Counts
from shrinklab.analytic.likelihoods.regression import Ridge
from shrinklab.analytic.methods import find_method, fit
from shrinklab.analytic.posterior import tail_of
from shrinklab.studies.divergence.scenarios import (
    Coefficients,
    Scenario,
    Units,
    estimated_shrinkage,
    shrinkage_under,
    standardised,
)
from shrinklab.studies.divergence.scoring import FULL_BAYES, ORACLE, SCORED_UNITS, Plan, Scores, paired, score
from shrinklab.studies.measures import mean_row, ratio_row
from shrinklab.studies.own_design.coverage_result import CoverageResult, OwnSpread
from shrinklab.tables.options import listed
from shrinklab.tables.table import Source, Table, TableOptions, load_table

SHRINKAGES = (0.99, 0.95, 0.85, 0.7, 0.5, 0.3, 0.1)
MOST_UNITS = 100_000
FEWEST_REPLICATES, MOST_REPLICATES = 10, 100_000
USUAL_METHODS = {
    "normal": ("raw", "moments", "ml", "morris"),
    "binomial": ("raw", "moments"),
    "poisson": ("raw", "moments"),
    "ridge": ("raw", "gcv"),
}
_ASSUMED_PROPORTION, _ASSUMED_EVENTS = 0.1, 10
_MOST_SPARE_ROWS = 1000
_SLOW_METHODS = ("bootstrap", "npmle", "loo")
_OUTCOMES = ("estimate", "successes", "count", "y")


def coverage(
    table: Source | Table,
    family: str,
    *,
    level: float = 0.95,
    replicates: int | None = None,
    methods: str | Sequence[str] | None = None,
    mean: float | None = None,
    seed: int = 0,
    progress: Callable[[str], object] | None = None,
    **table_options: Any,
) -> CoverageResult:
    """Simulate tables like this one over a range of true spreads, and score each method on them.

    Parameters
    ----------
    table
        A DataFrame, a path or a loaded `Table`. Only its standard errors, trials, exposures or predictors
        are needed. Outcomes, if present, place the table's own spread among the others.
    family
        "normal", "binomial", "poisson" or "ridge".
    level
        Of the intervals.
    replicates
        Tables simulated at each spread. By default as many as take a few seconds in all.
    methods
        Those to score beside the usual plug-in, full Bayes and the oracle.
    mean
        Binomial and Poisson: the true mean rate. By default the table's own.
    seed
        Decides every random number.
    progress
        Called with a short status text before each spread.
    **table_options
        The fields of `TableOptions`.
    """
    tail_of(level)
    if replicates is not None and not FEWEST_REPLICATES <= replicates <= MOST_REPLICATES:
        raise InputError(
            f"replicates must be from {FEWEST_REPLICATES} to {MOST_REPLICATES:,}, not {replicates}"
        )
    if seed < 0:
        raise InputError(f"seed must be 0 or more, not {seed}")
    loaded = _load(table, family, table_options)
    chosen = _methods(loaded.data, methods)
    notes = [*loaded.notes, *loaded.cautions]
    # A table without outcomes is read as all zeros, and true zeros say as little of the spread.
    observed = any(loaded.arrays[name].any() for name in _OUTCOMES if name in loaded.arrays)
    design = _design(loaded.data, notes)
    centre, assumption = _true_mean(loaded, observed, mean)
    own = _own_spread(_by_rarer_outcome(loaded.data), level, notes) if observed else None
    if isinstance(design, Binomial):
        # Every measure is the same for failures as for successes, and true rates near 1 would round to 1.
        centre = min(centre, 1 - centre)
    plan = _plan(design, chosen, level, replicates)

    sweep = sorted({*SHRINKAGES, *([own.shrinkage] if own else [])}, reverse=True)
    rows: list[dict[str, object]] = []
    for step, shrinkage in enumerate(sweep, 1):
        if progress is not None:
            progress(f"Simulating spread {step} of {len(sweep)}")
        rng = np.random.default_rng([seed, round(shrinkage * 1e9)])
        scenario = _scenario(design, shrinkage, centre)
        scores = score(scenario, plan, rng)
        variance = _scenario(loaded.data, shrinkage, centre).variance
        place = {
            "spread": np.sqrt(variance),
            "shrinkage": shrinkage,
            "own": own is not None and shrinkage == own.shrinkage,
        }
        # A ridge design with fewer rows has larger coefficients and errors, in proportion.
        rows += [place | row for row in _rows(scores, variance / scenario.variance)]
    if methods is not None:
        notes += [f"Left out {method}: {reason}." for method, reason in scores.left_out.items()]
    return CoverageResult(pd.DataFrame(rows), loaded, level, seed, own, tuple(assumption), tuple(notes))


def _load(table: Source | Table, family: str, options: dict[str, Any]) -> Table:
    if not isinstance(table, Table):
        return load_table(table, family, TableOptions(**options), outcomes=False)
    if table.family != family or options:
        raise InputError(f"this table is already read, as {table.family}: give that family and no options")
    return table


def _methods(data: Likelihood, wanted: str | Sequence[str] | None) -> list[str]:
    names = USUAL_METHODS[data.name] if wanted is None else listed(wanted)
    for name in names:
        if name == "fixed" or name.startswith("mcmc"):
            twin = "the oracle is Bayes with the true prior" if name == "fixed" else "exact is full Bayes"
            raise InputError(f"coverage does not simulate {name}; {twin}")
        if name != ORACLE:
            find_method(name, data.name)
    return [name for name in dict.fromkeys([*names, data.plug_in, FULL_BAYES]) if name != ORACLE]


def _design(data: Likelihood, notes: list[str]) -> Likelihood:
    """One row for each unit that carries information, or evenly chosen ones if there are too many."""
    if isinstance(data, Ridge):
        return _fewer_rows(data, notes)
    assert isinstance(data, UnitLikelihood)
    data.require_estimable()
    order = np.argsort(data.precision[0], kind="stable")
    reached = np.cumsum(data.weight[0, order])
    count = int(min(reached[-1], MOST_UNITS))
    if count < reached[-1]:
        notes.append(
            f"Simulated {count:,} of the {reached[-1]:,.0f} units, spread evenly over their sizes. With all "
            "of them the plug-in would be at least as close to full Bayes."
        )
    rows = order[np.searchsorted(reached, (np.arange(count) + 0.5) * reached[-1] / count)]
    return data.select(rows, np.ones(count))


def _fewer_rows(data: Ridge, notes: list[str]) -> Ridge:
    """Further rows only sharpen the noise level, so a tall design gives way to one with its correlations."""
    spectrum, rows = data.spectrum, data.n_units + _MOST_SPARE_ROWS
    if data.n_rows <= rows:
        return standardised(spectrum.predictors[0])
    notes.append(
        f"Simulated {rows:,} rows that have the correlations and information of all {data.n_rows:,}."
    )
    noise = np.random.default_rng(0).standard_normal((rows, data.n_units))
    basis = np.linalg.qr(noise - noise.mean(axis=0)).Q
    return standardised((basis * spectrum.singular[0]) @ spectrum.loadings[0].T)


def _true_mean(table: Table, observed: bool, given: float | None) -> tuple[float, list[str]]:
    """The mean of the true values, and a sentence on it where the results depend on it."""
    data = table.data
    if not isinstance(data, Counts):
        if given is not None:
            raise InputError(f"mean is for binomial and poisson; {data.name} results do not depend on it")
        return 0.0, []
    binomial = data.name == "binomial"
    if given is not None:
        highest = 1.0 if binomial else 1e12 / data.precision_range[1][0]
        if not 0 < given < highest:
            raise InputError(f"mean must be above 0 and below {highest:g}, not {given}")
        return given, [f"The true mean rate is taken as {given:.3g}, as given."]
    if observed:
        # Half a failure keeps a table of nothing but successes off the boundary.
        pooled = float(np.minimum(data.pooled, 1 - 0.5 / data.total_size if binomial else np.inf)[0])
        return pooled, [f"The true mean rate is taken as the table's own, {pooled:.3g}."]
    usual = 1.0 if table.null_value else _ASSUMED_EVENTS / float(data.typical_precision[0])
    assumed = _ASSUMED_PROPORTION if binomial else usual
    return assumed, [
        f"No events were read from the table, so the true mean rate is assumed to be {assumed:.3g}, or "
        f"{assumed * data.typical_precision[0]:.3g} events in a typical unit. Set it with --mean."
    ]


def _by_rarer_outcome(data: Likelihood) -> Likelihood:
    """So that a table and its mirror image get the same digits, and so the same random numbers."""
    if isinstance(data, Binomial) and data.pooled[0] > 0.5:
        return Binomial(data.precision[0] - data.events[0], data.precision[0], data.frequency[0])
    return data


def _own_spread(data: Likelihood, level: float, notes: list[str]) -> OwnSpread | None:
    try:
        full_bayes, plug_in = fit(data, FULL_BAYES), fit(data, data.plug_in)
    except NotApplicable as reason:
        notes.append(f"The table's own spread is not shown: {reason}.")
        return None
    assert full_bayes.learnt is not None and full_bayes.learnt.even_sample is not None
    sample = {name: values[None] for name, values in full_bayes.learnt.even_sample(0).items()}
    ends = np.quantile(shrinkage_under(data, sample), [tail_of(level), 0.5, 1 - tail_of(level)])
    least, median, most = map(float, np.clip(ends, 1e-9, 1 - 1e-9))
    return OwnSpread(median, least, most, float(estimated_shrinkage(plug_in)[0]))


def _plan(design: Likelihood, methods: list[str], level: float, replicates: int | None) -> Plan:
    """Large tables get fewer replicates, with more units scored in each."""
    work = design.n_units
    if isinstance(design, Ridge):
        work += design.n_rows * (design.n_units + 20) // 100
    many = int(np.clip(8000 / np.sqrt(work), 2 * FEWEST_REPLICATES, 1000))
    few = int(np.clip(1000 / np.sqrt(work), FEWEST_REPLICATES, 150))
    slow = {*_SLOW_METHODS, *([FULL_BAYES] if isinstance(design, Counts) or work > 1000 else [])}
    tables = {method: replicates or (few if method in slow else many) for method in methods}
    return Plan(tables, level=level, scored_units=max(SCORED_UNITS, 3600 // min(tables.values())))


def _scenario(design: Likelihood, shrinkage: float, mean: float) -> Scenario[Likelihood]:
    if isinstance(design, Ridge):
        return Coefficients(design, shrinkage)
    assert isinstance(design, UnitLikelihood)
    return Units(design, shrinkage, mean=mean)


def _rows(scores: Scores, error_scale: float) -> Iterator[dict[str, object]]:
    for method, measures in scores.values.items():
        error = measures["squared error"]
        found = {
            name: mean_row(method, name, measures.get(name.replace("_", " "), [np.nan]))
            for name in ("coverage", "extreme_coverage", "at_boundary")
        } | {
            "squared_error": mean_row(method, "", error_scale * error),
            "relative_error": ratio_row(method, "", *paired(error, scores.values[ORACLE]["squared error"])),
        }
        row: dict[str, object] = {"method": method}
        for name, each in found.items():
            row |= {name: each["value"], f"{name}_mcse": each["mcse"]}
        yield row | {"replicates": len(error), "failures": int(np.isnan(error).sum())}
