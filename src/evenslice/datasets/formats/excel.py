"""Excel workbooks. calamine reads them; an .xlsx sheet's size and error cells need its own XML."""

import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from string import digits
from typing import Any, BinaryIO
from xml.etree import ElementTree
from xml.parsers import expat

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook

from evenslice.config.base import MOST_SHEET_CELLS, MOST_WORKBOOK_BYTES
from evenslice.config.dataset import Dataset
from evenslice.datasets.formats import grid
from evenslice.datasets.formats.grid import Grid, SheetValues, Values
from evenslice.datasets.formats.names import column_names
from evenslice.datasets.formats.spelling import spell
from evenslice.datasets.problems import Misread
from evenslice.errors import EvensliceError, listing, suggestion
from evenslice.store.locations import Location

ERRORS = "Cells with an Excel error, such as #DIV/0!, which are read as missing"
MERGED = "Cells that are merged into another, which are read as missing"
_DAMAGE = (
    CalamineError,
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    KeyError,
    ElementTree.ParseError,
    expat.ExpatError,
)


@dataclass
class _Sheet:
    content: Any
    errors: list[tuple[int, int]]
    # The number of rows above the header.
    start: int


def read_excel(
    path: Location, opened: BinaryIO, settings: Dataset, known_columns: Sequence[str]
) -> Grid:
    try:
        sheet = _sheet_with_records(path, opened, settings, known_columns)
        rows = sheet.content.to_python(skip_empty_area=False)[sheet.start :]
    except _DAMAGE as error:
        raise EvensliceError(
            f"{path} is not an Excel file, or has a password ({error}). Save it again from Excel."
        ) from None
    header = _texts(rows[0]) if settings.header else [""] * len(rows[0])
    names = column_names(path, header)
    columns: dict[str, Values] = {
        name: SheetValues(row[index] for row in rows) for index, name in enumerate(names)
    }
    lines = sheet.start + 1 + np.arange(len(rows))
    # `without_filler` drops every row that equals the header, and so the header itself too.
    if settings.header:
        for values, heading in zip(columns.values(), header, strict=True):
            values[0] = heading
    found = grid.without_filler(Grid(columns, f"{path}, row", lines), header)
    positions = {line - 1: position for position, line in enumerate(found.lines.tolist())}
    merged = _merged_cells(sheet.content, len(names))
    for reason, cells in [(ERRORS, sheet.errors), (MERGED, merged)]:
        found.blanked[reason] = [
            (positions[row], names[column])
            for row, column in cells
            if row in positions and column < len(names)
        ]
    return found


def _sheet_with_records(
    path: Location, opened: BinaryIO, settings: Dataset, known_columns: Sequence[str]
) -> _Sheet:
    is_xlsx = path.suffix != ".xls"
    if is_xlsx:
        _check_unpacked_size(path, opened)
    opened.seek(0)
    book = CalamineWorkbook.from_filelike(opened)
    if settings.sheet and settings.sheet not in book.sheet_names:
        hint = suggestion(settings.sheet, book.sheet_names)
        raise EvensliceError(f'{path} has no sheet "{settings.sheet}". {hint}')
    fitting, tops = {}, []
    for name in [settings.sheet] if settings.sheet else book.sheet_names:
        errors = _scan_sheet(path, opened, name) if is_xlsx else []
        content = book.get_sheet_by_name(name)
        rows = content.to_python(skip_empty_area=False, nrows=grid.HEADER_WITHIN)
        tops.append([_texts(row) for row in rows])
        for start, row in enumerate(tops[-1]):
            if grid.is_header(row, known_columns) if settings.header else any(map(str.strip, row)):
                fitting[name] = _Sheet(content, errors, start)
                break
    if len(fitting) > 1:
        what = f"{path} has records on the sheets {listing(fitting)}."
        raise Misread(what, "Set sheet (init --sheet).", "Name one (predict --sheet).")
    if not fitting:
        raise grid.no_header(path, list(chain(*tops)), known_columns)
    return fitting.popitem()[1]


def _merged_cells(content: Any, width: int) -> Iterator[tuple[int, int]]:
    """Yield the cells of each merged range, except the first, which holds the value."""
    for (top, left), (bottom, right) in content.merged_cell_ranges or ():
        for row in range(top, min(bottom, content.end[0]) + 1):
            first = left + 1 if row == top else left
            yield from ((row, column) for column in range(first, min(right + 1, width)))


def _texts(row: list[Any]) -> list[str]:
    return list(map(spell, row))


def _check_unpacked_size(path: Location, opened: BinaryIO) -> None:
    with zipfile.ZipFile(opened) as book:
        size = sum(part.file_size for part in book.infolist())
    if size > MOST_WORKBOOK_BYTES:
        raise EvensliceError(
            f"{path} unpacks to {size:,} bytes, and the limit is {MOST_WORKBOOK_BYTES:,}. "
            "Save the sheet as CSV."
        )


def _scan_sheet(path: Location, opened: BinaryIO, sheet: str) -> list[tuple[int, int]]:
    """Refuse a sheet that is too large, and return the (row, column) of its errors, from 0."""
    errors: list[tuple[int, int]] = []
    cell: dict[str, str] = {}
    last_row, last_column = 0, "A"

    def started(tag: str, attributes: dict[str, str]) -> None:
        nonlocal cell, last_row, last_column
        tag = tag.rpartition(":")[2]
        if tag == "c":
            cell = attributes
        elif tag in {"v", "is"} and (address := cell.get("r", ""))[-1:].isdecimal():
            column = address.rstrip(digits)
            row = int(address[len(column) :])
            last_row, last_column = max(last_row, row), max(last_column, column, key=_width)
            if last_row * _width(last_column) > MOST_SHEET_CELLS:
                raise EvensliceError(
                    f'{path}: the sheet "{sheet}" reaches column {last_column} and row {last_row}, '
                    f"and the limit is {MOST_SHEET_CELLS:,} cells. Clear any stray cell out there, "
                    "or save the sheet as CSV. If the records are on another, name that."
                )
            if cell.get("t") == "e":
                errors.append((row - 1, _width(column) - 1))

    parser = expat.ParserCreate()
    parser.StartElementHandler = started
    with zipfile.ZipFile(opened) as book, book.open(_part_of(book, sheet)) as file:
        parser.ParseFile(file)
    return errors


@lru_cache(maxsize=1 << 14)
def _width(column: str) -> int:
    """The number of columns from A to this one."""
    return sum((ord(letter) - 64) * 26**place for place, letter in enumerate(reversed(column)))


def _part_of(book: zipfile.ZipFile, sheet: str) -> str:
    """Return the name of the sheet's XML file inside the workbook's archive."""
    sheets = ElementTree.fromstring(book.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    entry = {one.get("name"): one.attrib for one in sheets}[sheet]
    link = {key.rpartition("}")[2]: value for key, value in entry.items()}["id"]
    links = ElementTree.fromstring(book.read("xl/_rels/workbook.xml.rels"))
    target = {one.get("Id"): one.attrib["Target"] for one in links}[link]
    return "xl/" + target.removeprefix("/").removeprefix("xl/")
