"""A unit's posterior as a mixture of conjugate posteriors: its moments, distribution and quantiles."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from shrinklab.analytic.base import Array, Index, InputError, Mask
from shrinklab.analytic.kernels import Kernel
from shrinklab.analytic.numerics.arrays import blocks
from shrinklab.analytic.numerics.solve import find_root

type Units = Index | slice
type Parts = Callable[[Units], tuple[Array, Kernel]]


def tail_of(level: float) -> float:
    """The probability on each side of a central interval."""
    if not 0 < level < 1:
        raise InputError(f"level must be between 0 and 1, such as 0.95, not {level}")
    return (1 - level) / 2


@dataclass(frozen=True)
class Mixture:
    """The posteriors of all units of a batch of tables.

    `parts(units)` gives weights and components that broadcast to (tables, units, components). It is
    called for a block of units at a time, so units times components never has to fit in memory.
    """

    shape: tuple[int, ...]  # the batch's leading axes, then the units
    n_components: int
    parts: Parts
    discrete: bool = False  # every component is a point, in rising order
    # (tables, units): a mean and variance that the nodes cannot give, such as inf; NaN elsewhere.
    known_moments: tuple[Array, Array] | None = None

    @classmethod
    def of(cls, shape: tuple[int, ...], kernel: Kernel, weights: Array | None = None) -> "Mixture":
        """From components already at hand; without weights, one component per unit."""
        shares = np.ones((1, 1, 1)) if weights is None else weights[:, None]
        whole = kernel.broadcast((int(np.prod(shape[:-1])), shape[-1], shares.shape[-1]))
        return cls(shape, shares.shape[-1], lambda units: (shares, whole[:, units]))

    def take(self, units: Index) -> "Mixture":
        """The posteriors of some of the units."""
        known = self.known_moments
        return replace(
            self,
            shape=(*self.shape[:-1], len(units)),
            parts=lambda chosen: self.parts(units[chosen]),
            known_moments=None if known is None else (known[0][:, units], known[1][:, units]),
        )

    @cached_property
    def _flat(self) -> tuple[int, int]:
        return int(np.prod(self.shape[:-1])), self.shape[-1]

    def _blocks(self) -> Iterator[tuple[slice, Array, Kernel]]:
        n_tables, n_units = self._flat
        for block in blocks(n_units, n_tables * self.n_components):
            weights, kernel = self.parts(block)
            shape = (n_tables, len(range(n_units)[block]), self.n_components)
            yield block, np.broadcast_to(weights, shape), kernel.broadcast(shape)

    @cached_property
    def _moments(self) -> Array:
        moments = np.empty((3, *self._flat))
        for block, weights, kernel in self._blocks():
            moments[:, :, block] = mixture_moments(weights, kernel)
        if self.known_moments is not None:
            mean, variance = self.known_moments
            moments[0] = np.where(np.isnan(mean), moments[0], mean)
            moments[1] = np.where(np.isnan(variance), moments[1], variance)
        return moments.reshape(3, *self.shape)

    @property
    def mean(self) -> Array:
        return self._moments[0]

    @property
    def within_variance(self) -> Array:
        """The mean of the conditional variances."""
        return self._moments[1]

    @property
    def between_variance(self) -> Array:
        """The variance of the conditional means: what a plug-in leaves out."""
        return self._moments[2]

    @property
    def sd(self) -> Array:
        return np.sqrt(self.within_variance + self.between_variance)

    def cdf(self, x: ArrayLike) -> Array:
        """Each unit's probability of lying below its x."""
        points, result = self._per_unit(x), np.empty(self._flat)
        for block, weights, kernel in self._blocks():
            # Tables of a batch are padded to the same number of nodes, with no weight.
            result[:, block] = _mass_below(weights, kernel, points[:, block], weights > 0)
        return np.clip(result, 0, 1).reshape(self.shape)

    def _per_unit(self, x: ArrayLike) -> Array:
        return np.broadcast_to(np.asarray(x, dtype=float), self.shape).reshape(self._flat)

    def quantile(self, probability: float) -> Array:
        result = np.empty(self._flat)
        for block, weights, kernel in self._blocks():
            if self.n_components == 1:
                result[:, block] = kernel.quantile(probability)[..., 0]
            elif self.discrete:
                reached = (np.cumsum(weights, axis=-1) >= probability).argmax(axis=-1)
                result[:, block] = np.take_along_axis(kernel.mean, reached[..., None], -1)[..., 0]
            else:
                result[:, block] = _search_quantile(weights, kernel, probability)
        return result.reshape(self.shape)

    def interval(self, level: float = 0.95) -> tuple[Array, Array]:
        tail = tail_of(level)
        return self.quantile(tail), self.quantile(1 - tail)

    def covers(self, truth: ArrayLike, level: float = 0.95) -> Array:
        """1 where the central interval holds `truth`, from one evaluation of the distribution.

        The heaviest components come first: once a tail's worth lies on each side, the rest cannot matter.
        """
        tail, points, result = tail_of(level), self._per_unit(truth), np.empty(self._flat)
        for block, weights, kernel in self._blocks():
            below, above = np.zeros((2, *weights.shape[:-1]))
            heaviest, waiting = weights.max(axis=-1, keepdims=True), weights > 0
            for share in (0.3, 0.02, 0) if self.n_components > 100 else (0,):
                now = waiting & (weights >= share * heaviest)
                mass = _mass_below(weights, kernel, points[:, block], now)
                below, above = below + mass, above + np.vecdot(weights, now) - mass
                settled = (np.minimum(below, above) >= tail) | (np.maximum(below, above) > 1 - tail)
                waiting &= ~now & ~settled[..., None]
            result[:, block] = np.minimum(below, above) >= tail
        return result.reshape(self.shape)


def _mass_below(weights: Array, kernel: Kernel, points: Array, used: Mask) -> Array:
    """The probability below each unit's point, from the components `used`."""
    line = kernel.to_line(points)
    if used.all():
        return np.vecdot(weights, kernel.line_cdf(line[..., None]))
    table, unit, _ = where = np.nonzero(used)
    masses = weights[where] * kernel[where].line_cdf(line[table, unit])
    return np.bincount(table * line.shape[1] + unit, masses, line.size).reshape(line.shape).astype(float)


def mixture_moments(weights: Array, kernel: Kernel) -> tuple[Array, Array, Array]:
    """The mean, and the variance within and between components."""
    mean = np.vecdot(weights, kernel.mean)
    within = np.vecdot(weights, np.where(weights > 0, kernel.variance, 0.0))
    return mean, within, np.vecdot(weights, (kernel.mean - mean[..., None]) ** 2)


def _search_quantile(weights: Array, kernel: Kernel, probability: float) -> Array:
    """Newton's method on the logit of the distribution function, which is nearly straight."""
    shape = weights.shape[:-1]
    cells = np.indices(shape).reshape(2, -1)
    mean, within, between = mixture_moments(weights, kernel)
    lower, upper = (end.ravel() for end in kernel.line_bracket(probability))
    guess = kernel.matching(mean, np.minimum(within + between, 1e200)).quantile(probability)
    start = np.clip(np.nan_to_num(kernel.to_line(guess)).ravel(), lower, upper)
    target = special.logit(probability)

    def shortfall(problems: Index, t: Array) -> tuple[Array, Array]:
        chosen = (cells[0, problems], cells[1, problems])
        part, shares = kernel[chosen], weights[chosen]
        below = np.vecdot(shares, part.line_cdf(t[:, None]))
        density = np.vecdot(shares, part.line_density(t[:, None]))
        # Far out in a tail the probability is mostly rounding: it gives the direction, but no slope.
        sound = np.clip(below, 1e-13, 1 - 1e-13)
        return target - special.logit(sound), np.where(
            sound == below, -density / (sound * (1 - sound)), np.nan
        )

    # Only a jump at a point mass ends the search by the width of its bracket.
    roots = find_root(shortfall, start, lower, upper, tolerance=1e-14 * np.abs(start), small_value=3e-3)
    return kernel.from_line(roots).reshape(shape)
