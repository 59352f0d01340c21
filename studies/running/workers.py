"""Compute cells on local cores or on a Dask cluster, handing each back as soon as it ends."""

import queue
import sys
import warnings
from collections.abc import Generator
from typing import Any

import joblib

from shrinklab.analytic.base import InputError
from shrinklab.studies.running.cells import Outcome, Problem, Task, compute

CONNECT_SECONDS = 10
QUIET_SECONDS = 3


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
        finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
        for future in futures:
            future.add_done_callback(finished.put)
        while futures:
            future = _next_finished(finished, client, scheduler)
            task = futures.pop(future)
            try:
                yield future.result()
            except Exception as error:  # the worker died, or lacks shrinklab
                yield Outcome(task.key, problem=Problem.of(error, f"Cell {task}"))


def _next_finished(finished: queue.SimpleQueue[Any], client: Any, scheduler: str) -> Any:
    """Waits on an empty cluster too: an adaptive one starts workers only once it has tasks."""
    was_empty = False
    while True:
        try:
            return finished.get(timeout=QUIET_SECONDS)
        except queue.Empty:
            is_empty = client.status == "running" and not client.nthreads()
        if is_empty and not was_empty:
            advice = f"Waiting for one: start it with `dask worker {scheduler}`, or press Ctrl-C."
            print(f"The Dask scheduler has no workers. {advice}", file=sys.stderr)
        was_empty = is_empty
