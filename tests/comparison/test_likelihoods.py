"""What a user of two arms' counts sees: the default likelihood, the verdict, and saved populations."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import shrinklab

CATHETERS = shrinklab.example("catheters")


def arms(events1, n1, events2, n2):
    return pd.DataFrame({"events1": events1, "n1": n1, "events2": events2, "n2": n2})


def compare(table, **options):
    return shrinklab.compare(table, "normal", mcmc=False, methods="reml", **options)


@pytest.fixture(scope="module")
def result():
    return compare(CATHETERS)


def test_the_verdict_names_the_likelihood(result):
    assert (result.recommended.likelihood, result.exact.likelihood) == ("exact", "normal")
    assert list(result.causes) == ["spread", "likelihood", "size", "shape"]
    assert result.main_cause == "likelihood" and not result.evident
    assert "normal likelihood" in result.answer.headline and not result.cautions
    assert "sparse" not in result.recommended.populations and "spike" in result.answer.assumptions


def test_the_normal_likelihood_can_be_asked_for_with_a_caution():
    result = compare(CATHETERS, likelihood="normal")
    assert result.causes["likelihood"] == 0 and "too sparse" in result.cautions[0]


def test_a_tiny_table_gets_the_exact_likelihood_too():
    table = CATHETERS.head(4)
    result = compare(table)
    pd.testing.assert_frame_equal(
        result.recommended.table, shrinklab.shrink(table, "normal", "exact", likelihood="exact").table
    )
    assert result.causes["likelihood"] > 0.3
    assert any("leans on the hyperprior" in note for note in result.notes)


def test_equal_rare_rates_in_unequal_arms_show_no_effect():
    rng = np.random.default_rng(1)
    table = arms(rng.binomial(400, 0.002, 60), 400, rng.binomial(100, 0.002, 60), 100)
    for measure in ("odds-ratio", "risk-ratio", "risk-difference"):
        shortcut = shrinklab.shrink(table, "normal", "reml", measure=measure).pooled
        ours = shrinklab.shrink(table, "normal", population="standard", measure=measure).pooled
        assert shortcut["upper"] < 0 and ours["lower"] < 0 < ours["upper"]


def test_no_events_at_all_give_no_ratio_and_no_difference():
    table = arms([0] * 20, 50, 0, 500)
    with pytest.raises(ValueError, match="risk-difference"):
        shrinklab.shrink(table, "normal")
    pooled = shrinklab.shrink(table, "normal", measure="risk-difference").pooled
    # No events among 1,000 allow a risk of about 3 in 1,000.
    assert abs(pooled["median"]) < 1e-4 and 0.001 < pooled["upper"] < 0.004


def test_a_trial_with_no_events_is_like_a_new_unit(result):
    fit = result.recommended
    empty, new = fit.table.set_index("unit").loc["Yucel"], fit.population.loc["new unit"]
    assert_allclose(empty[["lower", "upper"]], new[["lower", "upper"]], atol=0.1 * new["sd"])


def test_a_saved_population_updates_new_counts_by_their_likelihood(result, tmp_path):
    saved = shrinklab.load(result.recommended.save(tmp_path / "population.json"))
    new = arms([0, 0, 2], [500, 10, 90], [0, 0, 9], [10, 500, 90])
    found = saved.update(new)
    pd.testing.assert_frame_equal(found, result.recommended.update(new))
    # Adding 0.5 would give the first two ratios of 1/48 and 48.
    assert_allclose(found["mean"][:2], saved.population.loc["new unit", "mean"], atol=0.05)
    assert saved.update({"logOR": [-1.0], "se": [1e-3]})["mean"][0] == pytest.approx(-1, abs=1e-3)


def test_large_cells_need_no_other_likelihood():
    rng = np.random.default_rng(0)
    result = compare(
        arms(rng.binomial(10**7, 0.02, 8), 10**7, rng.binomial(10**7, 0.02, 8), 10**7), measure="lift"
    )
    assert not result.changes_likelihood and result.causes["likelihood"] == 0


@pytest.mark.parametrize(
    ("table", "method", "likelihood", "message"),
    [
        (shrinklab.example("bcg"), "adaptive", "exact", "two arms"),
        (CATHETERS, "reml", "exact", "would ignore likelihood"),
        (CATHETERS, "ml", "poisson", "exact or normal"),
        (arms([0, 0, 2], 50, [0, 0, 1], 50), "adaptive", None, "at least 2 trials"),
    ],
)
def test_refusals(table, method, likelihood, message):
    with pytest.raises(ValueError, match=message):
        shrinklab.shrink(table, "normal", method, likelihood=likelihood)


def test_a_trial_of_nothing_but_events_pins_a_risk_ratio_near_1():
    first = [200, 150, 310, 40, 29, 50], [200, 150, 310, 40, 30, 50]
    table = arms(*first, [198, 152, 305, 36, 25, 45], [198, 152, 305, 41, 30, 49])
    fit = shrinklab.shrink(table, "normal", measure="risk-ratio")
    # 305 of 305 has probability 0.002 if the risk in that arm is even 2% below the other's.
    assert -0.02 < fit.table["lower"].iloc[2] < 0 < fit.table["upper"].iloc[2] < 0.02
    assert fit.population.loc["mu", "lower"] < 0 < fit.population.loc["mu", "upper"]


def test_three_trials_without_a_zero_cell_bound_one_slope():
    table = arms([0, 4, 12, 7], [50, 120, 200, 90], [3, 9, 25, 15], [48, 118, 205, 88])
    slope = shrinklab.shrink(table.assign(x=[10, 22.5, 40, 30]), "normal", covariates="x").population.loc[
        "slope[x]"
    ]
    assert -0.15 < slope["lower"] < 0 < slope["upper"] < 0.15
