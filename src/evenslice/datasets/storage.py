"""The record format: a Parquet file whose `input` column holds each record's array as bytes."""

import math
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from evenslice.datasets.source import GROUP
from evenslice.store import tables

INPUT = "input"
# A job reads one row group at a time, so this bounds what it holds beyond its own rows.
ROW_GROUP_BYTES = 8 << 20
BATCH_BYTES = 128 << 20

Load = Callable[[np.ndarray], np.ndarray]


def _row_bytes(description: dict[str, Any]) -> int:
    return int(math.prod(description["layout"]["shape"]) * np.dtype(description["dtype"]).itemsize)


def write_inputs(path: str, index: pd.DataFrame, description: dict[str, Any], load: Load) -> None:
    width = _row_bytes(description)
    step = max(min(ROW_GROUP_BYTES // width, 50_000), 1)

    def parts() -> Iterator[pa.Table]:
        for start in range(0, len(index), step):
            part = index.iloc[start : start + step]
            values = np.ascontiguousarray(load(np.arange(start, start + len(part))))
            column = pa.Array.from_buffers(
                pa.binary(width), len(part), [None, pa.py_buffer(values)]
            )
            yield pa.Table.from_pandas(part, preserve_index=False).append_column(INPUT, column)

    options = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    tables.write_parts(path, parts(), description, **options)


def read_index(path: str | Path) -> pd.DataFrame:
    return tables.read_table(path, [name for name in pq.read_schema(path).names if name != INPUT])


def read_rows(path: str | Path, rows: np.ndarray, columns: list[str]) -> pd.DataFrame:
    """Some columns of the rows at these ascending positions."""
    parts = [part.take(offsets) for _, offsets, part in _row_groups(path, rows, columns)]
    return pa.concat_tables(parts).to_pandas(use_threads=False)


def read_inputs(path: str | Path, rows: np.ndarray) -> np.ndarray:
    description = tables.read_description(path)
    shape, dtype = description["layout"]["shape"], description["dtype"]
    inputs = np.empty((len(rows), *shape), dtype)
    for inside, offsets, part in _row_groups(path, rows, [INPUT]):
        buffer = part[INPUT].combine_chunks().buffers()[1]
        values = np.frombuffer(buffer, dtype, len(part) * math.prod(shape))
        inputs[inside] = values.reshape(-1, *shape)[offsets]
    return inputs


def read_in_batches(path: str, rows: np.ndarray) -> Iterator[np.ndarray]:
    size = max(BATCH_BYTES // _row_bytes(tables.read_description(path)), 1)
    return (read_inputs(path, rows[start : start + size]) for start in range(0, len(rows), size))


def groups_in(path: str) -> list[str]:
    return [name for name in pq.read_schema(path).names if name.startswith(GROUP)]


def _row_groups(
    path: str | Path, rows: np.ndarray, columns: list[str]
) -> Iterator[tuple[np.ndarray, np.ndarray, pa.Table]]:
    file, start = pq.ParquetFile(path), 0
    for group in range(file.num_row_groups):
        end = start + file.metadata.row_group(group).num_rows
        inside = np.flatnonzero((start <= rows) & (rows < end))
        if len(inside):
            yield (
                inside,
                rows[inside] - start,
                file.read_row_group(group, columns, use_threads=False),
            )
        start = end


def reusing(earlier: Iterable[Path], content: np.ndarray, load: Load) -> Load:
    """Take from the newest earlier file each input whose content hash it already has."""
    path = max(earlier, key=lambda path: path.stat().st_mtime, default=None)
    if path is None:
        return load
    known = tables.read_table(path, ["content"])["content"].drop_duplicates()
    found = pd.Index(known).get_indexer(content)
    places = np.where(found >= 0, known.index.to_numpy()[found], -1)

    def load_the_rest(rows: np.ndarray) -> np.ndarray:
        stored = places[rows] >= 0
        if not stored.any():
            return load(rows)
        inputs = read_inputs(path, places[rows])
        if not stored.all():
            inputs[~stored] = load(rows[~stored])
        return inputs

    return load_the_rest
