"""The sparse plug-in and `adaptive` beside ashr, from a DataFrame to every unit's interval."""

import os

import numpy as np
import pandas as pd
from harness import Timed, duration, heading, in_r, isolated, ratio_heading, ratio_row, row, timed

SEED = int(os.environ.get("BENCH_SEED", 0))


def mostly_null(units: int) -> pd.DataFrame:
    rng = np.random.default_rng([SEED, units])
    se, effects = (
        np.exp(0.5 * rng.standard_normal(units)),
        rng.normal(0, 3, units) * (rng.random(units) < 0.05),
    )
    return pd.DataFrame({"estimate": rng.normal(effects, se), "se": se})


def ours(units: int, method: str, population: str | None) -> Timed:
    import shrinklab

    table = mostly_null(units)
    return timed(
        lambda: shrinklab.shrink(table, "normal", method, population=population).table["mean"].to_numpy()
    )


def against_ashr() -> None:
    ratio_heading("5% of effects real (answers: rms difference in the means, in standard errors)")
    for units, target in ((2_000, 1 / 3), (100_000, 2)):
        theirs = in_r("ashr", table := mostly_null(units))
        for method, population, wanted in (("ml", "sparse", 2), ("adaptive", None, target)) if theirs else ():
            mine = isolated(ours, units, method, population)
            gap = float(np.sqrt(np.mean(((mine.answer - theirs.answer) / table["se"]) ** 2)))
            ratio_row(f"`{method}`, {units:,}", mine, "ashr", theirs, round(wanted, 2), gap, 0.2)
    heading("`adaptive` on a million units", "time", "peak MB")
    large = isolated(ours, 1_000_000, "adaptive", None)
    row(duration(large.seconds), f"{large.megabytes:,.0f}")
