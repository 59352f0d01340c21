"""Bases for an intercept and covariates, in which weighted least squares keeps its digits."""

from collections.abc import Sequence

import numpy as np

from shrinklab.analytic.base import Array, Index, NotApplicable
from shrinklab.analytic.numerics.arrays import rows_of
from shrinklab.analytic.numerics.sparse_rows import MOST_FILLED, compressed, is_sparse, outer_products

# A covariate with less than this share of its size left by the earlier ones follows from them.
_COLLINEAR = 1e-11
# The normal equations of a sparse basis may lose half of the digits, and no more.
_WORST_CONDITION = 1e8
# Its outer products may hold this many entries for each of the dense design's.
_MOST_PRODUCTS = 2


class Basis:
    """`design` is (tables, units, coefficients), and `to_user` turns its coefficients into mu and the slopes."""

    def __init__(self, design: Array, to_user: Array) -> None:
        self.design, self.to_user = design, to_user

    def normal_equations(self, tables: Index, weights: Array, outcome: Array) -> tuple[Array, Array]:
        design = rows_of(self.design, tables)
        weighted = design.mT * weights[:, None]
        return weighted @ design, np.matvec(weighted, outcome)

    def inverse(self, gram: Array) -> Array:
        return np.linalg.inv(gram)

    def fitted(self, tables: Index, coefficients: Array) -> Array:
        return np.matvec(rows_of(self.design, tables), coefficients)

    def variances(self, tables: Index, covariance: Array) -> Array:
        """Of the fitted values."""
        design = rows_of(self.design, tables)
        return np.vecdot(design @ covariance, design)

    def for_user(self, tables: Index, matrices: Array) -> Array:
        return rows_of(self.to_user, tables) @ matrices


class SparseBasis(Basis):
    """One table's. A row costs the square of its entries that are not 0, not that of all the coefficients."""

    def __init__(self, design: Array, to_user: Array) -> None:
        self.to_user, self._to_user = to_user, compressed(to_user[0])
        self._rows = compressed(design[0])
        self._products = outer_products(self._rows)

    def normal_equations(self, tables: Index, weights: Array, outcome: Array) -> tuple[Array, Array]:
        gram = (weights @ self._products).reshape(-1, *self._to_user.shape)
        return gram, (weights * outcome) @ self._rows

    def inverse(self, gram: Array) -> Array:
        from scipy.linalg import inv

        return inv(gram, assume_a="pos", check_finite=False)

    def fitted(self, tables: Index, coefficients: Array) -> Array:
        return (self._rows @ coefficients.T).T

    def variances(self, tables: Index, covariance: Array) -> Array:
        return (self._products @ covariance.reshape(len(covariance), -1).T).T

    def for_user(self, tables: Index, matrices: Array) -> Array:
        return np.stack([self._to_user @ each for each in matrices])


def for_solving(design: Array, to_user: Array, covariates: Array, precision: Array) -> Basis:
    """The balanced design or, where that is safe, one that leaves a category's many columns sparse."""
    if len(precision) > 1 or not is_sparse(covariates):
        return Basis(design, to_user)
    weights = np.sqrt(precision[0]) / np.sqrt(precision[0]).sum()
    full = np.append(True, (covariates[0] != 0).mean(axis=0) > MOST_FILLED)
    rows = np.column_stack([np.ones(len(weights)), covariates[0]])
    scaling = np.diag((weights @ rows**2) ** -0.5)
    rows *= scaling.diagonal()
    rows[:, full], scaling[np.ix_(full, full)] = (
        each[0] for each in balanced_design(covariates[..., full[1:]], precision, ())
    )
    if (np.count_nonzero(rows, axis=1) ** 2).sum() > _MOST_PRODUCTS * rows.size:
        return Basis(design, to_user)
    sparse = SparseBasis(rows[None], scaling[None])
    sizes = np.linalg.eigvalsh(sparse.normal_equations(np.zeros(1, np.intp), weights[None], weights)[0][0])
    # At any spread the weights differ from these by no more than their own range.
    safe = sizes[-1] * weights.max() < _WORST_CONDITION * sizes[0] * weights[weights > 0].min()
    return sparse if safe else Basis(design, to_user)


def balanced_design(covariates: Array, precision: Array, names: Sequence[str]) -> tuple[Array, Array]:
    """A well-conditioned basis of intercept and covariates, and the matrix from its coefficients to theirs."""
    n_tables, n_units = precision.shape
    count = covariates.shape[-1]
    if not count:
        return np.ones((1, n_units, 1)), np.ones((n_tables, 1, 1))
    # Weights of 1 / se lie half-way between those at no spread and at a very large one.
    weights = np.sqrt(precision)
    weights /= weights.sum(axis=1, keepdims=True)
    means = np.vecmat(weights, covariates)
    centred = covariates - means[:, None]
    root = np.linalg.qr(centred * np.sqrt(weights)[..., None], mode="r")
    sizes = np.sqrt(np.vecmat(weights, covariates**2))
    repeated = np.abs(np.diagonal(root, axis1=1, axis2=2)) <= _COLLINEAR * sizes[:, : root.shape[1]]
    if repeated.any():
        name = names[int(np.argwhere(repeated)[0][1])]
        raise NotApplicable(f"covariate {name!r} is constant, or follows from the covariates before it")
    inverse = np.linalg.inv(root)
    to_user = np.zeros((n_tables, count + 1, count + 1))
    to_user[:, 0, 0], to_user[:, 0, 1:], to_user[:, 1:, 1:] = 1, -np.vecmat(means, inverse), inverse
    return np.concatenate([np.ones((n_tables, n_units, 1)), centred @ inverse], axis=-1), to_user
