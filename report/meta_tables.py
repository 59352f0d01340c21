"""The tables of a classical meta-analysis, for the report and the terminal."""

import numpy as np
import pandas as pd

from shrinklab.comparison.meta_analysis import MetaAnalysis
from shrinklab.comparison.wording.key_figures import pooled_ends
from shrinklab.report.tables import TextTable
from shrinklab.report.view import MOST_LISTED, View
from shrinklab.tables.words import number, percent, ranged, spanning

_LEAST_P_SHOWN = 0.0001


def overview(view: View) -> TextTable | None:
    meta, source = view.result.meta_analysis, view.source
    if meta is None:
        return None
    left = ", left by the covariates" if source.covariate_names else ""
    rows = [
        [f"Cochran's Q{left}", _test(meta.q, meta.df, meta.p_value)],
        [f"I²{left}", percent(meta.i_squared / 100)],
    ]
    rows += [
        [f"test of {row['covariate']}", _test(row["statistic"], row["df"], row["p_value"])]
        for row in meta.covariate_tests.head(MOST_LISTED).to_dict("records")
    ]
    fits, caption = view.result.fits, "Each unit's weight is in estimates.csv."
    if (corrected := fits.get("knapp-hartung")) is not None:
        rows.append(["pooled, by Knapp-Hartung", ranged(*pooled_ends(corrected))])
        if "reml" in fits and corrected.ends()[2] < fits["reml"].ends()[2]:
            caption += (
                " The units scatter less than their errors imply, so Knapp-Hartung's interval is narrower "
                f"than REML's own, {spanning(*pooled_ends(fits['reml'])[1:])}. Do not rely on it."
            )
    if len(refits := meta.leave_one_out):
        low, high = source.shown(refits["mean"].agg(["min", "max"]).to_numpy())
        rows.append([f"pooled, without one{_which(view, meta)}", spanning(low, high)])
    return TextTable(["", "by REML"], rows, caption)


def leave_one_out(view: View) -> TextTable | None:
    meta, source = view.result.meta_analysis, view.source
    if meta is None or not len(meta.leave_one_out):
        return None
    refits, caption = (
        meta.leave_one_out,
        f"REML's pooled {source.measure}, with its {view.level_text} interval.",
    )
    if len(refits) > MOST_LISTED:
        by_mean = refits.sort_values("mean", kind="stable")
        refits = pd.concat([by_mean.head(MOST_LISTED // 2), by_mean.tail(MOST_LISTED // 2)])
        caption += " Shown are the lowest and the highest; summary.json has the others."
    ends = source.shown(np.asarray(refits[["mean", "lower", "upper"]], dtype=float))
    rows = [
        [str(row["unit"]), ranged(*pooled), number(row["tau"]), percent(row["i_squared"] / 100)]
        for row, pooled in zip(refits.to_dict("records"), ends, strict=True)
    ]
    return TextTable([f"without one{_which(view, meta)}", "pooled", "tau", "I²"], rows, caption)


def _which(view: View, meta: MetaAnalysis) -> str:
    count, total = len(meta.leave_one_out), view.data.weight.sum()
    return " unit" if count == total else f" of {count:,} chosen units"


def _test(statistic: float, df: int, p_value: float) -> str:
    p = f"< {_LEAST_P_SHOWN}" if p_value < _LEAST_P_SHOWN else f"= {number(p_value, 2)}"
    return f"{number(statistic)} on {df:,} df, p {p}"
