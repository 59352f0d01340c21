"""Share many small jobs among workers, once it is clear that starting them will pay."""

import time
import warnings
from collections.abc import Callable, Mapping
from concurrent.futures import BrokenExecutor
from contextlib import closing
from functools import partial
from itertools import batched
from typing import NoReturn

from shrinklab.analytic.base import InputError
from shrinklab.comparison.crashes import CrashWarning
from shrinklab.studies.running.workers import Workers

# A worker takes a few seconds to start. A batch is long beside its sending, and short enough to show progress.
WORTH_SHARING_SECONDS, _BATCH_SECONDS = 8.0, 1.0


def share[Job, Done](
    work: Callable[[Job], Done], jobs: Mapping[str, Job], workers: Workers, count_done: Callable[[int], None]
) -> dict[str, Done]:
    """The result of each job, by name and in order. It is the same wherever the job ran."""
    waiting, done, seconds = list(jobs)[::-1], dict[str, Done](), 0.0
    # The first job also pays for imports, so only a later one shows the pace.
    while waiting and (len(done) < 2 or not _worth_sharing(workers, seconds * len(waiting))):
        count_done(len(done))
        name, started = waiting.pop(), time.perf_counter()
        done[name] = work(jobs[name])
        seconds = time.perf_counter() - started
    if waiting:
        size = max(1, min(int(_BATCH_SECONDS / seconds), len(waiting) // 8))
        batches = [{name: jobs[name] for name in names} for names in batched(reversed(waiting), size)]
        try:
            with closing(workers.run(partial(_each, work), batches, _lost)) as stream:
                for results in stream:
                    done |= results
                    count_done(len(done))
        except BrokenExecutor:
            raise InputError("A worker died, perhaps for lack of memory. Try --workers 1.") from None
    return {name: done[name] for name in jobs}


def _worth_sharing(workers: Workers, seconds_left: float) -> bool:
    return workers.scheduler is not None or (workers.count != 1 and seconds_left > WORTH_SHARING_SECONDS)


def _each[Job, Done](work: Callable[[Job], Done], jobs: dict[str, Job]) -> dict[str, Done]:
    with warnings.catch_warnings(action="ignore", category=CrashWarning):  # the results record each crash
        return {name: work(job) for name, job in jobs.items()}


def _lost(jobs: object, error: Exception) -> NoReturn:
    if isinstance(error, InputError):
        raise error
    raise InputError(f"The cluster failed on some groups ({type(error).__name__}: {error}).") from error
