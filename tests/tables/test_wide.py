"""Wide tables are read in bulk, which must give just what reading them column by column does."""

import pickle

import numpy as np
import pandas as pd
import pytest

from shrinklab.analytic import InputError
from shrinklab.tables import limits
from shrinklab.tables.table import TableOptions, load_groups, load_table

N = 24
RNG = np.random.default_rng(0)
PLAIN = pd.DataFrame(RNG.normal(size=(N, 12))).add_prefix("x").assign(y=RNG.normal(size=N))
FEW = RNG.integers(0, 3, N)


def with_cell(value):
    return np.where(np.arange(N) == 13, value, PLAIN["x0"])


def outcome(source, options):
    try:
        table = load_table(source, "ridge", options)
    except InputError as error:
        return str(error)
    return table.arrays["X"].tolist(), table.labels.tolist(), table.notes, table.schema


@pytest.mark.parametrize(
    ("extra", "options"),
    [
        ({"snp": FEW, "flag": FEW > 0, "flat": 2.5, "kind": np.array(list("abc"))[FEW]}, {}),
        ({"gap": with_cell(np.nan)}, {}),
        ({"gap": with_cell(np.nan)}, {"drop_missing": True}),
        ({"gap": with_cell(-99)}, {"missing": ["-99"], "drop_missing": True}),
        ({"far": with_cell(np.inf), "further": with_cell(1e200)}, {}),
        ({"far": with_cell(1e200)}, {"predictors": "x1,far"}),
        ({"snp": FEW}, {"categories": "snp"}),
        ({"snp": pd.Categorical(FEW)}, {}),
        ({"site_id": FEW}, {}),
        ({"zip": FEW + 10_000}, {}),
        ({"ward": np.array(["01", "02", "03"])[FEW]}, {}),
        ({"place": np.arange(N)}, {}),
        ({"case_weight": RNG.random(N)}, {}),
    ],
)
def test_bulk_reading_changes_no_value_note_or_refusal(extra, options, tmp_path, monkeypatch):
    frame, options = PLAIN.assign(**extra), TableOptions(**options)
    frame.to_csv(tmp_path / "wide.csv", index=False)
    in_bulk = [outcome(source, options) for source in (frame, tmp_path / "wide.csv")]
    monkeypatch.setattr(limits, "SHORT_COLUMN", 0)
    assert in_bulk == [outcome(source, options) for source in (frame, tmp_path / "wide.csv")]


def test_a_group_carries_only_its_own_rows_to_another_process():
    frame = pd.DataFrame(
        {"group": np.tile(["a", "b", "c"], 4), "count": [3, 9, 4, 8, 2, 7, 6, 5, 1, 4, 4, 9]}
    )
    table = pickle.loads(pickle.dumps(load_groups(frame, "poisson", "group").tables["b"]))
    assert table.input.frame.to_dict("list") == {"group": ["b"] * 4, "count": [9, 2, 5, 4]}
