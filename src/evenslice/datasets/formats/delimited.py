"""CSV and its relatives. Arrow parses them, and this module finds each row's line."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from evenslice.config.base import MOST_LINE_LENGTH
from evenslice.config.dataset import Dataset
from evenslice.datasets.formats.grid import HEADER_WITHIN, Grid, without_filler
from evenslice.datasets.formats.header import completed, find_start, first_row, without_padding
from evenslice.datasets.formats.names import column_names
from evenslice.datasets.formats.text import line_at
from evenslice.datasets.problems import BadLine, UnclosedQuote
from evenslice.errors import EvensliceError
from evenslice.store.locations import Location

LINE = re.compile(rb"[^\r\n]*+(?:\r\n|\r|\n)|[^\r\n]+")
_UNCLOSED = re.compile(rb'(?<![^\r\n])(?:[^"\r\n]*+"[^"\r\n]*+")*+[^"\r\n]*+"')
# By default, Spark puts a backslash before a quote or a backslash in a quoted field.
_SPARK_NAME = re.compile(r"part-\d+-.+[-.]c\d{3}\.")
_BACKSLASHED = rb'"(?:[^"\\]++|\\["\\])*+"'
_DOUBLED = rb'"(?:[^"]++|"")*+"'


def read_delimited(
    path: Location, content: bytes | bytearray, settings: Dataset, known_columns: Sequence[str]
) -> Grid:
    """`content` is the file's text, as UTF-8."""
    if settings.delimiter and not settings.delimiter.isascii():  # Arrow takes a single byte
        content = content.replace(settings.delimiter.encode(), b"\x1f")
        settings = settings.model_copy(update={"delimiter": "\x1f"})
    start, delimiter = find_start(path, _top(content), settings, known_columns)
    content = without_padding(_with_usual_quoting(path, content, settings, delimiter), delimiter)
    top_lines = _top(content)
    header, taken = first_row(top_lines[start:], delimiter)
    if not header:
        raise _badly_quoted(path, start + 1)
    # The number of lines above the first record.
    below = start
    if settings.header:
        below += taken
        header = completed(header, top_lines[below:], delimiter)
    else:
        header = [""] * len(header)
    names, offset = column_names(path, header), sum(map(len, top_lines[:below]))
    table, skipped = _parse(path, content, offset, delimiter, names, start + 1)
    # How many lines each row takes, including the empty rows that were skipped.
    spans = np.ones(len(table) + len(skipped), int)
    parsed = np.delete(np.arange(len(spans)), skipped)
    multiline_columns = [
        column for column in table.columns if b'"' in content and _has_line_break(column)
    ]
    breaks = [
        pc.count_substring_regex(column, r"\r\n|\r|\n").to_numpy() for column in multiline_columns
    ]
    spans[parsed] += sum(breaks)
    lines = (below + 1 + spans.cumsum() - spans)[parsed]
    for column, counts in zip(multiline_columns, breaks, strict=True):
        _check_quotes(path, content, column.filter(counts > 0).to_pylist(), lines[counts > 0])
    columns = dict(zip(names, table.columns, strict=True))
    return without_filler(Grid(columns, f"{path}, line", lines), header)


def _with_usual_quoting(
    path: Location, content: bytes | bytearray, settings: Dataset, delimiter: str
) -> bytes | bytearray:
    """Rewrite other ways of quoting as the usual one, which doubles a quote inside a field.

    Each field is judged by itself, so that no row's value depends on another row.
    """
    inside = rb"[^\r\n%b]" % re.escape(delimiter.encode())
    if not settings.quotes:
        return re.sub(rb'(?<!%b)(?=%b*?")%b++' % ((inside,) * 3), _quoted, content)
    if _SPARK_NAME.match(path.name) and b"\\" in content:
        field = rb"(?<!%b)(?:(%b)(?!%b)|%b)" % (inside, _BACKSLASHED, inside, _DOUBLED)
        return re.sub(field, _without_backslashes, content)
    return content


def _quoted(field: re.Match[bytes]) -> bytes:
    return b'"%b"' % field[0].replace(b'"', b'""')


def _without_backslashes(field: re.Match[bytes]) -> bytes:
    runs = (run.replace(b'\\"', b'""') for run in field[0].split(b"\\\\"))
    return b"\\".join(runs) if field[1] else field[0]


def _top(content: bytes | bytearray) -> list[bytes]:
    return [bytes(line[0]) for line in islice(LINE.finditer(content), HEADER_WITHIN)]


def _parse(
    path: Location,
    content: bytes | bytearray,
    offset: int,
    delimiter: str,
    names: list[str],
    header_line: int,
) -> tuple[pa.Table, list[int]]:
    """Parse the rows as text. Also return the positions of the blank rows that were skipped."""
    skipped: list[int] = []
    ragged: list[pyarrow.csv.InvalidRow] = []

    def on_invalid_row(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.replace(delimiter, "").strip():
            ragged.append(row)
            return "error"
        skipped.append(row.number - 1)
        return "skip"

    parsing = pyarrow.csv.ParseOptions(
        delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False
    )
    parsing.invalid_row_handler = on_invalid_row
    as_text = pyarrow.csv.ConvertOptions(
        column_types=dict.fromkeys(names, pa.string()), check_utf8=False
    )
    # Small blocks are twice as quick, but a row must fit in one.
    for size in (1 << 20, 4 * MOST_LINE_LENGTH):
        reading = pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=size)
        with suppress(pa.ArrowInvalid):
            body = pa.BufferReader(pa.py_buffer(content)[offset:] or b"\n")
            return pyarrow.csv.read_csv(body, reading, parsing, as_text), skipped
        if ragged:
            raise _ragged(path, content, offset, ragged[0], header_line)
        skipped.clear()
    unclosed = _UNCLOSED.search(content, offset)
    raise _badly_quoted(path, line_at(content, unclosed.start() if unclosed else offset))


def _ragged(
    path: Location,
    content: bytes | bytearray,
    offset: int,
    row: pyarrow.csv.InvalidRow,
    header_line: int,
) -> EvensliceError:
    text = row.text.encode().splitlines()[0]
    # Arrow counts rows, which are not lines where a cell has several.
    lines = (
        line.start() for line in LINE.finditer(content, offset) if line[0].rstrip(b"\r\n") == text
    )
    line = line_at(content, next(lines, offset))
    if _UNCLOSED.match(text):
        return _badly_quoted(path, line)
    return BadLine(
        path,
        line,
        f"{row.actual_columns} fields, but line {header_line} has "
        f"{row.expected_columns}. Mend or remove it; quote a field that holds the delimiter.",
    )


def _has_line_break(column: pa.ChunkedArray) -> bool:
    """Search the raw buffers, which is far quicker than searching each cell."""
    buffers = (chunk.buffers()[2].to_pybytes() for chunk in column.chunks)
    return any(b"\n" in buffer or b"\r" in buffer for buffer in buffers)


def _check_quotes(
    path: Location, content: bytes | bytearray, cells: list[str], lines: np.ndarray
) -> None:
    """Refuse a stray quote, which Arrow lets swallow the following rows.

    A cell that really has several lines stands in the file with quotes on both sides.
    """
    position = 0
    for cell, line in zip(cells, lines, strict=True):
        position = content.find(b'"%b"' % cell.replace('"', '""').encode(), position)
        if position < 0:
            raise _badly_quoted(path, line)


def _badly_quoted(path: Location, line: int) -> EvensliceError:
    return UnclosedQuote(
        path,
        line,
        "a quoted field is not closed properly. "
        'Put the field in quotes and double each " inside it. If the file quotes no field, set '
        "quotes: false (init --no-quotes).",
    )
