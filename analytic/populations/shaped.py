"""A population of one or more shapes, for any likelihood of units: the general route."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from shrinklab.analytic.base import Array, Index, Mask
from shrinklab.analytic.family import Hyper, Nodes, Parameter
from shrinklab.analytic.likelihoods.base import UnitLikelihood
from shrinklab.analytic.merging import merged
from shrinklab.analytic.mixture import Mixture, Units
from shrinklab.analytic.numerics.floors import TINY
from shrinklab.analytic.populations.base import Parametric, require_prior, standard_parameters
from shrinklab.analytic.populations.candidate import fitted_from, matched
from shrinklab.analytic.populations.fitted import FittedPopulation
from shrinklab.analytic.populations.frame import Frame
from shrinklab.analytic.populations.shapes import Shape

# Importance sampling loses its grip in more dimensions.
MOST_COVARIATES = 12
_GOLDEN = (np.sqrt(5) - 1) / 2


class Shaped(Parametric[UnitLikelihood]):
    """Nodes hold the arrays of `Candidate.hyper`, and the values that are reported."""

    def __init__(self, data: UnitLikelihood, shapes: Sequence[Shape]) -> None:
        super().__init__(data)
        self.shapes = tuple(shapes)

    @cached_property
    def frames(self) -> list[Frame]:
        return [Frame(table) for table in self.data.tables()]

    @property
    def n_components(self) -> int:
        return max(
            len(shape.components(np.array(shape.starts[:1]).T, np.ones(1))[0]) for shape in self.shapes
        )

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return standard_parameters(self.data) + (self.shapes[0].parameters if len(self.shapes) == 1 else ())

    @property
    def assumptions(self) -> str:
        if len(self.shapes) > 1 or not self.shapes[0].dimension:
            return super().assumptions
        return f"independent units from one {self.shapes[0].name} population"

    def described(self, frame: Frame, hyper: Hyper) -> Hyper:
        """One table's values of `Candidate.hyper`, with all that nodes hold besides."""
        points, count = frame.size_points, hyper["shares"].shape[-1]
        with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
            reported = matched(self.data.scale, hyper, points)
        # A point at the very end of the scale has neither variance nor room for any.
        spread = self.spread.name
        reported[spread] = np.where(np.isnan(reported[spread]), np.inf, reported[spread])
        # Each node takes one of the table's sizes, so that together they average over all of them.
        sizes = points[(np.arange(count) * _GOLDEN % 1 * len(points)).astype(np.intp)]
        slopes = dict(zip(self.names_of("slope"), hyper["slopes"], strict=True))
        return hyper | reported | slopes | {"unsized": np.vecdot(sizes, hyper["curve"].T)}

    def fitted(self, nodes: Nodes) -> FittedPopulation:
        trending = "curve" in nodes.hyper and nodes.hyper["curve"].any()
        knots = np.stack([frame.knots for frame in self.frames]) if trending else None
        return fitted_from(self.data, nodes.weights, nodes.hyper, knots)

    def posterior(self, nodes: Nodes) -> Mixture:
        mixture = self.fitted(nodes).own_posterior(self.data)
        return merged(mixture, self.data) if nodes.weights.shape[1] > 1 else mixture

    def shrinkage(self, nodes: Nodes, units: Units) -> Array:
        shares, prior = self.fitted(nodes).shares_by_node(self.data, units)
        noise = self.data.unit_variance(prior.mean)
        factors = noise / np.maximum(noise + self.data.precision[:, units, None] * prior.variance, TINY)
        weights = shares * nodes.weights[:, None, None]
        return np.vecdot(weights.reshape(*weights.shape[:2], -1), factors)

    def draw(self, nodes: Nodes, units: Units, rng: np.random.Generator) -> Array:
        return self.draw_at(
            nodes, np.arange(nodes.weights.shape[1]), np.arange(self.data.n_units)[units], rng
        )

    def draw_at(self, nodes: Nodes, picks: Index, units: Index, rng: np.random.Generator) -> Array:
        """A node is integrated once, however often it is picked."""
        used, picks = np.unique(picks, return_inverse=True)
        return self.fitted(nodes.picked(used)).draw_own(self.data, units, picks, rng)

    def cdf_by_node(self, nodes: Nodes, units: Index, points: Array) -> Array:
        shares, prior = self.fitted(nodes).shares_by_node(self.data, units)
        below = self.data.update(prior, units).cdf(points[None, :, None])
        return (shares * below.reshape(1, len(units), -1, nodes.weights.shape[1])).sum(axis=2)[0]

    def log_priors(self, nodes: Nodes) -> Hyper:
        return {"population": nodes.hyper["log_prior"]}

    def given(self, prior: Mapping[str, ArrayLike]) -> Nodes:
        """Of the standard shape."""
        hyper, scale = self._given_values(prior), self.data.scale
        mean, reported = hyper[scale.location.name], hyper[scale.spread.name]
        require_prior(
            (mean > scale.ends[0]) & (mean < scale.ends[1]), f"{scale.location.name} is out of range"
        )
        with np.errstate(divide="ignore", invalid="ignore"):
            spread = scale.spread_from(mean, reported)
        require_prior(np.isfinite(spread) & (reported >= 0), f"{scale.spread.name} is out of range")
        slopes = np.reshape([hyper[name] for name in self.names_of("slope")], (-1, len(mean))).T[..., None]
        components = {"shares": 1 + 0 * mean, "levels": scale.level(mean), "spreads": spread}
        return Nodes.equal(
            hyper | {name: values[:, None, None] for name, values in components.items()} | {"slopes": slopes}
        )

    def loglik(self, nodes: Nodes) -> Array:
        return self.fitted(nodes).loglik(self.data)

    def at_boundary(self, nodes: Nodes) -> Mask:
        return (nodes.hyper["spreads"] == 0).all(axis=(1, 2))
