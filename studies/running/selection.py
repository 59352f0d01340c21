"""Which cells a run is for: the study's own, some kinds of them, or its map over other values."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np

from shrinklab.analytic.base import InputError
from shrinklab.studies.study import Cell, Study

# A spread needs two units. A regression's design for more than the most would not fit in a few gigabytes.
FEWEST_UNITS, MOST_UNITS = 2, 5000
# Below this, true proportions round to 0 or 1.
LEAST_SHRINKAGE = 0.001


@dataclass(frozen=True)
class Selection:
    """An empty field changes nothing."""

    only: Sequence[str] = ()
    units: Sequence[int] = ()
    shrinkages: Sequence[float] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "only", [self.only] if isinstance(self.only, str) else list(self.only))
        for name, check in (("units", checked_units), ("shrinkages", checked_shrinkages)):
            object.__setattr__(self, name, check(getattr(self, name)))

    def __str__(self) -> str:
        return " ".join(
            f"--{name} {','.join(map(str, values))}" for name, values in asdict(self).items() if values
        )

    def cells(self, study: Study, size: str) -> dict[str, list[Cell]]:
        """By kind."""
        if unknown := [kind for kind in self.only if kind not in study.experiments]:
            raise InputError(
                f"{study.name} has no {unknown[0]!r} cells; choose from {', '.join(study.experiments)}."
            )
        if self.only and not study.any_subset and set(self.only) != set(study.experiments):
            raise InputError(f"The page of {study.name} needs all its cells, so it takes no --only.")
        found = {}
        for kind, experiment in study.experiments.items():
            if size not in experiment.design:
                raise InputError(f"--size must be {' or '.join(experiment.design)}, not {size!r}.")
            if self.only and kind not in self.only:
                continue
            if not (self.units or self.shrinkages):
                found[kind] = list(experiment.design[size])
            elif experiment.over is not None:
                found[kind] = experiment.over(size, self.units, self.shrinkages)
        if (self.units or self.shrinkages) and (not found or set(self.only) - set(found)):
            raise InputError("--units and --shrinkages are for the map cells of a divergence study.")
        return found


def _numbers(given: float | Sequence[float], name: str) -> list[float]:
    try:
        return np.asarray(given, dtype=float).ravel().tolist()
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a number or a list of numbers, not {given!r}.") from None


def checked_units(given: int | Sequence[int]) -> list[int]:
    """In rising order, each once."""
    values = _numbers(given, "units")
    if bad := [each for each in values if not FEWEST_UNITS <= each <= MOST_UNITS or each % 1]:
        raise InputError(
            f"units must be whole numbers from {FEWEST_UNITS} to {MOST_UNITS:,}, not {bad[0]:g}."
        )
    return sorted(set(map(int, values)))


def checked_shrinkages(given: float | Sequence[float]) -> list[float]:
    """In rising order, each once."""
    values = _numbers(given, "shrinkages")
    if bad := [each for each in values if not LEAST_SHRINKAGE <= each <= 1]:
        raise InputError(f"shrinkages must be from {LEAST_SHRINKAGE} to 1, not {bad[0]:g}.")
    return sorted(set(values))
