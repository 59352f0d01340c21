"""CSV files that pandas reads back exactly and that a spreadsheet opens without running or mangling text."""

import codecs
import csv
import io
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

_FORMULA = r"^(\s*[=+\-@＝＋－＠]|[\t\r])"
_SIGNED_NUMBER = r"^\s*(-[.,]?\d[\d.,]*|\+\d*\.\d+)([eE][+-]?\d+)?%?\s*$"
# Codes that a spreadsheet would alter: leading zeros, more digits than a float holds, 5-9 as a date.
_ALTERED = r"^(0\d+|\d{16,}|\d{1,2}[-/]\d{1,2})$"


def write_csv(frame: pd.DataFrame, path: Path, more: Iterable[pd.DataFrame] = ()) -> None:
    """Write `frame` without its index; text that a spreadsheet would evaluate gets a leading apostrophe.

    The rows of `more` frames, with the same columns and alphabet, follow one frame at a time.
    """
    names = _guarded(pa.array([str(name) for name in frame.columns], pa.large_string()))
    columns = [_cells(column) for _, column in frame.items()]
    header = io.StringIO()
    csv.writer(header).writerow(names.to_pylist())
    text = [names, *(column for column in columns if pa.types.is_large_string(column.type))]
    with path.open("wb") as file:
        # Excel takes a file for UTF-8 only if it is marked; plain ASCII needs no mark.
        if not all(pc.all(pc.string_is_ascii(column), min_count=0).as_py() for column in text):
            file.write(codecs.BOM_UTF8)
        file.write(header.getvalue().removesuffix("\r\n").encode() + b"\n")
        options = pyarrow.csv.WriteOptions(include_header=False, batch_size=16384)
        for part in chain([columns], ([_cells(column) for _, column in each.items()] for each in more)):
            pyarrow.csv.write_csv(pa.Table.from_arrays(part, names=names.to_pylist()), file, options)


def _cells(column: pd.Series) -> pa.Array:
    if column.dtype.kind in "iuf":
        return pa.array(column, from_pandas=True)
    if column.dtype.kind in "OSV" and not isinstance(column.dtype, pd.StringDtype):
        column = column.astype(object).map(str, na_action="ignore")  # bytes need not be text
    return _guarded(pa.array(column.astype("str"), pa.large_string(), from_pandas=True))


def _guarded(text: pa.Array) -> pa.Array:
    risky = pc.match_substring_regex(text, f"{_FORMULA}|{_ALTERED}")
    if not pc.any(risky).as_py():
        return text
    risky = pc.and_not(risky, pc.match_substring_regex(text, _SIGNED_NUMBER))
    return pc.if_else(risky, pc.utf8_replace_slice(text, 0, 0, "'"), text)
