"""Two arms' counts: what the normal approximation to a log odds ratio costs as events grow rare."""

from collections.abc import Mapping

import numpy as np
from scipy import special

from shrinklab.analytic.base import Array
from shrinklab.analytic.hyperprior import DEFAULT, Hyperprior
from shrinklab.analytic.kernels import Bell
from shrinklab.analytic.likelihoods.base import UnitLikelihood
from shrinklab.comparison.causes import LIKELIHOOD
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
from shrinklab.studies.divergence.scoring import EXACT
from shrinklab.studies.study import Cell, grid
from shrinklab.tables.table import Table

MU, TAU, CONTROLS = 0.5, 0.3, 200
SCATTER = 0.4  # the sd between trials of log size, and of the control arm's log odds
TREATED = {"equal arms": 1, "arms 3 to 1": 3}
# An effect that falls on the treated alone adds to its trial's total events, unless the controls' risk makes up for it.
RELATED, UNRELATED = "rise with the effect", "unrelated to the effect"
HYPERPRIORS = {"default hyperprior": DEFAULT, "half-normal(0.5)": Hyperprior("half-normal", (0.5,))}
KNOWN, BIAS = "spread known", "pooled bias"
# The pooled value and the spread, on a grid that holds the posterior of 30 to 400 trials.
MUS, TAUS = np.arange(-1.5, 4.5, 0.05), np.geomspace(0.005, 8, 30)


def draw(cell: Cell, rng: np.random.Generator) -> tuple[Table, Array]:
    """A table, and its trials' true log odds ratios."""
    count = cell["trials"]
    sizes = np.outer([TREATED[cell["arms"]], 1], np.rint(CONTROLS * rng.lognormal(0, SCATTER, count))).astype(
        int
    )
    control = rng.normal(special.logit(cell["control_events"] / CONTROLS), SCATTER, count)
    truth = rng.normal(np.full(count, MU), TAU)
    if cell.get("totals") == UNRELATED:
        control -= np.log((sizes[0] * np.exp(truth) + sizes[1]) / (sizes[0] * np.exp(MU) + sizes[1]))
    events = rng.binomial(sizes, special.expit([control + truth, control]))
    columns = {"events1": events[0], "n1": sizes[0], "events2": events[1], "n2": sizes[1]}
    return read(columns, "normal", measure="odds-ratio"), truth


def plug_in_trial(cell: Cell, rng: np.random.Generator) -> Mapping[str, Measures]:
    source, truth = draw(cell, rng)
    fit = Fit(source, source.data.plug_in, SamplingSettings())
    return {PLUG_IN: against_truth(fit, truth) | of_pooled(fit, MU)}


def whole_trial(cell: Cell, rng: np.random.Generator) -> Mapping[str, Measures]:
    source, truth = draw(cell, rng)
    result = compared(source, rng)
    found = {name: against_truth(fit, truth) | of_pooled(fit, MU) for name, fit in main_fits(result).items()}
    return found | {VERDICT: of_verdict(result, LIKELIHOOD)}


def pooled_medians(data: UnitLikelihood) -> dict[str, float]:
    """Under the standard population, by hyperprior. One grid serves all, far faster than `exact` would."""
    (rows, counts), taus = data.collapsed(), np.append(TAUS, TAU)
    priors = Bell(*(each.reshape(1, 1, -1) for each in np.meshgrid(MUS, taus)))
    logs = (counts @ rows.log_marginal(priors, slice(None))[0]).reshape(len(taus), -1)
    likelihood, u = np.exp(logs - logs.max()), 2 * (data.log_reference - np.log(TAUS))
    densities = {
        name: np.exp(prior.log_density(u, data.log_reference)) @ likelihood[:-1]
        for name, prior in HYPERPRIORS.items()
    }
    return {
        name: float(np.interp(density.sum() / 2, density.cumsum() - density / 2, MUS))
        for name, density in (densities | {KNOWN: likelihood[-1]}).items()
    }


def hyperprior_trial(cell: Cell, rng: np.random.Generator) -> Mapping[str, Measures]:
    data = draw(cell, rng)[0].exact_data
    assert isinstance(data, UnitLikelihood)
    return {name: {BIAS: median - MU} for name, median in pooled_medians(data).items()}


POOLED, EVENTS = ("pooled coverage", BIAS), (0.5, 2, 10)
TRIALS, RAREST = (5, 30, 100), {"arms": "arms 3 to 1", "control_events": EVENTS[0]}
MAPS = {
    "approximation": CauseMap(
        caption="The plug-in alone.",
        design={
            "quick": grid(arms=TREATED, trials=(5, 30), control_events=EVENTS, replicates=10),
            "full": grid(arms=TREATED, trials=TRIALS, control_events=EVENTS, replicates=100),
        },
        trial=plug_in_trial,
        down=("arms", "trials"),
        across="control_events",
        panels=[(PLUG_IN, measure) for measure in POOLED],
        references=(),
    ),
    "likelihood": CauseMap(
        caption="Beside the exact likelihood, on fewer tables, as each takes seconds.",
        design={
            "quick": grid(arms="arms 3 to 1", trials=5, control_events=EVENTS, replicates=3),
            "full": grid(**RAREST, trials=TRIALS, replicates=45)
            + grid(arms="arms 3 to 1", control_events=EVENTS[-1], trials=TRIALS, replicates=15),
        },
        trial=whole_trial,
        down=("arms", "trials"),
        across="control_events",
        panels=[
            *((method, measure) for measure in POOLED for method in (PLUG_IN, ADAPTIVE)),
            (ADAPTIVE, f"{ERROR} over {EXACT}"),
            (VERDICT, "diverges"),
        ],
        references=(EXACT,),
    ),
    "bias": CauseMap(
        caption="What biases the exact likelihood's pooled value, with the rarest events and arms of 3 to 1.",
        design={
            "quick": grid(**RAREST, totals=(RELATED, UNRELATED), trials=30, replicates=3),
            "full": grid(**RAREST, totals=(RELATED, UNRELATED), trials=(30, 100, 400), replicates=120),
        },
        trial=hyperprior_trial,
        down=("totals",),
        across="trials",
        panels=[(name, BIAS) for name in (*HYPERPRIORS, KNOWN)],
        references=(),
    ),
}
STUDY = cause_study(
    MAPS,
    name="rare_events",
    title="The normal approximation, with rare events",
    aim="Map where taking log odds ratios as normal biases a meta-analysis, and whether the exact likelihood helps.",
    data=f"Trials with about {CONTROLS} controls, who expect the given number of events, and as many or three times "
    f"as many treated. True log odds ratios are normal with mean {MU} and sd {TAU}. Log sizes and the controls' log "
    f"odds vary with sd {SCATTER}. A larger effect gives a trial more events, except in the bias cells whose totals "
    "are unrelated to it: there the controls' risk makes up for it.",
    methods="The plug-in (reml) and exact use the normal likelihood, adding 0.5 to "
    "sparse trials; adaptive uses the exact one. A table that compare refuses, for having under two trials with "
    "events, counts as a failure. The bias cells take the exact likelihood and the standard population, on a grid.",
    measures="Coverage and bias of the pooled log odds ratio; squared error and coverage of the trials' own; and how "
    "often the verdict diverges.",
)

if __name__ == "__main__":
    main(__file__)
