"""Find the table in a file: the sheet, separator and row where the wanted column names stand."""

import csv
import io
import os
import re
import sys
import zipfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from shrinklab.analytic.base import InputError
from shrinklab.tables import limits
from shrinklab.tables.cells import Column, Sheet, as_text, key, list_names, quoted

type Source = pd.DataFrame | Mapping[str, Any] | str | os.PathLike[str]

_TITLE_ROWS = 200
_TITLE_CHARACTERS = 65_536
_PARQUET, _ZIP, _OLD_EXCEL = b"PAR1", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")


@dataclass(frozen=True)
class Wanted:
    """What a header looks like: the keys of the names that may be in it, and whether some suffice."""

    keys: frozenset[str]
    suffice: Callable[[list[str]], bool]

    def score(self, cells: Sequence[object]) -> tuple[bool, int, int]:
        names = [name for cell in cells if (name := as_text(cell).strip())]
        known = len(self.keys.intersection(map(key, names)))
        return known > 0 and self.suffice(names), known, len(names)

    def header(self, rows: Sequence[Sequence[object]]) -> tuple[tuple[bool, int, int], int]:
        """The best row's score and index; the first, among equals."""
        scored = [(self.score(row), index) for index, row in enumerate(rows)]
        return max(scored, key=lambda pair: pair[0], default=((False, 0, 0), 0))


def read_sheet(source: Source, wanted: Wanted, sheet: str | None = None) -> Sheet:
    if isinstance(source, Mapping):
        source = _mapping_frame(source)
    if isinstance(source, pd.DataFrame):
        return _from_frame(source, "The table", None)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"The table must be a DataFrame or a path, not {type(source).__name__}.")
    path = None if os.fspath(source) == "-" else Path(os.path.expanduser(source))
    name = "Standard input" if path is None else path.name
    data = _read_bytes(path, name)
    if data.startswith((_ZIP, _OLD_EXCEL)):
        return _without_empties(_from_workbook(data, name, path, wanted, sheet))
    if sheet is not None:
        raise InputError(f"{name} is not a workbook, so --sheet does not apply.")
    if data.startswith(_PARQUET):
        return _from_parquet(data, name, path)
    text = _decode(data, name)
    del data
    return _without_empties(_from_text(text, name, path, wanted))


def _read_bytes(path: Path | None, name: str) -> bytes:
    """Read in pieces, so that too long a file or stream is refused before it fills memory."""
    try:
        if path is not None:
            limits.check_limit(name, path.stat().st_size, limits.MAX_FILE_BYTES, "bytes")
        with nullcontext(sys.stdin.buffer) if path is None else path.open("rb") as file:
            data, lines, binary = io.BytesIO(), 0, False
            while piece := file.read(1 << 22):
                binary = binary or (not data.tell() and piece.startswith((_PARQUET, _ZIP, _OLD_EXCEL)))
                data.write(piece)
                lines += 0 if binary else piece.count(b"\n")
                limits.check_limit(name, lines - _TITLE_ROWS, limits.MAX_ROWS, "rows")
                limits.check_limit(name, data.tell(), limits.MAX_FILE_BYTES, "bytes")
    except FileNotFoundError:
        raise InputError(f"Cannot read {path}: no such file.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path or name}: {error.strerror or error}.") from None
    return data.getvalue()


def _decode(data: bytes, name: str) -> str:
    from charset_normalizer import from_bytes

    # With next to no text to judge by, validity alone decides; by its looks, UTF-8 "≥65" is Windows-1252.
    best = from_bytes(
        data, cp_isolation=["utf_8", "utf_16", "cp1252"], steps=1, chunk_size=1, threshold=100
    ).best()
    if best is None:
        raise InputError(f"{name} is not a workbook, Parquet, or text in UTF-8, UTF-16 or Windows-1252.")
    return str(best)


def _mapping_frame(columns: Mapping[str, Any]) -> pd.DataFrame:
    one_row = all(np.ndim(cells) == 0 for cells in columns.values())
    try:
        return pd.DataFrame([columns] if one_row else dict(columns))
    except ValueError as error:
        raise InputError(f"These columns do not make a table: {error}.") from None


def _from_frame(frame: pd.DataFrame, name: str, path: Path | None) -> Sheet:
    limits.check_shape(name, len(frame), frame.shape[1] - 2)
    index = frame.index
    names_rows = any(index.names) or pd.api.types.is_string_dtype(index)
    if names_rows and not any(level in frame.columns for level in index.names):
        frame = frame.reset_index(allow_duplicates=True)
    columns = [Column.of_series(str(title).strip(), series) for title, series in frame.items()]
    return Sheet(name, path, columns, np.arange(1, len(frame) + 1), frame=frame)


def _from_parquet(data: bytes, name: str, path: Path | None) -> Sheet:
    from pyarrow.parquet import ParquetFile

    try:
        file = ParquetFile(pa.BufferReader(data))
        limits.check_shape(name, file.metadata.num_rows, file.metadata.num_columns - 2)
        frame = file.read(use_threads=False).to_pandas(use_threads=False)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, OSError) as error:
        raise InputError(f"{name} cannot be read as Parquet: {error}") from None
    return _from_frame(frame, name, path)


def _from_workbook(data: bytes, name: str, path: Path | None, wanted: Wanted, choice: str | None) -> Sheet:
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

    try:
        if data.startswith(_ZIP):
            unpacked = sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist())
            limits.check_limit(name, unpacked, limits.MAX_WORKBOOK_BYTES, "bytes when unpacked")
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        titles = [sheet.name for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        tried = titles if choice is None else [_named_sheet(titles, str(choice), name)]
        sheets = {title: book.get_sheet_by_name(title, load_merged_cells=False) for title in tried}
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"{name} cannot be read as a workbook: {error}.") from None
    headers = {title: wanted.header(sheet.to_python(nrows=_TITLE_ROWS)) for title, sheet in sheets.items()}
    fitting = [
        title for title, (score, top) in headers.items() if score[0] and sheets[title].height > top + 1
    ]
    if len(fitting) > 1:
        raise InputError(f"{name} has such a table on sheets {list_names(fitting)}. Choose one with --sheet.")
    if not any(sheet.height for sheet in sheets.values()):
        raise InputError(f"{name} is empty: it has no rows.")
    title = fitting[0] if fitting else max(headers, key=lambda title: headers[title][0])
    sheet, top = sheets[title], headers[title][1]
    header, *body = sheet.to_python()[top:]
    columns = [
        Column.of_objects(as_text(cell).strip(), [row[place] for row in body])
        for place, cell in enumerate(header)
    ]
    first = (sheet.start or (0, 0))[0] + top + 2
    source = name if len(titles) == 1 else f"{name}, sheet {quoted(title)}"
    return Sheet(source, path, columns, np.arange(first, first + len(body)))


def _named_sheet(titles: list[str], choice: str, name: str) -> str:
    for title in titles:
        if title.strip().casefold() == choice.strip().casefold():
            return title
    if choice.isdecimal() and 1 <= int(choice) <= len(titles):
        return titles[int(choice) - 1]
    raise InputError(f"{name} has no sheet {quoted(choice)} (--sheet). Its sheets are {list_names(titles)}.")


def _from_text(text: str, name: str, path: Path | None, wanted: Wanted) -> Sheet:
    head = [line[0] for line in islice(_LINE.finditer(text), _TITLE_ROWS) if line.start() < _TITLE_CHARACTERS]
    if not any(line.strip() for line in head):
        raise InputError(f"{name} is empty: it has no rows.")
    try:
        headers = {separator: wanted.header(list(_records(head, separator))) for separator in ",;\t|"}
        separator = max(headers, key=lambda separator: headers[separator][0])
        # Spaces come last, because a title is also words with spaces between them.
        if headers[separator][0][1] == 0 and (spaced := wanted.header(list(_records(head, " "))))[0][0]:
            separator, headers[" "] = " ", spaced
        top = headers[separator][1]
        reader = _records(head, separator)
        header = [cell.strip() for cell in next(islice(reader, top, None))]
    except csv.Error as error:
        raise InputError(f"{name} cannot be read as a table: {error}.") from None
    body = text[sum(map(len, head[: reader.line_num])) :].rstrip("\r\n\x1a").encode()
    lines = 1 + body.count(b"\n") + (body.count(b"\r") - body.count(b"\r\n") if b"\r" in body else 0)
    limits.check_shape(name, lines, len(header) - 2)
    fields = _regular_fields(body, separator, lines) or _irregular_fields(body, separator, name, top + 2)
    length = len(fields[0]) if fields else 0
    fields += [pa.nulls(length, pa.large_string())] * (len(header) - len(fields))
    columns = [Column(title, cells) for title, cells in zip_longest(header, fields, fillvalue="")]
    sheet = Sheet(name, path, columns, np.arange(top + 2, top + 2 + length), separator)
    for surplus in columns[len(header) :]:
        sheet.refuse(
            ~surplus.blank,
            None,
            f"there are more cells than the header's {len(header)}. Name every column, and put quotes "
            f"around any cell that holds {separator!r}.",
        )
    return sheet


def _records(lines: Iterable[str], separator: str, strict: bool = False) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _regular_fields(body: bytes, separator: str, lines: int) -> list[Any] | None:
    """Arrow's fast reading, where each line is one row and all rows are equally long."""
    if separator == " " or f'{separator} "'.encode() in body:
        return None
    first = re.match(rb"[^\r\n]*", body)
    line = first[0].decode() if first else ""
    try:
        names = [str(place) for place in range(len(next(_records([line], separator))))]
        table = pyarrow.csv.read_csv(
            pa.BufferReader(body),
            pyarrow.csv.ReadOptions(column_names=names or ["0"], use_threads=False, block_size=1 << 24),
            pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names or ["0"], pa.large_string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except (pa.ArrowInvalid, csv.Error):
        return None
    return table.combine_chunks().columns if table.num_rows == lines else None


def _irregular_fields(body: bytes, separator: str, name: str, first_row: int) -> list[Any]:
    records: list[list[str]] = []
    try:
        records.extend(_records(io.StringIO(body.decode(), newline=""), separator, strict=True))
    except csv.Error as error:
        row = first_row + len(records)
        raise InputError(f"{name}, row {row}: a quotation mark is unclosed or misplaced ({error}).") from None
    limits.check_shape(name, len(records), max(map(len, records), default=0) - 2)
    return [pa.array(cells, pa.large_string()) for cells in zip_longest(*records)]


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
