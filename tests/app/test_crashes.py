"""A crash in a part that the verdict does not need costs that part alone."""

import json
import sys
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

import shrinklab
from shrinklab.cli import app
from shrinklab.report import arviz_section, comparison_page

pytestmark = pytest.mark.xdist_group("pymc")

FILES = {"population.json", "estimates.csv", "methods.csv", "summary.json", "report.html", "posterior.nc"}


def crash(*_, **__):
    raise KeyError("broken on purpose")


@pytest.fixture(autouse=True)
def two_groups_and_few_figures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shrinklab.example("eight-schools").assign(half=list("xxxxyyyy")).to_csv("t.csv", index=False)
    monkeypatch.setattr(comparison_page, "_EVERY_FAMILY", {})
    monkeypatch.setattr(arviz_section, "PLOTS", {"energy": arviz_section.PLOTS["energy"]})


def run_and_check(words, *options):
    """The summary, once the terminal, the report and the summary are seen to tell of the crash."""
    arguments = ["compare", "normal", "t.csv", "--out", "out", "--methods", "reml", *options]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False, env={"COLUMNS": "300"})
    assert result.exit_code == 3 and len(pd.read_csv("out/estimates.csv")["mean"].dropna()) == 8
    summary, report = (Path("out", name).read_text() for name in ("summary.json", "report.html"))
    assert all(words in text for text in (result.stdout, summary, report)) and "<img" in report
    return json.loads(summary)


@pytest.mark.parametrize(
    ("target", "parts", "lost"),
    [
        ("shrinklab.models.sampling.sample", ["the mcmc fit"], {"posterior.nc"}),
        ("xarray.DataTree.to_netcdf", ["posterior.nc"], {"posterior.nc"}),
        (
            "shrinklab.models.trace.inference_data",
            ["posterior.nc", "the ArviZ section of mcmc"],
            {"posterior.nc"},
        ),
        ("shrinklab.report.arviz_section.Trace.summary", ["the ArviZ section of mcmc"], set()),
        ("shrinklab.report.arviz_section._plot", ['the figure "Energy"'], set()),
    ],
)
def test_the_other_results_are_kept(monkeypatch, target, parts, lost):
    monkeypatch.setattr(target, crash)
    summary = run_and_check("broken on purpose")
    assert (
        list(summary["crashed"]) == parts
        and summary["verdict"] == summary["verdicts"]["reml"] != "not judged"
    )
    assert {path.name for path in Path("out").glob("[!.]*")} == FILES - lost


def test_a_sampler_that_cannot_be_imported(monkeypatch):
    monkeypatch.setitem(sys.modules, "nutpie", None)
    for name in ("collapsed", "sampling"):
        monkeypatch.delitem(sys.modules, f"shrinklab.models.{name}", raising=False)
        monkeypatch.delitem(vars(shrinklab.models), name, raising=False)
    summary = run_and_check("nutpie", "--by", "half")
    assert [list(group["crashed"]) for group in summary["groups"].values()] == [["the mcmc fit"]] * 2


def test_figures_of_groups_and_of_the_joint_report(monkeypatch):
    monkeypatch.setattr("shrinklab.report.groups_page._overview", crash)
    monkeypatch.setitem(comparison_page._UNITS_ONLY, "funnel", ("Funnel plot", crash))
    groups = shrinklab.compare_groups("t.csv", "normal", "half", mcmc=False, methods="reml")
    with pytest.warns(RuntimeWarning, match="broken on purpose"):
        groups.save("out")
    summary = json.loads(Path("out/summary.json").read_text())
    assert len(summary["crashed"]) == 1 and list(summary["groups"]["y"]["crashed"]) == [
        'the figure "Funnel plot"'
    ]
    assert "Funnel plot" in Path("out/report.html").read_text()
    assert "<img" in Path("out/02-y/report.html").read_text()
