"""Full Bayes beside the unit-level PyMC model, with the same priors and nutpie."""

import time
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from harness import Timed, isolated, ratio_heading, ratio_row, timed

from tables import Size, arrays, case_name, table

# What pm.sample does by default with nutpie on two cores.
TEXTBOOK = {"chains": 2, "draws": 1000, "tune": 400, "target_accept": 0.8, "retry": False}
FORMS = {"normal": ("centred", "non-centred"), "ridge": ("centred", "non-centred")}
CASES: list[tuple[str, Size, float]] = [
    *((family, 8, 1) for family in ("normal", "binomial", "poisson")),
    ("ridge", (30, 8), 1),
    ("normal", 10_000, 30),
    ("binomial", 10_000, 500),
    ("poisson", 10_000, 500),
    ("ridge", (5000, 200), 1000),
]


def data_of(family: str, size: Size) -> Any:
    from shrinklab.analytic import FAMILIES

    return FAMILIES[family](**arrays(family, size))


def sample(compiled: Any, sampler: Any, seed: int, data: Any) -> Any:
    """Neither side is charged for diagnostics beyond the spread's."""
    from shrinklab.analytic.families import conjugate
    from shrinklab.studies.sampler_tools.model_trials import sample_checking

    return sample_checking(compiled, sampler, seed, [conjugate(data).spread.name])


def lowest_ess(run: Any, data: Any) -> float:
    from arviz_stats.base import array_stats

    from shrinklab.analytic.families import conjugate

    names = conjugate(data).names
    return min(float(array_stats.ess(run.draws(name))) for name in names if name in run.trace["posterior"])


def textbook(family: str, size: Size, form: str) -> Timed:
    """Build, compile with a warm cache, sample and summarise."""
    import nutpie

    from shrinklab.models import Sampler, unit_level_model

    data = data_of(family, size)
    nutpie.compile_pymc_model(unit_level_model(data, centred=form == "centred"))
    started = time.perf_counter()
    compiled = nutpie.compile_pymc_model(unit_level_model(data, centred=form == "centred"))
    run = sample(compiled, Sampler(**TEXTBOOK), 0, data)
    theta = run.draws("theta")
    summary = theta.mean(axis=(0, 1)), theta.std(axis=(0, 1)), np.quantile(theta, [0.025, 0.975], axis=(0, 1))
    seconds = time.perf_counter() - started
    return Timed(seconds, {"mean": summary[0], "per_1000": 1000 * run.seconds / lowest_ess(run, data)})


@cache
def textbook_runs(family: str, size: Size) -> dict[str, Timed]:
    return {form: isolated(textbook, family, size, form) for form in FORMS.get(family, ("centred",))}


def collapsed(family: str, size: Size) -> Timed:
    """Seconds per 1,000 effective draws, counting everything between the arrays and the draws but compiling."""
    from shrinklab.analytic import FAMILIES, Hyperprior
    from shrinklab.analytic.families import conjugate
    from shrinklab.analytic.inference import exact
    from shrinklab.models import Sampler, collapsed, fit

    given, found = arrays(family, size), fit(data_of(family, size), "mcmc")
    costs = []
    for seed in range(5):
        started = time.perf_counter()
        data = FAMILIES[family](**given)
        compiled = collapsed.compiled(exact.integrate_hyperparameters(conjugate(data), Hyperprior()))
        prepared = time.perf_counter() - started
        run = sample(compiled, Sampler(), seed, data)
        costs.append(1000 * (prepared + run.seconds) / lowest_ess(run, data))
    return Timed(float(np.median(costs)), (found.mean, found.sd))


def whole_call(family: str, size: Size) -> Timed:
    import shrinklab

    frame = table(family, size)
    return timed(lambda: tuple(shrinklab.shrink(frame, family, "exact").table[["mean", "sd"]].to_numpy().T))


def gap(ours: Timed, theirs: Timed) -> float:
    mean, sd = ours.answer
    return float(np.sqrt(np.mean(((theirs.answer["mean"] - mean) / sd) ** 2)))


def mcmc() -> None:
    ratio_heading(
        "`mcmc`: time per 1,000 effective draws of the slowest hyperparameter (answers: rms over units)"
    )
    for family, size, target in CASES:
        form, peer = min(textbook_runs(family, size).items(), key=lambda run: run[1].answer["per_1000"])
        ours, theirs = isolated(collapsed, family, size), replace(peer, seconds=peer.answer["per_1000"])
        ratio_row(case_name(family, size), ours, form, theirs, target, gap(ours, peer), 0.2, " sd")


def exact() -> None:
    ratio_heading("`exact`: the whole call, from a DataFrame to intervals (answers: rms over units)")
    for family, size, _ in CASES:
        form, peer = min(textbook_runs(family, size).items(), key=lambda run: run[1].seconds)
        ours = isolated(whole_call, family, size)
        ratio_row(case_name(family, size), ours, form, peer, 100, gap(ours, peer), 0.2, " sd")


def replicate_by_quadrature(family: str, size: Size) -> Timed:
    from shrinklab.analytic import fit

    design, rng, count = data_of(family, size), np.random.default_rng(0), 200
    found = fit(design, "exact")
    truth = found.draw(count, rng).T
    result = timed(lambda: fit(design.simulate(truth, rng), "exact").covers(truth).mean())
    return Timed(result.seconds / count, (found.mean, found.sd))


def replicate_by_nuts(family: str, size: Size) -> Timed:
    """Four chains on one core, as in a study's worker, with no cost for swapping the data."""
    import nutpie

    from shrinklab.models import Sampler, unit_level_model

    data, sampler = data_of(family, size), Sampler(**TEXTBOOK | {"chains": 4, "cores": 1})
    compiled = nutpie.compile_pymc_model(unit_level_model(data))
    runs = [sample(compiled, sampler, seed, data) for seed in range(5)]
    return Timed(
        float(np.median([run.seconds for run in runs])), {"mean": runs[0].draws("theta").mean(axis=(0, 1))}
    )


def replicates() -> None:
    ratio_heading("A study replicate: simulate, fit `exact`, score coverage (answers: rms over units)")
    for family, size, target in (
        ("normal", 20, 500),
        ("binomial", 20, 50),
        ("poisson", 20, 50),
        ("ridge", (60, 20), 50),
    ):
        ours, peer = (isolated(side, family, size) for side in (replicate_by_quadrature, replicate_by_nuts))
        ratio_row(case_name(family, size), ours, "nutpie refit", peer, target, gap(ours, peer), 0.2, " sd")
