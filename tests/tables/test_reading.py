import io
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest

from shrinklab.analytic.base import InputError
from shrinklab.tables import delimited, limits
from shrinklab.tables.table import TableOptions, load_table

CLEAN = "unit,estimate,se\nPeña,1234.5,0.5\n007,-2.125,10\nNA,3,1.25\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
ROWS = [["unit", "estimate", "se"], ["Peña", 1234.5, 0.5], ["007", -2.125, 10], ["NA", 3, 1.25]]


@pytest.fixture
def load(tmp_path):
    def load(content, family="normal", **options):
        path = tmp_path / "t.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_table(path, family, TableOptions(**options))

    return load


def workbook(**sheets):
    book, data = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(data)
    return data.getvalue()


def assert_clean(table):
    assert table.labels.tolist() == table.columns.iloc[:, 0].tolist() == ["Peña", "007", "NA"]
    assert table.arrays["estimate"].tolist() == [1234.5, -2.125, 3]
    assert table.arrays["se"].tolist() == [0.5, 10, 1.25]


SAVINGS = {
    **{encoding: CLEAN.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252")},
    **{f"separator {mark!r}": CLEAN.replace(",", mark) for mark in (";", "\t", "|", "  ", ", ")},
    **{f"line end {end!r}": CLEAN.replace("\n", end) for end in ("\r\n", "\r", ",\n", "\n\n", "\n,,\n \n")},
    "decimal commas": SEMICOLONS,
    "quoted decimal commas": 'unit,estimate,se\nPeña,"1234,5","0,5"\n007,"-2,125",10\nNA,3,"1,25"',
    "thousands points": SEMICOLONS.replace("1234", "1.234"),
    "thousands spaces": SEMICOLONS.replace("1234", "1\xa0234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "currency": CLEAN.replace("1234.5", '"$1,234.50"').replace("-2", "-$2"),
    "typographic": CLEAN.replace("-", "−").replace("10", "１０"),
    "header": CLEAN.replace("unit,estimate,se", " Unit ,ESTIMATE, Std. Error"),
    "titles": "sep=;\nEstimate and se, by unit\nse;robust\n\n" + SEMICOLONS,
    "data rows end in a separator": CLEAN.replace("\n", ",\n").replace("se,", "se"),
    "one row ends in a separator": CLEAN.replace("10\n", "10,\n"),
    "space before a quote": CLEAN.replace("0.5", ' "0.5"'),
    "workbook": workbook(data=ROWS),
    "later sheet": workbook(blank=[], notes=[["About"], ["se", "standard error"]], data=ROWS),
    "offset": workbook(data=[[], [None, "Title"], *([None, *row] for row in ROWS)]),
    "text among numbers": workbook(data=[ROWS[0], ["Peña", "1.234,5", "0,5"], *ROWS[2:]]),
}


@pytest.mark.parametrize("saving", SAVINGS)
def test_each_saving_gives_the_clean_result(load, saving):
    assert_clean(load(SAVINGS[saving]))


def test_parquet_and_standard_input(load, monkeypatch):
    assert_clean(load(pd.DataFrame(ROWS[1:], columns=ROWS[0]).set_index("unit").to_parquet()))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(SEMICOLONS.encode("utf-16"))))
    table = load_table("-", "normal")
    assert_clean(table)
    assert table.path is None


@pytest.mark.parametrize(
    ("label", "encoding"),
    [("≥65", "utf-8"), ("€5", "utf-8"), ("北京", "utf-8"), ("ÅÄÖ", "cp1252"), ("€5", "cp1252")],
)
def test_short_files_with_symbols_are_decoded_rightly(load, label, encoding):
    assert load(f"{label},count\n{label},1\n".encode(encoding), "poisson", unit=label).labels[0] == label


@pytest.mark.parametrize(
    "content",
    [
        "Title\n\nunit,estimate,se\na,1,1\n\nb,2,1\n",
        'Title\n\nunit,estimate,se\n"a\na",1,1\n\nb,2,1\n',
        workbook(data=[[], ["Title"], ROWS[0], ROWS[1], [], ROWS[2]]),
    ],
    ids=["text", "line break in a cell", "workbook"],
)
def test_rows_are_numbered_as_a_spreadsheet_shows_them(load, content):
    assert load(content).rows.tolist() == [4, 6]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("unit,estimate,se\n", "no rows"),
        ("unit,estimate,error\na,1,2\n", "no column 'se' or 'variance'.*'error'.*--se"),
        ("estimate,se,se\n1,2,3\n", "several columns for --se"),
        (CLEAN.replace("10", "1O"), r"row 3 \('007'\), column 'se': '1O' is not a number"),
        (CLEAN.replace("10", "10²"), "'10²' is not a number"),
        (CLEAN.replace("10", '"1,5"'), "row 3.*'1,5' is not a number"),
        (CLEAN.replace("10", "10%"), "row 3.*'10%' is not a number"),
        (CLEAN.replace("1.25", "1,25"), "row 4: there are more cells"),
        ('estimate,se,unit\n1,1,"a\n2,1,b\n3,1,c\n', "row 2: a quotation mark"),
        (CLEAN + "Source: a survey\n", "row 5.*--drop-missing.*a note"),
        (workbook(a=ROWS, b=ROWS), "sheets 'a', 'b'.*--sheet"),
        (workbook(a=[]), "is empty"),
        (workbook(a=ROWS)[:500], "cannot be read as a workbook"),
        (b"PAR1 cut short", "cannot be read as Parquet"),
        (b"\x89PNG\x81\x8d", "is not a workbook, Parquet, or text"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "bytes",
)
def test_refusals_name_the_cause(load, content, message):
    with pytest.raises(InputError, match=message):
        load(content)


def test_a_missing_file_or_a_folder(tmp_path):
    with pytest.raises(InputError, match="absent.csv: no such file"):
        load_table(tmp_path / "absent.csv", "normal")
    with pytest.raises(InputError, match="Cannot read"):
        load_table(tmp_path, "normal")


def test_the_sheet_is_chosen_by_name_or_number(load):
    book = workbook(first=ROWS[:2], second=ROWS)
    assert_clean(load(book, sheet="Second"))
    assert_clean(load(book, sheet="2"))
    with pytest.raises(InputError, match="no sheet '3'.*'first', 'second'"):
        load(book, sheet="3")


@pytest.mark.parametrize("separator", ";,\t")
def test_a_point_that_may_mark_thousands_needs_an_option(load, separator):
    text = "count;exposure\n3;1.340\n4;950\n".replace(";", separator)
    with pytest.raises(InputError, match="row 2.*'1.340' is ambiguous.*--decimal"):
        load(text, "poisson")
    assert load(text, "poisson", decimal="comma").arrays["exposure"].tolist() == [1340, 950]
    assert load(text, "poisson", decimal="point").arrays["exposure"].tolist() == [1.34, 950]


@pytest.mark.parametrize(
    ("text", "exposure"),
    [
        ("count;exposure;rate\n3;1.340;0,5\n4;950;1\n", [1340, 950]),
        ("count;exposure;rate\n3;1.340;0.5\n4;950;1\n", [1.34, 950]),
        ("count,exposure\n3,1.340\n4,2.125\n", [1.34, 2.125]),
        ('count,exposure\n3,"1,340"\n4,"12,34,567"\n', [1340, 1234567]),
        ("count,exposure\n3,5%\n4,12.5 %\n", [0.05, 0.125]),
    ],
)
def test_the_rest_of_the_file_settles_the_mark(load, text, exposure):
    assert load(text, "poisson").arrays["exposure"].tolist() == exposure


def test_twelve_thousand_trials_are_never_read_as_twelve(load):
    with pytest.raises(InputError, match="--decimal"):
        load("successes,trials\n3,12.000\n4,15.000\n", "binomial")


@pytest.mark.parametrize("label", ["Total", "TOTAL:", "Grand total", "Overall", "England", ""])
def test_a_totals_row_needs_an_option(load, label):
    text = f"unit,successes,trials\na,1,10\nb,2,20\nc,4,30\n{label},7,60\n"
    with pytest.raises(InputError, match="row 5.*--totals drop"):
        load(text, "binomial")
    dropped = load(text, "binomial", totals="drop")
    assert dropped.labels.tolist() == ["a", "b", "c"] and "row 5" in dropped.notes[0]
    assert len(load(text, "binomial", totals="keep").labels) == 4


def test_a_totals_word_in_a_number_column_can_be_dropped(load):
    table = load("count,frequency\n0,9\n1,4\nTotal,13\n", "poisson", totals="drop")
    assert table.arrays["count"].tolist() == [0, 1]


@pytest.mark.parametrize("text", ["unit,count\nTotal knee,1\nAML,2\nALL,3\n", "count\n1\n2\n1\n4\n"])
def test_lookalikes_of_totals_are_units(load, text):
    assert len(load(text, "poisson").labels) == text.count("\n") - 1


@pytest.mark.parametrize("limit", ["MAX_ROWS", "MAX_CELLS", "MAX_FILE_BYTES", "MAX_WORKBOOK_BYTES"])
def test_limits(load, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 2)
    with pytest.raises(InputError, match="more than 2 "):
        load(workbook(a=ROWS) if "WORKBOOK" in limit else CLEAN)


def test_too_long_a_frame_is_refused():
    counts = np.zeros(limits.MAX_ROWS + 1, dtype=np.int8)
    with pytest.raises(InputError, match="more than 10,000,000 rows"):
        load_table(pd.DataFrame({"count": counts}), "poisson")


def test_lack_of_memory_is_a_clear_error(load, monkeypatch):
    monkeypatch.setattr(delimited, "_decode", lambda *_: bytes(2**62))
    with pytest.raises(InputError, match="not enough memory"):
        load(CLEAN)
