"""Numerical integration and importance sampling, held against the conjugate formulas and quadrature."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose

from shrinklab.analytic import Binomial, Normal, Poisson, fit
from shrinklab.analytic.inference import averaging
from shrinklab.analytic.inference.best_fit import best_fit
from shrinklab.analytic.kernels import Bell, Beta, Gamma
from shrinklab.analytic.likelihoods.base import UnitLikelihood
from shrinklab.analytic.parametric import candidates, plugged_in, sampled
from shrinklab.analytic.populations.shaped import Shaped
from shrinklab.analytic.populations.shapes import STANDARD
from shrinklab.analytic.settings import Settings


def grid(first, second):
    return np.array(list(product(first, second))).T[:, None, None]


def hard_cases():
    """Each unit meets each prior: from a point to very wide, and from agreeing with the data to far off."""
    mean, sd = grid([-40, 0, 1e3], [0, 1e-9, 1e-3, 1, 1e3, 1e8])
    yield Normal([0, 3, -50, 1e4, 2, 0], [1, 0.1, 20, 5, 1e-4, np.inf]), Bell(mean, sd)
    mean, size = grid([1e-4, 0.05, 0.5, 0.99], [1e-6, 1e-2, 0.3, 2, 50, 1e5, 1e9, np.inf])
    data = Binomial([0, 1, 0, 1, 7, 20, 0, 3, 3e8, 0], [1, 1, 20, 20, 20, 20, 1e6, 1e6, 1e9, 0])
    yield data, Beta(mean, 1 - mean, size)
    mean, shape = grid([1e-4, 0.5, 300], [1e-12, 1e-4, 0.02, 0.1, 0.5, 3, 1e3, 1e8, np.inf])
    data = Poisson([0, 0, 0, 1, 2, 40, 1e5, 1e9, 0], [1e-3, 1, 1e3, 1, 1e3, 2, 1e3, 1e9, 0])
    yield data, Gamma(mean, shape / mean)


@pytest.mark.parametrize(("data", "prior"), list(hard_cases()), ids=["normal", "binomial", "poisson"])
def test_integration_equals_the_conjugate_formulas(data, prior):
    units = slice(None)
    found, expected = UnitLikelihood.update(data, prior, units), data.update(prior, units)
    assert_allclose(
        UnitLikelihood.log_marginal(data, prior, units), data.log_marginal(prior, units), 1e-7, 2e-5
    )
    sd = np.sqrt(expected.variance)
    assert_allclose(np.sqrt(found.variance), sd, rtol=1e-4)
    assert (np.abs(found.mean - expected.mean) <= 1e-4 * sd + 1e-6 * np.abs(expected.mean)).all()


def tables():
    rng = np.random.default_rng(0)
    sizes, x = np.exp(rng.normal(3, 0.7, 40)).round(), rng.normal(size=(40, 1))
    schools = [28, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18]
    many = np.exp(rng.normal(0, 0.5, 2000))
    return {
        "no spread": Normal(*schools),
        "covariate": Normal(rng.normal(2 * x[:, 0], np.sqrt(1 + 20 / sizes)), np.sqrt(20 / sizes), x),
        "binned": Normal(rng.normal(5, np.sqrt(1 + many**2)), many),
        "binomial": Binomial(rng.binomial(sizes.astype(int), rng.beta(3, 9, 40)), sizes),
        "poisson": Poisson(rng.poisson(sizes * rng.gamma(2, 0.1, 40)), sizes),
        "mostly zeros": Poisson(rng.poisson(sizes * rng.gamma(0.2, 0.3, 40)), sizes),
        "frequency": Poisson(np.arange(6), 1, [780, 130, 40, 14, 4, 2]),
    }


def gaps(found, expected):
    """The largest gap in a mean or an sd, and in an interval's end, in sds."""
    rows = [np.stack([each.mean, each.sd, *each.interval()]) for each in (found, expected)]
    scale = np.where(expected.sd > 0, expected.sd, expected.data.unshrunk()[1][0])
    sizes = np.abs(rows[0] - rows[1]) / scale
    return sizes[:2].max(), sizes[2:].max()


@pytest.mark.parametrize("name", tables())
def test_the_climb_finds_the_maximum_likelihood(name):
    population = Shaped(data := tables()[name], (STANDARD,))
    nodes, converged = best_fit(population, *candidates(population, Settings()))
    found, expected = plugged_in(data, nodes, population), fit(data, "ml")
    assert converged and found.at_boundary == expected.at_boundary
    assert_allclose(found.loglik, expected.loglik, atol=1e-5, rtol=0)
    assert max(gaps(found, expected)) < 3e-3
    for parameter, value in expected.hyper.items():
        assert_allclose(found.hyper[parameter], value, rtol=3e-3, atol=1e-3)


@pytest.mark.parametrize("name", tables())
def test_importance_sampling_equals_quadrature(name):
    population = Shaped(data := tables()[name], (STANDARD,))
    found = sampled(population, [averaging.alone(population, *candidates(population, Settings()), 0)])
    moments, ends = gaps(found, fit(data, "exact"))
    assert found.converged and moments < 0.04 and ends < 0.1
