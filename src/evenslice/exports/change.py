"""How a new export differs from the survivors of the last accepted one."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow.compute as pc

from evenslice.datasets.ids.arrays import id_keys
from evenslice.forgetting.snapshot import Snapshot
from evenslice.forgetting.survivors import Survivors
from evenslice.store.hashing import many_among


@dataclass
class Change:
    """Only the rows outside the parts that both have are looked at."""

    before: Survivors
    new: Snapshot

    @property
    def last(self) -> Snapshot:
        return self.before.snapshot

    @cached_property
    def old_rows(self) -> np.ndarray:
        return self.before.stays & self.last.outside_the_parts_of(self.new)

    @cached_property
    def new_rows(self) -> np.ndarray:
        return self.new.outside_the_parts_of(self.last)

    def lost(self, column: str) -> np.ndarray:
        """The positions of the old rows whose hash in this column the new export lacks."""
        lost = _lacking(column, self.last, self.old_rows, self.new, self.new_rows)
        if (
            column == "id_hash"
            and len(lost)
            and self.last.provenance.reader_key != self.new.provenance.reader_key
        ):
            # Another release or schema may have stored the same ids in another spelling.
            old = id_keys(self.last.index.table["id"].take(lost))
            is_there = pc.is_in(old, id_keys(self.new.index.table["id"]).cast(old.type))
            return np.asarray(lost[~np.asarray(is_there)])
        return lost

    def gained(self, column: str) -> np.ndarray:
        return _lacking(column, self.new, self.new_rows, self.last, self.old_rows)

    def keeps(self, setting: str) -> bool:
        return self.last.provenance.settings.get(setting) == self.new.provenance.settings.get(
            setting
        )


def _lacking(
    column: str, one: Snapshot, rows: np.ndarray, other: Snapshot, its_rows: np.ndarray
) -> np.ndarray:
    own, theirs = one.values(column, rows), other.values(column, its_rows)
    if np.array_equal(own, theirs):  # only the forgotten have left
        return np.empty(0, np.intp)
    return np.flatnonzero(rows)[~many_among(own, theirs)]
