"""The bundled data against other software and high-precision solutions (see data/README.md)."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import shrinklab
from shrinklab.comparison.examples import EXAMPLES

DATA = Path(__file__).parents[1] / "data"
REFERENCE = json.loads((DATA / "reference.json").read_text())
REGRESSIONS = json.loads((DATA / "meta_regression.json").read_text())


SOLVED = [name for name in EXAMPLES if name in REFERENCE]  # designs.json has peers' answers for the others


def of_family(*families):
    return [name for name in SOLVED if EXAMPLES[name].family in families]


def shrink(name, method, **options):
    return shrinklab.shrink(EXAMPLES[name].path, EXAMPLES[name].family, method, **options)


@pytest.mark.parametrize("name", SOLVED)
def test_exact_matches_brute_force_integration(name):
    expected = pd.DataFrame(REFERENCE[name]["full_bayes"])
    found = shrink(name, "exact", hyperprior="beta(0.5,1)").table
    errors = (found[expected.columns].head(20) - expected).div(expected["sd"], axis=0)
    assert errors[["mean", "sd"]].abs().max().max() < 1e-4
    assert errors[["lower", "upper"]].abs().max().max() < 1e-3


@pytest.mark.parametrize("name", of_family("normal"))
@pytest.mark.parametrize(("method", "key"), [("ml", "ML"), ("reml", "REML"), ("moments", "DL")])
def test_normal_plug_ins(name, method, key):
    fit, direct = shrink(name, method), REFERENCE[name]["direct"][key]
    assert_allclose([fit.hyper["tau"] ** 2, fit.hyper["mu"]], [direct["tau2"], direct["mu"]], rtol=1e-6)
    assert fit.at_boundary == direct["at_boundary"]
    if peer := REFERENCE[name]["metafor"].get(key):
        assert_allclose(fit.loglik, peer["loglik"], rtol=1e-6)
        assert_allclose(fit.table["mean"], peer["blup_pred"], rtol=1e-6)
    if method == "reml":
        assert_allclose(fit.table["sd"], peer["blup_se"], rtol=1e-6)
        assert_allclose(
            fit.population.loc["mu", "upper"], direct["mu"] + 1.959963985 * peer["mu_se"], rtol=1e-6
        )


@pytest.mark.parametrize("name", of_family("normal"))
def test_morris_estimates_the_spread_as_paule_and_mandel_do(name):
    assert_allclose(
        shrink(name, "morris").hyper["tau"] ** 2, REFERENCE[name]["direct"]["PM"]["tau2"], rtol=1e-6
    )


@pytest.mark.parametrize("name", of_family("binomial", "poisson"))
def test_count_maximum_likelihood(name):
    fit, direct = shrink(name, "ml"), REFERENCE[name]["direct"]
    spread = direct["shape"] if "shape" in direct else direct["alpha"] + direct["beta"]
    assert_allclose([*fit.hyper.values(), fit.loglik], [direct["mean"], spread, direct["loglik"]], rtol=1e-6)
    assert_allclose(fit.table["mean"], direct["posterior_mean"], rtol=1e-6)


@pytest.mark.parametrize("name", of_family("ridge"))
@pytest.mark.parametrize(("method", "key"), [("ml", "evidence_n_minus_1"), ("gcv", "gcv"), ("loo", "loo")])
def test_ridge_penalties(name, method, key):
    fit, expected = shrink(name, method), REFERENCE[name][key]
    assert_allclose(fit.hyper["penalty"], expected["lambda"], rtol=1e-6)
    assert_allclose(fit.table["mean"], expected["coef"], rtol=1e-6)
    at_zero = fit.predict(dict.fromkeys(fit.table["unit"], 0.0))
    assert_allclose(at_zero["mean"], expected["intercept"], rtol=1e-6)
    if method == "ml":
        assert_allclose(
            [fit.hyper["sigma"] ** 2, fit.loglik], [expected["sigma2"], expected["value"]], rtol=1e-6
        )


@pytest.mark.parametrize("name", of_family("ridge"))
def test_ridge_with_a_given_penalty(name):
    fit = shrink(name, "fixed", prior={"penalty": 1})
    assert_allclose(fit.table["mean"], REFERENCE[name]["lambda_1"]["coef"], rtol=1e-6)


@pytest.mark.parametrize("name", of_family("normal", "binomial", "poisson"))
def test_npmle_reaches_the_optimum_and_bounds_its_own_shortfall(name):
    fit, expected = shrink(name, "npmle"), REFERENCE[name]["npmle"]
    assert expected["loglik"] - 1e-3 < fit.loglik <= expected["upper_bound"] + 1e-8
    assert fit.loglik + fit.details["optimality_gap"] >= expected["loglik"] - 1e-8


def test_robbins():
    assert_allclose(shrink("claims", "robbins").table["mean"], REFERENCE["claims"]["robbins"], rtol=1e-9)


@pytest.mark.parametrize("covariates", REGRESSIONS)
@pytest.mark.parametrize(("method", "key"), [("reml", "REML"), ("ml", "ML"), ("moments", "DL")])
def test_meta_regression_matches_metafor(covariates, method, key):
    arms = {"events1": "tpos", "nonevents1": "tneg", "events2": "cpos", "nonevents2": "cneg"}
    path, peer = DATA / "meta_regression.csv", REGRESSIONS[covariates][key]
    fit = shrinklab.shrink(path, "normal", method, measure="risk-ratio", covariates=covariates, **arms)
    *coefficients, tau = fit.hyper.values()
    assert_allclose([tau**2, *coefficients], [peer["tau2"], *peer["coefficients"]], rtol=1e-6, atol=1e-12)
    assert_allclose(fit.table["mean"], peer["blup"], rtol=1e-6)
    assert_allclose(fit.table["ratio"], np.exp(peer["blup"]), rtol=1e-6)
    if method != "moments":
        assert_allclose(fit.loglik, peer["loglik"], rtol=1e-6)
    if method == "reml":
        assert_allclose(fit.table["sd"], peer["blup_se"], rtol=1e-6)
        assert_allclose(fit.population["lower"].iloc[: len(coefficients)], peer["lower"], rtol=1e-6)
        assert_allclose(fit.predict(path)["lower"], peer["new_lower"], rtol=1e-6)
