"""Reads a table with the reader that its file's first bytes, or else its name, call for."""

import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Literal

from evenslice.config.dataset import PACKED_SUFFIXES, Dataset
from evenslice.datasets.formats.delimited import read_delimited
from evenslice.datasets.formats.grid import Grid, is_header
from evenslice.datasets.formats.json_lines import keys_in, read_json_lines
from evenslice.datasets.formats.parquet import read_parquet
from evenslice.datasets.formats.text import read_utf8, unpacked_start
from evenslice.errors import EvensliceError
from evenslice.store.locations import Location, locate

EXCEL_SUFFIXES = {".xlsx", ".xlsm", ".xls"}
_PARQUET_SUFFIXES = {".parquet", ".parq", ".pq"}
_JSON_LINES_SUFFIXES = {".jsonl", ".ndjson"}
_PART_SUFFIXES = {".csv", ".tsv", *_PARQUET_SUFFIXES, *_JSON_LINES_SUFFIXES}
# Files that surely hold records, in a format or a packing that is not read.
_OTHER_PARTS = {".orc", ".avro", ".arrow", ".feather", ".zst", ".snappy", ".lz4", ".deflate"}
# Any other name is taken for text, such as german.data.
_OTHER_FORMATS = {".xml", ".html", ".arff", ".ods", ".xlsb", ".dta", ".sav", ".sas7bdat", ".rds"}
_OTHER_FORMATS |= {".rdata", ".pkl", ".tar", *_OTHER_PARTS}
# Parquet's mark is followed by a byte of its binary header, so a column PAR1 is not taken for it.
_PARQUET_START = re.compile(rb"PAR1[\x00-\x08\x10-\x1f(]")
_OTHER_STARTS = {".avro": re.compile(rb"Obj\x01"), ".orc": re.compile(rb"ORC[^ -~\t\r\n]")}
_START_BYTES = 1 << 16


def read_grid(
    path: Path | Location, settings: Dataset, known_columns: Sequence[str], raw_times: bool = False
) -> Grid:
    """Read a table that must have rows. Its header is the first row with a known column."""
    grid = read_file(path, settings, known_columns, raw_times)
    if len(grid.lines) == 0:
        raise no_records(path)
    return grid


def no_records(source: object) -> EvensliceError:
    return EvensliceError(f"{source} holds no records. Export it again with its rows.")


def read_file(
    path: Path | Location,
    settings: Dataset,
    known_columns: Sequence[str],
    raw_times: bool = False,
    is_part: bool = False,
) -> Grid:
    """Read a table that may have no rows. A part of a folder may even be an empty file."""
    file = locate(path)
    if not file.status():
        if file.is_folder():
            raise EvensliceError(f"{file} is not a file. Name one of the files in that folder.")
        raise file.missing()
    with file.open() as opened:
        kind = format_of(file, opened.read(8))
        opened.seek(0)
        if kind == "parquet":
            return read_parquet(file, raw_times, content=opened.read())
        if kind == "excel":
            # Imported late, because a served model is loaded without calamine.
            from evenslice.datasets.formats.excel import read_excel

            return read_excel(file, opened, settings, known_columns)
        return parse_text(
            file, read_utf8(file, settings.encoding, opened), settings, known_columns, is_part
        )


def format_of(file: Location, start: bytes) -> Literal["parquet", "excel", "text"]:
    """Tell a file's format from its first eight bytes, or else from its name."""
    if _PARQUET_START.match(start) or file.suffix in _PARQUET_SUFFIXES:
        return "parquet"
    if file.suffix in EXCEL_SUFFIXES:
        return "excel"
    by_start = (suffix for suffix, mark in _OTHER_STARTS.items() if mark.match(start))
    if (suffix := next(by_start, _unpacked_suffix(file))) in _OTHER_FORMATS:
        raise EvensliceError(
            f"{file} is a {suffix} file. Export it as CSV, Excel, JSON Lines or Parquet."
        )
    return "text"


def parse_text(
    file: Location,
    content: bytes | bytearray,
    settings: Dataset,
    known_columns: Sequence[str],
    is_part: bool = False,
) -> Grid:
    if is_part and (not content or content.isspace()):
        return Grid.empty(str(file))
    is_named_json = _unpacked_suffix(file) in {".json", *_JSON_LINES_SUFFIXES}
    if is_named_json or re.match(rb'\s*\{\s*"[^"\n]*"\s*:', content):
        return read_json_lines(file, content)
    # A line that was cut in its last field would still parse. A packed file has a checksum.
    if is_part and file.suffix not in PACKED_SUFFIXES and not content.endswith((b"\n", b"\r")):
        raise EvensliceError(
            f"{file} does not end in a line break, so it may be half written. Wait until the "
            "export has finished, or export it again. If it is whole, end its last line."
        )
    return read_delimited(file, content, settings, known_columns)


def is_named_like_a_part(file: Location) -> bool:
    """Whether its name shows that it holds records. Athena's parts have a number and no suffix."""
    if suffix := _unpacked_suffix(file):
        return suffix in _PART_SUFFIXES | _OTHER_PARTS
    return bool(re.search(r"\d", file.name)) and not file.name.endswith("manifest")


def holds_records(file: Location, known_columns: Sequence[str]) -> bool:
    """Whether it is Parquet, or is text whose first lines name one of these columns."""
    with file.open_for_ranges() as opened:
        start = opened.read(_START_BYTES)
    if _PARQUET_START.match(start):
        return True
    lines = unpacked_start(file, start).splitlines() or [""]
    header = [name.strip('" ') for name in re.split(r"[,;|\t]", lines[0])]
    return any(
        len(row) > 1 and is_header(row, known_columns) for row in [header, *map(keys_in, lines)]
    )


def is_text(path: Path) -> bool:
    """Whether its name suggests plain text, such as CSV or a list of ids."""
    return path.suffix.lower() not in {*_PARQUET_SUFFIXES, *_JSON_LINES_SUFFIXES, *EXCEL_SUFFIXES}


def unpacked_name(file: Location) -> PurePosixPath:
    name = PurePosixPath(file.name)
    return PurePosixPath(name.stem) if file.suffix in PACKED_SUFFIXES else name


def _unpacked_suffix(file: Location) -> str:
    return unpacked_name(file).suffix.lower()
