"""posterior.nc as ArviZ's own functions need it."""

import numpy as np
import pytest
from scipy import stats

import shrinklab
from shrinklab import Hyperprior, Sampler
from shrinklab.comparison.examples import EXAMPLES

pytestmark = pytest.mark.xdist_group("pymc")


def sampled(name, **options):
    example = EXAMPLES[name]
    return shrinklab.compare(example.path, example.family, methods="exact", **options).fits["mcmc"]


def test_every_group_numbers_its_draws_alike_after_a_retry():
    fit = sampled("eight-schools", sampler=Sampler(draws=20))
    assert fit.diagnostics.retried
    for name in ("posterior", "sample_stats", "log_prior", "log_likelihood"):
        assert fit.posterior[name]["draw"].to_numpy().tolist() == list(range(20))


def expected_log_priors(family, draws, data):
    """For a half-normal(2) spread and other=(3, 5), from SciPy's densities."""

    def of_inverse_square(size):
        return stats.halfnorm.logpdf(size**-0.5, scale=2) - 1.5 * np.log(size)

    if family == "normal":
        return {
            "tau": stats.halfnorm.logpdf(draws["tau"], scale=2),
            "mu": stats.norm.logpdf(draws["mu"], 3, 5),
        }
    if family == "binomial":
        return {
            "concentration": of_inverse_square(draws["concentration"]),
            "mean": stats.beta.logpdf(draws["mean"], 3, 5),
        }
    if family == "poisson":
        return {
            "shape": of_inverse_square(draws["shape"] / draws["mean"]) - np.log(draws["mean"]),
            "mean": stats.betaprime.logpdf(draws["mean"] * data.typical_precision[0], 3, 5),
        }
    noise = stats.invgamma.logpdf(draws["sigma"] ** 2, 3 / 2, scale=3 * 5**2 / 2) + np.log(draws["sigma"])
    return {"penalty": of_inverse_square(draws["penalty"]), "sigma": noise}


@pytest.mark.parametrize("name", ["eight-schools", "rat-tumours", "pumps", "diabetes"])
def test_log_prior_is_the_density_of_the_reported_hyperparameters(name):
    import arviz

    fit = sampled(name, hyperprior=Hyperprior("half-normal", (2.0,), (3.0, 5.0)), sampler=Sampler(draws=500))
    tree = fit.posterior
    draws = {key: values.to_numpy() for key, values in tree["posterior"].data_vars.items()}
    expected = expected_log_priors(EXAMPLES[name].family, draws, fit.source.data)
    assert set(tree["log_prior"].data_vars) == set(expected)
    for key, density in expected.items():
        assert np.ptp(tree["log_prior"][key].to_numpy() - density) < 1e-8
    assert (arviz.psense_summary(tree, var_names=list(expected))["prior"] > 0).all()
