"""How large a table may be. Larger ones are refused before the work starts."""

from collections.abc import Iterator
from contextlib import contextmanager

from shrinklab.analytic.base import InputError

MAX_ROWS = 10_000_000
SAMPLE_ROWS = 1000  # enough to tell what kind of thing a column holds
SHORT_COLUMN = 5000  # up to so many rows, the cost of a call outweighs that of a column's cells
MAX_CELLS = 200_000_000
MAX_FILE_BYTES = 5_000_000_000
MAX_WORKBOOK_BYTES = 1_000_000_000  # unpacked; a workbook's cells take many times that in memory
MAX_COUNT = 1e15  # float64 holds every whole number up to here
MAX_MAGNITUDE = 1e150  # squares, and their reciprocals, stay finite


def check_limit(source: str, size: int, limit: int, unit: str) -> None:
    if size > limit:
        raise InputError(f"{source} has more than {limit:,} {unit}, the most that shrinklab takes.")


def check_size(source: str, rows: int, columns: int) -> None:
    check_limit(source, rows, MAX_ROWS, "rows")
    check_limit(source, rows * columns, MAX_CELLS, "cells")


@contextmanager
def within_memory(
    advice: str = "read this table. Remove the columns that are not needed, save it as Parquet",
) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise InputError(f"There is not enough memory to {advice}, or allow more memory.") from None
