"""From a path, a stream or a data frame to a sheet of cells."""

import io
import os
import sys
from collections import defaultdict
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd
import pyarrow as pa

from shrinklab.analytic.base import InputError
from shrinklab.tables import limits
from shrinklab.tables.cells import Column, Sheet
from shrinklab.tables.delimited import read_text
from shrinklab.tables.header import TITLE_ROWS, Wanted
from shrinklab.tables.options import TableOptions


@runtime_checkable
class ArrowStream(Protocol):
    """A table of polars, Arrow, DuckDB and the like."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


type Source = pd.DataFrame | ArrowStream | Mapping[str, Any] | str | os.PathLike[str]

_PARQUET, _ZIP, _OLD_EXCEL = b"PAR1", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_PIECE_BYTES = 1 << 22
_MANY_COLUMNS = 10
# With a gap among them, these would become floats, and long identifiers would lose digits.
_LONG_INTEGERS = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}


def read_sheet(source: Source, wanted: Wanted, options: TableOptions) -> Sheet:
    """The table in a source: in a file, under the row where the wanted column names stand."""
    if isinstance(source, str | os.PathLike):
        sheet = _from_file(source, wanted, options)
    else:
        sheet = _from_frame(_as_frame(source), "The table", None)
    if not len(sheet.rows):
        raise InputError(f"{sheet.source} has no rows of data.")
    return sheet


def _from_file(source: str | os.PathLike[str], wanted: Wanted, options: TableOptions) -> Sheet:
    path = None if os.fspath(source) == "-" else Path(os.path.expanduser(source))
    name = "Standard input" if path is None else path.name
    data = _read_bytes(path, name)
    if data.startswith((_ZIP, _OLD_EXCEL)):
        from shrinklab.tables.workbook import read_workbook

        return _without_empties(read_workbook(data, name, path, wanted, options.sheet))
    if options.sheet is not None:
        raise InputError(f"{name} is not a workbook, so --sheet does not apply.")
    if data.startswith(_PARQUET):
        return _from_parquet(data, name, path)
    return _without_empties(read_text(data, name, path, wanted, options.encoding))


def _as_frame(source: object) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        return source
    if isinstance(source, Mapping):
        return _mapping_frame(source)
    if isinstance(source, ArrowStream) and not isinstance(source, pd.Series):
        try:
            return _arrow_frame(pa.table(source))
        except pa.ArrowException as error:
            raise InputError(f"The table cannot be read through Arrow: {error}") from None
    kind = f"{type(source).__module__.partition('.')[0]}.{type(source).__name__}".removeprefix("builtins.")
    raise InputError(f"The table must be a path, or a pandas, polars or Arrow table; not {kind}.")


def _arrow_frame(table: Any) -> pd.DataFrame:
    gaps = any(column.null_count and column.type in _LONG_INTEGERS for column in table.columns)
    return table.to_pandas(use_threads=False, types_mapper=_LONG_INTEGERS.get if gaps else None)


def _read_bytes(path: Path | None, name: str) -> bytes:
    """Read in pieces, so that too long a file or stream is refused before it fills memory."""
    try:
        if path is not None:
            limits.check_limit(name, path.stat().st_size, limits.MAX_FILE_BYTES, "bytes")
        with nullcontext(sys.stdin.buffer) if path is None else path.open("rb") as file:
            data, lines, binary = io.BytesIO(), 0, False
            while piece := file.read(_PIECE_BYTES):
                binary = binary or (not data.tell() and piece.startswith((_PARQUET, _ZIP, _OLD_EXCEL)))
                data.write(piece)
                lines += 0 if binary else piece.count(b"\n")
                limits.check_limit(name, lines - TITLE_ROWS, limits.MAX_ROWS, "rows")
                limits.check_limit(name, data.tell(), limits.MAX_FILE_BYTES, "bytes")
    except FileNotFoundError:
        raise InputError(f"Cannot read {path}: no such file.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path or name}: {error.strerror or error}.") from None
    return data.getvalue()


def _mapping_frame(columns: Mapping[str, Any]) -> pd.DataFrame:
    one_row = all(np.ndim(cells) == 0 for cells in columns.values())
    try:
        return pd.DataFrame([columns] if one_row else dict(columns))
    except ValueError as error:
        raise InputError(f"These columns do not make a table: {error}.") from None


def _from_frame(frame: pd.DataFrame, name: str, path: Path | None) -> Sheet:
    limits.check_size(name, len(frame), frame.shape[1] - 2)
    index, n_own = frame.index, frame.shape[1]
    names_rows = any(index.names) or pd.api.types.is_string_dtype(index)
    if names_rows and not any(level in frame.columns for level in index.names):
        frame = frame.reset_index(allow_duplicates=True)
    frame = frame.copy(deep=False)
    places: dict[Any, list[int]] = defaultdict(list)
    for place, dtype in enumerate(frame.dtypes.tolist()):
        places[dtype].append(place)
    numbers: dict[int, Any] = {}
    short = len(frame) <= limits.SHORT_COLUMN
    for dtype, alike in places.items():
        if isinstance(dtype, pd.SparseDtype) or (isinstance(dtype, np.dtype) and not dtype.isnative):
            for place in alike:
                cells = np.asarray(frame.iloc[:, place])
                frame.isetitem(place, cells.astype(cells.dtype.newbyteorder("=")))
        elif short and isinstance(dtype, np.dtype) and dtype.kind in "biuf" and len(alike) >= _MANY_COLUMNS:
            # Taking many short columns one by one would cost more than a fit.
            numbers.update(zip(alike, np.ascontiguousarray(frame.iloc[:, alike].to_numpy().T), strict=True))
    rest = [place for place in range(frame.shape[1]) if place not in numbers]
    others = iter((frame.iloc[:, rest] if numbers else frame).items())
    first = 1 + n_own - frame.shape[1]  # positions count the frame's own columns, not its index
    columns = [
        Column(title, None, numbers[place], position=first + place)
        if place in numbers
        else Column.of_series(title, next(others)[1], first + place)
        for place, title in enumerate(str(each).strip() for each in frame.columns.tolist())
    ]
    return Sheet(name, path, columns, np.arange(1, len(frame) + 1), frame=frame)


def _from_parquet(data: bytes, name: str, path: Path | None) -> Sheet:
    from pyarrow.parquet import ParquetFile

    try:
        file = ParquetFile(pa.BufferReader(data))
        limits.check_size(name, file.metadata.num_rows, file.metadata.num_columns - 2)
        frame = _arrow_frame(file.read(use_threads=False))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, OSError) as error:
        raise InputError(f"{name} cannot be read as Parquet: {error}") from None
    return _from_frame(frame, name, path)


def _without_empties(sheet: Sheet) -> Sheet:
    sheet = replace(
        sheet, columns=[column for column in sheet.columns if column.name or not column.blank.all()]
    )
    empty = np.ones(len(sheet.rows), dtype=bool)
    for column in sheet.columns:
        empty &= column.blank
        if not empty.any():
            return sheet
    return sheet.take(np.flatnonzero(~empty))
