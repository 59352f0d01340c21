"""What a reader sees first, against figures that are worked out here or published."""

import re
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support.pages import Page
from typer.testing import CliRunner

import shrinklab
from shrinklab import terminal
from shrinklab.cli import app
from shrinklab.comparison.wording.answer import reference_name
from shrinklab.comparison.wording.key_figures import key_figures
from shrinklab.report import meta_tables, unit_tables
from shrinklab.report.shown import Surroundings
from shrinklab.report.view import View

QUICK = {"mcmc": False, "methods": "exact", "population": "standard", "joint_draws": 200}


@cache
def example(name, family, **options):
    return shrinklab.compare(shrinklab.example(name), family, **QUICK | options)


def numbers(text):
    return [float(each) for each in re.findall(r"-?\d+\.?\d*(?![\d.]*%)", text)]


def test_the_key_figures_of_ratios_are_ratios():
    pooled, spread, new = key_figures(example("bcg", "normal", measure="log-risk-ratio"))
    # metafor's REML gives 0.489, tau 0.560, and a prediction interval of 0.155 to 1.55. Full Bayes is a little wider.
    assert pooled.label == "Pooled risk ratio" and float(pooled.value) == pytest.approx(0.489, abs=0.01)
    assert spread.value[0] == "×" and numbers(spread.value) == pytest.approx([np.exp(0.56)], rel=0.02)
    lower, upper = numbers(new.value)
    assert 0.12 < lower < 0.155 and 1.55 < upper < 1.9


@pytest.mark.parametrize(
    ("name", "family", "law"),
    [
        ("rat-tumours", "binomial", lambda mean, size: stats.beta(mean * size, (1 - mean) * size)),
        ("pumps", "poisson", lambda mean, shape: stats.gamma(shape, scale=mean / shape)),
    ],
)
def test_the_spread_of_counts_is_the_sd_of_their_population(name, family, law):
    result = example(name, family)
    assert result.plug_in.between_sd[0] == pytest.approx(law(*result.plug_in.hyper.values()).std())
    median, lower, upper = result.recommended.between_sd
    assert lower < median < upper and median == pytest.approx(
        law(*result.exact.hyper.values()).std(), rel=0.1
    )
    assert "sd between units" in result.answer.cause and "concentration" not in result.answer.cause


def test_the_forest_has_every_trial_with_its_counts_and_one_without_events_is_not_judged():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"unit": [f"t{at}" for at in range(45)], "n1": 200, "n2": 150})
    table = table.assign(events1=[0, *rng.poisson(12, 44)], events2=[0, *rng.poisson(6, 44)])
    result = shrinklab.compare(table, "normal", **QUICK)
    figure = result.figure("forest")
    texts = [text.get_text() for text in figure.axes[0].texts]
    assert {*table["unit"], *(f"{count} / 200" for count in table["events1"]), "no events"} <= set(texts)
    assert sum(float(text[:-1]) for text in texts if text.endswith("%")) == pytest.approx(100, abs=1)
    assert not any("tau" in text for text in texts)
    assert {"pooled", "no effect (1)"} <= {text.get_text() for text in figure.legends[0].get_texts()}
    assert [text.get_text() for text in figure.texts] == ["Forest plot", "The table, with 45 units"]
    verdicts = {row[0]: row[-1] for row in unit_tables.every_unit(View(result)).rows}
    assert verdicts.pop("t0") == "no events" and set(verdicts.values()) <= {"agrees", "diverges"}


def test_twenty_five_thousand_units_are_all_listed():
    estimate = np.random.default_rng(0).normal(0, 2, 25_000)
    result = shrinklab.compare(pd.DataFrame({"estimate": estimate, "se": 1}), "normal", **QUICK)
    rows = unit_tables.every_unit(View(result)).rows
    assert [int(row[0]) for row in rows] == list(np.argsort(-estimate) + 1)


def test_labels_that_differ_in_the_middle_differ_in_figures():
    labels = [
        f"Regional General Hospital of {place} District, Cardiology Ward" for place in ("Ash", "Elm", "Fir")
    ]
    table = pd.DataFrame({"unit": labels, "estimate": [1, 5, 2], "se": 1})
    page = Page(shrinklab.compare(table, "normal", **QUICK).html())
    for title in (
        "Forest plot",
        "Raw, plug-in and full-Bayes intervals",
        "The variance that the plug-in leaves out",
    ):
        assert [text.split("…")[1] for text in page.figures[title] if "…" in text] == ["Ash", "Elm", "Fir"]


@pytest.mark.parametrize(
    "arguments",
    [["bcg"], ["catheters"], ["rat-tumours", "--threshold", "0.2"], ["longley"]],
    ids=lambda each: each[0],
)
def test_the_terminal_answers_in_forty_lines(arguments, tmp_path, monkeypatch):
    monkeypatch.setattr(shrinklab.Result, "save", lambda *_: None)
    monkeypatch.chdir(tmp_path)
    command = ["example", *arguments, "--no-mcmc", "--population", "standard", "--methods", "exact"]
    brief, whole = (
        CliRunner().invoke(app, command + more, env={"COLUMNS": "80"}).stdout for more in ([], ["--verbose"])
    )
    assert len(brief.splitlines()) <= 40 < len(whole.splitlines())
    assert max(map(len, brief.splitlines())) <= 80
    assert re.search(
        "^(Pooled (odds|risk) ratio|Pooled proportion|Clear coefficients): ", brief, re.MULTILINE
    )
    assert "The plug-in (" in brief and "Methods" in whole and "Methods" not in brief


def test_the_lowest_include_units_with_equal_data():
    result = example("rat-tumours", "binomial")
    rows = unit_tables.extremes(View(result))["The lowest"].rows
    assert [row[0] for row in rows] == list(result.recommended.table.nsmallest(5, "mean")["unit"])


def test_clusters_are_listed_and_each_unit_names_its_own():
    table = pd.DataFrame({"area": list("yyyxxxzzz"), "estimate": [9, 10, 11, -1, 0, 1, 4, 5, 6], "se": 0.5})
    view = View(shrinklab.compare(table, "normal", cluster="area", **QUICK))
    units = unit_tables.every_unit(view)
    assert [row[units.headers.index("cluster")] for row in units.rows] == list(table["area"])
    found = {row[0]: numbers(row[1])[0] for row in unit_tables.clusters(view).rows}
    assert found == pytest.approx({"x": 0, "y": 10, "z": 5}, abs=0.5)
    assert key_figures(view.result)[1].label == "How much a cluster's units differ"
    assert "clusters.csv" in Surroundings(tuple(view.result.writers())).links


def test_agreement_on_the_units_does_not_vouch_for_a_new_ones_range():
    few = example("bcg", "normal", measure="log-risk-ratio").answer.advice
    assert few.startswith("Either will do") and numbers(few)[-2:] == pytest.approx([0.155, 1.55], rel=0.01)
    table = pd.DataFrame({"estimate": np.linspace(-9, 9, 100), "se": 1})
    assert shrinklab.compare(table, "normal", **QUICK).answer.advice.endswith("100% of the units.")


def test_trials_without_events_have_no_say_in_the_verdict():
    events = {"events1": [0, 0, 20, 33, 25, 14], "events2": [0, 0, 60, 62, 70, 66]}
    table = pd.DataFrame({"unit": ["none", "nil", *"abcd"], **events, "n1": 500, "n2": 500})
    result = shrinklab.compare(table, "normal", threshold=0.65, **QUICK)
    view = View(result)
    (_, plugged), (_, full) = (fit.distinct_interval(0.95) for fit in view.rivals.values())
    assert plugged[view.kind[0]] < np.log(0.65) < full[view.kind[0]]
    assert "'none'" not in result.answer.sides + result.answer.size
    assert result.headline.weight[view.kind].tolist() == [0, 0, 1, 1, 1, 1]


def test_an_adjusted_proportion_is_shown_with_its_expected_count():
    table = pd.DataFrame({"successes": [30, 30, 8], "trials": 100, "expected": [10.5, 30, 20]})
    view = View(shrinklab.compare(table, "binomial", **QUICK))
    units = unit_tables.every_unit(view)
    assert units.rows[0][units.headers.index("successes / trials (expected)")] == "30 / 100 (10.5)"
    assert "adjusted to the common case mix" in units.caption
    assert reference_name(view.result) == "the expected value 0.2017"


def test_a_knapp_hartung_interval_that_is_narrower_than_remls_is_flagged():
    for scatter, is_flagged in ((0.1, True), (5, False)):
        table = pd.DataFrame({"estimate": scatter * np.array([-1, 0, 0.5, 1]), "se": 1})
        result = shrinklab.compare(table, "normal", **QUICK | {"methods": "knapp-hartung"})
        assert ("Do not rely" in meta_tables.overview(View(result)).caption) == is_flagged


def test_the_terminal_gives_the_slopes(capsys):
    dose = np.arange(20.0)
    table = pd.DataFrame({"estimate": 3 * dose + np.resize([1, -1, -1, 1], 20), "se": 1, "dose": dose})
    terminal.ResultPrinter(terminal.Spinner(), verbose=False).answer(
        shrinklab.compare(table, "normal", covariates="dose", **QUICK)
    )
    printed = capsys.readouterr().out
    assert re.search(r"^dose +3\.00 \(", printed, re.MULTILINE) and "at average covariates" in printed
    assert len(printed.splitlines()) < terminal.MOST_LINES
