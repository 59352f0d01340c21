"""Every method and feature on its own, through Python and through the command line."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from harness import Timed, duration, heading, isolated, megabytes, row

from tables import Size, case_name, table

UNIT_FAMILIES = ("normal", "binomial", "poisson")
SHRINKLAB = [sys.executable, "-m", "shrinklab"]


def process(*command: object) -> Timed:
    started = time.perf_counter()
    with subprocess.Popen([str(part) for part in command], stdout=subprocess.DEVNULL) as child:
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise RuntimeError(f"{command} ended with status {os.waitstatus_to_exitcode(status)}")
    return Timed(time.perf_counter() - started, None, megabytes(usage))


def start_up() -> None:
    heading("Start-up", "command", "time", "share of importing pandas")
    commands = {
        "import pandas": [sys.executable, "-c", "import pandas"],
        "shrinklab --help": [*SHRINKLAB, "--help"],
    }
    times = {
        name: statistics.median(process(*each).seconds for _ in range(9)) for name, each in commands.items()
    }
    for name, seconds in times.items():
        row(f"`{name}`", duration(seconds), f"{seconds / times['import pandas']:.0%}")


def _write_table(family: str, size: Size, path: Path) -> Timed:
    table(family, size).to_csv(path, index=False)
    return Timed(0, None)


def _command(family: str, size: Size, verb: str, *options: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        # In another process: a child's peak memory starts from its parent's.
        isolated(_write_table, family, size, path := Path(folder) / "table.csv")
        result = process(*SHRINKLAB, verb, family, path, "--out", Path(folder) / "out", *options)
    return f"{duration(result.seconds)}, {result.megabytes:,.0f} MB"


def command_line() -> None:
    sizes = (20, 10_000, 100_000, 1_000_000)
    heading(
        "The command line: from a CSV to every output file", "command", *(f"{size:,} units" for size in sizes)
    )
    for family in UNIT_FAMILIES:
        row(
            f"`compare {family} --no-mcmc`",
            *(_command(family, size, "compare", "--no-mcmc") for size in sizes),
        )
        row(f"`compare {family}`", *(_command(family, size, "compare") for size in sizes[:3]), "")
        row(f"`coverage {family}`", *(_command(family, size, "coverage") for size in sizes[:3]), "")
    shapes = ((60, 20), (5000, 200), (200, 5000))
    heading("The same for ridge", "command", *(case_name("ridge", shape) for shape in shapes))
    for command in ("compare --no-mcmc", "compare", "coverage"):
        row(f"`{command}`", *(_command("ridge", shape, *command.split()) for shape in shapes))


def _steps(family: str, size: Size) -> Timed:
    import shrinklab
    from shrinklab.models.methods import METHODS
    from shrinklab.tables.table import load_table

    frame, times = table(family, size), {}

    def step(name: str, work: Callable[[], object]) -> None:
        started = time.perf_counter()
        try:
            work()
        except shrinklab.NotApplicable:
            return
        times[name] = time.perf_counter() - started

    def summarised(method: str) -> object:
        return shrinklab.shrink(frame, family, method).table

    small = shrinklab.compare(table(family, (30, 8) if family == "ridge" else 8), family)
    small.html()  # with the line above, pays for imports and compiling
    result = shrinklab.compare(frame, family, mcmc=False, threshold=0.3)
    for name, method in METHODS.items():
        if family in method.families and name not in ("fixed", "mcmc-flexible", *result.left_out):
            step(f"`{name}`", partial(summarised, name))
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(path := Path(folder) / "table.csv", index=False)
        step("reading a CSV", lambda: load_table(path, family))
        step("`compare`, no MCMC", lambda: shrinklab.compare(frame, family, mcmc=False))
        for name in ("population", "sensitivity", "shape_check", "decisions"):
            step(name.replace("_", " "), partial(getattr, result, name))
        for name, write in result.writers().items():
            step(name, partial(write, Path(folder) / name))
    return Timed(0, times)


def features() -> None:
    cases: list[tuple[str, Size]] = [(family, size) for family in UNIT_FAMILIES for size in (20, 100_000)]
    cases += [("ridge", (60, 20)), ("ridge", (5000, 200))]
    times = [isolated(_steps, *case).answer for case in cases]
    heading(
        "Python: each method with its intervals, and each later step",
        "step",
        *(case_name(*case) for case in cases),
    )
    for name in sorted(
        {name: None for each in times for name in each}, key=lambda name: not name.startswith("`")
    ):
        row(name, *(duration(each[name]) if name in each else "" for each in times))
