"""Small tables from a divergence study's results: the frontier, the rule's record, and PyMC's checks."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from shrinklab.analytic.questions.divergence import LEAST_HELD
from shrinklab.studies.divergence.scoring import label
from shrinklab.studies.divergence.sweeps import RULE
from shrinklab.studies.study import select

MOST_DIVERGING = 0.1
COMMON_KINDS = ("map", "no spread", "shape", "corrections", "hyperpriors", "pymc")
SAFE = (
    f"coverage is at least {LEAST_HELD:.0%} and at most {MOST_DIVERGING:.0%} of tables diverge, there and "
    "with any more units"
)


def plug_in_of(table: pd.DataFrame) -> str:
    """The headline plug-in: the one that the rule is tried on."""
    return str(select(table, measure="rule met")["method"].iloc[0])


def on_map(table: pd.DataFrame, method: str, measure: str, column: str = "value") -> pd.DataFrame:
    """Shrinkage down, units across."""
    rows = select(table, kind="map", method=method, measure=measure)
    return rows.pivot(index="shrinkage", columns="units", values=column)


def safe_cells(table: pd.DataFrame) -> pd.DataFrame:
    """The map's cells in which the plug-in is `SAFE`."""
    coverage, diverges = (on_map(table, plug_in_of(table), measure) for measure in ("coverage", "diverges"))
    return (
        ((coverage >= LEAST_HELD) & (diverges <= MOST_DIVERGING)).iloc[:, ::-1].cummin(axis=1).iloc[:, ::-1]
    )


def frontier(table: pd.DataFrame) -> pd.DataFrame:
    """By shrinkage, the fewest units tried at which the plug-in is safe, if any, and what the rule asks."""
    safe = safe_cells(table)
    fewest = safe.idxmax(axis=1).where(safe.any(axis=1))
    asked = np.ceil(RULE / (1 - safe.index.to_numpy()) ** 2 - 1e-6).astype(int)
    return pd.DataFrame({"fewest safe units": fewest.astype("Int64"), "rule asks": asked}).reset_index()


def variations(table: pd.DataFrame) -> pd.DataFrame:
    """The rows of the family's own kinds of cell, with a `variation` column naming what was changed."""
    rows, base = table[~table["kind"].isin(COMMON_KINDS)], select(table, kind="map").iloc[0]
    factors = table.columns[list(table).index("shape") + 1 : list(table).index("most")]
    names = pd.Series("", index=rows.index)
    for factor in factors:
        levels = factor.replace("_", " ") + rows[factor].map(" {:g}".format)
        names = names.where(rows[factor] == base[factor], levels)
    return rows.assign(variation=names)


def rule_record(table: pd.DataFrame) -> pd.DataFrame:
    """How the plug-in does on the tables that pass the rule, judged by their own estimated shrinkage.

    The map and each variation are pooled over their cells, by the share of a cell's tables that pass.
    """
    rows = pd.concat([select(table, kind="map").assign(variation="map"), variations(table)])
    cell, record = ["units", "shrinkage"], []
    for (threshold, variation), group in rows.groupby(["threshold", "variation"], sort=False):
        passing = select(group, measure="rule met").set_index(cell)["value"]
        for measure in ("coverage", "diverges"):
            found = select(group, measure=f"{measure} if rule met").set_index(cell)
            if len(found):
                weight = passing[found.index] / passing[found.index].sum()
                error = np.linalg.norm(weight * found["mcse"])
                record.append((variation, threshold, measure, weight @ found["value"], error))
    return pd.DataFrame(record, columns=["design", "threshold", "measure", "value", "mcse"])


def sampler_record(table: pd.DataFrame) -> pd.DataFrame:
    """Each check of the PyMC refits, over all their tables."""
    rows = select(table, kind="pymc")
    checks = rows.assign(total=rows["value"] * rows["replicates"]).groupby("measure", sort=False)
    tables = checks["replicates"].sum()
    found = {"mean": checks["total"].sum() / tables, "lowest": checks["lowest"].min()}
    return pd.DataFrame(found | {"highest": checks["highest"].max(), "tables": tables}).reset_index()


def with_error(value: float, mcse: float) -> str:
    """A value and its Monte Carlo standard error."""
    digits = 4 if 0 < mcse < 0.0005 else 3
    return f"{value:.{digits}f} ± {mcse:.{digits}f}"


def as_text(rows: pd.DataFrame, down: Sequence[str], across: str) -> pd.DataFrame:
    """Values with their errors, laid out for reading."""
    text = rows.assign(
        text=list(map(with_error, rows["value"], rows["mcse"])), method=rows["method"].map(label)
    )
    return text.pivot_table(index=list(down), columns=across, values="text", aggfunc="first", sort=False)
