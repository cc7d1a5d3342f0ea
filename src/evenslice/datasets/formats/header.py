"""Finds the header and the delimiter among the first lines of a text file."""

import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.csv

from evenslice.config.base import MOST_COLUMNS, MOST_HEADER_LENGTH
from evenslice.config.dataset import Dataset
from evenslice.datasets.formats.grid import is_header, no_header
from evenslice.datasets.formats.names import caseless
from evenslice.errors import EvensliceError
from evenslice.store.locations import Location

# The less likely that a character stands inside a cell, the earlier it comes.
DELIMITERS = "\t;|, "
_QUOTED = rb'("[^"]*+(?:""[^"]*+)*+")'


def without_padding(content: bytes | bytearray, delimiter: str) -> bytes | bytearray:
    """Remove spaces before a quoted field, and reduce a run of delimiting spaces to one.

    Arrow would take the former for text, and each of the latter for a delimiter.
    """
    if delimiter == " ":
        return re.sub(_QUOTED + rb"|(?<![^\r\n]) +| +(?![^\r\n])|( ) +", rb"\1\2", content)
    if content.find(b' "', 0, content.rfind(b'"') + 1) < 0:
        return content
    return re.sub(rb"(?<![^%b\r\n]) *" % re.escape(delimiter.encode()) + _QUOTED, rb"\1", content)


def first_row(lines: Sequence[bytes], delimiter: str) -> tuple[list[str], int]:
    """Return the first row's fields, and how many of the lines it takes."""
    for count in range(1, len(lines) + 1):
        text = without_padding(b"".join(lines[:count]), delimiter) + b"\n"
        # Arrow would spend kilobytes on each field of a row that is refused anyway.
        if re.sub(_QUOTED, b"", text).count(delimiter.encode()) > MOST_COLUMNS:
            return text.decode().replace('"', "").split(delimiter), count
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(text),
                pyarrow.csv.ReadOptions(use_threads=False, block_size=len(text) + 1),
                pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=True),
            )
        except pa.ArrowInvalid:  # the row is empty, or a quoted field goes on in the next line
            if not text.strip():
                break
        else:
            return table.column_names, count
    return [], 1


def find_start(
    path: Location, top: list[bytes], settings: Dataset, known_columns: Sequence[str]
) -> tuple[int, str]:
    """Return the number of lines before the first row, and the delimiter."""
    usual = settings.delimiter or _usual_delimiter(top)
    lone = None
    for start, line in enumerate(top):
        if not (settings.header and known_columns) and line.strip():
            return start, usual
        if len(line) > MOST_HEADER_LENGTH:
            raise EvensliceError(
                f"{path}, line {start + 1}: the limit for a header is {MOST_HEADER_LENGTH:,} "
                "characters. Shorten its names, or check that the file is a table."
            )
        # A name may be on the second line of a header whose cells are wrapped.
        count = 10 if line.count(b'"') % 2 else 1
        text = caseless(b"".join(top[start : start + count]).decode())
        if any(caseless(name).replace('"', '""') in text for name in known_columns):
            # Any title has spaces, so they count only where the rows have nothing else.
            marks = settings.delimiter or DELIMITERS.strip(" ") + usual
            rows = {mark: first_row(top[start:], mark)[0] for mark in marks}
            if fitting := [mark for mark, row in rows.items() if is_header(row, known_columns)]:
                best = max(fitting, key=lambda mark: len(rows[mark]))
                if len(rows[best]) > 1:
                    return start, best
                # A lone name is a title if a wider header follows.
                lone = lone or (start, best)
    if lone:
        return lone
    widest = sorted(top, key=lambda line: -line.count(usual.encode()))[:20]
    raise no_header(path, [first_row([line], usual)[0] for line in widest], known_columns)


def _usual_delimiter(top: list[bytes]) -> str:
    """Choose the first delimiter that nearly every line has outside quotes, or the commonest."""
    lines = [line for line in re.sub(_QUOTED, b"x", b"".join(top)).splitlines() if line.strip()]
    counts = {mark: sum(mark.encode() in line.strip(b" ") for line in lines) for mark in DELIMITERS}
    nearly_all = (mark for mark in DELIMITERS if counts[mark] > 0.8 * len(lines))
    return next(nearly_all, max(",;\t|", key=counts.__getitem__))


def completed(header: list[str], body: list[bytes], delimiter: str) -> list[str]:
    """Add an empty name to a header that has one field fewer than every row.

    R writes no name for its column of row names, and some programs end each row in a delimiter.
    """
    rows = [first_row([line], delimiter)[0] for line in body[:20]]
    rows = [row for row in rows if any(map(str.strip, row))]
    if len(rows) > 1 and all(len(row) == len(header) + 1 for row in rows):
        if not any(row[-1].strip() for row in rows):
            return [*header, ""]
        if len({row[0] for row in rows}) == len(rows):
            return ["", *header]
    return header
