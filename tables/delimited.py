"""Text files: the encoding, the separator, and the cells, which Arrow's CSV parser reads."""

import re
from itertools import islice, takewhile, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from shrinklab.analytic.base import Index, InputError
from shrinklab.tables import limits
from shrinklab.tables.cells import Column, Sheet, Text, quoted
from shrinklab.tables.header import TITLE_ROWS, Wanted

_SEPARATORS = ",;\t|"
_ENDINGS = "\r\n\x1a"
_TITLE_BYTES = 65_536
_BLOCK_BYTES = 1 << 24
_LINE = re.compile(rb"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_OPEN_QUOTE = rb'"(?:[^"]|"")*+'
_WESTERN_NOTE = "The file was read as Windows-1252. If labels look wrong, name its code page with --encoding."


def read_text(data: bytes, name: str, path: Path | None, wanted: Wanted, encoding: str | None) -> Sheet:
    data, notes = _as_utf8(data, name, encoding)
    lines = takewhile(lambda line: line.start() < _TITLE_BYTES, islice(_LINE.finditer(data), TITLE_ROWS))
    head = b"".join(line[0] for line in lines)
    if not head.strip():
        raise InputError(f"{name} is empty: it has no rows.")
    try:
        separator, top, header, usual_width = _find_header(head, wanted)
        data = _without_padding(data, separator)
        n_lines = 1 + data.count(b"\n") + (data.count(b"\r") - data.count(b"\r\n") if b"\r" in data else 0)
        limits.check_size(name, n_lines - top - 1, len(header) - 2)
        fields, widths = _parse(data, separator, usual_width, name)
        if len(widths) != n_lines:
            _check_quotes(data, separator, name)
    except pa.ArrowInvalid as error:
        _check_quotes(data, _SEPARATORS, name)
        raise InputError(f"{name} cannot be read as a table: {error}.") from None
    columns = [
        Column(title, cells[top + 1 :], position=position)
        for position, (title, cells) in enumerate(zip_longest(header, fields, fillvalue=""), 1)
    ]
    sheet = Sheet(name, path, columns, np.arange(top + 2, len(widths) + 1), separator, notes=notes)
    for surplus in columns[len(header) :]:
        sheet.refuse(
            ~surplus.blank,
            None,
            f"there are more cells than the header's {len(header)}. Name every column, and put quotes "
            f"around any cell that holds {separator!r}.",
        )
    return sheet


def _as_utf8(data: bytes, name: str, encoding: str | None) -> tuple[bytes, tuple[str, ...]]:
    if encoding is None and data.isascii() and b"\0" not in data:  # UTF-16 has zeros
        return data.rstrip(_ENDINGS.encode()), ()
    text, taken = _decode(data, name, encoding)
    notes = (_WESTERN_NOTE,) if encoding is None and taken == "cp1252" else ()
    return text.removeprefix("\ufeff").rstrip(_ENDINGS).encode(), notes


def _decode(data: bytes, name: str, encoding: str | None) -> tuple[str, str]:
    """The text, and the encoding that was taken."""
    if encoding is not None:
        try:
            return data.decode(encoding), encoding
        except LookupError:
            raise InputError(
                f"There is no --encoding {quoted(encoding)}. Try one like cp1251 or gbk."
            ) from None
        except UnicodeError as error:
            raise InputError(f"{name} is not in --encoding {encoding}: {error}.") from None
    from charset_normalizer import from_bytes

    # With next to no text to judge by, validity alone decides; by its looks, UTF-8 "≥65" is Windows-1252.
    best = from_bytes(
        data, cp_isolation=["utf_8", "utf_16", "cp1252"], steps=1, chunk_size=1, threshold=100
    ).best()
    if best is None:
        raise InputError(
            f"{name} is not a workbook, Parquet, or text in UTF-8, UTF-16 or Windows-1252. "
            "Name any other code page with --encoding."
        )
    return str(best), best.encoding


def _find_header(head: bytes, wanted: Wanted) -> tuple[str, int, list[str], int]:
    """The separator, the header's index and names, and how many cells the rows under it have."""
    rows = {separator: _rows(head, separator) for separator in _SEPARATORS}
    headers = {separator: wanted.header(rows[separator]) for separator in rows}
    separator = max(headers, key=lambda separator: headers[separator][0])
    score, top = headers[separator]
    # Spaces come last, because a title is also words with spaces between them.
    if not score.known:
        rows[" "] = _rows(head, " ")
        spaced, spaced_top = wanted.header(rows[" "])
        if spaced.suffices or (len(rows[separator][top]) == 1 and spaced > score):
            separator, top = " ", spaced_top
    header, *body = rows[separator][top:]
    return separator, top, [cell.strip() for cell in header], len(body[0] if body else header)


def _rows(head: bytes, separator: str) -> list[list[str]]:
    fields, widths = _parse(_without_padding(head, separator), separator, 1, "The file")
    rows = zip(*(cells.to_pylist() for cells in fields), strict=True)
    return [[cell or "" for cell in row[:width]] for row, width in zip(rows, widths, strict=True)]


def _without_padding(data: bytes, separator: str) -> bytes:
    """Without the spaces that align columns, or that hide a cell's opening quote from the parser."""
    if separator == " " and b'"' in data:
        data = re.sub(rb"((?<!\S)" + _OPEN_QUOTE + rb'")|(?<![^ \r\n]) +', rb"\1", data)
    elif separator == " ":
        while b"  " in data:
            data = data.replace(b"  ", b" ")
        data = data.replace(b"\n ", b"\n").replace(b"\r ", b"\r").removeprefix(b" ")
    elif b' "' in data and (data.startswith(b" ") or f"{separator} ".encode() in data):
        data = re.sub(_cell_start(separator) + b" *(" + _OPEN_QUOTE + b'")', rb"\1", data)
    return data


def _cell_start(separators: str) -> bytes:
    return rb"(?<![^\r\n" + re.escape(separators).encode() + b"])"


def _parse(data: bytes, separator: str, usual_width: int, name: str) -> tuple[list[Text], Index]:
    """The columns, and each row's number of cells. Rows of an unusual width are padded and read again."""
    table, unusual = _rows_of_width(data, separator, usual_width)
    widths = np.full(table.num_rows + len(unusual), usual_width)
    if unusual:
        places = np.array([row.number - 1 for row in unusual])
        widths[places] = [row.actual_columns for row in unusual]
        widest = max(usual_width, int(widths.max()))
        limits.check_size(name, len(widths), widest - 2)
        padded = (row.text + separator * (widest - row.actual_columns) for row in unusual)
        others, unclosed = _rows_of_width("\n".join(padded).encode(), separator, widest)
        if unclosed:  # an open quote swallowed the last row's padding
            closed = unclosed[0].text + '"' + separator * (widest - unclosed[0].actual_columns)
            others = pa.concat_tables([others, _rows_of_width(closed.encode(), separator, widest)[0]])
        order = np.concatenate([np.delete(np.arange(len(widths)), places), places])
        table = pa.concat_tables([table, others], promote_options="default").take(np.argsort(order))
    return table.combine_chunks().columns, widths


def _rows_of_width(data: bytes, separator: str, width: int) -> tuple[Any, list[Any]]:
    """An Arrow table of the rows with this many cells, and the other rows."""
    names, others = [str(place) for place in range(width)], []

    def set_aside(row: Any) -> str:
        others.append(row)
        return "skip"

    table = pyarrow.csv.read_csv(
        pa.BufferReader(data or b"\n"),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=_BLOCK_BYTES),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            ignore_empty_lines=False,
            newlines_in_values=b'"' in data,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.large_string()), null_values=[""], strings_can_be_null=True
        ),
    )
    return table, others


def _check_quotes(data: bytes, separators: str, name: str) -> None:
    """A stray quote makes one cell of several rows, which the parser would allow."""
    closing = rb'("(?![^\r\n' + re.escape(separators).encode() + b"]))?"
    breaks_in_cells = 0
    for cell in re.finditer(_cell_start(separators) + _OPEN_QUOTE + closing, data):
        breaks = len(cell[0].splitlines()) - 1
        if breaks and cell[1] is None:
            row = len(data[: cell.start() + 1].splitlines()) - breaks_in_cells
            raise InputError(f"{name}, row {row}: a quotation mark is unclosed or misplaced.")
        breaks_in_cells += breaks
