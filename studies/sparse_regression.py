"""What ridge costs when few predictors matter, and what allowing for that costs when all of them do."""

from collections.abc import Mapping

import numpy as np

from shrinklab.comparison.causes import SHAPE
from shrinklab.studies.causes.cause_maps import CauseMap, cause_study
from shrinklab.studies.causes.trials import (
    ADAPTIVE,
    ERROR,
    NAMED,
    PLUG_IN,
    VERDICT,
    Measures,
    against_truth,
    compared,
    main_fits,
    of_verdict,
    read,
)
from shrinklab.studies.commands import main
from shrinklab.studies.divergence.scenarios import chained_predictors
from shrinklab.studies.divergence.scoring import EXACT
from shrinklab.studies.study import Cell, grid

ROWS, CORRELATION, SIGNAL_VARIANCE = 100, 0.5, 3.0
LASSO, REAL = "lasso", "coverage of real coefficients"


def trial(cell: Cell, rng: np.random.Generator) -> Mapping[str, Measures]:
    count = cell["predictors"]
    real, truth = rng.choice(count, round(cell["share_real"] * count), replace=False), np.zeros(count)
    truth[real] = rng.normal(0, np.sqrt(SIGNAL_VARIANCE / len(real)), len(real))
    predictors = chained_predictors(ROWS, count, CORRELATION, rng)
    columns = {f"x{place}": values for place, values in enumerate(predictors.T)}
    result = compared(read(columns | {"y": rng.normal(predictors @ truth)}, "ridge"), rng, also=[LASSO])
    found = {
        name: against_truth(fit, truth) | {REAL: fit.estimate.covers(truth)[real].mean()}
        for name, fit in main_fits(result).items()
    }
    lasso = {ERROR: against_truth(result.fits[LASSO], truth)[ERROR]}
    return found | {LASSO: lasso, VERDICT: of_verdict(result, SHAPE)}


MAP = CauseMap(
    caption=f"Regressions with {ROWS} rows.",
    design={
        "quick": grid(share_real=(0.05, 1.0), predictors=(20, 100), replicates=2),
        "full": grid(share_real=(0.05, 0.25, 1.0), predictors=(20, 100, 300), replicates=30),
    },
    trial=trial,
    down=("share_real",),
    across="predictors",
    panels=[
        (ADAPTIVE, f"{ERROR} over {EXACT}"),
        (ADAPTIVE, f"{ERROR} over {LASSO}"),
        (PLUG_IN, REAL),
        (ADAPTIVE, REAL),
        (PLUG_IN, f"{ERROR} over {EXACT}"),
        (VERDICT, NAMED),
    ],
    references=(EXACT, LASSO),
)
STUDY = cause_study(
    {"sparsity": MAP},
    name="sparse_regression",
    title="Regressions in which few predictors matter",
    aim="Map what ridge's one normal population costs as coefficients grow sparse, against adaptive and the lasso.",
    data=f"{ROWS} rows of normal predictors, with neighbours correlated {CORRELATION}. A share of the coefficients, "
    f"chosen at random, are normal; the rest are 0. The signal has on average {SIGNAL_VARIANCE:g} times the noise's "
    "variance. With a share of 1, ridge's model is true.",
    methods="Each table goes through compare: the plug-in (ml), exact, the cross-validated lasso, adaptive and the "
    "verdict.",
    measures="The coefficients' squared error; the coverage of 95% intervals, overall and for those that are not 0; "
    "and how often the verdict diverges, and gives the shape as the main cause.",
)

if __name__ == "__main__":
    main(__file__)
