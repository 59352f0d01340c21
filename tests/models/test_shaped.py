"""Each shape's PyMC model against importance sampling."""

from dataclasses import replace

import numpy as np
import pytest

import shrinklab
from shrinklab.analytic.inference.averaging import alone
from shrinklab.analytic.parametric import candidates
from shrinklab.analytic.settings import Settings
from shrinklab.models.agreement import gap_from_sample
from shrinklab.models.checks import MOST_DISAGREEMENT

SAMPLER = shrinklab.Sampler(draws=1000, tune=500)


@pytest.mark.parametrize(
    ("name", "family", "population"),
    [("bcg", "normal", "sparse"), ("baseball", "binomial", "heavy-tailed"), ("claims", "poisson", "mixture")],
)
def test_sampling_agrees_with_exact(name, family, population):
    table = shrinklab.example(name)
    sampled = shrinklab.shrink(table, family, "mcmc", population=population, sampler=SAMPLER)
    exact = shrinklab.shrink(table, family, "exact", population=population).table
    assert (np.abs(sampled.table["mean"] - exact["mean"]) / exact["sd"]).max() < 0.08
    assert {*sampled.hyper, "theta"} == set(sampled.posterior["posterior"])
    assert {"log_likelihood", "log_prior", "posterior_predictive"} <= set(sampled.posterior.children)

    # The same check would catch draws from a wrong density.
    population, nodes = sampled.estimate.learnt.population, sampled.estimate.nodes
    guide = alone(population, *candidates(population, Settings()), seed=0)
    wrong = replace(nodes, hyper=nodes.hyper | {"spreads": 2 * nodes.hyper["spreads"]})
    gaps = [gap_from_sample(population, guide, each, SAMPLER.chains) for each in (nodes, wrong)]
    assert gaps[0] < MOST_DISAGREEMENT < gaps[1]


def test_the_public_model_names_its_hyperparameters():
    table = shrinklab.example("bcg").assign(x=np.arange(13.0))
    model = shrinklab.model(table, "normal", population="sparse", covariates="x")
    assert {"mu", "tau", "slope", "null_share", "shares", "levels", "spreads"} <= set(model.named_vars)


def test_sampling_two_arms_agrees_with_exact():
    table, sampler = shrinklab.example("catheters"), shrinklab.Sampler(chains=2, draws=1500, tune=400)
    sampled = shrinklab.shrink(table, "normal", "mcmc", likelihood="exact", sampler=sampler)
    exact = shrinklab.shrink(table, "normal", "exact", likelihood="exact").table
    assert (np.abs(sampled.table["mean"] - exact["mean"]) / exact["sd"]).max() < 0.08
    assert "posterior_predictive" in sampled.posterior.children
