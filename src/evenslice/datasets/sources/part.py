"""A part of a table, which can be read without the others."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from evenslice.datasets.formats.grid import Grid
from evenslice.datasets.formats.names import Names
from evenslice.store.keys import key_of

# A query's rows, and a large Parquet file's, are taken about this many at a time.
PART_ROWS = 250_000


@dataclass
class Part:
    # For messages. It is unique among the parts of files.
    name: str
    # Takes names of which its header has at least one.
    read: Callable[[Sequence[str]], Grid]
    # 64 bits that change whenever its rows do.
    hash: Callable[[], int]
    file: str | None = None
    is_test: bool = False

    @cached_property
    def fingerprint(self) -> str:
        return f"{self.hash():016x}"


def hash_of(*facts: object) -> int:
    return int(key_of(*facts)[:16], 16)


def joint_fingerprint(fingerprints: Iterable[str]) -> str:
    """A sum, so that a query has the same one in whatever order its rows come."""
    return f"{sum(int(one, 16) for one in fingerprints) % 2**64:016x}"


def with_constants(grid: Grid, constants: Mapping[str, str | None]) -> Grid:
    """Adds each of these columns that it lacks. A partition's column is not in its files."""
    present = Names(grid.columns)
    for name, value in constants.items():
        if not present.find(name):
            cells = pa.repeat(pa.scalar(value, pa.string()), len(grid.lines))
            grid.columns[name] = pa.chunked_array([cells])
    return grid
