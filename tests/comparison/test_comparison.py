"""The verdict, the checks beside it, decisions and predictions."""

import json

import numpy as np
import pandas as pd
import pytest
from false_alarms import FAMILIES, p_values
from numpy.testing import assert_allclose
from scipy import stats

import shrinklab
from shrinklab.analytic.questions.shape_check import ALARM_LEVEL

SUMMARY = ["mean", "sd", "lower", "upper"]


def compare(table, family="normal", **options):
    return shrinklab.compare(table, family, mcmc=False, **options)


def normal_table(size, spread, seed=0):
    rng = np.random.default_rng(seed)
    se = rng.uniform(0.5, 1.5, size)
    return pd.DataFrame({"estimate": rng.normal(rng.normal(0, spread, size), se), "se": se})


@pytest.fixture(scope="module")
def schools():
    return compare(shrinklab.example("eight-schools"), threshold=0, versus="E")


def test_few_units_diverge_and_many_agree(schools):
    assert schools.verdict == "diverges" and schools.posterior is None
    assert schools.verdicts["raw"] == schools.verdicts["npmle"] == "not judged"
    assert compare(normal_table(2000, 1.5), methods="reml").verdict == "agrees"


def test_divergence_measures_are_as_defined(schools):
    plug_in, exact, table = schools.plug_in.table, schools.recommended.table, schools.estimates
    assert_allclose(table["shift"], (plug_in["mean"] - exact["mean"]).abs() / exact["sd"])
    assert_allclose(
        table["width_ratio"], (plug_in["upper"] - plug_in["lower"]) / (exact["upper"] - exact["lower"])
    )
    draws = schools.recommended.estimate.draw(100_000, np.random.default_rng(0)).T
    inside = (draws > plug_in["lower"].to_numpy()) & (draws < plug_in["upper"].to_numpy())
    assert_allclose(table["held"], inside.mean(axis=0), atol=0.006)
    assert schools.judgements["reml"].sides_changed == 0


def test_the_level_changes_intervals_but_not_the_verdict(schools):
    narrow = compare(shrinklab.example("eight-schools"), level=0.5, threshold=0)
    pd.testing.assert_frame_equal(narrow.overview, schools.overview)
    assert (narrow.exact.table["upper"] < schools.exact.table["upper"]).all()


def test_the_verdict_weighs_rows_by_frequency():
    table = shrinklab.example("claims")
    result = compare(table, "poisson", methods="moments")
    judgement = result.judgements["moments"]
    assert judgement.verdict == "agrees" and judgement.units.unit_agrees.mean() < 0.95
    assert_allclose(
        judgement.share_agreeing, np.average(judgement.units.unit_agrees, weights=table["frequency"])
    )


def test_a_gap_too_small_to_matter_is_called_small(schools):
    result = compare(normal_table(200, 0.5, seed=1), methods="reml", hyperprior="beta(0.5,1)")
    assert result.verdict == "diverges" and "the gap is small" in result.answer.size
    assert "small" not in schools.answer.size


def test_sensitivity_covers_three_other_hyperpriors_and_the_users():
    table = shrinklab.example("eight-schools")
    result = compare(table, hyperprior="half-normal(2)", methods="reml")
    found = result.sensitivity.set_index("hyperprior")
    assert len(found) == 5 and found.index[found["in_use"]].tolist() == ["half-normal(2)"]
    gap = (shrinklab.shrink(table, "normal", "exact").table["mean"] - result.exact.table["mean"]).abs().max()
    assert_allclose(found.loc["relative-cauchy(2)", "largest_difference"], gap)
    assert "verdict" in result.answer.hyperprior


def test_costly_methods_are_left_out_unless_named():
    table = normal_table(10_001, 1)
    assert "too slow" in compare(table).left_out["bootstrap"]
    with pytest.raises(ValueError, match="--no-mcmc"):
        compare(table, methods="mcmc")
    with pytest.raises(ValueError, match="no method 'robbins'; choose from raw"):
        compare(table, methods="robbins")


@pytest.mark.parametrize("family", FAMILIES)
def test_the_shape_check_fires_on_two_bumps(family):
    assert (p_values(family, 500, 2, two_bumps=True) <= ALARM_LEVEL).all()


def test_the_shape_check_is_calibrated_when_the_model_holds():
    found = p_values("normal", 40, 80)
    assert np.mean(found <= ALARM_LEVEL) <= 0.1
    assert stats.kstest(found, "uniform", nan_policy="omit").pvalue > 0.01


def test_signs_against_the_model_stand_beside_the_verdict(schools):
    assert schools.cautions == [] and "independent units" in schools.answer.assumptions
    table, rng = normal_table(300, 0.7), np.random.default_rng(0)
    cases = {
        "repeated ('a', 'b')": (table.assign(unit=["a", "b"] * 150), "normal"),
        "less than Poisson": ({"count": rng.binomial(50, 0.8, 60), "expected": [40] * 60}, "poisson"),
    }
    for sign, (data, family) in cases.items():
        result = compare(data, family, methods="exact")
        assert any(sign in caution for caution in result.cautions), sign
        assert "See the cautions" in result.answer.assumptions


def test_units_share_the_hyperparameters(schools):
    # With tau at 0 the plug-in's units are all equal to an uncertain mu: independent draws would differ.
    plug_in = schools.plug_in
    assert plug_in.difference("A", "E")["sd"] == 0 and plug_in.table["sd"].min() > 4
    assert_allclose(plug_in.prob_best(), 1 / 8, atol=0.005)
    assert plug_in.ranks()[["rank_lower", "rank_upper"]].drop_duplicates().to_numpy().tolist() == [[1, 8]]


def test_decision_columns(schools):
    table = schools.estimates.set_index("unit")
    for prefix, fit in (("", schools.recommended), ("plugin_", schools.plug_in)):
        assert_allclose(table[f"{prefix}p_above"], fit.prob_above(0))
        assert_allclose(table[f"{prefix}p_best"].sum(), 1)
        assert_allclose(
            table[f"{prefix}difference_mean"],
            table[f"{prefix}mean"] - table.loc["E", f"{prefix}mean"],
            atol=1e-12,
        )
    assert table["p_best"].idxmax() == "A" and schools.exact.prob_best(lowest=True).idxmax() == "E"
    with pytest.raises(ValueError, match="no unit labelled 'Z'"):
        schools.exact.difference("A", "Z")


def test_a_row_with_a_frequency_ranks_as_one_of_its_units():
    short = pd.DataFrame({"count": [0, 2, 5, 9], "frequency": [4, 3, 0, 1]})
    found = shrinklab.shrink(short, "poisson").ranks()
    long = shrinklab.shrink({"count": short["count"].repeat(short["frequency"])}, "poisson").ranks()
    assert_allclose(found["p_best"].iloc[[0, 1, 3]], long["p_best"].iloc[[0, 4, 7]], atol=0.005)
    assert found["rank_upper"].iloc[[0, 1, 3]].tolist() == long["rank_upper"].iloc[[0, 4, 7]].tolist()


def test_ratios_take_their_threshold_as_a_ratio():
    table = shrinklab.example("bcg")
    ratios, logs = shrinklab.shrink(table, "normal", measure="log-ratio"), shrinklab.shrink(table, "normal")
    assert_allclose(ratios.prob_above(0.5), logs.prob_above(np.log(0.5)))
    assert_allclose(
        ratios.population.loc["new unit", "ratio_upper"], np.exp(logs.population.loc["new unit", "upper"])
    )
    with pytest.raises(ValueError, match="above 0"):
        ratios.prob_above(0)


@pytest.mark.parametrize(
    ("family", "table"),
    [
        ("normal", {"estimate": [3, -1, 0.5, 4, 1, 9], "se": [1] * 6}),
        ("normal", {"estimate": [3, -1, 0.5, 4, 1, 9], "se": [1] * 6, "x": [1, 0, 0, 2, 3, 4]}),
        ("binomial", {"successes": [1, 9, 4, 2, 7, 8], "trials": [12] * 6}),
        ("poisson", {"count": [0, 1, 2, 9, 14, 11], "exposure": [2] * 6}),
    ],
)
def test_updating_a_new_unit_equals_refitting_with_it(family, table):
    table, options = pd.DataFrame(table), {"covariates": "x"} if "x" in table else {}
    updated = shrinklab.shrink(table.head(5), family, "exact", **options).update(table.tail(1))
    assert_allclose(
        updated[SUMMARY],
        shrinklab.shrink(table, family, "exact", **options).table.tail(1)[SUMMARY],
        rtol=2e-4,
    )


@pytest.mark.parametrize(("n", "p"), [(12, 3), (6, 9)])
def test_ridge_predictions_and_draws_match_the_joint_posterior(n, p):
    rng = np.random.default_rng(0)
    X, y = rng.normal(5, 2, (n + 2, p)), rng.normal(size=n)
    frame = pd.DataFrame(X).add_prefix("x")
    fit = shrinklab.shrink(frame.head(n).assign(y=y), "ridge", "fixed", prior={"penalty": 3, "sigma": 2})
    design, scales = np.column_stack([np.ones(n + 2), X]), X[:n].std(axis=0)
    covariance = 4 * np.linalg.inv(design[:n].T @ design[:n] + np.diag([0, *(3 * scales**2)]))
    variance = np.diag(design[n:] @ covariance @ design[n:].T)
    assert_allclose(fit.predict(frame.tail(2))["mean"], design[n:] @ covariance @ design[:n].T @ y / 4)
    assert_allclose(fit.predict(frame.tail(2), noise=False)["sd"], np.sqrt(variance))
    assert_allclose(fit.predict(frame.tail(2))["sd"], np.sqrt(variance + 4))
    drawn = np.cov(fit.estimate.draw(200_000, rng))
    assert_allclose(drawn, covariance[1:, 1:], atol=0.015 * covariance[1:, 1:].max())


def test_output_files(tmp_path, schools):
    table = shrinklab.example("eight-schools").assign(mean="mine")
    result = compare(table, methods="ml")
    assert result.estimates["input_mean"].eq("mine").all()
    assert list(result.estimates)[:10] == [
        "unit",
        "estimate",
        "se",
        "input_mean",
        "raw",
        *SUMMARY,
        "shrinkage",
    ]
    assert_allclose(result.plug_in.estimate.shrinkage, 1)

    out = schools.save(tmp_path / "out")
    summary = json.loads((out / "summary.json").read_text(), parse_constant=pytest.fail)
    assert (summary["format_version"], summary["verdict"], summary["seed"]) == (2, "diverges", 0)
    assert summary["population"]["exact"]["tau"]["median"] == schools.exact.hyper["tau"]
    methods = pd.read_csv(out / "methods.csv")
    assert list(methods) == ["unit", "method", *SUMMARY] and len(methods) == 8 * len(schools.fits)
    assert_allclose(pd.read_csv(out / "estimates.csv")[SUMMARY], schools.recommended.table[SUMMARY])


def test_groups_are_fitted_separately(tmp_path):
    parts = {"../few": normal_table(6, 0.5), "many": normal_table(400, 2), "one": normal_table(1, 1)}
    table = pd.concat(parts, names=["site"]).reset_index(level=0)
    groups = shrinklab.compare_groups(table, "normal", "site", mcmc=False, methods="reml")
    assert groups.verdicts["verdict"].tolist() == ["diverges", "agrees", "not fitted"]
    assert "at least 2 units" in groups.refused["one"]
    assert_allclose(
        groups["many"].recommended.table[SUMMARY], shrinklab.shrink(parts["many"], "normal").table[SUMMARY]
    )
    out = groups.save(tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    assert len(pd.read_csv(out / "estimates.csv")) == 407 and len(list(out.glob("*/report.html"))) == 2


def test_complete_pooling_changes_no_sides_of_the_mean():
    result = compare({"successes": [9, 10, 11, 10, 10, 9, 11, 10], "trials": [50] * 8}, "binomial")
    assert result.judgements["ml"].sides_changed == 0 and result.answer.sides.startswith("No interval")


def test_a_threshold_on_the_wrong_scale_is_noticed():
    with pytest.raises(ValueError, match="between 0 and 1"):
        compare(shrinklab.example("baseball"), "binomial", threshold=5)
    result = compare(shrinklab.example("bcg"), measure="log-ratio", threshold=0.02, methods="reml")
    assert "Every interval lies above" in result.answer.sides and "ratio" in result.answer.sides


def test_with_covariates_the_pooled_effect_is_at_their_means():
    table = normal_table(12, 1).assign(year=np.arange(2000, 2012) ** 1.01)
    centred = table.assign(year=table["year"] - table["year"].mean())
    found, expected = (
        shrinklab.shrink(each, "normal", "exact", covariates="year") for each in (table, centred)
    )
    assert_allclose(
        found.population.loc["pooled"].iloc[:3], expected.population.loc["mu"].iloc[:3], rtol=1e-6
    )
    trend = expected.predict({"year": 0.0}, noise=False)
    assert_allclose(trend["upper"], expected.population.loc["mu", "upper"], rtol=1e-6)


def test_trials_without_events_are_no_evidence():
    arms = {"ai": [0, 0, 0, 0], "n1i": [400, 80, 200, 90], "ci": [0, 0, 0, 0], "n2i": [100, 20, 50, 30]}
    with pytest.raises(ValueError, match="no events.*every row"):
        compare(arms)
    with pytest.raises(ValueError, match="at least 2 trials"):
        compare(arms | {"ai": [3, 0, 0, 0]})
    notes = compare(arms | {"ai": [3, 0, 0, 0]}, likelihood="normal").notes
    assert any("no events, or nothing but events, in row 2, row 3" in note for note in notes)


@pytest.mark.parametrize("codes", [np.arange(1001, 1031), 500_000 + np.arange(30) * 7919 % 9973])
def test_a_column_of_codes_is_not_a_predictor_in_silence(codes):
    rng = np.random.default_rng(0)
    table = {"MRN": codes, "year": np.arange(1990, 2020), "x": rng.normal(size=30), "y": rng.normal(size=30)}
    with pytest.raises(ValueError, match="'MRN' may be an identifier.*--predictors year,x"):
        compare(table, "ridge", methods="ml")


@pytest.mark.parametrize("methods", [None, "reml"])
def test_sampling_is_left_out_for_a_category_of_many_levels(methods):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"estimate": rng.normal(0, 2, 135), "se": 1.0, "kind": [f"k{at % 45}" for at in range(135)]}
    )
    result = shrinklab.compare(table, "normal", covariates="kind", methods=methods)
    assert "mcmc" not in result.fits and "40 covariates" in result.left_out["mcmc"]
