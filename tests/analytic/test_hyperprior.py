"""What the default hyperprior promises, by simulation."""

import numpy as np
import pytest

from shrinklab.analytic import Binomial, Normal, Poisson, fit
from shrinklab.studies.divergence.scenarios import RegressionScenario, UnitScenario, standardised


def scenario(family, units, shrinkage):
    rng = np.random.default_rng(units)
    sizes, zeros = np.exp(0.7 * rng.normal(size=units)), np.zeros(units)
    if family == "ridge":
        return RegressionScenario(standardised(rng.normal(size=(60, units))), shrinkage)
    design, mean = {
        "normal": (Normal(zeros, sizes**-0.5), 0.0),
        "binomial": (Binomial(zeros, np.ceil(30 * sizes)), 0.2),
        "poisson": (Poisson(zeros, sizes), 5.0),
    }[family]
    return UnitScenario(design, shrinkage, mean=mean)


def mean_and_error(values):
    return values.mean(), values.std() / np.sqrt(len(values))


@pytest.mark.parametrize("family", ["normal", "binomial", "poisson", "ridge"])
@pytest.mark.parametrize(("units", "shrinkage"), [(5, 0.2), (20, 0.5)])
def test_intervals_cover_where_they_do_worst(family, units, shrinkage):
    batch = scenario(family, units, shrinkage).draw(3000 // units, np.random.default_rng(0))
    coverage, error = mean_and_error(fit(batch.data, "exact").covers(batch.truth).mean(axis=1))
    assert coverage > 0.92 - 2 * error and error < 0.012


@pytest.mark.parametrize(
    ("family", "most"), [("normal", 1.3), ("binomial", 1.45), ("poisson", 1.45), ("ridge", 1.45)]
)
def test_no_spread_costs_little_more_than_the_plug_in(family, most):
    batch = scenario(family, 10, 1.0).draw(600, np.random.default_rng(0))
    full, plugged = (
        np.mean((fit(batch.data, method).mean - batch.truth) ** 2) for method in ("exact", batch.data.plug_in)
    )
    assert 1 < full / plugged < most


@pytest.mark.parametrize(("hyperprior", "least", "most"), [(None, 0.9, 1.0), ("beta(0.5,1)", 0.0, 0.5)])
def test_a_small_true_spread_is_covered_only_by_a_prior_that_is_positive_at_zero(hyperprior, least, most):
    tables = Normal(np.random.default_rng(0).normal(0, np.hypot(1, 0.1), (200, 10)), 1.0)
    lower, upper = fit(tables, "exact", hyperprior=hyperprior).hyper_quantiles([0.025, 0.975])["tau"]
    assert least <= np.mean((lower < 0.1) & (upper > 0.1)) <= most
