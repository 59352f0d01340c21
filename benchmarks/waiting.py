"""Where people wait: the default command, many groups, wide tables and the slowest methods."""

import statistics
import sys
import tempfile
import time
from functools import partial

import numpy as np
import pandas as pd
from commands import SHRINKLAB, cost, on_table, process
from harness import HERE, Timed, duration, heading, isolated, ratio_heading, ratio_row, row, timed
from plug_ins import PENALTIES

from tables import SEED, ridge_table, unit_table

REPEATS = 3


def _outcome(value: float, most: float) -> str:
    return f"{value:.2f}, at most {most:g}: {'met' if value <= most else 'MISSED'}"


def default_command() -> None:
    from shrinklab.comparison.examples import find_example

    heading(
        "`shrinklab example`, after a first run",
        "example",
        "answer printed",
        "all written",
        "PyMC script",
        "ratio",
    )
    for example in map(find_example, ("eight-schools", "rat-tumours")):
        with tempfile.TemporaryDirectory() as folder:
            ours = [*SHRINKLAB, "example", example.name, "--out", folder]
            theirs = [sys.executable, HERE / "textbook.py", example.family, example.path]
            runs = [(process(*ours), process(*theirs)) for _ in range(1 + REPEATS)][1:]
        first = statistics.median(mine.answer for mine, _ in runs)
        whole, script = (statistics.median(each.seconds for each in side) for side in zip(*runs, strict=True))
        row(example.name, duration(first), duration(whole), duration(script), _outcome(whole / script, 1))


def _in_groups(family: str, count: int) -> pd.DataFrame:
    return unit_table(family, 4 * count).assign(site=np.repeat(np.arange(count), 4))


def many_groups() -> None:
    heading(
        "`--by` on groups of 4, on every core; both commands have `--no-mcmc --methods exact`",
        "family",
        "groups",
        "time",
        "one small command",
        "ratio per 1,000 groups",
    )
    for family, count in (("normal", 1000), ("normal", 5000), ("binomial", 1000)):
        command = "compare", family, "--no-mcmc", "--methods", "exact"
        small = (on_table(partial(unit_table, family, 8), *command) for _ in range(REPEATS))
        one = statistics.median(each.seconds for each in small)
        many = on_table(partial(_in_groups, family, count), *command, "--by", "site").seconds
        row(family, f"{count:,}", duration(many), duration(one), _outcome(many / one / (count / 1000), 15))


def _wide_by_loo(intervals: bool) -> Timed:
    import shrinklab

    def work() -> np.ndarray:
        fit = shrinklab.shrink(frame, "ridge", "loo")
        return fit.table["mean"].to_numpy() if intervals else fit.estimate.mean

    frame = ridge_table(300, 4000)
    return timed(work)


def _wide_by_ridge_cv() -> Timed:
    """Standardising the predictors is not counted."""
    from sklearn.linear_model import RidgeCV

    X = ridge_table(300, 4000)
    y, scales = X.pop("y"), X.to_numpy().std(axis=0)
    X = pd.DataFrame(X.to_numpy() / scales, columns=X.columns)
    return timed(lambda: RidgeCV(PENALTIES).fit(X, y).coef_ / scales)


def wide_frame() -> None:
    ratio_heading("A 300 by 4,000 DataFrame (answers: relative difference in the coefficients)")
    theirs = isolated(_wide_by_ridge_cv)
    for case, intervals in (("`loo`, coefficients alone", False), ("`loo`, with intervals", True)):
        ours = isolated(_wide_by_loo, intervals)
        gap = float(np.linalg.norm(ours.answer - theirs.answer) / np.linalg.norm(ours.answer))
        ratio_row(case, ours, "`RidgeCV`", theirs, 2, gap, 0.05)


def batched_hyperparameters() -> None:
    from shrinklab.analytic import FAMILIES, fit

    heading("1,000 tables of 8 units, `exact`", "family", "fits", "`.hyper`", "ratio")
    for family in ("normal", "binomial", "poisson"):
        columns = {
            name: each.to_numpy(float).reshape(1000, 8) for name, each in unit_table(family, 8000).items()
        }
        times = []
        for _ in range(REPEATS):
            started = time.perf_counter()
            found = fit(FAMILIES[family](**columns), "exact")
            fitted = time.perf_counter()
            assert found.hyper
            times.append([fitted - started, time.perf_counter() - fitted])
        fits, hyper = np.median(times, axis=0)
        row(family, duration(fits), duration(hyper), _outcome(hyper / fits, 3))


def _with_many_levels() -> pd.DataFrame:
    frame, rng = unit_table("normal", 3000), np.random.default_rng(SEED)
    level = rng.integers(300, size=3000)
    return frame.assign(
        estimate=frame["estimate"] + rng.normal(size=300)[level], kind=[f"k{each}" for each in level]
    )


def many_levels() -> None:
    heading("A covariate of 300 levels on 3,000 rows", "command", "cost", "GB")
    found = on_table(_with_many_levels, "compare", "normal", "--covariates", "kind")
    row("`compare`", cost(found), _outcome(found.megabytes / 1000, 1))


def _flexible(family: str) -> Timed:
    import shrinklab

    def seconds(count: int) -> float:
        frame, started = unit_table(family, count), time.perf_counter()
        assert len(shrinklab.shrink(frame, family, "mcmc-flexible").table) == count
        return time.perf_counter() - started

    seconds(20)  # compiles
    return Timed(0, [seconds(1000), seconds(10_000)])


def flexible_growth() -> None:
    heading("`mcmc-flexible`", "family", "1,000 rows", "10,000 rows", "ratio")
    for family in ("binomial", "normal"):
        small, large = isolated(_flexible, family).answer
        row(family, duration(small), duration(large), _outcome(large / small, 10))
