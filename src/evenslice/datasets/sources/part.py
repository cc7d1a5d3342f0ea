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
    # Its name in messages. No two parts of files share one.
    name: str
    # Reads it, given some known columns by which to find its header.
    read: Callable[[Sequence[str]], Grid]
    # Computes 64 bits that change whenever its rows do.
    hash: Callable[[], int]
    file: str | None = None
    is_test: bool = False
    # A warning to show when it is read.
    remark: str | None = None

    @cached_property
    def fingerprint(self) -> str:
        return self.take_fingerprint()

    def take_fingerprint(self) -> str:
        """Skip the cache, which before Python 3.12 lets in only one thread at a time."""
        return f"{self.hash():016x}"


def hash_of(*facts: object) -> int:
    return int(key_of(*facts)[:16], 16)


def joint_fingerprint(fingerprints: Iterable[str]) -> str:
    """Sum the parts' fingerprints, so that the order of a query's rows does not matter."""
    return f"{sum(int(one, 16) for one in fingerprints) % 2**64:016x}"


def query_failed(variable: str, why: str) -> EvensliceError:
    return EvensliceError(
        f"The query on {variable} failed: {' '.join(why.split())[:400].rstrip('.')}. Check the "
        "query and the database, and run again."
    )


def with_partition(grid: Grid, partition: Partition) -> Grid:
    """Add the partition's columns, which its files do not hold."""
    grid.partition_columns = tuple(partition)
    return with_constants(grid, partition)
