"""Rows that sum up the others, and would pass for a very large unit."""

import numpy as np

from shrinklab.analytic.base import Array, Mask
from shrinklab.tables.cells import Column, Sheet, matches

_TOTAL = (
    r"((grand|sub|overall)[ -]?)?(totals?|totale|totaal|totalt|gesamt|insgesamt|summe|gesamtergebnis"
    r"|合计|合計)( général| general)?:?( ?\(.*\))?"
)
_SUMMARY = r"(all|all \w+s|overall|sum|pooled|combined|summary|average|mean|(re|fe) model):?( ?\(.*\))?"


def named_totals(sheet: Sheet, columns: list[Column]) -> Mask:
    """Rows that one of these columns calls a total; vaguer words count only in the last row."""
    found = np.zeros(len(sheet.rows), dtype=bool)
    for column in dict.fromkeys(columns):
        if column.typed is None:
            continue
        found |= matches(column.text, _TOTAL)
        if found.any():
            found |= matches(column.text, ".* total")  # Excel's subtotals come with a grand total
        last = column.text[-1:]
        # In capitals, ALL and SUM are more often codes; a word that recurs is a category.
        if matches(last, _SUMMARY)[0] and not last[0].as_py().isupper():
            found[-1] |= matches(column.text, _SUMMARY).sum() == 1
    return found


def summed_totals(sheet: Sheet, columns: list[Array]) -> Mask:
    """The first or last row, if it is the sum of the others and that is unlikely to be chance."""
    found = np.zeros(len(sheet.rows), dtype=bool)
    for at in (-1, 0) if len(found) > 2 else ():
        evidence = 0
        for values in columns:
            total, others = values[at], np.delete(values, at)
            if np.isnan(total):
                continue
            tolerance = 0 if total == np.rint(total) else 1e-4 * abs(total)
            if np.isinf(values).any() or abs(np.nansum(others) - total) > tolerance + 1e-12 * abs(total):
                evidence = 0
                break
            # One unit that dwarfs the rest equals their sum too easily.
            evidence += int(
                np.count_nonzero(np.abs(others) > 0.001 * abs(total)) if len(others) < 500 else 500
            )
        unlabelled = sheet.label is not None and sheet.label.blank[at] and sheet.label.blank.sum() == 1
        if len(columns) == 1:
            telling = evidence >= 5 and abs(columns[0][at]) >= 30 and sheet.frame is None
        else:
            telling = evidence >= 6
        found[at] = telling or (unlabelled and evidence >= 2)
    return found
