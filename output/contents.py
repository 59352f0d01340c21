"""The tables and the summary that a comparison hands on."""

import json
from collections.abc import Hashable, Iterator
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shrinklab.analytic.questions.information import ENOUGH_INFORMATION
from shrinklab.comparison.comparison import Comparison
from shrinklab.comparison.own.comparison import ModelComparison
from shrinklab.comparison.predictor import SUMMARY
from shrinklab.comparison.wording.answer import plain_answer
from shrinklab.output.safe_csv import write_csv
from shrinklab.tables.cells import Labels
from shrinklab.tables.input_rows import InputRows

FORMAT_VERSION = 2
FAILED_MARK = " (FAILED CHECKS)"
LEFT_OUT = "left_out"


def estimates(result: Comparison) -> pd.DataFrame:
    """One row per input row, or in a regression per coefficient: the user's columns, then ours."""
    source, ours = result.source, unit_results(result)
    if not source.data.rows_are_units:
        return pd.concat([source.label_column.rename("unit"), ours], axis="columns")
    return beside_input(source.input, ours.set_axis(source.rows), source.input.reasons_in_words)


def unit_results(result: Comparison) -> pd.DataFrame:
    """One row per unit: the raw value, full Bayes, the plug-in and the decisions."""
    source, kind = result.source, result.source.data.distinct()[1]
    raw = result.fits["raw"].distinct.mean[kind] if "raw" in result.fits else np.full(len(kind), np.nan)
    ours: dict[Hashable, Any] = {"raw": raw}
    if source.shown_scale:
        ours[f"raw_{source.shown_scale.noun}"] = source.shown(raw)
    ours |= list(result.recommended.table.items())[1:]
    ours["shrinkage"] = result.recommended.estimate.shrinkage
    if result.meta_analysis:
        ours["weight"] = result.meta_analysis.weights.to_numpy()
    ours |= {f"plugin_{name}": column for name, column in list(result.plug_in.table.items())[1:]}
    if result.against_recommended is not None:
        gaps = result.against_recommended.units
        ours |= {"shift": gaps.shift[kind], "held": gaps.held[kind], "width_ratio": gaps.width_ratio[kind]}
    ours |= result.decisions.table.items()
    return pd.DataFrame(ours, copy=False)


def clusters(result: Comparison) -> pd.DataFrame:
    """One row per cluster: full Bayes, then the plug-in."""
    ours, plugged = result.recommended.clusters, result.plug_in.clusters
    assert ours is not None and plugged is not None
    return ours.join(plugged.drop(columns=["cluster", "units"]).add_prefix("plugin_"))


def beside_input(rows: InputRows, results: pd.DataFrame, reasons: Labels) -> pd.DataFrame:
    """Every input row in order, with its `results`, which are indexed by row number, or the reason for none."""
    ours = dict(results.reindex(rows.numbers).reset_index(drop=True).items())
    if len(results) < len(rows.numbers):
        ours[LEFT_OUT] = pd.Series(reasons, dtype="str")
    labels = pd.Series(rows.labels, dtype="str")
    theirs: dict[Hashable, Any] = {"unit": labels}
    for name, column in rows.columns.items():
        if name == "unit" and column.astype(str).equals(labels):
            continue
        while name in ours or name in theirs:
            name = f"input_{name}"
        theirs[str(name)] = column
    return pd.DataFrame(theirs | ours, copy=False)


def method_tables(result: Comparison) -> Iterator[pd.DataFrame]:
    """Each method's rows of methods.csv in turn. A method that failed its checks is marked in its name."""
    for name, fit in result.fits.items():
        columns = {
            "unit": result.source.label_column,
            "method": name if fit.converged else name + FAILED_MARK,
        }
        yield pd.DataFrame(columns | dict(zip(SUMMARY, fit.summarise(), strict=True)), copy=False)


def write_methods(result: Comparison, path: Path) -> None:
    tables = method_tables(result)
    write_csv(next(tables), path, tables)


def write_posterior(result: Comparison | ModelComparison, path: Path) -> None:
    # Made in memory: a full disk is then an ordinary error, not one inside the HDF5 library.
    def netcdf() -> memoryview | None:
        return None if result.posterior is None else result.posterior.to_netcdf(engine="h5netcdf")

    if content := result.crashed.attempt(path.name, netcdf):
        path.write_bytes(content)


def summary(result: Comparison) -> dict[str, Any]:
    source, request, check = result.source, result.request, result.shape_check
    sampled = {name: fit.diagnostics for name, fit in result.fits.items() if fit.diagnostics is not None}
    libraries = ["shrinklab", "numpy", "scipy", "pandas", *(["pymc", "nutpie", "arviz"] if sampled else [])]
    score = result.plug_in.details.get("information")
    return {
        "format_version": FORMAT_VERSION,
        "family": source.family,
        "source": source.source,
        "units": int(source.data.frequency.sum()),
        "measure": source.measure,
        "log_scale": source.log_scale,
        "plug_in": result.plug_in.method,
        "verdict": result.verdict,
        "borderline": result.borderline,
        "recommended": result.recommended.method,
        "populations": result.recommended.populations.to_dict(),
        "causes": result.causes,
        "main_cause": result.main_cause,
        "information": None if score is None else {"score": score, "threshold": ENOUGH_INFORMATION},
        "headline": result.headline and result.headline.figures(),
        "verdicts": result.verdicts,
        "answer": asdict(plain_answer(result)),
        "cautions": result.cautions,
        "notes": [*result.notes, *result.decisions.notes],
        "left_out": result.left_out,
        "failed": result.failed,
        "crashed": dict(result.crashed),
        "divergence": {name: judgement.figures() for name, judgement in result.judgements.items()},
        "fits": {
            name: {"hyper": fit.hyper, "at_boundary": fit.at_boundary, "loglik": fit.loglik} | fit.details
            for name, fit in result.fits.items()
            if fit.converged
        },
        "population": {
            name: fit.quantities for name, fit in result.fits.items() if fit.converged and fit.quantities
        },
        "meta_analysis": result.meta_analysis and result.meta_analysis.to_dict(),
        "sensitivity": result.sensitivity.to_dict("records"),
        "shape_check": {"not_run": check}
        if isinstance(check, str)
        else asdict(check) | {"fires": check.fires},
        "diagnostics": {name: each.figures() for name, each in sampled.items()},
        "hyperprior": str(request.settings.hyperprior),
        "population_asked": request.settings.population,
        "likelihood": result.recommended.likelihood,
        "level": request.level,
        "threshold": request.threshold,
        "versus": request.versus,
        "seed": request.settings.seed,
        "versions": {name: version(name) for name in libraries},
    }


def write_json(content: dict[str, Any], path: Path) -> None:
    """Strict JSON, which has no infinity or NaN: they become "inf", "-inf" and null."""
    spelt = {"Infinity": "inf", "-Infinity": "-inf", "NaN": None}
    plain = json.loads(json.dumps(content, default=lambda value: value.item()), parse_constant=spelt.get)
    path.write_text(json.dumps(plain, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
