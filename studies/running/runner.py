"""Run a study: plan its cells, reuse the finished ones, compute the rest, and publish the results."""

import os
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import pandas as pd
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from shrinklab.analytic.base import InputError
from shrinklab.output.termination import exit_on_sigterm
from shrinklab.studies.running import cells, loading, pages
from shrinklab.studies.running.cells import Outcome, Problem, Task
from shrinklab.studies.running.selection import Selection
from shrinklab.studies.running.workers import Workers
from shrinklab.studies.study import RESULT_COLUMNS, Study

SAVED_CELLS = ".cells"


class StudyFailed(RuntimeError):
    """Cells or figures raised, or one of the study's checks failed. The rest has been written, and says so."""

    def __init__(self, problems: list[Problem], report: Path, failed_checks: Sequence[str] = ()) -> None:
        lines = [problem.summary for problem in problems[:5]]
        if len(problems) > len(lines):
            lines.append(f"and {len(problems) - len(lines)} more.")
        opening = (
            f"The study is incomplete; {report} has the tracebacks."
            if problems
            else f"A check failed; see {report}."
        )
        super().__init__("\n".join([opening, *lines, *failed_checks]))
        self.problems = problems


@exit_on_sigterm()
def run_study(
    name: str | Path,
    *,
    size: str = "quick",
    out: str | Path = Path("results/studies"),
    workers: int | None = None,
    scheduler: str | None = None,
    seed: int = 0,
    only: Sequence[str] = (),
    units: Sequence[int] = (),
    shrinkages: Sequence[float] = (),
) -> pd.DataFrame:
    """Run a study, or resume it, and write ``out/NAME`` and ``out/index.html``.

    Parameters
    ----------
    name
        One of `shrinklab.studies.STUDIES`, or the path of a script that defines ``STUDY``.
    size
        "quick" or "full".
    out
        Parent of the study's folder.
    workers
        Local processes; by default one for each core.
    scheduler
        Address of a running Dask scheduler, to use instead of local processes.
    seed
        With the code, it decides the table; `workers`, `scheduler` and interruptions do not.
    only
        Run only these kinds of cell.
    units, shrinkages
        Run only the study's map, over these values.

    Returns
    -------
    DataFrame
        The contents of ``table.csv``.

    Raises
    ------
    StudyFailed
        If a cell or a figure raised or a check failed, after writing everything else.
    """
    pool = Workers(workers, scheduler)
    reference, out = loading.locate(name), Path(os.path.expanduser(out))
    study, fingerprint = loading.load(reference)
    selection = Selection(only, units, shrinkages)
    tasks = _plan(study, reference, size, seed, selection)
    pages.check_destination(out, study.name)

    store = out / study.name / SAVED_CELLS
    outcomes = {task.key: saved for task in tasks if (saved := cells.restore(task, fingerprint, store))}
    pending = [task for task in tasks if task.key not in outcomes]
    pending.sort(key=lambda task: study.experiments[task.kind].cost(task.cell), reverse=True)
    stream = pool.run(cells.compute, pending, cells.failed)
    with _progress() as progress, closing(stream):
        bar = progress.add_task(study.name, total=len(tasks), completed=len(outcomes))
        for outcome in stream:
            if outcome.problem is None:
                cells.save(outcome, store)
            outcomes[outcome.key] = outcome
            progress.advance(bar)

    ordered = [outcomes[task.key] for task in tasks]
    problems = [outcome.problem for outcome in ordered if outcome.problem]
    run = pages.RunRecord(
        title=study.title,
        aim=study.aim,
        size=size,
        seed=seed,
        cells=len(tasks),
        reused=len(tasks) - len(pending),
        failed=len(problems),
        seconds=sum(outcome.seconds for outcome in ordered),
        fingerprint=fingerprint,
        versions=loading.versions(),
        cautions=_cautions(ordered, fingerprint),
        changes=str(selection),
    )
    return _publish(study, run, _tabulate(study, tasks, ordered), problems, out)


def redraw_study(name: str | Path, *, out: str | Path = Path("results/studies")) -> pd.DataFrame:
    """Remake a finished study's figures and page from its table, keeping the record of the run."""
    study, _ = loading.load(loading.locate(name))
    out = Path(os.path.expanduser(out))
    folder = out / study.name
    try:
        run, csv = pages.read_run(folder), (folder / pages.TABLE).read_bytes()
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"{folder} holds no run to redraw. Run the study first.") from error
    if run.failed:
        raise InputError(f"{run.failed} cells failed in {folder}. Run the study again.")
    return _publish(study, run, csv, [], out)


def _plan(study: Study, reference: str, size: str, seed: int, selection: Selection) -> list[Task]:
    if not study.name.replace("-", "_").isidentifier():
        raise InputError(f"{study.name!r} cannot name a study's folder: use letters, digits, _ and -.")
    tasks: dict[str, Task] = {}
    for kind, chosen in selection.cells(study, size).items():
        for cell in chosen:
            task = Task(reference, study.name, kind, cell, seed)
            if tasks.setdefault(task.key, task) is not task:
                raise InputError(f"The design lists {task} twice; both would get the same random numbers.")
    if not tasks:
        raise InputError(f"{study.name} has no cells at size {size}.")
    return list(tasks.values())


def _progress() -> Progress:
    return Progress(
        "{task.description:14}",
        BarColumn(),
        MofNCompleteColumn(),
        "cells",
        TimeElapsedColumn(),
        console=Console(stderr=True),
    )


def _cautions(outcomes: list[Outcome], fingerprint: str) -> list[str]:
    foreign = sum(not outcome.problem and outcome.fingerprint != fingerprint for outcome in outcomes)
    caution = (
        f"{foreign} cells ran on workers whose code or package versions differ from those recorded here. "
        "Update or restart the workers, and run the study again."
    )
    return [caution] if foreign else []


def _tabulate(study: Study, tasks: list[Task], outcomes: list[Outcome]) -> bytes:
    records = [
        {"kind": task.kind} | task.cell | row
        for task, outcome in zip(tasks, outcomes, strict=True)
        for row in ([{"error": outcome.problem.summary}] if outcome.problem else outcome.rows)
    ]
    # As objects, so that integers stay integers in columns that some kinds of cell lack.
    table = pd.DataFrame(records, dtype=object)
    design = dict.fromkeys(["kind", *(name for task in tasks for name in task.cell)])
    leading = [*(name for name in design if name not in RESULT_COLUMNS), *RESULT_COLUMNS]
    table = table.reindex(columns=list(dict.fromkeys([*leading, *table.columns])))
    if study.timing:
        table["timing"] = table["measure"].isin(study.timing)
    return table.to_csv(index=False, lineterminator="\n").encode()


def _publish(
    study: Study, run: pages.RunRecord, csv: bytes, problems: list[Problem], out: Path
) -> pd.DataFrame:
    for caution in run.cautions:
        Console(stderr=True).print(caution, style="yellow")
    problems, failed_checks = pages.publish(study, run, csv, problems, out)
    if problems or failed_checks:
        raise StudyFailed(problems, out / study.name / pages.PAGE, failed_checks)
    return pages.parse_table(csv)
