"""Run tasks on local cores or on a Dask cluster, handing each result back as soon as it is ready."""

import queue
import sys
import warnings
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from shrinklab.analytic.base import InputError

CONNECT_SECONDS = 10
QUIET_SECONDS = 3


@dataclass(frozen=True)
class Workers:
    """So many local processes, by default one for each core; or those of the Dask scheduler at an address."""

    count: int | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if self.count is not None and self.scheduler is not None:
            raise InputError("Give --workers or --scheduler, not both: a cluster has its own workers.")
        if self.count is not None and not (isinstance(self.count, Integral) and self.count >= 1):
            raise InputError(f"--workers must be a whole number of at least 1, not {self.count!r}.")

    def run[Task, Done](
        self,
        work: Callable[[Task], Done],
        tasks: Sequence[Task],
        lost: Callable[[Task, Exception], Done],
    ) -> Generator[Done]:
        """In any order. `lost` stands in for the result of a task that failed on a cluster."""
        if self.scheduler is None:
            return _on_cores(work, tasks, self.count)
        return _on_cluster(work, tasks, self.scheduler, lost)


def _on_cores[Task, Done](
    work: Callable[[Task], Done], tasks: Sequence[Task], workers: int | None
) -> Generator[Done]:
    """One worker runs in this process."""
    import joblib

    count = max(1, min(workers or joblib.cpu_count(), len(tasks)))
    pool = joblib.Parallel(count, return_as="generator_unordered", batch_size=1, max_nbytes=None)
    with warnings.catch_warnings():
        # joblib replaces a worker that has grown, as one does on importing PyMC. No task is lost.
        warnings.filterwarnings("ignore", "A worker stopped while some jobs")
        yield from pool(joblib.delayed(work)(task) for task in tasks)


def _on_cluster[Task, Done](
    work: Callable[[Task], Done],
    tasks: Sequence[Task],
    scheduler: str,
    lost: Callable[[Task, Exception], Done],
) -> Generator[Done]:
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
            client.submit(work, task, pure=False, priority=-rank): task for rank, task in enumerate(tasks)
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
                yield lost(task, error)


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
