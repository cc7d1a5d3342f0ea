"""Who is in an export. Where only a sample of the records is stored, its index lists them all.

An index can take gigabytes, so neither a night nor a deletion writes it again. New parts go into a
further file. A deletion notes which rows are removed, and the collector then overwrites them with
zeros (see `wiping`). The sample's own file names the index files, and their removed rows.
"""

import os
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import BaseModel

from evenslice.config.dataset import Dataset
from evenslice.datasets.records.storage import NORMAL_IDS, Stored, filtered, write_batches
from evenslice.store import checksums, files, paths
from evenslice.store.hashing import positions_among
from evenslice.store.keys import key_of

# Past either limit, the index is written again as one file.
MOST_FILES = 32
MOST_REMOVED = 50_000
_ROWS_IN_A_BATCH = 1 << 20


class IndexFile(BaseModel):
    """One file of an index, as a sample names it. Several samples may share the file."""

    key: str
    # For each number in the file's `part` column: that part's number in the sample's export.
    parts: list[int]
    # The positions of the rows that no longer count, in ascending order.
    removed: list[int] = []


def index_schema(settings: Dataset) -> pa.Schema:
    """Enough to name a record that vanishes, to see an edit, and to count the classes."""
    roles = ["id", "subject"] if settings.subject or not settings.id else ["id"]
    names = [(role, pa.string()) for role in roles]
    hashes = [(name, pa.uint64()) for name in (*(f"{role}_hash" for role in roles), "origin")]
    return pa.schema([*names, *hashes, ("part", pa.uint16()), ("stratum", pa.uint32())])


def index_batches(rows: pd.DataFrame, schema: pa.Schema) -> list[pa.RecordBatch]:
    table = pa.Table.from_pandas(rows[schema.names], schema, preserve_index=False, nthreads=1)
    return table.combine_chunks().replace_schema_metadata().to_batches(_ROWS_IN_A_BATCH)


def write_index_file(
    dataset: str,
    schema: pa.Schema,
    batches: Iterable[pa.RecordBatch],
    has_normal_ids: bool = True,
) -> str:
    """Returns its key, which is random: its contents will change, and must not show in its name."""
    path = paths.artifact("indexes", dataset, key_of(uuid.uuid4().hex))
    write_batches(path, schema, (one.cast(schema) for one in batches), {NORMAL_IDS: has_normal_ids})
    checksums.write(path)
    return paths.key_in(path)


def with_subjects(rows: pa.Table) -> pa.Table:
    """An index has no columns for subjects if each record is its own subject."""
    if "subject" in rows.column_names:
        return rows
    return rows.append_column("subject", rows["id"]).append_column("subject_hash", rows["id_hash"])


def stratum_sizes(strata: np.ndarray | pa.Array | pa.ChunkedArray) -> Counter[int]:
    strata = pa.array(strata) if isinstance(strata, np.ndarray) else strata
    return Counter({one["values"]: one["counts"] for one in strata.value_counts().to_pylist()})


def by_batch(table: pa.Table, positions: np.ndarray) -> Iterator[tuple[pa.RecordBatch, np.ndarray]]:
    """Each batch, with those of the ascending positions that lie in it, counted from its start."""
    start = 0
    for batch in table.to_batches():
        first, last = np.searchsorted(positions, [start, start + len(batch)])
        yield batch, positions[first:last] - start
        start += len(batch)


@dataclass
class Section:
    """The rows of one file, which is an index file or a file of records."""

    table: pa.Table
    # The positions of the rows that no longer count, in ascending order.
    removed: np.ndarray = field(default_factory=lambda: np.empty(0, np.intp))
    # Only an `IndexFile` has these: where it lies, and the export's numbers for its parts.
    path: str | None = None
    parts: list[int] | None = None
    # A search reads a whole column, and an erasure asks for the same ids more than once.
    _searches: dict[tuple[str, bytes], np.ndarray] = field(default_factory=dict)

    def find(self, column: str, hashes: np.ndarray) -> np.ndarray:
        """The positions of the rows that count, and have one of these hashes in that column."""
        if (search := (column, hashes.tobytes())) not in self._searches:
            chunks = (chunk.to_numpy() for chunk in self.table[column].chunks)
            self._searches[search] = positions_among(chunks, hashes)
        return np.setdiff1d(self._searches[search], self.removed, assume_unique=True)

    def take(self, positions: np.ndarray, columns: Sequence[str]) -> pa.Table:
        """The positions ascend. Arrow's own `take` would first copy each whole column."""
        table = self.table.select(columns)
        taken = [batch.take(own) for batch, own in by_batch(table, positions) if len(own)]
        return pa.Table.from_batches(taken, table.schema)

    def batches(
        self, columns: Sequence[str], renumbered: np.ndarray | None
    ) -> Iterator[pa.RecordBatch]:
        assert renumbered is not None or "part" not in columns
        if renumbered is not None and self.parts is not None:
            renumbered = renumbered[self.parts]
        if renumbered is not None and (renumbered < 0).all():
            return
        for batch, removed in by_batch(self.table, self.removed):
            stays = np.ones(len(batch), bool)
            stays[removed] = False
            if renumbered is not None:
                numbers = renumbered[batch["part"].to_numpy()]
                stays &= numbers >= 0
                position = batch.schema.get_field_index("part")
                batch = batch.set_column(position, "part", pa.array(numbers.astype(np.uint16)))
            yield from filtered([batch.select(columns)], stays)


@dataclass
class Index:
    """One row for each record. No method shows a removed row."""

    sections: list[Section]

    @classmethod
    def open(cls, dataset: str, named: Sequence[IndexFile]) -> Self:
        sections = []
        for one in named:
            path = paths.artifact("indexes", dataset, one.key)
            sections.append(Section(rows_in(path), np.array(one.removed, np.intp), path, one.parts))
        return cls(sections)

    def __len__(self) -> int:
        return sum(len(one.table) - len(one.removed) for one in self.sections)

    def rows_with(self, column: str, hashes: np.ndarray, columns: Sequence[str]) -> pa.Table:
        """The rows that have one of these hashes in that column."""
        found = (one.take(one.find(column, hashes), columns) for one in self.sections)
        return pa.concat_tables(found)

    def without(self, subject_hashes: np.ndarray) -> "Index":
        sections = []
        for one in self.sections:
            leaving = one.find("subject_hash", subject_hashes)
            sections.append(replace(one, removed=np.union1d(one.removed, leaving)))
        return Index(sections)

    def rows_removed_since(self, earlier: "Index", columns: Sequence[str]) -> pa.Table:
        """`earlier` is the index that `without` made this one from."""
        return pa.concat_tables(
            now.take(np.setdiff1d(now.removed, then.removed, assume_unique=True), columns)
            for now, then in zip(self.sections, earlier.sections, strict=True)
        )

    def batches(
        self, columns: Sequence[str], renumbered: np.ndarray | None = None
    ) -> Iterator[pa.RecordBatch]:
        """`renumbered` has a new number for each part of the export, or -1 to leave it out."""
        for one in self.sections:
            yield from one.batches(columns, renumbered)

    def table(self, columns: Sequence[str], renumbered: np.ndarray | None = None) -> pa.Table:
        return pa.Table.from_batches(self.batches(columns, renumbered), self.schema_of(columns))

    def schema_of(self, columns: Sequence[str]) -> pa.Schema:
        return self.sections[0].table.select(columns).schema

    def column(self, name: str, renumbered: np.ndarray | None = None) -> pa.ChunkedArray:
        return self.table([name], renumbered)[name]

    def subject_sum(self) -> int:
        """Of the subjects' hashes, modulo 2^64."""
        total = 0
        for one in self.sections:
            total += _sum_of(one.table["subject_hash"])
            total -= _sum_of(one.take(one.removed, ["subject_hash"])["subject_hash"])
        return total % 2**64

    def files_to_share(self, renumbered: np.ndarray) -> list[IndexFile] | None:
        """Its files, for a sample that numbers the parts so. None if they must be written again."""
        removed_rows = sum(len(one.removed) for one in self.sections)
        if (
            len(self.sections) >= MOST_FILES
            or removed_rows > MOST_REMOVED
            or (renumbered < 0).any()
        ):
            return None
        shared = []
        for one in self.sections:
            if not (one.path and _can_be_wiped(one.path)):
                return None
            key, parts = paths.key_in(one.path), renumbered[one.parts].tolist()
            shared.append(IndexFile(key=key, parts=parts, removed=one.removed.tolist()))
        return shared


def _can_be_wiped(path: str) -> bool:
    """Not if it has a hard link, which may be part of another folder or of a backup."""
    return os.access(path, os.W_OK) and os.stat(path).st_nlink == 1


def are_intact(dataset: str, named: Sequence[IndexFile], thorough: bool) -> bool:
    found = (paths.artifact("indexes", dataset, one.key) for one in named)
    return all(checksums.is_intact(path, thorough) for path in found)


def rows_in(path: str) -> pa.Table:
    """All rows of an index file, even the removed ones."""
    with files.reading(path):
        status = os.stat(path)
    return _mapped(os.path.abspath(path), status.st_ino, status.st_size)


@lru_cache(MOST_FILES)
def _mapped(path: str, inode: int, size: int) -> pa.Table:
    """A process maps each file once, since every further mapping would count as memory."""
    return with_subjects(Stored.open(path).table)


def _sum_of(hashes: pa.ChunkedArray) -> int:
    return sum(int(chunk.to_numpy().sum()) for chunk in hashes.chunks)
