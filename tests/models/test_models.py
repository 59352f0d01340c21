"""The PyMC models against the quadrature, and the checks on every run."""

from dataclasses import replace

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import special
from support.precise import precise_beta_binomial

import shrinklab
from shrinklab.analytic import Binomial, Hyperprior, Normal, Poisson
from shrinklab.comparison.examples import EXAMPLES
from shrinklab.models import Sampler, checks, fit

pytestmark = pytest.mark.xdist_group("pymc")


def shrink(name, method="exact", **options):
    return shrinklab.shrink(EXAMPLES[name].path, EXAMPLES[name].family, method, **options)


def errors_of_means(draws, expected):
    """In Monte Carlo standard errors, for (chain, draw, ...) values."""
    from arviz_stats.base import array_stats

    series = np.moveaxis(draws.astype(float).reshape(*draws.shape[:2], -1), -1, 0)
    error = np.maximum(array_stats.mcse(series), 1e-3 * (draws.dtype == bool))
    return np.abs(series.mean(axis=(1, 2)) - np.ravel(expected)) / error


def assert_clean_and_close(sampled, exact):
    found = sampled.runs[0].diagnostics
    assert found.divergences == 0 and found.rhat <= 1.01 and found.ess_bulk >= 1000 and found.passed
    assert_allclose((sampled.mean - exact.mean) / exact.sd, 0, atol=4 / np.sqrt(found.ess_bulk))
    assert_allclose((np.array(sampled.interval()) - exact.interval()) / exact.sd, 0, atol=0.12)


@pytest.mark.parametrize("name", [name for name, each in EXAMPLES.items() if "outcome" not in each.options])
def test_default_sampling_is_clean_and_matches_exact(name):
    sampled, exact = shrink(name, "mcmc"), shrink(name)
    assert_clean_and_close(sampled.estimate, exact.estimate)
    assert not sampled.diagnostics.retried
    posterior = sampled.posterior["posterior"]
    assert errors_of_means(posterior["theta"].to_numpy(), exact.table["mean"]).max() < 4.5
    for quantity in exact.hyper:
        below = posterior[quantity].to_numpy()[..., None] < exact.population.loc[quantity].to_numpy()[:3]
        assert errors_of_means(below, [0.5, 0.025, 0.975]).max() < 4.5


HARD = {
    "funnel": lambda: Normal([0.6, -0.8, 0.2, 1.1, -0.3, 0.1, -0.5, 0.9], 2),
    "two units": lambda: Normal([1e9, 4e9], [1e9, 1e3]),
    "no information": lambda: Normal([3, 1, 0, 7], [1, 2, np.inf, 1]),
    "no successes": lambda: Binomial([0] * 5, [12, 40, 7, 95, 23]),
    "all or none": lambda: Binomial([0, 5, 0, 5], 5),
    "less than chance": lambda: Binomial([9, 10, 11, 10, 10, 9, 11, 10], 50),
    "no events": lambda: Poisson([0] * 4, [1e-9, 5e-9, 2e-9, 9e-9]),
    "large counts": lambda: Poisson([1e9, 1.1e9, 3e8, 7e8], [1, 1, 0.4, 0.6]),
    "many units": lambda: Binomial(np.arange(3000) // 7 % 40, np.arange(3000) + 50),
}


@pytest.mark.parametrize("name", HARD)
def test_hard_tables_sample_cleanly(name):
    data = HARD[name]()
    sampled, exact = fit(data, "mcmc"), fit(data, "exact")
    assert sampled.converged and sampled.runs[0].diagnostics.disagreement < 4
    assert_allclose((np.array(sampled.interval()) - exact.interval()) / exact.sd, 0, atol=0.25)


@pytest.mark.parametrize(
    ("name", "hyperprior"),
    [
        ("eight-schools", Hyperprior("half-normal", (5,), (2, 3))),
        ("baseball", Hyperprior("log-normal", (0.2, 1), (4, 2))),
        ("pumps", Hyperprior("half-cauchy", (0.3,), (2, 2))),
        ("longley", Hyperprior("beta", (2, 2), (6, 200))),
    ],
)
def test_the_compiled_model_takes_any_hyperprior(name, hyperprior):
    exact = shrink(name, hyperprior=hyperprior).estimate
    assert_clean_and_close(shrink(name, "mcmc", hyperprior=hyperprior).estimate, exact)
    assert np.abs((exact.mean - shrink(name).estimate.mean) / exact.sd).max() > 0.05


def test_covariates():
    rng = np.random.default_rng(0)
    x = rng.normal([2000, 0], [10, 1e-3], (15, 2))
    data = Normal(rng.normal((x - [2000, 0]) @ [0.1, 500], 1.5), rng.uniform(0.5, 1.5, 15), x)
    sampled, exact = fit(data, "mcmc"), fit(data, "exact")
    assert_clean_and_close(sampled, exact)
    medians = [exact.hyper["slope[x1]"], exact.hyper["slope[x2]"]]
    assert errors_of_means(sampled.runs[0].draws("slope") < medians, [0.5, 0.5]).max() < 4


def test_log_rising_in_pytensor_at_large_concentration():
    import pytensor
    import pytensor.tensor as pt

    from shrinklab.models.parts import log_rising

    size = pt.dscalar()
    value = log_rising(0.25 * size, 12.0) + log_rising(0.75 * size, 28.0) - log_rising(size, 40.0)
    evaluate = pytensor.function([size], [value, size * pt.grad(value, size)], mode="FAST_COMPILE")
    for concentration in 10.0 ** np.arange(0, 19):
        found, slope = evaluate(concentration)
        expected = precise_beta_binomial(12, 40, 0.25, concentration)
        assert_allclose(found + np.log(special.comb(40, 12)), expected, atol=1e-9)
        assert abs(slope) < 20 / concentration + 1e-12


@pytest.mark.xdist_group("unit-level")
@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("eight-schools", "non-centred"),
        ("bcg", "centred"),
        ("rat-tumours", "centred"),
        ("pumps", "centred"),
        ("diabetes", "centred"),
        ("diabetes", "non-centred"),
    ],
)
def test_unit_level_models_give_the_same_posterior_and_decisions(name, form):
    sampled, exact = shrink(name, "mcmc", sampler=Sampler(model=form, draws=3000)), shrink(name)
    theta, table = sampled.estimate.runs[0].draws("theta"), exact.table
    threshold, (first, second) = float(table["mean"].median()), table["unit"].iloc[[0, -1]]
    pairs = [
        (theta, table["mean"]),
        ((theta - table["mean"].to_numpy()) ** 2, table["sd"] ** 2),
        (theta < table["upper"].to_numpy(), np.full(len(table), 0.975)),
        (theta > threshold, exact.prob_above(threshold)),
        (theta == theta.max(axis=-1, keepdims=True), exact.prob_best()),
    ]
    difference, gaps = exact.difference(first, second), theta[..., 0] - theta[..., -1]
    pairs += [(gaps > 0, difference["p_positive"]), (gaps < difference["lower"], 0.025)]
    for draws, expected in pairs:
        assert errors_of_means(draws, expected).max() < 5
    ranks = (-theta).argsort(axis=-1).argsort(axis=-1) + 1
    expected = np.quantile(ranks, [0.5, 0.025, 0.975], axis=(0, 1), method="inverted_cdf").T
    assert (
        np.abs(exact.ranks()[["rank", "rank_lower", "rank_upper"]] - expected).max().max()
        <= 1 + len(table) // 25
    )


@pytest.mark.xdist_group("unit-level")
def test_a_user_can_extend_a_model():
    import pymc as pm

    for form in ("collapsed", "non-centred"):
        with shrinklab.model(shrinklab.example("eight-schools"), "normal", form) as model:
            pm.Normal("ninth school", model["mu"], model["tau"], observed=3.0)
        assert np.isfinite(model.compile_logp(mode="FAST_COMPILE")(model.initial_point()))


@pytest.mark.parametrize("name", ["claims", "pumps"])
def test_the_flexible_prior_samples_cleanly(name):
    found = shrink(name, "mcmc-flexible")
    assert found.diagnostics.divergences == 0 and found.diagnostics.rhat <= 1.01
    theta = found.posterior["posterior"]["theta"].to_numpy()
    assert errors_of_means(theta, found.table["mean"]).max() < 4.5
    assert errors_of_means(theta < found.table["upper"].to_numpy(), [0.975] * theta.shape[-1]).max() < 4.5


@pytest.mark.parametrize("prior", ["gamma", "two bumps", "heavy tail"])
def test_the_flexible_prior_covers_and_beats_the_npmle(prior):
    rng, shape = np.random.default_rng(3), (24, 200)
    truth = {
        "gamma": lambda: rng.gamma(2, 1.5, shape),
        "two bumps": lambda: np.where(
            rng.random(shape) < 0.5, rng.gamma(8, 1 / 4, shape), rng.gamma(40, 1 / 4, shape)
        ),
        "heavy tail": lambda: rng.lognormal(0.5, 1.2, shape),
    }[prior]()
    data = Poisson(rng.poisson(truth))
    quick = Sampler(chains=2, draws=250, tune=150, target_accept=0.8, retry=False)
    flexible, npmle = fit(data, "mcmc-flexible", sampler=quick), fit(data, "npmle")
    assert 0.92 <= flexible.covers(truth).mean() <= 0.98 and npmle.covers(truth).mean() < 0.9
    assert ((flexible.mean - truth) ** 2).mean() <= ((npmle.mean - truth) ** 2).mean()


def test_each_check_can_fail():
    rng = np.random.default_rng(0)
    good, none = rng.normal(size=(4, 1000)), np.zeros((4, 1000))

    def problems(draws, diverging=none):
        return " ".join(checks.diagnose({"x": draws}, diverging, (4, 1000), 0.95).problems)

    assert problems(good) == ""
    assert "R-hat" in problems(good + [[0], [0], [0], [0.6]])
    assert "bulk ESS" in problems(good.cumsum(axis=1)) and "tail ESS" in problems(good.cumsum(axis=1))
    assert "4 divergent" in problems(good, none + (np.arange(1000) == 7))
    assert "incomplete" in problems(good[:, :900]) and "incomplete" in problems(
        np.where(good > 3, np.nan, good)
    )


def test_draws_from_a_wrong_posterior_fail(monkeypatch):
    from shrinklab.models import collapsed

    right = collapsed.inputs
    uniform = np.array(Hyperprior("beta", (1, 1)).coefficients(0.0), dtype=float)
    monkeypatch.setattr(collapsed, "inputs", lambda *arguments: right(*arguments) | {"spread_prior": uniform})
    with pytest.raises(shrinklab.ChecksFailed, match="differ from exact") as failure:
        shrink("eight-schools", "mcmc")
    assert replace(failure.value.fit.diagnostics, disagreement=0).passed


def test_the_saved_posterior_opens_in_arviz_with_its_labels(tmp_path):
    import arviz as az

    labels = ["<b>x</b>", "=1+1", "$5 or $6", "a/b", "007", "NA", "São Paulo", "007"]
    result = shrinklab.compare(
        shrinklab.example("eight-schools").assign(unit=labels), "normal", methods="exact"
    )
    result.writers()["posterior.nc"](tmp_path / "posterior.nc")
    tree = xr.load_datatree(tmp_path / "posterior.nc")
    assert tree["posterior"]["label"].to_numpy().tolist() == labels and tree.attrs["checks"] == "passed"
    summary = az.summary(tree, round_to="none")
    assert_allclose(summary.loc["theta[<b>x</b>]", "mean"], result.exact.table.loc[0, "mean"], atol=0.5)
    assert {"mu", "tau", "theta[007 #5]", "theta[007 #8]"} <= set(summary.index)

    y, se = result.source.data.raw[0], result.source.data.se[0]
    refits = [fit(Normal(np.delete(y, i), np.delete(se, i)), "exact") for i in range(8)]
    terms = [
        special.logsumexp(
            Normal(y[[i]], se[[i]]).log_marginal(each.fitted.priors(each.data, [0]), [0]),
            b=each.nodes.weights,
        )
        for i, each in enumerate(refits)
    ]
    assert_allclose(az.loo(tree).elpd, sum(terms), atol=0.25)


def test_a_large_table_keeps_a_stated_subset():
    rng = np.random.default_rng(0)
    found = shrinklab.shrink({"estimate": rng.normal(0, 2, 5000), "se": np.ones(5000)}, "normal", "mcmc")
    kept = set(found.posterior["posterior"]["unit"].to_numpy())
    assert len(kept) == 100 and found.posterior.attrs["units"].startswith("100 of 5000")
    assert set(found.table.sort_values("mean")["unit"].iloc[[0, -1]]) <= kept


def test_a_run_that_mixes_too_slowly_is_repeated_for_longer():
    data, short = shrink("diabetes").source.data, Sampler(draws=250)
    assert not fit(data, "mcmc", sampler=replace(short, retry=False)).converged
    (run,) = fit(data, "mcmc", sampler=short).runs
    assert run.diagnostics.passed and run.diagnostics.retried and run.draws("penalty").shape == (4, 250)


def test_a_few_rows_stand_for_a_large_table_under_the_flexible_prior(monkeypatch):
    from shrinklab.models import flexible, flexible_runs

    rng = np.random.default_rng(4)
    se = rng.lognormal(0, 0.5, 1500)
    data = Normal(rng.normal((rng.random(1500) < 0.2) * rng.normal(0, 4, 1500), se), se)
    sampled, run_once = [], flexible_runs._run
    monkeypatch.setattr(flexible_runs, "_run", lambda *given: sampled.append(given[0]) or run_once(*given))
    brief = Sampler(chains=2, draws=50, tune=100, target_accept=0.8, retry=False)
    weights = flexible_runs.sample(data, brief, 0).draws("weights").reshape(100, -1).T
    whole, few = flexible.inputs(data), sampled[-1]
    exact, rough = (each["row_counts"] @ np.log(each["likelihoods"] @ weights) for each in (whole, few))
    assert len(few["row_counts"]) < 300 and np.ptp(exact - rough) < 0.1 < exact.std()

    monkeypatch.setattr(flexible_runs, "likelihood_error", lambda *given: 1.0)
    flexible_runs.sample(data, brief, 0)
    assert len(sampled[-1]["row_counts"]) == 1500
