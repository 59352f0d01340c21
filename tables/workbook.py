"""Workbooks: the visible sheet that holds the table, with its cells as the user sees them."""

import io
import re
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from shrinklab.analytic.base import InputError, Mask
from shrinklab.tables import limits
from shrinklab.tables.cells import UNCALCULATED, Column, Sheet, as_text, list_names, quoted
from shrinklab.tables.header import TITLE_ROWS, Wanted

# A formula whose result is empty text has t="str"; one that was never calculated has no type.
_FORMULA_WITHOUT_VALUE = re.compile(
    rb'<c r="([A-Z]+)(\d+)"(?![^>]*t="str")[^>]*><f\b[^>]*?(?:/>|>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>'
)
_BUILT_IN_PERCENT = ("9", "10")
_FIRST_CELLS_BYTES = 1 << 20


def read_workbook(data: bytes, name: str, path: Path | None, wanted: Wanted, choice: str | None) -> Sheet:
    try:
        archive = zipfile.ZipFile(io.BytesIO(data)) if data.startswith(b"PK") else None
        parts = {} if archive is None else {part.filename: part.file_size for part in archive.infolist()}
        limits.check_limit(name, sum(parts.values()), limits.MAX_WORKBOOK_BYTES, "bytes when unpacked")
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        worksheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        visible = [sheet.name for sheet in worksheets if sheet.visible == SheetVisibleEnum.Visible]
        titles = [sheet.name for sheet in worksheets]
        tried = visible if choice is None else [_named_sheet(titles, visible, str(choice), name)]
        merges = "content.xml" not in parts  # calamine cannot give an OpenDocument file's
        sheets = {title: book.get_sheet_by_name(title, load_merged_cells=merges) for title in tried}
        title, top = _sheet_with_table(sheets, wanted, name)
        cells = _sheet_xml(archive, title) if archive and "xl/workbook.xml" in parts else b""
        styles = _percent_styles(archive) if archive and "xl/styles.xml" in parts else b""
    except (CalamineError, zipfile.BadZipFile, ElementTree.ParseError, KeyError) as error:
        raise InputError(f"{name} cannot be read as a workbook: {error}.") from None
    sheet = sheets[title]
    top += (sheet.start or (0, 0))[0]
    formulas = _places(_FORMULA_WITHOUT_VALUE.findall(cells) if b"<f" in cells else [])
    grid, merged = _grid(sheet, formulas, sheet.merged_cell_ranges if merges else [], top)
    header, *body = grid[top:]
    styled = re.findall(rb'<c r="([A-Z]+)(\d+)" s="(?:%b)"[^>/]*>' % styles, cells[:_FIRST_CELLS_BYTES])
    percents = {place for row, place in _places(styled) if row > top}
    columns = [
        replace(
            Column.of_objects(as_text(cell).strip(), [row[place] for row in body], place + 1),
            merged=merged[top + 1 :, place] if merged[:, place].any() else None,
            percent=place in percents,
        )
        for place, cell in enumerate(header)
    ]
    source = name if len(titles) == 1 else f"{name}, sheet {quoted(title)}"
    return Sheet(source, path, columns, np.arange(top + 2, top + 2 + len(body)))


def _named_sheet(titles: list[str], visible: list[str], choice: str, name: str) -> str:
    """Numbers count the tabs that the user sees; a hidden sheet is read only by name."""
    for title in titles:
        if title.strip().casefold() == choice.strip().casefold():
            return title
    if choice.isdecimal() and 1 <= int(choice) <= len(visible):
        return visible[int(choice) - 1]
    raise InputError(f"{name} has no sheet {quoted(choice)} (--sheet). Its sheets are {list_names(visible)}.")


def _sheet_with_table(sheets: dict[str, CalamineSheet], wanted: Wanted, name: str) -> tuple[str, int]:
    """The sheet's title, and its header's index among the rows in use."""
    headers = {
        title: wanted.header(sheet.to_python(nrows=TITLE_ROWS))
        for title, sheet in sheets.items()
        if sheet.height
    }
    if not headers:
        raise InputError(f"{name} is empty: it has no rows.")
    fitting = [
        title for title, (score, top) in headers.items() if score.suffices and sheets[title].height > top + 1
    ]
    if len(fitting) > 1:
        raise InputError(f"{name} has such a table on sheets {list_names(fitting)}. Choose one with --sheet.")
    title = fitting[0] if fitting else max(headers, key=lambda title: headers[title][0])
    return title, headers[title][1]


def _grid(
    sheet: CalamineSheet, formulas: list[tuple[int, int]], merged: Any, top: int
) -> tuple[list[list[Any]], Mask]:
    """Every cell from A1 on, and which of them were filled from a merged cell above."""
    grid: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    width = len(grid[0])
    for row, place in formulas:
        if row > top and place < width:
            grid += [[""] * width for _ in range(row + 1 - len(grid))]
            grid[row][place] = UNCALCULATED
    filled = np.zeros((len(grid), width), dtype=bool)
    for (first, place), (last, _) in merged or ():
        if top < first < len(grid) and place < width:
            for row, cells in enumerate(grid[first + 1 : last + 1], first + 1):
                if any(cell != "" for cell in cells):
                    cells[place], filled[row, place] = grid[first][place], True
    return grid, filled


def _percent_styles(archive: zipfile.ZipFile) -> bytes:
    """The numbers of the styles that show a percentage, as a pattern."""
    styles = ElementTree.fromstring(archive.read("xl/styles.xml"))
    codes = {each.get("numFmtId"): each.get("formatCode", "") for each in styles.iterfind("{*}numFmts/*")}
    # A quoted or escaped sign is mere text, and scales nothing.
    percent = {*_BUILT_IN_PERCENT, *(id_ for id_, code in codes.items() if re.search("[0#] ?%", code))}
    formats = enumerate(styles.iterfind("{*}cellXfs/*"))
    return b"|".join(b"%d" % number for number, each in formats if each.get("numFmtId") in percent)


def _sheet_xml(archive: zipfile.ZipFile, title: str) -> bytes:
    """Calamine gives no number formats, and gives a formula saved without its value as an empty cell."""
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    ids = {
        value
        for sheet in sheets
        if sheet.get("name") == title
        for key, value in sheet.items()
        if "}id" in key
    }
    target = next(link.attrib["Target"] for link in links if link.get("Id") in ids)
    return archive.read(target[1:] if target.startswith("/") else f"xl/{target}")


def _places(cells: list[tuple[bytes, bytes]]) -> list[tuple[int, int]]:
    return [(int(row) - 1, _column_number(letters) - 1) for letters, row in cells]


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters)))
