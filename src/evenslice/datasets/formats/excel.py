"""Excel workbooks."""

import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, BinaryIO
from xml.etree.ElementTree import ParseError
from xml.parsers.expat import ExpatError

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook

from evenslice.config.dataset import Dataset
from evenslice.datasets.formats import grid, xlsx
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
    ParseError,
    ExpatError,
)


@dataclass
class _Sheet:
    content: Any
    errors: list[tuple[int, int]]
    # The number of rows above the header.
    start: int


def read_excel(path: Location, opened: BinaryIO, settings: Dataset, holds: Sequence[str]) -> Grid:
    try:
        sheet = _sheet_with_records(path, opened, settings, holds)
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
    # The header is the first of the rows, and goes as any repeat of it does.
    for values, heading in zip(columns.values(), header, strict=True):
        values[0] = heading if settings.header else values[0]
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
    path: Location, opened: BinaryIO, settings: Dataset, holds: Sequence[str]
) -> _Sheet:
    is_xlsx = path.suffix != ".xls"
    if is_xlsx:
        xlsx.check_unpacked_size(path, opened)
    opened.seek(0)
    book = CalamineWorkbook.from_filelike(opened)
    if settings.sheet and settings.sheet not in book.sheet_names:
        hint = suggestion(settings.sheet, book.sheet_names)
        raise EvensliceError(f'{path} has no sheet "{settings.sheet}". {hint}')
    fitting, tops = {}, []
    for name in [settings.sheet] if settings.sheet else book.sheet_names:
        errors = xlsx.scan_sheet(path, opened, name) if is_xlsx else []
        content = book.get_sheet_by_name(name)
        rows = content.to_python(skip_empty_area=False, nrows=grid.HEADER_WITHIN)
        tops.append([_texts(row) for row in rows])
        for start, row in enumerate(tops[-1]):
            if grid.is_header(row, holds) if settings.header else any(map(str.strip, row)):
                fitting[name] = _Sheet(content, errors, start)
                break
    if len(fitting) > 1:
        what = f"{path} has records on the sheets {listing(fitting)}."
        raise Misread(what, "Set sheet (init --sheet).", "Name one (predict --sheet).")
    if not fitting:
        raise grid.no_header(path, list(chain(*tops)), holds)
    return fitting.popitem()[1]


def _merged_cells(content: Any, width: int) -> Iterator[tuple[int, int]]:
    """All but the first cell of each merged range, which holds the value."""
    for (top, left), (bottom, right) in content.merged_cell_ranges or ():
        for row in range(top, min(bottom, content.end[0]) + 1):
            first = left + (row == top)
            yield from ((row, column) for column in range(first, min(right + 1, width)))


def _texts(row: list[Any]) -> list[str]:
    return list(map(spell, row))
