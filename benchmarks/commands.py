"""Time whole commands, from a CSV to every output file."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import pandas as pd
from harness import Timed, duration, isolated, megabytes

SHRINKLAB = [sys.executable, "-m", "shrinklab"]


def process(*command: object) -> Timed:
    """Its answer is the seconds until it first printed."""
    started = time.perf_counter()
    with subprocess.Popen([str(part) for part in command], stdout=subprocess.PIPE) as child:
        child.stdout.read(1)
        first = time.perf_counter() - started
        child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise RuntimeError(f"{command} ended with status {os.waitstatus_to_exitcode(status)}")
    return Timed(time.perf_counter() - started, first, megabytes(usage))


def _write(make: Callable[[], pd.DataFrame], path: Path) -> Timed:
    make().to_csv(path, index=False)
    return Timed(0, None)


def on_table(make: Callable[[], pd.DataFrame], verb: str, subject: object, *options: object) -> Timed:
    with tempfile.TemporaryDirectory() as folder:
        # In another process: a child's peak memory starts from its parent's.
        isolated(_write, make, path := Path(folder) / "table.csv")
        return process(*SHRINKLAB, verb, subject, path, "--out", Path(folder) / "out", *options)


def cost(result: Timed) -> str:
    return f"{duration(result.seconds)}, {result.megabytes:,.0f} MB"
