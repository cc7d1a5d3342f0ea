"""A query on SQLite, where each cell has a type of its own.

Python's module keeps it. A driver for Arrow gives a column one type, and converts the other cells.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from evenslice.datasets.formats.grid import Values, column_of
from evenslice.datasets.sources.part import query_failed
from evenslice.errors import EvensliceError

PREFIX = "sqlite:///"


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
            while rows := cursor.fetchmany(part_rows):
                yield header, list(map(column_of, zip(*rows, strict=True)))
    except sqlite3.Error as error:
        raise query_failed(variable, str(error)) from None
