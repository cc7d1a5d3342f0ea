"""Parquet files."""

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
    """`content` is all of the file, if that is at hand.

    With `raw_times`, INT96 dates wrap around after 2262 and intervals stay bytes.
    """
    try:
        with path.open_for_ranges() if content is None else pa.BufferReader(content) as source:
            unit = None if raw_times else "us"
            file = pq.ParquetFile(source, coerce_int96_timestamp_unit=unit, pre_buffer=True)
            table = file.read_row_groups(groups) if groups else file.read()
    except (pa.ArrowException, OSError) as error:
        raise EvensliceError(
            f"{path} is not a Parquet file, or is half written ({error}). Save it again."
        ) from None
    for leaf in () if raw_times else file.schema:
        if leaf.converted_type == "INTERVAL" and leaf.path in table.column_names:
            position = table.column_names.index(leaf.path)
            table = table.set_column(position, leaf.path, _durations(table[position]))
    start = sum(file.metadata.row_group(at).num_rows for at in range(groups.start)) if groups else 0
    return frame_grid(str(path), table, start, file.metadata.num_rows)


def _durations(intervals: pa.ChunkedArray) -> pa.Array:
    parts = np.frombuffer(b"".join(intervals.fill_null(bytes(12)).to_pylist()), "<u4")
    milliseconds = parts.reshape(-1, 3) @ _MILLISECONDS
    return pa.array(milliseconds, pa.duration("ms"), np.asarray(intervals.is_null()))
