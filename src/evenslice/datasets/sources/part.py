"""A part of a table, which can be read without the others."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from evenslice.datasets.formats.grid import Grid, with_constants
from evenslice.errors import EvensliceError
from evenslice.store.keys import key_of

# A query's rows, and a large Parquet file's, are taken about this many at a time.
PART_ROWS = 250_000
# The values that all of a part's rows share, by column.
Partition = Mapping[str, str | None]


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
    # For the terminal, when it is read.
    remark: str | None = None

    @cached_property
    def fingerprint(self) -> str:
        return self.take_fingerprint()

    def take_fingerprint(self) -> str:
        """For threads: before Python 3.12, a cached property lets in one at a time."""
        return f"{self.hash():016x}"


def hash_of(*facts: object) -> int:
    return int(key_of(*facts)[:16], 16)


def joint_fingerprint(fingerprints: Iterable[str]) -> str:
    """A sum, so that a query has the same one in whatever order its rows come."""
    return f"{sum(int(one, 16) for one in fingerprints) % 2**64:016x}"


def query_failed(variable: str, why: str) -> EvensliceError:
    return EvensliceError(
        f"The query on {variable} failed: {' '.join(why.split())[:400].rstrip('.')}. Check the "
        "query and the database, and run again."
    )


def with_partition(grid: Grid, partition: Partition) -> Grid:
    """A partition's columns are not in its files."""
    grid.partition_columns = tuple(partition)
    return with_constants(grid, partition)
