"""Which snapshots count, and what is left of each without the forgotten."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evenslice.datasets.records.index import (
    Index,
    are_intact,
    stratum_sizes,
)
from evenslice.datasets.records.selection import Records, load_records, records_in
from evenslice.datasets.records.storage import Stored
from evenslice.forgetting.decoder import open_snapshot
from evenslice.forgetting.snapshot import Snapshot, barred_mark, records_name
from evenslice.journal.history import History
from evenslice.store import artifacts, checksums, files, paths


@dataclass
class Survivors:
    """A snapshot without the barred."""

    snapshot: Snapshot
    barred: Sequence[str]

    @cached_property
    def stays(self) -> np.ndarray:
        """A mask of the rows with contents."""
        return ~self.snapshot.stored_rows_of(self.barred)

    @cached_property
    def index(self) -> Index:
        return self.snapshot.index.without(self.snapshot.subject_hashes(self.barred))

    @cached_property
    def path(self) -> str:
        """The name that they would have, had their source been read without the barred."""
        snapshot = self.snapshot
        if len(self.index) == len(snapshot.index):
            return snapshot.path
        subjects = snapshot.stored["subject_hash"][self.stays]
        index = self.index if snapshot.is_sample else None
        return records_name(paths.dataset_of(snapshot.path), snapshot.provenance, subjects, index)

    def stratum_sizes(self) -> Counter[int]:
        """Of a sample, among all survivors."""
        leaving = self.index.rows_removed_since(self.snapshot.index, ["stratum"])
        return self.snapshot.stratum_sizes() - stratum_sizes(leaving["stratum"])

    def _description(self) -> dict[str, object]:
        snapshot = self.snapshot
        description: dict[str, object] = snapshot.stored.description | {"index_files": []}
        if snapshot.is_sample:
            left_out = self.stratum_sizes() - stratum_sizes(snapshot.stored["stratum"][self.stays])
            description["left_out"] = {str(stratum): size for stratum, size in left_out.items()}
        if snapshot.dropped_ids_are_still_barred(self.barred):
            description["barred"] = barred_mark(self.barred)
        return description

    def records(self) -> Records:
        """The same, whether or not they are stored."""
        if checksums.is_intact(self.path, thorough=False):
            return load_records(self.path)
        return records_in(Stored(self.snapshot.stored.table, self._description()), self.stays)

    def store(self) -> None:
        if self.path == self.snapshot.path or _if_intact(self.path, thorough=False):
            return
        description = self._description()
        if description.get("left_out"):
            index_files = self.snapshot.files_for(self.index)
            description["index_files"] = [one.model_dump() for one in index_files]
        self.snapshot.stored.copy_to(self.path, self.stays, description)
        checksums.write(self.path)


def _if_intact(path: str, thorough: bool) -> Snapshot | None:
    with suppress(files.DamagedFile), files.reading(path):
        if not checksums.is_intact(path, thorough):
            return None
        snapshot = open_snapshot(path)
        if not are_intact(paths.dataset_of(path), snapshot.provenance.index_files, thorough):
            return None
        if not snapshot.counts_wiped_rows():
            return snapshot
    return None


def snapshots(dataset: str, thorough: bool = False) -> list[Snapshot]:
    """The intact ones, newest first. Another command may be removing them meanwhile."""
    stored = artifacts.of_kind(dataset, "records")
    found = [one for path in stored if (one := _if_intact(path, thorough))]
    # A deletion's survivors keep their snapshot's number, and have more ids barred.
    return sorted(
        found, key=lambda one: (one.provenance.sequence, one.provenance.barred[0]), reverse=True
    )


def accepted(history: History, dataset: str, found: list[Snapshot]) -> list[Snapshot]:
    """Those from exports that no row has left since, the latest export's first.

    Any other is a candidate that did not pass, or came back from a backup.
    """
    order = {fingerprint: at for at, fingerprint in enumerate(history.accepted[dataset])}
    declared = history.datasets.get(dataset)
    if declared and history.barred(dataset):
        found = [one for one in found if one.provenance.column == declared.column]
    if dataset not in history.last_export and not history.source_changes(dataset):
        return found  # the journal is lost
    known = (one for one in found if one.provenance.fingerprint in order)
    return sorted(known, key=lambda one: -order[one.provenance.fingerprint])


def latest(found: list[Snapshot], reader_key: str | None) -> Snapshot | None:
    """The first of these that was read with such settings, or with any."""
    return next((one for one in found if reader_key in {None, one.provenance.reader_key}), None)
