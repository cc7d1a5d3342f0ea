"""Finds Delta, Iceberg and Hudi tables, whose files still hold rows that have been deleted."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from evenslice.errors import EvensliceError
from evenslice.store.locations import Location


@dataclass(frozen=True)
class TableFormat:
    name: str
    # The folder of its log, directly inside the table's folder.
    log: str
    # A pattern that at least one name in that folder matches.
    entries: str

    def is_at(self, folder: Location) -> bool:
        return any(re.fullmatch(self.entries, name) for name in (folder / self.log).names())


DELTA = TableFormat("a Delta table", "_delta_log", ".+")
FORMATS = [
    DELTA,
    TableFormat("an Iceberg table", "metadata", r".+\.metadata\.json(\.gz)?"),
    TableFormat("a Hudi table", ".hoodie", ".+"),
]
LOGS = {one.log for one in FORMATS}


def refuse_tables_above(location: Location) -> None:
    for folder in location.parents():
        for one in FORMATS:
            if one.is_at(folder):
                raise _refusal(one, folder, f"{location} lies in {folder}, which")


def refuse_tables_within(folder: Location, relative_paths: Iterable[str]) -> None:
    """Refuse a folder that is or holds such a table. The paths include those under `LOGS`."""
    for path in relative_paths:
        *above, name = path.split("/")
        for one in FORMATS:
            if one.log in above and re.fullmatch(one.entries, name):
                if not (inside := "/".join(above[: above.index(one.log)])):
                    raise _refusal(one, folder, str(folder))
                raise _refusal(one, folder / inside, f"{folder} holds {folder / inside}, which")


def _refusal(found: TableFormat, table: Location, subject: str) -> EvensliceError:
    remedy = (
        f"Name {table} itself, so that its log is followed."
        if found is DELTA
        else "evenslice cannot follow its log. Export its current rows as Parquet to a folder "
        "outside it, with Spark, Trino or DuckDB, and name that. Leave the table's files alone."
    )
    return EvensliceError(
        f"{subject} is {found.name}. Read as plain files, it would give rows that have been "
        f"deleted. {remedy}"
    )
