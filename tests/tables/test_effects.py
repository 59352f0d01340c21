from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from shrinklab.analytic.base import InputError
from shrinklab.tables.table import TableOptions, load_table

DATA = Path(__file__).parents[1] / "data"
EVENTS = {"odds-ratio": "OR", "risk-ratio": "RR", "lift": "RR", "risk-difference": "RD", None: "OR"}


def load(source, **options):
    return load_table(source, "normal", TableOptions(**options))


@pytest.mark.parametrize(
    ("name", "measure", "code"),
    [
        *((name, *pair) for name in ("bcg", "catheters") for pair in EVENTS.items()),
        ("stroke", None, "MD"),
        ("stroke", "SMD", "SMD"),
        ("smoking", None, "OR"),
    ],
)
def test_effect_sizes_match_metafor(name, measure, code):
    path = DATA / f"escalc_{name}.csv"
    table, peer = load(path, measure=measure), pd.read_csv(path)
    np.testing.assert_allclose(table.arrays["estimate"], peer[f"{code}_yi"], rtol=1e-9, atol=1e-14)
    np.testing.assert_allclose(table.arrays["se"] ** 2, peer[f"{code}_vi"], rtol=1e-9)
    assert table.log_scale == (code in ("OR", "RR"))
    assert table.labels.tolist() == peer.iloc[:, 0].tolist()


def test_zero_and_sparse_cells_are_reported():
    table = load(DATA / "escalc_catheters.csv")
    empty, zero, sparse = table.notes[-3:]
    assert "Both arms have no events" in empty and "adds 0.5" in zero and "row 2 ('Bach')" in zero
    assert "too sparse" in sparse
    ample = load({"ai": [20, 30], "n1i": [90, 90], "ci": [25, 9], "n2i": [90, 90]})
    assert not any("normal likelihood" in note for note in ample.notes)


def test_named_arms_and_an_empty_arm():
    arms = {"a": [10, 0], "m": [100, 0], "b": [5, 3], "n": [100, 9]}
    table = load(arms, events1="a", n1="m", events2="b", n2="n", measure="lift")
    assert table.arrays["estimate"] == pytest.approx([np.log(2), 0])
    assert table.arrays["se"][1] == np.inf


def test_an_interval_at_another_level():
    table = load({"estimate": [1], "lower": [1 - 1.6448536], "upper": [1 + 1.6448536]}, ci_level=0.9)
    assert table.arrays["se"] == pytest.approx([1])


def test_unnamed_ratios_need_the_measure():
    ratios = {"estimate": [2, 0.5], "lower": [1, 0.25], "upper": [4, 1]}
    with pytest.raises(InputError, match="--measure ratio"):
        load(ratios)
    assert load(ratios, measure="ratio").arrays["estimate"] == pytest.approx(np.log([2, 0.5]))
    assert "asymmetric" in load(ratios, measure="difference").cautions[0]


def test_a_given_estimate_is_preferred_to_the_arms_unless_a_measure_is_asked_for():
    row = {"OR": 2, "lower": 1, "upper": 4, "se": 9, "ai": 10, "n1i": 20, "ci": 10, "n2i": 20}
    assert load(row).arrays["estimate"] == pytest.approx([np.log(2)])
    assert load(row, measure="risk-ratio").arrays["estimate"] == [0]


def test_logs_can_be_shown_as_ratios():
    table = load({"yi": [-1], "vi": [4]}, measure="log-ratio")
    assert table.log_scale and table.arrays == {"estimate": [-1], "se": [2]}


@pytest.mark.parametrize(
    ("row", "options", "message"),
    [
        ({"ai": 5, "n1i": 3, "ci": 1, "n2i": 3}, {}, "row 1, column 'ai'.*more than"),
        ({"ai": 1, "bi": 1, "n1i": 3, "ci": 1, "n2i": 3}, {}, "events plus its non-events"),
        ({"m1i": 1, "sd1i": 0, "n1i": 9, "m2i": 1, "sd2i": 0, "n2i": 9}, {}, "zero in both arms"),
        ({"m1i": 1, "sd1i": 1, "n1i": 1, "m2i": 1, "sd2i": 1, "n2i": 9}, {}, "at least 2"),
        ({"estimate": 5, "lower": 1, "upper": 3}, {}, "outside its own interval"),
        ({"estimate": 2, "lower": 3, "upper": 1}, {}, "not below"),
        ({"HR": 1, "lower": -1, "upper": 3}, {}, "not positive"),
        ({"OR": 2, "lower": 1, "upper": 4}, {"measure": "rr"}, "does not hold"),
        ({"OR": 2, "se": 1}, {}, "looks like a ratio"),
        ({"estimate": 2, "se": 1}, {"measure": "odds"}, "--measure must be"),
        ({"estimate": 2, "se": 1}, {"se": "se", "n1": "se"}, "do not go together"),
        ({"estimate": 2, "se": 1}, {"ci_level": 95}, "--ci-level"),
    ],
)
def test_refusals(row, options, message):
    with pytest.raises(InputError, match=message):
        load(row, **options)
