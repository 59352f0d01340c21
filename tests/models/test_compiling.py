import os
import subprocess
import sys
import tempfile

import numpy as np
import nutpie
import pymc as pm
import pytest

from shrinklab.models import cache_folder, compiling


def small_model(values, shift=0.0):
    with pm.Model() as model:
        data, scale = pm.Data("values", np.array(values, float)), pm.Data("scale", 2.0)
        centre = pm.Flat("centre")
        pm.Deterministic("shifted", centre + shift)
        pm.Potential("likelihood", -(((data - centre) / scale) ** 2).sum() / 2)
    return model


def draws(compiled):
    return nutpie.sample(compiled, chains=1, draws=2000, tune=200, seed=1, progress_bar=False)["posterior"]


def is_from_disk(compiled):
    return compiled.compiled_logp_func.cache_hits and compiled.compiled_expand_func.cache_hits


def test_cached_code_serves_other_data_but_no_other_model_or_version(monkeypatch):
    compiling.compile_model(small_model([[1, 2], [3, 4]], 1.0))
    again = compiling.compile_model(small_model([[7, 7, 7]], 1.0))
    assert is_from_disk(again)
    for compiled, mean, sd in (
        (again, 7, 2 / 3**0.5),
        (again.with_data(values=[[0], [-4]], scale=1), -2, 0.5**0.5),
    ):
        centre = draws(compiled)["centre"]
        assert (centre.mean(), centre.std()) == pytest.approx((mean, sd), abs=0.15 * sd)

    other = draws(compiling.compile_model(small_model([[7, 7, 7]], 5.0)))
    assert np.allclose(other["shifted"] - other["centre"], 5)
    unseen = os.urandom(8).hex()
    monkeypatch.setattr(compiling, "version", lambda name: unseen)
    assert not is_from_disk(compiling.compile_model(small_model([[7, 7, 7]], 1.0)))


@pytest.mark.skipif(not hasattr(os, "getuid"), reason="needs POSIX permissions")
def test_without_a_home_to_write_to_the_cache_moves(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    for home, flags, moves in (
        (tmp_path, "", False),
        ("/none/such", "compiledir=x", False),
        ("/none/such", "cxx=", True),
    ):
        monkeypatch.setenv("HOME", str(home))
        monkeypatch.setenv("PYTENSOR_FLAGS", flags)
        cache_folder.move_if_read_only()
        assert (os.environ["PYTENSOR_FLAGS"] != flags) == moves
    code = "import pytensor; print(pytensor.config.base_compiledir)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).startswith(str(tmp_path))
