"""Runs among other runs' folders, and under settings inherited from elsewhere."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

import shrinklab
from shrinklab.cli import app
from shrinklab.output.folder import write_folder


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("shrinklab.result.Result.html", lambda _: "page")


def write_table(path, label="a"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(f"unit,estimate,se,site\n{label},1,1,x\nb,4,1,x\nc,9,1,x\n", encoding="utf-8")


def run(*arguments):
    assert CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code == 0


def compare(path, label):
    write_table(path, label)
    run("compare", "normal", str(path), "--no-mcmc")


def first_labels():
    return {path.parent.name: pd.read_csv(path)["unit"][0] for path in Path().glob("results/*/estimates.csv")}


def test_files_of_one_name_keep_their_own_results(tmp_path, monkeypatch):
    Path("project").mkdir()
    monkeypatch.chdir("project")
    compare("2023/data.csv", "old")
    compare("2024/data.csv", "new")
    assert first_labels() == {"data": "old", "data-2": "new"}

    monkeypatch.chdir(tmp_path)
    monkeypatch.chdir(Path("project").rename("moved"))
    compare(Path("2023/data.csv").absolute(), "edited")
    assert first_labels() == {"data": "edited", "data-2": "new"}
    shutil.rmtree("results/data")
    compare("2024/data.csv", "newer")
    assert first_labels() == {"data-2": "newer"}


def test_a_folder_that_names_no_origin_is_rerun_into():
    write_folder(Path("results/data"), {"estimates.csv": lambda path: path.write_text("unit\nold\n")})
    compare("data.csv", "new")
    assert first_labels() == {"data": "new"}


def test_the_home_folder_is_expanded(tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    write_table("home/t.csv")
    assert shrinklab.compare("~/t.csv", "normal", mcmc=False).save("~/one") == tmp_path / "home/one"
    shrinklab.compare_groups("~/t.csv", "normal", "site", mcmc=False).save("~/groups")
    shrinklab.coverage("~/t.csv", "normal", replicates=10).save(Path("~/coverage"))
    run("compare", "normal", "~/t.csv", "--no-mcmc", "--out=~/command")
    assert {path.parent.name for path in Path().glob("home/*/report.html")} == {
        "one",
        "groups",
        "coverage",
        "command",
    }
    assert not Path("~").exists()


def run_program(*options, **environment):
    command = [sys.executable, "-m", "shrinklab", "compare", "normal", "t.csv", "--out", "out", *options]
    return subprocess.run(command, env=os.environ | environment, stdout=subprocess.PIPE, check=True).stdout


def test_output_in_an_encoding_that_lacks_a_label():
    write_table("t.csv", "Łódź")
    assert "\\u0141ód\\u017a" in run_program("--no-mcmc", PYTHONIOENCODING="cp1252").decode("cp1252")
    assert pd.read_csv("out/estimates.csv")["unit"][0] == "Łódź"


def test_a_notebooks_plotting_backend():
    write_table("t.csv")
    run_program(MPLBACKEND="module://matplotlib_inline.backend_inline")
    assert json.loads(Path("out/summary.json").read_text())["crashed"] == {}
