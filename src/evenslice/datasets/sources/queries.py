"""A query on PostgreSQL or SQLite. Its address is never shown or stored."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from evenslice.config.dataset import Dataset
from evenslice.datasets.formats.grid import Grid, Values
from evenslice.datasets.formats.names import column_names
from evenslice.datasets.sources import postgresql, sqlite
from evenslice.datasets.sources.part import PART_ROWS, Part
from evenslice.errors import EvensliceError
from evenslice.store.hashing import combine, mix


def query_parts(settings: Dataset) -> Iterator[Part]:
    """Run the query, and yield its rows in parts. Only one is in memory at a time."""

    def read(grid: Grid, known_columns: Sequence[str]) -> Grid:
        return replace(grid, columns=dict(grid.columns))

    start = 1
    for header, columns in _results(str(settings.database), str(settings.query)):
        by_name = dict(zip(column_names(settings.source, header), columns, strict=True))
        lines = start + np.arange(len(columns[0]) if columns else 0)
        grid = Grid(by_name, f"{settings.source}, row", lines)
        yield Part(settings.source, partial(read, grid), partial(_hash_of_rows, grid))
        start += len(lines)


def _results(variable: str, query: str) -> Iterator[tuple[list[str], list[Values]]]:
    if not (url := os.getenv(variable, "").strip()):
        raise EvensliceError(
            f"database: the environment variable {variable} is not set. Set it to "
            f"postgresql://user:password@host/name or to {sqlite.PREFIX}file."
        )
    if url.startswith(sqlite.PREFIX):
        return sqlite.results(variable, url, query, PART_ROWS)
    if url.startswith(postgresql.PREFIXES):
        return postgresql.results(variable, url, query, PART_ROWS)
    raise EvensliceError(f"database: {variable} must start with postgresql:// or {sqlite.PREFIX}.")


def _hash_of_rows(grid: Grid) -> int:
    """Sum the rows' hashes, so that neither their order nor the end of a part matters."""
    columns = ((name, _hashes(values)) for name, values in grid.columns.items())
    return int(mix(combine(columns, len(grid.lines))).sum())


def _hashes(cells: Values) -> np.ndarray:
    found = np.zeros(len(cells), np.uint64)
    if isinstance(cells, list):  # each cell gets the hash that it has in a column of its own type
        by_type = defaultdict(list)
        for row, cell in enumerate(cells):
            by_type[type(cell)].append(row)
        for rows in by_type.values():
            found[rows] = _hashes(pa.chunked_array([[cells[row] for row in rows]]))
    elif len(present := cells.drop_null()):
        is_nested = pa.types.is_nested(cells.type) or isinstance(cells.type, pa.BaseExtensionType)
        is_plain = not (is_nested or pa.types.is_interval(cells.type))
        values = (
            present.to_numpy() if is_plain else np.array([*map(repr, present.to_pylist())], object)
        )
        found[np.asarray(cells.is_valid())] = pd.util.hash_array(values, categorize=False) + 1
    return found
