"""Q, I-squared, weights, leave-one-out, Knapp-Hartung and correlations, against metafor and direct formulas."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import shrinklab
from shrinklab.analytic import Normal
from shrinklab.analytic.base import InputError
from shrinklab.analytic.questions.heterogeneity import MOST_CHOSEN, RandomEffects

METAFOR = json.loads((Path(__file__).parents[1] / "data" / "designs.json").read_text())["adherence"]
QUICK = {"mcmc": False, "population": "standard", "methods": "knapp-hartung", "joint_draws": 200}


@cache
def adherence():
    table = shrinklab.example("adherence")
    return shrinklab.compare(table, "normal", measure="correlation", threshold=0.2, versus="study01", **QUICK)


def moderated():
    rng = np.random.default_rng(3)
    se, dose = rng.uniform(0.2, 0.6, 14), rng.normal(size=14)
    region = ["east"] * 7 + ["north"] * 6 + ["west"]
    return pd.DataFrame({"estimate": rng.normal(dose, se + 0.5), "se": se, "dose": dose, "region": region})


def test_the_figures_match_metafor():
    result = adherence()
    meta, summary = result.meta_analysis, result.summary["meta_analysis"]
    assert_allclose(
        [summary["q"], summary["i_squared"], meta.tau], [METAFOR[key] for key in ("Q", "I2", "tau")], 1e-6
    )
    assert_allclose(meta.p_value, stats.chi2.sf(METAFOR["Q"], 15), rtol=1e-5)
    assert_allclose(result.estimates["weight"], METAFOR["weights"], rtol=1e-6)
    assert_allclose([row["mean"] for row in summary["leave_one_out"]], METAFOR["leave_one_out"], rtol=1e-6)
    assert_allclose(result.plug_in.table["mean"], METAFOR["mean"], rtol=1e-6)
    expected = [METAFOR["knapp_hartung"][key] for key in ("mu", "lower", "upper")]
    assert_allclose(result.fits["knapp-hartung"].pooled.iloc[:3], expected, rtol=1e-6)
    assert result.judgements["knapp-hartung"].rival == "exact"


def test_tests_of_covariates_and_knapp_hartung_follow_weighted_least_squares():
    table = moderated()
    result = shrinklab.compare(table, "normal", covariates="dose,region", **QUICK)
    meta, corrected = result.meta_analysis, result.fits["knapp-hartung"]
    design = np.column_stack([np.ones(14), table.dose, table.region == "north", table.region == "west"])
    root = (table.se.to_numpy() ** 2 + meta.tau**2) ** -0.5

    def squares(*columns):
        return np.linalg.lstsq(design[:, columns] * root[:, None], table.estimate * root)[1][0]

    full = squares(0, 1, 2, 3)
    assert_allclose(
        meta.covariate_tests["statistic"], [squares(0, 2, 3) - full, squares(0, 1) - full, squares(0) - full]
    )
    assert meta.covariate_tests["df"].tolist() == [1, 2, 3]
    centre, pooled = design.mean(axis=0), corrected.pooled["median"]
    variance = centre @ np.linalg.inv(design.T * root**2 @ design) @ centre * full / 10
    for row, scale in (("pooled", variance**0.5), ("new unit", (variance + meta.tau**2) ** 0.5)):
        ends = corrected.population.loc[row, ["lower", "upper"]]
        assert_allclose(ends, stats.t.interval(0.95, 10, pooled, scale), rtol=1e-5)
    draws = corrected.estimate.draw(40_000, np.random.default_rng(0))
    assert_allclose((draws > corrected.table[["upper"]].to_numpy()).mean(axis=1), 0.025, atol=0.004)

    # The one western study cannot be left out.
    assert len(meta.leave_one_out) == 13
    refit = shrinklab.shrink(table.iloc[1:], "normal", "reml", covariates="dose,region")
    *coefficients, tau = refit.hyper.values()
    assert_allclose(
        meta.leave_one_out.loc[0, ["mean", "tau"]].astype(float), [centre @ coefficients, tau], 1e-6
    )


def test_a_large_table_leaves_out_only_its_most_influential_studies():
    estimates = np.random.default_rng(0).normal(size=3000)
    estimates[1234] = 9
    chosen = RandomEffects.by_reml(Normal(estimates, 0.5)).studies_to_leave_out()
    assert len(chosen) == MOST_CHOSEN and 1234 in chosen


def test_two_studies_have_no_leave_one_out_and_counts_no_meta_analysis():
    pair = shrinklab.compare({"estimate": [1, 4], "se": [1, 1]}, "normal", **QUICK).meta_analysis
    assert pair.leave_one_out.empty and pair.q == pytest.approx(4.5)
    assert (
        shrinklab.compare(shrinklab.example("pumps"), "poisson", **QUICK | {"methods": "ml"}).meta_analysis
        is None
    )


def test_correlations_are_shown_and_asked_about_as_correlations(tmp_path):
    result = adherence()
    estimates, fit = result.estimates, result.plug_in
    assert_allclose(estimates["raw_correlation"], estimates["ri"])
    assert_allclose(estimates["correlation_upper"], np.tanh(estimates["upper"]))
    assert_allclose(
        estimates["plugin_p_above"],
        stats.norm.sf(np.arctanh(0.2), fit.table["mean"], fit.table["sd"]),
        atol=1e-6,
    )
    assert "difference_correlation" not in estimates and not result.summary["log_scale"]
    assert_allclose(result.figure("forest").axes[0].xaxis.get_transform().transform([0.5]), np.arctanh(0.5))
    with pytest.raises(InputError, match="between -1 and 1"):
        fit.prob_above(1.5)

    saved, new = shrinklab.load(fit.save(tmp_path / "population.json")), {"r": [0.4], "n": [30]}
    assert_allclose(saved.update(new)["correlation"], np.tanh(fit.update(new)["mean"]))
    with pytest.raises(InputError, match="not its correlation"):
        saved.update({"estimate": [0.4], "se": [0.1]})


@pytest.mark.parametrize(("r", "n", "problem"), [(1.0, 30, "between -1 and 1"), (0.3, 3, "at least 4")])
def test_impossible_correlations_are_refused(r, n, problem):
    with pytest.raises(InputError, match=problem):
        shrinklab.shrink({"ri": [0.1, r], "ni": [50, n]}, "normal", "reml")
