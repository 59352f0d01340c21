"""The shapes that a population can take: small mixtures, scaled to a root mean square of 1.

A shape has no units. The population's level and overall spread are hyperparameters of their own, with the
same hyperprior under every shape. A shape's own hyperparameters `z` are standard normal a priori.
The priors stated for the widest part and for distances have their upper tails stretched by `_long_tailed`.
"""

from abc import ABC, abstractmethod
from itertools import product
from types import ModuleType
from typing import Any, ClassVar

import numpy as np

from shrinklab.analytic.family import Parameter

# A slab that leans this far is a point.
_FULL_LEAN = 30.0
_LONGEST_STRETCH = 6.0


class Shape(ABC):
    name: ClassVar[str]
    summary: ClassVar[str]
    prior_weight: ClassVar[float]  # in a large table
    caution: ClassVar[int] = 1  # a small table's share of that weight is raised to this power
    starts: ClassVar[tuple[tuple[float, ...], ...]]  # values of z from which to look for modes
    parameters: ClassVar[tuple[Parameter, ...]] = ()  # reported beside the population's mean and spread
    centred: ClassVar[bool] = (
        False  # whether its components lie about their common centre, rather than about the first
    )
    measured: ClassVar[slice] = slice(None)  # the components that count towards its root mean square
    has_spike: ClassVar[bool] = False  # its first component is a point, at no effect where there is one

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other)

    def __hash__(self) -> int:
        return hash(self.name)

    @abstractmethod
    def sketch(self, z: Any, one: Any, math: ModuleType) -> tuple[list[Any], list[Any], list[Any]]:
        """Each component's log share, place and width, in any scale. `one` is a 1 for each node."""

    def reported(self, shares: Any, widths: Any) -> dict[str, Any]:
        return {}

    @property
    def dimension(self) -> int:
        return len(self.starts[0])

    def components(self, z: Any, one: Any, math: ModuleType = np) -> tuple[Any, Any, Any]:
        """Shares, places and widths, as (components, nodes)."""
        logs, places, widths = (math.stack(part) for part in self.sketch(z, one, math))
        shares = math.exp(logs - logs.max(axis=0))
        shares = shares / shares.sum(axis=0)
        if self.centred:
            places = places - (shares * places).sum(axis=0)
        size = math.sqrt((shares * (places**2 + widths**2))[self.measured].sum(axis=0))
        return shares, places / size, widths / size


def _long_tailed(z: Any, math: ModuleType, beyond: float) -> Any:
    """z, stretched above `beyond`.

    Otherwise a wild outlier would make any ordinary spread beside it so unlikely that the other units would
    be taken to be all alike.
    """
    return z + 2 * math.clip(z - beyond, 0.0, _LONGEST_STRETCH) ** 2


class Standard(Shape):
    name, summary, prior_weight = "standard", "one conjugate distribution", 0.55
    starts = ((),)

    def sketch(self, z: Any, one: Any, math: ModuleType) -> tuple[list[Any], list[Any], list[Any]]:
        return [0 * one], [0 * one], [one]


class HeavyTailed(Shape):
    """The wide part's log odds are N(-2, 1.3^2), and the log of its extra width N(log 2.5, 1)."""

    name, summary, prior_weight = "heavy-tailed", "a core, and a wider part about the same centre", 0.15
    measured = slice(1)  # an outlier says nothing of how alike the other units are
    starts = ((0.0, 0.0), (-1.5, 1.1), (1.2, 0.8), (-0.7, 1.9))
    parameters = (
        Parameter("wide_share", "shape", "linear", "The wide share is the part of the units in the tails."),
        Parameter("wide_ratio", "shape", "log", "The wide ratio is their sd over that of the other units."),
    )

    def sketch(self, z: Any, one: Any, math: ModuleType) -> tuple[list[Any], list[Any], list[Any]]:
        return (
            [0 * one, -2 + 1.3 * z[0]],
            [0 * one, 0 * one],
            [one, 1 + 2.5 * math.exp(_long_tailed(z[1], math, 0.5))],
        )

    def reported(self, shares: Any, widths: Any) -> dict[str, Any]:
        return {"wide_share": shares[1], "wide_ratio": widths[1] / widths[0]}


class Sparse(Shape):
    """A spike, and three slabs of real effects. The first two can lean to one side of it, but seldom do.

    The log odds of a real effect are N(-1.5, 1.7^2). Against the first slab, the second has log odds
    N(-0.7, 1.2^2) and a log size of N(0.5, 0.5^2); the third, for rare giants, N(-3.5, 1) and N(1.5, 0.8^2).
    """

    name, summary, prior_weight = "sparse", "most units exactly alike, and some real effects", 0.15
    starts = (
        (0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0),
        (-1.2, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0),
        (1.3, -0.5, 0.5, 0.0, 0.0, 0.0, 0.0),
        *((-0.5, 0.5, -1.0, first, second, 0.0, -1.0) for first, second in product((-1.6, 1.6), repeat=2)),
    )
    parameters = (
        Parameter("null_share", "shape", "linear", "The null share is the part of the units in the spike."),
    )
    has_spike = True
    caution = 3  # else one outlier among a few noisy units would suggest that the rest are exactly alike
    measured = slice(3)  # the data seldom show whether there are giants, and would leave the total unknown

    def sketch(self, z: Any, one: Any, math: ModuleType) -> tuple[list[Any], list[Any], list[Any]]:
        second, third, size = -0.7 + 1.2 * z[1], -3.5 + z[5], math.exp(0.5 + 0.5 * z[2])
        first = -1.5 + 1.7 * z[0] - math.logaddexp(0.0, math.logaddexp(second, third))
        leans = math.clip(z[3:5] * (0.1 + 0.25 * z[3:5] ** 2), -_FULL_LEAN, _FULL_LEAN)
        return (
            [0 * one, first, first + second, first + third],
            [0 * one, math.tanh(leans[0]), size * math.tanh(leans[1]), 0 * one],
            [
                0 * one,
                1 / math.cosh(leans[0]),
                size / math.cosh(leans[1]),
                math.exp(1.5 + 0.8 * _long_tailed(z[6], math, 1.0)),
            ],
        )

    def reported(self, shares: Any, widths: Any) -> dict[str, Any]:
        return {"null_share": shares[0]}


class Bumps(Shape):
    """Three components in order, for bumps and skew.

    Against the middle one, each of the others has log odds N(-0.5, 1.4^2), a log distance of
    N(log 2, 0.8^2) middle widths, and a log width of N(0, 0.7^2).
    """

    name, summary, prior_weight = "mixture", "three components, anywhere", 0.15
    starts = (
        (0.0, 0.0, 0.0, 0.0, 0.0, 0.0),
        (0.4, -1.0, 1.5, 0.0, 0.0, 0.0),
        (-1.0, 0.4, 0.0, 1.5, 0.0, 0.0),
        (0.3, -0.7, 0.0, 0.5, -0.8, 0.8),
        (-0.7, 0.3, 0.5, 0.0, 0.8, -0.8),
        (-1.3, -1.3, 1.5, 1.5, 0.8, 0.8),
    )
    centred = True

    def sketch(self, z: Any, one: Any, math: ModuleType) -> tuple[list[Any], list[Any], list[Any]]:
        return (
            [-0.5 + 1.4 * z[0], 0 * one, -0.5 + 1.4 * z[1]],
            [
                -2 * math.exp(0.8 * _long_tailed(z[2], math, 2.0)),
                0 * one,
                2 * math.exp(0.8 * _long_tailed(z[3], math, 2.0)),
            ],
            [math.exp(0.7 * z[4]), one, math.exp(0.7 * z[5])],
        )


STANDARD = Standard()
SHAPES = {shape.name: shape for shape in (STANDARD, HeavyTailed(), Sparse(), Bumps())}
