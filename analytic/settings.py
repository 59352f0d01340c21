"""The options that a method may read."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Integral

from numpy.typing import ArrayLike

from shrinklab.analytic.base import InputError
from shrinklab.analytic.hyperprior import DEFAULT, Hyperprior
from shrinklab.analytic.likelihoods.base import UnitLikelihood
from shrinklab.analytic.populations.shapes import SHAPES

EXACT, NORMAL = LIKELIHOODS = "exact", "normal"


@dataclass(frozen=True)
class Settings:
    prior: Mapping[str, ArrayLike] | None = None
    hyperprior: Hyperprior = field(default=DEFAULT)
    seed: int = 0
    population: str | None = None  # one of `SHAPES`; None leaves it to the method
    no_effect: float | None = None  # where a spike belongs, if not at the likelihood's own `no_effect`
    with_spike: bool = True  # whether `adaptive` tries a shape that has one
    likelihood: str | None = None  # of two arms' counts, one of `LIKELIHOODS`; None leaves it to the method

    def __post_init__(self) -> None:
        if not isinstance(self.seed, Integral) or self.seed < 0:
            raise InputError(f"seed must be a whole number, 0 or more, not {self.seed!r}")
        if self.population is not None and self.population not in SHAPES:
            raise InputError(f"population must be one of {', '.join(SHAPES)}, not {self.population!r}")
        if self.likelihood not in (None, *LIKELIHOODS):
            raise InputError(f"likelihood must be {' or '.join(LIKELIHOODS)}, not {self.likelihood!r}")

    def no_effect_for(self, data: UnitLikelihood) -> float | None:
        return data.no_effect if self.no_effect is None else self.no_effect
