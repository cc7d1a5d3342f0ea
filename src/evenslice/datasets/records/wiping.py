"""Overwrites an index's removed rows with zeros, where they lie in the file.

What stays of such a row is its place among the others, and the length of its ids. The place does
not depend on the row's label or cells, since an index lists every record.
"""

import os
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from evenslice.datasets.records.index import Section, by_batch, rows_in
from evenslice.store import checksums, files, paths


def wipe(path: str, removed: np.ndarray) -> None:
    """The positions ascend. After a kill, the next call finishes the work.

    A file that cannot be changed is removed, and the next run reads the source again.
    """
    try:
        _overwrite(path, removed)
    except (OSError, files.DamagedFile):
        files.remove(path, paths.checksum_file(path))


def _overwrite(path: str, removed: np.ndarray) -> None:
    if checksums.is_suspended(path):
        due = removed  # any of them may be half done
    else:
        due = _not_yet_wiped(path, removed)
        if not len(due):
            return
        if not checksums.is_intact(path):  # a new checksum would hide the damage
            raise files.DamagedFile(path)
        checksums.suspend(path)
    # Arrow reads without copying, so a cell's address here gives its place in the file.
    content = pa.memory_map(path).read_buffer()
    table = pa.ipc.open_file(content).read_all()
    with open(path, "r+b", buffering=0) as file:
        for batch, rows in by_batch(table, due):
            for column in batch.columns if len(rows) else ():
                for address, size in _cells(column, rows):
                    os.pwrite(file.fileno(), bytes(size), address - content.address)
    files.flush(path)
    checksums.write(path)


def _not_yet_wiped(path: str, removed: np.ndarray) -> np.ndarray:
    hashes = Section(rows_in(path)).take(removed, ["subject_hash"])["subject_hash"]
    return np.asarray(removed[hashes.to_numpy() != 0])


def _cells(column: pa.Array, rows: np.ndarray) -> Iterator[tuple[int, int]]:
    """The address and the size of each of these rows' values."""
    if pa.types.is_string(column.type):
        _, offsets, values = column.buffers()
        bounds = np.frombuffer(offsets, np.int32)
        starts, sizes = bounds[rows], bounds[rows + 1] - bounds[rows]
    else:
        _, values = column.buffers()
        starts, sizes = rows * column.type.byte_width, np.full(len(rows), column.type.byte_width)
    for start, size in zip(starts.tolist(), sizes.tolist(), strict=True):
        yield values.address + start, size
