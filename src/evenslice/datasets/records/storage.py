"""The record format: an Arrow file whose `input` column holds each record's array as bytes.

It is not compressed, so a job maps it into memory and touches only its own rows.
"""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import BaseModel

from evenslice.datasets import progress
from evenslice.store import files
from evenslice.store.keys import canonical
from evenslice.store.tables import ENTRY

INPUT = "input"
PART_BYTES = 8 << 20
BATCH_BYTES = 128 << 20
# The format of a sample that names its index files. Other files of records have the usual one.
SAMPLE_FORMAT = 4
# The entry of a header that says that every id in the file has its normal spelling.
NORMAL_IDS = "normal_ids"

Load = Callable[[np.ndarray], np.ndarray]


@dataclass
class Stored:
    """A file of records, or of a backbone's features for each of them."""

    table: pa.Table
    # The JSON in its header. It has at least the `layout` and the `dtype` of an input.
    description: dict[str, Any]

    @classmethod
    def open(cls, path: str) -> Self:
        with files.reading(path):
            table = pa.ipc.open_file(pa.memory_map(path)).read_all()
            description = json.loads(table.schema.metadata[ENTRY])
            return cls(table, files.check_version(description, path, SAMPLE_FORMAT))

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, column: str) -> np.ndarray:
        return np.asarray(self.table[column].to_numpy())

    def frame(self, columns: Iterable[str]) -> pd.DataFrame:
        return self.table.select(list(columns)).to_pandas(use_threads=False, split_blocks=True)

    def rows(self, positions: np.ndarray, columns: Iterable[str]) -> pd.DataFrame:
        """The rows come in ascending order. Arrow's `take` would first copy each whole column."""
        wanted = np.zeros(len(self), bool)
        wanted[positions] = True
        return self.table.select(list(columns)).filter(wanted).to_pandas(use_threads=False)

    def inputs(self, rows: np.ndarray) -> np.ndarray:
        shape, dtype = self.description["layout"]["shape"], self.description["dtype"]
        if (rows[1:] < rows[:-1]).any():
            ascending, at = np.unique(rows, return_inverse=True)
            return np.asarray(self.inputs(ascending)[at])
        inputs, start = np.empty((len(rows), *shape), dtype), 0
        for part in self.table[INPUT].chunks if len(rows) else ():
            first, last = np.searchsorted(rows, [start, start + len(part)])
            stored = np.frombuffer(part.buffers()[1], dtype, len(part) * math.prod(shape))
            # In any mode but the default, NumPy writes straight to `out`.
            own = rows[first:last] - start
            stored.reshape(-1, *shape).take(own, axis=0, out=inputs[first:last], mode="clip")
            start += len(part)
        return inputs

    def batches(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        size = max(BATCH_BYTES // _row_bytes(self.description), 1)
        return (self.inputs(rows[start : start + size]) for start in range(0, len(rows), size))

    def copy_to(self, path: str, stays: np.ndarray, description: Mapping[str, object]) -> None:
        """Copies only the rows that stay. No label or group of another is left in a dictionary."""
        table = self.table
        for position, field in enumerate(table.schema):
            if pa.types.is_dictionary(field.type):
                values = self.frame([field.name])[field.name]
                codes = values.cat.codes.to_numpy()
                used = np.bincount(codes[stays], minlength=len(values.cat.categories))
                if not used.all():
                    values = values.cat.set_categories(values.cat.categories[used > 0])
                    table = table.set_column(position, field.name, pa.array(values))
        batches = progress.tracked("Dropping records", table.to_batches())
        write_batches(path, table.schema, filtered(batches, stays), description)


def filtered(batches: Iterable[pa.RecordBatch], stays: np.ndarray) -> Iterator[pa.RecordBatch]:
    """`stays` is a mask of the batches joined. A batch that stays whole is not copied."""
    start = 0
    for batch in batches:
        own, start = stays[start : start + len(batch)], start + len(batch)
        if own.any():
            yield batch if own.all() else batch.filter(own)


class _Layout(BaseModel):
    shape: list[int]


class _Input(BaseModel):
    """What every description of inputs has."""

    layout: _Layout
    dtype: str


def _row_bytes(description: Mapping[str, object]) -> int:
    one = _Input.model_validate(description)
    return math.prod(one.layout.shape) * np.dtype(one.dtype).itemsize


def write_inputs(
    path: str, index: pd.DataFrame, description: Mapping[str, object], load: Load
) -> None:
    kind = pa.binary(_row_bytes(description))
    step = max(PART_BYTES // max(kind.byte_width, 64), 1)
    columns = pa.Table.from_pandas(index, preserve_index=False, nthreads=1)

    def parts() -> Iterator[pa.RecordBatch]:
        for start in progress.tracked("Writing records", range(0, len(index), step)):
            (part,) = columns.slice(start, step).combine_chunks().to_batches()
            values = np.ascontiguousarray(load(np.arange(start, start + len(part))))
            inputs = pa.Array.from_buffers(kind, len(part), [None, pa.py_buffer(values)])
            yield part.append_column(INPUT, inputs)

    write_batches(path, columns.schema.append(pa.field(INPUT, kind)), parts(), description)


def write_batches(
    path: str, schema: pa.Schema, parts: Iterable[pa.RecordBatch], description: Mapping[str, object]
) -> None:
    header = files.versioned(description)
    if header.get("index_files"):
        header["format_version"] = SAMPLE_FORMAT
    schema = schema.with_metadata({ENTRY: canonical(header)})
    with (
        files.atomic(path) as partial,
        pa.OSFile(str(partial), "wb") as file,
        pa.ipc.new_file(file, schema) as writer,
    ):
        for part in files.flushed_meanwhile(parts, partial):
            # Copied, because Arrow would pad a slice's columns with the next rows' values. Those
            # would stay in the file when the rows themselves are erased.
            writer.write_batch(pa.concat_batches([part]))


def reusing(earlier: Stored | None, content: np.ndarray, load: Load) -> Load:
    """Wrap `load` to reuse the inputs that an earlier file has, matched by content hash."""
    if not earlier:
        return load
    known, first = np.unique(earlier["content"], return_index=True)
    found = pd.Index(known).get_indexer(content)

    def load_the_rest(rows: np.ndarray) -> np.ndarray:
        inputs, is_new = earlier.inputs(first[found[rows]]), found[rows] < 0
        if is_new.any():
            inputs[is_new] = load(rows[is_new])
        return inputs

    return load_the_rest
