"""Successes in trials that differ in risk: successes ~ Binomial(trials, p), where odds(p) = risk * odds(theta).

A unit's `risk` is its expected odds over those of the common case mix, and its value theta is the proportion
that it would have there.
"""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from shrinklab.analytic.base import Array
from shrinklab.analytic.kernels import Beta, Kernel
from shrinklab.analytic.likelihoods.base import UnitLikelihood
from shrinklab.analytic.likelihoods.binomial import Binomial, clopper_pearson
from shrinklab.analytic.likelihoods.checks import require
from shrinklab.analytic.likelihoods.integration import integrate_units
from shrinklab.analytic.mixture import Units
from shrinklab.analytic.numerics.special import log_choose
from shrinklab.analytic.scales import SHARES

_POINTS, _WEIGHTS = np.polynomial.hermite_e.hermegauss(11)
# Hermite's rule is good to about five digits for a posterior this narrow on the logit. Beyond this
# concentration its sums lose theirs.
_WIDEST_BELL, _MOST_CONCENTRATED = 0.5, 1e6


class CaseMixBinomial(UnitLikelihood):
    """`expected` is each unit's expected successes, and `common` the expected proportion at the common case mix."""

    name = Binomial.name
    columns = ("successes", "trials", "expected", "common")
    measure = "proportion at the common case mix"
    takes_covariates = True
    scale = SHARES
    size_label = "trials, as if at the common case mix"
    too_alike = Binomial.too_alike

    def __init__(
        self,
        successes: ArrayLike,
        trials: ArrayLike,
        expected: ArrayLike,
        common: ArrayLike,
        frequency: ArrayLike = 1.0,
        covariates: ArrayLike | None = None,
        covariate_names: Sequence[str] = (),
    ) -> None:
        self.events, self.trials, due, usual, _ = self.store(
            successes=successes, trials=trials, expected=expected, common=common, frequency=frequency
        )
        self.store_covariates(covariates, covariate_names)
        self.unadjusted = Binomial(
            self.events, self.trials, self.frequency, self.covariates, self.covariate_names
        )
        self.informative, seen = self.unadjusted.informative, self.unadjusted.raw
        require((usual > 0) & (usual < 1), "common must lie between 0 and 1")
        require((due > 0) & (due < self.trials) | ~self.informative, "expected must lie between 0 and trials")
        share = np.where(self.informative, due / np.maximum(self.trials, 1), usual)
        self.risk = np.exp(special.logit(share) - special.logit(usual))
        self.raw = seen / (seen + self.risk * (1 - seen))
        self.precision = self.trials * self.unit_variance(share) / self.unit_variance(usual)

    @property
    def design_words(self) -> str:
        return "expected counts"

    def require_estimable(self) -> None:
        self.unadjusted.require_estimable()

    def like(self, arrays: dict[str, Array], covariates: Array) -> Self:
        successes, trials, expected, common = (arrays[name] for name in self.columns)
        given = covariates if covariates.shape[-1] else None
        return type(self)(
            successes, trials, expected, common, arrays.get("frequency", 1.0), given, self.covariate_names
        )

    @classmethod
    def no_data(cls) -> dict[str, float]:
        return super().no_data() | {"common": 0.5}

    def unit_variance(self, theta: Array) -> Array:
        return theta * (1 - theta)

    def confidence_laws(self, variance: Array) -> tuple[Kernel, Kernel]:
        return clopper_pearson(self.raw * self.precision, self.precision)

    def simulate(self, truth: ArrayLike, rng: np.random.Generator) -> Self:
        theta, (trials, risk) = (
            np.clip(np.asarray(truth), 0, 1),
            np.reshape([self.trials, self.risk], (2, *self.shape)),
        )
        return self.with_outcomes(
            rng.binomial(trials.astype(np.int64), risk * theta / (risk * theta + (1 - theta)))
        )

    def log_likelihood(self, theta: Array, units: Units) -> Array:
        return _log_likelihood(
            theta, *(each[:, units, None] for each in (self.events, self.trials, self.risk))
        )

    def _integrated(self, prior: Kernel, units: Units) -> tuple[Array, Array, Array]:
        """The general rule is ten times slower than Hermite's, so it is kept for the cells that need it."""
        assert isinstance(prior, Beta)
        events, trials, risk = (each[:, units, None] for each in (self.events, self.trials, self.risk))
        with np.errstate(all="ignore"):
            found, width = _by_hermite(events, trials, risk, prior.mean * prior.size, prior.rest * prior.size)
        events, trials, risk, mean, rest, size = np.broadcast_arrays(
            events, trials, risk, prior.mean, prior.rest, prior.size
        )
        unmoved = np.isinf(size) | (trials == 0)
        kept = Beta(mean[unmoved], rest[unmoved], size[unmoved])
        logs = _log_likelihood(kept.mean, events[unmoved], trials[unmoved], risk[unmoved])
        found[:, unmoved] = logs, kept.mean, kept.variance
        hard = ~unmoved & ~((width < _WIDEST_BELL) & (size < _MOST_CONCENTRATED))
        if hard.any():
            cells = (each[hard][None, :, None] for each in (events, trials, risk, mean, rest, size))
            found[:, hard] = np.reshape(_by_general_rule(*cells), (3, -1))
        return found[0], found[1], found[2]


def _log_likelihood(theta: Array, events: Array, trials: Array, risk: Array) -> Array:
    both = special.xlogy(events, risk * theta) + special.xlog1py(trials - events, -theta)
    return log_choose(events, trials - events) + both - trials * np.log1p((risk - 1) * theta)


def _by_hermite(events: Array, trials: Array, risk: Array, a: Array, b: Array) -> tuple[Array, Array]:
    """The log marginal, mean and variance under Beta(a, b), stacked; and the posterior's width on the logit."""
    size, up, down = a + b, a + events, b + (trials - events)
    # The odds at the mode solve a quadratic.
    linear = size + trials * risk - up * (1 + risk)
    root = np.sqrt(linear**2 + 4 * up * down * risk) + np.abs(linear)
    odds = np.where(linear > 0, 2 * up / root, root / (2 * down * risk))
    width = (size * odds / (1 + odds) ** 2 + trials * risk * odds / (1 + risk * odds) ** 2) ** -0.5

    def log_divisor(at: Array) -> Array:
        return size * np.log1p(at) + trials * np.log1p(risk * at)

    divisor, mode, sums = log_divisor(odds), odds / (1 + odds), np.zeros((3, *odds.shape))
    # The middle point is the mode, and the others mirror each other about it.
    sums[0] = _WEIGHTS[len(_POINTS) // 2]
    for point, weight in zip(_POINTS[_POINTS > 0], _WEIGHTS[_POINTS > 0], strict=True):
        factor, rise = np.exp(width * point), up * width * point
        level = divisor + (point**2 / 2 + np.log(weight))
        for at, log_rest in ((odds * factor, level + rise), (odds / factor, level - rise)):
            mass, gap = np.exp(log_rest - log_divisor(at)), at / (1 + at) - mode
            sums[0] += mass
            mass *= gap
            sums[1] += mass
            sums[2] += mass * gap
    peak = up * np.log(odds) - divisor
    constant = log_choose(events, trials - events) + events * np.log(risk) - special.betaln(a, b)
    shift, square = sums[1:] / sums[0]
    return np.stack([constant + peak + np.log(sums[0] * width), mode + shift, square - shift**2]), width


def _by_general_rule(events: Array, trials: Array, risk: Array, *prior: Array) -> tuple[Array, Array, Array]:
    share = (events + 0.5) / (trials + 1)
    own = special.logit(share) - np.log(risk), trials * share * (1 - share)
    return integrate_units(
        Beta(*prior), lambda theta: _log_likelihood(theta, events, trials, risk), SHARES, own
    )
