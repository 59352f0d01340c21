"""Binomial tables with expected counts, against the plain binomial and brute-force integration."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import shrinklab
from shrinklab.analytic.base import InputError, NotApplicable
from shrinklab.analytic.kernels import Beta
from shrinklab.analytic.likelihoods.binomial import Binomial
from shrinklab.analytic.likelihoods.case_mix import CaseMixBinomial
from shrinklab.tables.table import load_table

HOSPITALS = pd.DataFrame(
    {
        "successes": [30, 95, 12, 64, 41, 150, 20, 77],
        "trials": [200, 210, 90, 160, 240, 300, 150, 180],
        "expected": [21.5, 110.2, 20.1, 48.0, 55.3, 131.9, 14.2, 90.6],
    }
)


@pytest.mark.parametrize("size", [0.8, 5, 12, 60, 400, 1e7])
def test_each_unit_is_integrated_rightly(size):
    data = CaseMixBinomial([0, 3, 40, 900, 7], [5, 20, 90, 1000, 7], [2, 1, 60, 500, 3], 0.3)
    prior = Beta(*(np.full((1, 1, 1), value) for value in (0.3, 0.7, size)))
    t = special.logit(0.3) + np.sinh(np.linspace(-5, 5, 20_001)) * min(1, 10 / size**0.5)
    a, b, theta = 0.3 * size, 0.7 * size, special.expit(t)
    density = np.exp(a * t - size * np.logaddexp(0, t) - special.betaln(a, b)) * np.gradient(t)
    masses = density * stats.binom.pmf(data.events.T, data.trials.T, special.expit(t + np.log(data.risk.T)))
    total = masses.sum(axis=1)
    mean = masses @ theta / total
    sd = np.sqrt((masses * (theta - mean[:, None]) ** 2).sum(axis=1) / total)
    reached, found = total > 1e-100, data.update(prior, slice(None))
    assert reached.sum() >= 4
    for marginal in (data.log_marginal, data.quick_log_marginal):
        assert_allclose(marginal(prior, slice(None)).ravel()[reached], np.log(total[reached]), atol=1e-4)
    assert (
        np.abs([(found.mean.ravel() - mean) / sd, found.variance.ravel() ** 0.5 / sd - 1])[:, reached].max()
        < 1e-3
    )


@pytest.mark.parametrize("size", [9e5, 2e6, 9e9, 2e10, np.inf])
def test_a_narrow_prior_keeps_its_digits(size):
    """At the common case mix there are formulas."""
    events, trials = np.array([0, 3, 40, 290]), np.array([5, 20, 90, 1000])
    data, plain = CaseMixBinomial(events, trials, 0.3 * trials, 0.3), Binomial(events, trials)
    prior = Beta(*(np.full((1, 1, 1), value) for value in (0.3, 0.7, size)))
    for marginal in (data.log_marginal, data.quick_log_marginal):
        assert_allclose(marginal(prior, slice(None)), plain.log_marginal(prior, slice(None)), atol=1e-5)
    found, expected = data.update(prior, slice(None)), plain.update(prior, slice(None))
    assert_allclose(found.mean, expected.mean, rtol=1e-8)
    assert_allclose(found.variance, expected.variance, rtol=1e-4)


def test_with_one_case_mix_it_is_the_plain_binomial():
    plain = shrinklab.shrink(HOSPITALS, "binomial", "ml", expected="")
    adjusted = shrinklab.shrink(HOSPITALS.assign(expected=0.2 * HOSPITALS.trials), "binomial", "ml")
    assert_allclose(adjusted.loglik, plain.loglik, atol=1e-4)
    assert_allclose(adjusted.table.iloc[:, 1:], plain.table.iloc[:, 1:], rtol=1e-3)


def test_units_that_do_as_expected_are_alike_whatever_their_risk():
    table = HOSPITALS.assign(expected=HOSPITALS.successes)
    fit = shrinklab.shrink(table, "binomial", "ml", expected="expected")
    assert fit.at_boundary
    assert_allclose(fit.table["mean"], table.successes.sum() / table.trials.sum(), rtol=1e-5)


def test_new_units_are_held_to_the_fitted_case_mix(tmp_path):
    fit = shrinklab.shrink(HOSPITALS, "binomial", "ml")
    saved = shrinklab.load(fit.save(tmp_path / "population.json"))
    assert_allclose(saved.update(HOSPITALS.head(1))["mean"], fit.table["mean"][0])
    with pytest.raises(InputError, match="expected"):
        saved.update(HOSPITALS.drop(columns="expected"))


def test_simulated_successes_follow_each_units_risk():
    data = load_table(HOSPITALS, "binomial").data
    tables = data.simulate(np.tile(data.arrays["common"], (4000, 1)), np.random.default_rng(0))
    assert_allclose(tables.events.mean(axis=0), HOSPITALS.expected, rtol=0.02)


@pytest.mark.parametrize("method", ["minimax", "moments", "bootstrap", "npmle", "mcmc-flexible"])
def test_methods_that_would_ignore_the_case_mix_decline(method):
    with pytest.raises(NotApplicable, match="expected counts"):
        shrinklab.shrink(HOSPITALS, "binomial", method)


def test_bad_expected_counts_are_refused():
    with pytest.raises(InputError, match="not between 0 and the row's trials"):
        load_table(HOSPITALS.assign(expected=HOSPITALS.trials), "binomial")
    as_shares = load_table(HOSPITALS.assign(expected=HOSPITALS.expected / HOSPITALS.trials), "binomial")
    assert "not proportions" in as_shares.cautions[0]
