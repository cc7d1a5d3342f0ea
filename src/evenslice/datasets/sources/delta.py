"""A Delta table: the Parquet files that its log names, without the rows that it has deleted."""

import json
import subprocess
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from importlib.util import find_spec

import numpy as np

from evenslice.datasets.formats.frames import UNNAMED_INDEX
from evenslice.datasets.formats.grid import Grid, with_constants
from evenslice.datasets.formats.names import Names, column_names, tidy
from evenslice.datasets.formats.parquet import read_parquet
from evenslice.datasets.sources import delta_log
from evenslice.datasets.sources.delta_log import DataFile, Snapshot
from evenslice.datasets.sources.part import Part, hash_of, with_partition
from evenslice.errors import EvensliceError
from evenslice.store.locations import Location

_READABLE_FEATURES = {"deletionVectors", "timestampNtz", "typeWidening", "v2Checkpoint"}
_READABLE_FEATURES |= {"vacuumProtocolCheck"}


def delta_parts(folder: Location, version: int | None) -> Iterator[Part]:
    """Yield a part for each file of this version of the table, by default the latest."""
    snapshot = _snapshot(folder, version)
    if unknown := sorted(set(snapshot.features) - _READABLE_FEATURES):
        raise EvensliceError(
            f"{folder} uses Delta's {' and '.join(unknown)}, which evenslice cannot read. Write "
            "the table without that, or export it as Parquet."
        )
    names = [name for name in column_names(folder, snapshot.columns) if name != UNNAMED_INDEX]

    def read(file: DataFile, known_columns: Sequence[str]) -> Grid:
        if not (location := folder / file.path).status():
            raise EvensliceError(
                f"{location} is gone, though the table's log names it. If a vacuum removed it, "
                "read a later version."
            )
        grid = read_parquet(location)
        stays = np.ones(len(grid.lines), bool)
        stays[file.deleted] = False
        partition = {tidy(name): value for name, value in file.partition.items()}
        # A column that was added to the table later is empty in the earlier files.
        grid = with_constants(with_partition(grid.only(stays), partition), dict.fromkeys(names))
        spelling = Names(grid.columns).spelling
        grid.columns = {name: grid.columns[spelling(name)] for name in names}
        return grid

    for file in sorted(snapshot.files, key=lambda file: file.path):
        # Delta never changes a file once its log names it.
        name, hashed = str(folder / file.path), partial(hash_of, vars(file), snapshot.columns)
        yield Part(name, partial(read, file), hashed, name)


def _snapshot(folder: Location, version: int | None) -> Snapshot:
    if not find_spec("deltalake"):
        raise EvensliceError(
            f"{folder} is a Delta table, which needs the delta extra. In evenslice's own folder, "
            "run `pip install '.[delta]'`."
        )
    # In a process of its own, because deltalake fails in the fork of a process that has used it.
    command = [
        sys.executable,
        "-P",
        delta_log.__file__,
        str(folder.absolute()),
        json.dumps(version),
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        why = " ".join(done.stderr.split())[:300]
        remedy = (
            "Write the table again" if version is None else f"Check that it has version {version}"
        )
        raise EvensliceError(f"The log of {folder} cannot be read ({why}). {remedy}.")
    return Snapshot.from_json(done.stdout)
