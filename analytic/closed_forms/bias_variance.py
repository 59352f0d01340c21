"""Where a linear fit's squared error comes from.

The data are y = f + error at a fixed X of shape (..., n, p), with uncorrelated errors of equal variance.
The truth f, of shape (..., n), need not be linear in X; f_best is its projection on X's columns.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import integrate, special

from shrinklab.analytic.base import Array, InputError, NotApplicable
from shrinklab.analytic.closed_forms.ridge_forms import ridge_gain, thin_svd


class Decomposition(NamedTuple):
    """The three terms of ``E|f - fit|^2``.

    Attributes
    ----------
    model_bias
        ``|f - f_best|^2``: what no coefficients could fit.
    estimation_bias
        ``|E[fit] - f_best|^2``: the price of shrinking.
    variance
        ``E|fit - E[fit]|^2``.
    """

    model_bias: Array
    estimation_bias: Array
    variance: Array

    @property
    def total(self) -> Array:
        """Their sum. The error against a fresh y at the same X is larger by n error variances."""
        return self.model_bias + self.estimation_bias + self.variance


def ridge_decomposition(
    X: ArrayLike, truth: ArrayLike, penalty: ArrayLike = 0.0, variance: ArrayLike = 1.0
) -> Decomposition:
    """Decompose the error of ridge, whose fit is H y with ``H = X (X'X + penalty I)^-1 X'``.

    The estimation bias is ``|H f - f_best|^2`` and the variance ``variance trace(H^2)``. At penalty 0
    (least squares) they are 0 and ``variance rank(X)``.
    """
    truth = np.asarray(truth, float)
    left, singular, _ = thin_svd(X)
    reachable = np.vecmat(truth, left) * (singular > 0)
    kept = singular * ridge_gain(singular, penalty)
    return _decomposition(
        np.sum((truth - np.matvec(left, reachable)) ** 2, axis=-1),
        np.sum(((1 - kept) * reachable) ** 2, axis=-1),
        np.asarray(variance, float) * np.sum(kept**2, axis=-1),
    )


def nested_decomposition(X: ArrayLike, truth: ArrayLike, variance: ArrayLike = 1.0) -> Decomposition:
    """Decompose least squares on the first k columns of X, for k = 1 to p along a new last axis.

    The model bias never rises with k, and the variance is ``k variance``. X needs full column rank.
    """
    X, truth = np.asarray(X, float), np.asarray(truth, float)
    if np.any(np.linalg.matrix_rank(X) < X.shape[-1]):
        raise NotApplicable("Nested least squares fits need X to have full column rank.")
    basis = np.linalg.qr(X).Q
    scores = np.vecmat(truth, basis)
    unreachable = np.sum((truth - np.matvec(basis, scores)) ** 2, axis=-1, keepdims=True)
    later = np.cumulative_sum(scores[..., :0:-1] ** 2, axis=-1, include_initial=True)[..., ::-1]
    noise = np.asarray(variance, float)[..., None] * np.arange(1, X.shape[-1] + 1)
    return _decomposition(unreachable + later, 0.0, noise)


def keep_first_decomposition(beta: ArrayLike, keep: ArrayLike, variance: ArrayLike = 1.0) -> Decomposition:
    """Decompose the error of fitting the first `keep` coefficients and setting the rest to 0.

    With X'X = I, f = X beta and the kept set fixed in advance, the bias is the sum of the dropped
    ``beta_j^2`` and the variance is ``keep variance``. The bias is reported as estimation bias within the
    full model; viewed from the smaller model the same amount is model bias.
    """
    beta = np.asarray(beta, float)
    keep = _kept(keep, beta.shape[-1])
    dropped = np.arange(beta.shape[-1]) >= keep[..., None]
    return _decomposition(0.0, np.sum(beta**2 * dropped, axis=-1), keep * np.asarray(variance, float))


def keep_largest_null_risk(dimension: ArrayLike, keep: ArrayLike, variance: ArrayLike = 1.0) -> Array:
    """Risk of keeping the `keep` largest observed coefficients when all are truly 0.

    For X'X = I and normal errors this is `variance` times the expected sum of the `keep` largest of p
    chi-square(1) values, ``p E[S3(T)]``. Here Sm is the chi-square(m) survival function and
    S1(T) ~ Beta(keep, p - keep). It far exceeds ``keep variance``, the risk of a set fixed in advance.
    """

    def kept_share(u: Array, kept: Array, dropped: Array) -> Array:
        return special.chdtrc(3, special.chdtri(1, special.betaincinv(kept, dropped, u)))

    dimension = np.asarray(dimension, float)
    keep = _kept(keep, dimension)
    shapes = np.maximum(keep, 1), np.maximum(dimension - keep, 1)
    share = integrate.tanhsinh(kept_share, 0.0, 1.0, args=shapes, minlevel=4).integral
    return np.asarray(variance, float) * np.where((keep == 0) | (keep == dimension), keep, dimension * share)


def _kept(keep: ArrayLike, dimension: ArrayLike) -> Array:
    keep = np.asarray(keep, float)
    if np.any((keep < 0) | (keep > np.asarray(dimension)) | (keep % 1 != 0)):
        raise InputError("keep must be a whole number between 0 and the number of coefficients.")
    return keep


def _decomposition(*terms: ArrayLike) -> Decomposition:
    return Decomposition(*(np.array(term, float) for term in np.broadcast_arrays(*terms)))
