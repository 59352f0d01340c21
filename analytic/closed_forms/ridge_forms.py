"""Ridge regression at a given penalty, seen as a posterior, a penalised fit and a constrained fit.

The model is y = X beta + error. Every coefficient is penalised, and no column is centred or scaled.
X has shape (..., n, p) and y (..., n); scalars have shape (...), and leading axes broadcast.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize.elementwise import find_root

from shrinklab.analytic.base import Array, Index, InputError, NotApplicable


def thin_svd(X: ArrayLike) -> tuple[Array, Array, Array]:
    """``X = U diag(d) V'`` as (U, d, V'), with singular values that are only rounding error set to 0."""
    X = np.asarray(X, float)
    left, singular, right = np.linalg.svd(X, full_matrices=False)
    noise = singular[..., :1] * max(X.shape[-2:]) * np.finfo(float).eps
    return left, np.where(singular > noise, singular, 0.0), right


def ridge_gain(singular: Array, penalty: ArrayLike) -> Array:
    """``d / (d^2 + penalty)`` for each singular value d, and 0 where d is 0."""
    penalty = np.asarray(penalty, float)
    if np.any(penalty < 0):
        raise InputError(f"The penalty cannot be negative, but is {penalty.min():g}.")
    return singular / np.where(singular > 0, singular**2 + penalty[..., None], 1.0)


def penalised_loss(beta: ArrayLike, X: ArrayLike, y: ArrayLike, penalty: ArrayLike) -> Array:
    """``|y - X beta|^2 + penalty |beta|^2``, which `ridge_estimate` minimises."""
    beta = np.asarray(beta, float)
    residual = np.asarray(y, float) - np.matvec(np.asarray(X, float), beta)
    return np.vecdot(residual, residual) + np.asarray(penalty, float) * np.vecdot(beta, beta)


def ridge_estimate(X: ArrayLike, y: ArrayLike, penalty: ArrayLike) -> Array:
    """``(X'X + penalty I)^-1 X'y``. At penalty 0 it is least squares, of least norm if X lacks rank."""
    left, singular, right = thin_svd(X)
    return np.vecmat(ridge_gain(singular, penalty) * np.vecmat(np.asarray(y, float), left), right)


def ridge_posterior(
    X: ArrayLike, y: ArrayLike, penalty: ArrayLike, variance: ArrayLike = 1.0
) -> tuple[Array, Array]:
    """The normal posterior of beta, for N(0, variance) errors and the prior N(0, variance/penalty I).

    Returns
    -------
    mean, covariance
        `ridge_estimate`, and ``variance (X'X + penalty I)^-1``.
    """
    X, penalty = np.asarray(X, float), np.asarray(penalty, float)
    if np.any((penalty == 0) & (np.linalg.matrix_rank(X) < X.shape[-1])):
        raise NotApplicable("With no penalty there is a posterior only if X has full column rank.")
    mean = ridge_estimate(X, y, penalty)
    precision = X.mT @ X + penalty[..., None, None] * np.eye(X.shape[-1])
    return mean, np.asarray(variance, float)[..., None, None] * np.linalg.inv(precision)


def constrained_estimate(X: ArrayLike, y: ArrayLike, radius: ArrayLike) -> tuple[Array, Array]:
    """Minimise ``|y - X beta|^2`` subject to ``|beta| <= radius``.

    Returns
    -------
    beta, penalty
        beta is `ridge_estimate` at this penalty, which is 0 if least squares is already short enough.
        The penalty depends on y, so a fixed radius and a fixed penalty are different estimators.
    """
    radius = _positive_radius(radius)
    left, singular, right = thin_svd(X)
    scores = singular * np.vecmat(np.asarray(y, float), left)
    curvature = np.where(singular > 0, singular**2, 1.0)
    scores, curvature, radii = np.broadcast_arrays(scores, curvature, radius[..., None])
    shape, width = scores.shape[:-1], scores.shape[-1]
    relative, flat_curvature = (scores / radii).reshape(-1, width), curvature.reshape(-1, width)

    def excess(penalty: Array, problem: Index) -> Array:
        return np.linalg.norm(relative[problem] / (flat_curvature[problem] + penalty[..., None]), axis=-1) - 1

    penalty: Array = np.zeros(len(relative))
    too_long = np.flatnonzero(excess(penalty, np.arange(len(penalty))) > 0)
    # |beta| is under |scores| / penalty, so at this penalty it is under half the radius.
    ample = 2 * np.linalg.norm(relative[too_long], axis=-1)
    penalty[too_long] = find_root(excess, (0.0, ample), args=(too_long,)).x
    penalty = penalty.reshape(shape)
    return np.vecmat(scores / (curvature + penalty[..., None]), right), penalty[()]


def orthonormal_estimate(least_squares: ArrayLike, penalty: ArrayLike) -> Array:
    """`ridge_estimate` when X'X = I: ``b / (1 + penalty)``, b being the least squares estimate."""
    return np.asarray(least_squares, float) / (1 + np.asarray(penalty, float)[..., None])


def orthonormal_constrained(least_squares: ArrayLike, radius: ArrayLike) -> Array:
    """`constrained_estimate` when X'X = I: ``min(1, radius / |b|) b``."""
    length = np.linalg.norm(np.asarray(least_squares, float), axis=-1)
    return orthonormal_estimate(least_squares, np.maximum(length / _positive_radius(radius) - 1, 0))


def orthonormal_risk(beta: ArrayLike, penalty: ArrayLike, variance: ArrayLike = 1.0) -> Array:
    """Risk of `orthonormal_estimate`: ``(p variance + penalty^2 |beta|^2) / (1 + penalty)^2``."""
    beta, kept = np.asarray(beta, float), 1 / (1 + np.asarray(penalty, float))
    return kept**2 * beta.shape[-1] * np.asarray(variance, float) + (1 - kept) ** 2 * np.vecdot(beta, beta)


def orthonormal_best_penalty(beta: ArrayLike, variance: ArrayLike = 1.0) -> Array:
    """The penalty that minimises `orthonormal_risk`: ``p variance / |beta|^2``, infinite at beta = 0."""
    with np.errstate(divide="ignore"):
        return np.asarray(variance, float) / np.mean(np.square(np.asarray(beta, float)), axis=-1)


def _positive_radius(radius: ArrayLike) -> Array:
    radius = np.asarray(radius, float)
    if np.any(radius <= 0):
        raise InputError(f"The radius must be positive, but is {radius.min():g}.")
    return radius
