"""From which information score is the usual plug-in safe? Chosen on one set of random designs, and tried on another."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from shrinklab.analytic.base import Array
from shrinklab.analytic.families import FAMILIES
from shrinklab.analytic.questions.information import ENOUGH_INFORMATION
from shrinklab.report import page
from shrinklab.studies import theory
from shrinklab.studies.commands import main
from shrinklab.studies.divergence.random_designs import DESCRIPTION, DESIGNS
from shrinklab.studies.divergence.scoring import EXACT, Plan, score
from shrinklab.studies.measures import pooled, ratio_row, share_row, with_error
from shrinklab.studies.study import Cell, Experiment, Plot, Row, Study, select

BANDS = (0, 5, 10, 15, 20, 25, 30, 35, 40, 50, 70)  # the lowest score of each
# The aim is 5% on fresh designs, so the choice leaves room for its own luck.
MOST_WHEN_CHOOSING = 0.025
TABLES_PER_DESIGN = 4
# Further plug-ins, to tell the estimator's part from the family's. They have no say in the threshold.
OTHERS, OTHER_DIVERGES = {"normal": ("ml", "moments", "morris")}, "diverges in place of the usual plug-in"
# Fresh designs of each type. Full Bayes takes several times longer for counts.
FRESH_DESIGNS = {"normal": 360, "binomial": 150, "poisson": 210, "ridge": 240}


def simulate(cell: Cell, rng: np.random.Generator) -> Iterator[Row]:
    """A design's tables are not independent, so the design is the replicate."""
    plug_in, others = FAMILIES[cell["family"]].plug_in, OTHERS.get(cell["family"], ())
    # Only detailed tables get a verdict on the others.
    plan = Plan(
        dict.fromkeys([plug_in, *others, EXACT], TABLES_PER_DESIGN), TABLES_PER_DESIGN if others else 0
    )
    make = DESIGNS[cell["family"]][cell["design"]]
    found = [score(make(rng), plan, rng).values for _ in range(cell["designs"])]

    def values(method: str, measure: str) -> Array:
        return np.array([each[method][measure] for each in found])

    def bands(method: str, measure: str) -> Iterator[tuple[Array, Array, Row]]:
        """Per design, the measure's sum and the number of tables in each band of the method's own score."""
        scores, measured = values(method, "information"), values(method, measure)
        places = np.where(np.isnan(scores), -1, np.digitize(scores, BANDS) - 1)
        for place in np.unique(places[places >= 0]):
            inside = places == place
            columns = {"band": BANDS[place], "tables": inside.sum()}
            yield measured.sum(axis=1, where=inside), inside.sum(axis=1), columns

    for method, measure in ({plug_in: "diverges"} | dict.fromkeys(others, OTHER_DIVERGES)).items():
        for hits, tables, columns in bands(method, "diverges"):
            yield share_row(method, measure, hits, tables, **columns)
    for covered, tables, columns in bands(plug_in, "coverage"):
        yield ratio_row(plug_in, "coverage", covered, tables, **columns)
    failed = np.isnan(values(plug_in, "information"))
    yield share_row(plug_in, "failed", failed.sum(axis=1), TABLES_PER_DESIGN, tables=failed.size)


def chosen_threshold(table: pd.DataFrame) -> float:
    """The lowest band from which no type of design diverges too often; inf if there is none."""
    too_often = select(table, kind="choosing", measure="diverges").query("value > @MOST_WHEN_CHOOSING")[
        "band"
    ]
    return min((band for band in BANDS if not (too_often >= band).any()), default=np.inf)


def draw_bands(rows: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(9, 3.7))
    shown = {
        "diverges": ("Tables where it diverges from full Bayes", 0.05),
        "coverage": ("Its coverage", 0.95),
    }
    for axes, (measure, (title, aim)) in zip(figure.subplots(1, 2, sharex=True), shown.items(), strict=True):
        bands = pooled(select(rows, measure=measure), ["family", "band"])
        for order, (family, colour) in enumerate(zip(DESIGNS, page.CYCLE, strict=False)):
            points = select(bands, family=family).sort_values("band")
            points = points.assign(place=np.searchsorted(BANDS, points["band"]) + 0.35 + 0.1 * order)
            style = {"fmt": "osD^"[order] + "-", "linewidth": 1, "markersize": 3.5, "label": family}
            theory.draw_points(axes, points, "place", colour, shares=True, **style)
        axes.axhline(aim, color=page.BLACK, linestyle=":", linewidth=1)
        axes.axvspan(BANDS.index(ENOUGH_INFORMATION), len(BANDS), color=page.GREEN, alpha=0.08, linewidth=0)
        axes.set_xticks(range(len(BANDS)), list(map(str, BANDS)))
        axes.set(title=title, xlim=(0, len(BANDS)))
        axes.yaxis.set_major_formatter("{x:.0%}")
    figure.supxlabel("The plug-in's information score, in bands")
    theory.legend_above(figure)
    return figure


def figures(table: pd.DataFrame) -> Iterator[Plot]:
    for kind, rows in table.groupby("kind", sort=False):
        caption = (
            f"The usual plug-in on the {kind} designs. Scores of {ENOUGH_INFORMATION} or more are shaded. Bars are "
            "two Monte Carlo standard errors."
        )
        yield Plot(str(kind), draw_bands(rows), caption)


def findings(table: pd.DataFrame) -> Iterator[str]:
    if len(select(table, kind="choosing")):
        yield (
            f"On the choosing designs, no type diverges in over {MOST_WHEN_CHOOSING:.1%} of tables in any band from "
            f"{chosen_threshold(table):g} up. The package uses {ENOUGH_INFORMATION}."
        )
    safe = select(table, kind="fresh", measure="diverges").query("band >= @ENOUGH_INFORMATION")
    for family, rows in safe.groupby("family", sort=False):
        whole, worst = pooled(rows, ["family"]).iloc[0], pooled(rows, ["band"]).sort_values("value").iloc[-1]
        yield (
            f"Of {whole['tables']:,.0f} fresh {family} tables that score {ENOUGH_INFORMATION} or more, "
            f"{with_error(whole['value'], whole['mcse'])} diverge; in the worst band, "
            f"{with_error(worst['value'], worst['mcse'])}."
        )
    other = select(table, kind="fresh", measure=OTHER_DIVERGES).query("band >= @ENOUGH_INFORMATION")
    for row in pooled(other, ["method", "design"]).to_dict("records"):
        yield (
            f"With {row['method']} in place of reml ({row['design']}), {with_error(row['value'], row['mcse'])} of the "
            f"{row['tables']:,.0f} such tables diverge."
        )


def tables(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    rows = select(table, measure="diverges")
    counts = (rows["value"] * rows["tables"]).map("{:.0f} of ".format) + rows["tables"].map("{:.0f}".format)
    rows = rows.assign(text=counts, band=rows["band"].astype(int))
    return {
        f"The {kind} designs: tables that diverge, by the lowest score of their band": part.pivot(
            index=["family", "design"], columns="band", values="text"
        )
        for kind, part in rows.groupby("kind", sort=False)
    }


def experiment(share: float) -> Experiment:
    """With this share of `FRESH_DESIGNS`. The name of the experiment seeds its designs."""
    design = {
        size: [
            {"family": family, "design": name, "designs": round(scale * share * FRESH_DESIGNS[family])}
            for family, types in DESIGNS.items()
            for name in types
        ]
        for size, scale in (("quick", 0.05), ("full", 1))
    }
    return Experiment(design, simulate)


STUDY = Study(
    name="information",
    title="The information score's threshold",
    aim="Choose the score from which the usual plug-in agrees with full Bayes, and try it on fresh designs.",
    data=f"Random designs, with {TABLES_PER_DESIGN} tables each from the family's standard population. "
    + DESCRIPTION,
    methods="The usual plug-in (reml for normal estimates, else ml) against exact, under the default hyperprior. "
    "Normal estimates also get ml, moments and morris, each by its own score, even where a fit withholds it.",
    measures="The share of tables that diverge, and the plug-in's coverage, by the band of each table's own score. "
    "Monte Carlo errors treat a design's tables as one cluster.",
    experiments={"choosing": experiment(2 / 3), "fresh": experiment(1)},
    figures=figures,
    findings=findings,
    tables=tables,
    any_subset=True,
    quoted_in="findings.md",
)

if __name__ == "__main__":
    main(__file__)
