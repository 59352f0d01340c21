"""Categories of many levels are solved in a sparse basis. These hold it against the textbook's dense formulas."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from shrinklab.analytic import Normal
from shrinklab.analytic.family import Nodes
from shrinklab.analytic.hyperprior import Hyperprior
from shrinklab.analytic.likelihoods.bases import SparseBasis
from shrinklab.analytic.populations.normal import NormalPopulation


def two_categories_and_a_year(least_se):
    rng, rows = np.random.default_rng(0), np.arange(240)
    dummies = [np.eye(40)[rows % 40, 1:], np.eye(15)[rng.permutation(rows) % 15, 1:]]
    covariates = np.column_stack([dummies[0], rng.integers(1990, 2020, 240), dummies[1]])
    se = np.append([least_se, np.inf], rng.uniform(0.3, 2, 238))
    return Normal(covariates[:, :39] @ rng.normal(size=39) + rng.normal(0, 1.5, 240), se, covariates)


@pytest.mark.parametrize("prior", [None, (1.0, 30.0)])
@pytest.mark.parametrize(("least_se", "sparse"), [(0.05, True), (2e-6, False)])
def test_posteriors_match_dense_least_squares(least_se, sparse, prior):
    data, tau = two_categories_and_a_year(least_se), 0.7
    assert isinstance(data.least_squares._basis, SparseBasis) == sparse
    design, y, variance = np.column_stack([np.ones(240), data.covariates[0]]), data.raw[0], data.se[0] ** 2
    weights, (mean, sd) = 1 / (variance + tau**2), prior or (0.0, np.inf)
    inverse = np.linalg.pinv(np.vstack([design * np.sqrt(weights)[:, None], np.eye(1, 55) / sd]))
    trend, kept = design @ inverse @ np.append(y * np.sqrt(weights), mean / sd), 1 - tau**2 * weights

    nodes = Nodes.equal({"tau": np.array([tau])}, Hyperprior(other=prior))
    found = NormalPopulation(data).posterior(nodes)
    assert_allclose(found.mean, y + kept * (trend - y), atol=1e-8)
    doubt = ((design @ inverse) ** 2).sum(axis=1)
    assert_allclose(found.sd**2, kept * (tau**2 + kept * doubt), rtol=1e-7, atol=1e-14)


def test_reml_is_the_peak_of_the_contrasts_likelihood():
    data = two_categories_and_a_year(0.05)
    seen, population = data.informative[0], NormalPopulation(data)
    design = np.column_stack([np.ones(240), data.covariates[0]])[seen]
    contrasts = np.linalg.svd(design).U[:, 55:]
    y = data.raw[0, seen] @ contrasts

    def loglik(tau):
        covariance = contrasts.T * (data.se[0, seen] ** 2 + tau**2) @ contrasts
        return -(np.linalg.slogdet(2 * np.pi * covariance)[1] + y @ np.linalg.solve(covariance, y)) / 2

    best = population.best_tau(restricted=True)
    tau = best.hyper["tau"].item()
    assert_allclose(population.loglik(best), loglik(tau), rtol=1e-9)
    assert loglik(tau) > max(loglik(tau * 0.9999), loglik(tau * 1.0001))
