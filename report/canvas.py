"""Figures with fixed margins, and the axes, labels and marks that the comparison's figures share."""

import unicodedata
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from shrinklab.analytic.base import Array
from shrinklab.report.page import figure_bytes
from shrinklab.tables.words import printable

WIDTH = 8.4
_INCHES_PER_COLUMN = 0.083


class Picture(Figure):
    """A figure that a notebook displays without pyplot."""

    def set_layout_engine(self, layout: Any = None, **kwargs: Any) -> None:
        # Automatic layout would double the time to draw, and saving asks for the default again.
        super().set_layout_engine(layout or "none", **kwargs)

    def _repr_svg_(self) -> str:
        return figure_bytes(self, "svg").decode()

    def _repr_png_(self) -> bytes:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from font")
            return figure_bytes(self, "png")


@dataclass(frozen=True)
class Drawn:
    figure: Figure
    caption: str


def set_margins(
    figure: Figure,
    *,
    left: float = 0.85,
    right: float = 0.3,
    top: float = 0.45,
    bottom: float = 0.55,
    gap: float = 0.85,
) -> None:
    """All in inches; `gap` is between panels."""
    width, height = figure.get_size_inches()
    grid = figure.axes[0].get_gridspec()
    assert grid is not None
    panel = (width - left - right - gap * (grid.ncols - 1)) / grid.ncols
    figure.subplots_adjust(left / width, bottom / height, 1 - right / width, 1 - top / height, gap / panel)


def panels(height: float, columns: int = 1, **margins: float) -> tuple[Figure, list[Axes]]:
    figure = Picture(figsize=(WIDTH, height))
    figure.subplots(1, columns)
    set_margins(figure, **margins)
    return figure, figure.axes


def row_panels(
    labels: Sequence[str], row_height: float, columns: int = 1, **margins: float
) -> tuple[Figure, list[Axes]]:
    """Panels with one row per label, the first at the top and at y = 0."""
    labels = [short(label) for label in labels]
    figure, all_axes = panels(
        0.7 + margins.get("top", 0.45) + row_height * len(labels), columns, left=room_for(labels), **margins
    )
    for axes in all_axes:
        axes.set(ylim=(len(labels) - 0.4, -0.6), yticks=[])
        axes.spines["left"].set_visible(False)
    write_rows(all_axes[0], labels, right=False)
    return figure, all_axes


def write_rows(axes: Axes, texts: Iterable[str], *, right: bool, first: int = 0, indent: float = 0.0) -> None:
    """Text beside each row, `indent` inches further out; far cheaper to draw than as many ticks."""
    gap = (0.1 + indent) / (axes.get_position().width * WIDTH)
    x, align = (1 + gap, "left") if right else (-gap, "right")
    for row, text in enumerate(texts, first):
        axes.text(x, row, text, transform=axes.get_yaxis_transform(), ha=align, va="center", size=9)


def room_for(texts: Iterable[str]) -> float:
    """Inches that hold the longest text."""
    return 0.25 + _INCHES_PER_COLUMN * max(sum(map(_columns, text)) for text in texts)


def _columns(character: str) -> float:
    if unicodedata.east_asian_width(character) in "WF" or character in "MWmw@%…":
        return 1.55
    return 1.15 if character.isupper() else 0.6 if character in " .,()il" else 1.0


def short(label: str, most: int = 30) -> str:
    """A label on one line. A long one loses its middle, as labels often differ only at the end."""
    text = printable(label if len(label) <= 4 * most else label[: 2 * most] + label[-2 * most :])
    widths = np.array([_columns(character) for character in text])
    if widths.sum() <= most:
        return text
    head, tail = (widths.cumsum() <= 0.6 * most).sum(), (widths[::-1].cumsum() <= 0.35 * most).sum()
    return f"{text[:head]}…{text[-tail:]}"


def legend(figure: Figure, axes: Axes | None = None) -> None:
    """One line above the panels. For our own labels only: matplotlib drops any that start with "_"."""
    handles, labels = (axes or figure.axes[0]).get_legend_handles_labels()
    figure.legend(handles, labels, loc="upper center", ncols=max(len(labels), 1), columnspacing=1.4)


def limits(core: Array, outer: Array | None = None, reach: float = 0.6) -> tuple[float, float]:
    """A padded range that holds `core`, and `outer` as far as `reach` times its span beyond."""
    core = core[np.isfinite(core)]
    low, high = (core.min(), core.max()) if core.size else (0.0, 0.0)
    if outer is not None and (outer := outer[np.isfinite(outer)]).size:
        room = reach * (high - low) or np.inf
        low, high = np.clip(outer.min(), low - room, low), np.clip(outer.max(), high, high + room)
    pad = max(0.04 * (high - low), 1e-12 * abs(high)) if high > low else 0.1 * abs(high) or 1.0
    return float(low - pad), float(high + pad)


def draw_intervals(
    axes: Axes,
    rows: Array,
    values: Array,
    colour: str,
    label: str = "",
    size: Array | float = 20,
    marker: str = "o",
) -> None:
    """`values` is (centre, lower, upper) by row. An arrowhead marks an interval that leaves the axes."""
    low, high = axes.get_xlim()
    ends = np.clip(values[1:], low, high)
    axes.hlines(rows, ends[0], ends[1], color=colour, linewidth=1.6)
    axes.scatter(values[0], rows, size, colour, marker=marker, label=label, zorder=3, linewidths=0)
    for cut, end, head in ((values[1] < low, low, "<"), (values[2] > high, high, ">")):
        if cut.any():
            axes.plot(np.full(cut.sum(), end), rows[cut], head, color=colour, clip_on=False)
