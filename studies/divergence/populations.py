"""True populations for simulations, each with its oracle: the posterior of someone who knows that prior.

Every shape is a mixture of a family's conjugate distributions with a chosen mean and variance, so shapes
can be compared at the same true shrinkage. None has a point mass, so its oracle covers at exactly its level.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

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


@dataclass(frozen=True)
class TruePopulation:
    """A mixture of conjugate distributions, given by each component's weight, mean and variance."""

    weights: Array
    means: Array
    variances: Array

    @classmethod
    def of(cls, shape: str, mean: float, variance: float, lowest: float = -np.inf) -> Self:
        """One of `TRUE_SHAPES` with these moments; `lowest` is the lower end of the family's support."""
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

    def components(self, design: UnitLikelihood) -> Kernel:
        """As (1, 1, components)."""
        lowest, highest = design.scale.ends
        if not (self.variances < (self.means - lowest) * (highest - self.means)).all():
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
