"""Run NUTS through nutpie, and check the run."""

import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import nutpie
import xarray as xr

from shrinklab.analytic.base import Array
from shrinklab.models.checks import Diagnostics, diagnose
from shrinklab.models.settings import Sampler

_STRICT_TARGET = 0.995
_RETRY_THINNING = 3


@dataclass(frozen=True)
class Run:
    """One table's draws, as an ArviZ DataTree, and their checks."""

    trace: xr.DataTree
    diagnostics: Diagnostics
    seconds: float  # of tuning and sampling, without compiling

    def draws(self, name: str) -> Array:
        """As (chain, draw, ...)."""
        return self.trace["posterior"][name].to_numpy()


def sample(compiled: Any, sampler: Sampler, seed: int, unchecked: tuple[str, ...] = ()) -> Run:
    """Sample, and check every variable but those `unchecked`.

    After a failure: longer, and with smaller steps if it diverged.
    """
    run = _sample_once(compiled, sampler, seed, unchecked, thinning=1)
    if run.diagnostics.passed or not sampler.retry:
        return run
    target = (
        max(sampler.target_accept, _STRICT_TARGET) if run.diagnostics.divergences else sampler.target_accept
    )
    stricter = replace(sampler, target_accept=target, tune=2 * sampler.tune)
    run = _sample_once(compiled, stricter, seed, unchecked, _RETRY_THINNING)
    return replace(run, diagnostics=replace(run.diagnostics, retried=True))


def _sample_once(
    compiled: Any, sampler: Sampler, seed: int, unchecked: tuple[str, ...], thinning: int
) -> Run:
    started = time.perf_counter()
    # nutpie's blocking call would swallow Ctrl-C and hand back a short trace.
    running = nutpie.sample(
        compiled,
        chains=sampler.chains,
        draws=sampler.draws * thinning,
        tune=sampler.tune,
        target_accept=sampler.target_accept,
        cores=sampler.cores,
        seed=int(np.random.SeedSequence(seed).generate_state(1)[0]),
        save_warmup=False,
        progress_bar=False,
        blocking=False,
    )
    try:
        trace = running.wait()
    except (KeyboardInterrupt, SystemExit):
        running.cancel()
        raise
    seconds = time.perf_counter() - started
    diverging = trace["sample_stats"]["diverging"].to_numpy()  # of every draw, kept or not
    trace = trace.isel(draw=slice(None, None, thinning)).map_over_datasets(_renumbered)
    variables = {
        name: values.to_numpy() for name, values in trace["posterior"].items() if name not in unchecked
    }
    return Run(
        trace, diagnose(variables, diverging, (sampler.chains, sampler.draws), sampler.target_accept), seconds
    )


def _renumbered(group: xr.Dataset) -> xr.Dataset:
    """Thinning leaves gaps in the draws' numbers, and ArviZ aligns groups by them."""
    return group.assign_coords(draw=np.arange(group.sizes["draw"])) if "draw" in group.dims else group
