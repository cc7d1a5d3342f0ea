"""The record format: a Parquet file whose `input` column holds each record's array as bytes."""

import math
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from evenslice.datasets import progress
from evenslice.datasets.source import GROUP
from evenslice.store import tables
from evenslice.store.columns import read_shared

INPUT = "input"
# The part of a description that is stored apart from it, so that no result or summary copies it.
EVIDENCE = "evidence"
# A job reads one row group at a time, so this bounds what it holds beyond its own rows.
ROW_GROUP_BYTES = 8 << 20
MOST_GROUP_ROWS = 50_000
BATCH_BYTES = 128 << 20

# Besides its values, a plain Parquet page takes 25 to 35 bytes. So two pages take more than this.
ONE_PAGE_OVERHEAD = 40
# Columns that planning and training do not read.
_NAMING = {"id", "subject", "origin", "content"}

Load = Callable[[np.ndarray], np.ndarray]


def _row_bytes(description: dict[str, Any]) -> int:
    return int(math.prod(description["layout"]["shape"]) * np.dtype(description["dtype"]).itemsize)


def _group_rows(description: dict[str, Any]) -> int:
    return max(min(ROW_GROUP_BYTES // _row_bytes(description), MOST_GROUP_ROWS), 1)


def write_inputs(path: str, index: pd.DataFrame, description: dict[str, Any], load: Load) -> None:
    width, step = _row_bytes(description), _group_rows(description)
    columns = pa.Table.from_pandas(index, preserve_index=False, nthreads=1)

    def parts() -> Iterator[pa.Table]:
        for start in progress.tracked("Writing records", range(0, len(index), step)):
            part = columns.slice(start, step)
            values = np.ascontiguousarray(load(np.arange(start, start + len(part))))
            column = pa.Array.from_buffers(
                pa.binary(width), len(part), [None, pa.py_buffer(values)]
            )
            yield part.append_column(INPUT, column)

    write_records(path, parts(), description)


def write_records(path: str, parts: Iterable[pa.Table], description: dict[str, Any]) -> None:
    """The same rows give the same bytes, however they are cut into parts."""
    described = {key: value for key, value in description.items() if key != EVIDENCE}
    options = tables.PLAIN | {"use_dictionary": ["split", "label"]}
    # One page holds a row group's inputs, so that `read_inputs` can pick rows without decoding it.
    options |= {"data_page_size": 2 * ROW_GROUP_BYTES, "max_rows_per_page": MOST_GROUP_ROWS}
    options |= {"write_batch_size": MOST_GROUP_ROWS}
    groups = _regrouped(parts, _group_rows(description))
    tables.write_parts(path, groups, described, description.get(EVIDENCE), **options)


def _regrouped(parts: Iterable[pa.Table], size: int) -> Iterator[pa.Table]:
    held = None
    for part in parts:
        held = pa.concat_tables([held, part]) if held else part
        while len(held) >= size:
            yield held.slice(0, size).combine_chunks()
            held = held.slice(size)
    if held:
        yield held.combine_chunks()


def read_evidence(path: str | Path) -> dict[str, Any] | None:
    return tables.read_annex(path)


def inputs_of(part: pa.Table, description: dict[str, Any]) -> np.ndarray:
    shape, column = description["layout"]["shape"], part[INPUT].combine_chunks()
    count, offset = len(part) * math.prod(shape), column.offset * _row_bytes(description)
    return np.frombuffer(column.buffers()[1], description["dtype"], count, offset).reshape(
        -1, *shape
    )


def read_index(path: str | Path, columns: list[str] | None = None) -> pd.DataFrame:
    """These columns, or all but the inputs."""
    return tables.read_table(path, columns or [n for n in pq.read_schema(path).names if n != INPUT])


def read_lean_index(path: str) -> pd.DataFrame:
    """All that planning and training read of the records, apart from their inputs."""
    return read_shared(path, (n for n in tables.column_names(path) if n not in {INPUT, *_NAMING}))


def read_rows(path: str | Path, rows: np.ndarray, columns: list[str]) -> pd.DataFrame:
    """Some columns of the rows at these ascending positions."""
    file = pq.ParquetFile(path)
    parts = [
        file.read_row_group(group, columns, use_threads=False).take(rows[inside] - start)
        for group, start, inside in _row_groups(file, rows)
    ]
    parts = parts or [pq.read_schema(path).empty_table().select(columns)]
    return pa.concat_tables(parts).to_pandas(use_threads=False)


def read_inputs(path: str | Path, rows: np.ndarray) -> np.ndarray:
    description = tables.read_description(path)
    shape, dtype = description["layout"]["shape"], description["dtype"]
    inputs = np.empty((len(rows), *shape), dtype)
    file, order = pq.ParquetFile(path), np.argsort(rows, kind="stable")
    ascending = rows[order]
    for group, start, inside in _row_groups(file, ascending):
        stored = _inputs_in(path, file, group, description)
        inputs[order[inside]] = stored[ascending[inside] - start]
    return inputs


def _inputs_in(
    path: str | Path, file: pq.ParquetFile, group: int, description: dict[str, Any]
) -> np.ndarray:
    chunk = file.metadata.row_group(group).column(file.schema.names.index(INPUT))
    overhead = chunk.total_compressed_size - chunk.num_values * _row_bytes(description)
    is_plain = chunk.compression == "UNCOMPRESSED" and not chunk.has_dictionary_page
    if not (is_plain and 0 < overhead <= ONE_PAGE_OVERHEAD):  # as in a file of format 1
        return inputs_of(file.read_row_group(group, [INPUT], use_threads=False), description)
    shape = chunk.num_values, *description["layout"]["shape"]
    return np.memmap(path, description["dtype"], "r", chunk.data_page_offset + overhead, shape)


def read_in_batches(path: str, rows: np.ndarray) -> Iterator[np.ndarray]:
    size = max(BATCH_BYTES // _row_bytes(tables.read_description(path)), 1)
    return (read_inputs(path, rows[start : start + size]) for start in range(0, len(rows), size))


def groups_in(path: str) -> list[str]:
    return [name for name in pq.read_schema(path).names if name.startswith(GROUP)]


def _row_groups(file: pq.ParquetFile, rows: np.ndarray) -> Iterator[tuple[int, int, slice]]:
    """Each row group that has some of these ascending rows, its first row, and which they are."""
    start = 0
    for group in range(file.num_row_groups):
        end = start + file.metadata.row_group(group).num_rows
        first, last = np.searchsorted(rows, [start, end])
        if first < last:
            yield group, start, slice(first, last)
        start = end


def reusing(earlier: Iterable[Path], content: np.ndarray, load: Load) -> Load:
    """Wrap `load` to reuse inputs that the newest earlier file has, matched by content hash."""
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
