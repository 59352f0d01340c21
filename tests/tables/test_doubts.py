"""Tables that can be read in two ways raise a question, and their ordinary neighbours do not."""

import numpy as np
import openpyxl
import pytest

from shrinklab.analytic.base import InputError
from shrinklab.tables.table import TableOptions, load_groups, load_table

TRIALS, RATES = "v,successes,trials ", "v,count,exposure "
MEANS = " A,52.1,.89,120 B,47.3,.74,200 C,55.0,1.02,80 D,44.2,.9,150"
RATIOS = "A,0.5,0.2 B,2,0.2 C,0.8,0.1 D,1.25,0.1"
STUDIES = "study,OR,lower,upper A,0.6,0.4,0.9 B,0.8,0.5,1.28 C,0.7,0.49,1.0 D,0.9,0.6,1.35"


@pytest.fixture
def load(tmp_path):
    """Reads a file whose lines are given with spaces between them; ~ is a space."""

    def read(text, family="normal", **options):
        (path := tmp_path / "t.csv").write_text(text.replace(" ", "\n").replace("~", " "), encoding="utf-8")
        return load_table(path, family, TableOptions(**options))

    return read


@pytest.mark.parametrize(
    ("family", "text", "options"),
    [
        ("binomial", TRIALS + "A,30,1000 B,45,1000 Both,75,2000", {}),
        ("binomial", TRIALS + "Both,75,2000 A,30,1000 B,45,1000", {}),
        ("binomial", TRIALS + "A,30,100 B,50,220 C,, D,44,180 Both,127,512", {"drop_missing": True}),
        ("binomial", TRIALS + "A,30,100 B,50,220 C,15,60 D,45,180 Both,145,565", {}),
        ("poisson", RATES + "A,30,10000 B,50,22000 C,15,6100 Both,95,38200", {}),
        ("normal", f"v,mean,se,n{MEANS} Both,48.6,.47,550", {}),
        ("normal", STUDIES + " Both,0.73,0.60,0.89", {"exclude": "A"}),
    ],
)
@pytest.mark.parametrize("totals", [None, "drop"])
def test_a_summary_under_any_name_is_never_fitted(load, family, text, options, totals):
    try:
        assert "Both" not in load(text, family, totals=totals, **options).labels
    except InputError as error:
        assert "'Both'" in str(error) and "--totals keep" in str(error)
    assert "Both" in load(text, family, totals="keep", **options).labels


@pytest.mark.parametrize("word", ["Total~général", "Gesamt", "Totaal", "Summe", "合計"])
def test_totals_in_other_languages(load, word):
    assert len(load(f"v,estimate,se,x{MEANS} {word},60,2,", totals="drop").labels) == 4


def test_subtotals_of_an_unexplained_total(load):
    with pytest.raises(InputError, match="East Total"):
        load(f"v,estimate,se,x{MEANS} East~Total,70,3, Grand~Total,60,2,", totals="drop")


def test_dropping_no_total_is_said(load):
    assert "--totals drop found no" in load(STUDIES, totals="drop").cautions[0]


@pytest.mark.parametrize("names", ["estimate,var,n", "mean,variance,pupils", "y,variance,n_students"])
def test_a_variance_beside_a_mean_or_a_size(load, names):
    with pytest.raises(InputError, match=r"--n .*--variance"):
        load(f"v,{names}{MEANS}")
    assert load(f"v,{names}{MEANS}", n=4).arrays["se"][0] == pytest.approx(np.sqrt(0.89 / 120))


@pytest.mark.parametrize(
    "name", ["aRR", "adjOR", "or_adj", "Exp(B)", "Prevalence~ratio", "Relative~risk~(adj)"]
)
@pytest.mark.parametrize("measure", [None, "log-ratio"])
def test_ratios_by_name(load, name, measure):
    with pytest.raises(InputError, match="--measure ratio"):
        load(f"v,{name},SE A,1.5,.2 B,3,.3", estimate=2, measure=measure)


def test_each_reading_of_positive_estimates(load):
    with pytest.raises(InputError, match=r"--measure ratio.*--measure difference"):
        load(f"v,SMR,SE {RATIOS}", estimate=2)
    with pytest.raises(InputError, match="--measure log-ratio --se-scale log"):
        load(f"v,Effect~Estimate,SE {RATIOS}", measure="log-ratio")
    logs = load(f"v,Effect~Estimate,SE {RATIOS}", measure="log-ratio", se_scale="log")
    assert logs.log_scale and logs.arrays["estimate"][1] == 2


@pytest.mark.parametrize("name", ["log[Odds~Ratio]", "log_adj_OR"])
@pytest.mark.parametrize("measure", [None, "ratio"])
def test_logs_are_not_logged_again(load, name, measure):
    table = load(f"v,{name},SE {RATIOS}", estimate=2, measure=measure)
    assert table.log_scale and table.arrays["estimate"][1] == 2


@pytest.mark.parametrize("cells", ["900 0 300", "900 -99 300", "900~days 20~days 300~days", "1 2 3"])
def test_an_untidy_exposure(load, cells):
    with pytest.raises(InputError, match="--exposure years"):
        load("v,events,years A,100,{} B,3,{} C,20,{}".format(*cells.split()), "poisson")


@pytest.mark.parametrize("codes", [[2, 3, 4, 5], [1, 2, 3, 9], [10, 20, 30, 40], [1, 2, 3, 4]])
def test_any_few_repeated_whole_numbers_may_be_codes(codes):
    table = {"estimate": np.sin(np.arange(11)), "se": 0.5, "x": np.resize(codes, 11)}
    with pytest.raises(InputError, match="--categories x"):
        load_table(table, "normal", TableOptions(covariates="x"))
    for amounts in (np.resize(codes[:2], 11), [44, 55, 42, 52, 13, 44, 19, 13, 27, 42, 18]):
        assert load_table(table | {"x": amounts}, "normal", TableOptions(covariates="x")).covariate_names


@pytest.mark.parametrize(("name", "low"), [("cust_no", 1000), ("kundennummer", 100_000), ("pipe_ID", 50)])
def test_numbers_that_may_identify_rows(name, low):
    rng = np.random.default_rng(0)
    numbers = low + rng.permutation(8 * low)[:40]
    if name != "pipe_ID":
        numbers[0] = numbers[1]
    with pytest.raises(InputError, match=f"'{name}' may be an identifier"):
        load_table({"y": rng.normal(size=40), "a": rng.normal(size=40), name: numbers}, "ridge")


def test_large_amounts_are_predictors():
    rng = np.random.default_rng(0)
    people = rng.integers(100_000, 900_000, 40)
    assert (
        len(load_table({"y": rng.normal(people, 1e5), "a": rng.random(40), "pop": people}, "ridge").labels)
        == 2
    )


@pytest.mark.parametrize(
    ("text", "flag"),
    [
        ("variant,successes,n,freq 1,30,900,1 2,45,800,7 3,28,700,30", "--frequency"),
        ("variant,successes,n,freq A,30,900,1 B,45,800,7 A,28,700,30 B,9,99,2", "--frequency"),
        ("day,variant,successes,n 5,A,30,900 6,B,45,800 7,A,28,700 8,B,9,99", "--unit variant"),
        ("row,variant,successes,n 1,A,30,900 2,B,45,800 3,A,28,700 4,B,9,99", "--unit variant"),
    ],
)
def test_what_a_row_stands_for(load, text, flag):
    with pytest.raises(InputError, match=flag):
        load(text, "binomial")


@pytest.mark.parametrize(
    ("family", "text"),
    [
        ("binomial", "region,store,successes,trials N,101,10,100 N,102,42,150 S,103,30,130 S,104,33,170"),
        ("poisson", "count,frequency,percent 0,700,70.1 1,239,23.9 2,42,4.2 3,17,1.7"),
        ("normal", "yi,vi,alloc .1,.01,random .3,.02,random .2,.05,alt .9,.03,alt"),
        ("normal", f"v,yi,vi,ni{MEANS}"),
    ],
)
def test_ordinary_tables_raise_no_question(load, family, text):
    assert len(load(text, family).labels) == 4


def workbook(tmp_path, rows, merges=(), percent=None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merges:
        book.active.merge_cells(cells)
    for cell in book.active[percent] if percent else ():
        cell.number_format = "0.0%"
    book.save(path := tmp_path / "t.xlsx")
    return path


def test_a_merged_number_counts_once(tmp_path):
    rows = [["year", "unit", "count"], [2020, "a", 7], [None, "b", None], [None, "c", 3]]
    path = workbook(tmp_path, rows, ["A2:A4", "C2:C3"])
    with pytest.raises(InputError, match=r"row 3.*merged"):
        load_groups(path, "poisson", "year")
    groups = load_groups(path, "poisson", "year", TableOptions(drop_missing=True))
    assert groups.tables["2020"].arrays["count"].tolist() == [7, 3]


def test_estimates_formatted_as_percentages(tmp_path):
    path = workbook(tmp_path, [["estimate", "se"], [0.052, 0.8], [0.031, 0.9]], percent="A")
    with pytest.raises(InputError, match="--unmarked percent"):
        load_table(path, "normal")
    arrays = load_table(path, "normal", TableOptions(unmarked="percent")).arrays
    assert [arrays["estimate"][0], arrays["se"][0]] == pytest.approx([0.052, 0.008])
