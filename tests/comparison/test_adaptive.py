"""The default answer and its verdict, on tables that break the standard model and on some that do not."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import shrinklab
from shrinklab.analytic.questions.signs import s_values


def normal_table(effects, seed=0):
    rng = np.random.default_rng(seed)
    se = np.exp(0.5 * rng.normal(size=len(effects)))
    return pd.DataFrame({"estimate": rng.normal(effects, se), "se": se})


def sparse_effects(units, seed=0):
    rng = np.random.default_rng([seed, 1])
    return np.where(rng.random(units) < 0.05, rng.normal(0, 4, units), 0.0)


def compare(table, family="normal", **options):
    return shrinklab.compare(table, family, mcmc=False, methods="ml", **options)


def squared_error(fit, truth):
    return np.mean((fit.table["mean"] - truth) ** 2)


def test_mostly_null_effects():
    truth = sparse_effects(2000)
    result = compare(normal_table(truth))
    best, calls = result.recommended, result.estimates["svalue"] <= 0.05
    assert best.populations.idxmax() == "sparse" and best.populations.sum() == pytest.approx(1)
    assert squared_error(best, truth) < 0.5 * squared_error(result.exact, truth)
    assert calls.sum() > 30 and np.mean(np.sign(best.table["mean"][calls]) != np.sign(truth[calls])) < 0.12
    assert (result.verdict, result.verdicts["reml"], result.main_cause) == ("diverges", "agrees", "shape")
    assert "sparse" in result.answer.cause and not result.cautions
    ends_on_spike = best.table["lower"] == 0
    assert ends_on_spike.any() and (best.prob_above(0)[ends_on_spike.to_numpy()] < 0.975).all()
    assert_allclose(
        result.estimates[["mean", "sd", "lower", "upper"]], best.table[["mean", "sd", "lower", "upper"]]
    )


@pytest.mark.parametrize("seed", range(3))
def test_pure_noise_gives_no_calls(seed):
    assert (
        shrinklab.shrink(normal_table(np.zeros(2000), seed), "normal").false_sign_rates()["svalue"].min()
        > 0.05
    )


def test_a_trend_with_size_is_named_and_held_flat_beyond_the_sizes_seen(tmp_path):
    rng = np.random.default_rng(0)
    trials = np.ceil(np.exp(rng.uniform(1, 6, 600)))
    truth = special.expit(-2 + 0.2 * np.log(trials) + rng.normal(0, 0.12, 600))
    result = compare({"successes": rng.binomial(trials.astype(int), truth), "trials": trials}, "binomial")
    best = result.recommended
    assert squared_error(best, truth) < 0.5 * squared_error(result.exact, truth)
    assert (result.verdict, result.main_cause) == ("diverges", "size") and "size" in result.answer.headline
    assert result.causes["size"] > 0.8 and sum(result.causes.values()) == pytest.approx(1)
    assert_allclose(best.hyper["mean"], truth.mean(), atol=0.01)
    assert_allclose(best.population.loc["new unit", "sd"], truth.std(), rtol=0.15)
    saved = shrinklab.load(result.save(tmp_path / "out") / "population.json")
    assert saved.populations.equals(best.populations)
    new = {"successes": [1, 25], "trials": [4, 100]}
    pd.testing.assert_frame_equal(saved.update(new), best.update(new))
    huge = shrinklab.analytic.Binomial([0, 0], [10**4, 10**8])
    assert np.ptp(saved.fitted.priors(huge).mean, axis=1).max() == 0


def test_a_league_tables_outliers_are_called_and_the_rest_are_not():
    rng = np.random.default_rng(0)
    high, trials = np.arange(400) < 20, rng.integers(200, 800, 400)
    table = {
        "successes": rng.binomial(trials, np.where(high, rng.uniform(0.3, 0.45, 400), 0.2)),
        "trials": trials,
    }
    called = shrinklab.shrink(table, "binomial").false_sign_rates()["svalue"] <= 0.05
    assert called[high].sum() >= 18 and called[~high].sum() <= 3


def test_ratios_to_expected_counts_have_their_spike_at_one():
    rng = np.random.default_rng(0)
    expected, ratio = rng.uniform(20, 200, 300), np.where(np.arange(300) < 15, 1.8, 1.0)
    fit = shrinklab.shrink(
        {"count": rng.poisson(expected * ratio), "expected": expected}, "poisson", expected="expected"
    )
    posterior = fit.estimate.posterior
    assert (posterior.cdf(1.0) - posterior.below(1.0))[15:].mean() > 0.25


def test_a_trend_in_a_meta_analysis_shows_both_pooled_values():
    se = np.geomspace(0.05, 0.6, 60)
    result = compare({"estimate": np.random.default_rng(0).normal(0.1 + 2 * se, se), "se": se})
    assert "publication bias" in result.answer.cause and "standard model" in result.html()
    assert result.recommended.details["trend_direction"] == -1


def test_an_odds_ratios_own_standard_error_is_not_taken_for_its_size():
    rng = np.random.default_rng(0)
    treated = special.expit(-2.5 + rng.normal(0, 0.8, 300))
    arms = {
        "events1": rng.binomial(200, treated),
        "n1": [200] * 300,
        "events2": rng.binomial(2000, 0.076, 300),
        "n2": [2000] * 300,
    }
    by_arms = shrinklab.shrink(arms, "normal", measure="odds-ratio")
    by_se = shrinklab.shrink({name: by_arms.source.arrays[name] for name in ("estimate", "se")}, "normal")
    assert by_arms.details["trend_probability"] == 0 and by_se.details["trend_probability"] > 0.99


def test_the_standard_model_is_not_cried_against():
    results = [
        compare(normal_table(np.random.default_rng([seed, 2]).normal(0, 1.5, 60), seed)) for seed in range(20)
    ]
    assert sum(result.verdict != result.verdicts["reml"] for result in results) <= 1
    # The limits alone would.
    assert sum(result.against_recommended.verdict != result.verdicts["reml"] for result in results) >= 2


def test_small_tables_and_a_named_population_have_nothing_to_average():
    table = normal_table(sparse_effects(80))
    for rows, options in ((table.head(5), {}), (table, {"population": "standard"})):
        fit = shrinklab.shrink(rows, "normal", **options)
        assert fit.populations.to_dict() == {"standard": 1.0}
        pd.testing.assert_frame_equal(fit.table, shrinklab.shrink(rows, "normal", "exact").table)


@pytest.mark.parametrize("population", ["heavy-tailed", "sparse", "mixture"])
def test_a_comparison_under_one_population(population):
    result = shrinklab.compare(normal_table(sparse_effects(80)), "normal", mcmc=False, population=population)
    assert result.plug_in.method == "ml" and "reml" not in result.fits
    assert result.recommended.populations.to_dict() == {population: 1.0}
    assert result.causes == {"spread": 1.0, "likelihood": 0.0, "size": 0.0, "shape": 0.0}
    assert population in result.html() and not result.failures


def test_covariates_under_heavy_tails():
    rng = np.random.default_rng(1)
    x = rng.normal(10, 2, 150)
    table = normal_table(2 + 0.5 * x + 15 * (np.arange(150) < 4) + rng.normal(0, 0.3, 150)).assign(x=x)
    ours, standard = (
        shrinklab.shrink(table, "normal", method, covariates="x") for method in ("adaptive", "exact")
    )
    (low, high), (wide_low, wide_high) = (
        fit.population.loc["slope[x]", ["lower", "upper"]] for fit in (ours, standard)
    )
    assert low < 0.5 < high and high - low < 0.6 * (wide_high - wide_low)
    assert_allclose(ours.predict({"x": [8.0, 12.0]}, noise=False)["mean"].diff().iloc[1], 2, atol=0.3)


def test_a_covariate_that_stands_for_size_keeps_its_slope():
    table = normal_table(np.zeros(100))
    table = table.assign(estimate=table["estimate"] + 2 * table["se"], error=table["se"])
    fit = shrinklab.shrink(table, "normal", se="se", covariates="error")
    assert fit.details["trend_probability"] == 0 and fit.population.loc["slope[error]", "lower"] > 1


def test_another_seed_moves_little():
    table = normal_table(np.random.default_rng(1).exponential(1.5, 100))
    first, again, other = (shrinklab.shrink(table, "normal", seed=seed).table for seed in (0, 0, 1))
    assert first.equals(again) and 0 < ((first["mean"] - other["mean"]).abs() / first["sd"]).max() < 0.05


def test_s_values_are_running_means_of_the_rates():
    rates, weights = np.array([0.3, 0.0, 0.1, 0.1]), np.array([1.0, 2.0, 1.0, 1.0])
    assert_allclose(s_values(rates, weights), [0.1, 0.0, 0.05, 0.05])


def test_a_verdict_that_another_hyperprior_flips_is_borderline():
    pumps, schools = (
        compare(shrinklab.example("pumps"), "poisson"),
        compare(normal_table(np.linspace(-9, 9, 300))),
    )
    assert pumps.borderline and "borderline" in pumps.answer.headline and not schools.borderline


@pytest.mark.parametrize(("units", "outlier"), [(10, 300), (20, 9999), (40, -1e7)])
def test_a_wild_outlier_leaves_the_other_units_their_spread(units, outlier):
    errors = []
    for seed in range(4):
        truth = np.random.default_rng([seed, 3]).normal(0, 1.5, units)
        table = normal_table(np.append(truth, outlier), seed)
        found = shrinklab.shrink(table, "normal").table
        assert abs(found["mean"].iloc[-1] - outlier) < 4 * table["se"].iloc[-1]
        errors.append((found["lower"][:-1] <= truth) & (truth <= found["upper"][:-1]))
    assert np.mean(errors) > 0.85


def trending(family, units=80):
    rng = np.random.default_rng(0)
    sizes = np.ceil(np.exp(rng.uniform(2, 6, units)))
    rates = special.expit(-3 + 0.4 * np.log(sizes) + rng.normal(0, 0.1, units))
    return {
        "normal": {
            "estimate": [*rng.normal(rates, 0.4 / sizes**0.5), 0],
            "se": [*(0.4 / sizes**0.5), np.inf],
        },
        "binomial": {"successes": [*rng.binomial(sizes.astype(int), rates), 0], "trials": [*sizes, 0]},
        "poisson": {"count": [*rng.poisson(sizes * rates), 0], "exposure": [*sizes, 0]},
    }[family]


@pytest.mark.parametrize("family", ["normal", "binomial", "poisson"])
def test_a_unit_without_data_is_a_new_unit(family):
    table = pd.DataFrame(trending(family))
    for method, population in (("adaptive", None), ("ml", "sparse")):
        fit = shrinklab.shrink(table, family, method, population=population)
        blank, new = fit.table.iloc[-1, 1:].astype(float), fit.predict().iloc[0, 1:].astype(float)
        assert_allclose(blank, new, atol=0.02 * (new["upper"] - new["lower"]))
        assert fit.false_sign_rates().notna().all(axis=None)
    others, alone = (shrinklab.shrink(rows, family).table.iloc[:80] for rows in (table, table.iloc[:-1]))
    assert ((others["mean"] - alone["mean"]).abs() / alone["sd"]).max() < 0.05


def test_a_new_units_sd_is_steady_or_endless():
    sds = [
        shrinklab.shrink(shrinklab.example("eight-schools"), "normal", seed=seed).predict()["sd"][0]
        for seed in range(4)
    ]
    assert np.ptp(sds) < 0.1 * np.mean(sds)
    assert shrinklab.shrink(shrinklab.example("pumps"), "poisson").predict()["sd"][0] == np.inf


@pytest.mark.parametrize("events", [0, 1])
def test_hardly_any_events_give_no_calls(events):
    table = {"successes": [events] + [0] * 39, "trials": np.arange(50, 90)}
    assert (shrinklab.shrink(table, "binomial").false_sign_rates()["svalue"][1:] > 0.05).all()


def test_a_trend_with_size_is_not_doubt_about_the_pooled_value():
    rng = np.random.default_rng(0)
    score, dose = rng.normal(size=(2, 300))
    se = np.exp(0.5 * score)
    table = pd.DataFrame({"estimate": rng.normal(1 + 2 * score + dose, se), "se": se, "dose": dose})
    fit = shrinklab.shrink(table, "normal", covariates="dose")
    # Least squares on the true terms gives the mean to about 0.07; sizes spread the units by 2.
    pooled, at_zero = fit.population.loc["pooled"], fit.predict({"dose": [0.0]}, noise=False).iloc[0]
    assert pooled["mean"] == pytest.approx(table["estimate"].mean(), abs=0.2)
    assert 0.03 < pooled["sd"] < 0.15 and 0.03 < at_zero["sd"] < 0.15
    assert fit.population.loc["new unit", "sd"] > 1.5
