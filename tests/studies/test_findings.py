"""The manual's findings are those of the committed tables, and those support the threshold."""

import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest

from shrinklab.analytic.questions.information import ENOUGH_INFORMATION
from shrinklab.studies import findings, information
from shrinklab.studies.divergence.random_designs import DESIGNS
from shrinklab.studies.manual import extracts
from shrinklab.studies.manual.quotes import Rows
from shrinklab.studies.running import pages
from shrinklab.studies.study import select

ROOT = Path(__file__).parents[2]
FOLDER = ROOT / "docs/findings"


@pytest.fixture(scope="module")
def tables():
    return extracts.read(FOLDER)


def test_the_pages_are_what_the_tables_give(tables):
    for name, text in findings.texts(tables).items():
        assert (ROOT / "docs" / name).read_text() == text, "run python studies/findings.py"


def test_the_readme_quotes_the_findings():
    section = (ROOT / "README.md").read_text().partition("## What the studies find")[2].partition("\n## ")[0]
    quoted = re.findall(r"[\d.]+%? ± [\d.]*\d|\d+ of [\d,]*\d", section)
    assert quoted and [each for each in quoted if each not in (ROOT / "docs/findings.md").read_text()] == []


def test_the_threshold_is_the_chosen_one_and_holds_on_fresh_designs(tables):
    assert information.chosen_threshold(tables["information"]) == ENOUGH_INFORMATION
    above = select(tables["information"], kind="fresh", measure="diverges").query(
        "band >= @ENOUGH_INFORMATION"
    )
    assert above["value"].max() <= 0.05
    counts = above.groupby(["family", "design"])["tables"].sum()
    assert len(counts) == sum(map(len, DESIGNS.values())) and counts.min() >= 100


def test_only_a_whole_full_run_replaces_a_table(tmp_path):
    folder, run = tmp_path / "findings", tmp_path / "results/clusters"
    folder.mkdir(), run.mkdir(parents=True)
    shutil.copy(FOLDER / "runs.csv", folder)
    (run / pages.TABLE).write_text("measure,value\ncoverage,0.123456789\n")
    record = dict.fromkeys(pages.RunRecord.__annotations__, 0) | {
        "size": "full",
        "complete": True,
        "seconds": 7.2,
    }
    for change in {"size": "quick"}, {"changes": "--only clusters"}, {"complete": False}, {}:
        assert not (folder / "clusters.csv").exists()
        (run / pages.RECORD).write_text(json.dumps(record | change))
        assert ("left as it was" in "".join(extracts.refresh(run.parent, folder))) == bool(change)
    written = extracts.read(folder)
    assert written["clusters"]["value"].tolist() == [0.123457]
    assert select(written["runs"], study="clusters")["cpu_seconds"].item() == 7 and len(written["runs"]) > 1


def test_a_quoted_figure_is_one_row_with_its_error():
    rows = Rows(pd.DataFrame({"name": ["a", "b"], "value": [0.9512, 1.00002], "mcse": [0.0096, 1e-6]}))
    assert (rows(name="a").percent, rows.highest.number) == ("95.1% ± 1.0", "1.0000 ± 0.0001")
    wide = Rows(pd.DataFrame({"value": [0.36], "mcse": [0.15]}))
    assert (wide.number, wide.beyond(0), wide.beyond(0.1), wide.short_of(0.7)) == ("0.36 ± 0.15", 1, 0, 1)
    with pytest.raises(LookupError):
        rows(name="c")
    with pytest.raises(ValueError):
        _ = rows.number
