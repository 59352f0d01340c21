"""True populations for simulations, each with its oracle: the posterior of someone who knows that prior.

Every shape is a mixture of a family's conjugate distributions with a chosen mean and variance, so shapes
can be compared at the same true shrinkage. No named one has a point mass, so its oracle covers at exactly its level.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from shrinklab.analytic.base import Array, InputError
from shrinklab.analytic.kernels import Kernel
from shrinklab.analytic.likelihoods.base import UnitLikelihood
from shrinklab.analytic.mixture import Mixture

OWN_SHAPE = "conjugate"
TRUE_SHAPES = {
    OWN_SHAPE: "the family's own prior",
    "heavy tails": "one unit in ten has four times the others' standard deviation",
    "two bumps": "two groups, with nine tenths of the variance between them",
    "sparse": "nine units in ten lie close together, and the tenth has 99% of the variance",
}


# A sample is cut at these normal scores, so that its tails are kept in as much detail as its bulk.
_CUTS = np.linspace(-3.5, 3.5, 29)


@dataclass(frozen=True)
class TrueShape:
    """A user's own true population, as a mixture in any units. Each cell gives it its own mean and sd."""

    name: str
    weights: ArrayLike
    means: ArrayLike
    sds: ArrayLike

    def __post_init__(self) -> None:
        parts = [np.asarray(each, dtype=float) for each in (self.weights, self.means, self.sds)]
        if any(
            each.ndim != 1 or each.shape != parts[0].shape or not np.isfinite(each).all() for each in parts
        ):
            raise InputError("a true shape needs one finite weight, mean and sd for each component")
        if not len(parts[0]) or (parts[0] <= 0).any() or (parts[2] < 0).any():
            raise InputError("a true shape's weights must be above 0, and its sds 0 or more")
        if not (np.ptp(parts[1]) or parts[2].any()):
            raise InputError("a true shape needs some spread; for none, use a shrinkage of 1")

    @classmethod
    def from_sample(cls, name: str, values: ArrayLike) -> Self:
        """The shape of any distribution that you can draw from, as about 30 narrow components."""
        ordered = np.sort(np.ravel(values))
        runs = [
            run for run in np.split(ordered, (special.ndtr(_CUTS) * len(ordered)).astype(int)) if len(run)
        ]
        return cls(name, *([measure(run) for run in runs] for measure in (np.size, np.mean, np.std)))

    def __str__(self) -> str:
        return self.name

    def scaled(self, mean: float, variance: float) -> "TruePopulation":
        weights, means, sds = (np.asarray(each, dtype=float) for each in (self.weights, self.means, self.sds))
        weights = weights / weights.sum()
        offsets = means - weights @ means
        stretch = np.sqrt(variance / (weights @ (offsets**2 + sds**2)))
        return TruePopulation(weights, mean + stretch * offsets, (stretch * sds) ** 2)


@dataclass(frozen=True)
class TruePopulation:
    """A mixture of conjugate distributions, given by each component's weight, mean and variance."""

    weights: Array
    means: Array
    variances: Array

    @classmethod
    def of(
        cls, shape: str | TrueShape, mean: float, variance: float, lowest: float = -np.inf
    ) -> "TruePopulation":
        """A user's shape or one of `TRUE_SHAPES`, with these moments; `lowest` is the end of the family's support."""
        if isinstance(shape, TrueShape):
            return shape.scaled(mean, variance)
        if shape not in TRUE_SHAPES:
            raise InputError(f"there is no true prior {shape!r}; choose from {', '.join(TRUE_SHAPES)}")
        if shape == "two bumps":
            return cls._two_bumps(mean, variance, mean - lowest)
        weights, shares = {
            OWN_SHAPE: ([1.0], [1.0]),
            "heavy tails": ([0.9, 0.1], [0.36, 0.64]),
            "sparse": ([0.9, 0.1], [0.01, 0.99]),
        }[shape]
        return cls(np.array(weights), np.full(len(weights), mean), variance * np.divide(shares, weights))

    @classmethod
    def _two_bumps(cls, mean: float, variance: float, room: float) -> Self:
        """Equal bumps, unless the lower would leave the support: then it grows and the upper moves out."""
        below = min(np.sqrt(0.9 * variance), 0.7 * room)
        above = 0.9 * variance / below
        weights = np.array([above, below]) / (above + below)
        return cls(weights, mean + np.array([-below, above]), 0.05 * variance / weights)

    def suits(self, design: UnitLikelihood) -> bool:
        """Whether every component lies within the range of the family's values."""
        lowest, highest = design.scale.ends
        return bool((self.variances < (self.means - lowest) * (highest - self.means)).all())

    def components(self, design: UnitLikelihood) -> Kernel:
        """As (1, 1, components)."""
        if not self.suits(design):
            raise InputError(f"the {design.name} family has no prior of this shape with so large a variance")
        return design.conjugate(self.means[None, None], self.variances[None, None])

    def draw(self, design: UnitLikelihood, size: tuple[int, ...], rng: np.random.Generator) -> Array:
        """Independent true values for a family like `design`."""
        chosen = rng.choice(len(self.weights), size, p=self.weights)
        return self.components(design).broadcast((1, 1, len(self.weights)))[0, 0, chosen].draw(rng)

    def oracle(self, data: UnitLikelihood) -> Mixture:
        """Each unit's posterior under this prior."""
        components = self.components(data)
        return data.posterior_under(self.weights[None], lambda units: components)
