"""Shrinking one mean towards zero.

Ybar is the mean of n independent values with mean mu and variance sigma^2. Its variance sigma^2/n is
``v`` in formulas and `mean_variance` in signatures, and ``delta = mu / sqrt(v)`` is the truth in standard
errors. Risk is mean squared error. Samples lie along the last axis; all other arguments broadcast.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special
from scipy.optimize import elementwise

from shrinklab.analytic.base import Array, InputError

_NODES, _WEIGHTS = special.roots_legendre(128)
_INFINITE_DF = 1e15
_FAR = 1e3  # standard errors beyond which the tail series is exact to rounding


class Landmarks(NamedTuple):
    """The shape of `plug_in_relative_risk`; positions are in standard errors."""

    at_zero: Array
    crossover: Array
    peak_at: Array
    peak: Array


def scaled_mean_risk(factor: ArrayLike, mu: ArrayLike, mean_variance: ArrayLike) -> Array:
    """Risk of c Ybar for a constant c and any error law: ``c^2 v + (1 - c)^2 mu^2``."""
    return bayes_risk(factor, mean_variance, np.square(np.asarray(mu, float)))


def oracle_factor(mu: ArrayLike, mean_variance: ArrayLike) -> Array:
    """The best constant c, ``mu^2 / (mu^2 + v)``. It needs the truth, so it is only a benchmark."""
    return posterior_weight(mean_variance, np.square(np.asarray(mu, float)))


def oracle_risk(mu: ArrayLike, mean_variance: ArrayLike) -> Array:
    """Risk at `oracle_factor`: ``v mu^2 / (mu^2 + v)``, always below v."""
    return oracle_factor(mu, mean_variance) * np.asarray(mean_variance, float)


def posterior_weight(mean_variance: ArrayLike, prior_variance: ArrayLike) -> Array:
    """The weight of Ybar under a prior with mean 0 and variance tau^2: ``tau^2 / (tau^2 + v)``.

    It minimises `bayes_risk`, for which only those two moments of the prior matter.
    """
    prior_variance = np.asarray(prior_variance, float)
    return prior_variance / (prior_variance + np.asarray(mean_variance, float))


def bayes_risk(factor: ArrayLike, mean_variance: ArrayLike, prior_variance: ArrayLike) -> Array:
    """Risk of c Ybar averaged over that prior: ``c^2 v + (1 - c)^2 tau^2``."""
    factor = np.asarray(factor, float)
    return factor**2 * np.asarray(mean_variance, float) + (1 - factor) ** 2 * np.asarray(
        prior_variance, float
    )


def posterior(mean: ArrayLike, mean_variance: ArrayLike, prior_variance: ArrayLike) -> tuple[Array, Array]:
    """The normal posterior of mu, for normal errors of known variance and mu ~ N(0, tau^2).

    Returns
    -------
    mean, variance
        ``w Ybar`` and ``w v``, where w is `posterior_weight`.
    """
    weight = posterior_weight(mean_variance, prior_variance)
    return weight * np.asarray(mean, float), weight * np.asarray(mean_variance, float)


def predictive_density(mean: ArrayLike, mean_variance: ArrayLike, prior_variance: ArrayLike) -> Array:
    """Marginal density of Ybar in the model of `posterior`, that of ``N(0, tau^2 + v)``."""
    total = np.asarray(mean_variance, float) + np.asarray(prior_variance, float)
    return np.exp(-np.square(np.asarray(mean, float)) / (2 * total)) / np.sqrt(2 * np.pi * total)


def summarise(sample: ArrayLike) -> tuple[Array, Array]:
    """Ybar and its estimated variance S^2/n, from samples of shape (..., n) with n >= 2."""
    sample = np.atleast_1d(np.asarray(sample, float))
    _degrees_of_freedom(sample.shape[-1])
    return sample.mean(axis=-1), sample.var(axis=-1, ddof=1) / sample.shape[-1]


def plug_in_estimate(mean: ArrayLike, mean_variance: ArrayLike) -> Array:
    """The oracle with estimates plugged in (mu_1): ``Ybar^3 / (Ybar^2 + S^2/n)``.

    Parameters
    ----------
    mean, mean_variance
        From `summarise`. All-zero data give 0.
    """
    mean = np.asarray(mean, float)
    return mean * oracle_factor(mean, np.where(mean == 0, 1.0, mean_variance))


def moment_estimate(mean: ArrayLike, mean_variance: ArrayLike) -> Array:
    """The posterior mean with tau^2 estimated by moments: ``max(1 - S^2 / (n Ybar^2), 0) Ybar``.

    `plug_in_estimate` takes Ybar^2 for tau^2, though it estimates tau^2 + v; this rule subtracts v.
    """
    mean = np.asarray(mean, float)
    return np.maximum(mean**2 - np.asarray(mean_variance, float), 0) / np.where(mean == 0, 1.0, mean)


def plug_in_relative_risk(delta: ArrayLike, n: ArrayLike = np.inf) -> Array:
    """Exact risk of `plug_in_estimate` over that of Ybar, for normal errors.

    Parameters
    ----------
    delta
        The true mean in standard errors.
    n
        Sample size; infinite for a known variance.

    Notes
    -----
    Let a = S/sigma, and ``u + iq = sqrt(pi/2) w((delta + ia) / sqrt(2))`` with w the Faddeeva function.
    Stein's lemma reduces the average over Ybar to

        1 + a (a^2 + 2) u - a (a^2 + 4) (u - a^2 u - a delta q + a) / 2,

    which is then averaged over a by quadrature.
    """
    delta = np.abs(np.asarray(delta, float))
    a, weights = _sd_ratio_rule(n)
    near = np.minimum(delta, _FAR)[..., None]
    u, q = _faddeeva_parts(near, a)
    excess = a * (a**2 + 2) * u - a * (a**2 + 4) * (u * (1 - a**2) + a * (1 - near * q)) / 2
    series = np.vecdot(plug_in_tail(n), np.maximum(delta, _FAR)[..., None] ** np.array([-2, -4, -6]))
    return np.where(delta > _FAR, 1 + series, 1 + np.vecdot(excess, weights))


def plug_in_risk(mu: ArrayLike, variance: ArrayLike, n: ArrayLike) -> Array:
    """Exact risk of `plug_in_estimate` from n normal values, each of the given variance."""
    mean_variance = np.asarray(variance, float) / np.asarray(n, float)
    return mean_variance * plug_in_relative_risk(np.asarray(mu, float) / np.sqrt(mean_variance), n)


def plug_in_bias(delta: ArrayLike, n: ArrayLike = np.inf) -> Array:
    """Bias of `plug_in_estimate` in standard errors: ``-E[a^2 q]``, as in `plug_in_relative_risk`."""
    a, weights = _sd_ratio_rule(n)
    return -np.vecdot(a**2 * _faddeeva_parts(np.asarray(delta, float)[..., None], a)[1], weights)


def plug_in_landmarks(n: ArrayLike = np.inf) -> Landmarks:
    """`plug_in_relative_risk` at zero, where it crosses 1, and where and how high it peaks."""
    df = _degrees_of_freedom(n)
    crossing = elementwise.find_root(
        lambda d, df: plug_in_relative_risk(d, df + 1) - 1, (1.0, 2.0), args=(df,)
    )
    peak = elementwise.find_minimum(
        lambda d, df: -plug_in_relative_risk(d, df + 1), (2.0, 2.8, 4.0), args=(df,)
    )
    return Landmarks(plug_in_relative_risk(0.0, n), crossing.x, peak.x, -peak.f_x)


def plug_in_tail(n: ArrayLike = np.inf) -> Array:
    """Coefficients in ``relative risk = 1 + c1/delta^2 + c2/delta^4 + c3/delta^6 + ...``, for normal errors.

    Returns
    -------
    Array
        Shape (..., 3): ``2 + m2``, ``6 - 3 m2 - 2 m3`` and ``30 - 45 m2 - 10 m3 + 3 m4``, where mk is
        the k-th moment of S^2/sigma^2.
    """
    df = _degrees_of_freedom(n)
    m2, m3, m4 = np.cumprod([1 + 2 / df, 1 + 4 / df, 1 + 6 / df], axis=0)
    return np.stack([2 + m2, 6 - 3 * m2 - 2 * m3, 30 - 45 * m2 - 10 * m3 + 3 * m4], axis=-1)


def symmetric_tail(n: ArrayLike, excess_kurtosis: ArrayLike) -> Array:
    """c1 of `plug_in_tail` for any symmetric errors: ``3 + 2/(n - 1) + 3 excess_kurtosis/n``."""
    return plug_in_tail(n)[..., 0] + 3 * np.asarray(excess_kurtosis, float) / np.asarray(n, float)


def skewed_tail(n: ArrayLike, skewness: ArrayLike) -> Array:
    """The coefficient of 1/delta that skewed errors add to the relative risk: ``-2 skewness / sqrt(n)``."""
    return -2 * np.asarray(skewness, float) / np.sqrt(np.asarray(n, float))


def plug_in_excess_area(n: ArrayLike = np.inf) -> Array:
    """Integral of `plug_in_relative_risk` minus 1 over all delta: ``(pi/2) E[(S/sigma)^3]``.

    It is positive, so more is lost away from zero than is gained near it. The identity holds for any
    error law; the expectation here is for normal errors.
    """
    a, weights = _sd_ratio_rule(n)
    return np.pi / 2 * np.vecdot(a**3, weights)


def _degrees_of_freedom(n: ArrayLike) -> Array:
    df = np.asarray(n, float) - 1
    if np.any(df < 1):
        raise InputError("Estimating a variance needs at least 2 values.")
    return np.minimum(df, _INFINITE_DF)


def _sd_ratio_rule(n: ArrayLike) -> tuple[Array, Array]:
    """Nodes and weights, along a new last axis, for S/sigma under normal errors."""
    df = _degrees_of_freedom(n)[..., None]
    reach = 9 / np.sqrt(df)  # about 13 standard deviations
    below = np.minimum(reach, 1)
    offset = (reach + below) * (_NODES + 1) / 2 - below
    log_density = (df - 1) * np.log1p(offset) - df * offset * (1 + offset / 2)
    return 1 + offset, special.softmax(log_density + np.log(_WEIGHTS), axis=-1)


def _faddeeva_parts(delta: Array, a: Array) -> tuple[Array, Array]:
    value = np.sqrt(np.pi / 2) * special.wofz((delta + 1j * a) / np.sqrt(2))
    return value.real, value.imag
