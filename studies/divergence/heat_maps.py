"""Heat maps of a divergence study, with the frontier on them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import Normalize, TwoSlopeNorm
from matplotlib.figure import Figure

from shrinklab.report import page
from shrinklab.studies.divergence import summaries
from shrinklab.studies.divergence.scoring import EXACT, ORACLE, label
from shrinklab.studies.divergence.sweeps import RIVALS, RULE, support
from shrinklab.studies.study import Plot, select


@dataclass(frozen=True)
class Scale:
    """How a measure is shown."""

    title: str
    colours: str
    norm: Normalize
    percent: bool = True


_COVERAGE, _SHARE = TwoSlopeNorm(0.95, 0.3, 1.2), Normalize(0, 2.2)
SCALES = {
    "coverage": Scale("coverage, %", "RdBu", _COVERAGE),
    "extreme coverage": Scale("coverage of the most extreme unit, %", "RdBu", _COVERAGE),
    "diverges": Scale("tables that diverge, %", "Reds", _SHARE),
    "at boundary": Scale("fits at the boundary, %", "Reds", _SHARE),
    "plug-in diverges": Scale("tables where the plug-in diverges from it, %", "Reds", _SHARE),
    "largest shift": Scale("largest shift from full Bayes, in sds", "Reds", Normalize(0, 1.1), False),
    "width over full Bayes": Scale("width over full Bayes", "RdBu", Normalize(0, 2), False),
    "squared error over full Bayes": Scale(
        "squared error over full Bayes", "RdBu_r", Normalize(0.4, 1.6), False
    ),
    "squared error over oracle": Scale("squared error over the oracle", "Reds", Normalize(1, 5), False),
    "top tenth found less full Bayes": Scale(
        "top tenth found less full Bayes, points", "RdBu", Normalize(-0.3, 0.3)
    ),
}
FRONTIER_KEY = (
    f"Right of the black line the plug-in is safe: {summaries.SAFE}. Bold cells meet the rule, "
    f"units × (1 − shrinkage)² ≥ {RULE}."
)


def _paint(axes: Axes, values: pd.DataFrame, scale: Scale, bold: object = False) -> None:
    colours = matplotlib.colormaps[scale.colours](scale.norm(np.ma.masked_invalid(values.to_numpy(float))))
    axes.imshow(colours, aspect="auto")
    heavy = np.broadcast_to(np.asarray(bold), values.shape)
    for (row, column), value in np.ndenumerate(values.to_numpy(float)):
        if not np.isnan(value):
            text = f"{100 * value:z.0f}".replace("-", "−") if scale.percent else f"{value:.2f}"
            ink = "white" if colours[row, column, :3].mean() < 0.42 else page.BLACK
            weight = "bold" if heavy[row, column] else "normal"
            axes.text(column, row, text, ha="center", va="center", fontsize=7.5, color=ink, weight=weight)
    axes.set_yticks(range(len(values)), list(map(str, values.index)))
    axes.grid(False)
    axes.tick_params(length=0, labelsize=8.5)
    axes.spines[:].set_visible(False)


def draw_map(axes: Axes, table: pd.DataFrame, method: str, measure: str) -> None:
    """One measure over units and shrinkage, with the headline plug-in's frontier."""
    safe = summaries.safe_cells(table)
    values = summaries.on_map(table, method, measure).reindex_like(safe)
    met = support(safe.columns.to_numpy(), safe.index.to_numpy()[:, None]) >= RULE - 1e-9
    _paint(axes, values, SCALES[measure], met)
    edges = (~safe).sum(axis=1).to_numpy() - 0.5
    heights = np.repeat(np.arange(len(safe) + 1) - 0.5, 2)[1:-1]
    axes.plot(np.repeat(edges, 2), heights, color=page.BLACK, linewidth=2, clip_on=False)
    axes.set_xticks(range(safe.shape[1]), [f"{units:,}" for units in safe.columns])
    axes.set(title=f"{label(method)}: {SCALES[measure].title}", ylim=(-0.5, len(safe) - 0.5))


def label_maps(figure: Figure) -> None:
    figure.supxlabel("Units")
    figure.supylabel("True shrinkage of a typical unit")


def _maps(name: str, table: pd.DataFrame, panels: Sequence[tuple[str, str]], caption: str) -> Plot:
    height = -(-len(panels) // 2)
    figure = Figure(figsize=(9, 0.4 + 2.7 * height))
    for place, (method, measure) in enumerate(panels, 1):
        draw_map(figure.add_subplot(height, 2, place), table, method, measure)
    label_maps(figure)
    shown = pd.concat(select(table, kind="map", method=method, measure=what) for method, what in panels)
    return Plot(name, figure, f"{caption} {FRONTIER_KEY} {_errors(shown)}")


def _strips(name: str, panels: Sequence[tuple[str, pd.DataFrame]], down: str, caption: str) -> Plot:
    """Each panel is rows of one measure, laid out by column `down` and by shrinkage and units."""
    tallest = max(rows[down].nunique() for _, rows in panels)
    height = -(-len(panels) // 2)
    figure = Figure(figsize=(9, 0.3 + height * (0.9 + 0.3 * tallest)))
    for place, (prefix, rows) in enumerate(panels, 1):
        axes, scale = figure.add_subplot(height, 2, place), SCALES[rows["measure"].iloc[0]]
        values = rows.pivot(index=down, columns=["shrinkage", "units"], values="value")
        values = values.reindex(rows[down].unique()).sort_index(axis=1)
        _paint(axes, values.rename(index=label), scale)
        shrinkages, units = map(values.columns.get_level_values, ("shrinkage", "units"))
        names = list(map("{}\n{:g}".format, units, shrinkages))
        axes.set_xticks(range(len(names)), names, fontsize=7.5)
        for edge in np.flatnonzero(np.diff(shrinkages)):
            axes.axvline(edge + 0.5, color="white", linewidth=3)
        axes.set_title(f"{label(prefix)}: {scale.title}" if prefix else scale.title, fontsize=9, loc="right")
    figure.supxlabel("Units (upper row) and true shrinkage (lower row)")
    return Plot(name, figure, f"{caption} {_errors(pd.concat(rows for _, rows in panels))}")


def _errors(rows: pd.DataFrame) -> str:
    largest = rows.groupby("measure", sort=False)["mcse"].max()
    listed = ", ".join(f"{measure} {error:.2g}" for measure, error in largest.items())
    return f"Largest Monte Carlo standard errors, with shares as fractions: {listed}."


def figures(table: pd.DataFrame) -> Iterator[Plot]:
    plug_in = summaries.plug_in_of(table)
    both = [(plug_in, "coverage"), (EXACT, "coverage"), (plug_in, "diverges")]
    error = (plug_in, "squared error over full Bayes")
    yield _maps("map", table, [*both, error], "The plug-in against full Bayes, with 95% intervals.")

    causes = ("at boundary", "width over full Bayes", "largest shift", "top tenth found less full Bayes")
    extremes = [(method, "extreme coverage") for method in (plug_in, EXACT)]
    yield _maps(
        "causes", table, [(plug_in, each) for each in causes] + extremes, "How the plug-in's answer differs."
    )

    covering = select(table, kind="map", measure="coverage")["method"].unique()
    others = [each for each in covering if each not in (ORACLE, "raw", plug_in, EXACT)]
    panels = [(method, measure) for method in others for measure in ("coverage", error[1])]
    yield _maps("other_methods", table, panels, f"The other methods, with the frontier of {plug_in}.")

    def by_method(rows: pd.DataFrame, wanted: list[tuple[str, str]]) -> list[tuple[str, pd.DataFrame]]:
        found = [(method, select(rows, method=method, measure=measure)) for method, measure in wanted]
        return [panel for panel in found if len(panel[1])]

    varied = by_method(summaries.variations(table), [*both, error])
    yield _strips("variations", varied, "variation", "Changing one thing from the map's design.")

    costs = [(method, "squared error over oracle") for method in (EXACT, "npmle")]
    shaped = by_method(select(table, kind="shape"), [*both[:2], *extremes, *costs])
    yield _strips("shapes", shaped, "shape", "True priors outside the family, at the same variance.")

    rows = select(table, kind="hyperpriors")
    rows = rows[rows["method"].isin([plug_in, EXACT, *RIVALS])]
    measures = ("coverage", "largest shift", error[1], "plug-in diverges")
    yield _strips(
        "hyperpriors",
        [("", select(rows, measure=measure)) for measure in measures],
        "method",
        "Full Bayes with beta hyperpriors for the shrinkage, against the default half-Cauchy spread.",
    )
