"""One simulated table goes through a comparison, as a user's would, and each fit is scored against the truth."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from shrinklab.analytic.base import Array, NotApplicable
from shrinklab.comparison.causes import LIKELIHOOD, SHAPE, SIZE, SPREAD
from shrinklab.comparison.comparison import Comparison
from shrinklab.comparison.fit import Fit
from shrinklab.comparison.judgement import AGREES, DIVERGES
from shrinklab.comparison.request import Request
from shrinklab.models.settings import SamplingSettings
from shrinklab.studies.divergence.scoring import EXACT
from shrinklab.studies.measures import mean_row, ratio_row, share_row
from shrinklab.studies.study import Cell, Row
from shrinklab.tables.options import TableOptions
from shrinklab.tables.table import Table, load_table

type Measures = dict[str, float | bool]  # a truth value is counted, and a number averaged
type Trial = Callable[[Cell, np.random.Generator], Mapping[str, Measures]]  # by method

PLUG_IN, ADAPTIVE, VERDICT, ERROR = "plug-in", "adaptive", "verdict", "squared error"
TURNED, NAMED = "diverges, where the spread alone agrees", "diverges, and names this cause"
SPREAD_AGREES, BLAMES_MODEL = "the spread alone agrees", "diverges, and blames the model"


def read(columns: Mapping[str, Array], family: str, **options: Any) -> Table:
    """A simulated row is never a total, whatever it happens to add up to."""
    return load_table(pd.DataFrame(columns), family, TableOptions(totals="keep", **options))


def compared(source: Table, rng: np.random.Generator, also: Sequence[str] = ()) -> Comparison:
    settings = SamplingSettings(seed=int(rng.integers(2**32)))
    return Comparison(source, Request(settings=settings, methods=[EXACT, *also], mcmc=False))


def main_fits(result: Comparison) -> dict[str, Fit]:
    """Where `adaptive` failed its checks, it is scored by the answer that the user gets instead."""
    return {PLUG_IN: result.plug_in, EXACT: result.exact, ADAPTIVE: result.recommended}


def against_truth(fit: Fit, truth: Array) -> Measures:
    answer = fit.estimate.answer
    return {ERROR: float(np.mean((answer.mean - truth) ** 2)), "coverage": float(answer.covers(truth).mean())}


def of_pooled(fit: Fit, truth: float) -> Measures:
    median, lower, upper = fit.pooled[["median", "lower", "upper"]]
    return {"pooled coverage": bool(lower <= truth <= upper), "pooled bias": median - truth}


def of_verdict(result: Comparison, cause: str | None = None) -> Measures:
    """With the true `cause`, also whether the verdict gives it as the main one."""
    diverges, main = result.verdict == DIVERGES, result.main_cause
    agrees = result.verdicts[result.plug_in.method] == AGREES
    found: Measures = {
        "diverges": diverges,
        SPREAD_AGREES: agrees,
        TURNED: diverges and agrees,
        BLAMES_MODEL: main not in (None, SPREAD),
        "adaptive failed its checks": ADAPTIVE in result.failed,
    }
    found |= {f"main cause: {each}": main == each for each in (SPREAD, LIKELIHOOD, SIZE, SHAPE)}
    return found | ({} if cause is None else {NAMED: main == cause})


def simulate(trial: Trial, references: Sequence[str], cell: Cell, rng: np.random.Generator) -> Iterator[Row]:
    """Each measure over the cell's tables, and squared errors over those of the `references`.

    A table that the product refuses counts as a failure of every method.
    """
    found: list[Mapping[str, Measures]] = []
    for _ in range(cell["replicates"]):
        try:
            found.append(trial(cell, rng))
        except NotApplicable:
            found.append({})

    def values(method: str, measure: str) -> list[float]:
        return [each[method][measure] if each else np.nan for each in found]

    for method, measures in next(filter(None, found), {}).items():
        for measure, example in measures.items():
            seen = values(method, measure)
            if measure == TURNED:  # only a verdict that would have agreed can be turned
                tries = values(method, SPREAD_AGREES)
                yield share_row(method, measure, seen, tries, tables=np.nansum(tries))
            else:
                yield (share_row if isinstance(example, bool) else mean_row)(method, measure, seen)
        for reference in references:
            if ERROR in measures and reference != method:
                yield ratio_row(
                    method, f"{ERROR} over {reference}", values(method, ERROR), values(reference, ERROR)
                )
