"""One proportion, Y ~ Binomial(n, p): maximum likelihood, Bayes and minimax rules, and their risks.

Risk is mean squared error at a fixed p. All arguments broadcast.
"""

import numpy as np
from numpy.typing import ArrayLike

from shrinklab.analytic.base import Array


def mle_risk(p: ArrayLike, trials: ArrayLike) -> Array:
    """Risk of Y/n: ``p (1 - p) / n``."""
    p = np.asarray(p, float)
    return p * (1 - p) / np.asarray(trials, float)


def bayes_estimate(successes: ArrayLike, trials: ArrayLike, alpha: ArrayLike, beta: ArrayLike) -> Array:
    """Posterior mean under a Beta(alpha, beta) prior: ``(Y + alpha) / (n + alpha + beta)``."""
    alpha = np.asarray(alpha, float)
    return (np.asarray(successes, float) + alpha) / (np.asarray(trials, float) + np.add(alpha, beta))


def bayes_estimate_risk(p: ArrayLike, trials: ArrayLike, alpha: ArrayLike, beta: ArrayLike) -> Array:
    """Risk of `bayes_estimate`: ``(n p (1 - p) + (alpha - s p)^2) / (n + s)^2``, with s = alpha + beta."""
    p, trials, alpha = (np.asarray(value, float) for value in (p, trials, alpha))
    strength = np.add(alpha, beta)
    return (trials * p * (1 - p) + (alpha - strength * p) ** 2) / (trials + strength) ** 2


def minimax_estimate(successes: ArrayLike, trials: ArrayLike) -> Array:
    """The constant-risk rule, ``(Y + sqrt(n)/2) / (n + sqrt(n))``.

    It is `bayes_estimate` with alpha = beta = sqrt(n)/2. With no trials it is 1/2, which is minimax too.
    """
    root = np.sqrt(np.asarray(trials, float))
    return (np.asarray(successes, float) / np.where(root > 0, root, 1.0) + 0.5) / (root + 1)


def minimax_risk(trials: ArrayLike) -> Array:
    """Risk of `minimax_estimate` at every p: ``1 / (4 (1 + sqrt(n))^2)``."""
    return 0.25 / (1 + np.sqrt(np.asarray(trials, float))) ** 2


def bayes_crossovers(trials: ArrayLike, alpha: ArrayLike, beta: ArrayLike) -> tuple[Array, Array]:
    """The two values of p between which `bayes_estimate` has smaller risk than Y/n.

    They are the roots of ``(s^2 + k) p^2 - (2 alpha s + k) p + alpha^2``, where s = alpha + beta and
    k = 2s + s^2/n.
    """
    alpha, beta = np.asarray(alpha, float), np.asarray(beta, float)
    strength = alpha + beta
    k = strength * (2 + strength / np.asarray(trials, float))
    half_sum = (2 * alpha * strength + k + np.sqrt(k * (k + 4 * alpha * beta))) / 2
    return alpha**2 / half_sum, half_sum / (strength**2 + k)


def minimax_crossovers(trials: ArrayLike) -> tuple[Array, Array]:
    """The two values of p between which `minimax_estimate` beats Y/n.

    They are ``1/2 -+ sqrt(1 + 2 sqrt(n)) / (2 (1 + sqrt(n)))``.
    """
    half_root = np.sqrt(np.asarray(trials, float)) / 2
    return bayes_crossovers(trials, half_root, half_root)
