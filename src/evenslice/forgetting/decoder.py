"""Opens stored records, whichever release wrote them.

Those of format 3 are used as they are until the next export. Their ids are spelt as their source
spelt them, and a sample's index has another layout.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from evenslice.datasets.ids.arrays import id_keys
from evenslice.datasets.ids.normal import id_key
from evenslice.datasets.ids.spelling import lookalike_pairs
from evenslice.datasets.records.index import Index, IndexFile, Section, with_subjects
from evenslice.datasets.records.storage import NORMAL_IDS, Stored
from evenslice.forgetting.snapshot import Provenance, Role, Snapshot, hash_ids
from evenslice.store import files, paths


def open_snapshot(path: str) -> Snapshot:
    stored = Stored.open(path)
    kind = Snapshot if stored.description.get(NORMAL_IDS) else Format3Snapshot
    return kind.of(path, stored)


def may_hold(path: str, ids: Collection[str]) -> bool:
    """Whether a file of records, an index or a row batch may hold these ids, finished or not."""
    with suppress(files.DamagedFile), files.reading(path):
        stored = Stored.open(path)
        every_row, wanted = Index([Section(with_subjects(stored.table))]), hash_ids(ids)
        if not stored.description.get(NORMAL_IDS):
            wanted = np.concatenate([wanted, _RespeltRows(every_row, "subject").hashes(ids)[1]])
        return len(every_row.rows_with("subject_hash", wanted, ["subject_hash"])) > 0
    return True


class Format3Snapshot(Snapshot):
    can_be_continued = False

    @classmethod
    def _index_of(cls, path: str, stored: Stored, provenance: Provenance) -> Index:
        if provenance.index_files or not provenance.left_out:
            return super()._index_of(path, stored, provenance)
        # The index file had the sample's key, and only the other rows.
        others = with_subjects(Stored.open(paths.beside("indexes", path)).table)
        sample = stored.table.select(others.column_names).cast(others.schema)
        return Index([Section(sample), Section(others)])

    @cached_property
    def _respelt_subjects(self) -> "_RespeltRows":
        return _RespeltRows(self.index, "subject")

    def _hashes(self, ids: Sequence[str], role: Role) -> tuple[np.ndarray, np.ndarray]:
        found = [super()._hashes(ids, role)]
        if ids:
            respelt = (
                self._respelt_subjects if role == "subject" else _RespeltRows(self.index, role)
            )
            found.append(respelt.hashes(ids))
        positions, hashes = map(np.concatenate, zip(*found, strict=True))
        return positions, hashes

    def lookalikes_of(self, ids: Sequence[str]) -> list[tuple[str, str]]:
        # Only this format took a long id from a column of floats. It marked that part as partial.
        from_floats = any(part.is_partial for part in self.provenance.parts)
        return lookalike_pairs(self.index.column("subject"), ids, from_floats)

    def files_for(self, index: Index) -> list[IndexFile]:
        """Always new ones. In this format's order, a wiped row's place would show its class."""
        return self._write_index(index, has_normal_ids=False)


class _RespeltRows:
    """The rows whose id, or subject, is not in its normal spelling."""

    def __init__(self, index: Index, role: Role) -> None:
        table = index.table([role, f"{role}_hash"])
        keys = id_keys(table[role])
        differs = pc.not_equal(keys, table[role])
        self.keys = pd.Series(keys.filter(differs), dtype="str")
        self.stored_hashes = np.asarray(table[f"{role}_hash"].filter(differs).to_numpy())

    def hashes(self, ids: Collection[str]) -> tuple[np.ndarray, np.ndarray]:
        """Find these ids' rows: return positions among the ids, and the stored hash for each."""
        if self.keys.empty:
            return np.empty(0, np.intp), self.stored_hashes
        wanted = pd.DataFrame({"key": pd.Series(map(id_key, ids), dtype="str")}).reset_index()
        pairs = wanted.merge(pd.DataFrame({"key": self.keys, "hash": self.stored_hashes}))
        return pairs["index"].to_numpy(), pairs["hash"].to_numpy()
