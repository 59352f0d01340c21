"""The map of one cause: a grid of cells, drawn as heat maps and summed up by each measure's range."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd
from matplotlib.colors import Normalize, TwoSlopeNorm
from matplotlib.figure import Figure

from shrinklab.studies.causes.trials import ERROR, Trial, simulate
from shrinklab.studies.divergence.heat_maps import ERROR_KEY, SCALES, Scale, paint
from shrinklab.studies.measures import with_error
from shrinklab.studies.study import Cell, Experiment, Plot, Study, select

type Panel = tuple[str, str]  # a method and a measure

_RATIO = TwoSlopeNorm(1, 0.2, 3.5)


@dataclass(frozen=True, kw_only=True)
class CauseMap:
    """One kind of cell.

    Attributes
    ----------
    down, across
        The factors that name a row of the map, and the one that names a column.
    references
        The methods that squared errors are divided by.
    """

    caption: str
    design: Mapping[str, list[Cell]]
    trial: Trial
    down: tuple[str, ...]
    across: str
    panels: Sequence[Panel]
    references: tuple[str, ...]

    def draw(self, rows: pd.DataFrame, panels: Sequence[Panel] = ()) -> Figure:
        panels, rows = panels or self.panels, rows.assign(line=_places(rows, self.down))
        height = -(-len(panels) // 2)
        figure = Figure(figsize=(9, 0.4 + height * (0.6 + 0.32 * max(3, rows["line"].nunique()))))
        for place, (method, measure) in enumerate(panels):
            axes, scale = figure.add_subplot(height, 2, place + 1), _scale(measure)
            values, errors = (
                select(rows, method=method, measure=measure)
                .pivot(index="line", columns=self.across, values=column)
                .reindex(rows["line"].unique())
                for column in ("value", "mcse")
            )
            paint(axes, values, errors, scale)
            axes.set_xticks(range(values.shape[1]), [f"{each:,g}" for each in values.columns])
            axes.set_title(f"{method}: {scale.title}", fontsize=9)
            axes.tick_params(labelleft=place % 2 == 0)
        figure.supxlabel(self.across.replace("_", " ").capitalize())
        figure.supylabel(", ".join(self.down).replace("_", " ").capitalize())
        return figure

    def ranges(self, rows: pd.DataFrame) -> Iterator[str]:
        rows = rows.assign(place=_places(rows, (*self.down, self.across), named=True))
        for method, measure in self.panels:
            known = select(rows, method=method, measure=measure).dropna(subset="value")
            if known.empty:
                continue
            ends = known.sort_values("value").iloc[[0, -1]]
            low, high = (
                f"{with_error(end['value'], end['mcse'])} ({end['place']})" for _, end in ends.iterrows()
            )
            yield f"{method}, {measure}: from {low} to {high}."


def _places(rows: pd.DataFrame, factors: Sequence[str], named: bool = False) -> list[str]:
    def words(factor: str, value: Any) -> str:
        return (
            value
            if isinstance(value, str)
            else f"{factor.replace('_', ' ') if named else ''} {value:g}".strip()
        )

    return [", ".join(map(words, factors, cell)) for cell in rows[list(factors)].itertuples(index=False)]


def _scale(measure: str) -> Scale:
    if measure.startswith(ERROR):
        return Scale(measure, "RdBu_r", _RATIO, percent=False)
    if measure.endswith("bias"):
        return Scale(measure, "RdBu", Normalize(-0.8, 0.8), percent=False)
    like = SCALES["coverage" if "coverage" in measure else "diverges"]
    return Scale(f"{measure}, %", like.colours, like.norm)


def cause_study(maps: Mapping[str, CauseMap], **description: Any) -> Study:
    """`description` is the name and the texts of `Study`."""

    def run_parts(table: pd.DataFrame) -> Iterator[tuple[str, CauseMap, pd.DataFrame]]:
        return ((str(kind), maps[str(kind)], rows) for kind, rows in table.groupby("kind", sort=False))

    return Study(
        experiments={
            kind: Experiment(each.design, partial(simulate, each.trial, each.references))
            for kind, each in maps.items()
        },
        figures=lambda table: (
            Plot(kind, each.draw(rows), f"{each.caption} {ERROR_KEY}")
            for kind, each, rows in run_parts(table)
        ),
        findings=lambda table: (
            f"{each.caption} {line}" for _, each, rows in run_parts(table) for line in each.ranges(rows)
        ),
        any_subset=True,
        quoted_in="findings.md",
        **description,
    )
