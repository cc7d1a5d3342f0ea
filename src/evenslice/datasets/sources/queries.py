"""A query on PostgreSQL or SQLite, through ADBC. Its address is never shown or stored."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa

from evenslice.config.dataset import Dataset
from evenslice.datasets.formats.frames import frame_grid
from evenslice.datasets.formats.grid import Grid
from evenslice.datasets.sources.part import PART_ROWS, Part
from evenslice.errors import EvensliceError
from evenslice.store.hashing import combine, mix

_SQLITE = "sqlite:///"
_PASSWORDS = re.compile(r"://[^:]*:(.*)@|password=([^&]*)", re.DOTALL)


def query_parts(settings: Dataset) -> Iterator[Part]:
    """Each call runs the query, and holds one part at a time."""
    start = 0

    def read(table: pa.Table, start: int, holds: Sequence[str]) -> Grid:
        return frame_grid(settings.source, table, start)

    for table in _tables(settings):
        yield Part(settings.source, partial(read, table, start), partial(_hash_of_rows, table))
        start += len(table)


def _tables(settings: Dataset) -> Iterator[pa.Table]:
    with _results(settings) as reader:
        waiting: list[pa.RecordBatch] = []
        for batch in reader:
            waiting.append(batch)
            if sum(map(len, waiting)) >= PART_ROWS:
                yield _plain(pa.Table.from_batches(waiting))
                waiting = []
        yield _plain(pa.Table.from_batches(waiting, reader.schema))


@contextmanager
def _results(settings: Dataset) -> Iterator[pa.RecordBatchReader]:
    if not (url := os.getenv(str(settings.database), "").strip()):
        raise EvensliceError(
            f"database: the environment variable {settings.database} is not set. Set it to "
            f"postgresql://user:password@host/name or to {_SQLITE}file."
        )
    if not url.startswith((_SQLITE, "postgresql://", "postgres://")):
        raise EvensliceError(
            f"database: {settings.database} must start with postgresql:// or {_SQLITE}."
        )
    os.environ.setdefault("PGCONNECT_TIMEOUT", "30")  # or a silent server would hold up requests
    is_sqlite = url.startswith(_SQLITE)
    driver = _driver("sqlite" if is_sqlite else "postgresql")
    file = Path(url.removeprefix(_SQLITE)).absolute()
    if is_sqlite and not file.is_file():
        raise EvensliceError(
            f"database: {settings.database} names {file}, which does not exist. A relative path "
            "starts from the working folder."
        )
    try:
        with (
            driver.connect(f"{file.as_uri()}?mode=ro" if is_sqlite else url) as connection,
            connection.cursor() as cursor,
        ):
            if is_sqlite:  # its driver takes each column's type from the first batch
                cursor.adbc_statement.set_options(**{"adbc.sqlite.query.batch_rows": PART_ROWS})
            else:
                cursor.execute("set transaction read only")
            cursor.execute(str(settings.query).strip().rstrip(";"))
            yield cursor.fetch_record_batch()
    except (driver.Error, pa.ArrowException, OSError) as error:
        why = " ".join(_without_password(str(error), url).split())[:400].rstrip(".")
        raise EvensliceError(
            f"The query on {settings.database} failed: {why}. Check the query and the database, "
            "and run again."
        ) from None


def _driver(name: str) -> Any:
    try:
        return import_module(f"adbc_driver_{name}.dbapi")
    except ImportError:
        raise EvensliceError(
            "A query needs the databases extra. In evenslice's own folder, run "
            "`pip install '.[databases]'`."
        ) from None


def _without_password(message: str, url: str) -> str:
    """A driver quotes an address that it cannot parse, or any piece of it."""
    for password in (one for found in _PASSWORDS.findall(url) for one in found if one):
        for secret in (password, *re.findall(r"\w+", f"{password} {unquote(password)}")):
            message = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", message)
    return message


def _plain(table: pa.Table) -> pa.Table:
    """PostgreSQL's numeric, uuid, enum and the like come as opaque text or bytes."""
    for position, field in enumerate(table.schema):
        if isinstance(field.type, pa.OpaqueType):
            stored = table[position].cast(field.type.storage_type)
            is_uuid = field.type.type_name == "uuid"
            cells = stored.cast(pa.binary(16)).cast(pa.uuid()) if is_uuid else stored
            table = table.set_column(position, field.name, cells)
    return table


def _hash_of_rows(table: pa.Table) -> int:
    """A sum over rows, so that it depends neither on their order nor on where a part ends."""

    def hashes(cells: pa.ChunkedArray) -> np.ndarray:
        found, present = np.zeros(len(cells), np.uint64), cells.drop_null()
        is_nested = pa.types.is_nested(cells.type) or isinstance(cells.type, pa.BaseExtensionType)
        is_plain = not (is_nested or pa.types.is_interval(cells.type))
        values = (
            present.to_numpy() if is_plain else np.array([*map(repr, present.to_pylist())], object)
        )
        found[np.asarray(cells.is_valid())] = pd.util.hash_array(values, categorize=False) + 1
        return found

    columns = zip(table.column_names, map(hashes, table.columns), strict=True)
    return int(mix(combine(columns, len(table))).sum())
