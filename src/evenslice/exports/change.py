"""How a new export differs from the survivors of the last accepted one."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evenslice.datasets.ids.arrays import id_keys
from evenslice.datasets.records.index import Index
from evenslice.datasets.records.storage import filtered
from evenslice.forgetting import survivors
from evenslice.forgetting.snapshot import Snapshot
from evenslice.forgetting.survivors import Survivors
from evenslice.journal.history import History
from evenslice.store.hashing import many_among

_NAMES = ["id", "id_hash", "subject"]


@dataclass
class _Rows:
    """Those of an index that lie in some parts. See `Index.batches`."""

    index: Index
    parts: np.ndarray | None

    def lacking_in(self, other: "_Rows", column: str) -> pa.Table:
        own, theirs = (one.index.column(column, one.parts).to_numpy() for one in (self, other))
        found = []
        if not np.array_equal(own, theirs):  # they are equal if only the forgotten have left
            found = list(filtered(self.index.batches(_NAMES, self.parts), ~many_among(own, theirs)))
        return pa.Table.from_batches(found, self.index.schema_of(_NAMES))


@dataclass
class Change:
    """Only the rows outside the parts that both have are looked at."""

    before: Survivors
    new: Snapshot

    @property
    def last(self) -> Snapshot:
        return self.before.snapshot

    @cached_property
    def _old(self) -> _Rows:
        return _Rows(self.before.index, self.last.parts_not_in(self.new))

    @cached_property
    def _new(self) -> _Rows:
        return _Rows(self.new.index, self.new.parts_not_in(self.last))

    def lost(self, column: str) -> pa.Table:
        """The ids and subjects of the old rows whose hash in this column the new export lacks."""
        lost = self._old.lacking_in(self._new, column)
        is_read_alike = self.last.provenance.reader_key == self.new.provenance.reader_key
        if column == "id_hash" and len(lost) and not is_read_alike:
            # Another release or schema may have stored the same ids in another spelling.
            old = id_keys(lost["id"])
            is_there = pc.is_in(old, id_keys(self.new.index.column("id")).cast(old.type))
            return lost.filter(pc.invert(is_there))
        return lost

    def gained(self, column: str) -> pa.Table:
        """Likewise, of the new rows whose hash the last export lacks."""
        return self._new.lacking_in(self._old, column)

    def is_read_again(self, positions: np.ndarray) -> np.ndarray:
        """For these of the last export's rows with contents: whether their part has changed."""
        if self._old.parts is None:
            return np.ones(len(positions), bool)
        return np.asarray(self._old.parts[self.last.stored["part"][positions]] >= 0)

    def keeps(self, setting: str) -> bool:
        was, now = self.last.provenance.settings, self.new.provenance.settings
        return was.get(setting) == now.get(setting)


def change_to(new: Snapshot, history: History, name: str, stored: list[Snapshot]) -> Change | None:
    """From the last accepted export. None if there is none to compare with."""
    accepted = survivors.accepted(history, name, stored)
    export, reader_key = new.provenance.fingerprint, new.provenance.reader_key
    # One that was read with the same settings is best, since its rows have the same hashes.
    earlier = [one for one in accepted if one.provenance.reader_key == reader_key] or accepted
    last = next((one for one in earlier if one.provenance.fingerprint != export), None)
    if not last:
        return None
    if history.is_latest_accepted(name, export) and earlier[0] is not last:
        return None  # this very export is accepted and stored, so it has been compared already
    return Change(Survivors(last, history.barred(name)), new)
