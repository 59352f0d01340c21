"""The one decomposition of standardised predictors that every ridge calculation shares."""

from functools import cached_property

import numpy as np

from shrinklab.analytic.base import Array, InputError

EPSILON = float(np.finfo(float).eps)
# The cross-product squares the condition number; up to this ratio of eigenvalues ten digits survive.
_GRAM_CONDITION = 1e6


class Spectrum:
    """Z = U diag(d) V' for predictors (designs, n, p), centred and divided by their population sd.

    Directions beyond a design's rank have d = 0 and columns of zeros in U and V. With `weights`, which are scaled
    to a mean of 1, the means and sds are weighted, and each row of `centred` is multiplied by its weight's root.
    """

    def __init__(self, predictors: Array, weights: Array | None = None) -> None:
        _, self.n_rows, self.n_columns = predictors.shape
        self.predictors = predictors
        self.weights = None if weights is None else (scaled := weights / weights.max()) / scaled.mean()
        self.root_weights = np.ones(self.n_rows) if self.weights is None else np.sqrt(self.weights)
        self.means = self.root_weights**2 @ predictors / self.n_rows
        self.centred = predictors - self.means[:, None]
        if weights is not None:
            self.centred *= self.root_weights[:, None]
        self.scales = np.sqrt(np.einsum("bij,bij->bj", self.centred, self.centred) / self.n_rows)
        if not np.isfinite(self.scales).all():
            raise InputError("the predictors must be finite numbers")
        constant = self.scales <= 8 * EPSILON * np.abs(self.means)
        if constant.any():
            raise InputError(f"predictor {np.argwhere(constant)[0][1] + 1} is constant; leave it out")
        self._left: Array | None = None
        self._right: Array | None = None
        if not self._decompose_cross_product():
            self._decompose_directly()
        self.rank = np.count_nonzero(self.squares, axis=1)
        self.singular = np.sqrt(self.squares)

    def _decompose_cross_product(self) -> bool:
        """Several times faster than the SVD; declines when it would lose accuracy."""
        tall = self.n_columns < self.n_rows
        if tall:
            gram = self.centred.mT @ self.centred / (self.scales[:, :, None] * self.scales[:, None])
        else:
            standard = self.centred / self.scales[:, None]
            gram = standard @ standard.mT
        squares, vectors = np.linalg.eigh(gram)
        if not tall:  # centring leaves nothing along the intercept
            squares, vectors = squares[:, 1:], np.ascontiguousarray(vectors[:, :, 1:])
        if (squares[:, 0] * _GRAM_CONDITION < squares[:, -1]).any():
            return False
        self.squares: Array = squares
        self._left, self._right = (None, vectors) if tall else (vectors, None)
        return True

    def _decompose_directly(self) -> None:
        left, singular, right = np.linalg.svd(self.centred / self.scales[:, None], full_matrices=False)
        # A large offset leaves rounding in the centred columns, which must not count as rank.
        offset = np.sqrt(self.n_rows) * np.abs(self.means / self.scales).max(axis=1)
        noise = EPSILON * (max(self.n_rows, self.n_columns) * singular[:, 0] + 8 * offset)
        seen = (singular > noise[:, None]) & (np.arange(singular.shape[1]) < self.n_rows - 1)
        self.squares = singular**2 * seen
        self._left, self._right = left * seen[:, None], right.mT * seen[:, None]

    @cached_property
    def inverse_singular(self) -> Array:
        return 1 / np.where(self.singular > 0, self.singular, np.inf)

    @cached_property
    def left(self) -> Array:
        """U, as (designs, n, r)."""
        if self._left is not None:
            return self._left
        return self.centred @ (self.loadings * self.inverse_singular[:, None])

    @cached_property
    def loadings(self) -> Array:
        """V with each row divided by its predictor's sd, as (designs, p, r): on the original scale."""
        if self._right is not None:
            return self._right / self.scales[..., None]
        loadings = self.centred.mT @ (self.left * self.inverse_singular[:, None])
        loadings /= self.scales[..., None] ** 2
        return loadings

    @property
    def has_loadings(self) -> bool:
        """Whether they came with the decomposition. Otherwise they cost about as much again."""
        return self._right is not None

    def coefficients(self, along: Array) -> Array:
        """`loadings` times vectors (tables, r), without working out the loadings."""
        return np.vecmat(np.matvec(self.left, along * self.inverse_singular), self.centred) / self.scales**2

    def project(self, outcome: Array) -> tuple[Array, Array]:
        """U'y, and the least-squares residuals, for centred outcomes (tables, n)."""
        if self._left is not None:
            along = np.vecmat(outcome, self._left)
            return along, outcome - np.matvec(self._left, along)
        along = np.vecmat(np.vecmat(outcome, self.centred), self.loadings) * self.inverse_singular
        return along, outcome - np.matvec(
            self.centred, np.matvec(self.loadings, along * self.inverse_singular)
        )
