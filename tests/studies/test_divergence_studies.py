import importlib
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from typer.testing import CliRunner

from shrinklab.analytic import Binomial, Estimate, Normal, Poisson, fit
from shrinklab.analytic.base import InputError
from shrinklab.analytic.estimate import Values
from shrinklab.analytic.methods import Method
from shrinklab.analytic.questions.divergence import divergence
from shrinklab.report import page
from shrinklab.studies import TrueShape, run_study, theory, vary
from shrinklab.studies.commands import app
from shrinklab.studies.divergence import scoring, summaries
from shrinklab.studies.divergence.populations import TRUE_SHAPES, TruePopulation
from shrinklab.studies.divergence.scenarios import (
    RegressionScenario,
    TrendScenario,
    UnitScenario,
    estimated_shrinkage,
    standardised,
)
from shrinklab.studies.divergence.scoring import Plan, pick, score
from shrinklab.studies.divergence.sweeps import MOST_REPLICATES, precisions
from shrinklab.studies.divergence.varying import DIVERGENCE_STUDIES
from shrinklab.studies.measures import mean_row
from shrinklab.studies.running import pages
from shrinklab.studies.study import select

NAMES = list(DIVERGENCE_STUDIES)


def script(name):
    return importlib.import_module(f"shrinklab.studies.{name}")


def cell_of(name, **changes):
    return {"units": 8, "shrinkage": 0.5, "shape": "conjugate"} | script(name).SWEEP.base | changes


def scenario_of(name, **changes):
    return script(name).scenario(cell_of(name, **changes), np.random.default_rng(0))


def assert_mean(values, expected):
    row = mean_row("", "", values)
    assert abs(row["value"] - expected) < 4 * row["mcse"]


@pytest.mark.parametrize("shape", [*TRUE_SHAPES, TrueShape("skewed", [3, 1], [10, 12], [0.5, 1])], ids=str)
@pytest.mark.parametrize("name", NAMES)
def test_every_true_prior_has_its_moments_and_an_oracle_that_covers(name, shape):
    scenario = scenario_of(
        name, shape=shape, **({"events": 0.2 if isinstance(shape, str) else 10} if name == "poisson" else {})
    )
    batch = scenario.draw(4000, np.random.default_rng(1))
    assert_mean(batch.truth.mean(axis=1), scenario.mean)
    assert_mean(((batch.truth - scenario.mean) ** 2).mean(axis=1), scenario.variance)
    for level in (0.5, 0.95):
        assert_mean(batch.oracle.covers(batch.truth, level).mean(axis=1), level)
    # A prior would cover too; only the posterior also has the smallest error.
    assert_mean(((batch.oracle.mean - batch.truth) * batch.oracle.mean).mean(axis=1), 0)
    error = np.mean((batch.oracle.mean - batch.truth) ** 2)
    assert error < 1.05 * replace(scenario, shape="conjugate").exact_errors()["oracle"]


@pytest.mark.parametrize("name", NAMES[:3])
def test_a_trend_has_its_correlation_and_an_oracle_that_covers(name):
    plain = scenario_of(name)
    batch = TrendScenario(plain.design, 0.5, mean=plain.mean, correlation=0.6).draw(
        4000, np.random.default_rng(1)
    )
    sizes, values = np.linspace(-1, 1, 8), (batch.truth - plain.mean) / np.sqrt(plain.variance)
    assert_mean((values**2).mean(axis=1), 1)
    assert_mean((values * sizes / sizes.std()).mean(axis=1), 0.6)
    assert_mean(batch.oracle.covers(batch.truth, 0.5).mean(axis=1), 0.5)


def test_a_shape_from_a_sample_draws_like_it():
    rng = np.random.default_rng(0)
    population = TrueShape.from_sample("waits", rng.exponential(7, 100_000)).scaled(1, 1)
    drawn = population.draw(Normal([0], 1), (20_000,), rng)
    assert stats.kstest(drawn, "expon").statistic < 0.02


@pytest.mark.parametrize(
    "parts", [([1, 1], [0], [1]), ([1], [0], [0]), ([1, -1], [0, 1], [1, 1]), ([], [], [])]
)
def test_a_faulty_shape_is_refused(parts):
    with pytest.raises(InputError, match="a true shape"):
        TrueShape("faulty", *parts)


def test_a_users_method_and_population_go_through_a_map():
    """True values are -1 or 1, so their signs are known to be wrong with probability Phi(-sqrt(precision))."""
    signs = Method(
        "signs", lambda data, _: Estimate(data, Values.only(np.sign(data.raw))), "normal", "the sign"
    )
    two_points = TrueShape("two points", [1, 1], [3, 5], [0, 0])
    study = vary(
        "normal_normal", "mine", methods=[signs], population=two_points, units=[21], shrinkages=[0.5]
    )
    ((cell,),) = (each.design["quick"] for each in study.experiments.values())
    rows = study.experiments["map"].simulate(cell, np.random.default_rng(0))
    table = pd.DataFrame({"kind": "map"} | cell | row for row in rows)
    (found,) = select(table, method="signs", measure="squared error", shape="two points").itertuples()
    assert abs(found.value - 4 * stats.norm.sf(np.sqrt(precisions(cell))).mean()) < 4 * found.mcse
    assert "The squared error of signs runs from" in " ".join(study.findings(table))


def test_a_variation_is_checked_before_it_runs():
    bell = TrueShape.from_sample("bell", np.random.default_rng(0).normal(size=10_000))
    for options, message in (
        ({"methods": ["exact"]}, "leave it out"),
        ({"units": "many"}, "a number or a list"),
        ({"population": bell}, r"shrinkages of 0\.\d+ or more"),
    ):
        with pytest.raises(InputError, match=message) as refusal:
            vary("poisson", "mine", **{"units": 10} | options)
    lowest = float(re.search(r"shrinkages of (\S+)", str(refusal.value))[1])
    with pytest.raises(InputError):
        vary("poisson", "mine", population=bell, units=10, shrinkages=lowest - 0.01)
    (only,) = vary("poisson", "mine", population=bell, units=10, shrinkages=lowest).experiments.values()
    cell = only.design["quick"][0] | {"most": 2, "paired": 2, "detailed": 0}
    assert list(only.simulate(cell, np.random.default_rng(0)))


def test_the_command_line_varies_the_map(tmp_path):
    def run(*options):
        return CliRunner().invoke(app, ["run", *options, "--out", str(tmp_path), "--workers", "1"])

    assert run("normal_normal", "--units", "7,4", "--shrinkages", "0.9").exit_code == 0
    table = pd.read_csv(tmp_path / "normal_normal/table.csv")
    assert table[["kind", "units", "shrinkage"]].drop_duplicates().values.tolist() == [
        ["map", 4, 0.9],
        ["map", 7, 0.9],
    ]
    text = (tmp_path / "normal_normal/report.html").read_text()
    assert all(words in text for words in ("--units 4,7", "none was safe", "docs/findings.md"))
    for options, message in {
        "poisson --units 1": "from 2 to",
        "poisson --units 3.5": "whole numbers",
        "poisson --shrinkages nan": "shrinkages must be",
        "poisson --units few": "give numbers",
        "poisson --only maps": "choose from map,",
        "poisson --only shape --units 5": "for the map cells",
        "robbins --units 5": "for the map cells",
        "real_data --only halves": "needs all its cells",
    }.items():
        refused = run(*options.split())
        assert refused.exit_code == 2 and message in refused.output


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
    assert select(table, measure="coverage").query("replicates > 10")["mcse"].max() <= 0.0125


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


@pytest.mark.parametrize("kind", script("poisson").STUDY.experiments)
def test_any_kind_of_cell_alone_makes_a_page(kind, results):
    study, rows = script("poisson").STUDY, select(results["poisson"], kind=kind)
    rows = rows[rows["shrinkage"].isna() | (rows["shrinkage"] == rows["shrinkage"].max())]
    unused = [column for column in ("theory", "tables", "lowest", "highest") if rows[column].isna().all()]
    rows = rows.drop(columns=unused)
    with page.style():
        parts = [*study.figures(rows), *study.findings(rows), *study.tables(rows)]
    assert parts


def test_the_frontier_ignores_a_safe_cell_that_more_units_would_spoil():
    coverage = {0.3: [0.95, 0.9, 0.94, 0.95], 0.5: [np.nan] * 4, 0.9: [0.95, 0.95, 0.95, 0.95]}
    diverges = {0.3: [0, 0, 0, 0], 0.5: [np.nan] * 4, 0.9: [0, 0, 0, 0.5]}
    table = pd.DataFrame(
        {"kind": "map", "method": "ml", "measure": measure, "shrinkage": shrinkage, "units": units}
        | {"value": value, "mcse": 1 / units}
        for measure, values in {"coverage": coverage, "diverges": diverges}.items()
        for shrinkage, row in values.items()
        for units, value in zip([3, 10, 30, 100], row, strict=True)
    )
    frontier = summaries.frontier(table, "ml")
    assert frontier["fewest safe units"].tolist() == ["30", "none tried", "none was safe"]
    assert frontier["diverges"].dropna().tolist() == ["0.000 ± 0.033", "0.500 ± 0.010"]
