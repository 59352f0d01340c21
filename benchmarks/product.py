"""The command line on plain tables."""

import statistics
import sys
from functools import partial

from commands import SHRINKLAB, cost, on_table, process
from harness import duration, heading, row

from tables import Size, table

UNIT_FAMILIES = ("normal", "binomial", "poisson")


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


def _command(family: str, size: Size, verb: str, *options: str) -> str:
    return cost(on_table(partial(table, family, size), verb, family, *options))


def command_line() -> None:
    columns = (
        "`compare`, small",
        "`--no-mcmc`, small",
        "`--no-mcmc`, large",
        "`--no-mcmc`, largest",
        "`coverage`, small",
    )
    heading(
        "20, 100,000 and a million units; ridge 60 by 20, 5,000 by 200 and 200 by 5,000", "family", *columns
    )
    for family in (*UNIT_FAMILIES, "ridge"):
        sizes: list[Size] = (
            [(60, 20), (5000, 200), (200, 5000)] if family == "ridge" else [20, 100_000, 1_000_000]
        )
        _command(family, sizes[0], "compare")  # fills the compile cache
        quick = (_command(family, size, "compare", "--no-mcmc") for size in sizes)
        row(family, _command(family, sizes[0], "compare"), *quick, _command(family, sizes[0], "coverage"))
