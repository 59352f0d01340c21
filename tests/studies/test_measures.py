import numpy as np
import pandas as pd
import pytest

from shrinklab.studies.measures import mean_row, pooled, ratio_row, share_row
from shrinklab.studies.theory import gaps


def test_failures_are_counted_and_left_out():
    row = mean_row("ml", "loss", [1, np.nan, 3], unit="top")
    assert row == {
        "method": "ml",
        "measure": "loss",
        "value": 2,
        "mcse": 1,
        "replicates": 3,
        "failures": 1,
        "unit": "top",
    }


def test_a_ratio_uses_only_complete_pairs():
    row = ratio_row("ml", "ratio", [2, np.nan, 6, 100], [1, 50, 3, np.nan])
    assert (row["value"], row["mcse"], row["failures"]) == (2, 0, 2)


def test_a_method_that_always_fails_has_no_value():
    for row in mean_row("ml", "loss", [np.nan] * 2), ratio_row("ml", "ratio", [np.nan] * 2, [1, 2]):
        assert np.isnan([row["value"], row["mcse"]]).all() and row["failures"] == 2


def test_units_are_not_mistaken_for_replicates():
    with pytest.raises(ValueError, match="average over units"):
        mean_row("ml", "loss", np.ones((5, 3)))


def test_the_error_of_a_ratio_matches_its_spread_over_repeats():
    rng = np.random.default_rng(0)
    bottom = rng.exponential(3, size=(1000, 300))
    top = 2 * bottom + rng.normal(5, size=bottom.shape)
    rows = [ratio_row("ml", "ratio", *pair) for pair in zip(top, bottom, strict=True)]
    spread = np.std([row["value"] for row in rows])
    assert np.mean([row["mcse"] for row in rows]) == pytest.approx(spread, rel=0.08)


def test_a_share_keeps_an_error_when_its_replicates_agree():
    one_table = share_row("", "", [1, 0, 0], [1, 0, 0], tables=1)
    nine_tables = share_row("", "", np.zeros(9), tables=9)
    assert (one_table["value"], one_table["mcse"], nine_tables["mcse"]) == (1, 0.5, 0.1)
    (whole,) = pooled(pd.DataFrame([one_table, nine_tables]), ["method"]).itertuples()
    assert whole.value == pytest.approx(0.1) and whole.mcse == pytest.approx(np.sqrt(0.1 * 0.9 / 10), rel=0.1)
    assert share_row("", "", np.arange(400) % 2)["mcse"] == pytest.approx(0.025, rel=0.01)


def test_floors_do_not_add_up():
    cells = pd.DataFrame([share_row("", "", np.zeros(38), tables=38)] * 3)
    assert pooled(cells, ["method"])["mcse"].item() == pytest.approx(1 / 115)


def test_a_share_is_held_against_the_error_of_its_exact_value():
    row = share_row("", "extreme coverage", np.arange(200) >= 3, theory=0.95)
    assert gaps(pd.DataFrame([row])).item() == pytest.approx(0.035 / np.sqrt(0.95 * 0.05 / 200))
