"""Each design and option on a small and a large table, in Python and as a command."""

import tempfile
import time
from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import two_arms
from commands import cost, on_table
from designs import READING, in_clusters, individuals
from harness import Timed, duration, heading, isolated, row

import shrinklab
from tables import SEED, unit_table


def _rng(size: int) -> np.random.Generator:
    return np.random.default_rng([SEED, size, 1])


def _correlations(size: int) -> pd.DataFrame:
    rng = _rng(size)
    n = rng.integers(20, 400, size)
    return pd.DataFrame(
        {"correlation": np.tanh(rng.normal(rng.normal(0.2, 0.1, size), (n - 3) ** -0.5)), "n": n}
    )


def _trials(size: int) -> pd.DataFrame:
    return pd.DataFrame(two_arms.simulated((size, 140, 140, 0.03, "odds-ratio", -0.5, 0.4), _rng(size))[0])


def _with_covariate(family: str, size: int) -> pd.DataFrame:
    return unit_table(family, size).assign(age=_rng(size).normal(size=size))


def _with_expected(size: int) -> pd.DataFrame:
    frame = unit_table("binomial", size)
    return frame.assign(expected=frame["trials"] * _rng(size).uniform(0.15, 0.25, size))


def _rows(family: str, size: int) -> pd.DataFrame:
    return individuals(family, size, max(20, size // 100), _rng(size))[0]


def _clustered(family: str, size: int) -> pd.DataFrame:
    return in_clusters(family, size, max(8, size // 20), _rng(size), mu=-1.5, tau=0.3, tau_cluster=0.4)[0]


def _few_real(size: int) -> pd.DataFrame:
    from sparse import simulated

    X, y, _ = simulated(200, size, 8, 0.5, _rng(size))
    return pd.concat([pd.Series(y, name="y"), pd.DataFrame(X).add_prefix("x")], axis=1)


@dataclass(frozen=True)
class Feature:
    family: str
    make: Callable[[int], pd.DataFrame]
    sizes: tuple[int, int]
    options: dict[str, str] = field(default_factory=dict)


CLUSTER, AGE = {"cluster": "district"}, {"covariates": "age"}
FEATURES = {
    "correlations": Feature("normal", _correlations, (20, 10_000)),
    "two arms' counts": Feature("normal", _trials, (30, 1000)),
    "estimates, a covariate": Feature("normal", partial(_with_covariate, "normal"), (30, 10_000), AGE),
    "rates, a covariate": Feature("poisson", partial(_with_covariate, "poisson"), (30, 10_000), AGE),
    "proportions, expected counts": Feature("binomial", _with_expected, (90, 1000)),
    "normal rows": Feature("normal", partial(_rows, "normal"), (1000, 100_000), READING),
    "binary rows": Feature("binomial", partial(_rows, "binomial"), (1000, 100_000), READING),
    "estimates in clusters": Feature("normal", partial(_clustered, "normal"), (50, 10_000), CLUSTER),
    "proportions in clusters": Feature("binomial", partial(_clustered, "binomial"), (50, 2000), CLUSTER),
    "predictors of 200 rows, 8 real": Feature("ridge", _few_real, (30, 2000)),
}


def _once(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _in_python(name: str) -> Timed:
    feature = FEATURES[name]
    tables = list(map(feature.make, feature.sizes))

    def shrink(table: pd.DataFrame) -> object:
        return shrinklab.shrink(table, feature.family, **feature.options).table

    shrink(tables[0])  # pays for imports
    return Timed(0, [_once(partial(shrink, table)) for table in tables])


def designs() -> None:
    heading(
        "The default answer",
        "table",
        "sizes",
        "`shrink`, small",
        "large",
        "`compare --no-mcmc`, small",
        "large",
    )
    for name, feature in FEATURES.items():
        flags = [part for option, value in feature.options.items() for part in (f"--{option}", value)]
        commands = (
            cost(on_table(partial(feature.make, size), "compare", feature.family, "--no-mcmc", *flags))
            for size in feature.sizes
        )
        sizes = " and ".join(f"{size:,}" for size in feature.sizes)
        row(name, sizes, *map(duration, isolated(_in_python, name).answer), *commands)


def _update_in_python(path: Path, sizes: tuple[int, int]) -> Timed:
    shrinklab.shrink(unit_table("binomial", 200), "binomial").save(path)
    saved = shrinklab.load(path)
    return Timed(0, [_once(partial(saved.update, unit_table("binomial", size))) for size in sizes])


def _own_model(size: int) -> Timed:
    from own_models import normal_model

    table = unit_table("normal", size).assign(unit=np.arange(size))
    return Timed(
        _once(lambda: shrinklab.compare_model(normal_model(table, False), ["mu", "tau"], "theta")), None
    )


def saved_and_own() -> None:
    heading(
        "Saved populations and a user's own model",
        "work",
        "sizes",
        "Python, small",
        "large",
        "command, small",
        "large",
    )
    with tempfile.TemporaryDirectory() as folder:
        path, sizes = Path(folder) / "population.json", (20, 100_000)
        in_python = isolated(_update_in_python, path, sizes).answer
        commands = (cost(on_table(partial(unit_table, "binomial", size), "update", path)) for size in sizes)
        row("`update`, proportions", "20 and 100,000", *map(duration, in_python), *commands)
    row(
        "`compare_model`, normal",
        "20 and 500",
        *(duration(isolated(_own_model, size).seconds) for size in (20, 500)),
        "",
        "",
    )


def _beside_the_lasso() -> Timed:
    import sparse

    sparse.speed(Namespace(tables=2))
    return Timed(0, None)


def beside_the_lasso() -> None:
    """Apart, so that scikit-learn does not count in other sections' memory."""
    isolated(_beside_the_lasso)
