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
from shrinklab.analytic.likelihoods.curves import hermite, stretched_trapezoid
from shrinklab.analytic.likelihoods.integration import integrate_units
from shrinklab.analytic.likelihoods.shifted_beta import ShiftedBeta
from shrinklab.analytic.mixture import Units
from shrinklab.analytic.numerics.special import log_choose
from shrinklab.analytic.scales import SHARES

# Up to each width of a posterior on the logit, the series and then each rule is good to about five digits.
_WIDEST_SERIES = 0.375
_RULES = {0.18: hermite(7), 0.4: hermite(11), 1.0: stretched_trapezoid(15, 0.45, 2.5)}
# Beyond the first concentration, the prior's density loses those digits to its plain formula. Beyond the second,
# so do the rules' sums.
_CONCENTRATED, _MOST_CONCENTRATED = 1e6, 1e10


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

    def quick_log_marginal(self, prior: Kernel, units: Units) -> Array:
        return self._by_cheapest_rule(prior, units, _WIDEST_SERIES)[0]

    def _integrated(self, prior: Kernel, units: Units) -> tuple[Array, Array, Array]:
        logs, mean, variance = self._by_cheapest_rule(prior, units, 0.0)
        return logs, mean, variance

    def _by_cheapest_rule(self, prior: Kernel, units: Units, widest_series: float) -> Array:
        """Each cell's log marginal, mean and variance. The series gives only the first."""
        assert isinstance(prior, Beta)
        events, trials, risk = (each[:, units, None] for each in (self.events, self.trials, self.risk))
        with np.errstate(all="ignore"):
            a, b = prior.mean * prior.size, prior.rest * prior.size
            posterior = ShiftedBeta.of(events, trials, risk, a, b, prior.size)
            width = np.where((prior.size < _MOST_CONCENTRATED) & (trials > 0), posterior.width, np.inf)
            found, left = np.zeros((3, *width.shape)), ~(width < widest_series)
            if not left.all():
                found[0] = posterior.log_area()
            for widest, rule in _RULES.items():
                if (cells := left & (width < widest)).any():
                    found[:, cells], left = posterior[cells].moments(rule), left & ~cells
            constant = log_choose(events, trials - events) + events * np.log(risk)
            peak = posterior.log_peak() + constant
            peak -= special.gammaln(a) + special.gammaln(b) - special.gammaln(prior.size)
        columns = np.broadcast_arrays(events, trials, risk, prior.mean, prior.rest, prior.size)
        if (cells := ~left & (prior.size >= _CONCENTRATED)).any():
            level, chosen = np.log(posterior.odds[cells]), [each[cells] for each in columns]
            peak[cells] = _log_likelihood(special.expit(level), *chosen[:3])
            peak[cells] += Beta(*chosen[3:]).line_log_density(level)
        found[0] += np.where(left, 0.0, peak)
        if left.any():
            found[:, left] = _by_general_rule(*(each[left][None, :, None] for each in columns))[:, 0, :, 0]
        return found


def _log_likelihood(theta: Array, events: Array, trials: Array, risk: Array) -> Array:
    both = special.xlogy(events, risk * theta) + special.xlog1py(trials - events, -theta)
    return log_choose(events, trials - events) + both - trials * np.log1p((risk - 1) * theta)


def _by_general_rule(events: Array, trials: Array, risk: Array, *shapes: Array) -> Array:
    """For (1, cells, 1) arrays. It is ten times slower than the others, and needless where the prior stays as it is."""
    prior = Beta(*shapes)
    found = np.stack([_log_likelihood(prior.mean, events, trials, risk), prior.mean, prior.variance])
    if (moved := (np.isfinite(prior.size) & (trials > 0))[0, :, 0]).any():
        events, trials, risk = (each[:, moved] for each in (events, trials, risk))
        share = (events + 0.5) / (trials + 1)
        own = special.logit(share) - np.log(risk), trials * share * (1 - share)
        found[:, :, moved] = integrate_units(
            prior[:, moved], lambda theta: _log_likelihood(theta, events, trials, risk), SHARES, own
        )
    return found
