"""Real tables whose units' observations were split at random: fit one half, and predict the other.

docs/data.md has each table's source and licence.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from shrinklab.analytic.families import FAMILIES
from shrinklab.analytic.likelihoods.base import NaturalLikelihood
from shrinklab.analytic.methods import fit
from shrinklab.studies.measures import mean_row, ratio_row
from shrinklab.studies.study import Cell, Row

HALVES = {
    "batting": "binomial",
    "aircraft-cancelled": "binomial",
    "immunised": "binomial",
    "murders": "poisson",
    "schools": "normal",
}
DEVIANCE, RELATIVE_DEVIANCE = "held-out deviance", "held-out deviance over exact"


def load_halves(name: str) -> tuple[NaturalLikelihood, NaturalLikelihood]:
    table, kind = pd.read_csv(Path(__file__).parent / "data" / f"{name}.csv"), FAMILIES[HALVES[name]]
    assert issubclass(kind, NaturalLikelihood)
    first, second = (
        kind(**{column: table[half + column].fillna(empty) for column, empty in kind.no_data().items()})
        for half in ("", "later_")
    )
    return first, second


def simulate_halves(cell: Cell, rng: np.random.Generator) -> Iterator[Row]:
    """The split is fixed, so the replicates are the units: errors show how another sample of units might differ."""
    first, second = load_halves(cell["example"])
    seed, scored, every = int(rng.integers(2**32)), second.informative[0], slice(None)
    best, deviances = second.log_likelihood(second.raw[..., None], every), {}
    for method in first.plug_in, "exact", "npmle", "adaptive":
        estimate = fit(first, method, seed=seed)
        deviances[method] = (
            2 * (best - second.log_likelihood(estimate.mean[None, :, None], every))[0, scored, 0]
        )
        yield mean_row(method, "converged", [estimate.converged])
    for method, deviance in deviances.items():
        yield mean_row(method, DEVIANCE, deviance)
        yield ratio_row(method, RELATIVE_DEVIANCE, deviance, deviances["exact"])
