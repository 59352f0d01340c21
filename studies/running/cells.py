"""One cell's life: its seed, its computation, and the file that saves it."""

import hashlib
import json
import os
import tempfile
import time
import traceback
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from shrinklab.studies.running import loading
from shrinklab.studies.study import RESULT_COLUMNS, Cell, Row


@dataclass(frozen=True)
class Task:
    """All that a worker needs. It loads the study itself, so compiled models stay cached between cells."""

    reference: str
    study: str
    kind: str
    cell: Cell
    seed: int

    @cached_property
    def key(self) -> str:
        """Depends on content, not position, so adding cells to a design leaves the others' draws alone."""
        identity = json.dumps([self.study, self.kind, self.cell, self.seed], sort_keys=True, default=_plain)
        return hashlib.sha256(identity.encode()).hexdigest()[:32]

    def __str__(self) -> str:
        return f"{self.kind} ({', '.join(f'{name}={value}' for name, value in self.cell.items())})"


@dataclass(frozen=True)
class Problem:
    """An exception, in a form that can be sent between processes and shown on a page."""

    summary: str
    traceback: str

    @classmethod
    def of(cls, error: Exception, where: str) -> "Problem":
        return cls(f"{where}: {type(error).__name__}: {error}", "".join(traceback.format_exception(error)))


@dataclass(frozen=True)
class Outcome:
    """A cell's rows and the fingerprint of the code that made them, or why there are none."""

    key: str
    fingerprint: str = ""
    rows: list[Row] = field(default_factory=list)
    seconds: float = 0.0
    problem: Problem | None = None


def compute(task: Task) -> Outcome:
    """Run one cell. An exception comes back as a value, so that the other cells go on."""
    try:
        study, fingerprint = loading.load(task.reference)
        rng = np.random.default_rng(int(task.key, 16))
        started = time.process_time()
        # Threaded sums can differ in their last digits, and the cores are already shared out by cell.
        with threadpool_limits(1):
            rows = list(study.experiments[task.kind].simulate(dict(task.cell), rng))
        if not rows:
            raise ValueError("The cell gave no rows.")
        if missing := {column for row in rows for column in RESULT_COLUMNS if column not in row}:
            raise ValueError(f"A row lacks {', '.join(sorted(missing))}.")
        # Through JSON now, so that fresh rows and saved ones are the same objects.
        rows = json.loads(json.dumps(rows, default=_plain))
        return Outcome(task.key, fingerprint, rows, time.process_time() - started)
    except Exception as error:
        return failed(task, error)


def failed(task: Task, error: Exception) -> Outcome:
    return Outcome(task.key, problem=Problem.of(error, f"Cell {task}"))


def save(outcome: Outcome, folder: Path) -> None:
    """Save a finished cell, whole or not at all."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=folder, suffix=".part", delete_on_close=False) as file:
        json.dump(asdict(outcome), file)
        file.close()
        os.replace(file.name, folder / f"{outcome.key}.json")


def restore(task: Task, fingerprint: str, folder: Path) -> Outcome | None:
    """The saved cell, if it is intact and this very code made it."""
    try:
        outcome = Outcome(**json.loads((folder / f"{task.key}.json").read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return None
    return outcome if (outcome.key, outcome.fingerprint) == (task.key, fingerprint) else None


def _plain(value: object) -> Any:
    if isinstance(value, np.generic | np.ndarray) and value.ndim == 0:
        return value.item()
    raise TypeError(f"Cells and rows hold numbers, strings and booleans, not {type(value).__name__}.")
