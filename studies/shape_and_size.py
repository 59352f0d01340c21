"""What the standard population costs when the truth has another shape or a trend with size, and the reverse."""

from collections.abc import Mapping

import numpy as np

from shrinklab.analytic.likelihoods.base import UnitLikelihood
from shrinklab.comparison.causes import SHAPE, SIZE
from shrinklab.studies import beta_binomial, normal_normal, poisson
from shrinklab.studies.causes.cause_maps import CauseMap, cause_study
from shrinklab.studies.causes.trials import (
    ADAPTIVE,
    BLAMES_MODEL,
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
from shrinklab.studies.divergence.populations import OWN_SHAPE, TRUE_SHAPES
from shrinklab.studies.divergence.scenarios import TrendScenario
from shrinklab.studies.divergence.scoring import EXACT, ORACLE
from shrinklab.studies.divergence.sweeps import OTHER_SHAPES
from shrinklab.studies.study import Cell, grid

SWEEPS = {script.SWEEP.family: script.SWEEP for script in (normal_normal, beta_binomial, poisson)}
UNITS, COUNTS, USUAL_SHRINKAGE = (10, 50, 300), ("binomial", "poisson"), 0.3
TABLES, COUNT_TABLES = 40, 20  # in a cell; counts take two to four times as long to fit
OVER_ORACLE, OVER_EXACT, EXTREME = f"{ERROR} over {ORACLE}", f"{ERROR} over {EXACT}", "extreme coverage"


def trial(cell: Cell, rng: np.random.Generator) -> Mapping[str, Measures]:
    sweep = SWEEPS[cell["family"]]
    cell = {"shape": OWN_SHAPE, "shrinkage": USUAL_SHRINKAGE, "correlation": 0.0} | sweep.base | cell
    scenario, cause = sweep.scenario(cell, rng), None if cell["shape"] == OWN_SHAPE else SHAPE
    design = scenario.design
    assert isinstance(design, UnitLikelihood)
    if cell["correlation"]:
        cause = SIZE
        scenario = TrendScenario(
            design, cell["shrinkage"], mean=scenario.mean, correlation=cell["correlation"]
        )
    batch = scenario.draw(1, rng)
    assert isinstance(batch.data, UnitLikelihood)
    result = compared(
        read({name: batch.data.arrays[name][0] for name in design.columns}, cell["family"]), rng
    )
    truth, best, doubt = batch.truth[0], batch.oracle.mean[0], batch.oracle.sd[0] ** 2
    extreme = np.abs(best - scenario.mean).argmax(keepdims=True)
    found: dict[str, Measures] = {ORACLE: {ERROR: doubt.mean()}, VERDICT: of_verdict(result, cause)}
    for method, fit in main_fits(result).items():
        # Expectations under the oracle's posterior have far less Monte Carlo error than the simulated truth gives.
        lower, upper = fit.estimate.answer.take(extreme).interval()
        known = batch.oracle.take(extreme)
        found[method] = against_truth(fit, truth) | {
            ERROR: np.mean(doubt + (fit.estimate.mean - best) ** 2),
            EXTREME: (known.cdf(upper) - known.below(lower)).item(),
        }
    return found


def departure(
    caption: str, factor: str, levels: tuple[object, ...], for_poisson: tuple[object, ...]
) -> CauseMap:
    """Proportions are the slowest to fit, and get only the last level."""
    design = {
        "quick": grid(family="normal", **{factor: levels}, units=(10, 100), replicates=3),
        "full": grid(family="normal", **{factor: levels}, units=UNITS, replicates=TABLES)
        + grid(family="poisson", **{factor: for_poisson}, units=UNITS, replicates=COUNT_TABLES)
        + grid(family="binomial", **{factor: levels[-1]}, units=UNITS, replicates=COUNT_TABLES),
    }
    panels = [(method, measure) for measure in (OVER_ORACLE, EXTREME) for method in (PLUG_IN, ADAPTIVE)]
    return CauseMap(
        caption=caption,
        design=design,
        trial=trial,
        down=("family", factor),
        across="units",
        panels=[*panels, (ADAPTIVE, OVER_EXACT), (VERDICT, NAMED)],
        references=(ORACLE, EXACT),
    )


MAPS = {
    "standard": CauseMap(
        caption="The standard model is true.",
        design={
            "quick": grid(family=SWEEPS, shrinkage=USUAL_SHRINKAGE, units=(10, 100), replicates=2),
            "full": grid(family="normal", shrinkage=(0.3, 0.7, 0.95), units=UNITS, replicates=TABLES)
            + grid(family=COUNTS, shrinkage=(0.3, 0.95), units=UNITS, replicates=COUNT_TABLES),
        },
        trial=trial,
        down=("family", "shrinkage"),
        across="units",
        panels=[
            (ADAPTIVE, OVER_EXACT),
            (ADAPTIVE, "coverage"),
            (VERDICT, "diverges"),
            (VERDICT, BLAMES_MODEL),
        ],
        references=(ORACLE, EXACT),
    ),
    "shape": departure("The true population has another shape.", "shape", OTHER_SHAPES, OTHER_SHAPES),
    "trend": departure("True values are correlated with log size.", "correlation", (0.3, 0.6), (0.6,)),
}
STUDY = cause_study(
    MAPS,
    name="shape_and_size",
    title="The population's shape, and a trend with size",
    aim="Map what a wrong shape or an ignored trend costs, and what adaptive costs when there is neither.",
    data="The designs of normal_normal, beta_binomial and poisson. The shape and trend cells keep the variance of a "
    f"true shrinkage of {USUAL_SHRINKAGE}. The shapes: "
    + "; ".join(f"{shape} ({TRUE_SHAPES[shape]})" for shape in OTHER_SHAPES)
    + ". The trend is straight in log size.",
    methods="Each table goes through compare: the usual plug-in, exact, adaptive and the verdict. The oracle knows "
    "the true population.",
    measures="Coverage of 95% intervals. Squared error, and coverage of the unit that the oracle puts farthest from "
    "the mean, both as expected under the oracle's posterior. How often the verdict diverges, is turned by size or "
    "shape, and gives each cause as the main one.",
)

if __name__ == "__main__":
    main(__file__)
