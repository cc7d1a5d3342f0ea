"""Finds what calamine cannot: an .xlsx sheet's size before loading it, and its error cells."""

import zipfile
from functools import lru_cache
from string import digits
from typing import BinaryIO
from xml.etree import ElementTree
from xml.parsers import expat

from evenslice.config.base import MOST_SHEET_CELLS, MOST_WORKBOOK_BYTES
from evenslice.errors import EvensliceError
from evenslice.store.locations import Location


def check_unpacked_size(path: Location, opened: BinaryIO) -> None:
    with zipfile.ZipFile(opened) as book:
        size = sum(part.file_size for part in book.infolist())
    if size > MOST_WORKBOOK_BYTES:
        raise EvensliceError(
            f"{path} unpacks to {size:,} bytes, and the limit is {MOST_WORKBOOK_BYTES:,}. "
            "Save the sheet as CSV."
        )


def scan_sheet(path: Location, opened: BinaryIO, sheet: str) -> list[tuple[int, int]]:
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
    sheets = ElementTree.fromstring(book.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    entry = {one.get("name"): one.attrib for one in sheets}[sheet]
    link = {key.rpartition("}")[2]: value for key, value in entry.items()}["id"]
    links = ElementTree.fromstring(book.read("xl/_rels/workbook.xml.rels"))
    target = {one.get("Id"): one.attrib["Target"] for one in links}[link]
    return "xl/" + target.removeprefix("/").removeprefix("xl/")
