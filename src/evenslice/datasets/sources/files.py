"""A table in one file, or in a folder of parts as Spark, DuckDB and pandas write them."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from evenslice.config.dataset import Dataset
from evenslice.datasets.formats.files import read_file, unpacked_name
from evenslice.datasets.formats.grid import Grid
from evenslice.datasets.formats.names import Names
from evenslice.datasets.formats.parquet import read_parquet
from evenslice.datasets.sources.digests import Digests
from evenslice.datasets.sources.part import PART_ROWS, Part, hash_of, with_constants
from evenslice.errors import EvensliceError

PART_SUFFIXES = {".parquet", ".csv", ".tsv"}
_UNFINISHED = {".tmp", ".inprogress", ".part", ".partial", "._copying_"}
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_WAIT = "Wait until the export has finished, or export it again."


def part_files(folder: Path) -> list[Path]:
    """Names that start with a dot or an underscore are the writer's own, as for Spark."""
    found = []

    def refuse(error: OSError) -> None:
        raise error

    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        if "_temporary" in folders and any(
            p.is_file() for p in Path(parent, "_temporary").rglob("*")
        ):
            raise EvensliceError(f"{parent} is still being written: it has _temporary. {_WAIT}")
        folders[:] = [name for name in folders if name[0] not in "._" or "=" in name]
        found += [Path(parent, name) for name in names if name[0] not in "._"]
    return sorted(found)


def holds_parts(folder: Path) -> bool:
    return any(_is_part(path) for path in part_files(folder))


def _is_part(path: Path) -> bool:
    return unpacked_name(path).suffix.lower() in PART_SUFFIXES


def folder_parts(folder: Path, settings: Dataset, digests: Digests) -> Iterator[Part]:
    found = part_files(folder)
    for path in found:
        if path.suffix.lower() in _UNFINISHED:
            raise EvensliceError(f"{path} is still being written. {_WAIT}")
    if not any(map(_is_part, found)):
        raise EvensliceError(f"{folder} holds no Parquet or CSV file. {_WAIT}")
    for path in filter(_is_part, found):
        # Spark writes an empty text file for a task that had no rows.
        if path.suffix.lower() == ".parquet" or path.stat().st_size:
            pairs = (name.partition("=") for name in path.relative_to(folder).parent.parts)
            partition = {
                unquote(key): None if value == _NO_VALUE else unquote(value)
                for key, equals, value in pairs
                if equals
            }
            yield from file_parts(path, settings, digests, partition)


def file_parts(
    path: Path, settings: Dataset, digests: Digests, partition: dict[str, str | None] | None = None
) -> Iterator[Part]:
    """`partition` is None for a file that is a table by itself."""

    def read(groups: range | None, holds: Sequence[str]) -> Grid:
        if partition and all(map(Names(partition).find, holds)):
            holds = []  # its header lacks them, and is its first line
        if partition is not None and path.suffix.lower() in {".csv", ".tsv"}:
            _check_ends(path)
        grid = read_parquet(path, groups=groups) if groups else read_file(path, settings, holds)
        return with_constants(grid, partition or {})

    def hashed(name: str) -> int:
        return hash_of(name, digests.of(str(path)))

    for groups in row_groups(path):
        name = f"{path}#{groups.start}" if groups else str(path)
        yield Part(name, partial(read, groups), partial(hashed, name), str(path))


def row_groups(path: Path) -> list[range | None]:
    """A large Parquet file's, in runs of about `PART_ROWS`. None stands for all of a file."""
    # A damaged file is reported when it is read.
    with suppress(pa.ArrowException, OSError):
        if path.suffix.lower() == ".parquet" and path.stat().st_size > 64 * PART_ROWS:
            footer = pq.read_metadata(path)
            sizes = [footer.row_group(at).num_rows for at in range(footer.num_row_groups)]
            starts = np.unique((np.cumsum(sizes) - sizes) // PART_ROWS, return_index=True)[1]
            if len(starts) > 1:
                return list(map(range, starts, [*starts[1:], len(sizes)]))
    return [None]


def _check_ends(path: Path) -> None:
    """A line that was cut in its last field would still parse."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 2, 0))
        if not file.read().rstrip(b"\0").endswith((b"\n", b"\r")):
            raise EvensliceError(
                f"{path} does not end in a line break, so it may be half written. {_WAIT} If it "
                "is whole, end its last line."
            )
