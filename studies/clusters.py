"""Estimates that come in clusters: what it costs to take them for independent, and what it costs not to."""

from collections.abc import Mapping

import numpy as np

from shrinklab.comparison.fit import Fit
from shrinklab.models.settings import SamplingSettings
from shrinklab.studies.causes.cause_maps import CauseMap, cause_study
from shrinklab.studies.causes.trials import (
    ADAPTIVE,
    ERROR,
    PLUG_IN,
    VERDICT,
    Measures,
    against_truth,
    compared,
    main_fits,
    of_pooled,
    of_verdict,
    read,
)
from shrinklab.studies.commands import main
from shrinklab.studies.divergence.sweeps import precisions
from shrinklab.studies.study import Cell, grid

UNITS, IMBALANCE = 60, 10
IGNORED, POOLED = "clusters ignored", "pooled coverage"


def trial(cell: Cell, rng: np.random.Generator) -> Mapping[str, Measures]:
    share, clusters = cell["share_between_clusters"], np.arange(UNITS) % cell["clusters"]
    se = rng.permutation(precisions({"units": UNITS, "imbalance": IMBALANCE})) ** -0.5
    centres = rng.normal(np.zeros(cell["clusters"]), np.sqrt(share))
    truth = rng.normal(centres[clusters], np.sqrt(1 - share))
    columns = {"estimate": rng.normal(truth, se), "se": se}
    result = compared(read(columns | {"site": clusters}, "normal", cluster="site"), rng)
    fits = {IGNORED: Fit(read(columns, "normal"), "reml", SamplingSettings())} | main_fits(result)
    found = {name: against_truth(fit, truth) | of_pooled(fit, 0.0) for name, fit in fits.items()}
    return found | {VERDICT: of_verdict(result)}


MAP = CauseMap(
    caption=f"{UNITS} estimates in clusters.",
    design={
        "quick": grid(share_between_clusters=(0.0, 0.8), clusters=(4, 20), replicates=3),
        "full": grid(share_between_clusters=(0.0, 0.4, 0.8), clusters=(4, 10, 20), replicates=80),
    },
    trial=trial,
    down=("share_between_clusters",),
    across="clusters",
    panels=[
        (IGNORED, POOLED),
        (IGNORED, "coverage"),
        (PLUG_IN, POOLED),
        (ADAPTIVE, POOLED),
        (ADAPTIVE, f"{ERROR} over {IGNORED}"),
        (VERDICT, "diverges"),
    ],
    references=(IGNORED,),
)
STUDY = cause_study(
    {"clusters": MAP},
    name="clusters",
    title="Ignoring clusters",
    aim="Map what taking clustered estimates for independent does to the pooled value and to each unit.",
    data=f"{UNITS} normal estimates in equal clusters. The true values have variance 1, a share of it between "
    f"clusters. The typical standard error is 1, and the largest precision is {IMBALANCE} times the smallest.",
    methods="reml with the clusters ignored; and compare with --cluster, for its plug-in (reml), exact, adaptive and "
    "verdict.",
    measures="Coverage and bias of the pooled value; the units' squared error and coverage; and how often the verdict "
    "diverges.",
)

if __name__ == "__main__":
    main(__file__)
