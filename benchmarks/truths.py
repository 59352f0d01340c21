"""Tables from populations of several shapes, with the posterior mean of someone who knows the population."""

from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from shrinklab.analytic import Binomial, Normal, Poisson

SD, LOG_SE_SD, CORRELATION = 1.5, 0.5, 0.6
# For counts, an effect of 1 moves the logit or log by this: about a typical unit's standard error.
LINK_UNIT = 0.4
# It has a point at 0, for a spike to fall on.
_GRID = np.sinh(np.linspace(-5, 5, 1601)) * 0.4


def _mixture(*parts):
    """The distribution function of a mixture of (share, mean, sd) normals."""
    return lambda x: sum(share * stats.norm.cdf(x, mean, max(sd, 1e-9)) for share, mean, sd in parts)


# Each has mean 0 and sd 1. The first six are the ones that the documented figures use.
TRUTHS = {
    "normal": stats.norm.cdf,
    "90% zero": _mixture((0.9, 0, 0), (0.1, 0, 10**0.5)),
    "two bumps": _mixture((0.5, -(0.9**0.5), 0.1**0.5), (0.5, 0.9**0.5, 0.1**0.5)),
    "exponential": stats.expon(-1).cdf,
    "trend with size": stats.norm(0, (1 - CORRELATION**2) ** 0.5).cdf,
    "Student t, 3": stats.t(3, 0, 3**-0.5).cdf,
    "uniform": stats.uniform(-(3**0.5), 12**0.5).cdf,
    "Laplace": stats.laplace(0, 2**-0.5).cdf,
    "three bumps": _mixture((0.25, -1.386, 0.2), (0.5, 0, 0.2), (0.25, 1.386, 0.2)),
    "one-sided": _mixture((0.9, 0, 0), (0.1, 3, 1)),
    "log-normal": stats.lognorm(0.8, -1.0561, 0.7669).cdf,
}


@dataclass(frozen=True)
class Simulated:
    data: Normal | Binomial | Poisson
    truth: np.ndarray
    oracle: np.ndarray
    oracle_variance: np.ndarray
    surprise: np.ndarray  # how far each raw value lies from the middle, on a scale of even noise


def _tamed(logs):
    """A huge count would pin its rate down more finely than the grid, and the oracle would gain by knowing it."""
    return np.minimum(logs, 2) + np.log1p(np.maximum(logs - 2, 0))


def simulate(family, truth, units, rng, sd=SD):
    """Effects take the values of a fine grid, so that the oracle is exact."""
    points = _GRID
    shares = np.diff(TRUTHS[truth](np.concatenate([[-np.inf], (points[1:] + points[:-1]) / 2, [np.inf]])))
    points, shares = points[shares > 1e-9], shares[shares > 1e-9] / shares[shares > 1e-9].sum()
    size_score = rng.standard_normal(units)
    se = np.exp(LOG_SE_SD * size_score)
    effects = sd * (points + (CORRELATION if truth == "trend with size" else 0) * size_score[:, None])
    chosen = (np.arange(units), rng.choice(len(points), units, p=shares))
    if family == "normal":
        values = effects
        data = Normal(rng.normal(values[chosen], se), se)
        logs = -(((data.raw.T - values) / se[:, None]) ** 2) / 2
    elif family == "binomial":
        values, trials = special.expit(LINK_UNIT * effects - 1.4), np.ceil(40 / se**2)
        data = Binomial(rng.binomial(trials.astype(int), values[chosen]), trials)
        logs = special.xlogy(data.events.T, values) + special.xlog1py(
            trials[:, None] - data.events.T, -values
        )
    else:
        values, exposure = np.exp(_tamed(LINK_UNIT * effects)), 6 / se**2
        data = Poisson(rng.poisson(exposure * values[chosen]), exposure)
        logs = special.xlogy(data.events.T, values) - exposure[:, None] * values
    weights = special.softmax(logs + np.log(shares), axis=1)
    oracle = np.vecdot(weights, values)
    variance = np.vecdot(weights, (values - oracle[:, None]) ** 2)
    stable = data.stabilise(data.raw[0])
    return Simulated(data, values[chosen], oracle, variance, np.abs(stable - np.median(stable)))
