"""Sample the prior of unknown shape. In a large table, a few hundred reweighted rows stand for all."""

from dataclasses import replace
from functools import partial

import numpy as np

from shrinklab.analytic.base import Array
from shrinklab.analytic.likelihoods.base import NaturalLikelihood
from shrinklab.analytic.numerics.arrays import evenly_weighted
from shrinklab.analytic.numerics.standing_for import few_standing_for
from shrinklab.analytic.populations.flexible import N_COMPONENTS, components
from shrinklab.analytic.populations.free_form import FreeForm, relative_likelihoods
from shrinklab.models import flexible, sampling
from shrinklab.models.compiling import compiled_with
from shrinklab.models.parts import Inputs
from shrinklab.models.sampling import Run
from shrinklab.models.settings import Sampler

MOST_ROWS_AS_THEY_ARE = 500
# The sd, over the draws, of the error in the log-likelihood. No posterior mean moves by more, in its own sds.
MOST_ERROR = 0.05
_PILOT = Sampler(chains=2, draws=300, tune=300, target_accept=0.8, retry=False)
_PROBES = 400


def sample(table: NaturalLikelihood, sampler: Sampler, seed: int) -> Run:
    """If the few rows prove not to be as good as all, the whole table is sampled."""
    whole = flexible.inputs(table)
    if len(whole["row_counts"]) > MOST_ROWS_AS_THEY_ARE:
        rows, counts = table.binned()
        rough = {
            "likelihoods": relative_likelihoods(rows, components(table)[0], slice(None))[0],
            "row_counts": counts,
        }
        pilot = _run(whole | rough, replace(_PILOT, cores=sampler.cores), seed)
        if pilot.diagnostics.complete and (few := _fewer_rows(whole, _probes(pilot), seed)):
            run = _run(few, sampler, seed)
            if likelihood_error(whole, few, _probes(run)) <= MOST_ERROR:
                return run
    return _run(whole, sampler, seed)


def _run(values: Inputs, sampler: Sampler, seed: int) -> Run:
    compiled = compiled_with(FreeForm, partial(flexible.build, values), values)
    return sampling.sample(compiled, sampler, seed, flexible.INTERCHANGEABLE)


def _probes(run: Run) -> Array:
    """Evenly spaced draws of the weights, as (components, draws)."""
    weights = run.draws("weights").reshape(-1, N_COMPONENTS)
    return weights[evenly_weighted(np.ones(len(weights)), _PROBES)].T


def _fewer_rows(whole: Inputs, probes: Array, seed: int) -> Inputs | None:
    """Rows and counts that give the whole table's log-likelihood at the `probes`, up to a constant."""
    logs, total = np.log(probes.T @ whole["likelihoods"].T), whole["row_counts"].sum()
    logs -= logs.mean(axis=0)
    few = few_standing_for(
        logs,
        whole["row_counts"] / total,
        np.random.default_rng([seed, 3]),
        pool_sizes=(2000, 8000),
        negligible=MOST_ERROR / total,
        tolerance=MOST_ERROR / total,
    )
    return few and whole | {"likelihoods": whole["likelihoods"][few[0]], "row_counts": total * few[1]}


def likelihood_error(whole: Inputs, few: Inputs, probes: Array) -> float:
    exact, rough = (each["row_counts"] @ np.log(each["likelihoods"] @ probes) for each in (whole, few))
    return float(np.std(exact - rough))
