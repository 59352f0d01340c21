"""A unit's posterior as a mixture of conjugate posteriors: its moments, distribution and quantiles."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from shrinklab.analytic.base import Array, Index, Mask
from shrinklab.analytic.kernels import Kernel
from shrinklab.analytic.numerics.arrays import blocks
from shrinklab.analytic.numerics.floors import SQUARE_CEILING
from shrinklab.analytic.numerics.solve import find_root
from shrinklab.analytic.posterior import tail_of

type Units = Index | slice
type Components = Callable[[Units], Kernel]
type Parts = Callable[[Units], tuple[Array, Kernel]]

# `covers` takes components in rounds, by their weight over the heaviest one's, unless they are few.
_ROUNDS, _FEW_COMPONENTS = (0.3, 0.02, 0), 100
# Closer than this to 0 or 1, a sum of probabilities is mostly rounding.
_SOUND_PROBABILITY = 1e-13
# One Newton step from this gap in the logit of the probability leaves an error of about its square.
_LAST_STEP_GAP = 3e-3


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
    find_mean: Callable[[], Array] | None = None  # as (tables, units), where that is quicker than the parts

    @classmethod
    def of(cls, shape: tuple[int, ...], kernel: Kernel, weights: Array | None = None) -> "Mixture":
        """From components already at hand; weights are per table or per unit, and default to one component."""
        shares = np.ones((1, 1, 1)) if weights is None else weights[:, None] if weights.ndim == 2 else weights
        whole = kernel.broadcast((int(np.prod(shape[:-1])), shape[-1], shares.shape[-1]))
        return cls(shape, shares.shape[-1], partial(_stored_parts, shares, whole))

    @classmethod
    def over(cls, shape: tuple[int, ...], weights: Array, components: Components) -> "Mixture":
        """With the same (tables, components) weights for every unit."""
        return cls(shape, weights.shape[-1], partial(_weighted_parts, weights[:, None], components))

    def take(self, units: Index) -> "Mixture":
        """The posteriors of some of the units."""
        known = self.known_moments
        return replace(
            self,
            shape=(*self.shape[:-1], len(units)),
            parts=partial(_chosen_parts, self.parts, units),
            known_moments=None if known is None else (known[0][:, units], known[1][:, units]),
            find_mean=None,
        )

    def replaced(self, where: Mask, other: "Mixture") -> "Mixture":
        """With the posteriors of `other` at the (tables, units) `where`."""
        return Mixture(
            self.shape, self.n_components + other.n_components, partial(_either_parts, where, self, other)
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

    @cached_property
    def mean(self) -> Array:
        return self._moments[0] if self.find_mean is None else self.find_mean().reshape(self.shape)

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
        """Each unit's probability of lying at or below its x."""
        return self._distribution(x, inclusive=True)

    def below(self, x: ArrayLike) -> Array:
        """Each unit's probability of lying strictly below its x."""
        return self._distribution(x, inclusive=False)

    def _distribution(self, x: ArrayLike, inclusive: bool) -> Array:
        points, result = self._per_unit(x), np.empty(self._flat)
        for block, weights, kernel in self._blocks():
            # Tables of a batch are padded to the same number of nodes, with no weight.
            middle = _mass_below(weights, kernel, points[:, block], weights > 0)
            half = _mass_at(weights, kernel, points[:, block]) / 2
            result[:, block] = middle + half if inclusive else middle - half
        return np.clip(result, 0, 1).reshape(self.shape)

    def _per_unit(self, x: ArrayLike) -> Array:
        return np.broadcast_to(np.asarray(x, dtype=float), self.shape).reshape(self._flat)

    def quantile(self, probability: float) -> Array:
        return self.quantiles([probability])[0]

    def quantiles(self, probabilities: Sequence[float]) -> Array:
        """Along a new first axis. They share one search."""
        result = np.empty((len(probabilities), *self._flat))
        for block, weights, kernel in self._blocks():
            if self.n_components == 1:
                result[:, :, block] = [kernel.quantile(each)[..., 0] for each in probabilities]
            elif self.discrete:
                below = np.cumsum(weights, axis=-1)
                reached = np.stack([(below >= each).argmax(axis=-1) for each in probabilities], axis=-1)
                result[:, :, block] = np.moveaxis(np.take_along_axis(kernel.mean, reached, -1), -1, 0)
            else:
                result[:, :, block] = _search_quantiles(weights, kernel, probabilities)
        return result.reshape(len(probabilities), *self.shape)

    def interval(self, level: float = 0.95) -> tuple[Array, Array]:
        tail = tail_of(level)
        lower, upper = self.quantiles([tail, 1 - tail])
        # Within a component that is all but a point, the two searches can cross by rounding.
        return np.minimum(lower, upper), upper

    def covers(self, truth: ArrayLike, level: float = 0.95) -> Array:
        """1 where the central interval holds `truth`, from one evaluation of the distribution.

        The heaviest components come first: once a tail's worth lies on each side, the rest cannot matter.
        """
        tail, points, result = tail_of(level), self._per_unit(truth), np.empty(self._flat)
        for block, weights, kernel in self._blocks():
            # A point mass at the truth counts on both sides of it.
            below = above = _mass_at(weights, kernel, points[:, block]) / 2
            overlap = 2 * below
            heaviest, waiting = weights.max(axis=-1, keepdims=True), weights > 0
            for share in _ROUNDS if self.n_components > _FEW_COMPONENTS else (0,):
                now = waiting & (weights >= share * heaviest)
                mass = _mass_below(weights, kernel, points[:, block], now)
                below, above = below + mass, above + np.vecdot(weights, now) - mass
                settled = (np.minimum(below, above) >= tail) | (np.maximum(below, above) > 1 - tail + overlap)
                waiting &= ~now & ~settled[..., None]
            result[:, block] = np.minimum(below, above) >= tail
        return result.reshape(self.shape)


def _stored_parts(weights: Array, kernel: Kernel, units: Units) -> tuple[Array, Kernel]:
    return weights if weights.shape[1] == 1 else weights[:, units], kernel[:, units]


def _weighted_parts(weights: Array, components: Components, units: Units) -> tuple[Array, Kernel]:
    return weights, components(units)


def _chosen_parts(parts: Parts, chosen: Index, units: Units) -> tuple[Array, Kernel]:
    return parts(chosen[units])


def _either_parts(where: Mask, usual: Mixture, other: Mixture, units: Units) -> tuple[Array, Kernel]:
    chosen, weights, kernels = where[:, units, None], [], []
    for mixture, used in ((usual, ~chosen), (other, chosen)):
        shares, kernel = mixture.parts(units)
        weights.append(shares * used)
        kernels.append(kernel.broadcast(weights[-1].shape))
    arrays = {
        name: np.concatenate([each.arrays()[name] for each in kernels], axis=-1)
        for name in kernels[0].arrays()
    }
    return np.concatenate(weights, axis=-1), replace(kernels[0], **arrays)


def _mass_at(weights: Array, kernel: Kernel, points: Array) -> Array:
    """The point masses at each unit's point."""
    there = kernel.mean == points[..., None]
    return np.vecdot(weights, there & (kernel.variance == 0)) if there.any() else np.zeros(points.shape)


def _mass_below(weights: Array, kernel: Kernel, points: Array, used: Mask) -> Array:
    """The probability below each unit's point and half of that at it, from the components `used`."""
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


def _search_quantiles(weights: Array, kernel: Kernel, probabilities: Sequence[float]) -> Array:
    """Newton's method on the logit of the distribution function, which is nearly straight."""
    points = (kernel.variance == 0) & (weights > 0)
    found = np.full((len(probabilities), *weights.shape[:-1]), np.nan)
    if points.any():
        # A search would take long to close in on a jump, so the heaviest point mass is tried first.
        heaviest = (weights * points).argmax(axis=-1)
        found = _on_point_mass(weights, kernel, np.reshape(probabilities, (-1, 1, 1)), heaviest)
    which, tables, units = cells = np.nonzero(np.isnan(found))
    mean, within, between = mixture_moments(weights, kernel)
    brackets = np.array([kernel.line_bracket(each) for each in probabilities])
    lower, upper = (brackets[which, end, tables, units] for end in (0, 1))
    alike = kernel.matching(mean, np.minimum(within + between, SQUARE_CEILING**2))
    guess = np.stack([alike.quantile(each) for each in probabilities])
    start = np.clip(np.nan_to_num(kernel.to_line(guess))[cells], lower, upper)
    targets = special.logit(probabilities)[which]

    def shortfall(problems: Index, t: Array) -> tuple[Array, Array]:
        chosen, target = (tables[problems], units[problems]), targets[problems]
        part, shares = kernel[chosen], weights[chosen]
        below = np.vecdot(shares, part.line_cdf(t[:, None]))
        density = np.vecdot(shares, np.exp(part.line_log_density(t[:, None])))
        # Far out in a tail the probability is mostly rounding: it gives the direction, but no slope.
        sound = np.clip(below, _SOUND_PROBABILITY, 1 - _SOUND_PROBABILITY)
        return target - special.logit(sound), np.where(
            sound == below, -density / (sound * (1 - sound)), np.nan
        )

    # Only a jump at a point mass ends the search by the width of its bracket. Rates can scatter far more
    # than their logs, which are what is searched.
    scatter = np.minimum(np.sqrt(np.minimum(between, SQUARE_CEILING))[tables, units], upper - lower)
    width = 1e-14 * np.maximum(np.abs(start), scatter)
    found[cells] = kernel.from_line(
        find_root(shortfall, start, lower, upper, tolerance=width, small_value=_LAST_STEP_GAP)
    )
    if (points.sum(axis=-1) > 1).any():
        for probability, ends in zip(probabilities, found, strict=True):
            nearest = np.where(points, np.abs(kernel.mean - ends[..., None]), np.inf).argmin(axis=-1)
            snapped = _on_point_mass(weights, kernel, probability, nearest)
            np.copyto(ends, snapped, where=~np.isnan(snapped))
    return found


def _on_point_mass(weights: Array, kernel: Kernel, probability: Array | float, component: Index) -> Array:
    """Each unit's `component`'s mean if the quantile falls in a jump there; otherwise NaN."""
    point = np.take_along_axis(kernel.mean, component[..., None], -1)[..., 0]
    middle, half = _mass_below(weights, kernel, point, weights > 0), _mass_at(weights, kernel, point) / 2
    return np.where((half > 0) & (np.abs(middle - probability) <= half), point, np.nan)
