"""A table in one file, or in a folder of parts as Spark, Athena, DuckDB and pandas write them."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from evenslice.config.dataset import PACKED_SUFFIXES, Dataset
from evenslice.datasets.formats.files import holds_records, is_named_like_a_part, read_file
from evenslice.datasets.formats.grid import Grid
from evenslice.datasets.formats.names import Names
from evenslice.datasets.formats.parquet import read_parquet
from evenslice.datasets.sources.digests import Digests
from evenslice.datasets.sources.part import PART_ROWS, Part, Partition, hash_of, with_partition
from evenslice.datasets.sources.table_formats import LOGS, refuse_tables_above, refuse_tables_within
from evenslice.errors import EvensliceError, listing
from evenslice.store.keys import key_of
from evenslice.store.locations import Location, locate

_UNFINISHED = {".tmp", ".inprogress", ".part", ".partial", "._copying_"}
_TEMPORARY = "_temporary"
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_WAIT = "Wait until the export has finished, or export it again."


def files_in(folder: Location) -> dict[str, Location]:
    """Find the folder's files by relative path, except those that start with `.` or `_`."""
    found = folder.walk(lambda name: _is_visible_folder(name) or name in {_TEMPORARY, *LOGS})
    refuse_tables_within(folder, found)
    visible = {}
    for relative in sorted(found, key=lambda relative: relative.split("/")):
        *above, name = relative.split("/")
        if _TEMPORARY in above:
            parent = "/".join([str(folder), *above[: above.index(_TEMPORARY)]])
            raise EvensliceError(f"{parent} is still being written: it has {_TEMPORARY}. {_WAIT}")
        # Hadoop marks a bucket's folders with empty files.
        if name[0] not in "._" and not name.endswith("_$folder$"):
            visible[relative] = found[relative]
    return visible


def _is_visible_folder(name: str) -> bool:
    return not name.startswith((".", "_")) or "=" in name


def part_files(folder: Path) -> list[Path]:
    return [folder / relative for relative in files_in(locate(folder))]


def holds_parts(folder: Location) -> bool:
    return any(map(is_named_like_a_part, files_in(folder).values()))


def folder_parts(
    folder: Location, settings: Dataset, digests: Digests, known_columns: Sequence[str]
) -> Iterator[Part]:
    """Yield the folder's parts. A file with an unclear name is one if it has a known column."""
    found = files_in(folder)
    _refuse_links_into_tables(folder, found)
    digests.keep_only(folder, {str(file) for file in found.values()})
    for file in found.values():
        if file.suffix in _UNFINISHED:
            raise EvensliceError(f"{file} is still being written. {_WAIT}")
        if not file.status():
            raise EvensliceError(f"{file} is a broken link, or is no file. Mend or remove it.")

    def is_part(file: Location) -> bool:
        def look_inside() -> list[int]:
            return [0] if holds_records(file, known_columns) else []

        return is_named_like_a_part(file) or bool(
            digests.parts_in(file, key_of(known_columns), look_inside)
        )

    # Spark writes an empty text file for a task that had no rows. An empty Parquet file is damaged.
    found = {path: file for path, file in found.items() if file.size or file.suffix == ".parquet"}
    parts = {path: file for path, file in found.items() if is_part(file)}
    others = [path for path in found if path not in parts]
    if not parts:
        only = f"It has only {listing(others)}." if others else _WAIT
        raise EvensliceError(f"{folder} holds no Parquet, CSV or JSON Lines records. {only}")
    for path, file in parts.items():
        yield from file_parts(file, settings, digests, _partition_of(path))
    if others:
        yield _part_for_unread_files(folder, others)


def _refuse_links_into_tables(folder: Location, relative_paths: Iterable[str]) -> None:
    own = f"{folder.absolute()}/"
    for inner in {path.rpartition("/")[0] for path in relative_paths} - {""}:
        if not str((folder / inner).absolute()).startswith(own):
            refuse_tables_above(folder / inner)


def _partition_of(relative_path: str) -> Partition:
    pairs = (name.partition("=") for name in relative_path.split("/")[:-1])
    return {
        unquote(key): None if value == _NO_VALUE else unquote(value)
        for key, equals, value in pairs
        if equals
    }


def _part_for_unread_files(folder: Location, names: list[str]) -> Part:
    """Make a part without rows that names these files. A further one then makes a new export."""
    remark = (
        f"In {folder}, these files are not read: {listing(names, 20)}. If one holds records, "
        "export it as Parquet, or as CSV with a header and a name that ends in .csv."
    )
    no_rows = Grid.empty(str(folder))
    return Part(f"{folder}#unread", lambda _: no_rows, partial(hash_of, names), remark=remark)


def file_parts(
    file: Location, settings: Dataset, digests: Digests, partition: Partition | None = None
) -> Iterator[Part]:
    """Yield one file's parts. `partition` is None if the file is a whole table by itself."""

    def read(groups: range | None, known_columns: Sequence[str]) -> Grid:
        if partition and all(map(Names(partition).find, known_columns)):
            known_columns = []  # its header lacks them, and is its first line
        if groups:
            grid = read_parquet(file, groups=groups)
        else:
            grid = read_file(file, settings, known_columns, is_part=partition is not None)
        return with_partition(grid, partition or {})

    def hashed(name: str) -> int:
        return hash_of(name, digests.of(file))

    for groups in row_groups(file, digests):
        name = f"{file}#{groups.start}" if groups else str(file)
        yield Part(name, partial(read, groups), partial(hashed, name), str(file))


def row_groups(file: Location, digests: Digests | None = None) -> list[range | None]:
    """Divide a large Parquet file's row groups into parts. None stands for all of a file."""
    if file.size <= 64 * PART_ROWS or file.suffix in {".csv", ".tsv", *PACKED_SUFFIXES}:
        return [None]
    find = partial(_first_row_group_of_each_part, file)
    edges = digests.parts_in(file, key_of(PART_ROWS), find) if digests else find()
    return [range(*pair) for pair in pairwise(edges)] if len(edges) > 2 else [None]


def _first_row_group_of_each_part(file: Location) -> list[int]:
    """List where each part starts, and then the number of row groups.

    The list is empty unless the file is Parquet. Damage is reported later, when the file is read.
    """
    with suppress(pa.ArrowException, OSError), file.open_for_ranges() as opened:
        footer = pq.read_metadata(opened)
        sizes = [footer.row_group(at).num_rows for at in range(footer.num_row_groups)]
        starts = np.unique((np.cumsum(sizes) - sizes) // PART_ROWS, return_index=True)[1]
        return [*starts.tolist(), len(sizes)]
    return []
