"""Remake the figures and tables of docs/findings.md from full runs of the four divergence studies."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import pandas as pd
import typer
from matplotlib.figure import Figure

from shrinklab.analytic.questions.divergence import LEVEL
from shrinklab.report import page
from shrinklab.studies import theory
from shrinklab.studies.divergence import heat_maps, summaries
from shrinklab.studies.divergence.scoring import EXACT, ORACLE
from shrinklab.studies.divergence.sweeps import OTHER_SHAPES, RULE, support
from shrinklab.studies.running import pages
from shrinklab.studies.study import select

type Results = Mapping[str, pd.DataFrame]

FAMILIES = {"normal_normal": "normal", "beta_binomial": "binomial", "poisson": "poisson", "ridge": "ridge"}
_MARKERS = dict(zip(FAMILIES.values(), "osD^", strict=True))
_ERROR = "squared error over full Bayes"
_COLUMNS = ["units", "shrinkage", "method", "measure", "value", "mcse", "replicates"]


def draw_rule(results: Results) -> Figure:
    figure = Figure(figsize=(9, 3.7))
    left, right = figure.subplots(1, 2, sharex=True)
    for table in results.values():
        plug_in = summaries.plug_in_of(table)
        lines = [(left, EXACT, "coverage"), (left, plug_in, "coverage"), (right, plug_in, "diverges")]
        for axes, method, measure in lines:
            rows = select(table, kind="map", method=method, measure=measure)
            rows = rows.assign(support=support(rows["units"], rows["shrinkage"]))
            name = "full Bayes" if method == EXACT else f"{method} plug-in"
            name += {"reml": " (normal)", "ml": " (binomial, Poisson, ridge)"}.get(method, "")
            style = {"fmt": "^" if method == "reml" else "o", "markersize": 3.8, "elinewidth": 0.5}
            theory.draw_points(axes, rows, "support", page.colour(method), alpha=0.75, label=name, **style)
    left.axhline(LEVEL, color=page.BLACK, linestyle=":", linewidth=1)
    for axes, title in (
        (left, "How often 95% intervals hold the truth"),
        (right, "Tables where the two diverge"),
    ):
        axes.set(xscale="log", xlim=(0.005, 1200), ylim=(-0.03, 1.03), title=title)
        axes.yaxis.set_major_formatter("{x:.0%}")
        axes.axvspan(RULE, 1200, color=page.GREEN, alpha=0.08, linewidth=0)
        axes.text(1.2 * RULE, 0.5, f"{RULE} or more:\nplug-in is safe", color=page.GREEN, va="center")
    figure.supxlabel("Units × (1 − true shrinkage)²")
    theory.legend_above(figure)
    return figure


def draw_maps(results: Results) -> Figure:
    figure = Figure(figsize=(9, 5.6))
    for axes, (family, table) in zip(figure.subplots(2, 2).flat, results.items(), strict=True):
        heat_maps.draw_map(axes, table, summaries.plug_in_of(table), "coverage")
        axes.set_title(f"{family}, {axes.get_title()}")
    heat_maps.label_maps(figure)
    return figure


def draw_shapes(results: Results) -> Figure:
    figure = Figure(figsize=(9, 3.2))
    panels = figure.subplots(1, len(OTHER_SHAPES), sharey=True)
    for axes, shape in zip(panels, OTHER_SHAPES, strict=True):
        for (family, table), colour in zip(results.items(), page.CYCLE, strict=False):
            rows = select(table, kind="shape", shape=shape, shrinkage=0.3, method=EXACT)
            extreme, overall = (select(rows, measure=each) for each in ("extreme coverage", "coverage"))
            style = {"fmt": f"{_MARKERS[family]}-", "linewidth": 1.2, "label": family}
            theory.draw_points(axes, extreme, "units", colour, **style)
            axes.plot(
                overall["units"], overall["value"], "--", color=page.GREY, linewidth=0.8, label="all units"
            )
        axes.set(xscale="log", title=f"True prior: {shape}", ylim=(0, 1.02))
        axes.yaxis.set_major_formatter("{x:.0%}")
    panels[0].set_ylabel("Full Bayes: coverage of\nthe most extreme unit")
    figure.supxlabel("Units")
    theory.legend_above(figure, columns=5)
    return figure


def _small_tables(table: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    def some(rows: pd.DataFrame, measures: list[str], *first: str) -> pd.DataFrame:
        kept = rows["measure"].isin(measures) & ~rows["method"].isin([ORACLE, "raw"])
        return rows.loc[kept, [*first, *_COLUMNS]]

    headline = table[table["method"].isin([summaries.plug_in_of(table), "ml", EXACT, "npmle"])]
    main = ["coverage", "diverges", _ERROR]
    yield "frontier", summaries.frontier(table)
    yield "rule", summaries.rule_record(table)
    yield "map", some(select(headline, kind="map"), [*main, "at boundary", "top tenth found less full Bayes"])
    yield "other_methods", some(select(table.drop(headline.index), kind="map"), ["coverage"])
    yield "variations", some(summaries.variations(headline), main, "variation")
    yield "no_spread", select(table, kind="no spread", measure=_ERROR)[_COLUMNS]
    yield (
        "corrections",
        some(select(table, kind="corrections"), ["coverage", "width over full Bayes", _ERROR]),
    )
    yield "hyperpriors", some(select(table, kind="hyperpriors"), ["coverage", "largest shift", _ERROR])
    shaped = ["coverage", "extreme coverage", "squared error over oracle"]
    yield "shapes", some(select(headline, kind="shape"), shaped, "shape")
    yield "pymc", summaries.sampler_record(table)
    gaps = theory.gaps(table).abs()
    checks = {"exact values": len(gaps), "share within 2 mcse": (gaps <= 2).mean(), "largest gap": gaps.max()}
    yield "theory", pd.DataFrame([checks | {"failures": table["failures"].sum()}])


def remake(results: Results, out: Path) -> None:
    """Write the figures and tables to `out`, from each family's ``table.csv``."""
    out.mkdir(parents=True, exist_ok=True)
    with page.style():
        for name, draw in ("rule", draw_rule), ("maps", draw_maps), ("shapes", draw_shapes):
            (out / f"{name}.png").write_bytes(page.figure_bytes(draw(results)))
    parts = {family: dict(_small_tables(table)) for family, table in results.items()}
    for name in parts["normal"]:
        joined = pd.concat({family: each[name] for family, each in parts.items()}, names=["family"])
        joined.droplevel(1).to_csv(out / f"{name}.csv", float_format="%.5g", lineterminator="\n")


def main(results: Path = Path("results/studies"), out: Path = Path("docs/findings")) -> None:
    """Remake the figures and tables of docs/findings.md from full runs of the four divergence studies."""
    results, out = results.expanduser(), out.expanduser()
    for name in FAMILIES:
        run = pages.read_run(results / name) if (results / name / pages.RECORD).is_file() else None
        if run is None or run.size != "full" or not run.complete:
            raise typer.BadParameter(f"first run `shrinklab study run {name} --size full --out {results}`")
    tables = {family: (results / name / pages.TABLE).read_bytes() for name, family in FAMILIES.items()}
    remake({family: pages.parse_table(csv) for family, csv in tables.items()}, out)


if __name__ == "__main__":
    typer.run(main)
