"""Which snapshots count, and what is left of each without the forgotten."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evenslice.datasets.records.sampling import stratum_sizes
from evenslice.datasets.records.selection import Records, load_records, records_in
from evenslice.datasets.records.storage import Stored
from evenslice.forgetting.snapshot import Snapshot, barred_mark, records_name, subject_sum
from evenslice.journal.history import History
from evenslice.store import artifacts, checksums, files, paths


@dataclass
class Survivors:
    """A snapshot without the barred."""

    snapshot: Snapshot
    barred: Sequence[str]

    @cached_property
    def stays(self) -> np.ndarray:
        return ~self.snapshot.rows_of(self.barred)

    @cached_property
    def path(self) -> str:
        """The name that they would have, had their source been read without the barred."""
        if self.stays.all():
            return self.snapshot.path
        snapshot = self.snapshot
        subjects = snapshot.stored["subject_hash"][self._masks[0]]
        total = (subject_sum(snapshot.rest) - subject_sum(self._leaving)) % 2**64
        return records_name(paths.dataset_of(snapshot.path), snapshot.provenance, subjects, total)

    @property
    def _masks(self) -> list[np.ndarray]:
        """Of the rows with contents, and of the others."""
        return np.split(self.stays, [len(self.snapshot.stored)])

    @cached_property
    def _leaving(self) -> Stored | None:
        """The rows that leave a sample's index."""
        rest = self.snapshot.rest
        return Stored(rest.table.filter(~self._masks[1]), {}) if rest else None

    def _described(self) -> Stored:
        snapshot = self.snapshot
        gone = stratum_sizes(self._leaving.table["stratum"]) if self._leaving else {}
        left_out = Counter(snapshot.provenance.left_out) - Counter(gone)
        changes: dict[str, object] = {"left_out": {str(key): n for key, n in left_out.items()}}
        if snapshot.dropped_ids_are_still_barred(self.barred):
            changes["barred"] = barred_mark(self.barred)
        return Stored(snapshot.stored.table, snapshot.stored.description | changes)

    def records(self) -> Records:
        """The same, whether or not they are stored."""
        if checksums.is_intact(self.path, thorough=False):
            return load_records(self.path)
        return records_in(self._described(), self._masks[0])

    def store(self) -> None:
        if checksums.is_intact(self.path, thorough=False):
            return
        stored, (own, others) = self._described(), self._masks
        if (rest := self.snapshot.rest) and others.any():
            rest.copy_to(paths.beside("indexes", self.path), others, rest.description)
        stored.copy_to(self.path, own, stored.description)
        Snapshot.open(self.path).write_checksums()


def snapshots(dataset: str, thorough: bool = False) -> list[Snapshot]:
    """The intact ones, newest first. Another command may be removing them meanwhile."""
    found = []
    for path in artifacts.of_kind(dataset, "records"):
        with suppress(files.DamagedFile), files.reading(path):
            if checksums.is_intact(path, thorough):
                found.append(Snapshot.open(path))
    # A deletion's survivors keep their snapshot's number, and have more ids barred.
    return sorted(
        found, key=lambda one: (one.provenance.sequence, one.provenance.barred[0]), reverse=True
    )


def accepted(history: History, dataset: str, found: list[Snapshot]) -> list[Snapshot]:
    """Those from exports that no row has left since, the latest export's first.

    Any other is a candidate that did not pass, or came back from a backup.
    """
    order = {fingerprint: at for at, fingerprint in enumerate(history.accepted[dataset])}
    requests, declared = history.reaching(dataset), history.datasets.get(dataset)
    if declared and any(one.is_listed for one in requests):
        found = [one for one in found if one.provenance.column == declared.column]
    if dataset not in history.last_export and all(one.is_listed for one in requests):
        return found  # the journal is lost
    known = (one for one in found if one.provenance.fingerprint in order)
    return sorted(known, key=lambda one: -order[one.provenance.fingerprint])


def latest(found: list[Snapshot], reader_key: str | None) -> Snapshot | None:
    """The first of these that was read with such settings, or with any."""
    return next((one for one in found if reader_key in {None, one.provenance.reader_key}), None)
