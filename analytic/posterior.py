"""What a method says of each unit: values, or a whole posterior as a mixture or as draws."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from shrinklab.analytic.base import Array, Index, InputError


def tail_of(level: float) -> float:
    """The probability on each side of a central interval."""
    if not 0 < level < 1:
        raise InputError(f"level must be between 0 and 1, such as 0.95, not {level}")
    return (1 - level) / 2


class Answer(Protocol):
    """What a method says of each unit; NaN for whatever it does not define."""

    @property
    def mean(self) -> Array: ...
    @property
    def sd(self) -> Array: ...
    def interval(self, level: float = 0.95) -> tuple[Array, Array]: ...
    def covers(self, truth: ArrayLike, level: float = 0.95) -> Array: ...
    def take(self, units: Index) -> "Answer": ...


@runtime_checkable
class Posterior(Answer, Protocol):
    """Each unit's distribution. It may have point masses, and an interval includes its ends."""

    def cdf(self, x: ArrayLike) -> Array:
        """The probability of lying at or below x."""

    def below(self, x: ArrayLike) -> Array:
        """The probability of lying strictly below x."""

    def quantile(self, probability: float) -> Array: ...
    def take(self, units: Index) -> "Posterior": ...


def _inside(answer: Answer, truth: ArrayLike, level: float) -> Array:
    (lower, upper), values = answer.interval(level), np.asarray(truth)
    return np.where(np.isnan(lower), np.nan, (lower <= values) & (values <= upper))


@dataclass(frozen=True)
class Draws:
    """A posterior as equally weighted draws: (..., units, draws)."""

    values: Array

    @property
    def mean(self) -> Array:
        return self.values.mean(axis=-1)

    @property
    def sd(self) -> Array:
        return self.values.std(axis=-1)

    def cdf(self, x: ArrayLike) -> Array:
        return (self.values <= np.asarray(x)[..., None]).mean(axis=-1)

    def below(self, x: ArrayLike) -> Array:
        return (self.values < np.asarray(x)[..., None]).mean(axis=-1)

    def quantile(self, probability: float) -> Array:
        # No interpolation, so that an interval can end on a point mass.
        return np.quantile(self.values, probability, axis=-1, method="inverted_cdf")

    def interval(self, level: float = 0.95) -> tuple[Array, Array]:
        tail = tail_of(level)
        return self.quantile(tail), self.quantile(1 - tail)

    def covers(self, truth: ArrayLike, level: float = 0.95) -> Array:
        return _inside(self, truth, level)

    def take(self, units: Index) -> "Draws":
        return Draws(self.values[..., units, :])


@dataclass(frozen=True)
class Values:
    """The answer of a rule that is no posterior: values and, perhaps, the laws of their two limits."""

    mean: Array
    sd: Array
    limits: tuple[Posterior, Posterior] | None = None

    @classmethod
    def only(cls, mean: Array) -> "Values":
        return cls(mean, np.full(mean.shape, np.nan))

    def interval(self, level: float = 0.95) -> tuple[Array, Array]:
        tail, missing = tail_of(level), np.full(self.mean.shape, np.nan)
        if self.limits is None:
            return missing, missing
        defined = ~np.isnan(self.mean)
        lower, upper = self.limits[0].quantile(tail), self.limits[1].quantile(1 - tail)
        return np.where(defined, lower, missing), np.where(defined, upper, missing)

    def covers(self, truth: ArrayLike, level: float = 0.95) -> Array:
        return _inside(self, truth, level)

    def take(self, units: Index) -> "Values":
        limits = self.limits and (self.limits[0].take(units), self.limits[1].take(units))
        return Values(self.mean[..., units], self.sd[..., units], limits)
