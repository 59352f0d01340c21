"""James-Stein shrinkage towards zero: the rule, its exact risk, and its use on least squares.

Throughout, x ~ N(theta, variance I) in p dimensions, W = |x|^2 / variance, and the noncentrality is
|theta|^2 / variance. Risk is expected squared error, summed over coordinates. Vectors lie along the
last axis; leading axes are independent problems.
"""

from collections.abc import Callable
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from shrinklab.analytic.base import Array, InputError, Mask, NotApplicable

type Form = Literal["prediction", "naive"]
type Loss = Literal["prediction", "coefficient"]

# Trapezoid rule in log t for Laplace transforms; three dimensions decay only like t^(-1/2).
_LOG_STEP = 0.25
_LAPLACE_NODES = np.exp(np.arange(-36.0, 80.0, _LOG_STEP))


def expected_squared_norm(truth: ArrayLike, variances: ArrayLike) -> Array:
    """Expected squared length of an unbiased estimate: ``|truth|^2 + sum(variances)``.

    Parameters
    ----------
    truth, variances
        Shape (..., p), or a common variance. Neither independence nor normality is assumed.
    """
    return np.sum(np.square(np.asarray(truth, float)) + np.asarray(variances, float), axis=-1)


def james_stein_factor(statistic: ArrayLike, dimension: ArrayLike, *, positive: bool = False) -> Array:
    """The James-Stein multiplier, ``1 - (dimension - 2) / statistic``.

    Parameters
    ----------
    statistic
        W, the squared length of the vector in units of its variance.
    dimension
        At least 3.
    positive
        Replace a negative factor by zero.

    Returns
    -------
    Array
        At W = 0, minus infinity, or 0 for the positive part.
    """
    with np.errstate(divide="ignore"):
        factor = 1 - _excess_dimensions(dimension) / np.asarray(statistic, float)
    return np.maximum(factor, 0.0) if positive else factor


def james_stein(
    x: ArrayLike, variance: ArrayLike = 1.0, *, positive: bool = False, df: float = np.inf
) -> Array:
    """The James-Stein estimate, ``(1 - (p - 2) / W) x``.

    Parameters
    ----------
    x
        Shape (..., p). The plain rule is undefined (NaN) at x = 0.
    variance
        Of one coordinate; shape (...).
    positive
        Use the positive part, which never flips signs and has smaller risk everywhere.
    df
        If finite, `variance` is an unbiased estimate on this many degrees of freedom, independent of
        x, and ``variance df / (df + 2)`` is used.
    """
    x = np.asarray(x, float)
    statistic = np.sum(x**2, axis=-1) / np.asarray(variance, float) * (1 + 2 / df)
    return _shrink(x, statistic, positive)


def stein_covariance(derivative: Callable[[Array], Array], mean: ArrayLike, variance: ArrayLike) -> Array:
    """Stein's lemma: ``E[(Z - mean) g(Z)] = variance E[g'(Z)]`` for normal Z.

    Parameters
    ----------
    derivative
        g', elementwise. g must be absolutely continuous: the lemma fails for a step. The expectation is
        by 96-point Gauss-Hermite quadrature, which suits a g' that is smooth on the scale of Z.
    mean, variance
        Of Z.
    """
    nodes, weights = special.roots_hermitenorm(96)
    variance = np.asarray(variance, float)
    points = np.asarray(mean, float)[..., None] + np.sqrt(variance)[..., None] * nodes
    return variance * (derivative(points) @ weights) / weights.sum()


def sure(correction: ArrayLike, divergence: ArrayLike, variance: ArrayLike = 1.0) -> Array:
    """Stein's unbiased risk estimate for ``x + h(x)``: ``p variance + |h|^2 + 2 variance div h``.

    Parameters
    ----------
    correction
        h(x), shape (..., p); weakly differentiable, with a finite mean square.
    divergence
        The sum of dh_i/dx_i; shape (...).
    variance
        Of one coordinate.
    """
    correction = np.asarray(correction, float)
    noise = np.asarray(variance, float) * (correction.shape[-1] + 2 * np.asarray(divergence, float))
    return noise + np.sum(correction**2, axis=-1)


def james_stein_sure(x: ArrayLike, variance: ArrayLike = 1.0, *, positive: bool = False) -> Array:
    """Unbiased estimate of the risk of `james_stein`: ``variance (p - (p - 2)^2 / W)``.

    Where the positive part gives zero it is ``variance (W - p)``. Either can be negative.
    """
    x, variance = np.asarray(x, float), np.asarray(variance, float)
    dimension = x.shape[-1]
    statistic = np.sum(x**2, axis=-1) / variance
    factor = james_stein_factor(statistic, dimension)
    plain = dimension - (dimension - 2) * (1 - factor)
    return variance * np.where(positive & (factor <= 0), statistic - dimension, plain)


def james_stein_risk(
    dimension: ArrayLike, noncentrality: ArrayLike, variance: ArrayLike = 1.0, *, df: float = np.inf
) -> Array:
    """Exact risk of `james_stein`: ``variance (p - (p - 2)^2 E[1/W])``.

    ``E[1/W] = 1F1(1; p/2; -noncentrality/2) / (p - 2)``. The risk is ``2 variance`` at the origin and
    rises to ``p variance``. An estimated variance multiplies the saving by ``df / (df + 2)``.
    """
    excess = _excess_dimensions(dimension)
    saving = excess * special.hyp1f1(1, excess / 2 + 1, -np.asarray(noncentrality, float) / 2)
    return np.asarray(variance, float) * (excess + 2 - saving / (1 + 2 / df))


def positive_part_risk(dimension: ArrayLike, noncentrality: ArrayLike, variance: ArrayLike = 1.0) -> Array:
    """Exact risk of the positive-part rule, with known variance.

    The two rules' SUREs differ only where W < a = p - 2, so this is `james_stein_risk` plus
    ``variance E[W - 2p + a^2/W; W < a]``. W is chi-square on m = p + 2K degrees of freedom with
    K ~ Poisson(noncentrality / 2), and given K that expectation is
    ``m F(m+2) - 2p F(m) + a^2 F(m-2) / (m-2)``, F being the chi-square distribution function at a.
    """
    excess = _excess_dimensions(dimension)[..., None]
    rate = np.asarray(noncentrality, float)[..., None] / 2
    # F(m) vanishes once m is many standard deviations above a, whatever the noncentrality.
    terms = np.arange(40 + 10 * np.sqrt(excess.max()))
    weights = np.exp(special.xlogy(terms, rate) - rate - special.gammaln(terms + 1))
    df = excess + 2 + 2 * terms
    change = (
        df * special.chdtr(df + 2, excess)
        - 2 * (excess + 2) * special.chdtr(df, excess)
        + excess**2 * special.chdtr(df - 2, excess) / (df - 2)
    )
    plain = james_stein_risk(dimension, noncentrality)
    return np.asarray(variance, float) * (plain + np.sum(weights * change, axis=-1))


def expected_shrinkage(prior_variance: ArrayLike, variance: ArrayLike = 1.0) -> Array:
    """``E[(p - 2) / W] = variance / (variance + prior_variance)`` when theta ~ N(0, prior_variance I).

    This is the weight that the Bayes rule gives to zero, so James-Stein is the Bayes rule with that
    weight replaced by an unbiased estimate. The expectation is over theta and x, for any p >= 3.
    """
    return 1 / (1 + np.asarray(prior_variance, float) / np.asarray(variance, float))


def james_stein_bayes_risk(
    dimension: ArrayLike, prior_variance: ArrayLike, variance: ArrayLike = 1.0
) -> Array:
    """Risk of `james_stein` averaged over theta ~ N(0, prior_variance I): ``variance (p - (p - 2) B)``.

    B is `expected_shrinkage`. The Bayes rule has ``variance p (1 - B)``, which is ``2 B variance`` less.
    """
    excess = _excess_dimensions(dimension)
    return np.asarray(variance, float) * (excess + 2 - excess * expected_shrinkage(prior_variance, variance))


def shrink_least_squares(
    coefficients: ArrayLike,
    gram: ArrayLike,
    variance: ArrayLike = 1.0,
    *,
    form: Form = "prediction",
    positive: bool = False,
) -> Array:
    """Stein shrinkage of least squares, ``(1 - (p - 2) variance / b'Qb) b``.

    Parameters
    ----------
    coefficients
        The least squares estimate b, shape (..., p).
    gram
        X'X, shape (..., p, p).
    variance
        Of the errors, known.
    form
        "prediction" takes Q = X'X and always predicts better than b. "naive" takes Q = I, which is
        justified only when X'X = I; see `dominates_least_squares`.
    positive
        Use the positive part.
    """
    coefficients = np.asarray(coefficients, float)
    weighted = coefficients if _is_naive(form) else np.matvec(np.asarray(gram, float), coefficients)
    return _shrink(coefficients, np.vecdot(coefficients, weighted) / np.asarray(variance, float), positive)


def least_squares_risk(gram: ArrayLike, variance: ArrayLike = 1.0, *, loss: Loss = "prediction") -> Array:
    """Risk of least squares: ``p variance`` in prediction, ``variance trace((X'X)^-1)`` in coefficients."""
    return np.asarray(variance, float) * np.sum(_loss_weights(_spectrum(gram)[0], loss), axis=-1)


def shrunk_least_squares_risk(
    beta: ArrayLike,
    gram: ArrayLike,
    variance: ArrayLike = 1.0,
    *,
    form: Form = "prediction",
    loss: Loss = "prediction",
) -> Array:
    """Exact risk of `shrink_least_squares` (plain, not positive-part) under normal errors.

    Parameters
    ----------
    beta
        True coefficients, shape (..., p).
    gram, variance, form
        As in `shrink_least_squares`.
    loss
        "prediction" is ``|X (estimate - beta)|^2``; "coefficient" is ``|estimate - beta|^2``.

    Notes
    -----
    In the eigenbasis of X'X let z be b in standard errors, S = sum(w z^2) the rule's statistic, l the
    loss weights and a = p - 2. Stein's lemma gives

        risk / variance = sum(l) (1 - 2a E[1/S]) + sum(l (a^2 + 4a w) E[z^2 / S^2]),

    and both expectations are one-dimensional integrals of the Laplace transform of S.
    """
    eigenvalues, basis = _spectrum(gram)
    variance = np.asarray(variance, float)
    excess = _excess_dimensions(eigenvalues.shape[-1])
    signal = np.vecmat(np.asarray(beta, float), basis) ** 2 * eigenvalues / variance[..., None]
    rule, weights = _rule_weights(eigenvalues, form), _loss_weights(eigenvalues, loss)

    t = _LAPLACE_NODES / np.sum(rule * (1 + signal), axis=-1, keepdims=True)
    stretch = 2 * t[..., None] * rule[..., None, :]
    damping, signal = 1 / (1 + stretch), signal[..., None, :]
    measure = _LOG_STEP * t * np.exp(-np.sum(np.log1p(stretch) + stretch * damping * signal, axis=-1) / 2)
    ratios = np.vecmat(measure * t, damping * (1 + damping * signal))
    cost = np.sum(weights * excess * (excess + 4 * rule) * ratios, axis=-1)
    return variance * (np.sum(weights, axis=-1) * (1 - 2 * excess * np.sum(measure, axis=-1)) + cost)


def dominates_least_squares(gram: ArrayLike, *, form: Form = "prediction", loss: Loss = "prediction") -> Mask:
    """Whether `shrink_least_squares` is no worse than least squares at every beta.

    With D = (X'X)^-1 and emax the largest eigenvalue, the conditions are:

    ========== ========================================= ================
    form       coefficient loss                          prediction loss
    ========== ========================================= ================
    naive      p - 2 <= 2 (trace(D) - 2 emax(D))         emax(X'X) <= 2
    prediction p + 2 <= 2 trace(D) / emax(D)             always
    ========== ========================================= ================
    """
    eigenvalues = _spectrum(gram)[0]
    excess = _excess_dimensions(eigenvalues.shape[-1])
    rule, weights = _rule_weights(eigenvalues, form), _loss_weights(eigenvalues, loss)
    worst = np.max(weights * (excess / rule + 4), axis=-1)
    return worst <= 2 * np.sum(weights, axis=-1) * (1 + 1e-12)


def _excess_dimensions(dimension: ArrayLike) -> Array:
    excess = np.asarray(dimension, float) - 2
    if np.any(excess < 1):
        raise NotApplicable(f"James-Stein needs at least 3 dimensions, not {excess.min() + 2:g}.")
    return np.asarray(excess)


def _shrink(x: Array, statistic: Array, positive: bool) -> Array:
    with np.errstate(invalid="ignore"):
        return james_stein_factor(statistic, x.shape[-1], positive=positive)[..., None] * x


def _spectrum(gram: ArrayLike) -> tuple[Array, Array]:
    eigenvalues, basis = np.linalg.eigh(np.asarray(gram, float))
    if np.any(eigenvalues[..., 0] <= eigenvalues[..., -1] * eigenvalues.shape[-1] * np.finfo(float).eps):
        raise NotApplicable("Least squares needs X'X to have full rank.")
    return eigenvalues, basis


def _is_naive(form: Form) -> bool:
    if form not in ("prediction", "naive"):
        raise InputError(f"form must be 'prediction' or 'naive', not {form!r}.")
    return form == "naive"


def _rule_weights(eigenvalues: Array, form: Form) -> Array:
    return 1 / eigenvalues if _is_naive(form) else np.ones_like(eigenvalues)


def _loss_weights(eigenvalues: Array, loss: Loss) -> Array:
    if loss not in ("prediction", "coefficient"):
        raise InputError(f"loss must be 'prediction' or 'coefficient', not {loss!r}.")
    return 1 / eigenvalues if loss == "coefficient" else np.ones_like(eigenvalues)
