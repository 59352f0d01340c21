"""Setting simulated values beside exact ones, which a study's rows carry in a `theory` column."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from shrinklab.studies.measures import SHARES

KEY = "Lines are exact; points are simulated, with bars of two Monte Carlo standard errors."


def gaps(table: pd.DataFrame) -> "pd.Series[float]":
    """Simulated minus exact, in Monte Carlo standard errors, wherever both exist."""
    rows = table[table["theory"].notna() & (table["replicates"] > 0)]
    # A share's error is known from its exact value. The observed one is too small whenever the share is too extreme.
    exact, count = rows["theory"], rows["replicates"] - rows["failures"]
    of_share = ((exact * (1 - exact)).clip(lower=0) / count).pow(0.5).clip(lower=1 / (1 + count))
    # A quantity that does not vary at all must still match, up to rounding.
    return (rows["value"] - exact) / of_share.where(
        rows["measure"].isin(SHARES), rows["mcse"].clip(lower=1e-9)
    )


def agreement(table: pd.DataFrame) -> str:
    """A finding on how well simulation and theory agree."""
    sizes = gaps(table).abs()
    return (
        f"Of {len(sizes):,} simulated values that have an exact counterpart, {(sizes <= 2).mean():.0%} lie "
        f"within two Monte Carlo standard errors of it; the largest gap is {sizes.max():.1f}."
    )


def draw_points(
    axes: Axes, rows: pd.DataFrame, x: str, colour: str, shares: bool = False, **style: Any
) -> None:
    """Simulated values against `x`, with bars of two Monte Carlo standard errors; for `shares`, within 0 to 1."""
    defaults: dict[str, Any] = {"fmt": "o", "markersize": 2.8, "elinewidth": 0.8}
    value, reach = rows["value"], 2 * rows["mcse"]
    bars = [reach.clip(upper=value), reach.clip(upper=1 - value)] if shares else reach
    axes.errorbar(rows[x], value, bars, color=colour, **defaults | style)


def draw_both(axes: Axes, rows: pd.DataFrame, x: str, colour: str, label: str, **style: Any) -> None:
    """The exact values as a line, and the simulated ones as points."""
    axes.plot(rows[x], rows["theory"], color=colour, label=label, **style)
    draw_points(axes, rows[rows["replicates"] > 0], x, colour)


def legend_above(figure: Figure, columns: int = 4) -> None:
    """One legend for all panels, naming each label once."""
    entries = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(entries.values(), entries.keys(), loc="outside upper center", ncols=columns)
