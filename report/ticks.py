"""Ticks of log axes as plain numbers. matplotlib's own need mathtext, which the style turns off."""

from collections.abc import Sequence

import numpy as np
from matplotlib import ticker
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from shrinklab.tables.shown import AS_RATIOS, ShownScale

_MOST_TICKS = 6


class _RoundNumbers(ticker.LogLocator):
    """Picks matplotlib's locator by the span, which is known only when the axis is drawn."""

    def __init__(self, most: int) -> None:
        super().__init__()
        self.most = most

    def tick_values(self, vmin: float, vmax: float) -> Sequence[float]:
        low, high = sorted((vmin, vmax))
        decades = np.log10(high) - np.log10(low)
        if decades < 0.8:
            evenly = ticker.MaxNLocator(self.most - 1, steps=[1, 2, 5, 10]).tick_values(low, high)
            return [tick for tick in evenly if tick > 0]
        steps = (1, 2, 5) if decades < 0.4 * self.most else (1,)
        return ticker.LogLocator(subs=steps, numticks=self.most + 1).tick_values(low, high)


def use_log_scale(axis: Axis, most_ticks: int = _MOST_TICKS) -> None:
    axis.axes.set(**{"xscale" if axis is axis.axes.xaxis else "yscale": "log"})
    axis.set_major_locator(_RoundNumbers(most_ticks))
    axis.set_minor_locator(ticker.NullLocator())
    axis.set_major_formatter(_plain)


def use_shown_scale(axis: Axis, scale: ShownScale | None) -> None:
    """Space the axis evenly in the fitted values, and label it with the shown ones."""
    if scale == AS_RATIOS:
        use_log_scale(axis)
    elif scale is not None:
        lowest, highest = scale.placed(np.array([-np.inf, np.inf]))
        set_scale = axis.axes.set_xscale if axis is axis.axes.xaxis else axis.axes.set_yscale
        set_scale(
            "function", functions=(lambda shown: scale.fit(np.clip(shown, lowest, highest)), scale.show)
        )


def use_plain_ticks(figure: Figure) -> None:
    """For axes that were scaled by matplotlib's own calls, as in a user's study."""
    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
        if isinstance(axis.get_major_formatter(), ticker.LogFormatterMathtext | ticker.LogitFormatter):
            axis.set_major_formatter(_plain)
            if isinstance(axis.get_major_locator(), ticker.LogLocator):
                # Labels side by side need more room, and a study's panels are often narrow.
                axis.set_major_locator(_RoundNumbers(_MOST_TICKS - (axis is axis.axes.xaxis)))
        if isinstance(axis.get_minor_formatter(), ticker.LogFormatterMathtext | ticker.LogitFormatter):
            axis.set_minor_formatter(ticker.NullFormatter())


def _plain(value: float, _: float) -> str:
    return f"{value:,.7g}".replace("e+0", "e").replace("e-0", "e-")
