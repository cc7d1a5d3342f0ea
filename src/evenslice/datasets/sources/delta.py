"""A Delta table: the Parquet files that its log names, without the rows that it has deleted."""

import subprocess
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from evenslice.datasets.formats.grid import Grid
from evenslice.datasets.formats.parquet import read_parquet
from evenslice.datasets.sources import delta_log
from evenslice.datasets.sources.delta_log import DataFile, Snapshot
from evenslice.datasets.sources.part import Part, hash_of, with_constants
from evenslice.errors import EvensliceError

_READABLE = {"deletionVectors", "timestampNtz", "typeWidening", "v2Checkpoint"}
_READABLE |= {"vacuumProtocolCheck"}


def is_delta(path: Path) -> bool:
    return (path / "_delta_log").is_dir()


def delta_parts(folder: Path) -> Iterator[Part]:
    snapshot = _snapshot(folder)
    if unknown := sorted(set(snapshot.features) - _READABLE):
        raise EvensliceError(
            f"{folder} uses Delta's {' and '.join(unknown)}, which evenslice cannot read. Write "
            "the table without that, or export it as Parquet."
        )

    def read(file: DataFile, holds: Sequence[str]) -> Grid:
        grid = read_parquet(folder / file.path)
        stays = np.ones(len(grid.lines), bool)
        stays[file.deleted] = False
        # A column that was added to the table later is empty in the earlier files.
        grid = with_constants(grid.only(stays), dict.fromkeys(snapshot.columns) | file.partition)
        grid.columns = {name: grid.columns[name] for name in snapshot.columns}
        return grid

    for file in sorted(snapshot.files, key=lambda file: file.path):
        # Delta never changes a file once its log names it.
        name, hashed = str(folder / file.path), partial(hash_of, vars(file), snapshot.columns)
        yield Part(name, partial(read, file), hashed, name)


def _snapshot(folder: Path) -> Snapshot:
    if not find_spec("deltalake"):
        raise EvensliceError(
            f"{folder} is a Delta table, which needs the delta extra. In evenslice's own folder, "
            "run `pip install '.[delta]'`."
        )
    # In a process of its own, because deltalake fails in the fork of a process that has used it.
    command = [sys.executable, "-P", delta_log.__file__, str(folder.resolve())]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        why = " ".join(done.stderr.split())[:300]
        raise EvensliceError(f"The log of {folder} cannot be read ({why}). Write the table again.")
    return Snapshot.from_json(done.stdout)
