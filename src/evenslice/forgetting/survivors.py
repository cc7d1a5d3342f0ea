"""Which stored readings count, and what is left of each without the forgotten."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evenslice.datasets.records.sampling import stratum_sizes
from evenslice.datasets.records.selection import Records, load_records, records_in
from evenslice.datasets.records.storage import Stored
from evenslice.forgetting.reading import Reading, barred_mark, records_name, subject_sum
from evenslice.journal.history import History
from evenslice.store import artifacts, files, paths, seals


@dataclass
class Survivors:
    """A reading without the barred."""

    reading: Reading
    barred: Sequence[str]

    @cached_property
    def stays(self) -> np.ndarray:
        return ~self.reading.rows_of(self.barred)

    @cached_property
    def path(self) -> str:
        """The name that they would have, had their source been read without the barred."""
        if self.stays.all():
            return self.reading.path
        reading = self.reading
        subjects = reading.stored["subject_hash"][self._masks[0]]
        total = (subject_sum(reading.rest) - subject_sum(self._leaving)) % 2**64
        return records_name(paths.dataset_of(reading.path), reading.said, subjects, total)

    @property
    def _masks(self) -> list[np.ndarray]:
        """Of the rows with contents, and of the others."""
        return np.split(self.stays, [len(self.reading.stored)])

    @cached_property
    def _leaving(self) -> Stored | None:
        """The rows that leave a sample's index."""
        rest = self.reading.rest
        return Stored(rest.table.filter(~self._masks[1]), {}) if rest else None

    def _described(self) -> Stored:
        reading = self.reading
        gone = stratum_sizes(self._leaving.table["stratum"]) if self._leaving else {}
        left_out = Counter(reading.said.left_out) - Counter(gone)
        changes: dict[str, object] = {"left_out": {str(key): n for key, n in left_out.items()}}
        if reading.lacks_nobody(self.barred):
            changes["barred"] = barred_mark(self.barred)
        return Stored(reading.stored.table, reading.stored.description | changes)

    def records(self) -> Records:
        """The same, whether or not they are stored."""
        if seals.is_intact(self.path, thorough=False):
            return load_records(self.path)
        return records_in(self._described(), self._masks[0])

    def store(self) -> None:
        if seals.is_intact(self.path, thorough=False):
            return
        stored, (own, others) = self._described(), self._masks
        if (rest := self.reading.rest) and others.any():
            rest.copy_to(paths.beside("indexes", self.path), others, rest.description)
        stored.copy_to(self.path, own, stored.description)
        Reading.open(self.path).seal()


def readings(dataset: str, thorough: bool = False) -> list[Reading]:
    """The intact ones, newest first. Another command may be removing them meanwhile."""
    found = []
    for path in artifacts.of_kind(dataset, "records"):
        with suppress(files.DamagedFile), files.reading(path):
            if seals.is_intact(path, thorough):
                found.append(Reading.open(path))
    # A deletion's survivors keep their reading's number, and have more ids barred.
    return sorted(found, key=lambda one: (one.said.sequence, one.said.barred[0]), reverse=True)


def accepted(history: History, dataset: str, found: list[Reading]) -> list[Reading]:
    """Those from exports that no row has left since, the latest export's first.

    Any other is a candidate that did not pass, or came back from a backup.
    """
    order = {fingerprint: at for at, fingerprint in enumerate(history.accepted[dataset])}
    requests, declared = history.reaching(dataset), history.datasets.get(dataset)
    if declared and any(one.is_listed for one in requests):
        found = [one for one in found if one.said.column == declared.column]
    if dataset not in history.last_export and all(one.is_listed for one in requests):
        return found  # the journal is lost
    known = (one for one in found if one.said.fingerprint in order)
    return sorted(known, key=lambda one: -order[one.said.fingerprint])


def latest(found: list[Reading], basis: str | None) -> Reading | None:
    """The first of these that was read with such settings, or with any."""
    return next((one for one in found if basis in {None, one.said.basis}), None)
