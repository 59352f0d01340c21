"""Assemble a divergence study from one family's sweep: its description, findings and tables."""

from collections.abc import Iterator

import pandas as pd

from shrinklab.studies import theory
from shrinklab.studies.divergence import heat_maps, summaries
from shrinklab.studies.divergence.populations import TRUE_SHAPES
from shrinklab.studies.divergence.scoring import EXACT, SCORED_UNITS, label
from shrinklab.studies.divergence.summaries import with_error
from shrinklab.studies.divergence.sweeps import OTHER_SHAPES, RIVALS, RULE, Sweep
from shrinklab.studies.study import Study, select

_DATA = (
    "True values are drawn afresh for each table. Shrinkage is how far the true prior pulls a typical unit "
    "towards the mean; 1 is no spread at all. The shape cells keep the variance and leave the family: "
    + "; ".join(f"{shape} ({TRUE_SHAPES[shape]})" for shape in OTHER_SHAPES)
    + "."
)
_METHODS = (
    "Beside them: raw (no shrinkage), the oracle (Bayes with the true prior), and exact (full Bayes by "
    "quadrature) under the default hyperprior and three others. The pymc cells refit tables with NUTS."
)
_MEASURES = (
    "Squared error; coverage and width of 95% intervals, overall and for the extreme unit, which the oracle "
    "puts farthest from the mean; shift from full Bayes, in its sds; the shares of fits at the boundary and "
    "of tables that diverge; and the share of the truly top tenth found. Overall coverage is that of up to "
    f"{SCORED_UNITS} random units per table. Fast methods get up to `most` tables, as many as a discarded "
    "pilot asks for; full Bayes and other costly methods get the first `paired`; widths, and verdicts on "
    "other methods than the headline plug-in, get the first `detailed`. Each row states its own replicates."
)
_ERROR = "squared error over full Bayes"


def divergence_study(sweep: Sweep, *, name: str, title: str, aim: str, data: str, methods: str) -> Study:
    """`data` and `methods` say what is particular to the family."""
    return Study(
        name=name,
        title=title,
        aim=aim,
        data=f"{data} {_DATA}",
        methods=f"{methods} {_METHODS}",
        measures=_MEASURES,
        experiments=sweep.experiments(),
        figures=heat_maps.figures,
        findings=findings,
        tables=tables,
    )


def _end(rows: pd.DataFrame, highest: bool = False) -> str:
    """The lowest or highest value of some rows, and its cell."""
    row = rows.sort_values("value", ascending=not highest).iloc[0]
    return f"{with_error(row['value'], row['mcse'])} ({row['units']} units, shrinkage {row['shrinkage']:g})"


def findings(table: pd.DataFrame) -> Iterator[str]:
    plug_in, mapped = summaries.plug_in_of(table), select(table, kind="map")
    reached = summaries.frontier(table).dropna()
    needs = ", ".join(
        f"{units:,} at {shrinkage:g}" for shrinkage, units, _ in reached.itertuples(index=False)
    )
    yield f"Units that make the {plug_in} plug-in safe, by shrinkage: {needs or 'none of those tried'}."

    covered = select(mapped, measure="coverage")
    yield (
        f"On the map its 95% intervals cover as little as {_end(select(covered, method=plug_in))}. The "
        f"lowest for full Bayes is {_end(select(covered, method=EXACT))}. ± is one Monte Carlo standard error."
    )
    record = select(summaries.rule_record(table), threshold=RULE)
    on_map = select(record, design="map")
    coverage, diverges = map(with_error, on_map["value"], on_map["mcse"])
    worst = select(record, measure="diverges").sort_values("value").iloc[-1]
    exception = f" With {worst['design']}, that share is {with_error(worst['value'], worst['mcse'])}."
    yield (
        f"Among the map's tables whose own estimate gives units × (1 − shrinkage)² ≥ {RULE}, its coverage is "
        f"{coverage} and the share that diverge is {diverges}."
    ) + (exception if worst["value"] > summaries.MOST_DIVERGING else "")
    errors = select(table, method=plug_in, measure=_ERROR)
    yield (
        f"Its squared error is up to {_end(select(errors, kind='map'), highest=True)} times that of full "
        f"Bayes on the map. With no spread at all the ratio falls to "
        f"{_end(select(errors, kind='no spread'))}."
    )
    corrected = select(table, kind="corrections", measure="coverage")
    lowest = "; ".join(
        f"{label(method)} {_end(select(corrected, method=method))}"
        for method in (plug_in, "morris", "bootstrap", EXACT)
        if method in set(corrected["method"])
    )
    yield f"Lowest coverage in the cells that try the corrections: {lowest}."

    shaped = select(table, kind="shape", method=EXACT)
    yield (
        "When the true prior has another shape, full Bayes covers the most extreme unit as rarely as "
        f"{_end(select(shaped, measure='extreme coverage'))}, while its overall coverage stays at or above "
        f"{_end(select(shaped, measure='coverage'))}."
    )
    shifts = select(table, kind="hyperpriors", measure="largest shift")
    own, rivals = select(shifts, method=plug_in), shifts[shifts["method"].isin(RIVALS)]
    yield (
        f"A table's largest shift from full Bayes averages up to {_end(own, highest=True)} sds for the "
        f"plug-in, and up to {_end(rivals, highest=True)} for full Bayes under another hyperprior."
    )
    checks = summaries.sampler_record(table).set_index("measure")
    count, gap = checks["tables"].iloc[0], checks["highest"]["largest shift"]
    yield (
        f"Of {count} tables refitted with PyMC, {count * checks['mean']['passed']:.0f} passed every check. "
        f"No unit's mean differs from the quadrature's by more than {gap:.3f} sds."
    )
    yield theory.agreement(table)


def tables(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    corrections = select(table, kind="corrections")
    frontier = summaries.frontier(table).astype("string").fillna("none tried")
    found = {f"The frontier: the plug-in is safe where {summaries.SAFE}": frontier}
    found["The rule, applied to each table's own estimate"] = select(
        summaries.rule_record(table), threshold=RULE
    )
    for measure in ("coverage", "extreme coverage", "width over full Bayes", _ERROR, "top tenth found"):
        rows = select(corrections, measure=measure)
        found[f"Every method: {measure}"] = summaries.as_text(rows, ["units", "shrinkage"], "method")
    rows = select(table, kind="no spread", measure=_ERROR)
    found[f"No spread: {_ERROR}"] = summaries.as_text(rows, ["units"], "method")
    found["PyMC against the quadrature, with ArviZ's diagnostics"] = summaries.sampler_record(table)
    return found
