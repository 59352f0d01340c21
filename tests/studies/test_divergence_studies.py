import importlib
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from shrinklab.analytic import Binomial, Normal, Poisson, fit
from shrinklab.analytic.base import InputError
from shrinklab.analytic.questions.divergence import divergence
from shrinklab.report import page
from shrinklab.studies import findings, run_study, theory
from shrinklab.studies.divergence import scoring, summaries
from shrinklab.studies.divergence.populations import TRUE_SHAPES, TruePopulation
from shrinklab.studies.divergence.scenarios import (
    RegressionScenario,
    UnitScenario,
    estimated_shrinkage,
    standardised,
)
from shrinklab.studies.divergence.scoring import Plan, pick, score
from shrinklab.studies.divergence.sweeps import MOST_REPLICATES
from shrinklab.studies.measures import mean_row
from shrinklab.studies.running import pages
from shrinklab.studies.study import select

NAMES = list(findings.FAMILIES)


def script(name):
    return importlib.import_module(f"shrinklab.studies.{name}")


def cell_of(name, **changes):
    return {"units": 8, "shrinkage": 0.5, "shape": "conjugate"} | script(name).SWEEP.base | changes


def scenario_of(name, **changes):
    return script(name).scenario(cell_of(name, **changes), np.random.default_rng(0))


def assert_mean(values, expected):
    row = mean_row("", "", values)
    assert abs(row["value"] - expected) < 4 * row["mcse"]


@pytest.mark.parametrize("shape", TRUE_SHAPES)
@pytest.mark.parametrize("name", NAMES)
def test_every_true_prior_has_its_moments_and_an_oracle_that_covers(name, shape):
    scenario = scenario_of(name, shape=shape, **({"events": 0.2} if name == "poisson" else {}))
    batch = scenario.draw(4000, np.random.default_rng(1))
    assert_mean(batch.truth.mean(axis=1), scenario.mean)
    assert_mean(((batch.truth - scenario.mean) ** 2).mean(axis=1), scenario.variance)
    for level in (0.5, 0.95):
        assert_mean(batch.oracle.covers(batch.truth, level).mean(axis=1), level)
    # A prior would cover too; only the posterior also has the smallest error.
    assert_mean(((batch.oracle.mean - batch.truth) * batch.oracle.mean).mean(axis=1), 0)
    error = np.mean((batch.oracle.mean - batch.truth) ** 2)
    assert error < 1.05 * replace(scenario, shape="conjugate").exact_errors()["oracle"]


def test_a_prior_that_cannot_exist_or_has_no_oracle_is_refused():
    with pytest.raises(InputError, match="so large a variance"):
        TruePopulation.of("sparse", 0.5, 0.1, 0).components(Binomial([1], [2]))
    with pytest.raises(InputError, match="orthogonal"):
        RegressionScenario(standardised(np.random.default_rng(0).normal(size=(9, 3))), 0.5, "sparse")


@pytest.mark.parametrize(
    ("design", "mean", "prior"),
    [
        (Normal(0, [1, 2, 5]), 0, {"mu": 0, "tau": 1}),
        (Binomial(0, [2, 10, 50]), 0.2, {"mean": 0.2, "concentration": 40}),
        (Poisson(0, [1, 3, 4]), 2, {"mean": 2, "shape": 24}),
    ],
)
def test_shrinkage_is_that_of_the_typical_unit(design, mean, prior):
    batch = UnitScenario(design, 0.8, mean=mean).draw(3, np.random.default_rng(0))
    known = fit(batch.data, "fixed", prior=prior)
    np.testing.assert_allclose(batch.oracle.mean, known.mean)
    np.testing.assert_allclose(batch.oracle.mean[:, 1], 0.8 * mean + 0.2 * batch.data.raw[:, 1])
    np.testing.assert_allclose(estimated_shrinkage(known), 0.8)


@pytest.mark.parametrize(
    ("name", "changes", "compared"),
    [
        ("normal_normal", {"imbalance": 1}, 12),
        ("beta_binomial", {}, 4),
        ("poisson", {"events": 1}, 4),
        ("ridge", {"correlation": 0.7}, 4),
        ("ridge", {"units": 20, "rows_per_unit": 0.25}, 3),
    ],
)
def test_simulated_values_agree_with_exact_ones(name, changes, compared):
    cell = cell_of(name, most=MOST_REPLICATES, paired=10, detailed=5, **changes)
    table = pd.DataFrame(script(name).SWEEP.simulate(cell, np.random.default_rng(0)))
    gaps = theory.gaps(table).abs()
    assert gaps.count() == compared
    assert gaps.max() < 4
    assert select(table, measure="coverage").query("replicates > 10")["mcse"].max() <= 0.01


@pytest.mark.parametrize("name", NAMES)
def test_shortcuts_give_the_scores_of_the_plain_calculation(name):
    scenario = scenario_of(name, units=20, shrinkage=0.3)
    plug_in = scenario.design.plug_in
    scores = score(scenario, Plan({plug_in: 20, "exact": 20}, detailed=20), np.random.default_rng(3)).values
    batch = scenario.draw(20, np.random.default_rng(3))
    estimate, exact = fit(batch.data, plug_in), fit(batch.data, "exact")
    agrees = divergence(estimate.answer, exact.posterior).agrees(batch.data.weight)
    assert 0 < agrees.sum() < 20
    np.testing.assert_array_equal(scores[plug_in]["diverges"], ~agrees)
    covered = exact.covers(batch.truth)
    np.testing.assert_allclose(scores["exact"]["coverage"], covered.mean(axis=1))
    extreme = np.abs(batch.oracle.mean - scenario.mean).argmax(axis=1)
    np.testing.assert_array_equal(scores["exact"]["extreme coverage"], covered[np.arange(20), extreme])
    best = [
        set(np.argsort(each)[-2:]) & set(np.argsort(truth)[-2:])
        for each, truth in zip(exact.mean, batch.truth, strict=True)
    ]
    np.testing.assert_array_equal(scores["exact"]["top tenth found"], [len(both) / 2 for both in best])
    chosen = pick(exact.answer, np.array([4, 1]), np.array([[7, 0], [2, 7]]))
    np.testing.assert_allclose(chosen.sd, exact.sd[[[4], [1]], [[7, 0], [2, 7]]])


def test_a_failed_fit_is_counted_and_not_redrawn(monkeypatch):
    def first_fails(data, method, **options):
        return replace(fit(data, method, **options), unconverged=np.arange(data.n_tables) == 0)

    monkeypatch.setattr(scoring, "fit", first_fails)
    scores = score(scenario_of("normal_normal"), Plan({"ml": 30}), np.random.default_rng(0)).values
    row = mean_row("ml", "coverage", scores["ml"]["coverage"])
    assert (row["replicates"], row["failures"]) == (30, 1)


@pytest.mark.parametrize("name", NAMES)
def test_the_full_design_is_large_enough(name):
    cells = [cell for each in script(name).STUDY.experiments.values() for cell in each.design["full"]]
    assert len(cells) >= 100
    assert {3, 1000} <= {cell["units"] for cell in cells}


TINY = """
from dataclasses import replace
from shrinklab.studies.{name} import STUDY

def tiny(experiment):
    cells = experiment.design["quick"]
    if "most" in cells[0]:
        kept = [cell for cell in cells if cell["units"] < 50 or cell["shrinkage"] != 0.5]
        cells = [cell | dict(most=6, paired=2, detailed=2) for cell in kept if cell["units"] != 50]
    return replace(experiment, design=dict(quick=cells))

experiments = {{kind: tiny(each) for kind, each in STUDY.experiments.items() if kind != "pymc"}}
STUDY = replace(STUDY, experiments=experiments, figures=lambda _: (), findings=lambda _: (), tables=lambda _: {{}})
"""


def run_tiny(name, folder, workers):
    path = folder / f"tiny_{name}.py"
    path.write_text(TINY.format(name=name))
    run_study(path, out=folder / str(workers), workers=workers)
    return (folder / str(workers) / name / "table.csv").read_bytes()


@pytest.fixture(scope="module")
def tiny_tables(tmp_path_factory):
    return {name: run_tiny(name, tmp_path_factory.mktemp(name), 1) for name in NAMES}


@pytest.fixture(scope="module")
def refits():
    """One family's only: each has a model of its own to compile."""
    cell = cell_of("normal_normal", replicates=2)
    rows = script("normal_normal").SWEEP.refit(cell, np.random.default_rng(0))
    return pd.DataFrame({"kind": "pymc"} | row for row in rows)


@pytest.fixture(scope="module")
def results(tiny_tables, refits):
    return {
        name: pd.concat([pages.parse_table(csv), refits], ignore_index=True)
        for name, csv in tiny_tables.items()
    }


def test_pymc_refits_agree_with_the_quadrature(refits):
    checks = summaries.sampler_record(refits).set_index("measure")
    assert checks["lowest"]["passed"] == 1
    assert 0 < checks["highest"]["largest shift"] < 0.05
    assert checks["lowest"]["bulk ESS"] > 400


def test_two_workers_give_the_same_table(tiny_tables, tmp_path):
    assert run_tiny("poisson", tmp_path, 2) == tiny_tables["poisson"]


@pytest.mark.parametrize("name", NAMES)
def test_a_tiny_study_gives_figures_findings_and_tables(name, results):
    study, table = script(name).STUDY, results[name]
    assert not table["failures"].any()
    with page.style():
        plots = list(study.figures(table))
    assert len(plots) == 6
    assert all(axes.texts for plot in plots for axes in plot.figure.axes)
    sentences = list(study.findings(table))
    lowest = select(table, kind="map", method="exact", measure="coverage")["value"].min()
    assert f"lowest for full Bayes is {lowest:.3f}" in sentences[1]
    assert not any(frame.empty for frame in study.tables(table).values())


def test_the_findings_are_remade_from_the_tables(results, tmp_path):
    findings.remake({findings.FAMILIES[name]: table for name, table in results.items()}, tmp_path)
    assert len(list(tmp_path.glob("*.png"))) == 3
    wanted = {"method": "ml", "measure": "coverage"}
    written = select(pd.read_csv(tmp_path / "map.csv"), family="ridge", **wanted)
    np.testing.assert_allclose(
        written["value"], select(results["ridge"], kind="map", **wanted)["value"], rtol=1e-4
    )


def test_the_frontier_ignores_a_safe_cell_that_more_units_would_spoil():
    coverage = {0.3: [0.95, 0.9, 0.94, 0.95], 0.9: [0.95, 0.95, 0.95, 0.95]}
    diverges = {0.3: [0, 0, 0, 0], 0.9: [0, 0, 0, 0.5]}
    table = pd.DataFrame(
        {
            "kind": "map",
            "method": "ml",
            "measure": measure,
            "shrinkage": shrinkage,
            "units": units,
            "value": value,
        }
        for measure, values in {"coverage": coverage, "diverges": diverges, "rule met": diverges}.items()
        for shrinkage, row in values.items()
        for units, value in zip([3, 10, 30, 100], row, strict=True)
    )
    frontier = summaries.frontier(table)
    assert frontier["fewest safe units"].tolist() == [30, pd.NA]
    assert frontier["rule asks"].tolist() == [41, 2000]
