"""The wheel holds the whole source, and runs on its own."""

import shutil
import subprocess
import sys
import zipfile

import pytest
from support.source import PACKAGES, ROOT, source_files

pytestmark = pytest.mark.xdist_group("wheel")


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    stale = shutil.ignore_patterns(".*", "build", "results", "*.egg-info", "__pycache__")
    source = shutil.copytree(ROOT, folder / "source", ignore=stale)
    options = ["--quiet", "--no-deps", "--no-build-isolation", "--no-index", "--wheel-dir", folder]
    subprocess.run([sys.executable, "-m", "pip", "wheel", *options, source], check=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as archive:
        yield archive


def test_every_source_file_is_in_the_wheel(wheel):
    expected = {"/".join([*PACKAGES[path.parts[0]].split("."), *path.parts[1:]]) for path in source_files()}
    assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected


def test_the_wheel_runs_beside_a_users_own_modules(wheel, tmp_path):
    wheel.extractall(tmp_path / "site")
    for name in PACKAGES:
        (tmp_path / f"{name}.py").write_text("raise SystemExit('the wrong module')")
    code = """
import sys; sys.path.insert(1, "site")
import shrinklab.cli
print(shrinklab.cli.__file__, shrinklab.compare, shrinklab.analytic.stein, shrinklab.studies.run_study)
shrinklab.cli.app(["example", "longley", "--no-mcmc"])
"""
    run = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert str(tmp_path / "site/shrinklab/cli.py") in run.stdout
    assert (tmp_path / "results/longley/report.html").exists()
