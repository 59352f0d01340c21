"""`shrinklab update`, on the population.json that `compare` writes."""

from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import shrinklab
from shrinklab.cli import app

SUMMARY = ["mean", "sd", "lower", "upper"]


def update(*arguments):
    return CliRunner().invoke(app, ["update", *arguments], catch_exceptions=False, env={"COLUMNS": "200"})


def compared(name, family, **options):
    """Write the files of a comparison but its slow report, and new.csv."""
    table = shrinklab.example(name)
    result = shrinklab.compare(table, family, mcmc=False, methods="ml", joint_draws=200, **options)
    result.html = lambda: "report"
    result.save("fitted")
    table.head(3).to_csv("new.csv", index=False)
    return result


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("name", "family"),
    [("bcg", "normal"), ("rat-tumours", "binomial"), ("pumps", "poisson"), ("longley", "ridge")],
)
def test_the_command_gives_what_the_fit_gives(name, family):
    result = compared(name, family)
    fit = result.fits[shrinklab.load("fitted/population.json").method]
    expected = fit.predict("new.csv") if family == "ridge" else fit.update("new.csv")
    for _ in range(2):
        assert update("fitted/population.json", "new.csv").exit_code == 0
    (written,) = Path("results").glob("*/estimates.csv")
    assert written.parent.name == "new-update"
    assert_allclose(pd.read_csv(written)[SUMMARY], expected[SUMMARY], rtol=1e-5)


def test_the_population_outlives_an_update_into_its_own_folder():
    compared("pumps", "poisson")
    for name in ("summary.json", "methods.csv", "report.html"):
        Path("fitted", name).unlink()
    assert update("fitted/population.json", "new.csv", "--out", "fitted").exit_code == 0
    assert Path("fitted/population.json").exists()


def test_rows_that_are_left_out_keep_their_place():
    compared("pumps", "poisson")
    Path("new.csv").write_text("unit,n,exposure,note\na,3,2,x\nb,,1,y\nc,0,5,z\n")
    assert (
        update("fitted/population.json", "new.csv", "--count", "n", "--drop-missing", "--out", "o").exit_code
        == 0
    )
    written = pd.read_csv("o/estimates.csv")
    assert list(written.note) == ["x", "y", "z"] and list(written["mean"].isna()) == [False, True, False]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fitted/population.json new.csv --out fitted", "holds a comparison's results"),
        ("fitted/population.json new.csv --out mine", "is not shrinklab's"),
        ("fitted/population.json mine/estimates.csv --out mine", "is the input"),
        ("fitted/summary.json new.csv", "Use population.json"),
        ("new.csv fitted/population.json", "not a population"),
    ],
)
def test_a_refusal_changes_nothing(arguments, message):
    compared("pumps", "poisson")
    Path("mine").mkdir()
    Path("mine/estimates.csv").write_bytes(Path("new.csv").read_bytes())
    before, outcome = files(), update(*arguments.split())
    assert outcome.exit_code == 2 and message in outcome.output
    assert files() == before
