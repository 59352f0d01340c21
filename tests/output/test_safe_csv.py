import codecs

import numpy as np
import pandas as pd
import pytest

from shrinklab.output.safe_csv import write_csv

GUARDED = ["=1+1", "+x", "-x", "@x", " =A1", "\t1", "-1+1", "007", "1234567890123456", "5-9"]
UNCHANGED = [
    "NA",
    "São Paulo",
    "<b>x</b>",
    "$5 or $6",
    "a/b",
    'a,"b"\nc',
    "-0.5",
    "-1e-05",
    "12",
    "0",
    "'t Hart",
]


@pytest.mark.parametrize("dtype", ["str", object, "category"])
def test_only_text_that_a_spreadsheet_would_alter_is_guarded(tmp_path, dtype):
    write_csv(pd.DataFrame({"=x": pd.Series(GUARDED + UNCHANGED, dtype=dtype), "a,b": 1}), tmp_path / "t.csv")
    back = pd.read_csv(tmp_path / "t.csv", dtype=str, keep_default_na=False)
    assert list(back) == ["'=x", "a,b"]
    assert back["'=x"].tolist() == ["'" + text for text in GUARDED] + UNCHANGED
    assert (tmp_path / "t.csv").read_bytes().startswith(codecs.BOM_UTF8)


def test_numbers_come_back_exactly_and_ascii_has_no_mark(tmp_path):
    values = [0.1 + 0.2, -1 / 3, 5e-324, -1.7e308, np.inf, -np.inf, np.nan]
    frame = pd.DataFrame({"unit": [*"abcdef", None], "mean": values, "n": range(-3, 4), "ok": True})
    write_csv(frame, tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_bytes().startswith(b"unit,mean,n,ok\n")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "t.csv", engine="pyarrow"), frame, check_exact=True)
