"""Knapp and Hartung's correction: the trend's error is scaled by the residuals, and is Student t."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import special

from shrinklab.analytic.base import Array, NotApplicable
from shrinklab.analytic.family import Nodes
from shrinklab.analytic.kernels import Bell, Kernel
from shrinklab.analytic.likelihoods.normal import Normal
from shrinklab.analytic.mixture import Components, Units
from shrinklab.analytic.populations.fitted import FittedPopulation, Trend
from shrinklab.analytic.populations.normal import NormalPopulation

# A Student t as a mixture of this many normals, which leave out this much of its scale on each side.
_SCALES, _LEFT_OUT = 96, 1e-10


class KnappHartung(NormalPopulation):
    """For a single node that holds only tau."""

    def __init__(self, data: Normal) -> None:
        super().__init__(data)
        if np.ptp(data.residual_df) > 0:
            raise NotApplicable("Knapp-Hartung needs the same number of units with data in every table")
        self.df = float(data.residual_df[0])

    def _coefficients(self, nodes: Nodes) -> tuple[Array, Array | None]:
        coefficients, root = super()._coefficients(nodes)
        if root is None:
            return coefficients, None
        data = self.data
        spread = (nodes.hyper["tau"][:, 0] / data.typical_se) ** 2
        squares = data.least_squares.weighted_squares(np.arange(data.n_tables), spread)
        return coefficients, root * np.sqrt(squares / self.df)[:, None, None, None]

    def components(self, nodes: Nodes) -> Components:
        return partial(self._as_student, super().fitted(nodes))

    def _as_student(self, fitted: FittedPopulation, units: Units) -> Kernel:
        normal = self._own_posteriors(fitted, units)
        return Bell(normal.mean, np.sqrt(normal.variance), self.df)

    def integrated(self, nodes: Nodes) -> dict[str, Callable[[float], Array]]:
        coefficients, root = self._coefficients(nodes)
        assert root is not None
        laws = Bell(coefficients[:, 0].T, np.linalg.norm(root[:, 0], axis=-1).T, self.df)
        return {name: laws[place].quantile for place, name in enumerate(self.coefficient_names)}

    def fitted(self, nodes: Nodes) -> FittedPopulation:
        """Student t, as normals of many widths, so that it can update new units."""
        normal = super().fitted(nodes)
        if normal.trend.root is None:
            return normal
        weights, widths = _student_widths(self.df)
        ones = np.ones(_SCALES)
        mixed = FittedPopulation.single(
            normal.weights * weights,
            Bell(normal.components.mean[:, 0] * ones, nodes.hyper["tau"] * widths),
            Trend(normal.trend.slopes * ones, normal.trend.root * widths[:, None, None]),
        )
        moments = [np.nan, np.nan if self.df > 2 else np.inf]
        return replace(mixed, tail_moments=np.outer(moments, np.ones(self.data.n_tables)))

    def draw(self, nodes: Nodes, units: Units, rng: np.random.Generator) -> Array:
        """A multivariate t: normal draws, stretched about their means by one factor each."""
        centre = self.components(Nodes.equal({"tau": nodes.hyper["tau"][:, 0]}))(units).mean[0]
        normal = self._own_posteriors(super().fitted(nodes), units).draw(rng)[0]
        return centre + (normal - centre) * np.sqrt(self.df / rng.chisquare(self.df, normal.shape[-1]))


def _student_widths(df: float) -> tuple[Array, Array]:
    """Weights and sds of normals whose mixture is Student t: a trapezoid rule in the log of a chi-square."""
    squares = np.geomspace(special.chdtri(df, 1 - _LEFT_OUT), special.chdtri(df, _LEFT_OUT), _SCALES)
    return special.softmax((df * np.log(squares) - squares) / 2), np.sqrt(df / squares)
