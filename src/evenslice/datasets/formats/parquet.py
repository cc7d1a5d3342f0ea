"""Parquet files."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from evenslice.datasets.formats.frames import frame_grid
from evenslice.datasets.formats.grid import Grid
from evenslice.errors import EvensliceError
from evenslice.store.locations import Location

# An interval holds months, days and milliseconds. A month counts as 30 days, as it does in SQL.
_MILLISECONDS = np.array([30 * 86_400_000, 86_400_000, 1])


def read_parquet(
    path: Location,
    raw_times: bool = False,
    groups: range | None = None,
    content: bytes | None = None,
) -> Grid:
    """Read the file, or some of its row `groups`. `content` is its bytes, if they are at hand.

    Models of earlier encodings need `raw_times`: INT96 dates then wrap around after 2262, and
    intervals stay bytes.
    """
    with (
        _explained(path),
        path.open_for_ranges() if content is None else pa.BufferReader(content) as source,
    ):
        unit = None if raw_times else "us"
        file = pq.ParquetFile(source, coerce_int96_timestamp_unit=unit, pre_buffer=True)
        table = file.read_row_groups(groups) if groups else file.read()
    start = sum(file.metadata.row_group(at).num_rows for at in range(groups.start)) if groups else 0
    return _grid(path, file, table, start, raw_times)


def parquet_batches(
    path: Location, opened: pa.NativeFile, raw_times: bool, rows: int
) -> Iterator[Grid]:
    """Yield grids of at most `rows` rows. Not even a whole row group is held in memory."""
    with _explained(path):
        unit, start = None if raw_times else "us", 0
        file = pq.ParquetFile(
            opened, coerce_int96_timestamp_unit=unit, pre_buffer=False, buffer_size=1 << 20
        )
        for batch in file.iter_batches(rows, use_threads=False):
            yield _grid(
                path, file, pa.Table.from_batches([batch], file.schema_arrow), start, raw_times
            )
            start += len(batch)


@contextmanager
def _explained(path: Location) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise EvensliceError(
            f"{path} is not a Parquet file, or is half written ({error}). Save it again."
        ) from None


def _grid(
    path: Location, file: pq.ParquetFile, table: pa.Table, start: int, raw_times: bool
) -> Grid:
    for leaf in () if raw_times else file.schema:
        if leaf.converted_type == "INTERVAL" and leaf.path in table.column_names:
            position = table.column_names.index(leaf.path)
            table = table.set_column(position, leaf.path, _durations(table[position]))
    return frame_grid(str(path), table, start, file.metadata.num_rows)


def _durations(intervals: pa.ChunkedArray) -> pa.Array:
    parts = np.frombuffer(b"".join(intervals.fill_null(bytes(12)).to_pylist()), "<u4")
    milliseconds = parts.reshape(-1, 3) @ _MILLISECONDS
    return pa.array(milliseconds, pa.duration("ms"), np.asarray(intervals.is_null()))
