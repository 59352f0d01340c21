"""How fitted values are shown: as they are, as ratios, or as correlations."""

from dataclasses import dataclass

import numpy as np

from shrinklab.analytic.base import Array
from shrinklab.analytic.family import Parameter


@dataclass(frozen=True)
class ShownScale:
    noun: str  # of a shown value, and so of its columns
    fitted_name: str  # of the scale on which the model is fitted
    show: np.ufunc
    fit: np.ufunc  # the inverse of `show`
    reach: float  # beyond this fitted value, shown ones cannot be drawn apart
    shows_differences: bool  # whether `show` makes sense of a slope, or of the gap between two units

    @property
    def columns(self) -> list[str]:
        """For a central value and its interval's two ends."""
        return [self.noun, f"{self.noun}_lower", f"{self.noun}_upper"]

    @property
    def ends(self) -> tuple[float, float]:
        return float(self.show(-np.inf)), float(self.show(np.inf))

    def shows(self, parameter: Parameter) -> bool:
        return parameter.scale == "value" and (self.shows_differences or parameter.role != "slope")

    def placed(self, values: Array) -> Array:
        """Shown values that an axis can take."""
        return self.show(np.clip(values, -self.reach, self.reach))


AS_RATIOS = ShownScale("ratio", "log scale", np.exp, np.log, 200.0, shows_differences=True)
AS_CORRELATIONS = ShownScale(
    "correlation", "Fisher z scale", np.tanh, np.arctanh, 8.0, shows_differences=False
)
SHOWN_SCALES = (AS_RATIOS, AS_CORRELATIONS)
