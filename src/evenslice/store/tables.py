"""Parquet files that carry a format version and a JSON description."""

import json
from collections.abc import Iterable, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from evenslice.store.files import atomic, check_version, versioned
from evenslice.store.keys import canonical

ENTRY = b"evenslice"
# Parquet options for columns of hashes or positions, where compression is not worth its time.
PLAIN: Mapping[str, Any] = {
    "compression": "none",
    "use_dictionary": False,
    "write_statistics": False,
}


def write_parts(
    path: str | Path,
    parts: Iterable[pd.DataFrame | pa.Table],
    description: Mapping[str, object] | None = None,
    **options: Any,
) -> None:
    """Write each part as one row group, holding only that part in memory."""
    tables = (
        pa.Table.from_pandas(part, preserve_index=False) if isinstance(part, pd.DataFrame) else part
        for part in parts
    )
    first = next(tables)
    schema = first.schema.with_metadata({ENTRY: canonical(versioned(description or {}))})
    with atomic(path) as partial, pq.ParquetWriter(partial, schema, **options) as writer:
        for table in chain([first], tables):
            writer.write_table(table, row_group_size=max(len(table), 1))


def write_table(
    path: str | Path, frame: pd.DataFrame, description: Mapping[str, object] | None = None
) -> None:
    write_parts(path, [frame], description)


def table_bytes(frame: pd.DataFrame) -> bytes:
    table = pa.Table.from_pandas(frame, preserve_index=False)
    sink = pa.BufferOutputStream()
    pq.write_table(table.replace_schema_metadata({ENTRY: canonical(versioned({}))}), sink)
    return bytes(sink.getvalue())


def read_description(path: str | Path) -> dict[str, Any]:
    return check_version(json.loads(pq.read_schema(path).metadata[ENTRY]), path)


def read_table(path: str | Path, columns: list[str] | None = None) -> pd.DataFrame:
    read_description(path)
    return pq.ParquetFile(path).read(columns, use_threads=False).to_pandas(use_threads=False)


def read_part(path: str | Path, part: int, columns: list[str] | None = None) -> pd.DataFrame:
    table = pq.ParquetFile(path).read_row_group(part, columns, use_threads=False)
    return table.to_pandas(use_threads=False)
