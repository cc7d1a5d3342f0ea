"""A query on SQLite, where each cell has a type of its own.

Python's sqlite3 keeps those types. A driver for Arrow would convert a column's cells to one type.
"""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import chain, islice
from pathlib import Path

import pyarrow as pa

from evenslice.datasets.formats.grid import Values, column_of
from evenslice.datasets.sources.part import query_failed
from evenslice.errors import EvensliceError

PREFIX = "sqlite:///"
# Few rows are Python objects at any time, which halves the time and spares memory.
BATCH_ROWS = 2_000


def results(
    variable: str, url: str, query: str, part_rows: int
) -> Iterator[tuple[list[str], list[Values]]]:
    if not (file := Path(url.removeprefix(PREFIX)).absolute()).is_file():
        raise EvensliceError(
            f"database: {variable} names {file}, which does not exist. A relative path starts "
            "from the working folder."
        )
    try:
        with closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", uri=True)) as connection:
            cursor = connection.execute(query)
            header = [column[0] for column in cursor.description or ()]
            while batches := list(_batches(islice(cursor, part_rows))):
                yield header, list(map(_joined, zip(*batches, strict=True)))
    except sqlite3.Error as error:
        raise query_failed(variable, str(error)) from None


def _batches(rows: Iterator[tuple[object, ...]]) -> Iterator[list[Values]]:
    while batch := list(islice(rows, BATCH_ROWS)):
        yield list(map(column_of, zip(*batch, strict=True)))


def _joined(batches: Sequence[Values]) -> Values:
    """Join a column's batches into what `column_of` would give for all their cells."""
    arrays = [batch for batch in batches if not isinstance(batch, list)]
    kinds = {array.type for array in arrays if array.null_count < len(array)} or {pa.string()}
    if len(arrays) < len(batches) or len(kinds) > 1:
        lists = (batch if isinstance(batch, list) else batch.to_pylist() for batch in batches)
        return list(chain.from_iterable(lists))
    kind = kinds.pop()
    return pa.chunked_array([chunk.cast(kind) for array in arrays for chunk in array.chunks])
