"""A CSV, Excel or Parquet file as a frame of text, indexed by line number."""

import csv
import datetime
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any
from unicodedata import normalize

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from evenslice.config.base import MOST_COLUMNS
from evenslice.config.dataset import Dataset
from evenslice.errors import EvensliceError, listing, suggestion

Line = tuple[int, list[str]]
HEADER_WITHIN = 100
DELIMITERS = ",;\t|"
CELLS_PER_CHUNK = 500_000


def read_cells(path: Path, settings: Dataset, header_holds: Sequence[str]) -> pd.DataFrame:
    """The header is the first row that holds one of `header_holds`."""
    if not path.is_file():
        raise EvensliceError(f"{path} is not a file. Paths are relative to the working folder.")
    if path.suffix.lower() == ".parquet":
        cells = _read_parquet(path, settings)
    else:
        excel = path.suffix.lower() in {".xlsx", ".xlsm", ".xls"}
        lines = (_excel_lines if excel else _text_lines)(path, settings, header_holds)
        cells = _frame(path, lines, settings)
    if cells.empty:
        raise EvensliceError(f"{path} holds no records. Export it again with its rows.")
    return cells


def tidy(text: str) -> str:
    return normalize("NFC", text).strip()


def _is_header(row: list[str], holds: Sequence[str]) -> bool:
    names = [name for name in map(tidy, row) if name]
    return len(names) >= min(2, len(holds) if len(row) == 1 else 2) and bool({*names} & {*holds})


def _no_header(path: Path, rows: list[list[str]], holds: Sequence[str]) -> EvensliceError:
    widest = [tidy(name) for name in max(rows, key=lambda row: sum(map(bool, row)), default=[])]
    if not any(widest):
        return EvensliceError(f"{path} is empty. Export it again with its rows.")
    hint = suggestion(holds[0], widest)
    if not hint.startswith("Did you mean"):
        hint = (
            f"Its first full row is {listing(widest)}. If it has no header, set header: false "
            f"(init --no-header); its columns are then column_1 to column_{len(widest)}. "
            "If the fields were split wrongly, set delimiter."
        )
    return EvensliceError(f'{path} has no column "{holds[0]}". {hint}')


def _text_lines(path: Path, settings: Dataset, holds: Sequence[str]) -> Iterator[Line]:
    encoding = "utf-8-sig" if settings.encoding == "utf-8" else settings.encoding
    csv.field_size_limit(1 << 24)
    try:
        with path.open(encoding=encoding, newline="") as file:
            top = list(islice(file, HEADER_WITHIN))
            if any("\0" in line for line in top):
                raise UnicodeError
            start, delimiter = _find_start(path, top, settings, holds)
            reader = _reader(chain(top[start:], file), delimiter, strict=True)
            number = start + 1
            for row in reader:
                yield number, row[:-1] if delimiter == " " and row[-1:] == [""] else row
                number = start + reader.line_num + 1
    except UnicodeError:
        raise EvensliceError(
            f"{path} is not {settings.encoding} text. Set encoding (init --encoding): Excel on "
            'Windows saves CSV as cp1252, and "Unicode text" as utf-16.'
        ) from None
    except csv.Error as error:
        raise EvensliceError(
            f"{path}, line {number}: a quoted field is not closed properly ({error}). "
            'Put the field in quotes and double each " inside it.'
        ) from None


def _reader(lines: Iterable[str], delimiter: str, strict: bool = False) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _delimiters(lines: list[str], settings: Dataset) -> Iterator[str]:
    """The sniffer's verdict on these lines, and then on the first alone."""
    if settings.delimiter:
        yield settings.delimiter
        return
    sample = "".join(line[:5_000] for line in lines[:20])
    allowed = DELIMITERS if any(mark in sample for mark in DELIMITERS) else " "
    for text in (sample, sample.partition("\n")[0]):
        with suppress(csv.Error):
            yield csv.Sniffer().sniff(text, allowed).delimiter
    yield ","


def _find_start(
    path: Path, top: list[str], settings: Dataset, holds: Sequence[str]
) -> tuple[int, str]:
    if not settings.header:
        return 0, next(_delimiters(top, settings))
    for start, line in enumerate(top):
        if any(name.replace('"', '""') in normalize("NFC", line) for name in holds):
            for delimiter in _delimiters(top[start:], settings):
                if _is_header(next(_reader(top[start:], delimiter)), holds):
                    return start, delimiter
    # No header fits, so all that remains is to split the lines well enough for a useful message.
    delimiter = next(_delimiters(top[len(top) // 2 :], settings))
    if top and delimiter not in top[0] and not settings.delimiter:
        delimiter = max([delimiter, *DELIMITERS], key=top[0].count)
    raise _no_header(path, list(_reader(top, delimiter)), holds)


def _excel_lines(path: Path, settings: Dataset, holds: Sequence[str]) -> Iterator[Line]:
    from python_calamine import CalamineError, CalamineWorkbook

    def rows_of(sheet: str, most: int | None = None) -> list[list[str]]:
        rows = book.get_sheet_by_name(sheet).to_python(skip_empty_area=False, nrows=most)
        return [[_excel_text(value, settings) for value in row] for row in rows]

    def start_in(top: list[list[str]]) -> int | None:
        fits = (_is_header(row, holds) if settings.header else any(row) for row in top)
        return next((index for index, fit in enumerate(fits) if fit), None)

    try:
        book = CalamineWorkbook.from_path(path)
        if settings.sheet and settings.sheet not in book.sheet_names:
            hint = suggestion(settings.sheet, book.sheet_names)
            raise EvensliceError(f'{path} has no sheet "{settings.sheet}". {hint}')
        names = [settings.sheet] if settings.sheet else book.sheet_names
        tops = {name: rows_of(name, HEADER_WITHIN) for name in names}
        starts = {name: start for name in names if (start := start_in(tops[name])) is not None}
        if len(starts) > 1:
            raise EvensliceError(
                f"{path} has records on the sheets {listing(starts)}. Set sheet (init --sheet)."
            )
        if not starts:
            raise _no_header(path, list(chain(*tops.values())), holds)
        ((name, start),) = starts.items()
        yield from enumerate(rows_of(name)[start:], start + 1)
    except CalamineError as error:
        raise EvensliceError(f"{path} is not an Excel file ({error}). Save it again.") from None


def _excel_text(value: object, settings: Dataset) -> str:
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else repr(value).replace(".", settings.decimal)
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return str(value.date())
    return str(value)


def _read_parquet(path: Path, settings: Dataset) -> pd.DataFrame:
    try:
        table = pq.ParquetFile(path).read()
    except (pa.ArrowException, OSError) as error:
        raise EvensliceError(f"{path} is not a Parquet file ({error}). Save it again.") from None
    return arrow_cells(path, table, settings)


def arrow_cells(path: Path, table: pa.Table, settings: Dataset) -> pd.DataFrame:
    names = _column_names(path, table.column_names)
    texts = {}
    for name, column in zip(names, table.columns, strict=True):
        if pa.types.is_nested(column.type) or pa.types.is_binary(column.type):
            column = pa.array([None if v is None else str(v) for v in column.to_pylist()])
        text = column.cast(pa.large_string())
        if pa.types.is_boolean(column.type):
            text = pc.utf8_capitalize(text)
        if pa.types.is_floating(column.type) or pa.types.is_decimal(column.type):
            text = pc.replace_substring(
                pc.replace_substring(text, "nan", ""), ".", settings.decimal
            )
        texts[name] = text.fill_null("")
    texts.pop("__index_level_0__", None)
    return _tidy_frame(texts, range(1, len(table) + 1))


def _column_names(path: Path, header: list[str]) -> list[str]:
    if len(header) > MOST_COLUMNS:
        raise EvensliceError(
            f"{path} has {len(header):,} columns, and the limit is {MOST_COLUMNS:,}. Keep fewer."
        )
    names = [tidy(name) or f"column_{index}" for index, name in enumerate(header, 1)]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise EvensliceError(f"{path} has more than one column {listing(twice)}. Rename one.")
    return names


def _frame(path: Path, lines: Iterator[Line], settings: Dataset) -> pd.DataFrame:
    lines = (line for line in lines if any(map(str.strip, line[1])))
    first = next(lines, None)
    if first is None:
        return pd.DataFrame()
    header = first[1] if settings.header else [""] * len(first[1])
    names = _column_names(path, header)
    # Exports that were joined end to end repeat their header.
    lines = (line for line in chain([first], lines) if line[1] != header)
    numbers: list[int] = []
    chunks: list[list[pa.Array]] = [[] for _ in names]
    while chunk := list(islice(lines, max(CELLS_PER_CHUNK // len(names), 1))):
        for number, row in chunk:
            if len(row) != len(names):
                raise EvensliceError(
                    f"{path}, line {number}: {len(row)} fields, but line {first[0]} has "
                    f"{len(names)}. Mend or remove it; quote a field that holds the delimiter."
                )
            numbers.append(number)
        for column, values in zip(
            chunks, zip(*(row for _, row in chunk), strict=True), strict=True
        ):
            column.append(pa.array(values, pa.large_string()))
    columns = (pa.chunked_array(column, pa.large_string()) for column in chunks)
    cells = _tidy_frame(dict(zip(names, columns, strict=True)), numbers)
    unnamed = [name for name, given in zip(names, header, strict=True) if not given.strip()]
    return cells.drop(columns=[n for n in unnamed if settings.header and (cells[n] == "").all()])


def _tidy_frame(columns: dict[str, pa.ChunkedArray], numbers: Sequence[int]) -> pd.DataFrame:
    frame = pa.table({n: pc.utf8_trim_whitespace(c) for n, c in columns.items()}).to_pandas()
    for name in frame:
        if not frame[name].str.isascii().all():
            frame[name] = frame[name].str.normalize("NFC")
    return frame.set_axis(pd.Index(numbers, dtype="int64"))
