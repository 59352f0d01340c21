"""`shrinklab update`: a saved population applied to a file of new units or rows."""

from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from shrinklab.analytic.base import InputError
from shrinklab.comparison.saved import load
from shrinklab.output.contents import beside_input
from shrinklab.output.publish import publish
from shrinklab.output.safe_csv import write_csv
from shrinklab.tables.forms import find_family

_OF_OTHER_COMMANDS = ("summary.json", "methods.csv", "report.html")


def update_file(
    population: Path, file: str, source: Path | None, out: Path, reading: dict[str, Any]
) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """Write estimates.csv into `out`. Returns the results, and notes on how the file was read."""
    saved = load(population)
    # Publishing replaces a folder's earlier results.
    if any((out / name).exists() for name in _OF_OTHER_COMMANDS):
        raise InputError(
            f"{out} holds a comparison's results, which would be replaced. Choose another --out."
        )
    if find_family(saved.schema.family).rows_are_units:
        table, results = saved.updated(file, **reading)
        ours = results.drop(columns="unit").set_axis(table.rows)
        whole, notes = (
            beside_input(table.input, ours, table.input.reasons_in_words),
            (*table.notes, *table.cautions),
        )
    else:
        whole = results = saved.predict(file, **reading)
        notes = ()
    publish(out, {"estimates.csv": partial(write_csv, whole)}, source, keep=[population])
    return results, notes
