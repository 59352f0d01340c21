"""Compute cells on local cores or on a Dask cluster, handing each back as soon as it ends."""

import warnings
from collections.abc import Generator

import joblib

from shrinklab.analytic.base import InputError
from shrinklab.studies.running.cells import Outcome, Problem, Task, compute

CONNECT_SECONDS = 10


def on_cores(tasks: list[Task], workers: int | None) -> Generator[Outcome]:
    """One worker runs in this process; by default there is one for each core."""
    count = max(1, min(workers or joblib.cpu_count(), len(tasks)))
    pool = joblib.Parallel(count, return_as="generator_unordered", batch_size=1)
    with warnings.catch_warnings():
        # joblib replaces a worker that has grown, as one does on importing PyMC. No cell is lost.
        warnings.filterwarnings("ignore", "A worker stopped while some jobs")
        yield from pool(joblib.delayed(compute)(task) for task in tasks)


def on_cluster(tasks: list[Task], scheduler: str) -> Generator[Outcome]:
    """The cluster's workers need shrinklab, but no access to the output folder."""
    try:
        import distributed
    except ImportError as error:
        raise InputError("--scheduler needs Dask: install shrinklab with its 'dask' extra.") from error
    try:
        client = distributed.Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {scheduler}: {error}") from error
    with client:
        futures = {
            client.submit(compute, task, pure=False, priority=-rank): task for rank, task in enumerate(tasks)
        }
        for future in distributed.as_completed(futures, loop=client.loop):
            task = futures.pop(future)
            try:
                yield future.result()
            except Exception as error:  # the worker died, or lacks shrinklab
                yield Outcome(task.key, problem=Problem.of(error, f"Cell {task}"))
