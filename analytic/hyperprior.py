"""Hyperpriors, as densities of u = logit B, where B is the shrinkage factor of a typical unit."""

import re
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from shrinklab.analytic.base import Array, InputError
from shrinklab.analytic.numerics.floors import LOG_LIMIT

type BetaPrior = tuple[float, float]

_PARAMETER_COUNTS = {"relative-cauchy": 1, "beta": 2, "half-normal": 1, "half-cauchy": 1, "log-normal": 2}
_FORMS = (
    "relative-cauchy(multiple), beta(a,b), half-normal(scale), half-cauchy(scale) or log-normal(median,sd)"
)


@dataclass(frozen=True)
class Hyperprior:
    """A prior for the spread of the population and, optionally, for its other parameter.

    Parameters
    ----------
    kind, parameters
        The spread is tau, or one over the square root of the concentration, of the gamma's rate, or of
        the penalty. ``"relative-cauchy"`` is a half-Cauchy whose scale is a multiple of the spread at
        which B is one half, so it has no units. ``"half-normal"`` and ``"half-cauchy"`` (a scale) and
        ``"log-normal"`` (a median, and an sd of the log) are in the spread's own units.
        ``"beta"`` is Beta(a, b) for B.
    other
        Normal: the mean and sd of mu. Binomial and Poisson: the two shapes of the mean's beta prior.
        Ridge: the degrees of freedom and scale of a scaled inverse chi-square prior for sigma^2.
    """

    kind: str = "relative-cauchy"
    parameters: tuple[float, ...] = (2.0,)
    other: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        if len(self.parameters) != _PARAMETER_COUNTS.get(self.kind):
            raise InputError(f"hyperprior {self} is not one of {_FORMS}")
        if not all(0 < value < np.inf for value in self.parameters):
            raise InputError(f"the parameters of hyperprior {self} must be positive and finite")
        if self.kind == "beta" and min(self.parameters) < 0.1:
            raise InputError(f"hyperprior {self} is all but improper; its shapes must be at least 0.1")
        if self.other is not None and not (np.isfinite(self.other).all() and self.other[1] > 0):
            raise InputError(
                f"a hyperprior's `other` must be finite, its second entry positive: {self.other}"
            )

    @classmethod
    def parse(cls, given: "Hyperprior | str | None") -> "Hyperprior":
        """From text such as ``"half-normal(0.5)"``; None is the default."""
        if not isinstance(given, str):
            return given or cls()
        match = re.fullmatch(r"\s*([a-z-]+)\s*\((.*)\)\s*", given.lower().replace("_", "-"))
        try:
            parameters = tuple(float(text) for text in match[2].split(",")) if match else ()
        except ValueError:
            match = None
        if match is None:
            raise InputError(f"hyperprior {given!r} is not one of {_FORMS}")
        return cls(match[1], parameters)

    def __str__(self) -> str:
        text = f"{self.kind}({','.join(f'{value:g}' for value in self.parameters)})"
        return text if self.other is None else f"{text} with other={self.other}"

    @property
    def mean_prior(self) -> "BetaPrior":
        """For proportions and rates, the two parameters of the mean's beta prior."""
        if self.other is not None and self.other[0] <= 0:
            raise InputError(f"the shapes of the mean's beta prior must be positive: {self.other}")
        return self.other or (0.5, 0.5)

    @property
    def tail_power(self) -> float:
        """The power of 1 / spread at which the probability of a larger spread falls."""
        powers = {"beta": 2 * self.parameters[0], "half-cauchy": 1.0, "relative-cauchy": 1.0}
        return powers.get(self.kind, np.inf)

    def coefficients(self, log_reference: Any) -> tuple[Any, ...]:
        """(shift, a, b, c, d): with w = u - shift, the log density is a w - b softplus(w) - c exp(-w) - d w^2.

        One form for every kind lets a compiled sampler take any of them as data. `log_reference` is
        the log of the spread at which B is one half.
        """
        first, *rest = self.parameters
        if self.kind == "beta":
            return 0 * log_reference, first, first + rest[0], 0.0, 0.0
        if self.kind == "relative-cauchy":
            return 0 * log_reference - 2 * np.log(first), 0.5, 1.0, 0.0, 0.0
        shift = 2 * (log_reference - np.log(first))
        if self.kind == "log-normal":
            return shift, 0.0, 0.0, 0.0, 1 / (8 * rest[0] ** 2)
        return (shift, 0.5, 1.0, 0.0, 0.0) if self.kind == "half-cauchy" else (shift, -0.5, 0.0, 0.5, 0.0)

    def log_density(self, u: Array, log_reference: Array) -> Array:
        """Up to a constant."""
        return spread_log_density(u, self.coefficients(log_reference), np)

    def slope(self, u: Array, log_reference: Array) -> Array:
        return (self.log_density(u + 1e-4, log_reference) - self.log_density(u - 1e-4, log_reference)) / 2e-4


def spread_log_density(u: Any, coefficients: Any, math: ModuleType) -> Any:
    """The log density of u from `Hyperprior.coefficients`, in NumPy or PyTensor."""
    shift, a, b, c, d = (coefficients[i] for i in range(5))
    w = u - shift
    return a * w - b * math.logaddexp(0.0, w) - c * math.exp(math.minimum(-w, LOG_LIMIT)) - d * w**2


DEFAULT = Hyperprior()
# Reasonable, unit-free rivals of the default: uniform on B, a half-Cauchy spread, and a heavier tail.
ALTERNATIVES = (
    Hyperprior("beta", (1.0, 1.0)),
    Hyperprior("beta", (0.5, 0.5)),
    Hyperprior("beta", (0.25, 1.0)),
)
