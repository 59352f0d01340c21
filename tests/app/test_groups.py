import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import shrinklab
from shrinklab import api, groups, result, sharing


@pytest.fixture
def table(monkeypatch):
    monkeypatch.setattr(groups, "MOST_FULL_REPORTS", 1)
    monkeypatch.setattr(groups, "MOST_ILLUSTRATED", 0)
    rng = np.random.default_rng(3)
    frame = pd.DataFrame({"site": np.repeat(list("gfedcba"), 4), "estimate": rng.normal(0, 2, 28), "se": 1.0})
    return frame.head(25)  # the last site has one row, and is refused


def files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("[!.]*.*")}


def test_workers_and_a_cluster_write_the_same_files(table, tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr(sharing, "WORTH_SHARING_SECONDS", 0)
    options, steps = {"mcmc": False, "methods": "exact", "joint_draws": 500}, []
    local = {"host": "127.0.0.1", "dashboard_address": None, "protocol": "tcp", "processes": False}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, **local) as cluster:
        pools = {"alone": {}, "two": {"workers": 2}, "dask": {"scheduler": cluster.scheduler_address}}
        for name, pool in pools.items():
            found = shrinklab.compare_groups(table, "normal", "site", progress=steps.append, **options | pool)
            assert list(found.results) == list("gfedcb") and list(found.refused) == ["a"]
            found.save(tmp_path / name)
        assert cluster.scheduler.n_tasks > 0
    alone = files(tmp_path / "alone")
    assert len(alone) == 11 and alone == files(tmp_path / "two") == files(tmp_path / "dask")
    assert "Fitting groups: 7 of 7" in steps


@pytest.mark.xdist_group("pymc")
def test_very_many_groups_get_the_same_answers_from_fewer_methods(table, monkeypatch):
    whole = shrinklab.compare_groups(table.head(12), "normal", "site", mcmc=False)
    monkeypatch.setattr(api, "MOST_GROUPS_IN_FULL", 2)
    pared = shrinklab.compare_groups(table.head(12), "normal", "site")
    assert list(pared["g"].fits) == ["raw", "reml", "exact", "adaptive"] and "--methods" in pared.notes[-1]
    pd.testing.assert_frame_equal(pared.verdicts, whole.verdicts)
    pd.testing.assert_frame_equal(pared.estimates, whole.estimates)
    asked = shrinklab.compare_groups(table.head(12), "normal", "site", mcmc=False, methods="morris")
    assert "morris" in asked["g"].fits
    for wish in ({"mcmc": True}, {"sampler": shrinklab.Sampler(draws=1000)}):
        assert "mcmc" in shrinklab.compare_groups(table.head(12), "normal", "site", **wish)["g"].fits


def test_a_full_temporary_folder_is_named(table, tmp_path, monkeypatch):
    def full(*given):
        raise OSError(28, "No space left on device")

    found = shrinklab.compare_groups(table.head(4), "normal", "site", mcmc=False, methods="exact")
    monkeypatch.setattr(result, "write_csv", full)
    with pytest.raises(ValueError, match="temporary folder: No space"):
        found.save(tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_reader_that_leaves_early_costs_no_file(table, tmp_path):
    table.head(4).drop(columns="site").to_csv(tmp_path / "t.csv", index=False)
    command = [sys.executable, "-m", "shrinklab", "compare", "normal", "t.csv", "--no-mcmc", "--out", "out"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as child:
        child.stdout.close()
    assert child.returncode == 0 and (tmp_path / "out/report.html").exists()


@pytest.mark.xdist_group("pymc")
def test_the_answer_is_handed_over_before_any_sampling(table):
    seen = []

    def look(result):
        seen.extend([result.verdict, "mcmc" in result.fits, "mcmc" in result.overview.index])

    result = shrinklab.compare(table[["estimate", "se"]].head(5), "normal", methods="mcmc", on_answer=look)
    assert seen == [result.verdict, False, False] and "mcmc" in result.overview.index
