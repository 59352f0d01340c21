from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from shrinklab.analytic import FAMILIES, METHODS, Normal, Poisson, fit
from shrinklab.analytic.base import InputError
from shrinklab.comparison.examples import EXAMPLES
from shrinklab.studies.james_stein import plug_in_bayes_risk
from shrinklab.studies.own_design import designs
from shrinklab.studies.own_design.design_coverage import coverage
from shrinklab.studies.study import select
from shrinklab.tables.table import load_table

SCHOOLS = EXAMPLES["eight-schools"].path
FEW = {"replicates": 10, "methods": ["oracle"]}


@pytest.fixture(scope="module")
def schools():
    return coverage(SCHOOLS, "normal", replicates=400)


def test_equal_errors_give_the_exact_risk_and_the_oracle_its_level():
    table = coverage(pd.DataFrame({"se": [2.0] * 8}), "normal", level=0.8, methods="ml").table
    rows, oracle = select(table, method="ml"), select(table, method="oracle")
    exact = [4 * plug_in_bayes_risk(8, shrinkage, 8) / 8 for shrinkage in rows["shrinkage"]]
    assert (abs(rows["squared_error"] - exact) < 4 * rows["squared_error_mcse"]).all()
    assert (abs(oracle["coverage"] - 0.8) < 4 * oracle["coverage_mcse"]).all()
    np.testing.assert_allclose(4 / (4 + rows["spread"] ** 2), rows["shrinkage"])
    assert not table["own"].any()


def test_outcomes_place_the_table_among_the_spreads(schools):
    data = load_table(SCHOOLS, "normal").data
    own = select(schools.table, own=True)
    np.testing.assert_allclose(own["spread"], fit(data, "exact").hyper["tau"], rtol=1e-3)
    assert schools.own.plug_in == 1
    assert schools.own.least < schools.own.shrinkage < schools.own.most
    assert f"{100 * select(own, method='reml')['coverage'].item():.1f}%" in schools.summary


def test_outcomes_and_row_order_change_no_other_row(schools):
    design = pd.read_csv(SCHOOLS)[["se"]][::-1]
    alone = coverage(design, "normal", replicates=400)
    pd.testing.assert_frame_equal(alone.table, select(schools.table, own=False).reset_index(drop=True))
    assert alone.own is None
    assert not coverage(design, "normal", replicates=400, seed=1).table.equals(alone.table)


def test_covariates_cost_the_plug_in_coverage():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(10, 4)), columns=list("abcd")).assign(se=1.0)
    plain, adjusted = (
        select(coverage(frame, "normal", replicates=300, **options).table, method="ml", shrinkage=0.5).iloc[0]
        for options in ({}, {"covariates": "a,b,c,d"})
    )
    assert adjusted["coverage"] < plain["coverage"] - 0.2


def test_frequencies_stand_for_rows_and_empty_units_are_ignored():
    grouped = pd.DataFrame({"trials": [20, 0, 5, 9], "frequency": [3, 4, 2, 0]})
    listed = pd.DataFrame({"trials": [5, 20, 20, 5, 20]})
    pd.testing.assert_frame_equal(*(coverage(each, "binomial", **FEW).table for each in (grouped, listed)))


def test_the_mean_rate_is_stated_and_can_be_set():
    design = pd.DataFrame({"exposure": [10.0, 20, 40]})
    assert "assumed to be 0.5, or 10 events" in coverage(design, "poisson", **FEW).summary
    assert "the table's own, 0.1" in coverage(design.assign(count=[1, 1, 5]), "poisson", **FEW).summary
    given = coverage(design, "poisson", mean=0.05, **FEW)
    assert select(given.table, method="ml", shrinkage=0.5)["spread"].item() == pytest.approx(0.05)


def test_a_huge_table_is_cut_down_and_says_so(monkeypatch):
    monkeypatch.setattr(designs, "MOST_UNITS", 20)
    result = coverage(pd.DataFrame({"exposure": [1, 2], "frequency": [10**9] * 2}), "poisson", **FEW)
    assert "Simulated 20 of the 2,000,000,000 units" in result.notes[-1]


def test_a_tall_ridge_design_keeps_its_information():
    rng = np.random.default_rng(0)
    predictors = rng.normal(size=(5000, 3)) @ [[1, 5, 0], [0, 2, 30], [0, 0, 10]]
    result = coverage(pd.DataFrame(predictors, columns=list("abc")), "ridge", replicates=600)
    row = select(result.table, method="raw", shrinkage=0.5).iloc[0]
    assert row["spread"] == pytest.approx(5000**-0.5)
    exact = np.trace(np.linalg.inv(np.corrcoef(predictors.T))) / 3 / 5000
    assert abs(row["squared_error"] - exact) < 4 * row["squared_error_mcse"]


def test_a_method_that_does_not_apply_is_named():
    result = coverage(pd.DataFrame({"se": [1, 2, 4]}), "normal", replicates=10, methods="morris")
    assert set(result.table["method"]) == {"oracle", "reml", "exact"}
    assert "Left out morris" in result.notes[-1]


def test_a_new_method_is_scored_and_taken_to_be_slow(monkeypatch):
    monkeypatch.setitem(METHODS, "new", replace(METHODS["ml"], name="new"))
    table = coverage(pd.DataFrame({"se": [1, 2, 4]}), "normal", methods="new,ml").table
    new, known = (select(table, method=name)["replicates"].max() for name in ("new", "ml"))
    assert 0 < new < known


def test_a_family_without_conjugate_formulas_is_refused(monkeypatch):
    monkeypatch.setitem(FAMILIES, "mine", type("Mine", (Poisson,), {"name": "mine"}))
    with pytest.raises(InputError, match="cannot simulate the mine family.*It is for normal"):
        coverage(pd.DataFrame({"exposure": [1, 2]}), "mine")


def test_a_loaded_table_and_progress():
    said = []
    result = coverage(load_table(SCHOOLS, "normal"), "normal", progress=said.append, **FEW)
    assert isinstance(result.source.data, Normal)
    assert said[-1] == "Simulating spread 8 of 8"


@pytest.mark.parametrize(
    ("family", "columns", "options", "message"),
    [
        ("normal", {"se": [1, 2]}, {"level": 95}, "level"),
        ("normal", {"se": [1, 2]}, {"replicates": 1}, "replicates"),
        ("normal", {"se": [1, 2]}, {"seed": -1}, "seed"),
        ("normal", {"se": [1, 2]}, {"mean": 1}, "do not depend"),
        ("normal", {"se": [1, 2]}, {"methods": "mcmc"}, "exact is full Bayes"),
        ("normal", {"se": [1, 2]}, {"methods": "gcv"}, "no method 'gcv'"),
        ("normal", {"se": [1, 2]}, {"methods": "fixed"}, "the oracle is Bayes"),
        ("normal", {"se": [1, 2]}, {"levle": 0.9}, "Did you mean 'level'"),
        ("normal", {"se": [1]}, {}, "at least 2 units"),
        ("binomial", {"trials": [5, 9]}, {"mean": 1}, "below 1"),
        ("binomial", {"trials": [1, 1, 1]}, {}, "one trial"),
    ],
)
def test_bad_input_names_its_cause(family, columns, options, message):
    with pytest.raises(InputError, match=message):
        coverage(pd.DataFrame(columns), family, **options)


def test_saving_writes_three_files_and_spares_the_input(tmp_path):
    source = tmp_path / "coverage.csv"
    source.write_text("<b>se\n1\n2\n4\n")
    result = coverage(source, "normal", se="<b>se", **FEW)
    with pytest.raises(InputError, match="is the input"):
        result.save(tmp_path)
    report = result.save(tmp_path / "out").read_text()
    assert "&lt;b&gt;se" in report and "<b>" not in report
    assert (tmp_path / "out" / "coverage.png").read_bytes().startswith(b"\x89PNG")
    np.testing.assert_allclose(
        pd.read_csv(tmp_path / "out" / "coverage.csv")["coverage"], result.table["coverage"]
    )
    assert "<img" in result._repr_html_()


def test_successes_and_failures_mirror_each_other():
    trials, failures = np.array([20, 20, 30, 25, 40, 12, 18, 22]), np.array([0, 1, 0, 0, 0, 0, 0, 0])
    rare, common = (
        coverage({"successes": successes, "trials": trials}, "binomial", replicates=40).table
        for successes in (failures, trials - failures)
    )
    pd.testing.assert_frame_equal(rare, common)
    assert common.query("method == 'oracle'")["coverage"].mean() > 0.9
