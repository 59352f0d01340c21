"""Conjugate distributions, as the components of a mixture.

A kernel holds arrays that broadcast to (tables, units, components). A component of no variance is a
point mass, and `line_cdf` counts half of it at the point; a `Mixture` adds or removes the other half.
Each kernel maps its support onto the real line, where quantiles are searched for.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import special

from shrinklab.analytic.base import Array
from shrinklab.analytic.numerics.floors import (
    DIVISOR_FLOOR,
    FACTOR_FLOOR,
    HUGE,
    LOG_LIMIT,
    SQUARE_CEILING,
    TINY,
)
from shrinklab.analytic.numerics.special import LOG_2PI, beta_cdf, beta_quantile, deviance, gamma_remainder

# The exponential of anything further out leaves floating point.
_LINE_END = 700.0


@dataclass(frozen=True)
class Kernel(ABC):
    mean: Array

    @property
    @abstractmethod
    def variance(self) -> Array: ...

    @abstractmethod
    def line_cdf(self, t: Array) -> Array:
        """The distribution function at the point that maps to t."""

    @abstractmethod
    def line_log_density(self, t: Array) -> Array:
        """The log of the derivative of `line_cdf`, leaving out point masses."""

    @abstractmethod
    def quantile(self, probability: float) -> Array: ...

    @classmethod
    @abstractmethod
    def with_moments(cls, mean: Array, variance: Array) -> Self: ...

    @abstractmethod
    def shifted(self, offset: Array) -> Self:
        """The distribution whose mean lies `offset` further along the line."""

    @abstractmethod
    def draw(self, rng: np.random.Generator) -> Array: ...

    def matching(self, mean: Array, variance: Array) -> Self:
        """A distribution like this one, with other moments."""
        return self.with_moments(mean, variance)

    @staticmethod
    def to_line(x: Array) -> Array:
        return x

    @staticmethod
    def from_line(t: Array) -> Array:
        return t

    def line_bracket(self, probability: float) -> tuple[Array, Array]:
        """Points on the line between which any mixture of the components has that quantile."""
        end = np.full(self.mean.shape[:-1], _LINE_END)
        return -end, end

    def cdf(self, x: Array) -> Array:
        return self.line_cdf(self.to_line(x))

    def arrays(self) -> dict[str, Array]:
        values = ((name, getattr(self, name)) for name in self.__dataclass_fields__)
        return {name: value for name, value in values if isinstance(value, np.ndarray)}

    def each(self, change: Callable[[Array], Array]) -> Self:
        """With `change` made to each of its arrays."""
        return replace(self, **{name: change(value) for name, value in self.arrays().items()})

    def broadcast(self, shape: tuple[int, ...]) -> Self:
        return self.each(lambda value: value if value.shape == shape else np.broadcast_to(value, shape))

    def __getitem__(self, index: Any) -> Self:
        return self.each(lambda value: value[index])

    def _step(self, t: Array) -> Array:
        at = self.to_line(self.mean)
        return (t > at) + 0.5 * (t == at)


@dataclass(frozen=True)
class Bell(Kernel):
    """Normal, or Student t when `df` is finite."""

    scale: Array
    df: float = np.inf

    @property
    def variance(self) -> Array:
        if self.df <= 2:
            return np.full_like(self.scale, np.inf)
        return self.scale**2 / (1 - 2 / self.df)

    def _score(self, t: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.clip((t - self.mean) / np.maximum(self.scale, TINY), -SQUARE_CEILING, SQUARE_CEILING)

    def line_cdf(self, t: Array) -> Array:
        return special.ndtr(self._score(t)) if np.isinf(self.df) else special.stdtr(self.df, self._score(t))

    def line_log_density(self, t: Array) -> Array:
        square = self._score(t) ** 2
        if np.isinf(self.df):
            log_density = -(square + LOG_2PI) / 2
        else:
            constant = special.betaln(self.df / 2, 0.5) + np.log(self.df) / 2
            log_density = -(self.df + 1) / 2 * np.log1p(square / self.df) - constant
        return log_density - np.log(np.where(self.scale > 0, self.scale, np.inf))

    def quantile(self, probability: float) -> Array:
        score = special.ndtri(probability) if np.isinf(self.df) else special.stdtrit(self.df, probability)
        return self.mean + (score * self.scale if probability != 0.5 else np.zeros_like(self.scale))

    def line_bracket(self, probability: float) -> tuple[Array, Array]:
        ends = np.clip(self.quantile(probability), -HUGE, HUGE)
        return ends.min(axis=-1), ends.max(axis=-1)

    @classmethod
    def with_moments(cls, mean: Array, variance: Array) -> Self:
        return cls(mean, np.sqrt(variance))

    def shifted(self, offset: Array) -> Self:
        return replace(self, mean=self.mean + offset)

    def matching(self, mean: Array, variance: Array) -> Self:
        return replace(self, mean=mean, scale=np.sqrt(variance * (1 - 2 / self.df)))

    def draw(self, rng: np.random.Generator) -> Array:
        shape = np.broadcast_shapes(self.mean.shape, self.scale.shape)
        noise = rng.standard_normal(shape) if np.isinf(self.df) else rng.standard_t(self.df, shape)
        return self.mean + self.scale * noise


@dataclass(frozen=True)
class Beta(Kernel):
    """Beta(mean * size, rest * size). `rest` is 1 - mean, kept apart for its precision near 1."""

    rest: Array
    size: Array

    @property
    def variance(self) -> Array:
        return self.mean * self.rest / (self.size + 1)

    def _shapes(self) -> tuple[Array, Array, Array]:
        """Which components are points, and shapes that are safe to compute with for all."""
        point = self.variance == 0
        size = np.where(point, 1.0, self.size)
        return point, np.maximum(self.mean * size, FACTOR_FLOOR), np.maximum(self.rest * size, FACTOR_FLOOR)

    @staticmethod
    def to_line(x: Array) -> Array:
        return special.logit(np.clip(x, 0, 1))

    @staticmethod
    def from_line(t: Array) -> Array:
        return np.where(t > 1 - _LINE_END, special.expit(t), 0.0)

    def line_cdf(self, t: Array) -> Array:
        point, a, b = self._shapes()
        flip = t > 0
        near = beta_cdf(np.where(flip, b, a), np.where(flip, a, b), special.expit(-np.abs(t)))
        smooth = np.where(flip, 1 - near, near)
        return np.where(point, self._step(t), smooth) if point.any() else smooth

    def line_log_density(self, t: Array) -> Array:
        point, a, b = self._shapes()
        size = a + b
        x, rest = special.expit(t), special.expit(-t)
        gap = a * rest - b * x
        log_density = gamma_remainder(size) - gamma_remainder(a) - gamma_remainder(b)
        log_density = log_density - deviance(a, size * x, gap) - deviance(b, size * rest, -gap)
        return np.where(point, -np.inf, log_density)

    def quantile(self, probability: float) -> Array:
        point, a, b = self._shapes()
        return np.where(point, self.mean, beta_quantile(a, b, probability))

    @classmethod
    def with_moments(cls, mean: Array, variance: Array) -> Self:
        rest = np.maximum(1 - mean, 0)
        size = np.maximum(mean * rest / np.maximum(variance, TINY) - 1, 0)
        return cls(mean, rest, np.where(variance > 0, size, np.inf))

    def shifted(self, offset: Array) -> Self:
        raised = self.mean * np.exp(np.clip(offset, -LOG_LIMIT, LOG_LIMIT))
        total = raised + self.rest
        return replace(self, mean=raised / total, rest=self.rest / total)

    def draw(self, rng: np.random.Generator) -> Array:
        point, a, b = self._shapes()
        return np.where(point, self.mean, rng.beta(a, b))


@dataclass(frozen=True)
class Gamma(Kernel):
    """Gamma(shape = mean * rate, rate)."""

    rate: Array

    @property
    def variance(self) -> Array:
        return self.mean / self.rate

    def _parameters(self) -> tuple[Array, Array, Array]:
        """Which components are points, and a shape and rate that are safe to compute with for all."""
        point = self.variance == 0
        rate = np.where(point, 1.0, self.rate)
        return point, np.maximum(self.mean * rate, FACTOR_FLOOR), rate

    @staticmethod
    def to_line(x: Array) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(x, 0))

    @staticmethod
    def from_line(t: Array) -> Array:
        return np.where(t > 1 - _LINE_END, np.exp(t), 0.0)

    def line_cdf(self, t: Array) -> Array:
        point, shape, rate = self._parameters()
        with np.errstate(over="ignore"):
            smooth = special.gammainc(shape, rate * np.exp(t))
        return np.where(point, self._step(t), smooth) if point.any() else smooth

    def line_log_density(self, t: Array) -> Array:
        point, shape, rate = self._parameters()
        log_ratio = np.minimum(t + np.log(rate / shape), LOG_LIMIT)
        log_density = shape * (log_ratio - np.expm1(log_ratio)) - gamma_remainder(shape)
        return np.where(point, -np.inf, log_density)

    def quantile(self, probability: float) -> Array:
        point, shape, rate = self._parameters()
        return np.where(point, self.mean, special.gammaincinv(shape, probability) / rate)

    @classmethod
    def with_moments(cls, mean: Array, variance: Array) -> Self:
        spread = np.where(variance > 0, np.maximum(variance, DIVISOR_FLOOR), 1.0)
        return cls(mean, np.where(variance > 0, np.maximum(mean, DIVISOR_FLOOR) / spread, np.inf))

    def shifted(self, offset: Array) -> Self:
        """The gamma's shape stays as it is."""
        factor = np.exp(np.clip(offset, -LOG_LIMIT, LOG_LIMIT))
        return replace(self, mean=self.mean * factor, rate=self.rate / factor)

    def draw(self, rng: np.random.Generator) -> Array:
        point, shape, rate = self._parameters()
        return np.where(point, self.mean, rng.standard_gamma(shape) / rate)
