"""Two arms' counts by their exact likelihood, against SciPy, metafor and brute force."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import shrinklab
from shrinklab.analytic import NotApplicable, fit
from shrinklab.analytic.kernels import Bell
from shrinklab.analytic.likelihoods.arms.ratios import OddsRatios, RiskRatios

ALL = slice(None)
TRIALS = [(0, 116, 3, 117), (4, 64, 1, 69), (9, 9, 2, 12), (1, 900, 400, 1000), (700, 800, 610, 750)]


def one(kind, trial):
    return kind(*([count] for count in trial))


def conditional(theta, events1, n1, events2, n2):
    total = events1 + events2
    x = np.arange(max(0, total - n2), min(total, n1) + 1)
    logs = stats.hypergeom.logpmf(x, n1 + n2, n1, total) + np.multiply.outer(theta, x - events1)
    return logs[..., events1 - x[0]] - special.logsumexp(logs, axis=-1)


@pytest.mark.parametrize("trial", [*TRIALS, (5200, 2_000_000, 2400, 1_000_000)])
def test_an_odds_ratio_has_the_noncentral_hypergeometric_likelihood(trial):
    theta = np.array([-9, -2, -0.1, 0, 0.1, 1, 6])
    found = one(OddsRatios, trial).log_likelihood(theta[None, None], ALL)[0, 0]
    assert_allclose(found, conditional(theta, *trial), atol=1e-6)


@pytest.mark.parametrize("trial", TRIALS)
def test_a_risk_ratio_has_the_profile_likelihood(trial):
    def profile(theta):
        def loss(larger):
            risks = larger * np.exp([min(theta, 0), min(-theta, 0)])
            return -stats.binom.logpmf(trial[::2], trial[1::2], risks).sum()

        return -min(optimize.minimize_scalar(loss, bounds=(0, 1), options={"xatol": 1e-12}).fun, loss(1))

    theta = np.array([0, -3, -0.2, 0.5, 2])
    found = one(RiskRatios, trial).log_likelihood(theta[None, None], ALL)[0, 0]
    assert_allclose(found - found[0], [profile(each) - profile(0) for each in theta], atol=1e-5)


@pytest.mark.parametrize("kind", [OddsRatios, RiskRatios])
@pytest.mark.parametrize("trial", TRIALS)
def test_a_trial_under_a_known_prior_matches_a_fine_grid(kind, trial):
    data = one(kind, trial)
    theta = np.linspace(-40, 40, 16_001)
    log_likelihood = data.log_likelihood(theta[None, None], ALL)[0, 0]
    for mean, sd in [(0, 0.2), (-1, 1), (2, 1), (0, 3), (-4, 6)]:
        logs = log_likelihood + stats.norm.logpdf(theta, mean, sd) + np.log(theta[1] - theta[0])
        masses = special.softmax(logs)
        ends = np.interp([0.025, 0.975], masses.cumsum() - masses / 2, theta)
        prior = Bell(np.full((1, 1, 1), mean), np.full((1, 1, 1), sd))
        posterior = data.posterior_under(np.ones((1, 1)), lambda _, prior=prior: prior)
        assert data.log_marginal(prior, ALL).item() == pytest.approx(special.logsumexp(logs), abs=2e-3)
        assert_allclose(np.ravel(posterior.interval()), ends, atol=0.1 * posterior.sd[0])


def test_huge_arms_keep_their_digits():
    theta = np.array([[[-1.0, 0.5, 2.0]]])
    found = OddsRatios.log_support(theta, *np.reshape([3, 1e14, 7, 1e14], (4, 1, 1, 1)))
    assert_allclose(found, stats.binom.logpmf(3, 10, special.expit(theta)) - stats.binom.logpmf(3, 10, 0.5))


def catheters():
    return shrinklab.example("catheters").drop(columns="trial").to_numpy()


def test_the_plug_in_matches_metafor():
    # rma.glmm(measure = "OR", model = "CM.EL") in metafor 4.8.
    hyper = fit(OddsRatios(*catheters().T), "ml").hyper
    assert_allclose([hyper["mu"], hyper["tau"]], [-1.3531583, 0.83274202], atol=2e-4)


def brute_force(trials, log_prior, mu, tau):
    """The posterior of mu and of each trial, on grids."""
    theta = np.linspace(-30, 30, 1201)
    likelihoods = np.exp([conditional(theta, *trial) for trial in trials])
    mu, tau = (each.ravel() for each in np.meshgrid(mu, tau, indexing="ij"))
    priors = special.softmax(-(((theta - mu[:, None]) / tau[:, None]) ** 2) / 2, axis=1)
    marginals = np.maximum(likelihoods @ priors.T, 1e-300)
    weights = special.softmax(np.log(marginals).sum(axis=0) + log_prior(mu, tau))
    masses = likelihoods * ((weights / marginals) @ priors)
    sd = np.sqrt(masses @ theta**2 - (masses @ theta) ** 2)
    ends = np.array([np.interp([0.025, 0.975], row.cumsum() - row / 2, theta) for row in masses])
    return masses @ theta, sd, ends.T


def assert_matches(estimate, mean, sd, ends):
    gaps = np.abs([estimate.mean - mean, *(np.array(estimate.interval()) - ends)]) / sd
    assert gaps[0].max() < 0.04 and gaps[1:].max() < 0.1


def test_full_bayes_matches_brute_force_in_the_tails_too():
    data = OddsRatios(*catheters().T)
    scale = 2 * np.exp(data.log_reference[0])
    grids = np.linspace(-5, 1, 61), np.arange(0.04, 5, 0.08)
    expected = brute_force(catheters(), lambda mu, tau: stats.halfcauchy.logpdf(tau, scale=scale), *grids)
    assert_matches(fit(data, "exact"), *expected)


def test_an_arm_with_no_events_anywhere_gets_a_proper_prior_and_no_plug_in():
    trials = np.array([(0, 100, 3, 100), (0, 80, 1, 90), (0, 200, 4, 210), (0, 50, 0, 50)])
    data, grids = OddsRatios(*trials.T), (np.linspace(-16, 4, 101), np.arange(0.05, 4, 0.1))
    expected = brute_force(trials, lambda mu, tau: -((mu / 2.817) ** 2 + tau**2) / 2, *grids)
    assert_matches(fit(data, "exact"), *expected)
    with pytest.raises(NotApplicable, match="no maximum"):
        fit(data, "ml")


def test_a_level_of_a_covariate_with_only_zero_cells_is_refused():
    trials = catheters()
    with pytest.raises(NotApplicable, match="slopes"):
        fit(OddsRatios(*trials.T, trials[:, :1] == 0), "exact")


def test_a_slope_from_large_trials_is_that_of_the_normal_likelihood():
    rng, x = np.random.default_rng(0), np.linspace(-1, 1, 12)
    risks = special.expit(-5 + rng.normal(0.1 + 0.3 * x, 0.1))
    data = OddsRatios(
        rng.binomial(3_000_000, risks), 3e6, rng.binomial(3_000_000, 0.0067, 12), 3e6, x[:, None]
    )
    ours, normal = (fit(each, "ml").hyper for each in (data, data.rough))
    assert_allclose(list(ours.values()), list(normal.values()), atol=2e-4)
